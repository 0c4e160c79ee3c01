"""Times archives through the command: two workers against one, a second run, and a sparse orthomosaic.

Usage: python benchmarks/archives.py
"""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import rasterio
from affine import Affine
from inputs import SPARSE, kept, simulated
from rasterio.windows import Window
from timing import CRACKGIS, commanded, heading, medians, row

from crackgis.simulation.flight import Flight, write_flight

SMALL = Flight(4, 25, size_px=(480, 360), focal_px=440, gsd_mm=3, cracking=SPARSE)
USUAL = Flight(4, 6, size_px=(4000, 3000), cracking=SPARSE)


def archive(name: str, flight: Flight, count: int) -> Path:
    def write(folder: Path) -> None:
        for n in range(count):
            write_flight(folder / str(n), replace(flight, site=(11.6, 48.1 + n / 100), seed=3100 + n))

    return kept(f"{count} {name}", write)


def sparse(side_px: int) -> Path:
    """One cracked patch, in a file that stores nothing else."""

    def write(path: Path) -> None:
        with rasterio.open(simulated("orthomosaic of 20 MP")) as source:
            at, bands = side_px // 3, source.read((1, 2, 3))
            profile = {"crs": source.crs, "transform": source.transform @ Affine.translation(-at, -at), "nodata": 0}
        with rasterio.open(
            path, "w", "GTiff", side_px, side_px, 3, dtype="uint8", tiled=True, sparse_ok=True, bigtiff="yes", **profile
        ) as raster:
            raster.write(bands, window=Window(at, at, *bands.shape[:0:-1]))

    return kept(f"sparse {side_px}.tif", write)


def compared(folder: Path, rounds: int, runs: dict[str, tuple[object, ...]]) -> None:
    """Each run has its input, its output's name and its options."""

    def one_round() -> list[float]:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        found = [
            commanded(*CRACKGIS, "map", source, "-o", folder / name, *rest) for source, name, *rest in runs.values()
        ]
        return [figure for n, (span_s, gb) in enumerate(found) for figure in (span_s, span_s / found[n - 1][0], gb)]

    figures = medians(one_round, rounds)
    for n, name in enumerate(runs):
        row(name, figures[3 * n], figures[3 * n + 1] if n else "", figures[3 * n + 2])


def main(folder: Path) -> None:
    few, many = archive("surveys", SMALL, 2), archive("surveys", SMALL, 20)
    heading("Run", "Seconds", "Against the row above", "Largest process, GB")
    for size, eight, rounds in (
        ("3 MP", archive("surveys", Flight(4, 6), 8), 3),
        ("12 MP", archive("flights", USUAL, 8), 1),
    ):
        one_worker, two_workers = (eight, "a", "--workers=1"), (eight, "b", "--workers=2")
        compared(
            folder, rounds, {f"8 surveys of 24 photos of {size}, two workers": two_workers, "one worker": one_worker}
        )
    compared(folder, 1, {"2 surveys of 100 small photos": (few, "a"), "20 of them": (many, "b"), "again": (many, "b")})
    small, large = (sparse(10_000), "a.gpkg"), (sparse(100_000), "b.gpkg")
    compared(folder, 3, {"20 MP in a sparse raster of 10,000 px a side": small, "of 100,000 px a side": large})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch, "out"))
