"""The tasks that read a photo at reduced size: its preview, its features, and its matches with another photo."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import cv2
import numpy as np

from crackgis.errors import UnusableFile
from crackgis.geometry.arrays import Array
from crackgis.geometry.camera import Camera
from crackgis.geometry.grids import Pyramid
from crackgis.inputs.pixels import decode, decode_grey
from crackgis.orientation import patches
from crackgis.orientation.block import Block
from crackgis.orientation.guided import bridging_match, guided_match
from crackgis.orientation.like_views import Prospect, match_on_plane
from crackgis.orientation.matching import Features, Match, find_features, levelled, match
from crackgis.orientation.plan_views import features_in_plan
from crackgis.orientation.priors import Tagged
from crackgis.orientation.repeats import Rivals, is_repetitive, match_repeats
from crackgis.pipeline.flight.previews import Preview, preview_of
from crackgis.records.photo import Photo
from crackgis.views.detectability import Detectability, detectability_of

QUICK_SIDE_PX = 700
_NEAR_ENOUGH = 0.85  # of a wanted size: a decode this close to it is not resized


@dataclass(frozen=True)
class FeatureSettings:
    side_px: int  # the long side at which they are found
    quick: bool = False  # the quick kind, and not SIFT
    in_plan: bool = False  # found on the photo as it would look from straight below or above


QUICK, PATIENT, CLOSE = FeatureSettings(QUICK_SIDE_PX, True), FeatureSettings(QUICK_SIDE_PX), FeatureSettings(1600)
IN_PLAN = FeatureSettings(QUICK_SIDE_PX, in_plan=True)


@dataclass(frozen=True)
class PreviewSettings:
    use_filter: bool
    thorough: bool  # decode at full size, to judge what each part of the photo can show


@dataclass(frozen=True)
class Reading:
    """What one decode of a photo gave."""

    features: Features | None = None
    repetitive: bool = False  # it mostly shows a repeating pattern
    preview: Preview | None = None
    detectability: Detectability | None = None  # of the full-size photo
    damage: str | None = None  # why it cannot be decoded


def read_features(photo: Photo, settings: FeatureSettings, wanted: PreviewSettings | None) -> Reading:
    """Finds a photo's features and, if one is `wanted`, makes its preview from the same decode."""
    assert photo.lens is not None
    decoded_by, thorough = _decode_reduction(photo, settings.side_px), bool(wanted and wanted.thorough)
    try:
        rgb = decode(photo, 1 if thorough else decoded_by)
    except UnusableFile as error:
        return Reading(damage=error.reason)
    detectability = None
    if thorough:
        picture = Pyramid(rgb)
        detectability, rgb = detectability_of(picture), picture[decoded_by]
    grey, reduction = _resized(photo, cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), decoded_by, settings.side_px)
    preview = preview_of(rgb, decoded_by, grey, photo.lens, wanted.use_filter) if wanted else None
    if settings.in_plan and photo.rotation is not None:
        features = features_in_plan(grey, photo.lens, reduction, photo.rotation)
    else:
        features = find_features(levelled(grey), photo.lens, reduction, quick=settings.quick)
    return Reading(features, preview=preview, detectability=detectability)


def read_for_matching(
    photo: Photo, settings: FeatureSettings, wanted: PreviewSettings | None, known_repetitive: bool
) -> Reading:
    """Reads a photo's features, and says whether these or any earlier ones show a repeating pattern."""
    reading = read_features(photo, settings, wanted)
    return replace(reading, repetitive=known_repetitive or bool(reading.features and is_repetitive(reading.features)))


def reduced_grey(photo: Photo, side_px: int) -> tuple[Array, float] | None:
    """Returns a photo in grey at about this size and the times that it is reduced, or None if it cannot be decoded."""
    decoded_by = _decode_reduction(photo, side_px)
    try:
        return _resized(photo, decode_grey(photo, decoded_by), decoded_by, side_px)
    except UnusableFile:
        return None


def match_pair(first: Reading, second: Reading, tagged: Tagged | None, along_tags: bool) -> Match | Rivals | None:
    """Matches two photos. Two of a repeating pattern may give rival matches, for their neighbours to choose among."""
    if not (first.features and second.features):
        return None
    both_repeat = first.repetitive and second.repetitive
    repeated = match_repeats(first.features, second.features, tagged) if both_repeat else None
    return repeated or match(first.features, second.features, tagged, along_tags=along_tags)


def match_along_epipolar_lines(cameras: tuple[Camera, Camera], points: Array, *readings: Reading) -> list[Match]:
    """Matches two posed photos by each kind of feature. `readings` has the first's and the second's of each kind."""
    found = (guided_match(ours, theirs, *cameras, points) for ours, theirs in _in_pairs(readings))
    return [each for each in found if each]


def match_across_pieces(
    cameras: tuple[Camera, Camera], points: Array, tagged: Tagged | None, *readings: Reading
) -> Match | None:
    """Returns the best match that the tags allow between photos of different pieces, by any kind of feature."""
    if not tagged:
        return None
    found = (bridging_match(ours, theirs, *cameras, points, tagged) for ours, theirs in _in_pairs(readings))
    allowed = [each for each in found if each and tagged.allows_direction(each)]
    return max(allowed, key=lambda each: len(each.pixels), default=None)


def match_redrawn(
    prospect: Prospect,
    photos: Mapping[int, Photo],
    features: Mapping[int, Features],
    cameras: Mapping[int, Camera],
    tagged: Tagged | None,
) -> Match | None:
    """Matches two photos after redrawing one from where the other was taken."""
    greys = {i: reduced[0] for i, photo in photos.items() if (reduced := reduced_grey(photo, QUICK_SIDE_PX))}
    return match_on_plane(prospect, features, greys, cameras, tagged) if tagged and len(greys) == 2 else None


def cut_patches(photo: Photo, planned: patches.Patches, block: Block, index: int) -> tuple[Array, float] | None:
    """Returns the patches that the block's photo of this index defines, and the times that they are reduced."""
    reduced = reduced_grey(photo, patches.SIDE_PX)
    return (patches.cut(planned, block, index, *reduced), reduced[1]) if reduced else None


def find_patches(photo: Photo, cut: patches.Patches, block: Block, index: int, partners: list[int]) -> Array:
    """Returns where the block's photo of this index shows its partners' patches, as `patches.find` does."""
    reduced = reduced_grey(photo, patches.SIDE_PX) if partners else None
    return patches.find(cut, block, index, partners, *reduced) if reduced else np.empty((0, 4))


def _in_pairs(readings: tuple[Reading, ...]) -> list[tuple[Features, Features]]:
    pairs = zip(readings[::2], readings[1::2], strict=True)
    return [(first.features, second.features) for first, second in pairs if first.features and second.features]


def _decode_reduction(photo: Photo, side_px: int) -> int:
    """Returns the most that the JPEG decoder may reduce a photo by, to leave it about this size."""
    return next(r for r in (8, 4, 2, 1) if r == 1 or max(photo.width, photo.height) / r >= _NEAR_ENOUGH * side_px)


def _resized(photo: Photo, grey: Array, decoded_by: int, side_px: int) -> tuple[Array, float]:
    # A reduced decode rounds its size up, so its scale is a whole number and not the ratio of the sizes.
    shrink = side_px * decoded_by / max(photo.width, photo.height)
    if shrink >= _NEAR_ENOUGH:
        return grey, decoded_by
    return cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA), decoded_by / shrink
