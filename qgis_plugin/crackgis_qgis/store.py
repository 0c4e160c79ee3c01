"""A crackgis GeoPackage, as the plugin reads it. Only the engine and QGIS's own layers write it."""

from __future__ import annotations

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from qgis.core import (
    QgsProject,
    QgsProviderRegistry,
    QgsVectorLayer,
)

from .process import Failure

NEWEST_FORMAT = 4
_LISTS_OWN_LAYERS_SINCE = 3
Held = TypeVar("Held")


def opened(held: Held | None) -> Held:
    """Returns what a page holds while a survey is open, such as its store or its layer."""
    if held is None:
        raise Failure("No survey is open. Open one first.")
    return held


def quoted(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def file_of(layer: Any) -> tuple[Path, str] | None:
    if not isinstance(layer, QgsVectorLayer) or layer.providerType() != "ogr":
        return None
    parts = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())
    return Path(parts["path"]).resolve(), parts.get("layerName") or ""


def layers_of(path: Path) -> list[QgsVectorLayer]:
    """Returns the project's layers that are in one file."""
    return [layer for layer in QgsProject.instance().mapLayers().values() if (file_of(layer) or (None,))[0] == path]


def loaded(path: Path, name: str) -> list[QgsVectorLayer]:
    return [layer for layer in QgsProject.instance().mapLayers().values() if file_of(layer) == (path, name)]


class Store:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).resolve()
        if not self.path.is_file():
            raise Failure(f"{self.path}: no such file.")
        self.reread()

    def reread(self) -> None:
        """Finds what the file is, and which of our layers it has now."""
        self.tables = {name for (name,) in self.sql("SELECT table_name FROM gpkg_contents")}
        self.is_survey = {"cracks", "survey", "faces"} <= self.tables
        self.is_index = not self.is_survey and {"archive", "surveys", "cracks"} <= self.tables
        if not self.is_survey and not self.is_index and not {"changes", "surveys"} <= self.tables:
            raise Failure(f"{self.path.name} is not from crackgis.")
        heading = "survey" if self.is_survey else "archive" if self.is_index else "surveys"
        self.format = self.select("format_version", heading)[0][0]
        if self.format > NEWEST_FORMAT:
            raise Failure(f"{self.path.name} was written by a newer crackgis. Upgrade the plugin.")
        if self.format >= _LISTS_OWN_LAYERS_SINCE:  # a layer of the user's may have the name of one of ours
            ((listed,), *_) = self.select("own_layers", heading)
            self.tables &= set((listed or "").split(","))

    def select(self, columns: str, table: str, where: str = "", order: str = "", limit: int = -1) -> list[list[Any]]:
        """Returns the rows that meet a condition. Its values go through `quoted`, since the same conditions serve as
        QGIS's filters, which take no parameters.
        """
        ordered = f"ORDER BY {order}" if order else ""
        return self.sql(f"SELECT {columns} FROM {table} WHERE {where or 1} {ordered} LIMIT ?", limit)  # nosec B608

    def sql(self, statement: str, *values: object) -> list[list[Any]]:
        """Returns the rows of a fixed statement, with a value for each `?`. The file is opened only for reading."""
        try:
            # SQLite refuses a URI that names a host, so a share's server goes in the path.
            uri = f"file:///{quote(re.sub('^/', '', self.path.as_posix()), safe='/:')}?mode=ro"
            with closing(sqlite3.connect(uri, uri=True)) as database:
                return [list(row) for row in database.execute(statement, values)]
        except sqlite3.Error as error:
            raise Failure(f"{self.path.name} cannot be read as a crackgis survey ({error}).") from None

    def record(self, table: str, field: str, value: object) -> dict[str, Any] | None:
        """Returns the first row that has a value in a field, by the names of its columns."""
        names = [name for (name,) in self.sql("SELECT name FROM pragma_table_info(?)", table)]
        rows = self.select("*", table, f"{field} = {quoted(value)}", limit=1)
        return dict(zip(names, rows[0])) if rows else None

    def layer(self, name: str, title: str | None = None, styled: bool = True) -> QgsVectorLayer:
        options = QgsVectorLayer.LayerOptions()
        options.loadDefaultStyle = styled
        return QgsVectorLayer(f"{self.path}|layername={name}", title or name, "ogr", options)

    def has_own_style(self, name: str) -> bool:
        """Says whether a layer opens with our style, and not with one that the user has made its default."""
        defaults = self.sql("SELECT styleName FROM layer_styles WHERE f_table_name = ? AND useAsDefault", name)
        return defaults == [["crackgis"]]

    def beside(self, name: str | None) -> Path | None:
        return path if name and (path := (self.path.parent / name).resolve()).exists() else None
