"""`describe`: keeps in a survey what the inspector says for its report."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from crackgis.assessment.edits import apply_edits
from crackgis.assessment.grading import assess
from crackgis.errors import InputError, file_errors_explained
from crackgis.files import PathLike
from crackgis.garbage import seldom_collected
from crackgis.pipeline.drafts import held
from crackgis.records.inspection import Inspection
from crackgis.records.particulars import Judgement, Particulars
from crackgis.reporting.report.logo import logo_picture
from crackgis.store.geopackage import Content, edited
from crackgis.store.surveys import read_inspection, write_inspection

_TEXTS = ("structure_name", "structure_number", "client", "inspector", "weather", "findings", "recommendations")
ENTRIES = (*_TEXTS, "temperature", "logo")
_AIR_TEMPERATURES_C = -60, 60
_MOST_CHARACTERS = 100_000  # of any one text


@seldom_collected()
def describe(
    survey: PathLike,
    *,
    structure_name: str | None = None,
    structure_number: str | None = None,
    client: str | None = None,
    inspector: str | None = None,
    weather: str | None = None,
    temperature: float | str | None = None,
    findings: str | None = None,
    recommendations: str | None = None,
    logo: PathLike | None = None,
    judge: Mapping[str, str | int] | None = None,
) -> Particulars:
    """Does as `crackgis describe` does, in place. What is not given stays as it is, and "" clears it.

    `temperature` is in degrees Celsius, or text such as "68F". `judge` gives each element's unassessed part a state,
    such as {"Deck": "CS1: sounded by hand"}.
    """
    path, texts = Path(survey).resolve(), (structure_name, structure_number, client, inspector, weather)
    given = dict(zip(ENTRIES, (*texts, findings, recommendations, temperature, logo), strict=True))
    with file_errors_explained(path), held(path), edited(path, Content.SURVEY) as package:
        stored = read_inspection(package)
        inspection = described(stored, {name: value for name, value in given.items() if value is not None}, judge or {})
        if (inspection.particulars, inspection.judgements) != (stored.particulars, stored.judgements):
            write_inspection(package, assess(apply_edits(inspection)), stored)
    return inspection.particulars


def described(inspection: Inspection, given: Mapping[str, Any], judge: Mapping[str, str | int]) -> Inspection:
    """Returns the inspection with some of its `ENTRIES` as they were typed, and with states for some elements."""
    values: dict[str, Any] = {name: _text(name, text) for name, text in given.items() if name in _TEXTS}
    if "temperature" in given:
        values["temperature_c"] = _celsius(given["temperature"]) if str(given["temperature"]).strip() else None
    if "logo" in given:
        with file_errors_explained(path := Path(given["logo"])):
            values["logo"] = logo_picture(path.read_bytes(), f"--logo {path}").content if given["logo"] else None
    return replace(
        inspection, particulars=replace(inspection.particulars, **values), judgements=_judged(inspection, judge)
    )


def _text(name: str, text: str) -> str | None:
    if len(text) > _MOST_CHARACTERS:
        raise InputError(
            f"--{name.replace('_', '-')} has over {_MOST_CHARACTERS:,} characters. Shorten it.", option=name
        )
    return text.strip() or None


def _celsius(given: float | str) -> float:
    text = str(given).upper().replace("°", "").replace(",", ".").replace("−", "-").strip()
    try:
        celsius = (float(text[:-1]) - 32) / 1.8 if text.endswith("F") else float(text.removesuffix("C"))
    except ValueError:
        celsius = math.nan
    if not _AIR_TEMPERATURES_C[0] <= celsius <= _AIR_TEMPERATURES_C[1]:
        raise InputError(f"--temperature {given}: give the air's, such as 18C or 64F.", option="temperature")
    return round(celsius, 2)


def _judged(inspection: Inspection, given: Mapping[str, str | int]) -> list[Judgement]:
    standard, judgements = inspection.standard, {each.element: each for each in inspection.judgements}
    elements = {element.name.casefold(): element.name for element in inspection.bridge.elements}
    severities = {
        word.casefold(): severity
        for severity, label in standard.table.labels.items()
        for word in (str(severity), label, *label.split())
        if sum(word in each.split() for each in standard.table.labels.values()) <= 1
    }
    for name, verdict in given.items():
        state, _, reason = (part.strip() for part in str(verdict).partition(":"))
        element = name if name in {*judgements, *elements.values()} else elements.get(name.strip().casefold())
        if element is None:
            known = f"It has {', '.join(elements.values())}." if elements else "Give it elements first."
            raise InputError(f"--judge: {inspection.path.name} has no element '{name}'. {known}", option="judge")
        if not state:
            judgements.pop(element, None)
        elif state.casefold() in severities:
            judgements[element] = Judgement(element, severities[state.casefold()], standard.scale, reason or None)
        else:
            raise InputError(f"--judge {name}: '{state}' is no state. Give one of {standard.scale}.", option="judge")
    return list(judgements.values())
