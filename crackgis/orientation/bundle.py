"""Adjusts a block's poses, points and lenses together, with the tags as priors.

The lens's shape is refined: a calibration only within the little that lenses drift, and the radial distortion of any
other lens freely. Over a flat face the focal length trades against range, so it is solved only for a lens without a
calibration, and only where the block's geometry would pin it, or where no fix gives the range.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial.transform import Rotation

from crackgis.geometry.arrays import Array, norm
from crackgis.geometry.camera import Lens
from crackgis.geometry.groups import sum_by
from crackgis.orientation.block import LEAST_PARALLAX_RAD, Block
from crackgis.orientation.priors import (
    CALIBRATED_FOCAL_SIGMA,
    FOCAL_SIGMA,
    HEADING_SIGMA_RAD,
    TILT_SIGMA_RAD,
    UNKNOWN_FOCAL_SIGMA,
    Priors,
)

_OUTLIER_SIGMAS = 6.0
# How far each term of `_shape` may stray from the tags, by whether the lens is calibrated.
_SHAPE_SIGMA = {
    True: np.array([1e-6, 0.001, 0.001, 0.001, 0.005, 0.005, 0.0002, 0.0002]),
    False: np.array([1e-6, 0.001, 0.003, 0.003, 0.2, 0.2, 0.001, 0.001]),
}
_UNKNOWN_SHAPE_SIGMA = np.array([UNKNOWN_FOCAL_SIGMA, 0.001, 0.1, 0.1, 0.2, 0.2, 0.001, 0.001])
_SHAPE_TERMS = 8
_FEWEST_GIMBALS = 6  # readings, for their scatter to be known
_LEAST_GIMBAL_SCATTER_RAD = np.radians(0.2)
_DRIFT_ALLOWANCE = 2.0  # times those sigmas, when a lens is tested: a rolling shutter, too, bends the picture
SOLVED_FOCAL_SIGMA = 0.007
_OUTLIER_MEDIANS = 4  # an outlier also misses by this many times the median
_MOST_ITERATIONS = 40
_ROUGH_GAIN, _CALIBRATED_GAIN, _UNCALIBRATED_GAIN = 1e-2, 1e-3, 2e-5  # a step that gains less of the cost is the last
_LEAST_BEND_SIGMAS = 2.0  # the miss at which an observation has half its weight
_BEND_MEDIANS = 3  # the bend, while the fit is still poor
_PRIOR_BEND_SIGMAS = 4  # the miss at which a tag has half its weight
_FIRST_DAMPING = 1e-5
_RETURN_DAMPING = 1e-6  # the least, for the step back into the valley
_DAMPING_RISE = 30
_MOST_DAMPING = 1e3
_DAMPING_FALL = 10
_LEAST_DAMPING = 1e-11
_SETTLED_DAMPING = 1e-7  # a small gain under more than this is no sign of a minimum
_LEAST_DEPTH = 0.2  # of a point's range
_HELD_WEIGHT = 1e15  # keeps an imported pose where it is
_MEDIAN_STEP_SIGMAS = 1.67  # the length of the difference of two normal errors in a plane
_GIMBAL_SCATTER_ALLOWANCE = 1.5
_UNKNOWN_SCATTER_RAD = 1.0
# Of a point's own stiffness: what holds it in place, and so what holds a block with no fixes in its frame.
_POINT_FLOOR, _FAINT_POINT_FLOOR = 1e-9, 1e-12
_SIZES_AT_ONCE = 64
_ROWS_A_BATCH = 3000


@dataclass(frozen=True)
class Adjusted:
    """Holds an adjusted block, and how unsure its lenses leave it."""

    block: Block  # without the observations that do not fit it
    focal_sigma: Array  # relative, for each photo; 0 for a calibrated lens
    scale_sigma: float  # relative, with what unknown lenses add; 0 if there are none
    range_focal_sigma: Array  # relative, for each photo: what its focal length adds to a scale taken from a range


def adjust(block: Block, tagged_lenses: Sequence[Lens], priors: Priors) -> Adjusted:
    """Refines a block that is already near its tags, and drops the observations that do not fit."""
    unknown = np.array([not lens.calibrated for lens in tagged_lenses])
    # Photos at several zoom settings fix each other's focal lengths, even where nothing fixes them all.
    free = unknown & (len({lens for lens in tagged_lenses if not lens.calibrated}) > 1)
    free |= priors.focal_sigma >= UNKNOWN_FOCAL_SIGMA
    free |= unknown & (block.surveyed is not None or not priors.has_fix.any())

    def refined(block: Block, free: Array, enough: float, damping: float = _FIRST_DAMPING) -> Block:
        if not len(block.points):
            return block
        problem = _Problem(block, priors, tagged_lenses, _shape_sigmas(tagged_lenses, priors, free))
        block = problem.solve(enough, damping)
        misfit = norm(problem.residuals(block))
        return block.keeping(misfit < max(_OUTLIER_SIGMAS, _OUTLIER_MEDIANS * np.median(misfit)))

    # An unknown distortion trades against the range at almost no cost, so stopping early leaves the scale wrong.
    enough = _UNCALIBRATED_GAIN if unknown.any() else _CALIBRATED_GAIN
    block = refined(refined(block, free, _ROUGH_GAIN), free, enough, _SETTLED_DAMPING)
    unsolved = np.maximum(priors.focal_sigma, unknown * FOCAL_SIGMA)
    doubted = unsolved > CALIBRATED_FOCAL_SIGMA
    if not doubted.any() or not len(block.points):
        return Adjusted(block, unknown * unsolved, 0.0, unsolved)
    with_free_focals = _Problem(block, priors, tagged_lenses, _shape_sigmas(tagged_lenses, priors, doubted))
    focal_sigma, scale_sigma = with_free_focals.uncertainties()
    # A doubted calibration that the block could have contradicted stands as it is.
    solved = unknown & (focal_sigma < SOLVED_FOCAL_SIGMA)
    if (solved & ~free).any():
        block = refined(block, free | solved, enough)
    known = np.where(solved | free | ~unknown, np.minimum(focal_sigma, unsolved), unsolved) * doubted
    confirmed = ~unknown & (known < FOCAL_SIGMA)
    return Adjusted(block, known * ~confirmed, scale_sigma, np.maximum(known, CALIBRATED_FOCAL_SIGMA))


def size_covariance(block: Block, tagged_lenses: Sequence[Lens], priors: Priors, spans: Array | None = None) -> Array:
    """Returns the covariance of the logarithms of each photo's pixel size on the surface, and then of some lengths.

    `spans` has the two points of each length. Where nothing gives the block a scale, only differences mean anything.
    """
    doubted = priors.focal_sigma > CALIBRATED_FOCAL_SIGMA
    problem = _Problem(block, priors, tagged_lenses, _shape_sigmas(tagged_lenses, priors, doubted))
    return problem.size_covariance(np.empty((0, 2), int) if spans is None else spans)


def lens_surprise(block: Block, tagged_lenses: Sequence[Lens], priors: Priors) -> Array:
    """Returns, for each photo, the chi-squared between its tagged lens and the one that the adjusted block asks for."""
    claimed = _shape_sigmas(tagged_lenses, priors, np.zeros(len(tagged_lenses), bool))
    claimed[:, 0] = np.where([lens.calibrated for lens in tagged_lenses], CALIBRATED_FOCAL_SIGMA, priors.focal_sigma)
    problem = _Problem(block, priors, tagged_lenses, np.tile(_UNKNOWN_SHAPE_SIGMA, (len(claimed), 1)))
    surprise = [
        change @ np.linalg.solve(covariance + np.diag((_DRIFT_ALLOWANCE * claimed[photo]) ** 2), change)
        for photo, (change, covariance) in zip(problem.first_photo, problem.wanted_shapes(), strict=True)
    ]
    return np.array(surprise)[problem.lens_of_photo]


def _shape_sigmas(lenses: Sequence[Lens], priors: Priors, free_focal: Array) -> Array:
    """Returns how far each photo's (C, 8) lens terms may stray from its tags."""
    sigmas = np.array([_SHAPE_SIGMA[lens.calibrated] for lens in lenses])
    sigmas[priors.focal_sigma >= UNKNOWN_FOCAL_SIGMA, 1:] = _UNKNOWN_SHAPE_SIGMA[1:]
    sigmas[free_focal, 0] = np.maximum(priors.focal_sigma[free_focal], FOCAL_SIGMA)
    return sigmas


def misfit_sigmas(block: Block) -> Array:
    """Returns each observation's reprojection error in sigmas, which is infinite for a point out of view."""
    misfit = np.empty(len(block.photo))
    for i, rows in enumerate(block.rows_by_photo()):
        misfit[rows] = norm(block.camera(i).project(block.points[block.point[rows]]) - block.pixels[rows])
    return np.nan_to_num(misfit / block.sigma_px, nan=np.inf)


@dataclass(frozen=True)
class _Normal:
    """Holds the normal equations of the poses and lenses, those of the points, and what couples them."""

    poses: Any
    pose_coupling: Any  # a 6 by 3 block for each observation
    lens_coupling: Any  # an 8 by 3 block for each point that a lens shows
    points: Array  # (P, 3, 3)
    pose_gradient: Array
    point_gradient: Array  # (P, 3)

    def coupled(self, by_point: Array) -> Array:
        """Carries a (P, 3) vector over the points across to the poses and lenses."""
        return np.r_[self.pose_coupling @ by_point.ravel(), self.lens_coupling @ by_point.ravel()]


class _Problem:
    """Runs Levenberg-Marquardt under a Cauchy loss.

    Each photo has six unknowns: a turn in its own axes and a shift. Each distinct lens has the eight of `_shape`.
    """

    def __init__(self, block: Block, priors: Priors, tagged_lenses: Sequence[Lens], shape_sigmas: Array) -> None:
        self.start, self.priors = block, priors
        distinct = {lens: n for n, lens in enumerate(dict.fromkeys(tagged_lenses))}
        self.lens_of_photo = np.array([distinct[lens] for lens in tagged_lenses])
        self.first_photo = np.unique(self.lens_of_photo, return_index=True)[1]
        self.lens_of_row = self.lens_of_photo[block.photo]
        self.rows_by_lens: list[Array | slice] = [slice(None)]
        if len(distinct) > 1:
            self.rows_by_lens = [np.flatnonzero(self.lens_of_row == i) for i in range(len(distinct))]
        self.tagged_shape = np.concatenate([_shape(lens) for lens in distinct])
        self.shape_sigma = shape_sigmas[self.first_photo].ravel()
        self.pose_count = 6 * len(block.centres)
        self.gimbal_offset, self.gimbal_scatter_rad = _gimbal_errors(block, priors)
        self.starts = np.searchsorted(block.photo, np.arange(len(block.centres) + 1))
        # Runs of photos with one lens, short enough for their Jacobian to stay in the CPU's cache.
        cuts = np.diff(self.starts[:-1] // _ROWS_A_BATCH, prepend=-1) | np.diff(self.lens_of_photo, prepend=-1)
        self.batches = list(pairwise([*np.flatnonzero(cuts).tolist(), len(cuts)]))
        self.lens_points, lens_point = np.unique(
            self.lens_of_row * len(block.points) + block.point, return_inverse=True
        )
        self.sum_by_lens_point = _summing(lens_point, len(self.lens_points))
        self.sum_by_point = _summing(block.point, len(block.points))

    def wanted_shapes(self) -> Iterator[tuple[Array, Array]]:
        """Yields, for each lens, how far from its tags one more step would take it, and the covariance of that."""
        normal = self._linearise(self.start, _LEAST_BEND_SIGMAS)
        system, inverse = self._reduced(normal, 0)
        step = system.solve(normal.coupled(_each(inverse, normal.point_gradient)) - normal.pose_gradient)
        change = step[self.pose_count :] + self._shape_miss(self.start) * self.shape_sigma
        for start in range(0, len(change), _SHAPE_TERMS):
            columns = system.solve(np.eye(len(step), _SHAPE_TERMS, -self.pose_count - start))
            yield change[start : start + _SHAPE_TERMS], columns[self.pose_count + start :][:_SHAPE_TERMS]

    def uncertainties(self) -> tuple[Array, float]:
        """Returns the relative sigma of each photo's focal length, and that of the size of a pixel on the surface."""
        block, normal = self.start, self._linearise(self.start, _LEAST_BEND_SIGMAS)
        system, inverse = self._reduced(normal, 0)
        columns = self.pose_count + _SHAPE_TERMS * np.arange(len(self.first_photo))
        variances = [system.solve(np.eye(1, system.shape[0], column)[0])[column] for column in columns.tolist()]
        counted = np.flatnonzero((block.parallax_rad() > LEAST_PARALLAX_RAD)[block.point])
        by_pose = self._pixel_size_gradient(counted, self._ideal(block)[1], normal, inverse)
        return np.sqrt(np.abs(variances))[self.lens_of_photo], float(abs(by_pose @ system.solve(by_pose)) ** 0.5)

    def size_covariance(self, spans: Array) -> Array:
        """Does as the function of this name says."""
        block, normal = self.start, self._linearise(self.start, _LEAST_BEND_SIGMAS)
        system, inverse = self._reduced(normal, 0, _FAINT_POINT_FLOOR)
        local = self._ideal(block)[1]
        rows = [
            sparse.csr_array(self._pixel_size_gradient(own, local, normal, inverse)[None])
            for own in block.rows_by_photo()
        ]
        for span in spans:
            by_point, along = np.zeros_like(block.points), block.points[span[1]] - block.points[span[0]]
            by_point[span] = np.outer((-1, 1), along / (along @ along))
            rows.append(sparse.csr_array(-normal.coupled(_each(inverse, by_point))[None]))
        gradients = sparse.vstack(rows, format="csr")
        parts = (gradients[start : start + _SIZES_AT_ONCE] for start in range(0, len(rows), _SIZES_AT_ONCE))
        return np.hstack([gradients @ system.solve(part.toarray().T) for part in parts])

    def _pixel_size_gradient(self, rows: Array, local: Array, normal: _Normal, inverse: Array) -> Array:
        """Returns the gradient of these observations' mean log(depth / focal length), with the points eliminated."""
        block, share = self.start, 1 / max(len(rows), 1)
        photo, lenses = block.photo[rows], len(self.first_photo)
        deeper = block.rotations[photo, 2] * (share / local[rows, 2:])
        turning = np.cross(local[rows], (0, 0, 1)) * (share / local[rows, 2:])
        by_pose = np.zeros(self.pose_count + _SHAPE_TERMS * lenses)
        by_pose[: self.pose_count] = sum_by(photo, np.hstack([turning, -deeper]), len(block.centres)).ravel()
        by_pose[self.pose_count :: _SHAPE_TERMS] = -share * np.bincount(self.lens_of_photo[photo], minlength=lenses)
        return by_pose - normal.coupled(_each(inverse, sum_by(block.point[rows], deeper, len(block.points))))

    def solve(self, enough: float, damping: float) -> Block:
        """Iterates until a step lowers the cost by less than the share `enough`."""
        block = self.start
        for _ in range(_MOST_ITERATIONS):
            # The loss starts wide and narrows as the fit improves.
            bend = max(_LEAST_BEND_SIGMAS, _BEND_MEDIANS * float(np.median(norm(self.residuals(block)))))
            cost, normal = self._cost(block, bend), self._linearise(block, bend)
            while True:
                trial = self._step(block, normal, damping)
                # Distortion trades against a dome in the face along a curved valley. A long step lands on its
                # side, and a short one from there comes back down.
                if cost < (trial_cost := self._cost(trial, bend)) < np.inf:
                    trial = self._step(trial, self._linearise(trial, bend), max(damping, _RETURN_DAMPING))
                    trial_cost = self._cost(trial, bend)
                if (gain := 1 - trial_cost / cost) >= 0:
                    break
                damping *= _DAMPING_RISE
                if damping > _MOST_DAMPING:
                    return block
            block, damping = trial, max(damping / _DAMPING_FALL, _LEAST_DAMPING)
            if gain < enough and damping < _SETTLED_DAMPING:
                break
        return block

    def residuals(self, block: Block) -> Array:
        """Returns the (M, 2) reprojection errors in sigmas."""
        return (self._to_pixels(self._lenses(block), self._ideal(block)[0]) - block.pixels) / block.sigma_px[:, None]

    def _lenses(self, block: Block) -> list[Lens]:
        return [block.lenses[i] for i in self.first_photo]

    def _ideal(self, block: Block) -> tuple[Array, Array]:
        """Returns each observed point on its camera's plane z = 1, and in its camera's axes."""
        local = block.in_camera_axes()
        local[:, 2] = np.maximum(local[:, 2], _LEAST_DEPTH * norm(local) + 1e-12)  # a stray point stays in front
        return local[:, :2] / local[:, 2:], local

    def _to_pixels(self, lenses: list[Lens], ideal: Array) -> Array:
        pixels = np.empty_like(ideal)
        for lens, rows in zip(lenses, self.rows_by_lens, strict=True):
            pixels[rows] = lens.to_pixels(ideal[rows])
        return pixels

    def _prior_terms(self, block: Block) -> list[tuple[Array, Array, Array]]:
        """Returns for position, heading and tilt the (C, 3) misses in sigmas, their (C, 3, 6) Jacobian, and weights."""
        priors, count = self.priors, len(block.centres)
        shift = np.zeros((count, 3, 6))
        shift[:, :, 3:] = np.eye(3) / priors.sigma_m[:, :, None]
        terms = [((block.centres - priors.centres) / priors.sigma_m, shift, np.ones(count))]
        heading = HEADING_SIGMA_RAD, priors.angle_weight * priors.has_heading
        for world_axis, (sigma, weight) in enumerate([heading, heading, (TILT_SIGMA_RAD, priors.angle_weight)]):
            seen = block.rotations[:, :, world_axis]
            turn = np.concatenate([-_cross_matrices(seen), np.zeros((count, 3, 3))], axis=2)
            terms.append(((seen - priors.rotations[:, :, world_axis]) / sigma, turn / sigma, weight))
        # What is left of each tilt once the gimbal's offset is taken out keeps a long strip from curling.
        miss = seen - priors.rotations[:, :, 2] - self.gimbal_offset
        return [*terms, (miss / self.gimbal_scatter_rad, turn / self.gimbal_scatter_rad, priors.has_angles * 1.0)]

    def _shape_miss(self, block: Block) -> Array:
        """Returns how far each term of each lens lies from its tags, in sigmas."""
        return (np.concatenate([_shape(lens) for lens in self._lenses(block)]) - self.tagged_shape) / self.shape_sigma

    def _cost(self, block: Block, bend: float) -> float:
        """Returns the loss, in which an observation that misses by `bend` sigmas has half its weight."""
        cost = bend**2 * np.log1p((norm(self.residuals(block)) / bend) ** 2).sum()
        for miss, _, weight in self._prior_terms(block):
            cost += _PRIOR_BEND_SIGMAS**2 * weight @ np.log1p((norm(miss) / _PRIOR_BEND_SIGMAS) ** 2)
        if block.surveyed is not None:
            cost += block.surveyed[:, 3] @ norm(block.points - block.surveyed[:, :3]) ** 2
        return float(np.nan_to_num(cost + (self._shape_miss(block) ** 2).sum(), nan=np.inf))

    def _linearise(self, block: Block, bend: float) -> _Normal:
        """Returns the normal equations of `_cost` at this block."""
        own, count = np.empty((len(block.centres), 15, 15)), len(block.photo)
        pose_by_point, rest_by_point = np.empty((count, 6, 3)), np.empty((count, 9, 3))
        (ideal, local), lenses = self._ideal(block), self._lenses(block)
        for first, last in self.batches:
            rows = slice(self.starts[first], self.starts[last])
            jacobian = _weighted_jacobian(
                block, lenses[self.lens_of_photo[first]], rows, ideal[rows], local[rows], bend
            )
            by_photo = np.split(jacobian.reshape(-1, 15), 2 * (self.starts[first + 1 : last] - rows.start))
            own[first:last] = [each.T @ each for each in by_photo]
            with_point = jacobian.transpose(0, 2, 1) @ -jacobian[..., 3:6]
            pose_by_point[rows], rest_by_point[rows] = with_point[:, :6], with_point[:, 6:]

        for prior_miss, jacobian, weight in self._prior_terms(block):
            robust_weight = weight / (1 + (norm(prior_miss) / _PRIOR_BEND_SIGMAS) ** 2)
            weighted = jacobian.transpose(0, 2, 1) * robust_weight[:, None, None]
            own[:, :6, :6] += weighted @ jacobian
            own[:, :6, 14] += _each(weighted, prior_miss)
        own[self.priors.held, :6, :6] += _HELD_WEIGHT * np.eye(6)
        lens_columns = self.pose_count + _SHAPE_TERMS * self.lens_of_photo[:, None] + np.arange(_SHAPE_TERMS)
        columns = np.hstack([np.arange(self.pose_count).reshape(-1, 6), lens_columns])
        size, points = self.pose_count + len(self.shape_sigma), len(block.points)
        entries = own[:, :14, :14].ravel(), (np.repeat(columns, 14), np.tile(columns, 14).ravel())
        shape_prior = sparse.diags_array(np.r_[np.zeros(self.pose_count), self.shape_sigma**-2])
        gradient: Array = np.bincount(columns.ravel(), own[:, :14, 14].ravel(), size)
        gradient[self.pose_count :] += self._shape_miss(block) / self.shape_sigma
        lens_blocks = (self.sum_by_lens_point @ rest_by_point.reshape(count, -1)).reshape(-1, 9, 3)
        lens_starts = np.searchsorted(self.lens_points, points * np.arange(len(self.first_photo) + 1))
        pose_coupling = pose_by_point, block.point, self.starts
        lens_coupling = lens_blocks[:, :_SHAPE_TERMS].copy(), self.lens_points % points, lens_starts
        of_points = -(self.sum_by_point @ pose_by_point.reshape(count, -1)).reshape(-1, 6, 3)[:, 3:]
        point_gradient = sum_by(self.lens_points % points, lens_blocks[:, -1], points)
        if block.surveyed is not None:
            of_points += block.surveyed[:, 3, None, None] * np.eye(3)
            point_gradient += block.surveyed[:, 3:] * (block.points - block.surveyed[:, :3])
        return _Normal(
            poses=sparse.csr_array(entries, (size, size)) + shape_prior,
            pose_coupling=sparse.bsr_array(pose_coupling, (self.pose_count, 3 * points)),
            lens_coupling=sparse.bsr_array(lens_coupling, (size - self.pose_count, 3 * points)),
            points=of_points,
            pose_gradient=gradient,
            point_gradient=point_gradient,
        )

    def _reduced(self, normal: _Normal, damping: float, least_floor: float = _POINT_FLOOR) -> tuple[Any, Array]:
        """Returns the poses' factorised equations with the points eliminated, and the inverse of the points' own."""
        # A point seen from one spot has no depth of its own. The floor keeps it where it is.
        floor = np.einsum("pii->p", normal.points)[:, None, None] * max(damping, least_floor) + 1e-12
        inverse = np.linalg.inv(normal.points + floor * np.eye(3))
        poses, lenses = normal.pose_coupling, normal.lens_coupling
        by_poses, by_lenses = (
            sparse.bsr_array((each.data @ inverse[each.indices], each.indices, each.indptr), each.shape).T
            for each in (poses, lenses)
        )
        mixed = poses @ by_lenses
        through_points = sparse.block_array([[poses @ by_poses, mixed], [mixed.T, lenses @ by_lenses]], format="csr")
        damped = normal.poses + sparse.diags_array(damping * normal.poses.diagonal() + 1e-6)
        return splu(sparse.csc_array(damped - through_points), "MMD_AT_PLUS_A", diag_pivot_thresh=0), inverse

    def _step(self, block: Block, normal: _Normal, damping: float) -> Block:
        """Returns the block after one damped Gauss-Newton step."""
        system, inverse = self._reduced(normal, damping)
        step = system.solve(normal.coupled(_each(inverse, normal.point_gradient)) - normal.pose_gradient)
        pull = step[: self.pose_count] @ normal.pose_coupling + step[self.pose_count :] @ normal.lens_coupling
        poses = step[: self.pose_count].reshape(-1, 6)
        shapes = step[self.pose_count :].reshape(len(self.first_photo), -1)
        lenses = [_reshaped(lens, change) for lens, change in zip(self._lenses(block), shapes, strict=True)]
        return replace(
            block,
            lenses=[lenses[i] for i in self.lens_of_photo],
            rotations=Rotation.from_rotvec(poses[:, :3]).as_matrix() @ block.rotations,
            centres=block.centres + poses[:, 3:],
            points=block.points - _each(inverse, normal.point_gradient + pull.reshape(-1, 3)),
        )


def _weighted_jacobian(block: Block, lens: Lens, rows: slice, ideal: Array, local: Array, bend: float) -> Array:
    """Returns (M, 2, 15) for some observations through one lens, weighted by the loss.

    The columns are the turn (0 to 2), the shift (3 to 5), the lens (6 to 13) and the miss itself (14).
    """
    miss = lens.to_pixels(ideal) - block.pixels[rows]
    root_weight = 1 / np.sqrt(block.sigma_px[rows] ** 2 + (norm(miss) / bend) ** 2)[:, None]
    by_ideal, by_lens = _lens_jacobians(lens, ideal)
    by_local = np.concatenate([by_ideal, -np.einsum("mij,mj->mi", by_ideal, ideal)[..., None]], axis=2)
    by_local /= local[:, None, 2:]
    by_shift = -by_local @ block.rotations[block.photo[rows]]
    return np.dstack([np.cross(local[:, None], by_local), by_shift, by_lens, miss]) * root_weight[..., None]


def _gimbal_errors(block: Block, priors: Priors) -> tuple[Array, float]:
    """Returns the error that all the gimbal's verticals share, in the camera's axes, and their scatter about it."""
    miss = (block.rotations[:, :, 2] - priors.rotations[:, :, 2])[priors.has_angles]
    if len(miss) < _FEWEST_GIMBALS:
        return miss.mean(axis=0) if len(miss) else np.zeros(3), _UNKNOWN_SCATTER_RAD
    # Between successive photos, so that a curl in the block is not taken for noise.
    scatter_rad = np.median(norm(np.diff(miss, axis=0))) / _MEDIAN_STEP_SIGMAS
    return miss.mean(axis=0), float(np.hypot(_GIMBAL_SCATTER_ALLOWANCE * scatter_rad, _LEAST_GIMBAL_SCATTER_RAD))


def _shape(lens: Lens) -> Array:
    """Returns the focal length, pixel aspect, principal point and distortion, in terms whose changes are relative."""
    focal = (lens.fx + lens.fy) / 2
    centre = lens.cx / lens.width, lens.cy / lens.width
    return np.array([np.log(focal), lens.fx / focal - 1, *centre, lens.k1, lens.k2, lens.p1, lens.p2])


def _reshaped(lens: Lens, change: Array) -> Lens:
    """Returns the lens with this change to the terms of `_shape`."""
    log_focal, aspect, x, y, k1, k2, p1, p2 = (_shape(lens) + change).tolist()
    focal = float(np.exp(log_focal))
    fx, fy = focal * (1 + aspect), focal * (1 - aspect)
    return replace(lens, fx=fx, fy=fy, cx=x * lens.width, cy=y * lens.width, k1=k1, k2=k2, p1=p1, p2=p2)


def _lens_jacobians(lens: Lens, ideal: Array) -> tuple[Array, Array]:
    """Returns the derivatives of the pixels, (N, 2, 2) by the ideal points and (N, 2, 8) by the terms of `_shape`."""
    x, y = np.ascontiguousarray(ideal.T)
    r2, xy, zero = x * x + y * y, x * y, np.zeros(len(x))
    radial = 1 + r2 * (lens.k1 + r2 * (lens.k2 + r2 * lens.k3))
    slope = 2 * (lens.k1 + r2 * (2 * lens.k2 + 3 * r2 * lens.k3))
    shear = slope * xy + 2 * (lens.p1 * x + lens.p2 * y)
    by_ideal = [
        [radial + slope * x * x + 2 * lens.p1 * y + 6 * lens.p2 * x, shear],
        [shear, radial + slope * y * y + 6 * lens.p1 * y + 2 * lens.p2 * x],
    ]
    u = x * radial + 2 * lens.p1 * xy + lens.p2 * (r2 + 2 * x * x)
    v = y * radial + 2 * lens.p2 * xy + lens.p1 * (r2 + 2 * y * y)
    focal = (lens.fx + lens.fy) / 2
    by_shape = [
        [u, u * focal / lens.fx, zero + lens.width / lens.fx, zero, x * r2, x * r2 * r2, 2 * xy, r2 + 2 * x * x],
        [v, -v * focal / lens.fy, zero, zero + lens.width / lens.fy, y * r2, y * r2 * r2, r2 + 2 * y * y, 2 * xy],
    ]
    to_pixels = np.array([[[lens.fx]], [[lens.fy]]])
    return (to_pixels * by_ideal).transpose(2, 0, 1), (to_pixels * by_shape).transpose(2, 0, 1)


def _cross_matrices(vectors: Array) -> Array:
    """Returns for each vector the matrix M such that M @ b is its cross product with b."""
    return np.cross(np.eye(3), vectors[:, None])


def _each(matrices: Array, vectors: Array) -> Array:
    """Multiplies each matrix by its own vector."""
    return np.einsum("nij,nj->ni", matrices, vectors)


def _summing(group: Array, count: int) -> Any:
    """Returns the matrix that sums rows by their group."""
    return sparse.csr_array((np.ones(len(group)), (group, np.arange(len(group)))), (count, len(group)))
