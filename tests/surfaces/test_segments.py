import numpy as np
import pytest
import shapely
from scipy.spatial.transform import Rotation

from crackgis.geometry.face import Face
from crackgis.surfaces.fusion import Surfels
from crackgis.surfaces.segments import segmented


def seen(points, normals, rng, size_m=0.03, range_m=3.0):
    """Surfels with the errors of depth: 3 mm in height and about 3 degrees in slope."""
    count, normals = len(points), np.broadcast_to(normals, points.shape)
    noisy = normals + rng.normal(0, 0.04, points.shape)
    noisy /= np.linalg.norm(noisy, axis=1, keepdims=True)
    heights = rng.normal(0, 0.003, (count, 1))
    return Surfels(points + normals * heights, noisy, np.full(count, range_m), np.full(count, size_m))


def spread(rng, low, high, size_m=0.03):
    uv = np.mgrid[low[0] : high[0] : size_m, low[1] : high[1] : size_m].reshape(2, -1).T
    return uv + size_m * rng.uniform(0.3, 0.7, uv.shape)


def extruded(rng, section, length_m, size_m):
    """The outside of a section that is given anticlockwise in (y, z)."""
    parts = []
    for start, end in zip(section[:-1], section[1:], strict=True):
        width_m = np.linalg.norm(np.subtract(end, start))
        along, (x, t) = np.subtract(end, start) / width_m, spread(rng, (0, 0), (length_m, width_m - size_m / 2), size_m).T
        parts.append(seen(np.column_stack([x, start + t[:, None] * along]), (0, along[1], -along[0]), rng, size_m))
    return Surfels.joined(parts)


@pytest.mark.parametrize(("tilt_deg", "kind"), [(3, "deck"), (90, "wall"), (177, "soffit")])
def test_a_cambered_face_is_fitted_past_what_stands_on_it(tilt_deg, kind):
    rng = np.random.default_rng(tilt_deg)
    uv = spread(rng, (-4, -4), (4, 4), 0.05)
    turn = Rotation.from_euler("ZX", [40, tilt_deg], degrees=True)
    surface = np.column_stack([uv, -0.006 * uv[:, 1] ** 2])
    shown = surface + np.outer((np.abs(uv - 1) < 0.7).all(axis=1), (0, 0, 0.5))
    (deck, _), _ = segmented(seen(turn.apply(shown), turn.apply((0, 0, 1)), rng, 0.05))
    assert (deck.face.kind, deck.face.shape) == (kind, "plane")
    assert np.abs(deck.face.to_face(turn.apply(surface))[:, 2]).max() < 0.006


def test_a_long_deck_on_a_crest_is_one_face():
    rng = np.random.default_rng(0)
    x, y = spread(rng, (-40, -2), (40, 2), 0.06).T
    points = np.column_stack([x, y, -(x**2) / 1200 - 0.025 * np.abs(y)])
    (found,), _ = segmented(seen(points, (0.0, 0, 1), rng, 0.06))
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
    uv = spread(rng, (-around_m / 2, 0), (around_m / 2, 4)) + (np.pi * abs(radius_m), 0)
    points = true.to_world(uv)
    (found,), _ = segmented(seen(points, true.normals(uv), rng))
    assert found.face.kind == kind and found.face.radius_m == pytest.approx(radius_m, rel=0.01)
    assert np.abs(found.face.to_face(points)[:, 2]).max() < 0.005
    eyes = points + true.normals(uv) + rng.normal(0, 0.1, points.shape)
    assert found.face.to_world(found.face.intersect(eyes, points - eyes)) == pytest.approx(points, abs=0.006)


def test_a_square_pier_is_four_walls_and_scattered_points_are_none():
    rng = np.random.default_rng(1)
    pier = extruded(rng, [(0, 0), (1.2, 0), (1.2, 1.2), (0, 1.2), (0, 0)], 3, 0.03)
    upright = Surfels(pier.points[:, ::-1], pier.normals[:, ::-1], pier.range_m, pier.size_m)
    assert [(each.face.kind, each.face.shape) for each in segmented(upright)[0]] == [("wall", "plane")] * 4
    normals = Rotation.random(1600, rng).apply((0, 0, 1))
    assert not segmented(seen(rng.uniform(0, 3, (1600, 3)), normals, rng))[0]


@pytest.mark.parametrize("seed", range(4))
def test_each_side_of_an_i_girder_is_a_segment_down_to_ten_centimetres(seed):
    section = [(-0.3, 0), (0.3, 0), (0.3, 0.15), (0.1, 0.35), (0.1, 0.9), (0.25, 1.05), (0.25, 1.15), (1.2, 1.15)]
    cloud = extruded(np.random.default_rng(seed), section, 3, 0.02)
    segments, owner = segmented(cloud)
    widths_m = sorted(len(each.surfels) * 0.02**2 / 3 for each in segments)
    assert widths_m == pytest.approx(sorted(np.linalg.norm(np.diff(section, axis=0), axis=1)), abs=0.025)
    assert sum(len(each.surfels) for each in segments) == (owner >= 0).sum() > 0.99 * len(cloud)


def test_recessed_panels_are_relief_on_their_wall_and_a_plain_band_does_not_part_it():
    rng = np.random.default_rng(2)
    x, z = spread(rng, (0, 0), (6, 3)).T
    y = 0.04 * ((x % 1 > 0.4) & (z % 1.5 > 0.6))
    points = np.column_stack([x, y, z])[np.abs(x - 3.2) > 0.15]
    (wall,), _ = segmented(seen(points, (0, -1.0, 0), rng))
    assert wall.face.shape == "plane" and np.median(np.abs(wall.face.to_face(points)[:, 2])) < 0.003


def test_a_shape_that_fits_nothing_is_freeform_and_has_its_true_area():
    rng = np.random.default_rng(3)
    x, y = spread(rng, (0, 0), (2, 2), 0.02).T
    slopes = 0.7 * np.column_stack([np.cos(10 * x) * np.sin(10 * y), np.sin(10 * x) * np.cos(10 * y)])
    normals = np.column_stack([-slopes, np.ones(len(x))])
    stretch = np.linalg.norm(normals, axis=1)
    points = np.column_stack([x, y, 0.07 * np.sin(10 * x) * np.sin(10 * y)])
    (found,), _ = segmented(seen(points, normals / stretch[:, None], rng, 0.02))
    face = found.face
    assert face.shape == "freeform" and np.median(np.abs(face.to_face(points)[:, 2])) < 0.002
    assert face.area_m2(shapely.multipoints(found.uv).convex_hull) == pytest.approx(4 * stretch.mean(), rel=0.03)
    eyes = points + (0.4, -0.3, 2)
    landed = face.to_world(face.intersect(eyes, points - eyes))
    assert np.quantile(np.linalg.norm(landed - points, axis=1), 0.95) < 0.006
