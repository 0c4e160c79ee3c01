import itertools

import numpy as np
import pyproj
import pytest
import rasterio
from affine import Affine
from PIL import Image
from rasterio.windows import Window

from crackgis.geometry.frames import SITE_GRID
from crackgis.orthophoto import cog
from crackgis.orthophoto.mosaic import TILE_PX, MosaicGrid

TRANSFORM = Affine(0.01, 0, 500_000.25, 0, -0.01, 5_400_009.5)


def colours(x, y):
    return np.dstack(np.broadcast_arrays(100 + x % 4096 // 40, 100 + y // 40, 200)).astype(np.uint8)


def written(path, width, height, crs=None):
    """Of a wedge. Its tiles are compressed last first, and those that show nothing are left out."""
    grid, tiles = MosaicGrid(None, None, crs, TRANSFORM, width, height, 0), []
    for left, top in itertools.product(range(0, width, TILE_PX), range(0, height, TILE_PX)):
        window = Window(left, top, TILE_PX, TILE_PX).crop(height, width)
        y, x = np.ogrid[window.toslices()]
        if (covered := x > y).any():
            tiles.append((window, colours(x, y) * covered[..., None], covered * np.uint8(255)))
    cog.write_cog(path, grid, [cog.compress_tile(path, grid, *tile) for tile in tiles[::-1]])
    return path


@pytest.mark.parametrize(("size", "overviews"), [((300, 200), 0), ((2049, 2303), 3), ((17_001, 130), 6)])
def test_each_overview_shows_the_image_without_a_dark_rim(tmp_path, size, overviews):
    path = written(tmp_path / "o.tif", *size)
    assert list(tmp_path.iterdir()) == [path]
    with rasterio.open(path) as image:
        assert image.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and len(image.overviews(1)) == overviews
    for level in range(overviews + 1):
        with rasterio.open(path, **({"overview_level": level - 1} if level else {})) as image:
            rgb, shown = image.read().transpose(1, 2, 0), image.dataset_mask() > 0
        y, x = (np.indices(shown.shape) + 0.5) * 2**level
        assert shown.mean() == pytest.approx(np.mean(x > y), abs=0.02)
        assert np.abs(rgb.astype(int) - colours(x, y))[shown].mean() < 2 and rgb[shown].max(axis=1).min() > 130


@pytest.mark.parametrize("big", [False, True])
@pytest.mark.parametrize("crs", [None, "EPSG:32632", "EPSG:2263", "+proj=tmerc +lon_0=9.1 +ellps=GRS80", SITE_GRID])
def test_gdal_and_plain_libtiff_read_it_where_it_belongs(tmp_path, monkeypatch, crs, big):
    if big:
        monkeypatch.setattr(cog, "_MOST_CLASSIC_BYTES", 0)
    crs = crs and pyproj.CRS(crs)
    path = written(tmp_path / "o.tif", 600, 1100, crs)
    assert path.read_bytes()[:3] == (b"II+" if big else b"II*")
    with rasterio.open(tmp_path / "plain.tif", "w", "GTiff", 1, 1, 1, crs and crs.to_wkt(), TRANSFORM, "uint8"):
        pass
    with rasterio.open(path) as image, rasterio.open(tmp_path / "plain.tif") as plain:
        assert (image.transform, image.crs) == (TRANSFORM, plain.crs)
        by_gdal = image.read().transpose(1, 2, 0)
        assert image.dataset_mask()[100, 500] and not image.dataset_mask()[1050, 100]
    with Image.open(path) as picture:
        assert np.abs(np.asarray(picture).astype(int) - by_gdal).mean() < 1
