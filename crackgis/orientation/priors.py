"""What the tags say of each pose and how far to trust it, and fitting a block to them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from crackgis.arrays import Array, norm
from crackgis.geometry.camera import Camera, rotation_from_gimbal
from crackgis.orientation.block import Block
from crackgis.records import Photo

# Per axis, between the photos of one flight: an offset that they all share does not affect a measurement.
_POSITION_SIGMA_M = {"fixed": 0.01, "float": 0.3, "none": 1.0}
# A fix drifts slowly, so a long run of photos is worth only a few independent ones.
_INDEPENDENT_FIXES = 8
TILT_SIGMA_RAD = np.radians(1.5)
_VERTICAL_SIGMA_RAD = np.radians(0.3)  # the part that no change of heading cancels
HEADING_SIGMA_RAD = np.radians(5)
NO_FIX_SIGMA_M = 1e4
FOCAL_SIGMA = 0.03  # relative, of a lens with no calibration


@dataclass(frozen=True)
class Priors:
    centres: Array  # (C, 3) world
    sigma_m: Array  # (C, 3)
    rotations: Array  # (C, 3, 3); straight down where there are no angles
    has_angles: Array  # (C,)
    range_m: Array  # (C,) to the surface along the camera's axis; NaN where unknown
    range_sigma: Array  # (C,) relative
    held: Array  # (C,) the pose is imported, and not to be moved

    def __getitem__(self, rows: Array) -> "Priors":
        return Priors(*(column[rows] for column in vars(self).values()))

    @property
    def has_fix(self) -> Array:
        return self.sigma_m[:, 0] < NO_FIX_SIGMA_M

    @property
    def angle_weight(self) -> Array:
        """A gimbal's error is largely shared by its photos, so together they count as one reading."""
        return self.has_angles / max(self.has_angles.sum(), 1)


@dataclass(frozen=True)
class Scale:
    sigma: float  # relative
    from_range: bool  # a laser or --distance fixes it more closely than the positions do
    range_misfit: float = 0.0  # the given ranges over the block's, less one
    turn_sigma_rad: float = 0.0  # about the axis that the tags fix least


def priors_from_tags(photos: Sequence[Photo], centres: Array, distance_m: float | None) -> Priors:
    """`centres` is NaN where a photo has no fix."""
    sigma_m = np.array(
        [np.maximum(1.5 * np.array(p.rtk_sigma_m or (0.015, 0.015, 0.025)), _POSITION_SIGMA_M[p.rtk]) for p in photos]
    )
    has_angles = np.array([p.rotation is not None for p in photos])
    rotations = [rotation_from_gimbal(0, -90, 0) if p.rotation is None else p.rotation for p in photos]
    range_m = np.array([distance_m or p.laser_range_m or np.nan for p in photos])
    # A range gives scale only through the focal length.
    focal_sigma = np.array([0.005 if p.lens and p.lens.calibrated else FOCAL_SIGMA for p in photos])
    range_sigma = np.hypot(0.03 if distance_m else 0.1 / range_m, focal_sigma)
    priors = Priors(
        centres, sigma_m, np.array(rotations), has_angles, range_m, range_sigma, np.zeros(len(photos), bool)
    )
    return _filled(priors, np.isfinite(centres.sum(axis=1)))


def holding(priors: Priors, cameras: Mapping[int, Camera]) -> Priors:
    """With imported poses in place of the tags. The other photos' fixes may be in another datum, so they go."""
    held = np.isin(np.arange(len(priors.held)), list(cameras))
    centres, rotations = priors.centres.copy(), priors.rotations.copy()
    for i, camera in cameras.items():
        centres[i], rotations[i] = camera.centre, camera.rotation
    sigma_m = np.full_like(centres, _POSITION_SIGMA_M["fixed"])
    return _filled(
        replace(priors, centres=centres, sigma_m=sigma_m, rotations=rotations, has_angles=held, held=held), held
    )


def _filled(priors: Priors, has_fix: Array) -> Priors:
    """A photo without a fix is put between those taken before and after it, only so that it has neighbours."""
    order, known = np.arange(len(has_fix)), np.flatnonzero(has_fix)
    centres = np.zeros_like(priors.centres)
    if len(known):
        centres = np.column_stack([np.interp(order, known, column[known]) for column in priors.centres.T])
    return replace(priors, centres=centres, sigma_m=np.where(has_fix[:, None], priors.sigma_m, NO_FIX_SIGMA_M))


def georeferenced(block: Block, priors: Priors, in_metres: bool = False) -> tuple[Block, Scale]:
    """The block moved, turned and, unless it is in metres, scaled to fit the tags; and how sure its scale is."""
    ratios = priors.range_m / _axis_ranges(block) if np.isfinite(priors.range_m).any() else priors.range_m
    ranged, fixed = np.isfinite(ratios) & (not in_metres), priors.has_fix | (not priors.has_fix.any())
    range_scale, range_precision = (1.0, 1e12) if in_metres else (0.0, 0.0)
    if ranged.any():
        range_scale = float(np.median(ratios[ranged]))
        range_precision = float(np.median(priors.range_sigma[ranged]) * range_scale) ** -2

    sigma_m = np.sqrt((priors.sigma_m**2).mean(axis=1))
    weight, heading_trust = sigma_m**-2, np.ones(len(sigma_m))
    scale = range_scale or float(priors.centres[fixed].std(0).sum() / max(block.centres[fixed].std(0).sum(), 1e-9))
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

        share = weight * min(1, _INDEPENDENT_FIXES / fixed.sum())
        precision = float(share @ norm(own) ** 2)
        pull = float(share @ (tagged * (own @ turn.T)).sum(axis=1))
        scale = max((pull + range_scale * range_precision) / max(precision + range_precision, 1e-12), 1e-6)
        # Fixes that scatter more than they claim are believed less, and a lone false one hardly at all.
        miss_m = norm(tagged - scale * own @ turn.T)
        spread_m = np.maximum(sigma_m, np.median(miss_m[fixed]) / 1.54)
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
    levers = np.vstack([scale * own, up]) * np.sqrt(np.r_[weight, tilt_weight])[:, None]
    levers = np.vstack([levers, right * np.sqrt(heading_weight)[:, None]])
    turn_sigma_rad = float(np.linalg.eigvalsh(levers.T @ levers)[:2].sum() ** -0.5)
    misfit = range_scale / scale - 1 if ranged.any() else 0.0
    return moved, Scale(sigma, range_precision > precision, misfit, turn_sigma_rad)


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
    """Each camera's distance along its axis to the plane of the points nearest that axis. NaN without points."""
    local, ranges = block.in_camera_axes(), np.full(len(block.centres), np.nan)
    for i, rows in enumerate(block.rows_by_photo()):
        points = local[rows][local[rows, 2] > 0]
        points = points[np.argsort(norm(points[:, :2]) / points[:, 2])[:25]]
        if len(points) >= 6:
            # On a plane the inverse of depth is linear in the picture.
            inverse = np.linalg.lstsq(points / points[:, 2:], 1 / points[:, 2])[0][2]
            ranges[i] = 1 / inverse if inverse > 0 else np.nan
    return ranges
