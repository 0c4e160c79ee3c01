"""The plan of an archive, as a TOML file that the user can edit and run."""

import os
import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from crackgis.errors import InputError
from crackgis.files import publishing
from crackgis.inputs.survey import PHOTO, RAW, walk
from crackgis.pipeline.options import parse_options

PLAN_NAME = "plan.toml"
_FILES = ("bridge", "poses", "surface", "control", "scale_bars")
_NUMBERS = ("distance", "gsd", "focal_35mm", "ortho_gsd")
_OPTIONS = (*_FILES, *_NUMBERS, "face", "structure", "standard", "date", "crs", "input_crs", "no_ortho")
_HEADER = f"""\
# Edit this plan, then run it:  crackgis map {PLAN_NAME} -o FOLDER
# Surveys with one `group` are visits to one structure, and share crack IDs. `inputs` are files or folders,
# or the GeoPackage of a finished survey.
# A survey may also set: {", ".join(_OPTIONS)}.
"""


@dataclass(frozen=True)
class Planned:
    """One survey of a plan."""

    name: str  # its GeoPackage's, without the extension
    structure: str
    inputs: list[Path]
    options: dict[str, Any]

    @property
    def finished(self) -> bool:
        """Whether its input is a survey's GeoPackage, which is listed as it is and never written."""
        return len(self.inputs) == 1 and self.inputs[0].suffix.lower() == ".gpkg"


def write_plan(path: Path, surveys: Sequence[Planned], given: dict[str, Any], overwrite: bool) -> None:
    """Writes a plan. `given` has the command's options, which go into each survey so that the plan is whole."""
    text = _HEADER
    for survey in surveys:
        own = set(survey.inputs)
        whole = {folder for folder in {each.parent for each in own} if len(own) > 1 and _holds_only(folder, own)}
        inputs = sorted({str(each.parent if each.parent in whole else each) for each in survey.inputs})
        asked = {} if survey.finished else given | survey.options
        options = {name: value for name, value in asked.items() if name in _OPTIONS and value}
        plain = {name: value if isinstance(value, int | float) else str(value) for name, value in options.items()}
        entry = {"name": survey.name, "group": survey.structure, "inputs": inputs, **plain}
        text += "\n[[survey]]\n" + tomli_w.dumps(entry)
    content = text.encode(errors="surrogateescape")
    if path.exists() and path.read_bytes() != content and not overwrite:
        raise InputError(f"{path} holds another plan, which you may have edited. Move it away, or add --overwrite.")
    with publishing(path) as draft:
        draft.write_bytes(content)


def _holds_only(folder: Path, own: set[Path]) -> bool:
    """Says whether a folder holds no photo but these."""
    return all(file in own for file in walk(folder) if file.suffix.lower() in PHOTO | RAW)


def read_plan(path: Path) -> list[Planned]:
    """Reads a plan, and names its first mistake."""
    try:
        entries = tomllib.loads(path.read_text("utf-8-sig", "surrogateescape")).get("survey")
        if not isinstance(entries, list) or not entries:
            raise ValueError("it has no [[survey]]")
        surveys = [_survey(entry, n, path.parent) for n, entry in enumerate(entries, 1)]
    except (ValueError, InputError) as error:
        raise InputError(f"{path}: {str(error).rstrip('.')}. See docs/archives.md for the format.") from None
    name, times = Counter(["index", *(survey.name.casefold() for survey in surveys)]).most_common(1)[0]
    if times > 1:
        raise InputError(f"{path}: the name '{name}' is taken. Give each survey its own.")
    return surveys


def _survey(entry: Any, number: int, folder: Path) -> Planned:
    """Checks one table of a plan, and makes its paths whole."""
    if not isinstance(entry, dict):
        raise ValueError(f"survey {number} is not a table")
    options = {key.lower().replace("-", "_"): value for key, value in entry.items()}
    name, inputs = options.pop("name", None), options.pop("inputs", None)
    structure, inputs = str(options.pop("group", name)), [inputs] if isinstance(inputs, str) else inputs
    if not isinstance(name, str) or not re.fullmatch(r'[^\\/:*?"<>|\x00-\x1f.][^\\/:*?"<>|\x00-\x1f]{0,99}', name):
        raise ValueError(f"survey {number} needs a name that can be a file's")
    if not isinstance(inputs, list) or not inputs or not all(isinstance(each, str) for each in inputs):
        raise ValueError(f"'{name}' needs inputs, a list of paths in quotes")
    if unknown := options.keys() - set(_OPTIONS):
        raise ValueError(f"'{name}' has the unknown key '{unknown.pop()}'")
    for key, value in options.items():
        kind = int | float if key in _NUMBERS else bool if key == "no_ortho" else None
        if kind and not isinstance(value, kind):
            raise ValueError(f"{key} of '{name}' must be {'true or false' if kind is bool else 'a number'}")
        is_file = key in _FILES or (key == "standard" and str(value).lower().endswith(".toml"))
        options[key] = value if kind else str(folder / str(value) if is_file else value)
    parse_options(options)
    return Planned(name, structure, [Path(os.path.abspath(folder / each)) for each in inputs], options)
