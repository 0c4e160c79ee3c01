"""The page that compares surveys, and shows each crack's history."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import QgsVectorLayer
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QListWidget, QWidget

from . import engine
from .activity import Activity
from .analyse_page import free_name
from .layers import set_filter, zoom_to
from .pictures import Picture
from .store import Store, plain, quoted
from .widgets import Table, button, choices, column, row

_ORDER = ("grown", "new", "not_found", "first_seen", "not_observed", "stable")
_MOST_LISTED = 1000


class GrowthPage(QWidget):
    tracked = pyqtSignal(str)

    def __init__(self, iface: Any, activity: Activity) -> None:
        super().__init__()
        self.iface, self.activity = iface, activity
        self.store: Store | None = None
        self.changes: QgsVectorLayer | None = None
        self.surveys = QListWidget()
        self.surveys.setFixedHeight(62)
        self.surveys.setToolTip("Two or more surveys of one structure, in any order")
        self.paths: list[str] = []
        self.compare_button = button("Compare", self.compare, main=True)
        self.period, self.kind = QComboBox(), QComboBox()
        for combo in (self.period, self.kind):
            combo.currentIndexChanged.connect(lambda _: self._fill())
        self.table = Table("Crack", "Change", "Longer m", "Wider mm")
        self.table.currentItemChanged.connect(lambda *_: self._show_current())
        self.before, self.after = Picture(150), Picture(150)
        self.history = Table("Date", "Length m", "Mean mm", "Severity", "Change")
        self.history.setFixedHeight(96)
        actions = row(button("Add surveys…", self._ask), button("Remove", self._remove), None, self.compare_button)
        self.setLayout(
            column(
                self.surveys,
                actions,
                row(self.period, self.kind),
                self.table,
                row(self.before, self.after),
                self.history,
                margin=8,
            )
        )
        self.open(None, None)

    def add(self, path: str) -> None:
        if path not in self.paths:
            self.paths.append(path)
            self.surveys.addItem(Path(path).name)

    def compare(self) -> None:
        if len(paths := list(self.paths)) < 2:
            self.activity.say("Add two or more surveys to compare.", "")
            return
        options = {"output": free_name(Path(paths[-1]).with_name("growth.gpkg")), "progress": "json"}
        self.activity.start(
            "Comparing",
            lambda job: engine.call("track", paths, options, lambda _: None, job.isCanceled),
            lambda growth: self.tracked.emit(growth["output"]),
        )

    def open(self, store: Store | None, changes: QgsVectorLayer | None) -> None:
        self.store, self.changes = store, changes
        dates = store.sql("SELECT DISTINCT new_date FROM changes ORDER BY 1 DESC") if store else []
        choices(self.period, [(f"Up to {date}", date) for (date,) in dates])
        choices(self.kind, [("Any change", None), *((_words(change).capitalize(), change) for change in _ORDER)])
        for widget in (self.period, self.kind, self.table, self.history):
            widget.setEnabled(bool(dates))
        self._fill()

    def _ask(self) -> None:
        for path in QFileDialog.getOpenFileNames(self, "Surveys", "", "GeoPackage (*.gpkg)")[0]:
            self.add(str(Path(path).resolve()))

    def _remove(self) -> None:
        if (index := self.surveys.currentRow()) >= 0:
            self.surveys.takeItem(index)
            del self.paths[index]

    def _fill(self) -> None:
        self.table.clear()
        if self.store is None or self.changes is None or not self.period.count():
            self._show_current()
            return
        where = f"new_date = {quoted(self.period.currentData())}"
        where += f" AND change = {quoted(self.kind.currentData())}" if self.kind.currentData() else ""
        set_filter(self.changes, where)
        # Only a change above its level of detection is given as a number.
        above = ", ".join(
            f"CASE WHEN {c} > {lod} THEN {c} ELSE 0.0 END"
            for c, lod in (("length_change_m", "length_lod_m"), ("width_change_mm", "width_lod_mm"))
        )
        order = f"instr({quoted(' '.join(_ORDER))}, change), new_width_max_mm DESC"
        for fid, name, change, *amounts in self.store.select(
            f"fid, crack_id, change, {above}", "changes", where, order, _MOST_LISTED
        ):
            self.table.add([name, _words(change), *(float(amount) or None for amount in amounts)], fid)
        self.table.setCurrentItem(self.table.topLevelItem(0))

    def _show_current(self) -> None:
        self.history.clear()
        feature = (
            None if self.changes is None or self.table.key() is None else self.changes.getFeature(self.table.key())
        )
        for picture, when in ((self.before, "old"), (self.after, "new")):
            jpeg = feature and plain(feature[f"{when}_picture"])
            picture.show_jpeg(jpeg, (plain(feature[f"{when}_date"]) if jpeg else "No picture") if feature else "")
        if feature is None or self.store is None or self.changes is None:
            return
        fields = ", ".join(
            f"{when}_date, {when}_length_m, {when}_width_mean_mm, {when}_severity" for when in ("old", "new")
        )
        rows = self.store.select(
            f"{fields}, change", "changes", f"crack_id = {quoted(feature['crack_id'])}", "new_date"
        )
        self.history.add([*rows[0][:4], ""])
        for each in rows:
            self.history.add([*each[4:8], _words(each[8])])
        self.changes.selectByIds([feature.id()])
        if feature["face"] == "deck" and self.isVisible():
            zoom_to(self.iface.mapCanvas(), self.changes, feature.geometry().boundingBox(), 1.2)


def _words(change: str) -> str:
    return change.replace("_", " ")
