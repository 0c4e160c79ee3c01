"""Carrying a reviewer's work over to a rerun of the same survey."""

from collections.abc import Collection, Iterator
from itertools import count

import numpy as np
import shapely
from scipy.spatial import KDTree

from crackgis.arrays import Array, resample
from crackgis.outputs.rows import crack_id
from crackgis.outputs.schema import Row

_SAME_CRACK_M = 0.02
_MOSTLY = 0.7
_STEP_M = 0.005


def carry_reviews(
    old: dict[str, list[Row]], new: dict[str, list[Row]], user_fields: Collection[str], in_plan: bool
) -> int:
    """Updates the `cracks` and `widths` in `new`, and returns how many old cracks were kept as they were.

    A new crack that lies along a reviewed one takes its ID, review and the user's own columns. A drawn crack,
    or a reviewed one that is not found again, is kept. `in_plan` ignores heights, which an orthomosaic lacks.
    """
    touched = [
        row
        for row in old["cracks"]
        if row.get("review") not in (None, "unreviewed")
        or row.get("origin") != "model"
        or any(row[field] is not None for field in user_fields)
    ]
    if not touched:
        return 0
    heirs = _heirs(touched, new["cracks"], 2 if in_plan else 3)
    kept = [row for i, row in enumerate(touched) if i not in heirs.values()]
    # No new crack takes a number that the old file used, since notes elsewhere may refer to it.
    fresh_ids = _unused_ids({row.get("crack_id") for row in old["cracks"]})
    renamed, passed_on = {}, set()
    for i, row in enumerate(new["cracks"]):
        name = None
        if i in heirs:
            source = touched[heirs[i]]
            row.update({field: source.get(field) for field in ("review", *user_fields)})
            name = None if heirs[i] in passed_on else source.get("crack_id")
            passed_on.add(heirs[i])
        renamed[row["crack_id"]] = name or next(fresh_ids)
    for row in new["cracks"] + new["widths"]:
        row["crack_id"] = renamed[row["crack_id"]]
    kept_ids = {row.get("crack_id") for row in kept}
    new["cracks"] += kept
    new["widths"] += [row for row in old["widths"] if row["crack_id"] in kept_ids]
    return len(kept)


def _heirs(old: list[Row], new: list[Row], dimensions: int) -> dict[int, int]:
    """For each new crack that is an old one again, that one's index."""
    if not new:
        return {}
    new_points = [_points(row["geometry"], dimensions) for row in new]
    owner = np.repeat(np.arange(len(new)), [len(points) for points in new_points])
    tree = KDTree(np.concatenate(new_points))
    best: dict[int, tuple[float, int]] = {}
    for i, row in enumerate(old):
        if row.get("origin") != "model" or row["geometry"] is None or row["geometry"].is_empty:
            continue
        points = _points(row["geometry"], dimensions)
        distance, nearest = tree.query(points, distance_upper_bound=_SAME_CRACK_M)
        beside, own_tree = owner[nearest[np.isfinite(distance)]], KDTree(points)
        for j in np.unique(beside).tolist():
            along_old = float(np.mean(own_tree.query(new_points[j])[0] <= _SAME_CRACK_M))
            # A confirmed crack may have been traced further. A rejection must not spread to what nobody looked at.
            extended = row.get("review") == "confirmed" and (beside == j).sum() >= _MOSTLY * len(points)
            if along_old >= _MOSTLY or extended:
                best[j] = max(best.get(j, (0.0, i)), (along_old, i))
    return {j: i for j, (_, i) in best.items()}


def _points(lines: shapely.Geometry, dimensions: int) -> Array:
    parts = (shapely.get_coordinates(part, include_z=True)[:, :dimensions] for part in shapely.get_parts(lines))
    return np.concatenate([resample(part, _STEP_M) for part in parts])


def _unused_ids(used: Collection[object]) -> Iterator[str]:
    return (name for number in count(1) if (name := crack_id(number)) not in used)
