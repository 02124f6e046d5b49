"""The project's detectors: their versions, their files and which one is in use."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from napari_mrhcp.core import worker
from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.progress import Progress, silent
from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.detection.config import MAX_SCALE, OWN_SUFFIX, DetectorConfig
from napari_mrhcp.formats.digests import digest
from napari_mrhcp.store import records
from napari_mrhcp.workflow.outputs import check_output, remember_inputs
from napari_mrhcp.workflow.workspace import Workspace

if TYPE_CHECKING:
    from napari_mrhcp.detection.detector import Detector

_MAX_BYTES = 2**30
_HELD_OUT_FILE = f"held-out{OWN_SUFFIX}"


class DetectorRecord(BaseModel):
    """What the store knows about one version of the project's detector."""

    model_config = ConfigDict(frozen=True)
    folder: str
    file: str
    digest: str
    config: DetectorConfig = Field(validation_alias=AliasChoices("config", "card"))
    groups: tuple[int, ...]
    """The group that each logit stands for; empty if the classes are not the project's."""
    trained_on: tuple[str, ...]
    """The keys of the images that it cannot be judged or probed on."""
    held_out: str | None = None
    """The digest of the network as it was judged, before it learnt from what was kept back."""


class DetectorVersion(NamedTuple):
    """One of the project's detectors, and its weights file."""

    number: int
    record: DetectorRecord
    weights: Path

    def __str__(self) -> str:
        return f"Detector {self.number} finds: {', '.join(self.record.config.classes)}."

    def without(self, keys: Iterable[str]) -> Self:
        """The network to judge on these images: the held-out one, if the final one learnt any."""
        held_out = self.record.held_out
        if not held_out or set(keys).isdisjoint(self.record.config.trained_on or ()):
            return self
        record = self.record.model_copy(update={"digest": held_out})
        return self._replace(record=record, weights=self.weights.with_name(_HELD_OUT_FILE))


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
        "the project has no detector yet. Train one until it finds objects, or give YOLO weights.",
        path=project.folder,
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
    return Detector(exported, version.record.config)


def checked(weights: Path) -> Path:
    if not weights.is_file():
        raise MrhcpError(f"{weights}: no such file.")
    if weights.suffix not in (".pt", OWN_SUFFIX) or weights.stat().st_size > _MAX_BYTES:
        raise MrhcpError(f"{weights}: weights must be a .pt or {OWN_SUFFIX} file, under 1 GB.")
    return weights.resolve()


def add_detector(
    project: Workspace,
    weights: Path,
    changes: dict[str, float],
    progress: Progress,
    held_out: Path | None = None,
) -> DetectorVersion:
    """The version with these weights and these changes to its config. It is not yet put in use.

    `held_out` is the same network before it learnt from what was kept back.
    """
    content = digest(checked(weights))
    known = [version for version in detectors(project) if version.record.digest == content]
    in_use = detector(project)
    like = in_use if in_use and in_use in known else next(reversed(known), None)
    config = like.record.config if like else prepared(project, weights, progress).config
    try:
        config = config.updated(**changes)
    except ValidationError as error:
        raise MrhcpError(
            f"A confidence must lie between 0 and 1, and a scale between 1/32 and {MAX_SCALE:g}."
        ) from error
    remember_inputs(project, [weights])
    if same := [version for version in known if version.record.config == config]:
        return same[0]
    if like:
        record = like.record.model_copy(update={"config": config})
    else:
        with project.new_version("detector") as draft:
            folder, file = draft.name, f"weights{weights.suffix}"
            shutil.copyfile(weights, draft / file)
            if held_out:
                shutil.copyfile(held_out, draft / _HELD_OUT_FILE)
        record = DetectorRecord(
            folder=folder,
            file=file,
            digest=content,
            config=config,
            groups=(),
            trained_on=(DetectorConfig.of(held_out) if held_out else config).trained_on or (),
            held_out=digest(held_out) if held_out else None,
        )
    groups = _groups(project.taxonomy, config.classes)
    body = record.model_copy(update={"groups": groups}).model_dump_json()
    return _version(project, records.add(project.db, "detector", body), body)


def export_detector(project: Workspace, target: str | Path, *, progress: Progress = silent) -> None:
    """Write the detector in use as a `.pt` file, which ultralytics and other projects read.

    Parameters
    ----------
    target : str or Path
        The file. It must end in `.pt`.
    progress : callable, optional
        Called with a message and the share done.
    """
    if Path(target).suffix != ".pt":
        raise MrhcpError(f"{target}: the name must end in .pt.")
    check_output(project, target)
    version = usable_detector(project)
    worker.run(
        "napari_mrhcp.detection.network:write_checkpoint",
        version.weights, version.record.config, Path(target).resolve(),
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
