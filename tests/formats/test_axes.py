"""Scenes, time, depth and channels, and images that are turned or lie in several files."""

import json
import shutil

import mrcfile
import numpy as np
import pytest
import roifile
import tifffile
import zarr
from PIL import Image, ImageOps

from napari_mrhcp import ChangedImageError, MrhcpError, Project, Remedy
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.formats import channel_files, orientation, tiff
from napari_mrhcp.formats.images import open_file, open_image
from napari_mrhcp.workflow.project import workspace_of
from tests.formats.discs import (
    CENTRES,
    LABELS,
    SHAPE,
    column,
    field,
    places,
    ring,
    rois,
    save,
    table,
)
from tests.formats.files import contents, objects, write


def pixels(project, image=1):
    return workspace_of(project).plane(image).read()


def as_format_1(project, **values):
    """Leave the images as the migration leaves those of an older project."""
    db = workspace_of(project).db
    db.write("UPDATE images SET layout = NULL, reading = '[]'")
    for name, value in values.items():
        db.write(f"UPDATE images SET {name} = ?", value)


def test_every_scene_is_an_image_and_annotations_must_name_theirs(fresh, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        for seed, name in enumerate(["left", "right"]):
            writer.write(field(2, seed=seed), metadata={"Name": name, "axes": "ZYX"})
    project = fresh()
    project.import_(tmp_path / "a.ome.tif")
    assert project.image(3).title == "a.ome.tif, scene 2, slice 1"
    assert np.array_equal(pixels(project, 4)[..., 0], field(2, seed=1)[1])
    for name in "a.zip", "a.ome.tif - right.zip":
        roifile.roiwrite(tmp_path / name, rois(position=1))
    with pytest.raises(MrhcpError, match="which of the 2 scenes"):
        project.import_(tmp_path / "a.zip")
    project.import_(tmp_path / "a.ome.tif - right.zip")
    assert column(project, "plane") == ["3"] * 3


def test_unnamed_axes_are_settled_by_the_mask_or_the_user(fresh, tmp_path):
    for count in 2, 3:  # tifffile calls three planes colours
        image = tmp_path / f"{count}.tif"
        photometric = {"photometric": "rgb", "planarconfig": "separate"} if count == 3 else {}
        save(image, field(count), **photometric)
        flat, deep = fresh(), fresh()
        flat.import_(save(tmp_path / f"{count}_masks.tif", LABELS))
        assert np.array_equal(pixels(flat), np.moveaxis(field(count), 0, -1))
        deep.import_(
            save(tmp_path / f"{count}_masks.tif", np.stack([LABELS] * count), **photometric)
        )
        assert (len(deep.images()), column(deep, "slices")) == (count, [str(count)] * 3)

    with pytest.raises(MrhcpError, match=r"2 × 96 × 128.*CYX for channels") as caught:
        fresh().import_(tmp_path / "2.tif")
    assert caught.value.remedy == Remedy.AXES
    project = fresh()
    project.import_(tmp_path / "2.tif", axes="tyx")
    assert [image.layout.t for image in project.images()] == [0, 1]
    with pytest.raises(MrhcpError, match=r"it has 1 plane, but 2\.tif has 2"):
        project.import_(save(tmp_path / "2_masks.tif", LABELS))


@pytest.mark.parametrize(
    ("names", "joined"),
    [
        ("A01_s1_w1 A01_s1_w2", True),
        ("x_w1DAPI_s1 x_w2FITC_s1", True),
        ("x_z00_ch00 x_z00_ch01", True),
        ("C1-x C2-x", True),
        ("x_DAPI x_GFP", True),
        ("r01c01f01p01-ch1sk1fk1fl1 r01c01f01p01-ch2sk1fk1fl1", True),
        ("A01_s1_w1 A01_s2_w2", False),
        ("plate_C01 plate_C02", False),
        ("patch1 patch2", False),
        ("a_w1 a_w1_masks", False),
    ],
)
def test_the_names_of_channel_files(tmp_path, names, joined):
    assert bool(channel_files.groups(tmp_path / f"{name}.tif" for name in names.split())) == joined


def test_a_file_for_each_channel_is_one_image_with_raw_values_in_the_table(fresh, tmp_path):
    channels = field(2).astype(np.uint16) * np.uint16([[[3]], [[200]]])
    for name, channel in zip(["DAPI", "GFP"], channels, strict=True):
        save(tmp_path / "in" / f"a_{name}.tif", channel)
    save(tmp_path / "in" / "a_masks.tif", LABELS)
    project = fresh()
    project.import_(tmp_path / "in")
    assert project.import_(tmp_path / "in" / "a_GFP.tif").new_images == 0
    assert [image.layout.channels for image in project.images()] == [("DAPI", "GFP")]
    for number, row in enumerate(table(project, "csv"), 1):
        for name, values in zip(["DAPI", "GFP"], channels[:, number == LABELS], strict=True):
            found = [float(row[f"{name}_{what}"]) for what in ("mean", "median", "sum")]
            assert found == pytest.approx([values.mean(), np.median(values), values.sum()])
    (tmp_path / "in" / "a_masks.tif").unlink()
    assert fresh().import_(tmp_path / "in", channel_files="separate").new_images == 2

    moved = shutil.move(tmp_path / "in", tmp_path / "moved")
    assert not project.relink(moved)
    with pytest.raises(MrhcpError, match="made from this file"):
        project.export(moved / "a_GFP.tif", "csv")
    save(moved / "a_GFP.tif", channels[0])
    with Project(project.folder) as again, pytest.raises(ChangedImageError):
        pixels(again)


def test_the_parts_of_an_ome_tiff_are_one_image_whose_palette_is_only_for_show(fresh, tmp_path):
    parts = "".join(
        f'<TiffData FirstC="{n}" IFD="0" PlaneCount="1"><UUID FileName="p{n}.ome.tif">u{n}</UUID>'
        "</TiffData>"
        for n in range(2)
    )
    green = np.outer([0, 256, 0], np.arange(256)).astype(np.uint16)
    for n in range(2):
        xml = (
            f'<?xml version="1.0"?><OME UUID="u{n}" '
            'xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06">'
            '<Image ID="Image:0"><Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="128" '
            f'SizeY="96" SizeC="2" SizeZ="1" SizeT="1">{parts}</Pixels></Image></OME>'
        )
        path = tmp_path / "in" / f"p{n}.ome.tif"
        save(path, field(2)[n], description=xml, metadata=None, colormap=green)
    project = fresh()
    assert project.import_(tmp_path / "in").new_images == 1
    assert np.array_equal(pixels(project), np.moveaxis(field(2), 0, -1))
    path.unlink()
    with pytest.raises(MrhcpError, match=r"p1\.ome\.tif is missing"):
        fresh().import_(tmp_path / "in")


def rotated_jpeg(path, turn):
    exif = Image.Exif()
    exif[orientation.EXIF_TAG] = turn
    stored = orientation.turn_pixels(field(), orientation.inverse(turn))
    return save(path, np.ascontiguousarray(stored), exif=exif, quality=95)


def labelme(path):
    shapes = [{"label": "A", "points": ring(*centre).tolist()} for centre in CENTRES]
    size = {"imageHeight": SHAPE[0], "imageWidth": SHAPE[1]}
    return write(path, {"shapes": shapes, "imagePath": "a.jpg", **size})


def lie_on_discs(project):
    found = [pixels(project)[o.slices][o.mask].mean() for _, o, _, _ in contents(project)]
    return len(found) == 3 and min(found) > 170


@pytest.mark.parametrize("turn", range(1, 9))
def test_exif_is_applied_as_pillow_does(tmp_path, turn):
    with Image.open(rotated_jpeg(tmp_path / "a.jpg", turn)) as image:
        stored, upright = np.asarray(image), np.asarray(ImageOps.exif_transpose(image))
    assert np.array_equal(open_image(tmp_path / "a.jpg").data, upright)
    outline = orientation.turn_outline(Outline.of_mask(stored > 120), stored.shape, turn)
    assert np.array_equal(outline.window(0, 0, *SHAPE), upright > 120)


@pytest.mark.parametrize(("turn", "old"), [(3, False), (6, False), (3, True), (6, True)])
def test_each_tool_sees_a_rotated_jpeg_in_its_own_way(fresh, tmp_path, turn, old):
    path, project = rotated_jpeg(tmp_path / "a.jpg", turn), fresh()
    with Image.open(path) as image:
        stored = np.asarray(image)
    project.import_(path)
    if old:
        as_format_1(project, height=stored.shape[0], width=stored.shape[1])
        assert np.array_equal(pixels(project)[..., 0], stored)
    project.import_(labelme(tmp_path / "a.json"))
    assert lie_on_discs(project)

    before = objects(project)
    for name in "coco", "imagej", "yolo":
        project.import_(project.export(tmp_path / name, name).path)
        assert objects(project) == before
    for roi in roifile.roiread(tmp_path / "imagej" / "a.zip"):  # ImageJ ignores EXIF
        x, y = roi.coordinates().mean(axis=0).astype(int)
        assert stored[y, x] > 150
    with Image.open(tmp_path / "coco" / "annotations-frames" / "a.jpg") as copy:
        assert (np.asarray(copy)[LABELS > 0].mean() > 170, copy.getexif()) == (True, {})
    for entry in json.loads((tmp_path / "coco" / "annotations.json").read_text())["annotations"]:
        x, y, width, height = entry["bbox"]
        assert LABELS[y : y + height, x : x + width].astype(bool).mean() > 0.7

    for mask in LABELS, orientation.turn_pixels(LABELS, orientation.inverse(turn)):
        other = fresh()
        other.import_(save(tmp_path / "a_mask.png", np.ascontiguousarray(mask)))
        assert places(other) == sorted(CENTRES)


def test_imods_bytes_do_not_wrap_but_an_old_project_reads_as_it_did(fresh, tmp_path):
    with mrcfile.new(tmp_path / "a.mrc", field().view(np.int8)):
        pass
    assert open_image(tmp_path / "a.mrc").data.min() < 0
    with (tmp_path / "a.mrc").open("r+b") as file:
        file.seek(152)
        file.write(np.int32([1146047817, 0]).tobytes())
    project = fresh()
    project.import_(tmp_path / "a.mrc")
    assert np.array_equal(pixels(project)[..., 0], field())
    as_format_1(project)
    assert np.array_equal(pixels(project)[..., 0], field().view(np.int8))


def test_only_its_pixels_change_an_ome_zarr(fresh, tmp_path):
    from napari_mrhcp.formats.digests import _hash

    path = tmp_path / "a.ome.zarr"
    group = zarr.open_group(path, mode="w")
    array = group.create_array("0", data=field())
    group.attrs["ome"] = {"multiscales": [{"axes": ["y", "x"], "datasets": [{"path": "0"}]}]}
    new, old = fresh(), fresh()
    for project in new, old:
        project.import_(path)
    as_format_1(old, digest=_hash(path, sorted(p for p in path.rglob("*") if p.is_file())))
    group.create_group("labels").create_array("cells", data=LABELS)
    write(path / "0" / ".DS_Store", "stray")
    for project in new, old:
        assert np.array_equal(pixels(project)[..., 0], field())
        assert project.import_(path).new_images == 0
    array[0, 0] = 0
    with Project(new.folder) as again, pytest.raises(ChangedImageError):
        pixels(again)


def test_a_stack_is_decoded_once_for_all_of_its_planes(fresh, tmp_path, monkeypatch):
    monkeypatch.setattr("napari_mrhcp.formats.images._CLOCK_TICK_NS", 0)
    reads, read = [], tiff.read
    monkeypatch.setattr(tiff, "read", lambda path: reads.append(path) or read(path))
    project = fresh()
    project.import_(save(tmp_path / "a.tif", field(12), compression="zlib"))
    project.export(tmp_path / "out", "yolo")
    assert (len(list((tmp_path / "out" / "images").iterdir())), len(reads)) == (12, 1)


def write_czi(path, data):
    czi = pytest.importorskip("pylibCZIrw.czi")

    with czi.create_czi(str(path)) as file:
        for z, c in np.ndindex(data.shape[:2]):
            file.write(data[z, c, ..., None], location=(7, 9), plane={"Z": z, "C": c})
        file.write_metadata(channel_names={0: "DAPI", 1: "GFP"}, scale_x=25e-8, scale_y=25e-8)


def write_hdf5(path, data):
    h5py = pytest.importorskip("h5py")

    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("volume/data", data=np.moveaxis(data, 1, -1))
        dataset.attrs["axistags"] = json.dumps({"axes": [{"key": key} for key in "zyxc"]})
        dataset.attrs["element_size_um"] = [1, 0.25, 0.25]


def write_nifti(path, data):
    import nibabel

    image = nibabel.Nifti1Image(
        data.transpose(3, 2, 0, 1)[:, :, :, None], np.diag([0.25, 0.25, 1, 1])
    )
    image.header.set_xyzt_units("micron")
    nibabel.save(image, path)


@pytest.mark.parametrize(
    ("name", "writer"),
    [("a.czi", write_czi), ("a.h5", write_hdf5), ("a.nii", write_nifti), ("a.nii.gz", write_nifti)],
)
def test_volumes_from_other_libraries(tmp_path, name, writer):
    data = field(3, 2).astype(np.uint16) * 100
    writer(tmp_path / name, data)
    file = open_file(tmp_path / name)
    assert (file.planes, file.layout(2).z, file.read(2).pixel_size_um) == (
        3,
        2,
        pytest.approx(0.25),
    )
    assert np.array_equal(file.view(2)[5:50:2, 7:], np.moveaxis(data[2], 0, -1)[5:50:2, 7:])
    content = (tmp_path / name).read_bytes()
    (tmp_path / f"cut{name}").write_bytes(content[: len(content) // 2])
    with pytest.raises(MrhcpError, match="cuta"):
        open_image(tmp_path / f"cut{name}", 2)


def test_jpeg_2000_keeps_16_bits(tmp_path):
    import imagecodecs

    data = np.dstack(list(field(3))).astype(np.uint16) * 200
    (tmp_path / "a.jp2").write_bytes(imagecodecs.jpeg2k_encode(data, level=0))
    assert np.array_equal(open_image(tmp_path / "a.jp2").data, data)


@pytest.mark.parametrize(
    ("name", "planes", "shape", "size"),
    [
        ("100x100.czi", 1, (10, 10), 0.1),
        ("cluster.nd2", 30, (31, 38, 2), 0.16781),
        ("LeicaLASX_wavelength-sweep_example.lif", 24, (64, 64, 20), 0.10481),
        ("2d_cells_apoptotic_1channel.h5", 1, (1024, 1344), None),
        ("cells-2c.ome.tif", 1, (131, 93, 2), 0.25),
        ("xyc_16bit__hela-cells.tif", 1, (512, 672, 3), 0.051493),
    ],
)
def test_real_microscopes_files(shared_formats, name, planes, shape, size):
    if library := {"czi": "pylibCZIrw", "h5": "h5py"}.get(name.rpartition(".")[2]):
        pytest.importorskip(library)  # the newest Pythons have no wheels of these
    path = shared_formats / "microscopes" / name
    file = open_file(path)
    assert (file.planes, file.read(0).data.shape) == (planes, shape)
    assert file.read(0).pixel_size_um == (size and pytest.approx(size, rel=1e-4))
    if path.suffix == ".nd2":
        import nd2

        assert np.array_equal(file.read(17).data, np.moveaxis(nd2.imread(path)[1, 7], 0, -1))
        assert (file.layout(17)[1:3], file.stack().slice_um) == ((1, 7), 0.5)
    if path.suffix == ".lif":
        import liffile

        assert np.array_equal(
            file.read(23).data, np.moveaxis(liffile.imread(path, 2)[1, :, 10], 0, -1)
        )
