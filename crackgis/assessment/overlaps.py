"""Counts a crack once when a reviewer has drawn over it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crackgis.assessment.following import BY_HAND_M, unmeasured
from crackgis.assessment.sizes import reshaped
from crackgis.geometry.arrays import Array
from crackgis.geometry.samples import Samples, boxes, cut, near_boxes, sample
from crackgis.records.crack import Crack, Edit, Origin, Standing, Widths

_STEP_M = 0.01
_SHORTEST_OVERLAP_M = 0.08  # a branch that leaves a crack at 20 degrees runs beside it for less
_SHORTEST_REST_M = 0.04  # less than this is only where the hand strayed or overshot
_MOSTLY = 0.7
_DIRECTION_SAMPLES = 5  # a crack's direction is taken over so many, since it wanders
_PARALLEL = 0.7  # cosine


def without_overlaps(cracks: Sequence[Crack], changed: Sequence[int]) -> list[Crack]:
    """Takes from each changed crack whatever was drawn along another.

    A crack that was drawn mostly along another becomes part of it, with its review, and its own row is set aside.
    """
    result, waiting = list(cracks), set(changed)
    low, high = boxes([crack.lines for crack in cracks])
    # Measured cracks have the first claim, and then those that were drawn earlier.
    for i in sorted(changed, key=lambda i: (cracks[i].origin is Origin.MANUAL, i)):
        waiting.remove(i)
        near = np.flatnonzero(near_boxes((low, high), (low[[i]], high[[i]]), BY_HAND_M)).tolist()
        others = [
            n
            for n in near
            if n != i and result[n].present and not result[n].dismissed
            if n not in waiting or result[n].origin is Origin.MODEL
        ]
        if others and result[i].lines and not result[i].dismissed:
            for n, crack in _resolved(result, i, others).items():
                result[n] = crack
                low[n], high[n] = np.fmin(low[n], low[i]), np.fmax(high[n], high[i])
    return result


def _resolved(cracks: Sequence[Crack], i: int, others: Sequence[int]) -> dict[int, Crack]:
    """Returns the cracks that change, by index, when crack `i` gives up what lies along any of `others`."""
    crack, theirs = cracks[i], sample([cracks[n].lines for n in others], _STEP_M)
    ours = sample([crack.lines], _STEP_M)
    index, distance_m = theirs.nearest(ours.points, BY_HAND_M)
    parallel = np.abs((_directions(ours) * _directions(theirs)[index]).sum(axis=1)) >= _PARALLEL
    over = np.isfinite(distance_m) & (crack.origin is Origin.MANUAL or unmeasured(crack, ours))
    run, length_m = ours.runs(over), ours.length_m.sum()
    runs_along = (np.bincount(run, parallel) >= np.bincount(run) / 2)[run]
    over &= runs_along & (ours.run_length_m(over) >= min(_SHORTEST_OVERLAP_M, _MOSTLY * length_m))
    if not over.any():
        return {}
    over |= ours.run_length_m(over) < _SHORTEST_REST_M
    rest = cut(crack.lines, ours, over).get(0, ())
    widths = crack.widths[~over[ours.nearest(crack.widths.points, BY_HAND_M)[0]]]

    shared_m = np.bincount(theirs.crack[index], ours.length_m * (over & np.isfinite(distance_m)), len(others))
    n = others[int(shared_m.argmax())]
    host = cracks[n]
    same_crack = shared_m.sum() >= length_m / 2 or shared_m.max() >= (host.size.length_m or 0) / 2
    if not (crack.origin is Origin.MANUAL and same_crack) and rest:
        return {i: reshaped(replace(crack, edit=Edit.HERE), rest, widths)}
    host = replace(host, review=host.review.joined(crack.review))
    if rest:
        host = reshaped(replace(host, edit=Edit.HERE), host.lines + rest, Widths.joined([host.widths, widths]))
    return {n: host, i: replace(crack, standing=Standing.DUPLICATE, edit=Edit.HERE)}


def _directions(samples: Samples) -> Array:
    rows = np.arange(len(samples))[:, None] + np.arange(_DIRECTION_SAMPLES) - _DIRECTION_SAMPLES // 2
    first, last = np.searchsorted(samples.line, samples.line), np.searchsorted(samples.line, samples.line, "right") - 1
    return replace(samples, chords=samples.chords[rows.clip(first[:, None], last[:, None])].sum(axis=1)).tangents
