"""From a flight's depth maps to its faces."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely

from crackgis.geometry.camera import Camera
from crackgis.geometry.face import flat_face
from crackgis.pipeline.flight.previews import Preview
from crackgis.pipeline.tasks import Task, Workers, listed, shared, task
from crackgis.surfaces.classes import Probes, classify_segments
from crackgis.surfaces.depth import DepthMap
from crackgis.surfaces.extents import extent_of, without_overlap
from crackgis.surfaces.fitting import with_relief
from crackgis.surfaces.fusion import Lattice, Voxels
from crackgis.surfaces.outlines import Reach, outlines, touching
from crackgis.surfaces.segments import Segment, segmented, shaped
from crackgis.surfaces.surface import Surface
from crackgis.surfaces.unmatched_photos import footprint
from crackgis.surfaces.witnesses import Witness
from crackgis.views.coverage import COARSEST_SEARCHED_MM

_STAGE = "Finding the faces"
_PHOTOS_A_BATCH, _FEWEST_BATCHES = 16, 8
_FEWEST_OWN_SURFELS = 60  # for a piece of a segment to be fitted again
_NEARLY_ALL = 0.98  # of its surfels: a piece with more would only be given the same fit
_LEAST_NOTED_M2 = 0.25


@dataclass(frozen=True)
class SetAside:
    """The areas that were seen, and are no part of the structure."""

    background_m2: float = 0.0
    traffic_m2: float = 0.0


@dataclass(frozen=True)
class Structure:
    """The segments that belong to the structure, before they are outlined."""

    faces: list[Segment]
    photos: list[dict[int, float]]  # that show each face, with the share of their depth that is on it
    set_aside: SetAside
    backdrop: Segment | None = None  # the largest surface, where it is too far off to be searched

    def with_faces(self, faces: list[Segment]) -> "Structure":
        """Returns it with these faces: its own in their order, and then any that no photo's depth shows."""
        return replace(self, faces=faces, photos=[*self.photos, *({} for _ in faces[len(self.faces) :])])


def find_structure(
    depths: Mapping[int, DepthMap], previews: Mapping[int, Preview], pixel_rad: float, exact: bool, workers: Workers
) -> Structure:
    """Fuses the depth maps, and picks out the structure. `pixel_rad` is the finest camera's pixel."""
    if not depths:
        return Structure([], [], SetAside())
    maps = list(depths.values())
    lattice = Lattice.suiting(maps)
    # The batches do not depend on the workers, or the sums, and so the result, would.
    size = min(_PHOTOS_A_BATCH, len(maps) // _FEWEST_BATCHES + 1)
    fusing = [task(_fused, lattice, maps[k : k + size]) for k in range(0, len(maps), size)]
    cloud = lattice.surfels(Voxels.merged(*workers.compute("Fusing depth", fusing)))
    ((segments, owner),) = workers.compute(_STAGE, [task(segmented, cloud, exact)])
    if not segments:
        return Structure([], [], SetAside())
    probes = shared(Probes(cloud, segments, owner))
    tasks = {i: task(Probes.showing, probes, depth, previews[i].built) for i, depth in depths.items()}
    showings = workers.compute_named(_STAGE, tasks)
    classes, photos = classify_segments(segments, showings), defaultdict[int, dict[int, float]](dict)
    for i, each in showings.items():
        shares = each.samples / max(each.samples.sum(), 1)
        for n, share in zip(each.segments.tolist(), shares.tolist(), strict=True):
            photos[n][i] = share

    def too_far(n: int) -> bool:
        return 1000 * segments[n].range_m * pixel_rad > COARSEST_SEARCHED_MM

    def area_m2(numbers: Sequence[int]) -> float:
        total_m2 = sum(_area_m2(segments[n]) for n in numbers)
        return total_m2 * (total_m2 >= _LEAST_NOTED_M2)

    faces = [n for n in classes.faces if not too_far(n)]
    if not faces and too_far(0):
        return Structure([], [], SetAside(), segments[0])
    set_aside = SetAside(area_m2(classes.background), area_m2(classes.traffic))
    return Structure([segments[n] for n in faces], [photos[n] for n in faces], set_aside)


def outlined(
    structure: Structure,
    depths: Mapping[int, DepthMap],
    previews: Mapping[int, Preview],
    cameras: Mapping[int, Camera],
    exact: bool,
    workers: Workers,
) -> list[Surface]:
    """Gives each face its outline. One in several pieces becomes as many faces."""
    photos = {i: Witness(depths[i], previews[i].picture.posed(cameras[i]), previews[i].built, 0.0) for i in depths}

    def witnesses() -> list[Task]:
        """Returns each face's for one graph. A photo shows many faces, and is sent to a cluster only once."""
        sent = {i: shared(each) for i, each in photos.items()}
        return [task(_with_shares, list(own.values()), *(sent[i] for i in own)) for own in structure.photos]

    extents = workers.compute(
        _STAGE, [task(extent_of, *pair) for pair in zip(structure.faces, witnesses(), strict=True)]
    )
    kept = sorted((n for n, extent in enumerate(extents) if extent.flags.any()), key=lambda n: -extents[n].area_m2)
    sent = [shared(extents[n]) for n in kept]
    tasks = [
        task(without_overlap, sent[place], listed(sent[k] for k in others if k < place))
        for place, others in enumerate(touching([Reach(extents[n]) for n in kept]))
    ]
    for n, extent in zip(kept, workers.compute(_STAGE, tasks), strict=True):
        extents[n] = extent
    kept = [n for n in kept if extents[n].flags.any()]
    reaches = [Reach(extents[n]) for n in kept]
    sent, asked = list(map(shared, reaches)), witnesses()
    tasks = [
        task(_pieces, reach, listed(sent[k] for k in others), asked[n], exact)
        for n, reach, others in zip(kept, sent, touching(reaches), strict=True)
    ]
    return [surface for own in workers.compute("Outlining the faces", tasks) for surface in own]


def backdrop(segment: Segment, cameras: Mapping[int, Camera]) -> Surface:
    """Spreads a surface under all the photos, so that a flight too high for cracks still gets its picture."""
    points = segment.surfels.points
    face = with_relief(flat_face(points, segment.face.axes[2]), points, segment.range_m)
    points = np.concatenate([footprint(face, camera, segment.range_m).points[::7] for camera in cameras.values()])
    outline = shapely.multipoints(face.to_face(points)[:, :2]).convex_hull
    return Surface.within(face, outline, 4 * segment.surfel_m, segment.range_m)


def _fused(lattice: Lattice, batch: Sequence[DepthMap]) -> Voxels:
    return Voxels.merged(*map(lattice.voxels, batch))


def _with_shares(shares: Sequence[float], *witnesses: Witness) -> list[Witness]:
    return [replace(each, share=share) for each, share in zip(witnesses, shares, strict=True)]


def _pieces(reach: Reach, neighbours: list[Reach], witnesses: list[Witness], exact: bool) -> list[Surface]:
    """Returns a face for each piece of an extent."""
    segment, polygons = reach.extent.segment, outlines(reach.extent, neighbours, witnesses)
    if len(polygons) > 1 and segment.face.radius_m is None:
        return [_on_its_own(segment, polygon, exact) for polygon in polygons]
    return [Surface.within(segment.face, polygon, segment.surfel_m, segment.range_m) for polygon in polygons]


def _on_its_own(segment: Segment, polygon_uv: shapely.Polygon, exact: bool) -> Surface:
    """Fits one piece of a segment again, so that its axes and its relief are its own."""
    left, bottom, right, top = polygon_uv.bounds
    u, v = segment.uv.T
    rows = np.flatnonzero((u > left) & (u < right) & (v > bottom) & (v < top))
    rows = rows[shapely.contains_xy(polygon_uv, u[rows], v[rows])]
    if not _FEWEST_OWN_SURFELS <= len(rows) <= _NEARLY_ALL * len(u):
        return Surface.within(segment.face, polygon_uv, segment.surfel_m, segment.range_m)
    own = shaped(segment.face, segment.surfels[rows], exact)
    moved = shapely.transform(polygon_uv, lambda uv: own.face.to_face(segment.face.to_world(uv))[:, :2])
    outline = max(shapely.get_parts(moved.buffer(0)), key=lambda part: part.area)
    return Surface.within(own.face, outline, own.surfel_m, own.range_m)


def _area_m2(segment: Segment) -> float:
    """Returns the area of the cells, two surfels wide, that a segment touches."""
    cell_m = 2 * segment.surfel_m
    return len(np.unique(segment.uv // cell_m @ (1, 1e7))) * cell_m**2
