"""One look at the whole study: teach, audit, cut, and plan the next round."""

from functools import cached_property
from typing import Any

import numpy as np

from napari_mrhcp.conformal import acceptance
from napari_mrhcp.conformal.acceptance import Flag
from napari_mrhcp.conformal.calibration import Goal
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.instance import Basis
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.store import decisions, history, instances, records
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.workflow.learning import audits, forecasting, measuring, predicting, rounds
from napari_mrhcp.workflow.learning.classifying import joined_tables
from napari_mrhcp.workflow.learning.state import (
    AuditSample,
    Forecast,
    LearningState,
    Round,
    Version,
    among,
    current_state,
    pack,
    store_record,
    unpack,
)
from napari_mrhcp.workflow.learning.table import InstanceTable, Mask
from napari_mrhcp.workflow.learning.training import table_of, table_of_ids
from napari_mrhcp.workflow.review.variety import varied_sample
from napari_mrhcp.workflow.workspace import Workspace


class Study:
    """The project's instances, and a calibration record that is reworked until `save` stores it.

    `changes` to the project's settings are stored with it. Without `everywhere`, images that have
    neither answers nor audits are not read.
    """

    def __init__(
        self, project: Workspace, progress: Progress, everywhere: bool = False, **changes: Any
    ) -> None:
        self.project, self.progress, self.changes = project, progress, changes
        self.settings = project.settings.model_copy(update=changes)
        self.before = self.state = current_state(project)
        db, splits = project.db, audits.count_splits(self.state.taxonomy)
        marks = history.last_entry(db), decisions.last(db), instances.last_outline(db)
        self._marks = dict(zip(("entry", "decision", "outline"), marks, strict=True))
        known = {image.id for image in decisions.images_with_any(db)}
        known.update(*(unpack(sample.images).tolist() for sample in self.state.record.samples))
        images = [image for image in project.images() if everywhere or image.id in known]
        self.parts = list(measuring.read_parts(project, images))
        self.scope, self.failures = self.state.record.round.scope, list[str]()
        self.tables: list[InstanceTable] = []
        """With predictions, for the images that have undecided instances or audits."""
        self.labels = table_of(self.parts, self.state)
        """All instances, with no predictions."""
        plan = self.state.record.round
        passed = rounds.passed(plan, table_of_ids(project, self.state, plan.questions))
        if plan.kind != "audit":
            self._set(asked=pack(np.append(unpack(self.state.record.asked), passed)))
        self._set(samples=tuple(s for s in self.state.record.samples if s.splits == splits))
        self.round_is_over = len(passed) >= plan.size

    @property
    def goal(self) -> Goal:
        if self.state.model:
            return self.state.model.record.goal(self.settings, self.state.taxonomy)
        return Goal(**self.settings.model_dump(include={"max_error", "confidence", "coverage"}))

    @property
    def undecided(self) -> Mask:
        """Of `labels`: those in scope that nobody has answered."""
        return (
            rounds.in_scope(self.labels, self.scope) & ~self.labels.settled & ~self.labels.skipped
        )

    def release_asked(self) -> None:
        """Before retraining: what the rounds have passed leaves the samples, audits included."""
        asked = self.labels.stored["first_outline"][among(self.labels.ids, self.state.record.asked)]
        self._set(samples=audits.without(self.state.record.samples, asked), asked="")

    def use(self, model: Version | None = None, forecaster: Version | None = None) -> None:
        model = model or self.state.model or forecaster
        if forecaster:
            vars(self).pop("_calibration_set", None)
            self._set(forecaster=forecaster.number, forecast=Forecast(), refuted="")
        if model != self.state.model:
            self._forget_cuts()
        self.state = self.state._replace(
            model=model, forecaster=forecaster or self.state.forecaster
        )
        self._set(model=model and model.number)

    def calibrate(
        self, *, draw: bool = False, plan: bool = False, everywhere: bool = False
    ) -> None:
        """Choose thresholds from the audits and from other images, and `draw` audits that are due.

        With no option given, no image is classified that was not before.
        """
        goal, frozen = self.goal, self.state.record.frozen_as
        if goal.confidence and not frozen:
            valid = None, self.state.record.model
            self._set(samples=tuple(s for s in self.state.record.samples if s.fixed_model in valid))
        self._set(samples=audits.with_runs(self.labels))
        if not frozen:
            found = self._calibration_set, self.state, self._forecast_goal
            self._set(forecast=forecasting.forecast(self.project, *found))
        self._predict(everywhere or draw or plan)
        if (draw or plan) and self.state.model:
            self._draw(goal)
        if not frozen:
            self._forget_cuts()
            if (table := self.audited) and not self._is_pilot(goal):
                table.follow(self.state)
                samples, calibrations = audits.cut(table, goal)
                self._set(samples=samples, calibrations=calibrations)
        for table in self.tables:
            table.follow(self.state)
        counts = np.sum([[0, 0], *([m.sum() for m in audits.outcome(t)] for t in self.tables)], 0)
        self._set(audited=tuple(counts.tolist()), last_decision=self._marks["decision"])
        if plan and self.scope is None:
            used = any((table.basis == Basis.FORECAST).any() for table in self.tables)
            self._set(forecast_labels=used)
        if plan:
            self._set(round=self._next_round(goal).but(scope=self.scope, **self._marks))
        elif self.state.record.fingerprint != self.before.record.fingerprint:
            self._set(round=self.state.record.round.but(entry=0))  # a new plan is due

    @property
    def audited(self) -> InstanceTable | None:
        """The table of the images where labels rest on audits."""
        return next((t for t in self.tables if not self.state.by_forecast(t.images[0].id)), None)

    def under_limit(self, max_error: float) -> list[InstanceTable]:
        """The tables that another limit would give. Do not `save` after this."""
        self.settings = self.settings.model_copy(update={"max_error": max_error, "coverage": None})
        self.calibrate(everywhere=True)
        return self.tables

    def spend_audits_of_lost_classes(self) -> bool:
        """At the end of the study: whether audits show a class that the model must learn better."""
        table, record = self.audited, self.state.record
        if table is None or record.round.kind not in ("last", "done"):
            return False
        lost = audits.of_lost_classes(table, self.labels, self.goal.level)
        self._set(spent_audits=pack(np.append(unpack(record.spent_audits), lost)))
        return len(lost) > 0

    def save(self, *, insist: bool = False) -> bool:
        """Store the record. If another program was quicker, its record stays, unless `insist`."""
        db = self.project.db
        with db.transaction():
            now = current_state(self.project)
            if now.record.frozen_as != self.before.record.frozen_as:
                raise MrhcpError("The model was frozen or unfrozen meanwhile. Try again.")
            if now.number != self.before.number and not insist:
                return False
            records.update_settings(db, **self.changes)
            store_record(self.project, self.state.record)
        if self.state[3:] != self.before[3:]:
            models = *self.state[3:], *self.before[3:]
            predicting.forget_all_but(self.project, [model for model in models if model])
        return True

    def _forget_cuts(self) -> None:
        samples = tuple(each.but(calibration=None) for each in self.state.record.samples)
        self.state = self.state.but(samples=samples, calibrations=())

    def _set(self, **changes: Any) -> None:
        old, self.state = self.state.record, self.state.but(**changes)
        new = self.state.record
        if (new.samples, new.spent_audits) != (old.samples, old.spent_audits):
            self.labels.follow(self.state)

    @property
    def _forecast_goal(self) -> Goal:
        model = self.state.forecaster
        return model.record.goal(self.settings, self.state.taxonomy) if model else self.goal

    @cached_property
    def _calibration_set(self) -> InstanceTable | None:
        if self.state.forecaster is None:
            return None
        return forecasting.calibration_set(self.project, self.state, self.progress, all_probes=True)

    def _predict(self, everywhere: bool) -> None:
        """Make `tables`, and settle in which images the forecast stands."""
        labels, record, goal = self.labels, self.state.record, self.goal
        image = labels.stored["image"]
        active = labels.sample >= 0
        active |= self.undecided & (everywhere or among(image, record.study_images))
        parts = [self.parts[place] for place in np.unique(labels.place[active])]
        if record.frozen_as:
            self.tables = self._tables(self.state, parts)
            return
        enough = labels.in_run.sum() * goal.level >= acceptance.ERRORS_TO_REPLACE_A_FORECAST
        replaced = np.isin(labels.sample, record.whole_samples) & bool(enough and goal.max_error)
        audited = set(np.unique(image[replaced]).tolist())
        self.tables = []
        if record.forecast.by_detector and not (record.refuted and audited):
            self.tables = self._by_forecast([p for p in parts if p[0].id not in audited], goal)
        stands = [image.id for table in self.tables for image in table.images]
        study = np.setdiff1d([image.id for image, _ in parts], stands).astype(np.int64)
        self._set(study_images=pack(study))
        inside = set(study.tolist())
        self.tables += self._tables(self.state, [p for p in parts if p[0].id in inside])

    def _by_forecast(self, parts: list[measuring.Part], goal: Goal) -> list[InstanceTable]:
        """The table of those images that the forecast covers, unless their audits refute it."""
        self._set(refuted="")
        for table in self._tables(self.state.but(study_images=""), parts):
            covered = ~np.isin(table.flags, [Flag.UNCALIBRATED, Flag.UNFAMILIAR_IMAGE])
            checked, wrong = (int(each.sum()) for each in audits.outcome(table))
            if goal.max_error and acceptance.error_interval(wrong, checked)[0] > goal.level:
                self._set(refuted=f"{wrong} of its {checked} audits were wrong")
            elif covered.any():
                return [table.of_images(np.unique(table.stored["image"][covered]))]
        return []

    def _tables(self, state: LearningState, parts: list[measuring.Part]) -> list[InstanceTable]:
        return joined_tables(self.project, state, parts, self.failures, self.progress)

    def _is_pilot(self, goal: Goal) -> bool:
        """Under a stated confidence, the first audits only tell when to stop teaching."""
        return bool(goal.confidence) and not any(s.fixed_model for s in self.state.record.samples)

    def _draw(self, goal: Goal) -> None:
        assert self.state.model
        model, table = self.state.model, self.audited
        pilot = bool(table) and self._is_pilot(goal)
        teaching = table and model.record.learns_in_rounds and not self.state.record.frozen_as
        if pilot and table:
            table.follow(self.state)
            wrong = table.columns_of(table.given) != table.probabilities.argmax(axis=1)
            judged = table.in_run.any() and not table.pending.any()
            if not teaching or (judged and wrong[table.in_run].mean() <= goal.level):
                self._set(samples=(), spent_audits="")
                pilot = False
        labels, record = self.labels, self.state.record
        readable = [image.id for each in self.tables for image in each.images]
        scope = rounds.in_scope(labels, self.scope) & np.isin(labels.stored["image"], readable)
        new = self.undecided & scope & (labels.sample < 0)
        pooled = np.isin(labels.sample, record.whole_samples) | (scope & (labels.sample >= 0))
        size = int((new | pooled).sum())
        wanted = acceptance.audits_needed(size, goal.level, goal.confidence)
        wanted //= acceptance.AUDITS_PER_PILOT_AUDIT if pilot else 1
        rate = wanted / max(size, 1)
        if table is None:
            rate = min(rate, acceptance.FORECAST_AUDIT_RATE)
        elif rate == 1 or (teaching and not record.draws and model.record.examples < wanted):
            return  # all will be asked anyway, or the model is too young to be worth judging
        sample = AuditSample(members="", images="", salt=record.draws + 1).but(
            fixed_model=model.number if goal.confidence and not pilot else None,
            splits=audits.count_splits(self.state.taxonomy),
        )
        samples = audits.draw(labels, new, scope, self.settings.audit_rate or rate, sample)
        self._set(samples=samples, draws=max([record.draws, *(each.salt for each in samples)]))
        self._set(samples=audits.with_runs(self.labels))

    @property
    def _round_size(self) -> int:
        reason = self.labels.stored["reason"]
        answers = (
            self.labels.trains & (reason != Reason.IMPORTED) & (reason != Reason.IMPORTED_PICKED)
        )
        return rounds.round_size(int(answers.sum()), int(self.undecided.sum()))

    def _next_round(self, goal: Goal) -> Round:
        last, undecided = self.before.record.round, self.undecided
        if last.kind == "varied" and not self.round_is_over and self.scope == last.scope:
            return last
        left, waiting = int(undecided.sum()), rounds.audit_round(self.labels, undecided)
        if self.state.model is None and not waiting.size and not self.tables:
            ids = tuple(varied_sample(self.project, self.labels, undecided))
            return Round(questions=ids, size=len(ids), kind="varied" if ids else "done", left=left)
        plan = rounds.teaching_round(self.tables, self.scope, self._round_size)
        uncut = waiting.size or not self.state.record.calibrations
        if (table := self.audited) and uncut and plan.kind == "teach":
            unsure = rounds.expected_flagged(table, table.open & ~table.skipped, goal.level)
            needed = (
                0 if waiting.size else acceptance.audits_needed(left, goal.level, goal.confidence)
            )
            plan = plan.but(left=min(needed + plan.size + unsure // 3, left))
        return waiting.but(left=min(waiting.size + plan.left, left)) if waiting.size else plan
