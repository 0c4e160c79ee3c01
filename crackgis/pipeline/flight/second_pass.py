"""The second pass over one photo: its only full decode, its patches of the images, and its cracks."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import cv2
import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.geometry.camera import Camera
from crackgis.geometry.grids import Pyramid, grown
from crackgis.inputs.pixels import decode
from crackgis.measurement.dropping.dark_objects import without_flankless
from crackgis.measurement.dropping.faces import lift_onto_faces, refusing_lifts
from crackgis.measurement.dropping.reasons import DropList, DroppedTrace, Reason
from crackgis.measurement.lifting import PhotoOverFaces
from crackgis.orthophoto.mosaic import MosaicGrid, Patch, warp
from crackgis.pipeline.options import Options
from crackgis.pipeline.search import context_px, search
from crackgis.records.observation import Observation
from crackgis.records.photo import Photo
from crackgis.segmentation.tiling import BLOCK_PX, block_shape
from crackgis.surfaces.surface import Surface, cast
from crackgis.views.coverage import COARSEST_SEARCHED_MM
from crackgis.views.detectability import detectability_of
from crackgis.views.face_coverage import ViewQuality, view_quality
from crackgis.views.selection import View


@dataclass(frozen=True)
class Share:
    """A photo's share of the work, by face. It holds nothing of other photos, since it may be sent to a worker."""

    name: str
    photo: Photo
    camera: Camera
    scale_sigma: float
    views: Mapping[int, View]
    surfaces: Mapping[int, Surface]
    grids: Mapping[int, MosaicGrid]


@dataclass(frozen=True)
class Findings:
    """What the second pass found in one photo. The dictionaries go by the face's number."""

    patches: dict[int, list[Patch]] = field(default_factory=dict)
    qualities: dict[int, ViewQuality] = field(default_factory=dict)
    observations: list[Observation] = field(default_factory=list)
    dropped: list[DroppedTrace] = field(default_factory=list)


def search_photo(share: Share, options: Options, listing: bool) -> Findings:
    """Decodes a photo, warps its patches of the faces' images, and segments, traces, measures and lifts its cracks."""
    views, surfaces = share.views, share.surfaces
    if not any(view.search.any() or view.paint.any() for view in views.values()):
        return Findings()
    searched = {n: view for n, view in views.items() if view.search.any()}
    rows = max(view.rows_px(surfaces[n].face, view.paint) for n, view in views.items())
    if searched:
        wanted, gsd_mm = _wanted_blocks(share), min(view.gsd_mm for view in searched.values())
        # Most photos give only their middle, and the rest would still be decoded, shrunk and scanned.
        step = context_px(gsd_mm) // BLOCK_PX
        left, top, width, height = cv2.boundingRect(wanted.view(np.uint8))
        low = np.maximum(np.array([left, top]) // step - 1, 0) * step
        high = np.array([left + width, top + height]) + step
        rows = max(rows, int(high[1]) * BLOCK_PX)
    rgb = decode(share.photo, rows=None if options.dropped else rows)
    patches = {n: warp(rgb, view, share.grids[n], surfaces[n]) for n, view in views.items()}
    drops = DropList(listing, _filtered_out(share, rgb, options) if options.dropped else [])
    if not searched:
        return Findings(patches, dropped=drops.traces)

    blocks, pixels = (np.s_[low[1] * k : high[1] * k, low[0] * k : high[0] * k] for k in (1, BLOCK_PX))
    picture = Pyramid(rgb[pixels])
    detectability = detectability_of(picture, tuple(low * BLOCK_PX), options.model)
    qualities = {n: view_quality(view, surfaces[n].face, detectability) for n, view in searched.items()}
    part = PhotoOverFaces(share.camera, surfaces, views, low * BLOCK_PX)
    observations = _search_part(share.name, picture, part, wanted[blocks], gsd_mm, options, drops)
    observations = [replace(seen, scale_sigma=share.scale_sigma) for seen in observations]
    return Findings(patches, qualities, observations, drops.traces)


def _search_part(
    name: str, picture: Pyramid, part: PhotoOverFaces, wanted: Array, gsd_mm: float, options: Options, drops: DropList
) -> list[Observation]:
    """Returns what the wanted blocks of a part of a photo show on the faces."""
    lift = partial(lift_onto_faces, part)
    found = search(name, picture, wanted, gsd_mm, lift, options, drops, refusing_lifts=refusing_lifts(part))
    return [without_flankless(seen, part.surfaces, drops) for seen in found]


def _filtered_out(share: Share, rgb: Array, options: Options) -> list[DroppedTrace]:
    """Returns the traces on the cells that this photo shows best, and that the structure filter left unsearched."""
    unsearched = {n: v.paint & ~v.search & (v.cell_gsd_mm <= COARSEST_SEARCHED_MM) for n, v in share.views.items()}
    sizes_mm = [share.views[n].gsd_mm for n, cells in unsearched.items() if cells.any()]
    if not sizes_mm or options.no_structure_filter:
        return []
    share = replace(share, views={n: replace(view, search=unsearched[n]) for n, view in share.views.items()})
    whole, drops = PhotoOverFaces(share.camera, share.surfaces, share.views, np.zeros(2)), DropList(wanted=True)
    wanted = _wanted_blocks(share)
    for seen in _search_part(share.name, Pyramid(rgb), whole, wanted, min(sizes_mm), options, DropList()):
        drops.add_lost(Reason.STRUCTURE_FILTER, seen)
    return drops.traces


def _wanted_blocks(share: Share) -> Array:
    """Flags the blocks of the photo in which it shows the cells that it searches."""
    shape = block_shape(share.photo.height, share.photo.width)
    middles = (np.indices(shape)[::-1].reshape(2, -1).T + 0.5) * BLOCK_PX
    # Casting rays is dear, so it is kept to the neighbourhood of the cells that are searched.
    near = np.zeros(len(middles), bool)
    for n, view in share.views.items():
        if view.search.any():
            rim = share.camera.project(share.surfaces[n].face.to_world(view.cells.centres_uv(grown(view.search))))
            low, high = rim.min(axis=0) - BLOCK_PX, rim.max(axis=0) + BLOCK_PX
            near |= ~((middles < low) | (middles > high)).any(axis=1)
    which, uv, _ = cast(list(share.surfaces.values()), share.camera.centre, share.camera.rays(middles[near]))
    near[near] = np.any([(which == k) & v.cells.look_up(v.search, uv) for k, v in enumerate(share.views.values())], 0)
    wanted = near.reshape(shape)
    # A narrow face may pass between the blocks' middles.
    for n, view in share.views.items():
        pixels = share.camera.project(share.surfaces[n].face.to_world(view.cells.centres_uv(view.search)))
        wanted[*(pixels[share.camera.inset_px(pixels) > 0, ::-1] // BLOCK_PX).astype(int).T] = True
    return wanted
