"""Turns drone photos of a concrete bridge into a GeoPackage of measured cracks."""

import importlib
from typing import TYPE_CHECKING, Any

from crackgis.errors import InputError

if TYPE_CHECKING:
    from crackgis.inputs.tags import read_photo
    from crackgis.pipeline.archive.summary import Archive
    from crackgis.pipeline.check import check
    from crackgis.pipeline.describing import describe
    from crackgis.pipeline.exporting import export, report
    from crackgis.pipeline.mapping import map_survey
    from crackgis.pipeline.one_image import measure, segment
    from crackgis.pipeline.planning import Plan
    from crackgis.pipeline.regrading import regrade
    from crackgis.pipeline.tracking import track
    from crackgis.records.photo import Photo
    from crackgis.reporting.flight_check import Check
    from crackgis.reporting.growth_summary import Growth
    from crackgis.reporting.portfolio.summary import Portfolio
    from crackgis.reporting.summary import Summary

__version__ = "0.6.0"
__all__ = [
    "Archive",
    "Check",
    "Growth",
    "InputError",
    "Photo",
    "Plan",
    "Portfolio",
    "Summary",
    "check",
    "describe",
    "export",
    "map_survey",
    "measure",
    "read_photo",
    "regrade",
    "report",
    "segment",
    "track",
]

# Imported on first use, so that `crackgis --help` does not wait for GDAL.
_MODULES = {
    "Archive": "pipeline.archive.summary",
    "Check": "reporting.flight_check",
    "Growth": "reporting.growth_summary",
    "Photo": "records.photo",
    "Plan": "pipeline.planning",
    "Portfolio": "reporting.portfolio.summary",
    "Summary": "reporting.summary",
    "check": "pipeline.check",
    "describe": "pipeline.describing",
    "export": "pipeline.exporting",
    "map_survey": "pipeline.mapping",
    "measure": "pipeline.one_image",
    "read_photo": "inputs.tags",
    "regrade": "pipeline.regrading",
    "report": "pipeline.exporting",
    "segment": "pipeline.one_image",
    "track": "pipeline.tracking",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'crackgis' has no attribute '{name}'")
    return getattr(importlib.import_module(f"crackgis.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
