"""Puts the inspection report together: the client's page first, then the evidence, the signature and the schedule."""

from collections.abc import Iterator, Sequence

from crackgis.records.change import Change
from crackgis.records.inspection import Inspection
from crackgis.reporting.document.blocks import Block, Document, Paragraph, Signature
from crackgis.reporting.report.client_page import client_page
from crackgis.reporting.report.damage_pages import crack_maps, crack_photos, other_defects, schedule, worst_colours
from crackgis.reporting.report.evidence_pages import evidence_pages
from crackgis.reporting.report.growth_pages import growth_pages
from crackgis.reporting.report.key_view import key_view
from crackgis.reporting.report.logo import logo_picture
from crackgis.reporting.report.quantity_tables import quantity_tables
from crackgis.reporting.report.wording import Figures, Subject
from crackgis.reporting.units import Units

_SIGNATURE = Signature(
    "Signature",
    "This report is a draft until the responsible engineer has signed it.",
    ("Name", "Qualification and registration", "Signature", "Place and date"),
)


def inspection_report(name: str, inspection: Inspection | None, changes: Sequence[Change], units: Units) -> Document:
    """Returns the report of a survey with its changes, or of the changes alone."""
    figures = Figures(units)
    if inspection is None:
        lacking = Paragraph("The last survey's file was not found, so only the changes are shown.", "note")
        blocks, subtitle, logo = [lacking, *growth_pages(None, changes, figures), _SIGNATURE], "Crack growth", None
    else:
        blocks = list(_sections(Subject(inspection, figures), changes))
        subtitle = "Crack survey" + f" of {inspection.date}" * bool(inspection.date)
        content = inspection.particulars.logo
        logo = logo_picture(content, f"{inspection.path}: in particulars, the logo") if content else None
    return Document(name, subtitle, blocks, logo, "us-letter" if units is Units.US else "a4")


def _sections(subject: Subject, changes: Sequence[Change]) -> Iterator[Block]:
    yield from client_page(subject, changes)
    yield from key_view(subject, worst_colours(subject))
    yield from quantity_tables(subject)
    yield from crack_maps(subject)
    yield from crack_photos(subject)
    yield from other_defects(subject)
    yield from growth_pages(subject, changes, subject.figures)
    yield from evidence_pages(subject)
    yield _SIGNATURE
    yield from schedule(subject)
