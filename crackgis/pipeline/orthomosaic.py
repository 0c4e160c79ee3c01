"""The graph of an orthomosaic.

orthomosaic - windows - segment, trace, measure, lift - fuse
                        (one task a window)
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from rasterio.windows import Window

from crackgis.errors import UnusableFile
from crackgis.geometry.arrays import Array
from crackgis.geometry.grids import Pyramid
from crackgis.inputs.orthomosaic import Orthomosaic, read_window, retiled
from crackgis.measurement.dropping.reasons import DropList
from crackgis.measurement.observation import flat_lift
from crackgis.orthophoto.images import ThumbnailPart, fitted_transform, reduced, thumbnail, thumbnail_reduction
from crackgis.pipeline.dropped import account_for, listing_wanted
from crackgis.pipeline.flat_pictures import Searched, search_flat
from crackgis.pipeline.job import Job
from crackgis.pipeline.options import Options
from crackgis.pipeline.search import conclude
from crackgis.pipeline.tasks import task
from crackgis.records.survey import MappedFace, PhotoRow, Picture, Survey
from crackgis.segmentation.tiling import BLOCK_PX, HALO_PX, TILE_BLOCKS, block_shape
from crackgis.views.coverage import coverage_polygons

# Each window is searched one block beyond its edge, so that a crack's two parts overlap: three whole tiles.
WINDOW_PX = (3 * TILE_BLOCKS - 2) * BLOCK_PX
_MARGIN_PX = BLOCK_PX * (1 + -(-HALO_PX // BLOCK_PX))
SHOWS_NOTHING = "shows nothing: every pixel is transparent, black or white. Export it again."


@dataclass(frozen=True)
class _Searched(Searched):
    """What one window gave."""

    thumbnail_part: ThumbnailPart


def map_orthomosaic(job: Job, ortho: Orthomosaic) -> Survey:
    """Maps an orthomosaic, which is taken as one flat face."""
    place = ortho.place
    crs = job.options.crs or place.crs
    place.frame.check_output(crs)
    searched = _search_windows(job, ortho, _readable_by_window(job, ortho))
    drops = DropList(listing_wanted(job.options), [trace for _, each in searched for trace in each.dropped])
    fusing = task(conclude, [seen for _, each in searched for seen in each.observations], drops)
    covering = task(coverage_polygons, *_block_grids(ortho, searched), partial(_block_to_uv, ortho))
    (cracks, dropped), coverage = job.workers.compute("Measuring", [fusing, covering])
    account_for(dropped, place.frame, job.options)

    size = ortho.width, ortho.height
    image = Picture(ortho.path, fitted_transform(*size, place.to_uv))
    small = thumbnail((result.thumbnail_part for _, result in searched), *size, place.to_uv)
    return Survey(
        frame=place.frame,
        crs=crs,
        faces=[MappedFace(place.face, coverage, image, small)],
        cracks=cracks,
        photos=[PhotoRow(name, reason) for name, reason in job.inputs.skipped.items()],
        date=job.options.date,
        height_datum=None,
        scale_source=place.scale_source,
        scale_sigma=place.scale_sigma,
        warnings=list(place.notes),
    )


def _readable_by_window(job: Job, ortho: Orthomosaic) -> Orthomosaic:
    """Returns the orthomosaic, or a tiled copy if each window would otherwise decode the whole of it."""
    if ortho.reads_by_window:
        return ortho
    folder = job.cache.folder if job.workers.here is job.workers else job.drafts  # where the workers see it
    return job.workers.here.compute("Tiling the orthomosaic", [task(retiled, ortho, folder / "tiled.tiff")])[0]


def _search_windows(job: Job, ortho: Orthomosaic, readable: Orthomosaic) -> list[tuple[Window, _Searched]]:
    """Searches each window, unless an earlier run has, and returns those that show anything."""
    windows = [
        Window(left, top, WINDOW_PX, WINDOW_PX).crop(ortho.height, ortho.width)
        for top in range(0, ortho.height, WINDOW_PX)
        for left in range(0, ortho.width, WINDOW_PX)
    ]
    settings = job.options, listing_wanted(job.options)
    steps = {
        f"window{i}": task(_search_window, ortho.path.name, readable, window, *settings, reads=[readable.path])
        for i, window in enumerate(windows)
    }
    results = job.resume("Finding cracks", steps).values()
    return [(window, result) for window, result in zip(windows, results, strict=True) if result]


def _block_grids(ortho: Orthomosaic, searched: list[tuple[Window, _Searched]]) -> tuple[Array, Array, Array]:
    """Returns each block's pixel size, the narrowest crack that it could show, and whether it was searched."""
    gsd_mm = np.full(block_shape(ortho.height, ortho.width), np.nan, np.float32)
    flags, min_width_mm = np.zeros(gsd_mm.shape, bool), gsd_mm.copy()
    for window, result in searched:
        top, left, (rows, columns) = window.row_off // BLOCK_PX, window.col_off // BLOCK_PX, result.shown_blocks.shape
        own = np.s_[top : top + rows, left : left + columns]
        gsd_mm[own][result.shown_blocks], flags[own] = result.gsd_mm, result.searched_blocks
        min_width_mm[own] = result.gsd_mm * result.min_width_px
    if np.isnan(gsd_mm).all():
        raise UnusableFile(ortho.path, SHOWS_NOTHING)
    return gsd_mm, min_width_mm, flags


def _block_to_uv(ortho: Orthomosaic, corner_xy: Array) -> Array:
    return ortho.place.to_uv(np.minimum(corner_xy * BLOCK_PX, (ortho.width, ortho.height)))


def _search_window(name: str, ortho: Orthomosaic, core: Window, options: Options, listing: bool) -> _Searched | None:
    """Reads a window with its margin, and searches it. Returns None if the file holds nothing there."""
    left, top = max(core.col_off - _MARGIN_PX, 0), max(core.row_off - _MARGIN_PX, 0)
    right, bottom = core.col_off + core.width + _MARGIN_PX, core.row_off + core.height + _MARGIN_PX
    pixels = read_window(ortho, Window(left, top, right - left, bottom - top).crop(ortho.height, ortho.width))
    if pixels is None:
        return None
    rgb, missing = pixels
    x, y = core.col_off - left, core.row_off - top
    picture, reduction = Pyramid(rgb), thumbnail_reduction(ortho.width, ortho.height)
    step = 2 ** (min(reduction, BLOCK_PX, core.width, core.height).bit_length() - 1)
    small = picture[step][y // step : (y + core.height) // step, x // step : (x + core.width) // step]
    part = reduced(small, core, reduction)
    core_rows, core_columns = block_shape(core.height, core.width)
    own = np.s_[y // BLOCK_PX : y // BLOCK_PX + core_rows, x // BLOCK_PX : x // BLOCK_PX + core_columns]
    gsd_mm = ortho.gsd_mm(core.col_off + core.width / 2, core.row_off + core.height / 2)
    lift = flat_lift(lambda points: ortho.place.face.to_world(ortho.place.to_uv(points + (left + 0.5, top + 0.5))))
    found = search_flat(name, picture, missing, gsd_mm, ortho.place.scale_sigma or 0, lift, options, listing, own)
    return _Searched(**vars(found), thumbnail_part=part)
