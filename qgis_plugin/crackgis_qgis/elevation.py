"""A wall, pier or soffit laid flat in a window of its own, with its cracks and defects."""

from __future__ import annotations

from typing import Any, Mapping

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeatureRequest,
    QgsGeometry,
    QgsRectangle,
    QgsVectorLayer,
)
from qgis.gui import QgsMapCanvas, QgsMapToolPan
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QComboBox, QDialog, QWidget

from .images import face_image
from .layers import dress, dress_defects, reload, set_filter, zoom_to
from .store import Store, quoted
from .widgets import choices, column, plain_label, row

_SEEN_FROM = {"wall": "outside", "soffit": "below", "deck": "above"}
_CLICK_PX = 8
_DEFECTS = "MultiPolygon?field=defect_id:string&field=kind:string&field=area_m2:double"


def flat_faces(store: Store) -> list[list[Any]]:
    return store.sql("SELECT face_id, face, shape FROM faces WHERE face != 'deck' OR shape = 'cylinder'")


class _PanAndPick(QgsMapToolPan):
    picked = pyqtSignal(object)

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__(canvas)
        self._pressed_at: Any = None

    def canvasPressEvent(self, event: Any) -> None:
        self._pressed_at = event.pos()
        super().canvasPressEvent(event)

    def canvasReleaseEvent(self, event: Any) -> None:
        if self._pressed_at is not None and (event.pos() - self._pressed_at).manhattanLength() < 3:
            self.picked.emit(event.mapPoint())
        else:
            super().canvasReleaseEvent(event)


class Elevation(QDialog):
    crack_picked = pyqtSignal(str)
    defect_picked = pyqtSignal(str)

    def __init__(self, store: Store, parent: QWidget) -> None:
        super().__init__(parent)
        self.store, self.canvas, self.hint, self.faces = store, QgsMapCanvas(), plain_label(), QComboBox()
        self.cracks: QgsVectorLayer | None = None
        self.image: Any = None
        options = QgsVectorLayer.LayerOptions()
        options.skipCrsValidation = True
        self.defects = QgsVectorLayer(_DEFECTS, "defects", "memory", options)
        self.defects.setCrs(QgsCoordinateReferenceSystem())
        dress_defects(self.defects, store.layer("defects") if "defects" in store.tables else None)
        self._state: Mapping[str, Any] = {}
        self._name_faces()
        self.faces.currentIndexChanged.connect(lambda _: self.load())
        self.setWindowTitle(f"{store.path.stem}: walls and soffits")
        self.setLayout(column(row(self.faces, self.hint), self.canvas, margin=8))
        self.resize(820, 540)
        self.canvas.setCanvasColor(QColor("white"))
        self.canvas.enableAntiAliasing(True)
        self._pan = _PanAndPick(self.canvas)
        self._pan.picked.connect(self._pick)
        self.canvas.setMapTool(self._pan)
        self.load()

    @property
    def face_id(self) -> str:
        return self.faces.currentData()

    def load(self) -> None:
        """Shows the whole of the face that is chosen."""
        self.canvas.setLayers([])
        self.cracks, self.image = None, face_image(self.store, self.face_id, self.face_id, in_plan=False)
        if self.image is not None:
            self.image.setCrs(QgsCoordinateReferenceSystem())
        self.follow(self._state)
        self.say("")
        if (whole := self.cracks if self.image is None else self.image) is not None:
            zoom_to(self.canvas, whole, whole.extent(), 0.02)

    def follow(self, state: Mapping[str, Any]) -> None:
        """Shows the cracks as the file now has them, and the defects and elements as the engine last gave them."""
        self._state = state
        if "elevations" not in self.store.tables:
            self.cracks = None
        elif self.cracks is not None:
            reload(self.cracks)
        else:
            self.cracks = self.store.layer("elevations")
            set_filter(self.cracks, f"face_id = {quoted(self.face_id)}")
            dress(self.cracks, self.store)
            self.cracks.setCrs(QgsCoordinateReferenceSystem())
        features = []
        for defect in (each for each in state.get("defects", ()) if each["face_id"] == self.face_id):
            features.append(feature := QgsFeature(self.defects.fields()))
            feature.setAttributes([defect[name] for name in self.defects.fields().names()])
            feature.setGeometry(QgsGeometry.fromWkt(defect["outline_uv"]))
        self.defects.dataProvider().truncate()
        self.defects.dataProvider().addFeatures(features)
        self._name_faces()
        self.canvas.setLayers([layer for layer in (self.cracks, self.defects, self.image) if layer is not None])
        self.canvas.refresh()

    def say(self, words: str) -> None:
        usual = "Click a crack to review it." if self.image is not None else "Its image is not beside the survey."
        self.hint.setText(words or usual)

    def turn_to(self, face_id: str) -> None:
        if self.faces.findData(face_id) >= 0:
            self.faces.setCurrentIndex(self.faces.findData(face_id))

    def highlight(self, field: str, name: str) -> None:
        """Selects a crack or a defect by its ID, and brings it into view."""
        if (layer := self.cracks if field == "crack_id" else self.defects) is not None:
            layer.selectByExpression(f"{field} = {quoted(name)}")
            if layer.selectedFeatureCount() and not self.canvas.extent().contains(layer.boundingBoxOfSelected()):
                zoom_to(self.canvas, layer, layer.boundingBoxOfSelected(), 0.7)

    def _name_faces(self) -> None:
        elements, names = {face["face_id"]: face["element"] for face in self._state.get("faces", ())}, []
        for face_id, kind, shape in flat_faces(self.store):
            parts = [elements.get(face_id), kind, "unrolled" * (shape == "cylinder"), f"from {_SEEN_FROM[kind]}"]
            names.append((f"{face_id}: {', '.join(filter(None, parts))}", face_id))
        if names != [(self.faces.itemText(i), self.faces.itemData(i)) for i in range(self.faces.count())]:
            choices(self.faces, names, self.face_id).setMinimumContentsLength(32)

    def _pick(self, point: Any) -> None:
        box = QgsRectangle(point, point).buffered(_CLICK_PX * self.canvas.mapUnitsPerPixel())
        request = QgsFeatureRequest(box).setFlags(QgsFeatureRequest.Flag.ExactIntersect).setLimit(1)
        for layer, field, signal in (
            (self.cracks, "crack_id", self.crack_picked),
            (self.defects, "defect_id", self.defect_picked),
        ):
            for feature in layer.getFeatures(request) if layer is not None else ():
                signal.emit(feature[field])
                return
