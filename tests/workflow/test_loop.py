"""The study-wide loop of `queue`, `decide` and `learn`, on synthetic discs."""

import shutil

import numpy as np
import pytest

from napari_mrhcp import Basis, Cancelled, MrhcpError, Project, TooFewLabelsError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Detection, Status
from napari_mrhcp.core.taxonomy import NOT_OBJECT
from napari_mrhcp.store import instances
from napari_mrhcp.workflow.learning.state import current_state, load_model, unpack
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs
from tests.blobs import answer, auto_and_wrong, column, finish

LIMIT = 0.02


def record(project):
    return current_state(workspace_of(project)).record


def until_audits(project, truth):
    while not (questions := project.queue())[0].audit:
        answer(project, questions, truth)
    return questions


@pytest.fixture(scope="module")
def _begun_once(tmp_path_factory):
    with Project.create(tmp_path_factory.mktemp("begun") / "study", blobs.TAXONOMY) as project:
        truth = {n: c for seed in range(3) for n, c in blobs.add(project, seed, side=20)[1].items()}
        project.calibrate(max_error=LIMIT)
        answer(project, project.queue(), truth, learn=False)
        project.train(embeddings=False)
        until_audits(project, truth)
        return project.folder, truth


@pytest.fixture
def begun(_begun_once, tmp_path):
    """A study of 1,200 discs whose audits have just been drawn, and the true labels."""
    with Project(shutil.copytree(_begun_once[0], tmp_path / "study")) as project:
        yield project, dict(_begun_once[1])


def test_a_study_ends_with_labels_accepted_on_its_own_audits(begun):
    project, truth = begun
    assert project.status()["status"]["auto"] == 0
    assert "Suggestions only" in project.promise().sentence
    finish(project, truth)
    auto, wrong = auto_and_wrong(project, truth)
    promise, status = project.promise(), project.status()
    assert auto > 480 and wrong / auto < 2.5 * LIMIT and status["to_review"] == 0
    assert set(column(project, "basis")) == {Basis.NONE, Basis.AUDITED}
    assert promise.sentence == "On average, at most 2% of the auto-accepted labels are wrong."
    assert promise.wrong <= LIMIT * promise.audited and promise.answers_left == 0
    assert "drawn at random" in promise.methods and "forecast" not in promise.methods
    assert project.learn() is None
    assert project.evaluate().instances > 100


def test_the_first_round_is_varied_and_labels_that_are_too_few_train_nothing(blank):
    _, truth = blobs.add(blank, 0, side=12)
    first = blank.queue()
    assert 10 <= len(first) < 20 and len({truth[q.instance] for q in first}) == 3
    assert len(blank.queue(everything=True)) == 144
    given = dict(zip(truth, ["Small", "Small", "Small", "Pale"], strict=False))
    blank.decide(given)
    blank.learn()
    assert not blank.models()
    with pytest.raises(TooFewLabelsError, match="two classes"):
        blank.train(embeddings=False)


def test_audits_are_blind_span_the_images_and_do_not_train(begun):
    project, truth = begun
    audits = project.queue()
    assert all(q.audit and not q.label_set for q in audits)
    assert len({q.image for q in audits}) == 3 and 100 < len(audits) < 200
    answer(project, audits, truth)
    answer(project, project.queue(), truth)
    workspace = workspace_of(project)
    model = load_model(workspace, current_state(workspace).model)
    still = column(project, "audit").sum()
    assert len(model.y) == column(project, "settled").sum() - still
    assert 0.5 * len(audits) < still < len(audits)  # the hardest would have been asked anyway


def test_rounds_ask_the_same_whichever_objects_are_audits(begun, tmp_path):
    project, truth = begun
    with Project(shutil.copytree(project.folder, tmp_path / "other")) as other:
        other.calibrate(audit_rate=0.3)
        for each in project, other:
            answer(each, each.queue(), truth)
            each.calibrate(max_error=0.001, audit_rate=record(each).samples[0].rate)
            each.learn()
        ours, theirs = (record(each).round for each in (project, other))
    assert ours.kind == "teach" and ours.questions == theirs.questions


def test_only_the_unbroken_run_of_audits_counts_and_a_skip_is_wrong(begun):
    project, truth = begun
    project.calibrate(max_error=0.2)
    ids, keys, audit = (column(project, name) for name in ("ids", "key", "audit"))
    audits = ids[audit][np.argsort(keys[audit])].tolist()

    def run():
        return set(ids[column(project, "in_run")])

    project.decide({n: truth[n] for n in audits[:20]})
    assert run() == set(audits[:20])
    before = project.promise().wrong
    project.decide({audits[25]: truth[audits[25]]})  # answering on past a blank skips it
    assert run() == set(audits[:21])
    project.decide(dict.fromkeys(audits[20:22], "skip"))
    assert run() == set(audits[:23]) and project.promise().wrong >= before + 2
    project.undo()
    assert run() == set(audits[:21])


@pytest.mark.parametrize(("limit", "spent"), [(0.02, 0), (0.1, 1)])
def test_the_audit_of_a_lost_class_trains_only_if_the_limit_has_room(begun, limit, spent):
    project, truth = begun
    audits = column(project, "audit")
    surest = column(project, "ids")[audits][column(project, "uncertainty")[audits].argmin()]
    truth[surest] = NOT_OBJECT
    answer(project, project.queue(), truth, learn=False)
    project.calibrate(max_error=limit)
    finish(project, truth)
    assert len(unpack(record(project).spent_audits)) == spent
    assert project.status()["status"]["auto"] > 300


def test_confirming_accepted_labels_flags_nothing_more(begun):
    project, truth = begun
    finish(project, truth)
    ids, label, auto = (
        column(project, "ids"),
        column(project, "label"),
        column(project, "basis") > 0,
    )
    surest = np.flatnonzero(auto)[np.argsort(column(project, "uncertainty")[auto])][
        : auto.sum() // 2
    ]
    project.decide(dict(zip(ids[surest], label[surest], strict=True)), how="bulk")
    project.learn()
    assert project.queue() == []
    np.testing.assert_array_equal(column(project, "label"), label)


def test_easy_objects_labelled_after_the_draw_make_the_cut_stricter(begun, tmp_path):
    project, truth = begun
    ids, waiting = column(project, "ids"), column(project, "open") & ~column(project, "audit")
    easy = ids[waiting][np.argsort(column(project, "uncertainty")[waiting])][:500]
    project.calibrate(max_error=0.05, audit_rate=0.2)
    with Project(shutil.copytree(project.folder, tmp_path / "other")) as other:
        audits = {q.instance: truth[q.instance] for q in project.queue()}
        other.decide({n: truth[n] for n in easy if n not in audits}, how="bulk")
        for each in project, other:
            each.decide(audits)
        [plain], [strict] = record(project).calibrations, record(other).calibrations
    assert (strict.cutoff or 0) < plain.cutoff


def test_a_late_batch_waits_for_its_own_share_of_audits(begun):
    project, truth = begun
    finish(project, truth)
    image, more = blobs.add(project, 9, side=20, alter=lambda pixels: pixels // 2)
    assert not (project.sheet(image).status == Status.AUTO).any()
    audits = until_audits(project, truth | more)
    assert {q.image for q in audits} == {image.name} and 30 < len(audits) < 80
    finish(project, truth | more)
    assert (project.sheet(image).basis == Basis.AUDITED).sum() > 150


def test_the_work_can_be_kept_to_one_image(begun):
    project, truth = begun
    first, second, _ = project.images()
    settled = project.sheet(second).settled.sum()
    finish(project, truth, [first])
    assert (project.sheet(first).status == Status.AUTO).sum() > 100
    table = project.sheet(second)
    assert table.settled.sum() == settled and not (table.status == Status.AUTO).any()
    finish(project, truth)
    assert project.status()["to_review"] == 0


def test_a_stated_confidence_draws_anew_and_fixes_the_model(begun):
    project, truth = begun
    answer(project, project.queue(), truth)
    project.calibrate(max_error=0.1, confidence=0.95)
    assert project.status()["status"]["auto"] == 0
    while not any(sample.fixed_model for sample in record(project).samples):
        project.learn()
        answer(project, project.queue(), truth, learn=False)
    model = record(project).model
    finish(project, truth)
    auto, wrong = auto_and_wrong(project, truth)
    assert record(project).model == model and auto > 300 and wrong / auto < 0.1
    assert project.promise().sentence.startswith("With 95% confidence, at most 10%")


def test_a_coverage_and_an_audit_rate_serve_the_loop(begun):
    project, truth = begun
    project.calibrate(coverage=0.9, audit_rate=0.25)
    undecided = (~column(project, "settled")).sum()
    assert len(project.queue()) == pytest.approx(0.25 * undecided, abs=1)
    finish(project, truth)
    auto, wrong = auto_and_wrong(project, truth)
    assert (
        auto > 500 and wrong / auto < 0.15 and "90% of the label sets" in project.promise().sentence
    )


def test_what_was_skipped_comes_last_and_is_never_accepted(begun):
    project, truth = begun
    answer(project, project.queue(), truth)
    skipped = project.queue()[0].instance
    project.decide({skipped: "skip"})
    while (questions := project.queue())[0].instance != skipped:
        answer(project, questions, truth)
    assert len(questions) == project.status()["to_review"] == 1


def test_a_moved_project_without_its_cache_gives_the_same_labels(begun, tmp_path):
    project, truth = begun
    finish(project, truth)
    moved = shutil.copytree(project.folder, tmp_path / "é 细胞", ignore=lambda *_: ["cache"])
    with Project(moved) as other:
        assert other.status() == project.status() and other.queue() == []


def test_the_preview_tells_what_a_limit_would_flag(begun):
    project, truth = begun
    answer(project, project.queue(), truth, learn=False)
    preview = project.preview_limits()
    foreseen = [preview.to_review(limit) for limit in (0.02, 0.1)]
    assert foreseen[0] > foreseen[1]
    for limit, flagged in zip((0.02, 0.1), foreseen, strict=True):
        project.calibrate(max_error=limit)
        assert project.status()["to_review"] == flagged


def test_refreshing_a_table_equals_making_it_again(taught):
    image, truth = blobs.add(taught, 100)
    table, (first, second, *_) = taught.sheet(image), truth
    change = taught.decide({first: "Dark", second: "cannot tell"}, shown=table, recalibrate=False)
    assert table.update(taught.stored_rows(change.instances)).tolist() == [0, 1]
    fresh = taught.sheet(image)
    for name in ("status", "label", "sets", "pending", "probabilities"):
        np.testing.assert_allclose(getattr(table, name), getattr(fresh, name), atol=1e-6)


def test_a_split_class_is_refined_by_the_loop(blank):
    truth = {n: c for seed in range(2) for n, c in blobs.add(blank, seed, "all", 20)[1].items()}
    small, large = map(blank.taxonomy.label, ("Small", "Large"))
    blank.set_taxonomy(blank.taxonomy.merge(small, large))
    blank.train(embeddings=False)
    blank.set_taxonomy(blank.taxonomy.split(large, ["Little", "Big"]))
    assert "no longer fits" in blank.promise().sentence
    renamed = {small: blank.taxonomy.label("Little"), large: blank.taxonomy.label("Big")}
    truth = {n: renamed.get(label, label) for n, label in truth.items()}
    blank.learn()
    assert blank.status()["status"]["auto"] == 0
    assert all(set(q.label_set) <= {"Little", "Big"} for q in blank.queue())
    finish(blank, truth)
    auto, wrong = auto_and_wrong(blank, truth)
    assert auto > 150 and wrong / auto < 0.12


def test_a_region_limits_the_queue(taught):
    image, _ = blobs.add(taught, 100, side=16)
    taught.update_images([image], region=[(0, 0), (0, 96), (384, 96), (384, 0)])
    assert 0 < max(question.x for question in taught.queue(everything=True)) < 96
    assert taught.status()["status"]["unclassified"] == 16 * 12


def test_a_bad_goal_or_a_cancel_changes_nothing(taught):
    def cancel(message, share):
        if share and share > 0.5:
            raise Cancelled

    before = record(taught), taught.settings, taught.models()
    with pytest.raises(MrhcpError, match="write 0"):
        taught.calibrate(max_error=5, audit_rate=0.5)
    with pytest.raises(Cancelled):
        taught.train(progress=cancel)
    assert (record(taught), taught.settings, taught.models()) == before


@pytest.mark.parametrize("labelled", [16, 0], ids=["forecast", "audited"])
def test_a_detectors_confidence_tells_false_detections_that_look_like_objects(blank, labelled):
    def detect(seed, side):
        pixels, outlines, names = blobs.draw(seed, side)
        image = blank.add_image(Plane(pixels), name=str(seed))
        false = np.random.default_rng(seed + 50).random(len(names)) < 0.3
        found = [Detection(o, 0.2 if f else 0.8) for o, f in zip(outlines, false, strict=True)]
        with workspace_of(blank).entry("Detect", undoable=False) as entry:
            ids = instances.add(entry, image, found, instances.Origin.DETECTOR, detector=1)
        labels = np.where(false, "not an object", names).tolist()
        return dict(zip(ids, map(blank.taxonomy.label, labels), strict=True))

    for seed in range(labelled or 1):
        blank.decide(detect(seed, 7), recalibrate=False)
    blank.train(embeddings=False)
    truth = detect(20, 24)
    if not labelled:
        finish(blank, truth)
    auto, wrong = auto_and_wrong(blank, truth)
    assert auto > 280 and wrong / auto < 0.1


def test_an_imported_measurement_can_be_a_feature(blank, tmp_path):
    _, truth = blobs.add(blank, 0, side=20)
    truth = dict(
        zip(truth, np.random.default_rng(0).permutation([*truth.values()]).tolist(), strict=True)
    )
    rows = "".join(f"{number},{label}\n" for number, label in truth.items())
    (tmp_path / "marker.csv").write_text(f"instance,marker\n{rows}")
    blank.import_(tmp_path / "marker.csv", role="measurements")
    answer(blank, blank.queue(), truth, learn=False)
    with pytest.raises(MrhcpError, match="There are: marker"):
        blank.train(embeddings=False, measurements=["other"])
    blank.train(embeddings=False, measurements=["marker"])
    finish(blank, truth)
    auto, wrong = auto_and_wrong(blank, truth)
    assert auto > 150 and wrong / auto < 0.1
