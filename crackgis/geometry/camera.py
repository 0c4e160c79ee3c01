"""Models lenses and posed cameras. Camera axes are x right, y down, z forward."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from crackgis.geometry.arrays import Array

_NED_TO_ENU = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, -1]])
_CAMERA_TO_FRD = np.array([[0.0, 0, 1], [1, 0, 0], [0, 1, 0]])
_DOWNWARD = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])
_TANGENTIAL_ROUNDS = 4  # of removing the tangential distortion
_TABLE_RADII = 4000
_WIDEST_VIEW = 1.2  # times the radius of the picture's corner
_NEAR_NADIR_RAD = np.radians(8)


@dataclass(frozen=True)
class Lens:
    """Holds OpenCV's camera model, in the pixels of the stored image."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    k1: float = 0.0
    k2: float = 0.0
    p1: float = 0.0
    p2: float = 0.0
    k3: float = 0.0
    calibrated: bool = False

    def to_pixels(self, ideal: Array) -> Array:
        """Maps (N, 2) points on the plane z = 1 to pixels."""
        x, y = ideal.T
        r2 = x * x + y * y
        # This is the radial and the tangential distortion together, in the fewest passes over the points.
        gain = self._radial(r2) + 2 * (self.p1 * y + self.p2 * x)
        pixels = np.empty(ideal.shape)
        pixels[:, 0] = (x * gain + self.p2 * r2) * self.fx + self.cx
        pixels[:, 1] = (y * gain + self.p1 * r2) * self.fy + self.cy
        return pixels

    def to_ideal(self, pixels: Array) -> Array:
        """Maps (N, 2) pixels to points on the plane z = 1, which removes the distortion."""
        seen_x, seen_y = (pixels[:, 0] - self.cx) / self.fx, (pixels[:, 1] - self.cy) / self.fy
        radii, distorted_radii = self._radius_table
        x, y = seen_x, seen_y
        for _ in range(_TANGENTIAL_ROUNDS if self.p1 or self.p2 else 1):
            r2, shear = x * x + y * y, 2 * (self.p1 * y + self.p2 * x)
            x, y = seen_x - x * shear - self.p2 * r2, seen_y - y * shear - self.p1 * r2
            radius = np.sqrt(x * x + y * y)
            gain = np.interp(radius, distorted_radii, radii) / np.maximum(radius, 1e-12)
            x, y = x * gain, y * gain
        return np.column_stack([x, y])

    @property
    def field(self) -> float:
        """Returns the picture's long side over its range."""
        return max(self.width, self.height) / self.fx

    def grid(self, count: int) -> Array:
        """Returns `count` by `count` pixels, spread from corner to corner."""
        return np.indices((count, count)).reshape(2, -1).T / (count - 1) * (self.width - 1, self.height - 1)

    def resized(self, width: int, height: int) -> "Lens":
        """Returns the lens of a copy that is stretched to this size."""
        x, y = width / self.width, height / self.height
        centre = {"cx": (self.cx + 0.5) * x - 0.5, "cy": (self.cy + 0.5) * y - 0.5}
        return replace(self, width=width, height=height, fx=self.fx * x, fy=self.fy * y, **centre)  # type: ignore[arg-type]

    def reduced(self, by: float, width: int, height: int) -> "Lens":
        """Returns the lens of a copy that is reduced so many times, and whose size was rounded to this."""
        centre = (self.cx + 0.5) / by - 0.5, (self.cy + 0.5) / by - 0.5
        return Lens(width, height, self.fx / by, self.fy / by, *centre, self.k1, self.k2, self.p1, self.p2, self.k3)

    @property
    def widest_radius(self) -> float:
        """Returns the greatest radius on the plane z = 1 that can be projected.

        Past this the polynomial may fold points from outside the view back into the picture.
        """
        return float(self._radius_table[0][-1])

    @cached_property
    def _radius_table(self) -> tuple[Array, Array]:
        """Returns ideal radii and their distorted radii, as far out as the one rises with the other."""
        corner = np.hypot(self.width / self.fx, self.height / self.fy) / 2
        radii = np.linspace(0, 2 * corner, _TABLE_RADII)
        distorted = radii * self._radial(radii**2)
        valid = np.logical_and.accumulate((np.diff(distorted, prepend=-1) > 0) & (distorted < _WIDEST_VIEW * corner))
        return radii[valid], distorted[valid]

    def _radial(self, r2: Array) -> Array:
        return 1 + r2 * (self.k1 + r2 * (self.k2 + r2 * self.k3))


@dataclass(frozen=True)
class Camera:
    """Holds a lens and its pose in the world."""

    lens: Lens
    rotation: Array  # (3, 3) world to camera
    centre: Array  # (3,) world

    @property
    def axis(self) -> Array:
        return self.rotation[2]

    def project(self, world: Array) -> Array:
        """Maps (N, 3) world points to pixels. A point behind the camera or far outside its view gives NaN."""
        local = self.rotation @ (world - self.centre).T
        ideal = local[:2] / np.where(local[2] > 0, local[2], np.nan)
        ideal[0, ideal[0] ** 2 + ideal[1] ** 2 > self.lens.widest_radius**2] = np.nan
        return self.lens.to_pixels(ideal.T)

    def rays(self, pixels: Array) -> Array:
        """Returns the pixels' (N, 3) world directions, each one unit long on the camera's axis."""
        return np.column_stack([self.lens.to_ideal(pixels), np.ones(len(pixels))]) @ self.rotation

    def rows_to(self, world: Array, margin_px: int) -> int:
        """Returns how many of the picture's rows hold these points with a margin. One that has no pixel needs all."""
        lowest = self.project(world)[:, 1].max(initial=0)
        return int(np.fmin(lowest + margin_px, self.lens.height))

    def inset_px(self, pixels: Array) -> Array:
        """Returns how far each pixel lies inside the picture, which is negative for one outside."""
        x, y = pixels.T
        inset = np.minimum(np.minimum(x, self.lens.width - 1 - x), np.minimum(y, self.lens.height - 1 - y))
        return np.fmax(inset, -np.inf)  # which also makes NaN outside


def to_reduced_px(full_px: Array, reduction: float) -> Array:
    """Maps a photo's pixels to those of a copy reduced so many times. A pixel's centre has whole coordinates."""
    return (full_px + 0.5) / reduction - 0.5


def to_full_px(reduced_px: Array, reduction: float) -> Array:
    """Maps the pixels of a copy that is reduced so many times to those of the photo."""
    return (reduced_px + 0.5) * reduction - 0.5


def rotation_from_gimbal(yaw: float, pitch: float, roll: float) -> Array:
    """Converts DJI's north-east-down angles, in degrees, to a world-to-camera rotation."""
    body_to_ned = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True).as_matrix()
    return (_NED_TO_ENU @ body_to_ned @ _CAMERA_TO_FRD).T


def rotation_from_airframe(yaw: float, pitch: float, roll: float) -> Array:
    """Converts the angles of an airframe, whose camera looks straight down, to a world-to-camera rotation."""
    return _DOWNWARD @ rotation_from_gimbal(yaw, pitch, roll)


def gimbal_from_rotation(rotation: Array) -> tuple[float, float, float]:
    """Returns the yaw, pitch and roll, in degrees, of a world-to-camera rotation.

    Near nadir the strict angles swing wildly for a small sideways tilt. Yaw then follows the picture's heading
    instead, the pitch may pass -90, and the sideways tilt, which these angles cannot hold steadily, is left out.
    """
    forward, right, down = (_NED_TO_ENU @ rotation.T @ _CAMERA_TO_FRD.T).T
    if abs(forward[2]) > np.cos(_NEAR_NADIR_RAD):
        yaw = np.arctan2(-right[0], right[1])
        pitch = np.arctan2(-forward[2], forward[0] * np.cos(yaw) + forward[1] * np.sin(yaw))
        roll = 0.0
    else:
        yaw, pitch, roll = np.arctan2(forward[1], forward[0]), -np.arcsin(forward[2]), np.arctan2(right[2], down[2])
    return float(np.degrees(yaw)), float(np.degrees(pitch)), float(np.degrees(roll))
