"""Times the other commands, and their Python calls, on an input and on ten times that input.

Usage: python benchmarks/commands.py
"""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import cv2
import geopandas
import numpy as np
from inputs import drawn_survey, kept, simulated
from timing import CRACKGIS, commanded, heading, medians, row, seconds

import crackgis
from crackgis.training.data import read_rgb

CRACKS = 2_000, 20_000


def labelled(rgb: np.ndarray, count: int) -> Path:
    def write(folder: Path) -> None:
        mask = (crackgis.segment(rgb) > 0.5) * np.uint8(255)
        for kind, picture in (("images", rgb), ("masks", mask)):
            (folder / kind).mkdir(parents=True)
            for n, (y, x) in enumerate(np.random.default_rng(0).integers(3400, size=(count, 2))):
                cv2.imwrite(str(folder / kind / f"{n}.png"), picture[y : y + 512, x : x + 512])

    return kept(f"{count} labelled tiles", write)


def on_surveys(folder: Path, count: int) -> dict[str, tuple[list[object], Callable[[], object] | None]]:
    """Each command's arguments, and the same as a call."""
    old, new, growth = drawn_survey(count, 2026), drawn_survey(count, 2027), folder / "growth.gpkg"
    copy, page = shutil.copy(new, folder / "copy.gpkg"), folder / "report.html"
    line = geopandas.read_file(new, layer="cracks", rows=1).get_coordinates().to_numpy()[[0, -1]]
    jobs = {
        "`track`": (
            ["track", old, new, "-o", growth, "--overwrite"],
            lambda: crackgis.track([old, new], growth, overwrite=True),
        ),
        "`regrade`": (["regrade", copy, "--standard", "mlit"], lambda: crackgis.regrade(copy, "mlit")),
        "`report`": (["report", new, "-o", page], lambda: crackgis.report(new, page)),
        "`trace`": (["trace", new, "--face", "F1", "--points", line.tolist()], None),
    }
    for path in (folder / f"export.{kind}" for kind in ("csv", "geojson", "dxf")):
        jobs[f"`export` to {path.suffix}"] = (
            ["export", new, "-o", path, "--overwrite"],
            lambda path=path: crackgis.export(new, path, overwrite=True),
        )
    return jobs


def main(folder: Path) -> None:
    heading("Work", "Small, s", "Ten times it, s", "×", "In Python, small, s", "Ten times it, s", "×")

    def tenfold(small: Callable[[], float], large: Callable[[], float], rounds: int = 3) -> list[float]:
        return medians(lambda: [small_s := small(), large_s := large(), large_s / small_s], rounds)

    def command(arguments: list[object]) -> Callable[[], float]:
        return lambda: commanded(*CRACKGIS, *arguments)[0]

    def call(work: Callable[..., object], *arguments: object) -> Callable[[], float]:
        return lambda: seconds(work, *arguments)

    paths = [drawn_survey(count, 2027) for count in CRACKS]
    reading = (call(lambda path: geopandas.read_file(path, layer="cracks"), path) for path in paths)
    row("GeoPandas reading 2,000 cracks", "", "", "", *tenfold(*reading))
    small, large = (on_surveys(Path(tempfile.mkdtemp(dir=folder)), count) for count in CRACKS)
    for name in small:
        arguments, calls = zip(small[name], large[name], strict=True)
        row(name, *tenfold(*map(command, arguments)), *(tenfold(*map(call, calls)) if calls[0] else ("", "", "")))

    photo = read_rgb(simulated("60 photos of 21 MP, 80% and 70% overlap") / "DJI_0023.JPG")
    pictures = photo, np.tile(photo, (2, 5, 1))
    for _ in range(3):  # until each core has its kernels, or the small picture would seem slow
        crackgis.segment(photo)
    row("`segment`, 21 MP", "", "", "", *tenfold(*(call(crackgis.segment, rgb) for rgb in pictures)))
    measuring = (call(crackgis.measure, rgb, crackgis.segment(rgb) > 0.5, 0.8) for rgb in pictures)
    row("`measure`, 21 MP", "", "", "", *tenfold(*measuring))
    sets = labelled(photo, 50), labelled(photo, 500)
    row("`evaluate`, 50 tiles", *tenfold(*(command(["evaluate", "--data", data]) for data in sets)), "", "", "")
    training = ["train", "--epochs", 1, "-o", folder / "model.safetensors", "--overwrite", "--data"]
    row("`train`, one pass over 50 tiles", *tenfold(*(command([*training, data]) for data in sets), 1), "", "", "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
