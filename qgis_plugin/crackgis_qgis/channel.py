"""The engine's `edit` process, which answers one request at a time through its standard input and output."""

from __future__ import annotations

import json
from collections import deque
from typing import Any, Callable, Dict, NamedTuple

from qgis.PyQt.QtCore import QObject, QProcess, pyqtSignal

from . import engine
from .process import Failure, started

Reply = Dict[str, Any]
_KEPT_BYTES = 20_000  # of what it says on standard error


class Request(NamedTuple):
    values: dict[str, Any]
    on_reply: Callable[[Reply], None]
    on_failure: Callable[[Failure], None]
    is_edit: bool


class Channel(QObject):
    """QGIS goes on while the engine works. The process starts with the first request, and again after a fault."""

    saving = pyqtSignal(bool)  # an edit is about to be sent, or the last has been answered

    def __init__(self) -> None:
        super().__init__()
        self.waiting: deque[Request] = deque()
        self._sent = False  # the first of them has been
        self._answering = False  # a reply is being acted on, during which the engine must not write
        self.process: QProcess | None = None
        self._log, self._saving = b"", False

    @property
    def has_edits(self) -> bool:
        return any(request.is_edit for request in self.waiting)

    def send(self, request: Request) -> None:
        """Queues a request. A question that has not been sent yet gives way to a newer one of its kind."""
        for older in list(self.waiting)[self._sent :]:
            if not older.is_edit and older.values["do"] == request.values["do"]:
                self.waiting.remove(older)
        self.waiting.append(request)
        if not self._answering:
            self._send_next()

    def finish(self) -> None:
        """Waits until every request has been answered, after which the engine has no file open."""
        self._send_next()
        while self.waiting and self.process is not None:
            self.process.waitForReadyRead(100)
            self._read()

    def stop(self) -> None:
        """Ends the process once all edits are saved."""
        if self.has_edits:
            self.finish()
        process, self.process = self.process, None
        self.waiting, self._sent = deque(), False
        if process is not None:
            process.blockSignals(True)
            process.closeWriteChannel()
            if not process.waitForFinished(2000):  # it is only reading
                process.kill()
                process.waitForFinished(5000)

    def _send_next(self) -> None:
        try:
            process = (self.process or self._start()) if self.waiting else None
        except Failure as failure:
            self._give_up(failure)
            return
        if (saving := self.has_edits) != self._saving:
            self._saving = saving
            self.saving.emit(saving)
        if process is not None and not self._sent:
            self._sent = True
            process.write(json.dumps(self.waiting[0].values).encode() + b"\n")

    def _start(self) -> QProcess:
        self.process, self._log = started([engine.executable(), "edit"]), b""
        self.process.readyReadStandardOutput.connect(self._read)
        self.process.readyReadStandardError.connect(self._read_log)
        self.process.finished.connect(self._ended)
        return self.process

    def _read(self) -> None:
        while self.process is not None and self.process.canReadLine():
            line = self.process.readLine().data()
            if not line.startswith(b'{"event"') or not self._sent:
                continue
            reply, request = json.loads(line), self.waiting.popleft()
            self._sent, self._answering = False, True
            try:
                if reply["event"] == "error":
                    request.on_failure(Failure(reply["message"]))
                else:
                    request.on_reply(reply)
            finally:
                self._answering = False
                self._send_next()

    def _read_log(self) -> None:
        if self.process is not None:
            self._log = (self._log + self.process.readAllStandardError().data())[-_KEPT_BYTES:]

    def _ended(self, *_: Any) -> None:
        self._read()
        self._read_log()
        self._ended_process, self.process = self.process, None  # Qt is still using it
        log, lost = self._log.decode(errors="replace"), sum(request.is_edit for request in self.waiting)
        words = "The engine stopped unexpectedly. The file is unharmed."
        if "invalid choice" in log:
            words = "The engine is too old for this plugin. Install the one that it carries, under Set up engine."
        if lost:
            words += " Your last edit was not saved." if lost == 1 else f" Your last {lost} edits were not saved."
        self._give_up(Failure(words, log))

    def _give_up(self, failure: Failure) -> None:
        requests, self.waiting, self._sent = self.waiting, deque(), False
        self._send_next()
        for request in requests:
            request.on_failure(failure)
