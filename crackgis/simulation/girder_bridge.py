"""Simulates a flight round a skewed girder bridge, with its true cracks, faces and clutter."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from crackgis.geometry.arrays import Array
from crackgis.geometry.camera import Camera
from crackgis.geometry.polylines import line_length
from crackgis.simulation.crack_layout import LaidCrack, lay_cracks
from crackgis.simulation.drone import FACE_HEIGHT_M, Card
from crackgis.simulation.finishes import finishes
from crackgis.simulation.flight_plan import fly
from crackgis.simulation.girder_design import GirderBridge, members
from crackgis.simulation.rasterising import Stage
from crackgis.simulation.rendering import render
from crackgis.simulation.scene import Mark
from crackgis.simulation.solids import Surface, exposed_surfaces
from crackgis.simulation.surroundings import surroundings
from crackgis.simulation.truth import TrueCrack, TrueFace, Truth
from crackgis.simulation.visibility import Visibility, cells_in_photo

__all__ = ["DEMO_BRIDGE", "GirderBridge", "SimulatedBridge", "write_girder_bridge"]

DEMO_BRIDGE = GirderBridge(girders=2, length_m=1.4)  # small enough to simulate and map within a minute

_AUTO_EXPOSURE = 0.7  # the share of a change in the light, in stops, that the camera makes up for
_MOST_THREADS = 4
_WIDER_EVERY, _WIDER, _NEW_CRACKS, _NEW_CLEAR_M = 8, 2.0, 3, 0.15  # how an aged bridge differs
_Result = TypeVar("_Result")


class SimulatedBridge:
    """Works out the bridge, its flight and its cracks, in the bridge's own axes, before any photo is taken."""

    def __init__(self, bridge: GirderBridge) -> None:
        self.bridge, rng = bridge, np.random.default_rng(bridge.seed)
        self._to_world = Rotation.from_euler("Z", bridge.bearing_deg, degrees=True).as_matrix()
        others, self.strands = surroundings(rng, bridge)
        self.surfaces = exposed_surfaces(members(bridge) + others)
        self.stage = Stage(self.surfaces, self.strands)
        self.finishes = finishes(rng, bridge, self.surfaces)
        self.strips, self.cameras = zip(*fly(rng, bridge, self.surfaces), strict=True)
        self._outlines = [self.stage.outlines(camera) for camera in self.cameras]

        self._tallies = {
            index: Visibility(surface, self.cameras, bridge.range_m)
            for index, surface in enumerate(self.surfaces)
            if surface.material == "concrete"
        }
        for shown in _in_order(self._shown_in, len(self.cameras)):
            for index, cells in shown.items():
                self._tallies[index].add(*cells)
        painted = {i: finish.painted_uv for i, finish in enumerate(self.finishes) if finish.painted_uv is not None}
        lay = partial(lay_cracks, rng, bridge.cracking, bridge.gsd_mm / 1000, self.surfaces, self._tallies, painted)
        self._cracks = _aged(lay(), lay()) if bridge.aged else lay()
        self._marks: dict[int, list[Mark]] = {}
        for crack in self._cracks:
            for index, mark in crack.marks().items():
                self._marks.setdefault(index, []).append(mark)

    def _shown_in(self, number: int) -> dict[int, tuple[Array, Array]]:
        return cells_in_photo(self.stage, self._tallies, self._outlines[number], self.cameras[number])

    def photograph(self, number: int) -> tuple[Array, Array, float]:
        """Returns one photo's light and tint, and the range at its centre."""
        rng = np.random.default_rng([self.bridge.seed, number])
        now = [finish.later(rng) for finish in self.finishes]
        light, tint, range_m = render(self.stage, now, self._marks, self._outlines[number], self.cameras[number])
        light *= float(np.median(light[::16, ::16])) ** -_AUTO_EXPOSURE
        return light, tint, range_m

    def world_camera(self, number: int) -> Camera:
        camera = self.cameras[number]
        return Camera(camera.lens, camera.rotation @ self._to_world.T, self._in_world(camera.centre))

    def truth(self, card: Card) -> Truth:
        """Returns the known answer, in which a face is shown well where two photos show it."""
        faces = []
        for index, tally in self._tallies.items():
            surface = self._surface_in_world(self.surfaces[index])
            faces.append(TrueFace(surface, tally.grid, tally.on_surface, tally.views >= 2))
        return Truth(
            card.frame,
            [self._true_crack(crack) for crack in self._cracks],
            card.cameras,
            faces,
            [replace(strand, line=self._in_world(strand.line)) for strand in self.strands],
            [self._surface_in_world(each) for index, each in enumerate(self.surfaces) if index not in self._tallies],
        )

    def _in_world(self, points: Array) -> Array:
        return points @ self._to_world.T + (0, 0, FACE_HEIGHT_M)

    def _surface_in_world(self, surface: Surface) -> Surface:
        face = replace(
            surface.face, origin=self._in_world(surface.face.origin), axes=surface.face.axes @ self._to_world.T
        )
        return replace(surface, face=face)

    def _true_crack(self, crack: LaidCrack) -> TrueCrack:
        lengths_m = [line_length(line) for line in crack.lines]
        width_m = np.average([ribbon.width.mean() for ribbon in crack.ribbons], weights=lengths_m)
        kinds = [surface.face.kind for surface in self.surfaces]
        names, counts = np.unique(np.take(kinds, np.concatenate(crack.surfaces)), return_counts=True)
        lines = [self._in_world(line) for line in crack.lines]
        return TrueCrack(lines, sum(lengths_m), 1000 * float(width_m), str(names[counts.argmax()]))


def write_girder_bridge(
    folder: Path, bridge: GirderBridge, progress: Callable[[int, int], None] = lambda done, total: None
) -> Truth:
    """Saves the flight's photos. The same bridge gives the same photos on any number of cores."""
    simulated = SimulatedBridge(bridge)
    card, count = Card(folder, bridge, np.random.default_rng(bridge.seed + 1)), len(simulated.cameras)
    for number, (light, tint, range_m) in enumerate(_in_order(simulated.photograph, count)):
        card.save(simulated.world_camera(number), light, range_m, tint=tint)
        progress(number + 1, count)
    return simulated.truth(card)


def _aged(cracks: list[LaidCrack], others: list[LaidCrack]) -> list[LaidCrack]:
    """Returns the cracks with some made wider, and with the first few others that lie clear of them."""
    taken = KDTree(np.concatenate([np.empty((0, 3)), *(line for crack in cracks for line in crack.lines)]))
    clear = [crack for crack in others if taken.query(np.concatenate(crack.lines))[0].min() > _NEW_CLEAR_M]
    widened = [
        crack
        if n % _WIDER_EVERY
        else replace(crack, ribbons=[replace(r, width=_WIDER * r.width) for r in crack.ribbons])
        for n, crack in enumerate(cracks)
    ]
    return widened + clear[:_NEW_CRACKS]


def _in_order(work: Callable[[int], _Result], count: int) -> Iterator[_Result]:
    """Yields the results of threads that never run far ahead, so that pictures do not pile up in memory."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[_Result]] = deque()
        for number in range(count):
            pending.append(pool.submit(work, number))
            if len(pending) > threads:
                yield pending.popleft().result()
        for future in pending:
            yield future.result()
