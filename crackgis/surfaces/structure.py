"""Faces with their outlines, and where a ray first meets one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from crackgis.arrays import Array, norm
from crackgis.geometry.cells import Cells
from crackgis.geometry.face import Face


@dataclass(frozen=True)
class Corner:
    """Where a face ends exactly, because it meets another."""

    other: Face
    side: float  # the sign of this face's height over the other
    near: Array  # the cells in which that rule holds


@dataclass(frozen=True)
class Surface:
    face: Face
    cells: Cells
    extent: Array  # bool: the face is there
    shown: Array  # bool: the same with whatever stands on it, which belongs in its image
    uneven: Array  # bool: so far off the fitted shape that two views would draw a crack twice
    rim: Array  # bool: so near a free edge or an obstacle that a photo may show something else
    # For each photo that may show it: its own cells, and those in which it shows something else, such as a car.
    obstructed: dict[int, tuple[Cells, Array]] = field(default_factory=dict)
    corners: list[Corner] = field(default_factory=list)
    is_traffic: bool = False  # it only hides the faces

    def holds(self, uv: Array, flags: Array | None = None) -> Array:
        held = self.cells.look_up(self.extent if flags is None else flags, uv)
        for corner in self.corners:
            rows = np.flatnonzero(held & self.cells.look_up(corner.near, uv))
            held[rows] = corner.side * corner.other.to_face(self.face.to_world(uv[rows]))[:, 2] >= 0
        return held

    def under(self, cells: Cells) -> "Surface":
        """Only that part of it, and without what each photo shows."""
        window, own = self.cells.part(cells.to_uv(np.array([(0, 0), cells.shape[::-1]])))
        extent, shown, uneven, rim = (each[window] for each in (self.extent, self.shown, self.uneven, self.rim))
        corners = [replace(corner, near=corner.near[window]) for corner in self.corners]
        return Surface(self.face, own, extent, shown, uneven, rim, corners=corners)


def cast(surfaces: Sequence[Surface], origin: Array, rays: Array) -> tuple[Array, Array, Array]:
    """For each ray: the index of the first surface that it meets or -1, the (u, v) there, and the distance."""
    which, landed, nearest_m = np.full(len(rays), -1), np.full((len(rays), 2), np.nan), np.full(len(rays), np.inf)
    for i, surface in enumerate(surfaces):
        uv = surface.face.intersect(origin, rays)
        rows = np.flatnonzero(surface.holds(uv))
        distance_m = ((surface.face.to_world(uv[rows]) - origin) * rays[rows]).sum(axis=1) / norm(rays[rows])
        nearer = (distance_m > 0) & (distance_m < nearest_m[rows])
        rows = rows[nearer]
        which[rows], landed[rows], nearest_m[rows] = i, uv[rows], distance_m[nearer]
    return which, landed, nearest_m


def to_world(surfaces: Sequence[Surface], which: Array, uv: Array) -> Array:
    world = np.full((len(uv), 3), np.nan)
    for i in np.unique(which[which >= 0]):
        world[which == i] = surfaces[i].face.to_world(uv[which == i])
    return world
