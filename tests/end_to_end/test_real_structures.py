import pytest

import crackgis
from tests.real_structures import score_structure


@pytest.mark.parametrize("name", ["fountain", "entry"])
def test_a_real_building_is_mapped_true(data, tmp_path, name):
    folder = data / "structures" / name
    summary = crackgis.map_survey(folder / "photos", tmp_path / "o.gpkg")
    found = score_structure(summary.output, folder)
    assert found.placed == 1 and found.orientation_deg <= 0.1, found
    assert found.found >= 0.9 and found.width_error <= 0.15, found
    assert found.searched_true >= 0.95 and found.faces_true >= 0.9 and found.building_searched >= 0.7, found
    assert found.false_m <= 2, found
    assert summary.widest_mm < 15  # the black downpipe of `entry` is 40 mm wide
    assert summary.faces[0].face == "wall" and summary.faces[0].area_m2 > 2 * summary.faces[1].area_m2
