"""Dense matching of one photo with one neighbour.

Both are resampled on a sphere round their baseline, so that each row is one epipolar plane, whatever the lenses and
the direction of flight. The neighbour is also sheared until a chosen plane has no disparity. A surface near that plane
then looks alike in both however slanted it is, and needs only a short search.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgis.arrays import Array, norm, remap, unit
from crackgis.geometry.camera import Camera

NEAR_PLANE = (-8, 8)  # the disparities of a short search
_WIDEST_RAD = np.radians(68)  # from square to the baseline; past it there is too little parallax
_NODE_PX = 8  # the resampling is exact at nodes this far apart
_WINDOW = (7, 7)
_MOST_DISPARITIES = 256
_NOISE_LEVELS = 0.6  # what is left of a camera's noise in a preview


@dataclass(frozen=True)
class Grain:
    """A preview's fine detail at even contrast, with a camera that is in the preview's own pixels."""

    camera: Camera
    levels: Array  # uint8 round 128, and never 0
    contrast: Array  # float32 grey levels, before it was evened


def grain_of(grey: Array, camera: Camera) -> Grain:
    """Evens out the contrast, or one strong edge would speak for all the surface near it."""
    detail = grey.astype(np.float32)
    detail -= cv2.blur(detail, (5, 5))
    contrast = cv2.blur(np.abs(detail), (5, 5))
    levels = cv2.convertScaleAbs(cv2.divide(detail, contrast + _NOISE_LEVELS), alpha=28, beta=128)
    return Grain(camera, cv2.max(levels, 1), contrast)


class StereoPair:
    """Ranges along some of a photo's rays, from one neighbour.

    A plane is given as the vector `w` for which a unit ray from the photo meets it at the range `1 / (w @ ray)`.
    """

    def __init__(self, own: Grain, other: Grain, rays: Array) -> None:
        """`rays` is an (H, W, 3) grid of unit directions in the world."""
        self.own, self.other = own, other
        baseline = other.camera.centre - own.camera.centre
        self.baseline_m, along = float(norm(baseline)), unit(baseline)
        ahead = unit(own.camera.axis - (own.camera.axis @ along) * along)
        self.axes = np.array([along, np.cross(ahead, along), ahead])
        self.step_rad = 1 / min(own.camera.lens.fx, other.camera.lens.fx)
        x, y, z = np.moveaxis(rays @ self.axes.T.astype(np.float32), 2, 0)
        # Each ray's angle towards the neighbour, and the angle of its epipolar plane.
        self.angles = np.dstack([np.arcsin(x.clip(-1, 1)), np.arctan2(y, z)])
        self.usable = (np.abs(self.angles[..., 0]) < _WIDEST_RAD) & (np.abs(self.angles[..., 1]) < _WIDEST_RAD)

    def square_plane(self, points: Array) -> Array:
        """Returns the plane through the middle of the points that needs no shear."""
        return self.axes[2] / np.median((points - self.own.camera.centre) @ self.axes[2])

    def disparities(self, plane: Array, points: Array) -> Array:
        """Returns each world point's disparity against the plane."""
        x, y, z = ((points - self.own.camera.centre) @ self.axes.T).T
        stretch, shift = self._shear(plane, np.arctan2(y, z))
        across = np.hypot(y, z)
        return (np.arctan(x / across) - np.arctan(((x - self.baseline_m) / across + shift) / stretch)) / self.step_rad

    def stretch(self, plane: Array) -> float:
        """Returns how much wider the plane looks to the neighbour; it is negative from behind."""
        return float(self._shear(plane, np.zeros(1))[0])

    def match(self, plane: Array, span: tuple[float, float], wanted: Array) -> tuple[Array, Array]:
        """Returns each ray's range and its correlation. That is NaN outside the neighbour or the box of `wanted`."""
        least = int(np.floor(span[0]))
        count = min(16 * int(np.ceil((span[1] - least) / 16)), _MOST_DISPARITIES)
        angles = self.angles[wanted]
        # The matcher gives nothing for the columns whose search would leave the picture.
        spare = np.array([[max(least + count, 0), 0], [max(-least, 0), 0]]) + _WINDOW
        corner = np.array([column.min() for column in angles.T]) - spare[0] * self.step_rad
        far = np.array([column.max() for column in angles.T]) + spare[1] * self.step_rad
        columns, rows = ((far - corner) / self.step_rad / _NODE_PX).astype(int) + 3
        towards, round_baseline = (
            start + ((np.arange(nodes) - 0.5) * _NODE_PX - 0.5) * self.step_rad
            for start, nodes in zip(corner, (columns, rows), strict=True)
        )
        slope, round_baseline = np.tan(towards.clip(-1.5, 1.5)), round_baseline[:, None]
        stretch, shift = self._shear(plane, round_baseline)
        left = self._resampled(self.own, slope, round_baseline)
        right = self._resampled(self.other, stretch * slope - shift, round_baseline)
        disparity, correlation = _matched(left, right, least, count)

        where = (self.angles - corner.astype(np.float32)) / np.float32(self.step_rad)
        correlation = cv2.remap(correlation, where, None, cv2.INTER_NEAREST, None, cv2.BORDER_CONSTANT, np.nan)
        own_rad = self.angles[..., 0]
        stretch, shift = self._shear(plane, self.angles[..., 1])
        seen_slope = stretch * np.tan(own_rad - remap(disparity, where, cv2.INTER_NEAREST) * self.step_rad) - shift
        inverse = (np.sin(own_rad) - np.cos(own_rad) * seen_slope) / self.baseline_m
        correlation[(inverse <= 0) & (correlation > 0)] = 0
        return 1 / np.maximum(inverse, 1e-4), np.where(self.usable, correlation, np.nan)

    def _shear(self, plane: Array, round_baseline_rad: Array) -> tuple[float, Array]:
        """On the plane, the neighbour's slope along the baseline is the photo's times the first, less the second."""
        along, across, ahead = (self.baseline_m * self.axes @ plane).tolist()
        return 1 - along, across * np.sin(round_baseline_rad) + ahead * np.cos(round_baseline_rad)

    def _resampled(self, grain: Grain, slope: Array, round_baseline_rad: Array) -> Array:
        """Samples the picture between the nodes. It is 0 where the picture ends."""
        nodes = np.stack(np.broadcast_arrays(slope, np.sin(round_baseline_rad), np.cos(round_baseline_rad)), axis=2)
        pixels = grain.camera.project(grain.camera.centre + nodes.reshape(-1, 3) @ self.axes)
        pixels = np.nan_to_num(pixels, nan=-1e5).reshape(*nodes.shape[:2], 2).astype(np.float32)
        where = cv2.resize(pixels, None, fx=_NODE_PX, fy=_NODE_PX)[_NODE_PX:-_NODE_PX, _NODE_PX:-_NODE_PX]
        return remap(grain.levels, where, border=cv2.BORDER_CONSTANT)


def _matched(left: Array, right: Array, least: int, count: int) -> tuple[Array, Array]:
    """Returns the disparity of each pixel on the left, and how well the two correlate there along the rows."""
    matcher = cv2.StereoSGBM.create(least, count, 5, 300, 2400, 1, 63, 5, 0, 0, cv2.STEREO_SGBM_MODE_SGBM_3WAY)
    sixteenths = matcher.compute(left, right)
    found = sixteenths >= 16 * least
    disparity = np.where(found, sixteenths, np.int16(8 * (2 * least + count))).astype(np.float32) / 16
    # An edge that runs along the rows looks alike at any range, so only change along them is evidence.
    ours, theirs = (cv2.Sobel(levels, cv2.CV_32F, 1, 0, ksize=1, scale=0.5) for levels in (left, right))
    rows, columns = left.shape
    x, y = (
        np.arange(columns, dtype=np.float32) - disparity,
        np.arange(rows, dtype=np.float32)[:, None].repeat(columns, 1),
    )
    theirs, moved = (cv2.remap(picture, x, y, cv2.INTER_LINEAR) for picture in (theirs, right))
    own_energy = cv2.blur(ours * ours, _WINDOW) + 1
    correlation = cv2.blur(ours * theirs, _WINDOW) / np.sqrt(own_energy * (cv2.blur(theirs * theirs, _WINDOW) + 1))
    # The matcher favours whole pixels. One Gauss-Newton step removes that.
    step = cv2.blur(cv2.subtract(moved, left, dtype=cv2.CV_32F) * (ours + theirs), _WINDOW) / (2.6 * own_energy)
    disparity += step.clip(-0.5, 0.5)
    correlation[~found] = 0
    correlation[cv2.erode(cv2.min(left, moved), np.ones((3, 3), np.uint8)) == 0] = np.nan
    return disparity, correlation
