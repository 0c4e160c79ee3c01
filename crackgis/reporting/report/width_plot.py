"""Plots a crack's width along its length, against the limits of its table."""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from crackgis.geometry.arrays import norm
from crackgis.geometry.polylines import line_length
from crackgis.records.crack import Crack
from crackgis.reporting.document.blocks import Picture
from crackgis.reporting.document.svg import INK, QUIET, Figure
from crackgis.reporting.report.wording import Subject
from crackgis.reporting.units import in_units, round_number

_WIDTH_MM, _HEIGHT_MM = 64.0, 28.0
_LEFT_MM, _RIGHT_MM, _TOP_MM, _BOTTOM_MM = 8.0, 63.0, 2.0, 23.0  # the axes' ends


def width_plot(subject: Subject, crack: Crack) -> Iterator[Picture]:
    """Yields the plot, if the crack has widths. Its lines are laid end to end, the longest first."""
    widths = crack.widths[np.isfinite(crack.widths.width_mm)]
    if not crack.widths.greatest_mm or not crack.lines:
        return
    lines = sorted(crack.lines, key=line_length, reverse=True)
    steps_m = np.concatenate([np.append(0, norm(np.diff(line, axis=0))) for line in lines])
    nearest = KDTree(np.concatenate(lines)).query(widths.points)[1]
    line_of, order = np.repeat(np.arange(len(lines)), list(map(len, lines)))[nearest], np.argsort(nearest)
    factor, length_m = in_units("mm", subject.figures.units)[0], max(float(steps_m.sum()), 1e-6)
    step_mm = round_number(factor * widths.greatest_mm / 2) / factor
    top_mm = step_mm * (widths.greatest_mm // step_mm + 1)
    x = np.interp(np.cumsum(steps_m)[nearest], (0, length_m), (_LEFT_MM, _RIGHT_MM))
    y = np.interp(widths.width_mm, (0, top_mm), (_BOTTOM_MM, _TOP_MM))

    standard, figure = subject.inspection.standard, Figure(_WIDTH_MM, _HEIGHT_MM)
    material = next((row.material for row in subject.inspection.quantities if row.element == crack.place.element), "")
    limits_mm = [limit for limit in standard.tables.get(material, standard.table).limits_mm if limit < top_mm]
    levels = np.interp(limits_mm, (0, top_mm), (_BOTTOM_MM, _TOP_MM))
    figure.lines([np.array([(_LEFT_MM, _TOP_MM), (_LEFT_MM, _BOTTOM_MM), (_RIGHT_MM, _BOTTOM_MM)])], QUIET)
    figure.lines([np.array([(_LEFT_MM, level), (_RIGHT_MM, level)]) for level in levels], QUIET, 0.12, "0.8 0.8")
    figure.lines(np.split(np.column_stack([x, y])[order], np.flatnonzero(np.diff(line_of[order])) + 1), INK, 0.3)
    beside = {_TOP_MM: f"{top_mm * factor:g}", (_TOP_MM + _BOTTOM_MM) / 2: subject.figures.unit("mm"), _BOTTOM_MM: "0"}
    for level, text in beside.items():
        figure.text(text, (_LEFT_MM - 1, level), "end", QUIET)
    figure.text("Width along it; limits dashed", (_LEFT_MM, _BOTTOM_MM + 2.5), colour=QUIET)
    figure.text(subject.figures.of(crack.size.length_m, "m"), (_RIGHT_MM, _BOTTOM_MM + 2.5), "end", QUIET)
    yield figure.picture(f"The width along {crack.crack_id}")
