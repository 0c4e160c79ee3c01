"""Maps simulated surveys and scores them against their known cracks.

Usage: python benchmarks/accuracy.py [--seed N] [--only WORD] [--keep DIR]
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import crackgis
from crackgis.simulation.bridge import Bridge, write_bridge
from crackgis.simulation.flight import Flight, write_flight
from crackgis.simulation.orthomosaic import Mosaic, write_orthomosaic
from crackgis.simulation.scene import Cracking, Optics
from crackgis.simulation.truth import score
from crackgis.training.data import read_rgb

ERRORS = {"position_error_m": 0.015, "gimbal_error_deg": 2.5}
BACKGROUNDS = Path(__file__).parents[2] / "shared/data/backgrounds/concrete"


def real_concrete() -> np.ndarray:
    """Photographed tiles side by side, each levelled so that the joins hardly show."""
    import cv2

    tiles = [read_rgb(path).mean(axis=2, dtype=np.float32) for path in sorted(BACKGROUNDS.iterdir())]
    tiles = [(tile / cv2.GaussianBlur(tile, (0, 0), 20)) ** 1.35 for tile in tiles if tile.std() < 12][:100]
    return np.block([tiles[row * 10 : row * 10 + 10] for row in range(10)])


def cases() -> dict[str, Bridge | Flight | Mosaic]:
    usual = Cracking(per_m2=2)
    mosaic = Mosaic(size_m=(5, 4), cracking=usual)
    flight = Flight(strips=4, photos_per_strip=8, size_px=(2640, 1978), cracking=usual, **ERRORS)
    hairlines = Cracking(10, (0.1, 0.4), (0.1, 0.4), grain_m=(0.003, 0.008), joint_spacing_m=None)
    pale = replace(usual, darkness=(0.85, 1.0))
    bridge = Bridge(size_px=(2400, 1800), focal_px=2400, cracking=usual, car=True, **ERRORS)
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
        "bridge: deck, girder and round pier": bridge,
        "bridge, faces flown apart": replace(bridge, corner_strip=False, car=False, orbit_photos=10),
        "deck, pale cracks, gamma 1.2, blur 0.5 px": replace(flight, cracking=pale, optics=Optics(0.5, gamma=1.2)),
        "wall, pale cracks, gamma 1.4, blur 0.85 px": replace(
            flight, tilt_deg=90, cracking=pale, optics=Optics(0.85, gamma=1.4)
        ),
        "soffit, pale cracks, gamma 1.6, blur 1.2 px": replace(
            flight, tilt_deg=178, cracking=pale, optics=Optics(1.2, gamma=1.6)
        ),
        "wide and zoom, no calibration": Flight(
            3, 5, zoom=(3.5, 4.5), size_px=(1600, 1200), focal_px=1400, calibrated=False, cracking=hairlines
        ),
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
        "| Survey | Cracks | Found | Real | One feature | Length error | Width error, mm | Within 2σ | "
        "Median σ, mm | Position, mm | Right face |"
    )
    print("|-|-|-|-|-|-|-|-|-|-|-|")
    for number, (name, case) in enumerate(cases().items()):
        if given.only not in name:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = given.keep / str(number) if given.keep else Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            case = replace(case, seed=given.seed + number)
            if isinstance(case, Bridge):
                truth = write_bridge(source := folder / "photos", case)
            elif isinstance(case, Flight):
                truth = write_flight(source := folder / "photos", case)
            else:
                truth = write_orthomosaic(source := folder / "ortho.tif", case)
            crackgis.map_survey(source, folder / "cracks.gpkg", overwrite=True)
            s = score(folder / "cracks.gpkg", truth)
        print(
            f"| {name} | {len(truth.cracks)} | {s.found:.1%} | {s.real:.1%} | {s.one_feature:.0%} "
            f"| {s.length_error:.1%} | {s.width_error_mm:.3f} | {s.within_two_sigma:.0%} "
            f"| {s.sigma_mm:.2f} | {1000 * s.position_error_m:.0f} | {s.right_face:.0%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
