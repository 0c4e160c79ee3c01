"""Weighing each trace as a whole, which the network, seeing only its surroundings, cannot do."""

import cv2
import numpy as np

from crackgis.arrays import Array
from crackgis.segmentation.tiling import BLOCK_PX

TRACE_LEVEL = 77  # 0.3: a crack is followed through stretches this faint
_CELL_PX = 8  # traces in touching cells are one
_BAND_PX = 5  # the thickness of the band that a centreline model draws
# Evidence is length in pixels, discounted steeply where the network is unsure.
ENOUGH_PX = 90
_ENOUGH_AT_EDGE_PX = 20  # of a trace that runs out of sight
_STEEPNESS = 12
_LEAST_WEIGHT = 0.25  # above 0.5, so that length alone can carry a trace


def demote_doubtful(levels: Array, searched_blocks: Array) -> None:
    """Lowers short and faint traces to below `TRACE_LEVEL`, in place. They are pores, scuffs and bits of joints."""
    rows, columns = np.divmod(np.flatnonzero(levels >= TRACE_LEVEL), levels.shape[1])
    cell = rows // _CELL_PX, columns // _CELL_PX
    per_block = BLOCK_PX // _CELL_PX
    searched = searched_blocks.repeat(per_block, 0).repeat(per_block, 1).astype(np.uint8)
    searched = searched[: -(-levels.shape[0] // _CELL_PX), : -(-levels.shape[1] // _CELL_PX)]
    occupied = np.zeros_like(searched)
    occupied[cell] = 1
    count, labels = cv2.connectedComponents(occupied)
    trace, level = labels[cell], levels[rows, columns]
    weight = np.maximum((level / 255) ** _STEEPNESS, _LEAST_WEIGHT * (level >= 128))
    evidence_px = np.bincount(trace, weight, count) / _BAND_PX
    inner = cv2.erode(searched, np.ones((3, 3), np.uint8), borderValue=0)
    at_edge = np.bincount(trace, inner[cell] == 0, count) > 0
    doubtful = (evidence_px < np.where(at_edge, _ENOUGH_AT_EDGE_PX, ENOUGH_PX))[trace]
    levels[rows[doubtful], columns[doubtful]] = level[doubtful] * ((TRACE_LEVEL - 1) / 255)
