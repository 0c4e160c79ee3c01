"""A line's darkness in two pictures of the same concrete."""

import cv2
import numpy as np
import pytest

from crackgis.growth.darkness import _areas_px

COURSE = np.column_stack([np.arange(44.0, 244), np.full(200, 44.0)])


def concrete(rng):
    grain = cv2.GaussianBlur(rng.normal(size=(89, 288)).astype(np.float32), (0, 0), 1.5)
    return 150 + 10 * grain / grain.std()


@pytest.mark.parametrize("blur_px", [0.01, 2, 4.5])
@pytest.mark.parametrize("half_width_px", [4, 9, 14])
def test_a_new_line_is_not_taken_for_noise_however_wide_it_is_spread(half_width_px, blur_px):
    rng = np.random.default_rng(half_width_px)
    old = concrete(rng)
    new = old.copy()
    new[43:46] *= 1 / 3  # as dark as two pixels of black
    new = cv2.GaussianBlur(new, (0, 0), blur_px) + rng.normal(0, 0.5, old.shape).astype(np.float32)
    *old_px, new_px, noise_px = _areas_px(old, new, COURSE, half_width_px, False)
    assert new_px - np.array(old_px) == pytest.approx(2, abs=0.15) and noise_px < 0.1


def test_a_line_that_leaves_no_concrete_beside_it_is_not_judged():
    picture = concrete(np.random.default_rng(0))
    assert _areas_px(picture, picture, COURSE, 36, False) is None
