"""Lays grids of square cells on a face, and finds the part of one that a photo shows."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from crackgis.geometry.arrays import Array, norm
from crackgis.geometry.camera import Camera, Lens
from crackgis.geometry.face import Face

STEEPEST_COSINE = np.cos(np.radians(70))
MAX_CELLS = 16_000_000
_FARTHEST = 4.0  # times the nearest range in the picture
_FOOTPRINT_RAYS = 25  # along each side of the picture
_FOOTPRINT_MARGIN = 0.05  # of its own size
_CYLINDER_MARGIN = 0.4  # of the radius

Window = tuple[slice, slice]


@dataclass(frozen=True)
class Cells:
    """Describes a grid on a face. Its rows run along v, and its columns along u."""

    corner_uv: Array
    size_m: float
    shape: tuple[int, int]

    @classmethod
    def over(cls, bounds_uv: Array, size_m: float, most: int = MAX_CELLS) -> "Cells":
        """Returns a grid that covers the (2, 2) bounds with a cell to spare, in cells no smaller than `size_m`."""
        extent_m = bounds_uv[1] - bounds_uv[0]
        size_m = max(size_m, float(np.sqrt(np.prod(extent_m) / most)))
        columns, rows = (extent_m // size_m + 3).astype(int).tolist()
        return cls(bounds_uv[0] - size_m, size_m, (rows, columns))

    @property
    def bounds_uv(self) -> Array:
        """Returns the grid's least and greatest corner."""
        return self.to_uv(np.array([(0, 0), self.shape[::-1]]))

    def to_uv(self, corner_xy: Array) -> Array:
        """Maps grid coordinates, in which cell (0, 0) runs from 0 to 1, to face coordinates."""
        return self.corner_uv + corner_xy * self.size_m

    def centres_uv(self, flags: Array | None = None) -> Array:
        """Returns the (N, 2) centres of the flagged cells, or of all of them."""
        return self.to_uv(np.argwhere(np.ones(self.shape, bool) if flags is None else flags)[:, ::-1] + 0.5)

    def index(self, uv: Array) -> tuple[Array, Array, Array]:
        """Returns the row and column that hold each point, and whether it is on the grid at all."""
        place = np.nan_to_num((uv - self.corner_uv) / self.size_m, nan=-1).clip(-1, 1e9)
        column, row = np.floor(place).astype(int).T
        inside = (column >= 0) & (row >= 0) & (column < self.shape[1]) & (row < self.shape[0])
        return row * inside, column * inside, inside

    def look_up(self, flags: Array, uv: Array) -> Array:
        """Returns the flag of the cell that holds each point, or False off the grid."""
        row, column, inside = self.index(uv)
        return inside & flags[row, column]

    def part(self, bounds_uv: Array) -> tuple[Window, "Cells"]:
        """Returns the window of at least one cell that covers the bounds, and that window as a grid of its own."""
        last = np.array(self.shape[::-1])
        low, high = (bounds_uv - self.corner_uv) // self.size_m
        low = np.clip(low - 1, 0, last - 1).astype(int)
        (left, top), (right, bottom) = low.tolist(), np.clip(high + 2, low + 1, last).astype(int).tolist()
        return np.s_[top:bottom, left:right], Cells(self.to_uv(low), self.size_m, (bottom - top, right - left))


def footprint_bounds(camera: Camera, face: Face) -> Array | None:
    """Returns the least and greatest (u, v) that a photo shows of an endless face, well short of the horizon."""
    rays = _grid_rays(camera.lens) @ camera.rotation
    uv = face.intersect(camera.centre, rays)
    offsets = face.to_world(uv) - camera.centre
    ahead = (offsets * rays).sum(axis=1) > 0
    if not ahead.any():
        return None
    uv = uv[ahead & (norm(offsets) < _FARTHEST * norm(offsets[ahead]).min())]
    bounds = np.array([uv.min(axis=0), uv.max(axis=0)])
    # A cylinder turns away faster than any grid of rays can follow.
    margin_m = _FOOTPRINT_MARGIN * np.ptp(bounds, axis=0) + (_CYLINDER_MARGIN * abs(face.radius_m or 0), 0)
    return bounds + np.array([[-1], [1]]) * margin_m


@lru_cache(maxsize=16)
def _grid_rays(lens: Lens) -> Array:
    """Returns rays all over a picture, in its camera's axes."""
    return Camera(lens, np.eye(3), np.zeros(3)).rays(lens.grid(_FOOTPRINT_RAYS))


def seen_from(camera: Camera, face: Face, uv: Array) -> tuple[Array, Array, Array]:
    """Returns each point's pixel, its inset in the picture, and the cosine of its slant.

    The inset is negative for a point that is outside the picture, or seen too obliquely.
    """
    world = face.to_world(uv)
    pixels, back = camera.project(world), camera.centre - world
    cosine = (back * face.outward(uv)).sum(axis=1) / norm(back)
    return pixels, np.where(cosine > STEEPEST_COSINE, camera.inset_px(pixels), -np.inf), cosine
