"""The error among the auto-accepted, over many draws of the audits, at several limits.

What the rounds ask does not depend on which objects are audits. So one long study gives the models
of all draws, and each draw replays the cuts on their predictions, with the shipped rule.
"""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common import parser
from benchmarks.labelled import SETS
from benchmarks.study import Result, copy_of, prepare
from napari_mrhcp import Project
from napari_mrhcp.conformal.acceptance import AUDITS_PER_PILOT_AUDIT, accept, audits_needed
from napari_mrhcp.conformal.calibration import UNLABELLED, Goal, calibrate
from napari_mrhcp.core.predictions import Predictions
from napari_mrhcp.core.progress import silent
from napari_mrhcp.workflow.learning.classifying import joined_tables
from napari_mrhcp.workflow.learning.state import ModelRecord, pack
from napari_mrhcp.workflow.learning.study import Study
from napari_mrhcp.workflow.project import workspace_of

GOALS = {f"{limit:.0%}": Goal(max_error=limit) for limit in (0.02, 0.05, 0.1)}
GOALS["5%, with 95% confidence"] = Goal(confidence=0.95)
MOST_TAUGHT = 0.5


class Step(NamedTuple):
    """One model, and its predictions for the objects that it did not learn from."""

    model: ModelRecord
    rows: np.ndarray
    predictions: Predictions
    y: np.ndarray


def models_of_a_study(project: Project, truth: np.ndarray, objects: int) -> list[Step]:
    project.calibrate(max_error=0.001, audit_rate=1e-6)  # so that it goes on teaching
    steps, workspace = [], workspace_of(project)
    while not steps or len(steps[-1].rows) > (1 - MOST_TAUGHT) * objects:
        project.decide({q.instance: int(truth[q.instance]) for q in project.queue()})
        project.learn()
        study = Study(workspace, silent, everywhere=True)
        if (model := study.state.model) and not (steps and model.record == steps[-1].model):
            state = study.state.but(study_images=pack([image.id for image, _ in study.parts]))
            [table] = joined_tables(workspace, state, study.parts, None, silent)
            new = ~table.trains
            y = table.columns_of(truth[table.ids[new]])
            steps.append(Step(model.record, table.ids[new], table.predictions[new], y))
    return steps


def replay(
    steps: list[Step], truth: np.ndarray, ids: np.ndarray, goal: Goal, rng: np.random.Generator
) -> Result:
    """`truth` has the label of each id, and `ids` are the study's objects."""

    def draw(step: Step, share: float = 1) -> np.ndarray:
        count = audits_needed(len(step.rows), goal.level, goal.confidence)
        return rng.choice(step.rows, int(share * count), replace=False)

    audits, pilot = None, None
    for step, later in zip(steps, [*steps[1:], None], strict=True):
        wanted = audits_needed(len(step.rows), goal.level, goal.confidence)
        likeliest = step.predictions.probabilities.argmax(axis=1)
        if goal.confidence:
            if step.model.examples < wanted // AUDITS_PER_PILOT_AUDIT:
                continue
            pilot = draw(step, 1 / AUDITS_PER_PILOT_AUDIT) if pilot is None else pilot
            if later and (likeliest != step.y)[np.isin(step.rows, pilot)].mean() > goal.level:
                continue
            kept = ~np.isin(step.rows, pilot)
            step, likeliest = Step(step.model, *(each[kept] for each in step[1:])), likeliest[kept]
        elif step.model.examples < wanted:
            continue
        audits = draw(step) if audits is None else audits
        y = np.where(np.isin(step.rows, audits), step.y, UNLABELLED)
        shares = step.model.class_shares
        calibration = calibrate(step.predictions, y, step.model.scoring, goal, class_shares=shares)
        accepted = accept(calibration, step.predictions).accepted
        flagged = np.count_nonzero(~accepted & (y == UNLABELLED))
        if goal.confidence or not later or flagged <= len(step.rows) - len(later.rows):
            break
    label, auto = truth.copy(), np.zeros(len(truth), bool)
    label[step.rows] = np.take(step.model.labels, likeliest)
    auto[step.rows] = accepted & (y == UNLABELLED)
    return Result.of(truth[ids], label[ids], auto[ids])


def report_draws(
    title: str, steps: list[Step], truth: np.ndarray, ids: np.ndarray, goal: Goal, draws: int
) -> None:
    rng = np.random.default_rng(0)
    asked, wrong, _ = np.array([replay(steps, truth, ids, goal, rng) for _ in range(draws)]).T
    print(
        f"{title}: {asked.mean():.1%} asked; wrong {wrong.mean():.2%} ± "
        f"{wrong.std() / draws**0.5:.2%}, 95th percentile {np.percentile(wrong, 95):.1%}, "
        f"over the limit in {(wrong > goal.level).mean():.0%}",
        flush=True,
    )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=SETS)
    arguments.add_argument("--draws", type=int, default=100)
    arguments.add_argument("--keep", type=Path, help="a folder in which to keep the projects")
    options = arguments.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.sets:
            truth = prepare(folder := (options.keep or Path(scratch)) / name, options.data / name)
            ids = np.arange(1, len(truth))
            with copy_of(folder) as project:
                steps = models_of_a_study(project, truth, len(ids))
            for title, goal in GOALS.items():
                report_draws(f"{name}, {title}", steps, truth, ids, goal, options.draws)


if __name__ == "__main__":
    main()
