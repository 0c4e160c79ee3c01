"""Placing a flight's photos, and saying why any could not be placed."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np

from crackgis.errors import InputError, NoBlock
from crackgis.geometry.arrays import Array
from crackgis.geometry.camera import Camera, Lens
from crackgis.inputs.survey import SurveyInputs, nothing_usable
from crackgis.orientation import colmap
from crackgis.orientation.block import Matches, groups
from crackgis.orientation.exterior import ExteriorOrientation, PosesDoNotFit, Solved, exterior_of, round_held_poses
from crackgis.orientation.matching import FEW_PHOTOS, Match
from crackgis.orientation.overlaps import best_cameras, open_links, untied_pairs
from crackgis.orientation.priors import Priors
from crackgis.orientation.scale import WORST_SCALE_SIGMA, described_conflict
from crackgis.orientation.solution import (
    CONTRADICTED,
    INCONSISTENT,
    NO_DEPTH,
    NO_FIX,
    NO_SCALE,
    UNSCALED,
    VAGUE_MARKS,
    VAGUE_RANGE,
    Rematcher,
    Solution,
    solve,
    solve_free,
)
from crackgis.orientation.vetoes import vetted
from crackgis.pipeline.flight.features import reduced_grey
from crackgis.pipeline.flight.georeferencing import Georeferencing
from crackgis.pipeline.flight.ground_control import MarksDoNotFit, refuse_unused_control, with_ground_control
from crackgis.pipeline.flight.marks import bar_name
from crackgis.pipeline.flight.pairing import Pair, Pairing, neighbours
from crackgis.pipeline.options import Options
from crackgis.pipeline.tasks import task

_REMEDY = "Give the camera's distance from the surface with --distance METRES, or fly with RTK and 70% overlap."
_DIGITAL_ZOOM = "taken with digital zoom, which leaves its focal length unknown, and matches no other photo"
_CROPPED = "cropped, which leaves its focal length unknown, and matches no other photo"
_REPEATS = "shows a pattern that repeats, and neither its tags nor any mark says which repeat matches which"
_VETOED = "matches other photos only in ways that its fixes and gimbal contradict (look-alike parts, or false tags)"
_FALSE_RANGE = "has only the laser range or --distance for a scale, and the fixes of other photos contradict that"
_MARKS_REMEDY = (
    "Give a known length with --scale-bars, surveyed points with --control, or the camera's distance from the surface "
    "with --distance METRES."
)
_UNMATCHED = "could not be matched to another photo (blur, too little overlap or texture)"
_MOST_FOR_COLMAP = 300  # photos in one block, since its time grows faster than their number
_MOST_BRIDGINGS = 3
_ALL_PAIRS_UP_TO = 24  # photos


def place_photos(
    usable: list[int], pairing: Pairing, priors: Priors, georeferencing: Georeferencing, options: Options
) -> ExteriorOrientation:
    """Orients the matched photos, and asks pycolmap about those that fail their checks or are left untied."""
    solver = _Solver(usable, pairing, priors, georeferencing)
    try:
        outcome = solver.bridged(solver.outcome(dict(pairing.matches)))
        if doubted := solver.doubted(outcome):
            outcome = solver.with_second_opinion(outcome, doubted)
    except PosesDoNotFit:
        raise InputError(
            f"--poses {options.poses}: its poses do not fit what the photos show. Check that it was made from these "
            "very photos, not from undistorted copies or others of the same names.",
            option="poses",
        ) from None
    pairing.features.clear()
    marks = georeferencing.marks
    mostly_on_close_ups = 2 * len(marks.photos & outcome.exterior.placed.keys()) < len(marks.photos)
    if mostly_on_close_ups and not marks.points and not priors.has_fix.any():
        raise _no_block()
    if marks or options.face or any(each.is_free for _, each in outcome.solved):
        outcome = solver.with_ground_control(outcome, options)
    exterior = outcome.exterior
    exterior.marks = replace(
        exterior.marks, up_from_pictures=exterior.marks.up_from_pictures or georeferencing.up_from_pictures
    )
    for _, solution in outcome.solved:
        choice = solution.findings.choice
        if choice and choice.conflict and not solution.refusal:
            raise InputError(described_conflict(*choice.conflict), option="distance")
    refused = {
        int(i) for photos, each in outcome.solved if each.refusal in (INCONSISTENT, CONTRADICTED) for i in photos
    }
    pairing.matches = {pair: found for pair, found in outcome.matches.items() if pair[0] not in refused}
    groups_apart = {
        frozenset(exterior.placed[i].group for i in pair)
        for pair in outcome.untied
        if exterior.placed.keys() >= set(pair)
    }
    return replace(exterior, untied_overlaps=len(groups_apart), no_second_opinion=solver.no_second_opinion)


@dataclass(frozen=True)
class _Outcome:
    """One set of matches, and where it puts the photos."""

    matches: Matches
    solved: list[Solved]
    exterior: ExteriorOrientation
    cameras: dict[int, Camera]  # with those that only tags give
    untied: set[Pair]
    open_links: set[Pair]

    @property
    def merit(self) -> tuple[int, int, int]:
        """What ranks outcomes: more photos in blocks that pass their checks, then fewer pieces and open loops."""
        findings, placed = self.exterior.findings, self.exterior.placed.values()
        doubted = sum(each.group in findings and findings[each.group].against.any for each in placed)
        return 2 * len(placed) - doubted, -len({each.group for each in placed}), -len(self.open_links)

    def deciding_pairs(self, doubted: set[int]) -> set[Pair]:
        """Returns the untied pairs, if all that is wrong is that sound groups overlap there and are not tied."""
        in_sound_groups = {int(i) for photos, each in self.solved if not (each.doubted or each.refusal) for i in photos}
        only_untied = doubted <= in_sound_groups.intersection(i for pair in self.untied for i in pair)
        return self.untied if only_untied else set()


@dataclass
class _Solver:
    """Solves the groups of matched photos, going back to the photos for more matches where that may help."""

    usable: list[int]
    pairing: Pairing
    priors: Priors
    georeferencing: Georeferencing
    no_second_opinion: str | None = None
    _solved: list[tuple[Matches, Solved]] = field(default_factory=list)

    @property
    def lenses(self) -> list[Lens]:
        return [photo.lens for photo in self.pairing.photos if photo.lens]

    def outcome(self, matches: Matches) -> _Outcome:
        """Solves each group that these matches make, leaving out the photos whose matches prove false."""
        lenses, priors = self.lenses, self.priors
        solved: list[Solved] = []
        found = groups(len(lenses), matches)
        for photos, own in found:
            self.pairing.workers.progress("Placing photos", len(solved), len(found))
            solved.append(self._solve(photos, own, [lenses[i] for i in photos]))
        self.pairing.workers.progress("Placing photos", len(found), max(len(found), 1))
        if astray := {int(photos[i]) for photos, each in solved for i in each.strays}:
            self.pairing.vetoed |= astray
            return self.outcome({pair: each for pair, each in matches.items() if astray.isdisjoint(pair)})
        solved = [(photos, _unless_turned_round(each, len(self.usable))) for photos, each in solved]
        choices = (each.findings.choice for _, each in solved if not each.refusal)
        if false_ranges := any(source.is_range for choice in choices if choice for source in choice.overruled):
            priors = priors.without_ranges()
            solved = [(photos, _without_false_range(each)) for photos, each in solved]
        return self._gathered(matches, solved, priors, false_ranges)

    def with_ground_control(self, outcome: _Outcome, options: Options) -> _Outcome:
        """Returns the outcome with each group scaled and placed by its marks, or laid on the site grid."""
        false_ranges = outcome.exterior.false_ranges
        priors = self.priors.without_ranges() if false_ranges else self.priors
        solved, report = with_ground_control(outcome.solved, self.pairing, priors, self.georeferencing, options)
        choices = (each.findings.choice for _, each in solved if not each.refusal)
        false_ranges |= any(source.is_range for choice in choices if choice for source in choice.overruled)
        priors = self.georeferencing.in_world(priors, report)
        outcome = self._gathered(outcome.matches, solved, priors, false_ranges)
        outcome.exterior.marks = report
        if outcome.exterior.placed:
            refuse_unused_control(report, options)
        # Groups with no place of their own cannot be said to overlap.
        return replace(outcome, untied=set()) if report.loose_groups else outcome

    def _gathered(self, matches: Matches, solved: list[Solved], priors: Priors, false_ranges: bool) -> _Outcome:
        exterior = exterior_of(self.lenses, priors, self.usable, self.georeferencing.scale, solved)
        exterior.false_ranges = false_ranges
        cameras = best_cameras(exterior, self.lenses, priors, self.usable)
        return _Outcome(
            matches, solved, exterior, cameras, untied_pairs(exterior, cameras, priors), open_links(exterior)
        )

    def bridged(self, outcome: _Outcome) -> _Outcome:
        """Ties the pieces and unplaced photos that overlap, for as long as that makes the result better."""
        for _ in range(_MOST_BRIDGINGS):
            found = self.pairing.bridge(
                outcome.untied | outcome.open_links, outcome.cameras, outcome.exterior.ties, self.priors
            )
            if (
                not found
                or (wider := self.outcome(vetted({**outcome.matches, **found}, self.priors))).merit <= outcome.merit
            ):
                break
            outcome = wider
        return outcome

    def doubted(self, outcome: _Outcome) -> set[int]:
        """Returns the photos that other matches might place better."""
        photos = {int(i) for members, each in outcome.solved if each.doubted for i in members}
        # A group that is left out only for want of a scale is tied well enough already.
        unscaled = {int(i): n for n, (members, each) in enumerate(outcome.solved) if each.refusal for i in members}
        photos |= {k for i, j in outcome.untied if unscaled.get(i, -1) != unscaled.get(j, -2) for k in (i, j)}
        reasons = set(outcome.exterior.left_out.values())
        if self.georeferencing.by_pictures:
            photos |= self._round_the_untied(outcome.exterior) if outcome.matches else set()
        elif not outcome.exterior.placed and not np.isfinite(self.priors.range_m).any():
            # With no range known, nothing says which photos overlap.
            in_one_group = len(outcome.exterior.left_out) == len(self.usable) and len(outcome.solved) == 1
            photos |= set() if in_one_group and reasons <= {UNSCALED, NO_DEPTH, NO_FIX} else set(self.usable)
        photos -= self.pairing.plain
        if photos <= self.pairing.repetitive:  # it has no means of telling one repeat from another
            return set()
        return photos if len(photos) >= 2 and not self.priors.held[list(photos)].all() else set()

    def _round_the_untied(self, exterior: ExteriorOrientation) -> set[int]:
        """Returns the photos outside the largest group and those taken about then, or in a small survey all."""
        members = [{i for i, each in exterior.placed.items() if each.group == group} for group in exterior.findings]
        largest, lenses = max(members, key=len, default=set()), self.lenses
        # A lone photo from another camera, such as a close-up, is not worth the wait.
        lenses_used = {lenses[i] for i in largest or self.usable}
        apart = {i for i in self.usable if lenses[i] in lenses_used or i in exterior.placed}
        apart -= largest | self.pairing.plain
        if apart and len(self.usable) <= _ALL_PAIRS_UP_TO:
            return set(self.usable)
        return {i for pair in neighbours(self.usable, self.priors.without_fixes()) if apart & set(pair) for i in pair}

    def with_second_opinion(self, first: _Outcome, doubted: set[int]) -> _Outcome:
        """Returns the better of this outcome and the one with pycolmap's matches for the doubted photos."""
        if not colmap.is_installed():
            self.no_second_opinion = "pycolmap, which might do better, is not installed"
            return first
        if any(each.doubted and len(members) > _MOST_FOR_COLMAP for members, each in first.solved):
            self.no_second_opinion = f"pycolmap, which might do better, is tried on {_MOST_FOR_COLMAP} photos at most"
            return first
        # Their neighbours give the new matches something to hold on to.
        photos = sorted(doubted | {i for pair in first.matches if doubted.intersection(pair) for i in pair})
        pairs = neighbours(photos, self.georeferencing.for_matching(self.priors)) | {
            p for p in first.untied | set(first.matches) if doubted.intersection(p)
        }
        if len(photos) <= _ALL_PAIRS_UP_TO:
            pairs |= set(combinations(photos, 2))
        false_lenses = any(each.findings.false_lenses for _, each in first.solved)
        try:
            theirs = self._by_colmap(photos, pairs, first.deciding_pairs(doubted), false_lenses)
        except colmap.ColmapFailed as error:
            self.no_second_opinion = f"pycolmap, which might have done better, failed ({error})"
            return first
        failed = {int(i) for members, each in first.solved if each.doubted for i in members}
        repeating = {pair for pair in first.matches.keys() | theirs.keys() if self.pairing.repetitive.issuperset(pair)}
        ours = {pair: found for pair, found in first.matches.items() if pair[0] not in failed or pair in repeating}
        theirs = {pair: found for pair, found in theirs.items() if pair not in repeating}
        second = self.bridged(self.outcome(vetted(ours | theirs, self.priors))) if theirs else first
        return second if second.merit > first.merit else first

    def _by_colmap(
        self, photos: Sequence[int], pairs: set[Pair], deciding: set[Pair], false_lenses: bool
    ) -> dict[Pair, Match]:
        """Returns pycolmap's matches for these pairs. It runs on this machine, from reduced copies of the photos."""
        workers, lenses, stage = self.pairing.workers, self.lenses, "Placing photos with pycolmap"
        with tempfile.TemporaryDirectory(prefix="crackgis-") as name:
            own, folder = self.pairing.photos, Path(name)
            tasks = {i: task(reduced_grey, own[i], colmap.SIDE_PX, reads=[own[i].path]) for i in photos}
            reductions = workers.compute_named("Reducing photos", tasks, partial(_save_for_colmap, folder))
            saved = {i: (lenses[i], times) for i, times in reductions.items() if times}
            refine = false_lenses or not all(lens.calibrated for lens, _ in saved.values())
            workers.progress(stage, 0, 1)
            pairs = {pair for pair in pairs if saved.keys() >= set(pair)}
            matches = colmap.matches_by_colmap(folder, saved, pairs, deciding & pairs, workers.count, refine)
        workers.progress(stage, 1, 1)
        return matches

    def _solve(self, photos: Array, own: Matches, lenses: list[Lens]) -> Solved:
        """Solves a group, unless its matches are the very ones that were solved before."""
        for matches, solved in self._solved:
            if matches.keys() == own.keys() and all(matches[pair] is own[pair] for pair in own):
                return solved
        tags, marked = self.priors[photos], not self.georeferencing.marks.photos.isdisjoint(photos.tolist())
        rematcher = Rematcher(partial(self.pairing.match_by_poses, photos), partial(self.pairing.align_patches, photos))
        if tags.held.any():
            solution = round_held_poses(lenses, tags, own, self.georeferencing.scale)
        elif self.georeferencing.by_pictures or (marked and not tags.has_rtk.any()):
            solution = solve_free(lenses, tags, own, rematcher)
        else:
            solution = solve(lenses, tags, own, rematcher)
            if marked and solution.refusal in (UNSCALED, VAGUE_RANGE):
                solution = solve_free(lenses, tags, own, rematcher)
        self._solved.append((own, (photos, solution)))
        return photos, solution


def _save_for_colmap(folder: Path, index: int, reduced: tuple[Array, float] | None) -> float | None:
    """Saves a reduced photo, and returns the times that it is reduced."""
    if reduced is None:
        return None
    colmap.save_image(folder, index, reduced[0])
    return reduced[1]


def _unless_turned_round(solution: Solution, photos: int) -> Solution:
    """Refuses a scrap of a flight that needs most of its yaw tags to be false, as look-alike matches do."""
    size = len(solution.block.centres)
    suspect = size <= min(FEW_PHOTOS, photos / 2) and 2 * solution.findings.false_yaws > size
    against = replace(solution.findings.against, gimbals=True)
    refused = replace(solution, refusal=CONTRADICTED, findings=replace(solution.findings, against=against))
    return refused if suspect else solution


def _without_false_range(solution: Solution) -> Solution:
    """Refuses a group whose scale rests on a range that other groups have shown to be false."""
    choice = solution.findings.choice
    rests_on_it = choice and (choice.conflict or (solution.scale.from_range and not choice.overruled))
    return replace(solution, refusal=_FALSE_RANGE) if rests_on_it and not solution.refusal else solution


def why_unplaced(index: int, pairing: Pairing, priors: Priors) -> str:
    """Says why a photo that no group refused could not be placed."""
    if pairing.photos[index].digitally_zoomed:
        return _DIGITAL_ZOOM
    if priors.has_fix.any() and not priors.has_fix[index]:
        return "is not in the pose file, and matches no photo that is" if priors.held.any() else NO_FIX
    if pairing.photos[index].cropped:
        return _CROPPED
    if index in pairing.repetitive:
        return _REPEATS
    if index in pairing.vetoed:
        return _VETOED
    return _UNMATCHED


def refuse_without_block(pairing: Pairing, priors: Priors, georeferencing: Georeferencing) -> None:
    """Refuses, before any adjustment, photos with no fixes that match nothing or have nothing to scale them."""
    if priors.has_fix.any():
        return
    if not pairing.matches and len(pairing.damaged) < len(pairing.photos):
        raise _no_block(
            f" If {pairing.photos[0].path.name} has lost its position, use the camera's own geotagged files."
        )
    if pairing.matches and not georeferencing.marks and not np.isfinite(priors.range_m).any():
        cropped = " A distance is of no use for cropped photos." * any(photo.cropped for photo in pairing.photos)
        lacking = "altitude" if any(photo.longitude is not None for photo in pairing.photos) else "position"
        raise InputError(
            f"No source of scale: the photos have no {lacking} in their tags. {_MARKS_REMEDY}{cropped}",
            option="scale-bars",
        )


def _no_block(aside: str = "") -> NoBlock:
    return NoBlock(
        "The photos have no fixes, and could not be tied into a block: they overlap too little, are too plain, or "
        f"were taken from one spot. Take a step between photos, with 70% overlap, or give each a scale bar.{aside}"
    )


def _no_scale_by_pictures(exterior: ExteriorOrientation, has_fixes: bool, aside: str) -> InputError | None:
    """Returns the error for photos that only their marks or a range could have placed, and did not."""
    reasons, report = set(exterior.left_out.values()), exterior.marks
    lost = [(f"control point {each.name}", each.problem) for each in report.control if each.residual_m is None]
    lost += [(bar_name(each.photo, each.line), each.problem) for each in report.scale_bars if each.measured_m is None]
    option = "control" if report.control else "scale-bars"
    if VAGUE_MARKS in reasons:
        return MarksDoNotFit(
            f"The scale is uncertain by over {WORST_SCALE_SIGMA:.0%}: the scale bars are too short, or the control "
            "points too close together. Mark a longer distance.",
            option=option,
            report=report,
        )
    if NO_SCALE in reasons or (lost and UNSCALED in reasons):
        why = f"{lost[0][0]} cannot be used, since {lost[0][1]}" if lost else "one control point gives none"
        return MarksDoNotFit(f"No source of scale: {why}. {_MARKS_REMEDY}{aside}", option=option, report=report)
    if has_fixes:
        return None
    if VAGUE_RANGE in reasons:
        return InputError(
            f"The scale is uncertain by over {WORST_SCALE_SIGMA:.0%}: the photos' distances from the surface vary "
            "widely, or their focal length is unsure. Give --scale-bars or --control, or else --focal-35mm.",
            option="scale-bars",
        )
    return _no_block(aside) if reasons & {NO_DEPTH, INCONSISTENT, _UNMATCHED, _REPEATS} else None


def scale_too_vague(best_reason: str) -> InputError:
    """Returns the error for a flight whose photos are all placed, but with too uncertain a scale."""
    return InputError(
        f"No photo can be used. Even for the best, {best_reason}. Its focal length is unsure, or it sees the face at "
        "a slant that no match confirms. Give --focal-35mm, or take overlapping photos square to the face."
    )


def no_face(inputs: SurveyInputs, exterior: ExteriorOrientation, priors: Priors) -> InputError:
    """Returns the error for a flight that gives no face, with its likeliest cause and the remedy."""
    names, reasons = list(inputs.photos), set(exterior.left_out.values())
    aside = f" Note that {exterior.no_second_opinion}." if exterior.no_second_opinion else ""
    if len(exterior.ties.points):
        return InputError(
            "The photos were placed, but show no solid surface squarely, with enough texture to give its shape. Aim "
            "the camera at it, within 55 degrees of square, or give its shape with --surface.",
            option="surface",
        )
    if exterior.placed:
        return InputError(
            "The photos have poses, but no two could be matched (too little overlap, or too plain a surface), so the "
            "surface's distance is unknown. Give it with --surface or --distance METRES.",
            option="surface",
        )
    if error := _no_scale_by_pictures(exterior, bool(priors.has_fix.any()), aside):
        return error
    if _REPEATS in reasons:
        return InputError(
            "The photos cannot be oriented: the surface repeats exactly, and nothing says which repeat matches which. "
            "Fly two or more strips with RTK, give --distance METRES as well, or chalk a few marks on the surface.",
            option="distance",
        )
    if reasons & {CONTRADICTED, _VETOED}:
        return InputError(
            "The photos cannot be oriented: their matches contradict their fixes and gimbals. Either look-alike parts "
            f"were confused or the tags are false. Fly with more overlap, or give their poses with --poses.{aside}",
            option="poses",
        )
    if INCONSISTENT in reasons:
        return InputError(
            "The photos cannot be oriented: their matches fit no one set of poses. Look-alike parts, a moving scene or "
            f"altered pictures do that. Use the originals, fly with more overlap, or give --poses.{aside}",
            option="poses",
        )
    if VAGUE_RANGE in reasons and any(p.digitally_zoomed and p.focal_conflict for p in inputs.photos.values()):
        return InputError(
            "No source of scale: digital zoom leaves the focal length unknown, so a range gives none. Give the zoomed "
            "focal length with --focal-35mm, or fly with RTK."
        )
    if VAGUE_RANGE in reasons:
        return InputError(
            "No source of scale: the positions give none, and the laser range or --distance gives too vague a one, "
            "since the photos' ranges vary widely or their focal length is unsure. Fly with RTK, or at one distance.",
            option="distance",
        )
    if NO_DEPTH in reasons:
        return InputError(f"No source of scale: the photos were all taken from one spot. {_REMEDY}", option="distance")
    if UNSCALED in reasons and any(photo.cropped for photo in inputs.photos.values()):
        return InputError(
            "No source of scale: the photos were cropped, so a range gives none, and their positions lie too close "
            "together to give one. Use the originals from the card."
        )
    if UNSCALED in reasons and (floating := sum(photo.rtk == "float" for photo in inputs.photos.values())):
        return InputError(
            f"No source of scale: the RTK fix of {floating} of the {len(names)} photos is only float, which is good to "
            "decimetres, and they lie too close together for that. Give --distance METRES, or positions from PPK with "
            "--poses, or fly again once the fix is fixed."
        )
    if UNSCALED in reasons and not any("could not be matched" in reason for reason in reasons):
        return InputError(
            f"No source of scale: the photos were taken too close together for their positions to give one. {_REMEDY}",
            option="distance",
        )
    if UNSCALED in reasons:
        return InputError(
            "No source of scale: the photos match only in small sets (too little overlap, or too plain a surface), "
            f"and no set is wide enough for its positions to give one. {_REMEDY}{aside}",
            option="distance",
        )
    if not any("could not be matched" in reason for reason in reasons):
        folder = inputs.photos[names[0]].path.parent
        return nothing_usable([folder], inputs.skipped | {names[i]: why for i, why in exterior.left_out.items()})
    if np.isfinite(priors.range_m).any():
        return InputError(
            "The photos neither match each other nor carry gimbal angles, so they cannot be placed. "
            f"Use the originals from the card, flown with 70% overlap.{aside}"
        )
    return InputError(
        "No source of scale: no two photos could be matched (too little overlap, or too plain a surface), "
        f"and they carry no laser range. Height above take-off is not height above the structure. {_REMEDY}{aside}",
        option="distance",
    )
