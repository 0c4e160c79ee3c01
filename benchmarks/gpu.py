"""Checks the cracks that a GPU finds against the CPU's, and times the whole job on each against only decoding.

It fails if under 97% of either's length lies within 3 px of the other's. With `--device torch-cpu` the GPU's code runs
on the CPU, which tries everything but the GPU itself.

Usage: python benchmarks/gpu.py [WORD ...] [--rounds N] [--device auto|cuda|mps|torch-cpu]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from inputs import REAL, named, source_of
from scipy.spatial import KDTree
from speed import only_read
from timing import CRACKGIS, commanded, heading, medians, parser_of, row, seconds

from crackgis.geometry.polylines import resample
from crackgis.pipeline.loading import load
from crackgis.segmentation.devices import choose_device

INPUTS = ["60 photos of 21 MP, 80% and 70% overlap", "orthomosaic of 100 MP", *REAL]
SAME_LINE_PX, LEAST_SHARED = 3, 0.97

# The command, with every crack model given to torch.
_TORCH_ON_CPU = """
import sys, torch
from crackgis.cli.main import main
from crackgis.networks.model_file import load_model
from crackgis.networks.torch_models import to_network
from crackgis.segmentation import segmenter
from crackgis.segmentation.torch_runtime import TorchRuntime
runtime = TorchRuntime(to_network(load_model(None)), torch.device("cpu"))
segmenter.runtime_for = lambda *_: runtime
sys.exit(main([*sys.argv[1:], "--device", "cpu"]))
"""


def along_cracks(survey: Path) -> np.ndarray:
    """A row for each pixel's length of crack: its place, the pixel's size in metres, and the crack's width."""
    rows = [np.empty((0, 5))]
    for crack in load(survey, pictures=False).counted:
        pixel_m, width_mm = crack.evidence.gsd_mm / 1000, crack.size.width_mean_mm or np.nan
        points = np.concatenate([resample(line, pixel_m) for line in crack.lines])
        rows.append(np.column_stack([points, np.full((len(points), 2), (pixel_m, width_mm))]))
    return np.concatenate(rows)


def compared(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """The share of our length that they have too, and the median relative difference in width there."""
    distance_m, nearest = KDTree(theirs[:, :3]).query(ours[:, :3])
    shared = distance_m < SAME_LINE_PX * ours[:, 3]
    return float(shared.mean()), float(np.nanmedian(np.abs(theirs[nearest[shared], 4] / ours[shared, 4] - 1)))


def one_round(source: Path, device: str) -> list[float]:
    def mapped(output: Path, name: str) -> float:
        if name == "torch-cpu":
            return commanded(sys.executable, "-c", _TORCH_ON_CPU, "map", source, "-o", output)[0]
        return commanded(*CRACKGIS, "map", source, "-o", output, "--device", name)[0]

    with tempfile.TemporaryDirectory() as scratch:
        outputs, floor_s = [Path(scratch, name) for name in ("cpu.gpkg", "gpu.gpkg")], seconds(only_read, source)
        cpu_s, gpu_s = map(mapped, outputs, ("cpu", device))
        by_cpu, by_gpu = map(along_cracks, outputs)
    found, width_difference = compared(by_cpu, by_gpu)
    return [floor_s, cpu_s / floor_s, gpu_s / floor_s, found, compared(by_gpu, by_cpu)[0], width_difference]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--device", default="auto", choices=["auto", "cuda", "mps", "torch-cpu"])
    given = parser.parse_args()
    if (device := given.device if given.device == "torch-cpu" else choose_device(given.device).name) == "cpu":
        sys.exit("torch finds no GPU here. To try the GPU's code on the CPU, give --device torch-cpu.")
    shares = "Of the CPU's length, found", "Of its own, on the CPU's", "Widths differ by"
    heading("Input", "Reading it, s", "CPU, ×", f"{device}, ×", *shares)
    differing = []
    for name in named(given.words) if given.words else INPUTS:
        figures = medians(partial(one_round, source_of(name), device), given.rounds)
        row(name, *figures[:3], *(f"{share:.1%}" for share in figures[3:]))
        differing += [name] * (not all(share >= LEAST_SHARED for share in figures[3:5]))
    if differing:
        sys.exit(f"The cracks differ from the CPU's on: {', '.join(differing)}")


if __name__ == "__main__":
    main()
