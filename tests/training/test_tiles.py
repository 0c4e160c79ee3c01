import numpy as np
import pytest

from crackgis.training import fillings
from crackgis.training.brushes import plain_concrete
from crackgis.training.replay import HardTiles


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("painter", [fillings.lime, fillings.rust, fillings.damp, fillings.sealant])
def test_a_filled_crack_shows_along_its_label(painter, seed):
    rng = np.random.default_rng(seed)
    tile = plain_concrete(rng, 192)
    before, points = tile.copy(), painter(rng, tile)
    column, row = np.rint(points[((points >= 0) & (points <= 191)).all(axis=1)]).astype(int).T
    change = np.abs(np.log(tile.clip(0.01) / before)).sum(axis=2)
    assert len(row) > 100 and np.median(np.abs(change[row, column] - change.min())) > 0.15


@pytest.mark.parametrize("seed", range(6))
def test_a_stain_keeps_near_its_crack_and_leaves_it_showing(seed):
    tile = np.full((400, 400, 3), 0.6, np.float32)
    tile[20] = 0.1
    fillings.stain_round(np.random.default_rng(seed), tile, np.column_stack([np.arange(400), np.full(400, 20)]))
    assert np.abs(tile[18:20] - 0.6).mean() > 0.02 and np.allclose(tile[350:], 0.6)
    assert np.mean(tile[20].sum(axis=1) < tile[21].sum(axis=1)) > 0.99


def test_the_tiles_that_were_got_wrong_come_back_most_and_keep_their_labels():
    rng, hard = np.random.default_rng(0), HardTiles()
    labels = np.zeros((40, 48, 48), np.uint8)
    labels[:, 5:10, :30] = 1
    rgb = np.stack([255 * labels, *[np.indices(labels.shape, np.uint8)[0]] * 2], axis=-1)
    probability = np.roll(labels, 2, axis=1).astype(np.float32)  # near enough to be right
    probability[:4] = 0  # missed
    probability[4:8, 30:35] = 1  # false
    hard.remember(rgb, labels, probability)
    batch, masks = hard.added_to(rng, rgb[:1], labels[:1], 6)
    assert len(batch) == 7 and np.array_equal(batch[..., 0] > 0, masks > 0)
    assert np.count_nonzero(batch[1:, 0, 0, 1] < 8) >= 4
