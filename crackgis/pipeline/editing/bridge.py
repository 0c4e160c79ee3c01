"""The requests that draw, propose and describe the bridge's axis and elements."""

import uuid
from dataclasses import replace

import shapely

from crackgis.assessment.bridge import share_on_elements
from crackgis.assessment.bridge_edits import assigned, with_elements
from crackgis.assessment.draping import drawn_on
from crackgis.assessment.national_elements import as_numbered
from crackgis.assessment.proposals import proposed
from crackgis.errors import InputError
from crackgis.geometry.arrays import Array
from crackgis.inputs.bridge_file import MATERIALS, plain_name, unit_by_name
from crackgis.pipeline.editing.editor import Edited
from crackgis.pipeline.editing.request import Request
from crackgis.records.bridge import FACE_KINDS, Element, Unit
from crackgis.records.inspection import Inspection
from crackgis.text import counted

_FARTHEST_M = 20_000.0  # from the survey, of anything that is drawn for it


def propose(inspection: Inspection, request: Request) -> Edited:
    before, bridge = inspection.bridge, proposed(inspection)
    added = len(bridge.elements) - len(before.elements)
    parts = ["an axis"] * (before.axis is None) + [counted(added, "element")] * bool(added)
    if not parts:
        raise InputError("Every face has an element, and the axis is drawn. There is nothing left to propose.")
    return _edited(replace(inspection, bridge=bridge), f"Proposed {' and '.join(parts)}")


def draw_axis(inspection: Inspection, request: Request) -> Edited:
    axis = shapely.LineString(_in_plan(inspection, request, 2))
    return _edited(replace(inspection, bridge=replace(inspection.bridge, axis=axis)), "Drew the axis")


def set_station(inspection: Inspection, request: Request) -> Edited:
    if inspection.bridge.axis is None:
        raise InputError("Draw the axis first, or have one proposed.")
    bridge = replace(inspection.bridge, start_station_m=request.number("start_station_m") or 0.0)
    return _edited(replace(inspection, bridge=bridge), f"Started the axis at {bridge.start_station_m:g} m")


def draw_element(inspection: Inspection, request: Request) -> Edited:
    """Draws an element in plan. One that has the name already takes the new outline in place of its own."""
    outline, name = shapely.Polygon(_in_plan(inspection, request, 3)), plain_name(request.needed("element"))
    if not outline.is_valid:
        raise InputError("The outline crosses itself, or has no area. Click round the element in one direction.")
    elements = [each for each in inspection.bridge.elements if each.name != name]
    element = _described(replace(_element(inspection, name), outline=outline), inspection, request)
    place = next((i for i, each in enumerate(inspection.bridge.elements) if each.name == name), len(elements))
    elements.insert(place, element)
    return _edited(with_elements(inspection, elements), f"Drew {name}", name)


def assign_face(inspection: Inspection, request: Request) -> Edited:
    """Puts a face in an element, which is made of that face if the bridge has none of the name."""
    faces, name = {face.face_id: face for face in inspection.faces}, plain_name(request.needed("element"))
    face = (
        faces[request.choice("face", faces)]
        if request.text("face")
        else drawn_on(inspection, None, request.points(1))[0]
    )
    element = _described(_element(inspection, name), inspection, request)
    return _edited(assigned(inspection, face, element), f"Put {face.face_id} in {name}", name)


def describe_element(inspection: Inspection, request: Request) -> Edited:
    """Sets whichever of an element's name, number, material, unit, section, faces and heights are given."""
    elements = inspection.bridge.elements
    old = request.choice("element", [each.name for each in elements])
    new = plain_name(request.needed("name")) if "name" in request else old
    if new != old and any(each.name == new for each in elements):
        raise InputError(f"There is an element called {new} already. Assign the faces to it, or choose another name.")
    elements = [
        _described(replace(each, name=new), inspection, request) if each.name == old else each for each in elements
    ]
    # What the inspector said of it, and what it measured last time, go by its name.
    judgements = [replace(each, element=new) if each.element == old else each for each in inspection.judgements]
    earlier = [replace(each, element=new) if each.element == old else each for each in inspection.previous_quantities]
    renamed = replace(inspection, judgements=judgements, previous_quantities=earlier)
    return _edited(with_elements(renamed, elements), f"Changed {new}", new)


def delete_element(inspection: Inspection, request: Request) -> Edited:
    elements = inspection.bridge.elements
    name = request.choice("element", [each.name for each in elements])
    return _edited(with_elements(inspection, [each for each in elements if each.name != name]), f"Deleted {name}", name)


def _edited(inspection: Inspection, words: str, subject: str | None = None) -> Edited:
    """Keeps the digest of a bridge that came from a file, so that giving that file again does not undo the edit."""
    bridge = inspection.bridge
    if bridge.elements and not share_on_elements(inspection):
        raise InputError("No element would then lie on any face of the survey. Check its outline, faces and heights.")
    digest = (bridge.digest or f"drawn {uuid.uuid4().hex}") if bridge else None
    return Edited(replace(inspection, bridge=replace(bridge, digest=digest)), words, subject)


def _in_plan(inspection: Inspection, request: Request, fewest: int) -> Array:
    points = inspection.frame.from_map(request.points(fewest), inspection.crs)
    if not (abs(points - inspection.faces[0].face.origin[:2]) < _FARTHEST_M).all():
        raise InputError("That lies far from the survey. Zoom to its layers, and draw it there.")
    return points


def _element(inspection: Inspection, name: str) -> Element:
    """Returns the element of a name, or a new one with the unit that the name suggests."""
    elements = inspection.bridge.elements
    return next(
        (each for each in elements if each.name == name), Element(name, shapely.Polygon(), unit=unit_by_name(name))
    )


def _described(element: Element, inspection: Inspection, request: Request) -> Element:
    if "element_number" in request:
        element = as_numbered(element, request.text("element_number"), inspection.standard)
    if "material" in request:
        element = replace(element, material=request.choice("material", MATERIALS, optional=True))
    if "unit" in request:
        element = replace(element, unit=request.choice("unit", list(Unit)))
    if "section_m" in request:
        element = replace(element, section_m=request.number("section_m", 0) or None)
    if "faces" in request:
        kinds = tuple(sorted(filter(None, (request.text("faces") or "").split(","))))
        if not set(kinds) <= set(FACE_KINDS):
            raise InputError(f"An element's faces are any of: {', '.join(FACE_KINDS)}.")
        element = replace(element, faces=kinds)
    if "z_min_m" in request:
        element = replace(element, z_min_m=request.number("z_min_m"))
    if "z_max_m" in request:
        element = replace(element, z_max_m=request.number("z_max_m"))
    if element.z_min_m is not None and element.z_max_m is not None and element.z_min_m >= element.z_max_m:
        raise InputError(f"The lowest height of {element.name} must be below its highest.")
    return element
