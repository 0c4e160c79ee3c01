"""Drone photos of a concrete bridge in; a GeoPackage of measured cracks out."""

import importlib
from typing import TYPE_CHECKING, Any

from crackgis.errors import InputError

if TYPE_CHECKING:
    from crackgis.api import measure, segment
    from crackgis.engine.check import check
    from crackgis.engine.mapping import map_survey
    from crackgis.inputs.tags import read_photo

__version__ = "0.1.0"
__all__ = ["InputError", "check", "map_survey", "measure", "read_photo", "segment"]

# Imported on first use, so that `crackgis --help` does not wait for GDAL.
_MODULES = {
    "check": "engine.check",
    "map_survey": "engine.mapping",
    "read_photo": "inputs.tags",
    "measure": "api",
    "segment": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'crackgis' has no attribute '{name}'")
    return getattr(importlib.import_module(f"crackgis.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
