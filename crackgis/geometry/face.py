"""Models the shape of one face: a plane or a cylinder, at any tilt, with a relief on it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from scipy.ndimage import map_coordinates

from crackgis.geometry.arrays import Array, norm, unit

UP = np.array([0.0, 0.0, 1.0])
_SETTLED_M = 1e-5
_STEEP = 0.25  # a slope of the relief past which a ray may meet it more than once
_MOST_LAYERS = 20
LEVEL_COSINE = np.sqrt(0.5)  # a face tilted less than 45 degrees is a deck or a soffit, and any other a wall
_AREA_SAMPLES_A_NODE, _MOST_AREA_SAMPLES = 2, 60  # along each side of a freeform part
_REFINEMENTS = 4  # of the place where a ray meets the relief
_FEWEST_LAYERS = 3


@dataclass(frozen=True)
class Face:
    """Maps between the world and a face's own (u, v) coordinates, which are metres along its surface."""

    origin: Array = field(default_factory=lambda: np.zeros(3))
    axes: Array = field(default_factory=lambda: np.eye(3))  # rows, at the origin: u, v, and the outward normal
    relief_m: Array = field(default_factory=lambda: np.zeros((1, 1)))  # heights at (u, v) = (column, row) * step
    relief_step_m: float = 1.0
    # Rolled round an axis along v, with u from 0 to the circumference: positive on a pier, negative inside an arch.
    radius_m: float | None = None
    freeform: bool = False  # it fits no plane or cylinder, so its relief is its shape

    @property
    def shape(self) -> str:
        """Says whether the face is a `plane`, a `cylinder` or `freeform`."""
        return "freeform" if self.freeform else "plane" if self.radius_m is None else "cylinder"

    @property
    def kind(self) -> str:
        """Says whether the face is a `deck`, a `soffit` or a `wall`, by the way that it faces."""
        # A cylinder's origin is on the side that no photo shows.
        rise = self.axes[2, 2] * (1 if self.radius_m is None else -1)
        return "deck" if rise > LEVEL_COSINE else "soffit" if rise < -LEVEL_COSINE else "wall"

    @property
    def drawn_in_plan(self) -> bool:
        """Says whether the face's image is a map, and not an elevation in its own coordinates."""
        return self.radius_m is None and self.kind == "deck"

    def normals(self, uv: Array) -> Array:
        """Returns the normals of the plane or cylinder, without the relief's slope."""
        if self.radius_m is None:
            return 0 * uv[:, :1] + self.axes[2]  # NaN where the place is
        angle = uv[:, :1] / self.radius_m
        return np.sin(angle) * self.axes[0] + np.cos(angle) * self.axes[2]

    def tangents(self, uv: Array) -> tuple[Array, Array]:
        """Returns the world's steps for one metre of u and of v. Only a freeform face's follow the relief."""
        normals = self.normals(uv)
        along = np.cross(self.axes[1], normals), 0 * normals + self.axes[1]
        if not self.freeform:
            return along
        steps = self.relief_step_m * np.eye(2)
        du, dv = ((self._height(uv + step) - self._height(uv - step)) / (2 * self.relief_step_m) for step in steps)
        return along[0] + du[:, None] * normals, along[1] + dv[:, None] * normals

    def outward(self, uv: Array) -> Array:
        """Returns the way in which the surface faces, which on a freeform face follows the relief."""
        return unit(np.cross(*self.tangents(uv))) if self.freeform else self.normals(uv)

    def area_m2(self, polygon_uv: shapely.Polygon) -> float:
        """Returns the true area of a part of the face."""
        if not self.freeform or polygon_uv.is_empty:
            return polygon_uv.area
        low, high = np.reshape(polygon_uv.bounds, (2, 2))
        counts = np.ceil(_AREA_SAMPLES_A_NODE * (high - low) / self.relief_step_m).clip(1, _MOST_AREA_SAMPLES)
        uv = low + (np.indices(counts.astype(int)).reshape(2, -1).T + 0.5) / counts * (high - low)
        uv = np.vstack([uv[shapely.contains_xy(polygon_uv, *uv.T)], polygon_uv.representative_point().coords])
        return polygon_uv.area * float(norm(np.cross(*self.tangents(uv))).mean())

    def over(self, world: Array) -> tuple[Array, Array]:
        """Returns each point's height off the surface, and the normal under it."""
        if self.radius_m is None and self.relief_m.size == 1:
            return (world - self.origin) @ self.axes[2], np.broadcast_to(self.axes[2], world.shape)
        local = self.to_face(world)
        return local[:, 2], self.normals(local[:, :2])

    def to_world(self, uv: Array) -> Array:
        """Returns the (N, 3) world points on the surface at (N, 2) face coordinates."""
        if self.radius_m is None:
            return self.origin + np.column_stack([uv, self._height(uv)]) @ self.axes
        on_axis = self.origin - self.radius_m * self.axes[2] + uv[:, 1:] * self.axes[1]
        return on_axis + (self.radius_m + self._height(uv))[:, None] * self.normals(uv)

    def to_face(self, world: Array) -> Array:
        """Returns the u, the v and the height off the surface of (N, 3) world points."""
        local = self._unrolled((world - self.origin) @ self.axes.T)
        local[:, 2] -= self._height(local[:, :2])
        return local

    def intersect(self, origins: Array, directions: Array) -> Array:
        """Returns the (N, 2) face coordinates where lines meet the outer side, or NaN for one that does not."""
        start, heading = np.atleast_2d((origins - self.origin) @ self.axes.T), np.atleast_2d(directions @ self.axes.T)
        if self._layers is not None:
            return self._first_meeting(start, heading, self._layers)
        uv = self._meet(start, heading, 0.0)
        for _ in range(_REFINEMENTS if self.relief_m.size > 1 else 0):
            before, uv = uv, self._meet(start, heading, self._height(uv))
            if not (np.abs(uv - before) > _SETTLED_M).any():
                break
        return uv

    def may_meet(self, origin: Array, directions: Array, bounds_uv: Array) -> Array:
        """Flags the lines from one point that could meet the face within (2, 2) bounds. It is a quick first test."""
        if self.radius_m is not None or self.relief_m.size == 1:
            return np.ones(len(directions), bool)
        start, heading = self.axes @ (origin - self.origin), self.axes @ directions.T
        slope = heading[:2] / np.where(heading[2] < 0, heading[2], np.nan)
        top, bottom = (start[:2, None] + (height - start[2]) * slope for height in self._height_range_m)
        within = (np.maximum(top, bottom) >= bounds_uv[0, :, None]) & (np.minimum(top, bottom) <= bounds_uv[1, :, None])
        return within[0] & within[1]

    def describe(self) -> dict[str, Any]:
        """Returns the shape as plain values that can be written as JSON."""
        return {
            "origin": self.origin.tolist(),
            "axes": self.axes.tolist(),
            "relief_m": self.relief_m.round(4).tolist(),
            "relief_step_m": self.relief_step_m,
        } | ({} if self.radius_m is None else {"radius_m": self.radius_m})

    @cached_property
    def _height_range_m(self) -> tuple[float, float]:
        """Returns a height just over the relief, and one just under it."""
        return self.relief_m.max() + _SETTLED_M, self.relief_m.min() - _SETTLED_M

    @cached_property
    def _layers(self) -> Array | None:
        """Returns the heights through which a ray is stepped down to a steep relief. A gentle one needs none."""
        rise_m = max(np.abs(np.diff(self.relief_m, axis=axis)).max(initial=0) for axis in (0, 1))
        if rise_m < _STEEP * self.relief_step_m:
            return None
        count = int(np.clip(2 * np.ptp(self.relief_m) / self.relief_step_m, _FEWEST_LAYERS, _MOST_LAYERS))
        return np.linspace(*self._height_range_m, count)

    def _first_meeting(self, start: Array, heading: Array, layers: Array) -> Array:
        """Steps each line down through the layers until it passes under the relief, and then homes in."""

        def clearance(height: Array | float) -> Array:
            return height - self._height(self._meet(start, heading, height))

        if self.radius_m is None:  # a line then crosses the layers at even steps
            top_uv, bottom_uv = (self._meet(start, heading, height) for height in layers[[0, -1]])
            crossings = np.linspace(top_uv, bottom_uv, len(layers)).reshape(-1, 2)
            clearances = layers[:, None] - self._height(crossings).reshape(len(layers), -1)
        else:
            clearances = np.array([clearance(height) for height in layers])
        below = np.maximum((clearances <= 0).argmax(axis=0), 1)
        lines = np.arange(len(below))
        top, bottom = layers[below - 1], layers[below]
        over, under = clearances[below - 1, lines], clearances[below, lines]
        for _ in range(_REFINEMENTS):  # false position
            height = top + (bottom - top) * over / np.maximum(over - under, 1e-12)
            above = (gap := clearance(height)) > 0
            top, over = np.where(above, height, top), np.where(above, gap, over)
            bottom, under = np.where(above, bottom, height), np.where(above, under, gap)
        return self._meet(start, heading, height)

    def _meet(self, start: Array, heading: Array, height: Array | float) -> Array:
        """Returns the (u, v) where lines in the face's axes meet the plane or cylinder that is raised by `height`."""
        if self.radius_m is None:
            along = (height - start[:, 2]) / np.where(heading[:, 2] < -1e-9, heading[:, 2], np.nan)
            return start[:, :2] + along[:, None] * heading[:, :2]
        (x, z), (dx, dz) = start[:, ::2].T + [[0], [self.radius_m]], heading[:, ::2].T
        square, half = np.maximum(dx * dx + dz * dz, 1e-18), x * dx + z * dz
        reach = half**2 - square * (x * x + z * z - (self.radius_m + height) ** 2)
        along = (-half - np.sign(self.radius_m) * np.sqrt(np.where(reach > 0, reach, np.nan))) / square
        return self._unrolled(start + along[:, None] * heading)[:, :2]

    def _unrolled(self, local: Array) -> Array:
        """Maps points in the face's axes to u, v and the height off the plane or cylinder."""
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
    """Returns the plane through the points' mean. On a wall v points up; otherwise u runs along the longer extent."""
    centre = points.mean(axis=0)
    if abs(normal[2]) <= LEVEL_COSINE:
        along = np.cross(UP, normal)
    else:
        along = np.linalg.eigh((points - centre)[:, :2].T @ (points - centre)[:, :2])[1][:, -1]
        along = np.append(along * np.copysign(1, along[0]), 0)
    u = unit(along - (along @ normal) * normal)
    return Face(centre, np.array([u, np.cross(normal, u), normal]))
