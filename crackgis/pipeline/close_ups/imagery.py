"""Draws the image of a face from the close-ups that lie on it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio.windows import Window

from crackgis.geometry.arrays import Array
from crackgis.geometry.face import Face
from crackgis.geometry.frames import SITE_GRID, LocalFrame
from crackgis.geometry.grids import apply_affine
from crackgis.inputs.pixels import decode
from crackgis.orientation.planar import through
from crackgis.orthophoto.cog import compress_tile, write_cog
from crackgis.orthophoto.images import image_path, reduced, thumbnail, thumbnail_reduction
from crackgis.orthophoto.mosaic import TILE_PX, MosaicGrid
from crackgis.pipeline.close_ups.laying import Laid
from crackgis.records.survey import Picture

_MOST_PIXELS = 100_000_000  # it is held in memory whole
_SEAM_PX = 16  # seams run along cells of this side


def draw_face(
    photos: Sequence[Laid], face: Face, index: int, output: Path | None, drafts: Path, gsd_mm: float | None
) -> tuple[Picture | None, Picture]:
    """Drafts the face's image beside `output`, if there is one, and returns it with the thumbnail."""
    left, bottom, right, top = shapely.total_bounds([each.footprint_uv for each in photos]).tolist()
    pixel_m = (gsd_mm or float(np.median([each.gsd_mm for each in photos]))) / 1000
    pixel_m = max(pixel_m, ((right - left) * (top - bottom) / _MOST_PIXELS) ** 0.5)
    width, height = (max(round(side_m / pixel_m), 1) for side_m in (right - left, top - bottom))
    to_uv = Affine(pixel_m, 0, left, 0, -pixel_m, top)
    rgb, covered = _painted(photos, to_uv, width, height)
    part = reduced(rgb, Window(0, 0, width, height), thumbnail_reduction(width, height))
    small = thumbnail([part], width, height, partial(apply_affine, to_uv))
    if output is None:
        return None, small
    grid = MosaicGrid(
        face, LocalFrame(SITE_GRID), SITE_GRID if face.drawn_in_plan else None, to_uv, width, height, pixel_m
    )
    windows = (
        Window(x, y, TILE_PX, TILE_PX).crop(height, width)
        for y in range(0, height, TILE_PX)
        for x in range(0, width, TILE_PX)
    )
    path = image_path(output, index)
    draft = drafts / path.name
    tiles = [compress_tile(draft, grid, each, rgb[each.toslices()], 255 * covered[each.toslices()]) for each in windows]
    write_cog(draft, grid, tiles)
    return Picture(path, to_uv), small


def _painted(photos: Sequence[Laid], to_uv: Affine, width: int, height: int) -> tuple[Array, Array]:
    """Paints each pixel from the photo in which it is farthest from an edge."""
    rgb, covered = np.zeros((height, width, 3), np.uint8), np.zeros((height, width), np.uint8)
    shape = -(-height // _SEAM_PX), -(-width // _SEAM_PX)
    centres_uv = apply_affine(to_uv, (np.indices(shape)[::-1].reshape(2, -1).T + 0.5) * _SEAM_PX)
    best_inset = np.full(shape, -np.inf)
    from_uv = np.linalg.inv(np.array(to_uv @ Affine.translation(0.5, 0.5)).reshape(3, 3))
    for each in photos:
        size = np.array([each.photo.width, each.photo.height])
        shares = through(np.linalg.inv(each.to_uv), centres_uv) / size
        inset = np.minimum(shares, 1 - shares).min(axis=1).reshape(shape)
        nearer = cv2.resize(
            (inset > best_inset).view(np.uint8), None, fx=_SEAM_PX, fy=_SEAM_PX, interpolation=cv2.INTER_NEAREST
        )
        best_inset = np.maximum(best_inset, inset)
        picture, warp = decode(each.photo), partial(cv2.warpPerspective, M=from_uv @ each.to_uv, dsize=(width, height))
        if (finer := 1000 * to_uv.a / each.gsd_mm) > 1.5:  # or its detail would alias
            picture = cv2.GaussianBlur(picture, (0, 0), 0.4 * finer)
        shown = warp(np.ones(picture.shape[:2], np.uint8), flags=cv2.INTER_NEAREST)
        cv2.copyTo(
            warp(picture, borderMode=cv2.BORDER_REPLICATE), shown & (nearer[:height, :width] | (covered == 0)), rgb
        )
        covered |= shown
    return rgb, covered
