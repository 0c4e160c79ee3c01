"""Choosing which photos to search for each spot of a face, and which one paints it in the face's image."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.geometry.camera import Camera
from crackgis.geometry.cells import Cells, Window
from crackgis.geometry.face import Face
from crackgis.geometry.grids import grown
from crackgis.surfaces.surface import Surface
from crackgis.views.coverage import COARSEST_SEARCHED_MM
from crackgis.views.detail import CELL_PX
from crackgis.views.occlusion import Clearance
from crackgis.views.rating import Candidate, FaceCells
from crackgis.views.thumbnails import softness_beside

_LEAST_SEEN = 0.3  # of a face; less would give an image that nobody could recognise
_LAST_RESORT = 20  # a view that costs so many times more is not searched as a second, and sets no colours
_COMPARABLE = 2  # a view within so many times the finest pixel size is one that others are compared with

_COARSEST_SECOND_VIEW = 2  # times the first one's pixel size
_OUT_OF_REGISTER_PX = 20  # two views that may be farther apart would give each crack twice
_GAIN_RANGE, _GAIN_SIGMA_CELLS = (0.4, 2.5), 2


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

    @property
    def searched_px(self) -> float:
        """Returns about how many of the photo's pixels are searched."""
        return np.count_nonzero(self.search) * (1000 * self.cells.size_m / self.gsd_mm) ** 2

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


def plan_views(grid: FaceCells, misregistration_m: float, *rated: Mapping[int, Candidate]) -> ViewPlan | None:
    """Gives each cell its best two views. The rest of the overlap would add work and little else.

    `rated` has the photos that show the face, in batches. A spot that any photo takes for built is searched.
    """
    cells, on_face = grid.cells, grid.on_face
    inner = ~grown(~on_face) if (~grown(~on_face)).any() else on_face
    candidates = _with_softness({i: own for batch in rated for i, own in batch.items()}, cells.shape)
    best, cost, gsd_mm = _best_two(candidates, cells.shape)
    seen = np.isfinite(gsd_mm[0])
    if not candidates or seen.sum() < _LEAST_SEEN * on_face.sum():
        return None

    built = np.zeros(cells.shape, bool)
    for each in candidates.values():
        built[each.window] |= each.built
    searched = seen & built & (gsd_mm[0] <= COARSEST_SEARCHED_MM)
    group = np.full(max(candidates) + 2, -2)
    group[list(candidates)] = [each.group for each in candidates.values()]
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
        views[i] = View(own.camera, window, own.cells, *grids, own.central_gsd_mm, own.clearance, own.softness)
    return ViewPlan(grid.surface, cells, on_face, views, gsd_mm[0], np.where(twice, 2, searched), best[0])


def _with_softness(candidates: Mapping[int, Candidate], shape: tuple[int, int]) -> dict[int, Candidate]:
    """Raises the cost of a view wherever it is plainly more blurred than another with pixels as fine."""
    finest_mm, crispest = np.full(shape, np.inf, np.float32), np.zeros((*shape, 2), np.float32)
    for own in candidates.values():
        np.fmin(finest_mm[own.window], own.gsd_mm, out=finest_mm[own.window])
    for own in candidates.values():
        comparable = own.gsd_mm < _COMPARABLE * finest_mm[own.window]
        np.maximum(crispest[own.window], own.crispness * comparable[..., None], out=crispest[own.window])
    return {
        i: replace(own, cost=own.cost * softness_beside(own.crispness, crispest[own.window]).clip(own.softness))
        for i, own in candidates.items()
    }


def _best_two(candidates: Mapping[int, Candidate], shape: tuple[int, int]) -> tuple[Array, Array, Array]:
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


def _mean_colour(candidates: Mapping[int, Candidate], inner: Array) -> Array:
    """Returns the colour that the photos agree on. The face's rim is left out, since it may show the sky beyond."""
    sums = np.zeros((*inner.shape, 4), np.float32)
    for own in candidates.values():
        weight = own.colour_weight * inner[own.window]
        sums[own.window] += weight[..., None] * np.dstack([own.colour, np.ones(own.cells.shape)])
    return sums[..., :3] / np.maximum(sums[..., 3:], 1e-12)


def _gain(own: Candidate, paint: Array, inner: Array, mean_colour: Array) -> Array:
    """Returns the smooth factors that bring a photo's colours to the mean."""
    clear = (inner & ((own.cost < _LAST_RESORT * own.gsd_mm) | (paint & np.isfinite(own.gsd_mm))))[..., None]
    aim, shown = (
        cv2.GaussianBlur(each * clear, (0, 0), _GAIN_SIGMA_CELLS) + 1e-6 for each in (mean_colour, own.colour)
    )
    return np.clip(aim / shown, *_GAIN_RANGE).astype(np.float32)
