"""What the project promises of its auto-accepted labels, and what the audits found."""

from dataclasses import dataclass

from napari_mrhcp.conformal.calibration import Calibration
from napari_mrhcp.conformal.intervals import rate_interval
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.workflow.learning import classifying, scoring
from napari_mrhcp.workflow.learning.calibrating import shortfall
from napari_mrhcp.workflow.learning.evidence import audited, gather
from napari_mrhcp.workflow.learning.population import Population
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.learning.thresholds import goal_of, propose
from napari_mrhcp.workflow.learning.versions import (
    Calibrated,
    calibrated,
    model_version,
    usable_model,
)
from napari_mrhcp.workflow.workspace import Workspace

CONDITIONS = (
    "This is a long-run average over images like those that were labelled, not a limit for each "
    "image or class. Cross-fitting and the choice of thresholds make it approximate."
)
_PREVIEW_IMAGES = 120
_PREVIEW_INSTANCES = 20_000


@dataclass(frozen=True)
class Promise:
    sentence: str
    accepting: bool = False
    audited: int = 0
    """The audits that stood auto-accepted when they were answered."""
    wrong: int = 0
    interval: tuple[float, float] = (0.0, 1.0)
    """95%, by subject or image, for the share of auto-accepted labels that are wrong."""
    worst_class: str = ""
    worst_share: float = 0.0
    """The share of that class's fair labels that would be auto-accepted under another name."""

    @property
    def measured(self) -> str:
        if not self.audited:
            return "No audit has checked an auto-accepted label yet."
        low, high = self.interval
        return (
            f"Audits found {self.wrong:,} of {self.audited:,} wrong: "
            f"{self.wrong / self.audited:.1%} (95% interval {low:.1%} to {high:.1%})."
        )

    @property
    def worst(self) -> str:
        if not self.worst_class:
            return ""
        return (
            f"The class that fares worst is “{self.worst_class}”: {self.worst_share:.0%} of it is "
            "auto-accepted under another name."
        )


def promise(project: Workspace, *, progress: Progress = silent) -> Promise:
    current, taxonomy = calibrated(project), project.taxonomy
    if current is None:
        if model := model_version(project):
            return Promise(f"Model {model.number} no longer fits the classes. Retrain it.")
        return Promise("There is no model yet, so nothing is auto-accepted.")
    wrong, checked = audited(project, current.model.record.by_regions, progress)
    record = current.record
    return Promise(
        _sentence(current, taxonomy),
        bool(record.main.share) and not record.guard.halted,
        int(checked.sum()),
        int(wrong.sum()),
        rate_interval(wrong, checked) if checked.any() else (0.0, 1.0),
        *((taxonomy.name(record.worst[0]), record.worst[1]) if record.worst else ("", 0.0)),
    )


class Preview:
    """How many objects would need review under other limits. Slow to make, quick to ask."""

    def __init__(self, project: Workspace, *, progress: Progress = silent) -> None:
        self._project, self._rules = project, classifying.rules(project)
        self._model = usable_model(project)
        self._evidence = gather(project, self._model, progress)
        unseen = sorted(project.images(), key=lambda image: image.digest)
        populations: list[Population] = []
        lost = project.missing(unseen[-_PREVIEW_IMAGES:])
        unseen = [image for image in unseen if image.id not in lost]
        total, size = len(unseen), 0
        while unseen and len(populations) < _PREVIEW_IMAGES and size < _PREVIEW_INSTANCES:
            population = Population.of(project, unseen.pop())
            if not InstanceTable(population, None, self._rules).settled.all():
                populations.append(population)
                size += len(population)
        self.exact = not unseen
        """False where the answers are scaled up from a sample of the images."""
        self._scale = total / max(1, total - len(unseen))
        results = scoring.scored(project, self._model, populations, progress)
        self._scored = list(zip(populations, results, strict=True))

    def to_review(self, max_error: float) -> int:
        """The number that would be flagged, audits apart."""
        current = self._rules.calibrated
        assert current
        asked = self._project.settings.model_copy(update={"max_error": max_error, "coverage": None})
        goal = goal_of(asked, self._model.record, self._rules.taxonomy)
        record = propose(self._project, self._model, self._evidence, goal, current.record.guard)
        rules = self._rules._replace(calibrated=current._replace(record=record))
        tables = (InstanceTable(*pair, rules) for pair in self._scored)
        flagged = sum((table.open & ~table.pending).sum() for table in tables)
        return round(flagged * self._scale)


def _sentence(current: Calibrated, taxonomy: Taxonomy) -> str:
    main, labels = current.record.main, current.model.record.labels
    if halted := current.record.guard.halted:
        return (
            f"Auto-acceptance has stopped: {halted}. It resumes when audits meet the limit again."
        )
    if not main.share and main.blocked_by:
        names = ", ".join(taxonomy.name(labels[column]) for column in main.blocked_by)
        return f"Nothing is auto-accepted: too few labels of the protected {names}."
    if not main.share:
        return f"Suggestions only. Nothing is auto-accepted: {shortfall(main)}."
    scope = ", in the images labelled so far only" if current.model.record.by_regions else ""
    return f"{_claim(main)}{scope}."


def _claim(main: Calibration) -> str:
    if main.goal.max_error:
        limit = f"{100 * main.goal.max_error:.3g}%"
        return f"On average, at most {limit} of the auto-accepted labels are wrong"
    return (
        f"On average, {1 - main.alpha:.0%} of the label sets hold the right class, with no limit "
        "on wrong auto-accepted labels"
    )
