"""Width errors on real, gauged crack profiles, for the shipped calibration and those around it.

Usage: python benchmarks/widths.py [profiles.csv]
"""

import csv
import sys
from pathlib import Path

import numpy as np

from crackgis.measurement.width import CALIBRATION, Calibration, profile_widths

PROFILES = Path(__file__).parents[2] / "shared/data/widths/profiles.csv"


def main() -> None:
    with open(sys.argv[1] if sys.argv[1:] else PROFILES) as file:
        rows = list(csv.DictReader(file))
    structure = np.array([row["structure"] for row in rows])
    width_mm, gsd_mm = (np.array([row[name] for row in rows], float) for name in ("width_mm", "gsd_mm"))
    profiles = [np.array([row["intensities"].split()], float) for row in rows]
    print("| Gamma | Floor | Structure | Profiles | Mean error, px | Bias, px | Mean error, mm |\n|-|-|-|-|-|-|-|")
    for calibration in (CALIBRATION, *(Calibration(gamma) for gamma in (1.0, 1.2, 1.4, 1.6, 2.2))):
        error_px = np.concatenate([profile_widths(profile, calibration)[0] for profile in profiles]) - width_mm / gsd_mm
        for name in np.unique(structure):
            own = structure == name
            print(
                f"| {calibration.gamma} | {calibration.floor} | {name} | {own.sum()} | {abs(error_px[own]).mean():.2f} "
                f"| {error_px[own].mean():+.2f} | {abs(error_px * gsd_mm)[own].mean():.3f} |"
            )


if __name__ == "__main__":
    main()
