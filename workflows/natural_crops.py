"""Cuts out the sky, water and vegetation that the structure filter learns to drop.

Usage: python workflows/natural_crops.py DATA OUTPUT

The boxes are model-labelled: left, top, right and bottom, as shares of the picture. Overcast sky and bare soil
are left out, because from close by they look like paint and like asphalt.
"""

import sys
from pathlib import Path

from PIL import Image

PANORAMAS, GROUND, BRIGHTON = "backgrounds/panoramas", "backgrounds/ground", "uav/flights/p3_brighton/images"
BOXES = {
    "sky": [
        (f"{PANORAMAS}/dawn.jpg", 0, 0, 1, 0.4),
        (f"{PANORAMAS}/park.jpg", 0, 0, 1, 0.38),
        (f"{PANORAMAS}/sky.jpg", 0, 0, 1, 0.5),
        (f"{PANORAMAS}/sunrise.jpg", 0, 0, 1, 0.36),
        (f"{PANORAMAS}/sunset.jpg", 0.45, 0, 1, 0.38),
        (f"{PANORAMAS}/venice.jpg", 0, 0, 1, 0.38),
    ],
    "water": [(f"{PANORAMAS}/venice.jpg", 0.64, 0.44, 0.88, 0.6)],
    "trees": [
        (f"{PANORAMAS}/forest.jpg", 0, 0.02, 1, 0.4),
        (f"{GROUND}/IMG_9361.jpg", 0.76, 0.3, 1, 0.62),
        (f"{GROUND}/IMG_9417.jpg", 0.83, 0.1, 1, 1),
        (f"{BRIGHTON}/DJI_0018.JPG", 0, 0, 0.72, 1),
        (f"{BRIGHTON}/DJI_0021.JPG", 0, 0, 0.72, 1),
        (f"{BRIGHTON}/DJI_0024.JPG", 0, 0, 0.28, 1),
        (f"{BRIGHTON}/DJI_0027.JPG", 0, 0, 0.28, 1),
    ],
    "grass": [
        (f"{PANORAMAS}/park.jpg", 0, 0.55, 1, 0.95),
        (f"{PANORAMAS}/sunrise.jpg", 0.25, 0.55, 0.9, 0.95),
        (f"{BRIGHTON}/DJI_0024.JPG", 0.44, 0.05, 0.61, 0.62),
        (f"{BRIGHTON}/DJI_0027.JPG", 0.45, 0.35, 0.72, 0.98),
    ],
}


def main(data: Path, output: Path) -> None:
    for kind, boxes in BOXES.items():
        (output / kind).mkdir(parents=True, exist_ok=True)
        for number, (name, *shares) in enumerate(boxes):
            with Image.open(data / name) as image:
                box = [round(share * side) for share, side in zip(shares, 2 * image.size, strict=True)]
                image.crop(box).save(output / kind / f"{number}.png", compress_level=1)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
