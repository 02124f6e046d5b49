"""Changing the probabilities that sets are made from: a hinge-loss head or a prior correction.

A project has at most one such adjustment, and is recalibrated whenever it changes.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.conformal.adjustment import Adjustment
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent, within
from napari_mrhcp.evaluation import priors, shaping
from napari_mrhcp.formats.tables import Row, read_table
from napari_mrhcp.workflow.learning import classifying
from napari_mrhcp.workflow.learning.loop import Learnt, adopt
from napari_mrhcp.workflow.learning.state import refuse_if_frozen
from napari_mrhcp.workflow.learning.study import Study
from napari_mrhcp.workflow.outputs import remember_inputs
from napari_mrhcp.workflow.results.evaluating import DEFAULT_COVERAGE, HeldOut, held_out
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

MAX_MARGIN = 20


class Adjusted(NamedTuple):
    """What came of adjusting the model's probabilities. It prints as its summary."""

    applied: bool
    summary: str

    def __str__(self) -> str:
        return self.summary


def shape_sets(project: Workspace, rule: str | Path, *, progress: Progress = silent) -> Adjusted:
    """Train a hinge-loss head, put it in use, and say what changed.

    The head maps the model's probabilities to others, under the loss `Σ max(0, f_i − f_y +
    margin[y, i])`. "size-by-risk" gives larger sets at higher risk and "one-risk" keeps a set to
    one risk level: both need two `risk` levels in the taxonomy. "no-confusable" keeps each
    `confusable` pair apart. Each rule gains on its own measure at a cost to the others. Under a
    head, the probabilities rank the classes but are not calibrated. It outlasts retraining while
    the classes stay the same.

    Parameters
    ----------
    rule : str or Path
        One of `napari_mrhcp.options.SHAPING_RULES`, or a CSV file with the columns class, other and
        margin.
    """
    refuse_if_frozen(project)
    known = held_out(project, within(progress, 0, 0.3))
    sample, relations = known.sample(adjusted=False), known.relations
    probabilities = sample.predictions.probabilities
    if isinstance(rule, Path) or rule not in shaping.RULES:
        name, margins = f"Margins from {Path(rule).name}", _read_margins(Path(rule), known)
        remember_inputs(project, [rule])
    elif rule in relations.rules:
        name, margins = shaping.RULES[rule], relations.margins(rule, probabilities)
    else:
        missing = "confusable pair" if rule == "no-confusable" else "two risk levels"
        raise MrhcpError(f"the taxonomy has no {missing}, which {rule} needs.", path=project.folder)
    labels, step = known.model.record.labels, within(progress, 0.3, 0.8)
    head = shaping.fit_head(name, labels, probabilities, margins, step)
    before, after = (
        shaping.composition(sample, relations, DEFAULT_COVERAGE, h) for h in (None, head)
    )
    changes = [f"mean size {before.mean_size:.2f} → {after.mean_size:.2f}"] + [
        f"{title} {getattr(before, key):.1%} → {getattr(after, key):.1%}"
        for title, key in (("mixed risk", "mixed_risk_share"), ("confusable", "confusable_share"))
        if not np.isnan(getattr(before, key))
    ]
    calibration = _adopt(project, head, progress)
    sets = f"Sets at {DEFAULT_COVERAGE:.0%} coverage: {', '.join(changes)}."
    return Adjusted(True, f"{name}. {sets} {calibration}")


def correct_priors(
    project: Workspace,
    shares: Mapping[str, float] | str | Path | None = None,
    images: Iterable[ImageRef] | None = None,
    *,
    progress: Progress = silent,
) -> Adjusted:
    """Reweight the classes for some images' shares, if their held-out labels show that it helps.

    The shares are estimated by expectation maximisation. The correction is applied only if, on at
    least 30 randomly sampled labels of those images, the log loss falls by more than its 95% margin
    and the accuracy does not fall. It takes the place of any earlier adjustment.

    Parameters
    ----------
    shares : mapping of str to float, str or Path, optional
        By class name, or a CSV file with the columns class and share. Default: estimated.
    images : iterable of images, optional
        Default: those that are not wholly decided, else all.
    """
    refuse_if_frozen(project)
    known = held_out(project, within(progress, 0, 0.3))
    sample = known.sample(adjusted=False)
    wanted = None if shares is None else _shares(shares, known)
    remember_inputs(project, [shares] if isinstance(shares, str | Path) else [])
    under = known.table.state
    every = classifying.tables(project, images, under=under, progress=within(progress, 0.3, 0.8))
    scored = [
        (s.image.id, s.predictions, s.settled.all()) for s in every if s.predictions is not None
    ]
    if images is None:
        scored = [each for each in scored if not each[2]] or scored
    among = np.isin(known.table.stored["image"][known.labelled], [image for image, *_ in scored])
    if among.sum() < priors.FEWEST_LABELS:
        return Adjusted(
            False,
            f"Not applied: these images have {among.sum()} randomly sampled labels, and it takes "
            f"{priors.FEWEST_LABELS} to show that a correction helps. Answer more audits.",
        )
    new = np.concatenate([scores.probabilities for _, scores, _ in scored])
    if wanted is None:
        source = sample if among.all() else sample[~among]
        wanted = priors.estimate_shares(new, source.predictions.probabilities, source.truth)
    weights, test = priors.weights_towards(new, wanted), sample[among]
    trial = priors.try_weights(test.predictions.probabilities, test.truth, test.units, weights)
    result = (
        f"on {trial.labels:,} held-out labels, accuracy goes from {trial.accuracy_before:.1%} to "
        f"{trial.accuracy_after:.1%}, and log loss from {trial.loss_before:.3f} to "
        f"{trial.loss_after:.3f}."
    )
    if not trial.helps:
        return Adjusted(False, f"Not applied, for want of a clear gain: {result}")
    layer = np.eye(len(weights)), np.log(weights)
    correction = Adjustment.of("Prior correction", known.model.record.labels, [layer])
    return Adjusted(True, f"Applied: {result} {_adopt(project, correction, progress)}")


def remove_adjustment(project: Workspace, *, progress: Progress = silent) -> Adjusted:
    """Go back to the model's own probabilities."""
    refuse_if_frozen(project)
    return Adjusted(True, str(_adopt(project, None, progress)))


def _adopt(project: Workspace, new: Adjustment | None, progress: Progress) -> Learnt:
    return adopt(Study(project, within(progress, 0.8, 1), adjustment=new and new.model_dump_json()))


def _column(known: HeldOut, name: str, row: Row | None = None) -> int:
    label, labels = known.taxonomy.find(name), known.model.record.labels
    if label is None or label not in labels:
        problem = f"{name!r} is not one of the model's classes."
        raise row.error(problem) if row else MrhcpError(problem)
    return labels.index(label)


def _read_margins(path: Path, known: HeldOut) -> NDArray[np.float64]:
    """Pairs that the file leaves out get the low margin."""
    if not path.is_file():
        raise MrhcpError(f"{path}: neither a file nor one of {', '.join(shaping.RULES)}.")
    margins = np.full((len(known.model.record.labels),) * 2, shaping.LOW)
    for row in read_table(path, ["class", "other", "margin"]):
        if not 0 <= (margin := row.number("margin")) <= MAX_MARGIN:
            raise row.error(f"a margin must be between 0 and {MAX_MARGIN}.")
        margins[_column(known, row["class"], row), _column(known, row["other"], row)] = margin
    np.fill_diagonal(margins, 0)
    return margins


def _shares(given: Mapping[str, float] | str | Path, known: HeldOut) -> NDArray[np.float64]:
    """Any scale will do. "Not an object" keeps its share of the labels unless it is given one."""
    if isinstance(given, Mapping):
        source, named = "The shares", {_column(known, name): n for name, n in given.items()}
    else:
        rows = read_table(given, ["class", "share"])
        source, named = str(given), {_column(known, r["class"], r): r.number("share") for r in rows}
    labels = known.model.record.labels
    if absent := [c.name for c in known.taxonomy.classes if labels.index(c.id) not in named]:
        raise MrhcpError(f"{source}: every class needs a share, and {absent[0]} has none.")
    shares = np.array([named.get(column, 0) for column in range(len(labels))], float)
    if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.any()):
        raise MrhcpError(f"{source}: no share may be negative, and one must be above 0.")
    shares /= shares.sum()
    if len(named) < len(labels):
        false = (known.truth[known.labelled] == len(labels) - 1).mean()
        shares = np.append(shares[:-1] * (1 - false), false)
    return shares
