"""Times `map`, through the command and through Python, against only reading the same files on the same cores.

Usage: python benchmarks/speed.py [--only WORD] [--repeats N] [--keep DIR]
"""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

import cv2
import psutil
import rasterio
from dask.system import CPU_COUNT

import crackgis
from crackgis.simulation.flight import Flight, write_flight
from crackgis.simulation.orthomosaic import Mosaic, write_orthomosaic
from crackgis.simulation.scene import Cracking

SPARSE = Cracking(per_m2=0.5)
# A Mavic 3 Enterprise 3 m above a deck, at 80% and 70% overlap.
FLIGHT = Flight(4, 15, size_px=(5280, 3956), focal_px=3713, overlap=(0.8, 0.7), cracking=SPARSE, seed=2000)
LONG = Flight(3, 200, size_px=(1200, 900), focal_px=1100, gsd_mm=1.5, cracking=SPARSE, seed=2004)
CASES = {
    "60 photos of 21 MP": FLIGHT,
    "60 photos of 21 MP, 70% and 60% overlap": replace(FLIGHT, overlap=(0.7, 0.6)),
    "12 photos of 3 MP": Flight(seed=2001),
    "orthomosaic of 0.4 gigapixels": Mosaic(size_m=(14, 7), cracking=SPARSE, seed=2002),
    "orthomosaic of 20 megapixels": Mosaic(seed=2003),
    "60 photos of 1 MP along a deck": replace(LONG, photos_per_strip=20),
    "600 photos of 1 MP along a deck": LONG,
}


def only_read(source: Path) -> None:
    def decode(path: Path) -> None:
        cv2.imread(str(path))

    def read_share(first: int) -> None:
        with rasterio.open(source) as raster:
            for _, window in list(raster.block_windows())[first::CPU_COUNT]:
                raster.read(window=window)

    with ThreadPoolExecutor(CPU_COUNT) as pool:
        list(pool.map(decode, source.iterdir()) if source.is_dir() else pool.map(read_share, range(CPU_COUNT)))


def by_command(source: Path, output: Path, *options: str) -> float:
    """Returns the peak PSS of all its processes, in GB."""
    command = [sys.executable, "-m", "crackgis", "map", source, "-o", output, *options, "--progress", "none"]
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while True:
        with suppress(psutil.Error):
            peak = max(peak, sum(each.memory_full_info().pss for each in [process, *process.children(recursive=True)]))
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.25):
                sys.exit(f"crackgis map failed on {source}")
            return peak / 1e9


def measure(source: Path, output: Path, repeats: int) -> str:
    rounds = []
    for _ in range(repeats):
        start = time.perf_counter()
        only_read(source)
        read = time.perf_counter()
        peak_gb = by_command(source, output, "--overwrite")
        commanded = time.perf_counter()
        crackgis.map_survey(source, output, overwrite=True)
        called = time.perf_counter()
        subprocess.run([sys.executable, "-m", "crackgis", "check", source], capture_output=True, check=True)
        floor_s, spans_s = read - start, (commanded - read, called - commanded, time.perf_counter() - called)
        rounds.append((floor_s, *(span_s / floor_s for span_s in spans_s), peak_gb))
    return "{:.2f} | {:.1f} | {:.1f} | {:.1f} | {:.2f}".format(*map(median, zip(*rounds, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="keep the simulated inputs here, and use them again")
    given = parser.parse_args()
    print(
        f"{CPU_COUNT} cores\n\n"
        "| Input | Reading it, s | Command, × | Python, × | `check`, × | Peak PSS, GB |\n|-|-|-|-|-|-|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for number, (name, case) in enumerate(CASES.items()):
            if given.only not in name:
                continue
            source = folder / (f"{number}" if isinstance(case, Flight) else f"{number}.tif")
            if not source.exists():
                write_flight(source, case) if isinstance(case, Flight) else write_orthomosaic(source, case)
            print(f"| {name} | {measure(source, folder / f'{number}.gpkg', given.repeats)} |", flush=True)


if __name__ == "__main__":
    main()
