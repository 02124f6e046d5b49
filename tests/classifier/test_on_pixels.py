"""The guard and the thorough option, which both need real pixels."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.acceptance import CHANGES
from benchmarks.labelled import load
from napari_mrhcp.classifier.context import Crowd
from napari_mrhcp.classifier.fitting import fit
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
    return fit(part(rbc, slice(0, None, 4)).fields(spec), rbc.group_of, spec)


def test_ordinary_images_pass_the_guard(rbc, model):
    verdicts = model.familiarity(part(rbc, slice(1, None, 4)).fields(model.spec))
    assert np.mean([bool(verdict.reason) for verdict in verdicts]) < 0.1


@pytest.mark.parametrize(
    ("change", "word"), [("enlarged 1.5 times", "larger"), ("blurred by 2 pixels", "blurred")]
)
def test_changed_images_are_stopped_with_the_reason(rbc, model, change, word):
    fields = part(rbc, slice(1, None, 20), CHANGES[change]).fields(model.spec)
    reasons = [verdict.reason for verdict in model.familiarity(fields)]
    assert all(reasons) and any(word in reason for reason in reasons)


def test_another_tissue_is_stopped_and_its_images_are_alike(rbc, model, shared_data):
    first, second = model.familiarity(
        part(load(shared_data / "nuclei"), slice(2, 4)).fields(model.spec)
    )
    (blood,) = model.familiarity(part(rbc, slice(1)).fields(model.spec))
    assert first.reason and second.reason
    assert np.linalg.norm(first.signature - blood.signature) > 1


def test_the_thorough_option_needs_embeddings(rbc, model):
    with pytest.raises(MrhcpError, match="thorough"):
        fit(part(rbc, slice(3)).fields(model.spec), rbc.group_of, model.spec, thorough=True)


def test_a_thorough_model_learns_from_pixels_and_survives_saving(rbc, tmp_path):
    spec = choose_spec("default", rbc.samples)
    try:
        (field,) = part(rbc, slice(1)).fields(spec)
    except MrhcpError as error:
        pytest.skip(str(error))
    areas = field.features[:, 0]
    sizes = np.select(
        [areas < np.quantile(areas, 0.15), areas > np.quantile(areas, 0.85)], [0, 1], -1
    )
    # In one place, so that there is one fold and one network to wait for.
    field = replace(
        field, targets=sizes, centres=field.centres / 100, detector=field.detector[:, :2]
    )
    model = fit([field], (0, 1), spec, thorough=True)
    model.save(tmp_path / "model")
    ensemble = Model.load(tmp_path / "model").ensemble
    rows = np.flatnonzero(sizes >= 0)
    logits = ensemble.networks.logits(Crowd(spec, [field]), rows, np.ones((len(rows), 1)), silent)
    assert np.mean(logits.argmax(axis=1) == sizes[rows]) > 0.8
