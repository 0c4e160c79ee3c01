"""The records that pass between stages.

Frames: *pixels* have x right and y down, with (0, 0) the centre of the first pixel. *World* is a local
east-north-up frame in true metres. *Face* coordinates (u, v) are metres on one surface.
"""

from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

import pyproj
import shapely
from affine import Affine

from crackgis.arrays import Array
from crackgis.geometry.camera import Lens, rotation_from_airframe, rotation_from_gimbal
from crackgis.geometry.face import Face
from crackgis.geometry.frames import LocalFrame
from crackgis.views.coverage import Coverage


@dataclass(frozen=True)
class Photo:
    """What a photo's tags say. Angles are degrees as DJI's gimbal gives them (down is pitch -90); unknown is None."""

    path: Path
    width: int
    height: int
    make: str | None
    model: str | None
    taken: datetime | None
    thermal: bool
    longitude: float | None
    latitude: float | None
    altitude: float | None  # metres, in the photo's own datum
    relative_altitude: float | None  # above take-off: never a source of scale
    rtk: str  # `fixed`, `float` or `none`
    rtk_sigma_m: tuple[float, float, float] | None  # east, north, up
    yaw: float | None
    pitch: float | None
    roll: float | None
    laser_range_m: float | None
    focal_mm: float | None
    digital_zoom: float | None
    lens: Lens | None
    fixed_to_airframe: bool = False  # its roll then tilts it sideways, where a gimbal's turns it about its axis
    aircraft_yaw: float | None = None
    cropped: bool = False  # its shape is not that of the picture which its tags describe
    focal_conflict: float = 0.0  # relative: how far the 35 mm figure lies from the calibration that is used

    @property
    def has_fix(self) -> bool:
        return self.longitude is not None and bool(self.altitude)

    @property
    def digitally_zoomed(self) -> bool:
        return (self.digital_zoom or 1) > 1.01

    @property
    def rotation(self) -> Array | None:
        """World to camera."""
        if self.yaw is None or self.pitch is None:
            return None
        if self.fixed_to_airframe:
            return rotation_from_airframe(self.yaw, self.pitch + 90, self.roll or 0)
        return rotation_from_gimbal(self.yaw, self.pitch, self.roll or 0)


@dataclass(frozen=True)
class Sighting:
    """The centrelines that one image shows, lifted onto the structure: a graph with a measurement at each point."""

    source: str  # the photo's name, or the orthomosaic's
    points: Array  # (N, 3) world
    face: Array  # (N,) the index of the face under each
    edges: Array  # (E, 2) indices of points
    width_mm: Array  # (N,)
    weight: Array  # (N,) 1 for a clean profile, near 0 where another branch crosses it
    gsd_mm: Array  # (N,) the size of a pixel across the crack
    probability: Array  # (N,)
    chip_index: Array  # (N,) into `chips`
    chips: list[bytes]  # JPEG crops
    tip: Array  # (N,) True where the picture shows the crack stopping; at any other end it only goes out of sight
    blur_px: float = 1.0
    scale_sigma: float = 0.0  # relative


@dataclass(frozen=True)
class Crack:
    lines: list[Array]  # world: the trunk's and branches' smoothed centrelines
    faces: list[int]  # those that it crosses, the one with most of it first
    length_m: float
    width_mean_mm: float
    width_max_mm: float
    width_sigma_mm: float
    width_resolved: bool
    scale_sigma: float  # relative
    widths_at: Array  # (K, 3) world: the middle of each 2 cm stretch
    widths_face: Array  # (K,)
    widths_mm: Array  # (K,) its mean width
    confidence: float
    gsd_mm: float
    n_views: int
    seen_twice: float  # the share of it that two images show in the same place
    source: str  # the image that shows its widest stretch best
    chip: bytes | None
    outline_px: list[Array] | None = None  # its lines in that photo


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
    cracks: list[Crack]
    photos: list[PhotoRow]
    date: date | None
    height_datum: str | None
    scale_source: str
    scale_sigma: float | None
    warnings: list[str]
    photo_folder: Path | None = None  # that the photos' names are under
