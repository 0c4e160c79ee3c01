from dataclasses import replace

import cv2
import numpy as np
import pytest

from crackgis.geometry.camera import Camera, Lens, rotation_from_gimbal
from crackgis.simulation.texture import concrete_albedo
from crackgis.surfaces.depth import confirmed, depth_map, map_camera
from crackgis.surfaces.pictures import reduced_copy
from crackgis.surfaces.raycast import ranges_on

LENS = Lens(400, 300, 380, 380, 203, 147, k1=-0.12, k2=0.02)
FULL_SIZE = LENS.resized(1600, 1200)


def slab(left, right, near, far, height):
    a, b, c, d = (left, near, height), (right, near, height), (right, far, height), (left, far, height)
    return [(a, b, c), (a, c, d)]


DECK_WITH_A_STEP = np.array(slab(-9, 9, -9, 9, 0) + slab(0.2, 0.7, -0.4, 0.3, 0.4), float)


def photo(camera, texture, rng):
    range_m = ranges_on(DECK_WITH_A_STEP, camera, False)
    rays = camera.rays(np.indices(range_m.shape)[::-1].reshape(2, -1).T.astype(float))
    x, y, z = (camera.centre + rays / np.linalg.norm(rays, axis=1, keepdims=True) * range_m.reshape(-1, 1)).T
    where = (np.column_stack([x + 3 * z, y]) / 0.005).reshape(*range_m.shape, 2).astype(np.float32)
    grey = 150 * cv2.remap(texture, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)
    return (grey + rng.normal(0, 0.7, grey.shape)).clip(0, 255).astype(np.uint8)


def depth_maps(cameras, greys, rng):
    """The tie points are all on the deck, so the step has to be found."""
    photos = [
        reduced_copy(np.dstack([grey] * 3), 4, FULL_SIZE).posed(replace(c, lens=FULL_SIZE))
        for grey, c in zip(greys, cameras, strict=True)
    ]
    ties, maps = np.column_stack([rng.uniform(-3, 3, (900, 2)), np.zeros(900)]), []
    for own in photos:
        shown = ties[own.camera.inset_px(own.camera.project(ties)) > 0]
        maps.append(depth_map(own, shown, [other for other in photos if other is not own]))
    return [confirmed(own, [other for other in maps if other is not own]) for own in maps]


def errors(depth):
    return np.abs(depth.range_m / ranges_on(DECK_WITH_A_STEP, depth.camera, False) - 1)


@pytest.mark.parametrize("seed", range(5))
def test_ranges_are_true_whichever_way_the_camera_moves_and_turns(seed):
    rng = np.random.default_rng(seed)
    way = rng.normal(0, (1, 1, 0.2))
    centres = (0, 0, 2.5) + np.outer([0, -0.5, 0.5], way / np.linalg.norm(way))
    cameras = [Camera(LENS, rotation_from_gimbal(rng.uniform(0, 360), rng.uniform(-90, -84), 0), c) for c in centres]
    texture = concrete_albedo(rng, (900, 900))
    depth = depth_maps(cameras, [photo(camera, texture, rng) for camera in cameras], rng)[0]
    error, on_step = errors(depth), ranges_on(DECK_WITH_A_STEP[2:], map_camera(cameras[0]), False) > 0
    on_step = cv2.erode(on_step.astype(np.uint8), np.ones((5, 5), np.uint8)) > 0  # a window blurs its edge
    assert np.nanmedian(error) < 0.001 and np.mean(error > 0.012) < 0.015
    assert np.mean(error < 0.012) > 0.65 and np.mean(error[on_step] < 0.012) > 0.85


def test_texture_that_repeats_along_the_flight_gets_its_true_range_and_a_passing_car_gets_none():
    rng = np.random.default_rng(7)
    cameras = [Camera(LENS, rotation_from_gimbal(0, -90, 0), np.array([x, 0, 2.5])) for x in (-1.5, -2, -1)]
    liner = concrete_albedo(rng, (900, 50))
    greys = [photo(camera, liner, rng) for camera in cameras]
    greys[0][100:200, 150:250] = (120 * concrete_albedo(rng, (100, 100))).clip(0, 255)
    depth = depth_maps(cameras, greys, rng)[0]
    assert np.mean(errors(depth) < 0.012) > 0.8 and np.mean(errors(depth) > 0.012) < 0.005
    assert depth.unmatched[55:95, 80:120].mean() > 0.95


def test_rays_meet_the_nearest_triangle_even_one_that_reaches_behind_the_camera():
    camera = Camera(Lens(100, 80, 90, 90, 49.5, 39.5, k1=-0.1), rotation_from_gimbal(0, -70, 0), np.zeros(3))
    triangles = np.array(
        [[(-900, -900, -10), (900, -900, -10), (0, 900, -10)], [(0, -50, -4), (50, 0, -4), (0, 50, -4)]]
    )
    rays = camera.rays(np.indices((80, 100))[::-1].reshape(2, -1).T.astype(float))
    points = (
        rays / np.linalg.norm(rays, axis=1, keepdims=True) * ranges_on(triangles * 1.0, camera, True).reshape(-1, 1)
    )
    clear = np.abs(points[:, 0]) > 0.15  # of the slab's edge
    assert clear.mean() > 0.9 and points[clear, 2] == pytest.approx(np.where(points[clear, 0] > 0, -4, -10), abs=1e-4)
