"""Decodes a JPEG, telling harmless quirks from damage to its pixels."""

import re
from contextlib import suppress

import simplejpeg

from crackgis.geometry.arrays import Array

START = b"\xff\xd8"
_END, _SCAN, _ADOBE, _COMMENT = 0xD9, 0xDA, 0xEE, 0xFE  # the second byte of each marker
_APPLICATION = range(0xE0, 0xF0)
_SEQUENTIAL = (0xC0, 0xC1)
_HEIGHT_AT = 3  # bytes into a frame's header
_WHOLE_SPECTRUM = bytes((0, 63, 0))  # how the header of a sequential scan must end
_MARKER = re.compile(rb"\xff[\xc0-\xcf\xd9-\xfe]")  # restart markers are a part of their scan
_KEPT_OF_PADDING = 2  # bytes, which may be the last of the pixels' own
_MOST_LEFT_OVER = 4  # bytes; more are what remains when damage has thrown the decoder out of step


def decode_jpeg(data: bytes, height: int, width: int, colours: str = "RGB") -> Array:
    """Returns the picture at the least size that is at least this. Raises `ValueError` if any pixels are lost."""

    def decoded(stream: bytes, strict: bool = True) -> Array:
        return simplejpeg.decode_jpeg(stream, colours, min_height=height, min_width=width, strict=strict)

    try:
        return decoded(data)
    except ValueError:
        # The decoder stops at its first complaint, and a harmless one may hide another that is not.
        data = _without_quirks(data)
    try:
        return decoded(data)
    except ValueError as error:
        left_over = re.search(r"(\d+) extraneous bytes before marker 0xd9", str(error))
        if not left_over or int(left_over[1]) > _MOST_LEFT_OVER:
            raise
    return decoded(data, strict=False)


def decode_top(data: bytes, rows: int, width: int, colours: str = "RGB") -> Array | None:
    """Returns a picture's first rows, reduced as far as leaves this width, or None if they cannot be had alone.

    The header is told that the picture ends there. The decoder then complains of what is left over, so it cannot be
    asked to report damage.
    """
    position = len(START)
    while (marker := _MARKER.search(data, position)) and (kind := marker[0][1]) not in (_SCAN, _END):
        if kind in _SEQUENTIAL:
            at = marker.end() + _HEIGHT_AT
            with suppress(ValueError):
                shortened = b"".join([data[:at], rows.to_bytes(2), memoryview(data)[at + 2 :]])
                return simplejpeg.decode_jpeg(shortened, colours, min_width=width, strict=False)
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
    return None


def _without_quirks(data: bytes) -> bytes:
    """Rebuilds a JPEG from the segments that hold its pixels, without padding, and with its end marker."""
    parts, position, sequential = [START], len(START), False
    while (marker := _MARKER.search(data, position)) and (kind := marker[0][1]) != _END:
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        segment, sequential = data[marker.start() : position], sequential or kind in _SEQUENTIAL
        if kind == _SCAN:
            following = _MARKER.search(data, position)
            scan = data[position : following.start() if following else len(data)]
            parts += [segment[:-3] + _WHOLE_SPECTRUM if sequential else segment, _without_padding(scan)]
            position += len(scan)
        elif kind == _ADOBE or (kind not in _APPLICATION and kind != _COMMENT):
            parts.append(segment)
    # Only its end marker shows that a progressive picture has all its detail.
    return b"".join(parts) + (bytes((0xFF, _END)) if marker or sequential else b"")


def _without_padding(scan: bytes) -> bytes:
    """Cuts off a closing run of one value. If it had overwritten pixels, the decoder will then miss them."""
    scan = scan.rstrip(b"\xff")
    return scan[: len(scan.rstrip(scan[-1:])) + _KEPT_OF_PADDING]
