from functools import partial

import pytest

from crackgis.simulation.flight import Flight, write_flight
from crackgis.simulation.scene import Cracking
from tests.orientation.placed import placed

SMALL_PHOTOS = {"size_px": (800, 600), "focal_px": 600.0, "cracking": Cracking(per_m2=0.02, joint_spacing_m=None)}


def flown(folder, flight):
    """Returns `placed` for a new flight, with its folder and true cameras as the first two of its `args`."""
    return partial(placed, folder, write_flight(folder, flight).cameras)


@pytest.fixture(scope="session")
def near(tmp_path_factory):
    """Three strips at 2.4 m, with RTK and a laser."""
    return flown(tmp_path_factory.mktemp("near"), Flight(gsd_mm=4, laser=True, seed=520, **SMALL_PHOTOS))


@pytest.fixture(scope="session")
def far(tmp_path_factory):
    """The same at 12 m, where plain fixes give a scale."""
    return flown(tmp_path_factory.mktemp("far"), Flight(gsd_mm=20, seed=521, **SMALL_PHOTOS))
