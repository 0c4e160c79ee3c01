"""Shows the engine's quantities: how much of each element is in each state."""

from __future__ import annotations

from typing import Any, Mapping, Sequence

from .widgets import Table

UNITS = {"m2": "m²", "m": "m", "each": "each"}
# The states that are no grade: their headings, and whether they stand before the grades or after.
_OTHERS = {"sound": ("Sound", -1), "cracked, not graded": ("Ungraded", 100), "not assessable": ("Unseen", 101)}

Rows = Sequence[Mapping[str, Any]]


def in_a_line(rows: Rows, element: str) -> str:
    """Returns how much of one element is in each grade."""
    own = [each for each in rows if each["element"] == element]
    graded = [f"{each['quantity']:,.2f} {each['state']}" for each in own if each["severity"] is not None]
    if not graded:
        return ""
    return f"{element}, of {sum(each['quantity'] for each in own):,.1f} {UNITS[own[0]['unit']]}: {', '.join(graded)}."


def fill(table: Table, rows: Rows, numbers: Mapping[str, str | None]) -> None:
    """Gives a table a row for each element, and a column for each state that any is in."""
    states = sorted({(_rank(each), each["state"]) for each in rows})
    ranks = dict(states)  # two materials may have other names for one severity
    words = [_OTHERS[state][0] if state in _OTHERS else state.split()[0] for state in ranks.values()]
    if len(set(words)) < len(words):  # such as "Scale 1" and "Scale 2"
        words = [_OTHERS[state][0] if state in _OTHERS else state for state in ranks.values()]
    table.set_headings(["Element", "No.", "Total", *words], ["", "Its element number", "", *ranks.values()])
    for element in dict.fromkeys([*numbers, *(each["element"] for each in rows)]):
        own = [each for each in rows if each["element"] == element]
        amounts = {_rank(each): each["quantity"] for each in own}
        whole = bool(own) and own[0]["unit"] == "each"
        total = f"{sum(amounts.values()):,.{0 if whole else 1}f} {UNITS[own[0]['unit']]}" if own else ""
        cells = [f"{amounts[rank]:,.{0 if whole else 2}f}" if amounts.get(rank) else "" for rank in ranks]
        table.add([element, numbers.get(element), total, *cells], element)


def _rank(quantity: Mapping[str, Any]) -> int:
    return _OTHERS[quantity["state"]][1] if quantity["severity"] is None else quantity["severity"]
