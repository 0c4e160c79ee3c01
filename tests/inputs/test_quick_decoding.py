import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine
from PIL import Image
from rasterio.windows import Window

from crackgis.inputs.jpeg_tiles import read_jpeg_tiles
from crackgis.inputs.pixels import decode, decode_grey
from crackgis.inputs.tags import read_photo

RGB = cv2.resize(np.random.default_rng(0).integers(60, 200, (20, 30, 3), np.uint8), (1001, 603))
JPEG = {"compress": "jpeg", "photometric": "ycbcr", "tiled": True}


@pytest.mark.parametrize("reduction", [1, 2])
@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"restart_marker_rows": 1}, {"progressive": True}])
def test_the_top_of_a_photo_is_as_in_the_whole(tmp_path, options, reduction):
    # A camera's thumbnail comes first in the file, with a frame header of its own.
    thumbnail = cv2.imencode(".jpg", RGB[:40, :60])[1].tobytes()
    Image.fromarray(RGB).save(path := tmp_path / "a.jpg", comment=thumbnail, **options)
    photo = read_photo(path)
    whole = decode(photo, reduction)
    for rows in (1, 130, 301, 602, 603, 5000):
        top = decode(photo, reduction, rows)
        assert len(top) == (len(whole) if "progressive" in options else -(-min(rows, 603) // reduction))
        assert np.array_equal(top[:-1], whole[: len(top) - 1])


@pytest.mark.parametrize("reduction", [1, 4])
@pytest.mark.parametrize("name", ["a.jpg", "a.tif"])
def test_a_grey_decode_is_the_brightness_of_the_colours(tmp_path, name, reduction):
    Image.fromarray(RGB).save(tmp_path / name)
    photo = read_photo(tmp_path / name)
    grey, expected = decode_grey(photo, reduction), cv2.cvtColor(decode(photo, reduction), cv2.COLOR_RGB2GRAY)
    assert grey.shape == expected.shape and cv2.absdiff(grey, expected).max() <= 1


def written(path, window=None, **profile):
    with rasterio.open(path, "w", "GTiff", 1001, 603, 3, None, Affine.scale(2, -2), "uint8", **profile) as raster:
        raster.write(RGB[window.toslices() if window else ...].transpose(2, 0, 1), window=window)
    return path


@pytest.mark.parametrize("profile", [{}, {"jpegtablesmode": 0}, {"blockxsize": 512, "blockysize": 128}])
@pytest.mark.parametrize("window", [Window(0, 0, 1001, 603), Window(255, 257, 3, 1), Window(300, 100, 701, 412)])
def test_jpeg_tiles_are_read_as_gdal_reads_them(tmp_path, profile, window):
    with rasterio.open(path := written(tmp_path / "a.tif", **JPEG, **profile)) as raster:
        ours, theirs = read_jpeg_tiles(path, raster, window), raster.read(window=window).transpose(1, 2, 0)
    assert np.abs(ours.astype(int) - theirs).mean() < 1.5


@pytest.mark.parametrize("fault", ["deflate", "rgb", "sparse", "cut off"])
def test_any_other_raster_is_left_to_gdal(tmp_path, fault):
    changes = {"deflate": {"compress": "deflate", "photometric": "rgb"}, "rgb": {"photometric": "rgb"}}
    part = Window(0, 0, 256, 256) if fault == "sparse" else None
    path = written(tmp_path / "a.tif", part, sparse_ok=True, **JPEG | changes.get(fault, {}))
    if fault == "cut off":
        path.write_bytes(path.read_bytes()[:-500])
    with rasterio.open(path) as raster:
        assert read_jpeg_tiles(path, raster, Window(0, 0, 1001, 603)) is None
