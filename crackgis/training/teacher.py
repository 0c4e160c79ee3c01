"""Trains a teacher: the default network, guided by the features of a frozen, pretrained one.

It tells joints from cracks far better than the default network can, and takes some thirty times as long.
"""

import copy
from collections import deque
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from crackgis.geometry.arrays import Array
from crackgis.networks.blocks import conv_unit
from crackgis.training.loop import as_input, descend, draw_batch, fastest_precision
from crackgis.training.recipes import Recipe
from crackgis.training.setup import Examples

# From (N, 3, H, W) grey levels to (N, FEATURES, H / 16, W / 16).
Backbone = Callable[[Tensor], Tensor]

FEATURES = 768
_DINO = "facebook/dinov2-small"
_DINO_LAYERS, _DINO_PATCH_PX = (6, 12), 14
_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), 0.226
_STRIDE_PX = 16
_ADAPTER_WIDTH = 160
_FIRST_GUIDANCE = 0.05  # so that the teacher starts nearly as the network is
_RATE_SHARE = 0.15  # of the recipe's learning rate
_FRESH_TILES, _OLD_TILES = 4, 12  # in each step; features are dear, so each tile's are used several times
_KEPT_TILES = 20_000


def dino_features(where: torch.device) -> Backbone:
    """Returns DINOv2's features from its middle and its end. `transformers` downloads it on first use."""
    from transformers import AutoModel

    dino = AutoModel.from_pretrained(_DINO).to(where).eval()
    mean = torch.tensor(_IMAGENET_MEAN, device=where)[:, None, None]

    def features(rgb: Tensor) -> Tensor:
        grid = [side // _STRIDE_PX for side in rgb.shape[2:]]
        pixels = functional.interpolate(rgb, [_DINO_PATCH_PX * side for side in grid], mode="bilinear")
        states = dino((pixels / 255 - mean) / _IMAGENET_SPREAD, output_hidden_states=True).hidden_states
        tokens = [functional.layer_norm(states[layer][:, 1:], states[layer].shape[2:]) for layer in _DINO_LAYERS]
        return torch.cat(tokens, 2).unflatten(1, grid).permute(0, 3, 1, 2)

    return features


class Teacher(nn.Module):
    """Maps tiles, with a backbone's features of them, to (N, H, W) logits."""

    def __init__(self, default_net: nn.Module) -> None:
        super().__init__()
        self.net = copy.deepcopy(default_net)
        width = len(self.net.state_dict()["encode_16.0.weight"])
        last = nn.Conv2d(_ADAPTER_WIDTH, width, 1)
        with torch.no_grad():
            for parameter in last.parameters():
                parameter.mul_(_FIRST_GUIDANCE)
        self.adapter = nn.Sequential(conv_unit(FEATURES, _ADAPTER_WIDTH, 1), last)

    def forward(self, rgb: Tensor, features: Tensor) -> Tensor:
        return self.net(rgb, self.adapter(features))[:, 0].float()


def train_teacher(teacher: Teacher, backbone: Backbone, recipe: Recipe, examples: Examples, steps: int) -> None:
    """Fine-tunes the teacher, which is on its device already. The backbone stays as it is."""
    where, optimisers, rng = next(teacher.parameters()).device, recipe.optimisers(teacher), np.random.default_rng(0)
    kept = deque[tuple[Array, Array, Tensor]](maxlen=_KEPT_TILES)
    teacher.train()
    for step in range(1, steps + 1):
        rgb, labels = draw_batch(replace(recipe, batch=_FRESH_TILES), examples, 0, step)
        with torch.no_grad(), fastest_precision(where):
            fresh = list(zip(rgb, labels, backbone(as_input(rgb, where)).bfloat16().cpu(), strict=True))
        kept += fresh
        tiles, masks, features = zip(*fresh, *(kept[n] for n in rng.integers(len(kept), size=_OLD_TILES)), strict=True)
        given = as_input(np.stack(tiles), where), torch.stack(features).to(where).float()
        with fastest_precision(where):
            logits = teacher(*given)
        loss = recipe.loss(logits, torch.from_numpy(np.stack(masks)).to(where).float())
        descend(loss, teacher, optimisers, _RATE_SHARE * recipe.learning_rate(step, steps))
    teacher.eval()
