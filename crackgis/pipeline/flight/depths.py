"""The depth maps of a flight's placed photos."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from crackgis.orientation.exterior import ExteriorOrientation
from crackgis.pipeline.tasks import Workers, listed, shared, task
from crackgis.surfaces.depth import DepthMap, confirmed, depth_map
from crackgis.surfaces.pictures import Posed, Reduced
from crackgis.surfaces.ribbed_walls import with_ribbed_walls

_FEWEST_TIES = 6
_MOST_CANDIDATES = 10


def depth_maps(exterior: ExteriorOrientation, pictures: Mapping[int, Reduced], workers: Workers) -> dict[int, DepthMap]:
    """Returns a map for each photo that shares tie points with another."""
    ties, neighbours = exterior.ties, _neighbours(exterior)
    photos = {i: shared(pictures[i].posed(exterior.placed[i].camera)) for i in neighbours}
    shown = {i: ties.points[ties.point[rows]] for i, rows in ties.rows_by_photo().items()}
    others = {i: listed(photos[j] for j in own) for i, own in neighbours.items()}
    matched = {i: task(depth_map, photos[i], shown[i], others[i]) for i in neighbours}
    checked = {
        i: task(_checked, photos[i], others[i], matched[i], *(matched[j] for j in own if j in matched))
        for i, own in neighbours.items()
    }
    return workers.compute_named("Measuring depth", checked)


def _checked(photo: Posed, neighbours: Sequence[Posed], own: DepthMap, *theirs: DepthMap) -> DepthMap:
    """Returns what the neighbours' maps confirm of a photo's own, with any ribbed wall filled in."""
    return with_ribbed_walls(confirmed(own, theirs), photo, neighbours)


def _neighbours(exterior: ExteriorOrientation) -> dict[int, list[int]]:
    """Lists for each photo those that share most tie points with it."""
    ties = exterior.ties
    if not len(ties.points):
        return {}
    shows = sparse.csr_array((np.ones(len(ties.photo), np.int32), (ties.photo, ties.point)))
    common, found = shows @ shows.T, {}
    for i in np.unique(ties.photo).tolist():
        row = slice(*common.indptr[i : i + 2])
        order = np.argsort(-common.data[row], kind="stable")
        others = common.indices[row][order][common.data[row][order] >= _FEWEST_TIES].tolist()
        if others := [j for j in others if j != i][:_MOST_CANDIDATES]:
            found[i] = others
    return found
