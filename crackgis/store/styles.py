"""The QGIS styles embedded in the GeoPackage, so that it opens styled without a plugin."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from xml.etree.ElementTree import Element, SubElement, tostring

from crackgis.records.change import ChangeKind
from crackgis.records.defect import DefectKind
from crackgis.records.portfolio import NoGrade, StructureCondition
from crackgis.records.review import ReviewState
from crackgis.records.standard import Standard
from crackgis.store.geopackage import GeoPackage
from crackgis.store.schema import LAYER_STYLES, PORTFOLIO, STYLE_NAME, VIEW
from crackgis.store.tables import GEOMETRY, create_table, table_names

# They differ in lightness as well as hue, and all stand out on grey concrete.
_SEVERITY_COLOURS = ((255, 221, 51), (255, 133, 27), (215, 25, 28), (122, 1, 119))
CHANGE_COLOURS = {
    ChangeKind.GROWN: (215, 25, 28),
    ChangeKind.NEW: (197, 27, 200),
    ChangeKind.NOT_FOUND: (26, 150, 65),
    ChangeKind.FIRST_SEEN: (255, 190, 40),
    ChangeKind.NOT_OBSERVED: (110, 110, 110),
    ChangeKind.STABLE: (43, 131, 186),
}
UNGRADED_COLOUR = (0, 150, 255)
DEFECT_COLOUR = (0, 170, 120)
_NO_GRADE_COLOURS: dict[str, tuple[int, int, int]] = {
    NoGrade.NOT_GRADED: UNGRADED_COLOUR,
    NoGrade.NOTHING_FOUND: (255, 255, 255),
    NoGrade.NOT_ASSESSED: (130, 130, 130),
}
_SEVERITY = 'coalesce("severity_override", "severity")'
_CLEAR = "0,0,0,0"
_MARKS = ("review", "note", "gauged_width_mm", "severity_override")
# Only numbers and the picture go into the tip: it is HTML, and text fields are the user's.
_MAP_TIP = (
    '[% format_number("length_m", 2) %] m long'
    "[% if(\"width_max_mm\" IS NULL, ', of unknown width', concat(', up to ', format_number(\"width_max_mm\", 2), "
    "' ± ', format_number(\"width_sigma_mm\", 2), ' mm wide', "
    "if(\"width_resolved\", '', ' (too fine for the pixels)'))) %]<br>"
    '<img src="data:image/jpeg;base64,[% to_base64("chip") %]">'
)

Symbol = tuple[str, dict[str, str]]  # a QGIS symbol layer's class and its properties
Rule = tuple[str, str, Symbol]  # label, filter, symbol
Styles = dict[str, Element]  # by layer


def severity_levels(standard: Standard) -> dict[int, int]:
    """Places each severity on a scale of 1 to 4, which sets its colour and by which two standards are compared."""
    severities = sorted({severity for table in standard.tables.values() for severity in table.labels})
    steps = len(_SEVERITY_COLOURS) - 1 if len(severities) > 3 else 2
    return {n: 1 + round(i * steps / max(len(severities) - 1, 1)) for i, n in enumerate(severities)}


def severity_colours(standard: Standard) -> dict[int, tuple[int, int, int]]:
    return {severity: _SEVERITY_COLOURS[level - 1] for severity, level in severity_levels(standard).items()}


def condition_colour(structure: StructureCondition) -> tuple[int, int, int]:
    return _SEVERITY_COLOURS[structure.level - 1] if structure.level else _NO_GRADE_COLOURS[structure.condition]


def portfolio_styles(structures: Sequence[StructureCondition]) -> Styles:
    """Returns a marker for each condition that the ranked structures have, the larger the worse."""
    kinds = {
        each.condition: _marker(_rgba(condition_colour(each)), 3.0 + 0.6 * (each.level or 0)) for each in structures
    }
    literals = {name: name.replace("\\", "\\\\").replace("'", "''") for name in kinds}
    style = _style([(name, f"\"condition\" = '{literals[name]}'", marker) for name, marker in kinds.items()])
    SubElement(style, "previewExpression").text = '"name"'
    return {PORTFOLIO.name: style}


def index_styles(standard: Standard) -> Styles:
    """Returns the index's styles. Surveys are drawn with a marker too, since a bridge may be under a pixel."""
    colours = severity_colours(standard)
    kinds = [
        (text, f'"worst_severity" = {n}', _rgba(colours[n])) for n, text in reversed(standard.table.labels.items())
    ]
    kinds += [
        ("Failed", "\"status\" = 'failed'", "0,0,0,255"),
        ("Nothing searched", '"searched_m2" = 0', "130,130,130,255"),
        ("No graded crack", "ELSE", "255,255,255,255"),
    ]
    surveys = _style([(label, rule, _fill(_CLEAR, "no", colour)) for label, rule, colour in kinds])
    for symbol, (_, _, colour) in zip(surveys.findall(".//symbol"), kinds, strict=True):
        marker = SubElement(SubElement(symbol, "layer", {"class": "CentroidFill"}), "symbol", type="marker")
        marker.set("name", f"@{symbol.get('name')}@1")
        _options(SubElement(marker, "layer", {"class": "SimpleMarker"}), _marker(colour, 3.0)[1])
    return {"cracks": _style(_crack_rules(standard)), "surveys": surveys}


def write_styles(package: GeoPackage, styles: Styles) -> None:
    """Replaces our styles, since the legend follows the standard. One that the user made the default stays so."""
    database = package.database
    if LAYER_STYLES.name not in table_names(database):
        create_table(database, LAYER_STYLES, None, {})
    ours = [(STYLE_NAME, layer) for layer in styles]
    database.executemany("DELETE FROM layer_styles WHERE styleName = ? AND f_table_name = ?", ours)
    taken = {name for (name,) in database.execute("SELECT f_table_name FROM layer_styles WHERE useAsDefault")}
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.000Z")
    database.executemany(
        """INSERT INTO layer_styles (f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName,
            styleQML, styleSLD, useAsDefault, description, owner, update_time)
            VALUES ('', '', ?, ?, ?, ?, '', ?, '', '', ?)""",
        [
            (layer, GEOMETRY, STYLE_NAME, tostring(style, "unicode"), layer not in taken, now)
            for layer, style in styles.items()
            if layer in package.own_layers or layer == VIEW
        ],
    )


def growth_styles() -> Styles:
    rules = [
        (
            change.replace("_", " ").capitalize(),
            f"\"change\" = '{change}'",
            _line(_rgba(colour), 0.5, "dash" if change.startswith("not") else "solid"),
        )
        for change, colour in CHANGE_COLOURS.items()
    ]
    return {"changes": _style(rules), "new_stretches": _style([("New stretch", "", _line("0,255,255,255", 1.2))])}


def _rgba(colour: tuple[int, int, int]) -> str:
    return ",".join(map(str, (*colour, 255)))


def _crack_rules(standard: Standard) -> list[Rule]:
    counted, colours = "coalesce(\"review\", '') <> 'rejected'", severity_colours(standard)
    return [
        *(
            (
                label,
                f"{_SEVERITY} = {n} AND {counted}",
                _line(_rgba(colours[n]), 0.5 + 0.2 * sorted(colours).index(n)),
            )
            for n, label in reversed(standard.table.labels.items())
        ),
        ("Rejected", f"NOT ({counted})", _line("90,90,90,200", 0.3, "dash")),
        ("Not graded", "ELSE", _line(_rgba(UNGRADED_COLOUR), 0.5)),
    ]


def survey_styles(standard: Standard) -> Styles:
    # By these keys the plugin knows which rule draws which severity.
    keys = [*map(str, reversed(standard.table.labels)), "rejected", "ungraded"]
    cracks = _style(rules := _crack_rules(standard), keys)
    # QGIS signs and dates an edit that leaves a mark, and says that a new feature was drawn.
    marked = " OR ".join(f"coalesce(\"{name}\", 'unreviewed') <> 'unreviewed'" for name in _MARKS)
    defaults = SubElement(cracks, "defaults")
    for name, value in (
        ("reviewer", "coalesce(nullif(@user_full_name, ''), @user_account_name)"),
        ("review_date", "to_date(now())"),
    ):
        SubElement(defaults, "default", field=name, expression=f"if({marked}, {value}, NULL)", applyOnUpdate="1")
    for name, value in (("origin", "'manual'"), ("review", "'confirmed'")):
        SubElement(defaults, "default", field=name, expression=value, applyOnUpdate="0")
    SubElement(cracks, "mapTip").text = _MAP_TIP
    SubElement(cracks, "previewExpression").text = '"crack_id"'
    _add_form(cracks, "review", ReviewState)
    defects = _style([("Defect", "", _fill(_rgba(DEFECT_COLOUR), "diagonal_x", _rgba(DEFECT_COLOUR)))])
    _add_form(defects, "kind", DefectKind)

    widths = _style([("Width, each 2 cm", "", _marker("255,255,255,255", 1.0))])
    widths.attrib |= {"hasScaleBasedVisibilityFlag": "1", "minScale": "4", "maxScale": "0"}
    used = "\"status\" = 'used'"
    return growth_styles() | {
        "cracks": cracks,
        VIEW: cracks,
        "elevations": _style(
            [(label, rule.replace(_SEVERITY, '"severity"'), line) for label, rule, line in rules], keys
        ),
        "off_structure": _style([("Off the structure", "", _line("90,90,90,200", 0.3, "dot"))]),
        "defects": defects,
        "set_aside": _style([("Set aside", "", _line("90,90,90,120", 0.2, "dot"))]),
        "bridge_axis": _style([("Axis", "", _line("0,0,0,255", 0.3, "dash dot"))]),
        "bridge_elements": _style([("Element", "", _fill(_CLEAR, "no", "0,110,60,255"))]),
        "widths": widths,
        "photos": _style([("Used", used, _marker("30,110,200,255", 1.8)), ("Skipped", "ELSE", _marker(_CLEAR, 1.8))]),
        "faces": _style([("Surface", "", _fill(_CLEAR, "no", "40,40,40,255"))]),
        "coverage": _style(
            [
                ("Searched", '"n_views" > 0', _fill("30,110,200,12", "solid", _CLEAR)),
                ("Seen but not searched", "ELSE", _fill("60,60,60,160", "b_diagonal", _CLEAR)),
            ]
        ),
    }


def _add_form(style: Element, name: str, choices: Iterable[StrEnum]) -> None:
    """Makes one field a list of choices, and hides the bookkeeping."""
    configuration = SubElement(style, "fieldConfiguration")
    widget = SubElement(SubElement(configuration, "field", name=name), "editWidget", type="ValueMap")
    listed = SubElement(
        SubElement(SubElement(widget, "config"), "Option", type="Map"), "Option", type="List", name="map"
    )
    for choice in choices:
        _options(listed, {choice.value: choice.value})
    SubElement(SubElement(configuration, "field", name="as_saved"), "editWidget", type="Hidden")


def _line(colour: str, width_mm: float, pattern: str = "solid") -> Symbol:
    shape = {"line_style": pattern, "capstyle": "round", "joinstyle": "round"}
    return "SimpleLine", {"line_color": colour, "line_width": f"{width_mm:.2f}", **shape}


def _marker(colour: str, size_mm: float) -> Symbol:
    return "SimpleMarker", {"name": "circle", "color": colour, "outline_color": "30,30,30,255", "size": str(size_mm)}


def _fill(colour: str, pattern: str, outline: str) -> Symbol:
    return "SimpleFill", {"color": colour, "style": pattern, "outline_color": outline, "outline_width": "0.2"}


def _style(rules: list[Rule], keys: Sequence[str] = ()) -> Element:
    style = Element(
        "qgis", version="3.22.0", styleCategories="Symbology|Fields|Forms|MapTips|Rendering|LayerConfiguration"
    )
    renderer = SubElement(style, "renderer-v2", type="RuleRenderer")
    listed, symbols = SubElement(renderer, "rules", key="root"), SubElement(renderer, "symbols")
    for number, (label, condition, (kind, properties)) in enumerate(rules):
        SubElement(
            listed,
            "rule",
            key=keys[number] if keys else f"rule{number}",
            symbol=str(number),
            label=label,
            filter=condition,
        )
        symbol = SubElement(symbols, "symbol", name=str(number), type=kind.removeprefix("Simple").lower(), alpha="1")
        _options(SubElement(symbol, "layer", {"class": kind, "enabled": "1"}), properties)
    return style


def _options(parent: Element, values: dict[str, str]) -> None:
    options = SubElement(parent, "Option", type="Map")
    for name, value in values.items():
        SubElement(options, "Option", type="QString", name=name, value=value)
