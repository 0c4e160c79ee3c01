"""Vetoing the pairs whose relative pose contradicts the tags, or the other pairs round a loop.

Like windows or panels give matches that agree with each other and are wrong. Tags can be wrong too, so a test is
used only as far as the other pairs bear it out.
"""

import numpy as np

from crackgis.arrays import Array, connected_labels, norm, unit
from crackgis.orientation.block import Matches, groups, loop_misses
from crackgis.orientation.matching import Match
from crackgis.orientation.priors import VAGUEST_DIRECTION_RAD, Priors

Pair = tuple[int, int]

_TILT_RAD = np.radians(12)  # that two gimbals and a poor lens may be out by together
_HEADING_RAD = np.radians(20)
_SHORTEST_BASELINE = 0.03  # of the range: a shorter one has no direction in the pictures
_TAGGED_HEADING_VOTES = 2.0  # times those of a heading that only matches propose
_LOOP_TURN_RAD = np.radians(5)
_LOOP_SHIFT = 0.15  # of the range
_USUAL_MISSES = 5  # times the median, where that is large because the lens or the tags are poor


def vetted(matches: Matches, priors: Priors) -> dict[Pair, Match]:
    """Returns the matches that neither the tags nor the loops contradict."""
    vetoed = against_tags(matches, priors)
    kept = {pair: found for pair, found in matches.items() if pair not in vetoed}
    vetoed = _against_loops(len(priors.held), kept)
    return {pair: found for pair, found in kept.items() if pair not in vetoed}


def against_tags(matches: Matches, priors: Priors) -> set[Pair]:
    """Returns the pairs that contradict the fixes and gimbals."""
    if not matches:
        return set()
    pairs = np.array(list(matches))
    rotation = np.array([found.rotation for found in matches.values()])
    translation = np.array([found.translation for found in matches.values()])
    votes = np.array([min(len(found.pixels), 120) for found in matches.values()])
    gimbals, has_angles = priors.rotations[pairs], (priors.has_angles & ~priors.held)[pairs].all(axis=1)
    tilt_rad = norm(np.einsum("eij,ej->ei", rotation, gimbals[:, 0, :, 2]) - gimbals[:, 1, :, 2])
    tilted = _unusual(tilt_rad, has_angles, _TILT_RAD)

    # The baseline in the world, by the fixes and by each photo's gimbal.
    tagged = priors.centres[pairs[:, 1]] - priors.centres[pairs[:, 0]]
    in_cameras = -np.stack([np.einsum("eji,ej->ei", rotation, translation), translation], axis=1)
    seen = unit(np.einsum("ecji,ecj->eci", gimbals, in_cameras))
    sigma_m = norm(priors.sigma_m[pairs].max(axis=2))
    across_rad, in_plan_rad = (sigma_m / np.maximum(norm(tagged[:, :axes]), 1e-6) for axes in (3, 2))
    directed = has_angles & (norm(translation) > _SHORTEST_BASELINE)
    rise_rad = np.abs(np.arcsin(seen[..., 2].clip(-1, 1)).mean(axis=1) - np.arcsin(unit(tagged)[:, 2].clip(-1, 1)))
    risen = _unusual(rise_rad - 3 * across_rad, directed & (across_rad < VAGUEST_DIRECTION_RAD), _TILT_RAD)
    yaw_rad = np.angle((tagged[:, :2] @ (1, 1j))[:, None] * (seen[..., :2] @ (1, -1j)))
    level = directed & (in_plan_rad < VAGUEST_DIRECTION_RAD) & (norm(seen[..., :2]).min(axis=1) > 0.5)
    turned = np.zeros(len(pairs), bool)
    turned[level] = _off_heading(pairs[level], yaw_rad[level], _HEADING_RAD + 3 * in_plan_rad[level], votes[level])

    vetoed = tilted | risen | turned
    piece = connected_labels(len(priors.held), pairs[~vetoed])
    # Where every pair across a gap is wrong only in height, the altitude has jumped.
    vetoed &= tilted | turned | (piece[pairs[:, 0]] == piece[pairs[:, 1]])
    # A photo that contradicts all its several neighbours has false tags of its own, and loops will judge its pairs.
    kept, tried = (np.bincount(each.ravel(), minlength=len(priors.held)) for each in (pairs[~vetoed], pairs))
    outcast = (kept == 0) & (tried >= 2)
    vetoed &= ~(outcast[pairs].any(axis=1) & (kept[pairs] > 0).any(axis=1))
    return {(i, j) for i, j in pairs[vetoed].tolist()}


def _against_loops(count: int, matches: Matches) -> set[Pair]:
    """Returns the pairs that contradict the poses which the others give together."""
    vetoed = set()
    for photos, own in groups(count, matches):
        if len(own) >= len(photos):
            turn_rad, shift = loop_misses(own)
            every = np.ones(len(own), bool)
            wrong = _unusual(turn_rad, every, _LOOP_TURN_RAD) | _unusual(shift, every, _LOOP_SHIFT)
            vetoed |= {(i, j) for i, j in photos[np.array(list(own))[wrong]].tolist()}
    return vetoed


def _unusual(miss: Array, tested: Array, allowed: float) -> Array:
    usual = float(np.median(miss[tested])) if tested.sum() >= 3 else 0.0
    return tested & (miss > max(allowed, _USUAL_MISSES * usual))


def _off_heading(pairs: Array, yaw_rad: Array, allowed_rad: Array, votes: Array) -> Array:
    """Flags the pairs that need another error in a photo's yaw than most of its pairs do.

    `yaw_rad` is the (E, 2) error that each pair needs in each of its photos.
    """
    photo, needed = pairs.ravel(), yaw_rad.ravel()
    allowed, weight, off = np.repeat(allowed_rad, 2), np.repeat(votes, 2), np.zeros(pairs.size, bool)
    order = np.argsort(photo, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(photo[order])) + 1):
        errors = np.r_[0, needed[rows]]
        agrees = np.abs(np.angle(np.exp(1j * (errors[:, None] - needed[rows])))) < allowed[rows]
        support = agrees @ weight[rows] * np.r_[_TAGGED_HEADING_VOTES, np.ones(len(rows))]
        off[rows] = ~agrees[support.argmax()]
    return off[::2] | off[1::2]
