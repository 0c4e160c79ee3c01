"""Times `map` on two cores against one. It needs Linux or Windows, where a process can be held to some cores.

Usage: python benchmarks/cores.py [WORD ...] [--rounds N]
"""

import tempfile
from functools import partial
from pathlib import Path

import psutil
from inputs import REAL, named, source_of
from timing import CRACKGIS, commanded, heading, medians, parser_of, row

FLIGHTS = ["60 photos of 21 MP, 80% and 70% overlap", "the girder bridge", *REAL]


def on_cores(source: Path, count: int) -> float:
    """The command inherits the cores of this process."""
    allowed = (process := psutil.Process()).cpu_affinity()
    process.cpu_affinity(allowed[:count])
    with tempfile.TemporaryDirectory() as scratch:
        span_s = commanded(*CRACKGIS, "map", source, "-o", Path(scratch, "a.gpkg"), "--workers", count)[0]
    process.cpu_affinity(allowed)
    return span_s


def one_round(source: Path) -> list[float]:
    return [one_s := on_cores(source, 1), two_s := on_cores(source, 2), one_s / two_s]


def main() -> None:
    given = parser_of(__doc__).parse_args()
    heading("Photos", "One core, s", "Two, s", "Times as fast")
    for name in named(given.words, FLIGHTS):
        row(name, *medians(partial(one_round, source_of(name)), given.rounds))


if __name__ == "__main__":
    main()
