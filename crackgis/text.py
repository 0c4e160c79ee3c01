"""Small helpers for the sentences that users read."""

import re

_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufeff\ufffe\uffff]")


def counted(number: int, noun: str) -> str:
    """Returns the number with its noun, such as "1 crack" or "1,200 cracks"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Returns the text with a space for each control character but the line break."""
    return _UNPRINTABLE.sub(" ", text.replace("\r\n", "\n"))


def shortened(text: str, most: int) -> str:
    """Returns the text as one line of at most so many characters."""
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 1] + "…"
