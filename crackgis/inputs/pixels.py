"""Decodes a photo. Pixels stay as stored, unturned by EXIF, because that is what the lens describes."""

import struct
from pathlib import Path

import numpy as np
from PIL import Image

from crackgis.errors import UnusableFile
from crackgis.geometry.arrays import Array
from crackgis.inputs import jpeg
from crackgis.records.photo import Photo

HEIF = {".heic", ".heif", ".hif"}
# Pillow has no error of its own for a damaged file: a tag of the wrong type or count fails wherever it is first used.
DAMAGED_IMAGE_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    LookupError,
    TypeError,
    AttributeError,
    EOFError,
    struct.error,
)


def open_picture(path: Path) -> Image.Image:
    """Opens a picture by its content, since a phone's HEIC is often renamed `.jpg` on its way."""
    try:
        return Image.open(path)
    except Image.UnidentifiedImageError:
        import pillow_heif

        pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
        return Image.open(path)


def decode(photo: Photo, reduction: int = 1, rows: int | None = None) -> Array:
    """Returns a photo as (H, W, 3) uint8 at 1, 1/2, 1/4 or 1/8 of its size, rounded up.

    What lies below so many full-size `rows` may be left out. Give them only for a photo that is known to be whole.
    """
    return _decoded(photo, reduction, rows, "RGB")


def decode_grey(photo: Photo, reduction: int = 1, rows: int | None = None) -> Array:
    """Returns a photo's (H, W) brightness as `decode` does its colours. A JPEG stores it apart, so this is quicker."""
    return _decoded(photo, reduction, rows, "GRAY")[..., 0]


def _decoded(photo: Photo, reduction: int, rows: int | None, colours: str) -> Array:
    try:
        data = photo.path.read_bytes()
        if data.startswith(jpeg.START):
            height, width = -(-photo.height // reduction), -(-photo.width // reduction)
            top = jpeg.decode_top(data, rows, width, colours) if rows and rows < photo.height else None
            return jpeg.decode_jpeg(data, height, width, colours) if top is None else top
        with open_picture(photo.path) as image:
            converted = _in_bytes(image).convert("L" if colours == "GRAY" else colours)
            return np.atleast_3d(np.asarray(converted.reduce(reduction)))
    except DAMAGED_IMAGE_ERRORS as error:
        raise UnusableFile(photo.path, f"truncated or damaged ({error}); copy it from the card again") from None


def _in_bytes(image: Image.Image) -> Image.Image:
    """Reduces a 16-bit grey picture, which Pillow would clip to white, to the highest eight bits that it uses."""
    if not image.mode.startswith("I;16"):
        return image
    counts = np.asarray(image)
    return Image.fromarray((counts >> max(int(counts.max()).bit_length() - 8, 0)).astype(np.uint8))
