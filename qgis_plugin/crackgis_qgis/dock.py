"""The panel: its pages, and which survey they show."""

from __future__ import annotations

import html
from typing import Any

from qgis.core import QgsProject, QgsVectorLayer
from qgis.gui import QgsDockWidget
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QFrame, QScrollArea, QStackedWidget, QTabWidget, QWidget

from . import engine
from .activity import Activity
from .analyse_page import AnalysePage, free_name
from .bridge_page import BridgePage
from .defects_page import DefectsPage
from .editor import Editor
from .growth_page import GrowthPage
from .handover_page import HandoverPage
from .layers import show, zoom_to
from .learning import LearnButton
from .portfolio_page import PortfolioPage
from .process import Failure
from .review_page import ReviewPage
from .setup_page import SetupPage
from .store import NEWEST_FORMAT, Store, file_of, loaded, quoted
from .views import Views
from .widgets import choices, column, row, tool_button


class Dock(QgsDockWidget):
    def __init__(self, iface: Any) -> None:
        super().__init__("crackgis")
        self.setObjectName("crackgis")
        self.iface, self.activity = iface, Activity()
        self.setup, self.analyse = SetupPage(self.activity), AnalysePage(self.activity)
        self.editor = Editor(self.activity)
        self.views = Views(iface, self.editor)
        self.bridge, self.review = BridgePage(self.editor, self.views), ReviewPage(self.editor, self.views)
        self.defects, self.growth = DefectsPage(self.editor, self.views), GrowthPage(self.editor, self.views)
        self.handover = HandoverPage(iface, self.editor)
        self.portfolio = PortfolioPage(iface, self.activity)
        self.learning = LearnButton(self.review, self.activity)
        self.review.layout().addWidget(self.learning)
        self.tabs, self.stack, self.surveys = QTabWidget(), QStackedWidget(), QComboBox()
        for page, title in (
            (self.analyse, "Analyse"),
            (self.bridge, "Bridge"),
            (self.review, "Review"),
            (self.defects, "Defects"),
            (self.growth, "Growth"),
            (self.handover, "Report"),
            (self.portfolio, "Portfolio"),
        ):
            scroll = QScrollArea()
            scroll.setWidget(page)
            scroll.setWidgetResizable(True)
            scroll.setFrameShape(QFrame.Shape.NoFrame)
            self.tabs.addTab(scroll, title)
        work, body = QWidget(), QWidget()
        self.tabs.tabBar().setStyleSheet("QTabBar::tab { min-width: 0; padding: 5px 6px }")
        self.open_button = tool_button("Open a survey, a result of Compare, or an index", self._ask, "mActionFileOpen")
        self.undo_button = tool_button("Undo", self.editor.undo, "mActionUndo")
        self.redo_button = tool_button("Redo", self.editor.redo, "mActionRedo")
        self.walls_button = tool_button("Show walls and soffits, laid flat", self.views.open_elevation, text="Walls")
        self.solid_button = tool_button("Show the survey in 3D", self.views.open_solid, text="3D")
        top = row(
            self.surveys, self.open_button, self.undo_button, self.redo_button, self.walls_button, self.solid_button
        )
        top.setStretch(0, 1)
        work.setLayout(column(top, self.tabs))
        self.stack.addWidget(work)
        self.stack.addWidget(self.setup)
        whole = column(self.stack, self.activity, margin=6)
        whole.setStretch(0, 1)
        body.setLayout(whole)
        body.setMinimumWidth(410)
        self.setWidget(body)

        self.setup.done.connect(self._engine_ready)
        self.analyse.wants_setup.connect(self._ask_for_engine)
        self.activity.failed.connect(self._failed)
        self.analyse.mapped.connect(self._mapped)
        self.learning.learnt.connect(self._learnt)
        self.editor.changed.connect(self._offer_tools)
        self.tabs.currentChanged.connect(self._turned)
        self.growth.tracked.connect(self.open)
        self.portfolio.chosen.connect(self.open)
        self.surveys.activated.connect(self._chosen)
        QgsProject.instance().layersWillBeRemoved.connect(self._forget)
        for signal in (QgsProject.instance().layersAdded, QgsProject.instance().layersRemoved):
            signal.connect(self._list_surveys)
        self._list_surveys()
        self._offer_tools()
        try:
            engine.executable()
        except engine.NoEngine:
            self._ask_for_engine()

    def open(self, path: str) -> None:
        try:
            store = Store(path)
            if (store.is_survey and store.format < NEWEST_FORMAT) or (
                store.is_index and "portfolio" not in store.tables
            ):
                self._upgrade(store)
                return
            if store.is_index:
                self.portfolio.show_index(store)
                self.turn_to(self.portfolio)
                return
        except Failure as failure:
            self.activity.fail(failure)
            return
        fresh, layer = not loaded(store.path, "cracks" if store.is_survey else "changes"), show(store)
        if store.is_survey:
            self._edit(store, layer)
            self.growth.add(str(store.path))
        self.growth.open(store, layer)
        self.handover.open(store, layer)
        self._list_surveys()
        self.iface.setActiveLayer(layer)
        if fresh:
            whole = store.layer("faces", styled=False) if store.is_survey else layer
            zoom_to(self.iface.mapCanvas(), layer, whole.extent(), 0.04)
        self.turn_to(self.review if store.is_survey else self.growth)

    def turn_to(self, page: QWidget) -> None:
        self.tabs.setCurrentIndex(next(i for i in range(self.tabs.count()) if self.tabs.widget(i).isAncestorOf(page)))

    def shut(self) -> None:
        if self.activity.job is not None:
            self.activity.job.cancel()
            self.activity.job.waitForFinished(10_000)
        self._edit(None, None)
        self.editor.channel.stop()
        self.portfolio.open(None, None)
        QgsProject.instance().layersWillBeRemoved.disconnect(self._forget)
        for signal in (QgsProject.instance().layersAdded, QgsProject.instance().layersRemoved):
            signal.disconnect(self._list_surveys)

    def _edit(self, store: Store | None, cracks: QgsVectorLayer | None) -> None:
        """Turns every page and view that edits to another survey, once all that was typed about the last is saved."""
        self.review.card.show_crack(None)
        self.bridge.save()
        self.defects.save()
        self.handover.particulars.save()
        self.editor.open(store)
        self.views.open()
        self.review.open(store, cracks)
        self.bridge.refill()
        self.defects.refill()
        self._offer_tools()

    def _offer_tools(self, *_: Any) -> None:
        for each, step in ((self.undo_button, "undo"), (self.redo_button, "redo")):
            words = self.editor.state.get(step)
            each.setEnabled(bool(words))
            each.setToolTip(html.escape(f"{step.capitalize()}: {words}") if words else step.capitalize())
        self.walls_button.setEnabled(bool(self.views.flat_ids))
        self.solid_button.setEnabled(self.editor.store is not None)

    def _turned(self, index: int) -> None:
        self.views.stop_drawing()
        if self.editor.state and self.activity.job is None:  # Processing or the command may have regraded it
            self.editor.refresh()

    def _mapped(self, path: str) -> None:
        self.open(path)
        self.tabs.setCurrentIndex(0)  # its notes are to be read before its cracks
        self.activity.say(f"Saved as {Store(path).path.name}. Read the notes above, then go on to Bridge.")

    def _learnt(self, model: str, findings: str) -> None:
        self.analyse.use_model(model, findings)
        self.tabs.setCurrentIndex(0)
        self.activity.say("The new model is chosen under “Model”. Press Analyse to map with it.")

    def _upgrade(self, old: Store) -> None:
        """Upgrades a copy, so that an older crackgis can still open the file itself."""
        copy = free_name(old.path)

        def work(job: Any) -> None:
            engine.executable()
            old.sql(f"VACUUM INTO {quoted(copy)}")
            engine.call("regrade", [copy], {}, lambda _: None, job.isCanceled)

        self.activity.start(f"Upgrading to {copy.name}", work, lambda _: self.open(str(copy)))

    def _failed(self, failure: Failure) -> None:
        if isinstance(failure, engine.NoTorch):
            self.setup.torch.setChecked(True)
        if isinstance(failure, engine.NoEngine):
            self._ask_for_engine()

    def _chosen(self, index: int) -> None:
        if path := self.surveys.itemData(index):
            self.open(path)

    def _engine_ready(self) -> None:
        self.stack.setCurrentIndex(0)
        self.editor.refresh()

    def _ask_for_engine(self) -> None:
        self.editor.channel.stop()  # on Windows, an engine that is running cannot be replaced
        self.stack.setCurrentWidget(self.setup)

    def _ask(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Open a survey", "", "GeoPackage (*.gpkg)")[0]:
            self.open(path)

    def _list_surveys(self, *_: Any) -> None:
        files = filter(None, map(file_of, QgsProject.instance().mapLayers().values()))
        paths = sorted({path for path, name in files if name in ("cracks", "changes")})
        current = self.handover.store and str(self.handover.store.path)
        prompt = [] if current else [("Choose a survey" if paths else "No survey is open", None)]
        choices(self.surveys, [*prompt, *((path.stem, str(path)) for path in paths)])
        self.surveys.setCurrentIndex(max(self.surveys.findData(current), 0))

    def _forget(self, layers: list[Any]) -> None:
        going = {layer.id() if isinstance(layer, QgsVectorLayer) else layer for layer in layers}
        if self.review.cracks is not None and self.review.cracks.id() in going:
            self._edit(None, None)
        for page, layer in (
            (self.growth, self.growth.layer),
            (self.handover, self.handover.layer),
            (self.portfolio, self.portfolio.layer),
        ):
            if layer is not None and layer.id() in going:
                page.open(None, None)
