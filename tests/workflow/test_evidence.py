"""Counts, the comparison, adjustments and the report, through the project and the commands."""

import csv
import json
import re
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from napari_mrhcp.cli import main
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Detection, Outline
from napari_mrhcp.core.taxonomy import CANNOT_TELL
from napari_mrhcp.store import instances, records
from napari_mrhcp.workflow.learning.state import current_state
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs

SMALL, LARGE, PALE = blobs.TAXONOMY.class_ids


def answer_audits(project, image, truth):
    audits = [question for question in project.queue([image]) if question.audit]
    assert audits
    blobs.answer(project, audits, truth, learn=False)


def goal(project):
    return current_state(workspace_of(project)).record.forecast.by_detector[0].goal


def test_decided_images_are_counted_exactly_and_in_physical_units(blank):
    image, truth = blobs.add(blank, 0, "all")
    first = next(iter(truth))
    blank.decide({first: CANNOT_TELL})
    del truth[first]
    blank.add_outlines(image, [Outline.of_mask(np.ones((2, 2)))])
    blank.update_images([image], pixel_size_um=0.5)
    [found] = blank.counts().strata
    expected = Counter(truth.values())
    assert [c.count for c in found.classes] == [expected[c] for c in (SMALL, LARGE, PALE)]
    assert all(c.low == c.high == c.labelled for c in found.classes)
    assert (found.objects, found.unclear, found.unclassified, found.unit) == (63, 1, 1, "µm")
    assert found.classes[0].density == pytest.approx(expected[SMALL] / 0.096**2)
    assert found.classes[1].median_diameter == pytest.approx(7, rel=0.1)
    [inner] = blank.counts(border=False).strata
    assert (inner.on_border, inner.unclassified) == (1, 0)
    blank.update_images([image], region=[[0, 0], [0, 96], [96, 96], [96, 0]])
    [corner] = blank.counts().strata
    assert corner.objects == 15
    assert sum(c.density for c in corner.classes) == pytest.approx(15 / 0.048**2)


def test_audits_narrow_the_counts_of_new_images(taught, tmp_path):
    image, truth = blobs.add(taught, 100, side=24)
    taught.update_images([image], condition="=new")
    before = taught.counts("condition").strata[1]
    answer_audits(taught, image, truth)
    after = taught.counts("condition").strata[1]
    assert (before.audits, after.name) == (0, "=new")
    for old, new, label in zip(before.classes, after.classes, (SMALL, LARGE, PALE), strict=True):
        assert new.low <= Counter(truth.values())[label] <= new.high
        assert 0 < new.high - new.low < (old.high - old.low) / 3
    assert main(["counts", str(taught.folder), str(tmp_path / "c.csv"), "--by", "condition"]) == 0
    rows = list(csv.DictReader((tmp_path / "c.csv").read_text("utf-8").splitlines()))
    assert (rows[3]["condition"], rows[3]["class"]) == ("'=new", "Small")
    assert float(rows[3]["count"]) == after.classes[0].count


def test_evaluate_prints_strict_json_with_every_method(taught, capsys):
    assert main(["evaluate", str(taught.folder), "--json"]) == 0
    found = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
    assert len(found["methods"]) == 8
    for method in found["methods"]:
        low, high = method["intervals"]["coverage"]
        assert method["target"] == 0.9
        assert 0.87 < method["coverage"] <= high
        assert low < method["coverage"]
        assert 0 < method["singleton_share"] <= method["mean_size"] < 3


def test_detections_are_measured_matched_and_unmatched_apart(taught):
    number = records.add(workspace_of(taught).db, "detector", "{}")
    records.use(workspace_of(taught).db, "detector", number)
    images = taught.images()[:4]
    taught.update_images(images, complete=True)
    for image in images:
        ids = taught.sheet(image).ids[2:].tolist()
        shifted = [Outline(o.top + 2, o.left, o.mask) for o in taught.outlines(ids)]
        false = [Outline.of_mask(np.ones((3, 3)), 23, 23)]
        with workspace_of(taught).entry("Probe", undoable=False) as entry:
            found = [Detection(outline) for outline in shifted + false]
            origin = instances.Origin.DETECTOR
            instances.add(entry, image, found, origin, detector=number, twins=[*ids, None])
    found = taught.evaluate().detections
    assert (found.objects, found.missed) == (256, 8)
    assert (found.matched.instances, found.unmatched.instances) == (248, 4)
    assert found.unmatched.coverage == 0
    loose, _, strict = (each.instances for each in found.ablations)
    assert 248 >= loose > strict


def test_shaped_sets_outlast_retraining_until_removed(taught, tmp_path):
    with pytest.raises(MrhcpError, match="no confusable pair"):
        taught.shape_sets("no-confusable")
    margins = tmp_path / "margins.csv"
    margins.write_text("class,other,margin\nSmall,Huge,5\n")
    with pytest.raises(MrhcpError, match=r"margins\.csv: line 2: 'Huge'"):
        taught.shape_sets(margins)
    taught.calibrate(coverage=0.98, method="lac")

    def both():
        return sum(table.sets[:, :2].all(axis=1).sum() for table in taught.sheets())

    plain = both()
    margins.write_text("class,other,margin\nSmall,Large,5\nLarge,Small,5\n")
    taught.shape_sets(margins)
    shaped = both()
    assert shaped != plain
    taught.train()
    assert goal(taught).adjustment.name == "Margins from margins.csv"
    taught.remove_adjustment()
    assert both() == plain


def test_a_prior_correction_is_applied_only_where_it_helps(taught):
    assert not taught.correct_priors({"Small": 98, "Large": 1, "Pale": 1}).applied
    assert goal(taught).adjustment is None
    with pytest.raises(MrhcpError, match="Pale has none"):
        taught.correct_priors({"Small": 1, "Large": 1})
    taught.set_audit_rate(0.5)
    for seed in range(100, 106):
        image, truth = blobs.add(taught, seed, side=12)
        with workspace_of(taught).entry("Keep no small ones", undoable=False) as entry:
            small = [number for number, label in truth.items() if label == SMALL]
            instances.set_state(entry, small, instances.State.GONE)
        answer_audits(taught, image, truth)
    before = taught.sheet(image).probabilities[:, 0].mean()
    assert str(taught.correct_priors()).startswith("Applied")
    assert taught.sheet(image).probabilities[:, 0].mean() < before / 2


def test_the_report_is_one_file_in_which_names_stay_text(taught, tmp_path):
    taught.set_taxonomy(taught.taxonomy.rename(PALE, "<script>$\\x$"))
    taught.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "Left out: too" not in page
    assert "at most 5% of the auto-accepted labels are wrong" in page
    addresses = re.findall(r'(?:src|href)="(.{1,5})', page)
    assert {address for address in addresses if address[0] != "#"} == {"data:"}
    assert page.count("<img") == 8


def test_a_project_with_no_model_still_gets_its_counts_reported(blank, tmp_path, capsys):
    assert main(["report", str(blank.folder), str(tmp_path / "report.html")]) == 1
    assert "no objects to count" in capsys.readouterr().err
    blobs.add(blank, 0)
    blank.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "64 with no label yet" in page
    assert "no model yet" in page


def test_figures_are_saved(taught, tmp_path):
    taught.save_montage(tmp_path / "montage.png", each=5)
    assert np.ptp(Image.open(tmp_path / "montage.png").convert("L")) > 200
    taught.save_overlay(taught.images()[0], tmp_path / "overlay.pdf")
    assert (tmp_path / "overlay.pdf").read_bytes().startswith(b"%PDF")
    with pytest.raises(MrhcpError, match="must end in"):
        taught.save_montage(tmp_path / "montage.doc")


def test_audits_of_other_instances_move_no_count_out_of_a_persons_group(taught):
    _, known = blobs.add(taught, 100, "groups", side=12)
    free, _ = blobs.add(taught, 101, side=12)
    audits = [question.instance for question in taught.queue([free]) if question.audit]
    dark = sum(label != blobs.TAXONOMY.label("Pale") for label in known.values())
    confirmed = taught.status()["status"]["confirmed"] - taught.status()["classes"]["Pale"]
    taught.decide(dict.fromkeys(audits, "Pale"), recalibrate=False)
    small, large, _ = taught.counts().strata[0].classes
    assert small.count + large.count >= dark + confirmed
