"""The parts of a document. Text in them is only ever text: no writer reads any of it as markup."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

Colour = tuple[int, int, int]
TEXT_WIDTH_MM = 180.0  # on A4 and on US Letter


@dataclass(frozen=True)
class Span:
    text: str
    bold: bool = False
    swatch: Colour | None = None  # shown before the text
    link: str | None = None  # a relative URL


Text = str | Span | Sequence[str | Span]


@dataclass(frozen=True)
class Heading:
    text: str
    level: Literal[1, 2] = 1
    new_page: bool = False


@dataclass(frozen=True)
class Paragraph:
    text: Text  # its line breaks are kept
    style: Literal["plain", "quiet", "note"] = "plain"


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Text]


@dataclass(frozen=True)
class Facts:
    """Names with their values, `across` to a line."""

    pairs: Sequence[tuple[str, str]]
    across: int = 1


@dataclass(frozen=True)
class Tiles:
    """A few large figures side by side, each with the words that go under it."""

    pairs: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Column:
    title: str
    kind: Literal["word", "number", "prose"] = "word"  # only prose is wrapped


@dataclass(frozen=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[Text | None]]  # None is shown as a dash


@dataclass(frozen=True)
class Picture:
    content: bytes
    format: Literal["jpeg", "png", "svg"]  # an SVG must be our own, since HTML has it inline
    description: str  # for those who cannot see it
    width_mm: float | None = None  # or as wide as there is room for
    title: str | None = None
    caption: Text | None = None


@dataclass(frozen=True)
class Row:
    """Cells side by side, which stay on one page."""

    cells: Sequence[Sequence["Block"]]
    shares: Sequence[float]  # of the width


@dataclass(frozen=True)
class Signature:
    """Lines to write on, each with its name under it."""

    title: str
    words: str
    lines: Sequence[str]


Block = Heading | Paragraph | Bullets | Facts | Tiles | Table | Picture | Row | Signature


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    blocks: Sequence[Block]
    logo: Picture | None = None
    paper: Literal["a4", "us-letter"] = "a4"


def spans_of(text: Text | None) -> list[Span]:
    parts = ["–"] if text is None else [text] if isinstance(text, str | Span) else text
    return [Span(part) if isinstance(part, str) else part for part in parts]


def in_rows(cells: Sequence[Sequence[Block]], across: int) -> Iterator[Row]:
    """Yields the cells in rows of equal shares."""
    for start in range(0, len(cells), across):
        row = cells[start : start + across]
        yield Row([*row, *[()] * (across - len(row))], [1] * across)


def hexadecimal(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)
