"""A project's instances as the rows of a table, or as annotations for a format's writer."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_mrhcp.core.instance import STATUS_NAMES, Status
from napari_mrhcp.core.layout import PlaneLayout
from napari_mrhcp.core.palette import label_colors
from napari_mrhcp.core.progress import Progress
from napari_mrhcp.core.taxonomy import GROUP_PREFIX, NO_LABEL, VERDICTS, Taxonomy
from napari_mrhcp.features.names import REFERENCE_NAMES
from napari_mrhcp.formats import orientation, provenance
from napari_mrhcp.formats.annotations import RegionAnnotation
from napari_mrhcp.formats.columns import names_of
from napari_mrhcp.formats.dataset import ExportedInstance, ImageAnnotations
from napari_mrhcp.formats.tables import Column, OutputTable, column_key
from napari_mrhcp.store import answers, instances, measurements, sections
from napari_mrhcp.store.decisions import Reason
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.written_tables import ROW_DTYPE
from napari_mrhcp.workflow.exchange.channel_statistics import ChannelStatistics, column_names
from napari_mrhcp.workflow.exchange.export_names import export_names
from napari_mrhcp.workflow.learning import measuring
from napari_mrhcp.workflow.learning.classifying import tables
from napari_mrhcp.workflow.learning.state import current_state
from napari_mrhcp.workflow.learning.table import InstanceTable
from napari_mrhcp.workflow.results.observations import was_searched
from napari_mrhcp.workflow.workspace import Workspace

_ORIGINS = {0: "", **{reason.value: reason.name.lower() for reason in Reason}}


class InstanceColumns(NamedTuple):
    """The columns that the table of instances starts with, for one image."""

    instance: NDArray
    image: list[str]
    source_id: list[str | None]
    x: NDArray
    y: NDArray
    area: NDArray
    pixel_size_um: list[float | None]
    status: list[str]
    label: list[str]
    label_set: list[str]
    audit: list[bool]
    model: list[int | None]
    origin: list[str]
    plane: list[int]
    fair: list[bool]
    group: list[str]
    within: list[str]
    """The group that a person gave, where they gave no class."""
    kind: list[str]
    image_path: list[str]
    subject: list[str | None]
    condition: list[str | None]
    region: list[str | None]
    area_um2: NDArray
    diameter_um: NDArray
    scene: list[int]
    t: list[int]
    z: list[int]
    slices: NDArray
    volume: NDArray
    volume_um3: NDArray
    reader: list[str]
    """Who gave the label, if a person did."""
    poor_outline: list[bool]
    disputed: list[bool]
    basis: list[str]
    """What an auto-accepted label rests on."""


@cache
def is_own_column(name: str) -> bool:
    """Whether the table of instances has a column of this name anyway."""
    own = map(column_key, (*InstanceColumns._fields, *REFERENCE_NAMES))
    return name.startswith("p_") or column_key(name) in own


class InstanceListing:
    """The instances of some images, read an image at a time and counted as they go. Use it once."""

    def __init__(self, project: Workspace, images: list[Image], progress: Progress) -> None:
        self._project, self._images, self._progress = project, images, progress
        self._state = current_state(project)
        taxonomy = self._state.taxonomy
        self._names = export_names(project)
        self._colors = label_colors(taxonomy)
        self._labels = {label: _label_name(taxonomy, label) for label in self._colors}
        self._groups = {label: _group_name(taxonomy, label) for label in self._colors}
        self._tallies: dict[int, Counter[tuple[str, str]]] = {}
        self.count = self.rejected = 0
        self.written: list[NDArray[np.void]] = []
        """What the rows said, an image at a time, for `written_tables.remember_export`."""
        self.failures: list[str] = []
        """A line for each image that could not be classified or measured."""
        by_age = sorted(taxonomy.classes, key=lambda entry: entry.id)
        self.classes = {entry.name: self._groups[entry.id] for entry in by_age}
        """The group of each class."""

    def points(self) -> OutputTable:
        return OutputTable(InstanceColumns._fields, (columns for _, columns in self._tables()))

    def table(self) -> OutputTable:
        labels = self._state.columns

        project, statistics = self._project, ChannelStatistics(self._project)
        channels = list(dict.fromkeys(n for i in self._images for n in project.layout(i).channels))
        imported = measurements.names(project.db)

        def block(table: InstanceTable, columns: InstanceColumns) -> list[Column]:
            unknown = np.full((len(table), len(labels)), np.nan)
            odds = table.widened(table.probabilities, labels) if table.model else unknown
            return [
                *columns,
                *odds.astype(float).round(6).T,
                *self._measure(table)[:, 1:].T,
                *self._channel_values(table, statistics, channels).T,
                *measurements.columns(project.db, table.ids, imported).T,
            ]

        header = (
            *InstanceColumns._fields,
            *(f"p_{self._labels[n]}" for n in labels),
            *REFERENCE_NAMES[1:],
            *column_names(channels),
        )
        taken = set(map(column_key, [*header, *names_of("class")]))
        header += tuple(f"{n} (imported)" if column_key(n) in taken else n for n in imported)
        return OutputTable(header, (block(*each) for each in self._tables()))

    def counts(self) -> OutputTable:
        """A row for each image and label. Read it after `table`."""

        def rows() -> Iterator[Sequence[Any]]:
            for image in self._images:
                tally = self._tallies[image.id]
                if not (tally or was_searched(self._project, image)):
                    continue
                about = self._names[image.id].name, image.plane, image.subject, image.condition
                for label in dict.fromkeys([*self.classes, *(label for label, _ in tally)]):
                    counts = [tally[label, status] for status in STATUS_NAMES]
                    yield *about, self.classes.get(label), label, sum(counts), *counts

        header = "image", "plane", "subject", "condition", "group", "label", "total", *STATUS_NAMES
        return OutputTable.of_rows(header, rows())

    def samples(self) -> OutputTable:
        rows = (
            (self._names[i.id].name, i.plane, i.subject, i.condition, i.pixel_size_um)
            for i in self._images
        )
        return OutputTable.of_rows(
            ("image", "plane", "subject", "condition", "pixel_size_um"), rows
        )

    def items(
        self, for_review: bool, frame: orientation.Frame = "project", other_slices: bool = True
    ) -> Iterator[ImageAnnotations]:
        """Each image as a tool sees it. With `other_slices`, an object is on all that it spans."""
        project = self._project

        @lru_cache(maxsize=256)
        def spanning(image: int) -> dict[int, ExportedInstance]:
            [table] = tables(project, [image], under=self._state, failures=self.failures)
            return {r.id: r for r in self._records(table, self._columns(table), for_review)}

        for table, columns in self._tables():
            image, layout = table.image, project.layout(table.image)
            records = self._records(table, columns, for_review)
            self.rejected += len(table) - len(records)
            parts = sections.on_image(project.db, image.id) if other_slices else []
            owners = instances.by_id(project.db, [part.instance for part in parts])
            shapes = instances.packed_outlines(project.db, [part.outline for part in parts])
            for (number, home), shape in zip(owners[["id", "image"]].tolist(), shapes, strict=True):
                if main := spanning(home).get(number):
                    attributes = {**main.attributes, "outline": provenance.fingerprint(shape)}
                    records.append(main._replace(outline=shape.unpack(), attributes=attributes))

            back = orientation.to_project(layout.orientation, image.reading.orientation)[frame]
            turn, size = orientation.inverse(back), image.shape
            regions = [RegionAnnotation(r.name, r.outline, False) for r in image.regions]
            regions += [RegionAnnotation("", part, True) for part in image.regions.excluded]
            if turn != 1:
                records = [
                    r._replace(outline=orientation.turn_outline(r.outline, size, turn))
                    for r in records
                ]
                regions = [
                    r._replace(shape=orientation.turn_polygon(r.shape, size, turn)) for r in regions
                ]
            yield ImageAnnotations(
                *self._names[image.id], project.path(image), image.plane,
                orientation.turn_shape(size, turn), partial(project.plane, image), records,
                layout, regions, turn, layout.orientation == 1 and not image.reading.channel_files,
                image.unit,
            )  # fmt: skip

    def boxes_only(self) -> bool:
        """Whether none of the instances has a mask."""
        kinds = (self._project.stored_instances(image)["kind"] for image in self._images)
        return not any((each == instances.KINDS.index("mask")).any() for each in kinds)

    def _tables(self) -> Iterator[tuple[InstanceTable, InstanceColumns]]:
        def report(message: str, share: float | None = None) -> None:
            self._progress(message, len(self._tallies) / len(self._images))

        chosen, under = self._images, self._state
        for table in tables(
            self._project, chosen, under=under, failures=self.failures, progress=report
        ):
            report(f"Exporting {table.image.name}")
            columns = self._columns(table)
            self.count += len(table)
            self._tallies[table.image.id] = Counter(zip(columns.label, columns.status, strict=True))
            self.written.append(self._written(table))
            yield table, columns

    def _written(self, table: InstanceTable) -> NDArray[np.void]:
        rows, find = np.zeros(len(table), ROW_DTYPE), self._state.taxonomy.find
        distinct, which = np.unique(table.label, return_inverse=True)
        rows["label"] = np.take(
            [find(self._labels[n]) or NO_LABEL for n in distinct.tolist()], which
        )
        rows["id"], rows["decided"] = table.ids, table.stored["label"]
        rows["mark"] = table.status == Status.AUTO
        return rows

    def _columns(self, table: InstanceTable) -> InstanceColumns:
        image, stored, count = table.image, table.stored, len(table)
        predicted = (table.status == Status.AUTO) | (table.status == Status.FLAGGED)
        origin = np.where(table.status == Status.AUTO, -1, stored["reason"])
        layout = self._project.layout(image) if image.layout or image.plane else PlaneLayout()
        size = image.pixel_size_um or np.nan
        area = np.where(stored["kind"] == instances.KINDS.index("mask"), stored["area"], np.nan)
        slices, volume = np.ones(count, int), np.full(count, None)
        for number, body in sections.of_instances(self._project.db, table.ids).items():
            row = table.ids.searchsorted(number)
            slices[row] += len(body)
            volume[row] = int(stored["area"][row]) + sum(section.area for section in body)
        if (slices > 1).any() or (
            layout.slices > 1 and sections.on_image(self._project.db, image.id)
        ):
            flat = (slices == 1) & ~np.isnan(area)
            volume[flat] = stored["area"][flat].tolist()
        regions = {place: region.name for place, region in enumerate(image.regions)}
        centres = np.column_stack([stored["y"], stored["x"]])
        readers = answers.counting_readers(self._project.db, image.id)
        return InstanceColumns(
            reader=[*map(readers.get, np.where(predicted, 0, table.ids).tolist(), repeat(""))],
            disputed=stored["disputed"].tolist(),
            poor_outline=stored["poor_outline"].tolist(),
            basis=_named(table.basis, ("", "audited", "forecast")),
            instance=table.ids,
            image=[image.name] * count,
            source_id=instances.source_ids(self._project.db, table.ids),
            x=stored["x"].round(3),
            y=stored["y"].round(3),
            area=stored["area"],
            pixel_size_um=[image.pixel_size_um] * count,
            status=_named(table.status, STATUS_NAMES),
            label=_named(table.label, self._labels),
            label_set=self._label_sets(table),
            audit=table.audit.tolist(),
            model=_named(predicted, (None, table.model)),
            origin=_named(origin, _ORIGINS | {-1: "model"}),
            plane=[image.plane] * count,
            fair=(table.random_sample & table.settled).tolist(),
            group=_named(table.label, self._groups),
            within=_named(np.where(table.settled, NO_LABEL, stored["label"]), self._labels),
            kind=_named(stored["kind"], instances.KINDS),
            image_path=[self._names[image.id].name] * count,
            subject=[image.subject] * count,
            condition=[image.condition] * count,
            region=[*map(regions.get, image.regions.locate(centres).tolist())],
            area_um2=_significant(area * size**2),
            diameter_um=_significant(2 * np.sqrt(area / np.pi) * size),
            scene=[layout.scene] * count,
            t=[layout.t] * count,
            z=[layout.z] * count,
            slices=slices,
            volume=volume,
            volume_um3=_significant(volume.astype(float) * size**2 * (image.slice_um or np.nan)),
        )

    def _label_sets(self, table: InstanceTable) -> list[str]:
        sets, which = table.label_sets(np.arange(len(table)))
        return _named(which, ["|".join(self._labels[label] for label in each) for each in sets])

    def _records(
        self, table: InstanceTable, columns: InstanceColumns, for_review: bool
    ) -> list[ExportedInstance]:
        records, hide_audits = [], for_review and bool(table.model)
        for number, outline, label, hidden, status, label_set, within, fair in zip(
            table.ids.tolist(),
            instances.packed_outlines(self._project.db, table.stored["outline"]),
            table.label.tolist(),
            (table.blind & hide_audits).tolist(),
            *(columns.status, columns.label_set, columns.within, columns.fair),
            strict=True,
        ):
            if status == "rejected":
                continue
            if hidden:
                status, label, label_set = "audit", NO_LABEL, ""
            name = provenance.with_status_suffix(self._labels[label], status)
            attributes = {
                "instance": str(number),
                "status": status,
                "label_set": label_set,
                "group": self._groups[label],
                "within": within,
                "fair": "true" if fair else "false",
                "exported_as": name,
                "outline": provenance.fingerprint(outline),
            }
            records.append(
                ExportedInstance(number, outline.unpack(), name, self._colors[label], attributes)
            )
        return records

    def _channel_values(
        self, table: InstanceTable, statistics: ChannelStatistics, channels: list[str]
    ) -> NDArray[np.float64]:
        names = column_names(channels)
        values = np.full((len(table), len(names)), np.nan)
        own = column_names(self._project.layout(table.image).channels)
        if own and len(table) and not self._project.problem_with(table.image):
            values[:, [*map(names.index, own)]] = statistics.measure(table.image, table.stored)
        return values

    def _measure(self, table: InstanceTable) -> NDArray[np.float64]:
        """The reference descriptors of masks, with intensities as the image's file has them."""
        project = self._project
        values = np.full((len(table), len(REFERENCE_NAMES)), np.nan)
        masks = table.stored["kind"] == instances.KINDS.index("mask")
        if not masks.any():
            return values
        if problem := project.problem_with(table.image):
            if problem not in self.failures:
                self.failures.append(problem)
            return values
        plane = project.plane(table.image)
        if table.version and plane.data.dtype == np.uint8:  # a model rescales other data
            spec = table.version.record.spec
            features, _ = measuring.measured(project, spec, [(table.image, table.stored)])
            values[masks] = features[:, : len(REFERENCE_NAMES)][masks]
        else:
            from napari_mrhcp.features.reference import describe

            outlines = instances.outlines(project.db, table.stored["outline"][masks])
            found = describe(plane, outlines)
            values[masks] = found.astype(np.float32) if plane.data.dtype == np.uint8 else found
        # The values of a floating-point image may all be tiny.
        return values if plane.data.dtype.kind == "f" else values.round(6)


def _significant(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rounded to about seven digits, since a granule may measure 0.00001 µm³."""
    smallest = values[values > 0].min(initial=1)
    return values.round(6 - int(np.floor(np.log10(smallest))))


def _named(codes: NDArray, names: Any) -> list[Any]:
    return [*map(names.__getitem__, codes.tolist())]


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
