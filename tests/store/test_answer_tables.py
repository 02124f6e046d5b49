"""A table that comes back holds a person's answers, and nothing else is taken for one."""

import csv
import io
import shutil

import pytest

from napari_mrhcp import MrhcpError, Project
from napari_mrhcp.cli import main
from napari_mrhcp.core.instance import Status
from tests import blobs

BARE = ("instance", "label")


@pytest.fixture(scope="module")
def _study_once(_taught_once, tmp_path_factory):
    folder = shutil.copytree(_taught_once, tmp_path_factory.mktemp("study") / "project")
    with Project(folder) as project:
        image, truth = blobs.add(project, 100, side=20)
        for _ in range(20):
            table = project.sheet(image)
            if (table.status == Status.AUTO).sum() > 100:
                break
            project.decide({q.instance: truth[q.instance] for q in project.queue(limit=20)})
        assert (table.status == Status.AUTO).sum() > 100
    return folder, image, {n: blobs.TAXONOMY.name(label) for n, label in truth.items()}


@pytest.fixture
def study(_study_once, tmp_path):
    """A project with an image, `field`, in which much is auto-accepted and some is flagged."""
    folder, image, truth = _study_once
    with Project(shutil.copytree(folder, tmp_path / "study")) as project:
        project.field, project.truth = image, truth
        yield project


def exported(project, tmp_path):
    text = project.export(tmp_path / "out.csv").path.read_text("utf-8")
    return list(csv.DictReader(io.StringIO(text)))


def queued(project, capsys):
    assert main(["queue", str(project.folder)]) == 0
    return list(csv.DictReader(io.StringIO(capsys.readouterr().out)))


def saved(tmp_path, rows, columns=None):
    with (tmp_path / "back.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns or rows[0], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)
    return tmp_path / "back.csv"


def by_hand(tmp_path, labels):
    return saved(tmp_path, [{"instance": n, "label": label} for n, label in labels.items()])


def decided(project):
    stored = project.sheet(project.field).stored
    return {
        n: project.taxonomy.name(label) for n, label in stored[["id", "label"]].tolist() if label
    }


def fill_flagged(project, rows):
    filled = {}
    for row in rows:
        if row["status"] == "flagged":
            row["label"] = filled[int(row["instance"])] = project.truth[int(row["instance"])]
    return filled


@pytest.mark.parametrize("columns", [BARE, (*BARE, "status"), (*BARE, "audit", "label_set"), None])
def test_unchanged_automatic_labels_stay_automatic(study, tmp_path, capsys, columns):
    queued(study, capsys)
    before, rows = decided(study), exported(study, tmp_path)
    filled = fill_flagged(study, rows)
    corrected = next(row for row in rows if row["status"] == "auto")
    corrected["label"] = filled[int(corrected["instance"])] = "not an object"
    assert study.decide_from(saved(tmp_path, rows[::-1], columns)) == len(filled)
    assert decided(study) == before | filled


def test_also_in_part_of_an_export_and_when_the_model_has_changed_its_mind(study, tmp_path):
    before = decided(study)
    rows = [row for row in exported(study, tmp_path) if row["label"] == "Small"]
    study.calibrate(max_error=0.001)
    assert study.decide_from(saved(tmp_path, rows, BARE)) == 0
    assert decided(study) == before
    automatic = sum(row["status"] == "auto" for row in rows)
    assert study.decide_from(saved(tmp_path, rows, BARE), as_written=True) == automatic > 0


def test_also_in_an_export_that_the_project_never_heard_of(study, tmp_path):
    with Project(shutil.copytree(study.folder, tmp_path / "copy")) as copy:
        rows = exported(copy, tmp_path)
    filled = fill_flagged(study, rows)
    assert study.decide_from(saved(tmp_path, rows, BARE)) == len(filled)


@pytest.mark.parametrize("columns", [("image", "x", "y", "label"), ("image", "x", "y", *BARE)])
def test_also_when_the_table_is_imported(study, tmp_path, columns):
    before, rows = decided(study), exported(study, tmp_path)
    filled = fill_flagged(study, rows)
    study.import_(saved(tmp_path, rows, columns))
    assert decided(study) == before | filled


def test_a_queues_answers_count_though_they_agree_with_an_export(study, tmp_path, capsys):
    exported(study, tmp_path)
    before, rows = decided(study), queued(study, capsys)
    answers = {int(row["instance"]): study.truth[int(row["instance"])] for row in rows}
    assert study.decide_from(by_hand(tmp_path, answers)) == len(answers) > 0
    assert decided(study) == before | answers


def test_a_table_written_by_hand_confirms_and_corrects(study, tmp_path):
    table = study.sheet(study.field)
    auto = table.status == Status.AUTO
    labels = dict(zip(table.ids[auto][:30].tolist(), table.label[auto].tolist(), strict=False))
    names = {number: study.taxonomy.name(label) for number, label in labels.items()}
    assert study.decide_from(by_hand(tmp_path, names)) == 30
    assert study.decide_from(by_hand(tmp_path, {min(names): "cannot tell"})) == 1
    assert decided(study)[min(names)] == "cannot tell"


@pytest.mark.parametrize("columns", [BARE, None])
def test_an_older_table_takes_back_no_later_decision(blank, tmp_path, columns):
    blank.field, _ = blobs.add(blank, 0)
    blank.decide({1: "Small", 2: "Small", 3: "Small", 6: "Small", 7: "Small"})
    rows = exported(blank, tmp_path)
    blank.decide({1: "Pale", 2: "Pale", 4: "Pale"})
    blank.delete([6])
    for row in rows[1:5]:
        row["label"] = "Large"
    recorded = blank.decide_from(saved(tmp_path, rows, columns))
    expected = {1: "Pale", 2: "Pale", 3: "Large", 4: "Pale", 5: "Large", 7: "Small"}
    assert decided(blank) == expected
    assert (recorded, recorded.outdated) == (2, 3)

    rows[4]["label"] = expected[5] = "Pale"  # a slip, mended in the same table
    blank.decide({3: "Pale"})
    assert blank.decide_from(saved(tmp_path, rows, columns)) == 1
    assert decided(blank) == expected | {3: "Pale"}


def test_rows_about_deleted_objects_are_named_and_the_others_recorded(blank, tmp_path, capsys):
    blank.field, _ = blobs.add(blank, 0, side=2)
    table = by_hand(tmp_path, {1: "Small", 2: "Pale", 3: "Large"})
    blank.delete([2])
    assert main(["decide", str(blank.folder), str(table)]) == 0
    assert "deleted or replaced (instance 2)" in capsys.readouterr().out
    assert decided(blank) == {1: "Small", 3: "Large"}
    assert blank.decide_from(table).deleted == [2]
    blank.undo(), blank.undo()
    assert blank.decide_from(table) == 3
    with pytest.raises(MrhcpError, match="no instance 5"):
        blank.decide_from(by_hand(tmp_path, {4: "Small", 5: "Small"}))
    assert 4 not in decided(blank)


@pytest.mark.parametrize("seed, side", [(1, 8), (0, 9)])
def test_another_projects_table_is_refused(blank, tmp_path, seed, side):
    blank.field, _ = blobs.add(blank, 0, side=10)
    with Project.create(tmp_path / "other", blobs.TAXONOMY) as other:
        blobs.add(other, seed, "all", side)
        table = other.export(tmp_path / "other.csv").path
    with pytest.raises(MrhcpError, match="another project"):
        blank.decide_from(table)
    assert decided(blank) == {}
