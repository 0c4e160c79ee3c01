"""Writes the report's quantities: by element, as they are filed, and against the survey before."""

from collections.abc import Iterator, Sequence

from crackgis.assessment.national_elements import has_condition_states
from crackgis.records.face import face_id
from crackgis.reporting.document.blocks import Block, Column, Heading, Paragraph, Span, Table, Text
from crackgis.reporting.elements import ElementStates, defect_codes, element_states, summed
from crackgis.reporting.report.wording import Subject, amount, listed, printed


def quantity_tables(subject: Subject) -> Iterator[Block]:
    inspection, rows = subject.inspection, subject.elements
    is_national = has_condition_states(inspection.standard)
    yield Heading("Quantities", new_page=True)
    yield Paragraph(
        "Each square foot, running foot or whole element counts once, in the state of the worst defect or stretch of "
        f"crack in it. An uncracked part is {'CS1' if is_national else 'sound'} only where the photos could have shown "
        "a crack at the first limit."
    )
    yield states_table(subject, rows, with_codes=is_national)
    numbered = [row for row in rows if row.number]
    sharing = {row.number: [each.element for each in numbered if each.number == row.number] for row in numbered}
    if len(by_number := summed(numbered, lambda row: listed(sharing[row.number], 3))) < len(numbered):
        yield Heading("By element number", 2)
        yield states_table(subject, by_number)
    yield from _judged(subject)
    yield from _year_on_year(subject)


def states_table(subject: Subject, rows: Sequence[ElementStates], with_codes: bool = False) -> Table:
    with_numbers = any(row.number for row in rows)
    columns = [Column("Element", "prose"), *[Column("No.")] * with_numbers, Column("Unit"), Column("Total", "number")]
    columns += [*_state_columns(subject), *[Column("Defect codes", "prose")] * with_codes]
    cells: list[list[Text | None]] = [
        [
            subject.element_name(row.element),
            *[row.number] * with_numbers,
            printed(row.unit),
            amount(row.total),
            *map(amount, row.amounts),
            *[defect_codes(subject.inspection, row.element)] * with_codes,
        ]
        for row in rows
    ]
    return Table(columns, cells)


def _state_columns(subject: Subject) -> list[Column]:
    return [Column(name, "number") for name in subject.states.values()]


def _judged(subject: Subject) -> Iterator[Block]:
    inspection, filed = subject.inspection, {row.element: row for row in subject.elements}
    reasons = {each.element: each.reason for each in inspection.judgements if each.scale == inspection.standard.scale}
    rows: list[list[Text | None]] = [
        [
            row.element,
            f"{amount(filed[row.element].judged)} {printed(filed[row.element].unit)}",
            subject.grade(row.judged_severity),
            reasons[row.element],
        ]
        for row in inspection.quantities
        if row.judged_severity is not None
    ]
    if rows:
        yield Heading("States given by the inspector", 2)
        yield Paragraph("The photos could not assess these parts. The inspector judged them, and they count above.")
        yield Table(
            [Column("Element", "prose"), Column("Quantity", "number"), Column("State"), Column("Reason", "prose")], rows
        )


def _year_on_year(subject: Subject) -> Iterator[Block]:
    inspection = subject.inspection
    if not inspection.previous_quantities:
        return
    now, before = subject.elements, element_states(inspection, subject.figures.units, previous=True)
    if not inspection.bridge.elements:  # a face has another ID and outline in each survey
        if any(row.element != face_id(n) for n, row in enumerate(before)):  # it had elements, which count otherwise
            return
        now, before = (summed(rows, lambda _: "All faces") for rows in (now, before))
    materials = {(row.element, row.material) for row in inspection.previous_quantities}
    regraded = {row.element for row in inspection.quantities if (row.element, row.material) not in materials}
    earlier = {(row.element, row.unit): row for row in before if row.element not in regraded}
    cells: list[list[Text | None]] = []
    for row in now:
        if old := earlier.get((row.element, row.unit)):
            old_figures, new_figures = (old.total, *old.amounts), (row.total, *row.amounts)
            steps = [round(new - was, 2) for was, new in zip(old_figures, new_figures, strict=True)]
            cells += [
                [row.element, printed(row.unit), str(inspection.previous_date), *map(amount, old_figures)],
                ["", "", str(inspection.date), *map(amount, new_figures)],
                ["", "", Span("Change", bold=True), *(Span(amount(n, "+") if n else "0", bold=True) for n in steps)],
            ]
    if cells:
        yield Heading("Against the survey before", 2)
        yield Paragraph(
            "A quantity also changes when more or less of an element was seen. Growth names the cracks that grew."
        )
        leading = [Column("Element", "prose"), Column("Unit"), Column("Survey"), Column("Total", "number")]
        yield Table([*leading, *_state_columns(subject)], cells)
