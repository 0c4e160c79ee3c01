"""Reads standards from TOML: those that are shipped, and a user's own."""

import math
import re
import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any

from crackgis.errors import InputError
from crackgis.records.crack import CrackType
from crackgis.records.standard import Rule, Standard, Table

DEFAULT = "aashto"
MATERIALS = ("reinforced", "prestressed")
SEVERITIES = range(100)
_SHIPPED = Path(__file__).with_name("standards")
_OTHER_NAMES = {"jtg": "jtg-h21", "jtg-t-h21": "jtg-h21", "eurocode": "eurocode2", "eurocode-2": "eurocode2"}
_MAX_BYTES = 10**6


def load_standard(given: str | Path | None) -> Standard:
    """Loads the user's file, or a shipped standard by its name, with `-prestressed` after it for that table."""
    words = re.sub(r"[\s_/]+", "-", str(given or DEFAULT).strip().lower())
    stem, _, material = re.sub(r"-(reinforced|prestressed)$", r":\1", words).partition(":")
    if re.fullmatch(r"[\w-]+", stem) and (path := _SHIPPED / f"{_OTHER_NAMES.get(stem, stem)}.toml").exists():
        return parse_standard(path.read_text("utf-8"), material or None, path)
    if not (path := Path(str(given))).is_file():
        names = ", ".join(sorted(each.stem for each in _SHIPPED.glob("*.toml")))
        raise InputError(
            f"--standard {given}: no such standard or file. Give a TOML file, or one of: {names}.", option="standard"
        )
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path}: too large to be a standard. Give its TOML file.")
    try:
        return parse_standard(path.read_text("utf-8-sig"), None, path)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it again with that encoding.") from None


def shipped_standards() -> list[Standard]:
    """Returns every standard that comes with crackgis, the default first."""
    names = sorted((path.stem for path in _SHIPPED.glob("*.toml")), key=lambda name: (name != DEFAULT, name))
    return [load_standard(name) for name in names]


def parse_standard(text: str, material: str | None, origin: Path) -> Standard:
    """Parses a standard. Without a `material` the first table is assumed; `origin` is named in any error."""
    try:
        document = _lowered(tomllib.loads(text))
        _only(document, ("name", "source", "verified", *MATERIALS), "the file")
        name = str(document.get("name", origin.stem))
        tables = {kind: _table(document[kind], kind, name) for kind in MATERIALS if kind in document}
        if not tables:
            raise ValueError("it has no [reinforced] or [prestressed] table")
    except ValueError as error:
        raise InputError(f"{origin}: {error}. See docs/standards.md for the format.") from None
    source = str(document["source"]) if "source" in document else None
    return Standard(text, name, source, document.get("verified") is True, tables, material or next(iter(tables)))


def _lowered(value: Any) -> Any:
    if isinstance(value, dict):
        return {key.strip().lower(): _lowered(each) for key, each in value.items()}
    return list(map(_lowered, value)) if isinstance(value, list) else value


def _only(entries: Any, known: tuple[str, ...], where: str) -> None:
    """Refuses an unknown key, since a misspelt condition would hold for every crack."""
    if not isinstance(entries, dict):
        raise ValueError(f"{where} must be a table of keys and values")
    if unknown := [key for key in entries if key not in known]:
        raise ValueError(f"{where} has the key '{unknown[0]}', which is none of {', '.join(known)}")


def _table(entries: Any, kind: str, standard: str) -> Table:
    _only(entries, ("name", "grades", "sealed_up_to"), f"[{kind}]")
    listed = entries.get("grades")
    rules = [
        _rule(each, f"grade {i} of [{kind}]") for i, each in enumerate(listed if isinstance(listed, list) else [], 1)
    ]
    rules.sort(key=lambda rule: (-rule.severity, rule == Rule(rule.severity, rule.label)))
    if not rules or rules[-1] != Rule(rules[-1].severity, rules[-1].label):
        raise ValueError(f"the lowest of the grades in [{kind}] must have no condition, so that every crack has one")
    if bare := [rule for rule in rules[:-1] if rule == Rule(rule.severity, rule.label)]:
        raise ValueError(f"'{bare[0].label}' in [{kind}] has no condition, so every crack would get it")
    if not any(rule.width_from_mm or rule.width_above_mm for rule in rules):
        raise ValueError(f"no grade in [{kind}] has a width")
    if not isinstance(sealed_up_to := entries.get("sealed_up_to"), int | None):
        raise ValueError(f"sealed_up_to in [{kind}] must be a whole number")
    return Table(str(entries.get("name", f"{standard} {kind}")), tuple(rules), sealed_up_to)


def _rule(entries: Any, where: str) -> Rule:
    _only(entries, tuple(field.name for field in fields(Rule)), where)
    if type(entries.get("severity")) is not int or entries["severity"] not in SEVERITIES or not entries.get("label"):
        raise ValueError(f"{where} needs a label, and a severity that is a whole number from 0 to 99")
    for key, value in entries.items():
        if key in ("map_cracking", "override_only") and not isinstance(value, bool):
            raise ValueError(f"{key} in {where} must be true or false")
        if key.endswith(("_mm", "_m", "_m2", "_above")) and not (type(value) in (int, float) and 0 < value < math.inf):
            raise ValueError(f"{key} = {value!r} in {where} must be a number above zero, with a point and no quotes")
    if entries.get("type", CrackType.MAP) not in list(CrackType):
        raise ValueError(f"type in {where} must be one of {', '.join(CrackType)}")
    return Rule(**entries | {"label": str(entries["label"])})
