"""The rules that weigh a candidate's length against how sure the network is of it."""

from dataclasses import replace

import cv2
import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.geometry.grids import Pyramid
from crackgis.geometry.groups import connected_labels
from crackgis.geometry.polylines import line_length
from crackgis.measurement.cracks import CrackGraph
from crackgis.measurement.dropping.reasons import DropList, ImageDrops, Reason
from crackgis.measurement.graph import runs_by_piece
from crackgis.measurement.skeleton import Skeleton
from crackgis.records.observation import MeasuredCrack
from crackgis.segmentation.confirmation import BAND_PX, CRACK_U8, TRACE_U8, pixels_from
from crackgis.segmentation.segmenter import Segmenter
from crackgis.segmentation.structure_filter import built_blocks
from crackgis.segmentation.tiling import BLOCK_PX, block_shape

# A trace's evidence is its length in pixels, discounted steeply where the network is unsure.
# Of the picture's shorter side, that is enough for a trace which runs out of sight. A small picture cuts most cracks
# short; along a large one's rim, so low a bar would let in many scuffs and joints.
_ENOUGH_AT_EDGE = 0.025
_STEEPNESS = 8  # the power of the probability that a pixel counts for
# The least weight of a pixel above 0.5, so that length alone can carry a trace. The network is unsure of a faint line
# because it can hardly see it. Where it is unsure of a dark one, the line is more often a joint or a twig.
_LEAST_IF_FAINT, _LEAST_IF_DARK = 0.35, 0.15
_DARK_DEPTH = 0.2  # the share by which a dark line is darker than the ground beside it
_GROUND_PX = 25  # the window in which that ground is found
_BLACK_LEVEL = 5  # added to both, so that noise in deep shadow is no depth
_CELL_PX = 8  # traces in touching cells are one

_SHORTEST_CRACK_PX = 40
_LEAST_CONFIDENCE = 0.55  # a whole crack's mean probability


def confirmed_u8(
    segmenter: Segmenter, picture: Pyramid, wanted_blocks: Array, drops: ImageDrops | None = None
) -> Array:
    """Returns the (H, W) uint8 probability times 255, in which doubtful traces are lowered."""
    probability_u8 = segmenter.probability_u8(picture, wanted_blocks)
    if segmenter.draws_bands:
        rows, columns = demote_doubtful(probability_u8, picture[1], wanted_blocks, segmenter.limits.shortest_px)
        if drops:
            drops.add_pixels(Reason.DOUBTFUL, rows, columns)
    return probability_u8


def confirmed_probability(segmenter: Segmenter, rgb: Array, structure_filter: bool = False) -> Array:
    """Returns the (H, W) float32 probability of a whole image, in which doubtful traces are lowered."""
    picture = Pyramid(rgb)
    wanted_blocks = built_blocks(picture) if structure_filter else np.ones(block_shape(*rgb.shape[:2]), bool)
    return cv2.LUT(confirmed_u8(segmenter, picture, wanted_blocks), np.arange(256, dtype=np.float32) / 255)


def demote_doubtful(probability_u8: Array, rgb: Array, searched_blocks: Array, enough_px: float) -> tuple[Array, Array]:
    """Lowers short and unsure traces to below `TRACE_U8`, in place, and returns their pixels' rows and columns.

    They are pores, scuffs and bits of joints.
    """
    rows, columns = pixels_from(probability_u8)
    cell = rows // _CELL_PX, columns // _CELL_PX
    per_block = BLOCK_PX // _CELL_PX
    searched = searched_blocks.repeat(per_block, 0).repeat(per_block, 1).astype(np.uint8)
    searched = searched[: -(-probability_u8.shape[0] // _CELL_PX), : -(-probability_u8.shape[1] // _CELL_PX)]
    occupied = np.zeros_like(searched)
    occupied[cell] = 1
    count, labels = cv2.connectedComponents(occupied)
    trace, own_u8 = labels[cell], probability_u8[rows, columns]
    weight, is_crack = (own_u8 / 255) ** _STEEPNESS, own_u8 >= CRACK_U8
    if_faint_px, if_dark_px = (
        np.bincount(trace, np.maximum(weight, least * is_crack), count) / BAND_PX
        for least in (_LEAST_IF_FAINT, _LEAST_IF_DARK)
    )
    inner = cv2.erode(searched, np.ones((3, 3), np.uint8), borderValue=0)
    at_edge = np.bincount(trace, inner[cell] == 0, count) > 0
    needed_px = np.where(at_edge, min(_ENOUGH_AT_EDGE * min(probability_u8.shape), enough_px), enough_px)
    is_doubtful = if_faint_px < needed_px
    for index in np.flatnonzero(~is_doubtful & (if_dark_px < needed_px)):
        own = np.flatnonzero(is_crack & (trace == index))
        is_doubtful[index] = _depth(rgb, rows[own], columns[own]) >= _DARK_DEPTH
    doubtful = is_doubtful[trace]
    rows, columns = rows[doubtful], columns[doubtful]
    probability_u8[rows, columns] = own_u8[doubtful] * ((TRACE_U8 - 1) / 255)
    return rows, columns


def _depth(rgb: Array, rows: Array, columns: Array) -> float:
    """Returns the mean share by which the line under a trace's pixels is darker than the ground beside it."""
    top, left = max(rows.min() - _GROUND_PX, 0), max(columns.min() - _GROUND_PX, 0)
    part = rgb[top : rows.max() + _GROUND_PX, left : columns.max() + _GROUND_PX]
    grey, at = cv2.blur(cv2.cvtColor(part, cv2.COLOR_RGB2GRAY), (2, 2)), (rows - top, columns - left)
    floor = cv2.erode(grey, np.ones((BAND_PX, BAND_PX), np.uint8))[at].astype(float)
    ground = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((_GROUND_PX, _GROUND_PX), np.uint8))[at].astype(float)
    return float(np.mean((ground - floor) / (ground + _BLACK_LEVEL)))


def without_faint(skeleton: Skeleton, probability_u8: Array, drops: ImageDrops) -> Skeleton:
    """Keeps the pieces that the network somewhere calls a crack. `probability_u8` has one value for each point."""
    edges, piece = skeleton.edges, connected_labels(len(skeleton.points), skeleton.edges)
    edges = edges[np.isin(piece[edges[:, 0]], piece[probability_u8 >= CRACK_U8])]
    drops.add_lost(Reason.FAINT, skeleton, edges)
    return replace(skeleton, edges=edges)


def without_short(graph: CrackGraph, drops: DropList) -> CrackGraph:
    """Drops the cracks that are short even when every image's part is joined. They are nearly always texture."""
    points, samples, short = graph.points, graph.samples, np.zeros(len(graph.points), bool)
    for runs in runs_by_piece(len(points), graph.edges):
        length_px = sum(line_length(points[run]) / (samples.gsd_mm[run[0]] / 1000) for run in runs)
        short[np.concatenate(runs)] = length_px < _SHORTEST_CRACK_PX
    lost = short[graph.edges[:, 0]]
    drops.add_from_graph(Reason.SHORT, graph, graph.edges[lost])
    return replace(graph, edges=graph.edges[~lost])


def without_unsure(cracks: list[MeasuredCrack], drops: DropList) -> list[MeasuredCrack]:
    """Drops the cracks whose mean probability is low."""
    for crack in cracks:
        if crack.confidence < _LEAST_CONFIDENCE:
            drops.add_crack(Reason.LOW_CONFIDENCE, crack)
    return [crack for crack in cracks if crack.confidence >= _LEAST_CONFIDENCE]
