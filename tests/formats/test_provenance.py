"""No export passes a prediction off as a person's label, or a picked label as a fair sample."""

import csv
from collections import Counter
from xml.etree import ElementTree

import pytest

from napari_mrhcp import MrhcpError
from napari_mrhcp.core.instance import Status
from napari_mrhcp.formats.annotations import MODEL_LABELS
from napari_mrhcp.store import instances
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs
from tests.formats.files import labels


@pytest.fixture
def project(taught):
    """With an image of auto-accepted, flagged and audited instances; one flagged is decided."""
    taught.field, _ = blobs.add(taught, 50, side=12)
    taught.classify()  # draws the audits
    table = taught.sheet(taught.field)
    taught.decide({first(table, Status.FLAGGED): "Small"}, recalibrate=False)
    return taught


def first(table, status, place=0):
    return int(table.ids[(table.status == status) & ~table.audit][place])


def edited(project, path, edit):
    tree = ElementTree.parse(project.export(path, images=[project.field]).path)
    shapes = {int(s.findtext("attribute[@name='instance']")): s for s in tree.iter("mask")}
    edit(shapes)
    tree.write(path)
    return path


def stored(project, number):
    [row] = instances.by_id(workspace_of(project).db, [number])
    return project.taxonomy.name(row["label"]), row["reason"]


@pytest.mark.parametrize(
    "format", ["csv", "coco", "cvat", "qupath", "imagej", "labelme", "yolo", "labels", "crops"]
)
def test_only_a_persons_label_comes_back_and_not_as_fair(project, fresh, tmp_path, format):
    written = project.export(tmp_path / "out", format, images=[project.field]).path
    other = fresh()
    other.import_(written, images=None if format == "crops" else project.path(project.field))
    assert Counter(labels(other)) == {"": 143, "Small": 1}
    assert workspace_of(other).db.read("SELECT reason FROM decisions") == [
        (Reason.IMPORTED_PICKED,)
    ]
    assert {entry.name for entry in other.taxonomy.classes} <= {"Small", "Large", "Pale"}
    if format != "crops":
        again = project.import_(written)
        assert (again.new_instances, again.labelled, *again.left_out) == (0, 0, MODEL_LABELS)


@pytest.mark.parametrize("format", ["csv", "coco", "cvat", "yolo", "labels"])
def test_fair_labels_stay_fair(taught, fresh, tmp_path, format):
    image, other = taught.images()[0], fresh()
    other.import_(
        taught.export(tmp_path / "out", format, images=[image]).path, images=taught.path(image)
    )
    assert workspace_of(other).db.read("SELECT DISTINCT reason FROM decisions") == [
        (Reason.IMPORTED,)
    ]


def test_the_marks_outlive_a_tool_that_drops_attributes(project, fresh, tmp_path):
    def strip(shapes):
        for shape in shapes.values():
            del shape[:]

    other = fresh()
    other.import_(edited(project, tmp_path / "a.xml", strip), images=project.path(project.field))
    assert workspace_of(other).db.read("SELECT reason FROM decisions") == [
        (Reason.IMPORTED_PICKED,)
    ]


def test_edits_in_cvat_come_back_as_decisions(project, tmp_path):
    table = project.sheet(project.field)
    flagged, late, mended = (first(table, Status.FLAGGED, place) for place in range(3))
    auto, decided = first(table, Status.AUTO), first(table, Status.CONFIRMED)
    audit = int(table.ids[table.pending][0])

    def review(shapes):
        hidden = ElementTree.tostring(shapes[audit], "unicode")
        assert not any(name in hidden for name in ("Small", "Large", "Pale", "Dark"))
        assert shapes[auto].get("label").endswith(" (auto)")
        assert shapes[flagged].findtext("attribute[@name='status']") == "flagged"
        for number in (flagged, late, audit, decided):
            shapes[number].set("label", "Pale")
        shapes[auto].set("label", "not an object")
        shapes[mended].set("left", str(int(shapes[mended].get("left")) + 1))

    path = edited(project, tmp_path / "a.xml", review)
    [before] = project.outlines([mended])
    project.decide({late: "Large"}, recalibrate=False)
    done = project.import_(path)
    assert (done.new_instances, done.labelled, done.reshaped) == (0, 4, 1)
    assert done.left_out.total() - done.left_out[MODEL_LABELS] == 1
    assert stored(project, flagged) == ("Pale", Reason.FLAGGED)
    assert stored(project, audit) == ("Pale", Reason.AUDIT)
    assert stored(project, auto) == ("not an object", Reason.PICKED)
    assert stored(project, decided)[0] == "Pale"
    assert stored(project, late)[0] == "Large"
    assert project.outlines([mended])[0].left == before.left + 1
    again = project.import_(path)
    assert (again.new_instances, again.labelled, again.reshaped) == (0, 0, 0)


def test_the_table_says_where_each_label_came_from(project, tmp_path):
    with project.export(tmp_path / "t.csv").path.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert {(row["status"], row["origin"], row["model"]) for row in rows} == {
        ("confirmed", "imported", ""),
        ("confirmed", "flagged", ""),
        ("auto", "model", "1"),
        ("flagged", "", "1"),
    }
    assert {row["audit"] for row in rows} == {"true", "false"}
    for row in rows:
        odds = {name[2:]: float(value) for name, value in row.items() if name.startswith("p_")}
        assert sum(odds.values()) == pytest.approx(1, abs=1e-4)
        assert set(filter(None, row["label_set"].split("|"))) <= odds.keys()
        assert row["status"] != "auto" or row["label"] == row["label_set"]
        assert row["status"] != "flagged" or not row["label"]


def test_a_models_cached_measurements_are_those_of_the_pixels(project, fresh, tmp_path):
    project.update_images([project.field], pixel_size_um=0.3)
    other, tables = fresh(), []
    other.import_(
        project.export(tmp_path / "a.json", images=[project.field]).path,
        images=project.path(project.field),
    )
    for each in (project, other):
        path = each.export(tmp_path / "t.csv", images=[project.field.name]).path
        tables.append([line.split(",")[-18:] for line in path.read_text().splitlines()])
    assert tables[0] == tables[1] and all(map(all, tables[0]))


@pytest.mark.parametrize("format", ["csv", "coco", "cvat"])
def test_a_persons_group_comes_back_though_the_model_refined_it(taught, fresh, tmp_path, format):
    image, _ = blobs.add(taught, 50, "groups", side=12)
    written = taught.export(tmp_path / "out", format, images=[image]).path
    other = fresh()
    other.set_taxonomy(blobs.TAXONOMY)
    other.import_(written, images=taught.path(image))
    assert Counter(labels(other)).keys() == {"Dark", "Pale"}


def test_an_export_spares_another_tools_file_but_replaces_its_own(blank, tmp_path):
    image, _ = blobs.add(blank, 0)
    theirs = tmp_path / "points.csv"
    theirs.write_text(f"image,x,y,label\n{image.name},1,1,Pale\n")
    blank.import_(theirs)
    with pytest.raises(MrhcpError, match="made from this file"):
        blank.export(theirs)
    assert theirs.read_text().endswith("Pale\n")
    ours = blank.export(tmp_path / "ours.csv").path
    blank.import_(ours)
    assert blank.export(ours).instances == 65
