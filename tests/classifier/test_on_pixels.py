"""The guard and the thorough option, which both need real pixels."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.acceptance import CHANGES, fit
from benchmarks.labelled import load
from napari_mrhcp.classifier.model import Model
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import silent
from napari_mrhcp.features.spec import choose_spec


@pytest.fixture(scope="module")
def rbc(shared_data):
    return load(shared_data / "rbc")


def part(data, images, change=lambda *sample: sample):
    return replace(
        data, samples=[change(*s) for s in data.samples[images]], targets=data.targets[images]
    )


@pytest.fixture(scope="module")
def model(rbc):
    spec = choose_spec("default", rbc.samples, embeddings=False)
    known = part(rbc, slice(0, None, 4))
    return fit(rbc, known.features(spec), known.y)


def test_ordinary_images_pass_the_guard(rbc, model):
    reasons = model.why_unfamiliar(part(rbc, slice(1, None, 4)).features(model.spec))
    assert np.mean([bool(reason) for reason in reasons]) < 0.1


@pytest.mark.parametrize(
    ("change", "word"), [("enlarged 1.5 times", "larger"), ("blurred by 2 pixels", "blurred")]
)
def test_changed_images_are_stopped_with_the_reason(rbc, model, change, word):
    changed = part(rbc, slice(1, None, 20), CHANGES[change])
    reasons = model.why_unfamiliar(changed.features(model.spec))
    assert all(reasons) and any(word in reason for reason in reasons)


def test_another_tissue_is_stopped(model, shared_data):
    nuclei = part(load(shared_data / "nuclei"), slice(2, 4))
    assert all(model.why_unfamiliar(nuclei.features(model.spec)))


def test_a_thorough_model_learns_from_pixels_and_survives_saving(rbc, tmp_path):
    try:
        features = part(rbc, slice(1)).features(choose_spec("default", rbc.samples))
    except MrhcpError as error:
        pytest.skip(str(error))
    areas = features.values[:, 0]
    sizes = np.select(
        [areas < np.quantile(areas, 0.15), areas > np.quantile(areas, 0.85)], [0, 1], -1
    )
    # In one place, so that there is one fold and one network to wait for.
    features = replace(features, centres=features.centres / 100, detector=features.detector[:, :2])
    fit(replace(rbc, group_of=(0, 1)), features, sizes, thorough=True).save(tmp_path / "model")
    networks, rows = Model.load(tmp_path / "model").networks, np.flatnonzero(sizes >= 0)
    logits = networks.logits(features, rows, np.ones((len(sizes), 1)), silent)
    assert np.mean(logits.argmax(axis=1) == sizes[rows]) > 0.8
