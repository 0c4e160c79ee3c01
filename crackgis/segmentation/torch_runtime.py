"""Runs a network through torch, on any device."""

import threading
from collections.abc import Iterable, Iterator
from itertools import groupby, islice

import numpy as np
import torch
from torch import nn

from crackgis.errors import InputError
from crackgis.geometry.arrays import Array
from crackgis.networks.model_file import Model
from crackgis.networks.torch_models import to_network, torch_device

# Other threads decode meanwhile. torch's MPS backend is not safe to enter from two at once.
_DEVICE_LOCK = threading.Lock()
_BATCH_PX = 10**7


class TorchRuntime:
    """Runs a network on batches of tiles, as large as the device's memory allows."""

    def __init__(self, network: nn.Module, device: torch.device) -> None:
        self.device, self.batch_px, self.in_half = device, _BATCH_PX, device.type == "cuda"
        with _DEVICE_LOCK:
            self.network = network.to(device).eval()

    def __call__(self, rgb: Array) -> Array:
        return next(self.each([rgb]))

    def each(self, tiles: Iterable[Array]) -> Iterator[Array]:
        """Yields the tiles' probabilities in order."""
        for _, alike in groupby(tiles, np.shape):
            yield from self._of_one_shape(alike)

    def _of_one_shape(self, tiles: Iterable[Array]) -> Iterator[Array]:
        """Runs the tiles in batches, which stay smaller once one has run out of memory."""
        waiting, tiles = list[Array](), iter(tiles)
        while waiting := waiting or list(islice(tiles, 1)):
            count = max(self.batch_px // waiting[0][..., 0].size, 1)
            waiting += islice(tiles, max(count - len(waiting), 0))
            batch = np.stack(waiting[:count])
            try:
                probability = self._probability_u8(batch)
            except RuntimeError as error:  # MPS and the CPU raise no narrower kind
                if not isinstance(error, torch.OutOfMemoryError) and "memory" not in str(error):
                    raise
                if len(batch) == 1:
                    raise InputError(
                        f"The {self.device.type} device has too little free memory. Close other programs that use it, "
                        "or give --device cpu."
                    ) from None
                self.batch_px = batch[..., 0].size // 2
                continue
            del waiting[:count]
            yield from probability

    def _probability_u8(self, tiles: Array) -> Array:
        with _DEVICE_LOCK, torch.inference_mode():
            batch = torch.from_numpy(tiles).to(self.device).permute(0, 3, 1, 2).float()
            if self.in_half:
                with torch.autocast(self.device.type, torch.float16):
                    logits = self.network(batch)
                # Some networks overflow in half precision, and NaN would pass for sound concrete.
                self.in_half = bool(logits.isfinite().all())
            if not self.in_half and not (logits := self.network(batch)).isfinite().all():
                raise InputError(
                    f"The model gives no numbers on the {self.device.type} device. Give --device cpu, or another model."
                )
            return logits[:, 0].float().sigmoid().mul(255).round().byte().cpu().numpy()


def on_device(model: Model, device: str) -> TorchRuntime:
    """Returns a model's runtime on the device of that name."""
    return TorchRuntime(to_network(model), torch_device(device))
