"""Trains each network on the same tiles for the same steps, and compares them.

Usage: python benchmarks/networks.py FOLDER [--width N] [--steps N]    (models already in FOLDER are not retrained)
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import crackgis
from crackgis.networks.model_file import load_model
from crackgis.networks.torch_models import new_network
from crackgis.segmentation.openvino_runtime import OpenVinoRuntime
from crackgis.training.data import each_labelled
from crackgis.training.loop import train
from crackgis.training.metrics import count
from crackgis.training.setup import Settings

DATA = Path(__file__).parents[2] / "shared/data"
SETS = ("concrete", "deck_vehicle", "pavement_uav", "uav75")
ROWS = {
    "cfm-net": ("cfm-net", ()),
    "bc-dunet": ("bc-dunet", ()),
    "unet": ("unet", ()),
    "cbam": ("cfm-net", ("gff", "mgmsib")),
    "gff": ("cfm-net", ("cbam", "mgmsib")),
    "mgmsib": ("cfm-net", ("cbam", "gff")),
    "default": ("default", ()),
}


def size(network: str, width: int | None, without: tuple[str, ...]) -> str:
    """Millions of parameters, and billions of multiply-adds on a 512 px tile."""
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        net = new_network(network, width, without)
        net(torch.zeros(1, 3, 512, 512))
    return f"{sum(p.numel() for p in net.parameters()) / 1e6:.2f} / {counter.get_total_flops() / 2e9:.1f}"


def megapixels_a_second(path: Path) -> float:
    runtime, tile, times_s = OpenVinoRuntime(load_model(path), 1), np.zeros((512, 512, 3), np.uint8), []
    for _ in range(9):
        start = time.perf_counter()
        runtime(tile)
        times_s.append(time.perf_counter() - start)
    return 512**2 / 1e6 / float(np.median(times_s))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--width", type=int, default=8, help="of the papers' networks")
    parser.add_argument("--steps", type=int, default=1500)
    given = parser.parse_args()
    data = [DATA / "cracks" / name for name in (*SETS, "walls")]
    backgrounds = [DATA / "backgrounds" / name for name in ("concrete", "ground", "panoramas")]
    widths = {row: None if row == "default" else given.width for row in ROWS}
    for row, (network, without) in ROWS.items():
        path = given.folder / f"{row}.safetensors"
        if not path.exists() or Path(f"{path}.checkpoint").exists():
            shape = {"network": network, "width": widths[row], "without": without}
            train(Settings(data, backgrounds, steps=given.steps, batch=8, tile=128, **shape), path)

    print(f"| Network | {' | '.join(SETS)} | M parameters / GMAC | MP/s | At full size |\n{'|-' * 8}|")
    for row, (network, without) in ROWS.items():
        path = given.folder / f"{row}.safetensors"
        counts = (count(partial(crackgis.segment, model=path), each_labelled(root, "test")) for root in data[:-1])
        scores = " | ".join(f"{each.scores()['centreline_f1']:.3f}" for each in counts)
        sizes = size(network, widths[row], without), size(network, None, without)
        print(f"| {row} | {scores} | {sizes[0]} | {megapixels_a_second(path):.1f} | {sizes[1]} |", flush=True)


if __name__ == "__main__":
    main()
