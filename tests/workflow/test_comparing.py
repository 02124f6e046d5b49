"""Conditions compared, through the project and the commands."""

import json
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from napari_mrhcp import MrhcpError, Outline
from napari_mrhcp.cli import main
from tests import blobs
from tests.formats.discs import save

PALE = blobs.TAXONOMY.label("Pale")


def add(project, subjects, condition, first_seed):
    """Two decided images for each subject. Returns each subject's share of pale objects."""
    shares = []
    for number, subject in enumerate(subjects):
        added = [blobs.add(project, first_seed + 2 * number + n, "all", side=4) for n in (0, 1)]
        values = {"subject": subject, "condition": condition, "pixel_size_um": 0.01}
        project.update_images([image for image, _ in added], **values)
        shares.append(sum(Counter(truth.values())[PALE] for _, truth in added) / 32)
    return shares


def pale(found, measure="share"):
    return next(c for c in found.comparisons if (c.class_, c.measure) == ("Pale", measure))


@pytest.fixture
def study(blank):
    blank.shares = add(blank, "abc", "Disease", 0), add(blank, "def", "healthy", 10)
    return blank


def test_decided_subjects_get_scipys_welch_test(study, capsys):
    found, expected = study.compare(), stats.ttest_ind(*study.shares, equal_var=False)
    share = pale(found)
    assert (share.conditions, share.subjects) == (("Disease", "healthy"), (3, 3))
    assert share.difference == pytest.approx(np.mean(study.shares[0]) - np.mean(study.shares[1]))
    assert (share.low, share.high) == pytest.approx(expected.confidence_interval())
    assert share.p_uncorrected == pytest.approx(expected.pvalue)
    family = [c for c in found.comparisons if c.measure == "share"]
    corrected = stats.false_discovery_control([c.p_uncorrected for c in family])
    assert [c.p for c in family] == pytest.approx(corrected)
    per_mm2 = 16 / 0.00096**2
    assert pale(found, "density").difference == pytest.approx(share.difference * per_mm2)
    assert pale(found, "diameter").means == pytest.approx((0.11, 0.11), rel=0.1)
    assert main(["compare", str(study.folder), "--json"]) == 0
    first = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)["comparisons"][0]
    assert {"class", "measure", "conditions", "difference", "low", "high", "p"} <= set(first)
    assert "Density (per µm²)" in str(found)


def test_the_same_subjects_in_both_conditions_are_paired(blank):
    after, before = add(blank, "abc", "treated", 0), add(blank, "cba", "control", 10)
    share = pale(blank.compare())
    assert share.test == "paired"
    assert share.p_uncorrected == pytest.approx(stats.ttest_rel(after, before[::-1]).pvalue)


def test_one_subject_a_side_is_described_and_images_stand_in_for_missing_subjects(blank):
    add(blank, "a", "x", 0)
    with pytest.raises(MrhcpError, match="two conditions"):
        blank.compare()
    add(blank, "b", "y", 10)
    found = blank.compare()
    assert np.isfinite(pale(found).difference)
    assert json.loads(found.model_dump_json())["comparisons"][0]["p"] is None
    assert "not tested" in str(found)
    blank.update_images(blank.images(), subject=None)
    found = blank.compare()
    assert (found.replicate, pale(found).subjects) == ("image", (2, 2))
    assert "no subject was taken for one" in str(found)


def test_cells_are_not_compared_with_whole_images_nor_pixels_with_micrometres(study, tmp_path):
    study.update_images([1], pixel_size_um=None)
    assert {c.measure for c in study.compare().comparisons} == {"share", "area_fraction"}
    with pytest.raises(MrhcpError, match=r"pixel size of blobs-0\.tif"):
        study.save_cell_plot(tmp_path / "cells.svg")
    study.add_regions(1, [Outline.of_box(0, 0, 48, 48)])
    with pytest.raises(MrhcpError, match=r"counted whole: blobs-1\.tif"):
        study.compare()


@pytest.mark.parametrize("kind", ["points", "stacks"])
def test_measures_that_mean_nothing_are_neither_compared_nor_drawn(blank, tmp_path, kind):
    rng = np.random.default_rng(0)
    for n in range(4):
        if kind == "points":
            image = blank.add_image(save(tmp_path / f"{n}.tif", rng.random((24, 24))))
            blank.add_outlines(image, [Outline.of_point(5, 5 * k) for k in range(n + 1)])
        else:  # three objects, one above the other, that each cover most of the field
            masks = np.zeros((6, 24, 24), np.uint16)
            masks[:, 2:22, 2:22] = np.arange(6)[:, None, None] // 2 + 1
            save(tmp_path / "in" / f"{n}.tif", rng.random(masks.shape, "f4"), "ZYX")
            blank.import_(save(tmp_path / "in" / f"{n}_masks.tif", masks, "ZYX"), values="objects")
        blank.update_images(blank.images([f"{n}.tif"]), subject=str(n), condition="ab"[n % 2])
    blank.decide({n: "Pale" for table in blank.sheets() for n in table.ids})
    found, reason = blank.compare(), "no sizes" if kind == "points" else "in 3D"
    left_out = {"share", "density", "area_fraction", "diameter"} - {
        c.measure for c in found.comparisons
    }
    assert left_out == {"area_fraction", "diameter" if kind == "points" else "area_fraction"}
    assert reason in str(found)
    for measure in left_out:
        with pytest.raises(MrhcpError, match=reason):
            blank.save_cell_plot(tmp_path / "cells.svg", measure)
    assert not (tmp_path / "cells.svg").exists()


def test_the_plot_has_a_dot_for_each_image_and_each_subject(study):
    from napari_mrhcp.evaluation import study_plots

    figure = study_plots.cells(study.counts("region").strata, ["Disease", "healthy"], "share", [])
    dots, subjects, line, *_ = figure.axes[2].collections
    assert len(dots.get_offsets()) == 6
    assert subjects.get_offsets()[:, 1].tolist() == pytest.approx(np.multiply(study.shares[0], 100))
    assert line.get_segments()[0][0, 1] == pytest.approx(100 * np.mean(study.shares[0]))


def test_the_plot_gives_the_interval_of_the_difference_in_the_unit_of_its_axis(study):
    from napari_mrhcp.evaluation import study_plots

    found, rows = study.compare(), study.counts("region").strata
    figure = study_plots.cells(rows, ["healthy", "Disease"], "share", found.comparisons)
    low, high = figure.axes[2].texts[0].get_text().splitlines()[-1].split(" to ")
    ends = [float(end.replace("−", "-")) / 100 for end in (low, high)]
    assert ends == pytest.approx([pale(found).low, pale(found).high], rel=0.01)


def test_the_figures_are_vector_files_and_the_report_has_it_all(study, tmp_path):
    from napari_mrhcp import Plane

    for image in study.images():
        study.add_regions(image, [Outline.of_box(0, 0, 48, 96), Outline.of_box(48, 0, 96, 96)])
    study.add_image(Plane(np.zeros((9, 9), np.uint8)), name="unused")
    for plot in "density", "sizes":
        assert main(["figure", str(study.folder), str(tmp_path / "f.svg"), "--plot", plot]) == 0
        drawn = (tmp_path / "f.svg").read_text("utf-8")
        assert "<image" not in drawn
        assert ">Disease<" in drawn
    page = study.report_section("Conditions") + study.report_section("For a paper")
    assert page.count("<img") == 2
    assert "Objects in 24 regions of 12 images from 6 subjects" in page
    assert "192 were imported" in page
    assert "with the subject as the replicate" in page
