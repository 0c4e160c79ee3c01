import io
import json

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from PIL import Image
from scipy.spatial.transform import Rotation

from crackgis.geometry.camera import Camera, Lens, rotation_from_gimbal
from crackgis.geometry.face import Face
from crackgis.orientation.ties import Ties
from crackgis.outputs.geopackage import query, read_layer
from crackgis.simulation.truth import score
from crackgis.surfaces.partition import partition
from crackgis.surfaces.raycast import visible_points
from tests.helpers import SMALL_BRIDGE, layer, stored_face


def seen_from_outside(points, normals, rng, range_m=3.0):
    noisy, count = points + normals * rng.normal(0, 0.003, (len(points), 1)), len(points)
    rows = np.zeros(count, int), np.arange(count), np.zeros((count, 2)), points + range_m * normals
    return Ties(noisy, np.full(count, 0.004), *rows, np.full(count, range_m))


@pytest.mark.parametrize(("tilt_deg", "kind"), [(3, "deck"), (90, "wall"), (177, "soffit")])
def test_a_cambered_face_is_fitted_past_what_stands_on_it(tilt_deg, kind):
    rng = np.random.default_rng(tilt_deg)
    uv = rng.uniform(-4, 4, (3000, 2))
    turn = Rotation.from_euler("ZX", [40, tilt_deg], degrees=True)
    surface = np.column_stack([uv, -0.006 * uv[:, 1] ** 2])
    seen = surface + np.outer((np.abs(uv - 1) < 0.7).all(axis=1), (0, 0, 0.5))
    face = partition(seen_from_outside(turn.apply(seen), turn.apply([(0, 0, 1)] * 3000), rng))[0].face
    assert face.kind == kind and face.radius_m is None
    assert np.abs(face.to_face(turn.apply(surface))[:, 2]).max() < 0.006


def test_a_long_deck_on_a_crest_is_one_face():
    rng = np.random.default_rng(0)
    x, y = rng.uniform((-40, -2), (40, 2), (12000, 2)).T
    points = np.column_stack([x, y, -(x**2) / 1200 - 0.025 * np.abs(y)])
    (found,) = partition(seen_from_outside(points, np.tile((0.0, 0, 1), (len(x), 1)), rng))
    assert np.abs(found.face.to_face(points)[:, 2]).max() < 0.01


@pytest.mark.parametrize(
    ("radius_m", "arc_deg", "tilt_deg", "kind"),
    [(0.4, 360, 90, "wall"), (0.9, 130, 84, "wall"), (2.0, 360, 90, "wall"), (-4.0, 120, 0, "soffit")],
)
def test_piers_and_arches_are_cylinders(radius_m, arc_deg, tilt_deg, kind):
    rng = np.random.default_rng(arc_deg)
    around_m = abs(radius_m) * np.radians(arc_deg)
    axes = Rotation.from_euler("ZX", [25, tilt_deg], degrees=True).as_matrix().T
    true = Face(np.array([5, 6, 7.0]), axes, radius_m=radius_m)
    uv = rng.uniform((-around_m / 2, 0), (around_m / 2, 4), (int(300 * around_m), 2)) + (np.pi * abs(radius_m), 0)
    points = true.to_world(uv)
    (found,) = partition(seen_from_outside(points, true.normals(uv), rng))
    assert found.face.kind == kind and found.face.radius_m == pytest.approx(radius_m, rel=0.01)
    own_uv = found.face.to_face(points)
    assert np.abs(own_uv[:, 2]).max() < 0.005
    eyes = points + true.normals(uv) + rng.normal(0, 0.1, points.shape)
    assert found.face.to_world(found.face.intersect(eyes, points - eyes)) == pytest.approx(points, abs=0.006)


def test_a_square_pier_is_four_walls_and_scattered_points_are_none():
    rng = np.random.default_rng(1)
    normals = np.repeat([(1.0, 0, 0), (0, 1, 0), (-1, 0, 0), (0, -1, 0)], 400, axis=0)
    along = np.cross(normals, (0, 0, 1)) * rng.uniform(-0.6, 0.6, (1600, 1))
    points = 0.6 * normals + along + np.outer(rng.uniform(0, 3, 1600), (0, 0, 1))
    found = partition(seen_from_outside(points, normals, rng))
    assert [(each.face.kind, each.face.radius_m) for each in found] == [("wall", None)] * 4
    assert not partition(seen_from_outside(rng.uniform(0, 3, (1600, 3)), normals, rng))


def test_rays_meet_the_nearest_triangle_even_one_that_reaches_behind_the_camera():
    camera = Camera(Lens(1000, 800, 900, 900, 499.5, 399.5, k1=-0.1), rotation_from_gimbal(0, -70, 0), np.zeros(3))
    ground = [(-900, -900, -10), (900, -900, -10), (0, 900, -10)]
    slab = [(0, -50, -4), (50, 0, -4), (0, 50, -4)]
    points = visible_points(camera, np.array([ground, slab], float), from_above_only=True)
    assert len(points) > 550 and points[:, 2] == pytest.approx(np.where(points[:, 0] > 0, -4, -10))


def test_a_bridge_has_its_three_faces_and_neither_the_ground_nor_the_car(bridge):
    faces = layer(bridge.summary.output, "faces")
    assert sorted(zip(faces.face, faces["shape"], strict=True)) == [
        ("deck", "plane"),
        ("wall", "cylinder"),
        ("wall", "plane"),
    ]
    pier = stored_face(faces[faces["shape"] == "cylinder"].iloc[0])[0]
    assert pier.radius_m == pytest.approx(SMALL_BRIDGE.pier_radius_m, abs=0.01)
    found = score(bridge.summary.output, bridge.truth)
    assert found.right_face == 1 and found.position_error_m <= 0.02, found
    assert found.found >= 0.95 and found.real >= 0.97 and found.one_feature >= 0.95, found
    assert found.length_error <= 0.02 and found.width_error_mm <= 0.125 * SMALL_BRIDGE.gsd_mm, found
    assert any("traffic" in warning for warning in bridge.summary.warnings)


def test_a_crack_round_a_corner_is_one_crack_on_both_faces(bridge):
    def drop_m(points):
        return np.ptp(points[:, 2]) > 0.05 and np.mean(points[:, 2] > 519.99) > 0.1

    cracks, widths = layer(bridge.summary.output), layer(bridge.summary.output, "widths")
    true = [crack for crack in bridge.truth.cracks if drop_m(np.concatenate(crack.lines))]
    both = cracks[cracks.other_face_ids.notna()]
    assert true and all(np.abs(both.length_m / crack.length_m - 1).min() < 0.03 for crack in true)
    for crack in both.itertuples():
        assert set(widths[widths.crack_id == crack.crack_id].face_id) == {crack.face_id, crack.other_face_ids}


def test_each_faces_stored_frame_puts_its_cracks_on_its_image(bridge):
    output = bridge.summary.output
    for row in query(output, "SELECT * FROM faces"):
        face, frame = stored_face(row)
        own = [crack for crack in read_layer(output, "cracks", frame)[0] if crack["face_id"] == row["face_id"]]
        widest = max(own, key=lambda crack: crack["width_mean_mm"] * (not crack["other_face_ids"]))
        local = face.to_face(shapely.get_coordinates(widest["geometry"], include_z=True))
        with rasterio.open(output.parent / row["image"]) as image:
            assert (image.crs is not None) == (row["face"] == "deck")
            assert image.res[0] == pytest.approx(2 * SMALL_BRIDGE.gsd_mm / 1000, rel=0.1)
            small = np.asarray(Image.open(io.BytesIO(row["thumbnail"])))[..., 1]
            pictures = {"image": image.read(2), "thumbnail": small}
        for name, grey in pictures.items():
            x, y = ~Affine(*json.loads(row[f"{name}_transform"])) @ tuple(local[np.abs(local[:, 2]) < 0.002, :2].T)
            assert np.median(grey[y.astype(int), x.astype(int)]) < 0.8 * np.median(grey[grey > 20])
