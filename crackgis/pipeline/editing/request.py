"""One request of the plugin's, whose values are checked as they are read."""

import json
import math
from collections.abc import Collection
from datetime import date
from typing import Any

import numpy as np

from crackgis.errors import InputError
from crackgis.geometry.arrays import Array


class Request:
    def __init__(self, line: bytes | str) -> None:
        try:
            self._values: dict[str, Any] = dict(json.loads(line))
        except (ValueError, TypeError):
            raise InputError("A request is one JSON object on one line.") from None

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def text(self, name: str) -> str | None:
        """Returns a text without the spaces round it, or None if it is empty."""
        value = self._values.get(name)
        return None if value is None else str(value).strip() or None

    def needed(self, name: str) -> str:
        if (value := self.text(name)) is None:
            raise InputError(f"Give the {name.replace('_', ' ')}.")
        return value

    def choice(self, name: str, choices: Collection[Any], optional: bool = False) -> Any:
        """Returns the one of the choices that was given."""
        value = self._values.get(name)
        if optional and value in (None, ""):
            return None
        for each in choices:
            if each == value:
                return each
        raise InputError(
            f"The {name.replace('_', ' ')} cannot be '{value}'. Use one of: {', '.join(map(str, choices))}."
        )

    def number(self, name: str, least: float = -math.inf, most: float = math.inf) -> float | None:
        if (value := self._values.get(name)) is None:
            return None
        if type(value) not in (int, float) or not math.isfinite(value) or not least <= value <= most:
            raise InputError(f"{name} cannot be '{value}'. Give a number from {least:g} to {most:g}.")
        return float(value)

    def points(self, fewest: int) -> Array:
        """Returns the (N, 2) points that were clicked. A double click counts once."""
        try:
            points = np.array(self._values.get("points"), float).reshape(-1, 2)
        except (ValueError, TypeError):
            points = np.empty((0, 2))
        points = points[np.diff(points, axis=0, prepend=np.inf).any(axis=1)]
        if len(points) < fewest or not np.isfinite(points).all():
            raise InputError(f"Click {fewest} or more different points." if fewest > 1 else "Click a point.")
        return points

    def signature(self) -> tuple[str | None, str]:
        """Returns who is reviewing, and today's date."""
        return self.text("reviewer"), date.today().isoformat()
