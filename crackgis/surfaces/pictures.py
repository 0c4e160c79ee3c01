"""The reduced copy of a photo on which the surface is worked out."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
import simplejpeg

from crackgis.arrays import Array
from crackgis.geometry.camera import Camera, Lens

_REDUCTION = 4  # so a face 10 cm wide spans a dozen pixels, even in photos at 2 mm a pixel
_LEAST_SIDE_PX, _MOST_SIDE_PX = 320, 600
_SKY_LEVEL = 232
_SKY_BLUE_LEVELS, _SKY_GREEN_LEVELS = 70, 30  # over its red; white paint in the shade is as blue, but not as green


@dataclass(frozen=True)
class Reduced:
    """It is kept compressed, since a whole survey's are held at once."""

    jpeg: bytes
    size: tuple[int, int]
    reduction: float  # full-size pixels to one of these

    def grey(self) -> Array:
        return simplejpeg.decode_jpeg(self.jpeg, "GRAY")[..., 0]

    def sky_coloured(self) -> Array:
        """Flags, at half size, what is as blue as a clear sky, or as bright as a clouded one."""
        half = simplejpeg.decode_jpeg(self.jpeg, min_height=self.size[1] // 2, min_width=self.size[0] // 2)
        red, green, blue = (channel.astype(np.int16) for channel in cv2.split(half))
        return ((blue > _SKY_LEVEL) & (blue + 10 > red)) | ((blue > red + _SKY_BLUE_LEVELS) & (green > red + _SKY_GREEN_LEVELS))

    def rgb(self) -> Array:
        return simplejpeg.decode_jpeg(self.jpeg)

    def colours_at(self, places: Array) -> Array:
        """Returns the (N, 3) local mean colour at places given as shares of the height and the width."""
        small = cv2.blur(simplejpeg.decode_jpeg(self.jpeg, min_factor=8, min_height=1, min_width=1), (3, 3))
        return small[*(places * self.size[::-1] / 8).astype(int).T].astype(np.float32)

    def camera(self, full_size: Camera) -> Camera:
        """Returns the photo's camera in these pixels."""
        lens, by = full_size.lens, self.reduction
        centre = (lens.cx + 0.5) / by - 0.5, (lens.cy + 0.5) / by - 0.5
        distortion = lens.k1, lens.k2, lens.p1, lens.p2, lens.k3
        return replace(full_size, lens=Lens(*self.size, lens.fx / by, lens.fy / by, *centre, *distortion))


def reduced_copy(rgb: Array, reduction: int, lens: Lens) -> Reduced:
    """Makes the copy from a photo that is already reduced so many times."""
    long_px = max(lens.width, lens.height)
    shrink = float(np.clip(long_px / _REDUCTION, _LEAST_SIDE_PX, _MOST_SIDE_PX)) * reduction / long_px
    if shrink < 0.85:
        shrink = 0.5 if 0.45 < shrink < 0.56 else shrink  # OpenCV halves much faster
        rgb = cv2.resize(rgb, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    else:
        shrink = 1
    jpeg = simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), 96, colorsubsampling="420")
    return Reduced(jpeg, (rgb.shape[1], rgb.shape[0]), reduction / shrink)
