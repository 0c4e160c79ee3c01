"""Carries IDs and a reviewer's work from one run of a survey to the next, and tells a rerun from another survey."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from crackgis.assessment.draping import onto_faces
from crackgis.errors import InputError, NothingInCommon
from crackgis.growth.defects import with_defects_of_rerun
from crackgis.growth.identity import identify, laid_on
from crackgis.growth.inheritance import inherit
from crackgis.growth.registration import Registration, by_coordinates, has_texture, register
from crackgis.records.change import ChangeKind, ChangeReview
from crackgis.records.crack import Crack, Edit, Origin, Standing, ids_after
from crackgis.records.inspection import Inspection
from crackgis.text import counted

SAME_JOB_DAYS = 5  # so that one survey may span a weekend


def of_another_date(earlier: date | None, later: date | None) -> bool:
    return earlier is not None and later is not None and abs((later - earlier).days) > SAME_JOB_DAYS


def same_source(old: Inspection, new: Inspection) -> bool:
    """Says whether two runs were made from the same photos or the same orthomosaic, whatever dates they were given."""
    if old.provenance.source_digest is not None and old.provenance.source_digest == new.provenance.source_digest:
        return True
    return old.faces[0].thumbnail_jpeg == new.faces[0].thumbnail_jpeg


def rerun_registration(old: Inspection, new: Inspection) -> Registration | None:
    """Lays one run on another of the same structure. Returns None if they show different ones."""
    try:
        return register(old, new)
    except NothingInCommon:
        if not same_source(old, new) and has_texture(old) and has_texture(new):
            return None
    try:
        return by_coordinates(old, new)
    except NothingInCommon:
        return None


def is_rerun(old: Inspection, new: Inspection, registration: Registration) -> bool:
    """Says whether two runs of one structure are of one visit. Without dates, they are unless a crack has grown."""
    if same_source(old, new):
        return True
    if old.date and new.date:
        return not of_another_date(old.date, new.date)
    return not any(
        change.kind in (ChangeKind.NEW, ChangeKind.GROWN) for change in inherit(old, new, registration).changes
    )


def carry_over(old: Inspection, new: Inspection, registration: Registration, inherits_next: bool) -> Inspection:
    """Returns the new run with the old one's IDs, and all that anyone did to its cracks.

    If it `inherits_next`, what the old run only inherited is not kept for its own sake, since the previous survey's
    latest word on it is about to be taken again.
    """

    reviewed = [change for change in old.changes if change.review is not ChangeReview.UNREVIEWED]
    if reviewed and not inherits_next:
        raise InputError(
            f"{old.path} has changes that were accepted or dismissed, which a run that is compared with nothing would "
            f"lose. Add --previous with the survey of {old.previous_date}, or choose another output.",
            option="previous",
        )

    def is_work(crack: Crack) -> bool:
        if inherits_next:
            return crack.edit is Edit.HERE or crack.review.digests() != crack.inherited
        return crack.worked_on or bool(crack.inherited)

    def holds_shape(cracks: Sequence[Crack]) -> bool:
        return any(map(is_work, cracks))

    before, after = identify([c for c in old.cracks if c.lines], new, registration, holds_shape)
    cracks = [_redated(crack, old, new) for crack in old.cracks if not crack.lines]
    cracks += laid_on([c for c in old.cracks if c.standing is Standing.DUPLICATE and c.lines], registration.forward)
    missed = 0
    for group in sorted(range(after.count), key=lambda g: min(after.members[g], default=len(after.cracks))):
        olds, news = before.of(group), after.of(group)
        if olds and news and (olds[0].standing is not Standing.REMOVED or news[0].standing is Standing.REMOVED):
            same = olds[0]
            edit = same.edit if news[0].edit else None
            cracks.append(
                replace(news[0], crack_id=same.crack_id, edit=edit, review=same.review, inherited=same.inherited)
            )
            cracks += news[1:]
        elif news:
            cracks += news
        elif is_work(kept := olds[0]) or (kept.dormant and not inherits_next):
            missed += kept.present and kept.origin is Origin.MODEL
            cracks.append(_redated(onto_faces(kept, new.faces) if kept.present else kept, old, new))
    note = f"Kept, as reviewed but not found by this run: {counted(missed, 'crack')}."
    return replace(
        with_defects_of_rerun(old, new, registration.forward),
        cracks=cracks,
        warnings=[*new.warnings, note] if missed else new.warnings,
        previous_date=old.previous_date,
        changes=reviewed,  # only for their reviews, which `inherit` gives to the changes that it finds
        retired_number=old.last_number,
        user_columns=old.user_columns,
        particulars=old.particulars,
        judgements=old.judgements,
    )


def with_ids(inspection: Inspection) -> Inspection:
    """Gives an ID to every crack that has none."""
    fresh = ids_after(inspection.last_number)
    cracks = [crack if crack.crack_id else replace(crack, crack_id=next(fresh)) for crack in inspection.cracks]
    return replace(inspection, cracks=cracks)


def _redated(crack: Crack, old: Inspection, new: Inspection) -> Crack:
    """Lets a crack of this very survey follow a corrected date. One from an earlier survey keeps its own."""
    if crack.evidence.survey_date != old.date:
        return crack
    return replace(crack, evidence=replace(crack.evidence, survey_date=new.date))
