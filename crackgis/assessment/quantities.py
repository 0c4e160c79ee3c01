"""Works out how much of each element is in each condition state."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from crackgis.assessment.bridge import element_at, long_side
from crackgis.assessment.standard import SEVERITIES
from crackgis.geometry.arrays import Array, norm, quarter_turn, unit
from crackgis.geometry.face import UP
from crackgis.records.bridge import Element, Unit
from crackgis.records.face import SurveyedFace
from crackgis.records.inspection import Condition, Inspection, Quantity

UNIT_M = 0.3048  # a foot: each square or running foot counts once, in its worst state
NOT_GRADED = SEVERITIES.stop  # in place of a severity: cracked, but with no table or no width
_SOUND, _UNKNOWN, _UNCRACKED = -1, -2, -3
_CONDITIONS = {_SOUND: Condition.SOUND, _UNKNOWN: Condition.NOT_ASSESSABLE, NOT_GRADED: Condition.NOT_GRADED}
_SPOTS_A_FOOT = 5
_FEWEST_SPOTS, _MOST_PLAN_SPOTS = 400, 400_000
_MOSTLY = 0.9
_STRAIGHT_SHARE = 0.8  # of its convex hull, that a straight member fills
_LEVEL_SHARE = 0.1  # an element of any face is a slab if its top and underside are this much of what was seen
_THINNEST_SLAB_M = 1.0  # in plan; anything thinner is a wall
_BEARINGS = 72  # from which a pier must have been seen
# A flat side stands for the bearings on either hand, since an outline may be drawn round or square.
_FLAT_SIDE_DEG, _ROUND_SIDE_DEG = 47, 10

Amounts = dict[int, float]  # by severity, or by one of `_CONDITIONS`
Groundwork = dict[Hashable, Any]


@dataclass(frozen=True)
class Damage:
    """Points along cracks or over defects, each with the index of its face and the severity there."""

    points: Array
    face: Array
    severity: Array


@dataclass(frozen=True)
class _Part:
    """What one face shows of one element."""

    face: SurveyedFace
    points: Array  # world, evenly spread
    area_m2: float  # of each point
    visible: Array  # whether a crack at the first limit could have been seen at each
    worst: Array  # the worst severity in the square foot of each, or `_UNCRACKED`
    crack_points: Array
    crack_severities: Array

    @property
    def states(self) -> Array:
        return np.where(self.worst >= 0, self.worst, np.where(self.visible, _SOUND, _UNKNOWN))


def quantities(inspection: Inspection, damages: Sequence[Damage], groundwork: Groundwork) -> list[Quantity]:
    """Returns a row for each element and state. Without elements, each face is one.

    `groundwork` keeps what no damage changes, for the next call with the same faces, bridge and standard.
    """
    damage = Damage(*(np.concatenate([vars(each)[name] for each in damages]) for name in vars(damages[0])))
    drawn = inspection.bridge.elements
    elements = drawn or [Element(face.face_id, face.outline) for face in inspection.faces]
    parts: dict[int, list[_Part]] = defaultdict(list)
    for n, face in enumerate(inspection.faces):
        crack_points, severities = damage.points[damage.face == n], damage.severity[damage.face == n]
        if face not in groundwork:
            points, *rest = _spots(face)
            groundwork[face] = points, *rest, _holders(inspection, n, points)
        points, min_width_mm, feet, holder = groundwork[face]
        cracks_m = face.face.to_face(crack_points)[:, :2] - face.visibility[0].corner_uv
        worst, crack_holder = _worst_in_foot(feet, cracks_m, severities), _holders(inspection, n, crack_points)
        for i in np.flatnonzero(np.bincount(np.append(holder, crack_holder) + 1)[1:]).tolist():
            own, cracked = holder == i, crack_holder == i
            visible = min_width_mm[own] <= _first_limit_mm(inspection, elements[i])
            area_m2 = face.area_m2 / max(len(points), 1)
            parts[i].append(
                _Part(
                    face,
                    points.compress(own, 0),
                    area_m2,
                    visible,
                    worst[own],
                    crack_points[cracked],
                    severities[cracked],
                )
            )

    totals: dict[str, Counter[int]] = defaultdict(Counter)
    for i, element in enumerate(elements):  # one may be drawn in several parts
        totals[element.name].update(
            _amounts(inspection, i, parts[i], groundwork) if drawn else _surface_areas(parts[i])
        )
    lengths_m: dict[str | None, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for crack in inspection.counted:
        severity = NOT_GRADED if crack.grade.severity is None else crack.grade.severity
        lengths_m[crack.place.element if drawn else crack.face_ids[0]][severity].append(crack.size.length_m or 0)
    first_part = {element.name: element for element in reversed(elements)}
    return [row for name in totals for row in _rows(inspection, first_part[name], totals[name], lengths_m[name])]


def _first_limit_mm(inspection: Inspection, element: Element) -> float:
    table = inspection.standard.tables.get(element.material or inspection.standard.material)
    return table.first_threshold_mm if table else 0.0


def _holders(inspection: Inspection, n: int, points: Array) -> Array:
    """Returns the element of each point on one face, or without elements that face's own index."""
    if not inspection.bridge.elements:
        return np.full(len(points), n)
    return element_at(inspection, points, inspection.faces[n].kind)


def _spots(face: SurveyedFace) -> tuple[Array, Array, Array]:
    """Returns points all over the face, the finest crack visible at each, and its square foot."""
    cells, min_width_mm = face.visibility
    stride = max(1, int(UNIT_M / _SPOTS_A_FOOT / cells.size_m))
    seen = np.zeros(cells.shape, bool)
    seen[stride // 2 :: stride, stride // 2 :: stride] = True
    seen &= ~np.isnan(min_width_mm)
    if seen.sum() < _FEWEST_SPOTS:  # a narrow face may slip between them
        seen = ~np.isnan(min_width_mm)
    uv = cells.centres_uv(seen)
    return face.face.to_world(uv), min_width_mm[seen], _feet(uv - cells.corner_uv)


def _feet(spots_m: Array) -> Array:
    """Returns the column and the row, as two arrays, of the square foot of each point in a plane."""
    return np.ascontiguousarray(np.floor(spots_m / UNIT_M).astype(int).T)


def _worst_in_foot(feet: Array, cracks_m: Array, severities: Array) -> Array:
    """Returns the worst severity in each of some square feet, none of which is behind the plane's origin."""
    worst, cracked = np.full(feet.max(axis=1, initial=0) + 1, _UNCRACKED), _feet(cracks_m)
    inside = ((cracked >= 0) & (worst.shape > cracked.T).T).all(axis=0)
    np.maximum.at(worst, tuple(cracked[:, inside]), severities[inside])
    return worst[tuple(feet)]


def _amounts(inspection: Inspection, index: int, parts: Sequence[_Part], groundwork: Groundwork) -> Amounts:
    element = inspection.bridge.elements[index]
    if element.unit is Unit.EACH:
        visible = np.concatenate([np.empty(0, bool), *(part.visible for part in parts)])
        state = _state(_crack_columns(parts)[1], visible)
        return {_UNKNOWN if state == _SOUND and not _seen_all_round(element, parts) else state: 1}
    if element.unit is Unit.LENGTH:
        return _running_lengths(element, parts)
    walls = [part for part in parts if part.face.kind == "wall"]
    if _is_slab(element, parts):
        apart = walls if "wall" in element.faces else []  # otherwise they are its edges, and have no area in plan
        level = [part for part in parts if not any(part is wall for wall in apart)]
        amounts = Counter(_plan_areas(inspection, index, level, groundwork))
        amounts.update(_surface_areas(apart))
        return dict(amounts)
    areas_m2 = _surface_areas(parts)
    if element.faces != ("wall",):  # what was not photographed at all
        areas_m2[_UNKNOWN] = areas_m2.get(_UNKNOWN, 0) + max(element.outline.area - sum(areas_m2.values()), 0)
    return areas_m2


def _is_slab(element: Element, parts: Sequence[_Part]) -> bool:
    """Says whether an element is measured in plan, so that its top and its underside are one area."""
    level = [part for part in parts if part.face.kind != "wall"]
    if any(part.face.face.radius_m is not None for part in level):  # an arch has more surface than plan
        return False
    if element.faces:
        return element.faces != ("wall",)
    level_m2, all_m2 = (sum(part.area_m2 * len(part.points) for part in each) for each in (level, parts))
    thin = 2 * element.outline.area / element.outline.length < _THINNEST_SLAB_M
    return level_m2 >= (1 - _LEVEL_SHARE if thin else _LEVEL_SHARE) * all_m2


def _surface_areas(parts: Sequence[_Part]) -> Amounts:
    areas_m2: Amounts = defaultdict(float)
    for part in parts:
        for state, count in zip(*np.unique(part.states, return_counts=True), strict=True):
            areas_m2[int(state)] += float(count * part.area_m2)
    return areas_m2


def _plan_areas(inspection: Inspection, index: int, parts: Sequence[_Part], groundwork: Groundwork) -> Amounts:
    """A square foot takes the worst state of either side, and is sound only if each side that it names was seen.

    A slab that names no face must have been seen from above.
    """
    element, faces = inspection.bridge.elements[index], tuple(part.face for part in parts)
    if (index, faces) not in groundwork:
        groundwork[index, faces] = _plan_spots(inspection, index, faces)
    axes, low_m, size_m, feet, seen = groundwork[index, faces]
    crack_points, severities = _crack_columns(parts)
    worst = _worst_in_foot(feet, (crack_points[:, :2] @ axes.T - low_m).clip(0, size_m - 1e-6), severities)
    states = np.where(worst >= 0, worst, np.where(seen, _SOUND, _UNKNOWN))
    found, times = np.unique(states if len(states) else [_UNKNOWN], return_counts=True)
    return dict(zip(found.tolist(), (element.outline.area * times / times.sum()).tolist(), strict=True))


def _plan_spots(inspection: Inspection, index: int, faces: Sequence[SurveyedFace]) -> tuple[Array, ...]:
    """Returns a slab's axes, corner and size, and of points all over it the square foot and whether it was seen."""
    element = inspection.bridge.elements[index]
    along = long_side(element.outline)[0][:2]
    axes = np.array([along, quarter_turn(along)])
    corners_m = shapely.get_coordinates(element.outline) @ axes.T
    low_m, size_m = corners_m.min(axis=0), np.ptp(corners_m, axis=0)
    per_foot = np.clip(UNIT_M * np.sqrt(_MOST_PLAN_SPOTS / size_m.prod()) // 1, 1, 4 * _SPOTS_A_FOOT)
    counts = np.maximum(np.rint(size_m / UNIT_M * per_foot), 1).astype(int)
    spots_m = (np.indices(counts.tolist()).reshape(2, -1).T + 0.5) * size_m / counts
    plan = (low_m + spots_m) @ axes
    inside = shapely.contains_xy(element.outline, *plan.T)
    spots_m, plan = spots_m[inside], plan[inside]

    sides = {kind: np.zeros(len(plan), bool) for kind in set(element.faces) - {"wall"} or {"deck"}}
    for face in (face for face in faces if face.kind in sides):
        low, high = np.reshape(face.outline.bounds, (2, 2))
        rows = np.flatnonzero(((plan >= low) & (plan <= high)).all(axis=1))
        uv = face.face.intersect(np.pad(plan[rows], ((0, 0), (0, 1))), -UP if face.kind == "deck" else UP)
        visible = face.min_width_mm(uv) <= _first_limit_mm(inspection, element)
        own = element_at(inspection, face.face.to_world(uv[visible]), face.kind) == index
        sides[face.kind][rows[visible][own]] = True
    return axes, low_m, size_m, _feet(spots_m), np.all(list(sides.values()), axis=0)


def _running_lengths(element: Element, parts: Sequence[_Part]) -> Amounts:
    direction = long_side(element.outline)[0]
    start_m, end_m, length_m = _centre_line(element.outline, direction[:2])
    edges_m = np.append(np.arange(0, length_m, UNIT_M), length_m)

    def foot(points: Array) -> Array:
        return np.clip((points @ direction - start_m) * length_m / (end_m - start_m) // UNIT_M, 0, len(edges_m) - 2)

    crack_points, severities = _crack_columns(parts)
    crack_foot, spot_foot = foot(crack_points), foot(np.concatenate([np.empty((0, 3)), *(p.points for p in parts)]))
    visible = np.concatenate([np.empty(0, bool), *(part.visible for part in parts)])
    lengths_m: Amounts = defaultdict(float)
    for i, foot_m in enumerate(np.diff(edges_m).tolist()):
        lengths_m[_state(severities[crack_foot == i], visible[spot_foot == i])] += foot_m
    return lengths_m


def _centre_line(outline: shapely.Geometry, along: Array) -> tuple[float, float, float]:
    """Returns where a member's centre line starts and ends in a direction, and its length.

    That is shorter than the outline where the ends are skewed, and longer where the member curves.
    """
    laid = shapely.transform(outline, lambda xy: xy @ np.array([along, quarter_turn(along)]).T)
    start_m, low_m, end_m, high_m = laid.bounds
    if laid.geom_type == "Polygon" and laid.area < _STRAIGHT_SHARE * laid.convex_hull.area:
        quarter_m = laid.length / 4  # the length is that of the rectangle with the same area and perimeter
        return start_m, end_m, max(quarter_m + max(quarter_m**2 - laid.area, 0) ** 0.5, end_m - start_m)
    middle = shapely.LineString([(x, (low_m + high_m) / 2) for x in (start_m, end_m)])
    start_m, _, end_m, _ = shapely.intersection(laid.convex_hull, middle).bounds
    return start_m, end_m, end_m - start_m


def _crack_columns(parts: Sequence[_Part]) -> tuple[Array, Array]:
    points = np.concatenate([np.empty((0, 3)), *(part.crack_points for part in parts)])
    return points, np.concatenate([np.empty(0, int), *(part.crack_severities for part in parts)])


def _state(severities: Array, visible: Array) -> int:
    """Returns the state of one unit from the cracks in it, and from which of its spots were seen well enough."""
    if len(severities):
        return int(severities.max())
    return _SOUND if len(visible) and visible.mean() >= _MOSTLY else _UNKNOWN


def _seen_all_round(element: Element, parts: Sequence[_Part]) -> bool:
    """Says whether the sides that were seen well face every way that the element's outline does."""
    if element.faces and "wall" not in element.faces:
        return True
    ring = element.outline.convex_hull.exterior
    edge = shapely.get_coordinates(ring.interpolate(np.linspace(0, 1, _BEARINGS + 1), normalized=True))
    outward = unit(quarter_turn(np.diff(edge, axis=0))) * (-1 if ring.is_ccw else 1)
    seen = np.zeros(_BEARINGS, bool)
    for part in (part for part in parts if part.face.kind == "wall"):
        normals = part.face.face.over(part.points[part.visible])[1][:, :2]
        reach_deg = _FLAT_SIDE_DEG if part.face.face.radius_m is None else _ROUND_SIDE_DEG
        seen |= (outward @ normals.T >= np.cos(np.radians(reach_deg)) * norm(normals)).any(axis=1)
    return bool(seen.mean() >= _MOSTLY)


def _rows(
    inspection: Inspection, element: Element, amounts: Counter[int], lengths_m: dict[int, list[float]]
) -> Iterator[Quantity]:
    material = element.material or inspection.standard.material
    table = inspection.standard.tables.get(material, inspection.standard.table)
    names: dict[int, str] = {**_CONDITIONS, **table.labels}
    judged = {each.element: each.severity for each in inspection.judgements if each.scale == inspection.standard.scale}
    for state in sorted({*amounts, *lengths_m}, key=lambda state: (state == _UNKNOWN, state)):
        own_m = lengths_m.get(state, [])
        if amounts[state] or own_m:
            yield Quantity(
                element=element.name,
                material=material,
                state=str(names.get(state, f"severity {state}")),
                severity=None if state in _CONDITIONS else state,
                quantity=round(amounts[state], 3),
                unit=element.unit,
                cracks=len(own_m),
                crack_length_m=round(sum(own_m), 3),
                judged_severity=judged.get(element.name) if state == _UNKNOWN else None,
            )
