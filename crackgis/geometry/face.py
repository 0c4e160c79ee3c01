"""A roughly flat surface at any tilt: a plane with a smooth relief on it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.ndimage import map_coordinates
from scipy.sparse.linalg import spsolve

from crackgis.arrays import Array, unit

UP = np.array([0.0, 0.0, 1.0])


@dataclass(frozen=True)
class Face:
    """Later stages see a surface only through `to_world`, `to_face`, `intersect` and `normal`."""

    origin: Array = field(default_factory=lambda: np.zeros(3))
    axes: Array = field(default_factory=lambda: np.eye(3))  # rows: u, v, and the normal towards the cameras
    relief_m: Array = field(default_factory=lambda: np.zeros((1, 1)))  # heights at (u, v) = (column, row) * step
    relief_step_m: float = 1.0

    @property
    def normal(self) -> Array:
        return self.axes[2]

    @property
    def kind(self) -> str:
        return "deck" if self.normal[2] > np.sqrt(0.5) else "soffit" if self.normal[2] < -np.sqrt(0.5) else "wall"

    def to_world(self, uv: Array) -> Array:
        return self.origin + np.column_stack([uv, self._height(uv)]) @ self.axes

    def to_face(self, world: Array) -> Array:
        """(N, 3): u, v and the height off the surface."""
        local = (world - self.origin) @ self.axes.T
        local[:, 2] -= self._height(local[:, :2])
        return local

    def intersect(self, origins: Array, directions: Array) -> Array:
        """The (N, 2) face coordinates where rays land; NaN for one that points away."""
        start, heading = np.atleast_2d((origins - self.origin) @ self.axes.T), np.atleast_2d(directions @ self.axes.T)
        slope = heading[:, :2] / np.where(heading[:, 2:] < -1e-9, -heading[:, 2:], np.nan)
        uv = start[:, :2] + slope * start[:, 2:]
        for _ in range(4 if self.relief_m.size > 1 else 0):
            uv = start[:, :2] + slope * (start[:, 2] - self._height(uv))[:, None]
        return uv

    def describe(self) -> dict[str, Any]:
        return {
            "origin": self.origin.tolist(),
            "axes": self.axes.tolist(),
            "relief_m": self.relief_m.round(4).tolist(),
            "relief_step_m": self.relief_step_m,
        }

    def _height(self, uv: Array) -> Array:
        if self.relief_m.size == 1:
            return np.zeros(len(uv))
        return map_coordinates(self.relief_m, np.nan_to_num(uv.T[::-1] / self.relief_step_m), order=1, mode="nearest")


def flat_face(points: Array, normal: Array) -> Face:
    """The plane through the points' mean. On a wall v points up; otherwise u runs along the longer extent."""
    centre = points.mean(axis=0)
    if abs(normal[2]) <= np.sqrt(0.5):
        along = np.cross(UP, normal)
    else:
        along = np.linalg.eigh((points - centre)[:, :2].T @ (points - centre)[:, :2])[1][:, -1]
        along = np.append(along * np.copysign(1, along[0]), 0)
    u = unit(along - (along @ normal) * normal)
    return Face(centre, np.array([u, np.cross(normal, u), normal]))


def dominant_plane(points: Array, tolerance_m: float) -> tuple[Array, Array]:
    """The plane that most points lie on: which they are, and its normal, of either sign."""
    rng = np.random.default_rng(0)
    sample = points[rng.permutation(len(points))[:2000]]
    a, b, c = sample[rng.integers(len(sample), size=(3, 300))]
    normals = unit(np.cross(b - a, c - a))
    misfit = np.minimum(np.abs(sample @ normals.T - (a * normals).sum(axis=1)), tolerance_m).sum(axis=0)
    best = np.where(normals.any(axis=1), misfit, np.inf).argmin()
    centre, normal = a[best], normals[best]
    for _ in range(3):
        on_plane = np.abs((points - centre) @ normal) <= tolerance_m
        centre = points[on_plane].mean(axis=0)
        normal = np.linalg.eigh(np.cov(points[on_plane].T))[1][:, 0]
    return on_plane, normal


def fit_face(points: Array, viewpoints: Array, range_m: float) -> Face:
    """The main surface among tie points seen from about `range_m`, with its camber and crossfall.

    `viewpoints` holds, for each point, the centre of a camera that sees it.
    """
    on_plane, normal = dominant_plane(points, 0.02 * range_m)
    plane = flat_face(points[on_plane], normal * np.sign(np.median((viewpoints - points)[on_plane] @ normal)))
    local = plane.to_face(points)
    near = np.abs(local[:, 2]) < 0.25 * range_m
    local, weight = local[near], on_plane[near].astype(float)

    low, high = local[:, :2].min(axis=0), local[:, :2].max(axis=0)
    step_m = max(range_m / 8, float(np.sqrt(np.prod(high - low) / 40_000)))
    columns, rows = ((high - low) / step_m).astype(int) + 3
    cell, share = np.divmod((local[:, :2] - low) / step_m, 1)
    corners = [(0, 0), (1, 0), (0, 1), (1, 1)]
    nodes = np.concatenate([(cell + corner) @ (1, columns) for corner in corners]).astype(int)
    shares = np.concatenate([np.where(corner, share, 1 - share).prod(axis=1) for corner in corners])
    design = sparse.csr_array((shares, (np.tile(np.arange(len(local)), 4), nodes)), (len(local), rows * columns))
    stiffness = _bending(rows, columns) + 1e-6 * sparse.eye_array(rows * columns)
    # Reweighting lets the surface grow out from the plane along a curve, but not jump onto things standing on it.
    for _ in range(8):
        weighted = design.T * weight
        relief = spsolve((weighted @ design + 2 * stiffness).tocsc(), weighted @ local[:, 2])
        residual = local[:, 2] - design @ relief
        limit = max(6 * float(np.median(np.abs(residual[weight > 0]))), 0.002 * range_m)
        weight = np.maximum(1 - (residual / limit) ** 2, 0) ** 2
    origin = plane.origin + low @ plane.axes[:2]
    return replace(plane, origin=origin, relief_m=relief.reshape(rows, columns), relief_step_m=step_m)


def _bending(rows: int, columns: int) -> Any:
    """The quadratic form of a thin plate on the grid."""

    def difference(count: int, order: int) -> Any:
        return sparse.csr_array(np.diff(np.eye(count), order, axis=0))

    terms = [sparse.kron(difference(rows, order), difference(columns, 2 - order)) for order in (0, 1, 1, 2)]
    return sum(term.T @ term for term in terms)
