"""Tries a model on what was kept aside from it, and says whether it is better than the one it came from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from crackgis.geometry.grids import Pyramid
from crackgis.measurement.dropping.evidence import confirmed_probability, confirmed_u8
from crackgis.segmentation.segmenter import Segmenter
from crackgis.segmentation.tiling import block_shape
from crackgis.training.data import Labelled
from crackgis.training.lessons import NEAR_PX, Lesson, distances_px, traced_xy
from crackgis.training.metrics import count
from crackgis.training.reviews import Verdict
from crackgis.training.tiles import centreline_tile

_RENDERED_PICTURES, _RENDERED_PX = 96, 256
_RENDERED_SEED = 2**31  # no step of a run has it
_LEAST_KEPT = 0.97  # of the confirmed length that was found before
_MOST_FORGOTTEN = 0.05  # of the rendered cracks' length, some of which is much like any look-alike
_SCORE_NOISE = 0.02  # of centreline F1 on a labelled set
_LEAST_GAIN = 0.1  # of the length that was wrong before
_MOST_NEW_LINE = 0.25  # on unreviewed ground, as a share of all the line that the pictures had before


@dataclass(frozen=True)
class Scores:
    """Holds what one model does on the cracks that were kept aside."""

    false_m: float  # of the rejected, deleted and trimmed-off line, that it traces
    confirmed_m: float  # of the confirmed cracks, that it finds
    drawn_m: float  # of the drawn cracks, that it finds
    traced_px: int  # all that it traces in those pictures
    unreviewed_px: int  # of that, away from the reviewed lines
    rendered_share: float  # of the rendered cracks, that it finds
    centreline_f1: Mapping[str, float]  # on each labelled set
    stretches_m: Mapping[str, Sequence[float]]  # what it finds of each stretch of each confirmed crack, by its ID

    @property
    def merit_m(self) -> float:
        """The true length that it finds, less the false length that it traces."""
        return self.confirmed_m + self.drawn_m - self.false_m


@dataclass(frozen=True)
class Trial:
    """Holds the cracks and pictures that no training sees."""

    lessons: Sequence[Lesson]
    rendered: Sequence[Labelled]
    labelled: Mapping[str, Sequence[Labelled]]

    def length_m(self, verdict: Verdict) -> float:
        return sum(lesson.length_m for lesson in self.lessons if lesson.of.verdict is verdict)

    def scores(self, segmenter: Segmenter) -> Scores:
        found_m, traced_px, unreviewed_px = dict.fromkeys(Verdict, 0.0), 0, 0
        stretches_m: dict[str, list[float]] = {}
        for lesson in self.lessons:
            everywhere = np.ones(block_shape(*lesson.rgb.shape[:2]), bool)
            traces = traced_xy(confirmed_u8(segmenter, Pyramid(lesson.rgb), everywhere))
            own_m = lesson.length_m * float(np.mean(distances_px(lesson.stretch_xy, traces) <= NEAR_PX))
            found_m[lesson.of.verdict] += own_m
            if lesson.of.verdict is Verdict.CONFIRMED:
                stretches_m.setdefault(lesson.of.crack.crack_id, []).append(own_m)
            traced_px += len(traces)
            unreviewed_px += int(np.sum(distances_px(traces, lesson.line_xy) > NEAR_PX))
        segment = partial(confirmed_probability, segmenter)
        return Scores(
            false_m=found_m[Verdict.FALSE],
            confirmed_m=found_m[Verdict.CONFIRMED],
            drawn_m=found_m[Verdict.DRAWN],
            traced_px=traced_px,
            unreviewed_px=unreviewed_px,
            rendered_share=count(segment, self.rendered).scores()["centreline_recall"],
            centreline_f1={
                name: count(segment, each).scores()["centreline_f1"] for name, each in self.labelled.items()
            },
            stretches_m=stretches_m,
        )

    def objection(self, before: Scores, after: Scores) -> str | None:
        """Returns why a model should not replace the one that it came from, or None if it should."""
        kept_m = after.confirmed_m + _odd_stretch(before, after)[0]
        if kept_m < _LEAST_KEPT * before.confirmed_m:
            return f"it loses {1 - after.confirmed_m / before.confirmed_m:.0%} of the confirmed cracks' length"
        if after.drawn_m + kept_m < _LEAST_KEPT * (before.drawn_m + before.confirmed_m):
            return "it finds less of the drawn cracks"
        if after.rendered_share < before.rendered_share - _MOST_FORGOTTEN:
            return "it misses cracks on other concrete that it used to find"
        for name, score in before.centreline_f1.items():
            if after.centreline_f1[name] < score - _SCORE_NOISE:
                return f"it does worse on {name}"
        if after.unreviewed_px - before.unreviewed_px > _MOST_NEW_LINE * before.traced_px + self._drawn_px():
            return "it traces many new lines that no one has reviewed"
        corrected_m = before.false_m + self.length_m(Verdict.DRAWN) - before.drawn_m
        gains = [after.centreline_f1[name] - score for name, score in before.centreline_f1.items()]
        if after.merit_m - before.merit_m <= _LEAST_GAIN * corrected_m and max(gains, default=0) <= _SCORE_NOISE:
            return "it is no better"
        return None

    def in_words(self, before: Scores, after: Scores) -> str:
        """Returns a table of what the two models do."""
        rows = []
        if total_m := self.length_m(Verdict.FALSE):
            rows.append(
                (f"False line still traced, of {total_m:.2f} m", f"{before.false_m:.2f} m", f"{after.false_m:.2f} m")
            )
        for verdict, lengths_m in (
            (Verdict.CONFIRMED, (before.confirmed_m, after.confirmed_m)),
            (Verdict.DRAWN, (before.drawn_m, after.drawn_m)),
        ):
            if total_m := self.length_m(verdict):
                was, now = (f"{each / total_m:.0%}" for each in lengths_m)
                rows.append((f"{verdict.value.capitalize()} cracks found, of {total_m:.2f} m", was, now))
        was, now = (f"{each.rendered_share:.0%}" for each in (before, after))
        rows.append(("Simulated cracks found on other concrete", was, now))
        for name, score in before.centreline_f1.items():
            rows.append((f"Score on {name} (1 is perfect)", f"{score:.2f}", f"{after.centreline_f1[name]:.2f}"))
        lines = [f"  {name}: {was} before, {now} after" for name, was, now in rows]
        lost_m, crack_id = _odd_stretch(before, after)
        if lost_m > (1 - _LEAST_KEPT) * before.confirmed_m:
            lines.append(
                f"It no longer traces {lost_m:.2f} m of crack {crack_id}. Look at that crack: if all of it is real, "
                "the model will miss others like it."
            )
        return "\n".join(lines)

    def _drawn_px(self) -> int:
        """Returns the pixels of drawn crack in the pictures. As many again may have been missed, and not drawn."""
        return sum(len(lesson.line_xy) for lesson in self.lessons if lesson.of.verdict is Verdict.DRAWN)


def _odd_stretch(before: Scores, after: Scores) -> tuple[float, str]:
    """Returns the greatest loss on one stretch of a crack that is still mostly found, and that crack's ID.

    It is reported, and is not held against the model. A crack is often confirmed with a spur of the look-alike on it,
    and among a few cracks one stretch is several times the share that may be lost.
    """
    losses = [
        (float(np.max(np.subtract(was_m, after.stretches_m[crack_id]))), crack_id)
        for crack_id, was_m in before.stretches_m.items()
        if sum(after.stretches_m[crack_id]) > sum(was_m) / 2
    ]
    return max([(0.0, ""), *losses])


def rendered_pictures() -> list[Labelled]:
    """Returns the same rendered cracks and look-alikes at every call. They show what a model has forgotten."""
    rng = np.random.default_rng(_RENDERED_SEED)
    tiles = (centreline_tile(rng, [], [], _RENDERED_PX) for _ in range(_RENDERED_PICTURES))
    return [Labelled("rendered", rgb, label > 0) for rgb, label in tiles]
