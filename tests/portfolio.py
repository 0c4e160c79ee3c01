"""Finished surveys of four bridges, of which every figure is known."""

from dataclasses import replace

import crackgis
from crackgis.geometry.frames import WGS84, LocalFrame
from crackgis.pipeline.loading import load
from crackgis.records.particulars import Particulars
from crackgis.store.geopackage import Content, drafted
from crackgis.store.surveys import write_inspection
from tests.drawn_survey import bridge_file, crack, survey
from tests.helpers import sql

HOSTILE = "=Mill <b>Brücke</b> 桥"
FAIR = crack([(3, 1), (4, 1)])
SMALL = {"sizes_m": ((5, 3),), "searched": ((0, 5, 0.2),)}


def finished(path, cracks, year=2026, north_km=0.0, name=None, number=None, **drawing):
    """Writes a survey of a deck that is some way north of the drawn one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    survey(path, cracks, year, **(SMALL | drawing))
    crackgis.regrade(path, bridge=bridge_file(path.with_suffix(".json"), Deck=(0, 0, 5, 3, {"element_number": "12"})))
    moved = replace(
        load(path),
        frame=LocalFrame.around((11.6, 48.1 + north_km / 111.2), WGS84),
        particulars=Particulars(structure_name=name, structure_number=number),
    )
    for each in (path, path.with_suffix(".json")):
        each.unlink()
    with drafted(path, path, Content.SURVEY) as package:
        write_inspection(package, moved)
    return path


def four_bridges(folder):
    """Mill and Ford are both poor, but only Mill's crack is growing. Weir is fair, and Quay could not be searched."""
    for year, end_m in ((2026, 2), (2027, 2.5)):
        finished(folder / f"mill/{year}.gpkg", [crack([(1, 1), (1, end_m)], width_mm=2), FAIR], year, 0, HOSTILE, "B-7")
    finished(folder / "ford/2026.gpkg", [crack([(0.5, 2), (4.5, 2)], width_mm=3)], 2026, 8, "Ford")
    finished(folder / "weir.gpkg", [FAIR], 2026, 3, "Weir")
    quay = finished(folder / "quay.gpkg", [], 2026, 12, "Quay")
    sql(quay, "UPDATE coverage SET n_views = 0")
    return folder
