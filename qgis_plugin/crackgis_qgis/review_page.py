"""The page on which cracks are reviewed, worst first, from the keyboard."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from qgis.core import QgsCoordinateTransform, QgsFeatureRequest, QgsGeometry, QgsProject, QgsVectorLayer
from qgis.gui import QgsDoubleSpinBox
from qgis.PyQt.QtCore import QEvent, Qt
from qgis.PyQt.QtWidgets import QComboBox, QLineEdit, QWidget

from . import engine
from .activity import Activity
from .drawing import HINT, DrawTool
from .elevation import Elevation, flat_faces
from .layers import set_filter, zoom_to
from .pictures import Picture, WidthPlot
from .process import Failure
from .store import Store, opened, plain, quoted
from .widgets import Table, button, choices, column, plain_label, row

_KEYS = {
    "C": ("Confirm", "confirmed"),
    "R": ("Reject", "rejected"),
    "S": ("Sealed", "sealed"),
    "U": ("Unmark", "unreviewed"),
}
_PAGE = 300
_SEVERITY = "coalesce(severity_override, severity)"


class ReviewPage(QWidget):
    def __init__(self, iface: Any, activity: Activity) -> None:
        super().__init__()
        self.iface, self.activity = iface, activity
        self.store: Store | None = None
        self.cracks: QgsVectorLayer | None = None
        self.elevation: Elevation | None = None
        self._shown: int | None = None
        self._picking = False
        self.filters = {name: QComboBox() for name in ("severity", "width", "element", "change")}
        for combo in self.filters.values():
            combo.currentIndexChanged.connect(lambda _: self._filter())
        self.table = Table("Crack", "Grade", "Width mm", "Length m", "Review")
        self.table.setMinimumHeight(110)
        self.table.currentItemChanged.connect(lambda *_: self._go_to_current())
        self.table.installEventFilter(self)
        self.tally, self.facts, self.picture, self.plot = plain_label(), plain_label(), Picture(130), WidthPlot()
        self.picture.setToolTip("Hold the mouse button down to hide the outline")
        self.note, self.gauged = QLineEdit(), QgsDoubleSpinBox()
        self.note.setPlaceholderText("Note (N)")
        self.note.returnPressed.connect(self.table.setFocus)
        self.gauged.setSuffix(" mm gauged")
        self.gauged.setSingleStep(0.05)
        self.gauged.setSpecialValueText("not gauged")
        self.gauged.setShowClearButton(False)
        for field in (self.note, self.gauged):
            field.editingFinished.connect(self._save_remarks)
        marks = [button(f"{text} ({key})", lambda r=review: self.mark(r)) for key, (text, review) in _KEYS.items()]  # type: ignore[misc]
        for each in marks:
            each.setMinimumWidth(70)
        self.draw_button = button("Draw a missed crack", self._draw_on_map)
        self.elevation_button = button("Walls and soffits…", self.open_elevation)
        filters = list(self.filters.values())
        layout = column(
            row(*filters[:2]), row(*filters[2:]), self.table, self.tally, self.picture, self.plot, self.facts,
            row(*marks), row(self.note, self.gauged), row(self.draw_button, self.elevation_button), margin=8,
        )  # fmt: skip
        layout.setStretchFactor(self.table, 2)
        layout.setStretchFactor(self.picture, 3)
        self.setLayout(layout)
        self.open(None, None)

    def open(self, store: Store | None, cracks: QgsVectorLayer | None) -> None:
        if self.cracks is not None:
            self._save_remarks()
            self.cracks.selectionChanged.disconnect(self._picked_on_map)
        if self.elevation is not None:
            self.elevation.close()
        self.store, self.cracks, self.elevation, self._shown = store, cracks, None, None
        self.setEnabled(store is not None)
        values: dict[str, list[tuple[str, str]]] = {name: [] for name in self.filters}
        if store is not None and cracks is not None:
            cracks.selectionChanged.connect(self._picked_on_map)
            self.elevation_button.setVisible(bool(flat_faces(store)))
            values = _filter_choices(store)
        for name, combo in self.filters.items():
            choices(combo, [(f"Any {name}", None), *values[name]]).setVisible(
                name in ("severity", "width") or bool(values[name])
            )
        self._fill()

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() not in (QEvent.Type.ShortcutOverride, QEvent.Type.KeyPress):
            return False
        key = chr(event.key()) if event.key() < 128 and event.modifiers() == Qt.KeyboardModifier.NoModifier else ""
        if key not in (*_KEYS, "N"):
            return False
        event.accept()  # ahead of QGIS's own shortcuts, such as S for snapping
        if event.type() == QEvent.Type.KeyPress:
            self.note.setFocus() if key == "N" else self.mark(_KEYS[key][1])
        return True

    def mark(self, review: str) -> None:
        if self._shown is None or not self._save({"review": review}):
            return
        if self.elevation is not None:
            self.elevation.load(keep_view=True)
        item = self.table.currentItem()
        item.setText(4, review)
        self._count()
        if self.table.itemBelow(item) is None:
            self._list_more()
        self.table.setCurrentItem(self.table.itemBelow(item) or item)
        self.table.setFocus()

    def select(self, crack_id: str) -> None:
        self._picking = True  # the user is looking at it already
        self._show_row(f"crack_id = {quoted(crack_id)}")
        self._picking = False

    def open_elevation(self) -> None:
        if self.elevation is None:
            self.elevation = Elevation(opened(self.store), self.iface.mainWindow())
            self.elevation.picked.connect(self.select)
            self.elevation.drawn.connect(self.measure)
        self.elevation.show()
        self.elevation.raise_()

    def measure(self, face_id: str, points: list[Any]) -> None:
        store, cracks = opened(self.store), self.cracks
        options = {"face": face_id, "points": json.dumps([(point.x(), point.y()) for point in points])}

        def keep(traced: dict[str, Any]) -> None:
            if self.cracks is not cracks:
                raise Failure("The survey was closed before the drawn crack could be saved. Draw it again.")
            store.add(cracks, traced)
            if self.elevation is not None:
                self.elevation.load(keep_view=True)
            self._count()
            self.select(traced["row"]["crack_id"])
            if traced["row"]["width_max_mm"] is None:
                self.activity.say("Saved as drawn. The image shows no crack there to measure, so enter a gauged width.")

        self.activity.start(
            "Measuring", lambda job: engine.call("trace", [store.path], options, lambda _: None, job.isCanceled), keep
        )

    def _where(self) -> str:
        return " AND ".join(filter(None, (combo.currentData() for combo in self.filters.values())))

    def _filter(self) -> None:
        if not set_filter(opened(self.cracks), self._where()):
            self.activity.say("The map is not filtered while the layer is being edited.")
        self._fill()

    def _fill(self) -> None:
        self._save_remarks()
        self.table.clear()
        self._listed: set[int] = set()
        self._show(None)
        self.tally.setText("Analyse a flight, or open a survey.")
        if self.store is not None:
            self._list_more()
            self._count()

    def _rows(self, where: str, limit: int) -> list[list[Any]]:
        columns = "fid, crack_id, severity_name, width_graded_mm, length_m, review"
        order = f"review != 'unreviewed', {_SEVERITY} DESC, width_graded_mm DESC"
        return opened(self.store).select(columns, "cracks", where, order, limit)

    def _list_more(self) -> None:
        for each in self._rows(self._where(), len(self._listed) + _PAGE):
            self._list(*each)

    def _list(self, fid: int, name: str, grade: str | None, *rest: Any) -> None:
        if fid not in self._listed:
            self._listed.add(fid)
            self.table.add([name, grade or "", *rest], fid)

    def _count(self) -> None:
        ((every, done),) = opened(self.store).select("count(*), total(review != 'unreviewed')", "cracks", self._where())
        self.tally.setText(f"{int(done):,} of {int(every):,} reviewed")

    def _show_row(self, where: str) -> None:
        for each in self._rows(where, 1):
            self._list(*each)
            items = map(self.table.topLevelItem, range(self.table.topLevelItemCount()))
            self.table.setCurrentItem(next(item for item in items if item.data(0, Qt.ItemDataRole.UserRole) == each[0]))

    def _picked_on_map(self, *_: Any) -> None:
        chosen = self.cracks.selectedFeatureIds() if self.cracks is not None else []
        if len(chosen) == 1 and chosen[0] != self._shown:
            self._picking = True
            self._show_row(f"fid = {chosen[0]}")
            self._picking = False

    def _go_to_current(self) -> None:
        self._save_remarks()
        if (fid := self.table.key()) is None or self.cracks is None:
            return
        feature = self.cracks.getFeature(fid)
        self._show(feature if feature.isValid() else None)
        self.cracks.selectByIds([fid])
        if self._shown is None:
            return
        if feature["face"] != "deck":
            self.open_elevation() if self.elevation is None else None
            self.iface.mainWindow().activateWindow()
        elif not self._picking:
            zoom_to(self.iface.mapCanvas(), self.cracks, feature.geometry().boundingBox(), 0.8)
        if self.elevation is not None:
            self.elevation.highlight(feature["face_id"], feature["crack_id"])

    def _show(self, feature: Any) -> None:
        self._shown = None if feature is None else feature.id()
        crack = {} if feature is None else {name: plain(feature[name]) for name in feature.fields().names()}
        self.note.setText(crack.get("note") or "")
        self.gauged.setValue(crack.get("gauged_width_mm") or 0)
        self._remarks = self.note.text(), self.gauged.value()
        self.facts.setText(_in_words(crack) if crack else "")
        widths_mm, photo = [], None
        if crack and self.store is not None:
            widths_mm = [
                w
                for (w,) in self.store.sql(
                    "SELECT width_mm FROM widths WHERE crack_id = ? AND width_mm NOTNULL ORDER BY fid",
                    crack["crack_id"],
                )
            ]
            ((folder,),) = self.store.sql("SELECT photo_folder FROM survey")
            photo = self.store.beside(str(Path(folder or "", crack["photo"]))) if crack["photo_outline"] else None
        self.plot.show_widths(widths_mm, crack.get("length_m") or 0)
        if not (photo and self.picture.show_photo(photo, json.loads(crack["photo_outline"]))):
            self.picture.show_jpeg(crack.get("chip"), "Its widest part" if crack.get("chip") else "")

    def _save_remarks(self) -> None:
        now = self.note.text(), self.gauged.value()
        if self._shown is not None and now != self._remarks:
            values = zip(("note", "gauged_width_mm"), now, self._remarks)
            if self._save({name: value or None for name, value, before in values if value != before}):
                self._remarks = now

    def _save(self, values: dict[str, Any]) -> bool:
        try:
            opened(self.store).mark(self.cracks, opened(self._shown), values)
        except Failure as failure:
            self.activity.fail(failure)
            return False
        return True

    def _draw_on_map(self) -> None:
        store, canvas = opened(self.store), self.iface.mapCanvas()

        def on_deck(points: list[Any]) -> None:
            faces = store.layer("faces", styled=False)
            move = QgsCoordinateTransform(canvas.mapSettings().destinationCrs(), faces.crs(), QgsProject.instance())
            points = [move.transform(point) for point in points]
            decks = list(
                faces.getFeatures(QgsFeatureRequest().setFilterExpression("face = 'deck' AND shape != 'cylinder'"))
            )
            if not decks:
                self.activity.say("This survey has no deck. Draw the crack under Walls and soffits.", "")
                return
            line = QgsGeometry.fromPolylineXY(points)
            self.measure(min(decks, key=lambda deck: deck.geometry().distance(line))["face_id"], points)

        self.activity.say(HINT)
        self.tool = DrawTool(canvas, on_deck)


def _filter_choices(store: Store) -> dict[str, list[tuple[str, str]]]:
    """For each filter, its choices' words and conditions."""
    grades = store.sql(
        "SELECT severity, min(severity_name) FROM cracks WHERE severity NOTNULL GROUP BY 1 ORDER BY 1 DESC"
    )
    elements = store.sql("SELECT DISTINCT element FROM cracks WHERE element NOTNULL ORDER BY 1")
    changes = (
        store.sql("SELECT DISTINCT change FROM changes WHERE new_crack_id NOTNULL") if "changes" in store.tables else []
    )
    return {
        "severity": [(grade + " or worse" * bool(i), f"{_SEVERITY} >= {n}") for i, (n, grade) in enumerate(grades)],
        "width": [(f"{mm:g} mm or wider", f"width_graded_mm >= {mm}") for mm in (0.1, 0.2, 0.3, 0.5, 1, 2, 5)],
        "element": [(name, f"element = {quoted(name)}") for (name,) in elements],
        "change": [
            (
                name.replace("_", " ").capitalize(),
                f"crack_id IN (SELECT new_crack_id FROM changes WHERE change = {quoted(name)})",  # nosec B608
            )
            for (name,) in changes
        ],
    }


def _in_words(crack: dict[str, Any]) -> str:
    words = f"{(crack['type'] or 'drawn').capitalize()}, on {crack['element'] or crack['face']} ({crack['face_id']})."
    if crack.get("appearance") in ("filled", "sealant"):
        words += f" Its opening is hidden ({crack['appearance']}): gauge it, or mark it sealed."
    if crack["width_mean_mm"]:
        words += f" Mean {crack['width_mean_mm']:.2f} ± {crack['width_sigma_mm']:.2f} mm."
        words += "" if crack["width_resolved"] else " Too fine for the pixels."
    return words + (" Close to a grade's limit: worth gauging." if crack["borderline"] else "")
