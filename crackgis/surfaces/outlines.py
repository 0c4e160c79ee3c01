"""Draws a face's outline: exactly on the corner where it meets another, and straight where its edge is straight."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import shapely

from crackgis.geometry.arrays import Array, norm, quarter_turn, unit
from crackgis.geometry.face import Face
from crackgis.surfaces.edges import EdgeFinder
from crackgis.surfaces.extents import Extent
from crackgis.surfaces.witnesses import Witness

# All in cells, which are the size of a surfel.
_CORNER_REACH = 3.5  # depth is least sure in a corner, so a face may stop this far short of one
_RAGGED = 1.8  # how far a straight edge's cells may stray from it
_SHORTEST_SIDE = 5.0
_FEWEST_CELLS = 30

_NARROWEST_FREEFORM_M = 0.09  # on average; a tangle of branches is narrower, and fits no plane either
_LEAST_ANGLE = np.sin(np.radians(15))  # the sine of the least turn that makes a corner
_SHORTEST_RING = 8  # cells
_LEAST_ACROSS = 0.6  # the cosine between a border's normal and the way to the corner
_CUTTING_BACK_COST = 1.4
_CORNER_TOLERANCE = 0.1  # in cells, when a side on a corner is simplified
_LONGEST_NOTCH = 3 * _SHORTEST_SIDE
_LONG_SIDE = 2 * _SHORTEST_SIDE
_SHORTEST_ON_CORNER = 1.5  # in cells
_FURTHEST_CROSSING = 1.2 * _SHORTEST_SIDE  # from the ends of its two sides


@dataclass(frozen=True)
class Reach:
    """Holds an extent, with what its neighbours need to know of it."""

    extent: Extent

    @cached_property
    def _cells_away(self) -> Array:
        return cv2.distanceTransform((~self.extent.flags).view(np.uint8), cv2.DIST_L2, 3).clip(0, 255).astype(np.uint8)

    def away_m(self, uv: Array) -> Array:
        """Returns how far each place lies outside the extent."""
        row, column, inside = self.extent.cells.index(uv)
        return np.where(inside, self._cells_away[row, column] * self.extent.cells.size_m, np.inf)

    @cached_property
    def box(self) -> Array:
        """Returns the extent's least and greatest corner in the world, with room to be carried on to a neighbour."""
        extent = self.extent
        rim = cv2.morphologyEx(extent.flags.view(np.uint8), cv2.MORPH_GRADIENT, None) > 0
        world = np.vstack([extent.face.to_world(extent.cells.centres_uv(rim)), extent.segment.surfels.points])
        room_m = _CORNER_REACH * extent.cells.size_m
        return np.array([world.min(axis=0) - room_m, world.max(axis=0) + room_m])


def touching(reaches: Sequence[Reach]) -> list[list[int]]:
    """Lists for each extent the others that may meet it."""
    boxes = np.array([each.box for each in reaches]).reshape(-1, 2, 3)
    near = ((boxes[:, 0] <= high) & (boxes[:, 1] >= low) for low, high in boxes)
    return [[j for j in np.flatnonzero(flags.all(axis=1)).tolist() if j != i] for i, flags in enumerate(near)]


def outlines(extent: Extent, neighbours: Sequence[Reach], witnesses: Sequence[Witness]) -> list[shapely.Polygon]:
    """Returns the outline of each piece, in the face's coordinates."""
    face, cell_m = extent.face, extent.cells.size_m
    finder = None if face.freeform else EdgeFinder(face, cell_m, witnesses)
    shells: list[shapely.Geometry] = []
    holes: list[shapely.Geometry] = []
    for ring, is_hole in _rings(extent):
        corner, ring = _onto_corners(face, ring, cell_m, neighbours)
        vertices = _joined(list(_sides(ring, corner, cell_m, finder)), cell_m)
        if len(vertices) >= 3:
            polygon = shapely.make_valid(shapely.Polygon(vertices), method="structure", keep_collapsed=False)
            (holes if is_hole else shells).append(polygon)
    pieces = [shell.difference(shapely.union_all([h for h in holes if h.area < shell.area])) for shell in shells]
    # Closing it heals the slits where two sides that nearly coincide were carried on to their crossing.
    whole = shapely.union_all(pieces).buffer(cell_m / 2, join_style="mitre").buffer(-cell_m / 2, join_style="mitre")
    if face.radius_m is not None:
        whole = shapely.clip_by_rect(whole, 0, -1e9, 2 * np.pi * abs(face.radius_m), 1e9).buffer(0)
    parts = [part for part in shapely.get_parts(whole) if part.area > _FEWEST_CELLS * cell_m**2]
    return [part for part in parts if not face.freeform or 2 * part.area / part.length > _NARROWEST_FREEFORM_M]


def _rings(extent: Extent) -> Iterator[tuple[Array, bool]]:
    """Yields each border in (u, v), with the face on its left, and whether it is a hole's."""
    contours, family = cv2.findContours(extent.flags.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    for k, contour in enumerate(contours):
        if len(contour) >= _SHORTEST_RING:
            ring, is_hole = extent.cells.to_uv(contour[:, 0] + 0.5), bool(family[0, k, 3] >= 0)
            yield (ring if shapely.is_ccw(shapely.linearrings(ring)) != is_hole else ring[::-1]), is_hole


def _onto_corners(face: Face, ring: Array, cell_m: float, neighbours: Sequence[Reach]) -> tuple[Array, Array]:
    """Returns which neighbour each vertex meets, or -1, and the vertices with those moved onto the corner."""
    outward = -quarter_turn(unit(np.roll(ring, -3, axis=0) - np.roll(ring, 3, axis=0)))
    world, (along_u, along_v) = face.to_world(ring), face.tangents(ring)
    corner, moved, least_m = np.full(len(ring), -1), ring.copy(), np.full(len(ring), np.inf)
    for k, other in enumerate(neighbours):
        shape, reach_m = other.extent.face, _CORNER_REACH * max(cell_m, other.extent.cells.size_m)
        if face.freeform or shape.freeform:
            continue
        rows = np.flatnonzero(((world > other.box[0]) & (world < other.box[1])).all(axis=1))
        if len(rows) < 3:
            continue
        heights_m, normals = shape.over(world[rows])
        slope = np.column_stack([(normals * along[rows]).sum(axis=1) for along in (along_u, along_v)])
        step = -(heights_m / np.maximum(norm(slope), 1e-6))[:, None] * unit(slope)
        across = np.abs((unit(slope) * outward[rows]).sum(axis=1))
        meets = (norm(slope) > _LEAST_ANGLE) & (norm(step) < reach_m) & (across > _LEAST_ACROSS)
        rows, step = rows[meets], step[meets]
        if not len(rows):
            continue
        away_m = other.away_m(shape.to_face(face.to_world(ring[rows] + step))[:, :2])
        # Cutting a face back is dearer than carrying it on, since its own surfels say that it is there.
        miss_m = norm(step) * np.where((step * outward[rows]).sum(axis=1) < 0, _CUTTING_BACK_COST, 1)
        better = (away_m < reach_m) & (miss_m < reach_m) & (miss_m + away_m < least_m[rows])
        rows = rows[better]
        corner[rows], moved[rows], least_m[rows] = k, ring[rows] + step[better], (miss_m + away_m)[better]
    return corner, moved


@dataclass(frozen=True)
class _Side:
    ends: Array  # (2, 2)
    on_corner: bool


def _sides(ring: Array, corner: Array, cell_m: float, finder: EdgeFinder | None) -> Iterator[_Side]:
    """Yields a border as straight sides, which follow the corners where it has any."""
    breaks = np.flatnonzero(corner != np.roll(corner, 1))
    first = int(breaks[0]) if len(breaks) else int(norm(ring - ring.mean(axis=0)).argmax())
    ring, corner = np.roll(ring, -first, axis=0), np.roll(corner, -first)
    runs = np.split(np.arange(len(ring)), breaks[1:] - first)
    for k, run in enumerate(runs):
        line = ring[run]
        if corner[run[0]] >= 0:
            kept = shapely.get_coordinates(
                shapely.simplify(shapely.linestrings(line.repeat(2, axis=0)), _CORNER_TOLERANCE * cell_m)
            )
            yield from (
                _Side(kept[j : j + 2], True) for j in range(len(kept) - 1) if norm(kept[j + 1] - kept[j]) > 1e-6
            )
        elif not _is_notch(line, ring[runs[k - 1][-1]], ring[runs[(k + 1) % len(runs)][0]], cell_m) or len(runs) == 1:
            yield from _straightened(line, cell_m, finder)


def _is_notch(line: Array, before: Array, after: Array, cell_m: float) -> bool:
    """Says whether a free stretch between two corners is only a ragged place in them."""
    return len(line) < _LONGEST_NOTCH and bool(norm(after - before) < _LONG_SIDE * cell_m)


def _straightened(line: Array, cell_m: float, finder: EdgeFinder | None) -> Iterator[_Side]:
    """Parts a free edge into straight sides, each fitted to its cells and then to the photos."""
    pending = [line]
    while pending:
        part = pending.pop()
        chord = part[-1] - part[0]
        off_m = np.abs((part - part[0]) @ quarter_turn(unit(chord))) if chord.any() else norm(part - part[0])
        if len(part) > 2 and off_m.max() > _RAGGED * cell_m:
            cut = int(off_m.argmax())
            pending += [part[cut:], part[: cut + 1]]
        elif norm(chord) >= _SHORTEST_SIDE * cell_m:
            middle = part[len(part) // 8 : len(part) - len(part) // 8]
            along = np.linalg.eigh(np.cov(middle.T))[1][:, 1]
            ends = middle.mean(axis=0) + ((part[[0, -1]] - middle.mean(axis=0)) @ along)[:, None] * along
            yield _Side(finder.moved(ends) if finder and norm(chord) > _LONG_SIDE * cell_m else ends, False)
        elif chord.any():
            yield _Side(part[[0, -1]], False)


def _joined(sides: list[_Side], cell_m: float) -> Array:
    """Carries each side on to where it crosses the next, in place of any stub that rounds the corner off."""
    lengths = np.array([norm(side.ends[1] - side.ends[0]) for side in sides]) / cell_m
    stub = (lengths < _SHORTEST_SIDE) & (np.minimum(np.roll(lengths, 1), np.roll(lengths, -1)) > _LONG_SIDE)
    stub &= np.array([not side.on_corner for side in sides], bool) | (lengths < _SHORTEST_ON_CORNER)
    sides, vertices = [side for side, dropped in zip(sides, stub, strict=True) if not dropped], []
    for before, after in zip(sides[-1:] + sides[:-1], sides, strict=True):
        (start, end), (onward, stop) = before.ends, after.ends
        turn = float(quarter_turn(unit(end - start)) @ unit(stop - onward))
        if abs(turn) > _LEAST_ANGLE:
            crossing = onward - unit(stop - onward) * (quarter_turn(unit(end - start)) @ (onward - end)) / turn
            if max(norm(crossing - end), norm(crossing - onward)) < _FURTHEST_CROSSING * cell_m:
                vertices.append(crossing)
                continue
        vertices += [end, onward]
    return np.array(vertices)
