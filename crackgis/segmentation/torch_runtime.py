"""Running a network through torch, on any device."""

import threading
from contextlib import nullcontext

import torch
from torch import nn

from crackgis.arrays import Array

# One tile fills a GPU, and torch's MPS backend is not safe to enter from two threads.
_DEVICE_LOCK = threading.Lock()


class TorchRuntime:
    def __init__(self, network: nn.Module, device: torch.device) -> None:
        self.device = device
        with _DEVICE_LOCK:
            self.network = network.to(device).eval()

    def __call__(self, rgb: Array) -> Array:
        half = torch.autocast("cuda", torch.float16) if self.device.type == "cuda" else nullcontext()
        with _DEVICE_LOCK, torch.inference_mode(), half:
            batch = torch.tensor(rgb, device=self.device)[None].permute(0, 3, 1, 2).float()
            return self.network(batch)[0, 0].float().sigmoid().mul(255).round().byte().cpu().numpy()
