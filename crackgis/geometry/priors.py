"""What the tags say of each pose and how far to trust it, and fitting a block to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from crackgis.arrays import Array, norm
from crackgis.geometry.block import Block
from crackgis.geometry.camera import rotation_from_gimbal
from crackgis.geometry.face import dominant_plane
from crackgis.records import Photo

# Per axis, between the photos of one flight: an offset that they all share does not affect a measurement.
_POSITION_SIGMA_M = {"fixed": 0.01, "float": 0.3, "none": 1.0}
# A fix drifts slowly, so a long run of photos is worth only a few independent ones.
_INDEPENDENT_FIXES = 8
TILT_SIGMA_RAD = np.radians(1.5)
_VERTICAL_SIGMA_RAD = np.radians(0.3)  # the part that no change of heading cancels
HEADING_SIGMA_RAD = np.radians(5)


@dataclass(frozen=True)
class Priors:
    centres: Array  # (C, 3) world
    sigma_m: Array  # (C, 3)
    rotations: Array  # (C, 3, 3); straight down where there are no angles
    has_angles: Array  # (C,)
    range_m: Array  # (C,) to the surface along the camera's axis; NaN where unknown
    range_sigma: Array  # (C,) relative

    def __getitem__(self, rows: Array) -> "Priors":
        return Priors(*(column[rows] for column in vars(self).values()))

    @property
    def angle_weight(self) -> Array:
        """A gimbal's error is largely shared by its photos, so together they count as one reading."""
        return self.has_angles / max(self.has_angles.sum(), 1)


@dataclass(frozen=True)
class Scale:
    sigma: float  # relative
    from_range: bool  # a laser or --distance fixes it more closely than the positions do
    range_misfit: float = 0.0  # the given ranges over the block's, less one


def priors_from_tags(photos: Sequence[Photo], centres: Array, distance_m: float | None) -> Priors:
    sigma_m = np.array(
        [np.maximum(1.5 * np.array(p.rtk_sigma_m or (0.015, 0.015, 0.025)), _POSITION_SIGMA_M[p.rtk]) for p in photos]
    )
    rotations = [rotation_from_gimbal(p.yaw or 0, -90 if p.pitch is None else p.pitch, p.roll or 0) for p in photos]
    range_m = np.array([distance_m or p.laser_range_m or np.nan for p in photos])
    # A range gives scale only through the focal length, which without a calibration is a few percent out.
    focal_sigma = np.array([0.005 if p.lens and p.lens.calibrated else 0.03 for p in photos])
    range_sigma = np.hypot(0.03 if distance_m else 0.1 / range_m, focal_sigma)
    has_angles = np.array([p.pitch is not None for p in photos])
    return Priors(centres, sigma_m, np.array(rotations), has_angles, range_m, range_sigma)


def georeferenced(block: Block, priors: Priors) -> tuple[Block, Scale]:
    """The block moved, turned and scaled as a whole to fit the tags, with the uncertainty of its scale."""
    ranged = np.isfinite(priors.range_m)
    range_scale, range_precision = 0.0, 0.0
    if ranged.any():
        range_scale = float(np.median(priors.range_m[ranged] / _axis_ranges(block)[ranged]))
        range_precision = float(np.median(priors.range_sigma[ranged]) * range_scale) ** -2

    sigma_m = np.sqrt((priors.sigma_m**2).mean(axis=1))
    weight, heading_trust = sigma_m**-2, np.ones(len(sigma_m))
    scale = range_scale or float(priors.centres.std(axis=0).sum() / max(block.centres.std(axis=0).sum(), 1e-9))
    up, right = np.einsum("cji,cj->ci", block.rotations, priors.rotations[:, :, 2]), block.rotations[:, 0]
    tilt_sigma_rad, lean_rad = _mean_tilt_sigma_rad(block, priors, up), 0.0
    for _ in range(4):
        own_mean, tag_mean = (np.average(c, axis=0, weights=weight) for c in (block.centres, priors.centres))
        own, tagged = block.centres - own_mean, priors.centres - tag_mean
        directions = np.vstack([scale * own, up, right])
        targets = np.vstack([tagged, np.tile((0, 0, 1), (len(up), 1)), priors.rotations[:, 0]])
        # Even without angles a camera is taken to look down, where nothing else fixes the roll of a straight flight.
        tilt_weight = priors.angle_weight / (tilt_sigma_rad**2 + lean_rad**2) + 1e-3
        heading_weight = priors.angle_weight * heading_trust / HEADING_SIGMA_RAD**2 + 1e-6
        turn = Rotation.align_vectors(targets, directions, np.r_[weight, tilt_weight, heading_weight])[0].as_matrix()

        share = weight * min(1, _INDEPENDENT_FIXES / len(weight))
        precision = float(share @ norm(own) ** 2)
        pull = float(share @ (tagged * (own @ turn.T)).sum(axis=1))
        scale = max((pull + range_scale * range_precision) / max(precision + range_precision, 1e-12), 1e-6)
        # Fixes that scatter more than they claim are believed less, and a lone false one hardly at all.
        miss_m = norm(tagged - scale * own @ turn.T)
        spread_m = np.maximum(sigma_m, np.median(miss_m) / 1.54)
        weight = 1 / (spread_m**2 + np.maximum(miss_m - 3 * spread_m, 0) ** 2)
        # So are gimbals whose common vertical the positions contradict.
        lean_rad = float(norm((turn @ (priors.angle_weight @ up))[:2]))
        heading_trust = 1 / (1 + (norm(right @ turn.T - priors.rotations[:, 0]) / 0.3) ** 4)

    moved = replace(
        block,
        rotations=block.rotations @ turn.T,
        centres=tag_mean + scale * own @ turn.T,
        points=tag_mean + scale * (block.points - own_mean) @ turn.T,
    )
    sigma = max(precision + range_precision, 1e-12) ** -0.5 / scale
    return moved, Scale(sigma, range_precision > precision, range_scale / scale - 1 if ranged.any() else 0.0)


def _mean_tilt_sigma_rad(block: Block, priors: Priors, ups: Array) -> float:
    """How well the gimbal readings together give the vertical. `ups` is each one's, in the block's frame.

    A gimbal's offset turns with the drone, so strips flown to and fro cancel it.
    """
    count = int(priors.has_angles.sum())
    if count < 2:
        return TILT_SIGMA_RAD
    alike = float(norm(block.rotations[priors.has_angles, 0].mean(axis=0)))
    scatter_rad = np.sqrt(ups[priors.has_angles].var(axis=0, ddof=1).sum() / 2)
    return float(np.linalg.norm([_VERTICAL_SIGMA_RAD, alike * TILT_SIGMA_RAD, scatter_rad / np.sqrt(count)]))


def _axis_ranges(block: Block) -> Array:
    """Each camera's distance along its axis to the block's main plane."""
    depth = float(np.median(block.in_camera_axes()[:, 2]))
    on_plane, normal = dominant_plane(block.points, 0.02 * depth)
    heights = (block.points[on_plane].mean(axis=0) - block.centres) @ normal
    return np.abs(heights) / np.maximum(np.abs(block.rotations[:, 2] @ normal), 0.05)
