"""Parts an archive's files into structures by place, and into surveys by date."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import count
from pathlib import Path

import numpy as np
import shapely

from crackgis.geometry.arrays import Array
from crackgis.geometry.frames import on_globe
from crackgis.geometry.groups import clusters
from crackgis.growth.rerun import SAME_JOB_DAYS
from crackgis.pipeline.archive.catalogue import Item
from crackgis.pipeline.archive.plan import Planned
from crackgis.store.index import IndexedFile

_SAME_STRUCTURE_M = 100.0
_BY_OUTLINE_M = 50.0
_SAME_JOB = timedelta(days=SAME_JOB_DAYS)
_SAME_FLIGHT = timedelta(hours=2)
_M_PER_DEGREE = 111_200.0

Names = Mapping[Path, tuple[str, str]]  # the survey and the structure that each file had in the last run


def group(
    items: Sequence[Item], outlines: Mapping[str, shapely.Geometry], listed: Sequence[IndexedFile]
) -> list[Planned]:
    """Returns the surveys, under the names that their files had when they were last `listed` in the index."""
    earlier = _earlier_names(items, listed)
    placed = [item for item in items if item.outline is not None]
    sites: dict[object, list[Item]] = defaultdict(list)
    for item, site in zip(placed, sites_of([item.outline for item in placed], outlines), strict=True):
        sites[site].append(item)
    sites |= {item.path: [item] for item in items if item.kind == "orthomosaic" and item.outline is None}
    visits = [(site, visit) for site, members in sites.items() for visit in _visits(members)]
    _join_unplaced([visit for _, visit in visits], [item for item in items if item.outline is None])

    # Files have the first claim on the names that they had, so that a new card renames nothing.
    taken = {name.casefold() for name in outlines} | {"index"}
    structures: dict[object, str] = {site: site for site in sites if isinstance(site, str)}
    structures |= _kept({site: sites[site] for site in sites if site not in structures}, earlier, 1, taken)
    structures |= {site: unused_name(_place(sites[site]), taken) for site in sites if site not in structures}
    taken = {"index"}
    names = _kept(dict(enumerate(visit for _, visit in visits)), earlier, 0, taken)
    # An index of format 2 knows its files only by their paths. If they have all gone from there, they may have moved.
    taken |= {str(file.survey).casefold() for file in listed if file.identity or Path(file.path) in earlier}
    surveys = []
    for n, (site, visit) in enumerate(visits):
        first = visit[0]
        when = first.path.stem if first.kind == "orthomosaic" else first.taken.date() if first.taken else "undated"
        name = names.get(n) or unused_name(f"{structures[site]}_{when}", taken)
        options = {"structure": site} if isinstance(site, str) else {}
        surveys.append(Planned(name, structures[site], sorted(item.path for item in visit), options))
    return sorted(surveys, key=lambda survey: (survey.structure, survey.name))


def _earlier_names(items: Sequence[Item], listed: Sequence[IndexedFile]) -> Names:
    by_path, by_identity = {Path(file.path): file for file in listed}, {file.identity: file for file in listed}
    found = (
        (item.path, by_path.get(item.path) or (item.identity and by_identity.get(item.identity))) for item in items
    )
    return {path: (str(file.survey), str(file.structure)) for path, file in found if file}


def sites_of(shapes: Sequence[shapely.Geometry], outlines: Mapping[str, shapely.Geometry]) -> list[object]:
    """Returns, for each shape in WGS 84, the name of its outline or else the number of its cluster."""
    if not shapes:
        return []
    places = shapely.get_coordinates(shapely.centroid(shapes))
    sites, nearest_m = np.full(len(shapes), None, object), np.full(len(shapes), _BY_OUTLINE_M)
    tree = shapely.STRtree(shapely.points(places))
    for name, outline in outlines.items():
        scale: Array = _M_PER_DEGREE * np.array([np.cos(np.radians(outline.centroid.y)), 1])
        near = tree.query(outline.buffer(_BY_OUTLINE_M / scale[0]))
        distance_m = shapely.distance(shapely.transform(outline, scale.__mul__), shapely.points(places[near] * scale))
        nearer = distance_m < nearest_m[near]
        sites[near[nearer]], nearest_m[near[nearer]] = name, distance_m[nearer]
    if (free := nearest_m == _BY_OUTLINE_M).any():
        sites[free] = clusters(on_globe(places[free]), _SAME_STRUCTURE_M).tolist()
    return list(sites)


def _visits(site: Sequence[Item]) -> list[list[Item]]:
    visits: list[list[Item]] = []
    last = datetime.min
    for taken, _, item in sorted((item.taken, item.path, item) for item in site if item.taken):
        if taken - last > _SAME_JOB:
            visits.append([])
        visits[-1].append(item)
        last = taken
    # Without a date, only its folder says which visit a photo is of.
    by_folder = {item.path.parent: visit for visit in visits for item in visit}
    for item in (item for item in site if not item.taken):
        if item.kind == "orthomosaic":
            visits.append([item])
        elif item.path.parent in by_folder:
            by_folder[item.path.parent].append(item)
        else:
            visits.append(by_folder.setdefault(item.path.parent, [item]))
    return visits


def _join_unplaced(visits: Sequence[list[Item]], items: Iterable[Item]) -> None:
    """A photo without a fix joins by time, and one that cannot be used goes with most of its folder."""
    by_hour, in_folder = defaultdict(list), defaultdict[Path, Counter[int]](Counter)
    for n, visit in enumerate(visits):
        for item in (item for item in visit if item.kind == "photo"):
            in_folder[item.path.parent][n] += 1
            if item.taken:
                by_hour[_hour(item.taken)].append((item.taken, item.path.parent, item.camera, n))
    for item in items:
        if item.kind == "photo" and item.taken:
            # Two crews may be flying at once, so its own folder and camera come before the nearest moment.
            rivals = [
                (camera != item.camera, folder != item.path.parent, abs(taken - item.taken), n)
                for hour in range(_hour(item.taken) - 2, _hour(item.taken) + 3)
                for taken, folder, camera, n in by_hour.get(hour, ())
                if abs(taken - item.taken) <= _SAME_FLIGHT
            ]
            if rivals:
                visits[min(rivals)[-1]].append(item)
        elif item.kind in ("photo", "corrupt") and item.path.parent in in_folder:
            visits[in_folder[item.path.parent].most_common(1)[0][0]].append(item)


def _hour(moment: datetime) -> int:
    return 24 * moment.toordinal() + moment.hour


def _kept(groups: Mapping[object, list[Item]], earlier: Names, which: int, taken: set[str]) -> dict[object, str]:
    votes = Counter(
        (key, earlier[item.path][which])
        for key, items in groups.items()
        for item in items
        if item.path in earlier and item.kind != "corrupt"
    )
    names = {}
    for (key, name), _ in votes.most_common():
        if key not in names and name.casefold() not in taken:
            names[key] = name
            taken.add(name.casefold())
    return names


def _place(site: Sequence[Item]) -> str:
    first = min(site, key=lambda item: (item.taken or datetime.max, item.path))
    return first.path.stem if first.outline is None else place_name(first.outline)


def place_name(outline: shapely.Geometry) -> str:
    """Names a structure by its coordinates."""
    longitude, latitude = outline.centroid.coords[0]
    return f"{abs(latitude):.4f}{'NS'[latitude < 0]}_{abs(longitude):.4f}{'EW'[longitude < 0]}"


def file_stem(name: str) -> str:
    """Safe as a file's name on any system."""
    return re.sub(r"[^\w. -]", "_", name).strip(". ")[:70]


def unused_name(wanted: str, taken: set[str]) -> str:
    """Returns a name that is not taken, and takes it. Letter case does not tell two files apart on every system."""
    stem = file_stem(wanted)
    name = next(name for n in count(1) if (name := stem + f"_{n}" * (n > 1)).casefold() not in taken)
    taken.add(name.casefold())
    return name
