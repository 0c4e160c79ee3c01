"""Drone photos of a concrete bridge in; a GeoPackage of measured cracks out."""

import importlib
from typing import TYPE_CHECKING, Any

from crackgis.errors import InputError

if TYPE_CHECKING:
    from crackgis.api import measure, segment
    from crackgis.engine.check import check
    from crackgis.engine.handover import export, report
    from crackgis.engine.mapping import map_survey
    from crackgis.engine.regrading import regrade
    from crackgis.engine.tracking import track
    from crackgis.inputs.tags import read_photo

__version__ = "0.4.0"
__all__ = [
    "InputError",
    "check",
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
    "check": "engine.check",
    "export": "engine.handover",
    "map_survey": "engine.mapping",
    "measure": "api",
    "read_photo": "inputs.tags",
    "regrade": "engine.regrading",
    "report": "engine.handover",
    "segment": "api",
    "track": "engine.tracking",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'crackgis' has no attribute '{name}'")
    return getattr(importlib.import_module(f"crackgis.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
