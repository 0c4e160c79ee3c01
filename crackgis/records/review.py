"""What a reviewer has said of one crack."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

UserValue = str | int | float | bytes
Digests = Mapping[str, int]  # of each entry of a review

WIDEST_GAUGED_MM = 500.0
_OVERRIDE, _COLUMN = "override:", "column:"
_PLAIN_ENTRIES = ("note", "gauged_width_mm", "reviewer", "review_date")


class ReviewState(StrEnum):
    UNREVIEWED = "unreviewed"
    CONFIRMED = "confirmed"
    REJECTED = "rejected"
    SEALED = "sealed"


@dataclass(frozen=True, slots=True)
class Review:
    state: ReviewState = ReviewState.UNREVIEWED
    note: str | None = None
    gauged_width_mm: float | None = None
    # By `Standard.scale`, since a severity of 3 means something else under another standard.
    overrides: Mapping[str, int] = field(default_factory=dict)
    reviewer: str | None = None
    review_date: str | None = None  # as it was typed
    user_values: Mapping[str, UserValue] = field(default_factory=dict)  # of the user's own columns, without NULLs

    def without_verdicts(self) -> "Review":
        """Returns what still holds of a crack that has changed since it was reviewed."""
        return replace(self, state=ReviewState.UNREVIEWED, gauged_width_mm=None, overrides={})

    def joined(self, other: "Review") -> "Review":
        """Returns the review of two cracks that are one. Both notes are kept, and the worse width and severity."""
        notes = dict.fromkeys(filter(None, (self.note, other.note)))
        gauged_mm = max(self.gauged_width_mm or 0, other.gauged_width_mm or 0)
        scales = {*self.overrides, *other.overrides}
        return Review(
            state=other.state if self.state is ReviewState.UNREVIEWED else self.state,
            note="\n".join(notes) or None,
            gauged_width_mm=gauged_mm or None,
            overrides={name: max(self.overrides.get(name, 0), other.overrides.get(name, 0)) for name in scales},
            reviewer=self.reviewer or other.reviewer,
            review_date=self.review_date or other.review_date,
            user_values={**other.user_values, **self.user_values},
        )

    def digests(self) -> Digests:
        """Returns enough to tell later which entries have been changed."""
        return {name: zlib.crc32(repr(value).encode()) for name, value in self._entries().items()}

    def rebased(self, inherited: Digests, earlier: "Review") -> "Review":
        """Returns the earlier survey's review, but for the entries changed here since `inherited` was taken over.

        Clearing an entry is a change too, so a rejection that was taken back does not return.
        """
        ours, theirs, now = self._entries(), earlier._entries(), self.digests()
        latest = {name: (theirs if now.get(name) == inherited.get(name) else ours).get(name) for name in ours | theirs}
        entries: dict[str, Any] = {name: value for name, value in latest.items() if value is not None}

        def group(prefix: str) -> dict[str, Any]:
            return {name.removeprefix(prefix): value for name, value in entries.items() if name.startswith(prefix)}

        return Review(
            state=ReviewState(entries.get("state", ReviewState.UNREVIEWED)),
            overrides=group(_OVERRIDE),
            user_values=group(_COLUMN),
            **{name: entries[name] for name in _PLAIN_ENTRIES if name in entries},
        )

    def _entries(self) -> dict[str, Any]:
        """Returns everything that has been said, by a name for each entry."""
        entries = {name: value for name in _PLAIN_ENTRIES if (value := getattr(self, name)) is not None}
        if self.state is not ReviewState.UNREVIEWED:
            entries["state"] = self.state.value
        entries |= {_OVERRIDE + scale: severity for scale, severity in self.overrides.items()}
        return entries | {_COLUMN + name: value for name, value in self.user_values.items()}


NO_REVIEW = Review()
