import numpy as np
import pytest
from skimage.draw import ellipse

from napari_mrhcp import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Detection, Outline, outlines_of_labels
from napari_mrhcp.detection.config import DetectorConfig
from napari_mrhcp.detection.matching import match
from napari_mrhcp.detection.tiling import detect_tiled, read_scaled, tiles


def scene(seed, shape=(300, 420)):
    """Touching ellipses, some of them larger than a tile."""
    rng, labels = np.random.default_rng(seed), np.zeros(shape, int)
    for value in range(1, 120):
        radii = rng.uniform(50, 90, 2) if value < 4 else rng.uniform(2, 14, 2)
        pixels = ellipse(*rng.uniform(0, shape), *radii, shape, rng.uniform(0, 3))
        if not labels[pixels].any():
            labels[pixels] = value
    return labels


def seeing(labels):
    """A finder that makes no mistakes, but sees only its tile."""

    def within(top, left, bottom, right):
        parts = outlines_of_labels(labels[top:bottom, left:right]).values()
        return [Detection(Outline(o.top + top, o.left + left, o.mask)) for o in parts]

    return lambda cuts, progress: [within(*box) for _, box in cuts]


@pytest.mark.parametrize("scale", [0.7, 1, 1.6])
@pytest.mark.parametrize("seed", range(5))
def test_each_object_comes_out_once_and_whole(seed, scale):
    labels = scene(seed)
    config = DetectorConfig(classes=("cell",), tile=128, overlap=32, scale=scale)
    found = detect_tiled(Plane(labels.astype(np.uint8)), config, seeing(labels))
    truth = list(outlines_of_labels(labels).values())
    assert len(found) == len(truth) == len(match([d.outline for d in found], truth, 1.0)[0])


def test_cores_divide_the_region_and_tiles_keep_their_limits():
    rng = np.random.default_rng(0)
    for _ in range(200):
        rows, columns = rng.integers(1, 700, 2).tolist()
        scale = 2 ** rng.uniform(-2, 2)
        covered = np.zeros((rows, columns), int)
        for tile in tiles((0, 0, rows, columns), scale, 160, 32):
            top, left, bottom, right = tile.box
            assert 0 <= top <= tile.core[0] < tile.core[2] <= bottom <= rows
            assert 0 <= left <= tile.core[1] < tile.core[3] <= right <= columns
            assert max(bottom - top, right - left) * scale <= 160
            covered[tile.core[0] : tile.core[2], tile.core[1] : tile.core[3]] += 1
        assert (covered == 1).all()


def test_a_lazy_image_is_read_by_tiles_and_its_data_bar_never():
    class Lazy:
        shape, dtype = (3000, 2000), np.dtype(np.uint16)

        def __getitem__(self, where):
            rows, columns = where
            assert rows.stop <= 2900
            assert max(rows.stop - rows.start, columns.stop - columns.start) <= 768
            return np.ones((rows.stop - rows.start, columns.stop - columns.start), self.dtype)

    seen = []
    detect_tiled(
        Plane(Lazy(), bar_rows=100),
        DetectorConfig(classes=("cell",)),
        lambda cuts, progress: seen.extend(cuts) or [[]] * len(cuts),
    )
    assert {pixels.dtype.name for pixels, _ in seen} == {"uint8"}
    assert np.max([box for _, box in seen], axis=0)[2:].tolist() == [2900, 2000]


def test_images_are_scaled_to_the_detectors_pixel_size():
    config = DetectorConfig(classes=("cell",), scale=0.5, pixel_size_um=0.2)
    assert [config.scale_for(size) for size in (None, 0.2, 0.8)] == [0.5, 0.5, 2]
    assert read_scaled(Plane(np.zeros((40, 60), np.float32)), (0, 0, 40, 60), 2).shape == (
        80,
        120,
        3,
    )
    with pytest.raises(MrhcpError, match="too far from the detector's"):
        config.scale_for(350)
