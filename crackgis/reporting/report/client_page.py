"""Writes the report's first page, for the client: the condition, what changed, and what was not seen."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from crackgis.records.change import Change, ChangeKind
from crackgis.records.crack import Standing
from crackgis.records.inspection import Condition
from crackgis.records.review import ReviewState
from crackgis.reporting.document.blocks import Block, Bullets, Facts, Heading, Paragraph, Span, Text, Tiles
from crackgis.reporting.growth_summary import periods_of
from crackgis.reporting.report.quantity_tables import states_table
from crackgis.reporting.report.wording import Subject, listed
from crackgis.reporting.summary import NOTHING_SEARCHED, total_length_m
from crackgis.reporting.units import Units
from crackgis.text import counted, shortened

_MOST_ELEMENTS = 8
_NAME_CHARACTERS = 40
_DOUBTFUL_SCALE_PERCENT = 2.0  # as one sigma
_MUCH_POORER = 1.2  # times the usual finest crack
_NOTED_SHARE = 0.005  # of an element, that was not assessed


def client_page(subject: Subject, changes: Sequence[Change]) -> Iterator[Block]:
    particulars = subject.inspection.particulars
    yield _facts(subject)
    yield Heading("Condition")
    yield from _condition(subject)
    yield Heading("What changed")
    yield Bullets(list(_changed(subject, changes)))
    yield Heading("What was not seen")
    yield Bullets(list(_not_seen(subject)))
    for title, text in (("Findings", particulars.findings), ("Recommendations", particulars.recommendations)):
        if text:
            yield Heading(title)
            yield from (Paragraph(part.strip()) for part in text.replace("\r\n", "\n").split("\n\n") if part.strip())


def _facts(subject: Subject) -> Facts:
    inspection, given = subject.inspection, subject.inspection.particulars
    temperature = None
    if (celsius := given.temperature_c) is not None:
        temperature = f"{celsius * 1.8 + 32:.0f} °F" if subject.figures.units is Units.US else f"{celsius:.3g} °C"
    facts = {
        "Structure number": given.structure_number,
        "Date of survey": str(inspection.date or "not known"),
        "Client": given.client,
        "Weather": ", ".join(filter(None, (given.weather, temperature))),
        "Inspector": given.inspector,
        "Graded by": inspection.standard.name,
    }
    return Facts([(name, value) for name, value in facts.items() if value], across=2)


def _condition(subject: Subject) -> Iterator[Block]:
    cracks, defects, figures = subject.cracks, subject.defects, subject.figures
    severities = [crack.grade.severity for crack in cracks] + list(map(subject.severity_of, defects))
    worst = max((severity for severity in severities if severity is not None), default=None)
    widest_mm = max((crack.grade.width_graded_mm or 0 for crack in cracks), default=0)
    defects_m2 = sum(defect.area_m2 or 0 for defect in defects)
    yield Tiles(
        [
            ("–" if worst is None else subject.grade(worst).text, "the worst state found"),
            (counted(len(cracks), "crack"), f"{figures.of(total_length_m(cracks), 'm')} in all"),
            (figures.of(widest_mm, "mm") if widest_mm else "–", "the widest crack"),
            (
                (counted(len(defects), "defect"), f"of other kinds, {figures.of(defects_m2, 'm2')}")
                if defects
                else ("–", "no other defect was recorded")
            ),
        ]
    )
    if not cracks:
        searched = len(subject.inspection.searched)
        yield Paragraph("No crack was found in what was searched." if searched else NOTHING_SEARCHED)
    elif cracks[0].grade.severity is not None:
        first, counts = cracks[0], Counter(crack.grade.severity for crack in cracks)
        by_grade = [f"{count:,} {subject.grade(severity).text}" for severity, count in counts.items()]
        yield Paragraph(
            f"Cracks by state: {listed(by_grade)}. The worst is {shortened(first.crack_id, _NAME_CHARACTERS)}, "
            f"on {shortened(subject.where(first), 2 * _NAME_CHARACTERS)}."
        )
    rows = subject.elements
    if len(rows) > _MOST_ELEMENTS:
        rows = sorted(rows, key=lambda row: [-each / row.total for each in reversed(row.amounts[1:-1])])[
            :_MOST_ELEMENTS
        ]
    yield states_table(subject, rows)
    if len(rows) < len(subject.elements):
        yield Paragraph(f"These are the worst {len(rows)} of {len(subject.elements):,}. Quantities has all.", "quiet")
    current = [crack for crack in subject.inspection.cracks if crack.standing is Standing.CURRENT]
    if unreviewed := sum(crack.review.state is ReviewState.UNREVIEWED for crack in current):
        yield Paragraph(
            f"Not yet reviewed: {unreviewed:,} of the cracks. Software found them, and some may be joints or stains.",
            "note",
        )
    if (sigma := subject.inspection.scale_sigma_percent or 0) > _DOUBTFUL_SCALE_PERCENT:
        yield Paragraph(f"The survey's scale is uncertain, so sizes may be out by {2 * sigma:.0f}%.", "note")


def _changed(subject: Subject, changes: Sequence[Change]) -> Iterator[Text]:
    previous_date = subject.inspection.previous_date
    if not changes:
        yield (
            f"Neither this survey nor that of {previous_date} has a crack."
            if previous_date
            else ("This survey was not compared with an earlier one.")
        )
        return
    period = periods_of(changes)[-1]
    counts, latest = period.counts, [change for change in changes if str(change.new.date) == period.new_date]
    grown, new = counts[ChangeKind.GROWN], counts[ChangeKind.NEW]
    since = Span(f"Since {period.old_date}: ", bold=True)
    if grown or new:
        added = subject.figures.of(period.gained_m, "m")
        yield [since, f"{counted(grown, 'crack')} grew, and {new:,} appeared. Together they add {added}."]
    else:
        yield [since, "no crack was found to have grown or appeared."]
    if worse := [
        change.crack_id
        for change in latest
        if change.kind is ChangeKind.GROWN and (change.new.severity or 0) > (change.old.severity or float("inf"))
    ]:
        yield f"Grown into a worse state: {listed([shortened(name, _NAME_CHARACTERS) for name in worse])}."
    others = {
        "with no change that could be detected": counts[ChangeKind.STABLE],
        "no longer found": counts[ChangeKind.NOT_FOUND],
        "not seen well enough in both surveys to compare": counts[ChangeKind.FIRST_SEEN]
        + counts[ChangeKind.NOT_OBSERVED],
    }
    if parts := [f"{count:,} {words}" for words, count in others.items() if count]:
        yield f"Of the other cracks: {listed(parts)}."
    if previous_date and (fresh := [defect for defect in subject.defects if defect.inherited is None]):
        yield f"Recorded for the first time: {counted(len(fresh), 'defect')} of other kinds."


def _not_seen(subject: Subject) -> Iterator[Text]:
    inspection, figures = subject.inspection, subject.figures
    searched, seen_m2 = inspection.searched, sum(face.area_m2 for face in inspection.faces)
    yield (
        f"The survey shows {figures.of(seen_m2, 'm2', 1)} of surface, and {figures.of(searched[:, 0].sum(), 'm2', 1)} "
        "of that could be searched for cracks. Nothing is known of the rest of the structure."
    )
    if len(searched):
        usual_mm, worst_mm = np.quantile(searched[:, 2], (0.5, 0.9), weights=searched[:, 0], method="inverted_cdf")
        poorer = f", and on a tenth of the surface those up to {figures.of(worst_mm, 'mm')} or more"
        poorer *= bool(worst_mm > _MUCH_POORER * usual_mm)
        yield f"Cracks finer than about {figures.of(usual_mm, 'mm')} may have been missed{poorer}."
    if open_rows := [row for row in subject.elements if row.amounts[-1] > _NOTED_SHARE * row.total]:
        shares = [
            f"{row.amounts[-1] / row.total:.0%} of {shortened(subject.element_name(row.element), _NAME_CHARACTERS)}"
            for row in open_rows
        ]
        yield (
            f"Not assessed: {listed(shares, 4)}. "
            "It was not seen, or not finely enough to rule out a crack that counts, or its cracks have no grade."
        )
    judged = [
        row.element
        for row in inspection.quantities
        if row.state == Condition.NOT_ASSESSABLE and row.judged_severity is not None
    ]
    if judged:
        names = listed([shortened(name, _NAME_CHARACTERS) for name in judged], 4)
        yield f"The inspector gave a state to what the photos could not assess of {names}."
