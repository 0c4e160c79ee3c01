"""What became of a crack between two surveys."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date as Date
from enum import StrEnum
from pathlib import Path

import pyproj

from crackgis.geometry.frames import LocalFrame
from crackgis.records.crack import Lines


class ChangeKind(StrEnum):
    """The members are in the order in which they matter to a reader."""

    GROWN = "grown"
    NEW = "new"
    NOT_FOUND = "not_found"
    FIRST_SEEN = "first_seen"
    NOT_OBSERVED = "not_observed"
    STABLE = "stable"


class ChangeReview(StrEnum):
    """What a reviewer has said of a change. One that is dismissed is not reported, though its crack still counts."""

    UNREVIEWED = "unreviewed"
    ACCEPTED = "accepted"
    DISMISSED = "dismissed"


@dataclass(frozen=True, slots=True)
class Measures:
    """A crack at one survey. Only the date is known where that survey lacks it."""

    date: Date | None
    length_m: float | None = None
    width_mean_mm: float | None = None
    width_max_mm: float | None = None
    width_sigma_mm: float | None = None
    severity: int | None = None


@dataclass(frozen=True, slots=True)
class Difference:
    """A change of length in metres or of width in millimetres, with its level of detection."""

    amount: float | None = None
    level: float | None = None
    rate_per_year: float | None = None

    @property
    def detected(self) -> bool:
        return self.amount is not None and self.level is not None and self.amount > self.level


@dataclass(frozen=True, slots=True, eq=False)
class Change:
    crack_id: str  # the lasting one
    kind: ChangeKind
    lines: Lines
    old: Measures
    new: Measures
    new_crack_id: str | None = None  # in the later survey's own file
    merged_ids: tuple[str, ...] = ()
    length: Difference = Difference()
    width: Difference = Difference()
    new_stretch: Lines = ()  # what a longer crack has added
    face: str | None = None
    element: str | None = None
    old_picture: bytes | None = None
    new_picture: bytes | None = None
    withdrawn: bool = False  # it is dismissed, or its crack has been rejected or deleted or lies off the structure
    review: ChangeReview = ChangeReview.UNREVIEWED
    reviewer: str | None = None
    review_date: str | None = None

    @property
    def dismissed(self) -> bool:
        return self.review is ChangeReview.DISMISSED

    @property
    def gained_m(self) -> float:
        """The length of crack that was not there before."""
        if self.kind is ChangeKind.NEW:
            return self.new.length_m or 0.0
        return (self.length.amount or 0.0) if self.kind is ChangeKind.GROWN and self.length.detected else 0.0


@dataclass(frozen=True)
class TrackedSurvey:
    """One survey that `track` read. The fields have the names of their columns."""

    file: str  # from the folder of the result
    survey_date: Date | None
    model_version: str | None
    standard: str | None
    registration_mm: float | None
    survey_fingerprint: str | None


@dataclass(frozen=True)
class History:
    """The result of `track`. Its lines are where the last survey has them."""

    path: Path
    frame: LocalFrame
    crs: pyproj.CRS  # of the file
    fingerprint: str | None
    surveys: Sequence[TrackedSurvey]
    changes: Sequence[Change]
