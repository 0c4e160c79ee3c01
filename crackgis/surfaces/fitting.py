"""Fitting a face's shape to the points that lie on it."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from crackgis.arrays import Array, norm, unit
from crackgis.geometry.face import Face, flat_face

_MOST_NODES = 40_000
_MARGIN_NODES = 2  # beyond the points, where the relief runs on straight


def fit_plane(points: Array, outward: Array) -> Face:
    normal = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    return flat_face(points, normal * np.copysign(1, normal @ outward))


def fit_cylinder(points: Array, normals: Array, tolerance_m: Array) -> Face:
    """It is cut open in the middle of the widest stretch that has no points."""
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
    best = least_squares(lambda g: (norm(radial(g)) - g[4]) / tolerance_m, first, loss="cauchy", f_scale=0.4).x
    radius_m, axis = float(np.copysign(best[4], radius_m)), unit(np.array([*best[2:4], 1])) @ basis
    axis = axis * np.copysign(1, axis[2])
    across = unit(across - (across @ axis) * axis)
    outward = np.sign(radius_m) * radial(best) @ basis
    angles = np.sort(np.arctan2(outward @ np.cross(axis, across), outward @ across))
    gaps = np.diff(angles, append=angles[0] + 2 * np.pi)
    cut = angles[gaps.argmax()] + gaps.max() / 2
    normal = np.cos(cut) * across + np.sin(cut) * np.cross(axis, across)
    origin = mean + best[:2] @ basis[:2] + radius_m * normal
    return Face(origin, np.array([np.cross(axis, normal), axis, normal]), radius_m=radius_m)


def with_relief(base: Face, points: Array, range_m: float) -> Face:
    """The shape with the camber, crossfall or taper of points seen from about `range_m`."""
    local = base.to_face(points)
    low, high = local[:, :2].min(axis=0), local[:, :2].max(axis=0)
    step_m = max(range_m / 8, float(np.sqrt(np.prod(high - low) / _MOST_NODES)))
    low = low - _MARGIN_NODES * step_m
    if base.radius_m is not None:
        low[0] = 0
    columns, rows = ((high - low) / step_m).astype(int) + 2 + _MARGIN_NODES
    cell, share = np.divmod((local[:, :2] - low) / step_m, 1)
    corners = [(0, 0), (1, 0), (0, 1), (1, 1)]
    nodes = np.concatenate([(cell + corner) @ (1, columns) for corner in corners]).astype(int)
    shares = np.concatenate([np.where(corner, share, 1 - share).prod(axis=1) for corner in corners])
    design = sparse.csr_array((shares, (np.tile(np.arange(len(local)), 4), nodes)), (len(local), rows * columns))
    stiffness = 4 * _bending(rows, columns) + 1e-6 * sparse.eye_array(rows * columns)
    weight = np.ones(len(local))
    for _ in range(4):
        weighted = design.T * weight
        relief = spsolve((weighted @ design + stiffness).tocsc(), weighted @ local[:, 2])
        residual = local[:, 2] - design @ relief
        limit = max(6 * float(np.median(np.abs(residual[weight > 0]))), 0.002 * range_m)
        weight = np.maximum(1 - (residual / limit) ** 2, 0) ** 2
    origin = base.origin + low @ base.axes[:2]
    return replace(base, origin=origin, relief_m=relief.reshape(rows, columns), relief_step_m=step_m)


def _bending(rows: int, columns: int) -> Any:
    """The quadratic form of a thin plate on the grid."""

    def difference(count: int, order: int) -> Any:
        steps = np.diff(np.eye(order + 1), order, axis=0)[0]
        return sparse.diags_array(steps, offsets=range(order + 1), shape=(count - order, count))

    terms = [sparse.kron(difference(rows, order), difference(columns, 2 - order)) for order in (0, 1, 1, 2)]
    return sum(term.T @ term for term in terms)
