"""Mines hard examples: the tiles that the network got wrong are shown to it again, turned or mirrored."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.training.brushes import Rng

_KEPT_TILES = 384
_NEAR = np.ones((7, 7), np.uint8)  # a trace this close to its label is right
_MOST_ERROR_PX = 200  # or the few tiles whose labels are wrong would be all that is shown
_LEAST_ERROR_PX = 4
_FADING = 0.4  # of a tile's odds, each time that it is shown


@dataclass
class HardTiles:
    """Holds the latest tiles with their labels, and the odds that each is shown again."""

    rgb: list[Array] = field(default_factory=list)
    labels: list[Array] = field(default_factory=list)
    odds: list[float] = field(default_factory=list)

    def remember(self, rgb: Array, labels: Array, probability: Array) -> None:
        """Adds a batch with what the network made of it, and forgets the oldest tiles."""
        for tile, label, chance in zip(rgb, labels, probability, strict=True):
            false_px = np.square(chance[cv2.dilate(label, _NEAR) == 0]).sum()
            missed_px = np.square(1 - cv2.dilate(chance, _NEAR)[label > 0]).sum()
            self.rgb.append(tile)
            self.labels.append(label)
            self.odds.append(float(np.clip(false_px + missed_px, _LEAST_ERROR_PX, _MOST_ERROR_PX)))
        for kept in (self.rgb, self.labels, self.odds):
            del kept[:-_KEPT_TILES]

    def added_to(self, rng: Rng, rgb: Array, labels: Array, count: int) -> tuple[Array, Array]:
        """Returns the batch with up to `count` of the remembered tiles after it."""
        if not (count := min(count, len(self.odds))):
            return rgb, labels
        tiles, masks = list(rgb), list(labels)
        for index in rng.choice(len(self.odds), count, replace=False, p=np.divide(self.odds, sum(self.odds))):
            tile, mask = turned_alike(rng, self.rgb[index], self.labels[index])
            tiles.append(tile)
            masks.append(mask)
            self.odds[index] *= _FADING
        return np.stack(tiles), np.stack(masks)


def turned_alike(rng: Rng, *pictures: Array) -> list[Array]:
    """Turns the pictures by the same random number of right angles, and may mirror them all."""
    turns, step = int(rng.integers(4)), int(rng.choice([-1, 1]))
    return [np.rot90(picture[::step], turns) for picture in pictures]
