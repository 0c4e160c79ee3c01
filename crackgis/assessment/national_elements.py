"""The numbers that AASHTO gives to concrete elements and their defects. `docs/standards.md` has their sources."""

from dataclasses import replace
from functools import cache

from crackgis.assessment.standard import load_standard
from crackgis.records.bridge import Element, Unit
from crackgis.records.defect import DefectKind
from crackgis.records.inspection import Inspection
from crackgis.records.standard import Standard

CRACKING_CODES = {"reinforced": 1130, "prestressed": 1110}
DEFECT_CODES = {
    **dict.fromkeys((DefectKind.SPALL, DefectKind.DELAMINATION, DefectKind.PATCH), 1080),
    DefectKind.EXPOSED_REBAR: 1090,
    **dict.fromkeys((DefectKind.EFFLORESCENCE, DefectKind.RUST), 1120),
}
_NUMBERS = {
    ("reinforced", Unit.AREA): (12, 16, 38, 321),
    ("prestressed", Unit.AREA): (13, 15, 320),
    ("reinforced", Unit.LENGTH): (105, 110, 116, 144, 155, 210, 215, 220, 234, 241, 331),
    ("prestressed", Unit.LENGTH): (104, 109, 115, 143, 154, 233, 245),
    ("reinforced", Unit.EACH): (205, 227),
    ("prestressed", Unit.EACH): (204, 226),
}
_MATERIAL_AND_UNIT = {str(number): kind for kind, numbers in _NUMBERS.items() for number in numbers}


def has_condition_states(standard: Standard) -> bool:
    """Says whether a standard grades from CS1 to CS4, so that the national numbers apply."""
    return standard.scale == _national_scale()


def with_national_materials(inspection: Inspection) -> Inspection:
    """Gives each element that names no material the one that its national number stands for, if that is another."""

    def completed(element: Element) -> Element:
        national = _MATERIAL_AND_UNIT.get(element.number or "")
        differs = national and not element.material and national[0] != inspection.standard.material
        return replace(element, material=national[0]) if national and differs else element

    if not has_condition_states(inspection.standard):
        return inspection
    bridge = replace(inspection.bridge, elements=list(map(completed, inspection.bridge.elements)))
    return replace(inspection, bridge=bridge)


def as_numbered(element: Element, number: str | None, standard: Standard) -> Element:
    """Returns an element under another number, with the material and the unit that a national one stands for."""
    national = _MATERIAL_AND_UNIT.get(number or "") if has_condition_states(standard) else None
    material, unit = national or (element.material, element.unit)
    return replace(element, number=number, material=material, unit=unit)


def national_notes(inspection: Inspection) -> list[str]:
    """Names each element whose material or unit is not the one that its number is filed with."""
    notes = []
    for element in inspection.bridge.elements if has_condition_states(inspection.standard) else ():
        own = element.material or inspection.standard.material, element.unit
        if (national := _MATERIAL_AND_UNIT.get(element.number or "", own)) != own:
            notes.append(
                f"{element.name} is given as {own[0]} and counted in '{own[1]}', but the national element "
                f"{element.number} is {national[0]} and counted in '{national[1]}'."
            )
    return list(dict.fromkeys(notes))


@cache
def _national_scale() -> str:
    return load_standard("aashto").scale
