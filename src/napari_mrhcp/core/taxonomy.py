"""Groups and their classes, under ids that survive every edit.

A label is one integer: a class's id, a group's id, or one of the three constants below. Stored
decisions are never rewritten. The id of a merged or split class is retired instead, and goes on
meaning the classes that it became.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from napari_mrhcp.core.errors import MrhcpError

NOT_OBJECT, CANNOT_TELL, SKIPPED = -1, -2, -3
NO_LABEL = 0
VERDICTS = {NOT_OBJECT: "not an object", CANNOT_TELL: "cannot tell", SKIPPED: "skip"}
GROUP_PREFIX = "group:"
"""Names a group that shares its name with one of several classes."""
MARKS = ("(auto)", "(needs review)", "(unclassified)")
"""In exports, these end the names of labels that no person gave."""
MAX_NAME = 100
MAX_DESCRIPTION = 300
MAX_CLASSES = 250
_NO_CLASSES = "There are no classes yet: add them with 'mrhcp classes add'."


def fold(name: str) -> str:
    """The form in which names are compared: letter case and stray spaces do not count."""
    return " ".join(unicodedata.normalize("NFC", name).split()).casefold()


def clean_name(name: str) -> str:
    """The name without stray spaces, or an error if it cannot name a class or a group."""
    name = " ".join(name.split())
    if not name or len(name) > MAX_NAME:
        raise MrhcpError(f"A name must have 1 to {MAX_NAME} characters, not {name[:30]!r}.")
    if "|" in name or not name.isprintable():
        raise MrhcpError(f"{name!r} cannot be a name: '|' and control characters are not allowed.")
    folded = fold(name)
    if folded in VERDICTS.values() or folded.startswith(GROUP_PREFIX) or folded.endswith(MARKS):
        raise MrhcpError(f"{name!r} is reserved. Choose another name.")
    return name


class Group(BaseModel):
    """Classes that belong together, which a label can name without choosing among them."""

    model_config = ConfigDict(frozen=True)
    id: int
    name: str


class Class(BaseModel):
    """A kind of object that instances are labelled as."""

    model_config = ConfigDict(frozen=True)
    id: int
    name: str
    group: int
    color: str | None = None
    """`#rrggbb`, where the user chose one."""
    protected: bool = False
    risk: int | None = None
    description: str = ""
    """How to tell it by eye."""


class Taxonomy(BaseModel):
    """A project's groups and classes. It is immutable: each edit returns a new one."""

    model_config = ConfigDict(frozen=True)
    groups: tuple[Group, ...] = ()
    classes: tuple[Class, ...] = ()
    confusable: tuple[tuple[int, int], ...] = ()
    retired: dict[int, tuple[int, ...]] = {}
    next_id: int = 1

    @classmethod
    def of(cls, groups: Mapping[str, Iterable[str]] | Iterable[str]) -> Self:
        """From `{group: [class, ...]}`, or from a flat list, where each class is its own group."""
        if not isinstance(groups, Mapping):
            groups = {name: [name] for name in groups}
        taxonomy = cls()
        for group, names in groups.items():
            for name in names:
                taxonomy = taxonomy.add(name, group)
        return taxonomy

    @property
    def class_ids(self) -> tuple[int, ...]:
        """The classes' ids, in their order."""
        return tuple(entry.id for entry in self.classes)

    def get(self, class_id: int) -> Class:
        """The class with this id."""
        for entry in self.classes:
            if entry.id == class_id:
                return entry
        raise MrhcpError(f"{self.name(class_id) or class_id!r} is not a class.")

    def allowed(self, label: int) -> tuple[int, ...]:
        """The classes that a label may mean: one for a class, several for a group only."""
        if label in self.retired:
            found = (c for successor in self.retired[label] for c in self.allowed(successor))
            return tuple(dict.fromkeys(found))
        return tuple(entry.id for entry in self.classes if label in (entry.id, entry.group))

    def resolve(self, label: int) -> int:
        """The label as a class wherever it now means just one, so that equal labels compare so."""
        classes = self.allowed(label)
        return classes[0] if len(classes) == 1 else label

    def name(self, label: int) -> str:
        """What to call a label. A split class is called by its successors."""
        names = VERDICTS | {c.id: c.name for c in self.classes}
        names |= {group.id: group.name for group in self.groups}
        return names.get(label) or " or ".join(self.name(c) for c in self.allowed(label))

    def find(self, name: str) -> int | None:
        """The label with this name: a verdict, else a class, else a group."""
        wanted = fold(name)
        if wanted.startswith(GROUP_PREFIX):
            return self._group_named(wanted.removeprefix(GROUP_PREFIX))
        named = {fold(entry.name): entry.id for entry in self.classes}
        named |= {word: label for label, word in VERDICTS.items()}
        return named.get(wanted) or self._group_named(wanted)

    def label(self, name_or_id: str | int) -> int:
        """Like `find`, but an unknown name or id is an error."""
        label = self.find(name_or_id) if isinstance(name_or_id, str) else int(name_or_id)
        if label is None or not (label in VERDICTS or self.allowed(label)):
            known = ", ".join(entry.name for entry in self.classes)
            advice = f"The classes are: {known}." if known else _NO_CLASSES
            raise MrhcpError(f"Unknown class {name_or_id!r}. {advice}")
        return label

    def add(self, name: str, group: str | None = None) -> Self:
        """Add a class, and its group if that is new. With no group, it gets one of its own."""
        if len(self.classes) >= MAX_CLASSES:
            raise MrhcpError(f"A taxonomy holds at most {MAX_CLASSES} classes.")
        grown, group_id = self._with_group(group or name)
        entry = Class(id=grown.next_id, name=self._unused(name, self.classes), group=group_id)
        return grown._with(classes=(*self.classes, entry), next_id=entry.id + 1)

    def with_classes_of(self, other: "Taxonomy", label: int) -> tuple[Self, tuple[int, ...]]:
        """Add the classes that another taxonomy's label means, by name. Returns their ids too."""
        grown, entries = self, [other.get(class_id) for class_id in other.allowed(label)]
        for entry in entries:
            if grown.find(entry.name) not in grown.class_ids:
                grown = grown.add(entry.name, other.name(entry.group))
        return grown, tuple(grown.label(entry.name) for entry in entries)

    def rename(self, label: int, name: str) -> Self:
        """Rename a class or a group. A group that only stands for one class follows it."""
        if label in self.class_ids:
            old, others = self.get(label), [entry for entry in self.classes if entry.id != label]
            renamed = self._update(label, name=self._unused(name, others))
            alone = self.allowed(old.group) == (label,) and self.name(old.group) == old.name
            free = self._group_named(name) in (None, old.group)
            return renamed.rename(old.group, name) if alone and free else renamed
        name = self._unused(name, [group for group in self.groups if group.id != label])
        groups = (Group(id=label, name=name) if g.id == label else g for g in self.groups)
        return self._with(groups=tuple(groups))

    def recolor(self, class_id: int, color: str | None) -> Self:
        """Give a class a colour such as "#1f77b4", or with None its default one."""
        if color is not None and not re.fullmatch("#[0-9a-fA-F]{6}", color):
            raise MrhcpError(f"{color!r} is not a colour. Write it like '#1f77b4'.")
        return self._update(class_id, color=color)

    def protect(self, class_id: int, protected: bool = True) -> Self:
        """Hold a class to the limit on errors on its own, or stop doing so."""
        return self._update(class_id, protected=protected)

    def describe(self, class_id: int, description: str) -> Self:
        """Say how to tell a class by eye. The review card shows it."""
        if len(description := " ".join(description.split())) > MAX_DESCRIPTION:
            raise MrhcpError(f"A description may have at most {MAX_DESCRIPTION} characters.")
        return self._update(class_id, description=description)

    def set_risk(self, class_id: int, risk: int | None) -> Self:
        """Give a class a risk level for shaping the sets. Higher is graver."""
        return self._update(class_id, risk=risk)

    def set_confusable(self, pairs: Iterable[tuple[int, int]]) -> Self:
        """Name the pairs of classes that shaped sets should keep apart."""
        return self._with(confusable=tuple((self.get(a).id, self.get(b).id) for a, b in pairs))

    def move(self, class_id: int, group: str) -> Self:
        """Move a class to a group, which is made if its name is new."""
        grown, group_id = self._with_group(group)
        return grown._update(class_id, group=group_id)._without_empty_groups(class_id)

    def merge(self, class_id: int, into: int) -> Self:
        """Merge a class into another, which takes over its labels."""
        if self.get(class_id) == self.get(into):
            raise MrhcpError("A class cannot be merged into itself.")
        return self._retire(class_id, (into,))._without_empty_groups(into)

    def split(self, class_id: int, names: Sequence[str]) -> Self:
        """Replace a class by several. Its instances are then known only to be one of those."""
        if len(names) < 2:
            raise MrhcpError("Splitting a class takes at least two names.")
        group = self.name(self.get(class_id).group)
        successors = tuple(range(self.next_id, self.next_id + len(names)))
        taxonomy = self._retire(class_id, successors)
        for name in names:
            taxonomy = taxonomy.add(name, group)
        return taxonomy

    def _with(self, **changes: Any) -> Self:
        changed = self.model_copy(update=changes)
        by_group = tuple(sorted(changed.classes, key=lambda entry: entry.group))
        return changed.model_copy(update={"classes": by_group})

    def _update(self, class_id: int, **changes: Any) -> Self:
        entry = self.get(class_id).model_copy(update=changes)
        return self._with(classes=tuple(entry if c.id == class_id else c for c in self.classes))

    def _group_named(self, name: str) -> int | None:
        return next((group.id for group in self.groups if fold(group.name) == fold(name)), None)

    def _with_group(self, name: str) -> tuple[Self, int]:
        if known := self._group_named(name):
            return self, known
        group = Group(id=self.next_id, name=clean_name(name))
        return self._with(groups=(*self.groups, group), next_id=group.id + 1), group.id

    def _retire(self, class_id: int, successors: tuple[int, ...]) -> Self:
        return self._with(
            classes=tuple(entry for entry in self.classes if entry.id != class_id),
            confusable=tuple(pair for pair in self.confusable if class_id not in pair),
            retired=self.retired | {class_id: successors},
        )

    def _without_empty_groups(self, heir: int) -> Self:
        empty = {group.id for group in self.groups} - {entry.group for entry in self.classes}
        return self._with(
            groups=tuple(group for group in self.groups if group.id not in empty),
            retired=self.retired | dict.fromkeys(empty, (heir,)),
        )

    @staticmethod
    def _unused(name: str, others: Iterable[Class | Group]) -> str:
        name = clean_name(name)
        if any(fold(other.name) == fold(name) for other in others):
            raise MrhcpError(f"The name {name!r} is used twice.")
        return name
