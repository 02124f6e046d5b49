"""How an export says who gave each label, and what an import makes of that.

Other tools drop attributes that they do not know, so the class name itself carries the status:
only a person's label is written as the bare name.
"""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from napari_mrhcp.core.instance import Packed
from napari_mrhcp.core.taxonomy import CANNOT_TELL, MARKS, NOT_OBJECT, VERDICTS, fold

AUTO, NEEDS_REVIEW, UNCLASSIFIED = f" {MARKS[0]}", MARKS[1], MARKS[2]
STATUSES = ("unclassified", "auto", "flagged", "audit", "confirmed", "unclear", "rejected")
ATTRIBUTES = (
    "instance", "status", "label_set", "group", "within", "fair", "exported_as", "outline",
)  # fmt: skip
"""`fair` says that the label may calibrate. The last two reveal edits made since the export."""
Attributes = Mapping[str, str]
PREDICTED: Attributes = {"status": "auto"}
"""For objects in the output of somebody else's model."""

_ATTRIBUTE_NAMES = frozenset(ATTRIBUTES)
_UNDECIDED = STATUSES[:4]
_VERDICTS = {"rejected": VERDICTS[NOT_OBJECT], "unclear": VERDICTS[CANNOT_TELL]}


class HumanLabel(NamedTuple):
    """The part of an imported object's label that a person gave."""

    name: str
    """What a person called the object, or ""."""
    edited: bool = False
    """They did so after the export."""
    predicted: bool = False
    """The file has a label, but a model gave it."""


def attributes_in(values: Any) -> dict[str, str]:
    """Those of our attributes that a dictionary holds, as text."""
    if not isinstance(values, dict):
        return {}
    return {
        name: str(v) for name, v in values.items() if name in _ATTRIBUTE_NAMES and v is not None
    }


def fingerprint(outline: Packed) -> str:
    """The attribute `outline`: it names an outline in any project, whatever became of it since."""
    content = f"{outline.kind}{outline.box}".encode() + (outline.bits or b"")
    return hashlib.blake2b(content, digest_size=6).hexdigest()


def with_status_suffix(label: str, status: str) -> str:
    """What an export calls an instance's class. `label` is "" where it has none."""
    if status == "auto":
        return label + AUTO
    return label or (UNCLASSIFIED if status == "unclassified" else NEEDS_REVIEW)


def is_predicted(label: str) -> bool:
    return fold(label).endswith((AUTO, NEEDS_REVIEW))


def has_status_suffix(label: str) -> bool:
    return fold(label).endswith(MARKS)


def is_class(label: str) -> bool:
    """Whether a name in a file's list of classes is worth a place in a taxonomy."""
    return not has_status_suffix(label) and fold(label).strip("_") not in (
        "",
        "background",
        "ignore",
    )


def human_label(label: str, attributes: Attributes) -> HumanLabel:
    """What a person said, of all that a file gives an object."""
    get, ours = attributes.get, "instance" in attributes
    return _human_label(
        label, ours, get("status"), get("label_set"), get("within"), get("exported_as")
    )


@lru_cache(maxsize=4096)
def _human_label(
    label: str,
    ours: bool,
    status: str | None,
    label_set: str | None,
    within: str | None,
    exported_as: str | None,
) -> HumanLabel:
    label, status = " ".join(label.split()), fold(status or "")
    in_table = label_set or label if status == "auto" else label
    unchanged = fold(in_table if exported_as is None else exported_as) == fold(label)
    if status in _VERDICTS and ours and unchanged:
        name = _VERDICTS[status]
        return HumanLabel(name, exported_as is not None and name != label)
    if status == "confirmed" and fold(label).endswith(AUTO):
        return HumanLabel(label[: -len(AUTO)], True)
    if fold(label).endswith(AUTO) or (label and status == "auto" and unchanged):
        return HumanLabel(within or "", predicted=True)
    if not label or has_status_suffix(label):
        return HumanLabel(within or "")
    return HumanLabel(label, not unchanged or (status in _UNDECIDED and ours))
