import numpy as np
import pytest
from scipy.ndimage import map_coordinates

from napari_mrhcp.core.image import Plane
from napari_mrhcp.features import sampling


@pytest.mark.parametrize(("depth", "fine"), [(1, 1), (3, 1), (2, 3)])
def test_crops_are_turned_and_averaged_as_by_scipy(depth, fine):
    pixels = np.random.default_rng(0).integers(0, 256, (90, 110, depth), np.uint8)
    centre, angle, size, step = np.array([3.4, 60.2]), 0.7, 16, 1.1 * fine
    [crop] = sampling.crops(Plane(pixels).read8, centre[None], [angle], step * size, size)

    y, x = (np.indices([size * fine] * 2) - (size * fine - 1) / 2) * step / fine
    turned = (x + 1j * y) * np.exp(1j * angle)
    points = centre[0] + turned.imag, centre[1] + turned.real
    for channel in range(depth):
        values = map_coordinates(pixels[..., channel], points, float, 1, "reflect")
        means = values.reshape(size, fine, size, fine).mean(axis=(1, 3))
        np.testing.assert_allclose(crop[channel], means, atol=0.501)
