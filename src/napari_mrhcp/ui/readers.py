"""The Project menu's entries for blind review and for several readers."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import QSettings, Qt
from qtpy.QtWidgets import QFileDialog, QInputDialog, QMenu, QMessageBox

from napari_mrhcp import MergedCopy
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.steps import open_tool
from napari_mrhcp.ui.widgets import literal

_NAME = "reader"


def saved_settings() -> QSettings:
    """Those of this computer's user, since a project may be shared."""
    return QSettings("napari-mrhcp", "napari-mrhcp")


def greet(session: Session) -> None:
    """Answer under the name that was last chosen, and say so where it matters."""
    if project := session.project:
        with session.reporting():
            if name := saved_settings().value(_NAME):
                project.reader = name
                session.say(f"You are answering as {project.reader}.")


def add_to_menu(session: Session, menu: QMenu) -> None:
    project = session.project
    assert project

    def add(to: QMenu, words: str, action: Callable[[], object]) -> None:
        def do() -> None:
            with session.reporting():
                action()

        to.addAction(literal(words), do)

    blind = project.is_blind()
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
    assert session.project
    session.project.set_blind(blind)
    session.announce()
    session.say("Images now have code names." if blind else "Images have their own names again.")


def _ask_name(session: Session) -> None:
    project = session.project
    assert project
    known = [*dict.fromkeys([project.reader, *project.readers()])]
    name, chosen = QInputDialog.getItem(session.parent(), "Reader", "Who is answering?", known)
    if chosen:
        project.reader = name
        saved_settings().setValue(_NAME, project.reader)
        greet(session)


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
