"""Reads tables of names and numbers as people save them: any separator, decimal mark, encoding and column order."""

import csv
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import pyproj

from crackgis.geometry.frames import SITE_GRID

MAX_TABLE_BYTES = 50 * 10**6
LENGTHS_M = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254, "ft": 0.3048, "usft": 1200 / 3937}
ANGLES_DEG = {"deg": 1.0, "rad": math.degrees(1), "gon": 0.9}
_UNIT_SPELLINGS = {
    "m": "m|met(er|re)s?",
    "cm": "cm",
    "mm": "mm",
    "in": "in|inch(es)?",
    "ft": "ft|f(oo|ee)t",
    "usft": "us(survey)?(ft|f(oo|ee)t)|ftus",
    "deg": "°|deg(rees?)?",
    "rad": "rad(ians?)?",
    "gon": "gon|grads?",
    "px": "px|pix(els?)?",
}
PICTURE_SUFFIX = re.compile(r"(\.(jpe?g|tiff?|png|dng|hei[cf]))+$", re.IGNORECASE)
PHOTO_HEADING = "(photo|image|img|picture|camera|file)(name|id|file|label)?"
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # tried in this order, where no byte-order mark says
_SEPARATORS = "\t;|, "  # of those that read a table equally well, the first is taken
_SAMPLE_LINES = 200  # by which the separator is chosen
_LEAST_NUMBERS = 3  # in a row of any table that is read
_WITH_POINT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+|[1-9]\d{0,2}([,' ]\d{3})+(\.\d*)?)([eE][-+]?\d+)?")
_WITH_COMMA = re.compile(r"[-+]?(\d+,?\d*|,\d+|[1-9]\d{0,2}([.' ]\d{3})+(,\d*)?)([eE][-+]?\d+)?")
_PLAIN_MARKS = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
# A spreadsheet's error is a bad cell, though it starts like a comment. Its totals are no data.
_REMARK = re.compile(
    r"#(?!N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL)!)|(totals?|sum|mean|average)\"?[\t;|, :]+[-+\"\d]", re.I
)
_CRS = re.compile(r"(EPSG|ESRI) ?:|\+proj=|WGS ?84 +UTM|(PROJ|GEOG|COMPD_|COMPOUND|LOCAL_|ENG)CR?S\[|local$", re.I)


class TableError(ValueError):
    """Signals a mistake in a table. The message names the line where there is one, and the remedy."""


@dataclass(frozen=True)
class Row:
    """Holds the cells of one line."""

    line: int  # from 1, as an editor counts
    cells: tuple[str, ...]
    decimal_marks: str = ""  # those of which the table has an example that can be read only one way

    def text(self, column: int) -> str:
        """Returns a cell, which is empty beyond the row's end."""
        return self.cells[column] if column < len(self.cells) else ""

    def number(self, column: int, name: str) -> float:
        """Returns a cell's number, and refuses one that is missing or that could be read in two ways."""
        cell = self.text(column)
        readings = _readings(cell)
        if not readings:
            problem = f"its {name} is '{cell[:40]}', which is not a number" if cell else f"it has no {name}"
            raise TableError(f"line {self.line}: {problem}. Correct the line, or remove it")
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        mark = "." if "." in cell else ","
        if self.decimal_marks and mark not in self.decimal_marks:
            raise TableError(
                f"line {self.line}: its {name}, '{cell}', could be {min(readings.values(), key=abs):g} or "
                f"{max(readings.values(), key=abs):g}. Use one decimal mark throughout, and no mark for thousands"
            )
        return readings[mark]

    def last_digit(self, column: int) -> float:
        """Returns what the last digit of a cell's number is worth."""
        digits, _, exponent = self.text(column).lower().partition("e")
        decimals = re.search(r"[.,](\d*)$", digits)
        return float(f"1e{int(exponent or 0) - (len(decimals[1]) if decimals else 0)}")

    @cached_property
    def count_of_numbers(self) -> int:
        return sum(map(is_number, self.cells))


@dataclass(frozen=True)
class Column:
    """Says where a value stands in each row, and the unit that its heading names."""

    index: int
    unit: str | None = None


@dataclass(frozen=True)
class Table:
    """Holds a table's rows of data, and the lines above them."""

    above: list[Row]  # titles, comments and the heading; each one's only cell is its whole line
    rows: list[Row]
    separator: str

    def columns(self, names: Mapping[str, str], optional: Collection[str] = ()) -> dict[str, Column] | None:
        """Finds each column by a pattern for its heading, or returns None if the table has no heading.

        Headings are compared in lower case, without their units, spaces and punctuation.
        """
        best: dict[str, Column] = {}
        for line in reversed(self.above):
            headings = [_name_and_unit(cell) for cell in self._heading_cells(line.cells[0])]
            found: dict[str, Column] = {}
            for name, pattern in names.items():
                matches = [Column(i, unit) for i, (text, unit) in enumerate(headings) if re.fullmatch(pattern, text)]
                if len(matches) > 1 and name not in optional and len(headings) > len(names) // 2:
                    raise TableError(f"line {line.line}: two columns could be the {name}. Remove or rename one")
                found |= {name: matches[0]} if matches else {}
            best = max(best, found, key=len)
        if len(best) < _LEAST_NUMBERS:
            return None
        if missing := [name for name in names if name not in best and name not in optional]:
            raise TableError(f"it has no column called {missing[0]}. Add it, or correct the heading")
        return best

    def named_rows(self, column: int, width: int | None = None) -> Iterator[Row]:
        """Yields the rows with a photo's name, which starts at `column`, in one cell even if spaces part the cells.

        The name runs to its extension or, without one, as far as leaves the row `width` cells.
        """
        for row in self.rows:
            if self.separator == " ":
                ends = [i for i, cell in enumerate(row.cells) if i >= column and PICTURE_SUFFIX.search(cell)]
                end = ends[0] if ends else column + max(len(row.cells) - (width or len(row.cells)), 0)
                name = " ".join(row.cells[column : end + 1])
                row = replace(row, cells=(*row.cells[:column], name, *row.cells[end + 1 :]))
            yield row

    def without_padding(self) -> "Table":
        """Returns a table that has no heading without its empty first columns, or the extra tabs that align it."""
        margin = min((next(i for i, cell in enumerate(row.cells) if cell) for row in self.rows), default=0)
        cells = (tuple(filter(None, row.cells)) if self.separator == "\t" else row.cells[margin:] for row in self.rows)
        return replace(self, rows=[replace(row, cells=own) for row, own in zip(self.rows, cells, strict=True)])

    def width(self) -> int:
        """Returns the number of cells in the line above the data, which is the heading if there is one."""
        return len(self._heading_cells(self.above[-1].cells[0])) if self.above else 0

    def crs(self) -> pyproj.CRS | None:
        """Returns the CRS, with its heights, that a line above the data names, or None."""
        for row in self.above:
            text = row.cells[0].lstrip("#").strip(',;|\t "')
            text = re.sub(r"(?i)^(coordinate ?system|crs|srs)\s*[:=]\s*", "", text)
            if not _CRS.match(text):
                continue
            if text.lower() == "local" or text.startswith('LOCAL_CS["Local Coordinates (m)"'):
                return SITE_GRID
            if zone := re.fullmatch(r"WGS\s*84\s+UTM\s+(\d+)\s*([NS])", text, re.IGNORECASE):
                text = f"EPSG:{326 if zone[2] in 'Nn' else 327}{int(zone[1]):02}"
            try:
                return pyproj.CRS.from_user_input(text)
            except pyproj.exceptions.CRSError:
                raise TableError(
                    f"line {row.line}: '{text[:60]}' is not a known coordinate system. Give a code such as EPSG:32633"
                ) from None
        return None

    def _heading_cells(self, line: str) -> list[str]:
        # Metashape parts its commented heading by commas, whatever parts the data.
        line = line.lstrip("#")
        separator = next((mark for mark in self.separator.strip(" ") + _SEPARATORS if mark in line.strip()), " ")
        return _split(re.sub(r" +(?=[(\[])", "", line), separator)


def decode_text(data: bytes) -> str:
    """Returns a file's text, whichever way Windows, a spreadsheet or an editor encoded it."""
    from bs4 import UnicodeDammit  # slow to import, and most surveys have no text to read

    return (UnicodeDammit(data, user_encodings=_ENCODINGS).unicode_markup or "") if data else ""


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """Returns the lines that hold anything, each with its number from 1."""
    lines = enumerate(decode_text(path.read_bytes()).translate(_PLAIN_MARKS).splitlines(), 1)
    return [(n, line) for n, line in lines if line.strip(_SEPARATORS + '"\x1a')]


def read_table(path: Path) -> Table:
    """Reads a table. Its data are the lines that hold a photo's name or several numbers, and all between them."""
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise TableError(f"it is over {MAX_TABLE_BYTES // 10**6} MB, which no such table is. Give the right file")
    lines = numbered_lines(path)
    uncommented = [(n, line) for n, line in lines if not _is_remark(line)]

    def parted(separator: str, count: int | None = None) -> list[Row]:
        return [Row(n, tuple(_split(line, separator))) for n, line in uncommented[:count]]

    separator = max(_SEPARATORS, key=lambda each: _fitness(parted(each, _SAMPLE_LINES)))
    rows = parted(separator)
    data = [i for i, row in enumerate(rows) if _is_data(row)]
    rows = rows[data[0] : data[-1] + 1] if data else []
    above = [Row(n, (line,)) for n, line in lines if not rows or n < rows[0].line]
    # Tables that were joined repeat their heading, and a line of words between them is a title.
    rows = [row for row in rows if row.count_of_numbers > 1 or _is_data(row)]
    examples = (_readings(cell) for row in rows for cell in row.cells if re.search("[.,]", cell))
    marks = "".join({mark for readings in examples if len(readings) == 1 for mark in readings})
    return Table(above, [replace(row, decimal_marks=marks) for row in rows], separator)


def is_number(cell: str) -> bool:
    return bool(_readings(cell))


def in_units(column: Column, units: Mapping[str, float], name: str, default: float) -> float:
    """Returns the size of the unit that a column's heading names, and refuses one of the wrong kind."""
    if column.unit is not None and column.unit not in units:
        raise TableError(f"its {name} is in '{column.unit}'. Give it in one of {', '.join(units)}")
    return default if column.unit is None else units[column.unit]


def unit_named(text: str) -> str | None:
    """Returns the short name of a unit, however it is spelt, or None."""
    spelling = re.sub(r"[\s_.-]", "", text.casefold())
    return next((unit for unit, pattern in _UNIT_SPELLINGS.items() if re.fullmatch(pattern, spelling)), None)


def _readings(cell: str) -> dict[str, float]:
    """Returns a cell's value by each decimal mark under which it is a finite number."""
    readings = {}
    if _WITH_POINT.fullmatch(cell):
        readings["."] = float(re.sub("[,' ]", "", cell))
    if _WITH_COMMA.fullmatch(cell):
        readings[","] = float(re.sub("[.' ]", "", cell).replace(",", "."))
    return {mark: value for mark, value in readings.items() if math.isfinite(value)}


def _split(line: str, separator: str) -> list[str]:
    if separator == " ":
        line = line.replace("\t", " ").strip()
    quote = "'" if re.search(r"(^|[\t;|, ])'[^']*'($|[\t;|, ])", line) else '"'
    try:
        cells = next(csv.reader([line], delimiter=separator, quotechar=quote, skipinitialspace=True))
    except csv.Error:
        return [line]
    return [cell.strip() for cell in cells]


def _is_remark(line: str) -> bool:
    return bool(_REMARK.match(text := line.strip(_SEPARATORS + '"')) or _CRS.match(text))


def _is_data(row: Row) -> bool:
    names_photo = any(PICTURE_SUFFIX.search(cell) for cell in row.cells)
    words = sum(map(bool, row.cells)) - row.count_of_numbers
    if names_photo:
        return bool(row.count_of_numbers or PICTURE_SUFFIX.search(row.cells[0]))
    return row.count_of_numbers >= max(_LEAST_NUMBERS, words)


def _fitness(rows: Sequence[Row]) -> tuple[int, bool]:
    """Scores a separator by the rows of numbers that it gives, and by whether it leaves no numbers run together."""
    full = [row for row in rows if row.count_of_numbers >= _LEAST_NUMBERS]
    cells = (cell for row in full for cell in row.cells if " " in cell and not is_number(cell))
    return len(full), not any(_runs_together(cell.split()) for cell in cells)


def _runs_together(words: Sequence[str]) -> bool:
    return any((is_number(a) or PICTURE_SUFFIX.search(a)) and is_number(b) for a, b in pairwise(words))


def _name_and_unit(heading: str) -> tuple[str, str | None]:
    """Splits `Omega [deg]` or `length_mm` into a plain name and a unit. An unknown unit in brackets is kept as is."""
    found = re.fullmatch(r"(.+?)[ _]*(?:[(\[](.*)[)\]]|[ _/](\w+|°))", heading.casefold())
    if found:
        unit = unit_named(found[2] or found[3] or "")
        if unit or found[2]:
            return re.sub(r"[\W_]", "", found[1]), unit or found[2]
    return re.sub(r"[\W_]", "", heading.casefold()), None
