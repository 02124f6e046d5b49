"""A whole study, from no labels to an empty queue, with the published labels answering.

It goes through `Project.queue`, `decide` and `learn`, and counts every answer. A random forest on
the same descriptors, less the embeddings, does the same study under the same rule.
"""

import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import RandomForestClassifier

from benchmarks.common import parser
from benchmarks.labelled import SETS, load
from napari_mrhcp import MRHCPClassifier, Project, Status
from napari_mrhcp.conformal.acceptance import audits_needed
from napari_mrhcp.features.spec import choose_spec
from napari_mrhcp.workflow.learning.rounds import round_size
from napari_mrhcp.workflow.project import workspace_of

SOURCES = {"rbc": "annotations.json", "nuclei": "annotations.json", "cervix": "points.csv"}
LARGE_CLASS = 40
FOREST_RUNS = 3


class Result(NamedTuple):
    asked: float
    wrong: float
    worst_class: float
    """The largest share of a class of 40 or more that is auto-accepted under another name."""

    @classmethod
    def of(cls, truth: np.ndarray, label: np.ndarray, auto: np.ndarray) -> "Result":
        _, column, sizes = np.unique(truth, return_inverse=True, return_counts=True)
        wrong = auto & (label != truth)
        shares = np.bincount(column, wrong)[sizes >= LARGE_CLASS] / sizes[sizes >= LARGE_CLASS]
        return cls(1 - auto.mean(), wrong.sum() / max(auto.sum(), 1), shares.max(initial=0))

    def __str__(self) -> str:
        return "{:.1%} asked, {:.1%} of the rest wrong, worst class {:.0%}".format(*self)


def prepare(folder: Path, source: Path) -> np.ndarray:
    """Make a project with no labels, unless it is there. Returns the true label of each id."""
    if not (answers := folder.with_suffix(".npy")).exists():
        source = source / SOURCES.get(source.name, "")
        with Project.create(folder.with_suffix(".labelled")) as labelled:
            labelled.import_(source)
            rows = np.concatenate([table.stored for table in labelled.sheets()])
            with Project.create(folder, labelled.taxonomy) as project:
                project.import_(source, labels="none")
        truth = np.zeros(rows["id"].max() + 1, int)
        truth[rows["id"]] = rows["label"]
        np.save(answers, truth)
    return np.load(answers)


@contextmanager
def copy_of(folder: Path) -> Iterator[Project]:
    """A scratch copy. Its features are kept for the next."""
    with Project(shutil.copytree(folder, copy := folder.with_suffix(f".{time.time_ns()}"))) as own:
        yield own
    if not (folder / "cache" / "measured").exists():
        with closing(sqlite3.connect(copy / "cache" / "arrays.sqlite")) as cache, cache:
            cache.execute("DELETE FROM parts WHERE kind NOT GLOB 'features:*'")
            cache.execute("DELETE FROM seen")
        shutil.copytree(copy / "cache", folder / "cache", dirs_exist_ok=True)
        (folder / "cache" / "measured").touch()
    shutil.rmtree(copy)


def finish(project: Project, truth: np.ndarray, each: Callable[[], None] = lambda: None) -> Result:
    answers = 0
    while questions := project.queue():
        project.decide({q.instance: int(truth[q.instance]) for q in questions})
        answers += len(questions)
        project.learn()
        each()
    tables = list(project.sheets())
    ids, label, status = (
        np.concatenate([getattr(t, n) for t in tables]) for n in ("ids", "label", "status")
    )
    assert answers == np.count_nonzero(status != Status.AUTO)
    return Result.of(truth[ids], label, status == Status.AUTO)


def with_a_forest(X: np.ndarray, y: np.ndarray, limit: float, seed: int) -> Result:
    rng, forest = np.random.default_rng(seed), RandomForestClassifier(n_jobs=2, random_state=seed)
    taught, audit = np.zeros((2, len(y)), bool)
    taught[rng.choice(len(y), 40, replace=False)] = True
    audit[rng.choice(len(y), audits_needed(len(y), limit, None), replace=False)] = True
    while True:
        model = MRHCPClassifier(forest, max_error=limit).fit(X[taught], y[taught])
        judged, others = audit & ~taught, ~audit & ~taught
        found = model.conformalize(X[judged], y[judged], X_unlabelled=X[others]).explain(X)
        size = round_size(taught.sum(), others.sum())
        if np.count_nonzero(others & ~found.accepted) <= size:
            return Result.of(y, model.predict(X), others & found.accepted)
        taught[np.argsort(np.where(taught, np.inf, -found.uncertainty))[:size]] = True


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=SETS)
    arguments.add_argument("--max-error", type=float, default=0.05)
    arguments.add_argument("--confidence", type=float)
    arguments.add_argument("--runs", type=int, default=10, help="each with other audits")
    arguments.add_argument("--no-forest", action="store_true")
    arguments.add_argument("--keep", type=Path, help="a folder in which to keep the projects")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.sets:
            truth, ours = (
                prepare(folder := (options.keep or Path(scratch)) / name, options.data / name),
                [],
            )
            for run in range(options.runs):
                with copy_of(folder) as project:
                    shuffle_ranks(project, run)
                    project.calibrate(max_error=options.max_error, confidence=options.confidence)
                    start = time.perf_counter()
                    ours.append(finish(project, truth))
                    seconds, models = time.perf_counter() - start, len(project.models())
                print(
                    f"{name}, run {run}: {ours[-1]} ({models} models, {seconds:.0f} s)", flush=True
                )
            print(f"{name}, mean: {Result(*np.mean(ours, axis=0))}", flush=True)
            if not options.no_forest:
                data = load(options.data / name)
                X = data.features(choose_spec("default", data.samples, embeddings=False)).values
                y, runs = data.y, range(min(options.runs, FOREST_RUNS))
                theirs = [with_a_forest(X, y, options.max_error, run) for run in runs]
                print(f"{name}, random forest: {Result(*np.mean(theirs, axis=0))}", flush=True)


def shuffle_ranks(project: Project, seed: int) -> None:
    """Other random ranks, as another import would give: another first sample, and other audits."""
    db, rng = workspace_of(project).db, np.random.default_rng(seed)
    ids = [number for (number,) in db.read("SELECT id FROM instances")]
    db.write_many(
        "UPDATE instances SET rank = ? WHERE id = ?", zip(rng.random(len(ids)), ids, strict=True)
    )
    workspace_of(project).cache.prune("stored")


if __name__ == "__main__":
    main()
