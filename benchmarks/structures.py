"""Maps the real structures and scores them, as `../shared/data/structures/README.md` lays down.

Usage: python benchmarks/structures.py [--keep DIR] [NAME ...]
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from inputs import STRUCTURES

import crackgis

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.real_structures import score_structure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["fountain", "entry"])
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    print(
        "| Set | Placed | Orientation | Found | Width error | Searched area that is true | Faces' area that is true "
        "| Of the building, searched | Faces | False length, m | Seconds |\n" + "|-" * 11 + "|"
    )
    for name in given.names:
        with tempfile.TemporaryDirectory() as scratch:
            output, start = (given.keep or Path(scratch)) / f"{name}.gpkg", time.perf_counter()
            crackgis.map_survey(STRUCTURES / name / "photos", output, overwrite=True)
            seconds, s = time.perf_counter() - start, score_structure(output, STRUCTURES / name)
        print(
            f"| `{name}` | {s.placed:.0%} | {s.orientation_deg:.2f}° | {s.found:.1%} | {s.width_error:.1%} "
            f"| {s.searched_true:.1%} | {s.faces_true:.1%} | {s.building_searched:.1%} | {s.faces} "
            f"| {s.false_m:.1f} | {seconds:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
