"""Puts the drawing together, and saves it with the pictures that it shows."""

from pathlib import Path

import numpy as np
from ezdxf import zoom

from crackgis.files import as_text, publishing
from crackgis.records.inspection import Inspection
from crackgis.reporting.dxf.drawing import Drawing
from crackgis.reporting.dxf.faces import draw_faces, is_issued
from crackgis.reporting.dxf.plan import draw_plan
from crackgis.reporting.dxf.schedule import draw_schedule
from crackgis.reporting.dxf.sheets import Sheets
from crackgis.reporting.report.wording import Figures, Subject
from crackgis.reporting.units import Units

_MARGIN_MM = 25.0  # round the first view, as the drawing opens


def write_dxf(path: Path, inspection: Inspection, only: str | None, units: Units, picture_folder: Path) -> None:
    """Draws every face, or `only` one, in metres or in feet. The folder for the pictures is beside the drawing."""
    subject = Subject(inspection, Figures(units))
    drawing = Drawing(subject, as_text(picture_folder.name))
    sheets, faces = Sheets(drawing), [sheet for name, sheet in subject.sheets.items() if only in (None, name)]
    plan = draw_plan(drawing, faces, only is None, sheets.largest_view_mm)
    # Under the plan, so that the drawing's extents are not those of two specks half a continent apart.
    top_left = np.zeros(2) if plan is None else plan.pen.at(plan.bounds[0])
    views = list(draw_faces(drawing, faces, top_left, sheets.largest_view_mm))
    sheets.show("Plan", [] if plan is None else [plan])
    sheets.show("Faces", views)
    draw_schedule(sheets, subject, with_quantities=only is None)
    scraps = sum(not is_issued(face, faces) for face in faces)
    sheets.finish(inspection.particulars.structure_name or as_text(inspection.path.stem), scraps)

    first = plan or views[0]
    low, high = first.pen.at(first.bounds + np.array([[-1], [1]]) * _MARGIN_MM * first.pen.mm).tolist()
    zoom.window(drawing.document.modelspace(), low, high)
    drawing.document.saveas(path)
    picture_folder.mkdir(exist_ok=True)
    for name, content in drawing.pictures.items():
        with publishing(picture_folder / name.rpartition("/")[2]) as draft:
            draft.write_bytes(content)
