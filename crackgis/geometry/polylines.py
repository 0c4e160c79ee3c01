"""Measures, resamples and smooths polylines, each an (N, D) array of vertices."""

import numpy as np

from crackgis.geometry.arrays import Array, norm, unit

_KERNEL_SIGMAS = 3  # how far the smoothing kernel reaches each way


def stations(line: Array) -> Array:
    """Returns the distance along the polyline at each vertex."""
    return np.concatenate([[0.0], np.cumsum(norm(np.diff(line, axis=0)))])


def line_length(line: Array) -> float:
    return float(norm(np.diff(line, axis=0)).sum())


def resample(line: Array, step: float) -> Array:
    """Returns the polyline with the same ends, and evenly spaced vertices about `step` apart."""
    along = stations(line)
    at = np.linspace(0, along[-1], max(2, round(along[-1] / step) + 1))
    return np.column_stack([np.interp(at, along, column) for column in line.T])


def smooth_line(line: Array, sigma_vertices: float) -> Array:
    """Smooths with a Gaussian but keeps both ends in place, so that a straight line is not shortened."""
    radius = min(int(_KERNEL_SIGMAS * sigma_vertices + 0.5), len(line) - 1)
    if radius < 1:
        return line
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma_vertices) ** 2)
    before_start = 2 * line[0] - line[radius:0:-1]
    after_end = 2 * line[-1] - line[-2 : -radius - 2 : -1]
    padded = np.concatenate([before_start, line, after_end])
    return np.column_stack([np.convolve(column, kernel / kernel.sum(), "valid") for column in padded.T])


def tangents(line: Array) -> Array:
    """Returns the polyline's unit direction at each vertex."""
    padded = np.concatenate([line[:1], line, line[-1:]])
    return unit(padded[2:] - padded[:-2])
