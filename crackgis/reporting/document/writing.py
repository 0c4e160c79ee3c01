"""Writes a document in the format of a file's ending, and knows the files that it has written."""

from pathlib import Path

from crackgis.reporting.document.blocks import Document
from crackgis.reporting.document.html import GENERATOR, write_html

ENDINGS = (".pdf", ".html", ".htm")


def write_document(path: Path, document: Document) -> None:
    if path.suffix.lower() == ".pdf":
        from crackgis.reporting.document.pdf import write_pdf

        write_pdf(path, document)
    else:
        write_html(path, document)


def is_our_page(path: Path) -> bool:
    """Says whether a file is HTML that we wrote, and can write again. A PDF may have been signed since."""
    with path.open("rb") as file:
        return GENERATOR in file.read(400)
