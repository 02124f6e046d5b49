"""Mapping the class names in an imported file to a taxonomy's labels."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from napari_mrhcp.core.errors import MrhcpError, Remedy
from napari_mrhcp.core.taxonomy import GROUP_PREFIX, NO_LABEL, SKIPPED, Taxonomy, fold


class ClassMapping(NamedTuple):
    """The project's labels for the class names in an import."""

    taxonomy: Taxonomy
    labels: dict[str, int]
    """By the name in the file. Names that have no place are absent."""
    problem: MrhcpError | None
    """What is wrong with those."""


def map_names(
    taxonomy: Taxonomy,
    declared: Mapping[str, str | None],
    used: Sequence[str],
    mapping: Mapping[str, str | None],
    *,
    grow: bool,
) -> ClassMapping:
    """`declared` has the file's classes and groups. `mapping` is by folded name."""
    targets = {name: _target(name, taxonomy, mapping) for name in (*declared, *used)}
    refused = {}
    new = {**declared, **_unlisted(taxonomy, declared, used, targets)} if grow else {}
    for name, group in new.items():
        target, label = fold(targets[name]), taxonomy.find(targets[name])
        # A class may share the name of its group, which `find` would give in its place.
        if target and not target.startswith(GROUP_PREFIX) and (label is None or group):
            try:
                taxonomy = taxonomy.add(targets[name], group)
            except MrhcpError as error:
                refused[name] = str(error)

    labels = {}
    for name in used:
        label = taxonomy.find(targets[name]) if targets[name].strip() else NO_LABEL
        if label is not None:
            labels[name] = NO_LABEL if label == SKIPPED else label
    unknown = [name for name in used if name not in labels]
    return ClassMapping(taxonomy, labels, _problem(unknown, targets, refused, taxonomy))


def _target(name: str, taxonomy: Taxonomy, mapping: Mapping[str, str | None]) -> str:
    """What a name is to be read as. A column with empty cells often gives class 1 as 1.0."""
    spellings = name, re.sub(r"^(\d+)\.0+$", r"\1", name)
    known = next((s for s in spellings if fold(s) in mapping or taxonomy.find(s)), name)
    return mapping.get(fold(known), known) or ""


def _unlisted(
    taxonomy: Taxonomy, listed: Mapping[str, object], used: Sequence[str], targets: dict[str, str]
) -> dict[str, None]:
    """The other names to add. Bare numbers beside named classes most likely stand for those."""
    names = [name for name in used if name not in listed]
    words = [name for name in names if not targets[name].isdecimal()]
    numbers = sorted(set(names) - set(words), key=lambda name: targets[name].zfill(9))
    others = [*(entry.name for entry in taxonomy.classes), *(targets[name] for name in listed)]
    return dict.fromkeys(words + (numbers if all(map(str.isdecimal, others)) else []))


def _problem(
    unknown: list[str], targets: dict[str, str], refused: dict[str, str], taxonomy: Taxonomy
) -> MrhcpError | None:
    if not unknown:
        return None
    if unknown[0] in refused:
        return MrhcpError(refused[unknown[0]], remedy=Remedy.MAP)
    shown = ", ".join(repr(targets[name][:100]) for name in unknown[:10])
    known = ", ".join(entry.name for entry in taxonomy.classes)
    numbers = all(targets[name].isdecimal() for name in unknown)
    return MrhcpError(
        f"unknown class {shown}{', ...' if len(unknown) > 10 else ''}. The project has: {known}.",
        remedy=Remedy.CLASS_NAMES if numbers else Remedy.ADD_CLASSES,
    )
