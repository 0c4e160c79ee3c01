"""Keeps the tidying of memory out of the way."""

import atexit
import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# The settings of glibc's `mallopt`, in bytes: M_TRIM_THRESHOLD, M_TOP_PAD and M_MMAP_THRESHOLD.
_KEEPING = {-1: 256 << 20, -2: 64 << 20, -3: 32 << 20}


def keep_freed_memory() -> None:
    """Has glibc use freed arrays again, for the rest of this process. Fresh pages cost a twentieth of a search."""
    if platform.system() == "Linux" and platform.libc_ver()[0] == "glibc":
        for setting, size in _KEEPING.items():
            ctypes.CDLL(None).mallopt(setting, size)


def skip_last_collection() -> None:
    """Spares this process a search for garbage as it ends, which takes as long as mapping a photo."""
    atexit.register(gc.freeze)


@contextmanager
def seldom_collected() -> Iterator[None]:
    """Makes the garbage collector run less often within the block.

    Imports and rows make many objects and few cycles. Searching as usual takes a sixth of the time.
    """
    usual = gc.get_threshold()
    gc.set_threshold(20_000, *usual[1:])
    try:
        yield
    finally:
        gc.set_threshold(*usual)
