"""Joining two copies' taxonomies, in which the same id may have come to mean different classes."""

from collections import Counter
from collections.abc import Callable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.taxonomy import Class, Group, Taxonomy, fold
from napari_mrhcp.store.lineage import Versioned, newer

Versions = dict[int, list[Class | Group]]
"""By id, what each class and group has been, oldest first."""
_EDITED_APART = "Make the classes alike in both copies, and merge again."


class JoinedTaxonomy(NamedTuple):
    """The classes of two copies of a project, as one taxonomy."""

    taxonomy: Taxonomy
    labels: dict[int, int]
    """Our id for each of the other copy's classes and groups."""
    conflicts: list[str]


def join_taxonomies(ours: Sequence[Taxonomy], theirs: Sequence[Taxonomy]) -> JoinedTaxonomy:
    """Take in the other copy's edits. Each copy is given as all its versions, oldest first."""
    own, other = _versions(ours), _versions(theirs)
    labels = _same_entries(own, other, ours[-1], theirs[-1])
    next_id = ours[-1].next_id
    for label in sorted(other.keys() - labels.keys()):
        labels[label], next_id = next_id, next_id + 1
    other = {labels[n]: [_renumbered(e, labels) for e in entries] for n, entries in other.items()}
    name = {label: entries[-1].name for label, entries in (other | own).items()}

    retired = dict(ours[-1].retired)
    for label, heirs in theirs[-1].retired.items():
        successors = tuple(labels[heir] for heir in heirs)
        if label in labels and set(retired.setdefault(labels[label], successors)) != {*successors}:
            raise MrhcpError(
                f"{name[labels[label]]!r} was merged or split in two ways. {_EDITED_APART}"
            )

    conflicts = []
    entries = {}
    for label in own | other:
        entries[label], differences = _joined(own.get(label), other.get(label), name)
        conflicts += [] if label in retired else differences
    classes = [e for n, e in entries.items() if isinstance(e, Class) and n not in retired]
    used = {entry.group for entry in classes}
    groups = [entries[label] for label in sorted(used)]
    for label in {n for n, e in entries.items() if isinstance(e, Group)} - used - retired.keys():
        # Each copy has moved some of its classes away.
        members = (n for n, past in (other | own).items() if label in map(_group_of, past))
        retired[label] = tuple(members)
    retired = {label: heirs for label, heirs in retired.items() if label not in used}
    _check(classes, groups, retired)

    pairs = [*ours[-1].confusable, *((labels[a], labels[b]) for a, b in theirs[-1].confusable)]
    joined = {
        "groups": tuple(groups),
        "classes": tuple(sorted(classes, key=lambda entry: entry.group)),
        "confusable": tuple(pair for pair in dict.fromkeys(pairs) if not retired.keys() & pair),
        "retired": retired,
        "next_id": next_id,
    }
    return JoinedTaxonomy(ours[-1].model_copy(update=joined), labels, conflicts)


def _versions(taxonomies: Sequence[Taxonomy]) -> Versions:
    """Of the classes and groups that labels may still name."""
    last = taxonomies[-1]
    every: list[Class | Group] = [entry for each in taxonomies for entry in each.classes]
    every += [group for each in taxonomies for group in each.groups]
    found = {}
    for label in (*last.class_ids, *(group.id for group in last.groups), *last.retired):
        found[label] = [entry for entry in every if entry.id == label]
    return {label: entries for label, entries in found.items() if entries}


def _same_entries(
    own: Versions, other: Versions, ours: Taxonomy, theirs: Taxonomy
) -> dict[int, int]:
    def names(entries: list[Class | Group]) -> list[str]:
        return [fold(entry.name) for entry in entries]

    def from_before_the_copy(a: int, b: int) -> bool:
        return a == b and names(own[a])[0] == names(other[b])[0]

    def named_alike(a: int, b: int) -> bool:
        return (a in ours.retired) == (b in theirs.retired) and names(own[a])[-1] == names(
            other[b]
        )[-1]

    def once_named_alike(a: int, b: int) -> bool:
        return bool({*names(own[a])} & {*names(other[b])})

    same: dict[int, int] = {}
    signs: list[Callable[[int, int], bool]] = [from_before_the_copy, named_alike, once_named_alike]
    for sign in signs:
        for b in sorted(other.keys() - same.keys()):
            free = sorted(own.keys() - set(same.values()))
            if found := [a for a in free if type(own[a][0]) is type(other[b][0]) and sign(a, b)]:
                same[b] = found[0]
    return same


def _renumbered(entry: Class | Group, labels: dict[int, int]) -> Class | Group:
    group = {"group": labels.get(entry.group, 0)} if isinstance(entry, Class) else {}
    return entry.model_copy(update={"id": labels[entry.id], **group})


def _group_of(entry: Class | Group) -> int | None:
    return entry.group if isinstance(entry, Class) else None


def _joined(
    own: list[Class | Group] | None, other: list[Class | Group] | None, names: dict[int, str]
) -> tuple[Class | Group, list[str]]:
    """One class or group with the newer of each property, and the conflicts among those."""
    if not (own and other):
        return (own or other or [])[-1], []
    chosen, conflicts = {}, []
    for field in type(own[0]).model_fields:
        a, b = ([getattr(entry, field) for entry in side] for side in (own, other))
        shown = names.get if field == "group" else repr
        chosen[field], conflict = newer(Versioned(a[-1], a), Versioned(b[-1], b), shown)
        if conflict:
            conflicts.append(
                f"The {field} of {own[-1].name!r} differs. It is {shown(chosen[field])}."
            )
    return own[-1].model_copy(update=chosen), conflicts


def _check(
    classes: Sequence[Class], groups: Sequence[Class | Group], retired: dict[int, tuple[int, ...]]
) -> None:
    for entries in classes, groups:
        for name, count in Counter(fold(entry.name) for entry in entries).items():
            if count > 1:
                raise MrhcpError(f"The name {name!r} means two different things. {_EDITED_APART}")
    try:
        TopologicalSorter(retired).prepare()
    except CycleError:
        raise MrhcpError(f"Classes were merged in opposite directions. {_EDITED_APART}") from None
