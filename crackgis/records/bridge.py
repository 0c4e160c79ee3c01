"""The bridge as the engineer describes it: an axis and named elements, in the survey's world frame."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import shapely

FACE_KINDS = ("deck", "wall", "soffit")


class Unit(StrEnum):
    AREA = "m2"
    LENGTH = "m"
    EACH = "each"


@dataclass(frozen=True)
class Element:
    """One polygon of an element. Several with one name are one element."""

    name: str
    outline: shapely.Geometry  # in plan
    faces: tuple[str, ...] = ()  # the kinds of face that belong to it; none for any
    z_min_m: float | None = None
    z_max_m: float | None = None
    material: str | None = None
    unit: Unit = Unit.AREA
    section_m: float | None = None
    number: str | None = None  # the agency's


@dataclass(frozen=True)
class Bridge:
    axis: shapely.LineString | None = None
    start_station_m: float = 0.0
    elements: Sequence[Element] = ()
    digest: str | None = None  # of the file that it was read from

    def __bool__(self) -> bool:
        return self.axis is not None or bool(self.elements)
