"""The pretrained network's published weights, and the scale of the pixels that it learnt from."""

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from numpy.typing import NDArray
from safetensors.numpy import load_file

from napari_mrhcp.core.errors import MrhcpError

MEAN, SPREAD = 0.45, 0.225
_FILE = "model.safetensors"


def published(name: str) -> dict[str, NDArray]:
    """They are downloaded the first time."""
    path = try_to_load_from_cache(f"timm/{name}", _FILE)
    try:
        return load_file(path if isinstance(path, str) else hf_hub_download(f"timm/{name}", _FILE))
    except Exception as error:
        raise MrhcpError(
            f"The pretrained network timm/{name} could not be downloaded from Hugging Face "
            f"({type(error).__name__}). Connect once, or train without it: --no-embeddings."
        ) from error
