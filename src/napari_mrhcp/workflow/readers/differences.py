"""The objects on which readers differ, and which nobody has settled."""

from typing import NamedTuple

from napari_mrhcp.store import answers, instances
from napari_mrhcp.store.answers import Answer
from napari_mrhcp.store.instances import State
from napari_mrhcp.workflow.workspace import Workspace


class Difference(NamedTuple):
    """An object on which readers differ. `decide(..., how="settle")` gives it its final label."""

    instance: int
    image: str
    x: float
    y: float
    answers: tuple[tuple[str, str], ...]
    """Each reader and their label, in the order in which they answered."""

    def __str__(self) -> str:
        return "; ".join(f"{reader}: {label}" for reader, label in self.answers)


def differences(project: Workspace) -> list[Difference]:
    """The objects on which readers differ. Until they are settled they do not train the model.

    Returns
    -------
    list of Difference
    """
    stored = instances.by_id(project.db, answers.with_several(project.db))
    stored = stored[stored["disputed"] & (stored["state"] == State.PRESENT)]
    standing = answers.standing(project.db, stored["id"])
    taxonomy, names = project.taxonomy, {image.id: image.name for image in project.images()}
    found = []
    for number, image, x, y in stored[["id", "image", "x", "y"]].tolist():
        given = sorted(standing[number], key=answers.age)
        named = tuple((reader_title(answer), taxonomy.name(answer.label)) for answer in given)
        found.append(Difference(number, names[image], x, y, named))
    return found


def reader_title(answer: Answer) -> str:
    """The reader's name, and in what capacity they answered if it was not their first reading."""
    if answer.settles:
        return f"{answer.reader} (settled)"
    return answer.reader if answer.reading == 1 else f"{answer.reader} (again)"
