"""Maps simulated surveys and scores them against their known cracks.

Usage: python benchmarks/accuracy.py [--seed N] [--only WORD] [--keep DIR]
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import crackgis
from crackgis.simulation.flight import Flight, write_flight
from crackgis.simulation.orthomosaic import Mosaic, write_orthomosaic
from crackgis.simulation.scene import Cracking, Optics
from crackgis.simulation.truth import score
from crackgis.training.data import read_rgb

BACKGROUNDS = Path(__file__).parents[2] / "shared/data/backgrounds/concrete"


def real_concrete() -> np.ndarray:
    """Photographed tiles side by side, each levelled so that the joins hardly show."""
    import cv2

    tiles = [read_rgb(path).mean(axis=2, dtype=np.float32) for path in sorted(BACKGROUNDS.iterdir())]
    tiles = [(tile / cv2.GaussianBlur(tile, (0, 0), 20)) ** 1.35 for tile in tiles if tile.std() < 12][:100]
    return np.block([tiles[row * 10 : row * 10 + 10] for row in range(10)])


def cases() -> dict[str, Flight | Mosaic]:
    usual = Cracking(per_m2=2)
    mosaic = Mosaic(size_m=(5, 4), cracking=usual)
    flight = Flight(strips=4, photos_per_strip=8, size_px=(2640, 1978), cracking=usual)
    found = {
        "orthomosaic": mosaic,
        "orthomosaic, rough concrete": replace(mosaic, cracking=replace(usual, roughness=1.8)),
        "orthomosaic, nearly straight cracks": replace(
            mosaic, cracking=replace(usual, kink_rad=(0.05, 0.12), raggedness=(0.05, 0.15))
        ),
        "deck": flight,
        "deck, soft and noisy": replace(flight, optics=Optics(1.1, 4.0)),
        "deck, 25 degrees oblique": replace(flight, oblique_deg=25),
        "deck, no lens calibration": replace(flight, calibrated=False),
        "wall": replace(flight, tilt_deg=90),
        "soffit": replace(flight, tilt_deg=178),
    }
    if BACKGROUNDS.is_dir():
        photographed = replace(usual, fine_texture=real_concrete())
        found["orthomosaic, photographed concrete"] = replace(mosaic, cracking=photographed)
        found["deck, photographed concrete"] = replace(flight, cracking=photographed)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1000)
    parser.add_argument("--only", default="")
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    print(
        "| Survey | Cracks | Found | Real | One feature | Length error | Width error, mm | Within 2σ | Position, mm |"
    )
    print("|-|-|-|-|-|-|-|-|-|")
    for number, (name, case) in enumerate(cases().items()):
        if given.only not in name:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = given.keep / str(number) if given.keep else Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            case = replace(case, seed=given.seed + number)
            if isinstance(case, Flight):
                truth = write_flight(source := folder / "photos", case)
            else:
                truth = write_orthomosaic(source := folder / "ortho.tif", case)
            crackgis.map_survey(source, folder / "cracks.gpkg", overwrite=True)
            s = score(folder / "cracks.gpkg", truth)
        print(
            f"| {name} | {len(truth.cracks)} | {s.found:.1%} | {s.real:.1%} | {s.one_feature:.0%} "
            f"| {s.length_error:.1%} | {s.width_error_mm:.3f} | {s.within_two_sigma:.0%} "
            f"| {1000 * s.position_error_m:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
