"""Glancing at every photo at reduced size, and matching it with its neighbours."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from crackgis.arrays import Array, connected_labels, shrunk
from crackgis.engine.flight.previews import Preview, preview_of
from crackgis.engine.tasks import Workers, task
from crackgis.errors import UnusableFile
from crackgis.inputs.pixels import decode
from crackgis.measurement.blur import blur_at
from crackgis.orientation.block import Block, Matches, rough_block
from crackgis.orientation.guided import guided_match, overlapping_pairs
from crackgis.orientation.matching import FEW_PHOTOS, Features, Match, candidate_pairs, find_features, levelled, match
from crackgis.orientation.placement import groups
from crackgis.orientation.priors import Priors
from crackgis.records import Photo

QUICK_SIDE_PX = 700
# The long side at which features are found, and whether they are the quick kind.
_QUICK, _PATIENT, _CLOSE = (QUICK_SIDE_PX, True), (QUICK_SIDE_PX, False), (1600, False)
_FIRM_MATCHES, _AMPLE_MATCHES = 40, 80
_BLUR_COLUMNS = 8
_NEAR_IN_TIME = 3  # photos

Pair = tuple[int, int]
Care = tuple[int, bool]


@dataclass
class Pairing:
    """What has been seen and matched so far. Photos are known by their index."""

    photos: Sequence[Photo]
    workers: Workers
    use_filter: bool
    thorough: bool = False  # decode at full size, to fill `blur_grids`
    blur_grids: dict[int, Array] = field(default_factory=dict)
    previews: dict[int, Preview] = field(default_factory=dict)
    features: dict[tuple[int, Care], Features] = field(default_factory=dict)
    damaged: dict[int, str] = field(default_factory=dict)
    matches: dict[Pair, Match] = field(default_factory=dict)

    def match_among(self, indices: Sequence[int], priors: Priors) -> None:
        # A handful of photos hold each other only weakly, so they need the most exact matches.
        care = _QUICK if len(indices) > FEW_PHOTOS else _CLOSE
        tried = _neighbours(indices, priors)
        self._match("Matching photos", indices, tried, priors, care)
        usable = [i for i in indices if i not in self.damaged]
        wanted = _neighbours(usable, priors) if len(usable) < len(indices) else tried
        if not priors.has_fix[usable].all():
            wanted = wanted | self._neighbours_by_matches(priors)
        self._match("Matching more photos", [], wanted - tried, priors, care)
        if care == _QUICK:
            self._match_again("Matching again", self._round_weak_photos(wanted), priors, _PATIENT)

        # Look again, more closely, only where the quick look left the survey in pieces.
        piece = connected_labels(len(self.photos), self._having(_FIRM_MATCHES, self.matches))
        lonely = np.bincount(piece)[piece] <= FEW_PHOTOS
        # Two well-tied pieces that did not match at all are two faces, and each has its own fixes.
        apart = {
            (i, j)
            for i, j in wanted
            if piece[i] != piece[j]
            and (lonely[[i, j]].any() or (i, j) in self.matches or not priors.has_fix[[i, j]].all())
        }
        if care == _QUICK:
            self._match_again("Matching again, more closely", apart, priors, _CLOSE)
        self.features = {key: found for key, found in self.features.items() if key[1] == care}

    def match_by_poses(self, photos: Array, block: Block) -> Matches:
        """Matches every overlapping pair of a block afresh. `photos` holds each one's index in the survey."""
        care, rows = _QUICK if len(photos) > FEW_PHOTOS else _CLOSE, block.rows_by_photo()

        def compare(i: int, j: int, *_: None) -> Match | None:
            first, second = (self.features.get((photos[k], care)) for k in (i, j))
            points = block.points[np.union1d(block.point[rows[i]], block.point[rows[j]])]
            return guided_match(first, second, block.camera(i), block.camera(j), points) if first and second else None

        pairs, looking = sorted(overlapping_pairs(block)), [task(self._look, i, care) for i in photos.tolist()]
        comparing = [task(compare, i, j, after=[looking[i], looking[j]]) for i, j in pairs]
        results = self.workers.compute("Matching along epipolar lines", comparing)
        return {pair: found for pair, found in zip(pairs, results, strict=True) if found}

    def look_at(self, index: int, side_px: int, quick: bool = False) -> Features | None:
        """Notes the photo's preview, or why it cannot be decoded."""
        photo = self.photos[index]
        assert photo.lens is not None
        long_px = max(photo.width, photo.height)
        decoded_by = next(r for r in (8, 4, 2, 1) if r == 1 or long_px / r >= 0.85 * side_px)
        try:
            rgb = decode(photo, 1 if (examined := self.thorough and index not in self.previews) else decoded_by)
        except UnusableFile as error:
            self.damaged[index] = error.reason
            return None
        if examined:
            step_px = photo.width / _BLUR_COLUMNS
            shape = max(round(photo.height / step_px), 1), _BLUR_COLUMNS
            middles = (np.indices(shape)[::-1].reshape(2, -1).T + 0.5) * step_px
            self.blur_grids[index], rgb = blur_at(rgb, middles).reshape(shape), shrunk(rgb, decoded_by)
        # A reduced decode rounds its size up, so its scale is a whole number and not the ratio of the sizes.
        grey, shrink = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), side_px * decoded_by / long_px
        if shrink < 0.85:
            grey = cv2.resize(grey, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
        if index not in self.previews:
            self.previews[index] = preview_of(rgb, decoded_by, grey, photo.lens, self.use_filter)
        reduction = decoded_by / shrink if shrink < 0.85 else decoded_by
        return find_features(levelled(grey), photo.lens, reduction, quick=quick)

    def _look(self, index: int, care: Care) -> None:
        if (index, care) not in self.features and (features := self.look_at(index, *care)):
            self.features[index, care] = features

    def _having(self, least: int, pairs: Iterable[Pair]) -> Array:
        held = [pair for pair in pairs if (found := self.matches.get(pair)) and len(found.pixels) >= least]
        return np.array(held, int).reshape(-1, 2)

    def _round_weak_photos(self, wanted: set[Pair]) -> set[Pair]:
        """The pairs of the photos that match half their neighbours poorly, as on a steep slant or among trees."""
        tried = Counter(i for pair in wanted for i in pair)
        ample = Counter(self._having(_AMPLE_MATCHES, wanted).ravel().tolist())
        return {pair for pair in wanted if any(2 * ample[i] <= tried[i] for i in pair)}

    def _match_again(self, stage: str, pairs: set[Pair], priors: Priors, care: Care) -> None:
        self._match(stage, sorted({i for pair in pairs for i in pair}), pairs, priors, care)

    def _match(self, stage: str, indices: Sequence[int], pairs: Collection[Pair], priors: Priors, care: Care) -> None:
        """Looks at the photos of `indices`, and uses the features already found for any other."""

        def compare(i: int, j: int, *_: None) -> Match | None:
            ups = (priors.rotations[i, :, 2], priors.rotations[j, :, 2]) if priors.has_angles[[i, j]].all() else None
            first, second = self.features.get((i, care)), self.features.get((j, care))
            return match(first, second, ups) if first and second else None

        looking, pairs = {i: task(self._look, i, care) for i in indices}, sorted(pairs)
        comparing = [task(compare, i, j, after=[looking[k] for k in (i, j) if k in looking]) for i, j in pairs]
        results = self.workers.compute(stage, [*comparing, *looking.values()])
        self.matches |= {pair: found for pair, found in zip(pairs, results, strict=False) if found}

    def _neighbours_by_matches(self, priors: Priors) -> set[Pair]:
        """Photos without a fix are first tied only in the order taken. That shows which others they lie beside."""
        pairs = set()
        for photos, own in groups(len(self.photos), self.matches):
            if not priors.has_fix[photos].all():
                block = rough_block([lens for i in photos if (lens := self.photos[i].lens)], own)
                pairs |= {(int(photos[i]), int(photos[j])) for i, j in candidate_pairs(block.centres, block.rotations)}
        return {pair for pair in pairs if not priors.has_fix[list(pair)].all()}


def _neighbours(indices: Sequence[int], priors: Priors) -> set[Pair]:
    fixed = [i for i in indices if priors.has_fix[i] or len(indices) <= FEW_PHOTOS]
    pairs = {(fixed[i], fixed[j]) for i, j in candidate_pairs(priors.centres[fixed], priors.rotations[fixed])}
    for step in range(1, _NEAR_IN_TIME + 1):
        pairs |= {(i, j) for i, j in zip(indices, indices[step:], strict=False) if not priors.has_fix[[i, j]].all()}
    return pairs
