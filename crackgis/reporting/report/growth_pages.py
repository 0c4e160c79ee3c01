"""Writes the report's section on what changed between surveys."""

from collections.abc import Iterator, Sequence

from crackgis.assessment.elevations import laid_flat
from crackgis.geometry.grids import apply_affine
from crackgis.records.change import Change, ChangeKind
from crackgis.reporting.document.blocks import Block, Column, Heading, Paragraph, Picture, Row, Span, Table, Text
from crackgis.reporting.growth_summary import CHANGE_WORDS, periods_of
from crackgis.reporting.report.maps import Mark, face_maps, packed
from crackgis.reporting.report.photos import on_paper
from crackgis.reporting.report.wording import Figures, Subject, listed
from crackgis.store.styles import CHANGE_COLOURS
from crackgis.text import shortened

_CHANGED = (ChangeKind.GROWN, ChangeKind.NEW, ChangeKind.NOT_FOUND)
_MOST_LISTED, _MOST_PICTURED = 5000, 12
_STRETCH_COLOUR, _STRETCH_PEN_MM = (0, 200, 220), 0.9
_ID_CHARACTERS = 16


def growth_pages(subject: Subject | None, changes: Sequence[Change], figures: Figures) -> Iterator[Block]:
    """Yields the section. Without the later survey it has no maps."""
    if not changes:
        return
    order, periods = list(ChangeKind), periods_of(changes)
    changes = sorted(changes, key=lambda change: (order.index(change.kind), -(change.new.width_max_mm or 0)))
    changes.sort(key=lambda change: str(change.new.date), reverse=True)
    changed = [change for change in changes if change.kind in _CHANGED]

    rows: list[list[Text | None]] = [
        [_kind(kind), words, *(f"{period.counts[kind]:,}" for period in periods)]
        for kind, words in CHANGE_WORDS.items()
    ]
    added = f"the length added, with the new cracks, in {figures.unit('m')}"
    rows.append([Span("new stretch", swatch=_STRETCH_COLOUR), added, *(figures.bare(p.gained_m, "m") for p in periods)])
    spans = [Column(f"{period.old_date} to {period.new_date}", "number") for period in periods]
    yield Heading("Growth")
    yield Table([Column("Change"), Column("Meaning", "prose"), *spans], rows)
    yield Paragraph(
        "A change counts only above its level of detection, at 95%. "
        "Temperature opens and closes cracks, and is not allowed for.",
        "quiet",
    )
    if subject:
        yield from packed(_maps(subject, [c for c in changes if str(c.new.date) == periods[-1].new_date]))
    for change in [each for each in changed if each.old_picture and each.new_picture][:_MOST_PICTURED]:
        yield _before_and_after(change, figures)
    if changed:
        yield Heading("Each change", 2)
        yield _table(changed[:_MOST_LISTED], figures, subject)
    if len(changed) > _MOST_LISTED:
        yield Paragraph(f"These are the first {_MOST_LISTED:,} of {len(changed):,}. The spreadsheet has all.", "quiet")


def _kind(kind: ChangeKind) -> Span:
    return Span(kind.replace("_", " "), swatch=CHANGE_COLOURS[kind])


def _maps(subject: Subject, changes: Sequence[Change]) -> Iterator[Picture]:
    """Yields the maps of each face on which a crack has grown, appeared or gone."""
    faces = subject.inspection.faces
    whole, added = (laid_flat([getattr(c, name) for c in changes], faces) for name in ("lines", "new_stretch"))
    by_face = {face.face_id: pair for face, *pair in zip(faces, whole, added, strict=True)}
    for name, sheet in subject.sheets.items():
        own, stretches = (
            [(changes[i], [apply_affine(sheet.to_sheet, line) for line in lines]) for i, lines in each]
            for each in by_face[name]
        )
        if any(change.kind in _CHANGED for change, _ in own):
            marks = [
                Mark(lines, CHANGE_COLOURS[change.kind], change.crack_id if change.kind in _CHANGED else None)
                for change, lines in own
            ]
            marks += [Mark(lines, _STRETCH_COLOUR, pen_mm=_STRETCH_PEN_MM) for _, lines in stretches]
            yield from face_maps(subject, sheet, marks)


def _before_and_after(change: Change, figures: Figures) -> Row:
    def from_to(old: float | None, new: float | None, metric: str) -> str:
        known = [figures.bare(value, metric) for value in (old, new) if value is not None]
        return f"{' to '.join(map(str, known))} {figures.unit(metric)}" if known else "not known"

    old, new = change.old, change.new
    words = [Paragraph([Span(shortened(change.crack_id, _ID_CHARACTERS) + "  ", bold=True), _kind(change.kind)])]
    words += [Paragraph(f"On {shortened(change.element, 100)}.")] if change.element else []
    for name, metric, values, difference, verb in (
        ("Length", "m", (old.length_m, new.length_m), change.length, "Longer"),
        ("Mean width", "mm", (old.width_mean_mm, new.width_mean_mm), change.width, "Wider"),
    ):
        rate = f" {verb} by {figures.of(difference.rate_per_year, metric)} a year." if difference.rate_per_year else ""
        words.append(Paragraph([f"{name}: {from_to(*values, metric)}.", Span(rate, bold=True)]))
    words += [Paragraph(f"It has merged with {listed(change.merged_ids)}.")] if change.merged_ids else []
    pictures = [
        [Picture(on_paper(content or b""), "jpeg", f"{change.crack_id} on {day}", caption=str(day))]
        for content, day in ((change.old_picture, old.date), (change.new_picture, new.date))
    ]
    return Row([*pictures, words], [1, 1, 2])


def _table(changes: Sequence[Change], figures: Figures, subject: Subject | None) -> Table:
    def states(change: Change) -> str:
        known = dict.fromkeys(each for each in (change.old.severity, change.new.severity) if each is not None)
        return " to ".join(subject.grade(severity).text if subject else str(severity) for severity in known)

    columns = [Column("Crack"), Column("Change"), Column("By")]
    columns += [figures.column("Length change", "m"), Column("Detectable from", "number")]
    columns += [figures.column("Width change", "mm"), Column("Detectable from", "number"), Column("State", "prose")]
    rows: list[list[Text | None]] = [
        [
            shortened(change.crack_id, _ID_CHARACTERS),
            change.kind.replace("_", " "),
            str(change.new.date),
            *(figures.bare(value, "m") for value in (change.length.amount, change.length.level)),
            *(figures.bare(value, "mm") for value in (change.width.amount, change.width.level)),
            states(change),
        ]
        for change in changes
    ]
    return Table(columns, rows)
