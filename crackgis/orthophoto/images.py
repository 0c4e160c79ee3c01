"""Names a face's image, and makes the reduced copy of it that is kept inside the GeoPackage."""

from collections.abc import Callable, Iterable
from pathlib import Path

import cv2
import numpy as np
from affine import Affine
from rasterio.windows import Window

from crackgis.geometry.arrays import Array
from crackgis.geometry.grids import shrunk
from crackgis.records.survey import Picture

THUMBNAIL_PIXELS = 4_000_000
_THUMBNAIL_SIDE_PX = 16_000
_THUMBNAIL_QUALITY = 80

ThumbnailPart = tuple[int, int, Array] | None  # its left, its top and its pixels


def image_path(output: Path, face_index: int) -> Path:
    """Returns where a face's GeoTIFF goes, beside the GeoPackage `output`."""
    return output.with_suffix(f".F{face_index + 1}.tif" if face_index else ".ortho.tif")


def thumbnail_reduction(width: int, height: int) -> int:
    """Returns how many times an image is reduced to make its thumbnail."""
    return int(np.ceil(max(np.sqrt(width * height / THUMBNAIL_PIXELS), max(width, height) / _THUMBNAIL_SIDE_PX)))


def reduced(rgb: Array, window: Window, reduction: int) -> ThumbnailPart:
    """Returns a window's part of the thumbnail."""
    (top, bottom), (left, right) = (np.array(window.toranges()) + reduction // 2) // reduction
    if right <= left or bottom <= top:
        return None
    while len(rgb) >= 2 * (bottom - top) and rgb.shape[1] >= 2 * (right - left):  # much the fastest way
        rgb = shrunk(rgb, 2)
    return left, top, cv2.resize(rgb, (right - left, bottom - top), interpolation=cv2.INTER_AREA)


def thumbnail(parts: Iterable[ThumbnailPart], width: int, height: int, to_uv: Callable[[Array], Array]) -> Picture:
    """Joins the parts that `reduced` gave into one JPEG, with its transform to the face."""
    reduction = thumbnail_reduction(width, height)
    canvas = np.zeros((height // reduction + 1, width // reduction + 1, 3), np.uint8)
    for left, top, rgb in filter(None, parts):
        canvas[top : top + rgb.shape[0], left : left + rgb.shape[1]] = rgb[..., ::-1]
    jpeg = cv2.imencode(".jpg", canvas, [cv2.IMWRITE_JPEG_QUALITY, _THUMBNAIL_QUALITY])[1].tobytes()
    return Picture(jpeg, fitted_transform(width, height, to_uv) @ Affine.scale(reduction))


def fitted_transform(width: int, height: int, to_uv: Callable[[Array], Array]) -> Affine:
    """Returns the affine transform nearest to an image's mapping from pixel corners to its face."""
    corners = np.indices((5, 5)).reshape(2, -1).T / 4 * (width, height)
    solved = np.linalg.lstsq(np.column_stack([corners, np.ones(len(corners))]), to_uv(corners))[0]
    return Affine(*solved.T.ravel().tolist())
