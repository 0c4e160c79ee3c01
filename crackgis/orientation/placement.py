"""Placing the photos that match each other or have imported poses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from crackgis.arrays import Array, connected_labels
from crackgis.geometry.camera import Camera, Lens
from crackgis.orientation.block import Block, Matches, rough_block, tracked
from crackgis.orientation.bundle import adjust, misfit_sigmas
from crackgis.orientation.guided import is_loosely_tied
from crackgis.orientation.matching import FEWEST_MATCHES
from crackgis.orientation.priors import Priors, Scale, georeferenced
from crackgis.orientation.ties import Ties, joined

WORST_SCALE_SIGMA = 0.10
_LEAST_PARALLAX_RAD = np.radians(2)
_WORST_IMPORTED_SIGMAS = 10.0  # three pixels of the reduced photos
_IMPORTED = -1  # the group of all imported poses
NO_FIX = "has no position or altitude in its tags, and matches no photo that has"
UNSCALED = "matches only a few photos, too close together to give a scale"


@dataclass(frozen=True)
class Placed:
    camera: Camera
    source: str  # `adjusted` on image matches, `imported`, or where its `tags` say
    group: int  # only photos of one group are in register with each other
    scale: Scale
    focal_sigma: float  # relative; 0 for a calibrated lens


@dataclass
class Placement:
    """Photos are known by their index."""

    placed: dict[int, Placed] = field(default_factory=dict)
    left_out: dict[int, str] = field(default_factory=dict)
    ties: Ties = field(default_factory=lambda: joined([]))

    @property
    def cameras(self) -> dict[int, Camera]:
        return {i: placed.camera for i, placed in self.placed.items()}


class PosesDoNotFit(Exception):
    """The imported poses contradict what the photos show."""


def place(
    lenses: Sequence[Lens],
    priors: Priors,
    matches: Matches,
    usable: Sequence[int],
    imported: Scale,
    rematch: Callable[[Array, Block], Matches],
) -> Placement:
    """`imported` is the scale of the held poses. A photo that matches nothing is neither placed nor left out."""
    placement, ties = Placement(), []
    for i in (i for i in usable if priors.held[i]):
        camera = Camera(lenses[i], priors.rotations[i], priors.centres[i])
        placement.placed[i] = Placed(camera, "imported", _IMPORTED, imported, 0.0)
    for photos, own in groups(len(lenses), matches):
        tags, own_lenses = priors[photos], [lenses[i] for i in photos]
        adjusted = None
        if tags.held.any():
            adjusted = _round_held_poses(own_lenses, tags, own, imported)
        elif tags.has_fix.any():
            adjusted = _adjusted(own_lenses, tags, own, partial(rematch, photos))
        if adjusted is None:
            reason = UNSCALED if tags.has_fix.any() else NO_FIX
            placement.left_out |= dict.fromkeys(photos[~tags.held].tolist(), reason)
            continue
        block, scale, focal_sigma = adjusted
        tied = (np.bincount(block.photo, minlength=len(photos)) >= FEWEST_MATCHES / 2) | tags.held
        group = _IMPORTED if tags.held.any() else int(photos[0])
        for i in np.flatnonzero(tied).tolist():
            source = "imported" if tags.held[i] else "adjusted"
            sigma = 0.0 if tags.held[i] else float(focal_sigma[i])
            placement.placed[int(photos[i])] = Placed(block.camera(i), source, group, scale, sigma)
        if len((block := block.keeping(tied[block.photo])).points):
            ties.append(block.ties(photos))
    placement.ties = joined(ties)
    return placement


def groups(count: int, matches: Matches) -> list[tuple[Array, Matches]]:
    """Each set of photos that matches connect, with those matches numbered within it."""
    label = connected_labels(count, np.array(list(matches), int).reshape(-1, 2))
    found: list[tuple[Array, Matches]] = []
    for value in np.flatnonzero(np.bincount(label) > 1):
        photos = np.flatnonzero(label == value)
        index = {int(photo): i for i, photo in enumerate(photos)}
        found.append((photos, {(index[a], index[b]): each for (a, b), each in matches.items() if a in index}))
    return found


def _adjusted(
    lenses: Sequence[Lens], tags: Priors, matches: Matches, rematch: Callable[[Block], Matches]
) -> tuple[Block, Scale, Array] | None:
    block, scale = georeferenced(rough_block(lenses, matches), tags)
    if scale.sigma > 3 * WORST_SCALE_SIGMA:
        return None
    # Fixes that scatter as widely as the photos are spread would crush the block, so they only place it afterwards.
    adjusted = adjust(block, replace(tags, centres=block.centres) if scale.from_range else tags)
    if len((block := with_depth(adjusted.block)).points) < FEWEST_MATCHES:
        return None
    if is_loosely_tied(len(lenses), matches) and (more := rematch(block)):
        block = tracked(lenses, block.rotations, block.centres, {**matches, **more})[0].triangulated()
        adjusted = adjust(block, replace(tags, centres=block.centres) if scale.from_range else tags)
        block = with_depth(adjusted.block)
    block, scale = georeferenced(block, tags)
    if not scale.from_range:
        scale = replace(scale, sigma=max(scale.sigma, adjusted.scale_sigma))
    return (block, scale, adjusted.focal_sigma) if scale.sigma <= WORST_SCALE_SIGMA else None


def _round_held_poses(
    lenses: Sequence[Lens], tags: Priors, matches: Matches, scale: Scale
) -> tuple[Block, Scale, Array] | None:
    if tags.held.all():
        block = tracked(lenses, tags.rotations, tags.centres, matches)[0]
    else:
        block, fitted = georeferenced(rough_block(lenses, matches), tags)
        if fitted.sigma > WORST_SCALE_SIGMA:
            return None
        rotations = np.where(tags.held[:, None, None], tags.rotations, block.rotations)
        block = replace(block, rotations=rotations, centres=np.where(tags.held[:, None], tags.centres, block.centres))
    adjusted = adjust(block.triangulated(), tags)
    if len((block := with_depth(adjusted.block)).points) and np.median(misfit_sigmas(block)) > _WORST_IMPORTED_SIGMAS:
        raise PosesDoNotFit
    return block, scale, adjusted.focal_sigma


def with_depth(block: Block) -> Block:
    """Without the points whose rays are too nearly parallel to say how far off they are."""
    return block.keeping((block.parallax_rad() > _LEAST_PARALLAX_RAD)[block.point]) if len(block.points) else block
