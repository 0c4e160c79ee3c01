"""The first pass over a flight: reduced photos to poses, faces and a plan of views."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from crackgis.arrays import Array, norm, sum_by
from crackgis.engine.flight.anchoring import Anchor, by_poses, by_tags
from crackgis.engine.flight.given_surface import add_surface
from crackgis.engine.flight.pairing import Pairing
from crackgis.engine.flight.placing import no_face, place_photos, why_unplaced
from crackgis.engine.flight.previews import looks_of
from crackgis.engine.flight.zooms import place_zooms, zoom_photos
from crackgis.engine.options import Options
from crackgis.engine.tasks import task
from crackgis.geometry.camera import Camera
from crackgis.geometry.frames import LocalFrame
from crackgis.inputs.surface import MESH_SUFFIXES, HeightModel, Mesh
from crackgis.inputs.survey import SurveyInputs
from crackgis.orientation.placement import Placement
from crackgis.orientation.priors import Priors, holding
from crackgis.surfaces.outlines import outlined
from crackgis.surfaces.partition import Found, partition
from crackgis.surfaces.spots import place_spots
from crackgis.surfaces.structure import Surface
from crackgis.surfaces.subjects import Subjects, subjects
from crackgis.views.coverage import COARSEST_SEARCHED_MM
from crackgis.views.selection import View, ViewPlan, plan_views, surfaces_in_view


@dataclass(frozen=True)
class Orientation:
    anchor_fitted: bool  # imported poses were scaled to the tags
    frame: LocalFrame
    tags: Priors
    placement: Placement
    plans: list[ViewPlan]  # one for each face, the largest first
    misregistration_m: float  # how far apart two photos may put one spot
    set_aside: Subjects
    warnings: list[str]

    def views_of(self, photo: int) -> dict[int, View]:
        """By face."""
        return {n: plan.views[photo] for n, plan in enumerate(self.plans) if photo in plan.views}

    def scale_sigma_of(self, photo: int) -> float:
        """Relative. Seen square on, an error in the focal length moves the face and leaves its sizes."""
        placed = self.placement.placed[photo]
        faces = [self.plans[n].surface.face for n in self.views_of(photo)]
        cosine = max((abs(f.axes[2] @ placed.camera.axis) if f.radius_m is None else 0.8 for f in faces), default=1)
        return float(np.hypot(placed.scale.sigma, placed.focal_sigma * max(1 - cosine**2, 0.2)))

    @property
    def scale_sigma(self) -> float:
        return float(np.median([self.scale_sigma_of(i) for i in self.placement.placed]))


@dataclass
class _Scene:
    placement: Placement
    sorted_faces: Subjects
    surfaces: list[Surface]  # with the traffic's last
    warnings: list[str]


def orient(inputs: SurveyInputs, options: Options, pairing: Pairing) -> Orientation:
    photos, anchor = pairing.photos, by_tags(inputs, options)
    imported = {
        i: Camera(photo.lens, pose.rotation, pose.centre)
        for i, (name, photo) in enumerate(inputs.photos.items())
        if (pose := inputs.poses.get(name)) and pose.rotation is not None and photo.lens
    }
    priors = holding(anchor.tags, imported) if imported else anchor.tags
    zooms = zoom_photos(photos, priors)
    wides = sorted(set(range(len(photos))) - set(zooms))
    pairing.match_among(wides, priors)
    if imported:
        anchor = by_poses(inputs, options, imported, pairing.matches)
        priors = holding(anchor.tags, anchor.cameras)

    def build(indices: Sequence[int]) -> _Scene:
        usable = [i for i in indices if i not in pairing.damaged]
        return _scene(usable, pairing, priors, anchor, options)

    scene = build(wides)
    on_wides = place_zooms(zooms, scene.placement.placed, scene.surfaces, pairing, priors) if scene.surfaces else {}
    # A long lens with no wide partner is a camera like any other.
    if alone := [i for i in zooms if i not in on_wides and not photos[i].digitally_zoomed]:
        pairing.match_among(alone, priors)
        scene = build(sorted(wides + alone))
    placement = scene.placement
    placement.placed = dict(sorted((placement.placed | on_wides).items()))
    for i in (i for i in range(len(photos)) if i not in placement.placed):
        placement.left_out[i] = pairing.damaged.get(i) or placement.left_out.get(i) or why_unplaced(i, pairing, priors)
    misregistration_m = _misregistration_m(placement, scene.sorted_faces.faces)
    plans = _plans(scene, pairing, misregistration_m)
    if not plans:
        raise no_face(inputs, placement, priors)
    return Orientation(
        anchor.fitted,
        anchor.frame,
        anchor.tags,
        placement,
        plans,
        misregistration_m,
        scene.sorted_faces,
        scene.warnings,
    )


def _scene(usable: list[int], pairing: Pairing, priors: Priors, anchor: Anchor, options: Options) -> _Scene:
    lenses = [photo.lens for photo in pairing.photos if photo.lens]
    placement = place_photos(usable, pairing, priors, anchor, options)

    def by_tags_alone() -> dict[int, Camera]:
        known = (i for i in usable if i not in placement.placed and priors.has_fix[i] and priors.has_angles[i])
        return {i: Camera(lenses[i], priors.rotations[i], priors.centres[i]) for i in known}

    warnings = []
    if options.surface and (placement.placed or by_tags_alone()):
        centres = priors.centres[usable]
        given = (
            Mesh(options.surface, anchor.mesh_readings, centres)
            if options.surface.suffix.lower() in MESH_SUFFIXES
            else HeightModel(options.surface, anchor.frame, options.input_crs, centres)
        )
        warnings = add_surface(given, placement, by_tags_alone(), priors)

    ties = placement.ties
    built = np.ones(len(ties.photo), bool)
    for i, rows in ties.rows_by_photo().items():
        if (flags := pairing.previews[i].built) is not None:
            cells = ties.pixels[rows, ::-1] / (lenses[i].height, lenses[i].width) * flags.shape
            built[rows] = flags[*np.clip(cells, 0, np.subtract(flags.shape, 1)).astype(int).T]
    every = partition(ties)
    finest_mm = 1000 / max(lens.fx for lens in lenses)  # at a metre
    found = subjects(every, ties, placement.cameras, built)
    found.faces = [each for each in found.faces if each.range_m * finest_mm <= COARSEST_SEARCHED_MM]
    # Where nothing can be searched, the largest surface serves to draw the photos on.
    if only_backdrop := bool(every and not found.faces and every[0].range_m * finest_mm > COARSEST_SEARCHED_MM):
        found = Subjects(every[:1])

    # An imported photo that shows no tie point needs a range as much as one with only tags does.
    tied = set(ties.photo.tolist())
    bare = {i: camera for i, camera in placement.cameras.items() if i not in tied}
    spots = {i: camera for i, camera in (by_tags_alone() | bare).items() if np.isfinite(priors.range_m[i])}
    place_spots(placement, found.faces, spots, priors)
    for i in placement.placed:
        placement.left_out.pop(i, None)
    details = {i: preview.detail for i, preview in pairing.previews.items()}
    surfaces = outlined(found.faces, found.traffic, placement.ties, placement.cameras, details, pairing.matches)
    if only_backdrop:
        surfaces[0] = replace(surfaces[0], shown=np.ones_like(surfaces[0].shown), rim=np.zeros_like(surfaces[0].rim))
    return _Scene(placement, found, surfaces, warnings)


def _plans(scene: _Scene, pairing: Pairing, misregistration_m: float) -> list[ViewPlan]:
    surfaces, placement = scene.surfaces, scene.placement
    if not surfaces:
        return []
    in_view = {i: surfaces_in_view(surfaces, i, camera) for i, camera in placement.cameras.items()}
    looks, tasks = looks_of(pairing.previews), []
    for number, surface in enumerate(each for each in surfaces if not each.is_traffic):
        others = {i: [surfaces[k] for k in seen if k != number] for i, seen in in_view.items() if number in seen}
        tasks.append(task(plan_views, surface, placement.placed, others, looks, misregistration_m))
    return sorted(filter(None, pairing.workers.compute("Choosing views", tasks)), key=lambda plan: -plan.area_m2)


def _misregistration_m(placement: Placement, faces: Sequence[Found]) -> float:
    """From how far apart the rays of one tie point land on its face."""
    ties, spreads_m = placement.ties, [np.empty(0)]
    rays = np.empty((len(ties.photo), 3))
    for i, rows in ties.rows_by_photo().items():
        rays[rows] = placement.placed[i].camera.rays(ties.pixels[rows])
    count = np.bincount(ties.point, minlength=len(ties.points))
    for each in faces:
        rows = np.flatnonzero(np.isin(ties.point, each.members) & (count[ties.point] > 1))
        landed: Array = each.face.to_world(each.face.intersect(ties.viewpoint[rows], rays[rows]))
        mean = sum_by(ties.point[rows], landed, len(count)) / count[:, None]
        spreads_m.append(norm(landed - mean[ties.point[rows]]))
    spread_m = np.concatenate(spreads_m)
    return 6 * float(np.nanmedian(spread_m)) if np.isfinite(spread_m).any() else 0.0
