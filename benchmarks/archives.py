"""Times archives through the command: two workers against one, a second run, and a sparse orthomosaic.

Usage: python benchmarks/archives.py [--keep DIR]
"""

import argparse
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import rasterio
from affine import Affine
from rasterio.windows import Window
from speed import SPARSE, by_command

from crackgis.simulation.flight import Flight, write_flight
from crackgis.simulation.orthomosaic import Mosaic, write_orthomosaic

SMALL = Flight(4, 25, size_px=(480, 360), focal_px=440, gsd_mm=3, cracking=SPARSE)


def archive(folder: Path, flight: Flight, count: int) -> Path:
    for n in range(count):
        if not (folder / str(n)).exists():
            write_flight(folder / str(n), replace(flight, site=(11.6, 48.1 + n / 100), seed=2100 + n))
    return folder


def sparse(path: Path, side_px: int) -> Path:
    """One cracked patch, in a file that stores nothing else."""
    write_orthomosaic(patch := path.with_suffix(".patch.tif"), Mosaic(seed=2003))
    with rasterio.open(patch) as source:
        at, bands = side_px // 3, source.read((1, 2, 3))
        profile = {"crs": source.crs, "transform": source.transform @ Affine.translation(-at, -at), "nodata": 0}
    with rasterio.open(
        path, "w", "GTiff", side_px, side_px, 3, dtype="uint8", tiled=True, sparse_ok=True, bigtiff="yes", **profile
    ) as raster:
        raster.write(bands, window=Window(at, at, *bands.shape[:0:-1]))
    return path


def timed(name: str, source: Path, output: Path, *options: str, against_s: float | None = None) -> float:
    start = time.perf_counter()
    peak_gb = by_command(source, output, *options)
    took_s = time.perf_counter() - start
    print(f"| {name} | {took_s:.1f} | {f'{took_s / against_s:.3f}' if against_s else ''} | {peak_gb:.2f} |", flush=True)
    return took_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="keep the simulated inputs here, and use them again")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out, folder = Path(scratch), given.keep or Path(scratch)
        eight = archive(folder / "eight", Flight(4, 6), 8)
        many, few = archive(folder / "twenty", SMALL, 20), archive(folder / "two", SMALL, 2)
        print("| Run | Seconds | Against the row above | Peak PSS, GB |\n|-|-|-|-|")
        last_s = timed("8 surveys of 24 photos of 3 MP, one worker", eight, out / "a", "--workers=1")
        shutil.rmtree(out / "a")
        timed("the same, two workers", eight, out / "a", "--workers=2", against_s=last_s)
        last_s = timed("2 surveys of 100 small photos", few, out / "b")
        last_s = timed("20 of them", many, out / "c", against_s=last_s)
        timed("the same again", many, out / "c", against_s=last_s)
        last_s = timed("20 MP in a sparse raster of 10,000 px a side", sparse(out / "d.tif", 10_000), out / "d.gpkg")
        timed("of 100,000 px a side", sparse(out / "e.tif", 100_000), out / "e.gpkg", against_s=last_s)


if __name__ == "__main__":
    main()
