"""The first pass over a flight, on reduced photos.

tags - match - place - depth - faces - zoom photos - choose views
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from crackgis.geometry.arrays import Array, norm
from crackgis.geometry.camera import Camera
from crackgis.geometry.frames import LocalFrame
from crackgis.geometry.groups import sum_by
from crackgis.inputs.surface import MESH_SUFFIXES, HeightModel, Mesh
from crackgis.inputs.survey import SurveyInputs
from crackgis.orientation.exterior import ExteriorOrientation
from crackgis.orientation.priors import Priors, holding
from crackgis.orientation.scale import WORST_LONE_SCALE_SIGMA, WORST_SCALE_SIGMA, described_vagueness
from crackgis.pipeline.flight.depths import depth_maps
from crackgis.pipeline.flight.georeferencing import Georeferencing, by_poses, by_tags
from crackgis.pipeline.flight.given_surface import given_depths, overlaid
from crackgis.pipeline.flight.pairing import Pairing
from crackgis.pipeline.flight.placing import (
    no_face,
    place_photos,
    refuse_without_block,
    scale_too_vague,
    why_unplaced,
)
from crackgis.pipeline.flight.previews import thumbnails_of
from crackgis.pipeline.flight.surfacing import SetAside, backdrop, find_structure, outlined
from crackgis.pipeline.flight.zooms import place_zooms, zoom_photos
from crackgis.pipeline.options import Options
from crackgis.pipeline.tasks import shared, task
from crackgis.surfaces.depth import SAME_RANGE, DepthMap
from crackgis.surfaces.pictures import Reduced
from crackgis.surfaces.surface import Surface
from crackgis.surfaces.unmatched_photos import place_unmatched_photos
from crackgis.views.occlusion import Scenery
from crackgis.views.rating import Viewpoint, face_cells, rate_views
from crackgis.views.selection import View, ViewPlan, plan_views

_RATED_A_TASK = 16  # photos
_FACES_MEASURED = 12  # the largest
_WORST_IN_MEDIANS = 6  # two photos' worst disagreement, in medians of a ray's distance from its tie point
_CYLINDER_COSINE = 0.8  # of the usual angle between a camera's axis and a cylinder's normals
_LEAST_FOCAL_SHARE = 0.2  # of an error in the focal length that reaches the sizes, even square on


@dataclass(frozen=True)
class Orientation:
    """What the first pass found: where the photos are, the faces, and which photo serves each part of them."""

    poses_fitted_to_fixes: bool  # imported poses were scaled to the tags
    frame: LocalFrame
    tags: Priors
    exterior: ExteriorOrientation
    plans: list[ViewPlan]  # one for each face, the largest first
    misregistration_m: float  # how far apart two photos may put one point
    pictures: dict[int, Reduced]
    set_aside: SetAside
    warnings: list[str]

    def views_of(self, photo: int) -> dict[int, View]:
        """Returns the photo's view of each face that it shows."""
        return {n: plan.views[photo] for n, plan in enumerate(self.plans) if photo in plan.views}

    def scale_sigma_of(self, photo: int) -> float:
        """Returns the relative sigma of a photo's sizes. Seen square on, a wrong focal length hardly changes them."""
        placed = self.exterior.placed[photo]
        faces = [self.plans[n].surface.face for n in self.views_of(photo)]
        cosines = (abs(f.axes[2] @ placed.camera.axis) if f.radius_m is None else _CYLINDER_COSINE for f in faces)
        share = max(1 - max(cosines, default=1) ** 2, _LEAST_FOCAL_SHARE)
        return float(np.hypot(placed.scale.sigma, placed.focal_sigma * share))

    @property
    def scale_sigma(self) -> float:
        """The relative sigma of the sizes in a typical photo."""
        return float(np.median([self.scale_sigma_of(i) for i in self.exterior.placed]))


@dataclass(frozen=True)
class _Scene:
    """The placed photos with their depth maps, and the faces that those show."""

    exterior: ExteriorOrientation
    depths: dict[int, DepthMap]
    surfaces: list[Surface]
    set_aside: SetAside
    warnings: list[str]


def orient(inputs: SurveyInputs, options: Options, pairing: Pairing) -> Orientation:
    """Matches and places a flight's photos, finds the faces, and chooses their views."""
    photos, georeferencing = pairing.photos, by_tags(inputs, options)
    imported = {
        i: Camera(photo.lens, pose.rotation, pose.centre)
        for i, (name, photo) in enumerate(inputs.photos.items())
        if (pose := inputs.poses.get(name)) and pose.rotation is not None and photo.lens
    }
    priors = holding(georeferencing.tags, imported) if imported else georeferencing.tags
    # A photo with a mark must be in the block, for the mark to be found.
    zooms = [i for i in zoom_photos(photos, priors) if i not in georeferencing.marks.photos]
    wides = sorted(set(range(len(photos))) - set(zooms))
    pairing.match_among(wides, georeferencing.for_matching(priors))
    if not zooms:
        refuse_without_block(pairing, priors, georeferencing)
    if imported:
        georeferencing = by_poses(inputs, options, imported, pairing.matches)
        priors = holding(georeferencing.tags, georeferencing.cameras)

    def build(indices: Sequence[int]) -> _Scene:
        usable = [i for i in indices if i not in pairing.damaged]
        return _scene(usable, pairing, priors, georeferencing, options)

    scene = build(wides)
    moved = georeferencing.in_world(priors, scene.exterior.marks)
    on_wides = place_zooms(zooms, scene.exterior.placed, scene.surfaces, pairing, moved) if scene.surfaces else {}
    # A long lens with no wide partner is a camera like any other.
    if alone := [i for i in zooms if i not in on_wides]:
        pairing.match_among(alone, georeferencing.for_matching(priors))
        scene = build(sorted(wides + alone))
    exterior = scene.exterior
    exterior.placed = dict(sorted((exterior.placed | on_wides).items()))
    for i in (i for i in range(len(photos)) if i not in exterior.placed):
        exterior.left_out[i] = pairing.damaged.get(i) or exterior.left_out.get(i) or why_unplaced(i, pairing, priors)
    misregistration_m = _misregistration_m(exterior, scene.surfaces)
    plans = _plans(scene, pairing, misregistration_m)
    if not plans:
        raise no_face(inputs, exterior, priors)
    oriented = Orientation(
        georeferencing.fitted,
        georeferencing.frame,
        georeferencing.in_world(georeferencing.tags, exterior.marks),
        exterior,
        plans,
        misregistration_m,
        {i: pairing.previews[i].picture for i in exterior.placed},
        scene.set_aside,
        scene.warnings,
    )
    # A block is refused for its own scale. This limit also counts each photo's focal length and tilt.
    sigmas = {i: oriented.scale_sigma_of(i) for i in exterior.placed}
    limits = {
        i: WORST_LONE_SCALE_SIGMA if p.source == "tags" else WORST_SCALE_SIGMA for i, p in exterior.placed.items()
    }
    if vague := {i: described_vagueness(sigmas[i], limits[i]) for i in sigmas if sigmas[i] > limits[i]}:
        exterior.placed = {i: each for i, each in exterior.placed.items() if i not in vague}
        exterior.left_out |= vague
        if not exterior.placed or not (plans := _plans(scene, pairing, misregistration_m)):
            raise scale_too_vague(vague[min(vague, key=sigmas.__getitem__)])
    return replace(oriented, plans=plans)


def _scene(
    usable: list[int], pairing: Pairing, priors: Priors, georeferencing: Georeferencing, options: Options
) -> _Scene:
    """Places these photos, measures their depth, and outlines the faces that it shows."""
    previews, workers = pairing.previews, pairing.workers
    lenses = [photo.lens for photo in pairing.photos if photo.lens]
    pictures = {i: preview.picture for i, preview in previews.items()}
    is_mesh = bool(options.surface and options.surface.suffix.lower() in MESH_SUFFIXES)

    exterior = place_photos(usable, pairing, priors, georeferencing, options)
    priors = georeferencing.in_world(priors.without_ranges() if exterior.false_ranges else priors, exterior.marks)
    tagged = {
        i: Camera(lenses[i], priors.rotations[i], priors.centres[i])
        for i in usable
        if priors.has_fix[i] and priors.has_angles[i]
    }

    given: dict[int, DepthMap] = {}
    warnings: list[str] = []
    if options.surface and (exterior.placed or tagged):
        centres = priors.centres[usable]
        surface = (
            Mesh(options.surface, georeferencing.mesh_readings, centres)
            if is_mesh
            else HeightModel(options.surface, georeferencing.frame, options.input_crs, centres)
        )
        unplaced = _unplaced(tagged, exterior)
        exterior, given, warnings = given_depths(surface, exterior, unplaced, priors, pictures, workers)
    depths = depth_maps(exterior, pictures, workers)
    depths |= {i: overlaid(depth, depths.get(i), is_mesh) for i, depth in given.items()}

    structure = find_structure(depths, previews, 1 / max(lens.fx for lens in lenses), is_mesh, workers)
    if structure.backdrop:
        return _Scene(exterior, {}, [backdrop(structure.backdrop, exterior.cameras)], structure.set_aside, warnings)
    # An imported photo that has no depth needs a range as much as one with only tags does.
    unmatched = _unplaced(tagged, exterior) | {i: camera for i, camera in exterior.cameras.items() if i not in depths}
    with_range = {i: camera for i, camera in unmatched.items() if np.isfinite(priors.range_m[i])}
    by_range, faces = place_unmatched_photos(with_range, structure.faces, priors)
    placed = exterior.placed | by_range
    left_out = {i: reason for i, reason in exterior.left_out.items() if i not in placed}
    exterior = replace(exterior, placed=placed, left_out=left_out)
    surfaces = outlined(structure.with_faces(faces), depths, previews, exterior.cameras, is_mesh, workers)
    return _Scene(exterior, depths, surfaces, structure.set_aside, warnings)


def _unplaced(cameras: Mapping[int, Camera], exterior: ExteriorOrientation) -> dict[int, Camera]:
    return {i: camera for i, camera in cameras.items() if i not in exterior.placed}


def _plans(scene: _Scene, pairing: Pairing, misregistration_m: float) -> list[ViewPlan]:
    """Chooses which photos search and paint each face, and returns the plans with the largest face first."""
    surfaces, exterior = scene.surfaces, scene.exterior
    if not surfaces:
        return []
    scenery, workers = shared(Scenery(surfaces)), pairing.workers
    hiding = {i: task(Scenery.shown_in, scenery, camera, scene.depths.get(i)) for i, camera in exterior.cameras.items()}
    thumbnails, showing = thumbnails_of(pairing.previews), defaultdict[int, list[tuple[int, Viewpoint]]](list)
    for i, shown in workers.compute_named("Finding what is hidden", hiding).items():
        for n, clearance in shown.items():
            showing[n].append((i, Viewpoint(exterior.placed[i], clearance, thumbnails[i])))
    tasks = []
    for n, photos in sorted(showing.items()):
        grid = task(face_cells, surfaces[n], [own.placed.camera for _, own in photos])
        batches = (dict(photos[k : k + _RATED_A_TASK]) for k in range(0, len(photos), _RATED_A_TASK))
        tasks.append(task(plan_views, grid, misregistration_m, *(task(rate_views, grid, each) for each in batches)))
    return sorted(filter(None, workers.compute("Choosing views", tasks)), key=lambda plan: -plan.area_m2)


def _misregistration_m(exterior: ExteriorOrientation, surfaces: Sequence[Surface]) -> float:
    """Finds how far apart two photos may put one point, from where the rays of each tie point land on its face."""
    ties, spreads_m = exterior.ties, [np.empty(0)]
    rays = np.empty((len(ties.photo), 3))
    for i, rows in ties.rows_by_photo().items():
        rays[rows] = exterior.placed[i].camera.rays(ties.pixels[rows])
    count = np.bincount(ties.point, minlength=len(ties.points))
    for surface in sorted(surfaces, key=lambda each: -each.outline_uv.area)[:_FACES_MEASURED]:
        local = surface.face.to_face(ties.points)
        on_face = surface.holds(local[:, :2]) & (np.abs(local[:, 2]) < SAME_RANGE * surface.range_m) & (count > 1)
        rows = np.flatnonzero(on_face[ties.point])
        landed: Array = surface.face.to_world(surface.face.intersect(ties.viewpoint[rows], rays[rows]))
        mean = sum_by(ties.point[rows], landed, len(count)) / count.clip(1)[:, None]
        spreads_m.append(norm(landed - mean[ties.point[rows]]))
    spread_m = np.concatenate(spreads_m)
    return _WORST_IN_MEDIANS * float(np.nanmedian(spread_m)) if np.isfinite(spread_m).any() else 0.0
