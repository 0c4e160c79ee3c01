"""Cuts the report's pictures from a face's image: what lies behind a map, and a close view of some damage."""

from collections.abc import Sequence

import cv2
import numpy as np
import shapely
from affine import Affine
from rasterio.features import geometry_mask

from crackgis.geometry.arrays import Array
from crackgis.geometry.grids import apply_affine, grown, opened
from crackgis.orthophoto.crops import crop, pixel_size_m
from crackgis.reporting.document.blocks import Colour
from crackgis.reporting.face_sheets import FaceSheet

_PALE_GREY = 205  # the median of a map's picture, against which lines stand out and a print takes little ink
_BLANK_BELOW, _BLANK_GREY = 10, 245  # a face's image is black where no photo shows it, and is printed pale there
_WIDEST_CRACK_PX = 12  # a black line that is narrower is no blank
_CLOSE_VIEW_PX, _LEAST_VIEW_M, _VIEW_MARGIN = 256, 0.25, 1.3
_JPEG_QUALITY = 80


def backdrop(sheet: FaceSheet, bounds: Array, size_px: Array) -> bytes:
    """Returns a pale JPEG of a part of a sheet, which is white off the face."""
    rgb, to_sheet = _laid_on(sheet, bounds, size_px)
    blank = _blank(rgb) | geometry_mask([sheet.outline], rgb.shape[:2], to_sheet)
    if not blank.all():
        rgb = cv2.convertScaleAbs(rgb, alpha=0.8, beta=_PALE_GREY - 0.8 * float(np.median(rgb[~blank])))
    rgb[blank] = 255
    return jpeg(rgb)


def close_view(sheet: FaceSheet, lines: Sequence[Array], outlined_in: Colour | None = None) -> bytes:
    """Returns a square JPEG of the surface round some lines on a sheet."""
    low, high = np.reshape(shapely.MultiLineString(lines).bounds, (2, 2))
    half_m = max(_VIEW_MARGIN * float((high - low).max()), _LEAST_VIEW_M) / 2
    rgb, to_sheet = _laid_on(sheet, (low + high) / 2 + np.array([[-half_m], [half_m]]), np.full(2, _CLOSE_VIEW_PX))
    rgb[_blank(rgb)] = _BLANK_GREY
    if outlined_in:
        rings = [apply_affine(~to_sheet, line).astype(np.int32) for line in lines]
        cv2.polylines(rgb, rings, True, outlined_in, 2, cv2.LINE_AA)
    return jpeg(rgb)


def on_paper(content: bytes) -> bytes:
    """Returns a JPEG from a face's image with its blanks made pale."""
    rgb = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)
    rgb[_blank(rgb)] = _BLANK_GREY
    return jpeg(rgb)


def _blank(rgb: Array) -> Array:
    return grown(opened(rgb.max(axis=2) < _BLANK_BELOW, _WIDEST_CRACK_PX // 2), 2)


def jpeg(rgb: Array) -> bytes:
    return cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()


def _laid_on(sheet: FaceSheet, bounds: Array, size_px: Array) -> tuple[Array, Affine]:
    """Returns the face's picture over some bounds of its sheet, and the way from its pixel corners to the sheet."""
    pixel_m = np.ptp(bounds, axis=0) / size_px
    to_sheet = Affine(pixel_m[0], 0, bounds[0, 0], 0, -pixel_m[1], bounds[1, 1])
    corners_uv = apply_affine(~sheet.to_sheet, shapely.get_coordinates(shapely.box(*bounds.ravel())))
    found = crop(sheet.face, np.array([corners_uv.min(axis=0), corners_uv.max(axis=0)]), float(pixel_m.min()))
    if found is None:
        return np.zeros((*size_px[::-1], 3), np.uint8), to_sheet
    rgb, to_uv = found
    if (coarser := pixel_m.min() / pixel_size_m(to_uv)) > 1.5:  # or its detail would alias
        size = np.maximum(np.rint(np.array(rgb.shape[1::-1]) / coarser), 1).astype(int)
        rgb, to_uv = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA), to_uv @ Affine.scale(*rgb.shape[1::-1] / size)
    centres = Affine.translation(-0.5, -0.5) @ ~to_sheet @ sheet.to_sheet @ to_uv @ Affine.translation(0.5, 0.5)
    return cv2.warpAffine(rgb, np.reshape(tuple(centres)[:6], (2, 3)), size_px.tolist()), to_sheet
