"""The training loop."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from crackgis.arrays import Array
from crackgis.errors import InputError
from crackgis.files import publishing
from crackgis.networks.model_file import load_model, save_model
from crackgis.networks.torch_models import new_network, to_model, to_network, torch_device
from crackgis.segmentation.openvino_runtime import calibrated
from crackgis.segmentation.tiling import probability
from crackgis.segmentation.torch_runtime import TorchRuntime
from crackgis.training.data import Labelled, image_files, read_labelled, read_rgb, read_split, split_folder
from crackgis.training.metrics import centreline_score
from crackgis.training.tiles import training_tile

BATCH = 16
PEAK_LEARNING_RATE = 4e-3
SAVE_EVERY_STEPS = 1000


def train(
    data: Sequence[Path],
    output: Path,
    *,
    network: str = "default",
    backgrounds: Sequence[Path] = (),
    start_from: str | Path | None = None,
    steps: int,
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
    on_step: Callable[[int], None] = lambda step: None,
    on_scores: Callable[[int, dict[str, float]], None] = lambda step, scores: None,
) -> None:
    """Trains on each folder's `train` split and writes the model, scoring any `val` split on the way.

    The model and a checkpoint are saved every 1000 steps; the same call again resumes from there.
    """
    if steps < 1 or seed < 0:
        raise InputError("--steps must be at least 1, and --seed at least 0.")
    recipe = {
        "data": [folder.resolve().name for folder in data],
        "backgrounds": [folder.resolve().name for folder in backgrounds],
        "network": network,
        "start_from": None if start_from is None else load_model(start_from).version,
        "steps": steps,
        "seed": seed,
    }
    checkpoint = output.with_name(output.name + ".checkpoint")
    state = torch.load(checkpoint, "cpu", weights_only=True) if checkpoint.exists() else None
    if state is not None and state["recipe"] != recipe:
        state = None
    if output.exists() and state is None and not overwrite:
        raise InputError(f"{output} already exists. Choose another name, or add --overwrite.")

    torch.manual_seed(seed)
    where = torch_device(device)
    net = new_network(network) if start_from is None else to_network(load_model(start_from))
    net.to(where, memory_format=torch.channels_last)  # type: ignore[call-overload]
    sets = [read_split(root, "train") for root in data]
    held_out = {root.resolve().name: read_labelled(val) for root in data if (val := split_folder(root, "val"))}
    plain = [[Labelled(read_rgb(path), np.empty((0, 2))) for path in image_files(folder)] for folder in backgrounds]
    output.parent.mkdir(parents=True, exist_ok=True)

    optimiser = _Optimiser(net)
    if state is not None:
        net.load_state_dict(state["network"])
        for part, saved in zip(optimiser.parts, state["optimiser"], strict=True):
            part.load_state_dict(saved)
    # Fine-tuning at the full rate would undo what the model knows.
    peak_rate = PEAK_LEARNING_RATE if start_from is None else PEAK_LEARNING_RATE / 4
    in_bf16 = _has_fast_bf16(where)
    for step in range(1 + (state["step"] if state else 0), steps + 1):
        rng = np.random.default_rng([seed, step])
        tiles, labels = zip(*(training_tile(rng, sets, plain) for _ in range(BATCH)), strict=True)
        net.train()
        with torch.autocast(where.type, torch.bfloat16, enabled=in_bf16):
            logits = net(_on(where, tiles).permute(0, 3, 1, 2))
        loss = _loss(logits.float()[:, 0], _on(where, labels))
        loss.backward()
        optimiser.step(peak_rate * min(step / 50, 1, (steps + 1 - step) / (0.7 * steps)))
        on_step(step)
        if step % SAVE_EVERY_STEPS == 0 or step == steps:
            scores = _validate(net, where, held_out)
            if step < steps:
                parts = [part.state_dict() for part in optimiser.parts]
                with publishing(checkpoint) as draft:
                    torch.save({"recipe": recipe, "step": step, "network": net.state_dict(), "optimiser": parts}, draft)
            model = to_model(net, network, {**recipe, "steps_done": step, "val_centreline_f1": scores})
            save_model(calibrated(model, (training_tile(rng, sets, plain)[0] for _ in range(200))), output)
            on_scores(step, scores)
    checkpoint.unlink(missing_ok=True)


class _Optimiser:
    """Muon for the convolution kernels, AdamW for the rest.

    torch's Muon takes only matrices, so it is given flat views that share the kernels' memory.
    """

    def __init__(self, net: nn.Module) -> None:
        self.net = net
        self.kernels = [p for p in net.parameters() if p.ndim == 4]
        self.matrices = [p.detach().permute(0, 2, 3, 1).view(len(p), -1) for p in self.kernels]
        self.parts: list[torch.optim.Optimizer] = [
            torch.optim.Muon(self.matrices, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW([p for p in net.parameters() if p.ndim != 4], weight_decay=0),
        ]

    def step(self, learning_rate: float) -> None:
        for kernel, matrix in zip(self.kernels, self.matrices, strict=True):
            assert kernel.grad is not None
            matrix.grad = kernel.grad.permute(0, 2, 3, 1).reshape(matrix.shape)
        for part in self.parts:
            part.param_groups[0]["lr"] = learning_rate
            part.step()
        self.net.zero_grad()


def _loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy plus Dice, pooled over the batch so that tiles without a crack count too."""
    chance = logits.sigmoid()
    dice = (2 * (chance * labels).sum() + 1) / (chance.sum() + labels.sum() + 1)
    return 3 * functional.binary_cross_entropy_with_logits(logits, labels) + 1 - dice


def _validate(net: nn.Module, where: torch.device, held_out: dict[str, list[Labelled]]) -> dict[str, float]:
    runtime = TorchRuntime(net, where)
    return {
        name: round(centreline_score(lambda rgb: probability(runtime, rgb), examples).f1, 4)
        for name, examples in held_out.items()
    }


def _on(where: torch.device, arrays: Sequence[Array]) -> Tensor:
    return torch.from_numpy(np.stack(arrays)).to(where).float()


def _has_fast_bf16(where: torch.device) -> bool:
    """Where bf16 is only emulated it is many times slower than fp32."""
    if where.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return where.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
