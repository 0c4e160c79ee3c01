"""Chooses the device that runs the networks. A GPU is used only after it has given the CPU's answer for one tile."""

import platform
import shutil
import sys
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from crackgis.errors import InputError, NoTorch
from crackgis.geometry.arrays import Array
from crackgis.networks.model_file import load_model, model_path, model_stamp

DEVICES = ("auto", "cpu", "cuda", "mps")
_TRIAL_PX = 256
MOST_DIFFERENCE = 0.05  # many times what half precision does to the shipped networks
_LEAST_SUM = 100  # pixels' worth of probability, for a model that finds little in the trial tile


class Choice(NamedTuple):
    """The device to use, and why if it is not the GPU that the computer has."""

    name: str  # `cpu`, `cuda` or `mps`
    notes: tuple[str, ...] = ()


def checked_device(device: str) -> str:
    """Returns the device's name, and refuses an unknown one."""
    if device not in DEVICES:
        raise InputError(f"There is no device called '{device}'. Choose from: {', '.join(DEVICES)}.", option="device")
    return device


def has_torch() -> bool:
    """Says whether torch is installed, without the seconds that importing it takes."""
    return find_spec("torch") is not None


def require_torch(purpose: str) -> None:
    """Says what to install, unless torch is there."""
    if not has_torch():
        raise NoTorch(
            f"{purpose} needs torch, which is not installed. Install the extra crackgis[torch]: in the folder of "
            'crackgis\'s source, run pip install ".[torch]".'
        )


def choose_device(device: str, model: str | Path | None = None) -> Choice:
    """Returns the device for a model. A GPU that fails its trial gives way to the CPU, unless it was named."""
    if checked_device(device) == "cpu" or (device == "auto" and not (_may_have_gpu() and has_torch())):
        return Choice("cpu")
    require_torch(f"--device {device}")
    name, fault = _tried(device, *model_stamp(model))
    if fault is None:
        return Choice(name)
    if device != "auto":
        raise InputError(f"The {device} device cannot be used: {fault}. Give --device cpu.", option="device")
    return Choice("cpu", (f"The GPU failed its trial, so the CPU was used: {fault}.",))


@lru_cache(8)
def require_numbers(path: Path, modified_ns: int) -> None:
    """Refuses a model whose output is not finite. The CPU's runtime would round that to "no crack"."""
    if path.parent == model_path(None).parent:  # the shipped ones are tested
        return
    from crackgis.segmentation.openvino_runtime import exact_logits

    model = load_model(path)
    if not all(np.isfinite(values).all() for values in (*model.weights.values(), exact_logits(model, trial_tile()))):
        raise InputError(f"{path}: the model gives no numbers. Train it again, or give another.", option="model")


def trial_tile(side_px: int = _TRIAL_PX) -> Array:
    """Returns a picture of grainy concrete with one wandering crack."""
    rng = np.random.default_rng(0)
    grey = rng.normal(160, 14, (side_px, side_px)).clip(0, 255).astype(np.uint8)
    x = np.arange(0, side_px, 4)
    crack = np.column_stack([x, (side_px + x) / 3 + rng.normal(0, 2, len(x)).cumsum()])
    cv2.polylines(grey, [crack.astype(np.int32)], False, 45, 2)
    return np.dstack([cv2.GaussianBlur(grey, (0, 0), 0.8)] * 3)


def difference(probability_u8: Array, logits: Array) -> float:
    """Returns how far a runtime's answer is from the exact one, as a share of all that the exact one finds."""
    exact = (1 + np.tanh(logits / 2)) / 2
    return float(np.abs(probability_u8 / 255 - np.rint(255 * exact) / 255).sum() / max(exact.sum(), _LEAST_SUM))


def _may_have_gpu() -> bool:
    """Says whether torch is worth asking, which takes seconds unless it has been imported."""
    apple_silicon = (platform.system(), platform.machine()) == ("Darwin", "arm64")
    return apple_silicon or "torch" in sys.modules or bool(shutil.which("nvidia-smi"))


@lru_cache(8)
def _tried(device: str, path: Path, modified_ns: int) -> tuple[str, str | None]:
    """Returns the device that torch offers, and what is wrong with it if anything is."""
    from crackgis.segmentation.openvino_runtime import exact_logits

    model, tile = load_model(path), trial_tile()
    require_numbers(path, modified_ns)
    try:
        from crackgis.networks.torch_models import torch_device
        from crackgis.segmentation.torch_runtime import on_device

        if (name := torch_device(device).type) == "cpu":
            return name, None
        answer = on_device(model, name)(tile)
    except InputError as error:
        if device != "auto":
            raise
        return "cpu", _cause(error)
    except Exception as error:  # a library that will not load, a card too old for this torch, a driver that fails
        return "cpu", _cause(error)
    agrees = difference(answer, exact_logits(model, tile)) <= MOST_DIFFERENCE
    return name, None if agrees else "its answer for a trial tile differs from the CPU's"


def _cause(error: Exception) -> str:
    """Returns the first sentence of an error's message."""
    return (str(error).strip() or type(error).__name__).splitlines()[0].split(". ")[0].rstrip(".")
