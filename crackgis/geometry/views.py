"""Choosing which photos to search for each spot of a face, and which one paints it in the orthomosaic."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from crackgis.arrays import Array, norm, remap
from crackgis.geometry.camera import Camera
from crackgis.geometry.face import Face
from crackgis.geometry.placement import OFF_FACE, Placement

CELL_PX = 64
# Coarser pixels show only gaps and shadows, and whatever a model found in them would be graded as severe.
COARSEST_SEARCHED_MM = 10.0
_MAX_CELLS = 16_000_000
_STEEPEST_COSINE = np.cos(np.radians(70))
_FARTHEST = 3.0  # times the range at the picture's centre
_OUT_OF_REGISTER_PX = 20
_UNEVEN = 0.005  # of the range; two views of a spot this far off the face would draw its crack twice


@dataclass(frozen=True)
class Cells:
    """A rectangle of square cells on a face."""

    corner_uv: Array
    size_m: float
    shape: tuple[int, int]

    def to_uv(self, corner_xy: Array) -> Array:
        """Grid coordinates, in which cell (0, 0) runs from 0 to 1, to face coordinates."""
        return self.corner_uv + corner_xy * self.size_m

    def centres_uv(self) -> Array:
        return self.to_uv(np.indices(self.shape)[::-1].reshape(2, -1).T + 0.5)

    def look_up(self, flags: Array, uv: Array) -> Array:
        """The flag of the cell that holds each point; False off the grid."""
        column, row = np.floor(np.nan_to_num((uv - self.corner_uv) / self.size_m, nan=-1)).astype(int).T
        inside = (column >= 0) & (row >= 0) & (column < self.shape[1]) & (row < self.shape[0])
        return inside & flags[row * inside, column * inside]


@dataclass(frozen=True)
class View:
    """One photo's share of the work, on the cells of its footprint."""

    camera: Camera
    cells: Cells
    search: Array  # bool
    paint: Array  # bool
    gain: Array  # (rows, columns, 3): evens out exposure and vignetting in the orthomosaic
    gsd_mm: float  # at the picture's centre


@dataclass(frozen=True)
class ViewPlan:
    cells: Cells
    views: dict[int, View]
    gsd_mm: Array  # of each cell's best view; NaN where no photo shows the face
    n_views: Array  # how many photos are searched there
    painted: Array  # bool


def centre_range_m(camera: Camera, face: Face) -> float:
    return float(norm(face.to_world(face.intersect(camera.centre, camera.axis))[0] - camera.centre))


def plan_views(placement: Placement, thumbnails: Mapping[int, Array], built: Mapping[int, Array]) -> ViewPlan:
    """Gives each cell its best two views. The rest of the overlap would add work and little else.

    `built` has a grid of flags over each photo, if it is known. A spot that any photo takes for built is searched.
    """
    face = placement.face
    cameras = {i: placed.camera for i, placed in placement.placed.items()}
    centre_gsd_m = {i: _look(c, face, face.intersect(c.centre, c.axis))[1][0] for i, c in cameras.items()}
    typical_m = float(np.median(list(centre_gsd_m.values())))
    bounds = {i: _footprint_bounds(camera, face) for i, camera in cameras.items()}
    low, high = np.min([b[0] for b in bounds.values()], axis=0), np.max([b[1] for b in bounds.values()], axis=0)
    finest_m = min(max(min(centre_gsd_m.values()), typical_m / 4), typical_m)
    size_m = max(CELL_PX * finest_m, float(np.sqrt(np.prod(high - low) / _MAX_CELLS)))
    columns, rows = ((high - low) // size_m + 3).astype(int).tolist()
    cells = Cells(low - size_m, size_m, (rows, columns))

    best = np.full((2, rows, columns), -1, np.int32)
    cost = np.full((2, rows, columns), np.inf, np.float32)
    gsd_mm = np.full((2, rows, columns), np.nan, np.float32)
    colour_sum = np.zeros((rows, columns, 4), np.float32)
    on_structure = np.full((rows, columns), not built)
    windows = {}
    for i, camera in cameras.items():
        (left, top), (right, bottom) = ((bounds[i] - cells.corner_uv) // size_m + [[-1], [2]]).astype(int).clip(0)
        window = np.s_[top : min(bottom, rows), left : min(right, columns)]
        own = Cells(cells.to_uv(np.array([left, top])), size_m, best[0][window].shape)
        pixels, own_gsd_m, inset_px = _look(camera, face, own.centres_uv())
        # Lenses are softest, and least well known, towards the corners. A cell cut by the edge is a last resort.
        off_centre = norm(pixels - (camera.lens.cx, camera.lens.cy)) / np.hypot(camera.lens.width, camera.lens.height)
        inset_cells = inset_px * own_gsd_m / size_m
        own_cost = own_gsd_m * (1 + off_centre**2) * (1 + 100 * np.maximum(0.8 - inset_cells, 0))
        own_cost = np.where(inset_cells > -0.8, own_cost * (1 if placement.placed[i].adjusted else 200), np.inf)
        own_gsd_mm = np.where(inset_px >= 0, 1000 * own_gsd_m, np.nan)
        beats = own_cost.reshape(own.shape) < cost[:, *window]
        for ranked, value in ((best, np.full(len(pixels), i)), (cost, own_cost), (gsd_mm, own_gsd_mm)):
            first, second, value = ranked[0][window], ranked[1][window], value.reshape(own.shape)
            second[:] = np.where(beats[0], first, np.where(beats[1], value, second))
            first[:] = np.where(beats[0], value, first)
        colour = _looked_up(thumbnails[i], camera, pixels.reshape(*own.shape, 2))
        feather = (np.maximum(inset_px, 0).reshape(*own.shape, 1) / camera.lens.height) ** 2
        colour_sum[window] += feather * np.dstack([colour, np.ones(own.shape)])
        if built:
            flags = _looked_up(built[i].astype(np.uint8), camera, pixels.reshape(*own.shape, 2)) > 0
            on_structure[window] |= flags & (inset_px >= 0).reshape(own.shape)
        windows[i] = window, own, colour, feather > 0

    touched, seen = best[0] >= 0, np.isfinite(gsd_mm[0])
    off_face = np.zeros(cells.shape, np.float32)
    if len(placement.ties_uv):
        tree = KDTree(placement.ties_uv)
        nearest = tree.query(cells.to_uv(np.argwhere(seen)[:, ::-1] + 0.5), min(7, tree.n))[1]
        off_face[seen] = np.median(placement.ties_off_face[nearest], axis=1)
    group = np.full(max(cameras) + 2, -1)
    group[list(cameras)] = [placed.group for placed in placement.placed.values()]
    searched = seen & on_structure & (off_face < OFF_FACE) & (gsd_mm[0] <= COARSEST_SEARCHED_MM)
    twice = searched & (group[best[0]] == group[best[1]]) & (gsd_mm[1] < 2 * gsd_mm[0]) & (off_face < _UNEVEN)
    twice &= placement.misregistration_m < _OUT_OF_REGISTER_PX * typical_m

    target = colour_sum[..., :3] / np.maximum(colour_sum[..., 3:], 1e-12)
    views = {}
    for i, (window, own, colour, inside) in windows.items():
        paint = best[0][window] == i
        search = (paint & searched[window]) | ((best[1][window] == i) & twice[window])
        wanted, shown = (cv2.GaussianBlur(c * inside, (0, 0), 1.5) + 1e-3 for c in (target[window], colour))
        gain = np.clip(wanted / shown, 0.4, 2.5).astype(np.float32)
        views[i] = View(cameras[i], own, search, paint, gain, 1000 * float(centre_gsd_m[i]))
    return ViewPlan(cells, views, gsd_mm[0], searched.astype(np.uint8) + twice, touched)


def _footprint_bounds(camera: Camera, face: Face) -> Array:
    """The least and greatest (u, v) that the photo shows, stopping well short of the horizon."""
    grid = np.indices((17, 17)).reshape(2, -1).T / 16 * (camera.lens.width - 1, camera.lens.height - 1)
    uv = face.intersect(camera.centre, camera.rays(grid))
    foot, reach_m = face.to_face(camera.centre[None])[0, :2], _FARTHEST * centre_range_m(camera, face)
    return np.clip([np.nanmin(uv, axis=0), np.nanmax(uv, axis=0)], foot - reach_m, foot + reach_m)


def _look(camera: Camera, face: Face, uv: Array) -> tuple[Array, Array, Array]:
    """For each spot: its pixel, the longer side of that pixel on the face, and its inset (negative if unseen)."""
    world = face.to_world(uv)
    pixels = camera.project(world)
    step_m = 1e-3
    (a, c), (b, d) = ((camera.project(world + step_m * axis) - pixels).T / step_m for axis in face.axes[:2])
    least_px_per_m = np.abs(np.hypot(a + d, b - c) - np.hypot(a - d, b + c)) / 2  # the smaller singular value
    back = camera.centre - world
    useful = (back @ face.normal > _STEEPEST_COSINE * norm(back)) & (least_px_per_m > 0)
    return pixels, 1 / least_px_per_m, np.where(useful, camera.inset_px(pixels), -np.inf)


def _looked_up(thumbnail: Array, camera: Camera, pixels: Array) -> Array:
    where = (np.nan_to_num(pixels) + 0.5) * thumbnail.shape[1] / camera.lens.width - 0.5
    return remap(thumbnail, where).astype(np.float32)
