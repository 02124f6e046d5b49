"""Setting up all of a study's images in one window: scale bars, names, and one editable table."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import QEvent, Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QComboBox, QFileDialog, QLabel, QLineEdit, QWidget

from napari_mrhcp import MrhcpError, NamesRead, ScaleBarGroup, ScaleBars
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.words import counted, listed
from napari_mrhcp.ui.activity import Activity
from napari_mrhcp.ui.crops import picture
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.steps import open_tool, remember
from napari_mrhcp.ui.tools.forms import Window, history_buttons
from napari_mrhcp.ui.tools.study_table import StudyTable
from napari_mrhcp.ui.widgets import Button, column, row, scrolling, text, tip

_JOB, _PREVIEW, _SUGGESTION = "scale bars", "names", "name pattern"
_BAR_SIZE = 240, 34
_MOST_BARS, _BARS_IN_VIEW = 40, 3
_PATTERNS = (
    "{condition}{subject}*",
    "{condition}_{subject}_*",
    "{subject}_{condition}_*",
    "{condition}/{subject}_*",
    "{condition}/{subject}/*",
)
_PATTERN_HELP = "{subject} and {condition} mark those parts of a name, * is anything, / a folder."


class StudyWindow(Window):
    """Every change is saved at once, as one undoable step."""

    def __init__(self, session: Session) -> None:
        super().__init__(session, "The study's images", 900, 520)
        self._scanned: set[int] = set()
        self.lengths: list[QLineEdit] = []
        self._bars = scrolling(QWidget())
        self._bars.hide()
        self.bars_note = text(role="hint")
        self.pattern = QComboBox(editable=True, toolTip=tip(_PATTERN_HELP))
        self.pattern.addItems(_PATTERNS)
        self._suggesting = True
        self.pattern.currentTextChanged.connect(self._pattern_changed)
        self.pattern_note = text(role="hint")
        self._apply = Button("Use these names", self._use_pattern)
        self.table = StudyTable(session)
        again = Button("Look again", partial(self._scan, again=True), "Look in all the images")
        measure = Button(
            "Measure by hand…",
            lambda: open_tool(session, "image_settings"),
            "For the image on screen. Double-click a name below to show it.",
        )
        sheet = Button("From a sheet…", self._use_sheet, "A table of image, subject and condition")
        done = Button("Done", self._done)
        done.setObjectName("primary")
        scale, names = row(self.bars_note, again, measure), row(self.pattern, self._apply, sheet)
        last = row(self.message, *history_buttons(session.edits.revert), done)
        for stretching in scale, names, last:
            stretching.setStretch(0, 1)
        self.fill(
            text("Scale", "title"),
            self._bars,
            scale,
            text("Subject and condition, from the file names", "title"),
            names,
            self.pattern_note,
            self.table,
            Activity(session),
            last,
        )
        self.layout().setStretchFactor(self.table, 1)
        session.project_updated.connect(self._scan)

    def showEvent(self, event: QEvent) -> None:
        super().showEvent(event)
        self._suggest_pattern()
        self._scan()

    def _scan(self, again: bool = False) -> None:
        """Look for bars in the new images that lack a scale, or that nobody has worked on."""
        project, session = self.project, self.session
        if not self.isVisible() or session.jobs.running(_JOB):
            return
        self._preview()
        fresh, images = {image.id for image in session.snapshot.unsearched}, session.snapshot.images
        wanted = [i for i in images if again or i.id in fresh or not i.pixel_size_um]
        if not again and self._scanned >= {image.id for image in wanted}:
            return
        self._scanned |= {image.id for image in wanted}

        def work(progress: Progress) -> ScaleBars:
            return project.find_scale_bars(wanted, progress=progress)

        session.jobs.start(_JOB, work, partial(self._ask, again), title="Looking for scale bars")

    def _ask(self, everything: bool, found: ScaleBars) -> None:
        """A field for each distinct bar. An image that has its own pixel size keeps it."""
        groups = [
            group._replace(images=[i for i in group.images if everything or not i.pixel_size_um])
            for group in found.groups
        ]
        groups = sorted((g for g in groups if g.images), key=lambda group: -len(group.images))
        self.lengths = []
        content = QWidget()
        content.setLayout(column(*map(self._row, groups[:_MOST_BARS]), None))
        self._bars.setWidget(content)
        self._bars.setFixedHeight(min(len(groups), _BARS_IN_VIEW) * (_BAR_SIZE[1] + 4))
        self._bars.setVisible(bool(groups))
        lacking = [image.name for image in found.without if not image.pixel_size_um]
        notes = ["Type what each bar says, with its unit."] * bool(groups)
        if lacking:
            notes.append(f"No bar was found in {listed(lacking, 2)}: measure it, or type below.")
        self.bars_note.setText(" ".join([*notes, *found.failures[:1]]) or "All have a pixel size.")
        if self.lengths:
            self.lengths[0].setFocus()
        self.session.update(keep_rules=True)

    def _row(self, group: ScaleBarGroup) -> Any:
        shown, length = QLabel(), QLineEdit(placeholderText="such as 2 µm", maximumWidth=110)
        shown.setFixedSize(*_BAR_SIZE)
        shown.setStyleSheet("padding: 0; margin: 0")
        smooth = Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
        shown.setPixmap(QPixmap.fromImage(picture(group.picture).scaled(*_BAR_SIZE, *smooth)))
        length.editingFinished.connect(partial(self._set_length, group, length))
        self.lengths.append(length)
        names = listed([image.name for image in group.images], 2)
        about = text(
            f"{group.bar.length:.0f} pixels, in {counted(len(group.images), 'image')}: {names}"
        )
        line = row(shown, length, about)
        line.setStretch(2, 1)
        return line

    def _set_length(self, group: ScaleBarGroup, length: QLineEdit) -> None:
        if length.isModified() and length.text().strip():
            length.setModified(False)
            self._save(partial(self.project.set_scale_bar, group, length.text()))

    def _pattern_changed(self) -> None:
        self._suggesting = False
        self._preview()

    def _suggest_pattern(self) -> None:
        """Offer the pattern that fits the most names, with the fewest conditions above one."""
        project = self.project

        def fit(pattern: str) -> tuple[int, int]:
            values = [own for _, own in project.read_names(pattern, preview=True).values]
            conditions = len({own["condition"] for own in values})
            return len(values), -conditions if conditions > 1 else -len(values) - 1

        def offer(pattern: str) -> None:
            if self._suggesting:
                self.pattern.setCurrentText(pattern)

        self.session.jobs.briefly(_SUGGESTION, partial(max, _PATTERNS, key=fit), offer)

    def _preview(self) -> None:
        def show(found: NamesRead) -> None:
            self.pattern_note.setText(f"This gives {found}" if found.values else _PATTERN_HELP)
            self._apply.block("" if found.values else "No name fits this pattern.")

        def failed(error: MrhcpError) -> None:
            self.pattern_note.setText(str(error))
            self._apply.block(str(error))

        work = partial(self.project.read_names, self.pattern.currentText(), preview=True)
        self.session.jobs.briefly(_PREVIEW, work, show, failed=failed)

    def _use_pattern(self) -> None:
        self._save(partial(self.project.read_names, self.pattern.currentText()), "Set ")

    def _save(self, work: Callable[[], object], lead: str = "") -> None:
        def done(outcome: object) -> None:
            self.session.say(f"{lead}{outcome}")
            self.session.update(keep_rules=True)

        self.session.edits.save(work, done)

    def _use_sheet(self) -> None:
        def work(progress: Progress) -> str:
            imported = self.project.import_(path, format="samples", progress=progress)
            return " ".join(imported.lines()[1 + len(imported.files) :])

        if path := QFileDialog.getOpenFileName(self, "A sample sheet")[0]:
            self.session.run("Reading the sheet", work)

    def _done(self) -> None:
        self.setFocus()  # which saves a field that is being typed in
        self.close()
        remember(self.session, set_up=True)
