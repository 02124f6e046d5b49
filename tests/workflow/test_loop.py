"""Classify, review and recalibrate, on synthetic discs."""

import shutil

import numpy as np
import pytest

from napari_mrhcp import Cancelled, MrhcpError, Project
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Detection, Outline, Status
from napari_mrhcp.store import instances
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.workflow.learning.evidence import gather
from napari_mrhcp.workflow.learning.syllabus import training_labels
from napari_mrhcp.workflow.learning.versions import calibrated, usable_model
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs


def evidence(project):
    return gather(workspace_of(project), usable_model(workspace_of(project)))


def auto_and_wrong(project, truths):
    auto = wrong = 0
    for image, truth in truths:
        table = project.sheet(image)
        accepted = table.status == Status.AUTO
        auto += accepted.sum()
        wrong += (table.label != [truth[n] for n in table.ids])[accepted].sum()
    return auto, wrong


def test_most_are_auto_accepted_and_few_of_those_are_wrong(taught):
    auto, wrong = auto_and_wrong(taught, [blobs.add(taught, 100 + n, side=12) for n in range(6)])
    assert 0.6 < auto / (6 * 144) < 1
    assert wrong / auto < 0.065


def test_the_queue_is_blind_audits_by_rank_and_then_the_flagged(taught):
    image, _ = blobs.add(taught, 100, side=16)
    table, questions = taught.sheet(image), taught.queue()
    audits = [q for q in questions if q.audit]
    assert questions[: len(audits)] == audits
    assert 12 < len(audits) < 42
    ranks = table.stored["rank"]
    assert [q.instance for q in audits] == table.ids[np.argsort(ranks)[: len(audits)]].tolist()
    assert not any(q.label_set for q in audits)
    flagged = table.ids[(table.status == Status.FLAGGED) & ~table.audit]
    assert {q.instance for q in questions[len(audits) :]} == set(flagged)


def test_audits_calibrate_flagged_only_train_and_auto_accepted_do_neither(taught):
    image, truth = blobs.add(taught, 100, side=16)
    questions = taught.queue()
    taught.decide({q.instance: truth[q.instance] for q in questions}, recalibrate=False)
    found = evidence(taught)
    assert set(found.instance[found.image == image.id]) == {
        q.instance for q in questions if q.audit
    }
    [ours] = [
        each
        for each in training_labels(workspace_of(taught))
        if each.population.image.id == image.id
    ]
    assert set(ours.population.stored["id"][ours.trains]) == {q.instance for q in questions}
    assert taught.queue() == []


def test_only_the_unbroken_run_of_audits_calibrates(taught):
    image, truth = blobs.add(taught, 100, side=16)
    audits = [q.instance for q in taught.queue() if q.audit]

    def calibrating():
        found = evidence(taught)
        ours = found.image == image.id
        return dict(zip(found.instance[ours], found.truth[ours] >= 0, strict=True))

    taught.decide({n: truth[n] for n in audits[:3]})
    taught.decide({audits[6]: truth[audits[6]]}, how="picked")
    assert calibrating() == dict.fromkeys(audits[:3], True)
    # Answering on past a blank shows that it was skipped.
    taught.decide({audits[4]: truth[audits[4]]})
    assert calibrating() == dict.fromkeys(audits[:3], True) | {audits[3]: False}
    taught.decide({audits[3]: "skip"})
    taught.decide({audits[5]: truth[audits[5]]}, how="bulk")
    assert calibrating() == {n: n != audits[3] for n in audits[:5]}


def test_a_fully_decided_image_calibrates_but_picked_imports_never_do(taught):
    whole, truth = blobs.add(taught, 100)
    picked, _ = blobs.add(taught, 101, "all", reason=Reason.IMPORTED_PICKED)
    taught.decide(truth, how="bulk")
    images = evidence(taught).image.tolist()
    assert (images.count(whole.id), images.count(picked.id)) == (64, 0)


def test_the_audited_error_uses_the_first_prediction_and_counts_skips(taught):
    image, _ = blobs.add(taught, 100, side=16)
    table = taught.sheet(image)
    rows = [row for row in table.queue() if table.pending[row]]
    answers = {table.ids[row]: table.accepted[row] or "Pale" for row in rows}
    first, second, *_ = accepted = [table.ids[row] for row in rows if table.accepted[row]]
    taught.decide(answers | {first: "skip"}, shown=table)
    assert taught.sheet(image).status[table.rows([first])] == Status.FLAGGED
    taught.calibrate(max_error=0.001)
    taught.decide({second: "not an object"}, how="picked")
    promise = taught.promise()
    assert (promise.audited, promise.wrong) == (len(accepted), 2)
    assert promise.interval[0] < 2 / len(accepted) < promise.interval[1]


def test_refreshing_a_table_equals_making_it_again(taught):
    image, truth = blobs.add(taught, 100)
    table, (first, second, *_) = taught.sheet(image), truth
    change = taught.decide({first: "Dark", second: "cannot tell"}, shown=table, recalibrate=False)
    assert taught.refresh(table, change) == [0, 1]
    fresh = taught.sheet(image)
    for name in ("status", "label", "sets", "pending", "probabilities"):
        np.testing.assert_array_equal(getattr(table, name), getattr(fresh, name))


def test_group_only_labels_are_refined_within_their_group_and_do_not_skew_calibration(taught):
    truths = [blobs.add(taught, 100 + n, "groups", side=12) for n in range(4)]
    taught.train()
    auto, wrong = auto_and_wrong(taught, truths)
    assert auto > 100
    assert wrong / auto < 0.08
    taxonomy = taught.taxonomy
    for image, truth in truths:
        table = taught.sheet(image)
        for row, number in enumerate(table.ids):
            groups = {taxonomy.get(label).group for label in table.label_set(row)}
            assert groups <= {taxonomy.get(truth[number]).group}
    # "Pale" is settled by its group, and would swamp the sample if all of it counted.
    assert np.isin(evidence(taught).image, [image.id for image, _ in truths]).sum() < 30


def test_splitting_a_class_accepts_none_of_its_parts_without_evidence(taught):
    taxonomy = taught.taxonomy
    pale = taxonomy.label("Pale")
    before = taught.status()["classes"]
    taught.set_taxonomy(taxonomy.split(pale, ["Round", "Oval"]))
    assert "no longer fits" in taught.promise().sentence
    taught.train()
    after = taught.status()
    assert after["status"]["auto"] == 0
    assert after["to_review"] == before["Pale"]
    taught.undo()
    assert taught.status()["classes"] == before
    taught.redo()
    image, truth = blobs.add(taught, 100)
    table = taught.sheet(image)
    rows = table.rows(number for number in truth if truth[number] == pale)
    assert not (table.status[rows] == Status.AUTO).any()
    assert {taught.taxonomy.name(table.label_set(row)[0]) for row in rows} <= {"Round", "Oval"}


def test_from_no_labels_suggestions_come_first_and_auto_acceptance_later(blank):
    truth = {}
    for seed in range(4):
        truth |= blobs.add(blank, seed, side=20)[1]
    with pytest.raises(MrhcpError, match="Too few labels"):
        blank.train(embeddings=False)
    first = [question.instance for question in blank.queue()[:10]]
    assert len({truth[number] for number in first}) == 3
    blank.decide({number: truth[number] for number in first})
    blank.train(embeddings=False)
    assert blank.status()["status"]["auto"] == 0
    assert "waits for evidence" in blank.promise().sentence
    assert all(q.label_set for q in blank.queue() if not q.audit)
    blank.decide({q.instance: truth[q.instance] for q in blank.queue() if q.audit})
    assert "Trained on" in blank.learn()
    assert blank.status()["status"]["auto"] > 400
    assert blank.learn() is None


def test_a_mended_instance_is_scored_anew_but_calibrates_as_it_was_found(taught):
    image, truth = blobs.add(taught, 100)
    workspace_of(taught).db.write("UPDATE instances SET origin = 2 WHERE image = ?", image.id)
    taught.decide(truth)
    number = next(n for n in truth if truth[n] == blobs.TAXONOMY.label("Large"))
    found, [outline] = evidence(taught), taught.outlines([number])
    before = found.scores.probabilities[found.instance == number]
    row, column = map(round, outline.centre)
    taught.mend({number: Outline(row - 2, column - 2, np.ones((5, 5), bool))})
    table, found = taught.sheet(image), evidence(taught)
    assert not np.allclose(table.probabilities[table.rows([number])], before, atol=0.05)
    np.testing.assert_array_equal(found.scores.probabilities[found.instance == number], before)


def test_a_region_limits_the_queue(taught):
    image, _ = blobs.add(taught, 100, side=16)
    taught.update_images([image], region=[(0, 0), (0, 96), (384, 96), (384, 0)])
    assert 0 < max(question.x for question in taught.queue()) < 96
    assert taught.status()["status"]["unclassified"] == 16 * 12


def test_the_preview_tells_what_a_limit_would_flag(taught):
    blobs.add(taught, 100, side=16)
    preview = taught.preview_limits()
    foreseen = [preview.to_review(limit) for limit in (0.01, 0.1)]
    assert foreseen[0] > foreseen[1]
    for limit, flagged in zip((0.01, 0.1), foreseen, strict=True):
        taught.calibrate(max_error=limit)
        assert sum(not question.audit for question in taught.queue()) == flagged


def test_a_moved_project_without_its_cache_gives_the_same_counts(taught, tmp_path):
    blobs.add(taught, 100)
    before = taught.status()
    moved = shutil.copytree(taught.folder, tmp_path / "é 细胞", ignore=lambda *_: ["cache"])
    with Project(moved) as project:
        assert project.status() == before


def test_a_bad_goal_or_a_cancel_changes_nothing(taught):
    def cancel(message, share):
        if share and share > 0.5:
            raise Cancelled

    before = calibrated(workspace_of(taught)), taught.settings, taught.models()
    with pytest.raises(MrhcpError, match="write 0"):
        taught.calibrate(max_error=5)
    with pytest.raises(Cancelled):
        taught.train(progress=cancel)
    assert (calibrated(workspace_of(taught)), taught.settings, taught.models()) == before


def test_a_few_fully_labelled_images_do_not_outweigh_many_audited_ones(taught):
    blobs.add(taught, 99, "all", side=32)
    taught.calibrate()
    assert calibrated(workspace_of(taught)).record.main.examples == 512 + 1024
    for seed in range(100, 127):
        _, truth = blobs.add(taught, seed, side=6)
        audits = (question.instance for question in taught.queue() if question.audit)
        taught.decide({number: truth[number] for number in audits}, recalibrate=False)
    taught.calibrate()
    audits = (evidence(taught).audit > 0).sum()
    assert 200 < calibrated(workspace_of(taught)).record.main.examples - 512 - audits < 350


def test_a_detectors_confidence_tells_false_detections_that_look_like_objects(blank):
    def detect(seed):
        pixels, outlines, names = blobs.draw(seed, side=12)
        image = blank.add_image(Plane(pixels), name=str(seed))
        false = np.random.default_rng(seed + 50).random(len(names)) < 0.3
        found = [Detection(o, 0.2 if f else 0.8) for o, f in zip(outlines, false, strict=True)]
        with workspace_of(blank).entry("Detect", undoable=False) as entry:
            ids = instances.add(entry, image, found, instances.Origin.DETECTOR, detector=1)
        labels = np.where(false, "not an object", names).tolist()
        return image, dict(zip(ids, map(blank.taxonomy.label, labels), strict=True))

    for seed in range(5):
        blank.decide(detect(seed)[1])
    blank.train(embeddings=False)
    auto, wrong = auto_and_wrong(blank, [detect(seed) for seed in range(5, 8)])
    assert auto > 250
    assert wrong / auto < 0.08
