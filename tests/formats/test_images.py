import struct
import zlib

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.image import Plane
from napari_mrhcp.formats import images, tiff
from napari_mrhcp.formats.images import count_planes, open_file, open_image, save_image

PUBLIC = {
    # shape, type, pixel size in µm, planes, rows of the data bar
    "tiff/test_loading_image_saved_with_imageJ.tif": ((68, 68), "f4", 0.16867, 1, 0),
    "tiff/test_loading_image_saved_with_imageJ_no_scale.tif": ((68, 68), "f4", None, 1, 0),
    "tiff/test_loading_image_saved_with_imageJ_stack.tif": ((68, 68), "f4", 0.16867, 2, 0),
    "tiff/test_loading_image_saved_with_DM.tif": ((68, 68), "i4", 0.16867, 1, 0),
    "tiff/olympus_SIS.tif": ((101, 112), "u2", 2.3928e-5, 1, 0),
    "tiff/FEI-Helios-Ebeam-16bits.tif": ((471, 512), "u2", 3.3724, 1, 29),
    "tiff/FEI-Helios-Ebeam-8bits.tif": ((471, 512), "u1", 3.3724, 1, 29),
    "tiff/FEI-Helios-navcam.tif": ((551, 768), "u1", None, 1, 39),
    "tiff/TVIPS_bin4.tif": ((1024, 1024), "u1", 1.4208e-3, 1, 0),
    "tiff/test_tiff_Zeiss_SEM_512pix.tif": ((384, 512, 3), "u1", 11.649976e-3, 1, 0),
    "tiff/JEOL-SightX-TEM-mag-dummy.tif": ((556, 556), "u2", 1.8208e-3, 1, 0),
    "tiff/hopper_lzw.tif": ((128, 128, 3), "u1", None, 1, 0),
    "tiff/16bit.MM.cropped.tif": ((64, 64), "u2", None, 1, 0),
    "tiff/ome.tiff": ((6, 6, 2), "u1", None, 1, 0),
    "png/i_trns.png": ((64, 64), "u2", None, 1, 0),
    "png/palette_gray.png": ((10, 10), "u1", None, 1, 0),
    "png/palette_instances.png": ((338, 500, 3), "u1", None, 1, 0),
    "png/rgb_16bit.png": ((200, 200, 3), "u2", None, 1, 0),
    "mrc/EMD-3197.map": ((20, 20), "f4", 11.4e-4, 20, 0),
    "mrc/HAADFscan.mrc": ((16, 16), "u2", 56.7913e-4, 1, 0),
    "mrc/20241021_00405_final.mrc": ((4, 8), "f4", None, 1, 0),
    "dm/dmTest_float32_nonSquare_diffPixelSize.dm3": ((64, 128), "f4", None, 1, 0),
    "dm/dmTest_float32_nonSquare_diffPixelSize.dm4": ((64, 128), "f4", None, 1, 0),
    "dm/test_STEM_image.dm3": ((68, 68), "u4", 0.248538e-3, 1, 0),
    "dm/test_diffraction_pattern.dm3": ((87, 87), "i4", None, 1, 0),
    "dm/test-1.dm4": ((2, 2), "i2", None, 1, 0),
    "dm/test-10.dm3": ((2, 2), "u2", None, 1, 0),
    "dm/test-10.dm4": ((2, 2), "u2", None, 1, 0),
    "dm/test-23.dm4": ((2, 2, 3), "u1", None, 1, 0),
    "dm/test-MonarcCL_mono-image.dm4": ((2, 2), "u2", 18.3253, 1, 0),
}


def noise(*shape, dtype="u2"):
    return np.random.default_rng(0).integers(0, 250, shape).astype(dtype)


@pytest.fixture
def everything_is_large(monkeypatch):
    monkeypatch.setattr(images, "EAGER_BYTES", 100)
    monkeypatch.setattr(tiff, "EAGER_BYTES", 100)


@pytest.mark.parametrize("name", PUBLIC)
def test_public_files(shared_formats, name):
    shape, dtype, size, planes, bar_rows = PUBLIC[name]
    plane = open_image(shared_formats / name)
    assert (plane.data.shape, plane.data.dtype, plane.bar_rows) == (shape, dtype, bar_rows)
    assert plane.pixel_size_um == (size and pytest.approx(size, rel=1e-4))
    assert count_planes(shared_formats / name) == planes
    assert open_file(shared_formats / name, header_only=True).view(0).shape == shape


def test_channels_are_not_planes(tmp_path):
    data, path = noise(2, 3, 4, 20, 30), tmp_path / "é 细胞.ome.tif"
    sizes = {f"PhysicalSize{axis}": 250 for axis in "XY"}
    units = {f"PhysicalSize{axis}Unit": "nm" for axis in "XY"}
    tifffile.imwrite(path, data, compression="lzw", metadata={"axes": "TCZYX", **sizes, **units})
    plane = open_image(path, 5)
    assert count_planes(path) == 8
    assert np.array_equal(plane.data, np.moveaxis(data[1, :, 1], 0, -1))
    assert plane.pixel_size_um == pytest.approx(0.25)
    with pytest.raises(MrhcpError, match="8 plane"):
        open_image(path, 8)


@pytest.mark.parametrize(
    ("resolution", "unit", "size"),
    [(72, "inch", None), (600, "inch", None), (20_000, "centimeter", 0.5), (4, "none", None)],
)
def test_only_a_microscopes_resolution_is_a_pixel_size(tmp_path, resolution, unit, size):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise(9, 9), resolution=(resolution,) * 2, resolutionunit=unit)
    assert open_image(path).pixel_size_um == size


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_alpha_is_dropped(tmp_path, suffix):
    for depth, kept in ((4, np.s_[..., :3]), (2, np.s_[..., 0])):
        data = noise(9, 11, depth, dtype="u1")
        Image.fromarray(data).save(tmp_path / f"a{suffix}")
        assert np.array_equal(open_image(tmp_path / f"a{suffix}").data, data[kept])


def test_white_as_zero_and_unnamed_channels(tmp_path):
    data = noise(20, 30, dtype="u1")
    tifffile.imwrite(tmp_path / "white.tif", data, photometric="miniswhite")
    assert np.array_equal(open_image(tmp_path / "white.tif").data, 255 - data)
    for depth in (4, 5):
        tifffile.imwrite(tmp_path / "stains.tif", noise(20, 30, depth))
        assert np.array_equal(open_image(tmp_path / "stains.tif").data, noise(20, 30, depth))


@pytest.mark.parametrize("shape", [(600, 530), (40, 530, 2), (530, 40, 3), (9, 9, 4)])
def test_saved_images_come_back_lazily(tmp_path, everything_is_large, shape):
    data = noise(*shape, dtype="f4")
    save_image(tmp_path / "a.tif", Plane(data, 0.0123, bar_rows=3))
    plane = open_image(tmp_path / "a.tif")
    assert not isinstance(plane.data, np.ndarray)
    assert (plane.pixel_size_um, plane.bar_rows) == (0.0123, 3)
    assert np.array_equal(plane.read((-2, 3, 520, 520)), Plane(data).read((-2, 3, 520, 520)))
    assert np.array_equal(plane.data[3, ::2], data[3, ::2])


def test_a_large_plain_stack_is_mapped(tmp_path, everything_is_large):
    tifffile.imwrite(tmp_path / "a.tif", noise(5, 20, 30), byteorder=">", photometric="minisblack")
    assert np.array_equal(open_image(tmp_path / "a.tif", 3).data, noise(5, 20, 30)[3])


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr(tmp_path, everything_is_large, version):
    data, path = noise(2, 3, 20, 30), tmp_path / "a.ome.zarr"
    group = zarr.open_group(path, mode="w", zarr_format=version)
    group.create_array("0", data=data, chunks=(1, 1, 16, 16))
    space = [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    scale = [{"type": "scale", "scale": [1, 900, 40, 40]}]
    pyramid = {
        "axes": [{"name": "c", "type": "channel"}, *space],
        "datasets": [{"path": "0", "coordinateTransformations": scale}],
    }
    described = {"multiscales": [pyramid]}
    group.attrs.update(described if version == 2 else {"ome": described})
    plane = open_image(path, 2)
    assert (count_planes(path), plane.pixel_size_um) == (3, pytest.approx(0.04))
    assert np.array_equal(plane.read((2, 3, 19, 25)), np.moveaxis(data[:, 2, 2:19, 3:25], 0, -1))


@pytest.mark.parametrize("reader", [open_image, count_planes])
@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp", ".mrc", ".dm3"])
def test_a_file_cut_short_is_refused_by_name(tmp_path, reader, suffix):
    path = tmp_path / f"cut{suffix}"
    Image.fromarray(noise(90, 90, dtype="u1")).save(path, "PNG" if suffix in ".mrc.dm3" else None)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(MrhcpError, match=r"^[^\n]*cut\.[^\n]*$"):
        reader(path)


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {"compression": "zlib"}])
def test_a_stack_cut_short_is_refused(tmp_path, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, noise(6, 40, 40), **options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(MrhcpError, match=r"a\.tif"):
        count_planes(path)


def test_a_size_past_the_limit_is_refused_unread(tmp_path):
    Image.new("L", (1, 1)).save(tmp_path / "a.png")
    content = bytearray((tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", 13_100, 13_100)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(MrhcpError, match="170,000,000 pixels"):
        open_image(tmp_path / "a.png")

    tifffile.imwrite(tmp_path / "a.tif", noise(8, 8), compression="zlib", metadata=None)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as file:
        for tag in ("ImageWidth", "ImageLength", "RowsPerStrip"):
            file.pages[0].tags[tag].overwrite(60_000)
    with pytest.raises(MrhcpError, match="limit of 1 GB"):
        open_image(tmp_path / "a.tif")


def test_damage_that_a_lazy_read_meets_names_the_file(tmp_path, monkeypatch):
    for module in (images, tiff):
        monkeypatch.setattr(module, "EAGER_BYTES", 0)
    path = tmp_path / "torn.tif"
    tifffile.imwrite(path, np.ones((32, 32), np.uint8), tile=(16, 16), compression="zlib")
    path.write_bytes(path.read_bytes()[:-8] + b"\xff" * 8)
    plane = open_image(path)
    assert plane.read((0, 0, 16, 16)).all()
    with pytest.raises(MrhcpError, match=r"torn\.tif: cannot be read"):
        plane.read()


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {}])
def test_a_long_compressed_stack_is_read_page_by_page(tmp_path, monkeypatch, options):
    monkeypatch.setattr(tiff, "EAGER_BYTES", 3000)
    data, path = noise(6, 2, 20, 30), tmp_path / "a.tif"
    tifffile.imwrite(path, data, compression="zlib", metadata={"axes": "ZCYX"}, **options)
    assert np.array_equal(open_image(path, 4).data, np.moveaxis(data[4], 0, -1))
