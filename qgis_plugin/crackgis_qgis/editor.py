"""The survey that is being edited. The engine makes, grades and saves each edit, and QGIS's layers then follow."""

from __future__ import annotations

from typing import Any, Callable

from qgis.core import QgsExpressionContextUtils, QgsVectorLayer
from qgis.PyQt.QtCore import QObject, pyqtSignal

from .activity import Activity
from .channel import Channel, Reply, Request
from .layers import follow_file
from .process import Failure
from .store import Store, layers_of, opened

# Their results are in plain view.
_QUIET = ("mark", "review_change", "describe", "describe_defect", "describe_element", "judge")


class Editor(QObject):
    changed = pyqtSignal(dict)  # what the engine said after an edit; `state` has taken it in
    refused = pyqtSignal()  # an edit was not made, so whatever showed it in advance is wrong

    def __init__(self, activity: Activity) -> None:
        super().__init__()
        self.activity, self.channel = activity, Channel()
        activity.starting.connect(self.channel.finish)  # an export or a rerun must have the last edit
        self.store: Store | None = None
        self.state: Reply = {}  # all that the engine has said of the survey, which is nothing until it has read it
        self._watched: set[str] = set()
        self._committing = False

    @property
    def idle(self) -> bool:
        return not self.channel.waiting

    def open(self, store: Store | None) -> None:
        if self.channel.has_edits:
            self.channel.finish()
        self.store, self.state = store, {}
        if store is not None:
            self._watch_layers()
            self.refresh()

    def refresh(self) -> None:
        """Has the engine take in what was saved by QGIS's own tools, or by any other program."""
        if self.store is not None:
            self._send("refresh", {}, self._take_in, self.activity.fail, is_edit=False)

    def edit(self, do: str, then: Callable[[Reply], None] = lambda reply: None, **values: Any) -> None:
        """Asks for an edit, which is signed with the user's name. It returns at once, and calls `then` when saved."""

        def done(reply: Reply) -> None:
            self._take_in(reply)
            if self.activity.job is None:
                self.activity.say("" if do in _QUIET else f"{reply['words']}.")
            then(reply)

        if self._save_layers():
            self._send(do, {"reviewer": _user_name(), **values}, done, self._refuse, is_edit=True)

    def edit_file(self, store: Store, do: str, then: Callable[[Reply], None], **values: Any) -> None:
        """Asks for an edit of a file that may not be the open survey, such as a result of Compare."""

        def done(reply: Reply) -> None:
            follow_file(store)
            then(reply)

        if self.store is not None and store.path == self.store.path:
            self.edit(do, then, **values)
        else:
            values = {"survey": str(store.path), "do": do, "reviewer": _user_name(), **values}
            self.channel.send(Request(values, done, self._refuse, True))

    def ask(self, do: str, then: Callable[[Reply], None], **values: Any) -> None:
        """Asks a question that changes nothing. If it cannot be answered, the panel does without."""
        self._send(do, values, then, lambda failure: None, is_edit=False)

    def undo(self) -> None:
        if self.state.get("undo") or not self.idle:
            self.edit("undo")

    def redo(self) -> None:
        if self.state.get("redo"):
            self.edit("redo")

    def _send(
        self,
        do: str,
        values: Reply,
        on_reply: Callable[[Reply], None],
        on_failure: Callable[[Failure], None],
        is_edit: bool,
    ) -> None:
        store = opened(self.store)

        def if_still_open(reply: Reply) -> None:
            try:
                if self.store is store:
                    on_reply({**reply, "do": do})
            except Failure as failure:
                self.activity.fail(failure)

        def if_it_matters(failure: Failure) -> None:
            if is_edit or self.store is store:
                on_failure(failure)

        self.channel.send(
            Request({"survey": str(store.path), "do": do, **values}, if_still_open, if_it_matters, is_edit)
        )

    def _take_in(self, reply: Reply) -> None:
        if reply["words"] or reply["cracks"] != []:
            follow_file(opened(self.store))
            self._watch_layers()
        self.state.update(reply)
        self.changed.emit(reply)

    def _refuse(self, failure: Failure) -> None:
        self.activity.fail(failure)
        self.refused.emit()

    def _layers(self) -> list[QgsVectorLayer]:
        return layers_of(self.store.path) if self.store else []

    def _watch_layers(self) -> None:
        for layer in self._layers():
            if layer.id() not in self._watched:
                self._watched.add(layer.id())
                layer.afterCommitChanges.connect(self._committed)

    def _committed(self) -> None:
        if not self._committing and self.sender() in self._layers():
            self.refresh()

    def _save_layers(self) -> bool:
        """Saves what was edited with QGIS's own tools, since the engine sees only the file."""
        self._committing = True
        try:
            failed = [layer for layer in self._layers() if layer.isModified() and not layer.commitChanges(False)]
        finally:
            self._committing = False
        for layer in failed:
            words = f"The edits to the layer {layer.name()} cannot be saved. Save or discard them, then try again."
            self._refuse(Failure(words, "\n".join(layer.commitErrors())))
        return not failed


def _user_name() -> str:
    scope = QgsExpressionContextUtils.globalScope()
    return scope.variable("user_full_name") or scope.variable("user_account_name") or ""
