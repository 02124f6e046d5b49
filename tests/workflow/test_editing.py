import shutil

import numpy as np
import pytest
import tifffile

from napari_mrhcp import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.taxonomy import Taxonomy
from tests import blobs


def test_merging_and_splitting_keep_every_pixel_and_the_label(blank):
    image, truth = blobs.add(blank, 0)
    first, second, *_ = truth
    blank.decide({second: "Pale"})
    parts = blank.outlines([first, second])
    blank.merge([first, second])
    assert blank.outlines([second])[0].area == parts[0].area + parts[1].area
    assert first not in blank.sheet(image).ids
    change = blank.split(second, [part.centre for part in parts])
    assert {o.box for o in blank.outlines(change.instances)} == {part.box for part in parts}
    assert blank.status()["classes"]["Pale"] == 2
    blank.undo()
    blank.undo()
    assert blank.sheet(image).ids.tolist() == list(truth)


def test_outlines_are_clipped_to_the_image(blank):
    image = blank.add_image(Plane(np.zeros((10, 10), np.uint8)))
    change = blank.add_outlines(image, [Outline.of_box(-5, 7, 2, 20)])
    assert blank.outlines(change.instances)[0].box == (0, 7, 2, 10)
    with pytest.raises(MrhcpError, match="outside"):
        blank.add_outlines(image, [Outline.of_point(10, 0)])


def test_taxonomy_edits_lose_no_decision(blank):
    blobs.add(blank, 0, "all")
    before, taxonomy = blank.status()["classes"], blank.taxonomy
    small, large, pale = taxonomy.class_ids
    blank.set_taxonomy(taxonomy.rename(pale, "Light").move(pale, "Dark").merge(small, large))
    expected = {"Large": before["Small"] + before["Large"], "Light": before["Pale"]}
    assert blank.status()["classes"] == expected
    with pytest.raises(MrhcpError, match="drops"):
        blank.set_taxonomy(Taxonomy.of(["Other"]))
    blank.undo()
    assert blank.status()["classes"] == before


@pytest.mark.parametrize(
    "values", [{"pixel_size_um": -1}, {"bar_rows": 999}, {"channels": [1]}, {"region": [[0, 0]]}]
)
def test_bad_image_settings_are_refused(blank, values):
    image, _ = blobs.add(blank, 0)
    with pytest.raises(MrhcpError, match=image.name):
        blank.update_images([image], **values)


def test_a_moved_or_altered_image_says_so_and_can_be_relinked(blank, tmp_path):
    (tmp_path / "here").mkdir()
    pixels = blobs.draw(0)[0]
    tifffile.imwrite(tmp_path / "here" / "a.tif", pixels)
    image = blank.add_image(tmp_path / "here" / "a.tif")
    shutil.move(tmp_path / "here", tmp_path / "there")
    with pytest.raises(MrhcpError, match=r"a\.tif.*relink"):
        blank.plane(image.id)
    assert blank.relink(tmp_path / "there") == []
    tifffile.imwrite(tmp_path / "there" / "a.tif", pixels + 1)
    with pytest.raises(MrhcpError, match="has changed"):
        blank.plane(image.id)
    assert blank.relink(tmp_path / "there") == ["a.tif"]
    assert blank.relink(tmp_path / "there", accept_changed=True) == []
    np.testing.assert_array_equal(blank.plane(image.id).read()[..., 0], pixels + 1)


def test_classifying_goes_on_past_a_missing_image(taught):
    lost, _ = blobs.add(taught, 100)
    kept, _ = blobs.add(taught, 101)
    taught.path(lost).unlink()
    [failure] = taught.classify().failures
    assert lost.name in failure
    assert taught.sheet(kept, compute=False).model
