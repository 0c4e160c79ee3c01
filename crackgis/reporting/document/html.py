"""Writes a document as one HTML file that needs no network and runs no script."""

import base64
from pathlib import Path

import jinja2

from crackgis.reporting.document.blocks import TEXT_WIDTH_MM, Document, hexadecimal, spans_of

GENERATOR = b'<meta name="generator" content="crackgis">'


def write_html(path: Path, document: Document) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        spans=spans_of,
        hexadecimal=hexadecimal,
        kind=lambda block: type(block).__name__,
        base64=lambda content: base64.b64encode(content).decode(),
    )
    page = environment.get_template("page.html").render(document=document, text_width_mm=TEXT_WIDTH_MM)
    path.write_text(page, "utf-8")
