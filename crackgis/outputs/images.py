"""A face's pictures: the Cloud Optimized GeoTIFF, and the reduced copy kept inside the GeoPackage."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.windows import Window

from crackgis.arrays import Array
from crackgis.files import require_room
from crackgis.geometry.mosaic import TILE_PX, MosaicGrid
from crackgis.inputs.orthomosaic import OUR_SOFTWARE_TAG
from crackgis.records import Picture

THUMBNAIL_PIXELS = 4_000_000
_THUMBNAIL_SIDE_PX = 16_000

Tile = tuple[Window, Array, Array]  # its place, (H, W, 3) colours and (H, W) 0 or 1 for where there are any


def image_path(output: Path, face_index: int) -> Path:
    return output.with_suffix(f".F{face_index + 1}.tif" if face_index else ".ortho.tif")


def thumbnail_reduction(width: int, height: int) -> int:
    return int(np.ceil(max(np.sqrt(width * height / THUMBNAIL_PIXELS), max(width, height) / _THUMBNAIL_SIDE_PX)))


def reduced(rgb: Array, window: Window, reduction: int) -> tuple[int, int, Array] | None:
    """A window's part of the thumbnail: its left, top and pixels."""
    (top, bottom), (left, right) = (np.array(window.toranges()) + reduction // 2) // reduction
    if right <= left or bottom <= top:
        return None
    return left, top, cv2.resize(rgb, (right - left, bottom - top), interpolation=cv2.INTER_AREA)


def thumbnail(
    parts: Iterable[tuple[int, int, Array] | None], width: int, height: int, to_uv: Callable[[Array], Array]
) -> Picture:
    reduction = thumbnail_reduction(width, height)
    canvas = np.zeros((height // reduction + 1, width // reduction + 1, 3), np.uint8)
    for left, top, rgb in filter(None, parts):
        canvas[top : top + rgb.shape[0], left : left + rgb.shape[1]] = rgb[..., ::-1]
    jpeg = cv2.imencode(".jpg", canvas, [cv2.IMWRITE_JPEG_QUALITY, 80])[1].tobytes()
    return Picture(jpeg, fitted_transform(width, height, to_uv) @ Affine.scale(reduction))


def fitted_transform(width: int, height: int, to_uv: Callable[[Array], Array]) -> Affine:
    """The affine transform nearest to an image's mapping from pixel corners to its face."""
    corners = np.indices((5, 5)).reshape(2, -1).T / 4 * (width, height)
    solved = np.linalg.lstsq(np.column_stack([corners, np.ones(len(corners))]), to_uv(corners))[0]
    return Affine(*solved.T.ravel().tolist())


def write_cog(path: Path, grid: MosaicGrid, tiles: Iterator[Tile], threads: int) -> None:
    """The COG driver can only copy, so the tiles go to a plain file beside `path` first."""
    plain = path.with_suffix(".plain.tif")
    layout = {"tiled": True, "blockxsize": TILE_PX, "blockysize": TILE_PX, "sparse_ok": True, "bigtiff": "yes"}
    crs = grid.crs.to_wkt() if grid.crs else None
    with rasterio.Env(GDAL_CACHEMAX=256 * 2**20):
        with rasterio.open(
            plain, "w", "GTiff", grid.width, grid.height, 4, crs, grid.transform, "uint8",
            photometric="rgb", alpha="yes", interleave="band", **layout,
        ) as raster:  # fmt: skip
            raster.update_tags(TIFFTAG_SOFTWARE=OUR_SOFTWARE_TAG)
            for window, rgb, covered in tiles:
                raster.write(np.stack([*cv2.split(rgb), covered * 255]), window=window)
        # GDAL only logs a write that fails while it compresses, and leaves a file that looks finished.
        require_room(path.parent, plain.stat().st_size / 2)
        # With JPEG the driver turns the alpha band into a mask.
        rasterio.shutil.copy(
            plain, path, driver="COG", compress="jpeg", quality=88, overview_resampling="average",
            overview_compress="jpeg", bigtiff="if_safer", num_threads=threads,
        )  # fmt: skip
    with rasterio.open(path) as written:
        written.read(window=Window(grid.width - 1, grid.height - 1, 1, 1), masked=True)  # the file's last bytes
    plain.unlink()
