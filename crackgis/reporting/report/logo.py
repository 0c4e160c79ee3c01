"""Turns any picture into the logo that a survey keeps and its report shows."""

import io

from PIL import Image, ImageOps

from crackgis.errors import InputError
from crackgis.reporting.document.blocks import Picture

_LONGER_SIDE_PX = 1200  # which prints sharp
_WIDTH_MM, _HEIGHT_MM = 45.0, 18.0  # of the box that it is fitted into


def logo_picture(content: bytes, source: str) -> Picture:
    """Returns the picture as a PNG. `source` names it in an error."""
    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGBA")
    except (OSError, Image.DecompressionBombError):
        raise InputError(f"{source} cannot be read as a picture. Give a PNG or a JPEG.", option="logo") from None
    image.thumbnail((_LONGER_SIDE_PX, _LONGER_SIDE_PX))
    image.save(png := io.BytesIO(), "PNG")
    return Picture(png.getvalue(), "png", "Logo", min(_WIDTH_MM, _HEIGHT_MM * image.width / image.height))
