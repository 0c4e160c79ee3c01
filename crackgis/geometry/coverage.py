"""Polygons of what was seen, and how finely."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import shapely
from rasterio.features import shapes

from crackgis.arrays import Array

SMALLEST_CRACK_PX = 0.5  # the narrowest that the default model finds reliably on plain, sharp concrete
_GSD_CLASS_RATIO = 1.1


@dataclass(frozen=True)
class Coverage:
    polygon_uv: shapely.Polygon
    gsd_mm: float
    min_width_mm: float
    n_views: int  # how many images were searched; 0 where it was seen but not searched


def coverage_polygons(gsd_mm: Array, n_views: Array, to_uv: Callable[[Array], Array]) -> list[Coverage]:
    """From grids in which an unseen cell's `gsd_mm` is NaN. `to_uv` takes the grid's corner coordinates."""
    seen = np.isfinite(gsd_mm)
    values = gsd_mm[seen]
    codes = np.zeros(gsd_mm.shape, np.int32)
    codes[seen] = (
        3 * (np.log(values / values.min(initial=np.inf)) / np.log(_GSD_CLASS_RATIO)).astype(int) + n_views[seen]
    )
    in_class = {code: values[codes[seen] == code] for code in np.unique(codes[seen]).tolist()}
    sizes = {code: (float(v.mean(dtype=float)), SMALLEST_CRACK_PX * float(v.max())) for code, v in in_class.items()}
    return [
        Coverage(shapely.transform(shapely.geometry.shape(outline), to_uv), *sizes[int(code)], int(code) % 3)
        for outline, code in shapes(codes, seen)
    ]
