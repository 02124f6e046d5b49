"""The pretrained network's published weights, and the scale of the pixels that it learnt from."""

from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from numpy.typing import NDArray
from safetensors.numpy import load_file

from napari_mrhcp.core.errors import MrhcpError

MEAN, SPREAD = 0.45, 0.225
_FILE = "model.safetensors"
_REVISIONS = {"resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf"}
"""Models store only the name, so the weights behind it must never change."""


def pretrained_weights(name: str) -> dict[str, NDArray]:
    """The weights by name. They are downloaded once, and then need no connection."""
    file: dict[str, Any] = {
        "repo_id": f"timm/{name}",
        "filename": _FILE,
        "revision": _REVISIONS[name],
    }
    path = try_to_load_from_cache(**file)  # downloading connects even for a file that it has
    try:
        return load_file(path if isinstance(path, str) else hf_hub_download(**file))
    except Exception as error:
        raise MrhcpError(
            f"The pretrained network timm/{name} could not be downloaded from Hugging Face "
            f"({type(error).__name__}). Connect once, or go without it: answer a few objects, "
            "and run `mrhcp train PROJECT --no-embeddings`."
        ) from error
