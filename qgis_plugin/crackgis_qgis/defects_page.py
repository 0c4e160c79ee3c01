"""The page on which spalls and other defects that are not cracks are drawn, on any face."""

from __future__ import annotations

from typing import Any, Mapping

from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QComboBox, QLineEdit, QWidget

from .drawing import Figure
from .editor import Editor
from .quantities import in_a_line
from .views import Views
from .widgets import Table, button, choices, column, form, plain_label, row

_OUTLINE = Figure("Click round the defect, on the map or among the walls. Right-click to finish.", closed=True)
_ADVICE = "Only cracks are found for you. Draw spalls, patches and the rest: each counts in the quantities."


class DefectsPage(QWidget):
    def __init__(self, editor: Editor, views: Views) -> None:
        super().__init__()
        self.editor, self.views = editor, views
        self.defect: Mapping[str, Any] | None = None
        self.new_kind, self.new_severity, self.kind, self.severity = (QComboBox() for _ in range(4))
        self.draw_button = views.tool("Draw a defect", _OUTLINE, self._draw)
        self.table = Table("Defect", "Kind", "Grade", "Area m²", "Element")
        self.table.currentItemChanged.connect(lambda *_: self._go_to_current())
        self.table.keys = {Qt.Key.Key_Delete: self.delete}
        self.table.undoes(editor.undo, editor.redo)
        self.note, self.remarks = QLineEdit(), plain_label()
        for signal in (self.kind.activated, self.severity.activated, self.note.editingFinished):
            signal.connect(lambda *_: self.save())
        self.delete_button = button("Delete", self.delete)
        self.selected = QWidget()
        fields = form(("Selected", row(self.kind, self.severity, self.delete_button)), ("Note", self.note))
        self.selected.setLayout(column(fields))
        top = row(self.new_kind, self.new_severity, self.draw_button)
        self.setLayout(column(top, self.table, self.remarks, self.selected, margin=8))
        editor.changed.connect(self._follow)
        editor.refused.connect(self.refill)
        views.defect_picked.connect(self.refill)
        self.refill()

    def refill(self, name: str | None = None) -> None:
        """Shows the defects as the engine last described them, with the named one or the same one selected."""
        state, name = self.editor.state, name or self.table.key()
        self.setEnabled(bool(state))
        grades = dict(state.get("grades", ()))
        kinds = [(_words(kind), kind) for kind in state.get("defect_kinds", ())]
        severities = [(label, severity) for severity, label in grades.items()]
        second = next(iter([*grades][1:]), None)  # a defect that is worth drawing is seldom in the best state
        choices(self.new_kind, kinds, self.new_kind.currentData())
        choices(self.new_severity, severities, self.new_severity.currentData() or second)
        choices(self.kind, kinds)
        choices(self.severity, [("Not graded", None), *severities])
        self.table.blockSignals(True)
        self.table.clear()
        for each in state.get("defects", ()):
            area = "on no face" if each["area_m2"] is None else f"{each['area_m2']:.3f}"
            grade, place = grades.get(each["severity"], "Not graded"), each["element"] or each["face_id"]
            self.table.add([each["defect_id"], _words(each["kind"]), grade, area, place], each["defect_id"])
        self.table.select(name)
        self.table.blockSignals(False)
        self._show_current()

    def save(self) -> None:
        values = {"kind": self.kind.currentData(), "severity": self.severity.currentData()}
        values["note"] = self.note.text().strip() or None
        if self.defect and (changed := {name: value for name, value in values.items() if value != self.defect[name]}):
            self.defect = {**self.defect, **changed}
            self.editor.edit("describe_defect", defect_id=self.defect["defect_id"], **changed)

    def delete(self) -> None:
        if self.defect is not None:
            self.editor.edit("delete_defect", defect_id=self.defect["defect_id"])

    def _draw(self, **clicked: Any) -> None:
        values = {"kind": self.new_kind.currentData(), "severity": self.new_severity.currentData()}
        self.editor.edit("draw_defect", lambda reply: self.refill(reply["subject"]), **values, **clicked)

    def _follow(self, reply: Mapping[str, Any]) -> None:
        self.refill()

    def _go_to_current(self) -> None:
        self._show_current()
        if self.defect is not None:
            self.views.show("defect_id", self.defect["defect_id"], self.defect["face_id"])

    def _show_current(self) -> None:
        state, before = self.editor.state, self.defect or {}
        self.defect = next((each for each in state.get("defects", ()) if each["defect_id"] == self.table.key()), None)
        self.selected.setEnabled(self.defect is not None)
        shown = self.defect or {}
        self.kind.setCurrentIndex(max(self.kind.findData(shown.get("kind")), 0))
        self.severity.setCurrentIndex(max(self.severity.findData(shown.get("severity")), 0))
        if not (self.note.hasFocus() and before.get("defect_id") == shown.get("defect_id")):
            self.note.setText(shown.get("note") or "")
        place = shown.get("element") or shown.get("face_id")
        self.remarks.setText(in_a_line(state["quantities"], place) if place else _ADVICE)


def _words(kind: str) -> str:
    return kind.replace("_", " ").capitalize()
