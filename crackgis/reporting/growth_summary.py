"""Sums up the changes between surveys, in numbers and in plain words."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from crackgis.records.change import Change, ChangeKind

CHANGE_WORDS = {
    ChangeKind.GROWN: "longer or wider, beyond the level of detection",
    ChangeKind.NEW: "absent before, though it could have been seen",
    ChangeKind.NOT_FOUND: "looked for, and gone",
    ChangeKind.FIRST_SEEN: "the earlier survey could not have seen it, or missed it",
    ChangeKind.NOT_OBSERVED: "not seen now, or not well enough to compare",
    ChangeKind.STABLE: "no change that can be detected",
}


@dataclass(frozen=True)
class Period:
    old_date: str
    new_date: str
    counts: dict[str, int]  # by change
    gained_m: float  # the length of new cracks and new stretches


@dataclass(frozen=True)
class Growth:
    """What `track` found."""

    output: Path
    periods: list[Period]  # one for each pair of surveys


def periods_of(changes: Sequence[Change]) -> list[Period]:
    """Returns the totals up to each survey, without the changes that have been withdrawn."""
    by_date = defaultdict(list)
    for change in changes:
        if not change.withdrawn:
            by_date[str(change.new.date)].append(change)
    periods = []
    for new_date, own in sorted(by_date.items()):
        counts, old_date = Counter(change.kind for change in own), max(str(change.old.date) for change in own)
        gained_m = sum(change.gained_m for change in own)
        periods.append(Period(old_date, new_date, {kind.value: counts[kind] for kind in ChangeKind}, gained_m))
    return periods


def period_lines(period: Period) -> list[str]:
    lines = [f"From {period.old_date} to {period.new_date}, {period.gained_m:,.2f} m of crack was added:"]
    return lines + [
        f"  {change:13}{count:7,}  {CHANGE_WORDS[ChangeKind(change)]}"
        for change, count in period.counts.items()
        if count
    ]


def in_words(growth: Growth) -> str:
    lines = [line for period in growth.periods for line in (*period_lines(period), "")]
    return "\n".join([*(lines or ["No survey has a crack.", ""]), "Open in QGIS:", f"  {growth.output}"])
