"""Finished steps of a run, kept so that the same command resumes."""

import glob
import hashlib
import json
import os
import pickle
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import filelock
import platformdirs

from crackgis.files import publishing

Result = TypeVar("Result")
_ABANDONED_AFTER_S = 14 * 24 * 3600
_MOST_BYTES = 10 * 10**9
_SAMPLED_PIECES, _PIECE_BYTES = 64, 4096


def cache_root() -> Path:
    """Returns the folder of all runs' caches. It is private to the user, since what is in it gets unpickled."""
    root = Path(os.environ.get("CRACKGIS_CACHE") or platformdirs.user_cache_dir("crackgis")) / "runs"
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    return root


def digest(facts: object) -> str:
    """Returns a short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


def content_digest(path: Path) -> str:
    """Hashes a file's content, with that of the files of the same stem among which a shapefile is spread."""
    files = sorted(path.parent.glob(f"{glob.escape(path.stem)}.*")) if path.suffix.lower() == ".shp" else [path]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:32]


def sampled_digest(path: Path) -> str:
    """Returns a digest of a file's size and of pieces from all through it, which is quick however large it is."""
    size, pieces = path.stat().st_size, hashlib.sha256()
    with path.open("rb") as file:
        for n in range(_SAMPLED_PIECES):
            file.seek(n * size // _SAMPLED_PIECES)
            pieces.update(file.read(_PIECE_BYTES))
    return f"{size} {pieces.hexdigest()[:32]}"


def with_side_files(databases: Iterable[Path]) -> list[Path]:
    """Adds the log in which SQLite keeps what a GIS has saved, until it closes the file."""
    return [file for path in databases for file in (path, Path(f"{path}-wal"))]


def file_facts(paths: Iterable[Path]) -> list[tuple[str, int, int]]:
    """Returns enough about each file to notice that it has changed, without reading it."""
    return sorted((str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in paths if path.exists())


def output_lock(name: str) -> filelock.BaseFileLock:
    """Returns the lock of the run that writes the output with this digest. It dies with its process."""
    return filelock.FileLock(cache_root() / f"{name}.lock", timeout=0)


def trim_cache(most_bytes: float = 0, oldest_s: float = 0) -> int:
    """Removes the work of stopped runs, oldest first, and returns the bytes freed. That of live runs stays."""
    runs, kept, freed = [], 0, 0
    for folder in cache_root().glob("*-*"):
        with suppress(FileNotFoundError):  # its run has just ended
            runs.append((time.time() - folder.stat().st_mtime, sum(f.stat().st_size for f in folder.iterdir()), folder))
    for age_s, size, folder in sorted(runs):
        if kept + size <= most_bytes and age_s < oldest_s:
            kept += size
            continue
        with suppress(filelock.Timeout), output_lock(folder.name.partition("-")[0]):
            shutil.rmtree(folder, ignore_errors=True)
            freed += size
    return freed


class RunCache:
    """One output has one folder, which is emptied when its inputs or options change."""

    def __init__(self, output: Path, fingerprint: str) -> None:
        name = digest(str(output))
        # Steps are pickled, so only the code that wrote them may read them.
        code = file_facts(Path(__file__).parents[1].rglob("*.py"))
        self.folder = cache_root() / f"{name}-{digest([fingerprint, code])}"
        for other in set(cache_root().glob(f"{name}-*")) - {self.folder}:
            shutil.rmtree(other, ignore_errors=True)
        self.folder.mkdir(exist_ok=True)
        os.utime(self.folder)
        trim_cache(_MOST_BYTES, _ABANDONED_AFTER_S)

    def __contains__(self, step: str) -> bool:
        return (self.folder / step).exists()

    def once(self, step: str, work: Callable[[], Result]) -> Result:
        """Returns a step's saved result, or does the work and saves that."""
        if step in self:
            return self.load(step)
        result = work()
        self.save(step, result)
        return result

    def save(self, step: str, result: object) -> None:
        """Saves a step's result, whole or not at all."""
        with publishing(self.folder / step) as draft, draft.open("wb") as file:
            pickle.dump(result, file, pickle.HIGHEST_PROTOCOL)  # which copies no array

    def load(self, step: str) -> Any:
        """Returns a step's saved result."""
        with (self.folder / step).open("rb") as file:
            return pickle.load(file)

    def clear(self) -> None:
        """Removes every step."""
        shutil.rmtree(self.folder, ignore_errors=True)
