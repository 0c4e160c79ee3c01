"""The graph for a flight: after orientation, one task a photo, then the cracks and the mosaic."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np
from rasterio.windows import Window

from crackgis.arrays import Array
from crackgis.engine.job import Job
from crackgis.engine.orientation import Orientation, orient
from crackgis.engine.search import conclude, search
from crackgis.engine.tasks import task
from crackgis.errors import InputError
from crackgis.geometry.camera import gimbal_from_rotation
from crackgis.geometry.coverage import coverage_polygons
from crackgis.geometry.face import Face
from crackgis.geometry.mosaic import TILE_PX, MosaicGrid, Patch, mosaic_grid, warp
from crackgis.geometry.placement import Placement
from crackgis.geometry.views import View, centre_range_m
from crackgis.inputs.orthomosaic import MAX_PIXELS, Orthomosaic
from crackgis.inputs.pixels import decode
from crackgis.outputs.images import Tile, fitted_transform, reduced, thumbnail, thumbnail_reduction, write_cog
from crackgis.outputs.summary import counted
from crackgis.records import Photo, PhotoRow, Picture, Sighting, Survey
from crackgis.segmentation.tiling import BLOCK_PX, block_shape

TileKey = tuple[int, int]


def map_flight(job: Job, backdrop: Orthomosaic | None) -> Survey:
    oriented = job.cache.once("orientation", partial(orient, job))
    frame, placement, plan = oriented.frame, oriented.placement, oriented.plan
    face, crs = placement.face, job.options.crs or frame.utm()
    frame.check_output(crs)
    writes_image = not job.options.no_ortho and backdrop is None
    grid_at = partial(mosaic_grid, face, frame, crs, plan.cells, plan.painted)
    photo_gsd_mm = float(np.median([view.gsd_mm for view in plan.views.values()]))
    grid = grid_at((job.options.ortho_gsd or 2 * photo_gsd_mm) / 1000)
    if not writes_image:  # only the thumbnail is needed
        grid = grid_at(grid.gsd_m * thumbnail_reduction(grid.width, grid.height))
    elif 4000 * grid.gsd_m < photo_gsd_mm or grid.width * grid.height > MAX_PIXELS:
        raise InputError(
            f"An orthomosaic at {1000 * grid.gsd_m:g} mm per pixel would be {grid.width:,} x {grid.height:,} pixels, "
            f"from photos at {photo_gsd_mm:.2f} mm. Give a larger --ortho-gsd (in millimetres), or --no-ortho."
        )

    named = list(job.inputs.photos.items())
    steps = {i: partial(_work_on_photo, job, i, *named[i], view, grid) for i, view in sorted(plan.views.items())}
    results = job.workers.compute("Finding cracks", [task(job.cache.once, f"photo{i}", s) for i, s in steps.items()])
    sightings = [seen for found, _ in results for seen in found]
    tiles = _tiles(job, grid, {i: keys for i, (_, keys) in zip(steps, results, strict=True)})
    small, cracks, coverage = job.workers.compute(
        "Measuring, and drawing the orthomosaic" if writes_image else "Measuring",
        [
            task(_draw, job, grid, tiles, writes_image),
            task(conclude, sightings, face, placement.misregistration_m, placement.scale.sigma),
            task(coverage_polygons, plan.gsd_mm, plan.n_views, plan.cells.to_uv),
        ],
    )

    image = Picture(job.image, fitted_transform(grid.width, grid.height, grid.to_uv)) if writes_image else None
    if backdrop is not None:
        theirs = MosaicGrid(face, frame, backdrop.crs, backdrop.transform, backdrop.width, backdrop.height, 0)
        if face.kind != "deck":
            raise InputError(f"{backdrop.path}: a map cannot be the backdrop of a {face.kind}. Leave it out.")
        image = Picture(backdrop.path, fitted_transform(theirs.width, theirs.height, theirs.to_uv))
    used = [named[i][1] for i in placement.placed]
    all_rtk = all(photo.rtk == "fixed" for photo in used)
    return Survey(
        frame=frame,
        crs=crs,
        face=face,
        cracks=cracks,
        coverage=coverage,
        photos=_photo_rows(job, oriented),
        image=image,
        thumbnail=small,
        date=job.options.date or min((photo.taken.date() for photo in used if photo.taken), default=None),
        height_datum="the RTK fix's (usually ellipsoidal)" if all_rtk else "the photos' altitude tags",
        scale_source=_scale_source(job, placement, used),
        scale_sigma=placement.scale.sigma,
        warnings=list(_warnings(placement, used)),
    )


def _work_on_photo(
    job: Job, index: int, name: str, photo: Photo, view: View, grid: MosaicGrid
) -> tuple[list[Sighting], list[TileKey]]:
    """The only full decode of this photo. Its patches stay on disk until the mosaic is drawn."""
    if not view.search.any() and not view.paint.any():
        return [], []
    rgb = decode(photo)
    patches = warp(rgb, view, grid)
    job.cache.save(f"patches{index}", patches)
    lift = partial(_lift, view, grid.face)
    shape = block_shape(photo.height, photo.width)
    middles = (np.indices(shape)[::-1].reshape(2, -1).T + 0.5) * BLOCK_PX
    wanted = view.cells.look_up(view.search, lift(middles)[0]).reshape(shape)
    sightings = search(name, rgb, wanted, view.gsd_mm, lift, job.options)
    return sightings, [(patch.row, patch.column) for patch in patches]


def _lift(view: View, face: Face, pixels: Array) -> tuple[Array, Array]:
    uv = face.intersect(view.camera.centre, view.camera.rays(pixels))
    return uv, face.to_world(uv)


def _tiles(job: Job, grid: MosaicGrid, keys_by_photo: dict[int, list[TileKey]]) -> Iterator[Tile]:
    """Each tile as soon as its last photo has been read, so that only the seams are held in memory."""
    last_photo = {key: i for i, keys in keys_by_photo.items() for key in keys}
    waiting: dict[TileKey, list[Patch]] = defaultdict(list)
    for i in (i for i, keys in keys_by_photo.items() if keys):
        for patch in job.cache.load(f"patches{i}"):
            key = patch.row, patch.column
            waiting[key].append(patch)
            if last_photo[key] == i:
                rgb, covered = np.zeros((TILE_PX, TILE_PX, 3), np.uint8), np.zeros((TILE_PX, TILE_PX), np.uint8)
                for part in waiting.pop(key):
                    part.paint(rgb, covered)
                window = Window(key[1] * TILE_PX, key[0] * TILE_PX, TILE_PX, TILE_PX).crop(grid.height, grid.width)
                yield window, rgb[: window.height, : window.width], covered[: window.height, : window.width]


def _draw(job: Job, grid: MosaicGrid, tiles: Iterator[Tile], writes_image: bool) -> Picture:
    """Writes the image's draft if one is wanted, and returns the thumbnail."""
    reduction, parts = thumbnail_reduction(grid.width, grid.height), []

    def noted(tile: Tile) -> Tile:
        parts.append(reduced(tile[1], tile[0], reduction))
        return tile

    if writes_image:
        write_cog(job.image_draft, grid, map(noted, tiles), job.workers.count)
    for tile in tiles:
        noted(tile)
    return thumbnail(parts, grid.width, grid.height, grid.to_uv)


def _photo_rows(job: Job, oriented: Orientation) -> list[PhotoRow]:
    rows = [PhotoRow(name, reason) for name, reason in job.inputs.skipped.items()]
    placement = oriented.placement
    for i, (name, photo) in enumerate(job.inputs.photos.items()):
        if placed := placement.placed.get(i):
            camera, source = placed.camera, "adjusted" if placed.adjusted else "tags"
            range_m, gsd_mm = centre_range_m(camera, placement.face), oriented.plan.views[i].gsd_mm
            rows.append(
                PhotoRow(name, None, camera.centre, source, gimbal_from_rotation(camera.rotation), range_m, gsd_mm)
            )
        else:
            angles = photo.yaw, photo.pitch, photo.roll
            rows.append(PhotoRow(name, placement.left_out[i], oriented.tagged_centres[i], "tags", angles))
    return rows


def _scale_source(job: Job, placement: Placement, used: list[Photo]) -> str:
    if placement.scale.from_range:
        return "the distance given" if job.options.distance else "the laser range"
    rtk = any(photo.rtk == "fixed" for photo in used)
    return f"image matches and {'RTK' if rtk else 'plain GNSS'} positions"


def _warnings(placement: Placement, used: list[Photo]) -> Iterator[str]:
    scale = placement.scale
    has_rtk = any(photo.rtk == "fixed" for photo in used)
    if scale.sigma > 0.02:
        remedy = "Fly a wider block of overlapping photos" + ("." if has_rtk else ", with RTK.")
        yield f"The scale is uncertain: every size may be out by {200 * scale.sigma:.0f}%. {remedy}"
    if abs(scale.range_misfit) > 0.1:
        yield (
            f"The laser range or --distance differs by {abs(scale.range_misfit):.0%} from the range that the photos "
            "and their positions give. Check it."
        )
    if not has_rtk:
        yield "There is no RTK fix, so the whole map may be a few metres from its true place."
    if unmatched := sum(not placed.adjusted for placed in placement.placed.values()):
        yield (
            f"{counted(unmatched, 'photo')} matched no other, and stand where their tags say. Their surface is taken "
            "to be level or upright, and a crack may be cut or repeated where they meet."
        )
    if not all(photo.lens and photo.lens.calibrated for photo in used):
        yield "The lens has no calibration in its tags. Ranges, and sizes in oblique views, may be a few percent out."
