"""Makes other views of a training tile, as other cameras would take them."""

from dataclasses import dataclass

import cv2
import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.simulation.texture import clouds
from crackgis.training.brushes import Rng, log_uniform
from crackgis.training.data import Labelled

_EXACT_ODDS = 0.4  # that a crop keeps the original pixels
_NEAR_CRACK_ODDS = 0.6


@dataclass(frozen=True)
class Crop:
    """Cuts a square from an example. Where it overhangs, the example is mirrored."""

    example: Labelled
    to_tile: Array  # (2, 3)
    size: int

    def tile(self) -> Array:
        """Returns the crop's (S, S, 3) colours, from 0 to 1."""
        return self._cut(self.example.rgb).astype(np.float32) / 255

    def mask(self) -> Array:
        """Returns the crop's mask with soft edges, so that turning a thin mask neither breaks nor thickens it."""
        return self._cut(self.example.mask_levels).astype(np.float32) / 255

    def centreline_xy(self) -> Array:
        """Returns the example's centreline points in the tile's pixels, with their mirror images."""
        height, width = self.example.mask.shape
        mirrored = [
            self.example.centreline_xy * [sign_x, sign_y] + [shift_x, shift_y]
            for sign_x, shift_x in ((1, 0), (-1, 0), (-1, 2 * width - 2))
            for sign_y, shift_y in ((1, 0), (-1, 0), (-1, 2 * height - 2))
        ]
        return np.concatenate(mirrored) @ self.to_tile[:, :2].T + self.to_tile[:, 2]

    def _cut(self, image: Array) -> Array:
        return cv2.warpAffine(image, self.to_tile, (self.size, self.size), borderMode=cv2.BORDER_REFLECT_101)


def crop(
    rng: Rng, example: Labelled, size: int, angle_rad: float, scale: float, mirror: bool, crack_odds: float = 0.0
) -> Crop:
    """Crops anywhere in the example or, with a chance of `crack_odds`, near a crack."""
    size_xy, points = np.array(example.mask.shape[::-1]), example.centreline_xy if crack_odds else ()
    linear = scale * np.array([[np.cos(angle_rad), -np.sin(angle_rad)], [np.sin(angle_rad), np.cos(angle_rad)]])
    linear[0] *= -1 if mirror else 1
    centre = rng.uniform(0, size_xy)
    if len(points) and rng.random() < crack_odds:
        centre = points[rng.integers(len(points))] + rng.normal(0, size / 4, 2)
    margin = np.minimum(size / 2 / scale, size_xy / 2)
    shift = size / 2 - linear @ np.rint(np.clip(centre, margin, size_xy - margin))
    return Crop(example, np.column_stack([linear, shift]), size)


def free_crop(rng: Rng, example: Labelled, size: int, scales: tuple[float, float]) -> Crop:
    """Crops at a random angle and scale. Resampling softens hairlines, so some crops keep the original pixels."""
    exact = rng.random() < _EXACT_ODDS
    angle_rad = rng.integers(4) * np.pi / 2 if exact else rng.uniform(0, 2 * np.pi)
    return crop(
        rng, example, size, angle_rad, 1.0 if exact else log_uniform(rng, *scales), rng.random() < 0.5, _NEAR_CRACK_ODDS
    )


def recoloured(tile: Array, gain: Array, contrast: float, saturation: float) -> Array:
    """Returns the tile in grey levels 0..255, with a gain for each channel and a new contrast and saturation."""
    mix = gain[:, None] * (saturation * np.eye(3) + (1 - saturation) / 3)
    return cv2.transform(tile, 255 * np.column_stack([contrast * mix, (1 - contrast) * float(tile.mean()) * gain]))


def to_bytes(levels: Array) -> Array:
    """Rounds grey levels to uint8."""
    return np.clip(levels + 0.5, 0, 255).astype(np.uint8)


def photograph(rng: Rng, tile: Array, shade_odds: float) -> Array:
    """Returns the tile as another camera would take it: focus, exposure, colour, noise, sharpening and compression."""
    shape = tile.shape[0], tile.shape[1]
    if rng.random() < 0.3:
        tile = cv2.GaussianBlur(tile, (0, 0), rng.uniform(0.4, 1.3))
    exposure = log_uniform(rng, 0.15, 0.5) if rng.random() < shade_odds else log_uniform(rng, 0.5, 1.6)
    gain = min(exposure, 0.92 / (tile.mean() + 0.01)) * np.exp(rng.normal(0, rng.choice([0.04, 0.04, 0.15]), 3))
    tile = recoloured(tile, gain, log_uniform(rng, 0.7, 1.3), 0.0 if rng.random() < 0.15 else rng.uniform(0.6, 1.4))
    if rng.random() < 0.6:
        tile += log_uniform(rng, 0.7, 5) * rng.standard_normal((*shape, 1), dtype=np.float32)
    if rng.random() < 0.3:  # the blotchy grain that a camera's noise reduction leaves
        hue = rng.normal(0, 1, 3).astype(np.float32)
        tile += log_uniform(rng, 0.5, 2.5) * clouds(rng, shape, rng.uniform(1.3, 2.5))[..., None]
        tile += log_uniform(rng, 0.5, 2.5) * clouds(rng, shape, rng.uniform(2, 8))[..., None] * (hue - hue.mean())
    if rng.random() < 0.15:
        tile += rng.uniform(0.3, 1.2) * (tile - cv2.GaussianBlur(tile, (0, 0), 1.2))
    rgb = to_bytes(tile)
    if rng.random() < 0.4:
        _, jpeg = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(60, 96))])
        rgb = cv2.imdecode(jpeg, cv2.IMREAD_COLOR)
    return rgb
