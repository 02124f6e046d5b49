"""A model on disk: one JSON file that names its arrays and trees. Nothing in it is code."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from napari_mrhcp.classifier.forest import Forest
from napari_mrhcp.core.files import atomic

HEADER, ARRAYS = "model.json", "arrays.npz"
P = TypeVar("P", bound="Part")


@dataclass
class _Context:
    """Where the values that JSON does not hold are put, or found."""

    folder: Path
    arrays: Any = field(default_factory=dict)
    texts: dict[str, bytes] = field(default_factory=dict)

    def trees(self, digest: str) -> Path:
        return self.folder / f"trees-{int(digest, 16):016x}.txt"


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:16]


def _put_array(array: NDArray, info: Any) -> str:
    name = str(len(info.context.arrays))
    info.context.arrays[name] = array
    return name


def _get_array(value: Any, info: Any) -> NDArray:
    return info.context.arrays[value] if info.context else value


def _put_trees(trees: Forest, info: Any) -> str:
    text = trees.text.encode()
    info.context.texts[_digest(text)] = text  # written later: pydantic would hide a full disk
    return _digest(text)


def _get_trees(value: Any, info: Any) -> Forest:
    if not info.context:
        return value
    text = info.context.trees(value).read_bytes()
    if _digest(text) != value:
        raise ValueError("its trees were altered")
    return Forest(text.decode())


Array = Annotated[NDArray, PlainValidator(_get_array), PlainSerializer(_put_array)]
Trees = Annotated[Forest, PlainValidator(_get_trees), PlainSerializer(_put_trees)]


class Part(BaseModel):
    """A model, or a piece of one."""

    model_config = ConfigDict(frozen=True, extra="forbid", arbitrary_types_allowed=True)


def write(part: Part, folder: Path) -> None:
    with atomic(folder) as draft:
        draft.mkdir()
        context = _Context(draft)
        (draft / HEADER).write_text(part.model_dump_json(context=context), encoding="utf-8")
        np.savez(draft / ARRAYS, **context.arrays)
        for digest, text in context.texts.items():
            context.trees(digest).write_bytes(text)


def read(kind: type[P], folder: Path) -> P:
    with (folder / ARRAYS).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
        return kind.model_validate_json(
            (folder / HEADER).read_bytes(), context=_Context(folder, arrays)
        )
