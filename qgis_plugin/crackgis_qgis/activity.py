"""The foot of the panel: one job at a time in the background, with its progress, Cancel and outcome."""

from __future__ import annotations

import time
import traceback
from typing import Any, Callable

from qgis.core import QgsApplication, QgsTask
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QApplication, QProgressBar, QWidget

from .installer import diagnostics
from .process import Cancelled, Failure
from .widgets import button, column, plain_label, row


class Job(QgsTask):
    reported = pyqtSignal(float, str)
    told = pyqtSignal(dict)
    ended = pyqtSignal(object)  # the result, or the exception

    def __init__(self, title: str, work: Callable[[Job], Any]) -> None:
        super().__init__(f"crackgis: {title}", QgsTask.Flag.CanCancel)
        self._work = work
        self._outcome: Any = Cancelled()

    def report(self, percent: float, words: str) -> None:
        self.setProgress(percent)
        self.reported.emit(percent, words)

    def run(self) -> bool:
        try:
            self._outcome = self._work(self)
        except (Failure, Cancelled) as error:
            self._outcome = error
        except OSError as error:
            self._outcome = Failure(f"{error.filename}: {error.strerror}. Check that it can be written to.")
        except Exception:
            self._outcome = Failure("The plugin met a fault. Report it with the diagnostics.", traceback.format_exc())
        return not isinstance(self._outcome, Exception)

    def finished(self, result: bool) -> None:
        self.ended.emit(self._outcome)


class Activity(QWidget):
    failed = pyqtSignal(object)
    starting = pyqtSignal()

    def __init__(self) -> None:
        super().__init__()
        self.job: Job | None = None
        self.details, self._started = "", 0.0
        self.message, self.bar = plain_label(), QProgressBar()
        self.cancel_button = button("Cancel", self.cancel)
        self.copy_button = button("Copy diagnostics", lambda: QApplication.clipboard().setText(self.details))
        self.setLayout(column(self.message, row(self.bar, self.cancel_button), row(None, self.copy_button)))
        self.say("")

    def start(
        self,
        title: str,
        work: Callable[[Job], Any],
        on_done: Callable[[Any], None],
        on_event: Callable[[dict[str, Any]], None] = lambda event: None,
    ) -> None:
        if self.job is not None:
            self.message.setText("Another job is running. Wait for it, or cancel it.")
            return
        self.starting.emit()
        self.job, self._started = Job(title, work), time.monotonic()
        self.job.reported.connect(self._show_progress)
        self.job.told.connect(on_event)
        self.job.ended.connect(lambda outcome: self._end(outcome, on_done))
        self.say(f"{title}…")
        self.bar.setRange(0, 0)
        QgsApplication.taskManager().addTask(self.job)

    def cancel(self) -> None:
        if self.job is not None:
            self.job.cancel()

    def say(self, words: str, details: str | None = None) -> None:
        """With `details`, as a failure."""
        self.message.setText(words)
        self.message.setStyleSheet("" if details is None else "background: #fdecea; color: #611a15; padding: 6px")
        self.message.setVisible(bool(words))
        self.details = diagnostics(f"{words}\n{details}")
        self.copy_button.setVisible(bool(details))
        for widget in (self.bar, self.cancel_button):
            widget.setVisible(self.job is not None)

    def fail(self, failure: Failure) -> None:
        self.say(failure.message, failure.details)
        self.failed.emit(failure)

    def _show_progress(self, percent: float, words: str) -> None:
        self.bar.setRange(0, 100)
        self.bar.setValue(int(percent))
        if percent >= 8:
            left_s = (time.monotonic() - self._started) * (100 - percent) / percent
            words += (
                f". About {left_s / 60:.0f} minutes left"
                if left_s > 90
                else f". About {5 * (left_s // 5 + 1):.0f} s left"
            )
        self.message.setText(words + ".")

    def _end(self, outcome: Any, on_done: Callable[[Any], None]) -> None:
        self.job = None
        self.say("Cancelled. Nothing was changed." if isinstance(outcome, Cancelled) else "")
        try:
            if isinstance(outcome, Failure):
                raise outcome
            if not isinstance(outcome, Cancelled):
                on_done(outcome)
        except Failure as failure:
            self.fail(failure)
