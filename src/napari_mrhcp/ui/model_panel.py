"""Training, the model's versions, and the settings that few need."""

from collections.abc import Callable
from typing import Any

from qtpy.QtWidgets import QCheckBox, QComboBox, QFileDialog, QFormLayout, QSpinBox, QWidget
from superqt import QCollapsible

from napari_mrhcp import Project
from napari_mrhcp.core.words import counted
from napari_mrhcp.options import DEFAULT_MAX_ERROR, MAX_BINS, METHODS
from napari_mrhcp.ui.learner import Learner
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.steps import open_tool
from napari_mrhcp.ui.widgets import Button, Panel, column, row, text, tip

_FILES = "Models (*.zip);;All files (*)"


class ModelPanel(Panel):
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
        evidence = Button(
            "Evidence…", lambda: open_tool(session, "evidence"), "How far each class is trusted"
        )
        more = QCollapsible("Advanced")
        more.layout().setContentsMargins(0, 0, 0, 0)
        more.addWidget(advanced)
        choice = row(self.versions, self.use)
        choice.setStretch(0, 1)
        self.setLayout(
            column(
                text("The model learns from your answers by itself. To do it now:"),
                row(self.retrain, self.recalibrate),
                self.news,
                text("Versions", "title"),
                choice,
                self.frozen,
                row(evidence, self._give, self._take),
                more,
                None,
            )
        )
        learner.changed.connect(self._enable)
        session.jobs.changed.connect(self._enable)

    def fill(self, project: Project) -> None:
        models = project.models()
        self.versions.clear()
        for model in reversed(models):
            words = f"Model {model.number}: {counted(model.labels, 'label')}, {model.recipe}"
            self.versions.addItem(words + (", in use" if model.in_use else ""), model.number)
        self._unfit = {model.number for model in models if not model.fits}
        self._in_use = next((model.number for model in models if model.in_use), None)
        self.versions.setCurrentIndex(self.versions.findData(self._in_use))
        self.frozen.setChecked(project.settings.frozen)
        self._advanced.fill(project)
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
        self.frozen.setEnabled(not unusable or self.frozen.isChecked())
        self.frozen.setToolTip(tip(unusable or "Then only your own decisions change the counts."))

    def _lacking(self, number: int | None) -> str:
        if number in self._unfit:
            return f"Model {number} no longer fits the classes. Retrain."
        return "" if number else "There is no model yet."

    def _run(self, title: str, verb: Callable[..., Any], *args: Any, **options: Any) -> None:
        project = self.session.project
        self.session.run(title, lambda progress: verb(project, *args, **options, progress=progress))

    def _train(self) -> None:
        self._run("Training", Project.train, **self._advanced.training())

    def _calibrate(self) -> None:
        self._run("Recalibrating", Project.calibrate, **self._advanced.calibration())

    def _use(self) -> None:
        self._run("Recalibrating", Project.use_model, self.versions.currentData())

    def _freeze(self, frozen: bool) -> None:
        assert self.session.project
        with self.session.reporting():
            self.session.project.freeze(frozen)
        self.session.update()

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
        self._recipe, self._method = QComboBox(), QComboBox()
        self._recipe.addItems(["default", "reference"])
        self._method.addItems(METHODS)
        self._embeddings = QCheckBox("Use a pretrained network", checked=True)
        self._thorough = QCheckBox("Thorough: fine-tune it (slow)")
        self._bins = QSpinBox(maximum=MAX_BINS, specialValueText="none")
        self._coverage = QSpinBox(minimum=49, maximum=99, suffix="%", specialValueText="not used")
        self._coverage.setToolTip("Promise that sets hold the right class, in place of a limit")
        self._audits = QSpinBox(minimum=1, maximum=100, suffix="%", keyboardTracking=False)
        self._audits.editingFinished.connect(self._set_audit_rate)
        self._parameters = text(role="hint")
        form = QFormLayout(self, verticalSpacing=3)
        form.setContentsMargins(0, 0, 0, 0)
        form.addRow(text("For the next Retrain", "title"))
        form.addRow("Recipe", self._recipe)
        form.addRow(self._embeddings)
        form.addRow(self._thorough)
        form.addRow(text("For the next Recalibrate", "title"))
        form.addRow("Method", self._method)
        form.addRow("Intensity bins", self._bins)
        form.addRow("Coverage", self._coverage)
        form.addRow(text("In force", "title"))
        form.addRow("Audits", self._audits)
        form.addRow(self._parameters)

    def fill(self, project: Project) -> None:
        settings, in_use = project.settings, project.in_use()
        spec = in_use.recipe, in_use.embeddings
        if self._read != (settings, spec):  # or a round of learning would undo a person's choices
            self._read = settings, spec
            self._recipe.setCurrentText(in_use.recipe)
            self._embeddings.setChecked(in_use.embeddings)
            self._method.setCurrentText(settings.method)
            self._bins.setValue(settings.bins)
            self._coverage.setValue(round(100 * (settings.coverage or 0)))
            self._audits.setValue(round(100 * settings.audit_rate))
        self._parameters.setText(in_use.parameters)

    def training(self) -> dict[str, Any]:
        return {
            "recipe": self._recipe.currentText(),
            "embeddings": self._embeddings.isChecked(),
            "thorough": self._thorough.isChecked(),
        }

    def calibration(self) -> dict[str, Any]:
        assert self._session.project
        options = {"method": self._method.currentText(), "bins": self._bins.value()}
        if self._coverage.value() > self._coverage.minimum():
            return options | {"coverage": self._coverage.value() / 100}
        return options | (
            {"max_error": DEFAULT_MAX_ERROR} if self._session.project.settings.coverage else {}
        )

    def _set_audit_rate(self) -> None:
        project = self._session.project
        if project and self._audits.value() != round(100 * project.settings.audit_rate):
            with self._session.reporting():
                project.set_audit_rate(self._audits.value() / 100)
                self._session.update()
