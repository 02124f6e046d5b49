import sys

import pytest
from pydantic import ValidationError

from napari_mrhcp.features.extractors import EXTRACTORS
from napari_mrhcp.features.measure import measure
from napari_mrhcp.features.spec import FeatureSpec, choose_spec
from tests.features.test_measure import column, scene

MODULE = """
import numpy as np

def names(channels):
    return ("mask_height",)

def extract(objects):
    return np.array([[outline.mask.shape[0]] for outline in objects.masks])
"""


def test_an_extractor_takes_one_module_and_one_line(tmp_path, monkeypatch):
    earlier = choose_spec("default", [scene()], embeddings=False).model_dump_json()
    (tmp_path / "heights.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(EXTRACTORS, "heights", "heights")

    plane, outlines = scene()
    spec = choose_spec("default", [scene()], embeddings=False)
    [features] = measure(spec, [(plane, outlines)])
    assert column(spec, features, "mask_height").tolist() == [len(o.mask) for o in outlines]
    # Stored models and the published recipe keep their columns.
    assert FeatureSpec.model_validate_json(earlier).names == spec.names[:-1]
    assert (
        FeatureSpec.model_validate_json('{"recipe": "default", "channels": 3}').names
        == spec.names[:-1]
    )
    assert "mask_height" not in choose_spec("reference", [scene()]).names
    del sys.modules["heights"]


def test_a_stored_spec_cannot_name_a_module_to_import():
    with pytest.raises(ValidationError, match="no feature extractor 'this'"):
        FeatureSpec.model_validate_json('{"extractors": ["regionprops", "this"]}')
