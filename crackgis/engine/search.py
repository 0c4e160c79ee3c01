"""Searching one image for cracks: the step that photos and orthomosaics share."""

from collections.abc import Callable, Sequence

import numpy as np

from crackgis.arrays import Array, connected_labels
from crackgis.engine.options import Options
from crackgis.geometry.face import Face
from crackgis.measurement.cracks import find_cracks
from crackgis.measurement.sighting import Lift, sight, trace
from crackgis.records import Crack, Sighting
from crackgis.segmentation.runtimes import runtime_for
from crackgis.segmentation.tiling import BLOCK_PX, crack_levels

_FOLLOW_LEVEL = 77  # 0.3: a crack is followed through faint stretches,
_START_LEVEL = 128  # 0.5: but only from where the model says that it is one
_SHORTEST_CRACK_PX = 40
_LEAST_CONFIDENCE = 0.55


def search(
    source: str,
    rgb: Array,
    wanted_blocks: Array,
    lift: Lift,
    options: Options,
    believed: Callable[[Array, Array], Array] = lambda rows, columns: np.ones(len(rows), bool),
) -> list[Sighting]:
    """`believed` says which crack pixels, given as rows and columns, to keep."""
    if not wanted_blocks.any():
        return []
    levels = crack_levels(runtime_for(options.model, options.device, threads=1), rgb, wanted_blocks)
    rows, columns = np.divmod(np.flatnonzero(levels >= _FOLLOW_LEVEL), levels.shape[1])
    keep = wanted_blocks[rows // BLOCK_PX, columns // BLOCK_PX] & believed(rows, columns)
    points, edges = trace(rows[keep], columns[keep])
    level = levels[points[:, 1].astype(int), points[:, 0].astype(int)]
    piece = connected_labels(len(points), edges)
    edges = edges[np.isin(piece[edges[:, 0]], piece[level >= _START_LEVEL])]
    seen = sight(source, rgb, points, edges, level / 255, lift)
    return [seen] if seen else []


def conclude(
    sightings: Sequence[Sighting], face: Face, misregistration_m: float = 0.0, scale_sigma: float = 0.0
) -> list[Crack]:
    """The cracks worth reporting. Short, doubtful traces are nearly always texture."""
    cracks = find_cracks(
        sightings,
        face.to_world,
        misregistration_m=misregistration_m,
        scale_sigma=scale_sigma,
        shortest_px=_SHORTEST_CRACK_PX,
    )
    return [crack for crack in cracks if crack.confidence >= _LEAST_CONFIDENCE]
