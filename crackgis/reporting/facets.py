"""Cuts a survey into small flat facets, which the plugin paints from the furthest to the nearest as its 3D view.

That needs no OpenGL, and shows a wall with its picture, as QGIS's own 3D view cannot.
"""

import base64
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from crackgis.assessment.bridge import long_side
from crackgis.assessment.defects import outline_uv
from crackgis.assessment.elevations import cracks_laid_flat
from crackgis.geometry.arrays import Array
from crackgis.geometry.face import UP
from crackgis.records.face import SurveyedFace, flattened
from crackgis.records.inspection import Inspection
from crackgis.store.styles import DEFECT_COLOUR, UNGRADED_COLOUR, severity_colours

_FACETS = 900  # about so many in all, which QGIS paints at ten frames a second or more
_ROUND_FACETS = 24  # at least, round a cylinder
_OVERLAP = 0.02  # of a facet's side, so that no gap shows between two on a curved face
_SIMPLER = 0.01  # of a facet's side: a line's vertices that matter less are left out
_DIGITS = 4


class Facets:
    """The squares of each face that hold any of it, in its own (u, v)."""

    def __init__(self, faces: Sequence[SurveyedFace]) -> None:
        self.faces = faces
        self._outlines = [shapely.make_valid(flattened(face.face, face.outline)) for face in faces]
        self._side_m = float(np.sqrt(shapely.area(self._outlines).sum() / _FACETS))
        self._cells = [self._cells_of(face, outline) for face, outline in zip(faces, self._outlines, strict=True)]

    def described(self) -> dict[str, Any]:
        """Returns each face's picture, and each facet's outline with the plane that it lies in.

        A point (u, v) of a facet is at `origin + u * along_u + v * along_v`, in metres about the survey's middle.
        """
        corners = shapely.get_coordinates([face.outline for face in self.faces], include_z=True)
        middle, facets = (corners.min(axis=0) + corners.max(axis=0)) / 2, []
        for n, (face, cells) in enumerate(zip(self.faces, self._cells, strict=True)):
            pieces, bounds = shapely.intersection(cells, self._outlines[n]), shapely.bounds(cells).reshape(-1, 2, 2)
            centres = shapely.get_coordinates(shapely.centroid(pieces))
            for piece, (low, high), centre in zip(pieces, bounds, centres, strict=True):
                uv = np.array([low, (high[0], low[1]), high, (low[0], high[1])])
                plane = np.linalg.lstsq(np.column_stack([np.ones(4), uv]), face.face.to_world(uv) - middle)[0]
                where = {
                    "face": n,
                    "plane": plane.round(_DIGITS + 2).tolist(),
                    "centre": centre.round(_DIGITS).tolist(),
                }
                facets.append(where | {"rings": _rings(piece)})
        pictures = [
            {
                "face_id": face.face_id,
                "jpeg": base64.b64encode(face.thumbnail_jpeg).decode(),
                "to_uv": tuple(face.thumbnail_to_uv)[:6],
            }
            for face in self.faces
        ]
        return {"pictures": pictures, "facets": facets, "length_deg": self._length_deg()}

    def marks(self, inspection: Inspection) -> dict[str, Any]:
        """Returns the pieces of the cracks and the defects on each facet, as its number, an ID, a colour and lines."""
        cracks, colours = inspection.counted, severity_colours(inspection.standard)
        lines, areas, first = [], [], 0
        for face, cells, own in zip(self.faces, self._cells, cracks_laid_flat(cracks, self.faces), strict=True):
            shapes = [shapely.multilinestrings([shapely.linestrings(line) for line in flat]) for _, flat in own]
            for i, cell, piece in self._cut(shapes, cells):
                crack = cracks[own[i][0]]
                colour = colours.get(-1 if crack.grade.severity is None else crack.grade.severity, UNGRADED_COLOUR)
                parts = [_rounded(part) for part in shapely.get_parts(piece) if part.length]
                lines.append([first + cell, crack.crack_id, colour, parts])
            defects = [defect for defect in inspection.defects if defect.face_id == face.face_id]
            for i, cell, piece in self._cut([outline_uv(defect, face) for defect in defects], cells):
                areas.append([first + cell, defects[i].defect_id, DEFECT_COLOUR, _rings(piece)])
            first += len(cells)
        legend = [[label, colours[severity]] for severity, label in inspection.standard.table.labels.items()]
        legend += [["Not graded", UNGRADED_COLOUR]] * any(crack.grade.severity is None for crack in cracks)
        return {"lines": lines, "areas": areas, "legend": legend + [["Other defects", DEFECT_COLOUR]] * bool(areas)}

    def _length_deg(self) -> float:
        """Returns the direction of the survey's length, as it runs to the right from the side with the most wall."""
        along = long_side(shapely.geometrycollections([face.outline for face in self.faces]))[0]
        flat = [face for face in self.faces if face.face.radius_m is None]
        if sum(face.area_m2 * face.face.axes[2] @ np.cross(along, UP) for face in flat) < 0:
            along = -along
        return float(np.degrees(np.arctan2(along[1], along[0])))

    def _cells_of(self, face: SurveyedFace, outline: shapely.Geometry) -> Array:
        if not outline.area:
            return np.empty(0, object)
        low, high = np.reshape(outline.bounds, (2, 2))
        around_m = 2 * np.pi * abs(face.face.radius_m or np.inf)
        counts = np.ceil((high - low) / (min(self._side_m, around_m / _ROUND_FACETS), self._side_m)).astype(int)
        size = (high - low) / counts
        corners = low + size * np.indices(counts.tolist()).reshape(2, -1).T
        cells = shapely.box(*(corners - _OVERLAP * size).T, *(corners + (1 + _OVERLAP) * size).T)
        return cells[shapely.area(shapely.intersection(cells, outline)) > 0]

    def _cut(self, shapes: Sequence[shapely.Geometry], cells: Array) -> list[tuple[int, int, shapely.Geometry]]:
        """Returns the index of a shape, that of a cell, and the piece of the one that is in the other."""
        simpler = shapely.simplify(np.array(shapes, object), _SIMPLER * self._side_m, preserve_topology=False)
        which, cell = shapely.STRtree(cells).query(simpler, "intersects")
        return list(zip(which.tolist(), cell.tolist(), shapely.intersection(simpler[which], cells[cell]), strict=True))


def _rounded(line: shapely.Geometry) -> list[list[float]]:
    return shapely.get_coordinates(line).round(_DIGITS).tolist()


def _rings(area: shapely.Geometry) -> list[list[list[float]]]:
    return [_rounded(ring) for ring in shapely.get_rings(shapely.get_parts(shapely.get_parts(area)))]
