"""The folder in which an output and its images are drafted, and from which they are published together."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from crackgis.errors import InputError, too_long
from crackgis.files import longest_path, move, sync
from crackgis.pipeline.cache import digest, output_lock

_LONGEST_ENDING = ".ortho.plain.tif" + ".ovr" * 7  # of a file in the drafts, after the output's stem
# While publishing, these hold the files that have been replaced, and an empty file for each that replaced none.
_REPLACED, _ADDED = "replaced", "added"
_LAST = "last"  # the output's draft. Once it has left, the publishing stands


@contextmanager
def held(output: Path) -> Iterator[None]:
    """Keeps every other run on this machine from writing the output."""
    try:
        lock = output_lock(digest(str(output))).acquire()
    except filelock.Timeout:
        raise InputError(f"Another crackgis run is writing {output}. Wait for it, or choose another name.") from None
    with lock:
        yield


@contextmanager
def drafts_for(output: Path) -> Iterator[Path]:
    """Yields an empty folder on the output's disk, held by one run at a time."""
    drafts = _folder_of(output)
    if (excess := len(str(drafts / output.stem) + _LONGEST_ENDING) - longest_path()) > 0:
        raise too_long(output, excess)
    with held(output):
        _discard(drafts)
        drafts.mkdir(parents=True)
        try:
            yield drafts
        finally:
            _discard(drafts)


def publish_together(draft: Path, output: Path, companions: Sequence[Path]) -> None:
    """Moves an output's draft into place, with the companions that lie beside it in `drafts_for(output)`.

    The output goes last and in one step, so its reviews are never at risk. If that step is not reached, the companions
    are taken back when the drafts are discarded: by this run, or by the next if this one is killed.
    """
    drafts = draft.parent
    for path in (*companions, draft):
        sync(path)
    move(draft, drafts / _LAST)
    for name in (_REPLACED, _ADDED):
        (drafts / name).mkdir()
    for path in companions:
        if (target := output.with_name(path.name)).exists():
            move(target, drafts / _REPLACED / path.name)
        else:
            (drafts / _ADDED / path.name).touch()
        move(path, target)
    move(drafts / _LAST, output)


def take_back(output: Path) -> None:
    """Restores the images of an output whose last run was killed while it was publishing."""
    if (_folder_of(output) / _LAST).exists():
        with suppress(InputError), drafts_for(output):  # unless that run is still alive
            pass


def sweep(folder: Path) -> None:
    """Removes the drafts of runs that were killed just after they had published."""
    for drafts in folder.glob(".*.gpkg.draft"):
        with suppress(InputError), drafts_for(drafts.with_name(drafts.stem[1:])):
            pass


def _folder_of(output: Path) -> Path:
    return output.with_name(f".{output.name}.draft")


def _discard(drafts: Path) -> None:
    """Removes the drafts, after undoing a publishing that was left unfinished."""
    if (drafts / _LAST).exists():
        for path in drafts.glob(f"{_REPLACED}/*"):
            move(path, drafts.with_name(path.name))
        for path in drafts.glob(f"{_ADDED}/*"):
            drafts.with_name(path.name).unlink(missing_ok=True)
    shutil.rmtree(drafts, ignore_errors=True)
