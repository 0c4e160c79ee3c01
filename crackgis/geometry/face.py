"""The shape of one face: a plane or a cylinder, at any tilt, with a smooth relief on it."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.ndimage import map_coordinates

from crackgis.arrays import Array, unit

UP = np.array([0.0, 0.0, 1.0])
_SETTLED_M = 1e-5


@dataclass(frozen=True)
class Face:
    """Later stages see a shape only through `to_world`, `to_face`, `intersect` and `normals`."""

    origin: Array = field(default_factory=lambda: np.zeros(3))
    axes: Array = field(default_factory=lambda: np.eye(3))  # rows, at the origin: u, v, and the outward normal
    relief_m: Array = field(default_factory=lambda: np.zeros((1, 1)))  # heights at (u, v) = (column, row) * step
    relief_step_m: float = 1.0
    # Rolled round an axis along v, with u from 0 to the circumference: positive on a pier, negative inside an arch.
    radius_m: float | None = None

    @property
    def kind(self) -> str:
        # A cylinder's origin is on the side that no photo shows.
        rise = self.axes[2, 2] * (1 if self.radius_m is None else -1)
        return "deck" if rise > np.sqrt(0.5) else "soffit" if rise < -np.sqrt(0.5) else "wall"

    @property
    def drawn_in_plan(self) -> bool:
        return self.radius_m is None and self.kind == "deck"

    def normals(self, uv: Array) -> Array:
        """Without the relief's slope."""
        if self.radius_m is None:
            return 0 * uv[:, :1] + self.axes[2]  # NaN where the place is
        angle = uv[:, :1] / self.radius_m
        return np.sin(angle) * self.axes[0] + np.cos(angle) * self.axes[2]

    def to_world(self, uv: Array) -> Array:
        if self.radius_m is None:
            return self.origin + np.column_stack([uv, self._height(uv)]) @ self.axes
        on_axis = self.origin - self.radius_m * self.axes[2] + uv[:, 1:] * self.axes[1]
        return on_axis + (self.radius_m + self._height(uv))[:, None] * self.normals(uv)

    def to_face(self, world: Array) -> Array:
        """(N, 3): u, v and the height off the surface."""
        local = self._unrolled((world - self.origin) @ self.axes.T)
        local[:, 2] -= self._height(local[:, :2])
        return local

    def intersect(self, origins: Array, directions: Array) -> Array:
        """The (N, 2) face coordinates where lines meet the outer side; NaN for one that does not."""
        start, heading = np.atleast_2d((origins - self.origin) @ self.axes.T), np.atleast_2d(directions @ self.axes.T)
        uv = self._meet(start, heading, 0.0)
        for _ in range(4 if self.relief_m.size > 1 else 0):
            before, uv = uv, self._meet(start, heading, self._height(uv))
            if not (np.abs(uv - before) > _SETTLED_M).any():
                break
        return uv

    def describe(self) -> dict[str, Any]:
        return {
            "origin": self.origin.tolist(),
            "axes": self.axes.tolist(),
            "relief_m": self.relief_m.round(4).tolist(),
            "relief_step_m": self.relief_step_m,
        } | ({} if self.radius_m is None else {"radius_m": self.radius_m})

    def _meet(self, start: Array, heading: Array, height: Array | float) -> Array:
        if self.radius_m is None:
            along = (height - start[:, 2]) / np.where(heading[:, 2] < -1e-9, heading[:, 2], np.nan)
            return start[:, :2] + along[:, None] * heading[:, :2]
        (x, z), (dx, dz) = start[:, ::2].T + [[0], [self.radius_m]], heading[:, ::2].T
        square, half = np.maximum(dx * dx + dz * dz, 1e-18), x * dx + z * dz
        reach = half**2 - square * (x * x + z * z - (self.radius_m + height) ** 2)
        along = (-half - np.sign(self.radius_m) * np.sqrt(np.where(reach > 0, reach, np.nan))) / square
        return self._unrolled(start + along[:, None] * heading)[:, :2]

    def _unrolled(self, local: Array) -> Array:
        if self.radius_m is None:
            return local
        side, (x, v, z) = np.sign(self.radius_m), local.T
        u = np.arctan2(x, side * (z + self.radius_m)) % (2 * np.pi) * abs(self.radius_m)
        return np.column_stack([u, v, side * np.hypot(x, z + self.radius_m) - self.radius_m])

    def _height(self, uv: Array) -> Array:
        if self.relief_m.size == 1:
            return np.zeros(len(uv))
        place = np.fmin(np.fmax(uv.T[::-1] / self.relief_step_m, 0), 1e9)  # which also makes NaN 0
        return map_coordinates(self.relief_m, place, order=1, mode="nearest")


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
