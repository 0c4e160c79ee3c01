"""Keeps the changes since the previous survey in step with the review and the grading of this one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crackgis.assessment.following import BY_HAND_M
from crackgis.geometry.polylines import line_length
from crackgis.geometry.samples import Samples, cut, sample
from crackgis.records.change import Change, ChangeKind, ChangeReview
from crackgis.records.crack import Edit, Lines, Standing
from crackgis.records.inspection import Inspection

_STEP_M = 0.005
_SLIGHT_M = 2 * BY_HAND_M  # a change of length that trimming cannot be told from


def following_review(inspection: Inspection) -> list[Change]:
    """Returns the changes without what a reviewer has since rejected, deleted or trimmed off."""
    if not inspection.changes:
        return []
    by_id = {crack.crack_id: crack for crack in inspection.cracks if crack.present}
    edited = sample([crack.lines for crack in inspection.counted if crack.edit is Edit.HERE], _STEP_M)
    changes = []
    for change in inspection.changes:
        if change.new_crack_id is not None:
            crack = by_id.get(change.new_crack_id)
            if crack is None or crack.edit is Edit.HERE:  # its line may now be part of any edited crack
                change = _on_edited(change, edited)
            elif change.withdrawn == (crack.counts and not change.dismissed):
                change = replace(change, withdrawn=not change.withdrawn)
            if crack is not None and crack.standing is Standing.CURRENT:
                place, severity = crack.place, crack.grade.severity if change.new.length_m is not None else None
                if (change.new.severity, change.element, change.face) != (severity, place.element, place.face):
                    new = replace(change.new, severity=severity)
                    change = replace(change, new=new, element=place.element, face=place.face)
        changes.append(change)
    return changes


def with_review(change: Change, review: ChangeReview, reviewer: str | None, review_date: str | None) -> Change:
    """Returns a change that is accepted, dismissed or neither. One that was withdrawn for its crack's sake stays so."""
    withdrawn = review is ChangeReview.DISMISSED or (change.withdrawn and not change.dismissed)
    return replace(change, review=review, reviewer=reviewer, review_date=review_date, withdrawn=withdrawn)


def with_reviews_of(earlier: Sequence[Change], changes: Sequence[Change]) -> list[Change]:
    """Returns changes that were found afresh, each with any review that the same finding was given before."""

    def finding(change: Change) -> tuple[object, ...]:
        return change.new_crack_id or change.crack_id, change.kind, change.old.date, change.new.date

    said = {finding(change): change for change in earlier if change.review is not ChangeReview.UNREVIEWED}
    return [
        with_review(change, same.review, same.reviewer, same.review_date)
        if (same := said.get(finding(change)))
        else change
        for change in changes
    ]


def _on_edited(change: Change, edited: Samples) -> Change:
    lines, lost_m = _still_drawn(change.lines, edited)
    if not lines or lost_m < _SLIGHT_M:
        return replace(change, withdrawn=not lines or change.dismissed)
    new = replace(change.new, length_m=round(sum(map(line_length, lines)), 4))
    stretch, lost_m = _still_drawn(change.new_stretch, edited)
    change = replace(change, lines=lines, new=new, new_stretch=stretch, withdrawn=change.dismissed)
    if change.kind is not ChangeKind.GROWN or not lost_m or not change.length.amount:
        return change
    amount_m = max(change.length.amount - lost_m, 0.0)
    rate = change.length.rate_per_year and round(change.length.rate_per_year * amount_m / change.length.amount, 4)
    length = replace(change.length, amount=round(amount_m, 4), rate_per_year=rate)
    if length.detected:
        return replace(change, length=length)
    kind = ChangeKind.GROWN if change.width.detected else ChangeKind.STABLE
    return replace(change, kind=kind, length=replace(length, rate_per_year=None), new_stretch=())


def _still_drawn(lines: Lines, cracks: Samples) -> tuple[Lines, float]:
    """Returns the parts of the lines that lie on any of the cracks, and the length of the rest."""
    samples = sample([lines], _STEP_M)
    kept = np.isfinite(cracks.nearest(samples.points, BY_HAND_M)[1])
    return cut(lines, samples, kept).get(1, ()), float(samples.length_m[~kept].sum())
