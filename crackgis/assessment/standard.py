"""Standards: tables of grades, read from TOML."""

import math
import re
import tomllib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from crackgis.errors import InputError

DEFAULT = "aashto"
MATERIALS = ("reinforced", "prestressed")
TYPES = ("longitudinal", "transverse", "diagonal", "vertical", "horizontal", "map")
_SHIPPED = Path(__file__).with_name("standards")
_OTHER_NAMES = {"jtg": "jtg-h21", "jtg-t-h21": "jtg-h21", "eurocode": "eurocode2", "eurocode-2": "eurocode2"}
_MAX_BYTES = 10**6


@dataclass(frozen=True)
class Facts:
    """What a rule may ask of a crack. Unknown is NaN, which meets no condition."""

    width_mm: float
    type: str | None = None
    spacing_m: float = math.nan
    area_m2: float = math.nan  # of a patch of map cracking
    section_share: float = math.nan  # its length over its element's section


@dataclass(frozen=True)
class Rule:
    """A grade, and conditions that must all hold."""

    severity: int
    label: str
    width_from_mm: float | None = None
    width_above_mm: float | None = None
    spacing_below_m: float | None = None
    area_above_m2: float | None = None
    section_share_above: float | None = None
    map_cracking: bool | None = None
    type: str | None = None
    override_only: bool = False

    def holds(self, crack: Facts, width_mm: float) -> bool:
        return (
            not self.override_only
            and (self.width_from_mm is None or width_mm >= self.width_from_mm)
            and (self.width_above_mm is None or width_mm > self.width_above_mm)
            and (self.spacing_below_m is None or crack.spacing_m < self.spacing_below_m)
            and (self.area_above_m2 is None or crack.area_m2 > self.area_above_m2)
            and (self.section_share_above is None or crack.section_share > self.section_share_above)
            and self.map_cracking in (None, crack.type == "map")
            and self.type in (None, crack.type)
        )

    def in_words(self) -> str:
        parts = [text.format(value) for name, text in _WORDS.items() if (value := getattr(self, name))]
        return ", ".join(parts) or "any other crack"


_WORDS = {
    "override_only": "set only by the reviewer",
    "map_cracking": "map cracking",
    "type": "{}",
    "width_from_mm": "{:.3g} mm or wider",
    "width_above_mm": "over {:.3g} mm",
    "spacing_below_m": "closer than {:.3g} m",
    "area_above_m2": "over {:.3g} m²",
    "section_share_above": "longer than {:.2g} of the section",
}


@dataclass(frozen=True)
class Table:
    name: str
    rules: tuple[Rule, ...]  # the worst first
    sealed_up_to: int | None  # a sealed crack up to this severity takes the lowest

    @property
    def labels(self) -> dict[int, str]:
        return {rule.severity: rule.label for rule in reversed(self.rules)}

    @property
    def first_threshold_mm(self) -> float:
        return min(filter(None, (w for rule in self.rules for w in (rule.width_from_mm, rule.width_above_mm))))

    def grade(self, crack: Facts, sigma_mm: float = 0.0, sealed: bool = False) -> tuple[int, bool]:
        """Its severity, and whether two sigmas either way would change that."""

        def at(width_mm: float) -> int:
            severity = next(rule.severity for rule in self.rules if rule.holds(crack, width_mm))
            return self.rules[-1].severity if sealed and severity <= (self.sealed_up_to or -math.inf) else severity

        return at(crack.width_mm), at(crack.width_mm - 2 * sigma_mm) != at(crack.width_mm + 2 * sigma_mm)


@dataclass(frozen=True)
class Standard:
    text: str  # the file, which a GeoPackage keeps so that it can be graded again anywhere
    name: str
    source: str | None
    verified: bool
    tables: dict[str, Table]
    material: str  # of whatever no element says otherwise of

    @property
    def table(self) -> Table:
        return self.tables[self.material]


def load_standard(given: str | Path | None) -> Standard:
    """A shipped one by name, with `-prestressed` after it for that table; or the user's file."""
    words = re.sub(r"[\s_/]+", "-", str(given or DEFAULT).strip().lower())
    stem, _, material = re.sub(r"-(reinforced|prestressed)$", r":\1", words).partition(":")
    if re.fullmatch(r"[\w-]+", stem) and (path := _SHIPPED / f"{_OTHER_NAMES.get(stem, stem)}.toml").exists():
        return parse_standard(path.read_text("utf-8"), material or None, path)
    if not (path := Path(str(given))).is_file():
        names = ", ".join(sorted(each.stem for each in _SHIPPED.glob("*.toml")))
        raise InputError(f"--standard {given}: no such standard or file. Give a TOML file, or one of: {names}.")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path}: too large to be a standard. Give its TOML file.")
    try:
        return parse_standard(path.read_text("utf-8-sig"), None, path)
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it again with that encoding.") from None


def parse_standard(text: str, material: str | None, origin: Path) -> Standard:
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
    """A misspelt condition would otherwise hold for every crack."""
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
    if type(entries.get("severity")) is not int or not 0 <= entries["severity"] < 100 or not entries.get("label"):
        raise ValueError(f"{where} needs a label, and a severity that is a whole number from 0 to 99")
    for key, value in entries.items():
        if key in ("map_cracking", "override_only") and not isinstance(value, bool):
            raise ValueError(f"{key} in {where} must be true or false")
        if key.endswith(("_mm", "_m", "_m2", "_above")) and not (type(value) in (int, float) and 0 < value < math.inf):
            raise ValueError(f"{key} = {value!r} in {where} must be a number above zero, with a point and no quotes")
    if entries.get("type", TYPES[0]) not in TYPES:
        raise ValueError(f"type in {where} must be one of {', '.join(TYPES)}")
    return Rule(**entries | {"label": str(entries["label"])})
