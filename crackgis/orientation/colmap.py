"""Gets a second opinion on photos that the quick path could not orient, from pycolmap's incremental mapping.

It runs in a process of its own, since it logs to the terminal, takes over signals, aborts on a failed check, and
brings a second OpenMP. Its models come back as pairwise matches, and are then vetoed and checked like any others.
"""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.geometry.camera import Camera, Lens
from crackgis.orientation.matching import Match, levelled, match_of_cameras

Pair = tuple[int, int]

SIDE_PX = 1200


class ColmapFailed(Exception):
    """Signals that pycolmap's process ended with an error."""


def is_installed() -> bool:
    """Says whether pycolmap is there, which it is not on a machine that it has no wheel for."""
    return find_spec("pycolmap") is not None


def save_image(folder: Path, index: int, grey: Array) -> None:
    """Stores a reduced photo where `matches_by_colmap` will look for it. Plain concrete needs its contrast raised."""
    (folder / "images").mkdir(exist_ok=True)
    (folder / "images" / f"{index}.pgm").write_bytes(cv2.imencode(".pgm", levelled(grey))[1].tobytes())


def matches_by_colmap(
    folder: Path,
    saved: Mapping[int, tuple[Lens, float]],
    pairs: Collection[Pair],
    deciding: Collection[Pair],
    threads: int,
    refine_lenses: bool,
) -> dict[Pair, Match]:
    """Orients the saved photos, each given with its lens and the times that it was reduced.

    If some of the pairs are `deciding` and none of those match, it stops there and returns nothing.
    """
    by_lens = defaultdict(list)
    for i, (lens, reduction) in saved.items():
        by_lens[lens, reduction].append(f"{i}.pgm")
    lenses = [{"images": names, "params": lens_params(*key)} for key, names in by_lens.items()]
    job = {"lenses": lenses, "threads": threads, "refine_lenses": refine_lenses}
    for key, own in (("pairs", pairs), ("deciding", deciding)):
        job[key] = [[f"{i}.pgm" for i in pair] for pair in sorted(own)]
    (folder / "job.json").write_text(json.dumps(job))
    ended = subprocess.run(
        [sys.executable, "-P", Path(__file__).with_name("colmap_job.py"), folder, str(os.getpid())],
        cwd=folder,
        env=os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP", "SQLITE_TMPDIR"), str(folder)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    if ended.returncode:
        raise ColmapFailed((ended.stderr.decode(errors="replace").splitlines() or [f"status {ended.returncode}"])[-1])
    matches: dict[Pair, Match] = {}
    for path in sorted(folder.glob("model*.npz")):
        with np.load(path) as model:
            matches = _matches_of(dict(model), saved, pairs) | matches
    return matches


def lens_params(lens: Lens, reduction: float) -> list[float]:
    """Returns a reduced photo's lens in COLMAP's terms.

    COLMAP puts the corner of the first pixel at (0, 0), and not its centre.
    """
    pinhole = np.array([lens.fx, lens.fy, lens.cx + 0.5, lens.cy + 0.5]) / reduction
    return [*pinhole.tolist(), lens.k1, lens.k2, lens.p1, lens.p2]


def _matches_of(
    model: Mapping[str, Array], saved: Mapping[int, tuple[Lens, float]], pairs: Collection[Pair]
) -> dict[Pair, Match]:
    """Turns one of COLMAP's models into a match for each of the pairs that it has posed."""
    cameras, seen, observations, matches = {}, {}, model["observations"].reshape(-1, 4), {}
    rows = np.split(observations, np.searchsorted(observations[:, 0], np.arange(1, len(model["photos"]))))
    for i, pose, params, own in zip(model["photos"].tolist(), model["poses"], model["params"], rows, strict=True):
        lens, reduction = saved[i]
        lens = replace(lens, fx=params[0] * reduction, fy=params[1] * reduction, k1=params[4], k2=params[5])
        cameras[i] = Camera(lens, pose[:, :3], -pose[:, 3] @ pose[:, :3])
        seen[i] = own[:, 1], own[:, 2:] * reduction - 0.5
    for i, j in (pair for pair in pairs if cameras.keys() >= set(pair)):
        _, ours, theirs = np.intersect1d(seen[i][0], seen[j][0], return_indices=True)
        pixels = np.stack([seen[i][1][ours], seen[j][1][theirs]], axis=1)
        if found := match_of_cameras(cameras[i], cameras[j], pixels, max(saved[i][1], saved[j][1])):
            matches[i, j] = found
    return matches
