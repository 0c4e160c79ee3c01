"""Folders of labelled images."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from skimage.morphology import skeletonize

from crackgis.arrays import Array
from crackgis.errors import InputError

IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp"}
SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Labelled:
    rgb: Array  # (H, W, 3) uint8
    centreline_xy: Array  # (N, 2) pixels of the mask's skeleton


def image_files(folder: Path) -> list[Path]:
    files = sorted(p for p in folder.rglob("*") if p.suffix.lower() in IMAGE_SUFFIXES and not p.name.startswith("."))
    if not files:
        raise InputError(f"{folder}: no images found. Give a folder of JPEG, PNG or TIFF files.")
    return files


def read_rgb(path: Path) -> Array:
    data = np.fromfile(path, np.uint8)
    rgb = cv2.imdecode(data, cv2.IMREAD_COLOR_RGB) if data.size else None
    if rgb is None:
        raise InputError(f"{path}: not a readable image. Remove it or save it again.")
    return rgb


def split_folder(root: Path, split: str) -> Path | None:
    """`root/split` if it is there. A root that holds `images/` itself stands for every split but `val`."""
    if (root / split / "images").is_dir():
        return root / split
    return root if split != "val" and (root / "images").is_dir() else None


def read_labelled(folder: Path) -> list[Labelled]:
    """Reads `folder/images/NAME.*` with `folder/masks/NAME.*`, in which the bright pixels are crack."""
    masks = {path.stem: path for path in image_files(folder / "masks")}
    examples = []
    for path in image_files(folder / "images"):
        if path.stem not in masks:
            raise InputError(f"{path}: no mask. Add {folder / 'masks' / path.stem}.png, or remove the image.")
        rgb, mask = read_rgb(path), read_rgb(masks[path.stem]).max(axis=2)
        if mask.shape != rgb.shape[:2]:
            raise InputError(
                f"{masks[path.stem]}: the mask is {mask.shape[1]}x{mask.shape[0]} px but its image is "
                f"{rgb.shape[1]}x{rgb.shape[0]}. Export both at one size."
            )
        examples.append(Labelled(rgb, np.argwhere(skeletonize(mask > mask.max() / 2))[:, ::-1]))
    return examples


def read_split(root: Path, split: str) -> list[Labelled]:
    folder = split_folder(root, split)
    if folder is None:
        raise InputError(f"{root}: no {split} data. Expected images/ and masks/ there or under {split}/.")
    return read_labelled(folder)
