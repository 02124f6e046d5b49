"""Numbered, immutable JSON records, and which of each kind the project uses."""

from functools import lru_cache
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict

from napari_mrhcp.core.taxonomy import Taxonomy
from napari_mrhcp.store.database import Database
from napari_mrhcp.store.history import Entry

Kind = Literal[
    "taxonomy",
    "model",
    "detector",
    "calibration",
    "answer_table",
    "finding",
    "source",
    "returned_export",
]
"""A finding says which instances a segmenter made. The last two are paths of files
that were read: see `workflow.outputs`."""


class Record(NamedTuple):
    """One numbered version of a taxonomy, model, calibration or detector, as JSON."""

    number: int
    time: str
    body: str


class Settings(BaseModel):
    """The options that a project remembers."""

    model_config = ConfigDict(frozen=True)
    max_error: float | None = None
    confidence: float | None = None
    coverage: float | None = None
    method: str = "mrhcp"
    bins: int = 0
    adjustment: str | None = None
    """The JSON of a prior correction or a hinge-loss head."""
    cap: int | None = None
    """The most labels of one class that train."""
    measurements: tuple[str, ...] = ()
    """The imported measurements that are features."""
    audit_rate: float | None = None
    """With None, the number of audits follows from the limit."""
    frozen: bool = False
    set_up: bool = False
    """This and the next two are choices about the study: see `workflow.study.remember`."""
    whole_images: bool = False
    find_method: str | None = None
    blind: bool | None = None
    """Whether review hides the images' names. None: once any image has a condition."""


def add(db: Database, kind: Kind, body: str) -> int:
    with db.transaction():
        number = db.value("SELECT coalesce(max(number), 0) + 1 FROM records WHERE kind = ?", kind)
        db.write("INSERT INTO records (kind, number, body) VALUES (?, ?, ?)", kind, number, body)
        return number


def get(db: Database, kind: str, number: int | None) -> str | None:
    return db.value("SELECT body FROM records WHERE kind = ? AND number = ?", kind, number)


def every(db: Database, kind: Kind) -> list[Record]:
    rows = db.read("SELECT number, time, body FROM records WHERE kind = ? ORDER BY number", kind)
    return [Record(*row) for row in rows]


def put(db: Database, kind: str, number: int, body: str) -> None:
    """Write a record under a number of the caller's, such as an image's frozen labels."""
    db.write("REPLACE INTO records (kind, number, body) VALUES (?, ?, ?)", kind, number, body)


def in_use(db: Database, kind: Kind) -> int | None:
    return db.value(f"SELECT {kind} FROM project")


def use(
    db: Database, kind: Literal["model", "detector", "calibration"], number: int | None
) -> None:
    db.write(f"UPDATE project SET {kind} = ?", number)


def settings(db: Database) -> Settings:
    return Settings.model_validate_json(db.value("SELECT settings FROM project"))


def update_settings(db: Database, **changes: object) -> None:
    with db.transaction():
        changed = settings(db).model_copy(update=changes)
        db.write("UPDATE project SET settings = ?", changed.model_dump_json())


def taxonomy(db: Database) -> Taxonomy:
    [(body, next_label)] = db.read(
        "SELECT body, next_label FROM project "
        "LEFT JOIN records ON kind = 'taxonomy' AND number = taxonomy"
    )
    return _parse_taxonomy(body or "{}", next_label)


def set_taxonomy(entry: Entry, edited: Taxonomy) -> None:
    if edited != taxonomy(entry.db):
        entry.set("project.taxonomy", {1: add(entry.db, "taxonomy", edited.model_dump_json())})
        entry.db.write("UPDATE project SET next_label = max(next_label, ?)", edited.next_id)


@lru_cache(maxsize=8)
def _parse_taxonomy(body: str, next_label: int) -> Taxonomy:
    return Taxonomy.model_validate_json(body).model_copy(update={"next_id": next_label})
