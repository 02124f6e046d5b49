"""What the project promises of its auto-accepted labels, and what the audits found."""

from dataclasses import dataclass, replace

from napari_mrhcp.conformal.acceptance import error_interval
from napari_mrhcp.conformal.calibration import Calibration, Goal
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.store import decisions
from napari_mrhcp.workflow.learning.state import LearningState, current_state, unpack
from napari_mrhcp.workflow.learning.study import Study
from napari_mrhcp.workflow.workspace import Workspace

CONDITIONS = (
    "The limit is for all auto-accepted labels together, not for each image or class. An audited "
    "label rests on a random sample of these very objects. A forecast one rests on other images, "
    "and holds for images like those."
)
_AUDITED = (
    "A person labelled the objects that the classifier was least sure of, in rounds, and it was "
    "retrained as they went. Of the {members:,} other objects, {audits:,} were drawn at random and "
    "labelled with no prediction shown. These audits did not train the classifier that they "
    "judged. A skipped one counted as wrong, and one answered “cannot tell” was left out. Labels "
    "were accepted automatically by {rule}."
)
_BY_SELECTION = (
    "conformal selection: surest first, for as long as one more than the wrong audits among them, "
    "scaled to the other objects, stayed within the limit. The same audits were used again after "
    "each retraining"
)
_BY_TESTS = "a fixed sequence of exact tests on those audits, with the classifier fixed beforehand"
_BY_QUANTILES = "split conformal prediction on those audits"
_SPENT = "Wrong audits of rare classes ({spent}) did train it, and went on counting as wrong."
_FORECAST = (
    "Labels whose basis is “forecast” were accepted by thresholds from {examples:,} randomly "
    "sampled labels in other images, each predicted by a classifier that had not learnt from its "
    "image or subject."
)


@dataclass(frozen=True)
class Promise:
    """The promise in one sentence, and the evidence for it. It prints as that sentence."""

    sentence: str
    accepting: bool = False
    audited: int = 0
    """The answered audits whose labels would have been auto-accepted."""
    wrong: int = 0
    interval: tuple[float, float] = (0.0, 1.0)
    """95%, for the share of the auto-accepted labels that are wrong."""
    worst_class: str = ""
    worst_share: float = 0.0
    """The share of that class that a forecast would auto-accept under another name."""
    methods: str = ""
    """What was done, for a paper."""
    answers_left: int | None = None
    """About how many it takes to finish, once a round has been planned."""

    def __str__(self) -> str:
        return self.sentence

    @property
    def measured(self) -> str:
        """A sentence with the error that the audits found, and its interval."""
        if not self.audited:
            return "No audit has checked an auto-accepted label yet."
        low, high = self.interval
        return (
            f"Audits found {self.wrong:,} of {self.audited:,} wrong: "
            f"{self.wrong / self.audited:.1%} (95% interval {low:.1%} to {high:.1%})."
        )

    @property
    def worst(self) -> str:
        """A sentence on the class that is most often accepted under another name, or ""."""
        return (
            f"The class that fares worst is “{self.worst_class}”: {self.worst_share:.0%} of it is "
            "auto-accepted under another name."
        ) * bool(self.worst_class)


def promise(project: Workspace, *, progress: Progress = silent) -> Promise:
    """The limit on wrong auto-accepted labels, what it rests on, and what the audits found."""
    state, db = current_state(project), project.db
    plan = state.record.round
    found = promise_of(state, decisions.last(db) - plan.decision)
    done = plan.kind == "done" and plan.scope is None and plan.entry
    stands = done and decisions.only_since(db, plan.entry, plan.decision)
    if stands and state.model and not found.accepting:
        return replace(found, sentence="Nothing is auto-accepted, and the rounds are over.")
    return found


def promise_of(state: LearningState, answered: int = 0) -> Promise:
    """`answered` is the number of answers since the round was planned."""
    record, plan, forecast = state.record, state.record.round, state.record.forecast
    left = max(plan.left - answered, 0) if plan.kind else None
    forecasts = [each for each in forecast.by_detector.values() if not record.refuted]
    by_audits, by_forecast = (
        [c for c in cs if c.accepted] for cs in (record.calibrations, forecasts)
    )
    usable = state.model or record.frozen_as
    if not (usable and (by_audits or by_forecast)):
        return Promise(_why_nothing(state, [*record.calibrations, *forecasts]), answers_left=left)
    goal, (audited, wrong) = (by_audits or by_forecast)[0].goal, record.audited
    scope = "" if by_audits else ", in images like the labelled ones"
    worst = forecast.worst if by_forecast and not by_audits and state.forecaster else None
    return Promise(
        f"{_claim(goal)}{scope}.",
        True,
        audited,
        wrong,
        error_interval(wrong, audited),
        *((state.taxonomy.name(worst[0]), worst[1]) if worst else ("", 0.0)),
        _methods(state, goal, bool(by_audits), bool(by_forecast) and record.forecast_labels),
        left,
    )


class Preview:
    """How many objects would need review under other limits. Slow to make, quick to ask."""

    def __init__(self, project: Workspace, *, progress: Progress = silent) -> None:
        self._study = Study(project, progress, everywhere=True)
        self._study.calibrate(everywhere=True)
        self._study.progress = silent

    def to_review(self, max_error: float) -> int:
        """The number that would be flagged, audits apart."""
        tables = self._study.under_limit(max_error)
        return sum(int((table.open & ~table.pending).sum()) for table in tables)


def _claim(goal: Goal) -> str:
    if not goal.max_error:
        return (
            f"On average, {1 - goal.level:.0%} of the label sets hold the right class, with no "
            "limit on wrong auto-accepted labels"
        )
    sure = goal.confidence and f"With {100 * goal.confidence:.3g}% confidence"
    limit = f"{100 * goal.max_error:.3g}%"
    return f"{sure or 'On average'}, at most {limit} of the auto-accepted labels are wrong"


def _why_nothing(state: LearningState, calibrations: list[Calibration]) -> str:
    record, blocked = state.record, {c for each in calibrations for c in each.blocked_by}
    if state.model is None:
        if record.model:
            return f"Model {record.model} no longer fits the classes. Retrain it."
        return "There is no model yet, so nothing is auto-accepted."
    if blocked:
        names = ", ".join(
            state.taxonomy.name(state.model.record.labels[c]) for c in sorted(blocked)
        )
        return f"Nothing is auto-accepted: too few labels of the protected {names}."
    if record.refuted:
        return f"The forecast has stopped: {record.refuted}. Go on reviewing, audits first."
    if record.calibrations and record.whole_samples:
        return "Suggestions only: the audits show too many errors so far. Go on reviewing."
    return "Suggestions only: labels are auto-accepted once audits are answered. Go on reviewing."


def _methods(state: LearningState, goal: Goal, by_audits: bool, by_forecast: bool) -> str:
    record, rule = state.record, _BY_SELECTION if goal.max_error else _BY_QUANTILES
    cut = [each for each in record.samples if each.calibration is not None]
    numbers = {
        "members": sum(len(unpack(each.members)) for each in cut),
        "audits": sum(round(each.inclusion * len(unpack(each.members))) for each in cut),
        "rule": _BY_TESTS if goal.confidence else rule,
        "spent": len(unpack(record.spent_audits)),
        "examples": sum(each.examples for each in record.forecast.by_detector.values()),
    }
    parts = (
        _AUDITED * by_audits,
        _SPENT * bool(by_audits and record.spent_audits),
        _FORECAST * by_forecast,
    )
    return " ".join(filter(None, parts)).format(**numbers)
