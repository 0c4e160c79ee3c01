"""One job for one peer, run by `peers.py` in the peers' own environment.

Usage: python peer_jobs.py PEER FOLDER INPUT PRECISION TILE_PX
It prints the seconds that the job took, without imports, and the crack pixels that it found.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import rasterio

OVERLAP_PX = 96  # what crackgis discards between two tiles
Job = Callable[[], np.ndarray | Path]


def geo_inference(folder: Path, raster: str, precision: str, tile_px: int) -> Job:
    """Its tiles always overlap by half."""
    import torch
    from geo_inference.geo_inference import GeoInference

    torch.set_num_threads(1)
    model = str(folder / f"{precision}.pt")
    peer = GeoInference(model, str(folder), device="cpu", num_classes=1, prediction_threshold=0.5)
    return lambda: folder / peer(raster, patch_size=tile_px, workers=len(os.sched_getaffinity(0)))


def geoai(folder: Path, raster: str, precision: str, tile_px: int) -> Job:
    """By `predict_geotiff`, the faster of its two ways."""
    import torch
    from geoai.inference import predict_geotiff

    # It gives the mask the input's profile, and fails on the colour space of a JPEG-compressed one.
    open_raster = rasterio.open
    rasterio.open = lambda *given, photometric=None, **profile: open_raster(*given, **profile)
    model, options = torch.jit.load(folder / f"{precision}.pt"), {"output_dtype": "uint8", "output_nodata": 255}
    options |= {"preprocess_fn": lambda tile: tile, "postprocess_fn": lambda mask: mask > 0.5, "blend_mode": "none"}
    options |= {"device": "cpu", "compress": "packbits", "verbose": False}
    return lambda: Path(predict_geotiff(model, raster, str(folder / "mask.tif"), tile_px, OVERLAP_PX, 1, **options))


def geodeep(folder: Path, raster: str, precision: str, tile_px: int) -> Job:
    import onnx
    from geodeep import segment
    from onnxruntime import quantization

    model = onnx.load(folder / "two_classes.onnx")
    for side in model.graph.input[0].type.tensor_type.shape.dim[2:]:
        side.dim_value = tile_px
    onnx.save(model, path := folder / "geodeep.onnx")
    if precision == "int8":
        tiles = iter(np.load(folder / "cracked tiles.npy")[:, None, :, :tile_px, :tile_px])

        class Tiles(quantization.CalibrationDataReader):
            def get_next(self) -> dict | None:
                return None if (tile := next(tiles, None)) is None else {"rgb": tile / np.float32(255)}

        quantization.quantize_static(path, path, Tiles(), activation_type=quantization.QuantType.QUInt8)
    settings = {"model_type": '"Segmentor"', "resolution": "0", "seg_small_segment": "0"}
    onnx.helper.set_model_props(model := onnx.load(path), settings | {"tiles_overlap": str(100 * OVERLAP_PX / tile_px)})
    onnx.save(model, path)
    return lambda: segment(raster, str(path), max_threads=len(os.sched_getaffinity(0)))


def skan(folder: Path, mask_file: str, precision: str, tile_px: int) -> Job:
    from scipy.ndimage import distance_transform_edt
    from skan import Skeleton, summarize
    from skimage.morphology import skeletonize

    def measure(mask: np.ndarray) -> np.ndarray:
        widths_px = 2 * distance_transform_edt(mask) * skeletonize(mask)
        summarize(Skeleton(widths_px), separator="_")
        return mask

    measure(np.eye(50, dtype=bool))  # skan compiles on first use
    mask = np.load(mask_file)
    return lambda: measure(mask)


if __name__ == "__main__":
    peer, folder, source, precision, tile_px = sys.argv[1:]
    job = globals()[peer](Path(folder), source, precision, int(tile_px))
    start = time.perf_counter()
    result = job()
    seconds = time.perf_counter() - start
    if isinstance(result, Path):
        with rasterio.open(result) as mask:
            result = mask.read(1)
    print(json.dumps([seconds, int(np.count_nonzero(result == 1))]))
