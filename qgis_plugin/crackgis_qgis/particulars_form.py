"""The form for what the report should say. Each entry is saved in the survey as soon as it is left."""

from __future__ import annotations

from functools import partial
from typing import Any

from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QComboBox, QFileDialog, QLineEdit, QPlainTextEdit, QWidget

from .editor import Editor
from .quantities import UNITS
from .widgets import button, choices, column, form, plain_label, row

_PARAGRAPH_LINES = 4
_ADVICE = "The photos could not assess these parts. You may give each a state, and the report will say that you did."


class _Paragraphs(QPlainTextEdit):
    """A box of several lines that is read and filled as a `QLineEdit` is."""

    editingFinished = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.setTabChangesFocus(True)
        self.setFixedHeight((_PARAGRAPH_LINES + 1) * self.fontMetrics().lineSpacing())

    def text(self) -> str:
        return self.toPlainText()

    def setText(self, text: str) -> None:
        self.setPlainText(text)

    def focusOutEvent(self, event: Any) -> None:
        super().focusOutEvent(event)
        self.editingFinished.emit()


class ParticularsForm(QWidget):
    def __init__(self, editor: Editor) -> None:
        super().__init__()
        self.editor = editor
        names = ("structure_name", "structure_number", "client", "inspector", "weather", "temperature")
        self.fields: dict[str, Any] = {name: QLineEdit() for name in names}
        self.fields.update(findings=_Paragraphs(), recommendations=_Paragraphs())
        self._saved = dict.fromkeys(self.fields, "")  # each entry as it was last shown or sent
        for field in self.fields.values():
            field.editingFinished.connect(self.save)
        self.fields["structure_number"].setPlaceholderText("Its number")
        self.fields["temperature"].setPlaceholderText("18 C, or 64 F")
        self.logo_button, self.no_logo_button = (
            button("", self._ask_for_logo),
            button("Remove", lambda: self.set_logo("")),
        )
        name, number, client, inspector, weather, temperature, findings, recommendations = self.fields.values()
        lines = form(
            ("Structure", row(name, number)),
            ("Client", client),
            ("Inspector", inspector),
            ("Weather", row(weather, temperature)),
            ("Logo", row(self.logo_button, self.no_logo_button, None)),
        )
        self.setLayout(
            column(lines, plain_label("Findings"), findings, plain_label("Recommendations"), recommendations)
        )
        editor.changed.connect(lambda _: self.refill())

    def save(self) -> None:
        """Sends the entries that have been changed, one by one, so that a mistake in one loses no other."""
        for name, field in self.fields.items():
            if self.editor.state and field.text() != self._saved[name]:
                self._saved[name] = field.text()
                self.editor.edit("describe", **{name: field.text()})

    def set_logo(self, path: str) -> None:
        self.editor.edit("describe", logo=path)

    def refill(self) -> None:
        """Shows what the survey holds, except in an entry that is being typed or has yet to be saved."""
        held = dict(self.editor.state.get("particulars", {}))
        held["temperature"] = None if held.get("temperature_c") is None else f"{held['temperature_c']:.3g} C"
        self.setEnabled(bool(self.editor.state))
        for name, field in self.fields.items():
            settled = self.editor.idle and field.text() == self._saved[name]
            if (settled or not self.editor.state) and field.text() != (held.get(name) or ""):
                field.setText(held.get(name) or "")
                self._saved[name] = field.text()
        self.logo_button.setText("Replace…" if held.get("logo") else "Choose…")
        self.no_logo_button.setVisible(bool(held.get("logo")))

    def _ask_for_logo(self) -> None:
        if path := QFileDialog.getOpenFileName(self, "Choose a logo", "", "Pictures (*.png *.jpg *.jpeg)")[0]:
            self.set_logo(path)


class UnassessedForm(QWidget):
    """Lets the inspector give a state to the part of an element that could not be assessed."""

    def __init__(self, editor: Editor) -> None:
        super().__init__()
        self.editor = editor
        self.element, self.severity, self.reason = QComboBox(), QComboBox(), QLineEdit()
        self.reason.setPlaceholderText("Why, such as: inspected on foot")
        self.element.activated.connect(lambda *_: self._show_chosen())
        for signal in (self.severity.activated, self.reason.editingFinished):
            signal.connect(lambda *_: self.save())
        self.setLayout(column(plain_label(_ADVICE), row(self.element, self.severity), self.reason))
        editor.changed.connect(lambda _: self.refill())

    def save(self) -> None:
        element, severity = self.element.currentData(), self.severity.currentData()
        given = severity, (self.reason.text().strip() or None) if severity is not None else None
        if element is not None and given != self._held(element):
            self.editor.edit("judge", element=element, severity=given[0], reason=given[1])

    def refill(self) -> None:
        grades, rows = dict(self.editor.state.get("grades", ())), self._rows()
        words = partial(_in_words, grades=grades)
        choices(self.element, [(words(each), name) for name, each in rows.items()], self.element.currentData())
        choices(self.severity, [("Not assessed", None), *((label, severity) for severity, label in grades.items())])
        self.setVisible(bool(rows))
        self._show_chosen()

    def _rows(self) -> dict[str, Any]:
        """Returns the quantity that is not assessable of each element that has one."""
        drawn = {each["name"] for each in self.editor.state.get("elements", ())}
        rows = self.editor.state.get("quantities", ())
        return {
            each["element"]: each for each in rows if each["state"] == "not assessable" and each["element"] in drawn
        }

    def _held(self, element: str | None) -> tuple[int | None, str | None]:
        severity = self._rows().get(element or "", {}).get("judged_severity")
        return severity, None if severity is None else self.editor.state["reasons"].get(element)

    def _show_chosen(self) -> None:
        severity, reason = self._held(self.element.currentData())
        self.severity.setCurrentIndex(max(self.severity.findData(severity), 0))
        self.reason.setEnabled(severity is not None)
        if not self.reason.hasFocus():
            self.reason.setText(reason or "")


def _in_words(quantity: Any, grades: dict[int, str]) -> str:
    judged = f", {grades[quantity['judged_severity']]}" if quantity["judged_severity"] in grades else ""
    return f"{quantity['element']}: {quantity['quantity']:,.1f} {UNITS[quantity['unit']]}{judged}"
