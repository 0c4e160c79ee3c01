"""The crackgis plugin. It imports only QGIS and the standard library; the engine runs in a process of its own."""

from typing import Any


def classFactory(iface: Any) -> Any:
    from .plugin import Plugin

    return Plugin(iface)
