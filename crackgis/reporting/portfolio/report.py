"""Writes the report of a portfolio: a map by condition, the ranking, and each structure's quantities and surveys."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from crackgis.files import relative
from crackgis.records.portfolio import StructureCondition
from crackgis.reporting.document.blocks import (
    Block,
    Bullets,
    Column,
    Document,
    Heading,
    Paragraph,
    Span,
    Table,
    Text,
    Tiles,
)
from crackgis.reporting.portfolio.key_map import key_map
from crackgis.reporting.portfolio.tables import index_table
from crackgis.reporting.report.wording import Figures, amount, printed
from crackgis.reporting.units import Units
from crackgis.store.geopackage import GeoPackage
from crackgis.store.index import IndexedSurvey, Row, read_conditions, read_surveys, rows_of
from crackgis.store.schema import ELEMENT_FIGURES
from crackgis.store.styles import condition_colour
from crackgis.text import counted, shortened

_NAME_CHARACTERS, _MESSAGE_CHARACTERS = 60, 400
_MOST_ELEMENTS = 20  # of one structure; where none was drawn, every face is one
_FIGURE_TITLES = ("Total", "CS1", "CS2", "CS3", "CS4", "Not assessed")
_METHOD = (
    "A structure's condition is the worst state of any crack or other defect on it, as last seen. Structures are "
    "ranked by that, then by the length of crack added in a year, and then by the length in that state. The rank says "
    "where to look first. It is no load rating, and says nothing of the parts that the photos did not show."
)


def portfolio_report(name: str, package: GeoPackage, units: Units, folder: Path) -> Document:
    """Returns the report of an index. Its links to the surveys are from `folder`, where it is to be saved."""
    structures, figures = read_conditions(package), Figures(units)
    dates = sorted(str(each.survey_date) for each in structures if each.survey_date)
    when = f", last surveyed {' to '.join(dict.fromkeys((dates[0], dates[-1])))}" if dates else ""
    blocks = [*_overview(structures, figures), *_ranking(structures, figures)]
    blocks += _details(package, structures, figures, folder)
    subtitle = f"Condition of {counted(len(structures), 'structure')}{when}"
    return Document(name, subtitle, blocks, paper="us-letter" if units is Units.US else "a4")


def _overview(structures: Sequence[StructureCondition], figures: Figures) -> Iterator[Block]:
    counts, worst = Counter(each.condition for each in structures), structures[0]
    growing = sum(bool(each.grown_cracks or each.new_cracks) for each in structures)
    compared = sum(each.compared_with is not None for each in structures)
    yield Tiles(
        [
            (worst.condition, f"the worst state, on {counted(counts[worst.condition], 'structure')}")
            if worst.level
            else ("–", "no graded crack or defect"),
            (f"{growing:,} growing", f"of {compared:,} compared with an earlier survey")
            if compared
            else ("–", "no earlier survey to compare"),
            (
                counted(sum(each.cracks or 0 for each in structures), "crack"),
                f"{figures.of(sum(each.length_m or 0 for each in structures), 'm')} in all",
            ),
            (f"{sum(each.rank is None for each in structures):,}", "could not be assessed"),
        ]
    )
    if (picture := key_map(structures, figures.units)) is not None:
        yield picture
    examples = {each.condition: each for each in structures}
    yield Paragraph([_condition(each, f": {counts[name]:,}\u2003") for name, each in examples.items()])
    if unplaced := sum(each.place.is_empty for each in structures):
        yield Paragraph(f"Not on the map, for want of a position: {counted(unplaced, 'structure')}.", "quiet")


def _ranking(structures: Sequence[StructureCondition], figures: Figures) -> Iterator[Block]:
    numbered = any(each.structure_number for each in structures)
    columns = [Column("Rank", "number"), Column("Structure", "prose"), *[Column("No.")] * numbered, Column("Condition")]
    columns += [Column("Surveyed"), Column("Cracks", "number"), figures.column("Length", "m")]
    columns += [figures.column("Widest", "mm"), Column(f"Growth, {figures.unit('m')}/yr", "number")]
    rows: list[list[Text | None]] = [
        [
            str(each.rank) if each.rank else None,
            shortened(each.name, _NAME_CHARACTERS),
            *[each.structure_number and shortened(each.structure_number, 16)] * numbered,
            _condition(each),
            str(each.survey_date) if each.survey_date else None,
            None if each.cracks is None else f"{each.cracks:,}",
            figures.bare(each.length_m, "m"),
            figures.bare(each.widest_mm, "mm"),
            figures.bare(each.growth_m_per_year, "m"),
        ]
        for each in structures
    ]
    yield Heading("Ranking")
    yield Table(columns, rows)
    yield Paragraph(f"{_METHOD} A dash means unknown.", "quiet")
    if len(standards := sorted({each.standard for each in structures if each.standard})) > 1:
        words = f"Several standards were used ({', '.join(standards)}). Each state is ranked by its place in its own."
        yield Paragraph(words, "note")
    if unreviewed := [each for each in structures if each.unreviewed]:
        cracks = counted(sum(each.unreviewed or 0 for each in unreviewed), "crack")
        words = "Software found them, and some may be joints or stains."
        yield Paragraph(f"Not yet reviewed: {cracks} on {counted(len(unreviewed), 'structure')}. {words}", "note")


def _details(
    package: GeoPackage, structures: Sequence[StructureCondition], figures: Figures, folder: Path
) -> Iterator[Block]:
    surveys, elements, quantities = (
        defaultdict(list),
        defaultdict[str, list[Row]](list),
        defaultdict[str, list[Row]](list),
    )
    for survey in sorted(read_surveys(package), key=lambda each: str(each.survey_date or ""), reverse=True):
        surveys[survey.structure].append(survey)
    for name, rows in (("elements", elements), ("quantities", quantities)):
        for row in rows_of(index_table(package, name, figures.units).columns):
            rows[row["structure"]].append(row)
    yield Heading("Each structure", new_page=True)
    for each in structures:
        yield Heading(f"{each.rank}. " * bool(each.rank) + shortened(each.name, _NAME_CHARACTERS), 2)
        yield Paragraph([_condition(each, ". "), _findings(each, surveys[each.structure], figures)])
        if own := elements[each.structure] or quantities[each.structure]:
            yield from _quantities(own, figures.units)
        yield Bullets([_survey(survey, package.path.parent, folder) for survey in surveys[each.structure]])


def _condition(structure: StructureCondition, after: str = "") -> Span:
    return Span(structure.condition + after, swatch=condition_colour(structure))


def _findings(each: StructureCondition, surveys: Sequence[IndexedSurvey], figures: Figures) -> str:
    sentences = [f"Structure number {shortened(each.structure_number, 40)}."] if each.structure_number else []
    if each.cracks:
        worst = f", of which {figures.of(each.worst_length_m, 'm')} is in that state" if each.worst_length_m else ""
        sentences.append(f"It has {counted(each.cracks, 'crack')}, {figures.of(each.length_m, 'm')} in all{worst}.")
        if (unseen := each.cracks - sum(survey.cracks or 0 for survey in surveys if survey.current)) > 0:
            sentences.append(f"That includes {unseen:,} which only an earlier survey could see.")
    if each.defects:
        sentences.append(f"Other defects: {each.defects:,}, covering {figures.of(each.defects_m2, 'm2')}.")
    if each.compared_with:
        grown = counted(each.grown_cracks or 0, "crack")
        sentences.append(f"Since {each.compared_with}, {grown} grew and {each.new_cracks:,} appeared.")
    if each.searched_m2:
        sentences.append(f"Searched: {figures.of(each.searched_m2, 'm2', 1)}.")
    return " ".join([*sentences, shortened(each.message or "", _MESSAGE_CHARACTERS)]).strip()


def _quantities(rows: Sequence[Row], units: Units) -> Iterator[Block]:
    """Yields the table of elements or, under a standard that has no CS1 to CS4, that of each state's quantity."""
    by_survey = len({row["survey"] for row in rows}) > 1
    cells: list[list[Text | None]]

    def name(row: Row) -> str:
        return shortened(row["element"] + f" ({row['survey']})" * by_survey, _NAME_CHARACTERS)

    if "total" in rows[0]:
        whole = units is Units.US
        if len(rows) > _MOST_ELEMENTS:
            rows = sorted(rows, key=lambda row: (-row["cs4"], -row["cs3"], -row["cs2"]))
        columns = [Column("No."), Column("Unit"), *(Column(title, "number") for title in _FIGURE_TITLES)]
        cells = [
            [name(row), row["element_number"], printed(row["unit"])]
            + [amount(round(row[key]) if whole or row["unit"] == "each" else row[key]) for key in ELEMENT_FIGURES]
            for row in rows
        ]
    else:
        if len(rows) > _MOST_ELEMENTS:
            rows = sorted(rows, key=lambda row: -(row["severity"] or 0))
        columns = [Column("State"), Column("Quantity", "number"), Column("Unit")]
        cells = [[name(row), row["state"], amount(float(row["quantity"])), printed(row["unit"])] for row in rows]
    yield Table([Column("Element", "prose"), *columns], cells[:_MOST_ELEMENTS])
    if len(rows) > _MOST_ELEMENTS:
        yield Paragraph(
            f"These are the worst {_MOST_ELEMENTS} of {len(rows):,} rows. The spreadsheet has all.", "quiet"
        )


def _survey(survey: IndexedSurvey, index_folder: Path, folder: Path) -> Text:
    found = "failed" if survey.status == "failed" else "nothing searched"
    found = found if survey.cracks is None else counted(survey.cracks, "crack")
    path = survey.geopackage and (index_folder / survey.geopackage).resolve()
    link = None
    if path and path.is_file():
        link = quote(way) if not Path(way := relative(path, folder)).is_absolute() else path.as_uri()
    return [f"{survey.survey_date or 'Undated'}: ", Span(path.name if path else survey.survey, link=link), f", {found}"]
