"""The page on which the axis and the elements are drawn or proposed, and which shows their quantities."""

from __future__ import annotations

from functools import partial
from itertools import count
from typing import Any, Mapping

from qgis.gui import QgsCollapsibleGroupBoxBasic, QgsDoubleSpinBox
from qgis.PyQt.QtWidgets import QComboBox, QLineEdit, QWidget

from . import quantities
from .drawing import Figure
from .editor import Editor
from .views import Views
from .widgets import Table, amount, button, choices, column, form, narrow, plain_label, row

_AXIS = Figure("Click along the bridge on the map, from where its stations start. Right-click to finish.", in_plan=True)
_OUTLINE = Figure("Click round the element on the map. Right-click to finish.", closed=True, in_plan=True)
_FACES = Figure("Click each face that belongs to the element: in 3D, on the map, or among the walls.", 1)
_KINDS = ("deck", "soffit", "wall", "deck,soffit", "deck,wall", "soffit,wall", "deck,soffit,wall")
_LOWEST_M = -10_000.0  # stands for no height
_UNDRAWN = "Until the bridge has elements, each face is one. Have them proposed, or make them here."


class BridgePage(QWidget):
    def __init__(self, editor: Editor, views: Views) -> None:
        super().__init__()
        self.editor, self.views = editor, views
        self.element: Mapping[str, Any] | None = None  # whose fields are shown; without one they describe a new one
        self._saved: dict[str, Any] = {}
        tip = "Work out an axis, and elements for the faces that have none. Undo takes them back."
        self.propose_button = button("Propose", partial(editor.edit, "propose"), tip)
        self.axis_button = views.tool("Draw the axis", _AXIS, partial(editor.edit, "draw_axis"))
        self.station = _height_field("")
        self.station.setRange(-1e7, 1e7)
        self.station.setPrefix("starts at ")
        self.station.setToolTip("The station of the axis's first point")
        self.station.editingFinished.connect(self._save_station)
        self.table, self.remarks = Table(), plain_label()
        self.table.setMinimumHeight(140)
        self.table.currentItemChanged.connect(lambda *_: self._show_current())
        self.table.undoes(editor.undo, editor.redo)

        self.fields: dict[str, Any] = {
            "name": QLineEdit(),
            "element_number": QLineEdit(),
            "material": QComboBox(),
            "unit": choices(QComboBox(), [(words, unit) for unit, words in quantities.UNITS.items()]),
            "faces": choices(QComboBox(), [("any", ""), *((kind.replace(",", " and "), kind) for kind in _KINDS)]),
            "z_min_m": _height_field("any height"),
            "z_max_m": _height_field("any height"),
            "section_m": amount("m", "not given"),
        }
        self.fields["element_number"].setPlaceholderText("the agency's, such as 12")
        for field in self.fields.values():
            (field.activated if isinstance(field, QComboBox) else field.editingFinished).connect(lambda *_: self.save())
        own, more = self.fields, QgsCollapsibleGroupBoxBasic("Which faces it holds")
        heights = row(own["z_min_m"], plain_label("to"), own["z_max_m"])
        more.setLayout(form(("Kinds", own["faces"]), ("Heights", heights), ("Section's depth", own["section_m"])))
        more.setCollapsed(True)
        self.new_button = button("New element", self._start_new)
        self.assign_button = views.tool("Assign faces", _FACES, partial(self._shape, "assign_face"), repeats=True)
        self.assign_button.clicked.connect(lambda down: views.open_solid().say(_FACES.hint) if down else None)
        self.outline_button = views.tool("Draw outline", _OUTLINE, partial(self._shape, "draw_element"))
        self.delete_button = button("Delete", self._delete, "Delete the element. Its cracks then lie on none.")
        actions = (self.new_button, self.assign_button, self.outline_button, self.delete_button)
        described = form(
            ("Name", own["name"]),
            ("Number", own["element_number"]),
            ("Material, unit", row(own["material"], own["unit"])),
        )
        layout = column(
            row(self.propose_button, self.axis_button, self.station), self.table, self.remarks,
            described, more, row(*map(narrow, actions)), margin=8,
        )  # fmt: skip
        layout.setStretchFactor(self.table, 1)
        self.setLayout(layout)
        editor.changed.connect(self._follow)
        editor.refused.connect(self.refill)
        views.face_picked.connect(self._face_picked)
        self.refill()

    def refill(self, name: str | None = None) -> None:
        """Shows the survey as the engine last described it, with the named element or the same one selected."""
        state, name = self.editor.state, name or self.table.key()
        elements, axis = state.get("elements", []), state.get("axis")
        self.setEnabled(bool(state))
        self.table.blockSignals(True)
        self.table.clear()
        quantities.fill(self.table, state.get("quantities", ()), {e["name"]: e["element_number"] for e in elements})
        self.table.select(name)
        self.table.blockSignals(False)
        self.station.setEnabled(bool(axis))
        self.station.setValue(axis["start_station_m"] if axis else 0)
        self.remarks.setText("\n".join(_remarks(state)))
        self._show_current()

    def save(self) -> None:
        """Saves the fields that have been changed. A new element's wait until it has a face or an outline."""
        if self.element is not None and (changed := self._unsaved()):
            self._saved.update(changed)
            name, self.element = self.element["name"], {**self.element, **changed}
            self.editor.edit("describe_element", element=name, **changed)

    def showEvent(self, event: Any) -> None:
        self._tint()

    def hideEvent(self, event: Any) -> None:
        self.views.tint(())

    def _values(self) -> dict[str, Any]:
        def value(field: Any) -> Any:
            if isinstance(field, QgsDoubleSpinBox):
                return None if field.value() == field.minimum() else field.value()
            return field.currentData() if isinstance(field, QComboBox) else field.text().strip() or None

        return {name: value(field) for name, field in self.fields.items()}

    def _unsaved(self) -> dict[str, Any]:
        return {name: value for name, value in self._values().items() if value != self._saved.get(name)}

    def _fill(self, values: Mapping[str, Any]) -> None:
        materials = [(each, each) for each in self.editor.state.get("materials", ())]
        if values.get("material") and (values["material"],) * 2 not in materials:
            materials.append((values["material"],) * 2)
        choices(self.fields["material"], [("the standard's", None), *materials])
        for name, field in self.fields.items():
            value = values.get(name)
            if isinstance(field, QgsDoubleSpinBox):
                field.setValue(field.minimum() if value is None else value)
            elif isinstance(field, QComboBox):
                field.setCurrentIndex(max(field.findData(value), 0))
            elif field.text() != (value or ""):
                field.setText(value or "")
        self._saved = self._values()

    def _show_current(self) -> None:
        elements = {each["name"]: each for each in self.editor.state.get("elements", ())}
        chosen = elements.get(self.table.key())
        same = (chosen or {}).get("name") == (self.element or {}).get("name")
        typed = self._unsaved() if same and self._saved else {}  # while an earlier field was being saved
        self.element = chosen
        self._fill(chosen or {"name": next(name for n in count(1) if (name := f"Element {n}") not in elements)})
        saved = self._saved
        self._fill({**saved, **typed})
        self._saved = saved
        self.delete_button.setEnabled(chosen is not None)
        self._tint()

    def _tint(self) -> None:
        name, faces = self.table.key(), self.editor.state.get("faces", ()) if self.isVisible() else ()
        self.views.tint([face["face_id"] for face in faces if name and name in (face["element"], face["face_id"])])

    def _follow(self, reply: Mapping[str, Any]) -> None:
        if reply["do"] in ("assign_face", "draw_element") and self.element is None:
            self._saved = {}  # the new element has taken what was typed
        names = [each["name"] for each in self.editor.state["elements"]]
        followed = self.table.key() not in names or reply["do"] != "describe_element"
        self.refill(reply["subject"] if followed and reply["subject"] in names else None)

    def _start_new(self) -> None:
        self.save()
        self.table.setCurrentItem(None)
        self.fields["name"].setFocus()
        self.fields["name"].selectAll()
        self.editor.activity.say("Name the new element. Then assign its faces, or draw its outline.")

    def _shape(self, do: str, **clicked: Any) -> None:
        self.save()
        described = {name: value for name, value in self._unsaved().items() if name != "name"}
        self.editor.edit(do, element=self._values()["name"], **described, **clicked)

    def _face_picked(self, face_id: str) -> None:
        if self.assign_button.isChecked():
            self._shape("assign_face", face=face_id)
        elif self.isVisible():
            held = {face["face_id"]: face["element"] for face in self.editor.state.get("faces", ())}
            self.table.select(held.get(face_id) or face_id)

    def _delete(self) -> None:
        if self.element is not None:
            self.editor.edit("delete_element", element=self.element["name"])

    def _save_station(self) -> None:
        if (axis := self.editor.state.get("axis")) and self.station.value() != round(axis["start_station_m"], 2):
            self.editor.edit("set_station", start_station_m=self.station.value())


def _height_field(unset: str) -> QgsDoubleSpinBox:
    field = amount("m", unset)
    field.setMinimum(_LOWEST_M)
    field.setShowClearButton(bool(unset))
    return field


def _remarks(state: Mapping[str, Any]) -> list[str]:
    if not state:
        return []
    if not state["elements"]:
        return [_UNDRAWN]
    loose = [face["face_id"] for face in state["faces"] if face["element"] is None]
    remarks = [f"On no element: {', '.join(loose[:8])}{' and more' * (len(loose) > 8)}."] if loose else []
    if state["off_structure"]:
        remarks.append(f"Cracks that lie on no element, and so count nowhere: {state['off_structure']:,}.")
    return [*remarks, *state["cautions"]]
