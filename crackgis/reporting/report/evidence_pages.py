"""Writes what the report's figures rest on: gauge readings, coverage, method, standard and review."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial

import numpy as np

import crackgis
from crackgis.records.crack import Origin, Standing
from crackgis.records.review import ReviewState
from crackgis.reporting.document.blocks import Block, Bullets, Column, Facts, Heading, Paragraph, Table, Text
from crackgis.reporting.report.wording import Subject, listed
from crackgis.reporting.units import in_units
from crackgis.text import counted, shortened
from crackgis.views.coverage import typical_mm

# A note states a fact, and may go on to tell the pilot or the operator what to do. The summary of a run has that part.
_ADVICE = re.compile(
    r"--[a-z]|\b(fly|needs|would be better|would give|solve it|use a longer)\b"
    r"|^(add|check|draw|give|name|photograph|take|use)\b",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.;]) (?=\D)")
_ID_CHARACTERS = 16


def evidence_pages(subject: Subject) -> Iterator[Block]:
    yield from _coverage(subject)
    yield from _gauged(subject)
    yield from _method(subject)
    yield from _review(subject)


def without_advice(note: str) -> str | None:
    """Returns the facts of a note, or None if it is only about an option."""
    first, *rest = _SENTENCE_END.split(note)
    if first.startswith("--"):
        return None
    return " ".join([first, *(part for part in rest if not _ADVICE.search(part))]).rstrip(".;") + "."


def _coverage(subject: Subject) -> Iterator[Block]:
    inspection, figures = subject.inspection, subject.figures
    rows: list[list[Text | None]] = []
    for sheet in subject.sheets.values():
        parts = sheet.face.searched
        finest = typical_mm(parts) if len(parts) else (None, None)
        areas = (figures.bare(area_m2, "m2") for area_m2 in (sheet.face.area_m2, parts[:, 0].sum()))
        rows.append([sheet.title, *areas, *(figures.bare(each, "mm") for each in finest)])
    columns = [figures.column("Seen", "m2"), figures.column("Searched", "m2"), figures.column("Pixel", "mm")]
    yield Heading("Coverage")
    words = "The finest crack is the width that would be found on nine tenths of what was searched of a face."
    if used := sum(not photo.reason for photo in inspection.photos):
        words = f"The survey rests on {counted(used, 'photo')}. {words}"
    yield Paragraph(words)
    yield Table([Column("Face", "prose"), *columns, figures.column("Finest crack", "mm")], rows)


def _gauged(subject: Subject) -> Iterator[Block]:
    figures = subject.figures
    both = [crack for crack in subject.cracks if crack.review.gauged_width_mm and crack.size.width_max_mm]
    yield Heading("Gauged against measured widths")
    if not both:
        yield Paragraph("No measured crack was gauged on site, so the widths from the photos are unchecked.")
        return
    measured_mm, gauged_mm = np.array([(c.size.width_max_mm, c.review.gauged_width_mm) for c in both], float).T
    errors_mm = measured_mm - gauged_mm
    within = (np.abs(errors_mm) <= [2 * (crack.size.width_sigma_mm or 0) for crack in both]).sum()
    yield Paragraph(
        "The greatest widths measured on the photos differ from the gauge by "
        f"{figures.of(np.abs(errors_mm).mean(), 'mm')} on average, "
        f"with a bias of {figures.of(errors_mm.mean(), 'mm', sign='+')}. "
        f"Within two sigmas: {within} of {len(both)}."
    )
    rows: list[list[Text | None]] = [
        [
            shortened(crack.crack_id, _ID_CHARACTERS),
            *(figures.bare(each, "mm") for each in (gauged, crack.size.width_max_mm, crack.size.width_sigma_mm)),
            figures.bare(error_mm, "mm", sign="+"),
            " ".join(filter(None, (crack.review.reviewer, crack.review.review_date))),
        ]
        for crack, gauged, error_mm in zip(both, gauged_mm, errors_mm, strict=True)
    ]
    sizes = [figures.column(title, "mm") for title in ("Gauged", "Measured", "Sigma", "Difference")]
    yield Table([Column("Crack"), *sizes, Column("By", "prose")], rows)


def _method(subject: Subject) -> Iterator[Block]:
    inspection, standard, provenance = subject.inspection, subject.inspection.standard, subject.inspection.provenance
    source = "original photos" if any(not photo.reason for photo in inspection.photos) else "orthomosaic"
    yield Heading("Method and limits")
    yield Paragraph(
        f"A neural network traced the cracks on the {source}. Lengths are measured on the surface, with branches. "
        "Widths come from the grey-level profile across each crack. The greatest is the 95th percentile of 2 cm "
        "averages, and ± is one sigma of the mean. A crack is graded by its gauged width, or else by the greater of "
        "that greatest width and the mean of its widest 20 cm. A grade is close to a limit if two sigmas would "
        "change it."
    )
    yield Paragraph(
        "The network misses some cracks, and takes some joints and stains for cracks. It does not find cracks under "
        f"{provenance.shortest_px:.0f} pixels long, nor spalls, corrosion or anything under a coating. A crack under a "
        "deposit or sealant has no grade until it is gauged or marked sealed. One that holds dust may read too fine, "
        "and one with wet or stained lips too wide."
    )
    sigma = inspection.scale_sigma_percent
    checked = (
        "have been verified against it" if standard.verified else "have not been verified against an official edition"
    )
    yield Facts(
        [
            ("Scale", f"From {inspection.scale_source}" + ("" if sigma is None else f"; one sigma is {sigma:.1f}%")),
            (
                "Coordinates",
                inspection.crs.name + (f"; heights: {inspection.height_datum}" * bool(inspection.height_datum)),
            ),
            (
                "Software",
                f"Mapped by crackgis {provenance.product_version} with model {provenance.model_version}; "
                f"reported by {crackgis.__version__}",
            ),
            ("Standard", f"{standard.source or 'No source is given.'} The numbers {checked}."),
        ]
    )
    if notes := list(filter(None, map(without_advice, (*inspection.notes, *inspection.warnings)))):
        yield Heading("Notes on this survey", 2)
        yield Bullets(notes)
    materials = {standard.material, *(row.material for row in inspection.quantities)}
    for table in (table for material, table in standard.tables.items() if material in materials):
        rules = [[rule.label, rule.in_words(partial(in_units, units=subject.figures.units))] for rule in table.rules]
        yield Heading(table.name, 2)
        yield Table([Column("State"), Column("The worst that applies", "prose")], rules)


def _review(subject: Subject) -> Iterator[Block]:
    cracks, scale = subject.cracks, subject.inspection.standard.scale
    current = [crack for crack in subject.inspection.cracks if crack.standing is Standing.CURRENT]
    states = Counter(crack.review.state for crack in current)
    counts = {state.capitalize(): states[state] for state in ReviewState} | {
        "Drawn by the reviewer": sum(crack.origin is Origin.MANUAL for crack in cracks),
        "Split, merged, trimmed or reshaped": sum(c.origin is Origin.MODEL and c.edit is not None for c in cracks),
        "State set by the reviewer": sum(scale in crack.review.overrides for crack in cracks),
    }
    reviewers = sorted({crack.review.reviewer for crack in current if crack.review.reviewer})
    yield Heading("Review")
    yield Facts([(name, f"{count:,}") for name, count in counts.items()], across=2)
    yield Paragraph(
        "Rejected cracks count nowhere in this report." + f" Reviewed by {listed(reviewers, 20)}." * bool(reviewers)
    )
