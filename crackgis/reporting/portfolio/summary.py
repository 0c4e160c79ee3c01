"""Sums up the structures of an archive in plain words."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from crackgis.records.portfolio import StructureCondition
from crackgis.text import counted

_MOST_LISTED = 10


@dataclass(frozen=True)
class Portfolio:
    """The structures of an archive's index, in the order of their ranks."""

    index: Path
    structures: Sequence[StructureCondition]


def in_words(portfolio: Portfolio) -> str:
    """Returns how many structures are in each condition, and those that most need attention."""
    structures = portfolio.structures
    lines = [f"{portfolio.index.name} is up to date with the reviews of {counted(len(structures), 'structure')}:"]
    lines += [f"  {name:16}{count:6,}" for name, count in Counter(each.condition for each in structures).items()]
    if damaged := [each for each in structures if each.level][:_MOST_LISTED]:
        lines.append("The worst, and within a grade the fastest growing:")
    for each in damaged:
        growth = f", growing by {each.growth_m_per_year:,.2f} m a year" if each.growth_m_per_year else ""
        lines.append(f"  {each.rank:2}  {each.name}: {each.condition}, {each.length_m:,.2f} m of crack{growth}")
    return "\n".join(lines)
