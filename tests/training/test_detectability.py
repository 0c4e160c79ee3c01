import numpy as np
import pytest
from scipy.special import expit, logit

from crackgis.records.limits import WidthLaw
from crackgis.simulation.camera_faults import Faults
from crackgis.simulation.painting import scattered_cracks, with_cracks
from crackgis.training import finest_crack, sharpness
from crackgis.views.sharpness import through_network


@pytest.mark.parametrize("faults", [Faults(soft_px=2), Faults(defocus_px=7), Faults(motion_px=14)])
def test_a_fault_blurs_by_the_sigma_that_it_states(faults):
    line = np.zeros((61, 61), np.float32)
    line[:, 30] = 1000
    spread = faults.applied_to(line, np.random.default_rng(0))[30]
    assert np.average((np.arange(61) - 30) ** 2, weights=spread) ** 0.5 == pytest.approx(faults.blur_px, rel=0.05)


def test_a_painted_crack_takes_the_light_of_its_own_area(monkeypatch):
    monkeypatch.setattr("crackgis.simulation.painting._DARKNESS", (1, 1))
    monkeypatch.setattr("crackgis.simulation.painting._GAMMA", (1, 1))
    rng = np.random.default_rng(0)
    (crack,) = scattered_cracks(rng, (512, 512), 1)
    painted = with_cracks(rng, np.ones((512, 512), np.float32), 0.8, [crack], [0.6])
    length_px = np.linalg.norm(np.diff(crack.centre, axis=0), axis=1).sum()
    assert (1 - painted).sum() == pytest.approx(0.6 * length_px, rel=0.05)


def test_the_calibration_recovers_a_known_law():
    rng, law = np.random.default_rng(0), WidthLaw(clutter_gain_px=30, failing_blur_px=2.2)
    evidence = rng.uniform((0.9, 2, 60), (3, 12, 220), (6000, 3)).T
    beyond = rng.uniform(-1, 0.7, 6000)
    found = rng.random(6000) < expit(3 * beyond + logit(0.9))
    fitted = finest_crack.fitted_calibration(
        np.column_stack([*evidence, law.width_px(*evidence) * np.exp(beyond), found])
    )
    assert np.quantile(np.abs(np.log(fitted.width_px(*evidence) / law.width_px(*evidence))), 0.9) < 0.15


def test_painted_trials_find_the_wider_cracks(data):
    rows = np.concatenate([finest_crack.trials(data, seed) for seed in range(12)])
    wider = rows[:, 3] > WidthLaw().width_px(*rows[:, :3].T)
    assert wider.sum() > 50 and rows[wider, 4].mean() > 0.8


@pytest.mark.slow
def test_the_sharpness_network_learns_the_blur_of_its_examples(data):
    inputs, blurs_px = sharpness.examples(data, 60, seed=0)
    least, likely, most = np.exp(through_network(sharpness.fitted_weights(inputs, blurs_px, steps=300), inputs)).T
    true_px = np.minimum(blurs_px, 8)
    assert np.corrcoef(np.log(likely), np.log(true_px))[0, 1] > 0.8
    assert np.mean((least <= true_px) & (true_px <= most)) > 0.8
