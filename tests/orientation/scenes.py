"""Scenes that mislead a matcher."""

from dataclasses import replace

import cv2
import numpy as np

from crackgis.geometry.camera import Camera, rotation_from_gimbal
from crackgis.simulation.drone import FACE_HEIGHT_M, Card, Drone
from crackgis.simulation.flight import write_flight
from crackgis.simulation.texture import concrete_albedo

YARD_M = np.array([3.0, 2.2])  # from the middle to the walls
WALL_HEIGHT_M = 2.2
TEXEL_M = 0.004


def write_repeating_flight(folder, flight, period_m=0.25, cracks=True):
    """Flies over concrete whose texture repeats exactly, with nothing but its cracks to break the pattern."""
    scene = flight.scene(np.random.default_rng(flight.seed))
    side = round(period_m / scene.pixel_m)
    times = np.ceil((flight.size_m[::-1] - 2 * scene.corner_uv) / period_m).astype(int) + 1
    fine = np.tile(scene.fine[:side, :side], times)
    plain = np.ones((4, 4), np.float32)
    scene = replace(scene, mottle=plain, fine=fine, joints=[], cracks=scene.cracks if cracks else [])
    return write_flight(folder, flight, revisit=(flight, scene))


def windowed_walls(rng, stains=0.5):
    """Draws four walls with rows of one and the same window, on render that is only faintly stained."""
    window = cv2.resize(rng.uniform(0.1, 1.3, (12, 8)).astype(np.float32), (72, 108), interpolation=cv2.INTER_NEAREST)
    walls = []
    for half_m in np.tile(YARD_M[::-1], 2):
        shape = round(WALL_HEIGHT_M / TEXEL_M), round(2 * half_m / TEXEL_M)
        wall = 1 + stains * (concrete_albedo(rng, shape, 1.5) - 1)
        for top in range(30, shape[0] - 108, 175):
            for left in range(40, shape[1] - 72, 135):
                wall[top : top + 108, left : left + 72] = window
        walls.append(wall.astype(np.float32))
    return walls


def write_courtyard(folder, walls, count=19, seed=0, station_deg=160, **drone):
    """Photographs the walls from a loop inside them, turning far between photos. Returns the true cameras.

    `station_deg` is the angle, at the middle of the yard, between where the camera stands and where it looks.
    """
    rng = np.random.default_rng(seed)
    settings = {"size_px": (1152, 768), "focal_px": 1035.0, "position_error_m": 0.009} | drone
    card, ground = Card(folder, Drone(**settings), rng), concrete_albedo(rng, (1200, 1600), 0.5)
    lens, origin = card.drone.lens, np.array([0, 0, FACE_HEIGHT_M])
    pixels = np.indices((lens.height, lens.width))[::-1].reshape(2, -1).T
    local = np.column_stack([lens.to_ideal(pixels), np.ones(len(pixels))]).astype(np.float32)
    for bearing in np.radians((np.arange(count) + rng.uniform(-0.3, 0.3, count)) * 360 / count):
        station = bearing + np.radians(station_deg)
        spot = 0.55 * YARD_M * (np.sin(station), np.cos(station)) + rng.normal(0, 0.08, 2)
        rotation = rotation_from_gimbal(np.degrees(bearing) + rng.normal(0, 4), rng.normal(10, 2), rng.normal(0, 1))
        light = _yard_light(np.append(spot, 0.3), local @ rotation.astype(np.float32), walls, ground, lens.width)
        card.save(Camera(lens, rotation, origin + (*spot, 0.3)), light, 3.0)
    return card.cameras


def _yard_light(centre, rays, walls, ground, width):
    rays = np.where(np.abs(rays) < 1e-6, 1e-6, rays)
    reach = (np.sign(rays) * (*YARD_M, 0) - centre) / rays
    reach[rays[:, 2] > 0, 2] = np.inf
    axis, hit = reach.argmin(axis=1), centre + rays * reach.min(axis=1)[:, None]

    def sampled(texture, across, down):
        where = (np.column_stack([across, down]) * texture.shape[::-1]).astype(np.float32)
        return cv2.remap(
            texture, where.reshape(-1, width, 2), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT
        ).ravel()

    light = sampled(ground, *(hit[:, :2] / YARD_M / 2 + 0.5).T)
    for wall, (facing, sign) in zip(walls, [(0, 1), (1, 1), (0, -1), (1, -1)], strict=True):
        across = (2 * facing - 1) * sign * hit[:, 1 - facing] / YARD_M[1 - facing] / 2 + 0.5
        shown = (axis == facing) & (sign * rays[:, facing] > 0)
        light = np.where(shown, sampled(wall, across, 1 - hit[:, 2] / WALL_HEIGHT_M), light)
    return np.where(hit[:, 2] > WALL_HEIGHT_M, 1.6, light).astype(np.float32).reshape(-1, width)
