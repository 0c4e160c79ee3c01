"""Times crackgis against other tools that are given its network, and against the paper's network.

Usage: python benchmarks/peers.py PYTHON    (that of an environment with benchmarks/peers.txt installed)
"""

import json
import os
import subprocess
import sys
import tempfile
import warnings
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np
import psutil
import rasterio
import torch
from inputs import simulated
from timing import CRACKGIS, commanded, heading, medians, row, seconds
from torch import nn

import crackgis
from crackgis.networks.model_file import load_model, save_model
from crackgis.networks.torch_models import new_network, to_model, to_network
from crackgis.training.data import read_rgb

PRECISIONS = {"geo_inference": ("fp32", "bf16"), "geoai": ("fp32", "bf16"), "geodeep": ("fp32", "int8")}
TILES_PX = (512, 1024)
OFFLINE = {"HF_HUB_OFFLINE": "1", "NO_ALBUMENTATIONS_UPDATE": "1", "PROJ_NETWORK": "OFF"}


class Probability(nn.Module):
    def __init__(self, kind: torch.dtype) -> None:
        super().__init__()
        self.kind, self.network = kind, to_network(load_model(None)).to(kind, memory_format=torch.channels_last)

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        return self.network(rgb.to(self.kind, memory_format=torch.channels_last)).sigmoid().float()


class TwoClasses(Probability):
    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        crack = self.network(255 * rgb).sigmoid()
        return torch.cat([1 - crack, crack], 1)


def export(folder: Path) -> None:
    tile = torch.zeros(1, 3, 64, 64)
    for name, kind in (("fp32", torch.float32), ("bf16", torch.bfloat16)):
        torch.jit.freeze(torch.jit.trace(Probability(kind).eval(), tile)).save(folder / f"{name}.pt")
    names = {"input_names": ["rgb"], "dynamic_axes": {"rgb": {2: "height", 3: "width"}}}
    torch.onnx.export(TwoClasses(torch.float32).eval(), (tile,), folder / "two_classes.onnx", dynamo=False, **names)


def by_peer(peer: str, folder: Path, source: Path, precision: str = "", tile_px: int = 0) -> tuple[float, int] | str:
    """Its seconds and the crack pixels that it found, or why it gave none."""
    command = sys.argv[1], Path(__file__).with_name("peer_jobs.py"), peer, folder, source, precision, str(tile_px)
    most_bytes = 0.85 * psutil.virtual_memory().available
    with (folder / "log").open("w+") as log:
        process = psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT, env=os.environ | OFFLINE)
        while process.poll() is None:
            with suppress(psutil.Error):
                if process.memory_info().rss > most_bytes:
                    process.kill()
                    return f"stopped at {most_bytes / 1e9:.0f} GB of memory"
                process.wait(0.2)
        log.seek(0)
        last = log.read().splitlines()[-1]
    return json.loads(last) if last.startswith("[") else f"failed: {last}"


def masks(folder: Path) -> None:
    export(folder)
    heading("Peer", "Its fastest settings", "Orthomosaic", "Its mask, s", "Times `map`", "Crack pixels")
    small = simulated("orthomosaic of 20 MP")
    rasters = {size: simulated(f"orthomosaic of {size}") for size in ("100 MP", "1,000 MP")}
    with rasterio.open(small) as raster:
        tiles = [raster.read(window=((y, y + 1024), (x, x + 1024))) for y, x in product((500, 1500, 2500), repeat=2)]
    np.save(folder / "cracked tiles.npy", tiles)  # to calibrate int8 on
    for peer, precisions in PRECISIONS.items():
        trials = {settings: by_peer(peer, folder, small, *settings) for settings in product(precisions, TILES_PX)}
        best = min(trials, key=lambda settings: np.inf if isinstance(found := trials[settings], str) else found[0])
        for name, raster in rasters.items():
            ours_s = commanded(*CRACKGIS, "map", raster, "-o", folder / f"{peer} {name}.gpkg")[0]
            found = by_peer(peer, folder, raster, *best)
            figures = (found, "", "") if isinstance(found, str) else (found[0], found[0] / ours_s, f"{found[1]:,}")
            row(peer, "{}, {} px".format(*best), name, *figures)


def measuring(folder: Path, rgb: np.ndarray) -> None:
    np.save(path := folder / "mask.npy", mask := crackgis.segment(rgb) > 0.5)
    crackgis.measure(rgb[:99], mask[:99], 0.8)  # its imports

    def one_round() -> list[float]:
        ours_s, theirs_s = seconds(crackgis.measure, rgb, mask, 0.8), by_peer("skan", folder, path)[0]
        return [ours_s, theirs_s, theirs_s / ours_s]

    row(
        f"`measure` on {mask.sum():,} crack pixels in 21 MP",
        "skeletonize, distance transform, `skan`",
        *medians(one_round),
    )


def segmenting(folder: Path, rgb: np.ndarray) -> None:
    """Weights do not change the time. At the paper's stride a 21 MP photo is 300 tiles, of which 9 are run."""
    save_model(to_model(new_network("cfm-net"), "cfm-net", "mask", {}), path := folder / "cfm-net.safetensors")
    paper = {"model": path, "device": "cpu", "tiling": "cfm-net", "structure_filter": False}
    tiles = np.prod([len(range(0, side - 256, 256)) for side in rgb.shape[:2]])
    crackgis.segment(rgb[:512, :512], **paper)
    for _ in range(3):  # until each core has its kernels
        crackgis.segment(rgb, device="cpu")

    def one_round() -> list[float]:
        theirs_s = seconds(crackgis.segment, rgb[:1024, :1024], **paper) * tiles / 9
        ours_s = sum(seconds(crackgis.segment, rgb, device="cpu") for _ in range(9)) / 9
        return [ours_s, float(theirs_s), float(theirs_s / ours_s)]

    row("`segment` on 21 MP", "full-size CFM-Net, at its paper's tiling", *medians(one_round))


def main() -> None:
    warnings.simplefilter("ignore")  # torch's notices that TorchScript, which two peers need, is deprecated
    rgb = read_rgb(simulated("60 photos of 21 MP, 80% and 70% overlap") / "DJI_0023.JPG")
    with tempfile.TemporaryDirectory() as scratch:
        heading("crackgis", "Against", "Ours, s", "Theirs, s", "Times as fast")
        measuring(Path(scratch), rgb)
        segmenting(Path(scratch), rgb)
        masks(Path(scratch))


if __name__ == "__main__":
    main()
