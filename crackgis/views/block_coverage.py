"""How finely a window of an orthomosaic shows each of its blocks."""

from pathlib import Path

import cv2
import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.geometry.grids import Pyramid
from crackgis.inputs.collars import STEP_PX, Blanks
from crackgis.segmentation.tiling import BLOCK_PX
from crackgis.views.detail import CELL_PX
from crackgis.views.detectability import detectability_of, guarded

LEAST_SHOWN = 0.5  # of a block, for it to be a part of the face


def shown_shares(blanks: Blanks, side_px: int = BLOCK_PX) -> Array:
    """Returns the share of each square of this side that is neither missing nor a collar."""
    steps = side_px // STEP_PX
    shown = np.pad(~blanks.empty, [(0, -count % steps) for count in blanks.empty.shape], "edge")
    return cv2.resize(shown.astype(np.float32), None, fx=1 / steps, fy=1 / steps, interpolation=cv2.INTER_AREA)


def block_widths_px(picture: Pyramid, blanks: Blanks, model: str | Path | None = None) -> Array:
    """Returns the finest crack that can be found in each block. It is infinite where the picture cannot tell."""
    widths_px = guarded(detectability_of(picture, model=model).min_width_px, shown_shares(blanks, CELL_PX) == 1)
    return widths_px[np.ix_(*(np.arange(0, side, BLOCK_PX) // CELL_PX for side in picture[1].shape[:2]))]
