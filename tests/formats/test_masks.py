"""Masks as people and their tools save them."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import roifile
from scipy.ndimage import gaussian_filter
from skimage.segmentation import expand_labels, find_boundaries

from napari_mrhcp import MrhcpError, Remedy
from napari_mrhcp.formats.mask_objects import MaskObjects
from napari_mrhcp.formats.masks import MaskStyle
from tests.formats.discs import CENTRES, LABELS, column, field, places, rois, save, table
from tests.formats.files import contents, write

WHITE = (LABELS > 0).astype(np.uint8) * 255
SOFT = gaussian_filter((LABELS > 0).astype(np.float32), 1)
CLASSES = np.uint8([0, 1, 1, 2])[LABELS]
COLOURS = np.uint8([[255, 255, 255], [200, 0, 0], [0, 160, 0], [0, 0, 220]])[LABELS]
NONE = ["", "", ""]
MASKS = {
    "a_soft.png": ((SOFT * 255).round().astype(np.uint8), NONE),
    "a_soft_black.png": (255 - (SOFT * 255).round().astype(np.uint8), NONE),
    "a_blended.png": (gaussian_filter(COLOURS, (0.6, 0.6, 0)), NONE),
    "a_mask.jpg": (WHITE, NONE),
    "a_black_mask.jpg": (255 - WHITE, NONE),
    "a-GT.png": (255 - WHITE, NONE),
    "seg_a.png": (COLOURS, NONE),
    "a_grey.png": (WHITE // 2, NONE),
    "a_cut_out.png": (np.dstack([WHITE * 0] * 3 + [WHITE]), NONE),
    "a_from_one.tif": (LABELS + 1, NONE),
    "a_map.png": (CLASSES, ["1", "1", "2"]),
    "a_Object Predictions.tif": (CLASSES, ["1", "1", "2"]),
    "a_Simple Segmentation.tif": (2 - WHITE // 255, NONE),
    "a_Probabilities.tif": (np.dstack([SOFT, 1 - SOFT]), NONE),
    "a_first_Probabilities.tif": (np.stack([1 - SOFT, SOFT]), NONE),
    "a_prob.tif": (SOFT, NONE),
}


@pytest.mark.parametrize("name", MASKS)
def test_each_kind_of_mask_gives_the_three_discs(fresh, tmp_path, name):
    pixels, classes = MASKS[name]
    save(tmp_path / "in" / "a.png", field())
    save(tmp_path / "in" / name, pixels)
    project = fresh()
    project.import_(tmp_path / "in")
    assert [image.name for image in project.images()] == ["a.png"]
    assert (places(project), column(project, "label")) == (sorted(CENTRES), classes)
    assert list(map(int, column(project, "area"))) == pytest.approx([197] * 3, rel=0.1)


@pytest.mark.parametrize("seed", range(12))
def test_true_label_images_are_left_as_they_are(seed):
    """From single pixels to a mosaic without background, and past 8 bits' worth of objects."""
    rng = np.random.default_rng(seed)
    count, reach = (5, 60, 255, 400)[seed % 4], (0, 3, 99)[seed % 3]
    seeds = np.zeros((120, 160), np.uint8 if count < 256 else np.uint16)
    seeds.flat[rng.choice(seeds.size, count, replace=False)] = np.arange(1, count + 1)
    labels = expand_labels(seeds, reach)
    found = MaskObjects([MaskStyle.of(labels).values(labels)])
    areas = {value: piece.size for value, piece in found.objects(found.meaning())}
    assert areas == dict(enumerate(np.bincount(labels.ravel())[1:].tolist(), 1))

    apart = np.where(find_boundaries(labels), 0, 255 * (labels > 0)).astype(np.uint8)
    assert np.array_equal(MaskStyle.of(apart).values(apart), apart)


def test_a_folder_of_class_maps_is_read_alike_and_can_be_overruled(fresh, tmp_path):
    for seed, (name, values) in enumerate({"a": [0, 1, 1, 2], "b": [0, 2, 0, 1]}.items()):
        save(tmp_path / "images" / f"{name}.png", field(seed=seed))
        save(tmp_path / "truth" / f"{name}-x.png", np.uint8(values)[LABELS])
    sources = {"images": tmp_path / "images"}
    assert fresh().import_(tmp_path / "truth", **sources).names == {"1": 3, "2": 2}
    done = fresh().import_(tmp_path / "truth", values="objects", **sources)
    assert (done.new_instances, done.labelled) == (4, 0)


@pytest.mark.parametrize("pattern", ["{0}/masks/obj{1}.png", "masks/{0}/{1}.png", "m/{0}_{1}.png"])
def test_a_file_for_each_object(fresh, tmp_path, pattern):
    for seed, name in enumerate(["f1", "f2"]):
        home = tmp_path / "in" / (name if pattern.startswith("{0}") else "")
        save(home / "images" / f"{name}.png", field(seed=seed))
        for number in range(1, 4 - seed):
            save(tmp_path / "in" / pattern.format(name, number), WHITE * (number == LABELS))
    project = fresh()
    project.import_(tmp_path / "in")
    assert len(project.images()) == 2
    assert sorted(row["image"] for row in table(project)) == ["f1.png"] * 3 + ["f2.png"] * 2


@pytest.mark.parametrize(
    ("image", "mask"),
    [("{}_img", "{}_masks"), ("t{}", "man_seg{}"), ("x_raw_{}", "x_gt_{}"), ("{}", "{}_seg3d_v2")],
)
def test_names_pair_by_what_they_share(fresh, tmp_path, image, mask):
    for number in (1, 2, 10):
        save(tmp_path / "in" / f"{image.format(number)}.png", field(seed=number))
        save(
            tmp_path / "in" / f"{mask.format(number)}.png", np.where(LABELS > 0, LABELS + number, 0)
        )
    project = fresh()
    project.import_(tmp_path / "in")
    firsts = {row["image"]: row["source_id"] for row in reversed(table(project))}
    assert firsts == {f"{image.format(n)}.png": str(n + 1) for n in (1, 2, 10)}


def test_a_mask_never_goes_to_the_image_of_another_sample(fresh, tmp_path):
    for seed, name in enumerate(["treated_1", "sham_2"]):
        save(tmp_path / "images" / f"{name}.png", field(seed=seed))
    save(tmp_path / "masks" / "control_1_mask.png", LABELS)
    with pytest.raises(MrhcpError, match="No name fits"):
        fresh().import_(tmp_path / "masks", images=tmp_path / "images")


def cellpose_output(folder):
    save(folder / "a.png", field())
    np.save(folder / "a_seg.npy", {"masks": LABELS, "filename": Path("a.png"), "d": np.float32(1)})
    save(folder / "a_cp_masks.png", LABELS)
    save(folder / "a_outlines.png", np.dstack([field()] * 3))
    save(folder / "a_cp_output.png", np.tile(field(), 4))
    roifile.roiwrite(folder / "a_rois.zip", rois())
    from skimage.measure import find_contours

    edges = (find_contours(number == LABELS, 0.99)[0].round().astype(int) for number in (1, 2, 3))
    lines = (",".join(map(str, edge[:, ::-1].ravel())) for edge in edges)
    write(folder / "a_cp_outlines.txt", "\n".join(lines))


@pytest.mark.parametrize("source", ["", "a_seg.npy", "a_cp_outlines.txt"])
def test_cellpose(fresh, tmp_path, source):
    cellpose_output(tmp_path / "in")
    project = fresh()
    project.import_(tmp_path / "in" / source)
    assert [image.name for image in project.images()] == ["a.png"]
    for number, (_, outline, _, _) in enumerate(contents(project), 1):
        assert np.array_equal(outline.window(0, 0, *LABELS.shape), number == LABELS)
    assert number == 3


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_a_pickle_runs_nothing(fresh, tmp_path):
    save(tmp_path / "a.png", field())
    np.save(tmp_path / "a_seg.npy", {"masks": LABELS, "extra": Touch(tmp_path / "ran")})
    assert fresh().import_(tmp_path / "a_seg.npy").new_instances == 3
    assert not (tmp_path / "ran").exists()
    pickle.loads(pickle.dumps(Touch(tmp_path / "ran"))).close()
    assert (tmp_path / "ran").exists()


def test_an_object_that_fills_the_image_stops_unless_the_user_says_what_it_is(fresh, tmp_path):
    save(tmp_path / "a.png", field())
    mask = save(tmp_path / "a_mask.png", np.pad(np.ones((94, 126), np.uint8), 1))
    project = fresh()
    with pytest.raises(MrhcpError, match="fills 96%") as caught:
        project.import_(mask)
    assert caught.value.remedy == Remedy.ROLE
    assert fresh().import_(mask, role="objects").new_instances == 1
    project.import_(mask, role="regions")
    assert [region.outline.area for region in project.image("a.png").regions] == [94 * 126]


def test_the_preview_draws_the_outlines_and_says_what_each_file_is(fresh, tmp_path):
    cellpose_output(tmp_path / "in")
    preview = fresh().preview_import(tmp_path / "in")
    taken = {path.name: what for what, paths in preview.files.items() for path in paths}
    assert taken.keys() == {path.name for path in (tmp_path / "in").iterdir()}
    assert (taken["a.png"], taken["a_seg.npy"][:4]) == ("image", "mask")
    assert "not read" in taken["a_outlines.png"]
    [picture] = preview.pictures
    drawn = np.argwhere(picture.pixels[..., 0] != picture.pixels[..., 2]) / 4
    distances = np.linalg.norm(drawn[:, None, ::-1] - np.add(CENTRES, 0.5), axis=2)
    assert set(distances.argmin(axis=1)) == {0, 1, 2}
    assert np.abs(distances.min(axis=1) - 8).max() < 1.2


def test_an_image_whose_background_was_set_to_zero_stays_an_image(fresh, tmp_path):
    save(tmp_path / "in" / "a.png", field())
    save(tmp_path / "in" / "a_cleaned.png", gaussian_filter(field(), 0.7) * (LABELS > 0))
    save(tmp_path / "in" / "a_scaled.tif", (field() / 255 * (LABELS > 0)).astype(np.float32))
    done = fresh().import_(tmp_path / "in")
    assert (done.new_images, done.new_instances) == (3, 0)


def test_the_classes_of_a_jpeg_are_told_apart(fresh, tmp_path):
    save(tmp_path / "a.png", field())
    project = fresh()
    project.import_(save(tmp_path / "a_mask.jpg", CLASSES * 85 + (CLASSES > 0) * np.uint8(85)))
    assert (places(project), column(project, "label")) == (sorted(CENTRES), ["170", "170", "255"])
