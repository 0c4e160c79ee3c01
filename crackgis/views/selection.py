"""Choosing which photos to search for each spot of a face, and which one paints it in the face's image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
import shapely
from scipy.spatial import KDTree

from crackgis.geometry.arrays import Array, norm, unit
from crackgis.geometry.camera import Camera
from crackgis.geometry.cells import STEEPEST_COSINE, Cells, Window, footprint_bounds
from crackgis.geometry.face import Face
from crackgis.geometry.grids import grown
from crackgis.orientation.exterior import Placed
from crackgis.surfaces.surface import Surface, covered_by
from crackgis.views.coverage import COARSEST_SEARCHED_MM
from crackgis.views.detail import CELL_PX
from crackgis.views.detectability import BLACK_LEVEL, BURNT_LEVEL
from crackgis.views.occlusion import Clearance
from crackgis.views.thumbnails import Thumbnail, looked_up, softness_beside

_LEAST_SEEN = 0.3  # of a face; less would give an image that nobody could recognise
_FEW_CELLS = 1500  # a face of fewer is rated whole

# A view's cost is its pixel size in millimetres, times these.
_OUTSIDE_COST = 1000  # the cell's centre is hidden, or out of the picture
_UNMATCHED_COST = 200  # the photo is placed by its tags alone
_CUT_COST, _UNCUT_CELLS = 100, 0.8  # for each cell by which it is nearer than this to the end of what is shown
_ILLEGIBLE_COST = 50  # the cell is black or burnt out
_UNCONFIRMED_COST = 50  # the photo's own depth does not show the face there
_SLANT_COST, _FAIR_COSINE = 10, 0.6  # for each unit by which the slant's cosine is less than this
_LAST_RESORT = 20  # a view that costs so many times more is not searched as a second, and sets no colours
_COMPARABLE = 2  # a view within so many times the finest pixel size is one that others are compared with

_COARSEST_SECOND_VIEW = 2  # times the first one's pixel size
_OUT_OF_REGISTER_PX = 20  # two views that may be farther apart would give each crack twice
_GAIN_RANGE, _GAIN_SIGMA_CELLS = (0.4, 2.5), 2

_WIDEST_CELL = 4  # times the surface's own cells
_FINEST_PHOTOS = 4  # cells follow photos no more than so many times finer than most
_CELLS_ACROSS, _SMALLEST_CELL = 3, 0.4  # a narrow face has so many, down to this share of their usual size
_STEP_M = 1e-3  # along the face, to find the size of a pixel on it


@dataclass(frozen=True)
class View:
    """One photo's share of the work on one face, on the cells of its footprint."""

    camera: Camera
    window: Window  # into the face's cells
    cells: Cells
    cost: Array  # lower is better; infinite where it does not show the face
    cell_gsd_mm: Array  # NaN there
    search: Array  # bool
    paint: Array  # bool
    gain: Array  # (rows, columns, 3): evens out exposure and vignetting in the image
    gsd_mm: float  # nearest the picture's centre
    clearance: Clearance
    softness: float

    def at(self, grid: Array, row: Array, column: Array) -> Array:
        """Looks up one of its grids at the face's own cells. It is infinite outside the footprint."""
        row, column = row - self.window[0].start, column - self.window[1].start
        inside = (row >= 0) & (column >= 0) & (row < grid.shape[0]) & (column < grid.shape[1])
        return np.where(inside, grid[row * inside, column * inside], np.inf)

    def rows_px(self, face: Face, flags: Array) -> int:
        """Returns how many of the photo's rows must be decoded for the flagged cells."""
        return self.camera.rows_to(face.to_world(self.cells.centres_uv(grown(flags))), 2 * CELL_PX)


@dataclass(frozen=True)
class ViewPlan:
    """The views of one face, with grids on its cells."""

    surface: Surface
    cells: Cells
    on_face: Array  # bool: the outline touches the cell
    views: dict[int, View]
    gsd_mm: Array  # of each cell's best view; NaN where no photo shows the face
    n_views: Array  # how many photos are searched there
    painter: Array  # the photo that paints each cell, or -1

    def photos_over(self, row: Array, column: Array) -> list[int]:
        """Lists the photos whose footprints reach the box round these cells."""
        if not len(row):
            return []
        spans = self._spans
        reach = (spans[..., 0] <= (row.max(), column.max())) & (spans[..., 1] > (row.min(), column.min()))
        return self._photos[reach.all(axis=1)].tolist()

    @cached_property
    def _photos(self) -> Array:
        return np.array(list(self.views))

    @cached_property
    def _spans(self) -> Array:
        return np.array([[(side.start, side.stop) for side in view.window] for view in self.views.values()])

    @property
    def area_m2(self) -> float:
        return self.surface.outline_uv.area

    @property
    def typical_gsd_mm(self) -> float:
        """Returns the pixel size of the photos that paint most of it."""
        painted = [view.paint.sum() for view in self.views.values()]
        sizes_mm = [view.gsd_mm for view in self.views.values()]
        return float(np.quantile(sizes_mm, 0.5, weights=painted, method="inverted_cdf"))


@dataclass(frozen=True)
class _Candidate:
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


def plan_views(
    surface: Surface,
    placed: Mapping[int, Placed],
    clearances: Mapping[int, Clearance],
    thumbnails: Mapping[int, Thumbnail],
    misregistration_m: float,
) -> ViewPlan | None:
    """Gives each cell its best two views. The rest of the overlap would add work and little else.

    `clearances` has the photos that show the surface. A spot that any photo takes for built is searched.
    """
    if not clearances:
        return None
    bounds_uv = np.reshape(surface.outline_uv.bounds, (2, 2))
    cells = Cells.over(bounds_uv, _cell_m(surface, [placed[i].camera for i in clearances]))
    on_face = covered_by(surface.outline_uv, cells) > 0
    points = _CellPoints.of(surface, cells, on_face)
    inner = ~grown(~on_face) if (~grown(~on_face)).any() else on_face
    candidates = {}
    for i, clearance in clearances.items():
        footprint = footprint_bounds(placed[i].camera, surface.face) if on_face.size > _FEW_CELLS else bounds_uv
        if footprint is not None and (
            candidate := _candidate(*cells.part(footprint), points, placed[i], clearance, thumbnails[i])
        ):
            candidates[i] = candidate
    candidates = _with_softness(candidates, thumbnails, cells.shape)
    best, cost, gsd_mm = _best_two(candidates, cells.shape)
    seen = np.isfinite(gsd_mm[0])
    if seen.sum() < _LEAST_SEEN * on_face.sum():
        return None

    built = np.zeros(cells.shape, bool)
    for each in candidates.values():
        built[each.window] |= each.built
    searched = seen & built & (gsd_mm[0] <= COARSEST_SEARCHED_MM)
    group = np.full(max(placed) + 2, -2)
    group[list(placed)] = [each.group for each in placed.values()]
    twice = searched & (group[best[0]] == group[best[1]]) & (cost[1] < _LAST_RESORT * cost[0])
    twice &= gsd_mm[1] < _COARSEST_SECOND_VIEW * gsd_mm[0]
    twice &= 1000 * misregistration_m < _OUT_OF_REGISTER_PX * gsd_mm[0]

    colour, views = _mean_colour(candidates, inner), {}
    for i, own in candidates.items():
        window = own.window
        paint = best[0][window] == i
        search = (paint & searched[window]) | ((best[1][window] == i) & twice[window])
        gain = _gain(own, paint, inner[window], colour[window])
        grids = own.cost, own.gsd_mm, search, paint, gain
        views[i] = View(
            placed[i].camera, window, own.cells, *grids, own.central_gsd_mm, clearances[i], thumbnails[i].softness
        )
    return ViewPlan(surface, cells, on_face, views, gsd_mm[0], np.where(twice, 2, searched), best[0])


def _candidate(
    window: Window, cells: Cells, points: "_CellPoints", placed: Placed, clearance: Clearance, thumbnail: Thumbnail
) -> _Candidate | None:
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
    return _Candidate(window, cells, cost, gsd_mm, float(gsd_mm.flat[central]), colour, weight, crispness, built)


def _with_softness(
    candidates: Mapping[int, _Candidate], thumbnails: Mapping[int, Thumbnail], shape: tuple[int, int]
) -> dict[int, _Candidate]:
    """Raises the cost of a view wherever it is plainly more blurred than another with pixels as fine."""
    finest_mm, crispest = np.full(shape, np.inf, np.float32), np.zeros((*shape, 2), np.float32)
    for own in candidates.values():
        np.fmin(finest_mm[own.window], own.gsd_mm, out=finest_mm[own.window])
    for own in candidates.values():
        comparable = own.gsd_mm < _COMPARABLE * finest_mm[own.window]
        np.maximum(crispest[own.window], own.crispness * comparable[..., None], out=crispest[own.window])
    return {
        i: replace(
            own, cost=own.cost * softness_beside(own.crispness, crispest[own.window]).clip(thumbnails[i].softness)
        )
        for i, own in candidates.items()
    }


def _best_two(candidates: Mapping[int, _Candidate], shape: tuple[int, int]) -> tuple[Array, Array, Array]:
    """Returns (2, rows, columns) grids of the cheapest two photos of each cell, their costs and their pixel sizes."""
    best = np.full((2, *shape), -1, np.int32)
    cost, gsd_mm = np.full((2, *shape), np.inf, np.float32), np.full((2, *shape), np.nan, np.float32)
    for i, own in candidates.items():
        beats = own.cost < cost[:, *own.window]
        for table, value in ((best, i), (cost, own.cost), (gsd_mm, own.gsd_mm)):
            first, second = table[0][own.window], table[1][own.window]
            second[:] = np.where(beats[0], first, np.where(beats[1], value, second))
            first[:] = np.where(beats[0], value, first)
    return best, cost, gsd_mm


def _mean_colour(candidates: Mapping[int, _Candidate], inner: Array) -> Array:
    """Returns the colour that the photos agree on. The face's rim is left out, since it may show the sky beyond."""
    sums = np.zeros((*inner.shape, 4), np.float32)
    for own in candidates.values():
        weight = own.colour_weight * inner[own.window]
        sums[own.window] += weight[..., None] * np.dstack([own.colour, np.ones(own.cells.shape)])
    return sums[..., :3] / np.maximum(sums[..., 3:], 1e-12)


def _gain(own: _Candidate, paint: Array, inner: Array, mean_colour: Array) -> Array:
    """Returns the smooth factors that bring a photo's colours to the mean."""
    clear = (inner & ((own.cost < _LAST_RESORT * own.gsd_mm) | (paint & np.isfinite(own.gsd_mm))))[..., None]
    aim, shown = (
        cv2.GaussianBlur(each * clear, (0, 0), _GAIN_SIGMA_CELLS) + 1e-6 for each in (mean_colour, own.colour)
    )
    return np.clip(aim / shown, *_GAIN_RANGE).astype(np.float32)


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
