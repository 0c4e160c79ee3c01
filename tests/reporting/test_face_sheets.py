import numpy as np
import pytest
import shapely

from crackgis.pipeline.loading import load
from crackgis.reporting.face_sheets import face_sheets, guides
from crackgis.reporting.labels import place_labels
from crackgis.reporting.units import Units
from tests.drawn_survey import bridge_file, crack, mapped


def test_sheets_are_named_by_element_and_follow_the_axis(tmp_path):
    elements = {"Deck": (0, 0, 10, 4, {"face": "deck"}), "Girder": (0, -0.1, 10, 0.1, {"face": "wall"})}
    westwards = bridge_file(tmp_path / "b.geojson", axis=((15, 3), (-5, 3)), **elements)
    inspection = load(mapped(tmp_path / "a.gpkg", [crack([(1, 1), (1, 2)])], bridge=westwards).output)
    deck, girder = face_sheets(inspection)
    assert (deck.title, girder.title) == ("Deck: top (F1)", "Girder: side facing south (F2)")
    assert deck.north == pytest.approx([0, -1], abs=1e-3) and deck.axis[0][:, 1] == pytest.approx(-3, abs=1e-3)
    assert deck.cracks[0][1][0][[0, -1]] == pytest.approx(np.array([(-1, -1), (-1, -2)]), abs=1e-3)

    stations = {
        each.text: each.line[0, 0] for each in guides(inspection, deck, Units.METRIC, 1) if each.kind == "station"
    }
    assert stations == pytest.approx({"6": -9, "8": -7, "10": -5, "12": -3, "14": -1}, abs=1e-3)
    heights = {
        each.text: each.line[0, 1] for each in guides(inspection, girder, Units.US, 0.2) if each.kind == "height"
    }
    assert heights == pytest.approx({str(ft): ft * 0.3048 - 99 for ft in range(325, 329)}, abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_labels_stay_in_bounds_and_off_each_other(seed):
    random, bounds = np.random.default_rng(seed), np.array([(0, 0), (10, 4.0)])
    lines = [random.uniform(*bounds) + random.normal(0, 0.1, (9, 2)).cumsum(axis=0) for _ in range(200)]
    sizes = [(random.uniform(0.4, 0.9), 0.15) for _ in lines]
    placed = [(each, size) for each, size in zip(place_labels(lines, sizes, bounds), sizes, strict=True) if each]
    boxes = [shapely.box(*each.corner, *each.corner + size) for each, size in placed]
    assert len(boxes) > 120 and shapely.box(*bounds.ravel()).covers(shapely.union_all(boxes))
    assert shapely.union_all(boxes).area == pytest.approx(shapely.area(boxes).sum())
