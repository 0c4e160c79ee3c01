"""Draws the surveyed faces in 3D from a few sides, each tinted by its worst damage, to show where each map lies."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely

from crackgis.assessment.bridge import long_side
from crackgis.geometry.arrays import Array, unit
from crackgis.geometry.face import UP
from crackgis.records.face import SurveyedFace
from crackgis.reporting.document.blocks import TEXT_WIDTH_MM, Block, Colour, Heading, Paragraph, Picture, in_rows
from crackgis.reporting.document.svg import INK, Figure, text_size_mm
from crackgis.reporting.face_sheets import compass_point
from crackgis.reporting.labels import place_labels
from crackgis.reporting.report.photos import jpeg
from crackgis.reporting.report.wording import Subject, listed

_BEARINGS_DEG = (35, 215, 145, 325, 75, 255, 105, 285)  # from square to the structure's length
_ELEVATIONS_DEG = (30, -25, -55)
_MOST_VIEWS = 4
_TRIAL_PX = 200  # the width at which views are compared
_LEAST_SHOWN, _LEAST_PLAIN_SHOWN = 1e-4, 2e-3  # of a view, that a face with and without damage must fill to be named
_PIXELS_A_MM = 8
_PAGE_MM, _MARGIN_MM = 195.0, 4.0  # the height that all the views share, and the room for labels round each
_WIDE = 2.0  # views that are this many times as wide as high get the page's whole width
_POINTS_A_PIXEL = 1.5  # along each side, so that a surface has no gaps
_FEWEST_POINTS = 4  # along each side of a face that is smaller than a pixel
_PLAIN, _BEHIND = (205, 208, 210), (232, 234, 236)


@dataclass(frozen=True)
class _Cloud:
    """Points all over the faces, each with its normal and the index of its face."""

    points: Array
    normals: Array
    face: Array


def key_view(subject: Subject, tints: Mapping[str, Colour]) -> Iterator[Block]:
    """Yields the section, whose views together show as many of the tinted faces as they can."""
    faces = subject.inspection.faces
    spread = np.concatenate([face.spread for face in faces])
    if len(faces) < 2 or not len(spread):
        return
    along = long_side(shapely.multipoints(spread[:, :2]).convex_hull)[0]
    trial_pixel_m = float(np.linalg.norm(np.ptp(spread, axis=0))) / _TRIAL_PX
    wanted = {n for n, face in enumerate(faces) if face.face_id in tints} or set(range(len(faces)))
    ways = _chosen_ways(_cloud(faces, trial_pixel_m), along, wanted, trial_pixel_m)

    size_m = np.max([np.ptp(spread @ _axes(way)[:2].T, axis=0) for way in ways], axis=0)
    across = 1 if size_m[0] > _WIDE * size_m[1] or len(ways) == 1 else 2
    room_mm = np.array([(TEXT_WIDTH_MM - 3 * (across - 1)) / across, _PAGE_MM / max(np.ceil(len(ways) / across), 2)])
    width_mm, pixel_m = float(room_mm[0]), float((size_m / (room_mm - 2 * _MARGIN_MM)).max()) / _PIXELS_A_MM
    cloud, pictures = _cloud(faces, pixel_m), []
    for way in ways:
        picture, named = _view(subject, cloud, way, pixel_m, width_mm, tints)
        pictures.append([picture])
        wanted -= named
    yield Heading("Key view", new_page=True)
    yield Paragraph(
        "These are the surveyed faces, each in the colour of its worst damage. "
        "Grey faces have none, and the palest are seen from behind."
    )
    yield from in_rows(pictures, across)
    if hidden := [faces[n].face_id for n in sorted(wanted) if faces[n].face_id in tints]:
        yield Paragraph(f"Hidden in these views, or too small to name: {listed(hidden, 20)}.", "quiet")


def _cloud(faces: Sequence[SurveyedFace], pixel_m: float) -> _Cloud:
    parts = []
    for n, face in enumerate(faces):
        low, high = face.bounds_uv
        counts = np.maximum(np.ceil((high - low) * _POINTS_A_PIXEL / pixel_m), _FEWEST_POINTS).astype(int)
        uv = low + (np.indices(counts.tolist()).reshape(2, -1).T + 0.5) * (high - low) / counts
        uv = uv[~np.isnan(face.min_width_mm(uv))]
        parts.append((face.face.to_world(uv), face.face.normals(uv), np.full(len(uv), n)))
    return _Cloud(*map(np.concatenate, zip(*parts, strict=True)))


def _axes(way: Array) -> Array:
    """Returns the picture's right and down, and the way towards the eye, as rows."""
    right = unit(np.cross(UP, way))
    return np.array([right, np.cross(right, way), way])


def _nearest(cloud: _Cloud, way: Array, pixel_m: float) -> Array:
    """Returns a picture of the index of the point that each pixel shows, or of -1."""
    local = cloud.points @ _axes(way).T
    x, y = ((local[:, :2] - local[:, :2].min(axis=0)) / pixel_m).astype(int).T
    depth = np.full((y.max() + 1, x.max() + 1), -np.inf)
    np.maximum.at(depth, (y, x), local[:, 2])
    front = np.flatnonzero(local[:, 2] == depth[y, x])
    nearest = np.full(depth.shape, -1)
    nearest[y[front], x[front]] = front
    return nearest


def _faces_shown(cloud: _Cloud, way: Array, nearest: Array) -> Array:
    """Returns a picture of the index of the face that each pixel shows from outside, or of -1."""
    return np.where((nearest >= 0) & (cloud.normals[nearest] @ way > 0), cloud.face[nearest], -1)


def _chosen_ways(cloud: _Cloud, along: Array, wanted: set[int], pixel_m: float) -> list[Array]:
    """Returns the ways towards the eye, each of which shows most of what those before it do not."""
    ways = [
        np.cos(up) * (np.cos(turn) * np.cross(along, UP) + np.sin(turn) * along) + np.sin(up) * UP
        for up in np.radians(_ELEVATIONS_DEG)
        for turn in np.radians(_BEARINGS_DEG)
    ]
    count = max(cloud.face.max(), *wanted) + 1
    shown = (_faces_shown(cloud, way, _nearest(cloud, way, pixel_m)) for way in ways)
    pixels = np.array([np.bincount(each[each >= 0], minlength=count)[sorted(wanted)] for each in shown])
    worth = np.sqrt(pixels / np.maximum(pixels.max(axis=0), 1))  # of each view for each face
    chosen: list[int] = []
    while len(chosen) < _MOST_VIEWS:
        gains = (worth - worth[chosen].max(axis=0, initial=0)).clip(0).sum(axis=1)
        if chosen and gains.max() < 0.5:
            break
        chosen.append(int(gains.argmax()))
    return [ways[i] for i in sorted(chosen)]


def _view(
    subject: Subject, cloud: _Cloud, way: Array, pixel_m: float, width_mm: float, tints: Mapping[str, Colour]
) -> tuple[Picture, set[int]]:
    """Returns one view, and the faces that it names."""
    faces, nearest = subject.inspection.faces, _nearest(cloud, way, pixel_m)
    shown = _faces_shown(cloud, way, nearest)
    colours = np.array([np.add(tints.get(face.face_id, _PLAIN), _PLAIN) / 2 for face in faces])
    light = 0.86 + 0.22 * cloud.normals[nearest] @ unit(way + _axes(way)[0] / 2 + UP / 3)
    rgb = np.where(shown[..., None] >= 0, colours[shown] * light[..., None], _BEHIND)
    rgb[nearest < 0] = 255
    owner = np.where(nearest >= 0, cloud.face[nearest], -1).astype(np.float32)
    owner = cv2.medianBlur(owner, 3)
    rgb[(np.diff(owner, axis=0, prepend=-1) != 0) | (np.diff(owner, axis=1, prepend=-1) != 0)] *= 0.62

    size_mm = np.array(shown.shape[::-1]) / _PIXELS_A_MM
    corner_mm = np.array([(width_mm - size_mm[0]) / 2, _MARGIN_MM])
    figure = Figure(width_mm, size_mm[1] + 2 * _MARGIN_MM)
    figure.image(jpeg(rgb.clip(0, 255).astype(np.uint8)), corner_mm, size_mm)
    counts = np.bincount(shown[shown >= 0], minlength=len(faces))
    least = shown.size * np.array([_LEAST_SHOWN if face.face_id in tints else _LEAST_PLAIN_SHOWN for face in faces])
    named = sorted(np.flatnonzero(counts > least).tolist(), key=lambda n: (faces[n].face_id not in tints, -counts[n]))
    anchors = [corner_mm + _middle_px(shown == n) / _PIXELS_A_MM for n in named]
    sizes = [text_size_mm(faces[n].face_id) for n in named]
    page = np.array([(0, 0), (width_mm, size_mm[1] + 2 * _MARGIN_MM)])
    labelled = set()
    for n, size, place in zip(named, sizes, place_labels([a[None] for a in anchors], sizes, page), strict=True):
        if place is not None:
            edge = place.anchor.clip(place.corner, place.corner + size)
            figure.lines([np.array([place.anchor, edge])], INK, 0.15)
            figure.lines([place.anchor[None]], INK, 0.7)
            figure.text(faces[n].face_id, place.corner + np.array(size) / 2, "middle", on_white=True)
            labelled.add(n)
    side = f", from the {compass_point(way)}" if subject.inspection.frame.on_map else ""
    caption = f"From {'above' if way[2] > 0 else 'below'}{side}"
    return figure.picture(f"The faces in 3D. {caption}", caption=caption), labelled


def _middle_px(flags: Array) -> Array:
    """Returns the (x, y) that lies deepest inside a region."""
    depth = cv2.distanceTransform(np.pad(flags, 1).view(np.uint8), cv2.DIST_L2, 3)
    return np.array(np.unravel_index(depth.argmax(), depth.shape)[::-1]) - 0.5
