import numpy as np

from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from tests import blobs


def test_oddities_count_the_confirmed_instances_of_the_class(blank):
    image, truth = blobs.add(blank, 0, "all", side=14)
    small, large = map(blank.taxonomy.label, ("Small", "Large"))
    areas = np.array([o.area for o in blank.outlines(n for n in truth if truth[n] == small)])
    biggest = max(blank.outlines(truth), key=lambda outline: outline.area)
    classes, plane = blank.class_profiles(), blank.plane(image)
    assert (biggest.area > areas).all()
    assert "larger than 99%" in classes.unusual_features(plane, biggest, small)
    for example in classes.typical(3)[large]:
        assert truth[example.instance] == large
        assert not classes.unusual_features(plane, example.outline, large)
    assert not classes.unusual_features(plane, Outline.of_point(9, 9), small)


def test_sizes_are_compared_in_physical_units(blank):
    image, _ = blobs.add(blank, 0, "all", side=14)
    blank.update_images([image], pixel_size_um=1.0)
    classes, small = blank.class_profiles(), blank.taxonomy.label("Small")
    [example], pixels = classes.typical(1)[small], blank.plane(image.id).data
    for size, said in (1.0, []), (2.0, ["larger than 99%"]), (None, []):
        assert classes.unusual_features(Plane(pixels, size), example.outline, small) == said
