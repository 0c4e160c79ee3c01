"""A block that fails goes to pycolmap, and is refused with its true cause where that is absent or no better."""

import tempfile
from dataclasses import replace

import numpy as np
import pytest

import crackgis
from crackgis.orientation import colmap
from crackgis.pipeline.flight import features
from tests.orientation.placed import moved, placed


@pytest.fixture
def no_colmap(monkeypatch):
    monkeypatch.setattr(colmap, "is_installed", lambda: False)


@pytest.mark.slow
@pytest.mark.skipif(not colmap.is_installed(), reason="pycolmap has no wheel for this machine")
def test_pycolmap_places_what_the_quick_path_cannot_and_leaves_no_trace(near, monkeypatch, capfd, tmp_path):
    monkeypatch.setattr(features, "match", lambda *_, **__: None)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    result = placed(sorted(near.args[0].iterdir())[1:7], near.args[1])
    assert "Placing photos with pycolmap" in result.stages and (result.placed, result.groups) == (6, 1)
    assert result.all_pairs_deg < 0.2 and abs(result.scale_error) < 0.02
    assert capfd.readouterr() == ("", "") and not list(tmp_path.iterdir())


def test_a_good_block_needs_no_pycolmap(near, no_colmap):
    assert (result := near()).placed == 12 and not result.notes


@pytest.mark.slow
def test_fixes_that_belong_to_other_photos_are_named_as_the_cause(near, no_colmap):
    photos = [crackgis.read_photo(path) for path in sorted(near.args[0].iterdir())]
    others = [photos[i] for i in np.random.default_rng(0).permutation(12)]
    with pytest.raises(crackgis.InputError, match="contradict their fixes.*pycolmap.*is not installed"):
        near(lambda n, p: replace(p, longitude=others[n].longitude, latitude=others[n].latitude, laser_range_m=None))


def test_fixes_that_are_worse_than_they_claim_widen_the_uncertainty_and_are_named(near, no_colmap):
    rng = np.random.default_rng(0)
    result = near(lambda _, photo: replace(moved(photo, rng.normal(0, 0.1, 3)), laser_range_m=None))
    assert result.placed == 12 and "further from their fixes" in result.notes
    assert 0.02 < result.scale.sigma > abs(result.scale_error) / 2


@pytest.mark.slow
@pytest.mark.skipif(not colmap.is_installed(), reason="pycolmap has no wheel for this machine")
@pytest.mark.parametrize(("deciding", "found"), [((0, 1), {(0, 1), (1, 2)}), ((2, 3), set())])
def test_pycolmap_goes_on_only_if_a_deciding_pair_matches(near, tmp_path, deciding, found):
    saved = {}
    for i, path in enumerate(sorted(near.args[0].iterdir())[:4]):
        grey, reduction = features.reduced_grey(photo := crackgis.read_photo(path), 400)
        colmap.save_image(tmp_path, i, grey if i < 3 else np.random.default_rng(0).permutation(grey))
        saved[i] = photo.lens, reduction
    assert colmap.matches_by_colmap(tmp_path, saved, [(0, 1), (1, 2), (2, 3)], [deciding], 1, False).keys() == found
