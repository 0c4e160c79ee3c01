"""Describes a survey as the plugin's panel shows it, in plain values."""

from dataclasses import asdict
from typing import Any

from crackgis.assessment.bridge_edits import holders
from crackgis.assessment.defects import outline_uv
from crackgis.assessment.national_elements import national_notes
from crackgis.inputs.bridge_file import MATERIALS
from crackgis.records.bridge import Element
from crackgis.records.crack import Standing
from crackgis.records.defect import Defect, DefectKind
from crackgis.records.inspection import Inspection


def overview(inspection: Inspection) -> dict[str, Any]:
    """Returns what any edit may change: the quantities, the defects and what the report says."""
    return {
        "quantities": [asdict(row) for row in inspection.quantities],
        "defects": [_defect(defect, inspection) for defect in inspection.defects],
        "particulars": vars(inspection.particulars) | {"logo": bool(inspection.particulars.logo)},
        "reasons": {each.element: each.reason for each in inspection.judgements},
        "off_structure": sum(crack.standing is Standing.OFF_STRUCTURE for crack in inspection.cracks),
    }


def layout(inspection: Inspection) -> dict[str, Any]:
    """Returns what few edits change: the bridge, the faces, and the choices that the standard gives."""
    bridge, held = inspection.bridge, holders(inspection)
    first_parts = {element.name: element for element in reversed(bridge.elements)}
    return {
        "grades": list(inspection.standard.table.labels.items()),
        "cautions": national_notes(inspection),
        "materials": MATERIALS,
        "defect_kinds": list(DefectKind),
        "axis": bridge.axis and {"length_m": bridge.axis.length, "start_station_m": bridge.start_station_m},
        "elements": [_element(first_parts[name]) for name in dict.fromkeys(each.name for each in bridge.elements)],
        "faces": [
            {"face_id": face.face_id, "face": face.kind, "area_m2": face.area_m2, "element": held[face.face_id]}
            for face in inspection.faces
        ],
    }


def _element(element: Element) -> dict[str, Any]:
    fields = {name: getattr(element, name) for name in ("name", "material", "unit", "section_m", "z_min_m", "z_max_m")}
    return fields | {"element_number": element.number, "faces": ",".join(sorted(element.faces))}


def _defect(defect: Defect, inspection: Inspection) -> dict[str, Any]:
    face = next((each for each in inspection.faces if each.face_id == defect.face_id), None)
    return {name: getattr(defect, name) for name in ("defect_id", "kind", "area_m2", "face_id", "element")} | {
        "severity": defect.review.overrides.get(inspection.standard.scale),
        "note": defect.review.note,
        "outline_uv": face and outline_uv(defect, face).wkt,
    }
