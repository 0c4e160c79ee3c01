"""Sharp pictures of known blur, and the faults of random cameras. What a picture can show is learned from them."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.geometry.grids import shrunk
from crackgis.simulation.camera_faults import Faults
from crackgis.simulation.texture import clouds, concrete_albedo
from crackgis.training.brushes import Rng, log_uniform
from crackgis.views.blur import blur_covariance_at

SHARPEST_PX = 0.65  # the blur of a good lens and its pixels together
_SOFTEST_SOURCE_PX = 1.3
# The sets that shipped weights may learn from, and how often each is drawn.
_SETS = {
    "cracks/uav75/train/images": 0.26,
    "cracks/concrete/train/images": 0.16,
    "backgrounds/concrete": 0.14,
    "cracks/walls/train/images": 0.14,
    "cracks/masonry/train/images": 0.08,
    "structures/arch/photos": 0.08,
    "cracks/pavement_uav/train/images": 0.07,
    "cracks/deck_vehicle/train/images": 0.07,
}
_RENDERED_SHARE = 0.12
_PAINTED_SHARE = 0.3
_EDGED_SHARE = 0.25


@dataclass(frozen=True)
class Backdrop:
    """A picture that is in focus."""

    levels: Array  # (side, side) float32 grey
    cracked: Array  # flags the cracks that it has of its own
    blur_px: float


def random_backdrop(rng: Rng, data: Path, side_px: int) -> Backdrop:
    """Draws a real photo, mirrored to size, or rendered concrete. Some are painted over, or given edges."""
    if rng.random() < _RENDERED_SHARE:
        blur_px = rng.uniform(SHARPEST_PX, 0.9)
        albedo = concrete_albedo(rng, (side_px, side_px), log_uniform(rng, 0.3, 3))
        levels = 165 * cv2.GaussianBlur(albedo, (0, 0), blur_px) ** (1 / rng.uniform(1, 2.2))
        return Backdrop(levels.astype(np.float32), np.zeros(levels.shape, bool), blur_px)
    grey, mask, blur_px = _sharp_photo(rng, data)
    if rng.random() < 0.4:
        scale = rng.uniform(0.5, 1)
        grey, mask = (cv2.resize(each, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for each in (grey, mask))
        blur_px = max(scale * blur_px, SHARPEST_PX)
    top, left = (rng.integers(max(side - side_px, 8)) for side in grey.shape)
    turns = int(rng.integers(4))

    def cut(image: Array) -> Array:
        part = image[top : top + side_px, left : left + side_px]
        return np.rot90(np.pad(part, [(0, side_px - side) for side in part.shape], "reflect"), turns).copy()

    levels = cut(grey).astype(np.float32)
    if rng.random() < _PAINTED_SHARE:
        levels = _painted_over(rng, levels, blur_px)
    if rng.random() < _EDGED_SHARE:
        levels *= _straight_edges(rng, side_px, blur_px)
    return Backdrop(levels, cut(mask) > 0, blur_px)


def random_faults(rng: Rng, worst_blur_px: float) -> Faults:
    """Draws the faults of some camera on some day. Two pictures in five are in focus."""
    kind = rng.choice(["none", "soft", "defocus", "motion"], p=[0.4, 0.25, 0.23, 0.12])
    blur_px = log_uniform(rng, 0.5, worst_blur_px)
    noise_grain_px = rng.uniform(0.4, 0.9) if rng.random() < 0.35 else 0.0
    return Faults(
        soft_px=blur_px * (kind == "soft"),
        defocus_px=2 * blur_px * (kind == "defocus"),
        motion_px=12**0.5 * min(blur_px, 10) * (kind == "motion"),
        motion_rad=rng.uniform(0, np.pi) if rng.random() < 0.7 else rng.choice([0, np.pi / 2]),
        haze=rng.uniform(0.1, 0.55) if rng.random() < 0.12 else 0.0,
        exposure=log_uniform(rng, 0.06, 0.6) if rng.random() < 0.15 else log_uniform(rng, 0.6, 1.4),
        noise_levels=log_uniform(rng, 0.6, 3.5 if noise_grain_px else 8) if rng.random() < 0.75 else 0.0,
        noise_grain_px=noise_grain_px,
        sharpening=rng.uniform(0.2, 1.0) if rng.random() < 0.2 else 0.0,
        jpeg_quality=int(rng.choice([50, 65, 75, 75, 80, 85, 90, 92, 95, 98])) if rng.random() < 0.85 else None,
    )


def own_blur_px(picture: Array) -> float:
    """Returns the blur in the middle of a photo, in its worst direction, or NaN where its texture does not tell."""
    (covariance,) = blur_covariance_at(picture, np.array([picture.shape[1::-1]]) / 2)
    if np.isnan(covariance).any():
        return np.nan
    return max(float(np.linalg.eigvalsh(covariance)[-1]) ** 0.5, SHARPEST_PX)


def _sharp_photo(rng: Rng, data: Path) -> tuple[Array, Array, float]:
    while True:
        paths = _listed(data / rng.choice(list(_SETS), p=list(_SETS.values())))
        photo = _measured(paths[rng.integers(len(paths))])
        if photo[2] <= _SOFTEST_SOURCE_PX:
            return photo


@cache
def _listed(folder: Path) -> list[Path]:
    return sorted(folder.iterdir())


@cache
def _measured(path: Path) -> tuple[Array, Array, float]:
    grey, mask_path = _read_grey(path), path.parents[1] / "masks" / f"{path.stem}.png"
    mask = _read_grey(mask_path) if mask_path.exists() else np.zeros_like(grey)
    return grey, mask, own_blur_px(grey)


def _painted_over(rng: Rng, levels: Array, blur_px: float) -> Array:
    """Hides most of the texture, as paint does, and leaves a few pores, flakes and edges."""
    side_px = len(levels)
    marks = np.zeros((2 * side_px, 2 * side_px), np.float32)
    for _ in range(rng.poisson(log_uniform(rng, 0.05, 3) * (side_px / 64) ** 2)):
        size_px = log_uniform(rng, 3, 20) if rng.random() < 0.95 else log_uniform(rng, 40, 600)
        box = rng.uniform(0, 2 * side_px, 2).tolist(), (size_px, size_px * log_uniform(rng, 1, 4)), rng.uniform(0, 180)
        cv2.ellipse(marks, box, log_uniform(rng, 0.05, 0.6) * rng.choice([-1, -1, 0.5]), -1)
    texture = log_uniform(rng, 0.03, 0.6) * (levels / levels.mean() - 1)
    stains = rng.uniform(0, 0.03) * clouds(rng, (side_px, side_px), log_uniform(rng, 15, 100))
    return (rng.uniform(80, 210) * (1 + texture + stains) * (1 + _photographed(marks, blur_px))).astype(np.float32)


def _straight_edges(rng: Rng, side_px: int, blur_px: float) -> Array:
    """Returns the relative brightness of joints, corners and shadows that run in two directions."""
    light, turn_deg = np.ones((2 * side_px, 2 * side_px), np.float32), rng.uniform(0, 180) * (rng.random() < 0.6)
    for _ in range(rng.integers(1, 6)):
        size_px = log_uniform(rng, 4, 300), side_px * log_uniform(rng, 1, 8)
        box = rng.uniform(0, 2 * side_px, 2).tolist(), size_px, turn_deg + rng.choice([0, 90]) + rng.normal(0, 2)
        cv2.fillConvexPoly(light, cv2.boxPoints(box).astype(np.int32), rng.uniform(0.2, 1.2))
    return _photographed(light, blur_px)


def _photographed(drawing: Array, blur_px: float) -> Array:
    """Halves a drawing that was made at twice the size, and blurs it as the rest of the picture is."""
    return cv2.GaussianBlur(shrunk(drawing, 2), (0, 0), blur_px)


def _read_grey(path: Path) -> Array:
    """Reads a picture through Python, since on Windows OpenCV opens only names in the local code page."""
    return np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_GRAYSCALE))
