"""Tells the stretches of a trace that are open from those under a deposit or a band of sealant.

The rules read the picture, so they serve any model. Where they err towards `filled` or `sealant`, a crack goes to a
reviewer with no width. Where they err towards `open`, it gets a wrong one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d

from crackgis.geometry.arrays import Array, quarter_turn
from crackgis.geometry.grids import remap
from crackgis.measurement.width import Sections
from crackgis.records.appearance import FILLED, OPEN, SEALANT

# A cross-section is sampled at each pixel near its middle, and ever more thinly further out.
_ONE_SIDE_PX = np.array([1, 2, 3, 4, 5, 6, 7, 9, 11, 13, 16, 19, 23, 28, 34, 42, 52, 64, 80, 100], np.float32)
_ACROSS_PX = np.concatenate([-_ONE_SIDE_PX[::-1], [0], _ONE_SIDE_PX], dtype=np.float32)
_MIDDLE = len(_ONE_SIDE_PX)
_CORE = slice(_MIDDLE - 3, _MIDDLE + 4)  # where the trace's own line may lie
_LIP_SAMPLES = 4  # either side of a gap, within which its lips must be
_THICKEST_PX = 40  # a thicker trace's cross-section is stretched to match
_SECTION_PROFILES = 4  # that are averaged for each section of a trace
_POINT_STEP_PX = 2  # along a run
_FLANK_FROM, _FLANK_RANK = 6, 3  # of a side's samples from this one out, the one of this rank is clear of the line
_REMAP_ROWS = 4096  # OpenCV samples only so many at once
_GREY = np.array([0.299, 0.587, 0.114], np.float32)
_RED_LESS_BLUE = np.array([1, 0, -1], np.float32)

_PALE = 1.1  # times the concrete's grey level, from which a line is a white deposit
_PLAIN_GAP = 0.1  # the share by which a gap is darker than both its lips
_RUSTY = 0.12  # by which a rusty line's redness passes the concrete's
_RUST_PX = 7  # the least breadth of a rusty stain; a hairline's own colour is narrower
_SHARP_GAP = 0.3  # a gap this dark shows through any stain
_EDGED = 0.6  # of its breadth near the brim, that a dip with edges keeps near the bottom
# An open crack this broad would show its edges or be darker, whatever the blur of a usable picture.
_DIRT_PX, _DIRT_DEPTH = 12, 0.45
_BLACK_DEPTH = 0.65  # a dip this deep is open, whatever its colour
_NARROWEST_STAIN_MM = 2.0  # from close by, a fine crack is broad in pixels and has a lit floor

NARROWEST_BAND_MM, _NARROWEST_BAND_PX = 5.0, 7
_BAND_DEPTH = 0.25
# Tar is seldom darker than this. A band that is must have smooth edges, and swell as poured tar does: where its edges
# are parallel, they are the lips of a gap.
_VOID_DEPTH, _PARALLEL = 0.85, 0.03
_BAND_WIDTHS_LONG = 8  # the length over which a band's evenness is judged
_LEAST_WIDTHS_LONG = 4
# The most that a band's width varies, as a share of it. Few open cracks are so wide, so a broad band may vary more.
_UNEVEN_AT_MM, _MOST_UNEVEN = (10.0, 40.0), (0.06, 0.16)
# A fracture's edges are chipped, but a liquid's are smooth however unevenly it was spread. Roughness is how far a
# width strays, as a share of it, from its mean over so many widths.
_ROUGHEST, _ROUGHNESS_SIGMA_WIDTHS = 0.015, 1 / 3
_NARROWEST_SMOOTH_PX = 12  # blur hides the chips on a narrower crack
_MAD_TO_SIGMA = 1.4826
_RULED_PX = 0.7  # the spread of a ruled trace about its line


@dataclass(frozen=True)
class CrossSections:
    """The mean colours across N sections of trace, each about 40 px long."""

    rgb: Array  # (N, samples across, 3)
    stretch: Array  # (N,) by which the samples are further apart than `_ACROSS_PX`
    of_point: Array  # the section that each point of the trace is in

    @classmethod
    def along(
        cls, rgb: Array, points_xy: Array, tangents: Array, runs: Sequence[Array], thickness_px: Array
    ) -> "CrossSections":
        """Samples the picture across runs of points, which together hold every point."""
        lengths, order, of_point = Sections.along(runs).lengths, np.concatenate(runs), np.zeros(len(points_xy), int)
        of_point[order] = np.repeat(np.arange(len(lengths)), lengths)
        shares = (np.arange(_SECTION_PROFILES)[:, None] + 0.5) / _SECTION_PROFILES
        chosen = order[np.cumsum(lengths) - lengths + (shares * lengths).astype(int)]
        stretch = np.maximum(thickness_px[chosen].mean(axis=0) / _THICKEST_PX, 1)
        normals = (stretch[:, None] * quarter_turn(tangents[chosen])).astype(np.float32)
        where = points_xy[chosen][:, :, None].astype(np.float32) + _ACROSS_PX[:, None] * normals[:, :, None]
        parts = np.array_split(where, len(lengths) // _REMAP_ROWS + 1, axis=1)
        colours = [np.mean([remap(rgb, each) for each in part], axis=0, dtype=np.float32) for part in parts]
        return cls(np.concatenate(colours) + 1, stretch, of_point)

    @cached_property
    def grey(self) -> Array:
        return self.rgb @ _GREY

    def gap_depth(self) -> Array:
        """Returns the share by which the darkest narrow line near the middle is darker than both its lips."""
        lips = sliding_window_view(self.grey, _LIP_SAMPLES, axis=1).max(axis=2)
        before = lips[:, _CORE.start - _LIP_SAMPLES : _CORE.stop - _LIP_SAMPLES]
        return (1 - self.grey[:, _CORE] / np.minimum(before, lips[:, _CORE.start + 1 : _CORE.stop + 1])).max(axis=1)

    @cached_property
    def dip(self) -> tuple[Array, Array, Array]:
        """The share by which the middle is darker than the concrete, that dip's breadth, and whether it has edges."""
        floor, concrete, (brim_px, breadth_px, bottom_px) = self.ridge(-self.grey, (0.25, 0.5, 0.75))
        return 1 - floor / concrete, breadth_px, bottom_px >= _EDGED * brim_px

    def band_px(self) -> Array:
        """Returns at each point the breadth of the dark band with edges that it lies on, or 0 where there is none."""
        depth, breadth_px, edged = self.dip
        return (breadth_px * (edged & (depth >= _BAND_DEPTH)))[self.of_point]

    def pale_breadth_px(self) -> Array:
        """Returns the breadth of the white deposit along the middle, or 0 where there is none."""
        crest, concrete, breadth_px = self.ridge(self.grey)
        return breadth_px * (crest >= _PALE * concrete)

    def ridge(self, values: Array, shares: float | Sequence[float] = 0.5) -> tuple[Array, Array, Array]:
        """Returns a ridge's height at the middle, that of its higher flank, and its breadth at shares of the way up."""
        crest = values[:, _MIDDLE - 1 : _MIDDLE + 2].mean(axis=1)
        sides = np.stack([values[:, _MIDDLE::-1], values[:, _MIDDLE:]])
        flank = np.sort(sides[..., _FLANK_FROM:], axis=2)[..., _FLANK_RANK].max(axis=0)
        above = sides - (flank + np.multiply.outer(shares, crest - flank))[..., None, :, None]
        outer = 1 + np.logical_and.accumulate(above[..., 1:-1] > 0, axis=-1).sum(axis=-1, keepdims=True)
        inside, outside = (np.take_along_axis(above, at, axis=-1) for at in (outer - 1, outer))
        edge = outer - 1 + np.clip(inside / np.maximum(inside - outside, 1e-6), 0, 1)
        edge_px = np.interp(edge[..., 0], np.arange(_MIDDLE + 1), _ACROSS_PX[_MIDDLE:])
        return crest, flank, self.stretch * edge_px.sum(axis=-2)


def appearances(
    sections: CrossSections, points_xy: Array, runs: Sequence[Array], width_px: Array, gsd_mm: Array
) -> Array:
    """Returns each point's appearance, as an index into `APPEARANCES`.

    `runs` are the indices of the points along each trace, about 2 px apart. `width_px` is that of the dark dip.
    """
    gap = sections.gap_depth()
    depth, dip_px, edged = sections.dip
    redness, plain_redness, rust_px = sections.ridge((sections.rgb @ _RED_LESS_BLUE) / sections.rgb.sum(axis=2))
    lime = (sections.pale_breadth_px() > 0) & (gap < _PLAIN_GAP)
    rust = (redness - plain_redness >= _RUSTY) & (rust_px >= _RUST_PX) & (gap < _SHARP_GAP) & (depth < _BLACK_DEPTH)
    dirt = (dip_px >= _DIRT_PX) & (depth > _PLAIN_GAP) & (depth < _DIRT_DEPTH) & (gap < _PLAIN_GAP) & ~edged
    stain_mm = np.maximum(rust_px * rust, dip_px * dirt)[sections.of_point] * gsd_mm
    codes = np.where(lime[sections.of_point] | (stain_mm >= _NARROWEST_STAIN_MM), FILLED, OPEN).astype(np.uint8)

    band_px = sections.band_px() * ~rust[sections.of_point]
    is_black = (depth >= _VOID_DEPTH)[sections.of_point]
    banded = (band_px >= _NARROWEST_BAND_PX) & (band_px * gsd_mm >= NARROWEST_BAND_MM)
    for run in runs if banded.any() else ():
        if len(own := run[banded[run]]) and not _is_ruled(points_xy[run]):
            breadth_px, breadth_mm = np.median(band_px[own]), np.median(band_px[own] * gsd_mm[own])
            uneven, rough = _unevenness_and_roughness(width_px[run], float(breadth_px))
            is_even = uneven <= np.interp(breadth_mm, _UNEVEN_AT_MM, _MOST_UNEVEN)
            is_smooth = (rough <= _ROUGHEST) & (breadth_px >= _NARROWEST_SMOOTH_PX)
            is_tar = np.where(is_black[run], is_smooth & (uneven > _PARALLEL), is_smooth | is_even)
            codes[run[is_tar & banded[run]]] = SEALANT
    return codes


def _is_ruled(line_xy: Array) -> bool:
    """Says whether a line is as straight as a saw cut. A band that was laid along a crack never is."""
    middle_xy = line_xy[len(line_xy) // 6 : len(line_xy) - len(line_xy) // 6]  # thinning bends a thick line's ends
    spread_px = np.linalg.svd(middle_xy - middle_xy.mean(axis=0), compute_uv=False)[-1] / np.sqrt(len(middle_xy))
    return bool(spread_px < _RULED_PX)


def _unevenness_and_roughness(width_px: Array, breadth_px: float) -> list[Array]:
    """Returns how much a run's width varies round each point, as a share of it: in all, and from chip to chip.

    Both are infinite on a run that is too short to tell.
    """
    points_a_width = breadth_px / _POINT_STEP_PX
    if len(width_px) < _LEAST_WIDTHS_LONG * points_a_width:
        return [np.full(len(width_px), np.inf)] * 2
    window = min(int(_BAND_WIDTHS_LONG * points_a_width), len(width_px))
    starts = np.linspace(0, len(width_px) - window, 2 * len(width_px) // window).astype(int)
    smooth_px = gaussian_filter1d(width_px, _ROUGHNESS_SIGMA_WIDTHS * points_a_width)
    widths, smooth = (sliding_window_view(each, window)[starts] for each in (width_px, smooth_px))
    spreads = [np.median(np.abs(widths / usual - 1), axis=1) for usual in (np.median(widths, axis=1)[:, None], smooth)]
    return [np.interp(np.arange(len(width_px)), starts + window / 2, _MAD_TO_SIGMA * spread) for spread in spreads]
