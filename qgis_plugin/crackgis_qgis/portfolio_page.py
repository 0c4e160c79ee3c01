"""The page that ranks the structures of an archive's index, and opens each of their surveys."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProject,
    QgsRectangle,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
)
from qgis.PyQt.QtCore import Qt, QUrl, pyqtSignal
from qgis.PyQt.QtGui import QDesktopServices
from qgis.PyQt.QtWidgets import QCheckBox, QComboBox, QFileDialog, QHeaderView, QLineEdit, QWidget

from . import engine
from .activity import Activity
from .layers import haloed_label, zoom_to
from .store import Store, file_of, loaded, opened, quoted
from .widgets import Table, button, choices, column, plain_label, row

# From the top down: its table, its title, and whether it starts visible.
_LAYERS = (("portfolio", "Structures", True), ("cracks", "Current cracks", True), ("surveys", "Surveys", False))
_INDEX_FOLDER = "portfolio"  # under a folder of finished surveys, so that an archive's own index there is left alone
_CRACKS_FROM_SCALE = 5000
_LEAST_EXTENT_DEG = 0.002
_FOOT_M = 0.3048
_STATES = ("cs1", "cs2", "cs3", "cs4", "not_assessed")
_LEFT = Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter
_REPORTS = "PDF (*.pdf);;HTML (*.html)"
_EXPORTS = "Excel (*.xlsx);;CSV (*.csv);;GeoJSON (*.geojson)"


class PortfolioPage(QWidget):
    chosen = pyqtSignal(str)  # a GeoPackage to open

    def __init__(self, iface: Any, activity: Activity) -> None:
        super().__init__()
        self.iface, self.activity = iface, activity
        self.store: Store | None = None
        self.layer: QgsVectorLayer | None = None
        self.summary, self.about, self.search = plain_label(), plain_label(), QLineEdit()
        self.search.setPlaceholderText("Find a structure")
        self.search.textChanged.connect(lambda _: self._filter())
        self.us_units = QCheckBox("Feet")
        self.us_units.toggled.connect(lambda _: self._fill())
        self.table, self.elements = _named_table(1, [""] * 4), _named_table(0, [""] * 6)
        self.table.currentItemChanged.connect(lambda *_: self._show_current())
        self.table.itemDoubleClicked.connect(lambda *_: self.open_survey())
        self.elements.setFixedHeight(120)
        self.surveys = QComboBox()
        self.open_button = button("Open survey", self.open_survey, main=True)
        self.refresh_button = button("Refresh", self.refresh, "Take in what has been reviewed since")
        self.outputs = [
            button("Report…", lambda: self._ask_output("Report", _REPORTS), "The map, the ranking and the quantities"),
            button("Export…", lambda: self._ask_output("Export", _EXPORTS), "The structures, or in Excel every table"),
        ]
        index = button("Index a folder…", self._ask_folder, "List the finished surveys in a folder and those under it")
        opening = row(self.surveys, self.open_button)
        opening.setStretch(0, 1)
        heading = column(row(index, self.refresh_button, None), self.summary, self.search)
        actions = row(self.us_units, None, *self.outputs)
        self.setLayout(column(heading, self.table, self.about, self.elements, opening, actions, margin=8))
        self.open(None, None)

    def show_index(self, store: Store) -> None:
        """Puts an index on the map, unless it is there already, and lists its structures."""
        if not loaded(store.path, "portfolio"):
            layer = _add_layers(store)
            extent = QgsRectangle(layer.extent())
            if store.select("1", "portfolio", "geom NOTNULL", limit=1):
                extent.grow(_LEAST_EXTENT_DEG)
                zoom_to(self.iface.mapCanvas(), layer, extent, 0.15)
        self.open(store, loaded(store.path, "portfolio")[0])

    def open(self, store: Store | None, layer: QgsVectorLayer | None) -> None:
        if self.layer is not None:
            self.layer.selectionChanged.disconnect(self._follow_map)
        self.store, self.layer = store, layer
        if layer is not None:
            layer.selectionChanged.connect(self._follow_map)
        for widget in (self.search, self.us_units, self.table, self.elements, self.refresh_button, *self.outputs):
            widget.setEnabled(store is not None)
        self._fill()

    def open_survey(self) -> None:
        name = self.surveys.currentData()
        if path := opened(self.store).beside(name):
            self.chosen.emit(str(path))
        elif name:
            self.activity.say(f"{name} is not where the index expects it. Put it back, or index its folder again.", "")

    def index_folder(self, folder: Path) -> None:
        index = folder.resolve() / _INDEX_FOLDER / "index.gpkg"
        # The engine replaces the file, which must not happen under a layer that has it open.
        project = QgsProject.instance()
        for layer in [each for each in project.mapLayers().values() if (file_of(each) or (None,))[0] == index]:
            group = project.layerTreeRoot().findLayer(layer.id()).parent()
            project.removeMapLayer(layer.id())
            if not group.children() and group.parent() is not None:
                group.parent().removeChildNode(group)
        options = {"output": index.parent, "only-finished": True, "progress": "json"}
        self._call("Indexing", "map", folder, options, lambda _: self.chosen.emit(str(index)))

    def refresh(self) -> None:
        store = opened(self.store)

        def done(_: object) -> None:
            for layer in (layer for name, *_ in _LAYERS for layer in loaded(store.path, name)):
                layer.reload()
                if file_of(layer) == (store.path, "portfolio"):  # its legend lists only the conditions that occur
                    layer.loadDefaultStyle()
                    _label(layer)
                layer.triggerRepaint()
            self._fill()

        self._call("Refreshing", "regrade", store.path, {}, done)

    def write(self, path: Path) -> None:
        is_report = path.suffix.lower() in (".pdf", ".html")
        options = {"output": path, "overwrite": True, "units": "us" if self.us_units.isChecked() else "metric"}
        options["decimal-comma"] = not is_report and self.locale().decimalPoint() == ","

        def done(_: object) -> None:
            self.activity.say(f"Wrote {path}.")
            if is_report:
                QDesktopServices.openUrl(QUrl.fromLocalFile(str(path)))

        self._call("Writing", "report" if is_report else "export", opened(self.store).path, options, done)

    def _call(self, title: str, command: str, path: Path, options: dict[str, Any], done: Any) -> None:
        self.activity.start(
            title, lambda job: engine.call(command, [path], options, lambda _: None, job.isCanceled), done
        )

    def _ask_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "A folder of finished surveys"):
            self.index_folder(Path(folder))

    def _ask_output(self, title: str, kinds: str) -> None:
        dialog = QFileDialog(self, title, str(opened(self.store).path.with_name("portfolio")), kinds)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)

        def follow(kind: str) -> None:
            dialog.setDefaultSuffix(kind.rpartition(".")[2].rstrip(")"))

        follow(kinds.partition(";;")[0])
        dialog.filterSelected.connect(follow)
        if dialog.exec():
            self.write(Path(dialog.selectedFiles()[0]))

    def _fill(self) -> None:
        factor, unit = (1 / _FOOT_M, "ft") if self.us_units.isChecked() else (1.0, "m")
        chosen, fields = self.table.key(), "fid, rank, name, condition, growth_m_per_year"
        rows = self.store.select(fields, "portfolio", order="rank ISNULL, rank, name") if self.store else []
        self.table.clear()
        self.table.setHeaderLabels(["#", "Structure", "Condition", f"+{unit}/yr"])
        self.table.headerItem().setToolTip(3, "The length of crack that is added in a year")
        items = {
            fid: self.table.add([rank, name, condition, None if growth is None else growth * factor], fid)
            for fid, rank, name, condition, growth in rows
        }
        for item in items.values():
            item.setTextAlignment(1, _LEFT)
        conditions = [each[3] for each in rows]
        counts = "; ".join(f"{name}: {conditions.count(name)}" for name in dict.fromkeys(conditions))
        self.summary.setText(counts + "." if rows else "Open an archive's index.gpkg, or index a folder of surveys.")
        self._filter()
        self.table.setCurrentItem(items.get(chosen) or self.table.topLevelItem(0))
        self._show_current()

    def _items(self) -> list[Any]:
        return [self.table.topLevelItem(n) for n in range(self.table.topLevelItemCount())]

    def _filter(self) -> None:
        rows = self.store.select("fid, name, structure_number, condition", "portfolio") if self.store else []
        wanted = self.search.text().casefold()
        found = {fid for fid, *texts in rows if any(wanted in (text or "").casefold() for text in texts)}
        for item in self._items():
            item.setHidden(item.data(0, Qt.ItemDataRole.UserRole) not in found)

    def _follow_map(self, selected: list[int], *_: Any) -> None:
        """Lists the structure that was picked, and lets go of it, since QGIS's yellow would hide its condition."""
        if len(selected) == 1:
            picked = (item for item in self._items() if item.data(0, Qt.ItemDataRole.UserRole) == selected[0])
            self.table.setCurrentItem(next(picked, None))
            opened(self.layer).removeSelection()

    def _show_current(self) -> None:
        self.elements.clear()
        self.open_button.setEnabled(False)
        if self.store is None or self.layer is None or (fid := self.table.key()) is None:
            self.about.clear()
            choices(self.surveys, [])
            self._list_elements([])
            return
        fields = "structure, structure_number, survey_date, cracks, unreviewed, grown_cracks, new_cracks, compared_with"
        ((structure, *facts),) = self.store.select(f"{fields}, message", "portfolio", f"fid = {int(fid)}")
        self.about.setText(_in_words(*facts))
        own = f"structure = {quoted(structure)}"
        surveys = self.store.select("survey, survey_date, geopackage", "surveys", own, "survey_date DESC")
        choices(self.surveys, [(f"{day or 'Undated'}: {name}", file) for name, day, file in surveys if file])
        self.open_button.setEnabled(self.surveys.count() > 0)
        suffix = "_us" if self.us_units.isChecked() else ""
        filed = ", ".join(f"{name}{suffix}" for name in ("unit", *_STATES))
        if rows := self.store.select(f"element, {filed}", "portfolio_elements", own, "fid"):
            self._list_elements([[f"{name}, {unit}", *(f"{n:.10g}" for n in figures)] for name, unit, *figures in rows])
        else:  # its standard has no condition states
            rows = self.store.select("element, state, quantity, unit", "portfolio_quantities", own, "fid")
            self._list_elements(rows, ("Element", "State", "Quantity", "Unit"))
        if self.isVisible():
            self.iface.mapCanvas().flashFeatureIds(self.layer, [fid])

    def _list_elements(
        self, rows: list[Any], headings: tuple[str, ...] = ("Element", "CS1", "CS2", "CS3", "CS4", "Unseen")
    ) -> None:
        self.elements.setColumnCount(len(headings))
        self.elements.setHeaderLabels(headings)
        _fit_columns(self.elements, 0)
        for cells in rows:
            self.elements.add(cells).setTextAlignment(0, _LEFT)


def _named_table(name_column: int, headings: list[str]) -> Table:
    table = Table(*headings)
    _fit_columns(table, name_column)
    return table


def _fit_columns(table: Table, name_column: int) -> None:
    """Gives the names whatever room the figures leave."""
    table.header().setMinimumSectionSize(24)
    table.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    table.header().setSectionResizeMode(name_column, QHeaderView.ResizeMode.Stretch)


def _in_words(
    number: str | None,
    day: str | None,
    cracks: int | None,
    unreviewed: int | None,
    grown: int | None,
    new: int | None,
    since: str | None,
    message: str | None,
) -> str:
    sentences = [
        number and f"No. {number}.",
        day and f"Surveyed on {day}.",
        cracks and f"Cracks: {cracks}, of which {unreviewed or 'none'} unreviewed.",
        f"Since {since}: {grown} grown, {new} new." if since else cracks and "Not compared with an earlier survey.",
        message,
    ]
    return " ".join(str(each) for each in sentences if each)


def _add_layers(store: Store) -> QgsVectorLayer:
    """Adds an index to the project as a group, and returns its structures."""
    project = QgsProject.instance()
    is_first = not project.mapLayers()
    group = project.layerTreeRoot().insertGroup(0, f"{store.path.parent.name}/{store.path.stem}")
    layers = {name: store.layer(name, title) for name, title, _ in _LAYERS}
    _label(layers["portfolio"])
    layers["cracks"].setScaleBasedVisibility(True)
    layers["cracks"].setMinimumScale(_CRACKS_FROM_SCALE)
    for name, _, visible in _LAYERS:
        project.addMapLayer(layers[name], False)
        node = group.addLayer(layers[name])
        node.setItemVisibilityChecked(visible)
        node.setExpanded(name == "portfolio")
    if is_first:
        project.setCrs(layers["portfolio"].crs())
    return layers["portfolio"]


def _label(layer: QgsVectorLayer) -> None:
    label = haloed_label("""concat("rank" || '  ', "name")""", 9)
    label.dist = 3
    layer.setLabeling(QgsVectorLayerSimpleLabeling(label))
    layer.setLabelsEnabled(True)
