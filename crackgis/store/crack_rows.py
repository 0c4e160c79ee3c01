"""Cracks and their widths as the rows of `cracks`, `off_structure`, `set_aside` and `widths`, and back."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, replace
from enum import StrEnum
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
import pyproj

from crackgis.assessment.grading import grade_label
from crackgis.assessment.standard import SEVERITIES
from crackgis.geometry.frames import LocalFrame
from crackgis.records.appearance import Appearance
from crackgis.records.crack import (
    NO_WIDTHS,
    Crack,
    CrackType,
    Edit,
    Evidence,
    Grade,
    Origin,
    Place,
    Saved,
    Size,
    Standing,
    Widths,
)
from crackgis.records.review import NO_REVIEW, WIDEST_GAUGED_MM, Review, ReviewState
from crackgis.records.standard import Standard
from crackgis.store.geopackage import Columns, GeoPackage, Rows
from crackgis.store.schema import CRACK_LAYERS, CRACKS, OFF_STRUCTURE, SET_ASIDE, WIDTHS, Layer

Word = TypeVar("Word", bound=StrEnum)

_PARTS: dict[str, Any] = {"size": Size, "evidence": Evidence, "place": Place, "grade": Grade}
_SAVED = ("severity", "override", "width_max_mm", "gauged_width_mm")
_TYPES = {each.value: each for each in CrackType}


def layer_of(crack: Crack) -> Layer:
    return {Standing.CURRENT: CRACKS, Standing.OFF_STRUCTURE: OFF_STRUCTURE}.get(crack.standing, SET_ASIDE)


def crack_columns(cracks: Sequence[Crack], standard: Standard) -> Columns:
    """Returns the fields of `cracks`."""
    columns: Columns = {
        each.name: list(map(attrgetter(f"{part}.{each.name}"), cracks))
        for part, record in _PARTS.items()
        for each in fields(record)
    }
    for name in ("note", "gauged_width_mm", "reviewer", "review_date"):
        columns[name] = [getattr(crack.review, name) for crack in cracks]
    others = ({k: v for k, v in crack.review.overrides.items() if k != standard.scale} for crack in cracks)
    columns |= {
        "crack_id": [crack.crack_id or None for crack in cracks],
        "face_id": [crack.face_ids[0] if crack.face_ids else None for crack in cracks],
        "other_face_ids": [",".join(crack.face_ids[1:]) or None for crack in cracks],
        "appearance": [crack.appearance for crack in cracks],
        "origin": [crack.origin for crack in cracks],
        "edited_in": [crack.edit for crack in cracks],
        "review": [crack.review.state for crack in cracks],
        "severity_override": [crack.review.overrides.get(standard.scale) for crack in cracks],
        "other_overrides": [json.dumps(each, ensure_ascii=False) if each else None for each in others],
    }
    saved = (columns[name] for name in ("severity", "severity_override", "width_max_mm", "gauged_width_mm"))
    columns["as_saved"] = [_compact([*values, crack.inherited]) for crack, *values in zip(cracks, *saved, strict=True)]
    return columns


def aside_columns(cracks: Sequence[Crack]) -> Columns:
    """Returns the fields that only `off_structure` and `set_aside` have. Their cracks are not in `widths`."""

    def listed(widths: Widths) -> str:
        widths_mm, sigmas_mm = (
            [None if np.isnan(each) else each for each in mm.tolist()] for mm in (widths.width_mm, widths.sigma_mm)
        )
        rows = zip(widths.points.round(5).tolist(), widths_mm, widths.face_id, sigmas_mm, strict=True)
        return _compact([[*point, *rest] for point, *rest in rows])

    return {"reason": [crack.standing for crack in cracks], "widths_json": [listed(crack.widths) for crack in cracks]}


def width_columns(cracks: Sequence[Crack]) -> tuple[Columns, Widths]:
    """Returns the fields of `widths`, and the points that they describe."""
    widths = Widths.joined([crack.widths for crack in cracks])
    names = np.repeat(np.array([crack.crack_id for crack in cracks], object), [len(crack.widths) for crack in cracks])
    numbers = {"width_mm": widths.width_mm.tolist(), "sigma_mm": widths.sigma_mm.tolist()}  # SQLite makes NaN NULL
    return {"crack_id": names.tolist(), **numbers, "face_id": widths.face_id.tolist()}, widths


def read_cracks(
    package: GeoPackage, frame: LocalFrame, crs: pyproj.CRS, standard: Standard, pictures: bool
) -> tuple[list[Crack], dict[str, str]]:
    """Returns the cracks as their rows stand, and the user's columns.

    Every row gets all the width points of its ID. Those whose row has been deleted come as a removed crack.
    """
    widths = _read_widths(package.read(WIDTHS), frame, crs)
    cracks: list[Crack] = []
    user_types: dict[str, str] = {}
    for layer in CRACK_LAYERS:
        rows = package.read(layer, without=() if pictures else ("chip", "photo_outline"))
        user_types |= rows.user_types
        cracks += _cracks(rows, layer, rows.bundles(frame, crs), widths, standard)
    present = {crack.crack_id for crack in cracks if crack.present}
    deleted = [
        Crack(name, (), standing=Standing.REMOVED, edit=Edit.HERE, widths=own)
        for name, own in widths.items()
        if name not in present
    ]
    return cracks + deleted, user_types


def words(rows: Rows, name: str, kind: type[Word], default: Word | None) -> list[Any]:
    """Returns a field's values as members of an enum, whatever their letter case and spaces."""
    known: dict[str | None, Word | None] = {None: default, "": default, **{each.value: each for each in kind}}
    for row, value in enumerate(rows[name]):
        if value not in known:
            spellings = (value.strip().lower(), "_".join(value.lower().split()))
            if (word := next((each for each in spellings if each in known), None)) is None:
                raise rows.mistake(row, name, value, f"Use one of: {', '.join(kind)}.")
            known[value] = known[word]
    return [known[value] for value in rows[name]]


def _compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def _read_widths(rows: Rows, frame: LocalFrame, crs: pyproj.CRS) -> dict[str, Widths]:
    width_mm, sigma_mm = (np.array(rows[name], float) for name in ("width_mm", "sigma_mm"))
    widths = Widths(rows.points(frame, crs), width_mm, sigma_mm, np.array(rows["face_id"], object))
    index: dict[str | None, int] = defaultdict(lambda: len(index))
    owner = np.array([index[name] for name in rows["crack_id"]], int)
    usable = np.flatnonzero(np.isfinite(widths.points).all(axis=1))
    order = usable[np.argsort(owner[usable], kind="stable")]
    widths, bounds = widths[order], np.searchsorted(owner[order], np.arange(len(index) + 1)).tolist()
    return {name: widths[bounds[n] : bounds[n + 1]] for name, n in index.items() if name}


def _cracks(
    rows: Rows, layer: Layer, bundles: Sequence[Any], widths: Mapping[str, Widths], standard: Standard
) -> Iterator[Crack]:
    rows.fields["type"] = [_TYPES.get(each) for each in rows["type"]]
    parts = {
        part: [record(*values) for values in rows.records(*(each.name for each in fields(record)))]
        for part, record in _PARTS.items()
    }
    standings = [Standing.CURRENT if layer is CRACKS else Standing.OFF_STRUCTURE] * len(rows)
    if layer is SET_ASIDE:
        standings = words(rows, "reason", Standing, Standing.REMOVED)
    origins, edits = words(rows, "origin", Origin, Origin.MANUAL), words(rows, "edited_in", Edit, None)
    appearances = words(rows, "appearance", Appearance, Appearance.OPEN)
    reviews, severities = _reviews(rows, standard), _severities_by_label(standard)
    listed = rows.records("crack_id", "face_id", "other_face_ids", "as_saved", "widths_json")
    for i, (name, face_id, other_ids, as_saved, widths_json) in enumerate(listed):
        size, grade = parts["size"][i], parts["grade"][i]
        try:
            own = _listed_widths(widths_json) if widths_json else widths.get(name, NO_WIDTHS)
            *values, inherited = (
                json.loads(as_saved) if as_saved else (*_inferred(size, grade, origins[i], severities), {})
            )
            known = bool(as_saved) or origins[i] is Origin.MODEL
            saved = Saved(layer.name, rows.fids[i], known, **dict(zip(_SAVED, values, strict=True)))
        except (ValueError, TypeError):
            field, value = ("widths_json", widths_json) if widths_json and not as_saved else ("as_saved", as_saved)
            raise rows.mistake(i, field, value, "It is kept by crackgis: undo the change, or empty it.") from None
        if size.width_sigma_mm and len(own) and np.isnan(own.sigma_mm).all():  # a point had none before format 3
            own = replace(own, sigma_mm=np.full(len(own), size.width_sigma_mm))
        yield Crack(
            crack_id=name or "",
            lines=bundles[i],
            face_ids=(face_id, *(other_ids.split(",") if other_ids else ())) if face_id else (),
            origin=origins[i],
            standing=standings[i],
            edit=edits[i],
            appearance=appearances[i],
            size=size,
            widths=own,
            evidence=parts["evidence"][i],
            place=parts["place"][i],
            grade=grade,
            review=reviews[i],
            inherited=inherited,
            saved=saved,
        )


def _listed_widths(text: str) -> Widths:
    rows = [[*row, None][:6] for row in json.loads(text)]
    numbers = np.array([[*row[:4], row[5]] for row in rows], float).reshape(-1, 5)
    return Widths(numbers[:, :3], numbers[:, 3], numbers[:, 4], np.array([row[4] for row in rows], object))


def _reviews(rows: Rows, standard: Standard) -> list[Review]:
    reviews, states = [], words(rows, "review", ReviewState, ReviewState.UNREVIEWED)
    said = rows.records("note", "gauged_width_mm", "severity_override", "other_overrides", "reviewer", "review_date")
    for i, (values, user_values) in enumerate(zip(said, rows.user_values(), strict=True)):
        note, gauged_mm, override, others, reviewer, day = values
        for name in ("severity", "severity_override"):
            if name in rows.fields and (severity := rows.fields[name][i]) is not None and severity not in SEVERITIES:
                raise rows.mistake(i, name, severity, f"Give one of the standard's: {standard.scale}.")
        if states[i] is ReviewState.UNREVIEWED and not user_values and values.count(None) == len(values):
            reviews.append(NO_REVIEW)
            continue
        if not 0 <= (gauged_mm or 0) <= WIDEST_GAUGED_MM:
            raise rows.mistake(i, "gauged_width_mm", gauged_mm, "Give its greatest width in millimetres, such as 0.4.")
        try:
            overrides = {str(scale): int(each) for scale, each in dict(json.loads(others or "{}")).items()}
        except (ValueError, TypeError):
            raise rows.mistake(i, "other_overrides", others, "Undo the change, or empty it.") from None
        overrides |= {} if override is None else {standard.scale: override}
        reviews.append(
            Review(states[i], note or None, gauged_mm or None, overrides, reviewer or None, day, user_values)
        )
    return reviews


def _severities_by_label(standard: Standard) -> dict[str | None, tuple[int, int | None]]:
    """Returns the severity and the override that each label stands for."""
    return {
        grade_label(name, by): (severity, None if by else severity)
        for table in standard.tables.values()
        for severity, name in table.labels.items()
        for by in (table, None)
    }


def _inferred(
    size: Size, grade: Grade, origin: Origin, severities: Mapping[str | None, tuple[int, int | None]]
) -> tuple[Any, ...]:
    """Works out what was last saved of a row that does not say: one from before format 3, or a newly drawn one.

    A severity that does not fit the label written with it was typed, and so was a width on a line with no others.
    """
    unlabelled = (
        None if grade.severity_label is None or origin is Origin.MANUAL or not size.width_max_mm else grade.severity
    )
    measured_mm = size.width_max_mm if origin is Origin.MODEL or size.width_mean_mm else None
    return *severities.get(grade.severity_label, (unlabelled, None)), measured_mm, None
