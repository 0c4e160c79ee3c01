"""Running a command: its exit status, and what it says when it fails. Nothing heavy is imported until it runs."""

import io
import json
import logging
import platform
import sys
import time
from collections.abc import Sequence
from typing import Any

import crackgis
from crackgis.cli.arguments import build_parser
from crackgis.errors import InputError, file_errors_explained
from crackgis.garbage import keep_freed_memory, seldom_collected, skip_last_collection
from crackgis.logs import FaultLog, command_logging

_FAULT, _MISTAKE, _INTERRUPTED = 1, 2, 130  # exit statuses
_RESUMES = "Run the same command again to resume."  # a command that cannot says so in its `KeyboardInterrupt`

log = logging.getLogger(__name__)


@seldom_collected()
def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    _print_any_name()
    options = vars(build_parser().parse_args(arguments))
    as_json, verbose = options.get("progress") == "json", options.pop("verbose")
    # It goes with the fault too, since a long run's first records are forgotten by then.
    about = f"crackgis {crackgis.__version__}, Python {platform.python_version()}, {sys.platform}: {list(arguments)}"
    with command_logging(verbose) as faults:
        log.info("%s", about)
        try:
            status = _run(options.pop("command"), options)
        except InputError as error:
            log.debug("Refused here:", exc_info=True)
            _say_error(str(error), as_json, kind=type(error).__name__, option=error.option)
            return _MISTAKE
        except KeyboardInterrupt as stop:
            log.debug("Stopped here:", exc_info=True)
            print(f"crackgis: stopped. {str(stop) or _RESUMES}", file=sys.stderr)
            return _INTERRUPTED
        except Exception as error:
            log.exception("A fault in %s", about)
            _say_error(f"{_in_words(error)} {_point_to_traceback(faults, verbose)}", as_json, log=faults.path)
            return _FAULT
        if faults.path or faults.unwritten:  # in one survey of an archive, which stops no other
            print(f"crackgis: a part of the work met a fault. {_point_to_traceback(faults, verbose)}", file=sys.stderr)
        return status


def _print_any_name() -> None:
    """Makes the output take any file's name. On Windows, a pipe or a file would otherwise get the local code page."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8" if sys.platform == "win32" else None, errors="backslashreplace")


def _run(command: str, options: dict[str, Any]) -> int:
    """Calls the function of a command, and returns its exit status."""
    from crackgis.cli import commands

    keep_freed_memory()
    skip_last_collection()
    start = time.perf_counter()
    with file_errors_explained(options.get("output")):
        status = getattr(commands, f"run_{command.replace('-', '_')}")(**options) or 0
    log.info("Finished in %.1f s", time.perf_counter() - start)
    return status


def _in_words(error: Exception) -> str:
    """Returns a sentence or two about an unexpected exception, on one line."""
    if isinstance(error, MemoryError):
        return "The computer ran out of memory. Close other programs or use fewer --workers, then run it again."
    cause = ": ".join([type(error).__name__, *str(error).strip().splitlines()[:1]])
    return f"A fault in crackgis stopped the command ({cause})."


def _point_to_traceback(faults: FaultLog, verbose: bool) -> str:
    """Returns a sentence on where the traceback is, after printing any that the log file could not take."""
    if not faults.unwritten:
        return f"To report it, send the log file {faults.path}"
    if not verbose:  # or it is on the screen already
        print(*faults.unwritten, sep="\n", file=sys.stderr)
    return "No log file could be written. To report it, send the traceback above."


def _say_error(message: str, as_json: bool, **fields: object) -> None:
    """Prints an error to standard error, and as an event too for a program that reads JSON."""
    if as_json:
        print(json.dumps({"event": "error", "message": message, **fields}, default=str), flush=True)
    print(f"crackgis: {message}", file=sys.stderr)
