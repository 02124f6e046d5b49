"""The feature extractors, each of which gives some named columns for every object.

An extractor is a module with two functions. `names(channels)` lists its columns for images of that
many channels, and `extract(objects)` takes an `ObjectPatches` and returns (objects, columns).
"""

from importlib import import_module
from types import ModuleType

EXTRACTORS = {
    "regionprops": "napari_mrhcp.features.extractors.regionprops",
    "scene": "napari_mrhcp.features.extractors.scene",
    "profiles": "napari_mrhcp.features.extractors.profiles",
}
"""By the name that models store, in the order of their columns. The default recipe has them all."""


def extractor(name: str) -> ModuleType:
    return import_module(EXTRACTORS[name])
