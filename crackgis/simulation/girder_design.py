"""Gives the dimensions and concrete members of a skewed bridge on I-girders.

In the bridge's own axes x runs along it from the pier's centre, y to the left, and z up from the roadway.
"""

from dataclasses import dataclass

import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.simulation.drone import Drone
from crackgis.simulation.scene import Cracking
from crackgis.simulation.solids import Profile, Solid, column, prism, rectangle

ALONG, LEFT = np.array([1.0, 0, 0]), np.array([0.0, 1, 0])
SOFFIT_Z_M = -0.22
KERB_HEIGHT_M, KERB_WIDTH_M = 0.16, 0.4
PARAPET_TOP_Z_M, PARAPET_WIDTH_M = 0.62, 0.22
WEB_M = 0.18
DIAPHRAGM_M = 0.2
CAP_WIDTH_M, CAP_DEPTH_M = 0.9, 0.7
FLOWN_FROM_M = 1.0  # from the pier's centre, which leaves room for the drone beside the cap
_BACK_SPAN_M, _UNFLOWN_M = 5.0, 6.0
_BEARING_M, _SEAT_M = 0.06, 0.15
_FREEBOARD_M = 3.2  # from the water up to the cap


@dataclass(frozen=True, kw_only=True)
class GirderBridge(Drone):
    """Holds the bridge's dimensions and its flight. The defaults give a short stretch by the pier, in small photos."""

    size_px: tuple[int, int] = (1600, 1200)
    focal_px: float = 1300.0
    gsd_mm: float = 1.5
    overlap: tuple[float, float] = (0.7, 0.5)
    cracking: Cracking = Cracking(per_m2=0.6, width_mm=(1.2, 4.5), length_m=(0.4, 1.3), grain_m=(0.012, 0.03))
    length_m: float = 2.7  # of the strips; the bridge runs on at both ends
    skew_deg: float = 20.0
    girders: int = 3
    girder_spacing_m: float = 1.8
    girder_depth_m: float = 1.1
    overhang_m: float = 0.75  # of the deck, past an outer girder's centre
    column_radius_m: float = 0.35
    vehicle: bool = False  # parked with its bonnet in the last photos of the deck
    trees: bool = True
    aged: bool = False  # some cracks are wider than they would otherwise be, and a few are new

    def __post_init__(self) -> None:
        if self.girders < 2 or self.girder_spacing_m < 1 or self.girder_depth_m < 0.8 or self.overhang_m < 0.55:
            raise ValueError("It takes two or more girders, 1 m apart and 0.8 m deep, under an overhang of 0.55 m.")

    @property
    def skew(self) -> Array:
        """Returns the way along the pier's line, for each metre to the left."""
        return np.array([np.tan(np.radians(self.skew_deg)), 1, 0])

    @property
    def girders_y_m(self) -> Array:
        return self.girder_spacing_m * (np.arange(self.girders) - (self.girders - 1) / 2)

    @property
    def columns_y_m(self) -> Array:
        outermost_m = self.girders_y_m[-1] - 0.3 * self.girder_spacing_m
        return np.linspace(-outermost_m, outermost_m, self.girders - 1) if self.girders > 2 else np.zeros(1)

    @property
    def half_width_m(self) -> float:
        return float(self.girders_y_m[-1]) + self.overhang_m

    @property
    def kerb_y_m(self) -> float:
        return self.half_width_m - PARAPET_WIDTH_M - KERB_WIDTH_M

    @property
    def ends_x_m(self) -> tuple[float, float]:
        return -_BACK_SPAN_M, FLOWN_FROM_M + self.length_m + _UNFLOWN_M

    @property
    def diaphragms_x_m(self) -> Array:
        """Returns where each row of diaphragms stands. The first is over the pier."""
        return np.arange(0, self.ends_x_m[1] - 1, 3.2)

    @property
    def girder_bottom_z_m(self) -> float:
        return SOFFIT_Z_M - self.girder_depth_m

    @property
    def cap_top_z_m(self) -> float:
        return self.girder_bottom_z_m - _BEARING_M - _SEAT_M

    @property
    def water_z_m(self) -> float:
        return self.cap_top_z_m - CAP_DEPTH_M - _FREEBOARD_M

    def at(self, x_m: float, y_m: float, z_m: float) -> Array:
        """Returns a point whose `x_m` is counted from the pier's skewed line."""
        return np.array([x_m, 0, z_m]) + y_m * self.skew

    def lengthwise(self, member: str, material: str, profile: Profile, from_x_m: float, to_x_m: float) -> Solid:
        """Returns a prism with a profile in (y, z) and skewed ends."""
        return prism(member, material, profile, from_x_m * ALONG, self.skew, (to_x_m - from_x_m) * ALONG)

    def crosswise(self, member: str, material: str, profile: Profile, from_y_m: float, to_y_m: float) -> Solid:
        """Returns a prism with a profile in (x, z) that runs along the skew."""
        return prism(member, material, profile, from_y_m * self.skew, ALONG, (to_y_m - from_y_m) * self.skew)


def members(bridge: GirderBridge) -> list[Solid]:
    """Returns the deck with its kerbs and parapets, the girders and diaphragms, and the pier."""
    solids = [bridge.lengthwise("deck", "concrete", _deck_profile(bridge), *bridge.ends_x_m)]
    girders_y_m, cap_top_m, bottom_m = bridge.girders_y_m.tolist(), bridge.cap_top_z_m, bridge.girder_bottom_z_m
    for number, y_m in enumerate(girders_y_m, 1):
        girder = _girder_profile(y_m, bottom_m)
        seat = rectangle(y_m - 0.36, y_m + 0.36, cap_top_m, cap_top_m + _SEAT_M, ("right side", "left side"))
        pad = rectangle(y_m - 0.22, y_m + 0.22, bottom_m - _BEARING_M, bottom_m, ("right side", "left side"))
        solids += [
            bridge.lengthwise(f"girder {number}", "concrete", girder, *bridge.ends_x_m),
            bridge.lengthwise(f"bearing seat {number}", "concrete", seat, -0.33, 0.33),
            bridge.lengthwise(f"bearing {number}", "rubber", pad, -0.18, 0.18),
        ]
    for row, x_m in enumerate(bridge.diaphragms_x_m.tolist(), 1):
        half_m = DIAPHRAGM_M / 2 / np.cos(np.radians(bridge.skew_deg))
        wall = rectangle(x_m - half_m, x_m + half_m, bottom_m + 0.36, SOFFIT_Z_M, ("back", "front"))
        for bay, between_y_m in enumerate(zip(girders_y_m, girders_y_m[1:], strict=False), 1):
            solids.append(bridge.crosswise(f"diaphragm {row}.{bay}", "concrete", wall, *between_y_m))
    cap = rectangle(-CAP_WIDTH_M / 2, CAP_WIDTH_M / 2, cap_top_m - CAP_DEPTH_M, cap_top_m, ("back", "front"))
    solids.append(bridge.crosswise("pier cap", "concrete", cap, girders_y_m[0] - 0.5, girders_y_m[-1] + 0.5))
    for number, y_m in enumerate(bridge.columns_y_m.tolist(), 1):
        foot = bridge.at(0, y_m, bridge.water_z_m)
        solids.append(column(f"column {number}", "concrete", foot, bridge.column_radius_m, _FREEBOARD_M))
    return solids


def _mirrored(half: Profile, middle_y_m: float, top: str, bottom: str) -> Profile:
    """Completes a profile from its left half, given from the top down. The last corner's name is not used."""
    left = [(middle_y_m + y, z, f"left {side}") for y, z, side in half[:-1]]
    right = [(middle_y_m - y, z, f"right {side}") for (y, z, _), (*_, side) in zip(half[1:], half, strict=False)]
    (first_y, first_z, _), (last_y, last_z, _) = half[0], half[-1]
    return [(middle_y_m - first_y, first_z, top), *left, (middle_y_m + last_y, last_z, bottom), *right[::-1]]


def _deck_profile(bridge: GirderBridge) -> Profile:
    kerb_m, edge_m = bridge.kerb_y_m, bridge.half_width_m
    half = [
        (kerb_m, 0.0, "kerb face"),
        (kerb_m, KERB_HEIGHT_M, "kerb top"),
        (edge_m - PARAPET_WIDTH_M, KERB_HEIGHT_M, "parapet face"),
        (edge_m - PARAPET_WIDTH_M, PARAPET_TOP_Z_M, "parapet top"),
        (edge_m, PARAPET_TOP_Z_M, "fascia"),
        (edge_m, SOFFIT_Z_M, ""),
    ]
    return _mirrored(half, 0, "roadway", "soffit")


def _girder_profile(y_m: float, bottom_z_m: float) -> Profile:
    half = [
        (0.22, SOFFIT_Z_M, "top flange edge"),
        (0.22, SOFFIT_Z_M - 0.11, "top flange slope"),
        (WEB_M / 2, SOFFIT_Z_M - 0.2, "web"),
        (WEB_M / 2, bottom_z_m + 0.32, "bottom flange slope"),
        (0.26, bottom_z_m + 0.17, "bottom flange edge"),
        (0.26, bottom_z_m, ""),
    ]
    return _mirrored(half, y_m, "top", "underside")
