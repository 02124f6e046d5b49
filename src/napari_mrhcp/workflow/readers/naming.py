"""Who is answering."""

from napari_mrhcp.core.errors import MrhcpError
from napari_mrhcp.core.taxonomy import MAX_NAME, fold
from napari_mrhcp.store import answers
from napari_mrhcp.workflow.workspace import Workspace


def readers(project: Workspace) -> list[str]:
    """The names of everyone who has given a label, in the order of their first.

    Returns
    -------
    list of str
    """
    return answers.readers(project.db)


def reader_named(project: Workspace, name: str | None) -> str:
    """A name as the project already spells it, so that "ann" is Ann. None is the present reader."""
    if name is None:
        return project.db.reader
    name = " ".join(name.split())
    if not (name and len(name) <= MAX_NAME and name.isprintable()):
        raise MrhcpError(f"A reader's name must have 1 to {MAX_NAME} printable characters.")
    if not any(n != name and fold(n) == fold(name) for n in answers.every_name(project.db)):
        return name
    return next((known for known in readers(project) if fold(known) == fold(name)), name)
