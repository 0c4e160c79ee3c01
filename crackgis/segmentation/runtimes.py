"""Opens the runtime for a device, and keeps one for each thread."""

import logging
import threading
import weakref
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from crackgis.networks.model_file import load_model, model_stamp
from crackgis.segmentation.devices import choose_device, require_numbers
from crackgis.segmentation.tiling import Runtime

_this_thread = threading.local()
_left_by_threads: list[Callable[..., Runtime]] = []

log = logging.getLogger(__name__)


def runtime_for(model: str | Path | None, device: str, threads: int = 0) -> Runtime:
    """Returns the calling thread's runtime, which is kept between calls. With `threads` 0 it uses every core."""
    if not hasattr(_this_thread, "open"):
        try:
            _this_thread.open = _left_by_threads.pop()
        except IndexError:
            _this_thread.open = lru_cache(3)(_open)  # the structure filter, and two crack models being compared
        # Each survey has new threads, which take over the last one's runtimes and so load no model.
        _this_thread.alive = threading.Event()
        weakref.finalize(_this_thread.alive, _left_by_threads.append, _this_thread.open)
    return _this_thread.open(*model_stamp(model), device, threads)


def _open(path: Path, modified_ns: int, device: str, threads: int) -> Runtime:
    model, (device, notes) = load_model(path), choose_device(device, path)
    for note in notes:
        log.warning("%s", note)
    require_numbers(path, modified_ns)
    if device == "cpu":
        from crackgis.segmentation.openvino_runtime import OnEveryCore, OpenVinoRuntime

        return OpenVinoRuntime(model, threads) if threads else OnEveryCore(model)
    from crackgis.segmentation.torch_runtime import on_device

    return on_device(model, device)
