"""Defines a surface, which is a face with its outline, and finds where a ray first meets one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
import shapely
from scipy.ndimage import map_coordinates

from crackgis.geometry.arrays import Array, norm
from crackgis.geometry.cells import Cells
from crackgis.geometry.face import Face

OFF_FACE = 0.03  # of the range: a thing this far off the face would be measured this much too large or small
_MOST_DRAWN_PX = 64_000_000  # of the canvas on which an outline is drawn
_LEAST_COVER = 110  # out of 255; a little under half, so that a point on the outline is held


@dataclass(frozen=True)
class Surface:
    """Holds a face and its outline, both as a polygon and on a grid."""

    face: Face
    outline_uv: shapely.Polygon
    cells: Cells
    cover: Array  # uint8: how much of each cell the outline holds, which places an edge within its cell
    range_m: float  # from which it was mostly photographed

    @classmethod
    def within(cls, face: Face, outline_uv: shapely.Polygon, cell_m: float, range_m: float) -> "Surface":
        """Returns the surface that an outline bounds on a face, with cells of about `cell_m`."""
        cells = Cells.over(np.reshape(outline_uv.bounds, (2, 2)), cell_m)
        return cls(face, outline_uv, cells, covered_by(outline_uv, cells), range_m)

    def holds(self, uv: Array) -> Array:
        """Says which of the (N, 2) face coordinates lie within the outline."""
        place = np.nan_to_num((uv - self.cells.corner_uv) / self.cells.size_m - 0.5, nan=-9).clip(-9, 1e9)
        return map_coordinates(self.cover, place.T[::-1], order=1, mode="grid-constant", prefilter=False) > _LEAST_COVER

    def samples(self, step_m: float) -> Array:
        """Returns world points about so far apart, over all of it and along its outline."""
        stride = max(round(step_m / self.cells.size_m), 1)
        inner = self.cells.to_uv(np.argwhere(self.cover[::stride, ::stride] > 127)[:, ::-1] * stride + 0.5)
        rim = shapely.get_coordinates(shapely.segmentize(self.outline_uv.exterior, step_m))
        return self.face.to_world(np.vstack([inner, rim]))

    def under(self, cells: Cells) -> "Surface":
        """Returns only the part of the surface under these cells, which is enough for casting rays there."""
        window, own = self.cells.part(cells.bounds_uv)
        return replace(self, outline_uv=shapely.Polygon(), cells=own, cover=self.cover[window])


def covered_by(polygon_uv: shapely.Polygon, cells: Cells) -> Array:
    """Returns how much of each cell lies in the polygon, from 0 to 255."""
    fine = int(np.clip(np.sqrt(_MOST_DRAWN_PX / np.prod(cells.shape)), 1, 4))
    rings = [(shapely.get_coordinates(ring) - cells.corner_uv) / cells.size_m for ring in shapely.get_rings(polygon_uv)]
    canvas = np.zeros(np.multiply(cells.shape, fine), np.uint8)
    cv2.fillPoly(canvas, [np.rint(16 * (fine * ring - 0.5)).astype(np.int32) for ring in rings], 255, shift=4)
    return cv2.resize(canvas, cells.shape[::-1], interpolation=cv2.INTER_AREA)


def ranges_to(surface: Surface, origin: Array, rays: Array) -> tuple[Array, Array]:
    """Returns where each ray lands in (u, v), and how far off that is. The range is infinite for one that misses."""
    uv, range_m = np.full((len(rays), 2), np.nan), np.full(len(rays), np.inf)
    rows = np.flatnonzero(surface.face.may_meet(origin, rays, surface.cells.bounds_uv))
    if not len(rows):
        return uv, range_m
    uv[rows] = landed = surface.face.intersect(origin, rays[rows])
    rows = rows[surface.holds(landed)]
    along_m = ((surface.face.to_world(uv[rows]) - origin) * rays[rows]).sum(axis=1) / norm(rays[rows])
    range_m[rows] = np.where(along_m > 0, along_m, np.inf)
    return uv, range_m


def cast(surfaces: Sequence[Surface], origin: Array, rays: Array) -> tuple[Array, Array, Array]:
    """Returns for each ray the index of the first surface that it meets or -1, the (u, v) there, and the range."""
    which, landed, nearest_m = np.full(len(rays), -1), np.full((len(rays), 2), np.nan), np.full(len(rays), np.inf)
    for i, surface in enumerate(surfaces):
        uv, range_m = ranges_to(surface, origin, rays)
        nearer = range_m < nearest_m
        which[nearer], landed[nearer], nearest_m[nearer] = i, uv[nearer], range_m[nearer]
    return which, landed, nearest_m


def to_world(surfaces: Sequence[Surface], which: Array, uv: Array) -> Array:
    """Returns the world points that `cast` found, with NaN for a ray that met nothing."""
    world = np.full((len(uv), 3), np.nan)
    for i in np.unique(which[which >= 0]):
        world[which == i] = surfaces[i].face.to_world(uv[which == i])
    return world
