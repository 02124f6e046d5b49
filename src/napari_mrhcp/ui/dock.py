"""The dock widget, which puts the panels together."""

from functools import partial
from typing import get_args

from napari import Viewer
from napari.utils.theme import get_theme
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import QApplication, QMenu, QPushButton, QSizePolicy, QTabWidget, QWidget

from napari_mrhcp import Side
from napari_mrhcp.ui import interpreter, readers
from napari_mrhcp.ui.card import ReviewCard
from napari_mrhcp.ui.chooser import LayerChooser
from napari_mrhcp.ui.guide import Guide
from napari_mrhcp.ui.image_list import ImageList
from napari_mrhcp.ui.keys import POOR_OUTLINE_KEY, Keys
from napari_mrhcp.ui.learner import Learner
from napari_mrhcp.ui.legend import Legend
from napari_mrhcp.ui.model_panel import ModelPanel
from napari_mrhcp.ui.notice import Notice
from napari_mrhcp.ui.overlay import Overlay
from napari_mrhcp.ui.pointer import Pointer
from napari_mrhcp.ui.promise import PromisePanel
from napari_mrhcp.ui.reviewer import Reviewer
from napari_mrhcp.ui.session import Session
from napari_mrhcp.ui.starting import Welcome
from napari_mrhcp.ui.steps import Action, beginnings, open_tool, outliners
from napari_mrhcp.ui.unsaved import CloseGuard
from napari_mrhcp.ui.watcher import Watcher
from napari_mrhcp.ui.widgets import Button, column, literal, row, scrolling, tip

_WIDTH = 380
_WINDOWS = {
    "Gallery": ("gallery", "See and label many objects at once"),
    "Plot": ("plot", "See which objects are alike"),
    "Classes": ("classes", "Add, rename, merge, split and recolour classes"),
    "Import": ("import_", "Add images or annotations"),
    "Export": ("export", "Write the table of objects, or their outlines for other tools"),
}
_STYLE = """
QLabel#title {{ font-weight: bold; }}
QLabel#hint {{ color: {icon}; }}
QLabel#failure {{ background: #b3261e; color: white; padding: 4px; border-radius: 3px; }}
QLabel#waiting {{ background: #e69f00; color: black; padding: 4px; border-radius: 3px; }}
QPushButton#primary {{ background: {current}; font-weight: bold; }}
QPushButton#primary:hover {{ border: 1px solid {text}; }}
QPushButton#choice {{ padding: 0; }}
QTreeView[uniformRowHeights="true"]::item {{ height: 19px; }}
QTreeWidget#legend::item {{ padding: 1px 0; }}
QTreeView::indicator:unchecked {{ border: 1px solid {icon}; }}
QPushButton#stage {{ background: transparent; color: {icon}; padding: 0 2px; border-radius: 0; }}
QPushButton#stage:hover {{ text-decoration: underline; }}
QPushButton#stage:checked {{ color: {text}; border-bottom: 2px solid {current}; }}
QTabWidget::pane {{ border: none; margin: 0; padding: 6px 0 0 0; }}
QTabBar::tab {{ padding: 4px 9px; min-width: 0; }}
"""


class Dock(QWidget):
    """The plugin's widget in napari's window."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.session = session = Session(napari_viewer, self)
        self.overlay = Overlay(session)
        self.learner = Learner(session)
        self.reviewer = Reviewer(session, self.learner)
        self.watcher = Watcher(session)
        self._selection = session.selection
        Pointer(session, self.overlay)
        CloseGuard(session)

        self.guide = Guide(session, self.reviewer, self.learner)
        self.card = ReviewCard(session, self.reviewer)
        self.promise, self.legend = PromisePanel(session, self.learner.totals), Legend(self.overlay)
        self.images = ImageList(session, self.learner)
        self.model = ModelPanel(session, self.learner)
        self._overview, self._tools = QWidget(), scrolling(None)
        self._overview.setLayout(column(self.promise, self.legend))
        self.tabs = QTabWidget(usesScrollButtons=False, focusPolicy=Qt.FocusPolicy.TabFocus)
        self.tabs.addTab(self._overview, "Overview")
        self.tabs.addTab(self.card, "Review")
        self.tabs.addTab(self.images, "Images")
        self.tabs.addTab(scrolling(self.model), "Model")
        self.tabs.addTab(self._tools, "Tools")
        self.tabs.currentChanged.connect(self._load_tools)
        self._welcome = Welcome(session)
        self._buttons = [
            Button(words, partial(open_tool, session, name), purpose)
            for words, (name, purpose) in _WINDOWS.items()
        ]
        self.message = Notice(session)
        self.message.setMinimumHeight(2 * self.fontMetrics().height())  # so that buttons stay put
        self.menu = QPushButton("Project", focusPolicy=Qt.FocusPolicy.TabFocus)
        self.menu.setMenu(QMenu(self))
        self.menu.menu().aboutToShow.connect(self._fill_menu)
        on_card = {"Enter": self.card.accept, POOR_OUTLINE_KEY: self.card.poor, "/": self._find}
        Keys(session, self.reviewer, on_card, self._peek)

        session.said.connect(self.message.say)
        session.project_changed.connect(self._enable)
        session.project_changed.connect(partial(readers.greet, session))
        self.reviewer.changed.connect(self._turn_tab)
        session.listen(session.viewer.events.theme, self._restyle)
        self.destroyed.connect(partial(Session.close, session))
        QApplication.instance().aboutToQuit.connect(session.finish)
        self.chooser = LayerChooser(session)
        top = row(self.menu, self.chooser)
        top.setStretch(1, 1)
        self.setLayout(
            column(top, self.guide, self._welcome, self.tabs, self.message, row(*self._buttons))
        )
        for filling in (self._welcome, self.tabs):
            self.layout().setStretchFactor(filling, 1)
        self.layout().setContentsMargins(6, 2, 6, 2)
        self.layout().setSpacing(6)
        self._restyle()
        self._enable()
        interpreter.tune(session)

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, 600)

    def minimumSizeHint(self) -> QSize:
        # Until napari's style arrives, the buttons ask for more width than they need.
        return QSize(_WIDTH, super().minimumSizeHint().height())

    def event(self, event: QEvent) -> bool:
        # napari closes a dock by taking the widget out of it.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self._close()
        return super().event(event)

    def _close(self) -> None:
        session = self.session
        session.leaving.emit()
        session.use_tool("")
        for window in session.windows.values():
            window.close()
        session.look_at(None)
        session.close()

    def _enable(self) -> None:
        project = self.session.project
        self.tabs.setVisible(project is not None)
        self._welcome.setVisible(project is None)
        self.menu.setToolTip(tip(str(project.folder) if project else ""))
        for button in self._buttons:
            button.block("" if project else "Make or open a project first.")

    def _fill_menu(self) -> None:
        session, menu = self.session, self.menu.menu()
        groups = [beginnings(session)]
        if session.project:
            revert = self.reviewer.revert
            groups.append([Action(side.title(), partial(revert, side)) for side in get_args(Side)])
            groups.append(outliners(session) if session.slice else [])
        menu.clear()
        for actions in groups:
            menu.addSeparator()
            for action in actions:
                menu.addAction(literal(action.words), partial(self._do, action))
        if session.project:
            menu.addSeparator()
            readers.add_to_menu(session, menu)

    def _do(self, action: Action) -> None:
        with self.session.reporting():
            action.do()

    def toolbox(self) -> QWidget:
        """The content of the Tools tab, which is made when it is first needed."""
        if self._tools.widget() is None:
            from napari_mrhcp.ui.toolbox import Toolbox

            self._tools.setWidget(Toolbox(self.session))
        return self._tools.widget()

    def _load_tools(self) -> None:
        if self.tabs.currentWidget() is self._tools:
            self.toolbox()

    def _turn_tab(self) -> None:
        """A new selection opens its card, unless a tool is in use. None closes it."""
        session, current = self.session, self.tabs.currentWidget()
        if self.reviewer.advancing:
            return
        before, self._selection = self._selection, session.selection
        if session.selection and session.selection != before and current is not self._tools:
            self.tabs.setCurrentWidget(self.card)
        elif before and not session.selection and current is self.card:
            self.tabs.setCurrentWidget(self._overview)

    def _find(self) -> None:
        if self.session.selection:
            self.tabs.setCurrentWidget(self.card)
            self.card.finder.setFocus()

    def _peek(self, under: bool) -> None:
        self.overlay.peek(under)
        self.card.peek(under)

    def _restyle(self) -> None:
        theme = get_theme(self.session.viewer.theme)
        self.setStyleSheet(_STYLE.format(**theme.to_rgb_dict()))
