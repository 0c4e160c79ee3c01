"""Features on reduced photos, and the matches between neighbours."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from crackgis.arrays import Array, norm, unit
from crackgis.geometry.camera import Lens

FEWEST_MATCHES = 16
FEW_PHOTOS = 6
_KEPT_MATCHES = 120
_SECTORS = 6


@dataclass(frozen=True)
class Features:
    lens: Lens
    pixels: Array  # (N, 2) in the full-size photo, strongest first
    descriptors: Array  # (N, 128) uint8
    reduction: float  # full-size pixels to one of those searched


@dataclass(frozen=True)
class Match:
    """Two photos' common points, and the second camera's pose in the first's axes, from their main plane."""

    pixels: Array  # (N, 2, 2): in the first photo and in the second
    sigma_px: float
    rotation: Array
    translation: Array  # in units of the first camera's distance from the plane
    normal: Array  # of the plane, pointing away from the camera


def find_features(reduced_rgb: Array, lens: Lens, long_side_px: int) -> Features:
    grey = cv2.cvtColor(reduced_rgb, cv2.COLOR_RGB2GRAY)
    # A reduced decode rounds its size up, so its scale is a whole number and not the ratio of the sizes.
    decoded_by = round(lens.width / grey.shape[1])
    shrink = min(long_side_px / max(grey.shape), 1.0)
    if shrink < 0.85:
        grey = cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    reduction = decoded_by / shrink if shrink < 0.85 else decoded_by
    # Even contrast everywhere, or the vegetation beside a plain deck would take all the features.
    detail = grey.astype(np.float32) - cv2.blur(grey.astype(np.float32), (31, 31))
    levelled = 128 + 40 * detail / np.sqrt(cv2.blur(detail * detail, (63, 63)) + 1)
    sift = cv2.SIFT.create(2 * long_side_px * max(long_side_px // 700, 1), 2, 0.04, 10, 1.6, cv2.CV_8U, True)
    keypoints, descriptors = sift.detectAndCompute(np.clip(levelled, 0, 255).astype(np.uint8), None)
    if not keypoints:
        return Features(lens, np.empty((0, 2)), np.empty((0, 128), np.uint8), reduction)
    order = np.argsort([-keypoint.response for keypoint in keypoints], kind="stable")
    pixels = (np.asarray(cv2.KeyPoint.convert(keypoints), float) + 0.5) * reduction - 0.5
    return Features(lens, pixels[order], descriptors[order], reduction)


def candidate_pairs(centres: Array, rotations: Array) -> list[tuple[int, int]]:
    """The pairs worth matching, from tags alone: each photo's successor, and its nearest in each direction.

    The range is not yet known, so footprints cannot be compared.
    """
    count = len(centres)
    if count <= FEW_PHOTOS:
        return [(i, j) for j in range(count) for i in range(j)]
    pairs = {(i, i + 1) for i in range(count - 1)}
    for i, near in enumerate(KDTree(centres).query(centres, min(count, 48))[1]):
        near = near[(near != i) & (rotations[near, 2] @ rotations[i, 2] > 0.4)]
        x, y, _ = rotations[i] @ (centres[near] - centres[i]).T
        sector = np.floor(np.arctan2(y, x) * _SECTORS / (2 * np.pi) + 0.25) % _SECTORS
        for j in (*near[:2], *near[np.unique(sector, return_index=True)[1]]):
            pairs.add((min(i, int(j)), max(i, int(j))))
    return sorted(pairs)


def match(first: Features, second: Features, ups: tuple[Array, Array] | None) -> Match | None:
    """`ups` is the tagged upward direction in each camera's axes, where known."""
    if min(len(first.pixels), len(second.pixels)) < FEWEST_MATCHES:
        return None
    i, j = _likely_pairs(first.descriptors, second.descriptors)
    if len(i) < FEWEST_MATCHES:
        return None
    a, b = first.lens.to_ideal(first.pixels[i]), second.lens.to_ideal(second.pixels[j])
    pixel = max(first.reduction / first.lens.fx, second.reduction / second.lens.fx)
    homography, flags = cv2.findHomography(a, b, cv2.RANSAC, 4 * pixel, maxIters=1000)
    if homography is None or flags.sum() < FEWEST_MATCHES:
        return None
    on_plane = good = flags.ravel() > 0
    if on_plane.mean() < 0.9:  # the rest may be true matches off the plane
        essential, flags = cv2.findEssentialMat(a, b, np.eye(3), cv2.USAC_FAST, 0.99, 1.5 * pixel)
        if essential is not None:
            good = on_plane | (flags.ravel() > 0)
    pose = _plane_pose(homography, unit(np.append(a[on_plane].mean(axis=0), 1)), ups)
    if pose is None:
        return None
    # The strongest features are those that other photos find too, which makes long tracks.
    kept = np.flatnonzero(good)[:_KEPT_MATCHES]
    pixels = np.stack([first.pixels[i[kept]], second.pixels[j[kept]]], axis=1)
    return Match(pixels, 0.3 * max(first.reduction, second.reduction), *pose)


def _likely_pairs(first: Array, second: Array) -> tuple[Array, Array]:
    """Lowe's ratio test on RootSIFT, with each feature used once."""
    similarity = unit(np.sqrt(first, dtype=np.float32)) @ unit(np.sqrt(second, dtype=np.float32)).T
    rows, best = np.arange(len(first)), similarity.argmax(axis=1)
    closest = similarity[rows, best]
    similarity[rows, best] = 0
    rows = rows[1 - closest < 0.8**2 * (1 - similarity.max(axis=1))]
    rows = rows[np.bincount(best[rows], minlength=len(second))[best[rows]] == 1]
    return rows, best[rows]


def _plane_pose(homography: Array, ray: Array, ups: tuple[Array, Array] | None) -> tuple[Array, Array, Array] | None:
    """Of the poses that explain a homography, the one that agrees with gravity and faces the camera."""
    stretch = np.linalg.svd(homography, compute_uv=False)
    if not stretch[0] < 8 * stretch[2]:
        return None
    _, rotations, translations, normals = cv2.decomposeHomographyMat(
        homography * np.sign(homography[2] @ ray), np.eye(3)
    )
    best, least = None, np.inf
    for rotation, translation, normal in zip(rotations, translations, normals, strict=True):
        translation, normal = translation.ravel(), normal.ravel() if normal.any() else ray
        cost = 0.3 * norm(normal - ray) + (norm(rotation @ ups[0] - ups[1]) if ups else 0)
        if normal @ ray > 0 and 1 + rotation @ normal @ translation > 0 and cost < least:
            best, least = (rotation, translation, normal), float(cost)
    return best
