"""The button that teaches a model from the open survey's review."""

from __future__ import annotations

from itertools import count
from typing import Any

from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QWidget

from . import engine
from .activity import Activity, Job
from .review_page import ReviewPage
from .store import opened
from .widgets import button, column

# By the engine's stage: where it starts and ends on the bar.
_SPANS = {"Reading the review": (0, 8), "Learning": (8, 94), "Trying the model": (94, 100)}
_TIP = "Teach a model from the confirmed, rejected, trimmed and drawn cracks. It takes about five minutes."


class LearnButton(QWidget):
    learnt = pyqtSignal(str, str)  # the model's file, and what it does better

    def __init__(self, review: ReviewPage, activity: Activity) -> None:
        super().__init__()
        self.review, self.activity = review, activity
        self.button = button("Learn from this review", self.learn, _TIP)
        self.setLayout(column(self.button))

    def learn(self) -> None:
        store, cracks = opened(self.review.store), opened(self.review.cracks)
        if cracks.isModified():
            self.activity.say("The layer has unsaved edits. Save them first, or they would be left out.", "")
            return
        # Beside the survey, where the engine will look for it when a survey that it mapped is learnt from in turn.
        names = (store.path.with_name(f"{store.path.stem} model {n}.safetensors") for n in count(1))
        options = {"data": store.path, "output": next(name for name in names if not name.exists()), "progress": "json"}

        def work(job: Job) -> dict[str, Any]:
            def follow(event: dict[str, Any]) -> None:
                if event["event"] == "progress":
                    low, high = _SPANS[event["stage"]]
                    job.report(low + (high - low) * event["done"] / max(event["total"], 1), event["stage"])

            return engine.call("train", [], options, follow, job.isCanceled)

        self.activity.start("Learning", work, self._done)

    def _done(self, result: dict[str, Any]) -> None:
        if result["output"]:
            self.learnt.emit(result["output"], result["findings"])
        else:
            self.activity.say(result["text"])
