"""A simulated flight: photos through a distorting lens, tagged as a DJI drone tags them, errors included."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from crackgis.arrays import Array
from crackgis.geometry.camera import Camera, Lens, gimbal_from_rotation
from crackgis.geometry.face import UP, Face
from crackgis.geometry.frames import WGS84, LocalFrame
from crackgis.simulation.scene import Cracking, Optics, make_scene
from crackgis.simulation.truth import Truth, true_cracks

_TAKE_OFF_BELOW_M = 14.0
_FACE_HEIGHT_M = 520.0


@dataclass(frozen=True)
class Flight:
    strips: int = 3
    photos_per_strip: int = 4
    size_px: tuple[int, int] = (2000, 1500)
    focal_px: float = 3000.0
    gsd_mm: float = 0.8
    overlap: tuple[float, float] = (0.7, 0.6)  # along a strip, and between strips
    tilt_deg: float = 1.5  # of the face: 0 is a deck, 90 a wall and 180 a soffit
    bearing_deg: float = 35.0
    oblique_deg: float = 0.0  # between the camera's axis and the face's normal
    camber_m: float = 0.02
    distortion: tuple[float, float, float, float, float] = (-0.11, 0.02, 0.0005, -0.0003, -0.005)
    calibrated: bool = True
    rtk: bool = True
    position_error_m: float = 0.012
    gimbal_error_deg: float = 1.0  # as an offset that all photos share, and half as much again for each
    reversed_yaw: tuple[int, ...] = ()  # photos whose yaw tag is 180 degrees wrong
    laser: bool = False
    site: tuple[float, float] = (11.6, 48.1)
    cracking: Cracking = Cracking()
    optics: Optics = Optics()
    seed: int = 0


def write_flight(
    folder: Path, flight: Flight, progress: Callable[[int, int], None] = lambda done, total: None
) -> Truth:
    """Strips run along the face's u axis, to and fro, with the long side of the picture across them."""
    rng = np.random.default_rng(flight.seed)
    width, height = flight.size_px
    pixel_m, focal = flight.gsd_mm / 1000, flight.focal_px
    range_m, footprint_m = pixel_m * focal, pixel_m * np.array([height, width])
    spacing_m = footprint_m * (1 - np.array(flight.overlap))
    size_m = spacing_m * (flight.photos_per_strip - 1, flight.strips - 1) + 0.7 * footprint_m
    scene = make_scene(rng, size_m, 0.4 * footprint_m.max(), pixel_m, flight.cracking)
    face, frame = _face(flight, size_m), LocalFrame.around(flight.site, WGS84)
    lens = Lens(width, height, focal, focal, width / 2 + 7.5, height / 2 - 11.5, *flight.distortion, calibrated=True)
    gimbal_offset = rng.normal(0, flight.gimbal_error_deg, 3)

    folder.mkdir(parents=True, exist_ok=True)
    cameras = {}
    for number, (strip, step) in enumerate(np.ndindex(flight.strips, flight.photos_per_strip)):
        step = flight.photos_per_strip - 1 - step if strip % 2 else step
        aim = face.to_world((0.35 * footprint_m + spacing_m * (step, strip))[None])[0]
        camera = _camera(rng, lens, face, aim, range_m, flight.oblique_deg, turned=strip % 2 == 1)

        def to_uv(pixels: Array, camera: Camera = camera) -> Array:
            return face.intersect(camera.centre, camera.rays(pixels))

        def to_pixels(uv: Array, camera: Camera = camera) -> Array:
            return camera.project(face.to_world(uv))

        rgb = scene.render(rng, flight.size_px, to_uv, to_pixels, flight.optics, rng.uniform(0.85, 1.15), 0.15)
        fix = frame.to_map((camera.centre + flight.position_error_m * rng.normal(0, (1, 1, 1.5)))[None], WGS84)[0]
        error = Rotation.from_rotvec(gimbal_offset + rng.normal(0, flight.gimbal_error_deg / 2, 3), degrees=True)
        yaw, pitch, roll = gimbal_from_rotation(error.as_matrix() @ camera.rotation)
        angles = yaw - np.copysign(180, yaw) * (number in flight.reversed_yaw), pitch, roll
        spot = face.to_world(face.intersect(camera.centre, camera.axis))[0]
        laser_m = float(np.linalg.norm(spot - camera.centre) + rng.normal(0, 0.02))
        name = f"DJI_{number + 1:04}.JPG"
        exif = _exif(flight, fix, datetime(2026, 5, 12, 9, 30) + timedelta(seconds=2 * number))
        Image.fromarray(rgb).save(folder / name, quality=95, exif=exif, xmp=_xmp(flight, lens, fix, angles, laser_m))
        cameras[name] = camera
        progress(number + 1, flight.strips * flight.photos_per_strip)
    return Truth(frame, true_cracks(scene, face), cameras)


def _face(flight: Flight, size_m: Array) -> Face:
    axes = Rotation.from_euler("ZX", [flight.bearing_deg, flight.tilt_deg], degrees=True).as_matrix().T
    step_m = size_m[1] / 32
    across = np.linspace(-1, 1, 33)[:, None]
    return Face(np.array([0, 0, _FACE_HEIGHT_M]), axes, flight.camber_m * (1 - across**2) * np.ones(2), step_m)


def _camera(
    rng: np.random.Generator, lens: Lens, face: Face, aim: Array, range_m: float, oblique_deg: float, turned: bool
) -> Camera:
    u, v, normal = face.axes
    if abs(normal[2]) > np.cos(np.radians(8)):  # a gimbal points straight down or up, whatever the crossfall
        normal = np.sign(normal[2]) * UP
        v = np.cross(normal, u)
    square_on = np.array([-v, -u, -normal]) * ([[-1], [-1], [1]] if turned else 1)
    wander = rng.normal(0, (0.5, 0.5, 1.5)) + (oblique_deg, 0, 0)
    rotation = Rotation.from_rotvec(wander, degrees=True).as_matrix() @ square_on
    return Camera(lens, rotation, aim - range_m * rotation[2] + rng.normal(0, 0.012 * range_m, 3))


def _exif(flight: Flight, fix: Array, taken: datetime) -> Image.Exif:
    base, gps = ExifTags.Base, ExifTags.GPS
    exif = Image.Exif()
    exif.update({base.Make: "DJI", base.Model: "SIMULATED", base.ImageDescription: "Simulated by crackgis"})
    exif.get_ifd(ExifTags.IFD.Exif).update(
        {
            base.DateTimeOriginal: taken.strftime("%Y:%m:%d %H:%M:%S"),
            base.FocalLengthIn35mmFilm: round(43.27 * flight.focal_px / np.hypot(*flight.size_px)),
            base.ExifImageWidth: flight.size_px[0],
            base.ExifImageHeight: flight.size_px[1],
        }
    )
    longitude, latitude, altitude = fix.tolist()

    def sexagesimal(degrees: float) -> tuple[float, float, float]:
        minutes, seconds = divmod(abs(degrees) * 3600, 60)
        return *divmod(minutes, 60), round(seconds, 4)

    exif.get_ifd(ExifTags.IFD.GPSInfo).update(
        {
            gps.GPSLatitudeRef: "N" if latitude >= 0 else "S",
            gps.GPSLatitude: sexagesimal(latitude),
            gps.GPSLongitudeRef: "E" if longitude >= 0 else "W",
            gps.GPSLongitude: sexagesimal(longitude),
            gps.GPSAltitude: round(altitude, 3),
        }
    )
    return exif


def _xmp(flight: Flight, lens: Lens, fix: Array, angles: tuple[float, float, float], laser_m: float) -> bytes:
    tags: dict[str, object] = {
        "GpsLongitude": f"{fix[0]:+.9f}",
        "GpsLatitude": f"{fix[1]:+.9f}",
        "AbsoluteAltitude": f"{fix[2]:+.3f}",
        "RelativeAltitude": f"{fix[2] - _FACE_HEIGHT_M + _TAKE_OFF_BELOW_M:+.3f}",
        **{f"Gimbal{axis}Degree": f"{a:+.1f}" for axis, a in zip(("Yaw", "Pitch", "Roll"), angles, strict=True)},
    }
    if flight.rtk:
        sigma_m = flight.position_error_m
        tags |= {"RtkFlag": 50, "RtkStdLon": sigma_m, "RtkStdLat": sigma_m, "RtkStdHgt": 1.5 * sigma_m}
    if flight.calibrated:
        numbers = lens.fx, lens.fy, lens.cx - (lens.width - 1) / 2, lens.cy - (lens.height - 1) / 2, *flight.distortion
        tags |= {"DewarpFlag": 0, "DewarpData": "2026-01-01;" + ",".join(map(str, numbers))}
    if flight.laser:
        tags |= {"LRFStatus": "Normal", "LRFTargetDistance": f"{laser_m:.3f}"}
    attributes = " ".join(f'drone-dji:{name}="{value}"' for name, value in tags.items())
    return (
        '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        f'<rdf:Description xmlns:drone-dji="http://www.dji.com/drone-dji/1.0/" {attributes}/></rdf:RDF></x:xmpmeta>'
    ).encode()
