"""The images of a flight's faces: each photo's patches, seams moved off the cracks, and the files."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyproj
from rasterio.windows import Window

from crackgis.errors import InputError
from crackgis.files import require_room
from crackgis.geometry.arrays import Array
from crackgis.geometry.frames import LocalFrame
from crackgis.inputs.orthomosaic import MAX_PIXELS, Orthomosaic
from crackgis.inputs.pixels import decode
from crackgis.orthophoto.cog import CompressedTile, compress_tile, write_cog
from crackgis.orthophoto.images import (
    ThumbnailPart,
    fitted_transform,
    image_path,
    reduced,
    thumbnail,
    thumbnail_reduction,
)
from crackgis.orthophoto.mosaic import TILE_PX, MosaicGrid, Patch, mosaic_grid, warp
from crackgis.orthophoto.seams import repaintings
from crackgis.pipeline.cache import RunCache
from crackgis.pipeline.job import Job
from crackgis.pipeline.tasks import shared, task
from crackgis.records.observation import MeasuredCrack
from crackgis.records.photo import Photo
from crackgis.records.survey import Picture
from crackgis.surfaces.surface import OFF_FACE, Surface
from crackgis.views.selection import View, ViewPlan

TileKey = tuple[int, int]

_USUAL_COARSENING = 2  # an image's pixel, in the photos' pixels
_MOST_ENLARGED = 4  # times that an image may be finer than the finest photo
_BYTES_A_PIXEL = 1  # of a grainy image with its overviews, and of its tiles until they are joined
_HALF_SIZE_FROM = 1.7  # times a photo's pixel: an image this coarse can be painted from a decode at half size


@dataclass(frozen=True)
class Layer:
    """One photo's patches of the images, which wait in the cache until the images are drawn."""

    step: str  # their name in the cache
    tiles: dict[int, set[TileKey]]  # that they touch, by the face's number
    on_top: bool = False  # they were painted again, to move a seam off a crack


@dataclass(frozen=True)
class Canvas:
    """A face's image before it is drawn."""

    plan: ViewPlan
    grid: MosaicGrid
    path: Path | None  # None where only the thumbnail is drawn
    backdrop: Picture | None

    @property
    def image(self) -> Picture | None:
        """Returns the face's own image, or else the one that was supplied."""
        if self.path is None:
            return self.backdrop
        return Picture(self.path, fitted_transform(self.grid.width, self.grid.height, self.grid.to_uv))


def canvases(
    job: Job, plans: Sequence[ViewPlan], frame: LocalFrame, crs: pyproj.CRS, backdrop: Orthomosaic | None
) -> list[Canvas]:
    """Plans each face's image. A supplied orthomosaic is the backdrop of the largest deck."""
    deck = next((n for n, plan in enumerate(plans) if plan.surface.face.drawn_in_plan), None)
    if backdrop is not None and deck is None:
        raise InputError(
            f"{backdrop.path}: a map cannot be the backdrop of a {plans[0].surface.face.kind}. Leave it out."
        )
    result = []
    for n, plan in enumerate(plans):
        grid_at = partial(mosaic_grid, plan.surface.face, frame, crs, plan.cells, plan.painter >= 0)
        grid, theirs = grid_at((job.options.ortho_gsd or _USUAL_COARSENING * plan.typical_gsd_mm) / 1000), None
        if backdrop is not None and n == deck:
            own = MosaicGrid(
                grid.face, frame, backdrop.place.crs, backdrop.place.transform, backdrop.width, backdrop.height, 0
            )
            theirs = Picture(backdrop.path, fitted_transform(own.width, own.height, own.to_uv))
        if job.options.no_ortho or theirs:
            result.append(
                Canvas(plan, grid_at(grid.gsd_m * thumbnail_reduction(grid.width, grid.height)), None, theirs)
            )
            continue
        finest_mm = min(view.gsd_mm for view in plan.views.values())
        if 1000 * _MOST_ENLARGED * grid.gsd_m < finest_mm or grid.width * grid.height > MAX_PIXELS:
            raise InputError(
                f"An orthomosaic at {1000 * grid.gsd_m:g} mm per pixel would be {grid.width:,} x {grid.height:,} "
                f"pixels, from photos at {finest_mm:.2f} mm. Give a larger --ortho-gsd (in millimetres), or --no-ortho."
            )
        require_room(job.drafts, _BYTES_A_PIXEL * plan.area_m2 / grid.gsd_m**2)  # before the search, which takes long
        result.append(Canvas(plan, grid, image_path(job.output, n), None))
    return result


def shelve_patches(cache: RunCache, step: str, patches: Mapping[int, list[Patch]], on_top: bool = False) -> Layer:
    """Moves a photo's patches into the cache, and returns where to find them."""
    if painted := {n: own for n, own in patches.items() if own}:
        cache.save(step, painted)
    return Layer(step, {n: {patch.tile for patch in own} for n, own in painted.items()}, on_top)


def move_seams(job: Job, all_canvases: Sequence[Canvas], cracks: Sequence[MeasuredCrack]) -> dict[int, Layer]:
    """Paints again where a seam would cross a crack, and returns the new layer of each photo that does so."""
    again: dict[int, dict[int, View]] = defaultdict(dict)
    worst_first = sorted(cracks, key=lambda crack: -np.nan_to_num(crack.width_max_mm))
    for n, canvas in enumerate(all_canvases):
        on_face = (_on_face(crack, canvas.plan) for crack in worst_first if n in crack.faces and canvas.path)
        for i, view in repaintings(canvas.plan, on_face).items():
            again[i][n] = view
    photos = list(job.inputs.photos.values())
    faces = shared([(canvas.grid, canvas.plan.surface) for canvas in all_canvases])
    tasks = {f"over{i}": task(_repaint, photos[i], own, faces, reads=[photos[i].path]) for i, own in again.items()}
    layers = job.workers.compute_named(
        "Moving seams off cracks", tasks, partial(shelve_patches, job.cache, on_top=True)
    )
    return dict(zip(again, layers.values(), strict=True))


def draw(
    job: Job, all_canvases: Sequence[Canvas], *layers_by_photo: Mapping[int, Layer]
) -> list[tuple[Picture | None, Picture]]:
    """Writes the images' drafts, and returns each face's image and thumbnail."""
    in_order = [each[i] for i in range(len(job.inputs.photos)) for each in layers_by_photo if i in each]
    steps: list[dict[TileKey, list[str]]] = [defaultdict(list) for _ in all_canvases]
    for layer in sorted(in_order, key=lambda layer: layer.on_top):
        for n, keys in layer.tiles.items():
            for key in keys:
                steps[n][key].append(layer.step)
    tasks = []
    for n, canvas in enumerate(all_canvases):
        draft = canvas.path and job.drafts / canvas.path.name
        tiles = [task(_draw_tile, canvas.grid, n, key, own, job.cache, draft) for key, own in sorted(steps[n].items())]
        tasks.append(task(_join_tiles, canvas.grid, draft, *tiles))
    thumbnails = job.workers.here.compute("Drawing the images", tasks)
    return [(canvas.image, small) for canvas, small in zip(all_canvases, thumbnails, strict=True)]


def _repaint(
    photo: Photo, views: Mapping[int, View], faces: Sequence[tuple[MosaicGrid, Surface]]
) -> dict[int, list[Patch]]:
    """Returns a photo's patches for the parts that it has taken over from others."""
    coarse = all(1000 * faces[n][0].gsd_m > _HALF_SIZE_FROM * view.gsd_mm for n, view in views.items())
    rows = max(view.rows_px(faces[n][0].face, view.paint) for n, view in views.items())
    rgb = decode(photo, 2 if coarse else 1, rows)
    return {n: warp(rgb, view, *faces[n]) for n, view in views.items()}


def _on_face(crack: MeasuredCrack, plan: ViewPlan) -> Array:
    """Returns, in a face's coordinates, some of the points of a crack that lie on it."""
    local = plan.surface.face.to_face(np.concatenate(crack.lines)[::4])
    return local[np.abs(local[:, 2]) < OFF_FACE, :2]


def _draw_tile(
    grid: MosaicGrid, face: int, key: TileKey, steps: Sequence[str], cache: RunCache, draft: Path | None
) -> tuple[CompressedTile | None, ThumbnailPart]:
    """Paints one tile from the patches of these steps, the last on top. It is compressed if the face has an image."""
    rgb, covered = np.zeros((TILE_PX, TILE_PX, 3), np.uint8), np.zeros((TILE_PX, TILE_PX), np.uint8)
    for step in steps:
        for patch in cache.load(step)[face]:
            if patch.tile == key:
                patch.paint(rgb, covered)
    window = Window(key[1] * TILE_PX, key[0] * TILE_PX, TILE_PX, TILE_PX).crop(grid.height, grid.width)
    rgb, covered = (each[: window.height, : window.width] for each in (rgb, covered))
    part = reduced(rgb, window, thumbnail_reduction(grid.width, grid.height))
    return compress_tile(draft, grid, window, rgb, 255 * covered) if draft else None, part


def _join_tiles(grid: MosaicGrid, draft: Path | None, *tiles: tuple[CompressedTile | None, ThumbnailPart]) -> Picture:
    """Writes one face's image, if it has one of its own, and returns its thumbnail."""
    if draft:
        write_cog(draft, grid, [compressed for compressed, _ in tiles if compressed])
    return thumbnail((part for _, part in tiles), grid.width, grid.height, grid.to_uv)
