"""Checks the cracks that a GPU finds against the CPU's, and times the whole job on each against only decoding.

It fails if under 97% of the GPU's length lies within 3 px of the CPU's in fp32, or the other way round. The CPU's usual
int8 is compared too, and decides nothing: a doubtful trace may fall either way between precisions. With
`--device torch-cpu` the GPU's code runs on the CPU, which tries everything but the GPU itself.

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

# What is done before the command runs on the CPU, for each runtime that it has no option for.
PATCHES = {
    "fp32": """
from crackgis.segmentation import openvino_runtime as ours
compiled = ours._compiled
ours._compiled = lambda model, threads, _, shape: compiled(
    model, threads, None if model.target == "structure" else "f32", shape
)
""",
    "torch-cpu": """
import torch
from crackgis.networks.model_file import load_model
from crackgis.networks.torch_models import to_network
from crackgis.segmentation import segmenter
from crackgis.segmentation.torch_runtime import TorchRuntime
runtime = TorchRuntime(to_network(load_model(None)), torch.device("cpu"))
segmenter.runtime_for = lambda *_: runtime
""",
}
COMMAND = "from crackgis.cli.main import main; raise SystemExit(main())"


def along_cracks(survey: Path) -> np.ndarray:
    """A row for each pixel's length of crack: its place, the pixel's size in metres, and the crack's width."""
    rows = [np.empty((0, 5))]
    for crack in load(survey, pictures=False).counted:
        pixel_m, width_mm = crack.evidence.gsd_mm / 1000, crack.size.width_mean_mm or np.nan
        points = np.concatenate([resample(line, pixel_m) for line in crack.lines])
        rows.append(np.column_stack([points, np.full((len(points), 2), (pixel_m, width_mm))]))
    return np.concatenate(rows)


def compared(ours: np.ndarray, theirs: np.ndarray) -> tuple[float, float]:
    """The lesser share of either's length that both have, and the median relative difference in width there."""
    shares = []
    for one, other in ((ours, theirs), (theirs, ours)):
        distance_m, nearest = KDTree(other[:, :3]).query(one[:, :3])
        shares.append((shared := distance_m < SAME_LINE_PX * one[:, 3]).mean())
    return float(np.min(shares)), float(np.nanmedian(np.abs(other[nearest[shared], 4] / one[shared, 4] - 1)))


def mapped(source: Path, device: str) -> tuple[float, np.ndarray]:
    """The command's seconds, and its cracks."""
    command = (sys.executable, "-c", PATCHES[device] + COMMAND) if device in PATCHES else CRACKGIS
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "a.gpkg")
        span_s = commanded(*command, "map", source, "-o", output, "--device", "cpu" if device in PATCHES else device)[0]
        return span_s, along_cracks(output)


def one_round(source: Path, device: str) -> list[float]:
    floor_s = seconds(only_read, source)
    (cpu_s, by_cpu), (gpu_s, by_gpu), (_, in_fp32) = (mapped(source, name) for name in ("cpu", device, "fp32"))
    return [floor_s, cpu_s / floor_s, gpu_s / floor_s, *compared(by_gpu, in_fp32), *compared(by_gpu, by_cpu)]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--device", default="auto", choices=["auto", "cuda", "mps", "torch-cpu"])
    given = parser.parse_args()
    if (device := given.device if given.device == "torch-cpu" else choose_device(given.device).name) == "cpu":
        sys.exit("torch finds no GPU here. To try the GPU's code on the CPU, give --device torch-cpu.")
    shares = "Length shared with fp32", "Widths differ by", "With the CPU's usual precision", "Widths differ by"
    heading("Input", "Reading it, s", "CPU, ×", f"{device}, ×", *shares)
    differing = []
    for name in named(given.words) if given.words else INPUTS:
        figures = medians(partial(one_round, source_of(name), device), given.rounds)
        row(name, *figures[:3], *(f"{share:.1%}" for share in figures[3:]))
        differing += [name] * (not figures[3] >= LEAST_SHARED)
    if differing:
        sys.exit(f"The cracks differ from the CPU's on: {', '.join(differing)}")


if __name__ == "__main__":
    main()
