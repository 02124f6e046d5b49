"""The review card: one instance, what the model makes of it, and the answers."""

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QGridLayout, QLabel, QWidget

from napari_mrhcp import Basis, Flag, InstanceTable
from napari_mrhcp.core.instance import Outline, Status
from napari_mrhcp.core.lengths import length_in_words
from napari_mrhcp.core.palette import label_colors
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.taxonomy import CANNOT_TELL, NOT_OBJECT, SKIPPED, Taxonomy
from napari_mrhcp.display import FLAG
from napari_mrhcp.ui.choices import LOW, TALL, TWO_LINES, Choice, ClassFinder
from napari_mrhcp.ui.crops import crop, draw_scale_bar, extent_of, span_of
from napari_mrhcp.ui.examples import ClassExamples
from napari_mrhcp.ui.keys import POOR_OUTLINE_KEY, label_keys
from napari_mrhcp.ui.reviewer import Reviewer
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.slices import SlicePager
from napari_mrhcp.ui.widgets import Button, column, row, scrolling, soon, text

_UNUSUAL = "unusual_features"
_CROP = 140
_MOST_CANDIDATES = 5
_GRID_HEIGHT = 260
_WORTH_SHOWING = 0.05
_EMPTY = "Click any outlined object in the image to see its card."
_GROUNDS = {
    Basis.AUDITED: "Audited: it rests on a random sample of this study's objects.",
    Basis.FORECAST: "Forecast: it rests on labels in other images.",
}
_WHY_FLAGGED = {
    Flag.UNCALIBRATED: "No audits cover it yet.",
    Flag.AMBIGUOUS: "Not sure enough to accept.",
    Flag.EMPTY_SET: "It is like no class.",
    Flag.RARE_CLASS: "Its class has too few labels to accept any.",
    Flag.UNFAMILIAR_IMAGE: "This image is unlike the labelled ones.",
    Flag.SKIPPED: "It was skipped.",
}


class ReviewCard(QWidget):
    """The Review tab, which shows the selected object."""

    def __init__(self, session: Session, reviewer: Reviewer) -> None:
        super().__init__()
        self._session, self._reviewer = session, reviewer
        self._examples = ClassExamples(session)
        self._taxonomy: Taxonomy | None = None
        self._offers: dict[int, tuple[int, str, str, str, str]] = {}
        self._suggestion: int | None = None
        self._subject: object = None
        self._odds: dict[int, float] = {}
        self._outlined = True
        self._columns = 0

        self.picture = QLabel(objectName="crop")
        self.picture.setFixedSize(_CROP, _CROP)
        self.pager = SlicePager(session, self.picture)
        self.pager.changed.connect(self._show)
        self.title, self.reason, self.unusual = text(role="title"), text(), text()
        self.size_label = text()
        self.candidates = [Choice(reviewer.answer, TALL) for _ in range(_MOST_CANDIDATES)]
        self.classes: list[Choice] = []
        self._grid = QGridLayout(spacing=2)
        self._verdicts = {label: Choice(reviewer.answer) for label in (NOT_OBJECT, CANNOT_TELL)}
        self.finder = ClassFinder()
        self.finder.chosen.connect(reviewer.answer)
        self._back = Button("Back  B", reviewer.back, "See the last object again")
        self._skip = Button("Skip  S", lambda: reviewer.answer(SKIPPED), "Leave it for later")
        undo = Button(
            "Undo  Z", lambda: reviewer.revert("undo"), "Take back the last step. Ctrl+Y redoes it."
        )

        self._poor = Button(
            f"Poor outline  {POOR_OUTLINE_KEY}",
            self.poor,
            "The first suggestion is right, but the outline is poor. It is counted, not measured.",
        )

        self._keys = text(role="hint")
        words = QWidget(maximumHeight=_CROP)
        words.setLayout(
            column(self.title, self.size_label, self.reason, self.unusual, None, self._keys)
        )
        words.layout().setSpacing(2)
        self._others = text("All classes", "hint")
        answers = QWidget()
        answers.setLayout(column(*self.candidates, self._others, self._grid, None))
        answers.layout().setSpacing(2)
        self._body = QWidget()
        self._body.setLayout(
            column(
                row(self.picture, words),
                scrolling(answers),
                row(self.finder, self._poor),
                row(*self._verdicts.values()),
            )
        )
        self._empty = text(role="hint")
        self._empty.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setLayout(column(self._empty, self._body, row(self._back, self._skip, undo)))
        self.layout().setStretch(0, 1)
        session.selection_changed.connect(self._show)
        self._later = soon(self, self._show)  # an answer is mostly followed by another card
        session.rows_changed.connect(lambda: self._later.start())
        self._examples.changed.connect(self._show)
        self._show()

    def accept(self) -> None:
        """Answer with the first suggestion, if the card makes one."""
        if self._suggestion is not None:
            self._reviewer.answer(self._suggestion)

    def poor(self) -> None:
        """Answer "right class, poor outline". With no suggestion, the class's key follows."""
        session, reviewer = self._session, self._reviewer
        project, table, chosen = session.project, session.table, session.selection
        if not (project and table and chosen):
            return
        if table.stored["poor_outline"][table.rows(chosen)].all():
            session.edits.save(lambda: project.mark_poor_outlines(chosen, poor=False))
            return
        reviewer.poor_outline = () if reviewer.poor_outline == chosen else chosen
        if (self._suggestion or 0) > 0:
            self.accept()
        else:
            self._show()

    def peek(self, under: bool) -> None:
        self._outlined = not under
        self._show()

    def _show(self) -> None:
        session, table = self._session, self._session.table
        self._later.stop()
        self._suggestion = None
        if self._reviewer.advancing and session.loading and not session.selection:
            return  # the next card is moments away, and a blank one would flicker
        self._body.setVisible(bool(session.selection))
        self._empty.setText("" if self._reviewer.advancing else _EMPTY)
        self._empty.setVisible(not session.selection)
        self._back.block("" if self._reviewer.can_go_back else "Nothing has been answered yet.")
        self._skip.block("" if session.selection else "No object is selected.")
        if not (table and session.selection and session.footprints):
            return
        self._offer(table.taxonomy)
        instance = session.selection[-1]
        [at] = table.rows([instance])
        outline = session.footprints.outlines[at]
        title, reason = self._explain(table, at)
        alone = len(session.selection) == 1
        self.title.setText(title if alone else f"{len(session.selection)} selected")
        self.reason.setText(reason if alone else "An answer labels them all.")
        if self._reviewer.poor_outline == session.selection:
            self.reason.setText("Poor outline: now press its class's key.")
        elif alone and table.stored["poor_outline"][at]:
            self.reason.setText(f"Poor outline: not measured. {POOR_OUTLINE_KEY} takes that back.")
        # A model that arrives meanwhile must not change what Enter does under the reader's eyes.
        subject = session.selection, table.stored[at].tobytes(), table.taxonomy
        if subject != self._subject or not self._odds or table.blind[at]:
            self._subject = subject
            self._odds = _candidates(table, at) if alone and not table.blind[at] else {}
        odds = self._odds
        self._suggestion = next(iter(odds), None)
        self._keys.setText(
            ("Enter: the first suggestion\n" if odds else "") + "Hold H: peek    Esc: stop"
        )
        self._list(odds, table, at)
        self.size_label.setText(_diameter(outline, table.image.pixel_size_um) if alone else "")
        self._illustrate(outline)

    def _list(self, odds: dict[int, float], table: InstanceTable, at: int) -> None:
        taxonomy = table.taxonomy
        # A person's group is no prediction, so even an audit may offer its classes first.
        known = table.stored["label"][at] if not table.settled[at] else 0
        plain = taxonomy.allowed(known) or taxonomy.class_ids
        labels = [*odds] or (plain if len(plain) <= _MOST_CANDIDATES else ())
        for place, choice in enumerate(self.candidates):
            choice.setVisible(place < len(labels))
            if place < len(labels):
                choice.probability = odds.get(labels[place])
                choice.examples = self._examples.of(labels[place], table.ids[at])
                choice.offer(*self._offers[labels[place]])
        rest = bool(set(taxonomy.class_ids) - set(labels))
        self._others.setVisible(rest and bool(labels))
        # With no candidates there is room for an example of every class, and its description.
        described = any(choice.description for choice in self.classes)
        roomy = described and not labels and len(self.classes) * TWO_LINES <= _GRID_HEIGHT
        if self._columns != (columns := 1 if roomy else 2):
            self._columns = columns
            for place, choice in enumerate(self.classes):
                self._grid.removeWidget(choice)
                self._grid.addWidget(choice, *divmod(place, columns))
        room = LOW if labels else _GRID_HEIGHT // max(1, -(-len(self.classes) // columns))
        height = min(room, TALL) if room > 1.5 * LOW else LOW
        for choice in self.classes:
            examples = self._examples.of(choice.label, table.ids[at])
            choice.examples = examples if roomy else examples[:1] if height > LOW else ()
            choice.setFixedHeight(height)
            choice.setVisible(rest)
            choice.update()

    def _illustrate(self, outline: Outline) -> None:
        plane, classes, label = self._session.plane, self._examples.classes, self._suggestion
        self.picture.clear()
        self.unusual.clear()
        self._session.jobs.drop(_UNUSUAL)
        shown = self._session.display_plane
        if plane is None or shown is None:
            return
        density = self.devicePixelRatioF()
        # At the examples' scale, since size is often what tells classes apart.
        image = self._session.image
        assert image
        zoom = self._examples.zoom_for(image)
        span = round(max(_CROP / zoom, 1.1 * extent_of(outline))) if zoom else span_of(outline)
        span = min(span, max(image.shape))
        for choice in (*self.candidates, *self.classes):
            choice.shrink = _CROP / span / zoom if zoom else 1
        color = FLAG if self._outlined else None
        picture = crop(*self.pager.view(shown, outline), round(_CROP * density), color, span)
        picture.setDevicePixelRatio(density)
        draw_scale_bar(picture, span, image.pixel_size_um)
        self.picture.setPixmap(QPixmap.fromImage(picture))
        if classes and label:
            name = self._offers[label][1]

            def describe(progress: Progress) -> str:  # in a job, since it may have to compile
                notes = classes.unusual_features(plane, outline, label)[:2]
                return f"{' and '.join(notes).capitalize()} of {name}." if notes else ""

            self._session.jobs.start(_UNUSUAL, describe, self.unusual.setText)

    def _explain(self, table: InstanceTable, at: int) -> tuple[str, str]:
        status, size = Status(table.status[at]), int(table.sets[at].sum())
        name = self._offers.get(int(table.label[at]), (0, ""))[1]
        if table.blind[at]:
            return "Audit", "Drawn at random to measure the error, so no suggestion is shown."
        if table.stored["disputed"][at]:
            return f"Readers differ: {name}", "Settle it under Project > Readers."
        if table.settled[at]:
            return f"Confirmed: {name}", "Another answer replaces this one."
        if status == Status.AUTO:
            return f"Auto-accepted: {name}", _GROUNDS[Basis(table.basis[at])]
        if not table.inside[at]:
            return "Outside the regions", "It is not counted."
        if status == Status.UNCLASSIFIED:
            return "Not labelled yet", "Press its class's key, or click the class."
        if (flag := Flag(table.flags[at])) == Flag.AMBIGUOUS and size > 1:
            return "Needs review", "Several answers fit."  # a new model may have changed how many
        return "Needs review", _WHY_FLAGGED[flag]

    def _offer(self, taxonomy: Taxonomy) -> None:
        if taxonomy == self._taxonomy:
            return
        self._taxonomy, keys = taxonomy, label_keys(taxonomy)
        described = {entry.id: entry.description for entry in taxonomy.classes}
        self._offers = {
            label: (
                label,
                taxonomy.name(label),
                keys.get(label, ""),
                color,
                described.get(label, ""),
            )
            for label, color in label_colors(taxonomy).items()
        }
        for choice in self.classes:
            choice.hide()
            choice.deleteLater()
        self.classes = [Choice(self._reviewer.answer) for _ in taxonomy.classes]
        for choice, label in zip(self.classes, taxonomy.class_ids, strict=True):
            choice.offer(*self._offers[label])
        self._columns = 0
        for label, choice in self._verdicts.items():
            choice.offer(*self._offers[label])
        self.finder.offer(taxonomy)


def _diameter(outline: Outline, pixel_size_um: float | None) -> str:
    """That of the disc of the same area."""
    if outline.kind != "mask":
        return ""
    length = 2 * (outline.area / np.pi) ** 0.5 * (pixel_size_um or 1)
    return f"Diameter {length_in_words(length, pixel_size_um)}"


def _candidates(table: InstanceTable, at: int) -> dict[int, float]:
    """The label set, likeliest first. A set of under two is joined by what else is likely."""
    odds = dict(zip(table.columns, table.probabilities[at].tolist(), strict=True))
    labels = table.label_set(at) if odds else []
    if len(labels) < 2:
        likeliest = [table.columns[column] for column in np.argsort(-table.probabilities[at])[:2]]
        labels += [label for label in likeliest if odds[label] >= _WORTH_SHOWING]
    if table.settled[at] and table.label[at] in odds:
        labels.insert(0, int(table.label[at]))
    return {label: odds[label] for label in labels[:_MOST_CANDIDATES]}
