"""Works out what a run of `map` would do, under the rules for reruns."""

import glob
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import date as Date
from pathlib import Path

import crackgis
from crackgis.assessment.standard import load_standard
from crackgis.errors import InputError
from crackgis.files import PathLike
from crackgis.inputs.bridge_file import BridgeFile
from crackgis.inputs.orthomosaic import Orthomosaic, raster_kind
from crackgis.inputs.survey import SurveyInputs
from crackgis.orthophoto.images import image_path
from crackgis.pipeline.cache import digest, file_facts, sampled_digest, with_side_files
from crackgis.pipeline.gathering import gathered, orthomosaic_of
from crackgis.pipeline.options import Options
from crackgis.pipeline.regrading import bridge_digest
from crackgis.records.inspection import Provenance
from crackgis.records.standard import Standard
from crackgis.segmentation.devices import checked_device, choose_device
from crackgis.segmentation.segmenter import checked_model
from crackgis.store.database import refuse_if_open
from crackgis.store.geopackage import Content, content_of
from crackgis.store.surveys import Heading, read_heading


@dataclass(frozen=True)
class Visit:
    """A survey's place in an archive."""

    earlier: list[Path]  # its structure's, latest first; it takes over from the first that it can be compared with
    may_replace: bool  # the archive wrote what is there


@dataclass(frozen=True)
class Plan:
    """What a run would do, known from headers alone."""

    inputs: SurveyInputs
    orthomosaic: Orthomosaic | None
    options: Options
    output: Path
    image: Path | None  # the image that it would write
    provenance: Provenance
    already_done: bool
    standard: Standard
    bridge: BridgeFile | None
    only_grading: bool  # the cracks are there, and only the standard or the bridge differs
    visit: Visit | None
    existing: Heading | None  # of the survey that the output holds now
    notes: tuple[str, ...] = ()  # for the survey, on how the run departs from what was asked

    @property
    def date(self) -> Date | None:
        """The survey's date, as far as it is known before the photos are placed."""
        dates = (photo.taken.date() for photo in self.inputs.photos.values() if photo.taken)
        own = self.options.date or min(dates, default=None)
        same = self.existing and self.existing.provenance.source_digest == self.provenance.source_digest
        return own or (self.existing.date if self.existing and same else None)


def input_paths(inputs: PathLike | Iterable[PathLike]) -> list[Path]:
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not paths:
        raise InputError("No input was given. Name photos, a folder of photos or an orthomosaic.")
    return [Path(os.path.abspath(path)) for path in paths]


def plan_survey(paths: list[Path], output: Path, options: Options, visit: Visit | None = None) -> Plan:
    if output.suffix.lower() != ".gpkg" or output.is_dir():
        raise InputError(
            f"{output}: the output must be a GeoPackage, such as -o bridge.gpkg, or for an archive a folder."
        )
    model = checked_model(options.model, options.tiling)
    standard = load_standard(options.standard) if options.standard else None
    bridge = BridgeFile(options.bridge, options.structure) if options.bridge else None
    if options.previous == output:
        raise InputError(f"{output} is the previous survey. Choose another name for the output.")
    inputs = gathered(paths, options)
    ortho = orthomosaic_of(inputs, options)
    if ortho and ortho.path.resolve() == output:
        raise InputError(f"{output} is the input. Choose another name for the output.")
    image = image_path(output, 0) if ortho is None and not options.no_ortho else None
    sources = [photo.path for photo in (inputs.photos | inputs.unplaced).values()] + list(ortho.files if ortho else ())
    source_digest = _source_digest(inputs, ortho)
    sources += [inputs.pose_file.path, *inputs.pose_file.companions] if inputs.pose_file else []
    sources += [*options.geometry_files, *with_side_files(filter(None, [options.previous]))]
    settings = options.affecting_result()
    earlier = [
        read_heading(path) for path in ([options.previous] if options.previous else visit.earlier if visit else ())
    ]
    # An archive's visits go by what they were mapped from: a review changes the file, but not which crack is which.
    follows = [heading.provenance.fingerprint for heading in earlier if visit]
    fingerprint = digest([crackgis.__version__, model.version, settings, file_facts(set(sources)), *follows])
    provenance = Provenance(
        crackgis.__version__, model.version, settings, fingerprint, source_digest, model.limits.shortest_px
    )

    existing = _existing(output)
    standard = standard or _standard_so_far(existing, earlier)
    same_run = same_cracks = False
    if existing is not None and existing.provenance.fingerprint == fingerprint:
        same_standard = (standard.text, standard.material) == (existing.standard.text, existing.standard.material)
        same_run = same_standard and (bridge is None or bridge_digest(bridge) == existing.bridge_digest)
        same_cracks = all(path.exists() for path in own_images(output))
    if (
        visit
        and existing
        and not same_run
        and (visit.may_replace or existing.provenance.source_digest == source_digest)
    ):
        options = replace(options, overwrite=True)
    already_done, only_grading = same_run and same_cracks and not options.overwrite, same_cracks and not same_run
    if not already_done:
        if output.exists() and not same_run and not options.overwrite:
            what = "holds a run with other inputs or options" if existing else "already exists"
            raise InputError(f"{output} {what}. Choose another name, or add --overwrite, which keeps its reviews.")
        if inputs.photos and not options.no_ortho and not options.overwrite:
            _refuse_foreign_images(output, image)
        if not only_grading:
            refuse_if_open(output)
    notes: tuple[str, ...] = ()
    if options.scheduler:  # whose workers have their own devices and current folders
        options = replace(options, model=options.portable().get("model"), device=checked_device(options.device))
    else:
        device, notes = choose_device(options.device, options.model)
        options = replace(options, device=device)
    return Plan(
        inputs, ortho, options, output, image, provenance, already_done, standard, bridge, only_grading, visit,
        existing, notes,
    )  # fmt: skip


def _source_digest(inputs: SurveyInputs, ortho: Orthomosaic | None) -> str:
    """Returns a digest of the pictures that a survey is mapped from, which moving or renaming them does not change."""
    if inputs.photos:
        return digest(sorted((photo.path.stat().st_size, str(photo.taken)) for photo in inputs.photos.values()))
    return digest(sorted(sampled_digest(path) for path in (ortho.files if ortho else ())))


def _existing(output: Path) -> Heading | None:
    content = content_of(output) if output.exists() else None
    if content not in (None, Content.SURVEY):
        raise InputError(f"{output} is a result of track or an archive's index. Choose another name for the output.")
    return read_heading(output) if content else None


def _standard_so_far(existing: Heading | None, earlier: list[Heading]) -> Standard:
    """Returns the standard that carries on when none is given: the output's, or else the previous survey's."""
    default = load_standard(None)
    # The output's is no choice of anyone's if it is the default and the previous survey is new to it.
    if existing and (existing.previous_date or not earlier or existing.standard != default):
        return existing.standard
    return earlier[0].standard if earlier else default


def _refuse_foreign_images(output: Path, image: Path | None) -> None:
    for path in [*output.parent.glob(f"{glob.escape(output.stem)}.F[0-9]*.tif"), *filter(None, [image])]:
        if raster_kind(path) == "foreign":
            raise InputError(f"{path} exists and is not from crackgis. Choose another name, or add --overwrite.")


def own_images(output: Path) -> set[Path]:
    """Returns the images that a GeoPackage lists and that were written with it."""
    listed = read_heading(output).images
    return {path for i, name in enumerate(listed) if (path := image_path(output, i)).name == name}
