"""The requests that review, draw and reshape cracks, and those that review their changes."""

from collections.abc import Sequence
from dataclasses import replace

from crackgis.assessment import crack_edits
from crackgis.assessment.crack_edits import crack_at, crack_named, replacing
from crackgis.assessment.draping import drawn_on, on_face
from crackgis.assessment.reviewed_changes import with_review
from crackgis.errors import InputError
from crackgis.geometry.arrays import Array
from crackgis.pipeline.editing.editor import Edited
from crackgis.pipeline.editing.request import Request
from crackgis.pipeline.tracing import drawn_crack
from crackgis.records.change import Change, ChangeReview
from crackgis.records.crack import Crack, ids_after
from crackgis.records.inspection import Inspection
from crackgis.records.review import WIDEST_GAUGED_MM, ReviewState


def mark(inspection: Inspection, request: Request) -> Edited:
    """Sets whichever of a crack's review, note, gauged width and override are given."""
    crack, standard = crack_named(inspection, request.needed("crack_id")), inspection.standard
    review, words = crack.review, f"Noted {crack.crack_id}"
    if "note" in request:
        review = replace(review, note=request.text("note"))
    if "gauged_width_mm" in request:
        review = replace(review, gauged_width_mm=request.number("gauged_width_mm", 0, WIDEST_GAUGED_MM) or None)
        words = f"Gauged {crack.crack_id}"
    if "severity_override" in request:
        overrides = {scale: each for scale, each in review.overrides.items() if scale != standard.scale}
        words = f"Took the override off {crack.crack_id}"
        if (severity := request.choice("severity_override", standard.table.labels, optional=True)) is not None:
            overrides[standard.scale], words = severity, f"Set {crack.crack_id} to {standard.table.labels[severity]}"
        review = replace(review, overrides=overrides)
    if "review" in request:
        review = replace(review, state=request.choice("review", list(ReviewState)))
        words = f"Marked {crack.crack_id} as {review.state}"
    marked = _signed(replace(crack, review=review), request)
    cracks = [marked if each is crack else each for each in inspection.cracks]
    if crack.dismissed != marked.dismissed:  # what was drawn over a rejected crack is the same crack once that is back
        return Edited(replacing(inspection, [crack], [marked]), words, crack.crack_id)
    return Edited(replace(inspection, cracks=cracks), words, crack.crack_id)


def draw_crack(inspection: Inspection, request: Request) -> Edited:
    face, uv = drawn_on(inspection, request.text("face"), request.points(2))
    crack = _signed(drawn_crack(inspection, face, uv), request)
    revised = replacing(inspection, [], [crack])
    if not any(each.present and each.crack_id == crack.crack_id for each in revised.cracks):
        line = max(crack.lines, key=len)
        host = crack_at(revised, face.face_id, line[len(line) // 2]).crack_id
        return Edited(revised, f"Made the line part of {host}, along which it runs", host)
    advice = "" if crack.size.width_max_mm else ". The image shows no crack there to measure, so give a gauged width"
    return Edited(revised, f"Drew {crack.crack_id}{advice}", crack.crack_id)


def split(inspection: Inspection, request: Request) -> Edited:
    face_id, (point, *_) = _clicked(inspection, request, 1)
    crack, other = crack_at(inspection, face_id, point), next(ids_after(inspection.last_number))
    revised = crack_edits.split(*_signed_in(inspection, crack, request), point)
    return Edited(revised, f"Split {other} off {crack.crack_id}", crack.crack_id)


def trim(inspection: Inspection, request: Request) -> Edited:
    """Cuts the crack at the first point, and removes the side of the second."""
    face_id, (point, unwanted, *_) = _clicked(inspection, request, 2)
    crack = crack_at(inspection, face_id, point)
    revised = crack_edits.trim(*_signed_in(inspection, crack, request), point, unwanted)
    lost_m = (crack.size.length_m or 0) - (crack_named(revised, crack.crack_id).size.length_m or 0)
    return Edited(revised, f"Trimmed {lost_m:.2f} m off {crack.crack_id}", crack.crack_id)


def merge(inspection: Inspection, request: Request) -> Edited:
    """Merges the named crack with the one that was clicked."""
    face_id, (point, *_) = _clicked(inspection, request, 1)
    inspection, named = _signed_in(inspection, crack_named(inspection, request.needed("crack_id")), request)
    inspection, other = _signed_in(inspection, crack_at(inspection, face_id, point, but=named), request)
    revised, pair = crack_edits.merge(inspection, named, other), {named.crack_id, other.crack_id}
    (kept,) = pair & {crack.crack_id for crack in revised.cracks if crack.present}
    return Edited(revised, f"Merged {min(pair - {kept})} into {kept}", kept)


def delete_crack(inspection: Inspection, request: Request) -> Edited:
    crack = crack_named(inspection, request.needed("crack_id"))
    return Edited(
        crack_edits.delete(*_signed_in(inspection, crack, request)), f"Deleted {crack.crack_id}", crack.crack_id
    )


def review_change(inspection: Inspection, request: Request) -> Edited:
    changes, words = reviewed_changes(inspection.changes, request)
    return Edited(replace(inspection, changes=changes), words)


def reviewed_changes(changes: Sequence[Change], request: Request) -> tuple[list[Change], str]:
    """Returns the changes with one accepted, dismissed or neither, and what was done."""
    key, review = (request.needed("crack_id"), request.needed("new_date")), request.choice("review", list(ChangeReview))
    chosen = [change for change in changes if (change.crack_id, str(change.new.date)) == key]
    if not chosen:
        raise InputError(f"{key[0]} has no change up to {key[1]}. Choose another.")
    revised = [with_review(each, review, *request.signature()) if each in chosen else each for each in changes]
    return revised, f"Marked the change of {key[0]} as {review}"


def _clicked(inspection: Inspection, request: Request, count: int) -> tuple[str, Array]:
    """Returns the face under the first of some clicks, and all of them in the world."""
    points = request.points(count)
    face, _ = drawn_on(inspection, request.text("face"), points[:1])
    return face.face_id, face.face.to_world(on_face(inspection, face, points))


def _signed(crack: Crack, request: Request) -> Crack:
    reviewer, today = request.signature()
    return replace(crack, review=replace(crack.review, reviewer=reviewer, review_date=today))


def _signed_in(inspection: Inspection, crack: Crack, request: Request) -> tuple[Inspection, Crack]:
    """Returns the inspection with one crack signed and dated, and that crack."""
    signed = _signed(crack, request)
    return replace(inspection, cracks=[signed if each is crack else each for each in inspection.cracks]), signed
