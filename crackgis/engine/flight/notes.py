"""What the user must know before trusting a survey's numbers."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from crackgis.engine.flight.orientation import Orientation
from crackgis.engine.options import Options
from crackgis.orientation.bundle import SOLVED_FOCAL_SIGMA
from crackgis.outputs.summary import counted
from crackgis.records import Photo

BLURRED_FROM_PX = 1.8
_WELL_PLACED_M = 0.05


def scale_source(oriented: Orientation, photos: Sequence[Photo], options: Options) -> str:
    """That of most photos."""
    placed = oriented.placement.placed
    imported = any(each.source == "imported" for each in placed.values())
    if np.mean([each.scale.from_range for each in placed.values()]) > 0.5:
        return "the distance given" if options.distance else "the laser range"
    if imported and not oriented.anchor_fitted:
        return "the imported poses"
    fixes = f"{'RTK' if any(photos[i].rtk == 'fixed' for i in placed) else 'plain GNSS'} positions"
    return f"the imported poses, fitted to {fixes}" if imported else f"image matches and {fixes}"


def flight_notes(oriented: Orientation, photos: Sequence[Photo], blurs_px: Mapping[int, float]) -> Iterator[str]:
    placed, tags = oriented.placement.placed, oriented.tags
    has_rtk = any(photos[i].rtk == "fixed" for i in placed)
    imported = any(each.source == "imported" for each in placed.values())
    yield from oriented.warnings
    if doubtful := [sigma for i in placed if (sigma := oriented.scale_sigma_of(i)) > 0.02]:
        where = "every size" if len(doubtful) == len(placed) else f"sizes from {counted(len(doubtful), 'photo')}"
        remedy = "Fly a wider block of overlapping photos" + ("." if has_rtk else ", with RTK.")
        yield f"The scale is uncertain: {where} may be out by {200 * max(doubtful):.0f}%. {remedy}"
    if (misfit := max(abs(each.scale.range_misfit) for each in placed.values())) > 0.1:
        yield (
            f"The laser range or --distance differs by {misfit:.0%} from the range that the photos "
            "and their positions give. Check it."
        )
    if oriented.frame.crs.geodetic_crs is None:
        yield "The survey is on a local grid, and has no place on a map. Name the poses' CRS with --input-crs."
    elif not has_rtk and (not imported or oriented.anchor_fitted):
        yield "There is no RTK fix, so the whole map may be a few metres from its true place."
    if imported and not oriented.anchor_fitted and not has_rtk:
        yield "No RTK fix confirms the imported poses, so sizes are only as true as their own control."
    if oriented.anchor_fitted and not tags.has_fix.any() and not tags.has_angles.any():
        yield "Nothing says which way is up, so the camera is taken to look down. Any face may be called a deck."
    if spots := sum(each.source == "tags" for each in placed.values()):
        yield (
            f"Placed by tags alone, for want of a match: {counted(spots, 'photo')}. Unless it is known, their surface "
            "is taken to be level or upright, and a crack may be cut or repeated where they meet."
        )
    if any(each.focal_sigma > SOLVED_FOCAL_SIGMA for each in placed.values()):
        yield (
            "The lens has no calibration in its tags, and this flight cannot solve one. So the scale of oblique views "
            "is uncertain, and a face may lie a percent or two of the range too near or far. Oblique photos solve it."
        )
    turn_rad = max(each.scale.turn_sigma_rad for each in placed.values())
    if has_rtk and (astray_m := 2 * turn_rad * float(np.median(oriented.placement.ties.range_m))) > _WELL_PLACED_M:
        yield (
            "Some photos lie close together or along one straight line, so their fixes hardly say how the surface is "
            f"turned. Sizes hold, but positions may be out by {100 * astray_m:.0f} cm. Fly a wider block."
        )
    if idle := sum(not oriented.views_of(i) for i in placed):
        yield f"Placed, but showing no face of the structure: {counted(idle, 'photo')}."
    aside = oriented.set_aside
    for what, area_m2 in (("ground or background", aside.background_m2), ("traffic", aside.traffic_m2)):
        if area_m2:
            yield f"Taken for {what}, and not searched: about {area_m2:,.1f} m2."
    if blurred := sum(blur_px >= BLURRED_FROM_PX for blur_px in blurs_px.values()):
        yield f"Blurred: {counted(blurred, 'photo')} (blur_px in the photos layer). The coverage layer allows for it."
