"""Faces, coverage, photos and the bridge as the rows of their layers, and back."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
import pyproj
import shapely
from affine import Affine

from crackgis.errors import InputError
from crackgis.geometry.arrays import Array
from crackgis.geometry.camera import Camera, Lens
from crackgis.geometry.face import Face
from crackgis.geometry.frames import LocalFrame
from crackgis.records.bridge import FACE_KINDS, Bridge, Element, Unit
from crackgis.records.coverage import Coverage
from crackgis.records.face import SurveyedFace, flattened, lifted
from crackgis.records.inspection import Inspection
from crackgis.records.survey import PhotoRow
from crackgis.store.crack_rows import words
from crackgis.store.geopackage import Columns, GeoPackage, Rows
from crackgis.store.schema import BRIDGE_AXIS, BRIDGE_ELEMENTS, COVERAGE, FACES, PHOTOS
from crackgis.store.syncing import NewRows, onto_map, write_layer

_ANGLES, _PHOTO_NUMBERS = ("yaw", "pitch", "roll"), ("range_m", "gsd_mm", "blur_px")
_ELEMENT_FIELDS = ("z_min_m", "z_max_m", "material", "section_m")


def write_faces(package: GeoPackage, inspection: Inspection) -> None:
    faces, frame_wkt = inspection.faces, inspection.frame.crs.to_wkt()
    columns: Columns = {
        "face_id": [face.face_id for face in faces],
        "face": [face.kind for face in faces],
        "area_m2": [face.area_m2 for face in faces],
        "shape": [face.face.shape for face in faces],
        "frame": [json.dumps({"crs": frame_wkt, **face.face.describe()}) for face in faces],
        "image": [face.image for face in faces],
        "image_transform": [face.image_to_uv and json.dumps(tuple(face.image_to_uv)[:6]) for face in faces],
        "thumbnail": [face.thumbnail_jpeg for face in faces],
        "thumbnail_transform": [json.dumps(tuple(face.thumbnail_to_uv)[:6]) for face in faces],
    }
    write_layer(package, FACES, NewRows(columns, _on_map([face.outline for face in faces], inspection)), inspection.crs)

    parts = [(face, part) for face in faces for part in face.coverage]
    columns = {name: [getattr(part, name) for _, part in parts] for name in ("gsd_mm", "min_width_mm", "n_views")}
    columns["face_id"] = [face.face_id for face, _ in parts]
    columns["area_m2"] = [area_m2 for face in faces for area_m2 in face.areas_m2.tolist()]
    shapes = _on_map([lifted(face.face, part.polygon_uv) for face, part in parts], inspection)
    write_layer(package, COVERAGE, NewRows(columns, shapes), inspection.crs)


def read_faces(package: GeoPackage) -> tuple[list[SurveyedFace], LocalFrame, pyproj.CRS]:
    """Returns the faces with their coverage, the survey's world frame, and the file's coordinate system."""
    rows = package.read(FACES)
    restore = "Restore the file from a backup, or map the survey again under another name."
    if not len(rows) or rows.crs is None:
        raise InputError(f"{package.path}: its faces layer is empty, or has no coordinate system. {restore}")
    try:
        frames = [json.loads(text) for text in rows["frame"]]
        frame = LocalFrame(pyproj.CRS(frames[0]["crs"]))
        shapes = [_face(each, shape) for each, shape in zip(frames, rows["shape"], strict=True)]
        transforms = [
            (Affine(*json.loads(small)), full and Affine(*json.loads(full)))
            for small, full in rows.records("thumbnail_transform", "image_transform")
        ]
    except (ValueError, TypeError, KeyError, pyproj.exceptions.CRSError):
        raise InputError(f"{package.path}: a face's frame or transform has been changed. {restore}") from None
    outlines = rows.shapes(frame, rows.crs)
    if not all(rows["thumbnail"]) or not shapely.get_num_coordinates(outlines).all():
        raise InputError(f"{package.path}: a face has lost its outline or its thumbnail. {restore}")

    coverage = _coverage(package.read(COVERAGE), dict(zip(rows["face_id"], shapes, strict=True)), frame, rows.crs)
    faces = [
        SurveyedFace(
            face_id=name,
            face=shapes[i],
            outline=outlines[i],
            coverage=[part for part, _ in coverage[name]],
            areas_m2=np.array([area_m2 for _, area_m2 in coverage[name]], float),
            thumbnail_jpeg=thumbnail,
            thumbnail_to_uv=transforms[i][0],
            image=image,
            image_file=image and package.path.parent / image,
            image_to_uv=transforms[i][1],
        )
        for i, (name, thumbnail, image) in enumerate(rows.records("face_id", "thumbnail", "image"))
    ]
    return faces, frame, rows.crs


def photo_columns(photos: Sequence[PhotoRow]) -> Columns:
    """Returns the fields of `photos`."""
    numbers = {name: [photo.angles[n] for photo in photos] for n, name in enumerate(_ANGLES)}
    numbers |= {name: [getattr(photo, name) for photo in photos] for name in _PHOTO_NUMBERS}
    return {
        "photo": [photo.name for photo in photos],
        "status": ["skipped" if photo.reason else "used" for photo in photos],
        "reason": [photo.reason for photo in photos],
        "pose_source": [photo.pose_source for photo in photos],
        **{
            name: [None if each is None else round(float(each), 3) for each in column]
            for name, column in numbers.items()
        },
    }


def write_photos(package: GeoPackage, inspection: Inspection) -> None:
    points = [None if photo.world is None else shapely.Point(photo.world) for photo in inspection.photos]
    cameras = [photo.camera and _camera_json(photo.camera) for photo in inspection.photos]
    columns = photo_columns(inspection.photos) | {"camera": cameras}
    write_layer(package, PHOTOS, NewRows(columns, _on_map(points, inspection)), inspection.crs)


def read_photos(package: GeoPackage, frame: LocalFrame, crs: pyproj.CRS) -> list[PhotoRow]:
    rows = package.read(PHOTOS)
    described = rows.records("photo", "reason", "pose_source", "camera", *_PHOTO_NUMBERS)
    return [
        replace(
            PhotoRow(name, reason, point if np.isfinite(point).all() else None, source, angles, *numbers),
            camera=_camera(text),
        )
        for point, angles, (name, reason, source, text, *numbers) in zip(
            rows.points(frame, crs), rows.records(*_ANGLES), described, strict=True
        )
    ]


def write_bridge(package: GeoPackage, inspection: Inspection) -> None:
    bridge = inspection.bridge
    axes = [bridge.axis] if bridge.axis else []
    rows = NewRows({"start_station_m": [bridge.start_station_m] * len(axes)}, _on_map(axes, inspection))
    write_layer(package, BRIDGE_AXIS, rows, inspection.crs)
    columns: Columns = {name: [getattr(each, name) for each in bridge.elements] for name in (*_ELEMENT_FIELDS, "unit")}
    columns["element_number"] = [each.number for each in bridge.elements]
    columns["element"] = [each.name for each in bridge.elements]
    columns["face"] = [",".join(each.faces) or None for each in bridge.elements]
    outlines = [shapely.multipolygons(shapely.get_parts(each.outline)) for each in bridge.elements]
    write_layer(package, BRIDGE_ELEMENTS, NewRows(columns, _on_map(outlines, inspection)), inspection.crs)


def read_bridge(package: GeoPackage, frame: LocalFrame, crs: pyproj.CRS, digest: str | None) -> Bridge:
    rows, elements = package.read(BRIDGE_ELEMENTS), []
    outlines = shapely.make_valid(shapely.force_2d(rows.shapes(frame, crs)), method="structure", keep_collapsed=False)
    units = words(rows, "unit", Unit, Unit.AREA)
    for i, (name, faces, *values) in enumerate(rows.records("element", "face", *_ELEMENT_FIELDS)):
        if not name or not shapely.area(outlines[i]) > 0:
            raise rows.mistake(i, "element", name or "", "Give it a name and an outline, or delete it.")
        kinds = tuple(filter(None, (each.strip().lower() for each in (faces or "").split(","))))
        if not set(kinds) <= set(FACE_KINDS):
            raise rows.mistake(i, "face", faces, "Use deck, wall or soffit, or several with commas.")
        elements.append(
            Element(
                name,
                outlines[i],
                kinds,
                unit=units[i],
                number=rows["element_number"][i],
                **dict(zip(_ELEMENT_FIELDS, values, strict=True)),
            )
        )
    rows = package.read(BRIDGE_AXIS)
    axes = zip(shapely.force_2d(rows.shapes(frame, crs)), rows["start_station_m"], strict=True)
    axis, start_m = next(((line, start_m) for line, start_m in axes if line and line.length), (None, None))
    return Bridge(axis, start_m or 0.0, elements, digest if axis or elements else None)


def _camera_json(camera: Camera) -> str:
    lens = {each.name: np.asarray(getattr(camera.lens, each.name)).item() for each in fields(Lens)}
    return json.dumps({"lens": lens, "rotation": camera.rotation.tolist(), "centre": camera.centre.tolist()})


def _camera(text: str | None) -> Camera | None:
    """Reads a camera, or None if it is missing or has been changed. Only the choice of photos to show rests on it."""
    try:
        given = json.loads(text or "")
        rotation, centre = np.array(given["rotation"], float).reshape(3, 3), np.array(given["centre"], float).reshape(3)
        return Camera(Lens(**given["lens"]), rotation, centre)
    except (ValueError, TypeError, KeyError):
        return None


def _on_map(shapes: Sequence[shapely.Geometry | None], inspection: Inspection) -> Array:
    solid = shapely.force_3d(np.array(shapes, object))
    if not shapely.get_num_coordinates(solid).any():
        return solid
    return shapely.transform(solid, onto_map(inspection.frame, inspection.crs), include_z=True)


def _face(frame: dict[str, object], shape: str | None) -> Face:
    origin, axes, relief_m = (np.array(frame[name], float) for name in ("origin", "axes", "relief_m"))
    step_m, radius_m = (np.array(frame.get(name), float).item() for name in ("relief_step_m", "radius_m"))
    return Face(origin, axes, relief_m, step_m, None if np.isnan(radius_m) else radius_m, shape == "freeform")


def _coverage(
    rows: Rows, faces: dict[str, Face], frame: LocalFrame, crs: pyproj.CRS
) -> dict[str, list[tuple[Coverage, float]]]:
    """Returns each face's parts with their areas. A part that does not say how it was seen was not searched."""
    found: dict[str, list[tuple[Coverage, float]]] = defaultdict(list)
    described = rows.records("face_id", "gsd_mm", "min_width_mm", "n_views", "area_m2")
    for shape, (name, gsd_mm, min_width_mm, n_views, area_m2) in zip(rows.shapes(frame, crs), described, strict=True):
        pieces = [each for each in shapely.get_parts(shape) if each.geom_type == "Polygon" and not each.is_empty]
        for piece in pieces if name in faces else ():
            polygon_uv = flattened(faces[name], piece)
            part = Coverage(
                polygon_uv, gsd_mm or 0.0, min_width_mm or 0.0, (n_views or 0) if gsd_mm and min_width_mm else 0
            )
            found[name].append((part, faces[name].area_m2(polygon_uv) if pieces[1:] or area_m2 is None else area_m2))
    return found
