from dataclasses import replace

import pytest

from crackgis.simulation.girder_bridge import GirderBridge, write_girder_bridge

# The demo's bridge and flight, in photos of a quarter the size, with cracks as many pixels wide.
COARSE_BRIDGE = GirderBridge(
    size_px=(400, 300), focal_px=325, gsd_mm=6, cracking=replace(GirderBridge.cracking, width_mm=(5, 12)), vehicle=True
)


@pytest.fixture(scope="session")
def girder_photos(tmp_path_factory):
    return tmp_path_factory.mktemp("girder_bridge")


@pytest.fixture(scope="session")
def truth(girder_photos):
    return write_girder_bridge(girder_photos, COARSE_BRIDGE)
