"""Makes elements of faces, and moves a face from one element to another.

An element is an outline in plan with kinds of face and heights, and not a list of faces, since those are numbered
afresh in each survey. So an element is given a face by taking in the place where the face is.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from crackgis.assessment.bridge import element_at
from crackgis.errors import InputError
from crackgis.records.bridge import Element, Unit
from crackgis.records.face import SurveyedFace
from crackgis.records.inspection import Inspection

_MARGIN_M = 0.03  # round a face, in plan and in height
_SMOOTH_M = 0.02  # of an outline
_THICKEST_M = 2.5  # of a member, between its sides
_PROBES = 400  # points by which a face's element is judged
_HOLDS_WELL = 0.9  # of a face
_SAME_OUTLINE = 0.2  # of its area: an outline that differs by less from that of its faces was made from them


def footprint(face: SurveyedFace) -> shapely.Geometry:
    """Returns the ground that a face covers, which for a wall is a strip along it."""
    ring = shapely.get_coordinates(face.outline.exterior)
    if face.kind == "wall":
        return _solid(shapely.linestrings(ring).buffer(_MARGIN_M, quad_segs=2))
    plan = shapely.make_valid(shapely.Polygon(ring), method="structure", keep_collapsed=False)
    return plan.buffer(_SMOOTH_M / 2, join_style="mitre").simplify(_SMOOTH_M)


def heights_m(faces: Sequence[SurveyedFace]) -> tuple[float, float]:
    """Returns the lowest and the highest point of some faces."""
    rims = shapely.get_coordinates([face.outline for face in faces], include_z=True)
    z_m = np.concatenate([rims, *(face.spread for face in faces)])[:, 2]
    return float(z_m.min()), float(z_m.max())


def round_faces(element: Element, faces: Sequence[SurveyedFace]) -> Element:
    """Returns the element with the outline, the kinds of face and the heights that just hold these faces."""
    outline, kinds = shapely.union_all([footprint(face) for face in faces]), {face.kind for face in faces}
    low_m, high_m = heights_m(faces)
    return replace(
        element,
        outline=outline if element.unit is Unit.AREA else _solid(outline),
        # A slab that names no face counts its edges and its underside with its top.
        faces=() if element.unit is Unit.AREA and kinds > {"deck"} else tuple(sorted(kinds)),
        z_min_m=round(low_m - _MARGIN_M, 2),
        z_max_m=round(high_m + _MARGIN_M, 2),
    )


def holders(inspection: Inspection) -> dict[str, str | None]:
    """Returns, by its ID, the name of the element that holds most of each face, or None if most lies on none."""
    elements = inspection.bridge.elements
    names = [None, *(element.name for element in elements)]
    found: dict[str, str | None] = {}
    for face in inspection.faces:
        counts = np.bincount(element_at(inspection, face.spread[:_PROBES], face.kind) + 1, minlength=len(names))
        on_any = counts[1:].sum() > counts[0]
        found[face.face_id] = names[1 + int(counts[1:].argmax())] if on_any else None
    return found


def with_elements(inspection: Inspection, elements: Sequence[Element]) -> Inspection:
    return replace(inspection, bridge=replace(inspection.bridge, elements=elements))


def assigned(inspection: Inspection, face: SurveyedFace, element: Element) -> Inspection:
    """Returns the inspection with a face in the element of that name, which is made if the bridge has none."""
    held, elements = holders(inspection), list(inspection.bridge.elements)

    def faces_of(name: str) -> list[SurveyedFace]:
        return [each for each in inspection.faces if held[each.face_id] == name]

    if own := [each for each in elements if each.name == element.name]:
        nearest = min(own, key=lambda each: each.outline.distance(footprint(face)))
        elements[elements.index(nearest)] = _taking_in(nearest, face, faces_of(element.name))
    else:
        elements.append(round_faces(element, [face]))

    former = [each for each in elements if each.name == held[face.face_id] != element.name]
    if len(former) == 1 and _made_from(former[0], faces := faces_of(former[0].name)):
        rest = [each for each in faces if each is not face]
        place = elements.index(former[0])
        elements[place : place + 1] = [round_faces(former[0], rest)] if rest else []
    for _ in range(len(elements)):  # a drawn element that still comes first there gives way
        shares = _shares(with_elements(inspection, elements), face)
        rivals = [i for i, each in enumerate(elements) if each.name != element.name and shares[i] > 1 - _HOLDS_WELL]
        if not rivals:
            break
        elements[rivals[0]] = _giving_up(elements[rivals[0]], face, faces_of(elements[rivals[0]].name))

    result = with_elements(inspection, [each for each in elements if each.outline.area > 0])
    now = holders(result)
    if now[face.face_id] != element.name or any(held[name] and not now[name] for name in held):
        raise InputError(
            f"{face.face_id} cannot be told from the faces beside it by its place and its heights. "
            "Assign them together, or draw the elements there and give them heights."
        )
    return result


def _solid(sides: shapely.Geometry) -> shapely.Geometry:
    """Returns the outline of a member with these sides. That of a curved one follows the curve."""
    hull = sides.convex_hull
    closed = sides.buffer(_THICKEST_M / 2).buffer(-_THICKEST_M / 2).union(sides).simplify(_SMOOTH_M / 2)
    filled = shapely.union_all(shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(closed))))
    return filled if hull.area > _THICKEST_M * hull.length / 4 and filled.area < hull.area / 2 else hull


def _shares(inspection: Inspection, face: SurveyedFace) -> list[float]:
    """Returns the share of a face that each element holds."""
    holder = element_at(inspection, face.spread[:_PROBES], face.kind)
    return (np.bincount(holder + 1, minlength=len(inspection.bridge.elements) + 1)[1:] / max(len(holder), 1)).tolist()


def _made_from(element: Element, faces: Sequence[SurveyedFace]) -> bool:
    if not faces or element.z_min_m is None or element.z_max_m is None:
        return False
    differing = element.outline.symmetric_difference(round_faces(element, faces).outline)
    return bool(differing.area < _SAME_OUTLINE * element.outline.area)


def _taking_in(element: Element, face: SurveyedFace, others: Sequence[SurveyedFace]) -> Element:
    if _made_from(element, others):
        return round_faces(element, [*others, face])
    own = round_faces(element, [face])
    return replace(
        element,
        outline=element.outline.union(own.outline),
        faces=element.faces and tuple(sorted({*element.faces, face.kind})),
        z_min_m=None if element.z_min_m is None else min(element.z_min_m, own.z_min_m or 0.0),
        z_max_m=None if element.z_max_m is None else max(element.z_max_m, own.z_max_m or 0.0),
    )


def _giving_up(element: Element, face: SurveyedFace, held: Sequence[SurveyedFace]) -> Element:
    """Returns an element without a face: by its kind or by its heights where those will do, or else cut out in plan."""
    others = [each for each in held if each is not face]
    if others and face.kind not in (kinds := {each.kind for each in others}):
        return replace(element, faces=tuple(sorted(set(element.faces or kinds) - {face.kind})))
    if others:
        (low_m, high_m), (bottom_m, top_m) = heights_m([face]), heights_m(others)
        if (low_m + high_m) / 2 < bottom_m:
            return replace(element, z_min_m=round(bottom_m - _MARGIN_M, 2))
        if (low_m + high_m) / 2 > top_m:
            return replace(element, z_max_m=round(top_m + _MARGIN_M, 2))
    return replace(element, outline=element.outline.difference(footprint(face).buffer(4 * _MARGIN_M)))
