"""Reads a GeoTIFF of JPEG tiles through libjpeg-turbo, which is several times as quick as the decoder in rasterio."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from rasterio.windows import Window

from crackgis.geometry.arrays import Array
from crackgis.inputs.jpeg import START


def blocks_under(raster: Any, band: int, window: Window) -> list[tuple[int, int]]:
    """Lists the row and the column of each of a band's blocks that a window touches."""
    rows, columns = (
        range(start // side, (stop - 1) // side + 1)
        for (start, stop), side in zip(window.toranges(), raster.block_shapes[band - 1], strict=True)
    )
    return list(product(rows, columns))


def block_item(raster: Any, band: int, name: str, row: int, column: int) -> int:
    """Returns the `OFFSET` or the `SIZE` in bytes of a GeoTIFF's block, which is 0 for one that is not stored."""
    return int(raster.get_tag_item(f"BLOCK_{name}_{column}_{row}", "TIFF", bidx=band) or 0)


def read_jpeg_tiles(path: Path, raster: Any, window: Window) -> Array | None:
    """Returns a window's (H, W, 3) colours, or None for any other kind of file or any fault, which are left to GDAL."""
    kind = raster.driver, raster.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION"), raster.dtypes
    if kind != ("GTiff", "YCbCr JPEG", ("uint8",) * 3):
        return None
    # The tiles may share their tables, which are stored as a JPEG with no picture.
    tables = bytes.fromhex(raster.get_tag_item("JPEGTABLES", "TIFF", bidx=1) or "")[: -len(START)] or START
    rgb, (height, width) = np.empty((window.height, window.width, 3), np.uint8), raster.block_shapes[0]
    try:
        with path.open("rb") as file:
            for row, column in blocks_under(raster, 1, window):
                file.seek(block_item(raster, 1, "OFFSET", row, column))
                stream = file.read(block_item(raster, 1, "SIZE", row, column))
                tile = simplejpeg.decode_jpeg(tables + stream[len(START) :])
                if tile.shape[:2] != (height, width):
                    return None
                top, left = row * height - window.row_off, column * width - window.col_off
                part = rgb[max(top, 0) : top + height, max(left, 0) : left + width]
                part[:] = tile[max(-top, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]]
    except (OSError, ValueError):
        return None
    return rgb
