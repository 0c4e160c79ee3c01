"""What mapping a flight or an orthomosaic gives, before anything is graded or reviewed."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path

import pyproj
import shapely
from affine import Affine

from crackgis.geometry.arrays import Array
from crackgis.geometry.camera import Camera
from crackgis.geometry.face import Face
from crackgis.geometry.frames import LocalFrame
from crackgis.records.coverage import Coverage
from crackgis.records.observation import MeasuredCrack


@dataclass(frozen=True)
class PhotoRow:
    """What became of one input file."""

    name: str
    reason: str | None = None  # why it was skipped
    world: Array | None = None
    pose_source: str | None = None
    angles: tuple[float | None, float | None, float | None] = (None, None, None)
    range_m: float | None = None
    gsd_mm: float | None = None
    blur_px: float | None = None
    camera: Camera | None = None


@dataclass(frozen=True)
class Picture:
    """A face's image: a file, or JPEG bytes."""

    content: Path | bytes
    corner_to_uv: Affine


@dataclass(frozen=True)
class MappedFace:
    face: Face
    coverage: list[Coverage]
    image: Picture | None
    thumbnail: Picture
    outline_uv: shapely.Polygon | None = None  # where it is not just the coverage's


@dataclass(frozen=True)
class Survey:
    """Everything that a GeoPackage is written from."""

    frame: LocalFrame
    crs: pyproj.CRS  # of the output
    faces: list[MappedFace]  # the largest first
    cracks: list[MeasuredCrack]
    photos: list[PhotoRow]
    date: date | None
    height_datum: str | None
    scale_source: str
    scale_sigma: float | None
    warnings: list[str]
    photo_folder: Path | None = None  # that the photos' names are under
