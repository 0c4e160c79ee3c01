"""Width errors on real, gauged crack profiles: as shipped, and calibrated on one structure to score the other.

Usage: python benchmarks/widths.py [profiles.csv]
"""

import csv
import sys
from pathlib import Path

import numpy as np

import crackgis
from crackgis.measurement.width import Calibration, profile_widths

PROFILES = Path(__file__).parents[2] / "shared/data/widths/profiles.csv"
CANDIDATES = [
    Calibration(round(gamma, 2), floor) for gamma in np.arange(1, 1.81, 0.05) for floor in (0, 0.025, 0.05, 0.1)
]


def through_measure(profile: np.ndarray) -> float:
    """The profile drawn out into a straight crack, with the mask on its darkest sample near the middle."""
    grey, middle = np.tile(profile.astype(np.uint8), (80, 1)), len(profile) // 2
    mask = np.zeros(grey.shape, bool)
    mask[:, middle - 3 + profile[middle - 3 : middle + 4].argmin()] = True
    return crackgis.measure(grey, mask, gsd_mm=1).width_mean_mm.item()


def main() -> None:
    with open(sys.argv[1] if sys.argv[1:] else PROFILES) as file:
        rows = list(csv.DictReader(file))
    structure = np.array([row["structure"] for row in rows])
    true_px = np.array([float(row["width_mm"]) / float(row["gsd_mm"]) for row in rows])
    profiles = [np.array(row["intensities"].split(), float) for row in rows]
    shipped = np.array([through_measure(profile) for profile in profiles]) - true_px
    middles = np.array([profile[len(profile) // 2 - 15 :][:31] for profile in profiles])
    errors = np.array([np.abs(profile_widths(middles, each)[0] - true_px) for each in CANDIDATES])

    print(
        "| Structure | Profiles | Calibrated on the other, px | Its gamma | Shipped, px | Its bias, px |\n|-|-|-|-|-|-|"
    )
    crossed = np.empty(len(rows))
    for name in np.unique(structure):
        own = structure == name
        best = errors[:, ~own].mean(axis=1).argmin()
        crossed[own] = errors[best, own]
        print(
            f"| {name} | {own.sum()} | {crossed[own].mean():.3f} | {CANDIDATES[best].gamma} "
            f"| {np.abs(shipped[own]).mean():.3f} | {shipped[own].mean():+.2f} |"
        )
    print(f"| all | {len(rows)} | {crossed.mean():.3f} | | {np.abs(shipped).mean():.3f} | {shipped.mean():+.2f} |")


if __name__ == "__main__":
    main()
