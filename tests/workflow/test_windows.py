"""Checking random windows, and the counts that follow."""

import numpy as np
import pytest

from napari_mrhcp import MrhcpError
from napari_mrhcp.cli import main
from napari_mrhcp.core.image import Plane
from napari_mrhcp.core.instance import Outline
from napari_mrhcp.core.progress import silent
from napari_mrhcp.workflow.finding.detector_dataset import training_split
from napari_mrhcp.workflow.project import workspace_of
from tests import blobs


def labels_of(outlines, shape):
    labels = np.zeros(shape, int)
    for value, outline in enumerate(outlines, 1):
        labels[outline.slices][outline.mask] = value
    return labels


class Study:
    """Images in which every other pale disc has no outline, and some large ones have two."""

    def __init__(self, project):
        self.project, self.missed, self.doubles, self.names = project, {}, set(), []

    def add(self, seed):
        pixels, outlines, names = blobs.draw(seed, 20)
        image = self.project.add_image(Plane(pixels), name=f"field-{seed}")
        lost = [n for n, name in enumerate(names) if name == "Pale" and n % 2]
        labels = labels_of(outlines, pixels.shape)
        labels[np.isin(labels - 1, lost)] = 0
        for n in [n for n, name in enumerate(names) if name == "Large" and n % 4 == 0]:
            half = labels[outlines[n].slices][:3]
            half[half > 0] += 1000
        self.project.add_segmentation(image, labels)
        stored = self.project.sheet(image).stored
        cell = (stored["y"] // blobs.CELL * 20 + stored["x"] // blobs.CELL).astype(int)
        self.project.decide(dict(zip(stored["id"].tolist(), np.take(names, cell), strict=True)))
        self.doubles |= set(stored["id"][400 - len(lost) :].tolist())
        self.missed[image.id] = [(*outlines[n].centre, "Pale") for n in lost]
        self.names += names
        return image

    def check(self, count):
        for window in self.project.windows(count):
            top, left, bottom, right = window.box
            missed = self.missed[window.image.id]
            inside = [
                m for m in missed if top <= m[0] + 0.5 < bottom and left <= m[1] + 0.5 < right
            ]
            self.project.check_window(window, inside, self.doubles.intersection(window.instances))

    @property
    def truth(self):
        return [self.names.count(name) for name in ("Small", "Large", "Pale")]


@pytest.fixture
def study(blank):
    made = Study(blank)
    for seed in range(2):
        made.add(seed)
    return made


def test_counts_say_what_they_are_of_and_come_to_include_the_missed(study, blank):
    before = blank.counts()
    assert before.strata[0].scope == "outlined" and "exact" not in str(before)
    assert "only the outlined objects" in str(before)
    assert "No window" in str(blank.recall())

    study.check(40)
    [total] = (after := blank.counts()).strata
    assert total.scope == "estimated" and "exact" not in str(after)
    for row, old, true in zip(total.classes, before.strata[0].classes, study.truth, strict=True):
        assert row.low <= true <= row.high < 1.3 * true
        assert abs(row.count - true) <= abs(old.count - true) / 2
    assert total.classes[2].density == pytest.approx(1e6 * total.classes[2].count / total.area)
    recall, lost = blank.recall(), sum(map(len, study.missed.values()))
    assert recall.windows == 40 and recall.low < 1 - lost / 800 < recall.high < 0.95
    by_image = blank.counts("image").strata
    assert all(row.classes[2].low <= 133 <= row.classes[2].high for row in by_image)

    study.check(1000)
    assert blank.windows() == []
    [total] = blank.counts().strata
    assert [(c.low, c.count, c.high) for c in total.classes] == [(n, n, n) for n in study.truth]
    assert total.scope == "complete" and "exact" in str(blank.counts())


def test_objects_drawn_after_the_check_are_not_counted_twice(study, blank):
    study.check(30)
    before = blank.counts().strata[0].classes[2].count
    [window] = blank.windows()
    top, left = window.box[:2]
    change = blank.add_outlines(window.image, [Outline.of_point(top + 1, left + n) for n in (1, 2)])
    blank.decide(dict.fromkeys(change.instances, "Pale"))
    assert blank.counts().strata[0].classes[2].count == pytest.approx(before)


def test_a_late_image_is_checked_next_and_widens_the_interval_until_then(study, blank):
    study.check(30)
    late = study.add(2)
    assert {window.image.id for window in blank.windows(5)} == {late.id}
    pale = blank.counts().strata[0].classes[2]
    study.check(20)
    again = blank.counts().strata[0].classes[2]
    assert pale.low < again.low <= study.truth[2] <= again.high < pale.high


def test_a_check_is_one_undo_and_bad_marks_save_nothing(study, blank):
    [window] = blank.windows()
    top, left, bottom, _ = window.box
    first, second, *_ = window.instances
    for marks in [[(bottom, left)]], [[(np.nan, left)]], [[(top, left, "?")]], [[], window.around]:
        with pytest.raises(MrhcpError):
            blank.check_window(window, *marks)
    before = blank.sheet(window.image).stored
    blank.check_window(window, [(top, left)], [first], [second])
    assert blank.recall().objects == len(window.instances) - 1
    assert blank.windows()[0][:2] != window[:2]
    with pytest.raises(MrhcpError, match="changed meanwhile"):
        blank.check_window(window)
    blank.undo()
    assert np.array_equal(blank.sheet(window.image).stored, before)
    assert blank.windows()[0][1:] == window[1:] and blank.recall().windows == 0


def test_new_outlines_leave_a_checked_window_alone_and_end_its_say_in_the_recall(blank):
    pixels, outlines, _ = blobs.draw(0, 12)
    image = blank.add_image(Plane(pixels))
    blank.add_segmentation(image, labels_of(outlines, pixels.shape))
    [window] = blank.windows()
    blank.check_window(window)
    specks = [Outline.of_point(24 * (n // 12), 24 * (n % 12)) for n in range(0, 144, 2)]
    blank.add_segmentation(image, labels_of(specks, pixels.shape))
    assert blank.window(image, window.number).instances == window.instances
    assert blank.recall().windows == 0


def test_windows_keep_to_the_regions(study, blank):
    for image in blank.images():
        blank.add_regions(image, [[(0, 0), (0, 140), (140, 140), (140, 0)]])
    assert all(max(window.box[:2]) < 140 for window in blank.windows(1000))


def test_windows_and_mended_outlines_train_a_detector_with_no_complete_image(study, blank):
    study.check(12)
    [mended, *_] = blank.windows()[0].instances
    blank.mend({mended: blank.outlines([mended])[0]})
    split = training_split(workspace_of(blank), (), silent)
    assert (len(split.training), len(split.validation), split.by_location) == (10, 3, True)
    areas = [area for _, area in split.training + split.validation]
    assert sum(len(area.outlines) for area in areas) == blank.recall().objects + 1
    missed = sum((blank.sheet(image).stored["area"] == 1).sum() for image in blank.images())
    assert sum(sum(area.rough) for area in areas) == missed > 0


def test_a_poor_outline_is_counted_but_not_measured_until_it_is_mended(blank, capsys):
    image, _ = blobs.add(blank, 0)
    stored = blank.sheet(image).stored
    (small, large), areas = (stored[c][stored["area"].argsort()[[0, -1]]] for c in ("id", "area"))

    def counted():
        row = blank.counts().strata[0].classes[0]
        return row.count, row.median_area

    blank.decide({large: "Small"})
    blank.mark_poor_outlines([small], part_of=blank.decide({small: "Small"}))
    assert counted() == (2, areas[1])
    blank.undo()
    assert counted() == (1, areas[1]) and not blank.sheet(image).stored["poor_outline"].any()
    blank.redo()
    blank.mend({small: blank.outlines([small])[0]})
    assert counted() == (2, areas.mean())
    assert main(["poor-outline", str(blank.folder), str(large)]) == 0
    assert counted() == (2, areas[0])


def test_the_commands_check_a_window(study, blank, capsys):
    assert main(["windows", str(blank.folder), "--limit", "2"]) == 0
    image, _, number, top, left, *_, ids = capsys.readouterr().out.splitlines()[1].split(",")
    command = ["check-window", str(blank.folder), image, number, "--double", ids.split()[0]]
    assert main([*command, "--missed", top]) == 1
    assert main([*command, "--missed", f"{top},{left},Pale"]) == 0
    assert main(["recall", str(blank.folder)]) == 0
    assert f"In 1 window with {len(ids.split())} objects" in capsys.readouterr().out
