"""Writes a Cloud Optimized GeoTIFF from tiles that are compressed apart, on any core and in any order.

GDAL's driver can only copy a finished, uncompressed image, mostly on one core, and rasterio's wheels give it a JPEG
library without SIMD. So here libjpeg-turbo compresses the blocks, GDAL supplies the georeferencing, and Pillow lays
out the directories. The layout is that of https://gdal.org/en/stable/drivers/raster/cog.html#file-format-details.
"""

import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from itertools import accumulate
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import rasterio
import simplejpeg
from PIL import Image, TiffTags
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from rasterio.windows import Window

from crackgis.files import require_room
from crackgis.geometry.arrays import Array
from crackgis.geometry.grids import shrunk
from crackgis.inputs.orthomosaic import OUR_SOFTWARE_TAG
from crackgis.orthophoto.mosaic import TILE_PX, MosaicGrid

BlockKey = tuple[int, int, int]  # the level, which is 0 at full size, and the row and the column there
Tags = dict[int, tuple[int, Any]]  # each tag's TIFF type and its values

_BLOCK_PX = 512
_QUALITY = 88
_LEVELS_A_TILE = (TILE_PX // _BLOCK_PX).bit_length()  # in which it fills whole blocks
_TILES_ABOVE = 2**_LEVELS_A_TILE  # along each side of a tile of the next levels
_MOST_CLASSIC_BYTES = 4 * 10**9  # a larger file is a BigTIFF
_GEOTIFF_TAGS = (33550, 33922, 34264, 34735, 34736, 34737)
_OVERVIEW, _MASK = 1, 4  # bits of NewSubfileType
_JPEG, _DEFLATE = 7, 8  # compressions
_YCBCR, _TRANSPARENCY = 6, 4  # photometric interpretations
_FRAME_BYTES = 4  # before each block is its length, and after it are its last bytes again
_LAYOUT = (
    b"LAYOUT=IFDS_BEFORE_DATA\nBLOCK_ORDER=ROW_MAJOR\nBLOCK_LEADER=SIZE_AS_UINT4\nBLOCK_TRAILER=LAST_4_BYTES_REPEATED\n"
    b"KNOWN_INCOMPATIBLE_EDITION=NO\n MASK_INTERLEAVED_WITH_IMAGERY=YES\n"
)


@dataclass(frozen=True)
class _Block:
    """Says where a block's colours, and after them its mask, wait on the disk."""

    file: Path
    start: int
    lengths: tuple[int, int]

    def read(self) -> tuple[bytes, bytes]:
        with self.file.open("rb") as file:
            file.seek(self.start)
            return file.read(self.lengths[0]), file.read(self.lengths[1])


@dataclass(frozen=True)
class CompressedTile:
    """Holds the blocks of one tile, and the small copy of it from which the remaining overviews are made."""

    window: Window
    blocks: dict[BlockKey, _Block]
    small_rgb: Array
    small_mask: Array


def compress_tile(
    path: Path, grid: MosaicGrid, window: Window, rgb: Array, mask: Array, first_level: int = 0
) -> CompressedTile:
    """Compresses a tile into a file beside `path`. It starts at a multiple of `TILE_PX`; `mask` is 0 or 255."""
    file, blocks = path.with_suffix(f".{first_level}-{window.row_off}-{window.col_off}.part"), {}
    rgb, mask = (_padded(each, _TILES_ABOVE) for each in (rgb, mask))
    with file.open("wb") as waiting:
        for halvings in range(min(_LEVELS_A_TILE, len(_sizes(grid)) - first_level)):
            top, left = (start // (_BLOCK_PX << halvings) for start in (window.row_off, window.col_off))
            for row, column in np.ndindex(*(-(-side // _BLOCK_PX) for side in mask.shape)):
                part = np.s_[row * _BLOCK_PX : (row + 1) * _BLOCK_PX, column * _BLOCK_PX : (column + 1) * _BLOCK_PX]
                if cv2.hasNonZero(mask[part]):
                    colours = np.ascontiguousarray(_padded(rgb[part], _BLOCK_PX))
                    jpeg = simplejpeg.encode_jpeg(colours, _QUALITY, colorsubsampling="420")
                    bits = zlib.compress(np.packbits(_padded(mask[part], _BLOCK_PX)).tobytes())
                    key = first_level + halvings, top + row, left + column
                    blocks[key] = _Block(file, waiting.tell(), (len(jpeg), len(bits)))
                    waiting.write(jpeg + bits)
            # A pixel that is partly off the face would be dark.
            rgb, mask = shrunk(rgb, 2), cv2.inRange(shrunk(mask, 2), 255, 255)
    if not blocks:
        file.unlink()
    return CompressedTile(window, blocks, rgb, mask)


def write_cog(path: Path, grid: MosaicGrid, tiles: Sequence[CompressedTile]) -> None:
    """Joins the compressed tiles into the image, and removes their files. Where there is no tile, it is transparent."""
    sizes, blocks = _sizes(grid), {key: block for tile in tiles for key, block in tile.blocks.items()}
    for level in range(_LEVELS_A_TILE, len(sizes), _LEVELS_A_TILE):
        tiles = [compress_tile(path, grid, *each, level) for each in _tiles_above(tiles, *sizes[level])]
        blocks |= {key: block for tile in tiles for key, block in tile.blocks.items()}
    # The smallest overview comes first.
    order = [(level, *place) for level, size in [*enumerate(sizes)][::-1] for place in np.ndindex(_in_blocks(*size))]
    lengths = np.array([blocks[key].lengths if key in blocks else list(map(len, _blank())) for key in order])
    require_room(path.parent, lengths.sum())
    with path.open("wb") as file:
        file.write(_header(grid, np.array([key[0] for key in order]), lengths))
        for key in order:
            for content in blocks[key].read() if key in blocks else _blank():
                file.write(struct.pack("<I", len(content)) + content + content[-_FRAME_BYTES:])
    for waiting in {block.file for block in blocks.values()}:
        waiting.unlink()


def _sizes(grid: MosaicGrid) -> list[tuple[int, int]]:
    """Returns the height and the width at each level, down to one that fits in a block."""
    levels = ((max(grid.width, grid.height) - 1) // _BLOCK_PX).bit_length() + 1
    return [(-(-grid.height // 2**level), -(-grid.width // 2**level)) for level in range(levels)]


def _in_blocks(height: int, width: int) -> tuple[int, int]:
    return -(-height // _BLOCK_PX), -(-width // _BLOCK_PX)


def _padded(image: Array, step_px: int) -> Array:
    """Repeats the last row and column until each side is a multiple of the step."""
    below, beside = (-side % step_px for side in image.shape[:2])
    return cv2.copyMakeBorder(image, 0, below, 0, beside, cv2.BORDER_REPLICATE) if below or beside else image


def _tiles_above(tiles: Sequence[CompressedTile], height: int, width: int) -> Iterator[tuple[Window, Array, Array]]:
    """Lays the tiles' small copies side by side, and yields the tiles of the overview of this size that they make."""
    under = defaultdict(list)
    for tile in tiles:
        top, left = tile.window.row_off // _TILES_ABOVE, tile.window.col_off // _TILES_ABOVE
        under[top // TILE_PX, left // TILE_PX].append((top % TILE_PX, left % TILE_PX, tile))
    for (row, column), own in under.items():
        window = Window(column * TILE_PX, row * TILE_PX, TILE_PX, TILE_PX).crop(height, width)
        mask = np.zeros((window.height, window.width), np.uint8)
        rgb = np.zeros((*mask.shape, 3), np.uint8)
        for top, left, tile in own:
            part = np.s_[top : top + len(tile.small_mask), left : left + tile.small_mask.shape[1]]
            rgb[part], mask[part] = tile.small_rgb, tile.small_mask
        yield window, rgb, mask


@cache
def _blank() -> tuple[bytes, bytes]:
    """Returns a block that shows nothing. Most of a diagonal bridge's are such, so its coding is optimised."""
    jpeg = cv2.imencode(".jpg", np.zeros((_BLOCK_PX, _BLOCK_PX, 3), np.uint8), [cv2.IMWRITE_JPEG_OPTIMIZE, 1])[1]
    return jpeg.tobytes(), zlib.compress(bytes(_BLOCK_PX**2 // 8))


def _header(grid: MosaicGrid, levels: Array, lengths: Array) -> bytes:
    """Returns all that comes before the blocks, given the level of each and the (N, 2) lengths of its two parts."""
    big = lengths.sum() > _MOST_CLASSIC_BYTES
    magic, pointer = (b"II+\0\x08\0\0\0", struct.Struct("<Q")) if big else (b"II*\0", struct.Struct("<I"))
    layout = b"GDAL_STRUCTURAL_METADATA_SIZE=%06d bytes\n%b" % (len(_LAYOUT), _LAYOUT)
    layout += bytes(len(layout) % 2)  # a directory starts on an even byte
    first = len(magic) + pointer.size + len(layout)
    framed = lengths + 2 * _FRAME_BYTES
    offsets = framed.cumsum().reshape(-1, 2) - framed + _FRAME_BYTES
    sizes, own_tags = _sizes(grid), {**_georeferencing(grid), Tag.Software: (TiffTags.ASCII, OUR_SOFTWARE_TAG)}
    # The image and its mask come first, then the overviews, and then their masks.
    layers = [(0, 0), (0, 1), *((level, part) for part in (0, 1) for level in range(1, len(sizes)))]

    def directory(layer: tuple[int, int], start: int, following: int, blocks_start: int) -> bytes:
        level, part = layer
        tags = _described(*sizes[level], level > 0, part == 1) | ({} if level or part else own_tags)
        places = blocks_start + offsets[levels == level, part]
        tags[Tag.TileOffsets] = TiffTags.LONG8 if big else TiffTags.LONG, tuple(places.tolist())
        tags[Tag.TileByteCounts] = TiffTags.LONG, tuple(lengths[levels == level, part].tolist())
        laid_out = ImageFileDirectory_v2(magic + pointer.pack(0))
        for tag, (kind, values) in tags.items():
            laid_out.tagtype[tag] = kind
            laid_out[tag] = values
        # Pillow leaves the pointer to the next directory, which follows the count and the entries, at zero.
        content, at = laid_out.tobytes(start), 8 + 20 * len(tags) if big else 2 + 12 * len(tags)
        return content[:at] + pointer.pack(following) + content[at + pointer.size :]

    *starts, end = accumulate((len(directory(layer, 0, 0, 0)) for layer in layers), initial=first)
    chain = zip(layers, starts, [*starts[1:], 0], strict=True)
    return b"".join([magic, pointer.pack(first), layout, *(directory(*link, end) for link in chain)])


def _described(height: int, width: int, is_overview: bool, is_mask: bool) -> Tags:
    """Returns the tags that say what one level's colours, or its mask, are like."""
    shorts: Mapping[int, Any] = {
        Tag.BitsPerSample: 1 if is_mask else (8, 8, 8),
        Tag.Compression: _DEFLATE if is_mask else _JPEG,
        Tag.PhotometricInterpretation: _TRANSPARENCY if is_mask else _YCBCR,
        Tag.SamplesPerPixel: 1 if is_mask else 3,
        Tag.PlanarConfiguration: 1,
        Tag.TileWidth: _BLOCK_PX,
        Tag.TileLength: _BLOCK_PX,
    }
    tags: Tags = {tag: (TiffTags.SHORT, value) for tag, value in shorts.items()}
    tags[Tag.NewSubfileType] = TiffTags.LONG, _OVERVIEW * is_overview + _MASK * is_mask
    tags[Tag.ImageWidth], tags[Tag.ImageLength] = (TiffTags.LONG, width), (TiffTags.LONG, height)
    if not is_mask:
        tags[Tag.YCbCrSubSampling] = TiffTags.SHORT, (2, 2)
        tags[Tag.ReferenceBlackWhite] = TiffTags.RATIONAL, (0, 255, 128, 255, 128, 255)
    return tags


def _georeferencing(grid: MosaicGrid) -> Tags:
    """Returns the tags by which GDAL would place the image, read from a picture of one pixel."""
    with rasterio.MemoryFile() as memory:
        crs = grid.crs.to_wkt() if grid.crs else None
        memory.open("GTiff", 1, 1, 1, crs, grid.transform, "uint8", geotiff_version="1.1").close()
        with Image.open(BytesIO(memory.read()), formats=["TIFF"]) as picture:
            found = picture.tag_v2  # type: ignore[attr-defined]
            return {tag: (found.tagtype[tag], found[tag]) for tag in _GEOTIFF_TAGS if tag in found}
