"""Assesses an inspection again after an edit, grading only the cracks that the edit can have touched."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from crackgis.assessment.advice import resolution_notes_by_table
from crackgis.assessment.defects import located, named
from crackgis.assessment.grading import graded, summed_up
from crackgis.assessment.national_elements import with_national_materials
from crackgis.assessment.pattern import NEIGHBOURS_WITHIN_M
from crackgis.assessment.quantities import Damage, Groundwork
from crackgis.assessment.reviewed_changes import following_review
from crackgis.geometry.samples import boxes, near_boxes
from crackgis.records.change import Change
from crackgis.records.crack import Crack
from crackgis.records.defect import Defect
from crackgis.records.inspection import Inspection

_NO_DAMAGE = Damage(np.empty((0, 3)), np.empty(0, int), np.empty(0, int))
_GRADED_PARTS = ("standing", "face_ids", "evidence", "place", "grade")  # of a crack: all that grading sets


@dataclass(frozen=True)
class Assessment:
    """An assessed inspection, with the working that the next assessment can use again."""

    inspection: Inspection
    damage: Mapping[Crack | Defect, Damage]
    advice: Sequence[str]
    groundwork: Groundwork


def reassess(inspection: Inspection, earlier: Assessment | None = None) -> Assessment:
    """Gives what `assess` gives. A record that the edit left alone, and whose grade holds, stays the same object."""
    if earlier is None or earlier.inspection.bridge is not inspection.bridge:
        inspection, earlier = with_national_materials(inspection), None
    known = earlier.damage if earlier else {}
    regraded = _regraded(inspection, known)
    cracks = [regraded[crack][0] if crack in regraded else crack for crack in inspection.cracks]
    damage: dict[Crack | Defect, Damage] = {crack: known[crack] for crack in cracks if crack in known}
    damage |= dict(regraded.values())

    defects = []
    for defect in named(inspection.defects, inspection.carried_defect_ids):
        own = [known[defect]] if defect in known else None
        if own is None:
            (defect,), own = located(replace(inspection, defects=[defect]))
        defects.append(defect)
        damage[defect] = next(iter(own), _NO_DAMAGE)

    inspection = replace(inspection, cracks=cracks, defects=defects)
    inspection = replace(inspection, changes=_followed_changes(inspection, earlier.inspection if earlier else None))
    advice = earlier.advice if earlier else resolution_notes_by_table(inspection)
    groundwork = earlier.groundwork if earlier else {}
    inspection = summed_up(inspection, [_NO_DAMAGE, *damage.values()], advice, groundwork)
    return Assessment(inspection, damage, advice, groundwork)


def _regraded(inspection: Inspection, known: Mapping[Crack | Defect, Damage]) -> dict[Crack, tuple[Crack, Damage]]:
    """Grades the cracks that are new, and those whose spacing a new or a vanished crack can have changed."""
    present = [crack for crack in inspection.cracks if crack.present]
    affected = consulted = np.ones(len(present), bool)
    if known:
        differing = {*present} ^ {each for each in known if isinstance(each, Crack)}
        if not differing:
            return {}
        low, high = boxes([crack.lines for crack in present])
        affected = near_boxes((low, high), boxes([crack.lines for crack in differing]), NEIGHBOURS_WITHIN_M)
        affected |= np.array([crack in differing for crack in present], bool)
        consulted = affected | near_boxes((low, high), (low[affected], high[affected]), NEIGHBOURS_WITHIN_M)
    chosen = [present[i] for i in np.flatnonzero(consulted).tolist()]
    cracks, damage, owner = graded(inspection, chosen)
    bounds, result = np.searchsorted(owner, np.arange(len(chosen) + 1)).tolist(), {}
    for i in np.flatnonzero(affected[consulted]).tolist():
        before, now, rows = chosen[i], cracks[i], slice(bounds[i], bounds[i + 1])
        same = all(getattr(before, name) == getattr(now, name) for name in _GRADED_PARTS)
        result[before] = before if same else now, Damage(damage.points[rows], damage.face[rows], damage.severity[rows])
    return result


def _followed_changes(inspection: Inspection, earlier: Inspection | None) -> Sequence[Change]:
    """Lets those changes follow the review whose own record or whose crack's is another, or whose crack is gone."""
    if earlier is None or not inspection.changes:
        return following_review(inspection)
    old_cracks, old_changes = {*earlier.cracks}, {*earlier.changes}
    settled = {crack.crack_id for crack in inspection.cracks if crack.present and crack in old_cracks}
    doubtful = [each for each in inspection.changes if each not in old_changes or each.new_crack_id not in settled]
    followed = dict(zip(doubtful, following_review(replace(inspection, changes=doubtful)), strict=True))
    return [followed.get(change, change) for change in inspection.changes]
