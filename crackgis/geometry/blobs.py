"""Quick features for neighbouring photos: SIFT's blobs, each described by the grey levels round it.

OpenCV's SIFT doubles the picture and builds histograms for every candidate, which costs as much as decoding the photo.
"""

import cv2
import numpy as np

from crackgis.arrays import Array, remap, unit

_STEP = 2**0.5
_SIGMAS_PX = 0.7 * _STEP ** np.arange(7)
_FAINTEST = 2.0  # grey levels
_MOST_ELONGATED = 10
_RIM_PX = 8  # nearer the edge, a blob is pulled towards its mirror image
_GRID = np.indices((9, 9)).reshape(2, -1).T @ (1j, 1) - (4 + 4j)
_DISC = _GRID[np.abs(_GRID) < 4.5].astype(np.complex64)  # where a blob's surroundings are sampled
_SPACING = 1.5  # of the disc's samples, in sigmas
_WEIGHT = np.exp(-(np.abs(_DISC) ** 2) / 32).astype(np.float32)


def find_blobs(even_grey: Array, most: int) -> tuple[Array, Array]:
    """Their (N, 2) pixels and (N, D) unit descriptors, strongest first."""
    blurred, steps = [even_grey.astype(np.float32)], np.sqrt(np.diff(_SIGMAS_PX**2, prepend=0))
    for sigma in steps:
        blurred.append(cv2.GaussianBlur(blurred[-1], (2 * round(3 * sigma) + 1,) * 2, sigma))
    contrast = np.empty((len(steps) - 1, *even_grey.shape), np.float32)
    for n, layer in enumerate(contrast, 1):
        cv2.absdiff(blurred[n], blurred[n + 1], layer)
    level, place = _peaks(contrast, most)
    descriptors = np.empty((len(level), len(_DISC)), np.float32)
    for each in np.unique(level):
        descriptors[level == each] = _described(blurred[each + 1], place[level == each])
    return place[:, :0:-1], descriptors


def _peaks(contrast: Array, most: int) -> tuple[Array, Array]:
    """Each one's layer, and its exact layer, row and column."""
    strides, values, found = np.array(contrast.strides) // contrast.itemsize, contrast.ravel(), []
    for level in range(1, len(contrast) - 1):
        is_peak = contrast[level] >= cv2.max(cv2.dilate(contrast[level], None), _FAINTEST)
        is_peak[:_RIM_PX] = is_peak[-_RIM_PX:] = is_peak[:, :_RIM_PX] = is_peak[:, -_RIM_PX:] = False
        found.append(level * strides[0] + np.flatnonzero(is_peak))
    at = np.concatenate(found)
    at = at[values[at] > np.maximum(values[at - strides[0]], values[at + strides[0]])]
    at = at[np.argsort(-values[at], kind="stable")[: 2 * most]]

    # One Newton step to the top of the quadratic through its neighbours.
    def beside(steps: Array) -> Array:
        return values.take(np.add.outer(at, steps), mode="clip").astype(float)

    ahead, behind = beside(strides), beside(-strides)
    both, across = strides[:, None] + strides, strides[:, None] - strides
    curve = (beside(both) + beside(-both) - beside(across) - beside(-across)) / 4
    curve[:, *np.diag_indices(3)] = ahead + behind - 2 * values[at, None] - 1e-6
    (yy, xy), xx = curve[:, 1, 1:].T, curve[:, 2, 2]
    round_enough = (xx + yy) ** 2 * _MOST_ELONGATED < (_MOST_ELONGATED + 1) ** 2 * (xx * yy - xy**2)
    good = round_enough & (np.linalg.det(curve) < 0)
    step = np.linalg.solve(curve[good], (behind - ahead)[good, :, None] / 2)[..., 0]
    index = np.column_stack(np.unravel_index(at[good], contrast.shape))
    settled = np.flatnonzero(np.abs(step).max(axis=1, initial=0) < 1)[:most]
    return index[settled, 0], (index + step)[settled]


def _described(blurred: Array, place: Array) -> Array:
    """Each disc is turned to the way in which it gets lighter, so that the camera's yaw does not matter."""
    centre = (place[:, 2:] + 1j * place[:, 1:2]).astype(np.complex64)
    spacing = (_SPACING * _SIGMAS_PX[0] * _STEP ** place[:, :1]).astype(np.float32)

    def sampled(step: Array) -> Array:
        return remap(blurred, (centre + step * _DISC).view(np.float32).reshape(len(place), -1, 2))

    turn = np.angle((sampled(spacing) * _WEIGHT**4) @ _DISC)
    levels = sampled(spacing * np.exp(1j * turn[:, None]).astype(np.complex64))
    return unit((levels - levels.mean(axis=1, keepdims=True)) * _WEIGHT)
