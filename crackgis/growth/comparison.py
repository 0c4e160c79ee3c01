"""Names what became of a crack between two surveys, and measures by how much it has grown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
from scipy.spatial import KDTree

from crackgis.assessment.sizes import local_widths_mm
from crackgis.geometry.arrays import Array
from crackgis.geometry.samples import Samples, cut, sample
from crackgis.growth.darkness import compare_darkness
from crackgis.growth.identity import pixel_m
from crackgis.growth.linking import STEP_M, Side
from crackgis.growth.opening import Opening, Openings, openings
from crackgis.growth.patches import Pictures, finest_pixel_m
from crackgis.growth.registration import Registration
from crackgis.measurement.fusion import STRETCH_M
from crackgis.records.change import Change, ChangeKind, Difference, Measures
from crackgis.records.crack import Crack, Lines, Origin, Standing
from crackgis.records.face import finest_visible_mm
from crackgis.records.inspection import Inspection

Z95 = 1.96
_TIP_SIGMA_PX = 18.0  # how surely a model finds where a crack ends
_LENGTH_SIGMA = 0.025
_WORTH_A_LOOK = 0.6  # of the level of detection: a crack with less than this alone lies wholly on its old self
_OBSERVED = 0.6  # of a crack's length
_FINE_STEP_M = 0.004
_PLAIN_SIGMAS = 4.0  # a line is plain in a picture when it is so much darker than the noise
_ABSENT = 0.4  # and absent from the other picture when that has under this share of its darkness
_LEAST_OPENING = 0.15  # of a crack's darkness: light alone changes it by less
_FINEST_PICTURED_PX = 0.2  # a finer crack does not show in a face's picture
_DAYS_A_YEAR = 365.25


@dataclass(frozen=True)
class Comparison:
    """Two surveys with their cracks in groups. All geometry is in the later survey's frame."""

    old: Inspection
    new: Inspection
    registration: Registration
    before: Side
    after: Side
    old_pictures: Pictures
    new_pictures: Pictures
    length_levels_m: Array  # of detection, for each group
    alone_m: tuple[Array, Array]  # the length of each group that only the earlier survey has, and only the later
    lengths_m: tuple[Array, Array]
    openings: Openings


@dataclass(frozen=True)
class _OneSided:
    """What one survey alone has of a crack."""

    absent_m: float = 0.0  # where the other could have seen it, and did not
    absent_lines: Lines = ()
    untold_m: float = 0.0  # where the other could have seen it, but its picture cannot tell


def comparison(old: Inspection, new: Inspection, registration: Registration, before: Side, after: Side) -> Comparison:
    """Works out at once, for all the groups, whatever needs no picture."""
    lengths_m, alone_m = [], []
    for side in (before, after):
        lengths_m.append(np.bincount(side.group, side.lengths_m, side.count))
        alone_m.append(np.bincount(side.group, side.samples.total_m(len(side.cracks), ~side.shared), side.count))
    tip_sigma_m = _TIP_SIGMA_PX * pixel_m(before.cracks, after.cracks)
    return Comparison(
        old=old,
        new=new,
        registration=registration,
        before=before,
        after=after,
        old_pictures=Pictures(old.faces, registration.backward),
        new_pictures=Pictures(new.faces, lambda points: points),
        length_levels_m=Z95 * np.hypot(*(np.hypot(tip_sigma_m, _LENGTH_SIGMA * each) for each in lengths_m)),
        alone_m=(alone_m[0], alone_m[1]),
        lengths_m=(lengths_m[0], lengths_m[1]),
        openings=openings(before, after, registration.scale),
    )


def change_of(surveys: Comparison, group: int) -> Change:
    """Returns what became of one group of cracks. The caller gives it its IDs."""
    olds, news = _judged(surveys.before.of(group)), _judged(surveys.after.of(group))
    main, old_date = (news or olds)[0], (olds and olds[0].evidence.survey_date) or surveys.old.date
    seen = [crack for crack in news if not _carried(crack, surveys.new)]
    change = Change(
        crack_id="",
        kind=ChangeKind.NOT_OBSERVED,
        lines=tuple(line for crack in news or olds for line in crack.lines),
        old=_measures(olds, old_date),
        new=_measures(seen, surveys.new.date),
        face=main.place.face,
        element=main.place.element,
    )
    if not olds:
        return replace(
            change, kind=ChangeKind.NEW if _plainly_one_sided(surveys, group, True) else ChangeKind.FIRST_SEEN
        )
    if not news:
        gone = olds[0].standing is Standing.NOT_FOUND or _plainly_one_sided(surveys, group, False)
        return replace(change, kind=ChangeKind.NOT_FOUND if gone else ChangeKind.NOT_OBSERVED)
    if not seen or not (olds[0].dormant or _registered(surveys, main, True)):
        return change
    years = (surveys.new.date - old_date).days / _DAYS_A_YEAR if surveys.new.date and old_date else 0.0
    (length, stretch), width = _length_difference(surveys, group), _width_difference(surveys, group)
    unchanged = ChangeKind.NOT_OBSERVED if length is None or width is None else ChangeKind.STABLE
    length, width = length or Difference(), width or Difference()
    return replace(
        change,
        kind=ChangeKind.GROWN if length.detected or width.detected else unchanged,
        length=_with_rate(length, years, 4),
        width=_with_rate(width, years, 3),
        new_stretch=stretch,
    )


def _carried(crack: Crack, inspection: Inspection) -> bool:
    """Says whether a crack was drawn in an earlier survey, and has only been carried over into this one."""
    seen_on = crack.evidence.survey_date
    return crack.origin is Origin.MANUAL and seen_on is not None and seen_on != inspection.date


def _judged(cracks: list[Crack]) -> list[Crack]:
    """Leaves out the cracks that a reviewer has dismissed, unless that is all of them."""
    return [crack for crack in cracks if not crack.dismissed] or cracks


def _measures(cracks: Sequence[Crack], when: date | None) -> Measures:
    """Returns the measures of one crack, or of several taken as one."""
    sizes = [crack.size for crack in cracks]
    if len(sizes) == 1:
        size, severity = sizes[0], cracks[0].grade.severity
        return Measures(when, size.length_m, size.width_mean_mm, size.width_max_mm, size.width_sigma_mm, severity)
    means_mm = [(size.width_mean_mm, size.length_m or 1e-6) for size in sizes if size.width_mean_mm is not None]
    return Measures(
        date=when,
        length_m=round(sum(size.length_m or 0 for size in sizes), 4) or None,
        width_mean_mm=round(float(np.average(np.array(means_mm)[:, 0], weights=np.array(means_mm)[:, 1])), 3)
        if means_mm
        else None,
        width_max_mm=max(filter(None, (size.width_max_mm for size in sizes)), default=None),
        width_sigma_mm=max(filter(None, (size.width_sigma_mm for size in sizes)), default=None),
        severity=max((each for crack in cracks if (each := crack.grade.severity) is not None), default=None),
    )


def _with_rate(difference: Difference, years: float, digits: int) -> Difference:
    if difference.amount is None or difference.level is None:
        return difference
    rate = round(difference.amount / years, digits) if difference.detected and years > 0 else None
    return Difference(round(difference.amount, digits), round(difference.level, digits), rate)


def _registered(surveys: Comparison, crack: Crack, is_new: bool) -> bool:
    return not (surveys.registration.new_faces if is_new else surveys.registration.old_faces).isdisjoint(
        crack.face_ids[:1]
    )


def _plainly_one_sided(surveys: Comparison, group: int, is_new: bool) -> bool:
    """Says whether the pictures show that a crack which only one survey has is absent from the other."""
    main = (surveys.after if is_new else surveys.before).of(group)[0]
    # No model found a drawn crack in its own survey either, and a dormant one has no picture in the last.
    if main.origin is Origin.MANUAL or main.dormant or not _registered(surveys, main, is_new):
        return False
    return _absent(surveys, group, is_new, whole=True).absent_m >= _OBSERVED * surveys.lengths_m[is_new][group] > 0


def _length_difference(surveys: Comparison, group: int) -> tuple[Difference | None, Lines]:
    """Returns the change of length over what both surveys could see, and the new stretch if it is longer.

    The change is None if the crack reads longer, and the earlier pictures cannot say whether it is.
    """
    level_m, (lost_alone_m, gained_alone_m) = float(surveys.length_levels_m[group]), (a[group] for a in surveys.alone_m)
    # The registration has measured how the two surveys' scales differ, so that is no change.
    amount_m = float(surveys.lengths_m[1][group] - surveys.registration.scale * surveys.lengths_m[0][group])
    if max(lost_alone_m, gained_alone_m) <= _WORTH_A_LOOK * level_m:
        # A line that is only more ragged, or has a spur or two, is longer without reaching anywhere new.
        return Difference(amount_m if amount_m <= level_m else float(gained_alone_m - lost_alone_m), level_m), ()
    gained, lost = (_absent(surveys, group, is_new, whole=False) for is_new in (True, False))
    gained_m, lost_m = gained.absent_m, lost.absent_m
    if gained_alone_m - gained_m > 2 * STEP_M or lost_alone_m - lost_m > 2 * STEP_M:  # some could not be judged
        amount_m = gained_m - lost_m
    if amount_m > level_m and gained_m > level_m / 2:
        return Difference(amount_m, level_m), gained.absent_lines
    if gained_m + gained.untold_m - lost_m > level_m:
        return None, ()
    return Difference(min(amount_m, gained_m), level_m), ()


def _absent(surveys: Comparison, group: int, is_new: bool, whole: bool) -> _OneSided:
    """Looks in the other survey for what one alone has."""
    side, other = (surveys.after, surveys.old_pictures) if is_new else (surveys.before, surveys.new_pictures)
    rows, cracks = side.rows(group), side.of(group)
    if not (lacking := ~side.shared[rows]).any():
        return _OneSided()
    coarse = sample([crack.lines for crack in cracks], STEP_M)
    widths_mm = local_widths_mm(cracks, coarse.points, coarse.crack)
    widths_mm = np.where(
        np.isnan(widths_mm), np.array([c.size.width_mean_mm for c in cracks], float)[coarse.crack], widths_mm
    )
    if whole:  # a model that sees part of a crack follows it
        widths_mm[:] = widths_mm.mean()
    visible_mm = finest_visible_mm(other.faces, other.to_own(coarse.points))
    # A piece too short for the other survey's pixels would have been dropped, unless it hangs on a known crack.
    shortest_px = (surveys.old if is_new else surveys.new).provenance.shortest_px
    long_enough = not whole or surveys.lengths_m[is_new][group] >= shortest_px * _pixel_size_m(other, coarse.points)
    lacking &= (visible_mm <= widths_mm) & long_enough
    if not lacking.any():
        return _OneSided()

    lines = tuple(line for crack in cracks for line in crack.lines)
    fine = sample([lines], _FINE_STEP_M)
    nearest = KDTree(coarse.points).query(fine.points)[1]
    untold = np.zeros_like(lacking)
    piece = np.zeros(len(coarse), int) if whole else coarse.runs(lacking)
    for number in np.unique(piece[lacking]):
        part = lacking & (piece == number)
        width_mm = float(widths_mm[part].mean())
        absent = _absent_from_picture(surveys, fine[part[nearest]], width_mm, is_new) if part.sum() > 1 else None
        lacking[part], untold[part] = bool(absent), absent is None
    absent_m, untold_m = (float(coarse.length_m[flags].sum()) for flags in (lacking, untold))
    return _OneSided(absent_m, cut(lines, fine, lacking[nearest]).get(1, ()), untold_m)


def _pixel_size_m(pictures: Pictures, points: Array) -> float:
    """Returns the usual pixel size of the face under the points, or infinity if none was searched there."""
    found = pictures.face_at(points)
    if found is None or not len(searched := found[0].searched):
        return np.inf
    return float(np.average(searched[:, 1], weights=searched[:, 0] + 1e-12)) / 1000


def _absent_from_picture(surveys: Comparison, stretch: Samples, width_mm: float, is_new: bool) -> bool | None:
    """A crack that one model missed is still in that survey's picture. Returns None where the pictures cannot tell."""
    darkness = compare_darkness(surveys.old_pictures, surveys.new_pictures, stretch, width_mm, not is_new)
    if darkness is None:
        return None
    here_mm, there_mm = (darkness.new_mm, darkness.most_old_mm) if is_new else (darkness.least_old_mm, darkness.new_mm)
    return there_mm < _ABSENT * here_mm if here_mm > _PLAIN_SIGMAS * darkness.noise_mm else None


def _width_difference(surveys: Comparison, group: int) -> Difference | None:
    """Returns the change of mean width along what both surveys have, or else that of a stretch which has opened.

    The surveys' own widths say where to look. Their pictures, matched in tone and blur, must then agree. Returns None
    if the whole crack reads wider, and the pictures cannot say whether it is.
    """
    whole, local = surveys.openings.whole(group), surveys.openings.local(group)
    if whole is None:
        return Difference()
    result = _as_pictured(surveys, group, whole) if whole.difference.detected else whole.difference
    if local and local.difference.detected and not (result and result.detected):
        stretch = _as_pictured(surveys, group, local)
        return stretch if stretch and stretch.detected else result
    return result


def _as_pictured(surveys: Comparison, group: int, opening: Opening) -> Difference | None:
    """Returns an opening if the pictures confirm it, their own smaller change if they do not, or else None."""
    amount_mm, level_mm = opening.difference.amount or 0.0, opening.difference.level or 0.0
    fine, new_mm = sample([crack.lines for crack in surveys.after.of(group)], _FINE_STEP_M), opening.old_mm + amount_mm
    stretch = fine[KDTree(opening.points).query(fine.points)[0] < STRETCH_M]
    faces = [each.face_at(stretch.points) for each in (surveys.old_pictures, surveys.new_pictures)]
    pixel_mm = 1000 * max(finest_pixel_m(found[0]) if found else np.inf for found in faces)
    if surveys.before.of(group)[0].dormant or new_mm < _FINEST_PICTURED_PX * pixel_mm:  # there is no picture to ask
        return opening.difference if opening.beyond_doubt else None
    darkness = compare_darkness(surveys.old_pictures, surveys.new_pictures, stretch, new_mm)
    if darkness is None or darkness.new_mm < _PLAIN_SIGMAS * darkness.noise_mm:
        return None
    if darkness.new_mm - darkness.most_old_mm > max(_LEAST_OPENING * darkness.new_mm, Z95 * darkness.noise_mm):
        return opening.difference
    old_share = (darkness.least_old_mm + darkness.most_old_mm) / 2 / darkness.new_mm
    return Difference(min(new_mm * (1 - old_share), level_mm), level_mm)
