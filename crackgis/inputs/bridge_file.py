"""Reads `--bridge`: an axis and named elements, from any vector file that GDAL reads."""

import json
import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np
import pyproj
import shapely

from crackgis.errors import InputError
from crackgis.geometry.arrays import Array
from crackgis.geometry.frames import WGS84, LocalFrame
from crackgis.geometry.groups import connected_labels
from crackgis.inputs.tables import decode_text
from crackgis.records.bridge import Bridge, Element, Unit

Feature = tuple[pyproj.CRS | None, shapely.Geometry, dict[str, Any], str]  # last, how a message names it

_TOUCHING_DEG = 1e-5  # about a metre
MAX_FEATURES = 20_000
_SAME_SITE_M = 20_000.0
# The names that each field goes by, without case, spaces or underscores. A shapefile cuts them at ten letters.
_FIELDS = {
    "element": ("element", "name", "elementname", "elementna", "elementid", "label", "id"),
    "structure": ("structure", "structureid", "structurename", "bridge", "bridgeid", "bridgename"),
    "face": ("face", "faces"),
    "z_min_m": ("zminm", "zmin", "minz", "heightmin", "minheight", "heightminm", "heightmi", "bottom"),
    "z_max_m": ("zmaxm", "zmax", "maxz", "heightmax", "maxheight", "heightmaxm", "heightma", "top"),
    "element_number": ("elementnumber", "elementnu", "elementno", "number"),
    "material": ("material",),
    "unit": ("unit", "units"),
    "section_m": ("sectionm", "section"),
    "start_station_m": ("startstationm", "startstation", "startstat"),
}
_WORDS = {
    "face": {"deck": "deck|top", "wall": "wall|side|vertical", "soffit": "soffit|underside|bottom"},
    "material": {
        "asphalt": r".*(asphalt|bitum).*|overlay",
        "prestressed": r"(pre|post)(stress|tension).*|psc?|pc",
        "reinforced": r"reinforced(concrete)?|rc",
        "": "concrete",
        "steel": "steel",
        "masonry": "masonry|stone|brick",
        "timber": "timber|wood",
    },
    "unit": {"m2": "m2|m²|sqm|area", "m": "m|length", "each": "each|ea|count"},
}
MATERIALS = tuple(filter(None, _WORDS["material"]))
_GEOJSON_SHAPES = "(?i)(Multi)?(Point|LineString|Polygon)|GeometryCollection"
_UNIT_BY_NAME = {"m": r"girder|beam|\bcap\b|parapet|barrier|abutment", "each": r"column|\bpier\b|\bpile\b"}


class BridgeFile:
    """A bridge file. It is checked when it is opened, and placed once the survey's frame is known."""

    def __init__(self, path: Path, structure: str | None = None, *, several: bool = False) -> None:
        """Reads the file. With `several` it may hold many structures, which can be outlined but not placed."""
        if not path.is_file():
            raise InputError(f"--bridge {path}: no such file. Check the spelling.")
        self.path, self.structure = path, structure
        self.lines: list[tuple[pyproj.CRS | None, shapely.Geometry, dict[str, Any]]] = []
        self.elements: list[tuple[pyproj.CRS | None, Element]] = []
        self.unused: list[str] = []  # the features that are neither the axis nor an element, as a message names them
        try:
            features = list(self._features())
            self.outlines = self._outlines(features) if structure or several else {}
            if structure and structure not in self.outlines:
                raise self._error(f"it has no structure '{structure}'. Choose from: {', '.join(self.outlines)}")
            for crs, geometry, values, where in features:
                if structure and values["structure"] != structure:
                    continue
                if shapely.get_dimensions(geometry) == 1:
                    self.lines.append(
                        (
                            crs,
                            geometry,
                            values | {"where": where, "start": self._number(values, "start_station_m", where)},
                        )
                    )
                elif shapely.get_dimensions(geometry) == 2:
                    self.elements.append((crs, self._element(geometry, values, where)))
                else:
                    self.unused.append(f"{where} (a point)")
        except (RuntimeError, ValueError, shapely.errors.ShapelyError) as error:  # the first is pyogrio's
            raise self._error(f"not a readable GIS file ({error}). Save it as a GeoPackage or GeoJSON") from None
        if any(map(_is_axis, self.lines)):
            self.unused += [f"{line[2]['where']} (a line)" for line in self.lines if not _is_axis(line)]
            self.lines = list(filter(_is_axis, self.lines))
        if not self.lines and not self.elements:
            raise self._error("it holds no line or polygon. Draw the axis as a line, and each element as a polygon")
        if (
            self.lines
            and not several
            and shapely.line_merge(shapely.multilinestrings(self._axis_parts()), directed=True).geom_type
            != "LineString"
        ):
            raise self._error("it has several lines. Keep one axis, or name it 'axis'; elements are polygons")

    def placed(self, frame: LocalFrame, output_crs: pyproj.CRS) -> Bridge:
        """Returns the bridge in a survey's world frame, where its map coordinates put it."""

        def moved(geometry: shapely.Geometry, crs: pyproj.CRS | None) -> shapely.Geometry:
            # A file without a CRS, or GeoJSON that only seems to be in degrees, was drawn over our output.
            for guess in filter(None, (crs, output_crs)):
                if (guess.geodetic_crs is None) == (frame.crs.geodetic_crs is None):
                    world: Array = frame.from_map(shapely.get_coordinates(geometry), guess)
                    if np.isfinite(world).all() and (guess.geodetic_crs is None or np.abs(world).max() < _SAME_SITE_M):
                        return shapely.set_coordinates(shapely.force_2d(shapely.from_wkb(geometry.wkb)), world)
            raise self._error("it lies far from the survey. Check that it is this bridge, and its coordinate system")

        elements = [replace(each, outline=moved(each.outline, crs)) for crs, each in self.elements]
        if not self.lines:
            return Bridge(elements=elements)
        axis = shapely.line_merge(shapely.multilinestrings(self._axis_parts()), directed=True)
        return Bridge(moved(axis, self.lines[0][0]), self.lines[0][2]["start"] or 0.0, elements)

    def _outlines(self, features: list[Feature]) -> dict[str, shapely.Geometry]:
        """Returns each structure's outline in WGS 84. Features that name none are given that of all that they touch."""
        shapes = []
        for crs, geometry, _, where in features:
            if crs is not None and crs.geodetic_crs is not None:
                geometry = shapely.transform(geometry, partial(LocalFrame(crs).to_map, crs=WGS84))
            if crs is None or crs.geodetic_crs is None or not (np.abs(geometry.bounds) <= (180, 90, 180, 90)).all():
                raise self._error(f"{where} cannot be placed on the globe. Save the file with its coordinate system")
            shapes.append(shapely.make_valid(geometry))
        pairs = shapely.STRtree(shapes).query(np.array(shapes, object), "dwithin", _TOUCHING_DEG).T
        labels, names, parts = connected_labels(len(shapes), pairs), {}, defaultdict(list)
        for i in sorted(range(len(shapes)), key=lambda i: (features[i][2]["structure"] is None, -shapes[i].area)):
            values = features[i][2]
            if values["structure"] is None and labels[i] not in names:
                name = str(values["element"]).strip()
                names[labels[i]] = name if name not in parts else f"{name} {i + 1}"
            values["structure"] = str(values["structure"] or names[labels[i]]).strip()
            names.setdefault(labels[i], values["structure"])
            parts[values["structure"]].append(shapes[i])
        return {name: shapely.union_all(each) for name, each in parts.items()}

    def _axis_parts(self) -> Array:
        return shapely.get_parts([geometry for _, geometry, _ in self.lines])

    def _error(self, cause: str) -> InputError:
        return InputError(f"--bridge {self.path}: {cause}.", option="bridge")

    def _features(self) -> Iterator[Feature]:
        import pyogrio  # it loads pandas, which a survey with no bridge file should not wait for

        with warnings.catch_warnings(action="ignore"):
            names = list(pyogrio.list_layers(self.path)[:, 0])
        # In a survey's own GeoPackage, the other layers are not the bridge.
        for name in [n for n in names if "survey" not in names or n.startswith(("bridge", "element", "axis"))]:
            crs, rows = self._layer(name)
            for number, (shape, given) in enumerate(rows, 1):
                values = {
                    field: next((given[n] for n in known if n in given), None) for field, known in _FIELDS.items()
                }
                where = f"'{values['element']}'" if values["element"] is not None else f"feature {number} of '{name}'"
                if shape is not None and not shape.is_empty:
                    parts = shapely.get_parts(shape) if shape.geom_type == "GeometryCollection" else [shape]
                    yield from ((crs, part, values, where) for part in parts)
                elif given:
                    raise self._error(f"{where} has no geometry. Draw it, or remove its row")

    def _layer(self, name: str) -> tuple[pyproj.CRS | None, list[tuple[shapely.Geometry | None, dict[str, Any]]]]:
        """Returns a layer's CRS, and each feature's shape with the fields that are filled in."""
        import pyogrio.raw

        with warnings.catch_warnings(action="ignore"):
            info = pyogrio.read_info(self.path, name, force_feature_count=True)
            if info["features"] > MAX_FEATURES:
                raise self._error(f"over {MAX_FEATURES:,} features. Give only the bridge's axis and elements")
            if info["driver"] == "GeoJSON":
                self._check_geojson()
            meta, ids, wkb, columns = pyogrio.raw.read(self.path, name, return_fids=True, datetime_as_string=True)
        rows: list[dict[str, Any]] = [{} for _ in ids]
        for field, kind, column in zip(meta["fields"], meta["dtypes"], columns, strict=True):
            for row, value in zip(rows, column.tolist(), strict=True):
                if not (isinstance(value, float) and math.isnan(value)) and str(value).strip() not in ("", "None"):
                    row[_plain(field)] = int(value) if kind.startswith("int") else value  # gaps make a column float
        shapes = shapely.from_wkb([None] * len(ids) if wkb is None else wkb, on_invalid="fix")
        return pyproj.CRS(meta["crs"]).to_2d() if meta["crs"] else None, list(zip(shapes, rows, strict=True))

    def _check_geojson(self) -> None:
        """Refuses a feature whose type is misspelt, which GDAL would pass over without a word."""
        try:
            features = json.loads(decode_text(self.path.read_bytes()))["features"]
        except (ValueError, KeyError, TypeError):
            return  # one bare feature, or JSON that only GDAL can read
        for number, feature in enumerate(features, 1):
            given = _as_dict(feature)
            geometry, properties = _as_dict(given.get("geometry")), _as_dict(given.get("properties"))
            name = next((value for key, value in properties.items() if _plain(key) in _FIELDS["element"]), None)
            where = f"feature {number}" + (f" ('{name}')" if name else "")
            if given.get("type") != "Feature":
                raise self._error(f"{where} has the type '{given.get('type')}'. Write 'Feature'")
            if geometry and not re.fullmatch(_GEOJSON_SHAPES, str(geometry.get("type"))):
                raise self._error(
                    f"{where} has the geometry type '{geometry.get('type')}'. Write 'Polygon' or 'LineString'"
                )

    def _element(self, outline: shapely.Geometry, values: dict[str, Any], where: str) -> Element:
        if values["element"] is None:
            raise self._error(f"{where} has no name. Give each polygon one, in a field called 'name'")
        name = plain_name(values["element"])
        outline = shapely.make_valid(shapely.force_2d(outline), method="structure", keep_collapsed=False)
        low_m, high_m, section_m = (self._number(values, key, where) for key in ("z_min_m", "z_max_m", "section_m"))
        if outline.is_empty or (low_m is not None and high_m is not None and low_m >= high_m):
            raise self._error(f"{where} has no area, or its z_min is not below its z_max. Correct it")
        faces = {
            self._word("face", word, where) for word in re.split("[,;+/]", str(values["face"] or "")) if word.strip()
        }
        material, unit = (values[key] and self._word(key, values[key], where) for key in ("material", "unit"))
        number = None if values["element_number"] is None else str(values["element_number"]).strip().removesuffix(".0")
        return Element(
            name,
            outline,
            tuple(sorted(faces)),
            low_m,
            high_m,
            material or None,
            Unit(unit) if unit else unit_by_name(name),
            section_m,
            number,
        )

    def _word(self, field: str, value: object, where: str) -> str:
        for word, spellings in _WORDS[field].items():
            if re.fullmatch(spellings, _plain(value)):
                return word
        raise self._error(f"{where} has the {field} '{value}'. Use one of: {', '.join(filter(None, _WORDS[field]))}")

    def _number(self, values: dict[str, Any], field: str, where: str) -> float | None:
        if (value := values[field]) is None:
            return None
        text = str(value).strip().removesuffix("m").strip()
        if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", text):
            raise self._error(f"{field} '{value}' of {where} can be read two ways. Write it with a decimal point")
        try:
            number = float(text.replace(",", "."))
        except ValueError:
            raise self._error(f"{field} '{value}' of {where} is not a number. Give metres, such as 12.5") from None
        return number if math.isfinite(number) else None


def plain_name(name: object) -> str:
    """Returns an element's name in one spelling, so that names that look alike are one element."""
    return " ".join(normalize("NFC", str(name)).split())


def unit_by_name(name: str) -> Unit:
    """Returns the unit in which an element of this name is usually counted."""
    spaced = name.lower().replace("_", " ")
    return Unit(next((unit for unit, words in _UNIT_BY_NAME.items() if re.search(words, spaced)), Unit.AREA))


def _is_axis(line: tuple[object, object, dict[str, Any]]) -> bool:
    return "axis" in str(line[2]["element"]).lower()


def _as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _plain(text: object) -> str:
    return re.sub(r"[\s_()\[\]-]", "", str(text).casefold())
