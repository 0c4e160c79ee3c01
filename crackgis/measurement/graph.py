"""Centrelines as a graph of (N, D) points and (E, 2) edges, and the repairs that make one crack one piece."""

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from crackgis.arrays import Array, connected_labels, line_length, norm, stations, unit

SPUR_PX = 12.0
ANY_DIRECTION_GAP_PX = 8.0
SIDE_GAP_PX = 20.0
END_TO_END_GAP_PX = 80.0
_HEADING_OVER_PX = 20.0


def degrees(count: int, edges: Array) -> Array:
    return np.bincount(edges.ravel(), minlength=count)


def chains(count: int, edges: Array) -> list[Array]:
    """The runs of points between ends and junctions. A ring starts and ends on one point."""
    degree = degrees(count, edges)
    # Half-edge h leaves point tail[h]; its twin is h ^ 1. Through a two-way point it continues as onward[h].
    tail = edges.ravel()
    order = np.argsort(tail, kind="stable")
    first = (np.cumsum(degree) - degree)[degree == 2]
    onward = np.full(len(tail), -1)
    onward[order[first] ^ 1], onward[order[first + 1] ^ 1] = order[first + 1], order[first]
    following, walked, found = onward.tolist(), bytearray(len(edges)), []
    for half in [*np.flatnonzero(degree[tail] != 2).tolist(), *range(0, len(tail), 2)]:
        run = []
        while half >= 0 and not walked[half >> 1]:
            walked[half >> 1] = 1
            run.append(half)
            half = following[half]
        if run:
            found.append(tail[[*run, run[-1] ^ 1]])
    return found


def chain_edges(runs: list[Array]) -> Array:
    return np.concatenate([np.empty((0, 2), int), *(np.column_stack([run[:-1], run[1:]]) for run in runs)])


def prune(points: Array, edges: Array, spur_length: Array) -> Array:
    """Removes side branches shorter than `spur_length` (given at each point), and opens loops of like size."""
    while True:
        runs = chains(len(points), edges)
        lengths = [line_length(points[run]) for run in runs]
        degree = degrees(len(points), edges)
        joined = DisjointSet(int(end) for run in runs for end in (run[0], run[-1]))
        kept = []
        # Shortest first, so that of a fork at a crack's tip the longer prong stays.
        for i in np.argsort(lengths, kind="stable"):
            a, b = int(runs[i][0]), int(runs[i][-1])
            limit = max(spur_length[a], spur_length[b])
            spur = lengths[i] < limit and min(degree[a], degree[b]) == 1 and max(degree[a], degree[b]) > 2
            if spur or (lengths[i] < 2.5 * limit and not joined.merge(a, b)):
                degree[a] -= 1
                degree[b] -= 1
            else:
                kept.append(runs[i])
        if len(kept) == len(runs):
            return edges
        edges = chain_edges(kept)


def bridge_gaps(points: Array, edges: Array, pixel_size: Array, face: Array, slack: float, corner_gap: float) -> Array:
    """Links free ends to other pieces that they point at. `slack` is how far two images may disagree.

    Two ends on different faces are one crack going round a corner if they are within `corner_gap`.
    A long gap needs two ends that face each other, on pieces much longer than the gap.
    """
    degree = degrees(len(points), edges)
    piece = connected_labels(len(points), edges)
    piece_length = np.bincount(piece[edges[:, 0]], norm(points[edges[:, 0]] - points[edges[:, 1]]), len(points))
    heading = np.zeros_like(points)
    for run in chains(len(points), edges):
        for inward in (run, run[::-1]):
            if degree[inward[0]] == 1:
                behind = np.searchsorted(stations(points[inward[:64]]), _HEADING_OVER_PX * pixel_size[inward[0]])
                heading[inward[0]] = unit(points[inward[0]] - points[inward[min(behind, len(inward) - 1)]])
    ends, live = np.flatnonzero(degree == 1), np.flatnonzero(degree)
    if not len(ends):
        return edges

    reach = np.maximum(END_TO_END_GAP_PX * pixel_size[ends] + 2 * slack, corner_gap)
    nearby = KDTree(points[live]).query_ball_point(points[ends], reach)
    end, target = np.repeat(ends, [len(found) for found in nearby]), live[np.concatenate(nearby)]
    apart = piece[end] != piece[target]
    end, target = end[apart], target[apart]
    gap = points[target] - points[end]
    gap_px = np.maximum(norm(gap) - 2 * slack, 0) / pixel_size[end]
    ahead, facing = (unit(gap) * heading[end]).sum(axis=1), -(unit(gap) * heading[target]).sum(axis=1)
    shorter = np.minimum(piece_length[piece[end]], piece_length[piece[target]])
    allowed = (
        (gap_px <= ANY_DIRECTION_GAP_PX)
        | ((gap_px <= SIDE_GAP_PX) & (ahead > 0.7))
        | ((np.minimum(ahead, facing) > 0.7) & (norm(gap) <= 0.7 * shorter))
        | ((face[end] != face[target]) & (degree[target] == 1) & (norm(gap) <= corner_gap))
    )
    cost = norm(gap) * (3 - ahead - 0.5 * facing)
    order = np.flatnonzero(allowed)[np.argsort(cost[allowed], kind="stable")]
    joined, bridges = DisjointSet(np.unique(piece[live]).tolist()), []
    used: set[int] = set()
    for a, b in zip(end[order].tolist(), target[order].tolist(), strict=True):
        if a not in used and joined.merge(int(piece[a]), int(piece[b])):
            used.update((a, b))
            bridges.append((a, b))
    return np.concatenate([edges, np.array(bridges, int).reshape(-1, 2)])
