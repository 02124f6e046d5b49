"""Putting the names in an imported file onto a taxonomy."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.taxonomy import GROUP_PREFIX, NO_LABEL, SKIPPED, Taxonomy, fold
from napari_mrhcp.formats.marks import is_mark


class Naming(NamedTuple):
    taxonomy: Taxonomy
    labels: dict[str, int]
    """By the name in the file. Names that have no place are absent."""
    problem: str
    """What is wrong with those, or ""."""


def place_names(
    taxonomy: Taxonomy,
    declared: Mapping[str, str | None],
    used: Iterable[str],
    mapping: Mapping[str, str | None],
    *,
    grow: bool,
) -> Naming:
    """`declared` has the file's classes and groups. A name mapped to None or "" is no label."""
    renamed = {fold(name): target or "" for name, target in mapping.items()}
    targets = {name: renamed.get(fold(name), name) for name in (*declared, *used)}
    refused = {}
    if grow:
        listed = {name: group for name, group in declared.items() if not is_mark(name)}
        for name, group in (listed | _unlisted(taxonomy, listed, used, targets)).items():
            target = targets[name]
            if target.strip() and taxonomy.find(target) is None and not _is_group(target):
                try:
                    taxonomy = taxonomy.add(target, group)
                except MrhcpError as error:
                    refused[name] = str(error)
            elif target.strip() and group and name in listed:
                with suppress(MrhcpError):  # a class may share its group's name
                    taxonomy = taxonomy.add(target, group)

    found = {n: taxonomy.find(targets[n]) if targets[n].strip() else NO_LABEL for n in used}
    labels = {
        n: NO_LABEL if label == SKIPPED else label
        for n, label in found.items()
        if label is not None
    }
    unknown = [name for name in found if name not in labels]
    return Naming(taxonomy, labels, _problem(unknown, targets, refused, taxonomy))


def _is_group(name: str) -> bool:
    return fold(name).startswith(GROUP_PREFIX)


def _unlisted(
    taxonomy: Taxonomy, listed: Mapping[str, object], used: Iterable[str], targets: dict[str, str]
) -> dict[str, None]:
    """The other names to add. Bare numbers beside named classes most likely stand for those."""
    names = [name for name in used if name not in listed]
    words = [name for name in names if not targets[name].isdecimal()]
    numbers = sorted(set(names) - set(words), key=lambda name: targets[name].zfill(9))
    others = [*(entry.name for entry in taxonomy.classes), *(targets[name] for name in listed)]
    return dict.fromkeys(words + (numbers if all(map(str.isdecimal, others)) else []))


def _problem(
    unknown: list[str], targets: dict[str, str], refused: dict[str, str], taxonomy: Taxonomy
) -> str:
    if not unknown:
        return ""
    if unknown[0] in refused:
        return f"{refused[unknown[0]]} Give {unknown[0][:100]!r} another name with --map."
    shown = ", ".join(repr(targets[name][:100]) for name in unknown[:10])
    known = ", ".join(entry.name for entry in taxonomy.classes)
    numbers = all(targets[name].isdecimal() for name in unknown)
    advice = "--class-names FILE to name the numbers" if numbers else "--add-classes"
    return (
        f"unknown class {shown}{', ...' if len(unknown) > 10 else ''}. The project has: {known}. "
        f"Use --map NAME=CLASS, or {advice}."
    )
