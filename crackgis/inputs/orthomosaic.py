"""Reads a georeferenced raster, window by window, as 8-bit RGB."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyproj
import rasterio
import rasterio.shutil
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from crackgis.errors import UnusableFile
from crackgis.files import publishing
from crackgis.geometry.arrays import Array
from crackgis.inputs.jpeg_tiles import block_item, blocks_under, read_jpeg_tiles
from crackgis.inputs.raster_place import RasterPlace, place_of

MAX_PIXELS = 100 * 10**9
OUR_SOFTWARE_TAG = "crackgis"
_SPECK_PX = 64  # a smaller patch of the no-data value is taken for real pixels
_WIDEST_BLOCK_PX = 6000  # a file with wider blocks is copied to tiles first
_FINEST_GSD_MM = 1e-3  # a pixel beyond these two means a wrong CRS
_COARSEST_GSD_MM = 1e5
_SAMPLE_GRIDS = (6, 48)  # windows along each side: the second is for a raster that is mostly empty
_SAMPLE_PX = 64
_FEWEST_SAMPLES = 1000  # values that are neither black nor saturated
_OPAQUE_FROM = 0.98  # of an alpha band's greatest value, which lossy compression blurs
_MOST_TRANSLUCENT = 0.25  # the share of an alpha band's data that may be neither clear nor opaque
_BRIGHT_QUANTILE = 0.999
_BRIGHTEST_FRACTION = 1.5  # data that stay under this run from 0 to 1


@dataclass(frozen=True)
class Orthomosaic:
    """Holds what a raster's header says: its size, its place, and how its values become colours."""

    path: Path
    width: int
    height: int
    place: RasterPlace
    bands: tuple[int, ...]  # red, green and blue; or one grey or palette band
    palette: Array | None
    alpha: tuple[int, float] | None  # the band that says where there are data, and its value there
    white: float  # the value that becomes grey level 255
    files: tuple[Path, ...]  # with side files, and a VRT's sources
    reads_by_window: bool  # a wide file in strips decodes whole rows for every window

    def gsd_mm(self, x: float, y: float) -> float:
        """Returns the longer side, on the ground, of the pixel at this place."""
        corners = self.place.to_plane(np.array([(x, y), (x + 1, y), (x, y + 1)]))
        return 1000 * float(np.linalg.norm(corners[1:] - corners[0], 2))


def raster_kind(path: Path, needs_place: bool = True) -> str | None:
    """Returns `ours` or `foreign` for a raster with a geotransform, by who wrote it, and None for any other file."""
    try:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path) as raster:
            if (needs_place and raster.transform.is_identity) or not raster.count:
                return None
            return "ours" if raster.tags().get("TIFFTAG_SOFTWARE") == OUR_SOFTWARE_TAG else "foreign"
    except RasterioError:
        return None


def open_orthomosaic(
    path: Path, crs: pyproj.CRS | None = None, gsd_mm: float | None = None, face: str | None = None
) -> Orthomosaic:
    """Reads the header. `crs` stands in for the file's own, and `gsd_mm` for its georeferencing."""
    with _opened(path) as raster:
        if raster.width * raster.height > MAX_PIXELS:
            raise UnusableFile(path, f"has over {MAX_PIXELS // 10**9} gigapixels. Cut it into parts and map each.")
        bands, palette = _colour_bands(raster)
        if len(bands) == 1 and np.dtype(raster.dtypes[0]).kind != "u":
            raise UnusableFile(path, "looks like a height model, not a picture. Give the colour orthomosaic.")
        try:
            place = place_of(path, raster, crs, gsd_mm, face)
            ortho = Orthomosaic(
                path=path,
                width=raster.width,
                height=raster.height,
                place=place,
                bands=bands,
                palette=palette,
                alpha=_alpha(raster),
                white=_white_level(raster, bands),
                files=tuple(Path(name) for name in (*raster.files, place.prj) if name),
                reads_by_window=raster.block_shapes[0][1] <= _WIDEST_BLOCK_PX,
            )
            corners = place.to_plane(np.array([(0, 0), (ortho.width, ortho.height)], float))
            if np.isfinite(corners).all() and _FINEST_GSD_MM < ortho.gsd_mm(0, 0) < _COARSEST_GSD_MM:
                return ortho
        except (pyproj.exceptions.ProjError, np.linalg.LinAlgError):
            pass
    if gsd_mm:
        raise UnusableFile(path, f"no picture has pixels of {gsd_mm:g} mm. Give --gsd in millimetres.", option="gsd")
    system = f"'{crs.name}'" if crs else "its coordinate system"
    reason = f"its coordinates make no sense in {system}. Name the right CRS with --input-crs."
    raise UnusableFile(path, reason, option="input-crs")


def retiled(ortho: Orthomosaic, copy: Path) -> Orthomosaic:
    """Copies the pixels to a tiled file, which is decoded once however many windows it has."""
    if not copy.exists():
        with _opened(ortho.path) as raster, publishing(copy) as draft, rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True):
            rasterio.shutil.copy(
                raster, draft, driver="GTiff", tiled=True, compress="zstd", zstd_level=1, bigtiff="yes"
            )
    return replace(ortho, path=copy, reads_by_window=True)


def read_window(ortho: Orthomosaic, window: Window) -> tuple[Array, Array] | None:
    """Returns a window's (H, W, 3) colours, and an (H, W) uint8 that is 255 where the file declares no data.

    A window that has no data at all gives None.
    """
    with _opened(ortho.path) as raster:
        if not _stored(raster, ortho.bands[0], window):
            return None
        flags = raster.mask_flag_enums[ortho.bands[0] - 1]
        missing = np.zeros((window.height, window.width), np.uint8)
        has_mask = MaskFlags.per_dataset in flags and MaskFlags.alpha not in flags
        if has_mask:
            missing = cv2.compare(raster.read_masks(ortho.bands[0], window=window), 128, cv2.CMP_LT)
        elif ortho.alpha:
            band, opaque = ortho.alpha
            missing[raster.read(band, window=window) < opaque / 2] = 255
        if missing.all():
            return None
        rgb = read_jpeg_tiles(ortho.path, raster, window) if ortho.bands == (1, 2, 3) else None
        values = raster.read(ortho.bands, window=window) if rgb is None else rgb.transpose(2, 0, 1)
        if (first := values.flat[0]) in (0, raster.nodata) and values.min() == first == values.max():
            return None
        if raster.nodata is not None and not has_mask:
            missing |= _without_specks((values == raster.nodata).all(axis=0))
    if values.dtype.kind == "f":
        missing[np.isnan(values).any(axis=0)] = 255
    if missing.all():
        return None
    if rgb is not None:
        return rgb, missing
    if ortho.palette is not None:
        colours = ortho.palette[values[0]]
        return np.ascontiguousarray(colours[..., :3]), missing | ~colours[..., 3]
    # Scaled without an offset: width depends on the ratio of grey levels.
    planes = [p if p.dtype == np.uint8 else _to_bytes(p, ortho.white) for p in values]
    return cv2.merge(planes * (3 // len(planes))), missing


def _stored(raster: Any, band: int, window: Window) -> bool:
    """Says whether the file holds any of a window. A sparse GeoTIFF leaves out its empty blocks."""
    offsets = (block_item(raster, band, "OFFSET", *place) for place in blocks_under(raster, band, window))
    # GDAL gives a file of one strip blocks of its own making, which have no offsets.
    return raster.driver != "GTiff" or raster.block_shapes[band - 1][1] >= raster.width or any(offsets)


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        # Unless told, GDAL only warns of a cut-off JPEG and fills the rest with grey.
        with (
            warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
            rasterio.Env(GDAL_ERROR_ON_LIBJPEG_WARNING=True),
            rasterio.open(path) as raster,
        ):
            yield raster
    except RasterioError as error:
        raise UnusableFile(path, f"cannot be read ({error.__cause__ or error}). Copy or export it again.") from None


def _colour_bands(raster: Any) -> tuple[tuple[int, ...], Array | None]:
    """Returns the numbers of the bands that hold the picture, and its RGBA palette if it has one."""
    meaning = list(raster.colorinterp)
    if meaning[0] == ColorInterp.palette:
        colours = raster.colormap(1)
        palette = np.zeros((np.iinfo(raster.dtypes[0]).max + 1, 4), np.uint8)
        palette[list(colours)] = list(colours.values())
        return (1,), palette
    rgb = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
    if all(colour in meaning for colour in rgb):
        return tuple(meaning.index(colour) + 1 for colour in rgb), None
    return (1, 2, 3) if raster.count >= 3 else (1,), None


def _white_level(raster: Any, bands: tuple[int, ...]) -> float:
    """Returns the full scale of the data, which in a 16-bit file may be 8, 12 or 14 bits, and in floats 1."""
    if raster.dtypes[0] == "uint8":
        return 255.0
    kind = np.dtype(raster.dtypes[0])
    ceiling = np.inf if kind.kind == "f" else np.iinfo(kind).max
    if (values := _sample(raster, bands, ceiling)) is None:
        return 1.0 if kind.kind == "f" else float(ceiling)
    bright = float(np.quantile(values, _BRIGHT_QUANTILE))
    return 1.0 if bright <= _BRIGHTEST_FRACTION else max(2.0 ** np.ceil(np.log2(bright + 1)) - 1, 255.0)


def _alpha(raster: Any) -> tuple[int, float] | None:
    """Returns the alpha band and its opaque value. GDAL calls any fourth band alpha, but a true one has two values."""
    for band in reversed(raster.indexes):
        if raster.colorinterp[band - 1] == ColorInterp.alpha:
            if (values := _sample(raster, (band,), np.inf)) is None:
                return band, 1.0  # whatever is not zero, since the samples found no data
            if np.mean(values < _OPAQUE_FROM * values.max()) <= _MOST_TRANSLUCENT:
                return band, float(values.max())
    return None


def _sample(raster: Any, bands: tuple[int, ...], ceiling: float) -> Array | None:
    """Returns values above zero and below `ceiling` from all over the raster, or None if it has too few."""
    for count in _SAMPLE_GRIDS:
        found = []
        for row, column in np.ndindex(count, count):
            corner = int((column + 0.5) / count * raster.width), int((row + 0.5) / count * raster.height)
            values = raster.read(bands, window=Window(*corner, _SAMPLE_PX, _SAMPLE_PX))
            found.append(values[(values > 0) & (values < ceiling) & (values != raster.nodata)])
        if sum(map(len, found)) >= _FEWEST_SAMPLES:
            return np.concatenate(found)
    return None


def _to_bytes(plane: Array, white: float) -> Array:
    return (np.nan_to_num(plane).clip(0, white) * np.float32(255 / white) + 0.5).astype(np.uint8)


def _without_specks(nodata: Array) -> Array:
    """Returns 255 where there is a broad patch of the no-data value.

    Where that value is 0 or 255, a few real pixels have it too, above all in the depths of a crack.
    """
    if not nodata.any() or nodata.all():
        return nodata.astype(np.uint8) * 255
    _, labels, stats, _ = cv2.connectedComponentsWithStats(nodata.view(np.uint8), connectivity=4)
    by_label = np.where(stats[:, cv2.CC_STAT_AREA] >= _SPECK_PX, 255, 0).astype(np.uint8)
    by_label[0] = 0
    return by_label[labels]
