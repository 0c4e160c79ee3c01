"""Rating how well each photo shows each cell of a face."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import shapely
from scipy.spatial import KDTree

from crackgis.geometry.arrays import Array, norm, unit
from crackgis.geometry.camera import Camera
from crackgis.geometry.cells import STEEPEST_COSINE, Cells, Window, footprint_bounds
from crackgis.orientation.exterior import Placed
from crackgis.surfaces.surface import Surface, covered_by
from crackgis.views.detail import CELL_PX
from crackgis.views.detectability import BLACK_LEVEL, BURNT_LEVEL
from crackgis.views.occlusion import Clearance
from crackgis.views.thumbnails import Thumbnail, looked_up

_FEW_CELLS = 1500  # a face of fewer is rated whole

# A view's cost is its pixel size in millimetres, times these.
_OUTSIDE_COST = 1000  # the cell's centre is hidden, or out of the picture
_UNMATCHED_COST = 200  # the photo is placed by its tags alone
_CUT_COST, _UNCUT_CELLS = 100, 0.8  # for each cell by which it is nearer than this to the end of what is shown
_ILLEGIBLE_COST = 50  # the cell is black or burnt out
_UNCONFIRMED_COST = 50  # the photo's own depth does not show the face there
_SLANT_COST, _FAIR_COSINE = 10, 0.6  # for each unit by which the slant's cosine is less than this

_WIDEST_CELL = 4  # times the surface's own cells
_FINEST_PHOTOS = 4  # cells follow photos no more than so many times finer than most
_CELLS_ACROSS, _SMALLEST_CELL = 3, 0.4  # a narrow face has so many, down to this share of their usual size
_STEP_M = 1e-3  # along the face, to find the size of a pixel on it


class Viewpoint(NamedTuple):
    """A photo that shows a face, with what hides the face in it."""

    placed: Placed
    clearance: Clearance
    thumbnail: Thumbnail


@dataclass(frozen=True)
class Candidate:
    """How one photo shows the cells of its footprint."""

    window: Window
    cells: Cells
    cost: Array
    gsd_mm: Array  # NaN where it does not show the face
    central_gsd_mm: float
    colour: Array
    colour_weight: Array
    crispness: Array
    built: Array  # bool: it shows something there that is worth searching
    camera: Camera
    clearance: Clearance
    softness: float
    group: int  # of the photos that are in register with it


@dataclass(frozen=True)
class _CellPoints:
    """Grids with a point on the face for each cell. They are NaN for a cell that the outline does not touch."""

    world: Array
    tangents: Array  # (rows, columns, 2, 3)
    normals: Array

    @classmethod
    def of(cls, surface: Surface, cells: Cells, on_face: Array) -> "_CellPoints":
        uv, face = cells.centres_uv(on_face), surface.face
        # A cell whose centre is past the edge is judged where it holds some of the face.
        if (outside := ~surface.holds(uv)).any():
            ways = shapely.shortest_line(shapely.points(uv[outside]), surface.outline_uv)
            uv[outside] = shapely.get_coordinates(ways)[1::2]
        grids = []
        for values in (face.to_world(uv), np.stack(face.tangents(uv), axis=1), face.outward(uv)):
            grids.append(np.full((*cells.shape, *values.shape[1:]), np.nan))
            grids[-1][on_face] = values
        return cls(*grids)

    def __getitem__(self, window: Window) -> "_CellPoints":
        return _CellPoints(self.world[window], self.tangents[window], self.normals[window])


@dataclass(frozen=True)
class FaceCells:
    """The cells on which one face's views are rated."""

    surface: Surface
    cells: Cells
    on_face: Array  # bool: the outline touches the cell
    points: _CellPoints


def face_cells(surface: Surface, cameras: Sequence[Camera]) -> FaceCells:
    """Lays cells on a face, to suit the cameras that show it."""
    cells = Cells.over(np.reshape(surface.outline_uv.bounds, (2, 2)), _cell_m(surface, cameras))
    on_face = covered_by(surface.outline_uv, cells) > 0
    return FaceCells(surface, cells, on_face, _CellPoints.of(surface, cells, on_face))


def rate_views(grid: FaceCells, photos: Mapping[int, Viewpoint]) -> dict[int, Candidate]:
    """Rates each of these photos that shows any of the cells."""
    bounds_uv, candidates = np.reshape(grid.surface.outline_uv.bounds, (2, 2)), {}
    for i, (placed, clearance, thumbnail) in photos.items():
        footprint = footprint_bounds(placed.camera, grid.surface.face) if grid.on_face.size > _FEW_CELLS else bounds_uv
        if footprint is not None and (
            candidate := _candidate(*grid.cells.part(footprint), grid.points, placed, clearance, thumbnail)
        ):
            candidates[i] = candidate
    return candidates


def _candidate(
    window: Window, cells: Cells, points: _CellPoints, placed: Placed, clearance: Clearance, thumbnail: Thumbnail
) -> Candidate | None:
    """Rates one photo on the cells of its footprint. Returns None if it shows none of them."""
    camera = placed.camera
    pixels, gsd_mm, cost, inset_px = _rate(points[window], camera, cells.size_m, clearance)
    inside = np.isfinite(cost) & (inset_px > 0)
    if not inside.any():
        return None
    colour = looked_up(thumbnail.colour, camera, pixels)
    level = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
    legible = (level >= BLACK_LEVEL) & (level <= BURNT_LEVEL)
    cost[~legible] *= _ILLEGIBLE_COST
    if placed.source == "tags":
        cost *= _UNMATCHED_COST
    built = inside & legible
    if thumbnail.built is not None:
        built &= looked_up(thumbnail.built * np.uint8(1), camera, pixels) > 0
    gsd_mm = np.where(inside, gsd_mm, np.nan)
    central = np.where(inside, norm(pixels - (camera.lens.cx, camera.lens.cy)), np.inf).argmin()
    # An obstructed view may not tint the others, and each fades out towards its border.
    weight = np.where(inside, np.minimum(inset_px / camera.lens.height, 1) ** 2 * gsd_mm / cost, 0)
    crispness = looked_up(thumbnail.crispness, camera, pixels)
    grids = cost, gsd_mm, float(gsd_mm.flat[central]), colour, weight, crispness, built
    return Candidate(window, cells, *grids, camera, clearance, thumbnail.softness, placed.group)


def _cell_m(surface: Surface, cameras: Sequence[Camera]) -> float:
    """Sizes the cells by the finer photos' pixels, and makes them smaller on a narrow face."""
    points = surface.samples(surface.range_m / 4)
    ranges_m = KDTree(points).query([camera.centre for camera in cameras])[0]
    rough_gsd_m = np.maximum(ranges_m, surface.range_m / 2) / [camera.lens.fx for camera in cameras]
    finest_m = max(np.quantile(rough_gsd_m, 0.25), np.quantile(rough_gsd_m, 0.75) / _FINEST_PHOTOS)
    width_m = 2 * surface.outline_uv.area / surface.outline_uv.length
    usual_m = CELL_PX * finest_m
    return float(
        min(usual_m, _WIDEST_CELL * surface.cells.size_m, max(width_m / _CELLS_ACROSS, _SMALLEST_CELL * usual_m))
    )


def _rate(
    points: _CellPoints, camera: Camera, cell_m: float, clearance: Clearance
) -> tuple[Array, Array, Array, Array]:
    """Returns grids of each cell's pixel, that pixel's size in millimetres, its cost, and its inset."""
    shape = points.world.shape[:2]
    back = camera.centre - points.world
    cosine = np.einsum("ijk,ijk->ij", back, points.normals) / norm(back)
    facing = cosine > STEEPEST_COSINE
    world, tangents = points.world[facing], points.tangents[facing]
    pixels, *moved = camera.project(
        np.vstack([world, *(world + _STEP_M * unit(tangents[:, k]) for k in (0, 1))])
    ).reshape(3, -1, 2)
    (a, c), (b, d) = ((each - pixels).T / _STEP_M for each in moved)
    least_px_per_m = np.abs(np.hypot(a + d, b - c) - np.hypot(a - d, b + c)) / 2  # the smaller singular value
    gsd_m = 1 / np.maximum(least_px_per_m, 1e-6)
    inset_px = np.minimum(camera.inset_px(pixels), clearance.clear_at(pixels))
    # Lenses are softest, and least well known, towards the corners. A cell that is cut or half hidden is a last resort.
    off_centre = norm(pixels - (camera.lens.cx, camera.lens.cy)) / np.hypot(camera.lens.width, camera.lens.height)
    inset_cells = np.nan_to_num(inset_px * gsd_m / cell_m, nan=-1).clip(-1)
    cost = 1000 * gsd_m * (1 + off_centre**2) * (1 + _CUT_COST * np.maximum(_UNCUT_CELLS - inset_cells, 0))
    # At a steep slant, a small error in the face's height moves a crack far.
    cost *= 1 + _SLANT_COST * np.maximum(_FAIR_COSINE - cosine[facing], 0)
    cost[clearance.unconfirmed_at(pixels)] *= _UNCONFIRMED_COST
    cost[inset_px <= 0] *= _OUTSIDE_COST
    cost = np.where(inset_cells > -_UNCUT_CELLS, cost, np.inf)

    def grid(values: Array, elsewhere: float) -> Array:
        whole = np.full((*shape, *values.shape[1:]), elsewhere, np.float32)
        whole[facing] = values
        return whole

    return grid(pixels, np.nan), grid(1000 * gsd_m, np.nan), grid(cost, np.inf), grid(inset_px, -np.inf)
