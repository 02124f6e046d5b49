"""Taking all the work of another copy of a project into this one."""

import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from napari_mrhcp.core.errors import MrhcpError, ProjectNotFoundError
from napari_mrhcp.core.files import atomic
from napari_mrhcp.core.progress import Progress, silent, track
from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.core.words import counted
from napari_mrhcp.store import answers, decisions, history, images, instances, records, regions
from napari_mrhcp.store.database import Database
from napari_mrhcp.store.history import Entry, Step
from napari_mrhcp.store.images import Image
from napari_mrhcp.store.lineage import Lineage, Versioned, newer
from napari_mrhcp.store.migration import FORMAT_VERSION
from napari_mrhcp.workflow.merging.classes import join_taxonomies
from napari_mrhcp.workflow.merging.transfer import ObjectTransfer
from napari_mrhcp.workflow.readers.differences import differences
from napari_mrhcp.workflow.regions import with_regions
from napari_mrhcp.workflow.workspace import STORE_NAME, Workspace, project_folder

_SETTINGS = sorted(history.REVERSIBLE["images"] - {"removed", "detected_by"})
_MOST_LINES = 20


@dataclass
class MergedCopy:
    """What merging another copy of the project brought.

    Attributes
    ----------
    added : Counter
        How many of each kind: "image", "object", "answer", "outline", "deletion" and "setting".
    conflicts : list of str
        A line for each thing, other than a label, that the two copies changed differently.
    differences : int
        The number of objects on which readers now differ. `Project.differences` lists them.
    changed : bool
        Whether the other copy had anything new.
    """

    added: Counter[str] = field(default_factory=Counter)
    conflicts: list[str] = field(default_factory=list)
    differences: int = 0
    changed: bool = False

    def __str__(self) -> str:
        parts = ", ".join(counted(count, kind) for kind, count in self.added.items() if count)
        lines = [
            f"Merged {parts or 'the classes'}." if self.changed else "The copy has nothing new."
        ]
        if self.differences:
            objects = counted(self.differences, "object")
            lines.append(f"Readers differ on {objects}. Both answers are kept, to be settled.")
        lines += self.conflicts[:_MOST_LINES]
        if len(self.conflicts) > _MOST_LINES:
            lines.append(f"And {counted(len(self.conflicts) - _MOST_LINES, 'more conflict')}.")
        return "\n".join(lines)


class _NothingNew(Exception):
    """Rolls the merge back, so that it leaves no step in the history."""


def merge_copy(
    project: Workspace, folder: str | Path, *, progress: Progress = silent
) -> MergedCopy:
    """Take in another copy's images, classes, outlines and answers, as one undoable step.

    Where only one copy changed something, the change is taken. Where readers gave different
    labels, both stand as a difference to settle. The other copy is not changed, and its models and
    detectors are not taken.

    Outlines that overlap by an IoU of 0.5 are one object, and an image gets the regions of both
    copies. Where the copies mended one outline or changed one setting differently, one value is
    used, the history keeps the other, and the conflict is listed. An object that one deleted and
    the other worked on stays. An image that only one copy removed is kept. An imported measurement
    is taken only where the project lacks it. Nothing is merged while the copies have merged or
    split classes in ways that contradict each other.

    Parameters
    ----------
    folder : str or Path
        The other copy.
    progress : callable, optional
        Called with a message and the share done.

    Returns
    -------
    MergedCopy
    """
    store = project_folder(folder) / STORE_NAME
    if not store.is_file():
        raise ProjectNotFoundError("not a project.", path=folder)
    if store.samefile(project.db.path):
        raise MrhcpError("this is the project itself. Choose another copy of it.", path=folder)
    done = MergedCopy()
    with _reading(store) as other:
        files = {
            image.id: _own_file(project, other, image) for image in _lacking(project.db, other)
        }
        with suppress(_NothingNew), project.db.transaction():
            step = Step(project.db, f"Merge the copy {store.parent.name}")
            with step.entry() as entry:
                afterwards = _merge(project, entry, other, files, done, progress)
                if not entry.change.fields:
                    raise _NothingNew
            with step.entry() as entry:
                for finish in afterwards:
                    finish(entry)
                answers.reconsider(entry)
            done.changed = True
    done.differences = len(differences(project))
    return done


@contextmanager
def _reading(store: Path) -> Iterator[Database]:
    with closing(Database(store)) as other:
        other.check()
        if other.format < FORMAT_VERSION:
            other.migrate_in_memory()
        other.write("BEGIN")  # so that somebody's work on it is seen whole or not at all
        yield other


def _merge(
    project: Workspace,
    entry: Entry,
    other: Database,
    files: dict[int, Path],
    done: MergedCopy,
    progress: Progress,
) -> list[Callable[[Entry], object]]:
    """Returns what is left to write.

    A value that loses a conflict is written first, and the winner in a second part of the step.
    So the history holds the loser, and a later merge knows that it has been replaced.
    """
    db = project.db
    lineages = Lineage(db), Lineage(other)
    joined = join_taxonomies(_taxonomies(db, lineages[0]), _taxonomies(other, lineages[1]))
    if not all(label in joined.labels for label in decisions.labels_in_use(other)):
        raise MrhcpError("some labels have no class. Open it once, to mend it.", path=other.path)
    records.set_taxonomy(entry, joined.taxonomy)
    done.conflicts += joined.conflicts

    detectors = _same_detectors(db, other)
    pairs = _same_images(db, other)
    settings = _ImageSettings(entry, other, lineages, done)
    for theirs in images.select(other):
        detected_by = detectors.get(theirs.detected_by)
        if ours := pairs.get(theirs.id):
            settings.join(ours, theirs)
            if detected_by and not ours.detected_by:
                images.mark_detected(entry, ours.id, detected_by)
        elif theirs.id in files:
            new = project.with_path(theirs, files[theirs.id])._replace(
                id=0, detected_by=detected_by
            )
            pairs[theirs.id] = images.add(entry, new)
            done.added["image"] += 1
        else:
            raise MrhcpError("The project changed during the merge. Merge again.")
    transfer = ObjectTransfer(entry, other, lineages, joined.labels, detectors, pairs)
    for number in track(list(pairs), "Merging", progress):
        transfer.join(number)
    done.added += transfer.added
    done.conflicts += transfer.conflicts
    return [*settings.afterwards, *transfer.afterwards]


class _ImageSettings:
    """Joins the settings of images that both copies have, as they are stored."""

    def __init__(
        self, entry: Entry, other: Database, lineages: tuple[Lineage, Lineage], done: MergedCopy
    ) -> None:
        self._entry, self._other, self._done = entry, other, done
        self._earlier = {
            name: [each.earlier(f"images.{name}") for each in lineages] for name in _SETTINGS
        }
        self.afterwards: list[Callable[[Entry], object]] = []

    def join(self, ours: Image, theirs: Image) -> None:
        entry, sql = self._entry, f"SELECT {', '.join(_SETTINGS)} FROM images WHERE id = ?"
        [own_row], [other_row] = entry.db.read(sql, ours.id), self._other.read(sql, theirs.id)
        for name, own, other in zip(_SETTINGS, own_row, other_row, strict=True):
            if own == other:
                continue
            if name == "regions":
                regions.put(entry.db, theirs.regions)
            own_past, other_past = self._earlier[name]
            sides = (
                _versioned(own, own_past.get(ours.id)),
                _versioned(other, other_past.get(theirs.id)),
            )
            value, conflict = newer(*sides, lambda value: (value is not None, value))
            if conflict and name == "regions":
                value = regions.put(entry.db, _all_regions(ours, theirs))
                self._done.conflicts.append(
                    f"{ours.name}: both copies changed its regions. It has those of both."
                )
            elif name == "windows" and conflict:
                value = json.dumps(sorted({*ours.windows, *theirs.windows}))
            elif conflict:
                self._done.conflicts.append(
                    f"{ours.name}: {name} was {own!r} here and {other!r} there. It is {value!r}."
                )
            if value != own or other not in sides[0].earlier:
                entry.set(f"images.{name}", {ours.id: other})
                self._done.added["setting"] += value != own and not name.endswith("searched")
                if value != other:
                    self.afterwards.append(
                        partial(Entry.set, name=f"images.{name}", values={ours.id: value})
                    )


def _versioned(value: Any, earlier: list[Any] | None) -> Versioned:
    """What an image was added with has replaced "not set"."""
    return Versioned(value, earlier or ((None, 0) if value else ()))


def _all_regions(*sides: Image) -> Any:
    first, second = sorted(sides, key=lambda image: image.regions.packed)
    shapes, names = [r.outline for r in second.regions], [r.name for r in second.regions]
    return with_regions(first._replace(regions_searched=0), shapes, names, second.regions.excluded)


def _taxonomies(db: Database, lineage: Lineage) -> list[Taxonomy]:
    numbers = lineage.earlier("project.taxonomy").get(1, [])
    bodies = [records.get(db, "taxonomy", number) for number in numbers if number]
    return [*(Taxonomy.model_validate_json(body or "{}") for body in bodies), records.taxonomy(db)]


def _same_detectors(db: Database, other: Database) -> dict[int | None, int]:
    ours = {record.body: record.number for record in records.every(db, "detector")}
    return {r.number: ours[r.body] for r in records.every(other, "detector") if r.body in ours}


def _same_images(db: Database, other: Database) -> dict[int, Image]:
    """Our image for each of theirs that we have. A renamed file is known if it holds objects."""
    pairs: dict[int, Image] = {}
    taken: set[int] = set()
    for by_name in True, False:
        for theirs in images.select(other):
            for ours in images.with_same_pixels(db, theirs._replace(id=0)):
                if theirs.id in pairs or ours.id in taken:
                    continue
                if (
                    (ours.name == theirs.name)
                    if by_name
                    else (
                        instances.count_present(db, ours.id)
                        and instances.count_present(other, theirs.id)
                    )
                ):
                    pairs[theirs.id] = ours
                    taken.add(ours.id)
    return pairs


def _lacking(db: Database, other: Database) -> list[Image]:
    known = _same_images(db, other)
    return [image for image in images.select(other) if image.id not in known]


def _own_file(project: Workspace, other: Database, image: Image) -> Path:
    """Where the image's file is for us. One inside the other copy's folder is copied into ours."""
    folder = other.path.parent
    places = (folder / image.path).resolve(), (project.folder / image.path).resolve()
    source = next(filter(Path.exists, places), Path(image.last_seen))
    if not (source.is_relative_to(folder) and source.exists()):
        return source
    target = project.folder / "images" / image.digest[:12] / source.name
    for path in image.reading.files(source):
        if path.exists() and not target.with_name(path.name).exists():
            with atomic(target.with_name(path.name)) as draft:
                (shutil.copytree if path.is_dir() else shutil.copyfile)(path, draft)
    return target
