from dataclasses import replace
from datetime import date

import numpy as np
import pytest
import shapely
from affine import Affine

from crackgis.assessment.grading import assess
from crackgis.assessment.intake import inspection_of
from crackgis.assessment.standard import load_standard
from crackgis.geometry.face import Face
from crackgis.records.bridge import Bridge, Element, Unit
from crackgis.records.coverage import Coverage
from crackgis.records.inspection import Provenance
from crackgis.records.review import Review
from crackgis.records.survey import MappedFace, Picture, Survey
from tests.drawn_survey import FACES, FRAME, UTM, crack

FOOT = 0.3048
DECK = FACES[0], (10, 4)
SOFFIT = Face(np.array([0, 4, 99.7]), np.diag([1.0, -1, -1])), (10, 4)
SLAB = Element("Slab", shapely.box(0, 0, 10, 4))
ARC = np.linspace(-0.5, 0.5, 50)


def assessed(tmp_path, faces, cracks=(), *elements, finest_mm=0.2):
    mapped = [
        MappedFace(
            face,
            [Coverage(shapely.box(0, 0, *size), 2 * finest_mm, finest_mm, 2)],
            None,
            Picture(b"", Affine.identity()),
        )
        for face, size in faces
    ]
    survey = Survey(FRAME, UTM, mapped, list(cracks), [], date(2026, 5, 1), "the tags", "a drawing", 0.0, [])
    inspection = inspection_of(survey, tmp_path / "a.gpkg", tmp_path, Provenance(), load_standard(None))
    return assess(replace(inspection, bridge=Bridge(elements=elements)))


def amounts(inspection):
    return {row.state: row.quantity for row in inspection.quantities if row.quantity}


def with_wide_stretch(length_m, wide_m):
    """A fine crack, of which a stretch near its start is 2 mm wide. Its `width_max_mm` is as a survey would have it."""
    fine = crack([(0.1, 1.0), (0.1 + length_m, 1.0)], width_mm=0.1)
    along_m = fine.widths_at[:, 0]
    widths_mm = np.where((along_m > 0.35) & (along_m < 0.35 + wide_m), 2.0, 0.1)
    return replace(fine, widths_mm=widths_mm, width_mean_mm=widths_mm.mean(), width_max_mm=np.percentile(widths_mm, 95))


@pytest.mark.parametrize(("wide_m", "graded_mm", "severity"), [(0.2, 2.0, 3), (0.02, 0.29, 1)])
def test_a_wide_stretch_of_20_cm_grades_a_long_fine_crack(tmp_path, wide_m, graded_mm, severity):
    (found,) = assessed(tmp_path, [DECK], [with_wide_stretch(9, wide_m)]).cracks
    assert (found.size.width_max_mm, found.grade.width_graded_mm, found.grade.severity) == (0.1, graded_mm, severity)


def test_each_foot_takes_the_state_of_the_stretch_in_it(tmp_path):
    inspection = assessed(tmp_path, [DECK], [with_wide_stretch(9, 0.2)], replace(SLAB, unit=Unit.LENGTH))
    assert amounts(inspection) == pytest.approx(
        {"CS3 poor": FOOT, "CS1 good": 29 * FOOT, "sound": 10 - 30 * FOOT}, abs=0.002
    )
    overridden = replace(inspection.cracks[0], review=Review(overrides={inspection.standard.scale: 4}))
    assert amounts(assess(replace(inspection, cracks=[overridden])))["CS4 severe"] == pytest.approx(
        30 * FOOT, abs=0.002
    )


def test_borderline_goes_by_the_sigma_of_the_width_that_grades(tmp_path):
    measured = with_wide_stretch(9, 0.2)
    measured = replace(measured, widths_mm=measured.widths_mm.clip(0, 1.4), widths_sigma_mm=0.05 * measured.widths_mm)
    (found,) = assessed(tmp_path, [DECK], [measured]).cracks
    assert (found.grade.severity, found.grade.borderline) == (3, True)


@pytest.mark.parametrize(
    ("faces", "named", "state"),
    [
        ([DECK, SOFFIT], (), "sound"),
        ([DECK, SOFFIT], ("deck", "soffit"), "sound"),
        ([DECK], (), "sound"),
        ([SOFFIT], ("soffit",), "sound"),
        ([SOFFIT], (), "not assessable"),
        ([SOFFIT], ("deck", "soffit"), "not assessable"),
        ([DECK], ("deck", "soffit"), "not assessable"),
    ],
)
def test_a_slab_counts_once_and_one_side_does_not_stand_for_the_other(tmp_path, faces, named, state):
    assert amounts(assessed(tmp_path, faces, [], replace(SLAB, faces=named))) == {state: 40}


def test_a_crack_through_a_slab_fills_its_feet_once_with_the_worse_state(tmp_path):
    top = crack([(1.0, 0.65), (1.0, 1.5)])
    below = replace(top, faces=[1], widths_face=top.widths_face + 1, lines=[top.lines[0] - (0, 0, 0.3)])
    below = replace(below, widths_at=top.widths_at - (0, 0, 0.3), widths_mm=4 * top.widths_mm, width_max_mm=2)
    found = amounts(assessed(tmp_path, [DECK, SOFFIT], [top, below], SLAB))
    assert found == pytest.approx({"CS3 poor": 3 * FOOT**2, "sound": 40 - 3 * FOOT**2}, abs=0.01)


@pytest.mark.parametrize(("share", "state"), [(1, "sound"), (0.7, "not assessable"), (0.4, "not assessable")])
def test_a_round_pier_is_sound_only_when_seen_all_round(tmp_path, share, state):
    pier = Face(np.array([0.5, 0, 90]), np.array([(0.0, 1, 0), (0, 0, 1), (1, 0, 0)]), radius_m=0.5)
    element = Element("Pier", shapely.Point(0, 0).buffer(0.55), unit=Unit.EACH)
    assert amounts(assessed(tmp_path, [(pier, (share * np.pi - 0.001, 3))], [], element)) == {state: 1}


@pytest.mark.parametrize(("sides", "state"), [(4, "sound"), (3, "not assessable"), (1, "not assessable")])
def test_a_square_pier_is_sound_only_when_seen_all_round(tmp_path, sides, state):
    outward = np.array([(1.0, 0, 0), (0, 1, 0), (-1, 0, 0), (0, -1, 0)])[:sides]
    along = np.cross((0, 0, 1), outward)
    faces = [(Face((n - u) / 2, np.array([u, (0, 0, 1), n])), (1, 3)) for n, u in zip(outward, along, strict=True)]
    element = Element("Pier", shapely.box(-0.5, -0.5, 0.5, 0.5), unit=Unit.EACH)
    assert amounts(assessed(tmp_path, faces, [], element)) == {state: 1}


@pytest.mark.parametrize(
    ("outline", "length_m"),
    [
        (shapely.Polygon([(0, 0), (3, 0), (3.5, 0.9), (0.5, 0.9)]), 3),
        (shapely.LineString([(0.5, 0), (7.5, 0)]).buffer(0.5), 8),
        (shapely.LineString(20 * np.c_[np.sin(ARC), np.cos(ARC)] - (0, 19)).buffer(0.3, cap_style="flat"), 20),
    ],
    ids=["skewed", "round-nosed", "curved"],
)
def test_a_running_length_is_that_of_the_centre_line(tmp_path, outline, length_m):
    rows = assessed(tmp_path, [DECK], (), Element("Girder", outline, unit=Unit.LENGTH)).quantities
    assert sum(row.quantity for row in rows) == pytest.approx(length_m, rel=0.005)


def test_advice_on_pixel_size_follows_each_elements_table(tmp_path):
    def advice(material, finest_mm):
        inspection = assessed(tmp_path, [DECK], [], replace(SLAB, material=material), finest_mm=finest_mm)
        return " ".join(inspection.notes)

    assert "prestressed elements" in advice("prestressed", 0.2) and "limit of 0.1 mm" in advice("prestressed", 0.2)
    assert (
        not advice("reinforced", 0.2) and "limit of 0.3 mm" in advice("reinforced", 0.5) and not advice("asphalt", 0.5)
    )
