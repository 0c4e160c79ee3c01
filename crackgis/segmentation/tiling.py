"""Segmenting an image of any size, or only the parts that are wanted, without seams."""

from collections.abc import Callable, Iterator

import cv2
import numpy as np

from crackgis.arrays import Array

# (H, W, 3) uint8, with sides that are multiples of 128, to (H, W) uint8: the probability times 255.
Runtime = Callable[[Array], Array]

BLOCK_PX = 32  # tiles start on this grid, so the network's strides fall alike in every tile
HALO_PX = 64  # context read round each tile and then discarded
TILE_BLOCKS = 32


def probability(runtime: Runtime, rgb: Array) -> Array:
    """(H, W) float32 in 0..1."""
    return crack_levels(runtime, rgb).astype(np.float32) / 255


def crack_levels(runtime: Runtime, rgb: Array, wanted_blocks: Array | None = None) -> Array:
    """(H, W) uint8 probability times 255. `wanted_blocks` has one flag for each 32 px block; the rest is 0."""
    height, width = rgb.shape[:2]
    if wanted_blocks is None:
        wanted_blocks = np.ones(block_shape(height, width), bool)
    levels = np.zeros((height, width), np.uint8)
    for top, bottom, left, right in _tiles(wanted_blocks):
        y0, x0 = max(top - HALO_PX, 0), max(left - HALO_PX, 0)
        y1 = y0 + _round_up(min(bottom + HALO_PX, height) - y0)
        x1 = x0 + _round_up(min(right + HALO_PX, width) - x0)
        overhang = (0, max(y1 - height, 0), 0, max(x1 - width, 0))
        tile = cv2.copyMakeBorder(rgb[y0:y1, x0:x1], *overhang, cv2.BORDER_REFLECT_101)
        core = levels[top:bottom, left:right]
        core[:] = runtime(tile)[top - y0 :, left - x0 :][: core.shape[0], : core.shape[1]]
    return levels


def block_shape(height: int, width: int) -> tuple[int, int]:
    return -(-height // BLOCK_PX), -(-width // BLOCK_PX)


def _round_up(side_px: int) -> int:
    """Runtimes build new kernels for each new tile shape, so shapes come in coarse steps."""
    return -(-side_px // 128) * 128


def _tiles(wanted: Array) -> Iterator[tuple[int, int, int, int]]:
    """Pixel boxes (top, bottom, left, right) that cover the wanted blocks and little else."""
    for top, bottom in _spans(wanted.max(axis=1)):
        for left, right in _spans(wanted[top:bottom].max(axis=0)):
            rows = top + np.flatnonzero(wanted[top:bottom, left:right].any(axis=1))
            if len(rows):
                yield int(rows[0]) * BLOCK_PX, int(rows[-1] + 1) * BLOCK_PX, left * BLOCK_PX, right * BLOCK_PX


def _spans(flags: Array) -> Iterator[tuple[int, int]]:
    """Each run of set flags, cut into equal spans no longer than a tile."""
    for start, stop in np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2):
        cuts = np.linspace(start, stop, -(-(stop - start) // TILE_BLOCKS) + 1).round().astype(int).tolist()
        yield from zip(cuts[:-1], cuts[1:], strict=True)
