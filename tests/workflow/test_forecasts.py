"""Labels that are accepted at once, on the strength of other images."""

import numpy as np

from napari_mrhcp import Basis, Outline, Status
from napari_mrhcp.core.progress import silent
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.workflow.learning.forecasting import calibration_set
from napari_mrhcp.workflow.learning.state import current_state
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs
from tests.blobs import answer, auto_and_wrong, column, finish


def darker(pixels):
    return (pixels * 0.62).astype(np.uint8)


def add_images(project, count, labels="none"):
    added = [blobs.add(project, 100 + seed, labels, side=12)[1] for seed in range(count)]
    return {number: label for truth in added for number, label in truth.items()}


def calibrating(project):
    workspace = workspace_of(project)
    return calibration_set(workspace, current_state(workspace), silent)


def test_new_images_are_accepted_at_once_until_audits_replace_the_forecast(taught, tmp_path):
    truth = add_images(taught, 8)
    auto, wrong = auto_and_wrong(taught, truth)
    assert auto > 0.7 * len(truth) and wrong / auto < 0.065
    assert set(column(taught, "basis")) == {Basis.NONE, Basis.FORECAST}
    assert taught.promise().sentence.endswith("in images like the labelled ones.")
    taught.export(tmp_path / "table.csv")
    assert (tmp_path / "table.csv").read_text().count(",forecast") == auto
    finish(taught, truth)
    assert set(column(taught, "basis")) == {Basis.NONE, Basis.AUDITED}
    image, _ = blobs.add(taught, 200)
    assert (taught.sheet(image).basis == Basis.FORECAST).mean() > 0.6


def test_one_small_image_keeps_its_forecast_and_a_tenth_is_audited(taught):
    image, truth = blobs.add(taught, 100, side=10)
    assert sum(question.audit for question in taught.queue()) == 10
    finish(taught, truth)
    assert (taught.sheet(image).basis == Basis.FORECAST).sum() > 60, current_state(
        workspace_of(taught)
    ).record.refuted


def test_few_images_give_no_forecast(blank):
    for seed in range(14):
        blobs.add(blank, seed, "all")
    blank.train(embeddings=False)
    image, _ = blobs.add(blank, 100)
    table = blank.sheet(image)
    assert (table.status == Status.FLAGGED).all() and table.sets.any(axis=1).all()
    blank.calibrate(coverage=0.9)
    assert (blank.sheet(image).status == Status.AUTO).mean() > 0.6


def test_an_unfamiliar_image_is_stopped_says_why_and_goes_on_by_audits(taught):
    usual, truth = blobs.add(taught, 100)
    unusual, more = blobs.add(taught, 101, side=20, alter=darker)
    assert not taught.sheet(usual).stopped
    table = taught.sheet(unusual)
    assert "darker" in table.stopped and (table.status == Status.FLAGGED).all()
    finish(taught, truth | more)
    assert (taught.sheet(unusual).basis == Basis.AUDITED).sum() > 150


def test_failed_audits_end_the_forecast_until_they_are_undone(taught):
    blobs.add(taught, 100, side=10)
    audits = taught.queue()
    other, _ = blobs.add(taught, 101)
    taught.decide({question.instance: "not an object" for question in audits})
    assert taught.status()["status"]["auto"] == 0
    assert "audits were wrong" in taught.promise().sentence
    taught.undo()
    assert (taught.sheet(other).status == Status.AUTO).any()


def test_only_random_samples_calibrate(taught):
    whole, truth = blobs.add(taught, 100)
    blobs.add(taught, 101, "all", reason=Reason.IMPORTED_PICKED)
    taught.decide(truth, how="bulk")
    reviewed, truth = blobs.add(taught, 102, side=16)
    audits = taught.queue([reviewed])
    answer(taught, audits, truth, learn=False)
    answer(taught, taught.queue([reviewed]), truth, learn=False)
    table = calibrating(taught)
    assert set(table.ids[table.stored["image"] > whole.id]) == {q.instance for q in audits}
    assert (table.stored["image"] == whole.id).sum() == 64


def test_group_only_labels_are_refined_within_their_group(taught):
    truth, taxonomy = add_images(taught, 4, "groups"), taught.taxonomy
    taught.train()
    auto, wrong = auto_and_wrong(taught, truth)
    assert auto > 100 and wrong / auto < 0.08
    for table in taught.sheets(taught.images()[-4:]):
        for row, number in enumerate(table.ids):
            groups = {taxonomy.get(label).group for label in table.label_set(row)}
            assert groups <= {taxonomy.get(truth[number]).group}
    assert len(calibrating(taught)) == 16 * 64  # "Pale" is settled by its group, not at random


def test_a_split_class_has_no_forecast(taught):
    pale = taught.taxonomy.label("Pale")
    taught.set_taxonomy(taught.taxonomy.split(pale, ["Round", "Oval"]))
    taught.train()
    assert taught.status()["status"]["auto"] == 0
    image, truth = blobs.add(taught, 100)
    table = taught.sheet(image)
    rows = table.rows(number for number in truth if truth[number] == pale)
    assert not (table.status[rows] == Status.AUTO).any()
    assert {taught.taxonomy.name(table.label_set(row)[0]) for row in rows} <= {"Round", "Oval"}


def test_a_mended_instance_is_predicted_anew_but_calibrates_as_it_was_found(taught):
    image, truth = blobs.add(taught, 100)
    workspace_of(taught).db.write("UPDATE instances SET origin = 2 WHERE image = ?", image.id)
    taught.decide(truth)
    number = next(n for n in truth if truth[n] == blobs.TAXONOMY.label("Large"))
    found, [outline] = calibrating(taught), taught.outlines([number])
    before = found.probabilities[found.ids == number]
    row, column = map(round, outline.centre)
    taught.mend({number: Outline(row - 2, column - 2, np.ones((5, 5), bool))})
    table, found = taught.sheet(image), calibrating(taught)
    assert not np.allclose(table.probabilities[table.rows([number])], before, atol=0.2)
    np.testing.assert_allclose(found.probabilities[found.ids == number], before, atol=0.1)


def test_detections_of_a_detector_with_no_labels_have_no_forecast(taught):
    image, _ = blobs.add(taught, 100)
    workspace_of(taught).db.write("UPDATE instances SET detector = 7 WHERE image = ?", image.id)
    assert (taught.sheet(image).status == Status.FLAGGED).all()


def test_the_tables_of_images_that_are_classified_together_are_those_of_each_alone(taught):
    added = [blobs.add(taught, 100 + side, side=side)[0] for side in (1, 2, 5, 1, 3)]
    taught.add_regions(added[2], [Outline.of_box(0, 0, 48, 96)])
    taught.decide({taught.sheet(added[4]).ids[0]: "group:Dark"})
    taught.delete(taught.sheet(added[3]).ids)
    order = [added[n] for n in (2, 0, 3, 4, 1)]
    for image, together in zip(order, taught.sheets(order), strict=True):
        alone = taught.sheet(image)
        assert (together.image.id, together.model) == (image.id, alone.model)
        for name in "ids", "status", "label", "sets", "inside", "open", "basis":
            np.testing.assert_array_equal(getattr(together, name), getattr(alone, name))
        np.testing.assert_allclose(together.probabilities, alone.probabilities, atol=1e-6)
    assert taught.sheet(added[2]).inside.sum() == 8
