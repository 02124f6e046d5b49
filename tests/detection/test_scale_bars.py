import io

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from napari_mrhcp import Plane
from napari_mrhcp.detection.scale_bars import data_bar_rows, find_scale_bar
from napari_mrhcp.formats.images import open_image


def micrograph(style="strip", ink=255, length=150, label="2 um", seed=0, jpeg=False):
    """A synthetic picture with a bar of this length: in a strip of 40 rows, or else inside it."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(500, 640)), 2)
    picture = Image.fromarray((128 + 45 * noise / noise.std()).clip(0, 255).astype(np.uint8))
    pen, left = ImageDraw.Draw(picture), 400
    if style == "panel":
        pen.rectangle((left - 12, 440, left + length + 12, 492), 255 - ink)
    elif style != "inside":
        pen.rectangle((0, 460, 640, 500), 255 - ink)
        pen.text((10, 470), f"80 kV  12:{seed:02}", ink, ImageFont.load_default(16))
    ticked = style in ("ticks", "broken")
    pen.rectangle((left, 478, left + length - 1, 480 if ticked else 484), ink)
    for x in (left, left + length) if ticked else ():
        pen.rectangle((x - 1, 472, x + 1, 486), ink)
    place = (left + length + 10, 470) if style in ("strip", "ticks") else (left + 55, 455)
    if style == "broken":
        pen.rectangle((left + 50, 465, left + length - 50, 495), 255 - ink)
        place = left + 55, 470
    pen.text(place, label, ink, ImageFont.load_default(16))
    if jpeg:
        picture.save(stream := io.BytesIO(), "JPEG", quality=85)
        picture = Image.open(stream)
    return np.asarray(picture)


def read(pixels):
    rows = data_bar_rows(Plane(pixels))
    return rows, find_scale_bar(Plane(pixels, bar_rows=rows))


@pytest.mark.parametrize("form", ["8-bit", "jpeg", "16-bit", "rgb"])
@pytest.mark.parametrize("ink", [255, 0])
@pytest.mark.parametrize("style", ["strip", "ticks", "broken", "inside", "panel"])
def test_bars_are_found_light_or_dark_in_a_strip_or_in_the_picture(style, ink, form):
    pixels = micrograph(style, ink, jpeg=form == "jpeg")
    pixels = {"16-bit": pixels * np.uint16(16), "rgb": np.dstack([pixels] * 3)}.get(form, pixels)
    rows, bar = read(pixels)
    assert rows == (0 if style in ("inside", "panel") else 40)
    assert bar.length == pytest.approx(150, abs=1.5)


@pytest.mark.parametrize("ink", [(0, 255, 0), (255, 255, 255), (0, 0, 0)])
@pytest.mark.parametrize("cell", [(90, 150), (130, 170), (160, 230)])
def test_a_part_of_a_translucent_bar_is_never_taken_for_the_whole(ink, cell):
    pixels = np.full((200, 300, 3), 150.0)
    pixels[120:180, slice(*cell)] = 90
    pixels[150:153, 100:200] = 0.4 * pixels[150:153, 100:200] + 0.6 * np.array(ink)
    bar = read(pixels.astype(np.uint8))[1]
    assert bar.length == 100 if bar else len(set(ink)) == 1


@pytest.mark.parametrize("name", ["100", "101", "102"])
def test_real_green_bars_across_cells(shared_data, name):
    bar = read(open_image(shared_data / "rbc" / "images" / f"{name}.jpg").data)[1]
    assert bar.length == pytest.approx(103, abs=1.5)


def test_bars_are_alike_only_with_the_same_length_and_label():
    def bar(**given):
        return read(micrograph(**given))[1]

    assert bar(jpeg=True).is_like(bar(seed=1, jpeg=True))
    assert not bar().is_like(bar(length=170))
    assert bar().reads_like(bar(length=170))
    for one, other in ("2 um", "1 um"), ("500 nm", "600 nm"), ("2 um", "2 nm"), ("", ""):
        assert not bar(label=one).is_like(bar(label=other))


def test_nothing_is_found_where_there_is_no_bar_or_no_telling_which():
    plain, spots = micrograph()[:450], np.zeros((300, 300), np.uint8)
    spots[np.hypot(*np.mgrid[:300, :300] % 50 - 25) < 12] = 255
    padded, two = np.pad(plain, ((0, 40), (0, 0))), micrograph("inside").copy()
    two[50:56, 30:130] = 255
    for pixels in plain, spots, padded, two, 0 * plain, plain[:5, :5]:
        assert read(pixels) == (0, None)


@pytest.mark.parametrize(
    ("name", "length", "size"), [("CNT042_001", 1, 0.00190), ("ASD027--003", 2, 0.00266)]
)
def test_real_micrographs(shared_data, name, length, size):
    rows, bar = read(open_image(shared_data / "neutrophil-tem" / f"{name}.jpg").data)
    assert rows == 128
    assert length / bar.length == pytest.approx(size, rel=0.01)


def test_streaks_of_bright_background_are_no_bars_and_hide_none(shared_data):
    for path in sorted((shared_data / "nuclei").rglob("train_1[057].jpg")):
        pixels = np.array(open_image(path).data)
        assert read(pixels) == (0, None)
        pixels[-40:-34, 50:250] = 0
        assert read(pixels)[1].length == pytest.approx(200, abs=2)
