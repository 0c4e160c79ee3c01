"""Bundle adjustment with the tags as priors.

The lens's shape is refined: a calibration only within the little that lenses drift, and the radial distortion of any
other lens freely. Over a flat face the focal length trades against range, so it is solved only for a lens without a
calibration, and only where the block's geometry would pin it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from crackgis.arrays import Array, norm, sum_by
from crackgis.geometry.camera import Lens
from crackgis.orientation.block import Block
from crackgis.orientation.priors import FOCAL_SIGMA, HEADING_SIGMA_RAD, TILT_SIGMA_RAD, Priors

_OUTLIER_SIGMAS = 6.0
# How far each term of `_shape` may stray from the tags, by whether the lens is calibrated.
_SHAPE_SIGMA = {
    True: np.array([1e-6, 0.001, 0.001, 0.001, 0.005, 0.005, 0.0002, 0.0002]),
    False: np.array([1e-6, 0.001, 0.003, 0.003, 0.2, 0.2, 0.001, 0.001]),
}
_SHAPE_TERMS = 8
SOLVED_FOCAL_SIGMA = 0.007


@dataclass(frozen=True)
class Adjusted:
    block: Block  # without the observations that do not fit it
    focal_sigma: Array  # relative, for each photo; 0 for a calibrated lens
    scale_sigma: float  # relative, with what unknown lenses add; 0 if there are none


def adjust(block: Block, priors: Priors) -> Adjusted:
    tagged_lenses = block.lenses
    unknown = np.array([not lens.calibrated for lens in tagged_lenses])
    # Photos at several zoom settings fix each other's focal lengths, even where nothing fixes them all.
    free = unknown & (len({lens for lens in tagged_lenses if not lens.calibrated}) > 1)

    def refined(block: Block, free: Array, enough: float) -> Block:
        if not len(block.points):
            return block
        problem = _Problem(block, priors, tagged_lenses, free)
        block = problem.solve(40, enough)
        misfit = norm(problem.residuals(block))
        return block.keeping(misfit < max(_OUTLIER_SIGMAS, 4 * np.median(misfit)))

    # An unknown distortion trades against the range at almost no cost, so stopping early leaves the scale wrong.
    enough = 2e-5 if unknown.any() else 1e-3
    block = refined(refined(block, free, 1e-2), free, enough)
    if not unknown.any() or not len(block.points):
        return Adjusted(block, unknown * FOCAL_SIGMA, 0.0)
    focal_sigma, scale_sigma = _Problem(block, priors, tagged_lenses, unknown).uncertainties()
    solved = unknown & (focal_sigma < SOLVED_FOCAL_SIGMA)
    if (solved & ~free).any():
        block = refined(block, free | solved, enough)
    return Adjusted(block, np.where(solved, focal_sigma, unknown * FOCAL_SIGMA), scale_sigma)


def misfit_sigmas(block: Block) -> Array:
    """Each observation's reprojection error."""
    misfit = np.empty(len(block.photo))
    for i, rows in enumerate(block.rows_by_photo()):
        misfit[rows] = norm(block.camera(i).project(block.points[block.point[rows]]) - block.pixels[rows])
    return np.nan_to_num(misfit / block.sigma_px, nan=np.inf)


@dataclass(frozen=True)
class _Normal:
    """Normal equations: poses and lenses, points, and what couples them."""

    poses: Any
    coupling: Any
    points: Array  # (P, 3, 3)
    pose_gradient: Array
    point_gradient: Array


class _Problem:
    """Levenberg-Marquardt under a Cauchy loss. Each photo has six unknowns: a turn in its own axes and a shift."""

    def __init__(self, block: Block, priors: Priors, tagged_lenses: Sequence[Lens], free_focal: Array) -> None:
        self.start, self.priors = block, priors
        distinct = list(dict.fromkeys(tagged_lenses))
        self.lens_of_photo = np.array([distinct.index(lens) for lens in tagged_lenses])
        self.first_photo = np.unique(self.lens_of_photo, return_index=True)[1]
        self.rows_by_lens = [np.flatnonzero(self.lens_of_photo[block.photo] == i) for i in range(len(distinct))]
        self.tagged_shape = np.concatenate([_shape(lens) for lens in distinct])
        self.shape_sigma = np.concatenate([_SHAPE_SIGMA[lens.calibrated] for lens in distinct])
        self.shape_sigma[_SHAPE_TERMS * self.lens_of_photo[free_focal]] = FOCAL_SIGMA
        self.pose_count = 6 * len(block.centres)

    def uncertainties(self) -> tuple[Array, float]:
        """Relative: of each photo's focal length, and of the size of a pixel on the surface."""
        block, normal = self.start, self._linearise(self.start, 2.0)
        system, inverse = self._reduced(normal, 0)
        columns = self.pose_count + _SHAPE_TERMS * np.arange(len(self.first_photo))
        variances = [system.solve(np.eye(1, system.shape[0], column)[0])[column] for column in columns.tolist()]
        # The gradient of the mean of log(depth / focal length), over the points that have a depth.
        counted = (block.parallax_rad() > np.radians(2))[block.point]
        share = counted / max(counted.sum(), 1)
        deeper = block.rotations[block.photo, 2] * (share / self._ideal(block)[1][:, 2])[:, None]
        by_pose = np.zeros(system.shape[0])
        by_pose[: self.pose_count].reshape(-1, 6)[:, 3:] = -sum_by(block.photo, deeper, len(block.centres))
        by_pose[columns] = -np.bincount(self.lens_of_photo[block.photo], share, len(columns))
        by_pose -= normal.coupling @ (inverse @ sum_by(block.point, deeper, len(block.points)).ravel())
        return np.sqrt(np.abs(variances))[self.lens_of_photo], float(abs(by_pose @ system.solve(by_pose)) ** 0.5)

    def solve(self, iterations: int, enough: float) -> Block:
        block, damping = self.start, 1e-5
        for _ in range(iterations):
            # The loss starts wide and narrows as the fit improves.
            bend = max(2.0, 3 * float(np.median(norm(self.residuals(block)))))
            cost, normal = self._cost(block, bend), self._linearise(block, bend)
            while True:
                trial = self._step(block, normal, damping)
                # Distortion trades against a dome in the face along a curved valley. A long step lands on its
                # side, and a short one from there comes back down.
                if cost < (trial_cost := self._cost(trial, bend)) < np.inf:
                    trial = self._step(trial, self._linearise(trial, bend), max(damping, 1e-6))
                    trial_cost = self._cost(trial, bend)
                if (gain := 1 - trial_cost / cost) >= 0:
                    break
                damping *= 30
                if damping > 1e3:
                    return block
            block, damping = trial, max(damping / 10, 1e-11)
            if gain < enough and damping < 1e-7:
                break
        return block

    def residuals(self, block: Block) -> Array:
        """(M, 2) reprojection errors in sigmas."""
        return (self._to_pixels(self._lenses(block), self._ideal(block)[0]) - block.pixels) / block.sigma_px[:, None]

    def _lenses(self, block: Block) -> list[Lens]:
        return [block.lenses[i] for i in self.first_photo]

    def _ideal(self, block: Block) -> tuple[Array, Array]:
        local = block.in_camera_axes()
        local[:, 2] = np.maximum(local[:, 2], 0.2 * norm(local) + 1e-12)  # a stray point stays in front
        return local[:, :2] / local[:, 2:], local

    def _to_pixels(self, lenses: list[Lens], ideal: Array) -> Array:
        pixels = np.empty_like(ideal)
        for lens, rows in zip(lenses, self.rows_by_lens, strict=True):
            pixels[rows] = lens.to_pixels(ideal[rows])
        return pixels

    def _prior_terms(self, block: Block) -> list[tuple[Array, Array, Array]]:
        """For position, tilt and heading: (C, 3) misses in sigmas, their (C, 3, 6) Jacobian, and weights."""
        priors, count = self.priors, len(block.centres)
        shift = np.zeros((count, 3, 6))
        shift[:, :, 3:] = np.eye(3) / priors.sigma_m[:, :, None]
        terms = [((block.centres - priors.centres) / priors.sigma_m, shift, np.ones(count))]
        for world_axis, sigma in ((2, TILT_SIGMA_RAD), (0, HEADING_SIGMA_RAD), (1, HEADING_SIGMA_RAD)):
            seen = block.rotations[:, :, world_axis]
            turn = np.concatenate([-_cross_matrices(seen), np.zeros((count, 3, 3))], axis=2)
            terms.append(((seen - priors.rotations[:, :, world_axis]) / sigma, turn / sigma, priors.angle_weight))
        return terms

    def _shape_miss(self, block: Block) -> Array:
        return (np.concatenate([_shape(lens) for lens in self._lenses(block)]) - self.tagged_shape) / self.shape_sigma

    def _cost(self, block: Block, bend: float) -> float:
        cost = bend**2 * np.log1p((norm(self.residuals(block)) / bend) ** 2).sum()
        for miss, _, weight in self._prior_terms(block):
            cost += 16 * weight @ np.log1p((norm(miss) / 4) ** 2)
        return float(np.nan_to_num(cost + (self._shape_miss(block) ** 2).sum(), nan=np.inf))

    def _linearise(self, block: Block, bend: float) -> _Normal:
        ideal, local = self._ideal(block)
        lenses = self._lenses(block)
        pixels = self._to_pixels(lenses, ideal)
        miss = pixels - block.pixels
        root_weight = 1 / np.sqrt(block.sigma_px**2 + (norm(miss) / bend) ** 2)[:, None]
        by_ideal = (
            np.stack([self._to_pixels(lenses, ideal + step) - pixels for step in 1e-6 * np.eye(2)], axis=2) / 1e-6
        )
        by_local = np.concatenate([by_ideal, -by_ideal @ ideal[..., None]], axis=2)
        by_local *= (root_weight / local[:, 2:])[..., None]
        by_point = by_local @ block.rotations[block.photo]
        by_pose = np.concatenate([-by_local @ _cross_matrices(local), -by_point], axis=2)
        lens_of_row = self.lens_of_photo[block.photo]
        nudged = ([_reshaped(lens, step) for lens in lenses] for step in 1e-6 * np.eye(_SHAPE_TERMS))
        by_lens = np.stack([(self._to_pixels(each, ideal) - pixels) * root_weight for each in nudged], axis=2) / 1e-6

        poses = sparse.hstack(
            [
                _one_block_a_row(by_pose, block.photo, len(block.centres)),
                _one_block_a_row(by_lens, lens_of_row, len(lenses)),
            ],
            format="csr",
        )
        points = _one_block_a_row(by_point, block.point, len(block.points))
        miss = (miss * root_weight).ravel()
        prior_blocks, prior_gradient = np.zeros((len(block.centres), 6, 6)), np.zeros((len(block.centres), 6))
        for prior_miss, jacobian, weight in self._prior_terms(block):
            weighted = jacobian.transpose(0, 2, 1) * (weight / (1 + (norm(prior_miss) / 4) ** 2))[:, None, None]
            prior_blocks += weighted @ jacobian
            prior_gradient += (weighted @ prior_miss[..., None])[..., 0]
        prior_blocks[self.priors.held] += 1e15 * np.eye(6)
        prior = sparse.block_diag([_diagonal(prior_blocks), sparse.diags_array(self.shape_sigma**-2)])
        return _Normal(
            poses.T @ poses + prior,
            poses.T @ points,
            sum_by(block.point, (by_point.transpose(0, 2, 1) @ by_point).reshape(-1, 9), len(block.points)).reshape(
                -1, 3, 3
            ),
            poses.T @ miss + np.r_[prior_gradient.ravel(), self._shape_miss(block) / self.shape_sigma],
            points.T @ miss,
        )

    def _reduced(self, normal: _Normal, damping: float) -> tuple[Any, Any]:
        """The factorised equations of the poses with the points eliminated, and the inverse of the points' own."""
        # A point seen from one spot has no depth of its own. The floor keeps it where it is.
        floor = np.einsum("pii->p", normal.points)[:, None, None] * max(damping, 1e-9) + 1e-12
        inverse = _diagonal(np.linalg.inv(normal.points + floor * np.eye(3)))
        damped = normal.poses + sparse.diags_array(damping * normal.poses.diagonal() + 1e-6)
        reduced = sparse.csc_array(damped - normal.coupling @ inverse @ normal.coupling.T)
        return splu(reduced, "MMD_AT_PLUS_A", diag_pivot_thresh=0), inverse

    def _step(self, block: Block, normal: _Normal, damping: float) -> Block:
        system, inverse = self._reduced(normal, damping)
        step = system.solve(normal.coupling @ (inverse @ normal.point_gradient) - normal.pose_gradient)
        poses, shapes = (
            step[: self.pose_count].reshape(-1, 6),
            step[self.pose_count :].reshape(len(self.first_photo), -1),
        )
        lenses = [_reshaped(lens, change) for lens, change in zip(self._lenses(block), shapes, strict=True)]
        return replace(
            block,
            lenses=[lenses[i] for i in self.lens_of_photo],
            rotations=Rotation.from_rotvec(poses[:, :3]).as_matrix() @ block.rotations,
            centres=block.centres + poses[:, 3:],
            points=block.points - (inverse @ (normal.point_gradient + normal.coupling.T @ step)).reshape(-1, 3),
        )


def _shape(lens: Lens) -> Array:
    """Focal length, pixel aspect, principal point and distortion, in terms whose changes are all relative."""
    focal = (lens.fx + lens.fy) / 2
    centre = lens.cx / lens.width, lens.cy / lens.width
    return np.array([np.log(focal), lens.fx / focal - 1, *centre, lens.k1, lens.k2, lens.p1, lens.p2])


def _reshaped(lens: Lens, change: Array) -> Lens:
    log_focal, aspect, x, y, k1, k2, p1, p2 = (_shape(lens) + change).tolist()
    focal = float(np.exp(log_focal))
    fx, fy = focal * (1 + aspect), focal * (1 - aspect)
    return replace(lens, fx=fx, fy=fy, cx=x * lens.width, cy=y * lens.width, k1=k1, k2=k2, p1=p1, p2=p2)


def _cross_matrices(vectors: Array) -> Array:
    """M such that M @ b is the cross product of each vector with b."""
    return np.cross(np.eye(3), vectors[:, None])


def _one_block_a_row(blocks: Array, column: Array, columns: int) -> Any:
    count, height, width = blocks.shape
    return sparse.bsr_array((blocks, column, np.arange(count + 1)), (count * height, columns * width)).tocsr()


def _diagonal(blocks: Array) -> Any:
    return _one_block_a_row(blocks, np.arange(len(blocks)), len(blocks))
