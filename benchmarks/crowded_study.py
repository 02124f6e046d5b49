"""A study of crowded nuclei with our own detector: its outlines, the answers needed, the counts.

The fields with even numbers and three others are labelled, and train the detector. The other 11 are
unseen, and the published outlines answer for the person.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.audit_draws import models_of_a_study, report_draws
from benchmarks.common import parser
from benchmarks.study import copy_of, shuffle_ranks
from napari_mrhcp import Project
from napari_mrhcp.conformal.calibration import Goal
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.taxonomy import NOT_OBJECT
from napari_mrhcp.detection.matching import lying_on, match
from napari_mrhcp.evaluation.estimation import CountEstimate
from napari_mrhcp.store import instances
from napari_mrhcp.workflow.finding.window_grid import in_box
from napari_mrhcp.workflow.finding.windows import ENOUGH_OBJECTS, grids
from napari_mrhcp.workflow.project import workspace_of
from napari_mrhcp.workflow.results.missed_objects import WindowSample, with_missed

DRAWS = 200
LABELLED_ODD_FIELDS = 3


@dataclass
class Published:
    """What a person who knew the published outlines would say about one field's detections."""

    labels: np.ndarray
    """Of the true objects."""
    answers: dict[int, int]
    doubles: set[int]
    missed: list[tuple[float, float, int]]
    matches: int
    """Detections at an IoU of 0.5, one to one."""

    @classmethod
    def of(cls, project, image, outlines, labels):
        ids = project.sheet(image).ids
        found = project.outlines(ids)
        on = lying_on(found, outlines)
        surest = np.argsort(instances.confidences(workspace_of(project).db, ids))[::-1]
        first = surest[np.unique(on[surest], return_index=True)[1]]
        lost = np.setdiff1d(np.arange(len(outlines)), on)
        return cls(
            labels,
            dict(
                zip(ids.tolist(), np.where(on >= 0, labels[on], NOT_OBJECT).tolist(), strict=True)
            ),
            set(ids[on >= 0].tolist()) - set(ids[first].tolist()),
            [(*outlines[n].centre, int(labels[n])) for n in lost],
            len(match(found, outlines)[0]),
        )


def set_up(project, data):
    """Import the labelled fields. Returns each unseen one's outlines and labels, by its file."""
    source = data / "nuclei" / "annotations.json"
    project.import_(source, images=source.parent / "images", complete=True)
    odd = [image for image in project.images() if int(Path(image.name).stem.split("_")[1]) % 2]
    unseen, truth = sorted(odd, key=lambda image: image.name)[LABELLED_ODD_FIELDS:], {}
    for image in unseen:
        table = project.sheet(image)
        truth[source.parent / "images" / image.name] = project.outlines(table.ids), table.label
    project.remove_images(unseen)
    return truth


def outlines(fields):
    found, true = (sum(len(getattr(f, name)) for f in fields) for name in ("answers", "labels"))
    doubles, missed = (sum(len(getattr(f, name)) for f in fields) for name in ("doubles", "missed"))
    false = sum(label == NOT_OBJECT for field in fields for label in field.answers.values())
    print(
        f"{found:,} detections of {true:,} nuclei in {len(fields)} fields: "
        f"F1 {2 * sum(field.matches for field in fields) / (found + true):.3f}, doubles "
        f"{doubles / found:.1%}, on nothing {false / found:.1%}; missed {missed / true:.1%}"
    )


def accepted(project, images, answers):
    auto = [
        label == answers[number]
        for table in project.sheets(images)
        for rows in [table.status == Status.AUTO]
        for number, label in zip(table.ids[rows].tolist(), table.label[rows], strict=True)
    ]
    return f"{len(auto) / len(answers):.1%} accepted, {1 - np.mean(auto or [1]):.1%} of them wrong"


def finish(project, images, answers):
    asked = 0
    while questions := project.queue():
        project.decide({each.instance: answers[each.instance] for each in questions})
        asked += len(questions)
        project.learn()
    left = accepted(project, images, answers)
    print(f"{asked:,} answers ({asked / len(answers):.1%}): {left}", flush=True)


def redraw_audits(project, answers):
    truth = np.zeros(max(answers) + 1, int)
    truth[list(answers)] = list(answers.values())
    steps = models_of_a_study(project, truth, len(answers))
    report_draws("Replayed", steps, truth, np.array(list(answers)), Goal(), DRAWS)


def redraw_windows(project, fields):
    """Every outline has its true class here, so that the windows alone make the interval."""
    classes, columns = project.taxonomy.class_ids, []
    for place, grid in enumerate(grids(workspace_of(project))):
        field, marks = fields[grid.image.id], np.zeros((3, len(grid), len(classes) + 1))
        for row, column, label in field.missed:
            marks[0, grid.window_at([row, column]), classes.index(label)] += 1
        for number, window in zip(grid.stored["id"].tolist(), grid.window, strict=True):
            if (label := field.answers[number]) != NOT_OBJECT:
                marks[1:, window, classes.index(label)] += number in field.doubles, 1
        columns.append((marks.swapaxes(0, 1), grid.sizes, np.full(len(grid), place)))
    marks, sizes, image = map(np.concatenate, zip(*columns, strict=True))
    net, places = marks[:, 2] + marks[:, 0] - marks[:, 1], np.arange(len(columns))
    true, held, errors, widths = net.sum(axis=0)[:-1], [], [], []
    for seed in range(DRAWS):
        order = (np.random.default_rng(seed).exponential(size=len(sizes)) / sizes).argsort()
        seen, rest = np.split(order, [(net[order].sum(axis=1).cumsum() < ENOUGH_OBJECTS).sum() + 1])
        outlined = np.array([marks[rest[image[rest] == n], 2].sum(axis=0) for n in places])
        sample = WindowSample(
            dict(zip(places, places, strict=True)), np.bincount(image[rest], sizes[rest]), outlined,
            np.zeros((2, *outlined.shape)), places < 0, image[seen], sizes[seen],
            marks[seen, :2].swapaxes(0, 1),
        )  # fmt: skip
        known = (net[seen].sum(axis=0) + outlined.sum(axis=0))[None, :-1]
        found, *_ = with_missed(CountEstimate(*[known] * 5), sample, places, places + 1, 0 * places)
        held.append(((found.low <= true) & (true <= found.high))[0])
        widths.append(((found.high - found.low) / 2 / true)[0])
        errors.append(abs(found.count.sum() / true.sum() - 1))
    for label, count, rate, width in zip(
        classes, true, np.mean(held, 0), np.mean(widths, 0), strict=True
    ):
        name = project.taxonomy.name(label)
        print(f"{name}: {count:,.0f}, held in {rate:.1%} of {DRAWS} draws, ±{width:.0%}")
    print(f"Total off by {np.quantile(errors, 0.95):.1%} in 1 of 20, {max(errors):.1%} at most")


def check_windows(project, fields):
    while project.recall().objects < ENOUGH_OBJECTS:
        for window in project.windows(10):
            field = fields[window.image.id]
            missed = [each for each in field.missed if in_box(window.box, np.array(each[:2]))[0]]
            false = [n for n in window.instances if field.answers[n] == NOT_OBJECT]
            project.check_window(
                window, missed, field.doubles.intersection(window.instances), false
            )
    print(project.recall())
    project.update_images(fields, condition="unseen")
    [counts] = [each for each in project.counts("condition").strata if each.name == "unseen"]
    true = np.concatenate([field.labels for field in fields.values()])
    for label, row in zip(project.taxonomy.class_ids, counts.classes, strict=True):
        print(f"{row.name}: {row.count:,.0f} ({row.low} to {row.high}), truly {sum(true == label)}")


def study(project, truth, runs):
    project.train()
    images = project.detect(list(truth)).images
    fields = {
        image.id: Published.of(project, image, *known)
        for image, known in zip(images, truth.values(), strict=True)
    }
    answers = {number: label for f in fields.values() for number, label in f.answers.items()}
    outlines(list(fields.values()))
    redraw_windows(project, fields)
    print(f"At once: {accepted(project, images, answers)}", flush=True)
    with copy_of(project.folder) as copy:
        redraw_audits(copy, answers)
    for run in range(runs):
        with copy_of(project.folder) as copy:
            shuffle_ranks(copy, run)
            finish(copy, images, answers)
            if not run:
                check_windows(copy, fields)


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--minutes", type=float, default=15, help="to train the detector")
    options.add_argument("--runs", type=int, default=10, help="each with other audits")
    arguments = options.parse_args()
    with tempfile.TemporaryDirectory() as folder, Project.create(Path(folder) / "p") as project:
        truth = set_up(project, arguments.data)
        print(project.train_detector(arguments.minutes, "scratch"), flush=True)
        study(project, truth, arguments.runs)


if __name__ == "__main__":
    main()
