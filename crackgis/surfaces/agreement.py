"""Where photos look alike once they are laid on a face, which is where the face really is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from crackgis.arrays import Array, norm, remap
from crackgis.geometry.camera import Camera
from crackgis.geometry.cells import Cells, Window, seen_from
from crackgis.geometry.face import Face

CELLS_IN_FOOTPRINT = 64
_SAMPLES = 5  # along a cell's side
_DETAIL_SIDE_PX = CELLS_IN_FOOTPRINT * _SAMPLES
_ALIKE = 0.45  # correlation
# A disagreement does not count at a picture's border, where its lens is least known, nor at a steep slant.
_BORDER = 0.05
_FAIR_COSINE = 0.55
_LEAST_BASELINE = 0.06  # of the range; photos from one spot look alike on any surface


@dataclass(frozen=True)
class Laid:
    """One photo on the cells of its footprint."""

    window: Window
    cells: Cells
    seen: Array
    compared: Array
    agrees: Array  # with at least one other photo


def detail(grey: Array) -> Array:
    """A photo's fine grain, round grey level 128. It is evened out, or one strong edge would speak for a cell."""
    shrink = min(_DETAIL_SIDE_PX / max(grey.shape), 1)
    small = cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA).astype(np.float32)
    grain = cv2.GaussianBlur(small, (0, 0), 0.6) - cv2.GaussianBlur(small, (0, 0), 2)
    return np.clip(128 + 50 * grain / (cv2.blur(np.abs(grain), (5, 5)) + 0.3), 0, 255).astype(np.uint8)


def lay(
    face: Face,
    cells: Cells,
    bounds_uv: Mapping[int, Array],
    cameras: Mapping[int, Camera],
    details: Mapping[int, Array],
    pairs: Iterable[tuple[int, int]],
    range_m: float,
) -> dict[int, Laid]:
    """`bounds_uv` has the photos to lay, and `details` the `detail` of those that can be compared."""
    laid, warped, energy, central = {}, {}, {}, {}
    for i, bounds in bounds_uv.items():
        window, own = cells.part(bounds)
        pixels, inset_px, cosine = seen_from(cameras[i], face, own.centres_uv())
        seen = (inset_px >= 0).reshape(own.shape)
        laid[i] = Laid(window, own, seen, np.zeros_like(seen), np.zeros_like(seen))
        if i in details:
            where = (np.nan_to_num(pixels) + 0.5) * details[i].shape[1] / cameras[i].lens.width - 0.5
            where = cv2.resize(where.reshape(*own.shape, 2).astype(np.float32), None, fx=_SAMPLES, fy=_SAMPLES)
            warped[i] = (remap(details[i], where) ^ 128).view(np.int8)
            central[i] = ((inset_px > _BORDER * cameras[i].lens.width) & (cosine > _FAIR_COSINE)).reshape(own.shape)
            energy[i] = _mean_product(warped[i], warped[i])

    for i, j in pairs:
        if not {i, j} <= warped.keys() or norm(cameras[i].centre - cameras[j].centre) < _LEAST_BASELINE * range_m:
            continue
        shared = [
            (max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(laid[i].window, laid[j].window, strict=True)
        ]
        if any(stop <= start for start, stop in shared):
            continue
        in_i, in_j, fine_i, fine_j = (
            tuple(
                slice(scale * (start - own.start), scale * (stop - own.start))
                for (start, stop), own in zip(shared, laid[k].window, strict=True)
            )
            for scale in (1, _SAMPLES)
            for k in (i, j)
        )
        both = laid[i].seen[in_i] & laid[j].seen[in_j]
        product, first, second = (
            cv2.GaussianBlur(values * both, (3, 3), 0)
            for values in (_mean_product(warped[i][fine_i], warped[j][fine_j]), energy[i][in_i], energy[j][in_j])
        )
        agrees = both & (product > _ALIKE * np.sqrt(first * second) + 1)
        for k, part in ((i, in_i), (j, in_j)):
            laid[k].compared[part] |= agrees | (central[i][in_i] & central[j][in_j])
            laid[k].agrees[part] |= agrees
    return laid


def _mean_product(a: Array, b: Array) -> Array:
    product = np.multiply(a, b, dtype=np.float32)
    return cv2.resize(product, (a.shape[1] // _SAMPLES, a.shape[0] // _SAMPLES), interpolation=cv2.INTER_AREA)
