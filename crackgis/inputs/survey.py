"""Sorts the user's files into usable photos, an orthomosaic, and the rest with a reason for each."""

import filecmp
import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from crackgis.errors import InputError, UnusableFile
from crackgis.files import common_folder, relative
from crackgis.geometry.arrays import Array
from crackgis.geometry.frames import on_globe
from crackgis.geometry.groups import clusters
from crackgis.inputs.lens_tags import focal_px_from_35mm, pinhole
from crackgis.inputs.orthomosaic import raster_kind
from crackgis.inputs.pixels import HEIF
from crackgis.inputs.poses.naming import poses_by_photo, with_pose
from crackgis.inputs.poses.records import Pose, PoseFile
from crackgis.inputs.tags import read_photo
from crackgis.records.control import Control, ScaleBars
from crackgis.records.photo import Photo

MAX_FILES = 50_000
JPEG = {".jpg", ".jpeg", ".jpe"}
PHOTO = JPEG | HEIF | {".tif", ".tiff", ".png"}
RASTER = PHOTO - HEIF | {".vrt", ".jp2", ".img", ".webp"}
RAW = {".dng", ".raw", ".arw", ".cr2", ".cr3", ".nef"}
_NEVER_LISTED = (".gpkg-wal", ".gpkg-shm", ".gpkg-journal", ".aux.xml", "thumbs.db", "desktop.ini")
_SAME_SITE_M = 500.0  # a wider gap between photos parts two sites
_SAME_VISIT_DAYS = 30  # a longer pause parts two visits
_FEWEST_FOR_A_BLOCK, _FEWEST_TO_SOLVE_A_LENS = 3, 6  # photos
_SMALLEST_PHOTO_PX = 200  # along its shorter side
_USUAL_FOCAL_35MM = 28.0  # between a drone's or a phone's and a hand-held camera's


@dataclass
class SurveyInputs:
    """Holds one survey's usable files, and why the others are skipped. Files go by their path under the input."""

    photos: dict[str, Photo] = field(default_factory=dict)  # in the order taken
    orthomosaic: Path | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    root: Path | None = None  # the folder that holds all the inputs
    pose_file: PoseFile | None = None
    poses: dict[str, Pose] = field(default_factory=dict)
    control: Control | None = None
    scale_bars: ScaleBars | None = None
    notes: list[str] = field(default_factory=list)  # what the user should know of how the files were read
    close_ups: bool = False  # the photos have a scale but can make no block, so each is a face of its own
    unplaced: dict[str, Photo] = field(default_factory=dict)  # skipped for want of tags, but they may match a face

    def skip(self, name: str, reason: str) -> None:
        del self.photos[name]
        self.skipped[name] = reason


def gather(
    inputs: Sequence[Path],
    pose_file: PoseFile | None = None,
    focal_35mm: float | None = None,
    has_gsd: bool = False,
    has_scale_bars: bool = False,
) -> SurveyInputs:
    """Reads the headers of all the files given, and refuses inputs that hold no survey or two orthomosaics.

    With `has_gsd`, one picture that is no camera's photo is an orthomosaic, even without georeferencing.
    """
    survey, named_rasters, found_rasters = SurveyInputs(pose_file=pose_file), [], {}
    (survey.root, files), given = _named_files(inputs), set(inputs)
    for name, path in files.items():
        suffix, named = path.suffix.lower(), path in given
        try:
            photo = survey.photos[name] = visible_photo(path)
            if suffix in JPEG and photo.longitude is not None and photo.lens:
                continue
        except UnusableFile as error:
            survey.skipped[name] = error.reason
        by_gsd = has_gsd and named and len(files) == 1 and not _is_from_camera(survey.photos.get(name))
        if (named or suffix in RASTER) and (kind := raster_kind(path, needs_place=not by_gsd)):
            survey.photos.pop(name, None)
            survey.skipped.pop(name, None)
            if named:
                named_rasters.append(path)
            elif kind == "foreign":
                found_rasters[name] = path
    _set_copies_aside(survey)
    _forget_reset_clocks(survey)
    if focal_35mm and survey.photos:
        _give_focal_length(survey, focal_35mm)
    if pose_file is not None:
        survey.poses = poses_by_photo(pose_file, survey.photos)
        survey.photos |= {name: with_pose(survey.photos[name], pose, pose_file) for name, pose in survey.poses.items()}
    with_lens = sum(photo.lens is not None for photo in survey.photos.values())
    no_block = with_lens < _FEWEST_FOR_A_BLOCK and len(survey.photos) < _FEWEST_TO_SOLVE_A_LENS
    survey.close_ups = bool(survey.photos) and (has_gsd or (has_scale_bars and no_block))
    if not survey.close_ups:
        usable = dict(survey.photos)
        _set_unplaceable_aside(survey, bool(named_rasters or found_rasters))
        survey.unplaced = {name: photo for name, photo in usable.items() if name not in survey.photos}

    if not survey.photos and not named_rasters:
        named_rasters, found_rasters = list(found_rasters.values()), {}
    if len(named_rasters) > 1:
        raise InputError(
            f"{named_rasters[0]} and {named_rasters[1]} are both georeferenced rasters, and a survey has one. "
            "Name the orthomosaic to map; join tiles of one with gdalbuildvrt."
        )
    survey.orthomosaic = named_rasters[0] if named_rasters else None
    survey.skipped |= dict.fromkeys(found_rasters, "a georeferenced raster, not a photo")
    if not survey.photos and survey.orthomosaic is None:
        raise nothing_usable(inputs, survey.skipped)
    if not survey.close_ups:
        _set_strays_aside(survey)
    survey.photos = dict(sorted(survey.photos.items(), key=lambda item: (str(item[1].taken), item[0])))
    return survey


def _is_from_camera(photo: Photo | None) -> bool:
    """Says whether a picture has a camera's tags, or is in a format that cameras write."""
    return photo is not None and bool(photo.make or photo.focal_mm or photo.path.suffix.lower() in JPEG | HEIF)


def commonest_reasons(skipped: dict[str, str], most: int) -> list[str]:
    """Returns a line for each of the commonest reasons for skipping, which names its first file."""
    first_with = {reason: name for name, reason in reversed(skipped.items())}
    return [
        f"  {first_with[reason]}{f' and {count - 1} more' if count > 1 else ''}: {reason}"
        for reason, count in Counter(skipped.values()).most_common(most)
    ]


def nothing_usable(inputs: Sequence[Path], skipped: dict[str, str]) -> InputError:
    """Returns the error for inputs that hold nothing to map, with the commonest reasons."""
    where = str(inputs[0]) + (" and the other inputs" if len(inputs) > 1 else "")
    remedy = "Give the original, geotagged JPEGs from the card, their poses with --poses, or an orthomosaic."
    remedy += " A close-up, or a picture with no georeferencing, needs a scale: --scale-bars FILE or --gsd MM."
    return InputError(
        "\n".join([f"{where}: nothing usable to map.", *commonest_reasons(skipped, 5), remedy]), option="scale-bars"
    )


def visible_photo(path: Path) -> Photo:
    """Reads a photo's tags, and refuses anything but a full-size picture in visible light."""
    if path.suffix.lower() in RAW:
        raise UnusableFile(path, "a raw file; use the JPEG taken with it")
    if path.suffix.lower() not in PHOTO:
        raise UnusableFile(path, "not a photo")
    photo = read_photo(path)
    if photo.band:
        raise UnusableFile(path, "one band of a multispectral camera; use the colour photo taken with it")
    if photo.thermal:
        raise UnusableFile(path, "a thermal image")
    if min(photo.width, photo.height) < _SMALLEST_PHOTO_PX:
        raise UnusableFile(path, "too small: a thumbnail")
    return photo


def _set_unplaceable_aside(survey: SurveyInputs, has_raster: bool) -> None:
    """Skips the photos that cannot be placed. One without a fix stays if it may match another that is anchored.

    Where none has a fix, and they do not merely lie beside an orthomosaic, all are oriented from their pictures.
    """
    photos = survey.photos
    anchored = bool(survey.poses) or any(photo.has_fix and photo.lens for photo in photos.values())
    by_pictures = not (survey.poses or has_raster or any(photo.has_fix for photo in photos.values()))
    if by_pictures and (len(photos) > 1 or any(map(_is_from_camera, photos.values()))):
        for name, photo in photos.items():
            if photo.lens is None:
                focal_px = focal_px_from_35mm(_USUAL_FOCAL_35MM, photo.width, photo.height, None)
                photos[name] = replace(photo, lens=pinhole(photo.width, photo.height, focal_px), lens_guessed=True)
        if not any(photo.lens is None for photo in photos.values()):
            return
    for name, photo in list(survey.photos.items()):
        if photo.longitude is None and name not in survey.poses and not (anchored and photo.lens):
            survey.skip(name, "has no position in its tags, and no georeferencing")
        elif photo.lens is None:
            survey.skip(name, "has no usable focal length in its tags; give it with --focal-35mm")
        elif not anchored:
            survey.skip(name, "has no altitude in its tags")


def refuse_missing(inputs: Sequence[Path]) -> None:
    for path in inputs:
        if not path.exists():
            raise InputError(f"{path}: no such file or folder. Check the spelling, and that the card is mounted.")


def _named_files(inputs: Sequence[Path]) -> tuple[Path, dict[str, Path]]:
    """Returns the folder that holds all the inputs, and each file once by its path under it.

    A file on another drive goes by its whole path.
    """
    refuse_missing(inputs)
    root = common_folder(path if path.is_dir() else path.parent for path in inputs)
    files: dict[Path, Path] = {}
    for path in (found for given in inputs for found in walk(given)):
        files.setdefault(path.resolve(), path)
        if len(files) > MAX_FILES:
            raise InputError(f"{root}: more than {MAX_FILES:,} files. Give the folder of one survey.")
    return root, {relative(path, root): path for path in sorted(files.values())}


def walk(given: Path, masked: Path | None = None, geopackages: bool = False) -> Iterator[Path]:
    """Yields the files under a path in order, following links, but not hidden files or the folder `masked`."""
    unlisted = _NEVER_LISTED if geopackages else (".gpkg", *_NEVER_LISTED)
    if not given.is_dir():
        yield given
    visited = {str(masked), *map(str, given.resolve().parents)}  # a link may lead back up the tree
    for folder, subfolders, names in os.walk(given, followlinks=True):
        visited.add(os.path.realpath(folder))
        subfolders[:] = sorted(
            s for s in subfolders if s[0] != "." and os.path.realpath(Path(folder, s)) not in visited
        )
        yield from (Path(folder, n) for n in sorted(names) if n[0] != "." and not n.lower().endswith(unlisted))


def _set_copies_aside(survey: SurveyInputs) -> None:
    originals: dict[tuple[object, ...], list[str]] = defaultdict(list)
    for name, photo in list(survey.photos.items()):
        alike = originals[photo.taken, photo.longitude, photo.latitude, photo.altitude, photo.path.stat().st_size]
        if original := next((n for n in alike if filecmp.cmp(survey.photos[n].path, photo.path, shallow=False)), None):
            survey.skip(name, f"a copy of {original}")
        else:
            alike.append(name)


def _forget_reset_clocks(survey: SurveyInputs) -> None:
    """Takes the date off photos from a clock that started again on some 1 January, years before the others."""
    latest_year = max((photo.taken.year for photo in survey.photos.values() if photo.taken), default=0)
    for name, photo in survey.photos.items():
        if photo.taken and (photo.taken.month, photo.taken.day) == (1, 1) and photo.taken.year < latest_year:
            survey.photos[name] = replace(photo, taken=None)


def _give_focal_length(survey: SurveyInputs, focal_35mm: float) -> None:
    """Gives the focal length to the photos that have none or a doubtful one, or else to all with no calibration."""
    photos = survey.photos
    wanting = [name for name, p in photos.items() if not p.lens or (p.focal_conflict and not p.lens.calibrated)]
    names = wanting or [name for name, photo in photos.items() if photo.lens and not photo.lens.calibrated]
    for name in names:
        photo = photos[name]
        focal_px = focal_px_from_35mm(focal_35mm, photo.width, photo.height, None)
        if (lens := pinhole(photo.width, photo.height, focal_px)) is None:
            raise InputError(
                f"--focal-35mm {focal_35mm:g}: no lens is like that. Give the 35 mm equivalent, such as 24.",
                option="focal-35mm",
            )
        lens = replace(photo.lens, fx=lens.fx, fy=lens.fy) if photo.lens else lens
        photos[name] = replace(photo, lens=lens, focal_conflict=0.0, cropped=False)
    if not names:
        survey.notes.append("--focal-35mm was not used, since every photo has a lens calibration in its tags.")
    elif len(names) < len(photos) or not wanting:
        instead = "The others' tags give their own." if wanting else "It replaces the one in their tags."
        survey.notes.append(f"--focal-35mm was used for {len(names)} of the {len(photos)} photos. {instead}")


def _set_strays_aside(survey: SurveyInputs) -> None:
    """Skips the photos from another site or another visit, which would corrupt the survey."""

    def keep_largest(names: list[str], points: Array, gap: float, reason: str) -> None:
        labels = clusters(points, gap)
        for name in np.array(names)[labels != np.bincount(labels).argmax()].tolist():
            survey.skip(name, reason)

    if fixes := {name: (p.longitude, p.latitude) for name, p in survey.photos.items() if p.longitude is not None}:
        places = on_globe(np.array([*fixes.values()], float))
        keep_largest(list(fixes), places, _SAME_SITE_M, "taken at another site; map it on its own")
    if days := {name: [photo.taken.toordinal()] for name, photo in survey.photos.items() if photo.taken}:
        keep_largest(
            list(days), np.array([*days.values()]), _SAME_VISIT_DAYS, "taken on another visit; map it on its own"
        )
