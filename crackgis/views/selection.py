"""Choosing which photos to search for each spot of a face, and which one paints it in the face's image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crackgis.arrays import Array, grown, norm, remap
from crackgis.geometry.camera import Camera
from crackgis.geometry.cells import Cells, Window, footprint_bounds, seen_from
from crackgis.geometry.face import Face
from crackgis.orientation.placement import Placed
from crackgis.surfaces.outlines import OFF_FACE
from crackgis.surfaces.structure import Surface, cast
from crackgis.views.coverage import COARSEST_SEARCHED_MM

CELL_PX = 64
_OUT_OF_REGISTER_PX = 20
_BLACK_LEVEL, _WHITE_LEVEL = 12, 252  # a cell beyond these shows nothing


@dataclass(frozen=True)
class Look:
    """What a reduced copy tells of a photo."""

    thumbnail: Array  # one pixel for each `CELL_PX`
    built: Array | None  # the structure filter's flags
    softness: float = 1.0  # above 1 where it is plainly more blurred than the others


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


@dataclass(frozen=True)
class ViewPlan:
    surface: Surface
    cells: Cells
    views: dict[int, View]
    gsd_mm: Array  # of each cell's best view; NaN where no photo shows the face
    n_views: Array  # how many photos are searched there
    painter: Array  # the photo that paints each cell, or -1

    @property
    def area_m2(self) -> float:
        return float(np.isfinite(self.gsd_mm).sum() * self.cells.size_m**2)

    @property
    def typical_gsd_mm(self) -> float:
        """The pixel size of the photos that paint most of it."""
        painted = [view.paint.sum() for view in self.views.values()]
        sizes_mm = [view.gsd_mm for view in self.views.values()]
        return float(np.quantile(sizes_mm, 0.5, weights=painted, method="inverted_cdf"))


def surfaces_in_view(surfaces: Sequence[Surface], index: int, camera: Camera) -> list[int]:
    rays = camera.rays(camera.lens.grid(17))
    return [
        i
        for i, each in enumerate(surfaces)
        if index in each.obstructed or (cast([each], camera.centre, rays)[0] == 0).any()
    ]


def plan_views(
    surface: Surface,
    placed: Mapping[int, Placed],
    others: Mapping[int, Sequence[Surface]],
    looks: Mapping[int, Look],
    misregistration_m: float,
) -> ViewPlan | None:
    """Gives each cell its best two views. The rest of the overlap would add work and little else.

    `others` has the photos that may show the surface, each with the surfaces that could hide it. A spot that any
    photo takes for built is searched.
    """
    face, bounds, rough_gsd_m = surface.face, {}, []
    for i in others:
        camera = placed[i].camera
        if (reach := footprint_bounds(camera, face)) is not None:
            bounds[i] = reach
            rough_gsd_m.append(abs(face.to_face(camera.centre[None])[0, 2]) / camera.lens.fx)
    if not bounds or not surface.extent.any():
        return None
    shown_uv = surface.cells.centres_uv(surface.shown)
    limits = np.array([shown_uv.min(axis=0) - surface.cells.size_m, shown_uv.max(axis=0) + surface.cells.size_m])
    finest_m = max(np.quantile(rough_gsd_m, 0.25), np.quantile(rough_gsd_m, 0.75) / 4)
    cells = Cells.over(limits, min(CELL_PX * float(finest_m), 2 * surface.cells.size_m))
    centres_uv = cells.centres_uv()
    shown, on_face = (
        surface.holds(centres_uv, flags).reshape(cells.shape) for flags in (surface.shown, surface.extent)
    )
    if face.radius_m is not None:
        shown &= (np.abs(centres_uv[:, 0] / abs(face.radius_m) - np.pi) <= np.pi).reshape(cells.shape)
    inner = ~surface.cells.look_up(surface.rim & grown(~surface.shown, 4), centres_uv).reshape(cells.shape)
    wanted = grown(shown)  # a cell whose centre is past the edge may still hold some of the face

    best = np.full((2, *cells.shape), -1, np.int32)
    cost = np.full((2, *cells.shape), np.inf, np.float32)
    gsd_mm = np.full((2, *cells.shape), np.nan, np.float32)
    colour_sum = np.zeros((*cells.shape, 4), np.float32)
    built = np.zeros(cells.shape, bool)
    ranked = {}
    for i, reach in bounds.items():
        window, own = cells.part(reach)
        camera, look = placed[i].camera, looks[i]
        pixels, own_gsd_mm, own_cost, inset_px, behind_traffic = _rate(surface, i, camera, own, others[i])
        own_cost = np.where(
            wanted[window], own_cost * look.softness * (200 if placed[i].source == "tags" else 1), np.inf
        )
        colour = _looked_up(look.thumbnail, camera, pixels)
        legible = (colour.max(axis=2) > _BLACK_LEVEL) & (colour.min(axis=2) < _WHITE_LEVEL)
        own_cost[~legible] *= 50
        inside = np.isfinite(own_cost) & (inset_px > 0)
        if not inside.any():
            continue
        own_gsd_mm = np.where(inside, own_gsd_mm, np.nan)
        beats = own_cost < cost[:, *window]
        for table, value in ((best, i), (cost, own_cost), (gsd_mm, own_gsd_mm)):
            first, second = table[0][window], table[1][window]
            second[:] = np.where(beats[0], first, np.where(beats[1], value, second))
            first[:] = np.where(beats[0], value, first)
        # Neither an obstructed view nor the sky past an edge may tint the others.
        feather = np.where(inside & inner[window], (inset_px / camera.lens.height) ** 2 * own_gsd_mm / own_cost, 0)
        colour_sum[window] += feather[..., None] * np.dstack([colour, np.ones(own.shape)])
        if look.built is not None:
            legible &= _looked_up(look.built * np.uint8(1), camera, pixels) > 0
        built[window] |= inside & legible & ~behind_traffic
        central = np.where(inside, norm(pixels - (camera.lens.cx, camera.lens.cy)), np.inf).argmin()
        ranked[i] = window, own, own_cost, own_gsd_mm, colour, float(own_gsd_mm.flat[central])
    seen = np.isfinite(gsd_mm[0])
    if not (seen & on_face).any():
        return None

    group = np.full(max(placed) + 2, -2)
    group[list(placed)] = [each.group for each in placed.values()]
    searched = seen & (on_face | (grown(on_face) & ~shown)) & built & (gsd_mm[0] <= COARSEST_SEARCHED_MM)
    twice = searched & (group[best[0]] == group[best[1]]) & (gsd_mm[1] < 2 * gsd_mm[0]) & (cost[1] < 20 * cost[0])
    twice &= ~surface.cells.look_up(surface.uneven & ~surface.rim, centres_uv).reshape(cells.shape)
    twice &= 1000 * misregistration_m < _OUT_OF_REGISTER_PX * gsd_mm[0]

    target = colour_sum[..., :3] / np.maximum(colour_sum[..., 3:], 1e-12)
    views = {}
    for i, (window, own, own_cost, own_gsd_mm, colour, central_mm) in ranked.items():
        paint = best[0][window] == i
        search = (paint & searched[window]) | ((best[1][window] == i) & twice[window])
        clear = (inner[window] & ((own_cost < 20 * own_gsd_mm) | (paint & np.isfinite(own_gsd_mm))))[..., None]
        aim, shows = (cv2.GaussianBlur(c * clear, (0, 0), 2) + 1e-6 for c in (target[window], colour))
        gain = np.clip(aim / shows, 0.4, 2.5).astype(np.float32)
        views[i] = View(placed[i].camera, window, own, own_cost, own_gsd_mm, search, paint, gain, central_mm)
    # On a rim a crack counts only if it is seen twice.
    n_views = np.where(twice, 2, searched & ~surface.cells.look_up(surface.rim, centres_uv).reshape(cells.shape))
    return ViewPlan(surface, cells, views, np.where(shown, gsd_mm[0], np.nan), n_views, best[0])


def _rate(
    surface: Surface, index: int, camera: Camera, cells: Cells, others: Sequence[Surface]
) -> tuple[Array, Array, Array, Array, Array]:
    """Grids of each cell's pixel, its size in millimetres, its cost, its inset, and whether traffic hides it."""
    uv = cells.centres_uv()
    pixels, inset_px, _ = seen_from(camera, surface.face, uv)
    gsd_m = _pixel_size_m(camera, surface.face, uv, pixels)
    behind_traffic = np.zeros(len(uv), bool)
    for other in others:
        rays = surface.face.to_world(uv) - camera.centre
        hidden = cast([other], camera.centre, rays)[2] < (1 - OFF_FACE) * norm(rays)
        if other.is_traffic:  # which may still be drawn, where no photo sees past it
            behind_traffic |= grown(hidden.reshape(cells.shape)).ravel()
        else:
            inset_px[hidden] = -np.inf
    # Lenses are softest, and least well known, towards the corners. A cell cut by the edge is a last resort.
    off_centre = norm(pixels - (camera.lens.cx, camera.lens.cy)) / np.hypot(camera.lens.width, camera.lens.height)
    inset_cells = np.nan_to_num(inset_px * gsd_m / cells.size_m, nan=-1).clip(-1)
    cost = 1000 * gsd_m * (1 + off_centre**2) * (1 + 100 * np.maximum(0.8 - inset_cells, 0))
    if index in surface.obstructed:
        grid, flags = surface.obstructed[index]
        cost[grid.look_up(flags, uv)] *= 50
    cost[behind_traffic] *= 50
    cost = np.where(inset_cells > -0.8, cost, np.inf)
    gsd_mm, cost, inset_px = (grid.reshape(cells.shape).astype(np.float32) for grid in (1000 * gsd_m, cost, inset_px))
    return pixels.reshape(*cells.shape, 2), gsd_mm, cost, inset_px, behind_traffic.reshape(cells.shape)


def _pixel_size_m(camera: Camera, face: Face, uv: Array, pixels: Array) -> Array:
    """The longer side of each pixel on the face."""
    step_m, world, normals = 1e-3, face.to_world(uv), face.normals(uv)
    along = np.cross(face.axes[1], normals), face.axes[1]
    (a, c), (b, d) = ((camera.project(world + step_m * axis) - pixels).T / step_m for axis in along)
    least_px_per_m = np.abs(np.hypot(a + d, b - c) - np.hypot(a - d, b + c)) / 2  # the smaller singular value
    return 1 / np.maximum(least_px_per_m, 1e-6)


def _looked_up(thumbnail: Array, camera: Camera, pixels: Array) -> Array:
    where = (np.nan_to_num(pixels) + 0.5) * thumbnail.shape[1] / camera.lens.width - 0.5
    return remap(thumbnail, where).astype(np.float32)
