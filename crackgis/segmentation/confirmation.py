"""Weighs each trace in more context than one pass of the network has."""

from collections.abc import Callable

import cv2
import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.geometry.grids import Pyramid
from crackgis.segmentation.tiling import BLOCK_PX, block_shape

# Probabilities times 255.
CRACK_U8 = 128  # 0.5
TRACE_U8 = 77  # 0.3: a crack is followed through stretches this faint

BAND_PX = 5  # the thickness of the band that a centreline model draws
_SECOND_LOOK_SHARE = 0.4  # under half, so that a hairline which vanishes at half size stays above 0.5
_WORTH_A_LOOK_PX = 16  # of trace in one block of the half-size copy
_CACHED_PX = 2**18  # compared at a time, so that the flags stay in the CPU's cache


def pixels_from(probability_u8: Array, least_u8: int = TRACE_U8) -> tuple[Array, Array]:
    """Returns the rows and columns of the pixels with at least that probability, in row-major order."""
    flat = probability_u8.ravel()
    starts = range(0, flat.size, _CACHED_PX)
    found = [start + np.flatnonzero(flat[start : start + _CACHED_PX] >= least_u8) for start in starts]
    return np.divmod(np.concatenate(found), probability_u8.shape[1])


def blend_second_look(probability_u8: Array, picture: Pyramid, segment: Callable[[Array, Array], Array]) -> None:
    """Mixes in, in place, what `segment` finds at half size: twice the context, and wide cracks made narrow.

    It looks only round the traces already found, so sound concrete costs nothing.
    """
    height, width = (side // 2 * 2 for side in probability_u8.shape)
    rows, columns = pixels_from(probability_u8)
    shape = block_shape(height // 2, width // 2)
    if not len(rows) or not min(shape):
        return
    block = np.ravel_multi_index((rows // (2 * BLOCK_PX), columns // (2 * BLOCK_PX)), shape, mode="clip")
    traced = np.bincount(block, minlength=shape[0] * shape[1]).reshape(shape) >= _WORTH_A_LOOK_PX * BAND_PX
    wanted = cv2.dilate(traced.astype(np.uint8), np.ones((3, 3), np.uint8))
    # Neighbours share a tile, since each tile pays for its own halo.
    wanted = cv2.morphologyEx(wanted, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8)) > 0
    coarse, fine = segment(picture[2], wanted), probability_u8[:height, :width]
    cv2.convertScaleAbs(fine, fine, 1 - _SECOND_LOOK_SHARE)
    for top in range(0, len(coarse), BLOCK_PX):
        above = min(top, 1)  # a pixel more all round is enlarged too, so that the strips join smoothly
        strip = coarse[top - above : top + BLOCK_PX + 1]
        if len(columns := np.flatnonzero(strip.max(axis=0))):
            left, right = max(columns[0] - 1, 0), columns[-1] + 2
            own = fine[2 * top : 2 * (top + BLOCK_PX), 2 * left : 2 * right]
            enlarged = cv2.resize(strip[:, left:right], None, fx=2, fy=2)[2 * above :][: len(own)]
            cv2.addWeighted(own, 1, enlarged, _SECOND_LOOK_SHARE, 0, own)
