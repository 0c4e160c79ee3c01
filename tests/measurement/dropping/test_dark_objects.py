"""A dark object is no wide crack, and a wide crack is no dark object."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from crackgis.geometry.face import Face
from crackgis.measurement.dropping.dark_objects import without_flankless
from crackgis.measurement.dropping.reasons import DropList, Reason
from crackgis.measurement.observation import level_lift, observe, trace
from crackgis.pipeline.search import conclude
from crackgis.surfaces.surface import Surface
from tests.helpers import drawn

SHAPE = 140, 400


def observed(traced, *marks):
    """What a picture at 1 mm a pixel gives, with the marks drawn as (line, width) and only `traced` followed."""
    pictures, masks = zip(*(drawn([line], width_px, SHAPE) for line, width_px in marks), strict=True)
    followed = drawn([traced], max(width_px for _, width_px in marks), SHAPE)[1]
    rgb, skeleton = np.min(pictures, axis=0), trace(*np.nonzero(followed & np.any(masks, axis=0)))
    return observe("a.jpg", rgb, skeleton, np.ones(len(skeleton.points)), level_lift(lambda pixels: pixels / 1000))


def concluded(*observations):
    cracks, dropped = conclude(observations, DropList(wanted=True))
    return cracks, [each.reason for each in dropped]


def test_a_crack_that_runs_into_a_black_pad_keeps_its_own_width_and_length():
    crack, pad = [(20, 70), (280, 70)], [(295, 70), (345, 70)]
    (found,), reasons = concluded(observed([(20, 70), (345, 70)], (crack, 2), (pad, 28)))
    assert found.width_max_mm == pytest.approx(2, abs=0.4) and found.length_m == pytest.approx(0.26, abs=0.015)
    assert reasons == [Reason.STUBBY]


def test_a_fine_crack_does_not_run_on_along_a_long_pad():
    crack, pad = [(10, 70), (200, 70)], [(212, 70), (375, 70)]
    (found,), _ = concluded(observed([(10, 70), (375, 70)], (crack, 2), (pad, 24)))
    assert found.width_max_mm == pytest.approx(2, abs=0.4) and found.length_m == pytest.approx(0.19, abs=0.015)


def test_a_pad_gives_no_width_though_only_a_second_image_measures_it():
    seen = observed([(20, 70), (345, 70)], ([(20, 70), (280, 70)], 2), ([(295, 70), (345, 70)], 28))
    by_a_junction = replace(seen, weight=np.where(seen.width_mm > 8, 1e-3, seen.weight))
    (found,), _ = concluded(by_a_junction, replace(seen, source="b.jpg"))
    assert found.width_max_mm == pytest.approx(2, abs=0.4)


def test_a_crack_through_a_dark_hole_stays_one_and_is_not_measured_there():
    crack = [(20, 70), (380, 70)]
    (found,), reasons = concluded(observed(crack, (crack, 2), ([(185, 70), (215, 70)], 24)))
    assert found.width_max_mm == pytest.approx(2, abs=0.4) and found.length_m == pytest.approx(0.36, rel=0.04)
    assert not reasons


def test_a_crack_is_measured_at_neither_of_two_objects_of_unlike_sizes():
    crack, hole, pad = [(20, 70), (300, 70)], [(90, 70), (108, 70)], [(320, 70), (350, 70)]
    (found,), _ = concluded(observed([(20, 70), (350, 70)], (crack, 1.5), (hole, 10), (pad, 44)))
    assert found.width_max_mm == pytest.approx(1.5, abs=0.3)


def test_a_short_trace_along_a_pipe_is_dropped():
    assert concluded(observed([(160, 70), (240, 70)], ([(0, 70), (400, 70)], 28))) == ([], [Reason.STUBBY])


@pytest.mark.parametrize("seed", range(4))
def test_a_wide_crack_stays_whole(seed):
    rng = np.random.default_rng(seed)
    line, width_px = np.column_stack([np.linspace(40, 360, 5), rng.uniform(55, 85, 5)]), rng.uniform(9, 36)
    (found,), reasons = concluded(observed(line, (line, width_px)))
    assert found.width_mean_mm == pytest.approx(width_px, rel=0.1) and not reasons
    assert found.length_m == pytest.approx(shapely.LineString(line).length / 1000, rel=0.06)


def test_a_wide_crack_stays_though_each_image_shows_only_a_few_widths_of_it():
    parts = [observed([(x, 70), (x + 100, 70)], ([(0, 70), (400, 70)], 28)) for x in (40, 110, 180, 250)]
    (found,), reasons = concluded(*parts)
    assert found.width_mean_mm == pytest.approx(28, rel=0.1) and found.length_m > 0.28 and not reasons


@pytest.mark.parametrize(
    ("bounds_m", "width_px", "stays"),
    [
        pytest.param((0, 0.045, 0.4, 0.095), 20, False, id="a face that is only the branch"),
        pytest.param((0, 0.045, 0.4, 0.5), 20, True, id="a wide crack near an edge"),
        pytest.param((0, 0.06, 0.4, 0.08), 6, True, id="a fine crack along a narrow face"),
        pytest.param((0.15, -1, 0.25, 1), 20, True, id="a wide crack across a narrow face"),
    ],
)
def test_a_wide_line_needs_its_face_beside_it(bounds_m, width_px, stays):
    line = [(max(1000 * bounds_m[0], 30), 70), (min(1000 * bounds_m[2], 370), 70)]
    seen, drops = observed(line, ([(0, 70), (400, 70)], width_px)), DropList(wanted=True)
    kept = without_flankless(seen, {0: Surface.within(Face(), shapely.box(*bounds_m), 0.005, 2.0)}, drops)
    assert len(kept.edges) == (len(seen.edges) if stays else 0)
    assert [each.reason for each in drops.traces] == ([] if stays else [Reason.NO_CONCRETE])
