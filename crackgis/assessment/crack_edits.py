"""Splits, trims, merges and deletes cracks at a reviewer's click, in three dimensions and so on any face.

Each edit leaves the lines as a GIS would, and `apply_edits` then makes the widths and the IDs follow.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from crackgis.assessment.edits import apply_edits
from crackgis.assessment.following import BY_HAND_M
from crackgis.assessment.sizes import reshaped
from crackgis.errors import InputError
from crackgis.geometry.arrays import Array
from crackgis.geometry.groups import connected_labels
from crackgis.geometry.polylines import line_length
from crackgis.geometry.samples import boxes, cut, near_boxes, sample
from crackgis.measurement.fusion import STRETCH_M
from crackgis.records.crack import NO_WIDTHS, Crack, Edit, Lines, Origin, Standing, Widths
from crackgis.records.inspection import Inspection
from crackgis.records.review import Review, ReviewState

_REACH_M = 0.1  # from a click to the crack that it means
_STEP_M = 0.002
_JOINED_M = 0.001  # between the ends of lines that meet
_SHORTEST_PART_M = 2 * STRETCH_M  # anything shorter may have no width of its own


def crack_named(inspection: Inspection, crack_id: str) -> Crack:
    """Returns the crack that has this ID now."""
    for crack in inspection.cracks:
        if crack.crack_id == crack_id and crack.present:
            return crack
    raise InputError(f"{inspection.path.name} has no crack {crack_id} now. Choose another.")


def crack_at(inspection: Inspection, face_id: str, point: Array, but: Crack | None = None) -> Crack:
    """Returns the crack on a face that is nearest to a world point."""
    cracks = [c for c in inspection.cracks if c.standing is Standing.CURRENT and face_id in c.face_ids and c is not but]
    near = np.flatnonzero(near_boxes(boxes([crack.lines for crack in cracks]), (point[None], point[None]), _REACH_M))
    samples = sample([cracks[i].lines for i in near], _STEP_M)
    (index,), (distance_m,) = samples.nearest(point[None], _REACH_M)
    if not np.isfinite(distance_m):
        which = "other crack" if but else "crack"
        raise InputError(f"No {which} is within {100 * _REACH_M:.0f} cm. Zoom in, and click on it.")
    return cracks[near[samples.crack[index]]]


def replacing(inspection: Inspection, old: Sequence[Crack], new: Sequence[Crack]) -> Inspection:
    """Returns the inspection with some cracks in place of others, and with edits applied to all that lie about them."""
    cracks = [*(crack for crack in inspection.cracks if crack not in old), *new]
    near = near_boxes(boxes([c.lines for c in cracks]), boxes([c.lines for c in (*old, *new)]), 2 * BY_HAND_M)
    near[len(cracks) - len(new) :] = True
    about, apart = ([crack for crack, flag in zip(cracks, near, strict=True) if flag == on] for on in (True, False))
    applied = apply_edits(replace(inspection, cracks=about, retired_number=inspection.last_number))
    return replace(applied, cracks=[*apart, *applied.cracks])


def split(inspection: Inspection, crack: Crack, point: Array) -> Inspection:
    """Cuts a crack in two. Both halves keep its review, but a gauged width goes only with the wider."""
    sides, closed = _sides(crack.lines, point)
    if closed:
        raise InputError(f"{crack.crack_id} forms a closed mesh there, so one cut cannot part it. Trim the mesh open.")
    if min(sum(map(line_length, side)) for side in sides) < _SHORTEST_PART_M:
        raise InputError(f"That is the tip of {crack.crack_id}. Click where it should be cut in two.")
    halves = [replace(crack, lines=side) for side in sides]
    if crack.widths.greatest_mm:
        finer = 1 - _nearer(sides, crack.widths.points[np.nanargmax(crack.widths.width_mm)])
        halves[finer] = replace(halves[finer], review=replace(crack.review, gauged_width_mm=None))
    return replacing(inspection, [crack], halves)


def trim(inspection: Inspection, crack: Crack, point: Array, unwanted: Array) -> Inspection:
    """Cuts a crack at a point, and removes the side that is nearer to the `unwanted` one."""
    sides, closed = _sides(crack.lines, point)
    side = _nearer([each[:1] for each in sides] if closed else sides, unwanted)
    kept = sides[1 - side] + (sides[side][1:] if closed else ())  # a mesh loses only the line up to its next junction
    if sum(map(line_length, kept)) < _SHORTEST_PART_M:
        raise InputError(f"That would leave nothing of {crack.crack_id}. Delete it, or click the other side.")
    return replacing(inspection, [crack], [replace(crack, lines=kept)])


def merge(inspection: Inspection, first: Crack, second: Crack) -> Inspection:
    """Makes two cracks one, under the ID of the longer. The gap between them adds no length."""
    host, other = sorted((first, second), key=lambda c: (c.origin is Origin.MANUAL, -(c.size.length_m or 0)))
    for crack in (host, other):
        if crack.dismissed:
            raise InputError(f"{crack.crack_id} is rejected. Unmark it first, if it is part of the crack.")
    scale = inspection.standard.scale
    review = _as_part(host, other, scale).joined(_as_part(other, host, scale))
    wider = max(host, other, key=lambda crack: crack.widths.greatest_mm)
    whole = replace(host, edit=Edit.HERE, review=review, evidence=wider.evidence, appearance=wider.appearance)
    whole = replace(whole, size=wider.size, face_ids=tuple(dict.fromkeys(host.face_ids + other.face_ids)))
    whole = reshaped(whole, host.lines + other.lines, Widths.joined([host.widths, other.widths]))
    return replacing(inspection, [host, other], [whole, *([_trace_of(other)] if other.origin is Origin.MANUAL else [])])


def delete(inspection: Inspection, crack: Crack) -> Inspection:
    """Sets a crack aside with its review, so that no later run or survey brings it back."""
    if crack.origin is Origin.MANUAL:
        return replacing(inspection, [crack], [_trace_of(crack)])
    return replacing(inspection, [crack], [replace(crack, standing=Standing.REMOVED, edit=Edit.HERE)])


def _trace_of(drawn: Crack) -> Crack:
    """Returns what is kept of a drawn crack that is gone. It has no line, which would hide a real crack found there."""
    return replace(drawn, lines=(), widths=NO_WIDTHS, standing=Standing.REMOVED, edit=Edit.HERE)


def _as_part(crack: Crack, other: Crack, scale: str) -> Review:
    """Returns a crack's review as it holds of a merged one. What would hide the other's severity becomes a note."""
    review, said = crack.review, []
    if review.gauged_width_mm and (other.grade.width_graded_mm or 0) > review.gauged_width_mm:
        said.append(f"gauged at {review.gauged_width_mm:g} mm")
        review = replace(review, gauged_width_mm=None)
    if scale in review.overrides and (other.grade.severity or 0) > review.overrides[scale]:
        said.append(f"set to {crack.grade.severity_name}")
        review = replace(review, overrides={name: each for name, each in review.overrides.items() if name != scale})
    if review.state is ReviewState.SEALED and other.review.state is not ReviewState.SEALED:
        said.append("marked as sealed")
        review = replace(review, state=ReviewState.CONFIRMED)
    note = f"Before it was merged, {crack.crack_id} was {' and '.join(said)}."
    return review.joined(Review(note=note)) if said else review


def _nearer(sides: Sequence[Lines], point: Array) -> int:
    """Returns the index of the side that comes nearest to a point."""
    samples = sample(sides, _STEP_M)
    return int(samples.crack[KDTree(samples.points).query(point)[1]])


def _sides(lines: Lines, point: Array) -> tuple[tuple[Lines, Lines], bool]:
    """Returns the lines on each side of a cut, with the piece that was cut first, and whether the sides still meet."""
    samples = sample([lines], _STEP_M)
    number = int(samples.line[KDTree(samples.points).query(point)[1]])
    own = sample([lines[number : number + 1]], min(_STEP_M, line_length(lines[number]) / 2))
    at = max(int(KDTree(own.points).query(point)[1]), 1)
    halves = cut(lines[number : number + 1], own, np.arange(len(own)) >= at)
    pieces = [*halves[0], *halves[1], *lines[:number], *lines[number + 1 :]]

    ends = np.array([piece[[0, -1]] for piece in pieces])
    ends[0, 1], ends[1, 0] = ends[0, 0], ends[1, 1]  # the cut joins nothing
    links = KDTree(ends.reshape(-1, 3)).query_pairs(_JOINED_M, output_type="ndarray") // 2
    group = connected_labels(len(pieces), links)
    if group[0] == group[1]:
        return ((pieces[0], *pieces[2:]), (pieces[1],)), True
    # A part that touches neither side, as in a merged crack, goes with the nearer.
    side = {group[0]: 0, group[1]: 1}
    trees = [KDTree(np.concatenate([p for p, g in zip(pieces, group, strict=True) if g == each])) for each in side]
    for each in set(group.tolist()) - set(side):
        side[each] = int(np.argmin([tree.query(ends[group == each].reshape(-1, 3))[0].min() for tree in trees]))
    first, second = (tuple(p for p, g in zip(pieces, group, strict=True) if side[g] == n) for n in (0, 1))
    return (first, second), False
