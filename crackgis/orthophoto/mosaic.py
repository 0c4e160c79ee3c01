"""Lays out the grid of a face's image, and warps each photo's part of it."""

from dataclasses import dataclass

import cv2
import numpy as np
import pyproj
import simplejpeg
from affine import Affine

from crackgis.geometry.arrays import Array, norm
from crackgis.geometry.camera import to_reduced_px
from crackgis.geometry.cells import Cells
from crackgis.geometry.face import UP, Face
from crackgis.geometry.frames import LocalFrame
from crackgis.geometry.grids import apply_affine, grown, remap
from crackgis.surfaces.surface import Surface
from crackgis.views.selection import View

TILE_PX = 2048  # an image is painted in squares of this side
_PATCH_PX = 1024  # and warped in smaller ones, which fit a photo's slanting part more closely
_UNIT_GAIN = 100  # gains reach 2.5, and are kept in bytes
_NODE_PX = 16  # the warp is exact at nodes this far apart, and bilinear between them
_NEARLY_SQUARE = 0.01  # a pixel whose sides differ by less than this share is made square
_PATCH_QUALITY = 95  # high, since the image is compressed once more


@dataclass(frozen=True)
class MosaicGrid:
    """Places an image's pixels on a face.

    A deck is drawn in `crs`, north up. Any other face is drawn square on, in its own coordinates.
    """

    face: Face
    frame: LocalFrame
    crs: pyproj.CRS | None
    transform: Affine  # pixel corners to `crs`, or to face coordinates
    width: int
    height: int
    gsd_m: float

    def to_uv(self, corner_xy: Array) -> Array:
        """Maps image coordinates, in which pixel (0, 0) runs from 0 to 1, to face coordinates."""
        return self._on_face(self._to_local(corner_xy))

    def nearby_to_uv(self, corner_xy: Array) -> Array:
        """Does as `to_uv` for the points of one patch, across which the map's projection is as good as linear."""
        middle, reach_px = corner_xy[len(corner_xy) // 2], _PATCH_PX / 2
        at_middle, *ends = self._to_local(middle + reach_px * np.eye(3, 2, -1))
        return self._on_face(at_middle + (corner_xy - middle) @ ((ends - at_middle) / reach_px))

    def _to_local(self, corner_xy: Array) -> Array:
        """Maps image coordinates to east and north if the image is a map, and otherwise to face coordinates."""
        plan = apply_affine(self.transform, corner_xy)
        return plan if self.crs is None else self.frame.from_map(plan, self.crs)

    def _on_face(self, local: Array) -> Array:
        return local if self.crs is None else self.face.intersect(np.column_stack([local, np.zeros(len(local))]), -UP)

    def from_uv(self, uv: Array) -> Array:
        """Maps face coordinates to image coordinates."""
        return apply_affine(~self.transform, _to_plan(self.face, self.frame, self.crs, uv))


@dataclass(frozen=True)
class Patch:
    """Holds one photo's part of one tile, compressed because a survey's worth is kept until the mosaic is written."""

    left: int  # in the image's pixels
    top: int
    jpeg: bytes
    mask_bits: Array

    @property
    def tile(self) -> tuple[int, int]:
        """Returns the row and the column of the patch's tile."""
        return self.top // TILE_PX, self.left // TILE_PX

    def paint(self, rgb: Array, covered: Array) -> None:
        """Paints the patch into its tile's colours, and marks the pixels that it covers."""
        colours, mask = simplejpeg.decode_jpeg(self.jpeg), np.unpackbits(self.mask_bits, axis=1)
        top, left = self.top % TILE_PX, self.left % TILE_PX
        part = np.s_[top : top + len(mask), left : left + mask.shape[1]]
        cv2.copyTo(colours, mask, rgb[part])
        covered[part] |= mask


def mosaic_grid(
    face: Face, frame: LocalFrame, crs: pyproj.CRS, cells: Cells, painted: Array, gsd_m: float
) -> MosaicGrid:
    """Returns the grid that holds the painted cells with pixels of `gsd_m` on the ground, whatever the CRS's unit."""
    plan_crs = crs if face.drawn_in_plan else None
    outline = _outline_uv(cells, painted)
    plan = _to_plan(face, frame, plan_crs, outline)
    step_x = step_y = gsd_m
    if plan_crs is not None:
        middle, nudge = plan.mean(axis=0), 1e-3 * np.ptp(plan, axis=0).max()
        ground = frame.from_map(middle + nudge * np.array([(0, 0), (1, 0), (0, 1)]), plan_crs)
        step_x, step_y = gsd_m * nudge / norm(ground[1:] - ground[0])
        if abs(step_x / step_y - 1) < _NEARLY_SQUARE:
            step_y = step_x
    (left, bottom), (right, top) = plan.min(axis=0), plan.max(axis=0)
    size = int((right - left) / step_x) + 1, int((top - bottom) / step_y) + 1
    return MosaicGrid(face, frame, plan_crs, Affine(step_x, 0, left, 0, -step_y, top), *size, gsd_m)


def warp(rgb: Array, view: View, grid: MosaicGrid, surface: Surface) -> list[Patch]:
    """Returns what this photo paints, with its exposure evened out. `rgb` may be a reduced copy."""
    if not view.paint.any():
        return []
    corners = grid.from_uv(_outline_uv(view.cells, view.paint))
    span = np.clip([corners.min(axis=0) - 1, corners.max(axis=0) + 1], 0, (grid.width - 1, grid.height - 1))
    low, high = (span // _NODE_PX + [[0], [1]]).astype(int) * _NODE_PX
    first, last = low // _PATCH_PX, (high - 1) // _PATCH_PX
    starts = (_PATCH_PX * (first + step) for step in np.ndindex(*last + 1 - first))
    boxes = (np.array([np.maximum(start, low), np.minimum(start + _PATCH_PX, high)]) for start in starts)
    return [patch for box in boxes if (patch := _patch(rgb, view, grid, surface, box))]


def _patch(rgb: Array, view: View, grid: MosaicGrid, surface: Surface, box: Array) -> Patch | None:
    """Warps a photo into a box, which is given by its least and greatest corner in the image."""
    # Nodes sit where cv2.resize puts the pixels of a small image, with one to spare all round.
    columns, rows = (box[1] - box[0]) // _NODE_PX + 2
    uv = grid.nearby_to_uv(box[0] + (np.indices((rows, columns))[::-1].reshape(2, -1).T - 0.5) * _NODE_PX)
    if _NODE_PX * grid.gsd_m < view.cells.size_m:
        near = view.cells.look_up(grown(view.paint), uv).reshape(rows, columns)
        x, y, width, height = cv2.boundingRect(grown(near).view(np.uint8))  # with its own nodes to spare
        if min(width, height) < 3:
            return None
        uv = uv.reshape(rows, columns, 2)[y : y + height, x : x + width].reshape(-1, 2)
        box, rows, columns = box + _NODE_PX * np.array([x, y]), height, width
    in_cells = ((uv - view.cells.corner_uv) / view.cells.size_m - 0.5).reshape(rows, columns, 2)
    reduction = round(view.camera.lens.width / rgb.shape[1])
    full_size = view.camera.project(grid.face.to_world(uv))
    pixels = to_reduced_px(full_size, reduction)
    sampled = _sample(rgb, pixels.reshape(rows, columns, 2), 1000 * grid.gsd_m / view.gsd_mm / reduction)
    if sampled is None:
        return None
    colours, mask = sampled
    own = remap(view.paint.view(np.uint8), _between_nodes(in_cells), cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)
    mask &= cv2.dilate(own, None)  # or rounding could leave a pixel on a seam to neither photo
    if not surface.holds(uv).all():
        on_cells = (uv - surface.cells.corner_uv) / surface.cells.size_m - 0.5
        where = _between_nodes(np.nan_to_num(on_cells, nan=-9).reshape(rows, columns, 2))
        mask &= cv2.compare(remap(surface.cover, where, border=cv2.BORDER_CONSTANT), 127, cv2.CMP_GT)
    if ((clear_px := view.clearance.clear_at(full_size)) < 0).any():
        mask &= cv2.compare(_between_nodes(clear_px.reshape(rows, columns)), 0, cv2.CMP_GT)
    if not mask.any():
        return None
    gain = _between_nodes(remap(view.gain, in_cells) * _UNIT_GAIN + 0.5, np.uint8)
    even = cv2.multiply(colours, gain, scale=1 / _UNIT_GAIN)
    left, top = box[0].tolist()
    return Patch(
        left, top, simplejpeg.encode_jpeg(even, _PATCH_QUALITY, colorsubsampling="420"), np.packbits(mask, axis=1)
    )


def _sample(rgb: Array, node_pixels: Array, minification: float) -> tuple[Array, Array] | None:
    """Returns the colours between the nodes, and which lie inside the photo. The photo is averaged down first."""
    size = np.array(rgb.shape[1::-1])
    known = node_pixels[np.isfinite(node_pixels[..., 0])]
    factor = max(1, round(minification))
    low = np.clip(known.min(axis=0, initial=np.inf) - factor, 0, size).astype(int)
    span = (np.clip(known.max(axis=0, initial=0) + 2 * factor, 0, size).astype(int) - low) // factor
    if span.min() < 1:
        return None
    (x0, y0), (x1, y1) = low, low + span * factor
    source = cv2.resize(rgb[y0:y1, x0:x1], span.tolist(), interpolation=cv2.INTER_AREA)
    where = _between_nodes(np.nan_to_num(to_reduced_px(node_pixels - low, factor), nan=-1e7))
    colours = remap(cv2.cvtColor(source, cv2.COLOR_RGB2RGBA), where)  # twice as fast as with three channels
    return cv2.cvtColor(colours, cv2.COLOR_RGBA2RGB), cv2.inRange(where, np.full(2, -1.0), span.astype(float))


def _between_nodes(values: Array, kind: type = np.float32) -> Array:
    """Interpolates values at the nodes to every pixel, and drops the spare nodes round the edge."""
    full = cv2.resize(values.astype(kind), None, fx=_NODE_PX, fy=_NODE_PX)
    return full[_NODE_PX:-_NODE_PX, _NODE_PX:-_NODE_PX]


def _outline_uv(cells: Cells, flags: Array) -> Array:
    """Returns the corners of the cells on the convex hull of those flagged."""
    hull = cv2.convexHull(np.argwhere(flags)[:, ::-1].astype(np.int32)).reshape(-1, 1, 2)
    return cells.to_uv((hull + np.array([(0, 0), (0, 1), (1, 0), (1, 1)])).reshape(-1, 2))


def _to_plan(face: Face, frame: LocalFrame, crs: pyproj.CRS | None, uv: Array) -> Array:
    return uv if crs is None else frame.to_map(face.to_world(uv)[:, :2], crs)
