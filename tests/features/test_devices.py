"""The choice of a GPU, and its code run on the processor."""

import numpy as np
import pytest

from napari_mrhcp.core import worker
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.features.patches import ObjectPatches
from napari_mrhcp.features.spec import choose_spec
from tests.features.test_measure import scene


@pytest.mark.parametrize(
    ("offered", "has_driver", "chosen"),
    [
        (None, True, ("None", "cpu")),
        ("cpu:1", True, ("cpu:1", "cpu:1")),  # stands in for a GPU that works
        ("cpu:1", False, ("None", "cpu:1")),
        ("meta", True, ("None", "cpu")),  # and for one that cannot compute
    ],
)
def test_a_gpu_is_used_if_it_works(offered, has_driver, chosen):
    assert worker.run("tests.features.peer:chosen_devices", offered, has_driver) == chosen


@pytest.mark.parametrize(("eight_bit", "tolerance"), [(False, 1e-4), (True, 0.02)])
def test_embeddings_are_the_same_on_either_device(eight_bit, tolerance):
    plane, outlines = scene()
    sample = Plane(
        plane.data + np.random.default_rng(0).integers(0, 30, plane.data.shape, np.uint8)
    )
    spec = choose_spec("default", [(sample, outlines)])
    job = spec.network, eight_bit, *ObjectPatches(spec, sample, outlines).views()
    try:
        expected = worker.run("napari_mrhcp.features.embedding:embed", *job)
    except MrhcpError as error:
        pytest.skip(str(error))
    found = worker.run("tests.features.peer:embed_as_on_a_gpu", *job)
    assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected)
