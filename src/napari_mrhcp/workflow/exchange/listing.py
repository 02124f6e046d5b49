"""A project's instances as the rows of a table, or as pages of marked outlines."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.instance import STATUS_NAMES, Packed
from napari_mrhcp.core.palette import label_colors
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.taxonomy import GROUP_PREFIX, NO_LABEL, VERDICTS, Taxonomy
from napari_mrhcp.features.names import REFERENCE_NAMES
from napari_mrhcp.formats import marks
from napari_mrhcp.formats.pages import Page, Record
from napari_mrhcp.store import instances
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.learning.classifying import rules, sheets
from napari_mrhcp.workflow.learning.sheet import Sheet
from napari_mrhcp.workflow.learning.standing import Standing
from napari_mrhcp.workflow.workspace import Workspace

_ORIGINS = {0: "", **{reason.value: reason.name.lower() for reason in Reason}}
_Table = Iterator[Sequence[Any]]
"""A header, and then rows."""


class Row(NamedTuple):
    """The columns that the table of instances starts with."""

    instance: int
    image: str
    source_id: str | None
    x: float
    y: float
    area: int
    pixel_size_um: float | None
    status: str
    label: str
    label_set: str
    audit: bool
    model: int | None
    origin: str
    plane: int
    fair: bool
    group: str
    within: str
    """The group that a person gave, where they gave no class."""
    kind: str
    image_path: str
    subject: str | None
    condition: str | None


class Listing:
    """Read it once: it counts what it hands out."""

    def __init__(self, project: Workspace, images: list[Image], progress: Progress) -> None:
        self._project, self._images, self._progress = project, images, progress
        self._rules = rules(project)
        self._taxonomy = taxonomy = self._rules.taxonomy
        self._names = _page_names(project)
        self._colors = label_colors(taxonomy)
        self._labels = {label: _label_name(taxonomy, label) for label in self._colors}
        self._groups = {label: _group_name(taxonomy, label) for label in self._colors}
        self._tallies: dict[int, Counter[tuple[str, str]]] = defaultdict(Counter)
        self.count = self.rejected = 0
        by_age = sorted(taxonomy.classes, key=lambda entry: entry.id)
        self.classes = {entry.name: self._groups[entry.id] for entry in by_age}
        """The group of each class."""

    def points(self) -> _Table:
        yield Row._fields
        for sheet in self._sheets():
            yield from self._rows(sheet)

    def table(self) -> _Table:
        calibrated = self._rules.calibrated
        columns = calibrated.model.record.labels if calibrated else ()
        yield *Row._fields, *(f"p_{self._labels[label]}" for label in columns), *REFERENCE_NAMES[1:]
        for sheet in self._sheets():
            unknown = np.full((len(sheet), len(columns)), np.nan)
            odds = sheet.probabilities if sheet.calibrated else unknown
            values = np.hstack([odds, self._measure(sheet)[:, 1:]]).round(6).tolist()
            yield from ((*row, *more) for row, more in zip(self._rows(sheet), values, strict=True))

    def counts(self) -> _Table:
        """A row for each image and label, once `table` has been read."""
        yield "image", "plane", "subject", "condition", "group", "label", "total", *STATUS_NAMES
        for image in self._images:
            tally = self._tallies[image.id]
            about = self._names[image.id][0], image.plane, image.subject, image.condition
            for label in dict.fromkeys([*self.classes, *(label for label, _ in tally)]):
                counts = [tally[label, status] for status in STATUS_NAMES]
                yield *about, self.classes.get(label), label, sum(counts), *counts

    def samples(self) -> _Table:
        yield "image", "plane", "subject", "condition", "pixel_size_um"
        for i in self._images:
            yield self._names[i.id][0], i.plane, i.subject, i.condition, i.pixel_size_um

    def pages(self, for_review: bool) -> Iterator[Page]:
        project = self._project
        for sheet in self._sheets():
            image, hidden = sheet.image, sheet.blind & bool(for_review and sheet.calibrated)
            outlines = instances.packed_outlines(project.db, sheet.roster["outline"])
            facts = zip(self._rows(sheet), outlines, sheet.label.tolist(), hidden, strict=True)
            records = [self._record(*each) for each in facts if each[0].status != "rejected"]
            self.rejected += len(sheet) - len(records)
            pixels, path = partial(project.plane, image), project.path(image)
            yield Page(*self._names[image.id], path, image.plane, image.shape, pixels, records)

    def _sheets(self) -> Iterator[Sheet]:
        def report(message: str, share: float | None = None) -> None:
            self._progress(message, len(self._tallies) / len(self._images))

        for sheet in sheets(self._project, self._images, under=self._rules, progress=report):
            report(f"Exporting {sheet.image.name}")
            self.count += len(sheet)
            yield sheet

    def _rows(self, sheet: Sheet) -> list[Row]:
        image, roster, rows = sheet.image, sheet.roster, []
        fair = Standing(roster, image, self._taxonomy, self._rules.audit_rate).fair & sheet.settled
        source_ids = instances.source_ids(self._project.db, sheet.ids)
        facts = roster[["id", "x", "y", "area", "reason", "kind", "label"]].tolist()
        model = sheet.calibrated.model.number if sheet.calibrated else None
        for index, (number, x, y, area, reason, kind, given) in enumerate(facts):
            status, label = STATUS_NAMES[sheet.status[index]], int(sheet.label[index])
            row = Row(
                instance=number,
                image=image.name,
                source_id=source_ids[index],
                x=round(x, 3),
                y=round(y, 3),
                area=area,
                pixel_size_um=image.pixel_size_um,
                status=status,
                label=self._labels[label],
                label_set="|".join(self._labels[each] for each in sheet.label_set(index)),
                audit=bool(sheet.audit[index]),
                model=model if status in ("auto", "flagged") else None,
                origin="model" if status == "auto" else _ORIGINS[reason],
                plane=image.plane,
                fair=bool(fair[index]),
                group=self._groups[label],
                within="" if sheet.settled[index] else self._labels[given],
                kind=instances.KINDS[kind],
                image_path=self._names[image.id][0],
                subject=image.subject,
                condition=image.condition,
            )
            rows.append(row)
        self._tallies[image.id].update((row.label, row.status) for row in rows)
        return rows

    def _record(self, row: Row, outline: Packed, label: int, hidden: bool) -> Record:
        if hidden:
            row, label = row._replace(status="audit", label="", label_set="", group=""), NO_LABEL
        unlabelled = marks.UNCLASSIFIED if row.status == "unclassified" else marks.NEEDS_REVIEW
        name = row.label + marks.AUTO if row.status == "auto" else row.label or unlabelled
        attributes = row._asdict() | {
            "fair": str(row.fair).lower(),
            "exported_as": name,
            "outline": marks.fingerprint(outline),
        }
        color = self._colors[label]
        return Record(row.instance, outline.unpack(), name, color, marks.attributes_in(attributes))

    def _measure(self, sheet: Sheet) -> NDArray[np.float64]:
        """Only masks have a shape to measure."""
        values = np.full((len(sheet), len(REFERENCE_NAMES)), np.nan)
        masks = sheet.roster["kind"] == instances.KINDS.index("mask")
        if masks.any():
            from napari_mrhcp.features.reference import describe

            outlines = instances.outlines(self._project.db, sheet.roster["outline"][masks])
            values[masks] = describe(self._project.plane(sheet.image), outlines)
        return values


def _label_name(taxonomy: Taxonomy, label: int) -> str:
    """A name that `Taxonomy.find` knows. What was split is known only by its group."""
    if label in (NO_LABEL, *VERDICTS):
        return taxonomy.name(label)
    classes = taxonomy.allowed(label)
    if len(classes) == 1:
        return taxonomy.name(classes[0])
    group = _group_name(taxonomy, label)
    return group and GROUP_PREFIX + group


def _group_name(taxonomy: Taxonomy, label: int) -> str:
    groups = {taxonomy.get(class_id).group for class_id in taxonomy.allowed(label)}
    return taxonomy.name(groups.pop()) if len(groups) == 1 else ""


def _page_names(project: Workspace) -> dict[int, tuple[str, str]]:
    """By image: its name after as many folders as tell it apart, and a stem of its own."""
    stored = project.images()
    files = {image.id: (*project.path(image).parts[1:-1], image.name) for image in stored}
    namesakes = defaultdict(set)
    for parts in files.values():
        namesakes[parts[-1].casefold()].add(parts)
    names: dict[tuple[str, ...], PurePosixPath] = {}
    for group in namesakes.values():
        longest = max(map(len, group))
        depth = next(
            (
                n
                for n in range(1, longest)
                if len({"/".join(p[-n:]).casefold() for p in group}) == len(group)
            ),
            longest,
        )
        names |= {parts: PurePosixPath(*parts[-depth:]) for parts in group}
    stems = Counter(str(name.with_suffix("")).casefold() for name in names.values())
    stacks = {files[image.id] for image in stored if image.plane}
    found = {}
    for image in stored:
        name = names[files[image.id]]
        stem = str(name.with_suffix(""))
        stem = stem if stems[stem.casefold()] == 1 else str(name)
        found[image.id] = (
            str(name),
            f"{stem}.plane{image.plane}" if files[image.id] in stacks else stem,
        )
    return found
