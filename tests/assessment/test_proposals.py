"""The elements that are proposed for the true faces of a simulated girder bridge."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
import shapely
from affine import Affine
from scipy.spatial.transform import Rotation

from crackgis.assessment.bridge_edits import assigned, holders
from crackgis.assessment.grading import assess
from crackgis.assessment.proposals import proposed
from crackgis.geometry.face import Face
from crackgis.pipeline.loading import load
from crackgis.records.bridge import Element, Unit
from crackgis.records.coverage import Coverage
from crackgis.records.face import SurveyedFace, lifted
from crackgis.simulation.girder_design import GirderBridge, members
from crackgis.simulation.solids import exposed_surfaces
from tests.drawn_survey import crack, survey


@pytest.mark.parametrize(("girders", "skew_deg", "bearing_deg"), [(3, 20, 35), (2, 0, 100)])
def test_each_member_of_a_girder_bridge_becomes_one_element(tmp_path, girders, skew_deg, bearing_deg):
    design, turn = GirderBridge(girders=girders, skew_deg=skew_deg), Rotation.from_euler("Z", bearing_deg, degrees=True)
    surfaces = [each for each in exposed_surfaces(members(design)) if each.material == "concrete" and each.area_m2 > 1]
    surfaces.sort(key=lambda each: -each.area_m2)
    faces = []
    for n, each in enumerate(surfaces):
        face = replace(each.face, origin=turn.apply(each.face.origin), axes=turn.apply(each.face.axes))
        coverage, areas_m2 = [Coverage(each.polygon_uv, 0.4, 0.2, 2)], np.array([each.area_m2])
        outline = lifted(face, each.polygon_uv.convex_hull)
        faces.append(SurveyedFace(f"F{n}", face, outline, coverage, areas_m2, b"", Affine.identity()))
    site = replace(load(survey(tmp_path / "a.gpkg", [crack([(1, 1), (2, 1)])])), faces=faces)
    bridge = proposed(site)

    kinds = Counter(element.name.rstrip(" 0123456789") for element in bridge.elements)
    diaphragms = kinds.pop("Diaphragm")
    assert kinds == {"Deck": 1, "Parapet": 2, "Girder": girders, "Pier cap": 1, "Column": len(design.columns_y_m)}
    assert len(design.diaphragms_x_m) <= diaphragms <= len(design.diaphragms_x_m) * (girders - 1)
    held, found = holders(replace(site, bridge=bridge)), defaultdict(set)
    for face, surface in zip(faces, surfaces, strict=True):
        found[surface.member].add(held[face.face_id])
    assert None not in held.values()
    assert all(len(found[f"girder {n + 1}"]) == 1 for n in range(girders)) and found["pier cap"] == {"Pier cap"}
    run = np.diff(bridge.axis.coords, axis=0)[0]
    assert np.degrees(np.arctan2(run[1], run[0])) % 180 == pytest.approx(bearing_deg, abs=0.5)


def test_a_curved_wall_keeps_its_curve_and_its_length(tmp_path):
    radius_m, area_uv = 30.0, shapely.box(70, 0, 115, 1)
    curved = Face(axes=np.array([(1.0, 0, 0), (0, 0, 1), (0, -1, 0)]), radius_m=radius_m)
    coverage, outline = [Coverage(area_uv, 0.4, 0.2, 2)], lifted(curved, area_uv)
    face = SurveyedFace("F1", curved, outline, coverage, np.array([45.0]), b"", Affine.identity())
    site = replace(load(survey(tmp_path / "a.gpkg", [crack([(1, 1), (2, 1)])])), faces=[face], cracks=[])
    graded = assess(assigned(site, face, Element("Parapet", shapely.Polygon(), unit=Unit.LENGTH)))
    assert sum(row.quantity for row in graded.quantities) == pytest.approx(45, rel=0.01)
