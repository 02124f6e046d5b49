"""The project's detectors: their versions, their files and which one is in use."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError

from napari_mrhcp.core import worker
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.detection.card import MAX_SCALE, OWN_SUFFIX, Card
from napari_mrhcp.formats.digests import digest
from napari_mrhcp.store import records
from napari_mrhcp.workflow.outputs import check_output, remember_inputs
from napari_mrhcp.workflow.workspace import Workspace

if TYPE_CHECKING:
    from napari_mrhcp.detection.detector import Detector

_MAX_BYTES = 2**30


class DetectorRecord(BaseModel):
    model_config = ConfigDict(frozen=True)
    folder: str
    file: str
    digest: str
    card: Card
    groups: tuple[int, ...]
    """The group that each logit stands for; empty if the classes are not the project's."""
    trained_on: tuple[str, ...]


class DetectorVersion(NamedTuple):
    number: int
    record: DetectorRecord
    weights: Path


def detectors(project: Workspace) -> list[DetectorVersion]:
    """Every detector that the project has had, oldest first."""
    return [
        _version(project, each.number, each.body) for each in records.every(project.db, "detector")
    ]


def detector(project: Workspace) -> DetectorVersion | None:
    """The detector in use."""
    number = records.in_use(project.db, "detector")
    body = records.get(project.db, "detector", number)
    return _version(project, number, body) if number and body else None


def usable_detector(project: Workspace) -> DetectorVersion:
    if version := detector(project):
        return version
    raise MrhcpError(
        f"{project.folder}: the project has no detector yet. Train one, or give YOLO weights."
    )


def prepared(project: Workspace, weights: Path, progress: Progress = silent) -> "Detector":
    """Any weights file, checked and ready to run."""
    from napari_mrhcp.detection.detector import export

    return export(checked(weights), _exported(project, digest(weights)), progress)


def runnable(project: Workspace, version: DetectorVersion, progress: Progress) -> "Detector":
    """Like `prepared`, but with no need for torch while the cache has the exported network."""
    from napari_mrhcp.detection.detector import Detector

    exported = _exported(project, version.record.digest)
    if not exported.exists():
        exported = prepared(project, version.weights, progress).exported
    return Detector(exported, version.record.card)


def checked(weights: Path) -> Path:
    if not weights.is_file():
        raise MrhcpError(f"{weights}: no such file.")
    if weights.suffix not in (".pt", OWN_SUFFIX) or weights.stat().st_size > _MAX_BYTES:
        raise MrhcpError(f"{weights}: weights must be a .pt or {OWN_SUFFIX} file, under 1 GB.")
    return weights.resolve()


def add_detector(
    project: Workspace, weights: Path, changes: dict[str, float], progress: Progress
) -> DetectorVersion:
    """The version with these weights and these changes to its card. It is not yet put in use."""
    content = digest(checked(weights))
    known = [version for version in detectors(project) if version.record.digest == content]
    in_use = detector(project)
    like = in_use if in_use and in_use in known else next(reversed(known), None)
    card = like.record.card if like else prepared(project, weights, progress).card
    try:
        card = card.but(**changes)
    except ValidationError as error:
        raise MrhcpError(
            f"A confidence must lie between 0 and 1, and a scale between 1/32 and {MAX_SCALE:g}."
        ) from error
    remember_inputs(project, [weights])
    if same := [version for version in known if version.record.card == card]:
        return same[0]
    if like:
        folder, file = like.record.folder, like.record.file
    else:
        with project.new_version("detector") as draft:
            folder, file = draft.name, f"weights{weights.suffix}"
            shutil.copyfile(weights, draft / file)
    body = DetectorRecord(
        folder=folder,
        file=file,
        digest=content,
        card=card,
        groups=_groups(project.taxonomy, card.classes),
        trained_on=card.trained_on or (),
    ).model_dump_json()
    return _version(project, records.add(project.db, "detector", body), body)


def export_detector(project: Workspace, target: str | Path, *, progress: Progress = silent) -> None:
    """Write the detector in use as a `.pt` file, which ultralytics and other projects read."""
    if Path(target).suffix != ".pt":
        raise MrhcpError(f"{target}: the name must end in .pt.")
    check_output(project, target)
    version = usable_detector(project)
    worker.run(
        "napari_mrhcp.detection.network:write_checkpoint",
        version.weights, version.record.card, Path(target).resolve(),
        progress=progress, message="Writing the detector",
    )  # fmt: skip


def _version(project: Workspace, number: int, body: str) -> DetectorVersion:
    record = DetectorRecord.model_validate_json(body)
    folder = project.version_folder("detector", record.folder)
    return DetectorVersion(number, record, folder / Path(record.file).name)


def _exported(project: Workspace, content: str) -> Path:
    return project.folder / "cache" / "detectors" / Path(content).name


def _groups(taxonomy: Taxonomy, names: tuple[str, ...]) -> tuple[int, ...]:
    """Each name's group, where all are names of groups, or else of classes."""
    labels = [taxonomy.find(f"group:{name}") for name in names]
    if not all(labels):
        labels = [taxonomy.find(name) for name in names]
    classes = [taxonomy.allowed(label) if label else () for label in labels]
    return tuple(taxonomy.get(each[0]).group for each in classes) if all(classes) else ()
