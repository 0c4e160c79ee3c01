"""Compares how dark a line is in the pictures of two surveys, whatever their cameras and models made of it.

The same patch is cut from both. The concrete round the line has not changed, so it shows how the pictures differ in
blur and in tone, and those differences are taken out before the line itself is measured.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from affine import Affine

from crackgis.geometry.arrays import Array, norm, quarter_turn, unit
from crackgis.geometry.grids import apply_affine, remap
from crackgis.geometry.polylines import resample, smooth_line, tangents
from crackgis.geometry.samples import Samples
from crackgis.growth.patches import Pictures, finest_pixel_m, grid
from crackgis.measurement.cracks import RAGGEDNESS_M
from crackgis.records.face import unrolled

_PIXELS_A_WIDTH = 2.0  # finer pixels than this add only cost
_PIECE_PX, _MOST_PIECES = 200, 4  # a line is judged in pieces this long
_MARGIN_PX = 44
_BLANK = 2  # the grey level up to which a patch shows nothing
_NOISE_PX, _SHADING_PX = 1.0, 6.0  # the texture that is compared lies between these sigmas
_EXTRA_BLURS_PX = (0.8, 1.3, 2.0, 3.0, 4.5)
_MOST_SHIFT_PX = 8
_MOST_GAMMA = 3.0
_MOSTLY_SHOWN = 0.9
_SAME_TEXTURE = 0.4  # correlation
_FEWEST_TEXTURE_PX = 1500
_SKIRT_PX = 2.5  # that a sharp line spreads on each side
_FLANK_PX = 4
_LEAST_NOISE = 0.004  # of a line's darkness, in pixels of black


@dataclass(frozen=True)
class Darkness:
    """The darkness of one line in two pictures, in the newer one's tones, as the width of black that would give it.

    The concrete does not say how two cameras differ near black. So the old darkness has a least and a greatest value,
    from taking the difference for haze or contrast, and for a gamma.
    """

    least_old_mm: float
    most_old_mm: float
    new_mm: float
    noise_mm: float  # one sigma of a difference between the two


def compare_darkness(
    old: Pictures, new: Pictures, stretch: Samples, width_mm: float, traced_in_old: bool = False
) -> Darkness | None:
    """Measures a stretch of crack in both surveys. Returns None where their pictures cannot be matched."""
    before, after = old.face_at(stretch.points), new.face_at(stretch.points)
    if before is None or after is None:
        return None
    pixel_m = max(finest_pixel_m(before[0]), finest_pixel_m(after[0]), width_mm / 1000 / _PIXELS_A_WIDTH)
    half_width_px = (width_mm / 2000 + RAGGEDNESS_M / 2) / pixel_m + _SKIRT_PX
    pieces, results, lengths_px = _pieces(stretch[before[1] & after[1]], _PIECE_PX * pixel_m), [], []
    for line in pieces:
        uv = unrolled(after[0].face, line)
        to_uv, shape = _frame(uv, pixel_m)
        nodes = grid(after[0], to_uv, shape)
        first, second = old.patch(before[0], nodes, shape, pixel_m), new.patch(after[0], nodes, shape, pixel_m)
        course = resample(apply_affine(~to_uv, uv) - 0.5, 1.0)
        if first is None or second is None:
            continue
        if (areas_px := _areas_px(_grey(first), _grey(second), course, half_width_px, traced_in_old)) is not None:
            results.append(areas_px)
            lengths_px.append(len(course))
    if not results or len(results) < len(pieces) / 2:
        return None
    linear_mm, gamma_mm, new_mm, noise_mm = (1000 * pixel_m * np.average(results, 0, lengths_px)).tolist()
    return Darkness(min(linear_mm, gamma_mm), max(linear_mm, gamma_mm), new_mm, noise_mm / len(results) ** 0.5)


def _pieces(stretch: Samples, length_m: float) -> list[Array]:
    """Returns a few unbroken polylines of up to that length, spread along the stretch."""
    gaps = norm(np.diff(stretch.points, axis=0)) > 2 * stretch.length_m[1:]
    pieces = [
        piece
        for rows in np.split(np.arange(len(stretch)), np.flatnonzero(gaps) + 1)
        for piece in np.array_split(rows, int(stretch.length_m[rows].sum() / length_m) + 1)
        if len(piece) > 1
    ]
    longest = max(map(len, pieces), default=0)
    pieces = [piece for piece in pieces if len(piece) >= longest / 3]
    chosen = np.unique(((np.arange(_MOST_PIECES) + 0.5) * len(pieces) / _MOST_PIECES).astype(int)) if pieces else ()
    return [stretch.points[pieces[i]] for i in chosen]


def _frame(uv: Array, pixel_m: float) -> tuple[Affine, tuple[int, int]]:
    """Returns a patch round the line, with x along it, so that blur across it is blur in y."""
    along = unit(uv[-1] - uv[0]) if norm(uv[-1] - uv[0]) else np.array([1.0, 0.0])
    axes = np.array([along, quarter_turn(along)])
    local_px = uv @ axes.T / pixel_m
    width, height = (np.ptp(local_px, axis=0) + 2 * _MARGIN_PX).astype(int).tolist()
    corner = (local_px.min(axis=0) - _MARGIN_PX) * pixel_m @ axes
    return Affine(*np.column_stack([pixel_m * axes.T, corner]).ravel()), (height, width)


def _grey(rgb: Array) -> Array:
    return cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)


def _areas_px(old: Array, new: Array, course: Array, half_width_px: float, traced_in_old: bool) -> Array | None:
    """Returns the line's darkness in the old patch by each account of its tone, that in the new, and their noise."""
    corridor = cv2.polylines(
        np.zeros(new.shape, np.uint8), [np.rint(course).astype(np.int32)], False, 1, 2 * int(half_width_px) + 5
    )
    shown = cv2.morphologyEx((np.minimum(old, new) > _BLANK).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((15, 15)))
    concrete = (cv2.erode(shown, np.ones((9, 9))) > 0) & (corridor == 0)
    if concrete.sum() < _FEWEST_TEXTURE_PX:
        return None
    shift = _shift_px(_texture(old, concrete), _texture(new, concrete))
    old = cv2.warpAffine(old, np.column_stack([np.eye(2), shift]), old.shape[::-1], borderMode=cv2.BORDER_REFLECT)
    unclipped = ((np.minimum(old, new) > _BLANK) & (np.maximum(old, new) < 255 - _BLANK)).astype(np.float32)
    blurs_px, likeness = _extra_blurs_px(_texture(old, concrete), _texture(new, concrete), concrete)
    if likeness < _SAME_TEXTURE:
        return None
    old, new = _blurred(old, blurs_px.clip(0)), _blurred(new, (-blurs_px).clip(0))

    # The texture's contrast gives the slope of one tone curve against the other, at the concrete's own grey.
    old_grey, new_grey = (max(float(np.median(each[concrete])), 1.0) for each in (old, new))
    old_spread, new_spread = (float(np.abs(_texture(each, concrete)[concrete]).mean()) for each in (old, new))
    slope = new_spread / max(old_spread, 1e-6)
    linear = (new_grey + slope * (old - old_grey)).clip(0)
    gamma = new_grey * (old / old_grey) ** np.clip(slope * old_grey / new_grey, 1 / _MOST_GAMMA, _MOST_GAMMA)

    reach_px = int(half_width_px + 2 * abs(blurs_px[1]) + 0.5)
    course = course + shift * traced_in_old
    normals = quarter_turn(tangents(smooth_line(course, 3.0)))
    across_px = np.arange(-_MARGIN_PX + 4, _MARGIN_PX - 3)
    own = np.abs(across_px) <= reach_px + _FLANK_PX
    if np.count_nonzero(~own) <= 2 * _FLANK_PX:  # no concrete is left beside it
        return None
    where = (course[:, None] + across_px[:, None] * normals[:, None]).astype(np.float32)
    inside = remap(shown, where, border=cv2.BORDER_CONSTANT) > 0
    if not inside[:, own].mean() > _MOSTLY_SHOWN:
        return None
    # Where either picture is clipped to black or white beside the line, the line's depth below its flanks is lost.
    flanks = where[:, own & (np.abs(across_px) > reach_px)]
    if remap(unclipped, np.ascontiguousarray(flanks)).mean() < _MOSTLY_SHOWN:
        return None
    profiles = np.array([_profile(remap(each.astype(np.float32), where), inside) for each in (linear, gamma, new)])
    profiles /= new_grey
    # The same measure on the concrete beside the line shows how much two pictures differ where nothing has changed.
    # The line is cut out first, or a wide one would reach into every window, and its own change would count as noise.
    beside = _dips_px(np.pad((profiles[2] - profiles[0])[~own], reach_px, "reflect"), reach_px)
    beside = beside[np.isfinite(beside)]
    noise_px = float(np.sqrt(np.mean(beside**2))) if len(beside) else 0.0
    return np.array([*(_dips_px(each[own], reach_px).item() for each in profiles), max(noise_px, _LEAST_NOISE)])


def _texture(grey: Array, concrete: Array) -> Array:
    """Returns the concrete's fine pattern without its shading or its noise, and 0 elsewhere."""
    weights = concrete.astype(np.float32)
    shading = cv2.GaussianBlur(grey * weights, (0, 0), _SHADING_PX)
    shading /= cv2.GaussianBlur(weights, (0, 0), _SHADING_PX) + 1e-6
    return cv2.GaussianBlur((grey - shading) * weights, (0, 0), _NOISE_PX)


def _shift_px(old: Array, new: Array) -> Array:
    """Returns the (x, y) that lays the old texture on the new, to a fraction of a pixel."""
    reach = _MOST_SHIFT_PX
    scores = cv2.matchTemplate(new, old[reach:-reach, reach:-reach], cv2.TM_CCORR)
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    if not (0 < row < 2 * reach and 0 < column < 2 * reach):
        return np.zeros(2)
    triples = scores[row, column - 1 : column + 2], scores[row - 1 : row + 2, column]
    return np.array([column, row]) - reach + [(a - c) / min(2 * (a - 2 * b + c), -1e-9) for a, b, c in triples]


def _extra_blurs_px(old: Array, new: Array, concrete: Array) -> tuple[Array, float]:
    """Returns how much softer the new texture is in x and in y, or less than 0 if the old is, and their likeness."""

    def likeness(blurs_px: Array) -> float:
        first, second = _blurred(old, blurs_px.clip(0))[concrete], _blurred(new, (-blurs_px).clip(0))[concrete]
        return float(first @ second / max(np.sqrt((first @ first) * (second @ second)), 1e-9))

    best_px = np.zeros(2)
    best = likeness(best_px)
    for axis in (1, 0):
        for sign in (1, -1):
            for sigma_px in _EXTRA_BLURS_PX:
                tried_px = best_px.copy()
                tried_px[axis] = sign * sigma_px
                if (score := likeness(tried_px)) <= best:
                    break
                best_px, best = tried_px, score
            if best_px[axis]:
                break
    return best_px, best


def _blurred(grey: Array, sigmas_px: Array) -> Array:
    if not sigmas_px.any():
        return grey
    x_px, y_px = np.maximum(sigmas_px, 0.01).tolist()
    return cv2.GaussianBlur(grey, (0, 0), sigmaX=x_px, sigmaY=y_px)


def _profile(strip: Array, inside: Array) -> Array:
    """Returns the mean along a strip at each offset across it, or NaN where the pictures show none of that."""
    with np.errstate(invalid="ignore"):
        return (strip * inside).sum(axis=0) / inside.sum(axis=0)


def _dips_px(profile: Array, reach_px: int) -> Array:
    """Returns the area of the dip below its flanks, for a line at each place along the profile that has room for it."""
    flank = np.full(_FLANK_PX, (2 * reach_px + 1) / (2 * _FLANK_PX))
    return np.convolve(profile, np.concatenate([flank, -np.ones(2 * reach_px + 1), flank]), "valid")
