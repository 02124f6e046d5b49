"""What keeps work small in a large project, tried on small ones."""

import numpy as np
from napari_mrhcp.workflow.learning.versions import calibrated

from napari_mrhcp.evaluation.sampling import representative
from napari_mrhcp.workflow.learning import syllabus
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
    monkeypatch.setattr(syllabus, "_BUDGET", 4 * 64 * 8)
    images = [blobs.add(blank, seed, "all")[0] for seed in range(20)]
    chosen = [each.population.image.id for each in syllabus.training_labels(workspace_of(blank))]
    assert images[-1].id in chosen
    assert 6 <= len(chosen) <= 11
    said = blank.train(embeddings=False)
    assert f"Trained on {64 * len(chosen)} labels" in said
    assert calibrated(workspace_of(blank)).record.main.examples > 64 * len(chosen)


def test_the_start_of_a_queue_is_that_of_the_whole(taught):
    for seed in 100, 101:
        blobs.add(taught, seed, side=12)
    whole = taught.queue()
    assert taught.queue(limit=40) == whole[:40]
    for question in whole:
        table = taught.sheet(question.image)
        [row] = table.rows([question.instance])
        names = tuple(map(taught.taxonomy.name, table.label_set(row)))
        assert question.label_set == (() if table.audit[row] else names)


def test_wrong_audits_stop_an_image_though_the_thresholds_stay(taught, monkeypatch):
    monkeypatch.setattr("napari_mrhcp.workflow.learning.calibrating._GROWTH", 10)
    image, _ = blobs.add(taught, 100, side=16)
    before, table = calibrated(workspace_of(taught)).record, taught.sheet(image)
    assert not taught.status()["images"][-1]["stopped"]
    taught.decide(dict.fromkeys(table.ids[table.audit].tolist(), "Pale"))
    assert calibrated(workspace_of(taught)).record.thresholds == before.thresholds
    assert "audits were wrong" in taught.status()["images"][-1]["stopped"]
    assert taught.promise().wrong > 5
    taught.undo()
    assert not taught.status()["images"][-1]["stopped"]
    taught.redo()
    assert taught.status()["images"][-1]["stopped"]
