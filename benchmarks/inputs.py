"""The inputs of the timings. Each simulated one is made once, and kept in `.bench/` or in `CRACKGIS_BENCH`."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from crackgis.simulation.flight import Flight, write_flight
from crackgis.simulation.girder_bridge import GirderBridge, write_girder_bridge
from crackgis.simulation.orthomosaic import Mosaic, write_orthomosaic
from crackgis.simulation.scene import Cracking, Optics
from crackgis.simulation.shapes import crack_ribbon

ROOT = Path(__file__).parents[1]
FOLDER = Path(os.environ.get("CRACKGIS_BENCH") or ROOT / ".bench")
STRUCTURES = ROOT.parent / "shared/data/structures"
SPARSE = Cracking(per_m2=0.5)

# A Mavic 3 Enterprise 3 m above a deck.
_LARGE = Flight(4, 15, size_px=(5280, 3956), focal_px=3713, overlap=(0.8, 0.7), cracking=SPARSE, seed=3000)
_LONG = Flight(3, 200, size_px=(1200, 900), focal_px=1100, gsd_mm=1.5, cracking=SPARSE, seed=3004)
_LONGEST = Flight(3, 1000, size_px=(640, 480), focal_px=590, gsd_mm=2, cracking=SPARSE, seed=3009)
CASES = {
    "60 photos of 21 MP, 80% and 70% overlap": _LARGE,
    "60 photos of 21 MP, 70% and 60% overlap": replace(_LARGE, overlap=(0.7, 0.6), seed=3001),
    "60 grainy photos of 21 MP, 70% and 60% overlap": replace(
        _LARGE, overlap=(0.7, 0.6), optics=Optics(noise_levels=6), seed=3007
    ),
    "12 photos of 3 MP": Flight(seed=3002),
    "60 photos of 1 MP": replace(_LONG, photos_per_strip=20),
    "600 photos of 1 MP": _LONG,
    "300 photos of 0.3 MP": replace(_LONGEST, photos_per_strip=100),
    "3,000 photos of 0.3 MP": _LONGEST,
    "the girder bridge": GirderBridge(seed=3, vehicle=True),
    "orthomosaic of 20 MP": Mosaic(seed=3003),
    "orthomosaic of 100 MP": Mosaic(size_m=(6, 3.9), cracking=SPARSE, seed=3005),
    "orthomosaic of 1,000 MP": Mosaic(size_m=(25, 9.4), cracking=SPARSE, seed=3006),
}
REAL = [name for name in ("fountain", "entry") if (STRUCTURES / name).is_dir()]


def kept(name: str, write: Callable[[Path], object]) -> Path:
    if not (path := FOLDER / name).exists():
        FOLDER.mkdir(exist_ok=True)
        write(draft := path.with_name(f"draft {name}"))
        draft.rename(path)
    return path


def simulated(name: str) -> Path:
    if isinstance(case := CASES[name], Flight):
        return kept(name, lambda path: write_flight(path, case))
    if isinstance(case, GirderBridge):
        return kept(name, lambda path: write_girder_bridge(path, case))
    return kept(f"{name}.tif", lambda path: write_orthomosaic(path, case))


def source_of(name: str) -> Path:
    """A simulated input, or the photos of a real structure."""
    return simulated(name) if name in CASES else STRUCTURES / name / "photos"


def named(words: Sequence[str], among: Iterable[str] = (*CASES, *REAL)) -> list[str]:
    """The names that hold any of the words, or all of them."""
    return [name for name in among if not words or any(word in name for word in words)]


def drawn_survey(count: int, year: int) -> Path:
    """Of so many cracks, a multiple of 40. One in twenty is a third shorter in 2026."""
    sys.path.insert(0, str(ROOT))
    from tests.drawn_survey import crack, survey

    def write(path: Path) -> None:
        rng, cracks, length_m = np.random.default_rng(3008), [], count / 100 + 1
        for n, place in enumerate(np.ndindex(count // 40, 40)):
            start, shape = np.multiply(place, (0.4, 0.9)) + (0.3, 0.1), {"step": 0.004, "grain": 0.02, "kink_rad": 0.15}
            line = crack_ribbon(rng, start, np.pi / 2, rng.uniform(0.3, 0.7), 1e-3, **shape).centre
            shorter = year == 2026 and not n % 20
            cracks.append(crack(line[: len(line) * 2 // 3 if shorter else None], width_mm=rng.uniform(0.2, 2)))
        survey(path, cracks, year, [(0, length_m, 0.2)], sizes_m=[(length_m, 37)], pictured=[])

    return kept(f"{count} cracks in {year}.gpkg", write)
