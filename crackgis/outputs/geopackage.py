"""Writing the GeoPackage, and reading back what a rerun needs."""

import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

import fiona
import pyproj
import shapely

from crackgis.arrays import Array
from crackgis.errors import InputError
from crackgis.geometry.frames import LocalFrame
from crackgis.outputs.schema import FORMAT_VERSION, LAYERS, Row
from crackgis.outputs.styles import style_rows


def write_geopackage(
    path: Path, layers: Mapping[str, list[Row]], frame: LocalFrame, crs: pyproj.CRS, user_fields: Mapping[str, str]
) -> None:
    """Writes rows in the world frame. `user_fields` are columns that a reviewer added to `cracks`.

    In an existing file only these layers are replaced: the user's own layers, styles and projects stay.
    """
    replacing = path.exists()
    if not replacing or "layer_styles" not in fiona.listlayers(path):
        layers = {**layers, "layer_styles": style_rows()}
    for name, rows in layers.items():
        geometry_type, fields = LAYERS[name]
        fields = {**fields, **user_fields} if name == "cracks" else fields
        schema = {"geometry": geometry_type, "properties": fields}
        wkt = None if geometry_type == "None" else crs.to_wkt()
        geometries = _moved(rows, partial(frame.to_map, crs=crs))
        # Version 1.4 makes the GDAL of QGIS 3.22 warn. The draft is synced once, when it is published.
        with (
            fiona.Env(OGR_SQLITE_SYNCHRONOUS="OFF"),
            fiona.open(path, "w", "GPKG", schema, layer=name, crs_wkt=wkt, VERSION="1.3") as layer,
        ):
            layer.writerecords(
                {
                    "geometry": None if geometry is None or geometry.is_empty else geometry.__geo_interface__,
                    "properties": {field: row.get(field) for field in fields},
                }
                for row, geometry in zip(rows, geometries, strict=True)
            )
    if replacing:
        with closing(sqlite3.connect(path)) as database:
            database.execute("VACUUM")


def read_layer(path: Path, name: str, frame: LocalFrame) -> tuple[list[Row], dict[str, str]]:
    """A layer's rows in the world frame, and its fields."""
    with fiona.open(path, layer=name) as layer:
        crs, fields = pyproj.CRS.from_wkt(layer.crs_wkt), dict(layer.schema["properties"])
        rows = [{**f.properties, "geometry": f.geometry and shapely.geometry.shape(f.geometry)} for f in layer]
    for row, geometry in zip(rows, _moved(rows, partial(frame.from_map, crs=crs)), strict=True):
        row["geometry"] = geometry
    return rows, fields


def query(path: Path, sql: str) -> list[sqlite3.Row]:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        database.row_factory = sqlite3.Row
        return database.execute(sql).fetchall()


def stored_survey(path: Path) -> sqlite3.Row | None:
    """The `survey` row, or None if this is not a crackgis GeoPackage."""
    try:
        (row,) = query(path, "SELECT *, format_version, fingerprint FROM survey")
    except (sqlite3.DatabaseError, ValueError):
        return None
    if row["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer crackgis. Upgrade crackgis, or choose another name.")
    return row


def refuse_if_open(path: Path) -> None:
    """Replacing a GeoPackage that QGIS is editing corrupts it, while QGIS reports that it saved."""
    for suffix in ("-wal", "-shm", "-journal"):
        if (side_file := Path(f"{path}{suffix}")).exists():
            raise InputError(
                f"{path} is being edited in another program ({side_file.name} exists). "
                "Save and close it there, or choose another name."
            )


def _moved(rows: list[Row], move: Callable[[Array], Array]) -> Array:
    return shapely.transform(shapely.force_3d([row.get("geometry") for row in rows]), move, include_z=True)
