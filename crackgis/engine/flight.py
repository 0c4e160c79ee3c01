"""The graph for a flight: after orientation, one task a photo, then the cracks and the faces' images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from crackgis.arrays import Array, norm
from crackgis.engine import imagery
from crackgis.engine.job import Job
from crackgis.engine.judging import judge
from crackgis.engine.notes import flight_notes, scale_source
from crackgis.engine.orientation import Orientation, orient
from crackgis.engine.outcomes import coverage, photo_rows
from crackgis.engine.pairing import Pairing
from crackgis.engine.search import conclude, search
from crackgis.engine.tasks import task
from crackgis.geometry.camera import Camera
from crackgis.geometry.structure import Surface, cast
from crackgis.geometry.views import View, ViewPlan
from crackgis.inputs.orthomosaic import Orthomosaic
from crackgis.inputs.pixels import decode
from crackgis.measurement.blur import blur_at
from crackgis.measurement.sighting import NEIGHBOURS_PX
from crackgis.outputs.check_report import Check
from crackgis.records import Crack, MappedFace, Sighting, Survey
from crackgis.segmentation.tiling import BLOCK_PX, block_shape

_GRAZING_COSINE = np.cos(np.radians(75))


@dataclass
class _Worked:
    """What one photo gave, by face."""

    sightings: list[Sighting] = field(default_factory=list)
    tiles: dict[int, list[imagery.TileKey]] = field(default_factory=dict)
    blur_px: dict[int, Array] = field(default_factory=dict)  # at each searched cell


def map_flight(job: Job, backdrop: Orthomosaic | None) -> Survey:
    photos = list(job.inputs.photos.values())

    def first_pass() -> tuple[Orientation, Check | None]:
        pairing = Pairing(photos, job.workers, use_filter=not job.options.no_structure_filter)
        oriented = orient(job.inputs, job.options, pairing)
        return oriented, judge(job.inputs, job.options, pairing, oriented) if job.on_check else None

    oriented, verdict = job.cache.once("orientation", first_pass)
    if job.on_check and verdict:
        job.on_check(verdict)
    frame, placement, plans = oriented.frame, oriented.placement, oriented.plans
    crs = job.options.crs or frame.utm()
    frame.check_output(crs)
    canvases = imagery.canvases(job, plans, frame, crs, backdrop)

    steps = {i: partial(_work_on_photo, job, oriented, canvases, i) for i in placement.placed}
    results = job.workers.compute("Finding cracks", [task(job.cache.once, f"photo{i}", s) for i, s in steps.items()])
    worked: dict[int, _Worked] = dict(zip(steps, results, strict=True))
    cracks, *coverages = job.workers.compute(
        "Measuring",
        [
            task(conclude, [seen for each in results for seen in each.sightings], oriented.misregistration_m),
            *(
                task(coverage, plan, {i: each.blur_px[n] for i, each in worked.items() if n in each.blur_px})
                for n, plan in enumerate(plans)
            ),
        ],
    )
    cracks = [crack for crack in cracks if not _off_face(crack, plans[crack.faces[0]].surface)]
    cameras = {name: placed.camera for i, name in enumerate(job.inputs.photos) if (placed := placement.placed.get(i))}
    cracks = [replace(crack, outline_px=_in_photo(crack, cameras[crack.source])) for crack in cracks]
    pictures = imagery.draw(job, canvases, cracks, {i: each.tiles for i, each in worked.items()})

    used = [photos[i] for i in placement.placed]
    blurs_px = {i: float(np.median(np.concatenate([*w.blur_px.values()]))) for i, w in worked.items() if w.blur_px}
    datum = (
        "the RTK fix's (usually ellipsoidal)" if all(p.rtk == "fixed" for p in used) else "the photos' altitude tags"
    )
    return Survey(
        frame=frame,
        crs=crs,
        faces=[
            MappedFace(plan.surface.face, parts, *pair)
            for plan, parts, pair in zip(plans, coverages, pictures, strict=True)
        ],
        cracks=cracks,
        photos=photo_rows(job.inputs, oriented, blurs_px),
        date=job.options.date or min((photo.taken.date() for photo in used if photo.taken), default=None),
        height_datum="the pose file's" if job.inputs.pose_file and not oriented.anchor_fitted else datum,
        scale_source=scale_source(oriented, photos, job.options),
        scale_sigma=oriented.scale_sigma,
        photo_folder=job.inputs.root,
        warnings=list(flight_notes(oriented, photos, blurs_px)),
    )


def _blur_by_face(picture: Array, views: Mapping[int, View], plans: Sequence[ViewPlan]) -> dict[int, Array]:
    """At each cell that is searched."""
    spots = {
        n: plans[n].surface.face.to_world(v.cells.centres_uv(v.search)) for n, v in views.items() if v.search.any()
    }
    return {n: blur_at(picture, np.nan_to_num(views[n].camera.project(world))) for n, world in spots.items()}


def _work_on_photo(job: Job, oriented: Orientation, canvases: Sequence[imagery.Canvas], index: int) -> _Worked:
    """The only full decode of this photo."""
    views, (name, photo) = oriented.views_of(index), list(job.inputs.photos.items())[index]
    if not any(view.search.any() or view.paint.any() for view in views.values()):
        return _Worked()
    rgb, camera = decode(photo), oriented.placement.placed[index].camera
    tiles = imagery.paint(job, canvases, f"patches{index}", rgb, views)
    blur_px = _blur_by_face(rgb, views, oriented.plans)
    if not blur_px:
        return _Worked([], tiles)

    surfaces, shape = {n: oriented.plans[n].surface for n in views}, block_shape(photo.height, photo.width)
    middles = (np.indices(shape)[::-1].reshape(2, -1).T + 0.5) * BLOCK_PX
    which, uv, _ = cast(list(surfaces.values()), camera.centre, camera.rays(middles))
    wanted = np.any([(which == k) & v.cells.look_up(v.search, uv) for k, v in enumerate(views.values())], axis=0)
    gsd_mm = min(views[n].gsd_mm for n in blur_px)
    sightings = search(name, rgb, wanted.reshape(shape), gsd_mm, partial(_lift, camera, surfaces), job.options)
    typical_px, scale_sigma = float(np.median(np.concatenate([*blur_px.values()]))), oriented.scale_sigma_of(index)
    return _Worked([replace(seen, blur_px=typical_px, scale_sigma=scale_sigma) for seen in sightings], tiles, blur_px)


def _in_photo(crack: Crack, camera: Camera) -> list[Array]:
    lines = (camera.project(np.vstack([line[:-1:4], line[-1]])) for line in crack.lines)
    return [shown for line in lines if len(shown := line[camera.inset_px(line) >= 0]) > 1]


def _off_face(crack: Crack, surface: Surface) -> bool:
    """On a rim, what two photos do not put in the same place is behind the face or in front of it."""
    on_rim = surface.cells.look_up(surface.rim, surface.face.to_face(crack.widths_at)[:, :2])
    return bool(on_rim.mean() > 0.8 and crack.seen_twice < 0.75)


def _lift(camera: Camera, surfaces: Mapping[int, Surface], pixels: Array) -> tuple[Array, Array]:
    rays = camera.rays((pixels + NEIGHBOURS_PX).reshape(-1, 2)).reshape(3, -1, 3)
    which, world = cast(list(surfaces.values()), camera.centre, rays[0])[0], np.full(rays.shape, np.nan)
    for k, face in enumerate(surface.face for surface in surfaces.values()):
        uv = face.intersect(camera.centre, rays[:, which == k].reshape(-1, 3))
        world[:, which == k] = face.to_world(uv).reshape(3, -1, 3)
        # So oblique a view shows a crack's side and not its depth.
        back = camera.centre - world[0, which == k]
        grazing = (back * face.normals(uv[: len(back)])).sum(axis=1) < _GRAZING_COSINE * norm(back)
        world[:, np.flatnonzero(which == k)[grazing]] = np.nan
    return np.array([*surfaces, -1])[which], world
