"""Writes the simulated girder bridge's axis and elements as an engineer would draw them, as a bridge file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import geopandas
import shapely
import shapely.affinity

from crackgis.geometry.frames import WGS84, LocalFrame
from crackgis.simulation.drone import FACE_HEIGHT_M
from crackgis.simulation.girder_design import (
    CAP_DEPTH_M,
    CAP_WIDTH_M,
    DIAPHRAGM_M,
    KERB_HEIGHT_M,
    PARAPET_TOP_Z_M,
    PARAPET_WIDTH_M,
    SOFFIT_Z_M,
    GirderBridge,
)

_FLANGE_M = 0.26  # to each side of a girder's centre
_SLACK_M = 0.03  # by which a limit of height keeps clear of a level face


def write_bridge_file(path: Path, bridge: GirderBridge) -> Path:
    rows = [{"name": "axis", "geometry": shapely.LineString([(x_m, 0) for x_m in bridge.ends_x_m])}, *_elements(bridge)]
    drawn = geopandas.GeoDataFrame(rows, crs=LocalFrame.around(bridge.site, WGS84).crs)
    drawn.set_geometry(drawn.rotate(bridge.bearing_deg, origin=(0, 0))).to_crs(WGS84).to_file(path)
    return path


def _elements(bridge: GirderBridge) -> Iterator[dict[str, Any]]:
    def element(
        name: str, number: str | None, outline: shapely.Geometry, low_m: float, high_m: float
    ) -> dict[str, Any]:
        heights = {"z_min": FACE_HEIGHT_M + low_m, "z_max": FACE_HEIGHT_M + high_m}
        return {"name": name, "element_number": number, "geometry": outline, **heights}

    def skewed(x_m: tuple[float, float], y_m: tuple[float, float]) -> shapely.Polygon:
        return shapely.affinity.affine_transform(
            shapely.box(x_m[0], y_m[0], x_m[1], y_m[1]), (1, bridge.skew[0], 0, 1, 0, 0)
        )

    ends_m, half_m, girders_y_m = bridge.ends_x_m, bridge.half_width_m, bridge.girders_y_m.tolist()
    under_deck_m, over_kerb_m = SOFFIT_Z_M - _SLACK_M, KERB_HEIGHT_M + _SLACK_M
    under_girder_m, under_cap_m = bridge.girder_bottom_z_m - _SLACK_M, bridge.cap_top_z_m - CAP_DEPTH_M - _SLACK_M
    yield element("Deck", "12", skewed(ends_m, (-half_m, half_m)), under_deck_m, over_kerb_m)
    for name, side in (("Left parapet", 1), ("Right parapet", -1)):
        outline = skewed(ends_m, (side * (half_m - PARAPET_WIDTH_M), side * half_m))
        yield element(name, "331", outline, over_kerb_m, PARAPET_TOP_Z_M + _SLACK_M)
    for n, y_m in enumerate(girders_y_m, 1):
        outline = skewed(ends_m, (y_m - _FLANGE_M, y_m + _FLANGE_M))
        yield element(f"Girder {n}", "110", outline, under_girder_m, under_deck_m)
    for x_m in bridge.diaphragms_x_m.tolist():
        outline = skewed((x_m - DIAPHRAGM_M / 2, x_m + DIAPHRAGM_M / 2), (girders_y_m[0], girders_y_m[-1]))
        yield element("Diaphragms", None, outline, under_girder_m, under_deck_m)
    cap = skewed((-CAP_WIDTH_M / 2, CAP_WIDTH_M / 2), (girders_y_m[0] - 0.5, girders_y_m[-1] + 0.5))
    yield element("Pier cap", "234", cap, under_cap_m, under_girder_m)
    for n, y_m in enumerate(bridge.columns_y_m.tolist(), 1):
        outline = shapely.Point(bridge.at(0, y_m, 0)[:2]).buffer(bridge.column_radius_m)
        yield element(f"Column {n}", "205", outline, bridge.water_z_m, under_cap_m)
