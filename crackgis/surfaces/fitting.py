"""Fits a face's shape to the surfels that lie on it."""

from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.ndimage import map_coordinates
from scipy.sparse.linalg import spsolve

from crackgis.geometry.arrays import Array, norm, unit
from crackgis.geometry.face import Face, flat_face

_MOST_NODES, _MOST_FINE_NODES = 40_000, 250_000  # of a relief, which bounds its memory and its time
_MARGIN_NODES = 2  # beyond the points, where the relief runs on straight
_POINTS_A_NODE = 16  # errors of depth are shared by neighbours, so more would only loosen the relief
_MOST_ON_CYLINDER = 1200  # points that are fitted
_WIDEST_RADIUS_M = 15.0  # anything flatter is a plane with a camber
_MOST_SECOND_CURVATURE = 0.4  # of the first
_MOST_UNEXPLAINED = 0.6  # of the heights' variance, once the bend is taken out
_HALF_TRUST_MISS = 0.4  # of the tolerance
_MOST_EVALUATIONS = 25
_NODES_A_RANGE = 8  # a smooth relief has its nodes the range over this apart
_STIFFNESS = 4  # of a relief, against the weight of one point
_SECOND_DIFFERENCE = np.array([[1.0, -2, 1]])
_TWIST = 2**0.5 * np.array([[1, -1], [-1, 1]])  # which counts twice in a plate's energy
_REWEIGHTINGS = 3
_OUTLIER_MEDIANS = 6  # a point that misses by more has no weight
_LEAST_OUTLIER = 0.002  # of the range
_FINE_BLUR_NODES = 0.7
_LEAST_SUPPORT = 0.02  # so that a node with hardly any points hardly moves
_NORTH = np.array([0.0, 1.0, 0.0])
_UPRIGHT = np.cos(np.radians(30))
_SEEN_ALL_ROUND = np.radians(15)  # a narrower gap between points is only their spacing


def thinned(count: int, most: int) -> Array:
    """Picks at most so many rows, the same ones each time."""
    return np.arange(count) if count <= most else np.random.default_rng(0).integers(count, size=most)


def fit_plane(points: Array, outward: Array) -> Face:
    """Returns the plane of least squares, with its normal on the side of `outward`."""
    normal = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    return flat_face(points, normal * np.copysign(1, normal @ outward))


def bends_one_way(plane: Face, points: Array) -> bool:
    """Says whether points near a plane are plainly a strip of a cylinder."""
    u, v, height = plane.to_face(points[thinned(len(points), _MOST_ON_CYLINDER)]).T
    design = np.column_stack([u * u / 2, u * v, v * v / 2, u, v, np.ones(len(u))])
    terms = np.linalg.lstsq(design, height)[0]
    least, most = np.sort(np.abs(np.linalg.eigvalsh([terms[:2], terms[1:3]])))
    return bool(
        most * _WIDEST_RADIUS_M > 1
        and least < _MOST_SECOND_CURVATURE * most
        and (height - design @ terms).var() < _MOST_UNEXPLAINED * height.var()
    )


def fit_cylinder(points: Array, normals: Array, tolerance_m: Array) -> Face:
    """Fits a cylinder, and cuts it open in the widest stretch that has no points, or on its north side."""
    some = thinned(len(points), _MOST_ON_CYLINDER)
    points, normals, tolerance_m = points[some], normals[some], tolerance_m[some]
    across, _, axis = basis = np.linalg.eigh(normals.T @ normals)[1].T[::-1]
    mean = points.mean(axis=0)
    local, turned = (points - mean) @ basis.T, normals @ basis[:2].T
    spread = turned - turned.mean(axis=0)
    radius_m = float((spread * local[:, :2]).sum() / (spread**2).sum())

    def radial(guess: Array) -> Array:
        direction, offsets = unit(np.array([*guess[2:4], 1])), local - (*guess[:2], 0)
        return offsets - (offsets @ direction)[:, None] * direction

    from scipy.optimize import least_squares  # slow to import, and most surveys need none

    first = np.array([*(-radius_m * turned.mean(axis=0)), 0, 0, abs(radius_m)])
    best = least_squares(
        lambda g: (norm(radial(g)) - g[4]) / tolerance_m,
        first,
        loss="cauchy",
        f_scale=_HALF_TRUST_MISS,
        max_nfev=_MOST_EVALUATIONS,
    ).x
    radius_m, axis = float(np.copysign(best[4], radius_m)), unit(np.array([*best[2:4], 1])) @ basis
    axis = axis * np.copysign(1, axis[2])
    upright = axis[2] > _UPRIGHT
    across = _NORTH if upright else across
    across = unit(across - (across @ axis) * axis)
    outward = np.sign(radius_m) * radial(best) @ basis
    angles = np.sort(np.arctan2(outward @ np.cross(axis, across), outward @ across))
    gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
    start, gap = float(angles[gaps.argmax()]), float(gaps.max())
    cut = _lasting_cut(start, gap) if upright else start + gap / 2
    normal = np.cos(cut) * across + np.sin(cut) * np.cross(axis, across)
    origin = mean + best[:2] @ basis[:2] + radius_m * normal
    return Face(origin, np.array([np.cross(axis, normal), axis, normal]), radius_m=radius_m)


def _lasting_cut(start: float, gap: float) -> float:
    """Returns the roundest angle from north that lies in a pier's unseen stretch, so that it is the same each year."""
    if gap < _SEEN_ALL_ROUND:
        return 0.0
    bearings = (2 * np.pi * n / parts for parts in (1, 2, 4, 8, 16, 32) for n in range(parts))
    margin = min(gap / 8, _SEEN_ALL_ROUND)  # since the surface is carried on a little past its last points
    return next((each for each in bearings if margin < (each - start) % (2 * np.pi) < gap - margin), start + gap / 2)


def with_relief(base: Face, points: Array, range_m: float) -> Face:
    """Adds to a shape the camber, crossfall or taper of points seen from about `range_m`."""
    local = base.to_face(points)
    low, high = local[:, :2].min(axis=0), local[:, :2].max(axis=0)
    step_m = max(range_m / _NODES_A_RANGE, float(np.sqrt(np.prod(high - low) / _MOST_NODES)))
    occupied = len(np.unique((local[:, :2] - low) // step_m @ (1, 1e6)))
    local = local[thinned(len(local), 4 * _POINTS_A_NODE * occupied)]
    low = low - _MARGIN_NODES * step_m
    if base.radius_m is not None:
        low[0] = 0
    columns, rows = ((high - low) / step_m).astype(int) + 2 + _MARGIN_NODES
    design = _interpolation((local[:, :2] - low) / step_m, rows, columns)
    stiffness = _STIFFNESS * _bending(rows, columns) + 1e-6 * sparse.eye_array(rows * columns)
    weight = share = np.full(len(local), min(1.0, _POINTS_A_NODE * occupied / len(local)))
    for _ in range(_REWEIGHTINGS):
        weighted = (sparse.diags_array(weight, format="csr") @ design).T
        relief = spsolve((weighted @ design + stiffness).tocsc(), weighted @ local[:, 2])
        residual = local[:, 2] - design @ relief
        limit = max(_OUTLIER_MEDIANS * float(np.median(np.abs(residual[weight > 0]))), _LEAST_OUTLIER * range_m)
        weight = share * np.maximum(1 - (residual / limit) ** 2, 0) ** 2
    origin = base.origin + low @ base.axes[:2]
    return replace(base, origin=origin, relief_m=relief.reshape(rows, columns), relief_step_m=step_m)


def with_fine_relief(smooth: Face, points: Array, step_m: float, rounds: int) -> Face:
    """Makes a relief follow the points closely. Each further round smooths them less."""
    size_m = (np.array(smooth.relief_m.shape) - 1) * smooth.relief_step_m
    step_m = max(step_m, float(np.sqrt(size_m.prod() / _MOST_FINE_NODES)))
    rows, columns = (size_m / step_m).astype(int) + 2
    nodes = np.indices((rows, columns)) * step_m / smooth.relief_step_m
    relief_m = map_coordinates(smooth.relief_m, nodes, order=1, mode="nearest")
    local = replace(smooth, relief_m=np.zeros((1, 1))).to_face(points)
    design = _interpolation((local[:, :2] / step_m).clip(0, np.array([columns, rows]) - 1.001), rows, columns)

    def spread(values: Array) -> Array:
        return cv2.GaussianBlur((design.T @ values).reshape(rows, columns), (0, 0), _FINE_BLUR_NODES)

    support = spread(np.ones(len(local))) + _LEAST_SUPPORT
    for _ in range(rounds):
        relief_m += spread(local[:, 2] - design @ relief_m.ravel()) / support
    return replace(smooth, relief_m=relief_m, relief_step_m=step_m)


def _interpolation(places: Array, rows: int, columns: int) -> Any:
    """Returns the matrix that takes a grid's nodes to its heights at (column, row) places."""
    corners = np.array([0, 1, columns, columns + 1], np.int32)
    nodes = (np.floor(places) @ (1, columns)).astype(np.int32)[:, None] + corners
    across, down = (np.column_stack([1 - part, part]) for part in (places % 1).T)
    shares, starts = down[:, :, None] * across[:, None], 4 * np.arange(len(places) + 1, dtype=np.int32)
    return sparse.csr_array((shares.ravel(), nodes.ravel(), starts), (len(places), rows * columns))


def _bending(rows: int, columns: int) -> Any:
    """Returns the quadratic form of a thin plate on the grid."""
    node, curvatures = np.arange(rows * columns).reshape(rows, columns), []
    for stencil in (_SECOND_DIFFERENCE, _SECOND_DIFFERENCE.T, _TWIST):
        nodes = sliding_window_view(node, stencil.shape).reshape(-1, stencil.size)
        entries = np.tile(stencil.ravel(), len(nodes)), nodes.ravel(), nodes.shape[1] * np.arange(len(nodes) + 1)
        curvatures.append(sparse.csr_array(entries, (len(nodes), node.size)))
    stacked = sparse.vstack(curvatures)
    return stacked.T @ stacked
