"""The page that compares surveys, and shows each crack's history."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any, Mapping

from qgis.core import QgsFeatureRequest, QgsVectorLayer
from qgis.PyQt.QtCore import Qt, pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QListWidget, QWidget

from . import engine
from .analyse_page import free_name
from .editor import Editor
from .layers import set_filter, zoom_to
from .pictures import Picture
from .store import Store, loaded, opened, quoted
from .views import Views
from .widgets import Table, button, choices, column, row

_ORDER = ("grown", "new", "not_found", "first_seen", "not_observed", "stable")
_MOST_LISTED = 1000
_REVIEWS = {
    Qt.Key.Key_A: ("Accept (A)", "accepted", "The change is real"),
    Qt.Key.Key_D: ("Dismiss (D)", "dismissed", "Leave the change out of the report. Its crack still counts."),
    Qt.Key.Key_U: ("Unmark (U)", "unreviewed", ""),
}
_REVIEW_COLUMN = 4
_REVIEWED_SINCE = 4  # the format
# A dismissed change is kept with those that have been withdrawn, and is listed so that it can be taken back.
_TABLES = {"changes": "1", "withdrawn_changes": "change_review = 'dismissed'"}
# Only a change above its level of detection is given as a number.
_LISTED = (
    "crack_id, change, CASE WHEN length_change_m > length_lod_m THEN length_change_m END, "
    "CASE WHEN width_change_mm > width_lod_mm THEN width_change_mm END, {review}, ifnull(new_width_max_mm, 0)"
)


class GrowthPage(QWidget):
    tracked = pyqtSignal(str)

    def __init__(self, editor: Editor, views: Views) -> None:
        super().__init__()
        self.editor, self.views, self.activity = editor, views, editor.activity
        self.store: Store | None = None
        self.layer: QgsVectorLayer | None = None  # without which the file is no longer on the map
        self.surveys = QListWidget()
        self.surveys.setFixedHeight(62)
        self.surveys.setToolTip("Two or more surveys of one structure, in any order")
        self._stale = False  # a crack has been edited since the list was filled
        self.paths: list[str] = []
        self.compare_button = button("Compare", self.compare, main=True)
        self.period, self.kind = QComboBox(), QComboBox()
        for combo in (self.period, self.kind):
            combo.currentIndexChanged.connect(lambda _: self._fill())
        self.table = Table()
        self.table.set_headings(("Crack", "Change", "Longer m", "Wider mm", "Review"))
        self.table.currentItemChanged.connect(lambda *_: self._show_current())
        self.table.keys = {key: partial(self.mark, review) for key, (_, review, _) in _REVIEWS.items()}
        self.marks = {review: button(text, partial(self.mark, review), tip) for text, review, tip in _REVIEWS.values()}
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
                row(*self.marks.values()),
                margin=8,
            )
        )
        editor.changed.connect(self._follow)
        editor.refused.connect(self._fill)
        self.open(None, None)

    @property
    def changes(self) -> QgsVectorLayer | None:
        return next(iter(loaded(self.store.path, "changes")), None) if self.store else None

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

    def open(self, store: Store | None, layer: QgsVectorLayer | None) -> None:
        self.store, self.layer = store, layer
        dates = sorted({date for (date,) in self._select("DISTINCT new_date")}, reverse=True)
        choices(self.period, [(f"Up to {date}", date) for date in dates])
        choices(self.kind, [("Any change", None), *((_words(change).capitalize(), change) for change in _ORDER)])
        for widget in (self.period, self.kind, self.table, self.history, *self.marks.values()):
            widget.setEnabled(bool(dates))
        self.table.clear()
        self._fill()

    def mark(self, review: str) -> None:
        """Accepts or dismisses the selected change, and goes on to the next while that is being saved."""
        if (item := self.table.currentItem()) is not None:
            which = {"crack_id": self.table.key(), "new_date": self.period.currentData()}
            self.editor.edit_file(opened(self.store), "review_change", lambda reply: None, review=review, **which)
            item.setText(_REVIEW_COLUMN, review)
            self.table.setCurrentItem(self.table.itemBelow(item) or item)
            self.table.setFocus()

    def showEvent(self, event: Any) -> None:
        self._fill() if self._stale else self._show_current()

    def _ask(self) -> None:
        for path in QFileDialog.getOpenFileNames(self, "Surveys", "", "GeoPackage (*.gpkg)")[0]:
            self.add(str(Path(path).resolve()))

    def _remove(self) -> None:
        if (index := self.surveys.currentRow()) >= 0:
            self.surveys.takeItem(index)
            del self.paths[index]

    def _select(self, columns: str, where: str = "1", order: str = "", limit: int = -1) -> list[list[Any]]:
        """Returns rows of the changes that stand, and then of those that are dismissed."""
        tables = [table for table in _TABLES if self.store is not None and table in self.store.tables]
        return [
            each
            for table in tables
            for each in opened(self.store).select(columns, table, f"{_TABLES[table]} AND {where}", order, limit)
        ]

    def _follow(self, reply: Mapping[str, Any]) -> None:
        if (
            self.store is self.editor.store
            and reply["do"] != "review_change"
            and (reply["words"] or reply["cracks"] != [])
        ):
            self._stale = True
            if self.isVisible():
                self._fill()

    def _fill(self) -> None:
        current, self._stale = self.table.key(), False
        self.table.clear()
        if self.store is None or not self.period.count():
            self._show_current()
            return
        where = f"new_date = {quoted(self.period.currentData())}"
        where += f" AND change = {quoted(self.kind.currentData())}" if self.kind.currentData() else ""
        if self.changes is not None and self.changes.subsetString() != where:
            set_filter(self.changes, where)
        review = "ifnull(change_review, 'unreviewed')" if self.store.format >= _REVIEWED_SINCE else "'unreviewed'"
        order = f"instr({quoted(' '.join(_ORDER))}, change), new_width_max_mm DESC"
        rows = self._select(_LISTED.format(review=review), where, order, _MOST_LISTED)
        for name, change, *cells, _ in sorted(rows, key=lambda each: (" ".join(_ORDER).find(each[1]), -each[-1])):
            self.table.add([name, _words(change), *cells], name)
        self.table.setCurrentItem(self.table.items_by_key().get(current) or self.table.topLevelItem(0))

    def _show_current(self) -> None:
        self.history.clear()
        own, period = f"crack_id = {quoted(self.table.key())}", f"new_date = {quoted(self.period.currentData())}"
        found = self._select("old_picture, old_date, new_picture, new_date, face, new_crack_id", f"{own} AND {period}")
        *pictured, face, crack_id = found[0] if found else [""] * 6
        for picture, (jpeg, date) in ((self.before, pictured[:2]), (self.after, pictured[2:])):
            picture.show_jpeg(jpeg, (date if jpeg else "No picture") if found else "")
        if not found:
            return
        fields = ", ".join(
            f"{when}_date, {when}_length_m, {when}_width_mean_mm, {when}_severity" for when in ("old", "new")
        )
        rows = sorted(self._select(f"{fields}, change", own), key=lambda each: each[4])
        self.history.add([*rows[0][:4], ""])
        for each in rows:
            self.history.add([*each[4:8], _words(each[8])])
        in_own_survey = self.store is not None and self.store is self.editor.store and self.isVisible()
        if in_own_survey and face != "deck" and (crack := opened(self.store).record("cracks", "crack_id", crack_id)):
            self.views.show("crack_id", crack_id, crack["face_id"])
        if (changes := self.changes) is not None and self.isVisible():
            features = list(changes.getFeatures(QgsFeatureRequest().setFilterExpression(own)))
            changes.selectByIds([feature.id() for feature in features])
            if features and face == "deck":
                zoom_to(self.views.iface.mapCanvas(), changes, features[0].geometry().boundingBox(), 1.2)


def _words(change: str) -> str:
    return change.replace("_", " ")
