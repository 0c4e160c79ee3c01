"""Writes a file whole or not at all, and names files in a form that can be stored or sent to another system."""

import copyreg
import ctypes
import errno
import os
import shutil
import sys
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PathLike = str | os.PathLike[str]

_LONGEST_ON_WINDOWS = 259  # characters in a path, unless an administrator has lifted the limit
_SHARING_VIOLATION = 32  # Windows' error for a file that another program has open
# A virus scanner or a search index holds each new file for a moment.
_PATIENCE_S, _RETRY_S = 2.0, 0.05


@contextmanager
def publishing(path: Path) -> Iterator[Path]:
    """Yields a draft path beside `path`, which takes its place only if the block ends without error."""
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.draft{path.suffix}")
    try:
        yield draft
        publish(draft, path)
    finally:
        with suppress(OSError):  # a writer that failed may still have it open, and its error is the one to report
            draft.unlink()


def publish(draft: Path, path: Path) -> None:
    """Moves a finished file into place. It reaches the disk first, so a power cut leaves the old or the new."""
    sync(draft)
    move(draft, path)


def sync(path: Path) -> None:
    """Returns once a file's content is on the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def move(source: Path, target: Path) -> None:
    """Renames a file in one step, over any that is there. On Windows it waits a little for either to be let go."""
    deadline = time.monotonic() + _PATIENCE_S * (sys.platform == "win32")
    while True:
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if time.monotonic() >= deadline:
                refused = target if target.exists() and not is_held(source) else source
                raise PermissionError(error.errno, error.strerror, str(refused)) from error
        time.sleep(_RETRY_S)


def is_held(path: PathLike) -> bool:
    """Says whether Windows keeps a file from being replaced because a program has it open. No other system does."""
    if sys.platform != "win32" or not os.path.isfile(path):
        return False
    try:
        os.rename(path, path)  # which changes nothing, but needs the same right
    except OSError as error:
        return getattr(error, "winerror", None) == _SHARING_VIOLATION
    return False


def require_replaceable(paths: Iterable[Path]) -> None:
    """Raises the system's own error now, for a file that another program would keep from being replaced later."""
    for path in filter(is_held, paths):
        move(path, path)


def longest_path() -> float:
    """Returns the most characters that a path may have, where that is a limit which users meet."""
    if sys.platform == "win32":
        lifted = getattr(ctypes.windll.ntdll, "RtlAreLongPathsEnabled", lambda: 0)() & 0xFF  # it returns one byte
        if not lifted:
            return _LONGEST_ON_WINDOWS
    return float("inf")


def require_room(folder: Path, size_bytes: float) -> None:
    """Raises the system's own "no space" error if the folder's disk has less than this free."""
    if (free_bytes := shutil.disk_usage(folder).free) < size_bytes:
        cause = (
            f"about {size_bytes / 1e6:,.0f} MB more are needed while writing, and {free_bytes / 1e6:,.0f} MB are free"
        )
        raise OSError(errno.ENOSPC, cause)


def common_folder(folders: Iterable[Path]) -> Path:
    """Returns the deepest folder that holds them all, or on Windows all that are on the first one's drive."""
    first, *others = folders
    return type(first)(os.path.commonpath([first, *filter(lambda other: other.is_relative_to(first.anchor), others)]))


def relative(path: Path, folder: Path) -> str:
    """Returns the path relative to the folder where it can, so that the two still find each other after a move."""
    if not path.is_relative_to(folder.anchor):
        path = path.resolve()  # a mapped drive's letter may stand for the share that the folder is on
    return as_text(Path(os.path.relpath(path, folder) if path.is_relative_to(folder.anchor) else path).as_posix())


def as_text(name: str | Path) -> str:
    """Returns a file's name as valid text, which it need not be, since a GeoPackage stores nothing else."""
    return os.fsencode(name).decode(errors="backslashreplace")


def pickle_paths_for_any_system() -> None:
    r"""Makes each path unpickle as the receiving system's kind. `\\server\share\x` becomes `//server/share/x`."""
    copyreg.pickle(type(Path()), lambda path: (Path, (path.as_posix(),)))
