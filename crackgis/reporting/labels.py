"""Places labels beside what they name, so that none lies on another and few lie on a line."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from crackgis.geometry.arrays import Array

_CELLS_A_LINE = 3  # of the grid on which places are taken, to the height of the smallest label
_MOST_CELLS = 4_000_000
_ANCHORS = (0.5, 0.25, 0.75, 0.02, 0.98)  # shares of a line's vertices, the best first
_SIDES = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1), (1, 0), (-1, 0), (0, 1), (0, -1)])
GAPS = (0.3, 1.2, 2.5, 4.0)  # between the anchor and the label, in heights of a label
_COST_OF_A_GAP = 4  # as many cells of line under a label are as bad as one height further off


@dataclass(frozen=True)
class Label:
    corner: Array  # the least x and y of its box
    anchor: Array  # on the line that it names
    leader: Array | None  # the point of its box from which a line leads to the anchor, if it stands far off


def place_labels(
    lines: Sequence[Array],
    sizes: Sequence[tuple[float, float]],
    bounds: Array,
    others: Sequence[Array] = (),
    tried_gaps: Sequence[float] = GAPS,
) -> list[Label | None]:
    """Returns a place within the bounds for the label of each line, or None if there is no room.

    The first are placed first. `sizes` are widths and heights, in the lines' unit. `others` are better not covered.
    """
    if not lines:
        return []
    low, extent = bounds[0], bounds[1] - bounds[0]
    line_height = min(height for _, height in sizes)
    cell = max(line_height / _CELLS_A_LINE, float(np.sqrt(extent.prod() / _MOST_CELLS)))
    inked = np.zeros(np.ceil(extent / cell).astype(int)[::-1], np.uint8)
    cv2.polylines(inked, [((line - low) / cell).astype(np.int32) for line in (*lines, *others)], False, 1)
    ink_sums, taken = cv2.integral(inked), np.zeros(inked.shape, bool)
    sides, gaps = np.tile(_SIDES, (len(tried_gaps), 1)), np.repeat(tried_gaps, len(_SIDES))

    labels: list[Label | None] = []
    for line, size in zip(lines, map(np.array, sizes), strict=True):
        anchors = np.repeat(line[(np.array(_ANCHORS) * len(line)).astype(int)], len(sides), axis=0)
        offsets = sides * (gaps[:, None] * line_height + size / 2) - size / 2
        corners, gap = anchors + np.tile(offsets, (len(_ANCHORS), 1)), np.tile(gaps, len(_ANCHORS))
        inside = np.flatnonzero(((corners >= low) & (corners + size <= bounds[1])).all(axis=1))
        x0, y0 = np.floor((corners[inside] - low) / cell).astype(int).T
        x1, y1 = np.minimum(np.ceil((corners[inside] + size - low) / cell).astype(int), inked.shape[::-1]).T
        covered = ink_sums[y1, x1] - ink_sums[y0, x1] - ink_sums[y1, x0] + ink_sums[y0, x0]
        order = np.argsort(covered + _COST_OF_A_GAP * gap[inside], kind="stable").tolist()
        best = next((i for i in order if not taken[y0[i] : y1[i], x0[i] : x1[i]].any()), None)
        if best is None:
            labels.append(None)
            continue
        taken[y0[best] : y1[best], x0[best] : x1[best]] = True
        corner, anchor = corners[inside[best]], anchors[inside[best]]
        labels.append(Label(corner, anchor, anchor.clip(corner, corner + size) if gap[inside[best]] > 1 else None))
    return labels
