"""The share of simulated crack length that is found, by width in pixels. `coverage.min_width_mm` rests on it.

Usage: python benchmarks/smallest_crack.py
"""

import tempfile
from pathlib import Path

import crackgis
from crackgis.simulation.orthomosaic import Mosaic, write_orthomosaic
from crackgis.simulation.scene import Cracking, Optics
from crackgis.simulation.truth import score

WIDTHS_PX = (0.3, 0.5, 1.0, 2.0)
CONDITIONS = {
    "sharp, plain": (Optics(), 1.0),
    "sharp, rough": (Optics(), 2.5),
    "soft, noisy": (Optics(1.3, 4.0), 1.0),
    "blurred by 2 px, rough": (Optics(2.0), 2.5),
    "blurred by 3 px, rough": (Optics(3.0), 2.5),
}


def main() -> None:
    print(
        f"| Photo and concrete | {' | '.join(f'{width} px' for width in WIDTHS_PX)} | Claimed, px |\n"
        f"{'|-' * (2 + len(WIDTHS_PX))}|"
    )
    with tempfile.TemporaryDirectory() as scratch:
        source, output = Path(scratch, "ortho.tif"), Path(scratch, "cracks.gpkg")
        for name, (optics, roughness) in CONDITIONS.items():
            shares = []
            for width in WIDTHS_PX:
                cracking = Cracking(per_m2=2, width_mm=(width, width), roughness=roughness)
                truth = write_orthomosaic(source, Mosaic((3, 2.5), 1.0, cracking=cracking, optics=optics, seed=3000))
                summary = crackgis.map_survey(source, output, overwrite=True)
                shares.append(f"{score(output, truth).found if summary.cracks else 0:.0%}")
            print(f"| {name} | {' | '.join(shares)} | {summary.min_width_mm:.1f} |", flush=True)


if __name__ == "__main__":
    main()
