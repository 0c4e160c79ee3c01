"""Makes the tiles that networks learn from. Each maker gives an (S, S, 3) uint8 tile and its (S, S) label."""

from collections.abc import Callable, Mapping, Sequence

import cv2
import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.simulation.texture import clouds
from crackgis.training import clutter, look_alikes
from crackgis.training.augmentation import crop, free_crop, photograph, recoloured, to_bytes
from crackgis.training.brushes import Rng, log_uniform, plain_concrete, plotted
from crackgis.training.cracks import draw_cracks
from crackgis.training.data import Labelled
from crackgis.training.fillings import draw_filled_crack, stain_round

Sets = Sequence[Sequence[Labelled]]
TileMaker = Callable[[Rng, Sets, Sets, int], tuple[Array, Array]]  # from the labelled sets, backgrounds and size
Painter = Callable[[Rng, Array], Array]

# Every centreline is redrawn this thick, so that a hairline weighs as much in the loss as a wide crack.
_PEN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_LABELLED_SHARE = 0.6  # of the tiles are cut from labelled images
_PHOTOGRAPHED_SHARE = 0.78  # from those or from backgrounds; the rest are rendered
_BENEATH_ODDS = 0.45
_PAVING_ODDS = 0.03
_STONEWORK_ODDS = 0.15
_STAINED_ODDS = 0.1  # that a photographed crack is given a stain
_FILLED_SHARE = 0.4  # of the tiles with rendered cracks
_MOST_LOOK_ALIKES = 3  # on one tile
_HIDING_OPACITY = 0.7  # a crack under more than this loses its label
# How often each is drawn: under the rendered cracks, which run through it, and on top of everything.
_BENEATH: dict[Painter, int] = {
    look_alikes.coating: 4,
    look_alikes.runs: 2,
    look_alikes.ridges: 2,
    look_alikes.stains: 2,
    look_alikes.joints: 1,
}
_ON_TOP: dict[Painter, int] = {
    look_alikes.joints: 7,
    look_alikes.ridges: 5,
    look_alikes.scuffs: 3,
    look_alikes.seam: 1,
    look_alikes.construction_joint: 4,
    look_alikes.strokes: 2,
    look_alikes.chalk_and_twigs: 3,
    look_alikes.writing: 2,
    look_alikes.edge: 1,
    look_alikes.shadow: 2,
    look_alikes.stains: 2,
    look_alikes.runs: 2,
    look_alikes.trickles: 3,
    look_alikes.board_marks: 5,
    look_alikes.pale_marks: 4,
    clutter.fittings: 6,
    clutter.mesh: 3,
    clutter.rods: 5,
}


def centreline_tile(rng: Rng, sets: Sets, backgrounds: Sets, size: int) -> tuple[Array, Array]:
    """Draws real and rendered cracks among look-alikes. A small set is drawn nearly as often as a large one."""
    draw, points = rng.random(), np.empty((0, 2))
    if draw < _LABELLED_SHARE and sets:
        cut = free_crop(rng, pick(rng, sets, by_size=0.25), size, (0.55, 1.8))
        tile, points, crack_odds, look_alike_odds = cut.tile(), cut.centreline_xy(), 0.05, 0.25
    elif draw < _PHOTOGRAPHED_SHARE and backgrounds:
        cut = free_crop(rng, pick(rng, backgrounds, by_size=0.5), size, (0.7, 2.2))
        tile, crack_odds, look_alike_odds = cut.tile(), 0.35, 0.6
    else:
        tile, crack_odds, look_alike_odds = plain_concrete(rng, size), 0.6, 0.6
    if len(points) and rng.random() < _STAINED_ODDS:
        stain_round(rng, tile, points)
    if not len(points) and rng.random() < _BENEATH_ODDS:
        _painter(rng, _BENEATH)(rng, tile)
    if not len(points) and rng.random() < _STONEWORK_ODDS:
        clutter.stonework(rng, tile)
        crack_odds, look_alike_odds = 0.2, 0.1
    if not len(points) and rng.random() < _PAVING_ODDS:
        clutter.paving(rng, tile)
    elif rng.random() < crack_odds:
        draw_some = draw_filled_crack if not len(points) and rng.random() < _FILLED_SHARE else draw_cracks
        points = np.concatenate([points, draw_some(rng, tile)])
    label = cv2.dilate(plotted(points, size), _PEN)
    for _ in range(_MOST_LOOK_ALIKES):
        if rng.random() >= look_alike_odds:
            break
        label[_painter(rng, _ON_TOP)(rng, tile) > _HIDING_OPACITY] = 0
    # Deep shade mostly where there is no crack to lose in it.
    return photograph(rng, tile, shade_odds=0.03 if label.any() else 0.2), label


def mask_tile(rng: Rng, sets: Sets, backgrounds: Sets, size: int) -> tuple[Array, Array]:
    """Cuts a tile with its mask as it was drawn, at any angle and over a wide range of scale and light."""
    cut = free_crop(rng, pick(rng, sets), size, (0.6, 3.0))
    tile, mask = cut.tile(), cut.mask()
    if rng.random() < 0.5:  # partly filled with dust and grit, so that the outline is learnt and not the blackness
        filling = rng.uniform(0, 0.5) + rng.uniform(0, 0.4) * clouds(rng, (size, size), log_uniform(rng, 3, 40))
        share = cv2.GaussianBlur(mask * (1 - mask.T), (0, 0), 1) * filling.clip(0, 0.8)
        tile += share[..., None] * (cv2.transpose(tile) - tile)
    return photograph(rng, tile, shade_odds=0.03), mask


def cfm_net_tile(rng: Rng, sets: Sets, backgrounds: Sets, size: int) -> tuple[Array, Array]:
    """Cuts a tile turned within 30 degrees, flipped either way, scaled by 0.8 to 1.2, and with its colours jittered."""
    angle_rad = np.radians(rng.uniform(-30, 30) + 180 * rng.integers(2))
    cut = crop(rng, pick(rng, sets, by_size=1), size, angle_rad, rng.uniform(0.8, 1.2), rng.random() < 0.5)
    brightness, contrast, saturation = rng.uniform(0.8, 1.2, 3).tolist()
    return to_bytes(recoloured(cut.tile(), np.full(3, brightness), contrast, saturation)), cut.mask()


def plain_tile(rng: Rng, sets: Sets, backgrounds: Sets, size: int) -> tuple[Array, Array]:
    """Cuts a tile with its mask, and changes neither."""
    cut = crop(rng, pick(rng, sets, by_size=1), size, 0, 1, False)
    return to_bytes(255 * cut.tile()), cut.mask()


def pick(rng: Rng, sets: Sets, by_size: float = 0) -> Labelled:
    """Picks an example at random. A set's odds are its size to the power `by_size`."""
    odds = np.array([len(examples) for examples in sets], float) ** by_size
    examples = sets[rng.choice(len(sets), p=odds / odds.sum())]
    return examples[int(rng.integers(len(examples)))]


def _painter(rng: Rng, odds: Mapping[Painter, int]) -> Painter:
    return list(odds)[rng.choice(len(odds), p=np.array(list(odds.values())) / sum(odds.values()))]
