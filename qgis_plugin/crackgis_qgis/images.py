"""Opens a face's image where the survey has it, which is not always where the file's own georeferencing says."""

from __future__ import annotations

import json
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring  # nosec B405  # it writes XML, and parses none

from qgis.core import QgsCoordinateReferenceSystem, QgsRasterDataProvider, QgsRasterLayer

from .store import Store


def face_image(store: Store, face_id: str, title: str, in_plan: bool) -> QgsRasterLayer | None:
    """Returns the image on the map, or else in its face's own metres, or None if it is not beside the survey."""
    ((image, transform),) = store.sql("SELECT image, image_transform FROM faces WHERE face_id = ?", face_id)
    ((options, photo_folder),) = store.sql("SELECT options, photo_folder FROM survey")
    settings, given = QgsRasterLayer.LayerOptions(), json.loads(options or "{}")
    settings.skipCrsValidation = True
    path = store.beside(image)
    if path is None or not (raster := QgsRasterLayer(str(path), title, "gdal", settings)).isValid():
        return None
    is_users = photo_folder is None  # the orthomosaic that was mapped
    if is_users and (given.get("gsd") or not in_plan):
        raster = QgsRasterLayer(_placed(path, raster.dataProvider(), json.loads(transform)), title, "gdal", settings)
    if is_users and in_plan and given.get("input_crs"):
        raster.setCrs(QgsCoordinateReferenceSystem(given["input_crs"]))
    if in_plan and not raster.crs().isValid():
        raster.setCrs(store.layer("faces", styled=False).crs())
    return raster


def _placed(path: Path, source: QgsRasterDataProvider, transform: list[float]) -> str:
    """Returns a virtual raster of the file's first bands, with the face's transform."""
    a, b, c, d, e, f = transform
    raster = Element("VRTDataset", rasterXSize=str(source.xSize()), rasterYSize=str(source.ySize()))
    SubElement(raster, "GeoTransform").text = ",".join(map(repr, (c, a, b, f, d, e)))
    kind = "Byte" if source.dataTypeSize(1) == 1 else "Float32"
    for number, colour in enumerate(("Red", "Green", "Blue") if source.bandCount() >= 3 else ("Gray",), 1):
        band = SubElement(raster, "VRTRasterBand", dataType=kind, band=str(number))
        SubElement(band, "ColorInterp").text = colour
        pixels = SubElement(band, "SimpleSource")
        SubElement(pixels, "SourceFilename", relativeToVRT="0").text = str(path)
        SubElement(pixels, "SourceBand").text = str(number)
    return tostring(raster, "unicode")
