import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from skimage.measure import regionprops

from napari_mrhcp import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import outlines_of_labels
from napari_mrhcp.core.palette import label_colors
from napari_mrhcp.core.taxonomy import NOT_OBJECT, Taxonomy


def test_outlines_agree_with_regionprops():
    labels = np.random.default_rng(0).choice([0, 3, 7, 70_000], (20, 30))
    outlines = outlines_of_labels(labels)
    assert len(outlines) == 3
    for region in regionprops(labels):
        outline = outlines[region.label]
        assert (outline.box, outline.area) == (region.bbox, region.area)
        assert outline.centre == pytest.approx(region.centroid)
        np.testing.assert_array_equal(outline.window(0, 0, 20, 30), labels == region.label)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(*[st.integers(-5, 0)] * 2, *[st.integers(6, 18)] * 2)
def test_reading_past_the_edge_mirrors(top, left, bottom, right):
    data = np.arange(120).reshape(10, 12)
    expected = np.pad(data, 10, "symmetric")[top + 10 : bottom + 10, left + 10 : right + 10]
    np.testing.assert_array_equal(Plane(data).read((top, left, bottom, right))[..., 0], expected)


def test_twelve_bit_data_keeps_its_grey_levels():
    data = np.random.default_rng(0).integers(0, 4096, (300, 300)).astype(np.uint16)
    assert len(np.unique(Plane(data).read8())) == 256


def test_names_are_found_whatever_their_case_and_spaces():
    taxonomy = Taxonomy.of({"Vesicles": ["Vesicles", "Empty vesicle"]})
    assert taxonomy.name(taxonomy.label("  empty   VESICLE ")) == "Empty vesicle"
    assert taxonomy.label("Not An Object") == NOT_OBJECT
    assert len(taxonomy.allowed(taxonomy.label("vesicles"))) == 1
    assert len(taxonomy.allowed(taxonomy.label("group:vesicles"))) == 2


@pytest.mark.parametrize("name", ["", "a|b", "A", "Cannot tell", "x" * 200, "a\x00"])
def test_names_that_would_be_misread_are_refused(name):
    with pytest.raises(MrhcpError):
        Taxonomy.of(["a"]).add(name)


def test_a_retired_label_follows_its_class_through_later_edits():
    taxonomy = Taxonomy.of({"G": ["a", "b"], "H": ["c"]})
    a, b, c = taxonomy.class_ids
    group = taxonomy.get(c).group
    edited = taxonomy.merge(c, a).split(a, ["x", "y"])
    assert edited.name(c) == edited.name(group) == "x or y"
    assert edited.allowed(b) == (b,)


def test_thirty_classes_get_thirty_colours():
    taxonomy = Taxonomy.of({f"g{g}": [f"c{g}{c}" for c in range(5)] for g in range(6)})
    colors = label_colors(taxonomy)
    assert len({colors[label] for label in taxonomy.class_ids}) == 30


def test_in_a_flat_list_a_group_follows_its_renamed_class():
    flat = Taxonomy.of(["Round", "Oval"])
    renamed = flat.rename(flat.label("Round"), "Disc")
    assert [group.name for group in renamed.groups] == ["Disc", "Oval"]
    assert renamed.find("Round") is None
