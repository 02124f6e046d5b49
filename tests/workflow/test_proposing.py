import numpy as np
import pytest
from skimage.draw import disk

from napari_mrhcp.cli import main
from napari_mrhcp.core import errors
from napari_mrhcp.core.errors import Cancelled, MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline, Status
from napari_mrhcp.core.taxonomy import NOT_OBJECT
from napari_mrhcp.detection.matching import match
from tests import blobs

CENTRES = [(row, column) for row in (30, 90) for column in (30, 90, 150)]


def add_discs(project, centres=CENTRES, shape=(120, 240), radius=12):
    pixels = np.random.default_rng(0).normal(200, 4, shape)
    for centre in centres:
        pixels[disk(centre, radius)] = 60
    return project.add_image(Plane(pixels.astype(np.uint8)), name="discs")


def centres_of(project, ids):
    return sorted(tuple(map(round, outline.centre)) for outline in project.outlines(ids))


def test_objects_are_found_with_no_hint_and_undone_as_one(blank):
    image = add_discs(blank)
    ids = blank.find_objects(image)
    assert centres_of(blank, ids) == CENTRES
    blank.undo()
    assert len(blank.sheet(image)) == 0
    blank.redo()
    assert blank.sheet(image).ids.tolist() == ids


def test_an_example_gives_the_size_and_is_not_added_again(blank):
    image = add_discs(blank)
    [example] = blank.outline_at(image, 33, 27).instances
    assert centres_of(blank, blank.find_objects(image, example=example)) == CENTRES[1:]


def test_an_example_from_another_magnification_is_scaled(blank):
    coarse, fine = add_discs(blank), add_discs(blank, [(100, 100)], (200, 400), radius=48)
    blank.update_images([coarse], pixel_size_um=4)
    blank.update_images([fine], pixel_size_um=1)
    [example] = blank.outline_at(coarse, 30, 30).instances
    assert centres_of(blank, blank.find_objects(fine, example=example)) == [(100, 100)]


def test_a_complete_image_gets_no_proposals(blank):
    image = add_discs(blank)
    blank.update_images([image], complete=True)
    with pytest.raises(MrhcpError, match="marked complete"):
        blank.find_objects(image)
    assert main(["find", str(blank.folder)]) == 1
    assert len(blank.sheet(image)) == 0


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (40, 40)])
@pytest.mark.parametrize("diameter", [None, (2, 3), (9000, 10_000)])
def test_odd_shapes_and_sizes_find_nothing_in_nothing(blank, shape, diameter):
    image = blank.add_image(Plane(np.full(shape, 7, np.uint8)))
    assert blank.find_objects(image, diameter=diameter) == []
    with pytest.raises(MrhcpError, match="no object"):
        blank.outline_at(image, 0, 0, diameter=diameter)


def test_finding_again_brings_back_nothing_rejected_or_deleted(blank):
    image = add_discs(blank)
    first, second, *_ = blank.find_objects(image)
    blank.decide({first: "not an object"})
    blank.delete([second])
    assert blank.find_objects(image) == []


def test_only_the_regions_are_searched(blank):
    image = add_discs(blank)
    blank.update_images([image], region=[(0, 0), (0, 230), (119, 0)])
    found = blank.find_objects(image, region=(0, 60, 120, 240), diameter=(10, 60))
    assert centres_of(blank, found) == [(30, 90), (30, 150)]


def test_proposals_are_stored_as_they_come_and_survive_a_cancel(blank):
    image, seen = add_discs(blank, [(30, 30), (30, 90), (30, 1900)], (60, 2000)), []

    def on_found(ids):
        seen.extend(centres_of(blank, ids))
        blank.decide({ids[0]: "Small"})

    def progress(message, share):
        if seen:
            raise Cancelled

    with pytest.raises(Cancelled):
        blank.find_objects(image, diameter=(10, 60), on_found=on_found, progress=progress)
    assert seen == centres_of(blank, blank.sheet(image).ids) == [(30, 30), (30, 90)]
    assert blank.sheet(image).status.tolist() == [Status.CONFIRMED, Status.UNCLASSIFIED]
    blank.undo()
    blank.undo()
    assert not len(blank.sheet(image))


@pytest.mark.parametrize(
    ("where", "cause"),
    [((30, 30), "already there"), ((60, 215), "no object stands out"), ((-4, 9), "outside")],
)
def test_a_click_that_adds_nothing_says_why(blank, where, cause):
    image = add_discs(blank)
    blank.outline_at(image, 30, 30)
    with pytest.raises(MrhcpError, match=rf"discs\.tif: .*{cause}"):
        blank.outline_at(image, *where)
    assert len(blank.sheet(image)) == 1


def test_a_click_on_a_point_gives_it_the_outline(blank):
    image = add_discs(blank)
    point = blank.add_outlines(image, [Outline.of_point(32, 33)]).instances
    assert blank.outline_at(image, 28, 28).instances == point
    assert centres_of(blank, point) == [(30, 30)]


def test_marks_become_outlines_and_keep_their_labels(blank):
    image = add_discs(blank)
    marks = [Outline.of_point(32, 33), Outline.of_box(18, 78, 43, 103), Outline.of_point(60, 220)]
    ids = sorted(blank.add_outlines(image, marks).instances)
    blank.decide(dict.fromkeys(ids, "Large"))
    assert blank.outline_marks() == (2, 1)
    assert [outline.kind for outline in blank.outlines(ids)] == ["mask", "mask", "point"]
    assert centres_of(blank, ids[:2]) == CENTRES[:2]
    assert set(blank.sheet(image).label) == {blank.taxonomy.label("Large")}
    blank.undo()
    assert [outline.kind for outline in blank.outlines(ids)] == ["point", "box", "point"]


def test_two_points_on_one_shape_share_it(blank):
    image = add_discs(blank, [(60, 60), (60, 66)])
    ids = blank.add_outlines(image, [Outline.of_point(60, 56), Outline.of_point(60, 70)]).instances
    blank.outline_marks()
    first, second = blank.outlines(ids)
    assert min(first.area, second.area) > 200
    assert first.overlap(second) <= 25  # the column that is as near to both


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"diameter": (30, 10)}, "make no range"),
        ({"example": 99}, "no instance 99"),
        ({"method": "magic"}, "Unknown method"),
        ({"region": (500, 500, 600, 600)}, "outside the image"),
        ({"method": "sam"}, r"pip install .*\[sam\]"),
    ],
)
def test_bad_requests_change_nothing(blank, options, cause, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda module: None)
    image, before = add_discs(blank), blank.log()
    with pytest.raises(MrhcpError, match=cause):
        blank.find_objects(image, **options)
    assert blank.log() == before


def speckled(project, seed):
    """Cells and specks of dirt: the image, the ids found in it, and each one's true name."""
    rng = np.random.default_rng(seed)
    pixels, truth = rng.normal(200, 4, (400, 400)), []
    names = rng.choice(["Small", "Large", "not an object"], 100)
    for place, name in enumerate(names):
        radius, shade = {"Small": (8, 70), "Large": (13, 70), "not an object": (6, 20)}[name]
        mask = np.zeros(pixels.shape, bool)
        mask[disk(np.multiply(divmod(place, 10), 40) + 20, rng.normal(radius, 0.5))] = True
        pixels[mask] += shade - 200
        truth.append(Outline.of_mask(mask))
    image = project.add_image(Plane(pixels.clip(0, 255).astype(np.uint8)), name=f"dirt-{seed}")
    ids = np.array(project.find_objects(image, diameter=(7, 40)))
    rows, twins, _ = match(project.outlines(ids), truth)
    return image, dict(zip(ids[rows].tolist(), names[twins].tolist(), strict=True))


def test_rejections_make_the_next_image_cleaner(blank):
    for seed in range(3):
        blank.decide(speckled(blank, seed)[1])
    blank.train(embeddings=False)
    image, names = speckled(blank, 3)
    table = blank.sheet(image)
    dirt = np.array([names[number] == "not an object" for number in table.ids])
    suggested = np.array([table.label_set(row) == [NOT_OBJECT] for row in range(len(table))])
    assert suggested[dirt].mean() > 0.8
    blobs.finish(blank, names)  # with so few images, it takes audits to set any aside
    table = blank.sheet(image)
    assert (table.label[dirt] == NOT_OBJECT).all()
    assert (table.status[dirt] == Status.AUTO).mean() > 0.4
    assert not (table.label[~dirt] == NOT_OBJECT).any()


def test_the_commands(blank, capsys):
    image, folder = add_discs(blank), str(blank.folder)
    blank.add_outlines(image, [Outline.of_point(30, 30)])
    assert main(["outline", folder]) == 0
    assert main(["find", folder, "discs.tif", "--diameter", "10", "60"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "Outlined 1 mark.",
        "discs.tif: 5 new objects.",
    ]


def test_find_goes_past_an_image_that_it_cannot_do(blank, capsys):
    complete = blank.add_image(Plane(np.zeros((40, 40), np.uint8)), name="complete")
    blank.update_images([complete], complete=True)
    add_discs(blank)
    assert main(["find", str(blank.folder), "complete.tif", "discs.tif"]) == 1
    printed = capsys.readouterr()
    assert printed.out == "discs.tif: 6 new objects.\n"
    assert "complete.tif: its outlines are marked complete" in printed.err
