import json

import numpy as np
import pytest

from crackgis.geometry.camera import Camera
from tests.orientation.placed import placed


def surveyed_cameras(folder):
    cameras = json.loads((folder / "truth.json").read_text())["cameras"]
    return {name: Camera(None, np.array(c["rotation"]).T, np.array(c["centre"])) for name, c in cameras.items()}


@pytest.mark.parametrize(("name", "count"), [("fountain", 11), ("entry", 10)])
def test_a_real_facade_is_oriented_to_a_tenth_of_a_degree(data, name, count):
    result = placed(data / "structures" / name / "photos", surveyed_cameras(data / "structures" / name))
    assert (result.placed, result.groups) == (count, 1) and result.all_pairs_deg < 0.1 and not result.notes
    assert abs(result.scale_error) < 2 * result.scale.sigma < 0.02
