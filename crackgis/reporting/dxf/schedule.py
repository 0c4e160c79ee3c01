"""Writes the schedule onto sheets: the totals, the quantities, and a row for each defect and crack."""

from collections.abc import Iterator, Sequence

import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.reporting.document.blocks import Column, Span, Table, Text, spans_of
from crackgis.reporting.dxf.pen import Pen, fitted, text_width_mm
from crackgis.reporting.dxf.sheets import Sheets
from crackgis.reporting.dxf.views import TITLE_MM
from crackgis.reporting.report.damage_pages import SCHEDULE_MARKS, crack_table, defect_table
from crackgis.reporting.report.quantity_tables import states_table
from crackgis.reporting.report.wording import Subject
from crackgis.reporting.totals import Total, totals_by_severity

_MOST_CRACKS = 1000
_COLUMNS, _GUTTER_MM = 2, 10.0
_ROW_MM, _HEADING_MM, _CELL_GAP_MM, _TEXT_MM = 4.0, 6.0, 3.0, 1.8
_FEWEST_ROWS = 3  # of a table at the foot of a column
_NARROWEST_PROSE_MM = 18.0


def draw_schedule(sheets: Sheets, subject: Subject, with_quantities: bool) -> None:
    """Lets the tables run down the columns of as many sheets as they need. A reviewer's notes are left out."""
    (left, bottom), (right, top) = sheets.room
    width_mm = (right - left - _GUTTER_MM * (_COLUMNS - 1)) / _COLUMNS
    pen, column, y = sheets.add("Schedule"), 0, top
    for title, remark, table in _tables(subject, with_quantities):
        cells = [[each.title for each in table.columns], *([_plain(cell) for cell in row] for row in table.rows)]
        widths_mm, text_mm = _column_widths(table, cells, width_mm)
        head_mm, done = _HEADING_MM + _ROW_MM * (1 + bool(remark)), 0
        while done < len(table.rows):
            if (room := int((y - head_mm - bottom) // _ROW_MM)) < _FEWEST_ROWS:
                pen, column, y = sheets.add("Schedule") if column == _COLUMNS - 1 else pen, (column + 1) % _COLUMNS, top
                continue
            x = left + column * (width_mm + _GUTTER_MM)
            pen.text(title + ", continued" * bool(done), (x, y - TITLE_MM - 1), "SHEET", TITLE_MM, bold=True)
            pen.text(fitted(remark, width_mm, 1.6), (x, y - _HEADING_MM - 1.6), "SHEET", 1.6)
            rows = [cells[0], *cells[1 + done : 1 + done + room]]
            _draw_rows(pen, np.array([x, y - head_mm + _ROW_MM]), table.columns, rows, widths_mm, text_mm)
            y, done = y - head_mm - _ROW_MM * len(rows), done + room


def _tables(subject: Subject, with_quantities: bool) -> Iterator[tuple[str, str, Table]]:
    """Yields each table with its title and a remark."""
    figures, whole = subject.figures, Total.of(subject.cracks, subject.defects)
    totals = [*((subject.grade(severity), own) for severity, own in totals_by_severity(subject).items())]
    columns = [Column("State", "prose"), Column("Cracks", "number"), figures.column("Length", "m")]
    columns += [Column("Other defects", "number"), figures.column("Area", "m2")]
    rows = [
        [
            name,
            f"{own.cracks:,}",
            figures.bare(own.length_m, "m"),
            f"{own.defects:,}",
            figures.bare(own.defects_m2, "m2"),
        ]
        for name, own in (*totals, (Span("Total"), whole))
    ]
    yield "Totals", "", Table(columns, rows)
    if with_quantities:
        judged = "They include states that the inspector gave to what the photos could not assess."
        yield (
            "Quantities",
            judged * any(row.judged for row in subject.elements),
            states_table(subject, subject.elements),
        )
    yield "Other defects", "", defect_table(subject)
    cracks = subject.cracks[:_MOST_CRACKS]
    title = "Cracks" if len(cracks) == whole.cracks else f"The worst {len(cracks):,} of {whole.cracks:,} cracks"
    yield title, SCHEDULE_MARKS, crack_table(subject, cracks)


def _plain(cell: Text | None) -> str:
    return "".join(span.text for span in spans_of(cell))


def _column_widths(table: Table, cells: Sequence[Sequence[str]], width_mm: float) -> tuple[Array, float]:
    """Returns widths that fill the room, and the height of the text. Only prose is ever cut short."""
    needed_mm = np.array(
        [
            max([text_width_mm(title, _TEXT_MM, bold=True), *(text_width_mm(text, _TEXT_MM) for text in set(texts))])
            for title, *texts in zip(*cells, strict=True)
        ]
    )
    needed_mm += _CELL_GAP_MM
    is_prose = np.array([column.kind == "prose" for column in table.columns])
    left_mm = (width_mm - needed_mm[~is_prose].sum()) / max(is_prose.sum(), 1)
    needed_mm[is_prose] = np.minimum(needed_mm[is_prose], max(left_mm, _NARROWEST_PROSE_MM))
    stretch = width_mm / needed_mm.sum()
    return needed_mm * stretch, _TEXT_MM * min(stretch, 1)


def _draw_rows(
    pen: Pen, top_left: Array, columns: Sequence[Column], rows: list[list[str]], widths_mm: Array, text_mm: float
) -> None:
    """Draws the row of titles and those under it."""
    edges, top = top_left[0] + np.append(0, np.cumsum(widths_mm)), top_left[1]
    for n, row in enumerate(rows):
        y = top - _ROW_MM * (n + 1)
        for column, text, left, right in zip(columns, row, edges, edges[1:], strict=False):
            baseline, gap_mm = y + (_ROW_MM - text_mm) / 2, _CELL_GAP_MM * text_mm / _TEXT_MM
            if column.kind == "number":
                pen.text(text, (right - gap_mm, baseline), "SHEET", text_mm, "right", bold=not n)
            else:
                shown = fitted(text, right - left - gap_mm, text_mm) if column.kind == "prose" else text
                pen.text(shown, (left + gap_mm / 2, baseline), "SHEET", text_mm, bold=not n)
        pen.lines([[(edges[0], y), (edges[-1], y)]], "GRID" if 0 < n < len(rows) - 1 else "SHEET")
