"""The whole loop, with the published labels answering the queue.

Five images start out labelled. The rest are reviewed one by one, and the project learns as it
does in the widget. Only the public API is used.
"""

import json
import random
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import parser
from napari_mrhcp import Project
from napari_mrhcp.core.instance import Status
from napari_mrhcp.workflow.learning.table import InstanceTable

START = 5
RUNS = ["default/careful", "default/skips", "default/stops", "reference/careful"]
SKIPPED_SHARE = 0.1


class Run(NamedTuple):
    asked: list[int]
    """Decisions so far, after each image."""
    left: list[int]
    """Wrong auto-accepted labels so far, as each image stood when the reviewer left it."""
    auto: int
    wrong: int
    still_open: int
    objects: int


def prepare(folder: Path, source: Path, seed: int) -> tuple[list[str], dict[int, str]]:
    """Make the starting project. Returns the images to review, and each instance's true class."""
    from napari_mrhcp.formats.tables import read_table

    coco = json.loads((source / "annotations.json").read_text())
    random.Random(seed).shuffle(coco["images"])
    first = {image["id"] for image in coco["images"][:START]}
    labelled = [each for each in coco["annotations"] if each["image_id"] in first]
    start = folder.with_suffix(".json")
    start.write_text(json.dumps(coco | {"images": coco["images"][:START], "annotations": labelled}))
    with Project.create(folder) as project:
        project.import_(start, images=source)
        project.import_(source / "annotations.json", labels="none")
        project.export(table := folder.with_suffix(".csv"), "points")
    names = {category["id"]: category["name"] for category in coco["categories"]}
    published = {each["id"]: names[each["category_id"]] for each in coco["annotations"]}
    rows = read_table(table, ["instance", "source_id"])
    truth = {row.integer("instance"): published[row.integer("source_id")] for row in rows}
    return [Path(image["file_name"]).name for image in coco["images"][START:]], truth


def answers(reviewer: str, table: InstanceTable, truth: dict[int, int]) -> dict[int, int | str]:
    rows = table.queue()
    if reviewer == "stops":
        rows = rows[: -(-len(rows) // 2)]
    given: dict[int, int | str] = {number: truth[number] for number in table.ids[rows].tolist()}
    if reviewer == "skips":
        # The hardest are those whose true class the model finds least likely.
        ease = table.probabilities[rows, [table.columns.index(truth[n]) for n in given]]
        hardest = rows[np.argsort(ease)[: round(SKIPPED_SHARE * len(rows))]]
        given |= dict.fromkeys(table.ids[hardest].tolist(), "skip")
    return given


def mistakes(table: InstanceTable, truth: dict[int, int]) -> int:
    wrong = table.label != [truth[number] for number in table.ids.tolist()]
    return int((wrong & (table.status == Status.AUTO)).sum())


def replay(project: Project, reviewer: str, order: list[str], names: dict[int, str]) -> Run:
    labels = {name: project.taxonomy.label(name) for name in set(names.values())}
    truth = {number: labels[name] for number, name in names.items()}
    asked, left = [0], [0]
    for image in order:
        table = project.sheet(image)
        if given := answers(reviewer, table, truth):
            project.refresh(table, project.decide(given, shown=table, recalibrate=False))
        asked.append(asked[-1] + len(given))
        left.append(left[-1] + mistakes(table, truth))
        project.learn()
    final = list(project.sheets(order))
    auto = sum(int((table.status == Status.AUTO).sum()) for table in final)
    still_open = sum(int(table.open.sum()) for table in final)
    wrong = sum(mistakes(table, truth) for table in final)
    return Run(asked, left, auto, wrong, still_open, sum(map(len, final)))


def plot(results: dict[str, dict[str, Run]], target: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3 * len(results)), layout="constrained")
    grid = figure.subplots(len(results), 2, squeeze=False)
    for (asked, left), (name, runs) in zip(grid, results.items(), strict=True):
        for title, run in runs.items():
            style = "-" if title.endswith("careful") else ":"
            asked.plot(run.asked, style, label=title.replace("/", ", reviewer: "))
            left.plot(run.left, style)
        asked.set(title=f"{name}: decisions asked, audits included", xlabel="images reviewed")
        left.set(title=f"{name}: wrong labels left", xlabel="images reviewed")
    grid[0, 0].legend()
    figure.savefig(target, dpi=80)


def replays(source: Path, titles: list[str], max_error: float, seed: int) -> dict[str, Run]:
    """Each recipe and reviewer, on one order of the images."""
    runs = {}
    with tempfile.TemporaryDirectory() as scratch:
        order, truth = prepare(start := Path(scratch) / "start", source, seed)
        for title in titles:
            recipe, reviewer = title.split("/")
            if not (trained := Path(scratch) / recipe).exists():
                with Project(shutil.copytree(start, trained)) as project:
                    project.train(recipe)
                    project.calibrate(max_error=max_error)
                    project.classify()  # so that the reviewers share the features
            with Project(shutil.copytree(trained, f"{trained}-{reviewer}")) as project:
                runs[title] = replay(project, reviewer, order, truth)
            print(f"{source.name} {title}, order {seed}: {describe([runs[title]])}", flush=True)
    return runs


def describe(runs: list[Run]) -> str:
    asked, auto, wrong, still_open, objects = np.sum([(r.asked[-1], *r[2:]) for r in runs], axis=0)
    return (
        f"{asked / objects:.1%} asked; at the end {auto / objects:.1%} auto-accepted "
        f"({wrong / max(auto, 1):.1%} of them wrong) and {still_open / objects:.1%} open"
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=["rbc", "nuclei"])
    arguments.add_argument("--runs", nargs="+", default=RUNS, metavar="RECIPE/REVIEWER")
    arguments.add_argument("--max-error", type=float, default=0.05)
    arguments.add_argument("--orders", type=int, nargs="+", default=[0], help="seeds, pooled")
    arguments.add_argument("--plot", type=Path, help="a picture of the first order")
    options = arguments.parse_args()
    first = {}
    for name in options.sets:
        source = options.data / name
        found = [replays(source, options.runs, options.max_error, seed) for seed in options.orders]
        first[name] = found[0]
        for title in options.runs:
            print(f"{name} {title}, pooled: {describe([runs[title] for runs in found])}")
    if options.plot:
        plot(first, options.plot)


if __name__ == "__main__":
    main()
