"""The page on which cracks are reviewed, worst first, from the keyboard, and on which their lines are edited."""

from __future__ import annotations

from functools import partial
from typing import Any, Mapping

from qgis.core import QgsVectorLayer
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtWidgets import QComboBox, QWidget

from .crack_card import CrackCard
from .drawing import Figure
from .editor import Editor
from .layers import set_filter
from .store import Store, opened, quoted
from .views import Views
from .widgets import Table, button, choices, column, narrow, plain_label, row

_MARKS = {
    Qt.Key.Key_C: ("Confirm (C)", "confirmed"),
    Qt.Key.Key_R: ("Reject (R)", "rejected"),
    Qt.Key.Key_S: ("Sealed (S)", "sealed"),
    Qt.Key.Key_U: ("Unmark (U)", "unreviewed"),
}
# By the engine's request: the button's text, and what is clicked for it.
_TOOLS = {
    "draw_crack": ("Draw", Figure("Click roughly along a missed crack, from tip to tip. Right-click to finish.")),
    "split": ("Split", Figure("Click a crack where it should be cut in two.", 1)),
    "trim": ("Trim", Figure("Click a crack where it should end, and then on the part to remove.", 2)),
    "merge": ("Merge", Figure("Click the crack to merge with the one that is selected.", 1)),
}
_PAGE = 300
_SEVERITY = "coalesce(severity_override, severity)"
_REVIEW_COLUMN = 4


class ReviewPage(QWidget):
    def __init__(self, editor: Editor, views: Views) -> None:
        super().__init__()
        self.editor, self.views = editor, views
        self.store: Store | None = None
        self.cracks: QgsVectorLayer | None = None
        self._zooms = True
        self.filters = {name: QComboBox() for name in ("grade", "width", "element", "change")}
        for combo in self.filters.values():
            combo.currentIndexChanged.connect(lambda _: self._filter())
        self.table = Table("Crack", "Grade", "Width mm", "Length m", "Review")
        self.table.setMinimumHeight(110)
        self.table.currentItemChanged.connect(lambda *_: self._go_to_current())
        self.tally, self.card = plain_label(), CrackCard(editor)
        self.card.note.returnPressed.connect(self.table.setFocus)
        self.table.keys = {key: partial(self.mark, review) for key, (_, review) in _MARKS.items()}
        self.table.keys[Qt.Key.Key_N] = self.card.note.setFocus
        self.table.keys[Qt.Key.Key_Delete] = self.delete
        self.table.keys[Qt.Key.Key_Left] = partial(self.card.turn_photo, -1)
        self.table.keys[Qt.Key.Key_Right] = partial(self.card.turn_photo, 1)
        self.table.undoes(editor.undo, editor.redo)
        marks = [button(text, partial(self.mark, review)) for text, review in _MARKS.values()]
        self.tools = {
            do: views.tool(text, figure, partial(self._edit_line, do)) for do, (text, figure) in _TOOLS.items()
        }
        self.tools["delete"] = button("Delete", self.delete, "Remove the selected crack, from later surveys too (Del)")
        layout = column(
            row(*self.filters.values()), self.table, self.tally, self.card,
            row(*map(narrow, marks)), row(*map(narrow, self.tools.values())), margin=8,
        )  # fmt: skip
        layout.setStretchFactor(self.table, 2)
        layout.setStretchFactor(self.card, 5)
        self.setLayout(layout)
        editor.changed.connect(self._follow)
        editor.refused.connect(self._refill)
        views.crack_picked.connect(self.select)
        self.open(None, None)

    def open(self, store: Store | None, cracks: QgsVectorLayer | None) -> None:
        if self.cracks is not None:
            self.cracks.selectionChanged.disconnect(self._picked_on_map)
        self.store, self.cracks = store, cracks
        self.setEnabled(store is not None)
        if cracks is not None:
            cracks.selectionChanged.connect(self._picked_on_map)
        self._offer_filters(keep=False)
        self._fill()

    def mark(self, review: str) -> None:
        """Marks the selected crack, and goes on to the next while that is being saved."""
        if (item := self.table.currentItem()) is None:
            return
        self.card.save()
        self.editor.edit("mark", crack_id=self.table.key(), review=review)
        item.setText(_REVIEW_COLUMN, review)
        if self.table.itemBelow(item) is None:
            self._list_more()
        self.table.setCurrentItem(self.table.itemBelow(item) or item)
        self.table.setFocus()

    def delete(self) -> None:
        if self.table.key() is not None:
            self.card.save()
            self.editor.edit("delete_crack", crack_id=self.table.key())

    def select(self, crack_id: str) -> None:
        """Selects a crack that the user is looking at already, so the views stay where they are."""
        self._update_rows([crack_id], "")
        self._zooms = False
        self.table.select(crack_id)
        self._zooms = True

    def _edit_line(self, do: str, **clicked: Any) -> None:
        if do == "merge" and self.table.key() is None:
            self.editor.activity.say("Select one of the two cracks in the list first.", "")
            return
        self.card.save()
        self.editor.edit(do, lambda reply: self.select(reply["subject"]), crack_id=self.table.key(), **clicked)

    def _follow(self, reply: Mapping[str, Any]) -> None:
        if self.store is None:
            return
        if reply["cracks"] is None or len(reply["cracks"]) > _PAGE:
            self._refill()
        elif reply["cracks"]:
            self._update_rows(reply["cracks"], self._where())
            self._offer_filters()
            if self.table.key() in reply["cracks"]:
                self._show_current(zoom=False)
        if reply["do"] in ("undo", "redo") and reply["subject"]:
            self._update_rows([reply["subject"]], "")
            self.table.select(reply["subject"])
        self._count()

    def _where(self) -> str:
        return " AND ".join(filter(None, (combo.currentData() for combo in self.filters.values())))

    def _offer_filters(self, keep: bool = True) -> None:
        offered = _filter_choices(self.store) if self.store else {}
        for name, combo in self.filters.items():
            pairs = [(f"Any {name}", None), *offered.get(name, ())]
            if keep and combo.currentData() not in (condition for _, condition in pairs):
                pairs.append((combo.currentText(), combo.currentData()))  # its last crack has just been edited
            choices(combo, pairs, combo.currentData() if keep else None)
            combo.setMinimumContentsLength(len(name) + 1)
            combo.setVisible(name in ("grade", "width") or len(pairs) > 1)

    def _filter(self) -> None:
        if not set_filter(opened(self.cracks), self._where()):
            self.editor.activity.say("The map is not filtered while the layer is being edited.")
        self._fill()

    def _fill(self) -> None:
        self.table.clear()
        self.card.show_crack(None)
        self.tally.setText("Analyse a flight, or open a survey.")
        if self.store is not None:
            self._list_more()
            self._count()

    def _refill(self) -> None:
        if self.store is not None:
            current = self.table.key()
            self._offer_filters()
            self._fill()
            self.select(current) if current else None

    def _rows(self, where: str, limit: int = -1) -> list[list[Any]]:
        columns = "crack_id, severity_name, width_graded_mm, length_m, review"
        order = f"review != 'unreviewed', {_SEVERITY} DESC, width_graded_mm DESC"
        return opened(self.store).select(columns, "cracks", where, order, limit)

    def _list_more(self) -> None:
        listed = self.table.items_by_key()
        for cells in self._rows(self._where(), len(listed) + _PAGE):
            if cells[0] and cells[0] not in listed:
                self.table.add(cells, cells[0])

    def _update_rows(self, names: list[str], where: str) -> None:
        """Renews some cracks' rows where they stand. One that is not listed is added if it meets the condition."""
        own = f"crack_id IN ({', '.join(map(quoted, names))})"
        found, listed = {cells[0]: cells for cells in self._rows(own)}, self.table.items_by_key()
        wanted = {cells[0] for cells in self._rows(f"{own} AND {where}")} if where else set(found)
        for name in names:
            if name in found and name in listed:
                self.table.rewrite(listed[name], found[name])
            elif name in listed:
                self.table.takeTopLevelItem(self.table.indexOfTopLevelItem(listed[name]))
            elif name in wanted:
                self.table.add(found[name], name, after=self.table.currentItem())

    def _count(self) -> None:
        ((every, done),) = opened(self.store).select("count(*), total(review != 'unreviewed')", "cracks", self._where())
        self.tally.setText(f"{int(done):,} of {int(every):,} reviewed")

    def _picked_on_map(self, *_: Any) -> None:
        chosen = self.cracks.selectedFeatureIds() if self.cracks is not None else []
        if len(chosen) == 1:
            for (name,) in opened(self.store).select("crack_id", "cracks", f"fid = {int(chosen[0])}"):
                self.select(name) if name and name != self.table.key() else None

    def _go_to_current(self) -> None:
        self._show_current(self._zooms)

    def _show_current(self, zoom: bool) -> None:
        name = self.table.key()
        crack = self.store.record("cracks", "crack_id", name) if self.store and name else None
        self.card.show_crack(crack)
        if crack is not None:
            self.views.show("crack_id", name, crack["face_id"], zoom)


def _filter_choices(store: Store) -> dict[str, list[tuple[str, str]]]:
    """Returns, for each filter, its choices' words and conditions."""
    found = store.sql("SELECT DISTINCT severity, severity_name, element FROM cracks")
    grades = sorted({severity: name for severity, name, _ in found if severity is not None}.items(), reverse=True)
    elements = sorted({element for *_, element in found if element})
    changes = store.select("DISTINCT change", "changes", "new_crack_id NOTNULL") if "changes" in store.tables else []
    return {
        "grade": [(f"{grade}{' or worse' * bool(i)}", f"{_SEVERITY} >= {n}") for i, (n, grade) in enumerate(grades)],
        "width": [(f"{mm:g} mm or wider", f"width_graded_mm >= {mm}") for mm in (0.1, 0.2, 0.3, 0.5, 1, 2, 5)],
        "element": [(name, f"element = {quoted(name)}") for name in elements],
        "change": [
            (
                name.replace("_", " ").capitalize(),
                f"crack_id IN (SELECT new_crack_id FROM changes WHERE change = {quoted(name)})",  # nosec B608
            )
            for (name,) in changes
        ],
    }
