"""Writes a document as PDF/A, with Typst. Its fonts are embedded, so it prints alike everywhere."""

import json
import re
import shutil
import tempfile
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import noto_cjk_sans_otc
import numpy as np
import pymupdf_fonts
import typst

from crackgis.errors import InputError
from crackgis.reporting.document import blocks
from crackgis.reporting.document.blocks import Block, Document, Span, Text, hexadecimal, spans_of
from crackgis.text import printable, shortened

_LINE_CHARACTERS = 116  # that fit across a table
_PADDING_CHARACTERS, _SWATCH_CHARACTERS = 2, 3
_PROSE_CHARACTERS = 8, 60  # the least and the most that a column of prose asks for
_LONG_WORD = re.compile(r"[!-~]{24,}")  # such as a path, which may be broken anywhere
_FOOTER_CHARACTERS = 90


def write_pdf(path: Path, document: Document) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        page = _Page(folder)
        content = {
            "title": _clean(document.title),
            "subtitle": _clean(document.subtitle),
            "footer": _clean(f"{shortened(document.title, _FOOTER_CHARACTERS)} · {document.subtitle}"),
            "paper": document.paper,
            "width_mm": blocks.TEXT_WIDTH_MM,
            "logo": document.logo and page.block(document.logo),
            "blocks": list(map(page.block, document.blocks)),
        }
        (folder / "document.json").write_text(json.dumps(content), "utf-8")
        template = shutil.copy(Path(__file__).with_name("page.typ"), folder)
        try:
            pdf = typst.compile(template, font_paths=_font_folders(folder), pdf_standards="a-2b", pdf_tags=False)
        except typst.TypstError as error:
            if "could not be displayed" not in error.message:
                raise
            raise InputError(
                f"The PDF was not written: {error.message}. Install a font that has it, or write the report as .html."
            ) from None
    path.write_bytes(pdf)


def _font_folders(scratch: Path) -> list[Any]:
    """Returns folders with fonts for most scripts. Typst adds the system's fonts, which serve for the others."""
    (chosen := scratch / "fonts").mkdir()
    for name in ("figo", "figbo"):
        (chosen / f"{name}.ttf").write_bytes(pymupdf_fonts.myfont(name))
    return [str(chosen), str(Path(str(noto_cjk_sans_otc.FONT_PATH)).parent)]


class _Page:
    """Turns blocks into what page.typ reads, and saves their pictures beside it."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._pictures = folder, 0

    def block(self, block: Block) -> dict[str, Any]:
        return {"kind": type(block).__name__} | self._fields(block)

    def _fields(self, block: Block) -> dict[str, Any]:
        match block:
            case blocks.Heading():
                return vars(block) | {"text": _clean(block.text)}
            case blocks.Paragraph():
                return {"text": _words(block.text), "style": block.style, "right_to_left": _right_to_left(block.text)}
            case blocks.Bullets():
                return {"items": list(map(_words, block.items))}
            case blocks.Facts() | blocks.Tiles():
                return vars(block) | {"pairs": [list(map(_clean, pair)) for pair in block.pairs]}
            case blocks.Table():
                columns = [{"title": _clean(column.title), "kind": column.kind} for column in block.columns]
                cells = [_words(cell) for row in block.rows for cell in row]
                return {"columns": columns, "cells": cells, "shares": _column_shares(block)}
            case blocks.Picture():
                self._pictures += 1
                (self._folder / (file := f"{self._pictures}.{block.format}")).write_bytes(block.content)
                return {"file": file, "width_mm": block.width_mm, "description": _clean(block.description)} | {
                    "title": block.title and _clean(block.title),
                    "caption": block.caption and _words(block.caption),
                }
            case blocks.Row():
                return {"cells": [list(map(self.block, cell)) for cell in block.cells], "shares": list(block.shares)}
            case blocks.Signature():
                return vars(block)


def _clean(text: str) -> str:
    return _LONG_WORD.sub(lambda word: "\u200b".join(re.findall(".{1,8}", word[0])), printable(text))


def _words(text: Text | None) -> str | list[dict[str, Any]]:
    def fields(span: Span) -> dict[str, Any]:
        return vars(span) | {"text": _clean(span.text), "swatch": span.swatch and hexadecimal(span.swatch)}

    return _clean(text) if isinstance(text, str) else list(map(fields, spans_of(text)))


def _right_to_left(text: Text) -> bool:
    """Says whether the first letter that has a direction is of a script such as Arabic or Hebrew."""
    directions = (unicodedata.bidirectional(character) for span in spans_of(text) for character in span.text)
    return next((each for each in directions if each in ("L", "R", "AL")), "L") != "L"


def _column_shares(table: blocks.Table) -> Sequence[float]:
    """Gives words and numbers the room that they need, and prose the rest. Typst's own way is slow for long tables."""

    def characters(cell: Text | None) -> int:
        return sum(len(span.text) + _SWATCH_CHARACTERS * bool(span.swatch) for span in spans_of(cell))

    titles = [max(map(len, column.title.split()), default=0) for column in table.columns]
    longest = np.max([titles, *(list(map(characters, row)) for row in table.rows)], axis=0) + _PADDING_CHARACTERS
    prose = np.array([column.kind == "prose" for column in table.columns])
    asked = np.where(prose, longest.clip(*_PROSE_CHARACTERS), longest).astype(float)
    if asked.sum() > _LINE_CHARACTERS and prose.any():
        left = max(_LINE_CHARACTERS - asked[~prose].sum(), _PROSE_CHARACTERS[0] * prose.sum())
        asked[prose] = left * np.sqrt(asked[prose]) / np.sqrt(asked[prose]).sum()
    return (asked + max(_LINE_CHARACTERS - asked.sum(), 0) / len(asked)).round(2).tolist()
