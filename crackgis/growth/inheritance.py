"""Lets a survey take over the IDs, reviews and bridge of the one before it, and says what has changed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import reduce
from pathlib import Path

from crackgis.assessment.draping import onto_faces
from crackgis.assessment.reviewed_changes import with_reviews_of
from crackgis.errors import InputError
from crackgis.geometry.samples import sample
from crackgis.growth.comparison import Comparison, change_of, comparison
from crackgis.growth.defects import with_inherited_defects
from crackgis.growth.identity import identify
from crackgis.growth.linking import STEP_M
from crackgis.growth.patches import before_and_after
from crackgis.growth.registration import Registration
from crackgis.records.change import Change, ChangeKind, Measures
from crackgis.records.crack import Crack, Edit, Origin, Standing, id_number, ids_after
from crackgis.records.inspection import Inspection
from crackgis.records.review import NO_REVIEW, Review

_MOST_PICTURES = 60
_PICTURED = (ChangeKind.GROWN, ChangeKind.NEW, ChangeKind.NOT_FOUND)


def check_order(previous: Inspection, survey_date: date | None) -> None:
    """Refuses a survey that is not known to come after the previous one."""
    if survey_date is None:
        raise InputError("--previous needs this survey's date. Give it with --date YYYY-MM-DD.", option="date")
    if survey_date < dated(previous.path, previous.date):
        raise InputError(
            f"--previous {previous.path}: it is of {previous.date}, later than this survey ({survey_date}). "
            "Map the earlier one first, or correct --date.",
            option="previous",
        )


def dated(path: Path, survey_date: date | None) -> date:
    """Returns the survey's date, which a comparison cannot do without."""
    if survey_date is None:
        raise InputError(
            f"{path}: the survey has no date. Map it again with --date YYYY-MM-DD --overwrite.", option="date"
        )
    return survey_date


def inherit(previous: Inspection, current: Inspection, registration: Registration, own_ids: bool = False) -> Inspection:
    """Returns the current survey with lasting IDs, the previous reviews under its own, and its changes.

    With `own_ids`, a change's `new_crack_id` is the ID that its crack had in `current`.
    """
    deleted = [crack for crack in current.cracks if crack.standing is Standing.REMOVED and not crack.lines]
    deleted_ids = {crack.crack_id for crack in deleted}
    earlier = [c for c in previous.cracks if c.lines and not (c.origin is Origin.MANUAL and c.crack_id in deleted_ids)]
    before, after = identify(earlier, current, registration, _holds_shape)
    surveys = comparison(previous, current, registration, before, after)
    names = _Names(previous, current)
    cracks = [*deleted, *(crack for crack in current.cracks if crack.standing is Standing.DUPLICATE)]
    changes, same_scale = [], previous.standard.scale == current.standard.scale
    order = sorted(range(after.count), key=lambda group: min(after.members[group], default=len(after.cracks)))
    for group in order:
        news = after.of(group)
        heirs, change = _heirs(surveys, group, names) if news else _left_behind(surveys, group)
        cracks += heirs
        if change is not None:
            present = [crack for crack in (news if own_ids else heirs) if crack.present]
            changes.append(
                replace(
                    change,
                    crack_id=heirs[0].crack_id,
                    new_crack_id=(present[0].crack_id or None) if present else None,
                    old=change.old if same_scale else replace(change.old, severity=None),
                    withdrawn=heirs[0].dismissed,
                )
            )
    return replace(
        with_inherited_defects(previous, current, registration.forward),
        cracks=cracks,
        changes=with_reviews_of(current.changes, _with_pictures(changes, surveys)),
        previous_date=previous.date,
        retired_number=names.retired_number,
        user_columns={**previous.user_columns, **current.user_columns},
        particulars=current.particulars.following(previous.particulars),
        previous_quantities=previous.quantities if previous.standard.tables == current.standard.tables else (),
    )


def _holds_shape(olds: Sequence[Crack]) -> bool:
    """Cracks may grow together from year to year, but not across a line that a reviewer has drawn between them."""
    return any(crack.edit or crack.dismissed for crack in olds) or (len(olds) == 1 and olds[0].worked_on)


class _Names:
    """Gives out IDs. A crack that the previous survey lacks keeps one that it was given when it last followed that."""

    def __init__(self, previous: Inspection, current: Inspection) -> None:
        self._followed, self._previous_number = current.previous_date is not None, previous.last_number
        self.retired_number = max(previous.last_number, current.last_number if self._followed else 0)
        self._fresh: Iterator[str] = ids_after(self.retired_number)
        self._taken: set[str] = set()

    def of_newcomer(self, crack: Crack) -> str:
        own = self._followed and id_number(crack.crack_id) > self._previous_number and crack.crack_id not in self._taken
        name = crack.crack_id if own or crack.standing is Standing.REMOVED else next(self._fresh)
        self._taken.add(name if crack.standing is not Standing.REMOVED else "")
        return name


def _heirs(surveys: Comparison, group: int, names: _Names) -> tuple[list[Crack], Change | None]:
    """Returns a group's new cracks with their IDs and reviews, the one with the lasting ID first, and its change."""
    olds, news = surveys.before.of(group), surveys.after.of(group)
    if not olds:
        heirs = [_with_review(crack, names.of_newcomer(crack), NO_REVIEW) for crack in news]
        return heirs, None if news[0].standing is Standing.REMOVED else change_of(surveys, group)

    change, was_dismissed = change_of(surveys, group), olds[0].dismissed
    live = olds if was_dismissed else [crack for crack in olds if not crack.dismissed]
    if news[0].edit is Edit.HERE:  # a reviewer has merged them, and chosen whose review to keep
        live = [crack for crack in live if crack.crack_id == news[0].crack_id] or live
    review = reduce(Review.joined, (crack.review for crack in live))
    whole = surveys.openings.whole(group)
    # Where the face could not be compared, a width that reads greater is still reason for another look.
    wider = change.width.detected or (
        change.kind is ChangeKind.NOT_OBSERVED and whole is not None and whole.beyond_doubt
    )
    changed = wider or (not was_dismissed and change.kind is ChangeKind.GROWN)
    merged_ids = tuple(crack.crack_id for crack in olds if not crack.dismissed and crack is not live[0])
    change = replace(change, merged_ids=merged_ids) if merged_ids else change
    if changed or len({crack.review.state for crack in live}) > 1:
        review = review.without_verdicts()
    if was_dismissed and changed:  # it was no crack then, so nothing can be said of its growth
        news = [replace(c, standing=Standing.CURRENT, edit=None) if c.edit is Edit.EARLIER else c for c in news]
    lasting_id = live[0].crack_id
    # After a rerun, the crack that has the lasting ID already keeps it, though it may not be the longest.
    news = sorted(news, key=lambda crack: (crack.standing is Standing.REMOVED, crack.crack_id != lasting_id))
    inherits_id = olds[0].standing is not Standing.REMOVED or news[0].standing is Standing.REMOVED
    heirs = [
        _with_review(crack, lasting_id if inherits_id and not rank else names.of_newcomer(crack), review)
        for rank, crack in enumerate(news)
    ]
    if was_dismissed:
        unknown = Change("", ChangeKind.FIRST_SEEN, change.lines, Measures(change.old.date), change.new)
        change = replace(unknown, face=change.face, element=change.element)
    return heirs, None if heirs[0].standing is Standing.REMOVED or (was_dismissed and heirs[0].dismissed) else change


def _with_review(crack: Crack, crack_id: str, earlier: Review) -> Crack:
    if earlier == NO_REVIEW and not crack.inherited:
        return replace(crack, crack_id=crack_id)
    return replace(
        crack, crack_id=crack_id, review=crack.review.rebased(crack.inherited, earlier), inherited=earlier.digests()
    )


def _left_behind(surveys: Comparison, group: int) -> tuple[list[Crack], Change | None]:
    """Returns an old crack that the new survey lacks, as it is kept for a later one, and its change."""
    (old,) = surveys.before.of(group)
    kept = replace(old, edit=old.edit and Edit.EARLIER, inherited=old.review.digests(), saved=None)
    if kept.evidence.survey_date is None:
        kept = replace(kept, evidence=replace(kept.evidence, survey_date=surveys.old.date))
    if old.standing is Standing.REMOVED:
        return [kept], None
    change = None if old.dismissed or old.standing is Standing.OFF_STRUCTURE else change_of(surveys, group)
    # What the model missed then it has missed again, so a drawn crack is carried over wherever its face was flown.
    if old.origin is Origin.MANUAL and (placed := onto_faces(kept, surveys.new.faces)).face_ids:
        return [replace(placed, standing=Standing.CURRENT)], change
    gone = change is not None and change.kind is ChangeKind.NOT_FOUND
    return [replace(kept, standing=Standing.NOT_FOUND if gone else Standing.NOT_OBSERVED, face_ids=())], change


def _with_pictures(changes: list[Change], surveys: Comparison) -> list[Change]:
    """Adds before and after pictures to the widest changes."""
    shown = [i for i, change in enumerate(changes) if change.kind in _PICTURED]
    shown.sort(key=lambda i: (changes[i].kind is ChangeKind.NOT_FOUND, -(changes[i].new.width_max_mm or 0)))
    for i in shown[:_MOST_PICTURES]:
        points = sample([changes[i].lines], STEP_M).points
        old, new = before_and_after(surveys.old_pictures, surveys.new_pictures, points)
        changes[i] = replace(changes[i], old_picture=old, new_picture=new)
    return changes
