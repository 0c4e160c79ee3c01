"""Maps the simulated girder bridge, and scores its cracks and each member's area.

Usage: python benchmarks/bridge.py [--seed N] [--keep DIR]
"""

import argparse
import tempfile
import time
from pathlib import Path

import crackgis
from crackgis.simulation.bridge_score import score_bridge
from crackgis.simulation.girder_bridge import GirderBridge, write_girder_bridge


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        truth = write_girder_bridge(folder / "photos", GirderBridge(seed=given.seed, vehicle=True))
        start = time.perf_counter()
        summary = crackgis.map_survey(folder / "photos", folder / "bridge.gpkg", overwrite=True)
        seconds, s = time.perf_counter() - start, score_bridge(summary.output, truth)
    print(f"{summary.photos_used} of {len(truth.cameras)} photos, {len(summary.faces)} faces, {seconds:.0f} s")
    print(f"{len(truth.cracks)} cracks, {truth.length_m:.1f} m: found {s.found:.1%}, real {s.real:.1%}")
    print(f"On narrow faces: found {s.found_narrow:.1%}, real {s.real_narrow:.1%}")
    print(f"Features that join separate cracks: {s.joined}")
    print("False length: " + ", ".join(f"{what} {length_m:.2f} m" for what, length_m in s.clutter_m.items()))
    print(f"Area on no member: {s.on_no_member_m2:.2f} m2\n\n| Member | Shown, m² | Error |\n|-|-|-|")
    for member in s.members:
        print(f"| {member.name} | {member.shown_m2:.2f} | {member.error:+.1%} |")


if __name__ == "__main__":
    main()
