"""Setting a study up: scale bars, file names, and the way of finding objects."""

import numpy as np
import pytest
from PIL import Image

from napari_mrhcp import MrhcpError, Outline, Plane
from napari_mrhcp.cli import main
from tests import blobs
from tests.detection.test_scale_bars import micrograph


def add(project, folder, pictures):
    for name, pixels in pictures.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / name)
    project.import_(*(folder / name for name in pictures))


@pytest.fixture
def bars(blank, tmp_path):
    pictures = {
        "a.png": micrograph(),
        "b.png": micrograph(seed=1),
        "nearer.png": micrograph(seed=2, label="1 um"),
        "none.png": micrograph(seed=3)[:450],
    }
    add(blank, tmp_path, pictures)
    return blank


def test_each_distinct_bar_is_typed_once(bars):
    bars.add_outlines("b.png", [Outline.of_box(5, 5, 9, 9)])
    found = bars.find_scale_bars()
    assert [[i.name for i in g.images] for g in found.groups] == [
        ["a.png", "b.png"],
        ["nearer.png"],
    ]
    assert [image.name for image in found.without] == ["none.png"]
    assert [image.bar_rows for image in bars.images()] == [40, 0, 40, 0]
    bars.set_scale_bar(found.groups[0], "1,5 µm")
    assert [image.pixel_size_um for image in bars.images()] == [0.01, 0.01, None, None]
    assert bars.image("b.png").bar_rows == 40


def test_the_command_sets_scale_and_data_bar_in_one_step(bars, capsys):
    command = ["image", str(bars.folder), "--scale-bar"]
    assert main([*command, "2um"]) == 1
    assert "different labels" in capsys.readouterr().err
    assert main([*command, "300nm", "a.png", "none.png"]) == 1
    assert "none.png: no single scale bar" in capsys.readouterr().err
    assert bars.image("a.png").bar_rows == 40
    assert bars.image("a.png").pixel_size_um == pytest.approx(0.002)
    bars.undo()
    assert (bars.image("a.png").bar_rows, bars.image("a.png").pixel_size_um) == (0, None)


@pytest.mark.parametrize("length", ["2", "um", "0um", "-2um", "2 cubits", "1,000 nm", "1.2.3um"])
def test_what_is_no_clear_length_is_refused(blank, length):
    with pytest.raises(MrhcpError, match=r"no length|two ways"):
        blank.set_scale_bar(None, length)


@pytest.mark.parametrize(
    ("pattern", "name", "subject", "condition"),
    [
        ("{condition}{subject}*", "CNT042_001.png", "CNT042", "CNT"),
        ("{condition}{subject}*", "ASD027--003.png", "ASD027", "ASD"),
        ("{condition}_{subject}_*", "Wild type_m12_a_1.png", "m12", "Wild type"),
        ("{condition}/{subject}*", "KO/Zoë7 (2).png", "Zoë7", "KO"),
        ("*-{subject}.PNG", "a.b-p1.png", "p1", None),
    ],
)
def test_names_give_subjects_and_conditions(blank, tmp_path, pattern, name, subject, condition):
    add(blank, tmp_path, {name: blobs.draw(0, 1)[0], "_.png": blobs.draw(1, 1)[0]})
    assert "Ignored, since they do not fit: _.png" in str(blank.read_names(pattern, preview=True))
    assert blank.images()[0].subject is None
    assert main(["image", str(blank.folder), "--pattern", pattern]) == 0
    assert {(i.subject, i.condition) for i in blank.images()} == {
        (subject, condition),
        (None, None),
    }


@pytest.mark.parametrize("pattern", ["", "*", "{mouse}_*", "{subject}{subject}", "{subject}!"])
def test_a_useless_pattern_is_refused(blank, pattern):
    blobs.add(blank, 0, side=1)
    with pytest.raises(MrhcpError, match=r"pattern|fits"):
        blank.read_names(pattern)


def test_a_trial_stores_nothing_and_lies_inside_the_cell(blank):
    image = blank.add_image(Plane(blobs.draw(0, side=20)[0]))
    blank.add_regions(image, [Outline.of_box(240, 0, 480, 240)])
    last = blank.log()[0]
    tried = blank.try_method(image, "quick", side=200)
    top, left, bottom, right = tried.box
    assert (top >= 230, right <= 250, tried.picture.shape) == (True, True, (200, 200, 3))
    assert tried.found == pytest.approx((bottom - top) * (right - left) / 24**2, rel=0.4)
    assert blank.log()[0] == last


def test_finding_leaves_the_data_bar_out_and_remembers_its_method(blank, monkeypatch):
    pixels = np.vstack([blobs.draw(0)[0], micrograph()[-40:, 420:612]])
    first, second = (blank.add_image(Plane(each)) for each in (pixels, pixels[:, 1:]))
    found = blank.outlines(blank.find_objects(first, diameter=(5, 22)))
    assert len(found) > 40
    assert max(outline.box[2] for outline in found) <= 192
    assert blank.image(first).bar_rows == 40
    assert "found by classical segmentation" in blank.report_section("For a paper")
    blank.remember(find_method="sam")
    monkeypatch.setattr("napari_mrhcp.detection.proposals.sam.find", lambda *_: None)
    assert blank.find_objects(second, diameter=(5, 22)) == []


def test_a_sheet_says_what_it_set_and_what_it_ignored(blank, tmp_path):
    blobs.add(blank, 0, side=1)
    (tmp_path / "s.csv").write_text("file,patient,group\nblobs-0.tif,a,KO\nother.tif,b,WT\n")
    said = str(blank.import_(tmp_path / "s.csv"))
    assert "the subject of 1 image, the condition of 0 images" in said
    assert "Ignored in s.csv: the columns group" in said
    assert "Left out 1: rows of the sample sheet" in said
