"""Parts the cloud into segments, each with one shape, so that no surfel is in two."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from crackgis.geometry.arrays import Array, norm, unit
from crackgis.geometry.face import Face, flat_face
from crackgis.geometry.groups import connected_labels
from crackgis.surfaces.fitting import fit_plane, thinned, with_fine_relief, with_relief
from crackgis.surfaces.fusion import Surfels
from crackgis.surfaces.growing import ON_SHAPE, Regions, grow_shapes

_RELIEF = 0.02  # of the range: a lesser step, such as a recessed panel, is relief and not another face
_HIGHEST_RELIEF_M = 0.06
_SMOOTH = 0.0015  # of the range: the scatter about a shape that is only the error of depth
_BROAD_SURFELS = 1500  # a plane of so many is a face, however rough
_ROUGH_RAD = np.radians(7)  # on a smaller one, a quarter of the normals may turn by more
_BENT_RAD = np.radians(12)  # between one third of it and another
_CORE = np.cos(np.radians(15))  # surfels whose normals are this near the shape's are fitted
_FEWEST_FITTED = 30
_CREASE = np.cos(np.radians(12))  # neighbours that meet at less are one sheet
_GENTLE = np.cos(np.radians(22))  # how far a sheet may turn from its plane
_PLAIN_GAP = 0.6  # of the range, between pieces of one plane
_FREEFORM_TURN = np.cos(np.radians(58))  # how far a freeform piece may turn from the way that it faces
_FEWEST_FREEFORM = 120
_FACET_ROUNDS = 3
_AMONG = 0.4  # of a facet's border
_HUMP = np.cos(np.radians(35))  # how far a hump's flank may turn from its face
_SMOOTH_STEP = np.sin(np.radians(10))  # of a link, out of its surfel's plane
_FREEFORM_SLOPE = 0.18  # the median of a fine relief's
_NEAR_SIZE = 1.5  # times the usual surfel's; larger ones were seen from far off
_EXACT_ROUNDS = 4  # of fitting a fine relief to an imported surface
_FREEFORM_STEP = 1.5  # surfels between the nodes of a freeform relief
_FREEFORM_ROUNDS = 2
_EXACT_QUANTILE = 0.99  # of the misses, which stands for an imported surface's scatter
_SCATTER_QUANTILE = 0.9  # the same for depth, which has outliers
_EXACTLY_SMOOTH = _SMOOTH / 3  # the scatter allowed on an imported surface
_UNEVEN = 1.6 * _SMOOTH  # the scatter that calls for a fine relief
_LEAST_SPREAD = 5  # in surfels, of a face with a fine relief; a narrower one is mostly edges
_FINE_STEP = 2.5  # surfels between the nodes of a fine relief
_FINE_NODES_A_RANGE = 10  # a relief with more nodes than this along the range is a fine one
_NEAR_SHAPE = 1.5 * ON_SHAPE  # of the range
_SMALL_SHAPE_REACH = 1.3 * ON_SHAPE  # of the range: what a small shape takes in
_NEARLY_ALL = 0.9  # of a shape's surfels


@dataclass(frozen=True)
class Segment:
    """Holds one face's shape, and the surfels that lie on it."""

    face: Face
    surfels: Surfels

    @cached_property
    def range_m(self) -> float:
        return float(np.median(self.surfels.range_m))

    @cached_property
    def uv(self) -> Array:
        return self.face.to_face(self.surfels.points)[:, :2]

    @cached_property
    def surfel_m(self) -> float:
        return float(np.median(self.surfels.size_m))


def segmented(cloud: Surfels, exact: bool = False) -> tuple[list[Segment], Array]:
    """Returns the segments, largest first, and each surfel's segment or -1. An `exact` cloud is not smoothed."""
    if len(cloud) < _FEWEST_FREEFORM:
        return [], np.full(len(cloud), -1)
    regions = grow_shapes(cloud)
    _dissolve_rough(cloud, regions)
    cores = regions.members()
    _spread(cloud, regions, cores)
    group = _sheets(cloud, regions, cores)
    group = _coplanar(cloud, regions, cores, group)
    regions.owner = np.append(group, -1)[regions.owner]
    pieces = list(_freeform(cloud, regions.owner < 0))
    for _ in range(_FACET_ROUNDS):
        if not _dissolve_facets(cloud, regions, [rows for _, rows in pieces]):
            break
        pieces = list(_freeform(cloud, regions.owner < 0))
    for base, rows in pieces:
        regions.owner[rows] = len(regions.shapes)
        regions.shapes.append(base)
    pairs = zip(regions.shapes, regions.members(), strict=True)
    found = [(shaped(base, cloud[rows], exact), rows) for base, rows in pairs if len(rows)]
    found.sort(key=lambda pair: -float((pair[0].surfels.size_m ** 2).sum()))
    for n, (_, rows) in enumerate(found):
        regions.owner[rows] = n
    return [segment for segment, _ in found], regions.owner


def shaped(base: Face, surfels: Surfels, exact: bool) -> Segment:
    """Fits a shape of the base's kind, with as much relief as the surfels need."""
    segment = Segment(base, surfels)
    # Surface that is seen from far off as well as from near is known by the near photos.
    points, range_m, surfel_m = surfels.points, segment.range_m, segment.surfel_m
    near = surfels.size_m <= _NEAR_SIZE * surfel_m
    if base.freeform:
        face = with_relief(replace(flat_face(points[near], base.axes[2]), freeform=True), points, range_m)
        step_m, rounds = (surfel_m, _EXACT_ROUNDS) if exact else (_FREEFORM_STEP * surfel_m, _FREEFORM_ROUNDS)
        return Segment(with_fine_relief(face, points, step_m, rounds), surfels)
    # Along an edge the surfels are mixed with the next face's, and would round this one off.
    alike = np.einsum("ij,ij->i", base.over(points)[1], surfels.normals)
    core = np.flatnonzero(alike >= min(_CORE, np.median(alike)))  # rows, since a long deck has millions to copy
    if base.radius_m is None and len(core) > _FEWEST_FITTED:
        base = fit_plane(points[core[thinned(len(core), 20_000)]], base.axes[2])
    some = surfels[core[thinned(len(core), 5000)]]

    def scatter(face: Face) -> float:
        return float(
            np.quantile(
                np.abs(face.over(some.points)[0]) / some.range_m, _EXACT_QUANTILE if exact else _SCATTER_QUANTILE
            )
        )

    if not exact and scatter(base) < _SMOOTH:
        return Segment(base, surfels)
    face = with_relief(base, points[core], range_m)
    if exact and scatter(face) > _EXACTLY_SMOOTH:
        face = with_fine_relief(face, points[near], surfel_m, _EXACT_ROUNDS)
    elif scatter(face) > _UNEVEN and np.std(face.to_face(some.points)[:, :2], axis=0).min() > _LEAST_SPREAD * surfel_m:
        face = with_fine_relief(face, points[near], _FINE_STEP * surfel_m, 1)
    if face.relief_step_m < range_m / _FINE_NODES_A_RANGE and face.radius_m is None:
        slopes = np.column_stack(
            [along @ face.axes[2] for along in replace(face, freeform=True).tangents(face.to_face(some.points)[:, :2])]
        )
        face = replace(face, freeform=bool(np.median(norm(slopes)) > _FREEFORM_SLOPE))
    return Segment(face, surfels)


def _relief_m(range_m: Array) -> Array:
    """Returns the highest step that counts as relief on a face seen from this range."""
    return np.clip(_HIGHEST_RELIEF_M, _NEAR_SHAPE * range_m, _RELIEF * range_m)


def _dissolve_rough(cloud: Surfels, regions: Regions) -> None:
    """Frees the small shapes that are only part of a carving, a hump or a bush.

    They are judged along their length, since across a narrow face its rounded edges would count as roughness.
    """
    for shape, rows in zip(regions.shapes, regions.members(), strict=True):
        if len(rows) >= _BROAD_SURFELS:
            continue
        points = cloud.points[rows]
        along = shape.axes[1] if shape.radius_m else np.linalg.eigh(np.cov(points.T))[1][:, 2]
        turned = (cloud.normals[rows] - shape.over(points)[1])[np.argsort(points @ along)]
        thirds = np.array([np.median(part, axis=0) for part in np.array_split(turned, 3)])
        if np.quantile(np.abs(turned @ along), 0.75) > _ROUGH_RAD or norm(np.ptp(thirds, axis=0)) > _BENT_RAD:
            regions.owner[rows] = -1


def _spread(cloud: Surfels, regions: Regions, cores: list[Array]) -> None:
    """Gives each shape the ownerless surfels that touch it and stand little off it. Only a broad one takes relief."""
    owner, limit_m = regions.owner, _relief_m(cloud.range_m)
    frontier = np.flatnonzero(owner >= 0)
    frontier = frontier[(cloud.links @ (owner < 0))[frontier]]
    while len(frontier):
        source, near = cloud.linked(frontier)
        source, near = source[owner[near] < 0], near[owner[near] < 0]
        shape_of, misfit = owner[source], np.empty(len(near))
        order = np.argsort(shape_of, kind="stable")
        for part in np.split(order, np.flatnonzero(np.diff(shape_of[order])) + 1) if len(near) else []:
            n, rows = int(shape_of[part[0]]), near[part]
            heights_m, normals = regions.shapes[n].over(cloud.points[rows])
            if len(cores[n]) < _BROAD_SURFELS:
                misfit[part] = np.abs(heights_m) / (_SMALL_SHAPE_REACH * cloud.range_m[rows])
                continue
            # A hump that rises smoothly out of a broad face belongs to it, however high.
            step = unit(cloud.points[rows] - cloud.points[source[part]])
            facing = np.einsum("ij,ij->i", normals, cloud.normals[rows]) > _HUMP
            smooth = facing & (np.abs(np.einsum("ij,ij->i", step, cloud.normals[rows])) < _SMOOTH_STEP)
            smooth &= np.einsum("ij,ij->i", cloud.normals[source[part]], cloud.normals[rows]) > _CREASE
            misfit[part] = np.minimum(np.abs(heights_m) / limit_m[rows], np.where(smooth, 0.99, 1))
        worst_first = np.argsort(-misfit, kind="stable")[np.count_nonzero(misfit >= 1) :]
        owner[near[worst_first]] = shape_of[worst_first]
        frontier = np.unique(near[worst_first])


def _sheets(cloud: Surfels, regions: Regions, cores: list[Array]) -> Array:
    """Joins shapes that continue each other, as on a cambered deck, or that are only relief on a larger one.

    Returns for each shape the index of the one that it now belongs to.
    """
    owner, shapes, links = regions.owner, regions.shapes, cloud.links.tocoo(copy=False)
    border = (owner >= 0)[links.row] & (owner >= 0)[links.col]
    border &= owner.astype(np.int32)[links.row] != owner.astype(np.int32)[links.col]  # half the memory, for each link
    contacts: list[dict[int, Array]] = [{} for _ in shapes]
    pair = owner[links.row[border]] * len(shapes) + owner[links.col[border]]
    order = np.argsort(pair, kind="stable")
    pairs, starts = np.unique(pair[order], return_index=True)
    for code, rows in zip(pairs.tolist(), np.split(links.col[border][order], starts[1:]), strict=False):
        contacts[code // len(shapes)][code % len(shapes)] = rows

    group = np.full(len(shapes), -1)
    for root in np.argsort([-len(rows) for rows in cores], kind="stable").tolist():
        if group[root] >= 0:
            continue
        group[root], pending = root, [root]
        while pending:
            shape = shapes[own := pending.pop()]
            for other, rows in contacts[own].items():
                if group[other] >= 0:
                    continue
                theirs = cloud[cores[other][thinned(len(cores[other]), 300)]]
                heights_m, normals = shape.over(theirs.points)
                alike = np.einsum("ij,ij->i", normals, shapes[other].over(theirs.points)[1]).mean()
                touching = cloud[rows]
                step_m = np.median(np.abs(shape.over(touching.points)[0] - shapes[other].over(touching.points)[0]))
                planes = shape.radius_m is None and shapes[other].radius_m is None
                gentle = planes and shapes[other].axes[2] @ shapes[root].axes[2] > _GENTLE
                if gentle and alike > _CREASE and step_m < ON_SHAPE * np.median(touching.range_m):
                    group[other] = root
                    pending.append(other)
                elif alike > _GENTLE and np.mean(np.abs(heights_m) < _relief_m(theirs.range_m)) > _NEARLY_ALL:
                    group[other] = root
    return group


def _coplanar(cloud: Surfels, regions: Regions, cores: list[Array], group: Array) -> Array:
    """Joins the pieces of one shape that a plain or hidden stretch parts, so that it can be filled in."""
    live = [n for n in np.argsort([-len(rows) for rows in cores], kind="stable").tolist() if len(cores[n])]
    some = {n: cloud[cores[n][thinned(len(cores[n]), 400)]] for n in live}
    roots = np.array([n for n in live if group[n] == n], int)
    middles = np.array([some[n].points.mean(axis=0) for n in roots]).reshape(-1, 3)
    reach_m = _relief_m(np.array([np.median(some[n].range_m) for n in roots]))
    waiting = np.ones(len(roots), bool)
    for k, root in enumerate(roots.tolist()):
        if not waiting[k]:
            continue
        waiting[k], shape, held = False, regions.shapes[root], some[root]
        while True:
            near = np.flatnonzero(waiting & (np.abs(shape.over(middles)[0]) < reach_m))
            joining = [j for j in near.tolist() if _continues(shape, held, some[roots[j]])]
            if not joining:
                break
            waiting[joining] = False
            group[np.isin(group, roots[joining])] = root
            held = Surfels.joined([held, *(some[roots[j]] for j in joining)])
            if shape.radius_m is None and len(cores[root]) < _BROAD_SURFELS:
                shape = fit_plane(held.points, shape.axes[2])
    return group


def _continues(shape: Face, held: Surfels, other: Surfels) -> bool:
    """Says whether other surfels lie on a shape, face its way, and come near those that it holds."""
    heights_m, normals = shape.over(other.points)
    range_m = float(np.median(other.range_m))
    if np.einsum("ij,ij->i", normals, other.normals).mean() < _GENTLE:
        return False
    on_shape = np.quantile(np.abs(heights_m), _NEARLY_ALL) < _NEAR_SHAPE * range_m
    return bool(on_shape and held.tree.query(other.points[::4])[0].min() < _PLAIN_GAP * range_m)


def _freeform(cloud: Surfels, free: Array) -> Iterator[tuple[Face, Array]]:
    """Yields the rest of the cloud in connected pieces that each face one way, with the plane across that way."""
    rows = np.flatnonzero(free)
    if len(rows) < _FEWEST_FREEFORM:
        return
    rest = cloud[rows]
    normals = unit(rest.smoothed(rest.smoothed(rest.smoothed(rest.normals))))
    pending = [np.arange(len(rest))]
    while pending:
        part = pending.pop()
        links = rest.links[part][:, part].tocoo()
        piece = connected_labels(len(part), np.column_stack([links.row, links.col]))
        if piece.max() > 0:
            order = np.argsort(piece, kind="stable")
            pieces = np.split(part[order], np.flatnonzero(np.diff(piece[order])) + 1)
            pending += [each for each in pieces if len(each) >= _FEWEST_FREEFORM]
            continue
        sample = normals[part[thinned(len(part), 500)]]
        way = sample[(sample @ sample.T > _FREEFORM_TURN).sum(axis=0).argmax()]
        way = unit(sample[sample @ way > _FREEFORM_TURN].mean(axis=0))
        facing = normals[part] @ way > _FREEFORM_TURN
        if facing.sum() >= _FEWEST_FREEFORM:
            yield replace(flat_face(rest.points[part[facing]], way), freeform=True), rows[part[facing]]
            pending += [part[~facing]] * (int((~facing).sum()) >= _FEWEST_FREEFORM)


def _dissolve_facets(cloud: Surfels, regions: Regions, freeform: list[Array]) -> bool:
    """Frees the small shapes that lie among freeform pieces, being only their flatter parts. Says if any did."""
    piece, found = np.full(len(cloud), -1), False
    for k, rows in enumerate(freeform):
        piece[rows] = k
    for n, rows in enumerate(regions.members() if freeform else []):
        if 0 < len(rows) < _BROAD_SURFELS:
            beside = cloud.linked(rows)[1]
            hosts = piece[beside[regions.owner[beside] != n]]
            around = sum(len(freeform[k]) for k in np.unique(hosts[hosts >= 0]).tolist())
            if around > len(rows) and np.mean(hosts >= 0) > _AMONG:
                regions.owner[rows], found = -1, True
    return found
