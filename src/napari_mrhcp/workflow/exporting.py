"""Writing a project's instances for other tools."""

import pkgutil
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.instance import Status
from napari_mrhcp.core.palette import label_colors
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.taxonomy import GROUP_PREFIX, NO_LABEL, NOT_OBJECT, VERDICTS, Taxonomy
from napari_mrhcp.features.names import REFERENCE_NAMES
from napari_mrhcp.formats import marks
from napari_mrhcp.formats.pages import Book, Page, Record
from napari_mrhcp.formats.tables import write_table
from napari_mrhcp.store import instances
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.store.images import Image
from napari_mrhcp.workflow.classifying import rules, sheets
from napari_mrhcp.workflow.sheet import Sheet
from napari_mrhcp.workflow.standing import Standing
from napari_mrhcp.workflow.workspace import ImageRef, Workspace

if TYPE_CHECKING:
    from napari_mrhcp.formats.layers import LayerData, LayerKind


class Format(NamedTuple):
    title: str
    suffix: str
    """Of its file, or of each image's file where it is a folder of those; "" for other folders."""
    writer: str = ""
    for_review: bool = False
    """People decide instances in it, so it hides the predictions of pending audits."""


FORMATS = {
    "csv": Format("Table of instances", ".csv"),
    "xlsx": Format("Excel workbook", ".xlsx"),
    "coco": Format("COCO", ".json", "coco:write"),
    "cvat": Format("CVAT for images", ".xml", "cvat:write", True),
    "qupath": Format("QuPath GeoJSON", ".geojson", "qupath:write_page", True),
    "imagej": Format("ImageJ ROI sets", ".zip", "imagej:write_page", True),
    "labelme": Format("LabelMe", "", "labelme:write", True),
    "yolo": Format("YOLO", "", "yolo:write"),
    "labels": Format("Label images", "", "label_images:write"),
    "crops": Format("Folders of crops", "", "crops:write"),
    "points": Format("Table of points", ".csv"),
    "samples": Format("Sample sheet", ".csv"),
}
COLUMNS = (
    *("instance", "image", "source_id", "x", "y", "area", "pixel_size_um"),
    *("status", "label", "label_set", "audit", "model", "origin", "plane"),
    *("fair", "group", "kind", "image_path", "subject", "condition"),
)
_ORIGINS = {0: "", **{reason.value: reason.name.lower() for reason in Reason}}


class Exported(NamedTuple):
    path: Path
    images: int
    instances: int
    left_out: Counter[str]

    def lines(self) -> list[str]:
        done = f"Wrote {self.instances:,} instances on {self.images:,} images to {self.path}."
        return [done, *(f"Left out {n:,}: {reason}." for reason, n in self.left_out.items())]


def export(
    project: Workspace,
    target: str | Path,
    format: str | None = None,
    *,
    images: Iterable[ImageRef] | None = None,
    progress: Progress = silent,
) -> Exported:
    """Write every image, or the chosen ones, in one of `FORMATS` or that of the target's suffix."""
    target, chosen = Path(target), project.images(images)
    format = _format(target, format)
    _, suffix, writer, for_review = FORMATS[format]
    by_page = writer.endswith("write_page")
    if suffix and not by_page and (target.is_dir() or not target.suffix):
        target = target / f"{'annotations' if writer else 'table'}{suffix}"
    single = by_page and target.suffix.lower() == suffix
    if single and len(chosen) != 1:
        raise MrhcpError(
            f"{target}: such a file holds one image. Name a folder, with --format {format}."
        )
    if target.resolve() in {project.db.path, *map(project.path, project.images())}:
        raise MrhcpError(f"{target}: the project needs this file. Choose another name.")

    view = _View(project, chosen, progress)
    with atomic(target) as draft:
        if not writer:
            _write_rows(draft, format, view)
            return Exported(target, len(chosen), view.count, Counter())
        write = pkgutil.resolve_name(f"napari_mrhcp.formats.{writer}")
        classes = {c.name: view.taxonomy.name(c.group) for c in view.by_age}
        book = Book(view.pages(for_review), classes)
        if not (suffix and (single or not by_page)):
            draft.mkdir()
        if by_page:
            for page in book.pages:
                write(draft if single else page.file(draft, suffix), page)
        else:
            write(draft, book)
    left_out = +(book.left_out + Counter({"rejected as not an object": view.rejected}))
    return Exported(target, len(chosen), view.count - left_out.total(), left_out)


def export_layer(project: Workspace, image: ImageRef, kind: "LayerKind") -> "LayerData":
    """One image's instances as the data of a new Labels, Shapes or Points layer."""
    from napari_mrhcp.formats.layers import to_layer

    [page] = _View(project, [project.image(image)], silent).pages(for_review=True)
    return to_layer(page, kind)


class _View:
    """The chosen images' instances, as rows or as pages."""

    def __init__(self, project: Workspace, chosen: list[Image], progress: Progress) -> None:
        self._project, self.chosen, self._progress = project, chosen, progress
        self._rules = rules(project)
        self.taxonomy = taxonomy = self._rules.taxonomy
        self.by_age = sorted(taxonomy.classes, key=lambda entry: entry.id)
        self.names = _page_names(project)
        self.count = self.rejected = 0
        self.tally: dict[int, Counter[tuple[str, str]]] = defaultdict(Counter)
        self._colors = label_colors(taxonomy)
        self._labels = {label: _label_name(taxonomy, label) for label in self._colors}
        self._groups = {label: _group_name(taxonomy, label) for label in self._colors}

    def table(self, measured: bool) -> Iterator[Sequence[Any]]:
        calibrated = self._rules.calibrated
        columns = calibrated.model.record.labels if calibrated else ()
        extra = [*(f"p_{self._labels[label]}" for label in columns), *REFERENCE_NAMES[1:]]
        yield (*COLUMNS, *extra) if measured else COLUMNS
        for sheet in self._sheets():
            rows = [list(row.values()) for row in self._rows(sheet)]
            if measured and rows:
                unknown = np.full((len(rows), len(columns)), np.nan)
                odds = sheet.probabilities if sheet.calibrated else unknown
                values = np.hstack([odds, self._measure(sheet)]).round(6).tolist()
                rows = [row + more for row, more in zip(rows, values, strict=True)]
            yield from rows

    def counts(self) -> Iterator[Sequence[Any]]:
        """A row an image and label, after `table` has been read."""
        statuses = [status.name.lower() for status in Status]
        yield "image", "plane", "subject", "condition", "group", "label", "total", *statuses
        groups = {self._labels[label]: group for label, group in self._groups.items()}
        for image in self.chosen:
            tally = self.tally[image.id]
            about = self.names[image.id][0], image.plane, image.subject, image.condition
            for label in dict.fromkeys(
                [*(c.name for c in self.taxonomy.classes), *(k[0] for k in tally)]
            ):
                counts = [tally[label, status] for status in statuses]
                yield *about, groups.get(label, ""), label, sum(counts), *counts

    def pages(self, for_review: bool) -> Iterator[Page]:
        for sheet in self._sheets():
            image, outlines = (
                sheet.image,
                instances.outlines(self._project.db, sheet.roster["outline"]),
            )
            records = [
                Record(row["instance"], outline, *self._marked(sheet, index, row, for_review))
                for index, (row, outline) in enumerate(
                    zip(self._rows(sheet), outlines, strict=True)
                )
                if row["status"] != "rejected"
            ]
            self.rejected += len(sheet) - len(records)
            pixels = partial(self._project.plane, image)
            path = self._project.path(image)
            yield Page(*self.names[image.id], path, image.plane, image.shape, pixels, records)

    def _sheets(self) -> Iterator[Sheet]:
        for done, sheet in enumerate(
            sheets(
                self._project,
                self.chosen,
                under=self._rules,
                progress=lambda message, _: self._progress(message, None),
            )
        ):
            self._progress(f"Exporting {sheet.image.name}", done / len(self.chosen))
            self.count += len(sheet)
            yield sheet

    def _rows(self, sheet: Sheet) -> Iterator[dict[str, Any]]:
        """The cells of `COLUMNS`."""
        image, roster = sheet.image, sheet.roster
        fair = Standing(roster, image, self.taxonomy, self._rules.audit_rate).fair & sheet.settled
        source_ids = instances.source_ids(self._project.db, sheet.ids)
        facts = roster[["id", "x", "y", "area", "reason", "kind"]].tolist()
        for row, (number, x, y, area, reason, kind) in enumerate(facts):
            status, label = Status(sheet.status[row]), int(sheet.label[row])
            auto, name = status == Status.AUTO, "" if label in VERDICTS else self._labels[label]
            self.tally[image.id][name, status.name.lower()] += 1
            predicted = sheet.calibrated and status in (Status.AUTO, Status.FLAGGED)
            yield {
                "instance": number,
                "image": image.name,
                "source_id": source_ids[row],
                "x": round(x, 3),
                "y": round(y, 3),
                "area": None if instances.KINDS[kind] == "point" else area,
                "pixel_size_um": image.pixel_size_um,
                "status": status.name.lower(),
                "label": self._labels[label],
                "label_set": "|".join(self._labels[each] for each in sheet.label_set(row)),
                "audit": bool(sheet.audit[row]),
                "model": sheet.calibrated.model.number if sheet.calibrated and predicted else None,
                "origin": "model" if auto else _ORIGINS[reason],
                "plane": image.plane,
                "fair": bool(fair[row]),
                "group": self._groups[label],
                "kind": instances.KINDS[kind],
                "image_path": self.names[image.id][0],
                "subject": image.subject,
                "condition": image.condition,
            }

    def _marked(
        self, sheet: Sheet, index: int, row: dict[str, Any], for_review: bool
    ) -> tuple[str, str, marks.Attributes]:
        """An instance's marked label, its colour and its attributes."""
        label, color = row["label"], self._colors[int(sheet.label[index])]
        if for_review and sheet.pending[index] and sheet.calibrated:
            row = row | {"status": "audit", "label_set": "", "group": ""}
            label, color = marks.NEEDS_REVIEW, self._colors[NO_LABEL]
        elif row["status"] == "auto":
            label += marks.AUTO
        elif not label:
            label = marks.NEEDS_REVIEW if row["status"] == "flagged" else marks.UNCLASSIFIED
        row = row | {
            "fair": "true" if row["fair"] else "false",
            "exported_as": label,
            "outline": sheet.roster["outline"][index],
        }
        return label, color, marks.attributes_in(row)

    def _measure(self, sheet: Sheet) -> np.ndarray:
        """Only masks have a shape to measure."""
        from napari_mrhcp.features.reference import describe

        values = np.full((len(sheet), len(REFERENCE_NAMES)), np.nan)
        masks = sheet.roster["kind"] == instances.KINDS.index("mask")
        if masks.any():
            outlines = instances.outlines(self._project.db, sheet.roster["outline"][masks])
            values[masks] = describe(self._project.plane(sheet.image), outlines)
        return values[:, 1:]


def _format(target: Path, given: str | None) -> str:
    by_suffix = (
        name for name, f in FORMATS.items() if f.suffix and f.suffix == target.suffix.lower()
    )
    format = given.lower() if given else next(by_suffix, None)
    if format not in FORMATS:
        problem = f"unknown format {given!r}" if given else "its name does not say the format"
        raise MrhcpError(f"{target}: {problem}. Use --format with one of: {', '.join(FORMATS)}.")
    return format


def _write_rows(path: Path, format: str, view: _View) -> None:
    if format == "xlsx":
        from napari_mrhcp.formats.excel import write_workbook

        write_workbook(path, {"instances": view.table(measured=True), "counts": view.counts()})
        return
    rows: Iterator[Sequence[Any]] = view.table(measured=format == "csv")
    if format == "samples":
        header = "image", "plane", "subject", "condition", "pixel_size_um"
        rows = iter(
            [
                header,
                *(
                    (view.names[i.id][0], i.plane, i.subject, i.condition, i.pixel_size_um)
                    for i in view.chosen
                ),
            ]
        )
    with path.open("w", encoding="utf-8", newline="") as file:
        write_table(file, next(rows), rows)


def _label_name(taxonomy: Taxonomy, label: int) -> str:
    """A name that `Taxonomy.find` knows. What was split is known only by its group."""
    if label in (NO_LABEL, NOT_OBJECT) or label in VERDICTS:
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
    names = {}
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
