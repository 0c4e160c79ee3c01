"""Times the whole of `map` against pycolmap only orienting the same photos, on the same cores.

pycolmap holds the tagged lens, finds 2,048 features at 1,100 px, and matches each photo with the next six.
Its time leaves out its import, while that of `map` is the whole command's.

Usage: python benchmarks/against_colmap.py [WORD ...] [--rounds N]
"""

import tempfile
import time
from functools import partial
from pathlib import Path

import pycolmap
from inputs import REAL, named, source_of
from timing import CRACKGIS, commanded, heading, medians, parser_of, row

from crackgis.inputs.tags import read_photo
from crackgis.orientation.colmap import lens_params
from crackgis.pipeline.schedulers import default_cores

FEATURES, SIDE_PX, NEIGHBOURS = 2048, 1100, 6


def oriented_by_colmap(photos: Path, scratch: Path) -> int:
    """The number of photos in its largest model."""
    database, cores, cpu = scratch / "features.db", default_cores(), pycolmap.Device.cpu
    params = ",".join(map(str, lens_params(read_photo(min(photos.iterdir())).lens, 1)))
    pycolmap.extract_features(
        database,
        photos,
        camera_mode=pycolmap.CameraMode.SINGLE,
        reader_options=pycolmap.ImageReaderOptions(camera_model="OPENCV", camera_params=params),
        extraction_options=pycolmap.FeatureExtractionOptions(
            num_threads=cores, max_image_size=SIDE_PX, sift={"max_num_features": FEATURES}
        ),
        device=cpu,
    )
    pairing = pycolmap.SequentialPairingOptions(overlap=NEIGHBOURS, quadratic_overlap=False)
    pycolmap.match_sequential(database, pycolmap.FeatureMatchingOptions(num_threads=cores), pairing, device=cpu)
    options = pycolmap.IncrementalPipelineOptions(
        num_threads=cores,
        random_seed=0,
        extract_colors=False,
        ba_refine_focal_length=False,
        ba_refine_extra_params=False,
    )
    models = pycolmap.incremental_mapping(database, photos, scratch / "models", options)
    return max((model.num_reg_images() for model in models.values()), default=0)


def one_round(photos: Path) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        ours_s = commanded(*CRACKGIS, "map", photos, "-o", Path(scratch, "a.gpkg"))[0]
        start = time.perf_counter()
        oriented = oriented_by_colmap(photos, Path(scratch))
        theirs_s = time.perf_counter() - start
    return [oriented, ours_s, theirs_s, theirs_s / ours_s]


def main() -> None:
    given = parser_of(__doc__).parse_args()
    pycolmap.logging.minloglevel = pycolmap.logging.Level.ERROR.value
    heading("Photos", "pycolmap orients", "`map`, s", "pycolmap, s", "Times as fast")
    for name in named(given.words, [*REAL, "the girder bridge"]):
        photos = source_of(name)
        oriented, *figures = medians(partial(one_round, photos), given.rounds)
        row(name, f"{oriented:.0f} of {len(list(photos.iterdir()))}", *figures)


if __name__ == "__main__":
    main()
