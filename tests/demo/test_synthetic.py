import numpy as np
import pytest

from napari_mrhcp.demo.synthetic import micrograph
from napari_mrhcp.formats.taxonomy import read_taxonomy


@pytest.fixture(scope="module")
def drawn():
    return micrograph(0)


def test_a_seed_fixes_the_image(drawn):
    np.testing.assert_array_equal(micrograph(0)[0], drawn[0])
    assert (micrograph(1)[0] != drawn[0]).mean() > 0.9


def test_it_has_every_class_of_the_preset(drawn):
    _, outlines, names = drawn
    assert len(outlines) == len(names) > 200
    assert set(names) == {entry.name for entry in read_taxonomy("neutrophil-tem").classes}


def test_outlines_do_not_overlap_and_lie_on_their_objects(drawn):
    image, outlines, names = drawn
    cover = np.zeros(image.shape, int)
    for outline in outlines:
        cover[outline.slices] += outline.mask
    assert cover.max() == 1
    grey, names = np.array([image[o.slices][o.mask].mean() for o in outlines]), np.array(names)
    assert grey[names == "Primary granule"].max() < grey[names == "Empty vesicle"].min()


def test_similar_classes_overlap_in_size(drawn):
    _, outlines, names = drawn
    area, names = np.array([outline.area for outline in outlines]), np.array(names)
    primary, specific = area[names == "Primary granule"], area[names == "Specific granule"]
    assert primary.min() < specific.max()
    assert np.median(primary) > np.median(specific)
