"""Times `map` and `check`, through the command and through Python, against only reading the same files.

Usage: python benchmarks/speed.py [WORD ...] [--rounds N] [--command-only]
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import cv2
import rasterio
from inputs import named, source_of
from timing import CRACKGIS, commanded, heading, medians, parser_of, row, seconds

import crackgis
from crackgis.pipeline.schedulers import default_cores

TENFOLD = {
    "600 photos of 1 MP": "60 photos of 1 MP",
    "3,000 photos of 0.3 MP": "300 photos of 0.3 MP",
    "orthomosaic of 1,000 MP": "orthomosaic of 100 MP",
}


def only_read(source: Path) -> None:
    def decode(path: Path) -> None:
        cv2.imread(str(path))

    def read_share(first: int) -> None:
        with rasterio.open(source) as raster:
            for _, window in list(raster.block_windows())[first::cores]:
                raster.read(window=window)

    with ThreadPoolExecutor(cores := default_cores()) as pool:
        list(pool.map(decode, source.iterdir()) if source.is_dir() else pool.map(read_share, range(cores)))


def one_round(source: Path, in_python: bool) -> list[float]:
    """The seconds of reading, the ratios to that, the peak GB of `map`, and then the seconds behind the ratios."""
    with tempfile.TemporaryDirectory() as scratch:
        before_s = seconds(only_read, source)
        map_s, peak_gb = commanded(*CRACKGIS, "map", source, "-o", Path(scratch, "a.gpkg"))
        floor_s = (before_s + seconds(only_read, source)) / 2
        spans_s = [map_s, commanded(*CRACKGIS, "check", source)[0]]
        if in_python:
            spans_s += [seconds(crackgis.map_survey, source, Path(scratch, "b.gpkg")), seconds(crackgis.check, source)]
    return [floor_s, *(span_s / floor_s for span_s in spans_s), peak_gb, *spans_s]


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--command-only", action="store_true")
    given = parser.parse_args()
    jobs = ["`map`, ×", "`check`, ×", *([] if given.command_only else ["`map` in Python", "`check` in Python"])]
    print(f"{default_cores()} cores")
    heading("Input", "MB", "Reading it, s", *jobs, "Peak GB")
    spans_s = {}
    for name in named(given.words):
        source = source_of(name)
        figures = medians(partial(one_round, source, not given.command_only), given.rounds)
        size = sum(path.stat().st_size for path in (source.iterdir() if source.is_dir() else [source]))
        row(name, round(size / 1e6), *figures[: -len(jobs)])
        spans_s[name] = figures[-len(jobs) :]
    if pairs := [pair for pair in TENFOLD.items() if set(pair) <= spans_s.keys()]:
        heading("Ten times the input", *jobs)
    for large, small in pairs:
        row(large, *(a / b for a, b in zip(spans_s[large], spans_s[small], strict=True)))
    if not given.words:
        numpy = sys.executable, "-c", "import numpy"
        (ratio,) = medians(lambda: [commanded(*CRACKGIS, "--help")[0] / commanded(*numpy)[0]], 9)
        print(f"\n`crackgis --help` takes {ratio:.2f} times as long as importing numpy.")


if __name__ == "__main__":
    main()
