"""Telling a crack from a twig or a cable in front of the face: from another spot, only the crack is still there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from crackgis.geometry.arrays import Array, norm, quarter_turn, unit
from crackgis.geometry.camera import Camera
from crackgis.geometry.grids import remap
from crackgis.geometry.groups import connected_labels
from crackgis.geometry.polylines import smooth_line, tangents
from crackgis.measurement.dropping.reasons import DropList, Reason
from crackgis.measurement.graph import chain_edges, chains
from crackgis.records.observation import Observation

LEAST_TURN_RAD = 0.06  # between two views, across a line
_FEWEST_POINTS = 5
_STRETCH_POINTS = 14  # that are judged together
_LONG_POINTS = 2 * _STRETCH_POINTS

# Which traces are asked about:
_SAME_LINE_PX = 3.0
_NEIGHBOURS = 12  # of each point, among which another photo's are looked for
_MOSTLY = 0.6  # the share of a trace that other photos must repeat
_COURSE_POINTS, _DETAIL_POINTS = 8, 1.5  # the sigmas of the smoothing that gives a line's course, and its bends
_SMOOTH_PX = 0.8  # by which a smooth line strays from its course

# What a second photo says:
_RIM_PX = 20  # of its picture, in which it says nothing
_STAND_OFF = 0.08  # of the range: how far in front a thing is taken to be
_DIRECTION_POINTS = 2  # the sigma of the smoothing that gives a stretch's direction
_LEAST_SLACK_PX = 2.0  # how far from its place a line is looked for
_DIP_PER_WIDTH = 0.75
_GONE = 0.3  # of the dip that a crack of its width makes
_BOX_WIDTHS, _BOX_MARGIN_PX = 1.2, 4  # over which a dip is summed
_FLANK_PX = 3

# What is dropped:
_LEAST_CONTRADICTED = 0.2  # of a trace's points
_OUTVOTED = 0.45  # of the answers: among twigs, a second photo often shows some other line in the same place
_VOUCHED_FOR = 0.5  # the answers in favour, for each point, that save a branch of a contradicted piece
_SCRAP_POINTS = 30


@dataclass(frozen=True)
class Trace:
    """One unbranched run of one photo's centrelines."""

    observation: int
    rows: Array
    points: Array
    face: int
    width_mm: Array


@dataclass(frozen=True)
class Question:
    """A trace, as it is put to a second photo."""

    trace: Trace
    first_centre: Array  # (3,) of the camera that showed it
    clear: Array  # (N,) bool: the second photo has a good view of the point
    width_px: Array  # (N,) that the line would have in the second photo


def doubtful_traces(observations: Sequence[Observation], centres: Array, misregistration_m: float) -> Iterator[Trace]:
    """Yields the traces that no second photo has yet shown to lie on their face.

    `centres` has the camera of each observation.
    """
    points = np.concatenate([seen.points for seen in observations])
    source = np.repeat(np.arange(len(observations)), [len(seen.points) for seen in observations])
    tree, source = KDTree(points), np.append(source, 0)  # the last stands for a neighbour that is missing
    for k, seen in enumerate(observations):
        pixel_m = float(np.median(seen.gsd_mm)) / 1000
        reach_m = max(_SAME_LINE_PX * pixel_m, misregistration_m / 2)
        source[-1] = k
        others = source[tree.query(seen.points, _NEIGHBOURS, distance_upper_bound=reach_m)[1]]
        for run in chains(len(seen.points), seen.edges):
            if len(run) < _FEWEST_POINTS:
                continue
            line, repeats = seen.points[run], others[run] != k
            course = smooth_line(line, _COURSE_POINTS)
            strays_m = np.median(norm(smooth_line(line, _DETAIL_POINTS) - course))
            # A smooth line slides along itself unnoticed, so only a photo from one side of it can vouch for it.
            if len(run) >= _STRETCH_POINTS and strays_m < _SMOOTH_PX * pixel_m:
                turn = unit(centres[others[run]] - line[:, None]) - unit(centres[k] - line)[:, None]
                repeats &= norm(np.cross(turn, tangents(course)[:, None])) > LEAST_TURN_RAD
            alone = ~repeats.any(axis=1)
            if alone.mean() > 1 - _MOSTLY or alone.sum() > _LONG_POINTS:
                yield Trace(k, run, line, int(np.median(seen.face[run])), seen.width_mm[run])


def still_there(question: Question, grey: Array, camera: Camera, misregistration_m: float) -> Array:
    """Says for each point whether a second photo shows the line there (1), shows none (-1), or cannot say (0)."""
    points = question.trace.points
    pixels, verdict = camera.project(points), np.zeros(len(points), np.int8)
    clear = question.clear & (camera.inset_px(pixels) > _RIM_PX)
    pixel_m = norm(points - camera.centre) / camera.lens.fx
    # Where it would be if it stood a little in front of the face.
    parallax_px = camera.project(points + _STAND_OFF * (question.first_centre - points)) - pixels
    for rows in np.array_split(np.arange(len(pixels)), max(len(pixels) // _STRETCH_POINTS, 1)):
        if clear[rows].sum() < _FEWEST_POINTS:
            continue
        rows = rows[clear[rows]]
        across = quarter_turn(tangents(smooth_line(pixels[rows], _DIRECTION_POINTS)))
        width_px = float(np.median(question.width_px[rows]))
        slack_px = max(_LEAST_SLACK_PX, misregistration_m / pixel_m[rows].mean() / 2)
        moved_px = np.abs((parallax_px[rows] * across).sum(axis=1)).mean()
        if _deepest_dip_px(grey, pixels[rows], across, width_px, slack_px) < _GONE * _DIP_PER_WIDTH * width_px:
            verdict[rows] = -1
        elif moved_px > slack_px + width_px / 2 + 1:  # or a thing in front would show there too
            verdict[rows] = 1
    return verdict


def _deepest_dip_px(grey: Array, pixels: Array, across: Array, width_px: float, slack_px: float) -> float:
    """Returns the area of the deepest dip in the mean profile across a line, within the slack."""
    box, flank = int(_BOX_WIDTHS * width_px) + _BOX_MARGIN_PX, _FLANK_PX
    reach = int(slack_px) + box // 2 + flank + 1
    offsets = np.arange(-reach, reach + 1)
    profile = remap(grey, pixels[:, None] + offsets[:, None] * across[:, None]).mean(axis=0) + 1
    sums = np.concatenate([[0], np.cumsum(profile)])
    start = np.arange(flank, len(profile) - box - flank + 1)
    inside = (sums[start + box] - sums[start]) / box
    # The darker flank counts, so that the edge of a shadow is no dip.
    beside = np.minimum(sums[start] - sums[start - flank], sums[start + box + flank] - sums[start + box]) / flank
    return float((box * (1 - inside / beside)).max())


def without_contradicted(seen: Observation, verdicts: Sequence[tuple[Trace, Array]], drops: DropList) -> Observation:
    """Drops the traces that other photos mostly contradict, and the stubs that hang on them."""
    runs = chains(len(seen.points), seen.edges)
    piece = connected_labels(len(seen.points), seen.edges)
    against, in_favour = np.zeros((2, len(seen.points)))
    for trace, verdict in verdicts:
        against[trace.rows] += verdict < 0
        in_favour[trace.rows] += verdict > 0

    def contradicted(rows: Array) -> bool:
        said = against[rows].sum() + in_favour[rows].sum()
        enough = np.count_nonzero(against[rows]) >= _LEAST_CONTRADICTED * len(rows)
        return bool(enough and against[rows].sum() > _OUTVOTED * said)

    whole = {label: contradicted(np.flatnonzero(piece == label)) for label in np.unique(piece[against > 0]).tolist()}
    kept = [
        _trimmed(run, against[run] > in_favour[run], in_favour[run] > 0)
        for run in runs
        if not contradicted(run)
        and not (whole.get(int(piece[run[0]])) and in_favour[run].sum() < _VOUCHED_FOR * len(run))
    ]
    edges = chain_edges(kept)
    # A scrap that is left was taken for a crack only because of what it hung on.
    scrap = connected_labels(len(seen.points), edges)[edges[:, 0]]
    before, after = (np.bincount(piece[each[:, 0]], minlength=len(piece)) for each in (seen.edges, edges))
    edges = edges[(after == before)[piece[edges[:, 0]]] | (np.bincount(scrap)[scrap] >= _SCRAP_POINTS)]
    drops.add_lost(Reason.PARALLAX, seen, edges)
    return replace(seen, edges=edges)


def _trimmed(run: Array, gone: Array, there: Array) -> Array:
    """Cuts off a long end that is contradicted, as where a crack runs on into a cable that crosses it."""
    if not there.any():
        return run
    first, last = np.flatnonzero(there)[[0, -1]].tolist()
    start = first if gone[:first].sum() >= _LONG_POINTS else 0
    return run[start : last + 1 if gone[last:].sum() >= _LONG_POINTS else None]
