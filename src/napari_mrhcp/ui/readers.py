"""The Project menu's entries for blind review and for several readers."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog, QInputDialog, QMenu, QMessageBox

from napari_mrhcp import MergedCopy
from napari_mrhcp.ui import preferences
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.steps import open_tool
from napari_mrhcp.ui.widgets import literal

_NAME = "reader"


def greet(session: Session) -> None:
    """Answer under the name that was last chosen, and say so where it matters."""
    if session.project and (name := preferences.saved_settings().value(_NAME)):
        _answer_as(session, name)


def add_to_menu(session: Session, menu: QMenu) -> None:
    project = session.project
    assert project

    def add(to: QMenu, words: str, action: Callable[[], object]) -> None:
        def do() -> None:
            with session.reporting():
                action()

        to.addAction(literal(words), do)

    blind = session.snapshot.blind
    add(menu, "Review blind", partial(_set_blind, session, not blind))
    menu.actions()[-1].setCheckable(True)
    menu.actions()[-1].setChecked(blind)
    readers = menu.addMenu("Readers")
    add(readers, f"Answer as somebody other than {project.reader}…", partial(_ask_name, session))
    add(readers, "Second reading…", partial(open_tool, session, "second_reading"))
    add(readers, "Settle differences…", partial(open_tool, session, "settling"))
    add(readers, "Agreement…", partial(open_tool, session, "agreement"))
    add(readers, "Merge another copy…", partial(_merge, session))


def _set_blind(session: Session, blind: bool) -> None:
    def done(_: None) -> None:
        session.announce()
        session.say(f"Images {'now have code names' if blind else 'have their own names again'}.")

    assert session.project
    session.edits.save(partial(session.project.set_blind, blind), done, undoable=False)


def _ask_name(session: Session) -> None:
    project = session.project
    assert project

    def ask(readers: list[str]) -> None:
        known = [*dict.fromkeys([project.reader, *readers])]
        name, chosen = QInputDialog.getItem(session.parent(), "Reader", "Who is answering?", known)
        if chosen:
            _answer_as(session, name)

    session.jobs.briefly("readers", project.readers, ask)


def _answer_as(session: Session, name: str) -> None:
    """In its turn, so that the answers that wait keep their reader."""
    project = session.project
    assert project

    def done(_: None) -> None:
        preferences.saved_settings().setValue(_NAME, project.reader)
        session.say(f"You are answering as {project.reader}.")

    session.edits.save(partial(setattr, project, "reader", name), done, undoable=False)


def _merge(session: Session) -> None:
    project = session.project
    assert project

    def done(merged: MergedCopy) -> None:
        first, *rest = str(merged).splitlines()
        session.say(first + " Project > Undo takes it back." * merged.changed)
        if rest:
            box = QMessageBox(session.parent(), windowTitle="Merged")
            box.setTextFormat(Qt.TextFormat.PlainText)
            box.setText(session.blinding.masked("\n".join([first, *rest[:6]])))
            box.setDetailedText(session.blinding.masked("\n".join(merged.conflicts)))
            box.finished.connect(box.deleteLater)
            box.open()

    if folder := QFileDialog.getExistingDirectory(session.parent(), "Which copy shall be merged?"):
        session.run("Merging", lambda progress: project.merge_copy(folder, progress=progress), done)
