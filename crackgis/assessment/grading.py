"""Assesses an inspection: each crack's element, type and severity, and the quantities. It needs no photo or model."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crackgis.assessment.advice import resolution_notes_by_table
from crackgis.assessment.bridge import along_axis, elements_of, guessed_direction, refuse_misplaced
from crackgis.assessment.defects import located
from crackgis.assessment.national_elements import national_notes, with_national_materials
from crackgis.assessment.pattern import patterns
from crackgis.assessment.quantities import NOT_GRADED, Damage, Groundwork, quantities
from crackgis.assessment.reviewed_changes import following_review
from crackgis.assessment.sizes import greatest_widths_mm, local_widths_mm
from crackgis.geometry.arrays import Array
from crackgis.geometry.samples import Samples, sample
from crackgis.records.appearance import Appearance
from crackgis.records.crack import Crack, Grade, Origin, Place, Standing
from crackgis.records.face import SurveyedFace, face_under
from crackgis.records.inspection import Inspection
from crackgis.records.review import ReviewState
from crackgis.records.standard import Facts, Standard, Table
from crackgis.text import counted

_STEP_M = 0.04


def assess(inspection: Inspection) -> Inspection:
    """Returns the inspection graded by its standard, on its bridge. Doing it again changes nothing."""
    inspection = with_national_materials(inspection)
    cracks, damage, _ = graded(inspection, [crack for crack in inspection.cracks if crack.present])
    defects, damages = located(inspection)
    cracks += [crack for crack in inspection.cracks if not crack.present]
    inspection = replace(inspection, cracks=cracks, defects=defects)
    inspection = replace(inspection, changes=following_review(inspection))
    return summed_up(inspection, [damage, *damages], resolution_notes_by_table(inspection), {})


def graded(inspection: Inspection, present: Sequence[Crack]) -> tuple[list[Crack], Damage, Array]:
    """Returns some cracks with their places and grades, their damage, and the crack of each point of that.

    A crack's spacing is to the nearest among these.
    """
    cracks, bridge, standard = list(present), inspection.bridge, inspection.standard
    samples = sample([crack.lines for crack in cracks], _STEP_M)
    main_face, face_of = _faces_of(cracks, samples, inspection.faces)
    holder = elements_of(inspection, samples, face_of, len(cracks))
    if (holder < 0).all():
        refuse_misplaced(inspection)
    on_structure = (holder >= 0) | (not bridge.elements) | np.array([c.origin is Origin.MANUAL for c in cracks], bool)
    counting = on_structure & np.array([not crack.dismissed for crack in cracks], bool)

    kinds = [inspection.faces[n].kind for n in main_face.tolist()]
    stations_m, offsets_m = np.full((2, len(cracks)), np.nan)
    if bridge.axis is not None:
        stations_m, offsets_m, along = along_axis(bridge, samples, len(cracks))
    else:
        along = np.tile(guessed_direction(bridge, inspection.faces)[0], (len(cracks), 1))
    own = samples[face_of == main_face[samples.crack]]  # a crack round a corner has its direction on its main face
    normals = _normals(inspection.faces, own.points, main_face[own.crack])
    on_wall = np.array([kind == "wall" for kind in kinds], bool)
    found = patterns([crack.lines for crack in cracks], own, normals, along[own.crack], on_wall, counting)

    greatest_mm, sigma_mm = (each.tolist() for each in greatest_widths_mm(cracks))
    facts, tables = [], []
    for i, (crack, pattern) in enumerate(zip(cracks, found, strict=True)):
        element, gauged_mm = bridge.elements[holder[i]] if holder[i] >= 0 else None, crack.review.gauged_width_mm
        share = (crack.size.length_m or 0) / element.section_m if element and element.section_m else math.nan
        material = (element and element.material) or standard.material
        width_mm = math.nan if crack.awaits_gauge else gauged_mm or greatest_mm[i]
        facts.append(Facts(width_mm, pattern.type, pattern.spacing_m, pattern.area_m2, share))
        tables.append(standard.tables.get(material))
        place = Place(
            face=kinds[i],
            type=pattern.type if crack.lines else None,
            angle_deg=_rounded(pattern.angle_deg, 1) if crack.lines else None,
            spacing_m=_rounded(pattern.spacing_m, 3),
            element=element and element.name,
            station_m=_rounded(stations_m[i], 3),
            offset_m=_rounded(offsets_m[i], 3),
        )
        cracks[i] = replace(
            crack,
            standing=Standing.CURRENT if on_structure[i] else Standing.OFF_STRUCTURE,
            face_ids=crack.face_ids or (inspection.faces[0].face_id,),
            evidence=crack.evidence
            if crack.evidence.survey_date
            else replace(crack.evidence, survey_date=inspection.date),
            place=place,
            grade=_grade(crack, facts[i], 0.0 if gauged_mm else sigma_mm[i], material, standard),
        )

    chosen = counting[samples.crack]
    severities = _severities_along(cracks, facts, tables, samples[chosen], np.array(greatest_mm), standard.scale)
    return cracks, Damage(samples.points[chosen], face_of[chosen], severities), samples.crack[chosen]


def summed_up(
    inspection: Inspection, damages: Sequence[Damage], advice: Sequence[str], groundwork: Groundwork
) -> Inspection:
    """Returns a graded inspection with its quantities, and with its notes followed by the `advice`."""
    typed_by_axis = any(crack.present and crack.place.face != "wall" for crack in inspection.cracks)
    guessed = typed_by_axis and inspection.bridge.axis is None
    doubt = guessed_direction(inspection.bridge, inspection.faces)[1] if guessed else None
    notes = [*([doubt] if doubt else []), *_notes(inspection), *national_notes(inspection), *advice]
    return replace(inspection, quantities=quantities(inspection, damages, groundwork), notes=notes)


def grade_label(name: str, table: Table | None) -> str:
    """Returns a grade's name with the table that gave it, or without one as a reviewer's override."""
    return f"{name} ({table.name if table else 'set by the reviewer'})"


def _faces_of(cracks: Sequence[Crack], samples: Samples, faces: Sequence[SurveyedFace]) -> tuple[Array, Array]:
    """Returns the index of each crack's main face, and of the face under each sample."""
    index = {face.face_id: n for n, face in enumerate(faces)}
    main_face = np.array([index.get(crack.face_ids[0], 0) if crack.face_ids else 0 for crack in cracks], int)
    face_of = main_face[samples.crack]
    crossing = np.array([len(crack.face_ids) > 1 for crack in cracks], bool)[samples.crack]
    under = face_under(faces, samples.points[crossing])
    face_of[crossing] = np.where(under >= 0, under, face_of[crossing])
    return main_face, face_of


def _normals(faces: Sequence[SurveyedFace], points: Array, face_of: Array) -> Array:
    normals = np.zeros_like(points)
    for n in np.unique(face_of).tolist():
        normals[face_of == n] = faces[n].face.over(points[face_of == n])[1]
    return normals


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None or math.isnan(value) else round(float(value), digits)


def _grade(crack: Crack, facts: Facts, sigma_mm: float, material: str, standard: Standard) -> Grade:
    table, width_mm = standard.tables.get(material), _rounded(facts.width_mm, 3)
    if (override := crack.review.overrides.get(standard.scale)) is not None:
        name = (table or standard.table).labels.get(override, f"Severity {override}")
        return Grade(width_mm, override, name, grade_label(name, None), borderline=False)
    sealed, covered = crack.review.state is ReviewState.SEALED, crack.appearance is not Appearance.OPEN
    if table is None or (width_mm is None and not (sealed and covered)):
        reason = material if table is None else crack.appearance if covered else "no width"
        return Grade(width_mm, None, "Not graded", f"Not graded ({reason})")
    if width_mm is None:  # sealed, with nothing open
        severity, borderline = min(table.labels), False
    else:
        severity, borderline = table.grade(facts, 0.0 if math.isnan(sigma_mm) else sigma_mm, sealed)
    return Grade(width_mm, severity, table.labels[severity], grade_label(table.labels[severity], table), borderline)


def _severities_along(
    cracks: Sequence[Crack],
    facts: Sequence[Facts],
    tables: Sequence[Table | None],
    samples: Samples,
    greatest_mm: Array,
    scale: str,
) -> Array:
    """Returns the severity of the stretch at each sample. A crack's widest stretch has the crack's own."""
    own = np.array([NOT_GRADED if crack.grade.severity is None else crack.grade.severity for crack in cracks], int)
    severities = own[samples.crack]
    graded_mm = np.array([each.width_mm for each in facts])
    # A gauge reads the greatest width, and corrects the others in proportion.
    local_mm = local_widths_mm(cracks, samples.points, samples.crack) * (graded_mm / greatest_mm)[samples.crack]
    starts = np.flatnonzero(np.diff(samples.crack, prepend=-1))
    if not len(starts):
        return severities
    finest_mm, widest_mm = np.fmin.reduceat(local_mm, starts), np.fmax.reduceat(local_mm, starts)
    for n, (start, stop) in enumerate(zip(starts.tolist(), [*starts[1:].tolist(), len(samples)], strict=True)):
        i = samples.crack[start]
        if (table := tables[i]) is None or scale in cracks[i].review.overrides:
            continue
        sealed, along_mm = cracks[i].review.state is ReviewState.SEALED, local_mm[start:stop]
        for limit_mm in reversed([limit for limit in table.limits_mm if finest_mm[n] < limit <= graded_mm[i]]):
            finer = (along_mm < limit_mm) & (along_mm < widest_mm[n])
            severities[start:stop][finer] = table.severity(facts[i], math.nextafter(limit_mm, 0), sealed)
    return severities


def _notes(inspection: Inspection) -> list[str]:
    cracks, scale = inspection.cracks, inspection.standard.scale
    counts = {
        "Outside every element of the bridge, and moved to off_structure": [
            crack for crack in cracks if crack.standing is Standing.OFF_STRUCTURE
        ],
        "Drawn over another crack, and made part of it": [
            crack for crack in cracks if crack.standing is Standing.DUPLICATE
        ],
        "Not graded, for want of a table for the material or of a width": [
            crack for crack in inspection.counted if crack.grade.severity is None and not crack.awaits_gauge
        ],
        "Overridden under another standard, whose severities do not apply to this one": [
            crack for crack in inspection.counted if crack.review.overrides and scale not in crack.review.overrides
        ],
    }
    of_defects = {
        "On no face of this survey, and so not counted": [d for d in inspection.defects if d.face_id is None],
        "Without a severity by this standard": [d for d in inspection.defects if scale not in d.review.overrides],
    }
    notes = [f"{words}: {counted(len(which), 'crack')}." for words, which in counts.items() if which]
    return notes + [f"{words}: {counted(len(which), 'defect')}." for words, which in of_defects.items() if which]
