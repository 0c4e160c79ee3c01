"""Counts the cracked feet of the simulated girder bridge from its true cracks, with none of the product's counting."""

from collections import defaultdict

import numpy as np
import shapely
from scipy.spatial.transform import Rotation

from crackgis.simulation.drone import FACE_HEIGHT_M
from crackgis.simulation.girder_design import ALONG, KERB_HEIGHT_M, PARAPET_WIDTH_M
from crackgis.simulation.solids import nearest_surface

FOOT_M = 0.3048


def true_quantities(bridge, truth):
    """Returns each element's total and its cracked part as counted from each of its ends or corners."""
    world = np.concatenate([line[::3] for crack in truth.cracks for line in crack.lines])
    surfaces = [face.surface for face in truth.faces]
    members = [surfaces[i].member for i in nearest_surface(surfaces, world, 0.02)]
    points = (world - (0, 0, FACE_HEIGHT_M)) @ Rotation.from_euler("Z", bridge.bearing_deg, degrees=True).as_matrix()
    by_element = defaultdict(list)
    for member, point in zip(members, points, strict=True):
        parapet = member == "deck" and point[2] > KERB_HEIGHT_M + 0.03
        name = f"{'Left' if point[1] > 0 else 'Right'} parapet" if parapet else member.capitalize()
        by_element["Pier cap" if "seat" in name else name].append(point)

    def feet(name, start, way, length_m):
        along_m = ((np.reshape(by_element[name], (-1, 3)) - start) @ way).clip(0, length_m - 1e-6)
        starts_m = [np.unique(each // FOOT_M) * FOOT_M for each in (along_m, length_m - along_m)]
        return length_m, [np.minimum(FOOT_M, length_m - each).sum() for each in starts_m]

    (back_m, front_m), half_m, across = bridge.ends_x_m, bridge.half_width_m, np.linalg.norm(bridge.skew)
    deck = shapely.MultiPoint(
        [bridge.at(x, y, 0)[:2] for x in (back_m, front_m) for y in (-half_m, half_m)]
    ).convex_hull
    squares_m2 = []
    for corner in shapely.get_coordinates(deck.envelope)[:4]:
        low = corner + np.unique((np.array(by_element["Deck"])[:, :2] - corner) // FOOT_M, axis=0) * FOOT_M
        squares_m2.append(shapely.area(shapely.intersection(shapely.box(*low.T, *(low + FOOT_M).T), deck)).sum())
    middles_m = {f"Girder {n}": y_m for n, y_m in enumerate(bridge.girders_y_m, 1)}
    middles_m |= {"Left parapet": half_m - PARAPET_WIDTH_M / 2, "Right parapet": PARAPET_WIDTH_M / 2 - half_m}
    cap_m = (np.ptp(bridge.girders_y_m) + 1) * across
    return {
        "Deck": (deck.area, squares_m2),
        "Pier cap": feet("Pier cap", bridge.at(0, bridge.girders_y_m[0] - 0.5, 0), bridge.skew / across, cap_m),
        **{name: feet(name, bridge.at(back_m, y_m, 0), ALONG, front_m - back_m) for name, y_m in middles_m.items()},
    }
