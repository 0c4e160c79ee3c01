"""Runs pycolmap on the folder that `colmap.py` has filled. It is a script, for a process of its own."""

import json
import sys
from pathlib import Path

from crackgis.lifetime import end_with

_FEATURES = 4096


def main(folder: Path) -> None:
    """Reconstructs the photos in the folder, and saves each of COLMAP's models beside them."""
    import numpy as np
    import pycolmap

    job, database, images = json.loads((folder / "job.json").read_text()), folder / "features.db", folder / "images"
    pycolmap.set_random_seed(0)
    extraction = pycolmap.FeatureExtractionOptions(num_threads=job["threads"], sift={"max_num_features": _FEATURES})
    pycolmap.Database.open(database).close()
    for lens in job["lenses"]:
        reader = pycolmap.ImageReaderOptions(camera_model="OPENCV", camera_params=",".join(map(str, lens["params"])))
        pycolmap.import_images(database, images, pycolmap.CameraMode.SINGLE, lens["images"], reader)
    matching, cpu = pycolmap.FeatureMatchingOptions(num_threads=job["threads"]), pycolmap.Device.cpu
    # Features take most of the time, so the pairs without which the rest are of no use come first.
    for pairs in filter(None, (job["deciding"], job["pairs"])):
        names = sorted({name for pair in pairs for name in pair})
        pycolmap.extract_features(database, images, names, extraction_options=extraction, device=cpu)
        (listed := folder / "pairs.txt").write_text("".join(f"{first} {second}\n" for first, second in pairs))
        pycolmap.match_image_pairs(
            database, matching, pycolmap.ImportedPairingOptions(match_list_path=listed), device=cpu
        )
        with pycolmap.Database.open(database) as matched:
            if not matched.num_inlier_matches():
                return
    options = pycolmap.IncrementalPipelineOptions(
        num_threads=job["threads"],
        random_seed=0,
        min_model_size=2,
        extract_colors=False,
        ba_refine_focal_length=job["refine_lenses"],
        ba_refine_extra_params=job["refine_lenses"],
        triangulation={"ignore_two_view_tracks": False},
    )
    for number, model in pycolmap.incremental_mapping(database, images, folder / "models", options).items():
        posed = [model.image(i) for i in model.reg_image_ids()]
        np.savez(
            folder / f"model{number}.npz",
            photos=[int(Path(image.name).stem) for image in posed],
            poses=[image.cam_from_world().matrix() for image in posed],
            params=[model.camera(image.camera_id).params for image in posed],
            observations=[
                (row, seen.point3D_id, *seen.xy)
                for row, image in enumerate(posed)
                for seen in image.get_observation_points2D()
            ],
        )


if __name__ == "__main__":
    end_with(int(sys.argv[2]))
    main(Path(sys.argv[1]))
