"""Finds each crack's direction and type, and how closely it is spaced."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from scipy.spatial import KDTree

from crackgis.geometry.arrays import Array, norm, unit
from crackgis.geometry.face import UP
from crackgis.geometry.groups import connected_labels, sum_by
from crackgis.geometry.samples import Samples
from crackgis.records.crack import CrackType, Lines

_SQUARE_WITHIN_DEG = 30
_MAP_LOOPS, _MAP_JUNCTIONS = 2, 6
_MAP_ALIGNMENT = 0.4  # 1 where a crack runs all one way, and 0 where it runs every way alike
_WIDEST_SPACING_M = 1.0
NEIGHBOURS_WITHIN_M = 1.2 * _WIDEST_SPACING_M  # a crack has no bearing on the grade of one that is further off
_NEIGHBOURS = 40
_ABREAST = 0.7  # the share of the way to a neighbour that must lie across the crack
_SAME_WAY = 0.5  # cosine, between doubled directions and between normals
_SPACING_STRIDE = 3  # every so many samples are used, and a third of those must have a neighbour
_ALONG_AND_ACROSS = {
    False: (CrackType.LONGITUDINAL, CrackType.TRANSVERSE),
    True: (CrackType.HORIZONTAL, CrackType.VERTICAL),  # on a wall
}


@dataclass(frozen=True)
class Pattern:
    type: CrackType
    angle_deg: float | None
    spacing_m: float  # NaN where no crack runs alongside
    area_m2: float  # NaN unless it is map cracking


def patterns(
    cracks: Sequence[Lines],
    samples: Samples,
    normals: Array,
    along: Array,
    on_wall: Array,
    counted: Array,
) -> list[Pattern]:
    """Returns each crack's pattern. `normals` and `along`, the bridge's direction, are given at each sample."""
    count = len(cracks)
    first = unit(
        np.where(
            on_wall[samples.crack, None], np.cross(UP, normals), along - (along * normals).sum(1)[:, None] * normals
        )
    )
    x, y = ((samples.tangents * axis).sum(axis=1) for axis in (first, np.cross(normals, first)))
    # Doubling the angle makes a line and its reverse the same.
    doubled = sum_by(samples.crack, np.column_stack([x * x - y * y, 2 * x * y]) * samples.length_m[:, None], count)
    angles_deg = np.abs(np.degrees(np.arctan2(doubled[:, 1], doubled[:, 0]))) / 2
    lengths_m = samples.total_m(count)
    spacings_m, result = _spacings_m(samples, normals, unit(doubled), counted), []
    for i, rows in enumerate(samples.rows_by_crack(count)):
        if len(rows) and _is_network(cracks[i], float(norm(doubled[i])) / max(lengths_m[i], 1e-9)):
            flat = (samples.points[rows] - samples.points[rows[0]]) @ np.linalg.eigh(np.cov(samples.points[rows].T))[1]
            area_m2 = shapely.multipoints(flat[:, 1:]).convex_hull.area
            # A net of square meshes has two metres of crack to a square metre, for each mesh in a metre.
            result.append(Pattern(CrackType.MAP, None, 2 * area_m2 / lengths_m[i], area_m2))
            continue
        ends = _ALONG_AND_ACROSS[bool(on_wall[i])]
        angle_deg = float(angles_deg[i])
        kind = CrackType.DIAGONAL if _SQUARE_WITHIN_DEG < angle_deg < 90 - _SQUARE_WITHIN_DEG else ends[angle_deg > 45]
        result.append(Pattern(kind, angle_deg, float(spacings_m[i]), np.nan))
    return result


def _is_network(lines: Lines, alignment: float) -> bool:
    if len(lines) < 3:
        return False
    ends = [line[[0, -1]] for line in lines]
    nodes, edges = np.unique(np.round(np.concatenate(ends), 4), axis=0, return_inverse=True)
    loops = len(ends) - len(nodes) + connected_labels(len(nodes), edges.reshape(-1, 2)).max() + 1
    junctions = np.count_nonzero(np.bincount(edges.ravel()) > 2)
    # A single crack that forks round aggregate has loops too, but keeps its direction.
    return bool(alignment < _MAP_ALIGNMENT and (loops >= _MAP_LOOPS or junctions >= _MAP_JUNCTIONS))


def _spacings_m(samples: Samples, normals: Array, doubled: Array, counted: Array) -> Array:
    """Returns, for each crack, the median distance to the nearest that runs alongside it."""
    spacings_m = np.full(len(counted), np.nan)
    place = np.arange(len(samples.crack)) - np.searchsorted(samples.crack, samples.crack)
    rows = np.flatnonzero((place % _SPACING_STRIDE == 0) & counted[samples.crack])
    if len(rows) < 2:
        return spacings_m
    few, normals, tree = samples[rows], normals[rows], KDTree(samples.points[rows])
    nearest_m = np.empty(len(rows))
    for part in np.array_split(np.arange(len(rows)), len(rows) // 20_000 + 1):
        distance_m, near = tree.query(few.points[part], _NEIGHBOURS, distance_upper_bound=NEIGHBOURS_WITHIN_M)
        found, near = np.isfinite(distance_m), np.minimum(near, len(rows) - 1)
        offsets = few.points[near] - few.points[part, None]
        across_m = np.abs(np.einsum("nkj,nj->nk", offsets, np.cross(normals[part], few.tangents[part])))
        found &= (few.crack[near] != few.crack[part, None]) & (across_m > _ABREAST * distance_m)
        found &= np.einsum("nkj,nj->nk", doubled[few.crack[near]], doubled[few.crack[part]]) > _SAME_WAY
        found &= np.einsum("nkj,nj->nk", normals[near], normals[part]) > _SAME_WAY
        first = found.argmax(axis=1)[:, None]
        nearest_m[part] = np.where(found.any(axis=1), np.take_along_axis(across_m, first, 1)[:, 0], np.inf)
    nearest_m = nearest_m.round(5)  # so that the rounding of a stored line decides nothing
    for i, own in enumerate(few.rows_by_crack(len(counted))):
        alongside_m = nearest_m[own][nearest_m[own] <= _WIDEST_SPACING_M]
        if len(alongside_m) >= max(len(own) / 3, 1):
            spacings_m[i] = np.median(alongside_m)
    return spacings_m
