"""Scores of a model against labelled images."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from skimage.morphology import skeletonize

from crackgis.arrays import Array
from crackgis.training.data import Labelled

TOLERANCE_PX = 4.0


@dataclass(frozen=True)
class CentrelineScore:
    precision: float
    recall: float

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / max(self.precision + self.recall, 1e-12)


def centreline_score(segment: Callable[[Array], Array], examples: Iterable[Labelled]) -> CentrelineScore:
    """Skeletons of prediction (above 0.5) and label, matched within 4 px, with counts pooled over the set."""
    counts = np.zeros(4)
    for example in examples:
        found = np.argwhere(skeletonize(segment(example.rgb) > 0.5))[:, ::-1]
        true = example.centreline_xy
        counts += (_count_near(found, true), len(found), _count_near(true, found), len(true))
    return CentrelineScore(float(counts[0] / max(counts[1], 1)), float(counts[2] / max(counts[3], 1)))


def _count_near(points: Array, others: Array) -> int:
    return int((KDTree(others).query(points)[0] <= TOLERANCE_PX).sum())
