"""Two copies of a project, edited apart, are merged. MRHCP_MERGES sets how many at random."""

import os
import random
import shutil
from contextlib import ExitStack, suppress

import numpy as np
import pytest

from napari_mrhcp import MrhcpError, Outline, Project
from napari_mrhcp.cli import main
from napari_mrhcp.store import answers
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs
from tests.formats.discs import field, save


@pytest.fixture
def copy(tmp_path):
    """Opens a new copy of a project."""
    with ExitStack() as stack:

        def copy(project, reader="Ann"):
            folder = tmp_path / f"copy-{len([*tmp_path.iterdir()])}"
            shutil.copytree(project.folder, folder, ignore=shutil.ignore_patterns("cache"))
            opened = Project(folder)
            stack.callback(workspace_of(opened).db.close)  # with no backup, which takes time
            stack.callback(workspace_of(opened).cache.close)
            opened.reader = reader
            return opened

        yield copy


@pytest.fixture
def base(blank):
    _, truth = blobs.add(blank, 0, side=3)
    blank.reader = "Ann"
    blank.decide(dict([*truth.items()][:4]))
    return blank


def square(place, side):
    top, left = (blobs.CELL * index + 4 for index in divmod(place, 3))
    return Outline(top, left, np.ones((side, side), bool))


def objects(project):
    """Each object's image and outline, with its label, whether it is disputed, and its answers."""
    found, name = {}, project.taxonomy.name
    for table in project.sheets(compute=False):
        standing = answers.standing(workspace_of(project).db, table.ids)
        for row, outline in zip(table.stored, project.outlines(table.ids), strict=True):
            given = {
                (a.reader, a.reading, a.settles, name(a.label)) for a in standing.get(row["id"], [])
            }
            key = table.image.name, outline.pack()
            assert key not in found
            found[key] = name(row["label"]), row["disputed"], row["skipped"], given
    return found


def contents(project):
    """All that a project holds, in terms that do not depend on its ids."""
    taxonomy = project.taxonomy
    classes = {(c.name, taxonomy.name(c.group), c.protected) for c in taxonomy.classes}
    images = {(i.name, i.subject, i.pixel_size_um, i.regions) for i in project.images()}
    return classes, images, objects(project)


def edit_at_random(project, rng, steps):
    def any_of(choices):
        return rng.choice(list(choices))

    def instance():
        return any_of(n for table in project.sheets(compute=False) for n in table.ids.tolist())

    def decide():
        label = any_of([*project.taxonomy.class_ids, "Dark", "not an object", "skip"])
        how = any_of(["queue", "queue", "picked", "repeat", "settle"])
        project.decide({instance(): label}, how=how, reader=any_of([None, None, "Cleo"]))

    def mend():
        [old] = project.outlines([number := instance()])
        place = int(old.centre[0] // blobs.CELL * 3 + old.centre[1] // blobs.CELL)
        project.mend({number: square(place, rng.randint(8, 16))})

    def add_image():
        seed = rng.randint(1, 2)
        if f"blobs-{seed}.tif" not in [image.name for image in project.images()]:
            blobs.add(project, seed, side=3)

    def edit_classes():
        taxonomy, name = project.taxonomy, any_of(["Rod", "Ring"])
        edits = [
            lambda: taxonomy.add(name, "Dark"),
            lambda: taxonomy.rename(taxonomy.label("Pale"), any_of(["Faint", "Light"])),
            lambda: taxonomy.merge(taxonomy.label("Small"), taxonomy.label("Large")),
            lambda: taxonomy.protect(any_of(taxonomy.class_ids)),
        ]
        project.set_taxonomy(any_of(edits)())

    edits = [
        *[decide] * 8, mend, mend, add_image, edit_classes,
        lambda: (decide(), project.undo()),
        lambda: project.delete([instance()]),
        lambda: project.update_images([any_of(project.images())], subject=any_of(["a", "b", None])),
        lambda: project.add_regions(any_of(project.images()), [square(rng.randrange(9), 19)]),
    ]  # fmt: skip
    for edit in rng.choices(edits, k=steps):
        with suppress(MrhcpError):  # such as a name that is taken
            edit()


def every_answer(project):
    """The answers about present objects, replaced ones included, as who gave which and when."""
    db = workspace_of(project).db
    ids = [number for table in project.sheets(compute=False) for number in table.ids]
    standing = [answer for own in answers.standing(db, ids).values() for answer in own]
    return standing, [
        *standing,
        *answers.by_id(db, {n for a in standing for n in a.follows}).values(),
    ]


@pytest.mark.parametrize("seed", range(int(os.environ.get("MRHCP_MERGES", 6))))
def test_no_decision_is_lost_order_is_of_no_matter_and_a_second_merge_adds_nothing(
    base, copy, seed
):
    rng = random.Random(seed)
    shared = {answer.id for answer in every_answer(base)[0]}
    one, other = copy(base), copy(base, rng.choice(["Ann", "Ben"]))
    for _ in range(2):  # work goes on after the first merge, in both
        for project in one, other:
            edit_at_random(project, rng, 14)
        merged = [copy(one), copy(other)]
        before = contents(one)
        merged[0].merge_copy(other.folder)
        merged[1].merge_copy(one.folder)
        assert contents(merged[0]) == contents(merged[1])

        if shared:
            kept = {(a.origin, a.reader, a.time) for a in every_answer(merged[0])[1]}
            for project in one, other:
                new = (a for a in every_answer(project)[0] if a.id not in shared)
                assert {(a.origin, a.reader, a.time) for a in new} <= kept
        after = contents(merged[0])
        for source in other, one:
            assert not merged[0].merge_copy(source.folder).changed
        merged[0].merge_copy(merged[1].folder)
        assert contents(merged[0]) == after

        undone = copy(one)
        if undone.merge_copy(other.folder).changed:
            assert undone.undo().summary.startswith("Undo: Merge the copy")
        assert contents(undone) == before
        one, shared = merged[0], None


def test_what_one_copy_changed_is_taken_and_what_both_changed_is_shown(base, copy, capsys):
    ann, ben = copy(base), copy(base, "Ben")
    ann.decide({5: "Small", 6: "Small", 7: "Pale"})
    ann.mend({8: square(7, 10)})
    ann.update_images([1], subject="a")
    ben.set_taxonomy(ben.taxonomy.add("Rod", "Dark"))
    ann.set_taxonomy(ann.taxonomy.add("Ring", "Dark"))
    ben.decide({5: "Small", 6: "Rod"})
    ben.mend({1: square(0, 12), 8: square(7, 14)})
    ben.delete([7, 9])
    ben.update_images([1], subject="b", condition="control")
    image, _ = blobs.add(ben, 1, "all", side=3)
    theirs = (ben.folder / "project.mrhcp").read_bytes()

    assert main(["merge", str(ann.folder), str(ben.folder)]) == 0
    said = capsys.readouterr().out
    for words in (
        "1 image",
        "differ on 1 object",
        "instance 7: deleted",
        "instance 8: outlined",
        "'a'",
    ):
        assert words in said
    assert (ben.folder / "project.mrhcp").read_bytes() == theirs
    assert ann.sheet(1).ids.tolist() == [1, 2, 3, 4, 5, 6, 7, 8]
    assert ann.outlines([1])[0].area == 144 and ann.image(1).condition == "control"
    [difference] = ann.differences()
    assert (difference.instance, dict(difference.answers)) == (6, {"Ann": "Small", "Ben": "Rod"})
    [pair] = ann.agreement().pairs
    assert (pair.overall.objects, pair.overall.agreement) == (2, 0.5)
    assert ann.path(ann.image(image.name)).is_relative_to(ann.folder)
    assert ann.plane(image.name).shape == image.shape


def test_cells_that_were_outlined_in_both_copies_are_counted_once(blank, copy):
    image, _ = blobs.add(blank, 0, side=3)
    blank.delete(range(1, 10))
    ann, ben = copy(blank), copy(blank, "Ben")
    for project, side in (ann, 14), (ben, 16):
        added = project.add_outlines(image, [square(place, side) for place in range(side - 12)])
        project.decide(dict.fromkeys(added.instances, "Pale"))
    ann.merge_copy(ben.folder)
    assert ann.status()["instances"] == 4
    assert ann.agreement().pairs[0].overall.objects == 2


def test_an_image_of_several_files_in_the_copys_folder_comes_whole(blank, copy):
    ben = copy(blank, "Ben")
    for name, channel in zip(["DAPI", "GFP"], field(2), strict=True):
        save(ben.folder / "new" / f"a_{name}.tif", channel)
    ben.import_(ben.folder / "new")
    blank.merge_copy(ben.folder)
    shutil.rmtree(ben.folder / "new")
    assert np.array_equal(blank.plane(1).read(), np.moveaxis(field(2), 0, -1))


def test_a_copy_of_format_1_is_merged_and_left_as_it_is(tmp_path):
    for name in "ab":
        shutil.unpack_archive(
            __file__.replace("test_merging.py", "fixtures/format-1.zip"), tmp_path / name
        )
    before = (tmp_path / "b" / "project.mrhcp").read_bytes()
    with Project(tmp_path / "a") as project:
        project.decide({1: "cannot tell"}, recalibrate=False)
        assert not project.merge_copy(tmp_path / "b").changed
    assert (tmp_path / "b" / "project.mrhcp").read_bytes() == before


def test_what_cannot_be_merged_is_refused_whole(base, copy, tmp_path):
    ann, ben = copy(base), copy(base, "Ben")
    small, large = map(base.taxonomy.label, ["Small", "Large"])
    ann.set_taxonomy(ann.taxonomy.merge(small, large))
    ben.set_taxonomy(ben.taxonomy.merge(large, small))
    before = ann.log()
    for folder, cause in (
        (ben.folder, "opposite"),
        (ann.folder, "itself"),
        (tmp_path, "not a project"),
    ):
        with pytest.raises(MrhcpError, match=cause):
            ann.merge_copy(folder)
    assert ann.log() == before
