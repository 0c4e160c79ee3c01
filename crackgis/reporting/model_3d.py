"""Writes a survey as a glTF model: each face with its picture, and the cracks and defects in their grades' colours."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shapely
import trimesh
from PIL import Image
from trimesh.visual import TextureVisuals
from trimesh.visual.material import PBRMaterial

import crackgis
from crackgis.assessment.defects import outline_uv
from crackgis.assessment.elevations import cracks_laid_flat
from crackgis.geometry.arrays import Array, quarter_turn
from crackgis.geometry.face import Face
from crackgis.geometry.grids import apply_affine
from crackgis.geometry.polylines import resample, tangents
from crackgis.records.face import SurveyedFace, flattened
from crackgis.records.inspection import Inspection
from crackgis.reporting.report.wording import Figures, Subject
from crackgis.reporting.totals import Total, totals_by_severity
from crackgis.reporting.units import Units, converted

_TO_GLTF = np.array([(1, 0, 0), (0, 0, -1), (0, 1, 0)])  # east, north and up to glTF's x, y up and z south
_CELLS = 40  # along the longer side of a face that is not flat
_RIBBON_M, _RIBBON_STEP_M = 0.008, 0.01  # a crack is drawn far wider than it is, so that it shows from afar
_PROUD_M = 0.002  # so that it is not hidden in its face
_DEFECT_OPACITY = 0.6  # so that the concrete shows through
_UNLIT = "KHR_materials_unlit"

Triangles = tuple[Array, Array]  # vertices, and the three of each triangle


def write_glb(path: Path, inspection: Inspection, only: str | None, units: Units) -> None:
    """Draws every face, or `only` one, in metres about the middle of the survey, with the totals in its extras."""
    subject = Subject(inspection, Figures(units))
    cracks, scene = subject.cracks, trimesh.Scene()
    corners = shapely.get_coordinates([face.outline for face in inspection.faces], include_z=True)
    middle = (corners.min(axis=0) + corners.max(axis=0)) / 2
    marks: dict[tuple[str, tuple[int, int, int], float], list[Triangles]] = defaultdict(list)

    def add(name: str, world: Array, triangles: Array, visual: TextureVisuals) -> None:
        if len(triangles):  # glTF allows no empty mesh
            mesh = trimesh.Trimesh((world - middle) @ _TO_GLTF, triangles, visual=visual, process=False)
            scene.add_geometry(mesh, node_name=name, geom_name=name)

    for face, own in zip(inspection.faces, cracks_laid_flat(cracks, inspection.faces), strict=True):
        if only not in (None, face.face_id):
            continue
        uv, triangles = _triangulated(face.face, shapely.make_valid(flattened(face.face, face.outline)))
        add(f"{face.face_id} {face.kind}", face.face.to_world(uv), triangles, _textured(face, uv))
        for i, lines in own:
            grade = cracks[i].grade
            ribbons = (_proud(face.face, each) for each in _ribbons(lines))
            marks[f"Cracks {grade.severity_name}", subject.colour(grade.severity), 1.0] += ribbons
        for defect in (defect for defect in subject.defects if defect.face_id == face.face_id):
            severity, area = subject.severity_of(defect), _triangulated(face.face, outline_uv(defect, face))
            key = f"Defects {subject.grade(severity).text}", subject.colour(severity), _DEFECT_OPACITY
            marks[key].append(_proud(face.face, area, 0.5))
    for (name, colour, opacity), parts in marks.items():
        starts = np.cumsum([0, *(len(vertices) for vertices, _ in parts)])
        triangles = np.concatenate([own + start for (_, own), start in zip(parts, starts, strict=False)])
        linear, mode = [*(np.array(colour) / 255) ** 2.2, opacity], "BLEND" if opacity < 1 else "OPAQUE"
        material = PBRMaterial(name, baseColorFactor=linear, metallicFactor=0.0, doubleSided=True, alphaMode=mode)
        add(name, np.concatenate([vertices for vertices, _ in parts]), triangles, TextureVisuals(material=material))
    extras = _extras(subject, middle, with_quantities=only is None)
    path.write_bytes(trimesh.exchange.gltf.export_glb(scene, tree_postprocessor=partial(_finish, extras)))


def _finish(extras: dict[str, Any], tree: dict[str, Any]) -> None:
    """Adds the extras, and turns the lighting off: a photo has its own, and a lit soffit would be black."""
    tree["asset"]["generator"] = f"crackgis {crackgis.__version__}"
    tree["scenes"][0]["extras"] = extras
    tree["extensionsUsed"] = [_UNLIT]
    for material in tree.get("materials", ()):
        material["extensions"] = {_UNLIT: {}}


def _extras(subject: Subject, middle: Array, with_quantities: bool) -> dict[str, Any]:
    """Returns what the model is of, where its origin is, and its totals in the units asked for."""
    inspection, given, units = subject.inspection, subject.inspection.particulars, subject.figures.units

    def figures(total: Total) -> dict[str, Any]:
        columns = converted({name: [value] for name, value in asdict(total).items()}, units)
        return {name: round(value, 4) for name, (value,) in columns.items()}

    states = list(subject.states.values())
    elements = [
        {"element": row.element, "element_number": row.number, "unit": row.unit, "total": row.total}
        | {"states": dict(zip(states, row.amounts, strict=True))}
        for row in (subject.elements if with_quantities else ())
    ]
    return {
        "structure_name": given.structure_name,
        "structure_number": given.structure_number,
        "survey_date": inspection.date and str(inspection.date),
        "standard": inspection.standard.name,
        "crs": inspection.crs.to_string(),
        "origin": inspection.frame.to_map(middle[None], inspection.crs)[0].round(9).tolist(),
        "totals": figures(Total.of(subject.cracks, subject.defects)),
        "states": {subject.grade(each).text: figures(total) for each, total in totals_by_severity(subject).items()},
        "elements": elements,
    }


def _triangulated(face: Face, area_uv: shapely.Geometry) -> Triangles:
    """Returns triangles that face outwards. A curved or uneven face is first cut into cells, to follow its shape."""
    pieces = np.array([area_uv])
    if face.radius_m is not None or face.relief_m.size > 1:
        low, high = np.reshape(area_uv.bounds, (2, 2))
        side_m = min(float((high - low).max()) / _CELLS, abs(face.radius_m or np.inf) / 4)
        corners = low + side_m * np.indices(((high - low) // side_m + 1).astype(int).tolist()).reshape(2, -1).T
        pieces = shapely.intersection(shapely.box(*corners.T, *(corners + side_m).T), area_uv)
    polygons = shapely.get_parts(shapely.get_parts(pieces))
    found = shapely.get_parts(shapely.constrained_delaunay_triangles(polygons[shapely.area(polygons) > 1e-10]))
    corners_uv = shapely.get_coordinates(shapely.orient_polygons(found)).reshape(-1, 4, 2)[:, :3]
    uv, triangles = np.unique(corners_uv.reshape(-1, 2).round(6), axis=0, return_inverse=True)
    triangles = triangles.reshape(-1, 3)
    return uv, triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]


def _textured(face: SurveyedFace, uv: Array) -> TextureVisuals:
    picture = Image.open(io.BytesIO(face.thumbnail_jpeg))
    shares = apply_affine(~face.thumbnail_to_uv, uv) / picture.size
    material = PBRMaterial(face.face_id, baseColorTexture=picture, metallicFactor=0.0, doubleSided=True)
    return TextureVisuals(uv=shares * (1, -1) + (0, 1), material=material)  # trimesh counts v from the bottom


def _ribbons(lines: Sequence[Array]) -> Iterator[Triangles]:
    for line in (resample(line, _RIBBON_STEP_M) for line in lines):
        aside = _RIBBON_M / 2 * quarter_turn(tangents(line))
        first = 2 * np.arange(len(line) - 1)[:, None]
        yield (
            np.stack([line + aside, line - aside], axis=1).reshape(-1, 2),
            np.vstack([first + (0, 1, 2), first + (1, 3, 2)]),
        )


def _proud(face: Face, flat: Triangles, share: float = 1.0) -> Triangles:
    return face.to_world(flat[0]) + share * _PROUD_M * face.outward(flat[0]), flat[1]
