"""Writing a file whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def publishing(path: Path) -> Iterator[Path]:
    """Yields a draft path beside `path`, which takes its place only if the block ends without error."""
    draft = path.with_name(f".{uuid.uuid4().hex[:8]}.draft{path.suffix}")
    try:
        yield draft
        publish(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def publish(draft: Path, path: Path) -> None:
    """Moves a finished file into place. It reaches the disk first, so a power cut leaves the old or the new."""
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    draft.replace(path)


def relative(path: Path, folder: Path) -> str:
    """Relative where it can be, so that the pair still finds each other after a move."""
    text = Path(os.path.relpath(path, folder) if path.anchor == folder.anchor else path).as_posix()
    return os.fsencode(text).decode(errors="backslashreplace")
