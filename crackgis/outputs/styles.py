"""The QGIS styles embedded in the GeoPackage, so that it opens styled without a plugin."""

from datetime import UTC, datetime
from xml.etree.ElementTree import Element, SubElement, tostring

from crackgis.assessment.severity import GRADES, MODERATE_FROM_MM, WIDE_ABOVE_MM
from crackgis.outputs.schema import REVIEWS, Row

# They differ in lightness as well as hue, and all stand out on grey concrete.
_SEVERITY_COLOURS = {1: "255,221,51,255", 2: "255,133,27,255", 3: "215,25,28,255"}
_SEVERITY_WIDTHS = {
    1: f"under {MODERATE_FROM_MM:.2f} mm",
    2: f"{MODERATE_FROM_MM:.2f} to {WIDE_ABOVE_MM:.2f} mm",
    3: f"over {WIDE_ABOVE_MM:.2f} mm",
}
_CLEAR = "0,0,0,0"
# Only numbers and the picture go into the tip: it is HTML, and text fields are the user's.
_MAP_TIP = (
    '[% format_number("length_m", 2) %] m long, up to [% format_number("width_max_mm", 2) %] '
    '&plusmn; [% format_number("width_sigma_mm", 2) %] mm wide'
    "[% if(\"width_resolved\", '', ' (too fine for the pixels)') %]<br>"
    '<img src="data:image/jpeg;base64,[% to_base64("chip") %]">'
)

Symbol = tuple[str, dict[str, str]]  # a QGIS symbol layer's class and its properties
Rule = tuple[str, str, Symbol]  # label, filter, symbol


def style_rows() -> list[Row]:
    now = datetime.now(UTC).replace(microsecond=0)
    return [
        {
            "f_table_catalog": "",
            "f_table_schema": "",
            "f_table_name": layer,
            "f_geometry_column": "geom",
            "styleName": "crackgis",
            "styleQML": tostring(style, "unicode"),
            "styleSLD": "",
            "useAsDefault": True,
            "description": "",
            "owner": "",
            "update_time": now,
        }
        for layer, style in _styles().items()
    ]


def _styles() -> dict[str, Element]:
    counted = "coalesce(\"review\", '') <> 'rejected'"
    cracks = _style(
        [
            *(
                (f"{GRADES[n]}: {_SEVERITY_WIDTHS[n]}", f'"severity" = {n} AND {counted}', _line(colour, 0.3 + 0.2 * n))
                for n, colour in reversed(_SEVERITY_COLOURS.items())
            ),
            ("Rejected", f"NOT ({counted})", _line("90,90,90,200", 0.3, "dash")),
            ("Not graded", "ELSE", _line("0,150,255,255", 0.5)),
        ]
    )
    SubElement(cracks, "mapTip").text = _MAP_TIP
    SubElement(cracks, "previewExpression").text = '"crack_id"'
    review = SubElement(SubElement(cracks, "fieldConfiguration"), "field", name="review")
    config = SubElement(SubElement(SubElement(review, "editWidget", type="ValueMap"), "config"), "Option", type="Map")
    choices = SubElement(config, "Option", type="List", name="map")
    for choice in REVIEWS:
        _options(choices, {choice: choice})

    widths = _style([("Width, each 2 cm", "", _marker("255,255,255,255", 1.0))])
    widths.attrib |= {"hasScaleBasedVisibilityFlag": "1", "minScale": "4", "maxScale": "0"}
    used = "\"status\" = 'used'"
    return {
        "cracks": cracks,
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


def _line(colour: str, width_mm: float, pattern: str = "solid") -> Symbol:
    shape = {"line_style": pattern, "capstyle": "round", "joinstyle": "round"}
    return "SimpleLine", {"line_color": colour, "line_width": f"{width_mm:.2f}", **shape}


def _marker(colour: str, size_mm: float) -> Symbol:
    return "SimpleMarker", {"name": "circle", "color": colour, "outline_color": "30,30,30,255", "size": str(size_mm)}


def _fill(colour: str, pattern: str, outline: str) -> Symbol:
    return "SimpleFill", {"color": colour, "style": pattern, "outline_color": outline, "outline_width": "0.2"}


def _style(rules: list[Rule]) -> Element:
    style = Element("qgis", version="3.22.0", styleCategories="Symbology|Forms|MapTips|Rendering|LayerConfiguration")
    renderer = SubElement(style, "renderer-v2", type="RuleRenderer")
    listed, symbols = SubElement(renderer, "rules", key="root"), SubElement(renderer, "symbols")
    for number, (label, condition, (kind, properties)) in enumerate(rules):
        SubElement(listed, "rule", key=f"rule{number}", symbol=str(number), label=label, filter=condition)
        symbol = SubElement(symbols, "symbol", name=str(number), type=kind.removeprefix("Simple").lower(), alpha="1")
        _options(SubElement(symbol, "layer", {"class": kind, "enabled": "1"}), properties)
    return style


def _options(parent: Element, values: dict[str, str]) -> None:
    options = SubElement(parent, "Option", type="Map")
    for name, value in values.items():
        SubElement(options, "Option", type="QString", name=name, value=value)
