"""Training, the model's versions, and the settings that few need."""

from collections.abc import Callable
from typing import Any

from magicgui.widgets import CheckBox, SpinBox
from qtpy.QtWidgets import QCheckBox, QComboBox, QFileDialog, QWidget
from superqt import QCollapsible

from napari_mrhcp import Project
from napari_mrhcp.core.words import counted
from napari_mrhcp.options import DEFAULT_MAX_ERROR, MAX_BINS, METHODS
from napari_mrhcp.ui.learner import Learner
from napari_mrhcp.ui.parameters import choice, form
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.steps import open_tool
from napari_mrhcp.ui.widgets import Button, Panel, column, row, text, tip

_COVERAGES = {f"{percent}%": percent / 100 for percent in range(99, 49, -1)}
_FILES = "Models (*.zip);;All files (*)"


class ModelPanel(Panel):
    """The Model tab."""

    def __init__(self, session: Session, learner: Learner) -> None:
        super().__init__(session)
        self._learner = learner
        self._unfit: set[int] = set()
        self._in_use: int | None = None
        self._advanced = advanced = _Advanced(session)
        self.news = text(role="hint")
        self.retrain = Button("Retrain", self._train, "Train a new model on all the labels")
        self.recalibrate = Button("Recalibrate", self._calibrate, "Choose new thresholds")
        self.versions = QComboBox(placeholderText="No model yet")
        self.versions.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.versions.activated.connect(self._enable)
        self.use = Button("Use", self._use, "Go back to this model, calibrated on today's labels")
        self.frozen = QCheckBox("Freeze, so that the counts stay put")
        self.frozen.clicked.connect(self._freeze)
        self._give = Button("Save model…", self._export, "One file for a colleague's project")
        self._take = Button("Load model…", self._import, "Use a colleague's model")
        results = Button(
            "Results…", lambda: open_tool(session, "results"), "And how far each class is trusted"
        )
        more = QCollapsible("Advanced")
        more.layout().setContentsMargins(0, 0, 0, 0)
        more.addWidget(advanced)
        chooser = row(self.versions, self.use)
        chooser.setStretch(0, 1)
        self.setLayout(
            column(
                text("The model learns from your answers by itself. To do it now:"),
                row(self.retrain, self.recalibrate),
                self.news,
                text("Versions", "title"),
                chooser,
                self.frozen,
                row(results, self._give, self._take),
                more,
                None,
            )
        )
        learner.changed.connect(self._enable)
        session.jobs.changed.connect(self._enable)

    def fill(self, project: Project) -> None:
        models = self.session.snapshot.models
        self.versions.clear()
        for model in reversed(models):
            words = f"Model {model.number}: {counted(model.labels, 'label')}, {model.recipe}"
            self.versions.addItem(words + (", in use" if model.in_use else ""), model.number)
        self._unfit = {model.number for model in models if not model.fits}
        self._in_use = next((model.number for model in models if model.in_use), None)
        self.versions.setCurrentIndex(self.versions.findData(self._in_use))
        self.frozen.setChecked(self.session.snapshot.settings.frozen)
        self._advanced.fill()
        self._enable()

    def _enable(self) -> None:
        if not (self.isVisible() and self.session.project):
            return
        held, chosen = self.session.cannot_learn, self.versions.currentData()
        unusable = self._lacking(self._in_use)
        self.news.setText("Retraining…" if self._learner.training else self._learner.news)
        self.retrain.block(held)
        self._take.block(held)
        self.recalibrate.block(unusable or held)
        self.use.block(
            self._lacking(chosen) or ("It is in use." if chosen == self._in_use else held)
        )
        self._give.block(unusable)
        self.frozen.setEnabled(not self.session.busy and (not unusable or self.frozen.isChecked()))
        self.frozen.setToolTip(tip(unusable or "Then only your own decisions change the counts."))

    def _lacking(self, number: int | None) -> str:
        if number in self._unfit:
            return f"Model {number} no longer fits the classes. Retrain."
        return "" if number else "There is no model yet."

    def _run(self, title: str, verb: Callable[..., Any], *args: Any, **options: Any) -> None:
        project = self.session.project
        self.session.run(title, lambda progress: verb(project, *args, **options, progress=progress))

    def _train(self) -> None:
        self._run("Training", Project.train, **self._advanced.training.asdict())

    def _calibrate(self) -> None:
        self._run("Recalibrating", Project.calibrate, **self._advanced.calibration_options())

    def _use(self) -> None:
        self._run("Recalibrating", Project.use_model, self.versions.currentData())

    def _freeze(self, frozen: bool) -> None:
        self._run("Freezing" if frozen else "Unfreezing", Project.freeze, frozen)

    def _export(self) -> None:
        project = self.session.project
        path, _ = QFileDialog.getSaveFileName(self, "Save the model", "model.zip", _FILES)
        if project and path:
            self.session.run("Saving", lambda _: project.export_model(path) or f"Saved {path}.")

    def _import(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Load a model", "", _FILES)[0]:
            self._run("Loading the model", Project.import_model, path)


class _Advanced(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._read: object = None
        self._sent: int | None = None
        self.training = form(
            recipe=choice("Recipe", {"default": "default", "reference": "reference"}),
            embeddings=CheckBox(value=True, text="Use a pretrained network"),
            thorough=CheckBox(text="Thorough: fine-tune it (slow)"),
        )
        self.calibration = form(
            method=choice("Method", {name: name for name in METHODS}),
            bins=SpinBox(max=MAX_BINS, label="Intensity bins"),
            coverage=choice("Coverage", {"not used": None} | _COVERAGES),
        )
        purpose = "Promise that sets hold the right class, in place of a limit"
        self.calibration.coverage.tooltip = purpose
        self.audits = SpinBox(min=0, max=100, step=1, label="Audits (%)")
        self.audits.native.setSpecialValueText("as the limit needs")
        self.audits.native.editingFinished.connect(self._set_audit_rate)
        self._parameters = text(role="hint")
        self.setLayout(
            column(
                *(text("For the next Retrain", "title"), self.training.native),
                *(text("For the next Recalibrate", "title"), self.calibration.native),
                *(text("In force", "title"), form(audits=self.audits).native, self._parameters),
            )
        )

    def fill(self) -> None:
        settings, in_use = self._session.snapshot.settings, self._session.snapshot.in_use
        spec = in_use.recipe, in_use.embeddings
        if self._read != (settings, spec):  # or a round of learning would undo a person's choices
            self._read = settings, spec
            coverage = _COVERAGES.get(f"{settings.coverage or 0:.0%}")
            self.training.update(recipe=in_use.recipe, embeddings=in_use.embeddings)
            self.calibration.update(method=settings.method, bins=settings.bins, coverage=coverage)
            self.audits.value = round(100 * (settings.audit_rate or 0))
        self._parameters.setText(in_use.parameters)

    def calibration_options(self) -> dict[str, Any]:
        options = self.calibration.asdict()
        back_to_a_limit = self._session.snapshot.settings.coverage and not options["coverage"]
        return options | ({"max_error": DEFAULT_MAX_ERROR} if back_to_a_limit else {})

    def _set_audit_rate(self) -> None:
        session, project, percent = self._session, self._session.project, self.audits.value
        known = round(100 * (session.snapshot.settings.audit_rate or 0))
        # Enter and then leaving the field both end the editing.
        if project and percent != known and not (session.busy and percent == self._sent):
            self._sent = percent
            session.run("Recalibrating", lambda _: project.set_audit_rate(percent / 100))
