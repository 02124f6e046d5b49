"""The reference descriptors against scikit-image, and what measuring costs in each recipe."""

import numpy as np
from skimage.feature import graycomatrix, graycoprops
from skimage.measure import regionprops

from benchmarks.common import best_time, parser
from benchmarks.labelled import load
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.features.measure import measure
from napari_mrhcp.features.reference import GLCM_LEVELS, describe
from napari_mrhcp.features.spec import Sample, choose_spec
from napari_mrhcp.formats.images import open_image


def by_scikit_image(plane: Plane, outline: Outline) -> list[float]:
    """The same 19 values, the usual way. The tests use this as their oracle."""
    grey = np.floor(plane.read8(outline.box).mean(axis=2)).astype(np.uint8)
    (region,) = regionprops(outline.mask.astype(np.uint8))
    values = grey[outline.mask].astype(float)
    q1, median, q3 = np.percentile(values, [25, 50, 75])
    levels = np.where(outline.mask, grey // (256 // GLCM_LEVELS) + 1, 0).astype(np.uint8)
    angles = np.arange(4) * np.pi / 4
    pairs = graycomatrix(levels, [1], angles, GLCM_LEVELS + 1, symmetric=True)[1:, 1:]
    return [
        region.area,
        region.perimeter,
        region.equivalent_diameter_area,
        region.axis_major_length,
        region.axis_minor_length,
        4 * np.pi * region.area / region.perimeter**2 if region.perimeter else 0,
        region.solidity,
        region.eccentricity,
        region.extent,
        *(q1, median, q3, q3 - q1, values.mean(), values.std()),
        np.mean((values - values.mean()) ** 3) / values.std() ** 3 if values.std() else 0,
        *(graycoprops(pairs, name).mean() for name in ("contrast", "homogeneity", "energy")),
    ]


def granules(plane: Plane) -> Sample:
    """Synthetic discs, 100 pixels across, on a grid over a real micrograph."""
    disc = np.hypot(*np.ogrid[-49.5:50, -49.5:50]) <= 50
    places = range(500, 3500, 190)
    return plane, [Outline(top, left, disc) for top in places for left in places]


def report(name: str, sample: Sample) -> None:
    plane, outlines = sample
    theirs = [by_scikit_image(plane, outline) for outline in outlines]
    np.testing.assert_allclose(describe(plane, outlines), theirs, rtol=1e-6, atol=1e-6)

    def each(work) -> float:
        return 1000 * best_time(work) / len(outlines)

    peer = each(lambda: [by_scikit_image(plane, outline) for outline in outlines])
    ours = each(lambda: describe(plane, outlines))
    print(f"{name}: {ours:.3f} ms an object, scikit-image {peer:.2f} ms, {peer / ours:.0f} times")
    for recipe, embeddings in ("reference", False), ("default", False), ("default", True):
        spec = choose_spec(recipe, [sample], embeddings=embeddings)
        cost = each(lambda spec=spec: measure(spec, [sample]))
        print(f"  all features, {recipe}{', with embeddings' * embeddings}: {cost:.2f} ms")


def main() -> None:
    data = parser(__doc__).parse_args().data
    report("nuclei", load(data / "nuclei").samples[0])
    report("granules", granules(open_image(min((data / "neutrophil-tem").glob("*.jpg")))))


if __name__ == "__main__":
    main()
