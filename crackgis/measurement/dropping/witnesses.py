"""Choosing the photos that are asked whether a trace lies on its face."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush

import numpy as np

from crackgis.geometry.arrays import Array, norm, quarter_turn, unit
from crackgis.geometry.camera import Camera
from crackgis.geometry.polylines import smooth_line, tangents
from crackgis.measurement.dropping.parallax import LEAST_TURN_RAD, Question, Trace
from crackgis.orientation.exterior import Placed
from crackgis.surfaces.photo_consistency import likeness
from crackgis.surfaces.pictures import Reduced
from crackgis.surfaces.surface import Surface
from crackgis.views.selection import ViewPlan

_WITNESSES = 3
_NARROWEST_TESTED_PX = 0.6  # a second view cannot be trusted to show a finer line
_LEAST_CLEAR = 0.2  # the share of a trace that a witness must show well
# A photo is rated by the turn between its view and the first across the line, which is held between these.
_BONUS_RAD, _AMPLE_RAD = 0.02, 0.25
_IN_USE_BONUS = 1.15
_COURSE_POINTS = 4  # the sigma of the smoothing that gives a trace's direction
_STEP_M = 1e-3  # over which a direction is projected

_COMPARED_PHOTOS = 3  # that a witness is laid on, in turn, where its own depth does not show the face
_PATCH_CELLS = 3
_POINTS_PER_RING = 8  # of a trace, for each ring of patches round it
_RING = np.array([(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)])
_ALIKE, _ALIKE_SHARE = 0.45, 0.2  # a correlation, and the share of the patches beside a trace that must reach it


@dataclass(frozen=True)
class Witnesses:
    """A flight's photos, by their indices, with what each shows of each face."""

    plans: Sequence[ViewPlan]
    placed: Mapping[int, Placed]
    pictures: Mapping[int, Reduced]

    def questions(self, trace: Trace, first: int, in_use: Container[int] = ()) -> dict[int, Question]:
        """Returns what to ask of each photo that could best show, from another side, a trace that `first` shows.

        Each photo costs another decode, so one that is `in_use` already is preferred to one that is hardly better.
        """
        plan, first_centre = self.plans[trace.face], self.placed[first].camera.centre
        uv = plan.surface.face.to_face(trace.points)[:, :2]
        row, column, inside = plan.cells.index(uv)
        normals, middle = plan.surface.face.outward(uv), trace.points.mean(axis=0)
        chord = unit(trace.points[-1] - trace.points[0])
        over = [i for i in plan.photos_over(row[inside], column[inside]) if self._in_register(i, first)]
        gsd_mm = {i: plan.views[i].at(plan.views[i].cell_gsd_mm, row, column) for i in over}
        showing = [i for i in over if np.isfinite(gsd_mm[i]).any()]
        finest_first = sorted(showing, key=lambda i: np.mean(1 / np.nan_to_num(gsd_mm[i], nan=np.inf)), reverse=True)
        stepped, rated = _stepped(trace, normals), list[tuple[float, int, Array, Array, Array]]()

        def rate(i: int, clear: Array, doubtful: Array, width_px: Array) -> None:
            if clear.mean() > _LEAST_CLEAR:
                across_rad = min(float(norm(turns[i] - (turns[i] @ chord) * chord)) + _BONUS_RAD, _AMPLE_RAD)
                worth = clear.mean() * across_rad / float(np.mean(gsd_mm[i][clear]))
                heappush(rated, (-worth * (_IN_USE_BONUS if i in in_use else 1), i, clear, doubtful, width_px))

        turns = {i: unit(plan.views[i].camera.centre - middle) - unit(first_centre - middle) for i in showing}
        for i in (i for i in showing if norm(turns[i]) > LEAST_TURN_RAD):
            view = plan.views[i]
            pixels, width_px = _as_shown(trace, stepped, view.camera)
            clear = inside & np.isfinite(gsd_mm[i]) & (width_px >= _NARROWEST_TESTED_PX * view.softness**0.5)
            clear &= view.clearance.clear_at(pixels) > 0
            rate(i, clear, clear & view.clearance.unconfirmed_at(pixels), width_px)
        questions: dict[int, Question] = {}
        while rated and len(questions) < _WITNESSES:
            _, i, clear, doubtful, width_px = heappop(rated)
            # Where its depth does not show the face, it may show a passing car instead. That is dear to rule out.
            others = [first, *(j for j in finest_first if j not in (i, first))][:_COMPARED_PHOTOS]
            if doubtful.any() and not any(self._both_show(plan.surface, uv[doubtful], i, j) for j in others):
                rate(i, clear & ~doubtful, np.zeros_like(doubtful), width_px)
            else:
                questions[i] = Question(trace, first_centre, clear, width_px)
        return questions

    def _in_register(self, i: int, j: int) -> bool:
        return self.placed[i].group == self.placed[j].group

    def _both_show(self, surface: Surface, trace_uv: Array, *photos: int) -> bool:
        """Says whether two photos show the same texture on the face round these points, and so show the face."""
        patch_m = _PATCH_CELLS * surface.cells.size_m
        uv = (trace_uv[::_POINTS_PER_RING, None] + patch_m * _RING).reshape(-1, 2)
        if not len(uv := uv[surface.holds(uv)]):
            return False
        posed = (self.pictures[i].posed(self.placed[i].camera) for i in photos)
        views = [(each.camera, each.picture.grey(), np.arange(len(uv))) for each in posed]
        return bool(np.mean(likeness(surface.face, uv, patch_m, views) > _ALIKE) > _ALIKE_SHARE)


def _stepped(trace: Trace, normals: Array) -> Array:
    """Returns a trace's points, then each a step along it, and then each a step across it."""
    along = tangents(smooth_line(trace.points, _COURSE_POINTS))
    return np.vstack([trace.points + step for step in (0, _STEP_M * along, _STEP_M * np.cross(normals, along))])


def _as_shown(trace: Trace, stepped: Array, camera: Camera) -> tuple[Array, Array]:
    """Returns the pixel at which a camera would show each point of a trace, and the line's width there in pixels.

    A slant narrows only the lines that run across it, so the width is taken in each point's own direction.
    """
    pixels, onward, aside = camera.project(stepped).reshape(3, -1, 2)
    px_per_m = np.abs(((aside - pixels) * quarter_turn(unit(onward - pixels))).sum(axis=1)) / _STEP_M
    return pixels, px_per_m * trace.width_mm / 1000
