"""One crack on the Review page: every photo of it, its widths, and what the reviewer has to say of it."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import Any, Mapping

from qgis.PyQt.QtWidgets import QComboBox, QLineEdit, QWidget

from .editor import Editor
from .pictures import Picture, WidthPlot
from .quantities import in_a_line
from .store import opened
from .widgets import amount, choices, column, plain_label, row


class CrackCard(QWidget):
    def __init__(self, editor: Editor) -> None:
        super().__init__()
        self.editor = editor
        self.crack: Mapping[str, Any] = {}
        self.views: list[Mapping[str, Any]] = []  # the photos that show it
        self._view = 0
        self._saved: dict[str, Any] = {}  # what the fields held when they were last filled or saved
        self.picture, self.plot, self.facts, self.quantities = Picture(130), WidthPlot(), plain_label(), plain_label()
        self.picture.setToolTip("Hold the mouse button down to hide the outline. ← and → show the other photos.")
        self.picture.turned.connect(self.turn_photo)
        self.note, self.gauged, self.override = QLineEdit(), amount("mm gauged", "not gauged"), QComboBox()
        self.note.setPlaceholderText("Note (N)")
        self.gauged.setMaximum(500)
        self.gauged.setSingleStep(0.05)
        self.gauged.setShowClearButton(False)
        self.override.setToolTip("Your own grade, in place of the standard's")
        for signal in (self.note.editingFinished, self.gauged.editingFinished, self.override.activated):
            signal.connect(lambda *_: self.save())
        fields = row(self.note, self.gauged, self.override)
        fields.setStretch(0, 1)
        layout = column(self.picture, self.plot, self.facts, self.quantities, fields)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        editor.changed.connect(self._follow)

    def show_crack(self, crack: Mapping[str, Any] | None) -> None:
        """Shows a row of `cracks`. What is being typed about the same crack is left in its fields."""
        crack = crack or {}
        same = bool(crack) and crack["crack_id"] == self.crack.get("crack_id")
        if not same:
            self.save()
        typed, moved = self._unsaved() if same else {}, not same or crack["geom"] != self.crack["geom"]
        self.crack = crack
        self._fill({**crack, **typed})
        self._saved.update({name: crack[name] for name in typed})
        self.facts.setText(_in_words(crack) if crack else "")
        self._show_quantities()
        if moved:
            self._show_line()

    def save(self) -> None:
        if self.crack and self.editor.store is not None and (changed := self._unsaved()):
            self._saved.update(changed)
            self.editor.edit("mark", crack_id=self.crack["crack_id"], **changed)

    def turn_photo(self, step: int) -> None:
        """Shows the next or the last photo of the crack."""
        if self.views:
            self._view = (self._view + step) % len(self.views)
            self._show_view()

    def _values(self) -> dict[str, Any]:
        return {
            "note": self.note.text() or None,
            "gauged_width_mm": self.gauged.value() or None,
            "severity_override": self.override.currentData(),
        }

    def _unsaved(self) -> dict[str, Any]:
        return {name: value for name, value in self._values().items() if value != self._saved.get(name)}

    def _fill(self, values: Mapping[str, Any]) -> None:
        if (note := values.get("note") or "") != self.note.text():  # which would move the cursor
            self.note.setText(note)
        self.gauged.setValue(values.get("gauged_width_mm") or 0)
        grades = [(label, severity) for severity, label in self.editor.state.get("grades", ())]
        choices(self.override, [("No override", None), *grades], values.get("severity_override"))
        self.override.setMinimumContentsLength(10)
        self._saved = self._values()

    def _follow(self, reply: Mapping[str, Any]) -> None:
        self._show_quantities()

    def _show_quantities(self) -> None:
        element = self.crack.get("element") or self.crack.get("face_id")
        self.quantities.setText(in_a_line(self.editor.state.get("quantities", ()), element) if element else "")

    def _show_line(self) -> None:
        crack, widths_mm = self.crack, []
        self.views, self._view = [], 0
        if crack:
            widths = "SELECT width_mm FROM widths WHERE crack_id = ? AND width_mm NOTNULL ORDER BY fid"
            widths_mm = [each for (each,) in opened(self.editor.store).sql(widths, crack["crack_id"])]
            if crack["photo_outline"] and not crack["edited_in"]:  # which needs no waiting for the engine
                self.views = [{"photo": crack["photo"], "lines_px": json.loads(crack["photo_outline"])}]
            self.editor.ask("photos", partial(self._take_views, crack["crack_id"]), crack_id=crack["crack_id"])
        self.plot.show_widths(widths_mm, crack.get("length_m") or 0)
        self._show_view()

    def _take_views(self, crack_id: str, reply: Mapping[str, Any]) -> None:
        if crack_id != self.crack.get("crack_id"):
            return
        shown = self.views[:1] if self.views and self._path(self.views[0]) else []
        others = [
            view for view in reply["views"] if self._path(view) and view["photo"] not in (v["photo"] for v in shown)
        ]
        self.views, self._view = [*shown, *others], 0
        if shown:
            self.picture.count_pages(0, len(self.views))
        else:
            self._show_view()

    def _path(self, view: Mapping[str, Any]) -> Path | None:
        store = opened(self.editor.store)
        ((folder,),) = store.sql("SELECT photo_folder FROM survey")
        return store.beside(str(Path(folder or "", view["photo"])))

    def _show_view(self) -> None:
        view = self.views[self._view] if self.views else None
        if view and (path := self._path(view)) and self.picture.show_photo(path, view["lines_px"]):
            self.picture.count_pages(self._view, len(self.views))
        else:
            self.picture.show_jpeg(self.crack.get("chip"), "Its widest part" if self.crack.get("chip") else "")


def _in_words(crack: Mapping[str, Any]) -> str:
    words = f"{(crack['type'] or 'drawn').capitalize()}, on {crack['element'] or crack['face']} ({crack['face_id']})."
    if crack.get("appearance") in ("filled", "sealant"):
        words += f" Its opening is hidden ({crack['appearance']}): gauge it, or mark it sealed."
    if crack["width_mean_mm"]:
        words += f" Mean {crack['width_mean_mm']:.2f} ± {crack['width_sigma_mm'] or 0:.2f} mm."
        words += "" if crack["width_resolved"] else " Too fine for the pixels."
    return words + (" Close to a grade's limit: worth gauging." if crack["borderline"] else "")
