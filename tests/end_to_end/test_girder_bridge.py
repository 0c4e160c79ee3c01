import shutil

import numpy as np
import pytest

import crackgis
from crackgis.pipeline.loading import load
from crackgis.records.face import flattened
from crackgis.simulation.bridge_score import score_bridge
from crackgis.simulation.girder_bridge import GirderBridge, write_girder_bridge
from crackgis.simulation.girder_elements import write_bridge_file
from tests.helpers import Mapped, layer
from tests.true_quantities import true_quantities


@pytest.fixture(scope="module")
def girders(tmp_path_factory):
    folder = tmp_path_factory.mktemp("girders")
    truth = write_girder_bridge(folder / "photos", GirderBridge())
    return Mapped(folder / "photos", truth, crackgis.map_survey(folder / "photos", folder / "bridge.gpkg"))


@pytest.fixture(scope="module")
def found(girders):
    return score_bridge(girders.summary.output, girders.truth)


def test_cracks_are_found_on_the_narrow_faces_too(found):
    assert min(found.found, found.found_narrow) >= 0.95 and min(found.real, found.real_narrow) >= 0.97, found


def test_no_bearing_pad_or_branch_gives_a_width(girders):
    assert girders.summary.widest_mm < 2 * GirderBridge().cracking.width_mm[1]


def test_no_surface_is_in_two_faces_and_next_to_none_is_invented(found):
    reported_m2 = sum(member.reported_m2 for member in found.members)
    assert reported_m2 == pytest.approx(sum(member.shown_m2 for member in found.members), rel=0.05)
    assert all(member.reported_m2 < 1.03 * member.shown_m2 for member in found.members if member.shown_m2 > 0.5)
    assert found.on_no_member_m2 < 0.01 * reported_m2


def test_the_quantities_agree_with_the_true_members_and_cracks(girders, tmp_path):
    path = shutil.copy(girders.summary.output, tmp_path)
    crackgis.regrade(path, bridge=write_bridge_file(tmp_path / "elements.geojson", GirderBridge()))
    rows = layer(path, "quantities")
    totals, cracked = (each.groupby("element").quantity.sum() for each in (rows, rows[rows.severity > 0]))
    for name, (total, true_cracked) in true_quantities(GirderBridge(), girders.truth).items():
        assert totals[name] == pytest.approx(total, rel=0.005), name
        # A foot counts whole or not at all, and one foot is a tenth of the cap.
        assert np.abs(np.subtract(true_cracked, cracked.get(name, 0))).min() <= max(0.03 * total, 0.31), name


def test_each_faces_outline_coverage_and_quantities_give_one_area(girders):
    output = girders.summary.output
    quantities = layer(output, "quantities").groupby("element").quantity.sum()
    for face in load(output).faces:
        areas_m2 = (
            face.face.area_m2(flattened(face.face, face.outline)),
            layer(output, "faces").set_index("face_id").area_m2[face.face_id],
        )
        assert np.array([*areas_m2, quantities[face.face_id]]) == pytest.approx(face.area_m2, rel=0.03, abs=0.003)
