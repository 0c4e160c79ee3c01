"""Writes the report's maps and photos of the damage, and the schedule of cracks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from crackgis.records.appearance import Appearance
from crackgis.records.crack import Crack
from crackgis.records.defect import Defect
from crackgis.reporting.document.blocks import (
    Block,
    Colour,
    Column,
    Heading,
    Paragraph,
    Picture,
    Row,
    Span,
    Table,
    Text,
    in_rows,
)
from crackgis.reporting.face_sheets import FaceSheet
from crackgis.reporting.report.maps import Mark, face_maps, packed
from crackgis.reporting.report.photos import close_view
from crackgis.reporting.report.width_plot import width_plot
from crackgis.reporting.report.wording import Subject
from crackgis.reporting.summary import total_length_m
from crackgis.store.styles import DEFECT_COLOUR
from crackgis.text import shortened

SCHEDULE_MARKS = (
    "The width is the one that sets the state. g: gauged on site. ~: too fine for the pixels. *: close to a limit."
)
_DESCRIBED = 10  # cracks, each with its widths plotted
_PICTURED_STATES = 2
_PHOTOS_ACROSS = 5
_MOST_LISTED = 20_000
_ID_CHARACTERS, _PLACE_CHARACTERS, _NOTE_CHARACTERS = 16, 70, 400
_HIDDEN_BY = {Appearance.FILLED: " Filled with a deposit.", Appearance.SEALANT: " Under sealant."}


def worst_colours(subject: Subject) -> dict[str, Colour]:
    """Returns the colour of the worst damage on each face that has any."""
    colours = {}
    for name, sheet in subject.sheets.items():
        severities = [c.grade.severity for c, _ in sheet.cracks] + [subject.severity_of(d) for d, _ in sheet.defects]
        if severities:
            colours[name] = subject.colour(max(severities, key=lambda each: -1 if each is None else each))
    return colours


def crack_maps(subject: Subject) -> Iterator[Block]:
    damaged = [sheet for sheet in subject.sheets.values() if sheet.cracks or sheet.defects]
    if not damaged:
        return
    by_severity: dict[int | None, list[Crack]] = defaultdict(list)
    for crack in subject.cracks:
        by_severity[crack.grade.severity].append(crack)
    rows: list[list[Text | None]] = [
        [
            subject.grade(severity),
            f"{len(own):,}",
            subject.figures.bare(total_length_m(own), "m"),
            f"{sum(bool(crack.grade.borderline) for crack in own):,}",
        ]
        for severity, own in by_severity.items()
    ]
    rows += [[Span("Other defects", swatch=DEFECT_COLOUR), f"{len(subject.defects):,}", "", ""]] * bool(subject.defects)
    columns = [Column("Colour"), Column("Count", "number"), subject.figures.column("Length", "m")]
    yield Heading("Crack maps")
    yield Table([*columns, Column("Close to a limit", "number")], rows)
    yield Paragraph(map_legend(subject), "quiet")
    yield from packed(each for sheet in damaged for each in face_maps(subject, sheet, _marks(subject, sheet)))


def map_legend(subject: Subject) -> str:
    inspection, unit = subject.inspection, subject.figures.unit("m")
    words = ["Each face that has damage is drawn flat, as seen from outside. Hatching was seen, but not searched."]
    if inspection.bridge.axis is not None:
        words.append(f"Figures along the top are stations in {unit}, or offsets on a face that runs across the bridge.")
        words.append("Figures beside a top or an underside are offsets to the right of the axis, which is dash-dotted.")
    if inspection.height_datum is not None and any(face.kind == "wall" for face in inspection.faces):
        words.append(f"Figures beside a side are heights in {unit}.")
    return " ".join(words + ["Elements are outlined with dashes."] * bool(inspection.bridge.elements))


def _marks(subject: Subject, sheet: FaceSheet) -> list[Mark]:
    marks = [Mark(rings, DEFECT_COLOUR, defect.defect_id, filled=True) for defect, rings in sheet.defects]
    return marks + [Mark(lines, subject.colour(crack.grade.severity), crack.crack_id) for crack, lines in sheet.cracks]


def crack_photos(subject: Subject) -> Iterator[Block]:
    """Describes the worst cracks, and shows every other one that is in the standard's two worst states."""
    if not subject.cracks:
        return
    worst_states = list(subject.inspection.standard.table.labels)[-_PICTURED_STATES:]
    others = [crack for crack in subject.cracks[_DESCRIBED:] if (crack.grade.severity or -1) >= worst_states[0]]
    photos = _photos(subject, [*subject.cracks[:_DESCRIBED], *others])
    yield Heading("The worst cracks")
    for crack in subject.cracks[:_DESCRIBED]:
        photo = [Picture(photos[crack], "jpeg", crack.crack_id)] if crack in photos else []
        yield Row([photo, list(_description(subject, crack)), list(width_plot(subject, crack))], [30, 79, 65])
    if others:
        names = " or ".join(subject.states[severity] for severity in reversed(worst_states))
        yield Heading(f"Every other crack in {names}", 2)
        cells = [[Picture(photos[c], "jpeg", c.crack_id, caption=_caption(subject, c))] for c in others if c in photos]
        yield from in_rows(cells, _PHOTOS_ACROSS)


def _photos(subject: Subject, cracks: Sequence[Crack]) -> dict[Crack, bytes]:
    """Returns each crack's widest part from its photo. One that was drawn or cut is shown on its face's image."""
    photos = {crack: crack.evidence.chip for crack in cracks if crack.evidence.chip}
    lacking = set(cracks) - set(photos)
    for sheet in subject.sheets.values():
        for crack, lines in sheet.cracks:
            if crack in lacking and (crack not in photos or crack.face_ids[0] == sheet.face.face_id):
                photos[crack] = close_view(sheet, lines)
    return photos


def _caption(subject: Subject, crack: Crack) -> Text:
    figures, name = subject.figures, Span(shortened(crack.crack_id, _ID_CHARACTERS) + " ", bold=True)
    sizes = f"{figures.of(crack.grade.width_graded_mm, 'mm')} wide, {figures.of(crack.size.length_m, 'm')} long"
    return [
        name,
        subject.grade(crack.grade.severity),
        f"\n{sizes}\n{shortened(subject.where(crack), _PLACE_CHARACTERS)}",
    ]


def _description(subject: Subject, crack: Crack) -> Iterator[Paragraph]:
    figures, size, review = subject.figures, crack.size, crack.review
    grade = subject.grade(crack.grade.severity, ", close to a limit" * bool(crack.grade.borderline))
    yield Paragraph([Span(shortened(crack.crack_id, _ID_CHARACTERS) + "  ", bold=True), grade])
    words = f"{(crack.place.type or 'crack').capitalize()}, {figures.of(size.length_m, 'm')} long."
    words += _HIDDEN_BY.get(crack.appearance, "")
    if size.width_max_mm:
        mean = f"{figures.bare(size.width_mean_mm, 'mm')} ± {figures.of(size.width_sigma_mm, 'mm')}"
        words += f" Up to {figures.of(size.width_max_mm, 'mm')} wide; mean {mean}"
        words += "." if size.width_resolved else ", too fine for the pixels."
    if crack.grade.width_graded_mm and crack.grade.width_graded_mm != size.width_max_mm:
        source = "as gauged" if review.gauged_width_mm else "its widest stretch"
        words += f" Graded by {figures.of(crack.grade.width_graded_mm, 'mm')}, {source}."
    yield Paragraph(words)
    offset = "" if crack.place.offset_m is None else f", offset {figures.of(crack.place.offset_m, 'm', 1)}"
    yield Paragraph(f"On {shortened(subject.where(crack), _NOTE_CHARACTERS)}{offset}.")
    signed = ", ".join(filter(None, (review.state.capitalize(), review.reviewer, review.review_date)))
    overridden = " State set by the reviewer." * (subject.inspection.standard.scale in review.overrides)
    yield Paragraph(shortened(f"{signed}.{overridden} {review.note or ''}", _NOTE_CHARACTERS))
    yield Paragraph(shortened(crack.evidence.photo or "Drawn by the reviewer", _PLACE_CHARACTERS), "quiet")


def defect_table(subject: Subject) -> Table:
    """Returns a row for each defect, without the reviewer's notes."""
    figures, sheets = subject.figures, subject.sheets
    columns = [
        Column("Defect"),
        Column("Kind"),
        Column("Where", "prose"),
        figures.column("Area", "m2"),
        Column("State"),
    ]
    rows: list[list[Text | None]] = [
        [
            shortened(defect.defect_id, _ID_CHARACTERS),
            _kind(defect),
            f"{defect.element} ({defect.face_id})" if defect.element else sheets[str(defect.face_id)].title,
            figures.bare(defect.area_m2, "m2"),
            subject.grade(subject.severity_of(defect)),
            str(defect.survey_date or ""),
        ]
        for defect in subject.defects
    ]
    return Table([*columns, Column("First seen")], rows)


def other_defects(subject: Subject) -> Iterator[Block]:
    if not subject.defects:
        return
    sheets = subject.sheets
    yield Heading("Other defects")
    yield Paragraph("The reviewer drew and graded these.")
    yield _with_notes(defect_table(subject), subject.defects)
    views = {d: close_view(sheet, rings, DEFECT_COLOUR) for sheet in sheets.values() for d, rings in sheet.defects}
    cells = [
        [
            Picture(
                views[d],
                "jpeg",
                d.defect_id,
                caption=[Span(shortened(d.defect_id, _ID_CHARACTERS), True), f" {_kind(d)}"],
            )
        ]
        for d in subject.defects
    ]
    yield from in_rows(cells, _PHOTOS_ACROSS)


def _kind(defect: Defect) -> str:
    return defect.kind.replace("_", " ")


def _with_notes(table: Table, damage: Sequence[Crack | Defect]) -> Table:
    rows = [[*row, each.review.note or ""] for row, each in zip(table.rows, damage, strict=True)]
    return Table([*table.columns, Column("Note", "prose")], rows)


def crack_table(subject: Subject, cracks: Sequence[Crack]) -> Table:
    """Returns a row for each crack, without the reviewer's notes. `SCHEDULE_MARKS` explains it."""
    figures, stationed = subject.figures, subject.inspection.bridge.axis is not None
    columns = [Column("Crack"), Column("Where", "prose"), *[figures.column("Station", "m")] * stationed, Column("Type")]
    columns += [figures.column("Length", "m"), figures.column("Width", "mm"), Column("State"), Column("Review")]
    rows: list[list[Text | None]] = [
        [
            shortened(crack.crack_id, _ID_CHARACTERS),
            f"{shortened(crack.place.element or str(crack.place.face), _PLACE_CHARACTERS)} ({crack.face_ids[0]})",
            *[figures.bare(crack.place.station_m, "m")] * stationed,
            crack.place.type,
            figures.bare(crack.size.length_m, "m"),
            _graded_width(subject, crack),
            f"{crack.grade.severity_name}{'*' * bool(crack.grade.borderline)}",
            crack.review.state,
        ]
        for crack in cracks
    ]
    return Table(columns, rows)


def schedule(subject: Subject) -> Iterator[Block]:
    if not (cracks := subject.cracks[:_MOST_LISTED]):
        return
    words = SCHEDULE_MARKS
    if len(cracks) < len(subject.cracks):
        words += f" These are the worst {len(cracks):,}, and the spreadsheet has all."
    yield Heading("Schedule of cracks")
    yield Paragraph(words, "quiet")
    yield _with_notes(crack_table(subject, cracks), cracks)


def _graded_width(subject: Subject, crack: Crack) -> str | None:
    if (width := subject.figures.bare(crack.grade.width_graded_mm, "mm")) is None:
        return None
    return f"{width} g" if crack.review.gauged_width_mm else width if crack.size.width_resolved else f"~{width}"
