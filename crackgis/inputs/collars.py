"""Finds the parts of an orthomosaic's window that show nothing, declared or not."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgis.geometry.arrays import Array

STEP_PX = 4  # collars are looked for at every fourth pixel
_COLLAR = np.ones((17, 17), np.uint8)  # 68 px: wider than a crack can be and still be found
_RIM = np.ones((5, 5), np.uint8)  # 8 px each way: resampling and JPEG leave a dark or ringing fringe
_BLACK, _WHITE = 6, 250  # grey levels that a collar stays beyond
_RINGING_BLACK = 24  # what JPEG makes of black beside something bright
_INLET_STEPS = 32  # so a black crack that runs into a collar loses 128 px at most


@dataclass(frozen=True)
class Blanks:
    """Flags the blank parts of a window, at every `STEP_PX` pixels."""

    empty: Array
    masked: Array  # no crack is believed here


def hide_blanks(rgb: Array, missing: Array) -> Blanks:
    """Finds missing data and plain black or white collars, and paints the dark ones over in `rgb`."""
    sparse = np.dstack([rgb[::STEP_PX, ::STEP_PX, channel] for channel in range(3)])  # quicker than all at once
    declared = np.zeros(sparse.shape[:2], np.uint8)
    if missing.any():
        declared = cv2.dilate(missing, np.ones((STEP_PX, STEP_PX), np.uint8), anchor=(0, 0))[::STEP_PX, ::STEP_PX]
    black = (
        _with_inlets(_broad(cv2.inRange(sparse, np.zeros(3, int), np.full(3, _BLACK)) | declared), sparse) | declared
    )
    white = _broad(cv2.inRange(sparse, np.full(3, _WHITE), np.full(3, 255)) | black)
    # Only the rim of a white area is masked, so a crack across burnt-out paint is still followed.
    white_rim = cv2.morphologyEx(cv2.morphologyEx(white, cv2.MORPH_CLOSE, _RIM), cv2.MORPH_GRADIENT, _RIM)
    empty, masked = (black | white) > 0, (cv2.dilate(black, _RIM) | white_rim) > 0
    if black.any() and not empty.all():
        cover = cv2.resize(black, None, fx=STEP_PX, fy=STEP_PX, interpolation=cv2.INTER_NEAREST)
        colour = np.median(sparse[~empty][::16], axis=0).astype(np.uint8)
        cv2.copyTo(np.full_like(rgb, colour), cover[: rgb.shape[0], : rgb.shape[1]], rgb)
    return Blanks(empty, masked)


def _with_inlets(collar: Array, sparse: Array) -> Array:
    """Extends a collar along the dark wedges, as narrow as a wide crack, in which a ragged one enters the picture."""
    if collar.any():
        dark = cv2.inRange(sparse, np.zeros(3, int), np.full(3, _RINGING_BLACK)) | collar
        for _ in range(_INLET_STEPS):
            collar = cv2.dilate(collar, np.ones((3, 3), np.uint8)) & dark
    return collar


def _broad(flags: Array) -> Array:
    """Keeps the flagged areas that are broad, or that lie along the border, however thinly."""
    pad = len(_COLLAR)
    padded = np.pad(flags, pad, constant_values=255)
    return cv2.morphologyEx(padded, cv2.MORPH_OPEN, _COLLAR)[pad:-pad, pad:-pad]
