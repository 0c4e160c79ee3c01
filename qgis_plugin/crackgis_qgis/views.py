"""The three places in which a survey is seen and clicked on: the map, the window of walls and soffits, and 3D."""

from __future__ import annotations

from typing import Any, Callable, Collection, Mapping

from qgis.core import QgsCoordinateTransform, QgsCsException, QgsFeatureRequest, QgsProject
from qgis.PyQt.QtCore import QObject, pyqtSignal
from qgis.PyQt.QtWidgets import QPushButton

from .drawing import DrawTool, Figure
from .editor import Editor
from .elevation import Elevation, flat_faces
from .layers import zoom_to
from .model_view import ModelView
from .store import loaded, opened, quoted
from .widgets import button

_TABLES = {"crack_id": "cracks", "defect_id": "defects"}


class Views(QObject):
    crack_picked = pyqtSignal(str)
    defect_picked = pyqtSignal(str)
    face_picked = pyqtSignal(str)

    def __init__(self, iface: Any, editor: Editor) -> None:
        super().__init__()
        self.iface, self.editor = iface, editor
        self.elevation: Elevation | None = None
        self.solid: ModelView | None = None
        self.flat_ids: set[str] = set()  # of the faces that the map cannot show
        self._tools: list[DrawTool] = []
        self._pressed: QPushButton | None = None
        self._asked: tuple[Figure, Callable[..., None]] | None = None  # by that button, with what takes the clicks
        self._hint, self._chosen = "", ""
        self._tinted: Collection[str] = ()
        editor.changed.connect(self._follow)
        editor.channel.saving.connect(self._hold_still)

    def open(self) -> None:
        """Turns to the survey that the editor now has, if any."""
        self.stop_drawing()
        for window in self._windows():
            window.close()
            window.deleteLater()
        self.elevation = self.solid = None
        self.flat_ids = {face_id for face_id, *_ in flat_faces(self.editor.store)} if self.editor.store else set()

    def open_elevation(self, face_id: str = "") -> Elevation:
        if self.elevation is None:
            self.elevation = Elevation(opened(self.editor.store), self.iface.mainWindow())
            self.elevation.crack_picked.connect(self.crack_picked)
            self.elevation.defect_picked.connect(self.defect_picked)
            self.elevation.rejected.connect(self.stop_drawing)
            self._arm_elevation()
        if not self.elevation.isVisible():
            self.elevation.follow(self.editor.state)
        self.elevation.turn_to(face_id)
        self.elevation.show()
        self.elevation.raise_()
        return self.elevation

    def open_solid(self) -> ModelView:
        if self.solid is None:
            self.solid = ModelView(opened(self.editor.store).path.stem, self.iface.mainWindow())
            self.solid.model.clicked.connect(self._clicked_solid)
            self.solid.model.double_clicked.connect(self._lay_flat)
            self.solid.rejected.connect(self.stop_drawing)
        self.solid.show()
        self.solid.raise_()
        self._mark_solid()
        return self.solid

    def show(self, field: str, name: str, face_id: str | None, zoom: bool = True) -> None:
        """Selects a crack or a defect in every view, and brings it into the one that shows its face truly."""
        self._chosen = name
        self._paint_solid()
        for layer in loaded(opened(self.editor.store).path, _TABLES[field]):
            found = list(layer.getFeatures(QgsFeatureRequest().setFilterExpression(f"{field} = {quoted(name)}")))
            layer.selectByIds([feature.id() for feature in found])
            if found and zoom and face_id not in self.flat_ids:
                zoom_to(self.iface.mapCanvas(), layer, found[0].geometry().boundingBox(), 0.8)
        if face_id in self.flat_ids and self.elevation is None and zoom:
            self.open_elevation()
            self.iface.mainWindow().activateWindow()  # the keys are the panel's
        if self.elevation is not None and self.elevation.isVisible():
            self.elevation.turn_to(face_id or "") if zoom else None
            self.elevation.highlight(field, name)

    def tint(self, face_ids: Collection[str]) -> None:
        """Picks out some faces in 3D."""
        self._tinted = face_ids
        self._paint_solid()

    def tool(self, text: str, figure: Figure, on_drawn: Callable[..., None], repeats: bool = False) -> QPushButton:
        """Returns a button that stays down while a figure is clicked. `on_drawn` takes its `face` and `points`."""

        def press() -> None:
            was_down = self._pressed is result
            self.stop_drawing()
            if not was_down:
                self._start(result, figure, drawn)

        def drawn(face: str | None, points: list[list[float]]) -> None:
            self.stop_drawing()
            if points:
                on_drawn(face=face, points=points)
                if repeats:
                    self._start(result, figure, drawn)

        result = button(text, press, figure.hint)
        result.setCheckable(True)
        return result

    def stop_drawing(self) -> None:
        # The last tools stay alive, since one of them may still be handling the click that led here.
        self._last_tools, self._tools, pressed, self._pressed = self._tools, [], self._pressed, None
        self._asked = None
        for tool in self._last_tools:
            tool.leave()
        if pressed is not None:
            pressed.setChecked(False)
            self._say("")

    def _windows(self) -> list[Elevation | ModelView]:
        return [window for window in (self.elevation, self.solid) if window is not None]

    def _start(self, pressed: QPushButton, figure: Figure, on_end: Callable[..., None]) -> None:
        canvas, store = self.iface.mapCanvas(), opened(self.editor.store)

        def on_map(points: list[Any]) -> None:
            crs = store.layer("faces", styled=False).crs()
            move = QgsCoordinateTransform(canvas.mapSettings().destinationCrs(), crs, QgsProject.instance())
            try:
                on_end(None, [[spot.x(), spot.y()] for spot in map(move.transform, points)])
            except QgsCsException:
                on_end(None, [])

        if self.flat_ids and not figure.in_plan and len(self.flat_ids) == store.select("count(*)", "faces")[0][0]:
            self.open_elevation()  # there is no deck to draw on
        self._pressed, self._asked, self._tools = pressed, (figure, on_end), [DrawTool(canvas, figure, on_map)]
        pressed.setChecked(True)
        canvas.setFocus()
        self._arm_elevation()
        self._say(figure.hint)

    def _arm_elevation(self) -> None:
        if self._asked is None or self.elevation is None or self._asked[0].in_plan:
            return
        (figure, on_end), elevation = self._asked, self.elevation

        def on_wall(points: list[Any]) -> None:
            on_end(elevation.face_id, [[spot.x(), spot.y()] for spot in points])

        self._tools.append(DrawTool(elevation.canvas, figure, on_wall))
        elevation.say(figure.hint)

    def _say(self, hint: str) -> None:
        activity = self.editor.activity
        if hint or activity.message.text() == self._hint:
            activity.say(hint)
        self._hint = hint
        for window in self._windows():
            window.say(hint)

    def _follow(self, reply: Mapping[str, Any]) -> None:
        if self.elevation is not None and self.elevation.isVisible():
            self.elevation.follow(self.editor.state)
        if self.solid is not None and self.solid.isVisible() and (reply["words"] or reply["cracks"] != []):
            self._mark_solid()

    def _hold_still(self, saving: bool) -> None:
        """QGIS reads a GeoPackage without locking it, so it must not draw while the engine writes."""
        for canvas in (self.iface.mapCanvas(), *([self.elevation.canvas] if self.elevation is not None else ())):
            canvas.stopRendering() if saving else None
            canvas.freeze(saving)
            canvas.refresh()

    def _mark_solid(self) -> None:
        model = opened(self.solid).model
        self.editor.ask(*(("marks", model.mark) if model.facets else ("facets", model.load)))
        self._paint_solid()

    def _paint_solid(self) -> None:
        if self.solid is not None:
            self.solid.model.chosen, self.solid.model.tinted = self._chosen, self._tinted
            self.solid.model.update()

    def _clicked_solid(self, face_id: str, crack_id: str, defect_id: str) -> None:
        self.face_picked.emit(face_id)
        if self._pressed is None and crack_id:
            self.crack_picked.emit(crack_id)
        elif self._pressed is None and defect_id:
            self.defect_picked.emit(defect_id)

    def _lay_flat(self, face_id: str) -> None:
        if face_id in self.flat_ids:
            self.open_elevation(face_id)
