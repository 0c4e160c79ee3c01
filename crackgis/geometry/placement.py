"""Placing a survey's photos on one face, or saying why a photo cannot be placed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from crackgis.arrays import Array, connected_labels, norm, sum_by, unit
from crackgis.errors import InputError
from crackgis.geometry.block import Block, Matches, rough_block
from crackgis.geometry.bundle import adjust
from crackgis.geometry.camera import Camera, Lens
from crackgis.geometry.face import UP, Face, fit_face, flat_face
from crackgis.geometry.matching import FEWEST_MATCHES
from crackgis.geometry.priors import Priors, Scale, georeferenced

WORST_SCALE_SIGMA = 0.10
OFF_FACE = 0.03  # of the range; a thing this far off the face would be measured this much too large or small
_LEAST_PARALLAX_RAD = np.radians(2)
_UNMATCHED_SCALE_SIGMA = 0.05  # the face's tilt is assumed
_REMEDY = "Give the camera's distance from the surface with --distance METRES, or fly with RTK and 70% overlap."


@dataclass(frozen=True)
class Placed:
    camera: Camera
    adjusted: bool  # on image matches; otherwise it stands where its tags say
    group: int  # only photos of one group are in register with each other


@dataclass
class Placement:
    """Photos are known by their index."""

    face: Face
    placed: dict[int, Placed] = field(default_factory=dict)
    left_out: dict[int, str] = field(default_factory=dict)
    scale: Scale = Scale(0.0, False)
    misregistration_m: float = 0.0
    # Where the rays of tie points cross the face, and how far off it those points lie, as a share of the range.
    ties_uv: Array = field(default_factory=lambda: np.empty((0, 2)))
    ties_off_face: Array = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True)
class _Group:
    photos: Array
    block: Block
    scale: Scale


def place(lenses: Sequence[Lens], priors: Priors, matches: Matches, usable: Sequence[int]) -> Placement:
    """Raises `InputError` where nothing gives the survey a scale."""
    groups, unscaled = [], []
    label = connected_labels(len(lenses), np.array(list(matches), int).reshape(-1, 2))
    for value in np.flatnonzero(np.bincount(label) > 1):
        group = _adjusted_group(np.flatnonzero(label == value), lenses, priors, matches)
        if group is not None and group.scale.sigma <= WORST_SCALE_SIGMA:
            groups.append(group)
        else:
            unscaled += np.flatnonzero(label == value).tolist()

    ranged = np.array([i for i in usable if np.isfinite(priors.range_m[i]) and priors.has_angles[i]], int)
    if groups:
        placement = _place_groups(groups)
    elif len(ranged):
        placement = Placement(_assumed_face(priors[ranged]))
    elif unscaled:
        raise InputError(
            f"No source of scale: the photos were taken too close together for their positions to give one. {_REMEDY}"
        )
    elif np.isfinite(priors.range_m).any():
        raise InputError(
            "The photos neither match each other nor carry gimbal angles, so they cannot be placed. "
            "Use the originals from the card, flown with 70% overlap."
        )
    else:
        raise InputError(
            "No source of scale: no two photos could be matched (too little overlap, or too plain a surface), "
            f"and they carry no laser range. Height above take-off is not height above the structure. {_REMEDY}"
        )

    for i in usable:
        if i in placement.placed or i in placement.left_out:
            continue
        if i in ranged:
            _place_by_range(placement, i, Camera(lenses[i], priors.rotations[i], priors.centres[i]), priors)
        elif i in unscaled:
            placement.left_out[i] = "matches only a few photos, too close together to give a scale"
        else:
            placement.left_out[i] = "could not be matched to another photo (blur, too little overlap or texture)"
    if not placement.placed:
        raise InputError(f"The photos do not agree on one flat surface. Map each face on its own. {_REMEDY}")
    return placement


def _adjusted_group(photos: Array, lenses: Sequence[Lens], priors: Priors, matches: Matches) -> _Group | None:
    index = {int(photo): i for i, photo in enumerate(photos)}
    own = {(index[a], index[b]): found for (a, b), found in matches.items() if a in index}
    tags = priors[photos]
    block, scale = georeferenced(rough_block([lenses[i] for i in photos], own), tags)
    if scale.sigma > 3 * WORST_SCALE_SIGMA:
        return None
    # Fixes that scatter as widely as the photos are spread would crush the block, so they only place it afterwards.
    block = adjust(block, replace(tags, centres=block.centres) if scale.from_range else tags)
    if len(block.points):
        block = block.keeping((block.parallax_rad() > _LEAST_PARALLAX_RAD)[block.point])
    if len(block.points) < FEWEST_MATCHES:
        return None
    return _Group(photos, *georeferenced(block, tags))


def _place_groups(groups: list[_Group]) -> Placement:
    main = max(groups, key=lambda group: len(group.photos))
    range_m = float(np.median(norm(main.block.in_camera_axes())))
    points = np.concatenate([group.block.points for group in groups])
    viewpoints = np.empty_like(points)
    start = 0
    for group in groups:
        viewpoints[start + group.block.point] = group.block.centres[group.block.photo]
        start += len(group.block.points)
    face = fit_face(points, viewpoints, range_m)
    placement = Placement(face)
    ties_uv, ties_off, spreads_m = [], [], []
    for group in groups:
        block = group.block
        off_face = np.abs(face.to_face(block.points)[block.point, 2]) / norm(block.in_camera_axes())
        landed = np.full((len(block.photo), 2), np.nan)
        for i, (photo, rows) in enumerate(zip(group.photos.tolist(), block.rows_by_photo(), strict=True)):
            camera = block.camera(i)
            if len(rows) < FEWEST_MATCHES / 2:
                continue
            if np.mean(off_face[rows] < OFF_FACE) < 0.15 or camera.axis @ face.normal > -0.15:
                placement.left_out[photo] = "shows another surface than the main face; map that face on its own"
                continue
            landed[rows] = face.intersect(camera.centre, camera.rays(block.pixels[rows]))
            placement.placed[photo] = Placed(camera, True, int(group.photos[0]))
            placement.scale = max(placement.scale, group.scale, key=lambda scale: scale.sigma)
        hit = np.isfinite(landed[:, 0])
        mean_uv = sum_by(block.point, landed, len(block.points)) / np.bincount(block.point)[:, None]
        spreads_m.append(norm(landed - mean_uv[block.point])[off_face < OFF_FACE])
        ties_uv.append(landed[hit])
        ties_off.append(off_face[hit])
    spread_m = np.concatenate(spreads_m)
    if np.isfinite(spread_m).any():
        placement.misregistration_m = 6 * float(np.nanmedian(spread_m))
    placement.ties_uv, placement.ties_off_face = np.concatenate(ties_uv), np.concatenate(ties_off)
    return placement


def _assumed_face(priors: Priors) -> Face:
    """Without matches a face is taken as level if the camera looks mostly up or down, and otherwise as upright."""
    axes = priors.rotations[:, 2]
    typical = axes[(axes @ axes.mean(axis=0)).argmax()]
    alike = axes @ typical > 0.8
    normal = (
        -np.sign(typical[2]) * UP if abs(typical[2]) > np.sqrt(0.5) else -unit(axes[alike].mean(axis=0) * (1, 1, 0))
    )
    spots = (priors.centres + axes * priors.range_m[:, None])[alike]
    face = flat_face(spots, normal)
    return replace(face, origin=face.origin + normal * np.median((spots - face.origin) @ normal))


def _place_by_range(placement: Placement, index: int, camera: Camera, priors: Priors) -> None:
    """Slides an unmatched photo along its axis until its range is the measured one, which is what sets its scale."""
    face, range_m = placement.face, priors.range_m[index]
    spot = face.to_world(face.intersect(camera.centre - camera.axis * range_m, camera.axis))[0]
    centre = spot - camera.axis * range_m
    allowed_m = 3 * priors.sigma_m[index].max() + 0.1 * range_m
    if camera.axis @ face.normal > -0.5 or not norm(centre - camera.centre) <= allowed_m:
        placement.left_out[index] = "matches no other photo, and its range or direction does not fit the main face"
        return
    placement.placed[index] = Placed(replace(camera, centre=centre), False, index)
    sigma = float(np.hypot(priors.range_sigma[index], _UNMATCHED_SCALE_SIGMA))
    if sigma > placement.scale.sigma and not len(placement.ties_uv):
        placement.scale = Scale(sigma, True)
