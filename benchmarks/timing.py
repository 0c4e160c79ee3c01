"""Clocks and tables for the timings."""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from statistics import median

CRACKGIS = (sys.executable, "-m", "crackgis")

# A child's peak memory starts at its parent's, so the parent is a fresh interpreter.
_WATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def parser_of(usage: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=usage, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("words", nargs="*", help="only the inputs whose names hold one of these")
    parser.add_argument("--rounds", type=int, default=3)
    return parser


def commanded(*command: object) -> tuple[float, float]:
    """Its seconds, and the peak resident GB of its largest process."""
    done = subprocess.run([sys.executable, "-c", _WATCH, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def medians(one_round: Callable[[], Sequence[float]], rounds: int = 3) -> list[float]:
    """A round times the floor and what is held against it, so that both meet the machine in one state."""
    return list(map(median, zip(*(one_round() for _ in range(rounds)), strict=True)))


def heading(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n{'|-' * len(names)}|", flush=True)


def row(*cells: object) -> None:
    shown = ((f"{c:,.0f}" if c >= 100 else f"{c:#.3g}") if isinstance(c, float) else str(c) for c in cells)
    print(f"| {' | '.join(shown)} |", flush=True)
