"""The rules that tell a wide crack from a dark object, such as a bearing pad, a pipe or a branch.

A crack is far longer than it is wide, and has concrete on both sides.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from crackgis.geometry.arrays import Array, norm, quarter_turn
from crackgis.geometry.groups import connected_labels
from crackgis.geometry.polylines import smooth_line, tangents
from crackgis.measurement.cracks import CrackGraph
from crackgis.measurement.dropping.reasons import DropList, Reason
from crackgis.measurement.graph import chain_edges, chains
from crackgis.records.observation import Observation
from crackgis.surfaces.surface import Surface

_WIDE_PX = 8  # nothing narrower is judged here
_LIKE_WIDTH = 1 / 3  # of its greatest width, down to which a stretch counts as the same wide thing
_LEAST_WIDTHS_LONG = 5
# Beside a much finer line it must be longer, since a crack does not open so suddenly but may run into an object.
_MUCH_FINER, _LEAST_WIDTHS_LONG_BESIDE_FINE = 1 / 6, 10
_CLEAN_WEIGHT = 0.5  # a profile of less crosses another branch, so it is not as wide as it seems
_NO_WEIGHT = 1e-3  # a profile that counts only where a crack has no other

_FLANK_WIDTHS = 2.0  # from a line's middle to where the face must still be
_COURSE_POINTS = 6  # the sigma of the smoothing that gives a wide line's direction
_MOST_FLANKLESS = 0.5  # of a run's points


def without_stubby(graph: CrackGraph, drops: DropList) -> CrackGraph:
    """Drops the wide stretches that are only a few widths long, counting all that the crack has of a like width.

    Where a crack passes through one, its line stays, and its width is not measured there.
    """
    # One crack may meet several objects. Each round takes its widest.
    while (stubby := _stubby_points(graph)).any():
        graph = _without_points(graph, stubby, drops)
    return graph


def _without_points(graph: CrackGraph, stubby: Array, drops: DropList) -> CrackGraph:
    """Takes the weight off the flagged points, and drops those that no crack passes through."""
    points, edges, samples = graph.points, graph.edges, graph.samples
    blob = connected_labels(len(points), edges[stubby[edges].all(axis=1)])
    rim = edges[stubby[edges].sum(axis=1) == 1]
    ways_in = np.bincount(blob[rim[stubby[rim]]], minlength=len(points))
    lost = (stubby & (ways_in[blob] <= 1))[edges].any(axis=1)
    drops.add_from_graph(Reason.STUBBY, graph, edges[lost])
    # Other images' profiles of it would count for the nearest line that is left.
    reach_m = samples.width_mm[stubby] / 2000 + graph.tolerance_m[stubby]
    weight = samples.weight.copy()
    weight[np.concatenate(KDTree(points).query_ball_point(points[stubby], reach_m))] = _NO_WEIGHT
    return replace(graph, edges=edges[~lost], samples=replace(samples, weight=weight))


def _stubby_points(graph: CrackGraph) -> Array:
    """Flags the points of each crack that are about as wide as its widest, if together they are short."""
    points, edges, samples = graph.points, graph.edges, graph.samples
    piece, width_m = connected_labels(len(points), edges), samples.width_mm / 1000
    wide = samples.width_mm >= _WIDE_PX * samples.gsd_mm
    # The image that a line is drawn from may have no clean profile where another image has one.
    clean = np.flatnonzero(wide & (samples.weight > _CLEAN_WEIGHT))
    apart_m, nearest = KDTree(points[clean]).query(points[wide])
    clean_width_m, widest_m = np.zeros((2, len(points)))
    confirmed_m = np.minimum(np.append(width_m[clean], 0)[nearest], width_m[wide])
    clean_width_m[wide] = confirmed_m * (apart_m <= graph.tolerance_m[wide])
    np.maximum.at(widest_m, piece[edges], clean_width_m[edges])
    alike = (widest_m[piece] > 0) & (width_m >= _LIKE_WIDTH * widest_m[piece])
    steps_m = norm(points[edges[:, 0]] - points[edges[:, 1]])
    length_m, fine_m = (
        np.bincount(piece[edges[:, 0]], steps_m * flags[edges].mean(axis=1), len(points))
        for flags in (alike, width_m < _MUCH_FINER * widest_m[piece])
    )
    least_widths = np.where(fine_m > length_m / 2, _LEAST_WIDTHS_LONG_BESIDE_FINE, _LEAST_WIDTHS_LONG)
    return alike & (length_m < least_widths * widest_m)[piece]


def without_flankless(seen: Observation, surfaces: Mapping[int, Surface], drops: DropList) -> Observation:
    """Drops the wide lines that have their face on neither side. Such a face is only the dark object's own depth."""
    if (seen.width_mm < _WIDE_PX * seen.gsd_mm).all():
        return seen
    runs = chains(len(seen.points), seen.edges)
    edges = chain_edges([run for run in runs if _flankless_share(seen, run, surfaces) <= _MOST_FLANKLESS])
    if len(edges) == len(seen.edges):
        return seen
    drops.add_lost(Reason.NO_CONCRETE, seen, edges)
    return replace(seen, edges=edges)


def _flankless_share(seen: Observation, run: Array, surfaces: Mapping[int, Surface]) -> float:
    """Returns the share of a run's points that are wide, and have their face on neither side."""
    flankless = seen.width_mm[run] >= _WIDE_PX * seen.gsd_mm[run]
    for n in np.unique(seen.face[run][flankless]).tolist():
        uv = surfaces[n].face.to_face(seen.points[run])[:, :2]
        across = quarter_turn(tangents(smooth_line(uv, _COURSE_POINTS)))
        aside = across * _FLANK_WIDTHS * seen.width_mm[run, None] / 1000
        flankless &= (seen.face[run] != n) | ~(surfaces[n].holds(uv + aside) | surfaces[n].holds(uv - aside))
    return float(flankless.mean())
