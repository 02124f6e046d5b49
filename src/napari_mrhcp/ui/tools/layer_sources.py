"""napari's Labels, Shapes and Points layers as annotations of the image on screen."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari.layers import Labels, Layer, Points, Shapes

from napari_mrhcp import Image
from napari_mrhcp import Layer as LayerSource
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.ui.image_layers import full_size
from napari_mrhcp.ui.layers import Slice, project_of
from napari_mrhcp.ui.session import Session

AnnotationLayer: Any = Labels | Shapes | Points


def layer_source(session: Session, layer: Layer) -> Callable[[Image], LayerSource]:
    """What the layer has in the plane on screen, wherever its transform puts that on the image.

    Labels that span the stack are taken whole. The result reads the pixels, so call it in a job.
    """
    point = session.viewer.dims.point
    index = np.round(layer.world_to_data(point))[:-2]
    shown = Slice.shown(layer, point) if isinstance(layer, Labels) else Slice(layer, tuple(index))
    to_image = np.linalg.solve(session.matrix, shown.matrix)
    options: dict[str, Any] = {"name": layer.name, "features": layer.features.to_dict("list")}
    if isinstance(layer, Labels) and is_volume(session, layer):
        return lambda image: LayerSource(image, (np.asarray(full_size(layer)), options, "labels"))
    if isinstance(layer, Labels):
        return lambda image: LayerSource(
            image, (_resampled(shown, to_image, image), options, "labels")
        )

    here = [n for n, each in enumerate(layer.data) if (np.round(each[..., :-2]) == index).all()]
    moved = [layer.data[n][..., -2:] @ to_image[:2, :2].T + to_image[:2, 2] for n in here]
    options["features"] = layer.features.iloc[here].to_dict("list")
    if isinstance(layer, Shapes):
        options["shape_type"] = np.take(layer.shape_type, here).tolist()
    kind = "shapes" if isinstance(layer, Shapes) else "points"
    return lambda image: LayerSource(image, (moved, options, kind))


def is_volume(session: Session, layer: Layer) -> bool:
    """Whether a Labels layer spans the whole stack on screen, and that is one file."""
    shown = session.slice
    if not (shown and shown.index and (shown.layer.source.path or project_of(shown.layer))):
        return False
    return full_size(layer).shape == full_size(shown.layer).shape[: shown.layer.ndim]


def _resampled(shown: Slice, to_image: np.ndarray, image: Image) -> np.ndarray:
    from scipy.ndimage import affine_transform

    values = np.asarray(shown.pixels)
    if values.shape == image.shape and np.allclose(to_image, np.identity(3)):
        return values
    if values.shape == image.shape and np.allclose(shown.matrix, np.identity(3)):
        return values  # made from the image's array, and never given its scale
    placed = affine_transform(
        values, np.linalg.inv(to_image), output_shape=image.shape, order=0, mode="grid-constant"
    )
    if not placed.any():
        raise MrhcpError(f"{shown.layer.name}: none of its labels lies on {image.name}.")
    return placed
