"""One survey with its grades, reviews and changes: all that a GeoPackage holds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date as Date
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np
import pyproj

from crackgis.geometry.arrays import Array
from crackgis.geometry.frames import LocalFrame
from crackgis.records.bridge import Bridge, Unit
from crackgis.records.change import Change
from crackgis.records.crack import Crack, id_number
from crackgis.records.defect import Defect
from crackgis.records.face import SurveyedFace
from crackgis.records.limits import DetectionLimits
from crackgis.records.particulars import Judgement, Particulars
from crackgis.records.standard import Standard
from crackgis.records.survey import PhotoRow


class Condition(StrEnum):
    """The states of a quantity that are no grade of a standard."""

    SOUND = "sound"
    NOT_GRADED = "cracked, not graded"
    NOT_ASSESSABLE = "not assessable"


@dataclass(frozen=True)
class Quantity:
    """How much of one element is in one state. The fields have the names of their columns."""

    element: str
    material: str
    state: str  # a `Condition`, or the name of `severity`
    severity: int | None
    quantity: float
    unit: Unit
    cracks: int
    crack_length_m: float
    judged_severity: int | None = None  # that the inspector gave to what was not assessable


@dataclass(frozen=True)
class Provenance:
    """What a survey was mapped from, and with what."""

    product_version: str | None = None
    model_version: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    fingerprint: str | None = None  # of the inputs and options, by which a rerun knows that it is done
    source_digest: str | None = None  # of the photos or the orthomosaic alone, wherever they are kept
    min_length_px: float | None = None  # of a crack that the model reports

    @property
    def shortest_px(self) -> float:
        """The model's shortest crack, also in a file that does not say."""
        return self.min_length_px or DetectionLimits().shortest_px


@dataclass(frozen=True, eq=False)
class Inspection:
    """Geometry is in the survey's world frame. A stage returns a new inspection, and changes none."""

    path: Path
    frame: LocalFrame
    crs: pyproj.CRS  # of the file
    provenance: Provenance
    date: Date | None
    height_datum: str | None  # None for an orthomosaic, which has no heights
    scale_source: str | None
    scale_sigma_percent: float | None
    photo_folder: str | None  # from the GeoPackage's folder
    faces: Sequence[SurveyedFace]  # the largest first
    photos: Sequence[PhotoRow]
    cracks: Sequence[Crack]  # of every standing
    standard: Standard
    bridge: Bridge = Bridge()
    quantities: Sequence[Quantity] = ()
    warnings: Sequence[str] = ()  # from mapping it
    notes: Sequence[str] = ()  # from assessing it
    previous_date: Date | None = None  # of the survey that it took its IDs and reviews from
    changes: Sequence[Change] = ()  # since that one
    retired_number: int = 0  # no ID up to this may be given again, though its crack may be gone
    user_columns: Mapping[str, str] = field(default_factory=dict)  # of `cracks`, each with its SQL type
    defects: Sequence[Defect] = ()
    carried_defect_ids: frozenset[str] = frozenset()  # all that came from earlier surveys, though some may be deleted
    defect_columns: Mapping[str, str] = field(default_factory=dict)  # the user's own, as for cracks
    particulars: Particulars = Particulars()
    judgements: Sequence[Judgement] = ()
    previous_quantities: Sequence[Quantity] = ()  # of the survey of `previous_date`, if it had the same standard
    # (4, 3): takes [x, y, z, 1], as the first survey with this bridge placed it on the map, to where it is now.
    drift: Array = field(default_factory=lambda: np.eye(4, 3))

    @property
    def counted(self) -> list[Crack]:
        """The cracks that are part of the totals, the quantities and the deliverables."""
        return [crack for crack in self.cracks if crack.counts]

    @property
    def last_number(self) -> int:
        """The highest number that any crack of this survey, or of one before it, has had."""
        return max([self.retired_number, *(id_number(crack.crack_id) for crack in self.cracks)])

    @property
    def searched(self) -> Array:
        """The searched parts of every face, as rows of area, pixel size and finest visible crack."""
        return np.concatenate([face.searched for face in self.faces])
