"""Placing a flight's photos, and saying why any could not be placed."""

import numpy as np

from crackgis.engine.flight.anchoring import Anchor
from crackgis.engine.flight.pairing import Pairing
from crackgis.engine.options import Options
from crackgis.errors import InputError
from crackgis.inputs.survey import SurveyInputs, nothing_usable
from crackgis.orientation.placement import NO_FIX, UNSCALED, Placement, PosesDoNotFit, place
from crackgis.orientation.priors import Priors

_REMEDY = "Give the camera's distance from the surface with --distance METRES, or fly with RTK and 70% overlap."
_DIGITAL_ZOOM = "taken with digital zoom, which leaves its focal length unknown, and matches no wider photo"


def place_photos(usable: list[int], pairing: Pairing, priors: Priors, anchor: Anchor, options: Options) -> Placement:
    lenses = [photo.lens for photo in pairing.photos if photo.lens]
    try:
        pairing.workers.progress("Placing photos", 0, 1)
        placement = place(lenses, priors, pairing.matches, usable, anchor.scale, pairing.match_by_poses)
        pairing.workers.progress("Placing photos", 1, 1)
        pairing.features.clear()
        return placement
    except PosesDoNotFit:
        raise InputError(
            f"--poses {options.poses}: its poses do not fit what the photos show. Check that it was made from these "
            "very photos, not from undistorted copies or others of the same names."
        ) from None


def why_unplaced(index: int, pairing: Pairing, priors: Priors) -> str:
    if pairing.photos[index].digitally_zoomed:
        return _DIGITAL_ZOOM
    if not priors.has_fix[index]:
        return "is not in the pose file, and matches no photo that is" if priors.held.any() else NO_FIX
    return "could not be matched to another photo (blur, too little overlap or texture)"


def no_face(inputs: SurveyInputs, placement: Placement, priors: Priors) -> InputError:
    names, reasons = list(inputs.photos), set(placement.left_out.values())
    if len(placement.ties.points):
        return InputError(
            "The photos were placed, but show no flat or round face squarely. Aim the camera at the surface, within "
            "55 degrees of square, or give its shape with --surface."
        )
    if placement.placed:
        return InputError(
            "The photos have poses, but no two could be matched (too little overlap, or too plain a surface), so the "
            "surface's distance is unknown. Give it with --surface or --distance METRES."
        )
    if UNSCALED in reasons:
        return InputError(
            f"No source of scale: the photos were taken too close together for their positions to give one. {_REMEDY}"
        )
    if not any("could not be matched" in reason for reason in reasons):
        folder = inputs.photos[names[0]].path.parent
        return nothing_usable([folder], inputs.skipped | {names[i]: why for i, why in placement.left_out.items()})
    if np.isfinite(priors.range_m).any():
        return InputError(
            "The photos neither match each other nor carry gimbal angles, so they cannot be placed. "
            "Use the originals from the card, flown with 70% overlap."
        )
    return InputError(
        "No source of scale: no two photos could be matched (too little overlap, or too plain a surface), "
        f"and they carry no laser range. Height above take-off is not height above the structure. {_REMEDY}"
    )
