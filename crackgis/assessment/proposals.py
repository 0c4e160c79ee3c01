"""Proposes a bridge's axis and elements from the shapes and the places of its faces, for an engineer to correct."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import combinations, count

import numpy as np
import shapely

from crackgis.assessment.bridge import long_side
from crackgis.assessment.bridge_edits import footprint, heights_m, holders, round_faces
from crackgis.assessment.national_elements import has_condition_states
from crackgis.geometry.arrays import Array, quarter_turn, unit
from crackgis.geometry.groups import connected_labels
from crackgis.records.bridge import Bridge, Element, Unit
from crackgis.records.face import SurveyedFace
from crackgis.records.inspection import Inspection

_NARROWEST_SLAB_M = 1.2  # the top of a pier's cap or of a parapet is narrower
_THICKEST_SLAB_M = 0.5
_KERB_M = 0.05  # what stands higher than this above the deck is not the deck
_DEEPEST_GIRDER_M, _DEEPEST_CAP_M = 3.5, 2.0
_UNDER_SLAB_M = 0.7  # a diaphragm reaches to within this of the roadway, and a cap does not
_LENGTHWISE = np.cos(np.radians(35))
_SLENDER = 1.5  # a column is so many times as high as wide, and a beam as long as deep
_END_SHARE = 0.1  # of the deck's length, within which a wall across it is an abutment
_TOUCHING_M, _LONGEST_GAP_M = 0.3, 2.0
_SMALL_SHARE = 0.35  # a face so much smaller than one that it touches may be its end
_LEVEL = np.cos(np.radians(15))
_BACK_TO_BACK = -0.7  # cosine
_ROW_M = 5.0  # members that start within one such stretch of the axis are numbered across it


class Member(Enum):
    """Each has its name, unit, greatest thickness in metres, and AASHTO numbers when reinforced and prestressed."""

    DECK = "Deck", Unit.AREA, 0.0, "12", "13"
    PARAPET = "Parapet", Unit.LENGTH, 0.8, "331", "331"
    GIRDER = "Girder", Unit.LENGTH, 0.9, "110", "109"
    ARCH = "Arch", Unit.LENGTH, 0.0, "144", "143"
    DIAPHRAGM = "Diaphragm", Unit.LENGTH, 0.8, None, None
    CAP = "Pier cap", Unit.LENGTH, 2.5, "234", "233"
    COLUMN = "Column", Unit.EACH, 2.0, "205", "204"
    PIER_WALL = "Pier wall", Unit.LENGTH, 2.5, "210", "210"
    ABUTMENT = "Abutment", Unit.LENGTH, 0.0, "215", "215"
    WALL = "Wall", Unit.AREA, 0.0, None, None


@dataclass(frozen=True)
class _Piece:
    """A face as a solid's side."""

    face: SurveyedFace
    plan: shapely.Geometry
    middle: Array
    low_m: float
    high_m: float
    direction: Array  # of its longer side in plan
    length_m: float
    width_m: float


def proposed(inspection: Inspection) -> Bridge:
    """Returns the bridge with an axis if it has none, and with elements for the faces that lie on none."""
    bridge, held = inspection.bridge, holders(inspection)
    pieces = [_piece(face) for face in inspection.faces if len(face.spread)]
    slabs = _slabs(pieces)
    axis = bridge.axis or _axis(pieces, slabs)
    free = [piece for piece in pieces if held[piece.face.face_id] is None]
    kinds = _with_diaphragms(free, [_member(piece, slabs, axis) for piece in free])
    groups = _groups(free, _with_trimmings(free, kinds))
    groups.sort(key=lambda group: (list(Member).index(group[0]), *_place(group[1], axis)))

    elements, standard = list(bridge.elements), inspection.standard
    for member, own in groups:
        title, unit_, _, *numbers = member.value
        taken, several = {each.name for each in elements}, sum(kind is member for kind, _ in groups) > 1
        numbered = (f"{title} {n}" for n in count(1))
        name = next(each for each in numbered if each not in taken) if several or title in taken else title
        number = numbers[standard.material == "prestressed"] if has_condition_states(standard) else None
        element = Element(name, own[0].plan, unit=unit_, number=number)
        elements.append(round_faces(element, [piece.face for piece in own]))
    return replace(bridge, axis=axis, elements=elements)


def _piece(face: SurveyedFace) -> _Piece:
    plan = footprint(face)
    direction = long_side(plan)[0][:2]
    length_m, width_m = np.ptp(shapely.get_coordinates(plan) @ np.array([direction, quarter_turn(direction)]).T, axis=0)
    return _Piece(face, plan, face.spread.mean(axis=0), *heights_m([face]), direction, length_m, width_m)


def _slabs(pieces: Sequence[_Piece]) -> list[_Piece]:
    """Returns the faces that show where the deck is: its top, or failing that its underside."""
    for kind in ("deck", "soffit"):
        level = [piece for piece in pieces if piece.face.kind == kind and piece.face.face.radius_m is None]
        wide = [piece for piece in level if piece.width_m >= _NARROWEST_SLAB_M]
        if found := wide or (level[:1] if pieces[0].face.kind == kind else []):
            return [each for each in found if not any(_lies_under(each, other) for other in found)]
    return []


def _lies_under(lower: _Piece, upper: _Piece) -> bool:
    return lower.high_m < upper.low_m - _THICKEST_SLAB_M and lower.plan.distance(upper.plan) < _TOUCHING_M


def _axis(pieces: Sequence[_Piece], slabs: Sequence[_Piece]) -> shapely.LineString:
    """Runs through the middle of the deck, the way that its girders and parapets run, or else its longer way."""
    corners = shapely.get_coordinates([piece.plan for piece in slabs or pieces])
    direction = long_side(shapely.multipoints(corners))[0][:2]
    beams = [
        piece
        for piece in pieces
        if slabs and piece.face.kind == "wall" and piece.face.face.radius_m is None
        if piece.length_m > _SLENDER * (piece.high_m - piece.low_m) and _depths_m(piece, slabs)[0] < _UNDER_SLAB_M
    ]
    if beams:  # what was flown of a deck may be wider than it is long, and skewed
        alike = np.abs([[each.direction @ other.direction for other in beams] for each in beams]) > _LENGTHWISE
        lengths_m = np.array([piece.length_m for piece in beams])
        direction = beams[int((alike * lengths_m).sum(axis=1).round(2).argmax())].direction
    direction = direction * np.copysign(1, direction[np.abs(direction).argmax()])  # eastward or northward
    axes = np.array([direction, quarter_turn(direction)])
    (start_m, right_m), (end_m, left_m) = np.quantile(corners @ axes.T, (0, 1), axis=0)
    return shapely.LineString(np.array([(start_m, (left_m + right_m) / 2), (end_m, (left_m + right_m) / 2)]) @ axes)


def _depths_m(piece: _Piece, slabs: Sequence[_Piece]) -> tuple[float, float]:
    """Returns how far under the nearest part of the deck a face's top and its bottom are."""
    slab = min(slabs, key=lambda each: (each.plan.distance(piece.plan.centroid), -each.face.area_m2))
    rise_m = slab.face.face.over(piece.face.spread)[0] * (1 if slab.face.kind == "deck" else -1)
    return -float(rise_m.max()), -float(rise_m.min())


def _member(piece: _Piece, slabs: Sequence[_Piece], axis: shapely.LineString) -> Member:
    face, height_m = piece.face, piece.high_m - piece.low_m
    if face.face.radius_m is not None and face.kind != "deck":
        return Member.COLUMN if face.kind == "wall" else Member.ARCH
    if not slabs:
        return Member.WALL
    if any(piece is slab for slab in slabs):
        return Member.DECK
    top_m, bottom_m = _depths_m(piece, slabs)
    lengthwise = abs(piece.direction @ _direction_at(axis, piece.plan)) > _LENGTHWISE
    if (top_m + bottom_m) / 2 < -_KERB_M:
        return Member.PARAPET if lengthwise or piece.length_m < _NARROWEST_SLAB_M else Member.DECK  # or its end
    if bottom_m < _THICKEST_SLAB_M:
        return Member.DECK
    if face.kind == "wall" and height_m > _SLENDER * piece.length_m:
        return Member.COLUMN
    if lengthwise:
        return Member.GIRDER if bottom_m < _DEEPEST_GIRDER_M else Member.WALL
    if height_m < _DEEPEST_CAP_M and top_m < _UNDER_SLAB_M:
        return Member.DIAPHRAGM
    share = axis.project(piece.plan.centroid, normalized=True)
    inward = face.face.axes[2, :2] @ _direction_at(axis, piece.plan) * (0.5 - share) > 0
    if height_m >= _DEEPEST_CAP_M and inward and abs(share - 0.5) > 0.5 - _END_SHARE:
        return Member.ABUTMENT
    return Member.CAP if height_m < _DEEPEST_CAP_M else Member.PIER_WALL


def _direction_at(axis: shapely.LineString, plan: shapely.Geometry) -> Array:
    station_m = axis.project(plan.centroid)
    ends = shapely.get_coordinates(axis.interpolate(np.clip([station_m - 1, station_m + 1], 0, axis.length)))
    return unit(ends[1] - ends[0])


def _with_diaphragms(pieces: Sequence[_Piece], kinds: Sequence[Member]) -> list[Member]:
    """Takes for a diaphragm whatever lies across the bridge between its girders, since a cap is under them."""
    girders = [piece for piece, kind in zip(pieces, kinds, strict=True) if kind is Member.GIRDER]

    def is_between(piece: _Piece) -> bool:
        return any(each.low_m + _KERB_M < piece.low_m and _within(piece, each, _TOUCHING_M) for each in girders)

    return [
        Member.DIAPHRAGM if kind is Member.CAP and is_between(piece) else kind
        for piece, kind in zip(pieces, kinds, strict=True)
    ]


def _with_trimmings(pieces: Sequence[_Piece], kinds: Sequence[Member]) -> list[Member]:
    """Gives the ends of members, and the top flanges of girders, to the members that they touch."""

    def is_part(j: int, i: int) -> bool:
        face, is_small = pieces[j].face, pieces[j].face.area_m2 < _SMALL_SHARE * pieces[i].face.area_m2
        if kinds[j] is Member.DECK:
            alongside = abs(pieces[j].direction @ pieces[i].direction) > _LENGTHWISE
            return kinds[i] is Member.GIRDER and alongside and abs(face.face.axes[2, 2]) < _LEVEL
        return kinds[j] is Member.WALL and is_small and kinds[i] is not Member.DECK

    return [
        next((kinds[i] for i, other in enumerate(pieces) if is_part(j, i) and _within(piece, other, _TOUCHING_M)), own)
        for j, (piece, own) in enumerate(zip(pieces, kinds, strict=True))
    ]


def _within(first: _Piece, second: _Piece, gap_m: float) -> bool:
    """Says whether two faces reach each other's heights, and come so near in plan."""
    level_with = max(first.low_m, second.low_m) - min(first.high_m, second.high_m) < _TOUCHING_M
    return level_with and first.plan.distance(second.plan) < gap_m


def _groups(pieces: Sequence[_Piece], kinds: Sequence[Member]) -> list[tuple[Member, list[_Piece]]]:
    """Returns the faces that are sides of one member."""
    links = [
        (i, j)
        for (i, first), (j, second) in combinations(enumerate(pieces), 2)
        if kinds[i] is kinds[j]
        if kinds[i] is Member.DECK
        or _within(first, second, _TOUCHING_M)
        or (kinds[i] in (Member.GIRDER, Member.PARAPET) and _in_line(first, second))
        or (_back_to_back(first, second) and _within(first, second, kinds[i].value[2]))
    ]
    labels = connected_labels(len(pieces), np.array(links, int).reshape(-1, 2))
    members = [np.flatnonzero(labels == label).tolist() for label in np.unique(labels)]
    return [(kinds[own[0]], [pieces[i] for i in own]) for own in members]


def _in_line(first: _Piece, second: _Piece) -> bool:
    """Says whether a face carries on from a larger one, past a stretch that was not mapped."""
    aside_m = abs((second.middle - first.middle)[:2] @ quarter_turn(first.direction))
    return bool(aside_m < first.width_m / 2 + _TOUCHING_M) and _within(first, second, _LONGEST_GAP_M)


def _back_to_back(first: _Piece, second: _Piece) -> bool:
    normal, other = first.face.face.axes[2], second.face.face.axes[2]
    return bool(normal @ other < _BACK_TO_BACK and (second.middle - first.middle) @ normal < 0)


def _place(pieces: Sequence[_Piece], axis: shapely.LineString) -> tuple[float, float]:
    """Returns the order in which members are numbered: span by span along the axis, and then from the left."""
    plan = shapely.union_all([piece.plan for piece in pieces])
    start_m = min(axis.project(shapely.points(shapely.get_coordinates(plan))))
    away = np.subtract(plan.centroid.coords[0], axis.interpolate(axis.project(plan.centroid)).coords[0])
    return start_m // _ROW_M, -float(away @ quarter_turn(_direction_at(axis, plan)))
