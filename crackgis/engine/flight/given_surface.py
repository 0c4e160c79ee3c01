"""Using `--surface`: its points join the tie points, once the photos have confirmed its heights."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial import KDTree

from crackgis.arrays import Array, norm
from crackgis.errors import InputError
from crackgis.geometry.camera import Camera
from crackgis.inputs.surface import HeightModel, Mesh
from crackgis.orientation.placement import WORST_SCALE_SIGMA, Placed, Placement
from crackgis.orientation.priors import FOCAL_SIGMA, Priors, Scale
from crackgis.orientation.ties import joined, ties_of_photo
from crackgis.surfaces.outlines import OFF_FACE
from crackgis.surfaces.raycast import visible_points

_FEWEST_POINTS = 12
_SAME_DATUM = 0.05  # of the range
_REMEDY = "Its heights are probably in another datum or unit. Export it in the poses' own, or leave out --surface."


def add_surface(
    surface: HeightModel | Mesh, placement: Placement, unplaced: Mapping[int, Camera], priors: Priors
) -> list[str]:
    """Also places the photos that have only their tags. Returns any warning."""
    cameras = placement.cameras | dict(unplaced)
    seen = {i: visible_points(camera, surface.triangles(camera), surface.one_sided) for i, camera in cameras.items()}
    seen = {i: points for i, points in seen.items() if len(points) >= _FEWEST_POINTS}
    if not seen:
        raise InputError(f"--surface {surface.path}: no photo looks at it; it lies over or beside them. {_REMEDY}")

    ties, measured = placement.ties, {}
    for i, rows in ties.rows_by_photo().items():
        if i in seen:
            measured[i] = _compared(cameras[i], seen[i], ties.points[ties.point[rows]]), 0.0
    for i in seen.keys() - measured.keys():
        if np.isfinite(priors.range_m[i]):
            spot = cameras[i].centre + priors.range_m[i] * cameras[i].axis
            measured[i] = _compared(cameras[i], seen[i], spot[None]), 3 * priors.range_sigma[i]
    ratio, warnings = 1.0, []
    if measured:
        ratio, rise_m = np.median([found for found, _ in measured.values()], axis=0)
        if abs(ratio - 1) > _SAME_DATUM + np.median([slack for _, slack in measured.values()]):
            where = f"{abs(rise_m):.2f} m {'above' if rise_m > 0 else 'below'}"
            raise InputError(f"--surface {surface.path}: it lies {where} what the photos show. {_REMEDY}")
    elif priors.held.any():
        warnings.append(
            "Nothing in the photos confirms that the heights of --surface are in the poses' datum. If they are not, "
            "every size is wrong. Check range_m in the photos layer, or give --distance."
        )
    else:
        raise InputError(
            f"--surface {surface.path}: nothing confirms that its heights are in the datum of the photos' altitudes, "
            "since they match no other and carry no laser range. Give the range with --distance METRES as well."
        )

    added = []
    for i, points in seen.items():
        camera, own_ratio = cameras[i], measured[i][0][0] if i in measured else ratio
        if i in unplaced:
            by_height = np.hypot(priors.sigma_m[i, 2] / np.median(norm(points - camera.centre)), FOCAL_SIGMA)
            sigma = float(priors.range_sigma[i] if i in measured else by_height)
            if sigma > WORST_SCALE_SIGMA or abs(own_ratio / ratio - 1) > 3 * np.hypot(sigma, by_height):
                continue
            placement.placed[i] = Placed(camera, "tags", i, Scale(sigma, i in measured), 0.0)
        elif abs(own_ratio / ratio - 1) > OFF_FACE + measured.get(i, (0, 0))[1]:
            continue  # it shows something that the surface lacks, such as a soffit
        # Matches are in register with the poses, so they say where exactly the surface is.
        shift = ratio if len(ties.points) or not priors.held.any() else 1.0
        added.append(ties_of_photo(i, camera, camera.centre + (points - camera.centre) / shift))
    placement.ties = joined([ties, *added])
    return warnings


def _compared(camera: Camera, on_surface: Array, known: Array) -> Array:
    """The surface's range over that of the known points, and its height over them, along the nearest rays."""
    theirs, ours = ((points - camera.centre) @ camera.rotation.T for points in (on_surface, known))
    nearest = KDTree(theirs[:, :2] / theirs[:, 2:]).query(ours[:, :2] / ours[:, 2:], 4)[1]
    ratio = np.median(theirs[nearest, 2], axis=1) / ours[:, 2]
    return np.median(np.column_stack([ratio, (ratio - 1) * (known - camera.centre)[:, 2]]), axis=0)
