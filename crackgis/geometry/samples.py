"""Evenly spaced points along many bundles of polylines at once. A bundle is the lines of one crack."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from crackgis.geometry.arrays import Array, norm, unit
from crackgis.geometry.polylines import stations

Bundle = tuple[Array, ...]  # polylines, each of two or more vertices
_WHOLE_STEP = 1e-4  # a line this near a whole number of steps has so many, whatever lines are sampled with it


@dataclass(frozen=True)
class Samples:
    """Each sample stands for a short chord of one line. They come crack by crack, and in order along each line."""

    points: Array  # (N, 3), the middle of each
    chords: Array  # (N, 3), from its start to its end
    length_m: Array
    crack: Array
    line: Array  # counted over all the cracks

    def __len__(self) -> int:
        return len(self.crack)

    def __getitem__(self, rows: Array | slice) -> "Samples":
        return Samples(*(column[rows] for column in vars(self).values()))

    @property
    def tangents(self) -> Array:
        return unit(self.chords)

    def total_m(self, count: int, flags: Array | float = 1.0) -> Array:
        """Returns each crack's length, or that of its flagged samples."""
        return np.bincount(self.crack, self.length_m * flags, count)

    def rows_by_crack(self, count: int) -> list[Array]:
        return np.split(np.arange(len(self)), np.searchsorted(self.crack, np.arange(1, count)))[:count]

    def runs(self, labels: Array) -> Array:
        """Numbers the unbroken stretches of one line that have one label."""
        return np.cumsum(np.append(False, (labels[1:] != labels[:-1]) | (np.diff(self.line) != 0)))[: len(self)]

    def run_length_m(self, labels: Array) -> Array:
        """Returns, for each sample, the length of its stretch in `runs`."""
        run = self.runs(labels)
        return np.bincount(run, self.length_m)[run]

    def nearest(self, points: Array, within_m: float) -> tuple[Array, Array]:
        """Returns the sample nearest to each point, and the distance to its chord: infinite if over `within_m`."""
        if not len(self):
            return np.zeros(len(points), int), np.full(len(points), np.inf)
        tree = KDTree(self.points, 32, compact_nodes=False, balanced_tree=False)
        to_middle_m, index = tree.query(points, distance_upper_bound=float(self.length_m.max()) + within_m)
        index = np.minimum(index, len(self) - 1)
        distance_m = _to_segments_m(points, self.points[index] - self.chords[index] / 2, self.chords[index])
        return index, np.where(np.isfinite(to_middle_m) & (distance_m <= within_m), distance_m, np.inf)


def sample(bundles: Sequence[Bundle], step_m: float) -> Samples:
    """Parts every line into equal chords of at most `step_m`."""
    vertices, line, crack_of_line = flatten(bundles)
    if not len(vertices):
        return Samples(np.empty((0, 3)), np.empty((0, 3)), np.empty(0), np.empty(0, int), np.empty(0, int))
    # The lines are laid end to end, a metre apart, so that one interpolation serves them all.
    along_m = np.append(0, np.cumsum(np.where(np.diff(line), 1, norm(np.diff(vertices, axis=0)))))
    first = np.flatnonzero(np.diff(line, prepend=-1))
    lengths_m = along_m[np.append(first[1:], len(line)) - 1] - along_m[first]
    counts = np.maximum(np.ceil(lengths_m / step_m - _WHOLE_STEP), 1).astype(int)
    owner = np.repeat(np.arange(len(first)), counts)
    length_m = (lengths_m / counts)[owner]
    start_m = along_m[first][owner] + length_m * (np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner])
    columns = np.ascontiguousarray(vertices.T)

    def at(stations_m: Array) -> Array:
        return np.column_stack([np.interp(stations_m, along_m, column) for column in columns])

    chords = at(start_m + length_m) - at(start_m)
    return Samples(at(start_m + length_m / 2), chords, length_m, crack_of_line[owner], owner)


def flatten(bundles: Sequence[Bundle]) -> tuple[Array, Array, Array]:
    """Returns every vertex, the line of each vertex, and the bundle of each line."""
    lines = [line for bundle in bundles for line in bundle]
    line_of_vertex = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
    bundle_of_line = np.repeat(np.arange(len(bundles)), [len(bundle) for bundle in bundles])
    return np.concatenate(lines) if lines else np.empty((0, 3)), line_of_vertex, bundle_of_line


def bundled(vertices: Array, line_of_vertex: Array, bundle_of_line: Array, count: int) -> list[Bundle]:
    """Undoes `flatten`. A line of under two vertices is left out."""
    bundles: list[list[Array]] = [[] for _ in range(count)]
    bounds = np.searchsorted(line_of_vertex, np.arange(len(bundle_of_line) + 1)).tolist()
    for owner, start, stop in zip(bundle_of_line.tolist(), bounds, bounds[1:], strict=False):
        if stop - start > 1:
            bundles[owner].append(vertices[start:stop])
    return list(map(tuple, bundles))


def moved(bundles: Sequence[Bundle], move: Callable[[Array], Array]) -> list[Bundle]:
    """Moves the vertices of all the bundles in one call."""
    vertices, line, bundle = flatten(bundles)
    return bundled(move(vertices) if len(vertices) else vertices, line, bundle, len(bundles))


def boxes(bundles: Sequence[Bundle]) -> tuple[Array, Array]:
    """Returns the least and the greatest corner of each bundle, or NaN for one without a line."""
    vertices, line, bundle_of_line = flatten(bundles)
    owner = bundle_of_line[line]
    starts = np.flatnonzero(np.diff(owner, prepend=-1))
    low, high = np.full((2, len(bundles), 3), np.nan)
    if len(starts):
        low[owner[starts]] = np.minimum.reduceat(vertices, starts)
        high[owner[starts]] = np.maximum.reduceat(vertices, starts)
    return low, high


def near_boxes(ours: tuple[Array, Array], theirs: tuple[Array, Array], within_m: float) -> Array:
    """Flags each of our boxes that comes near any of theirs."""
    near = np.zeros(len(ours[0]), bool)
    for low, high in zip(*theirs, strict=True):
        near |= ((ours[0] <= high + within_m) & (ours[1] >= low - within_m)).all(axis=1)
    return near


def lengths_and_distances_m(bundles: Sequence[Bundle], points: Array) -> tuple[Array, Array]:
    """Returns each bundle's length, and its distance from its own one of `points`."""
    vertices, line, bundle_of_line = flatten(bundles)
    inner = np.flatnonzero(np.diff(line) == 0)
    owner, chords = bundle_of_line[line[inner]], vertices[inner + 1] - vertices[inner]
    distances_m = np.full(len(bundles), np.inf)
    np.fmin.at(distances_m, owner, _to_segments_m(points[owner], vertices[inner], chords))
    return np.bincount(owner, norm(chords), len(bundles)), distances_m


def cut(bundle: Bundle, samples: Samples, labels: Array) -> dict[int, Bundle]:
    """Cuts one bundle wherever the label of its `samples` changes, and returns the pieces that have each label."""
    pieces: dict[int, list[Array]] = defaultdict(list)
    run, ends_m = samples.runs(labels), np.cumsum(samples.length_m)
    for rows in np.split(np.arange(len(samples)), np.flatnonzero(np.diff(run)) + 1) if len(samples) else ():
        first, number = rows[0], samples.line[rows[0]]
        line_start = np.searchsorted(samples.line, number)
        start_m, end_m = (ends_m[first] - samples.length_m[first], ends_m[rows[-1]])
        offset_m = ends_m[line_start] - samples.length_m[line_start]
        pieces[int(labels[first])].append(
            _between(bundle[number - samples.line[0]], start_m - offset_m, end_m - offset_m)
        )
    return {label: tuple(lines) for label, lines in pieces.items()}


def _between(line: Array, start_m: float, end_m: float) -> Array:
    along_m, slack_m = stations(line), 1e-7
    start, end = np.column_stack([np.interp((start_m, end_m), along_m, column) for column in line.T])
    return np.vstack([start, line[(along_m > start_m + slack_m) & (along_m < end_m - slack_m)], end])


def _to_segments_m(points: Array, starts: Array, chords: Array) -> Array:
    offsets = points - starts
    shares = np.einsum("ij,ij->i", offsets, chords) / np.maximum(np.einsum("ij,ij->i", chords, chords), 1e-18)
    return norm(offsets - shares.clip(0, 1)[:, None] * chords)
