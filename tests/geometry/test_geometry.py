import cv2
import numpy as np
import pyproj
import pytest
from scipy.spatial.transform import Rotation

from crackgis.geometry.camera import Camera, Lens, gimbal_from_rotation, rotation_from_gimbal
from crackgis.geometry.frames import WGS84, LocalFrame
from crackgis.geometry.samples import sample

DISTORTION = (-0.27, 0.11, 0.001, -0.0005, -0.03)
LENS = Lens(5472, 3648, 3650, 3640, 2730, 1830, *DISTORTION)


@pytest.mark.parametrize("seed", range(5))
def test_rays_and_projection_agree_with_opencv(seed):
    rng = np.random.default_rng(seed)
    rotation = Rotation.from_rotvec(rng.normal(size=3))
    camera, pixels = Camera(LENS, rotation.as_matrix(), rng.normal(size=3)), rng.uniform(0, (5472, 3648), (200, 2))
    world = camera.centre + 4 * camera.rays(pixels)
    matrix = np.array([[3650.0, 0, 2730], [0, 3640, 1830], [0, 0, 1]])
    theirs = cv2.projectPoints(world - camera.centre, rotation.as_rotvec(), np.zeros(3), matrix, np.array(DISTORTION))
    assert theirs[0][:, 0] == pytest.approx(pixels, abs=0.05)
    assert camera.project(world) == pytest.approx(pixels, abs=0.05)
    assert np.isnan(camera.project(2 * camera.centre - world)).all()


@pytest.mark.parametrize(
    ("angles", "right", "forward"),
    [((0, -90, 0), (1, 0, 0), (0, 0, -1)), ((90, 0, 0), (0, -1, 0), (1, 0, 0)), ((0, 0, 90), (0, 0, -1), (0, 1, 0))],
)
def test_gimbal_angles_follow_dji(angles, right, forward):
    rotation = rotation_from_gimbal(*angles)
    assert rotation[[0, 2]] == pytest.approx(np.array([right, forward]), abs=1e-12)
    assert gimbal_from_rotation(rotation) == pytest.approx(angles, abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_the_local_frame_keeps_ground_distance(seed):
    rng = np.random.default_rng(seed)
    start = rng.uniform((-180, -75), (180, 75))
    end = pyproj.Geod(ellps="WGS84").fwd(*start, rng.uniform(0, 360), 300)[:2]
    world = LocalFrame.around(start, WGS84).from_map(np.array([start, end]), WGS84)
    assert np.linalg.norm(world[1] - world[0]) == pytest.approx(300, abs=1e-4)


def test_a_line_of_whole_steps_has_as_many_samples_among_others_as_alone():
    line = np.array([(8.0, 1, 0), (8, 3, 0)])
    others = [(np.array([(0, 0, 0), (length_m, 0, 0)]),) for length_m in np.random.default_rng(0).uniform(0.1, 9, 50)]
    samples = sample([bundle for other in others for bundle in (other, (line,))], 0.025)
    assert set(np.bincount(samples.crack)[1::2]) == {80}
