"""What keeps work small in a large project, tried on small ones."""

import numpy as np

from napari_mrhcp.evaluation.sampling import representative
from napari_mrhcp.workflow.learning import measuring, training
from napari_mrhcp.workflow.learning.state import current_state
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs


def test_a_sample_of_images_keeps_to_its_budget_and_has_the_rare_class():
    counts = np.random.default_rng(0).integers(50, 100, (300, 3))
    counts[:, 2] = 0
    counts[123, 2] = 1
    taken = representative(counts, counts.sum(axis=1), 3000)
    assert taken[123]
    assert 3000 <= counts[taken].sum() < 3200


def test_training_takes_the_latest_images_and_a_sample_and_all_calibrate(blank, monkeypatch):
    monkeypatch.setattr(training, "_BUDGET", 4 * 64 * 8)
    images = [blobs.add(blank, seed, "all")[0] for seed in range(20)]
    chosen, features_of = [], measuring.features_of

    def noted(project, spec, parts, *others):
        chosen.append([image.id for image, _ in parts])
        return features_of(project, spec, parts, *others)

    monkeypatch.setattr(measuring, "features_of", noted)
    said = str(blank.train(embeddings=False))
    assert images[-1].id in chosen[0]
    assert 6 <= len(chosen[0]) <= 11
    assert f"Trained on {64 * len(chosen[0])} labels" in said
    assert current_state(workspace_of(blank)).record.forecast.by_detector[0].examples > 64 * 11


def test_the_start_of_a_queue_is_that_of_the_whole(taught):
    for seed in 100, 101:
        blobs.add(taught, seed, side=12)
    whole = taught.queue(everything=True)
    assert len(whole) > 35
    assert taught.queue(everything=True, limit=35) == whole[:35]
    for question in whole:
        table = taught.sheet(question.image)
        [row] = table.rows([question.instance])
        names = tuple(map(taught.taxonomy.name, table.label_set(row)))
        assert question.label_set == (() if table.audit[row] else names)


def test_wrong_audits_end_the_forecast_at_once_though_thresholds_are_not_due(taught, monkeypatch):
    monkeypatch.setattr("napari_mrhcp.workflow.learning.loop._INSTANCES_PER_ANSWER", 1)
    blobs.add(taught, 100, side=16)
    audits = [question.instance for question in taught.queue() if question.audit]
    assert taught.status()["status"]["auto"]
    taught.decide(dict.fromkeys(audits, "Pale"))
    assert not taught.status()["status"]["auto"]
    assert "audits were wrong" in taught.promise().sentence
    taught.undo()
    assert taught.status()["status"]["auto"]
    taught.redo()
    assert not taught.status()["status"]["auto"]
