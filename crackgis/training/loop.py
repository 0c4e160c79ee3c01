"""Runs the training loop, with its validations and checkpoints."""

import json
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from crackgis.errors import InputError
from crackgis.files import publishing
from crackgis.geometry.arrays import Array
from crackgis.measurement.dropping.evidence import confirmed_probability
from crackgis.networks.model_file import load_model, save_model
from crackgis.networks.torch_models import to_model, torch_device
from crackgis.records.limits import DetectionLimits
from crackgis.segmentation.openvino_runtime import calibrated
from crackgis.segmentation.segmenter import Segmenter
from crackgis.segmentation.torch_runtime import TorchRuntime
from crackgis.training.metrics import count
from crackgis.training.pictures import WorstCases, save_curves
from crackgis.training.recipes import Optimisers, Recipe
from crackgis.training.replay import HardTiles
from crackgis.training.setup import Examples, Settings, network_and_recipe, read_examples, run_length

_FINE_TUNING_RATE = 1 / 4  # of the recipe's; the full rate would undo what the model knows
CALIBRATION_TILES = 200  # from which int8's ranges are taken

Entry = dict[str, Any]  # step, mean loss since the last entry, and each val set's score


def train(
    settings: Settings,
    output: Path,
    *,
    device: str = "auto",
    overwrite: bool = False,
    on_step: Callable[[int, int], None] = lambda step, steps: None,
    on_entry: Callable[[str, Entry], None] = lambda measure, entry: None,
) -> list[Entry]:
    """Writes the model, its curves and its worst cases at each validation. The same call again resumes from there."""
    torch.manual_seed(settings.seed)
    where = torch_device(device)
    name, net, recipe = network_and_recipe(settings)
    identity = json.dumps(asdict(settings), default=lambda path: str(path.resolve()))
    checkpoint = output.with_name(output.name + ".checkpoint")
    state = torch.load(checkpoint, "cpu", weights_only=True) if checkpoint.exists() else None
    if state is not None and state["settings"] != identity:
        if not overwrite:
            raise InputError(f"{checkpoint} is a run with other options. Repeat them to resume it, or add --overwrite.")
        state = None
    if output.is_dir() or (output.exists() and state is None and not overwrite):
        raise InputError(f"{output} already exists. Choose another name, or add --overwrite.")
    examples = read_examples(settings)
    steps, interval = run_length(settings, recipe, examples)
    limits = DetectionLimits() if settings.start_from is None else load_model(settings.start_from).limits
    record = _record(settings, recipe, steps)
    output.parent.mkdir(parents=True, exist_ok=True)

    net.to(where, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimisers, history, losses, hard = recipe.optimisers(net), [], [], HardTiles()
    if state is not None:
        net.load_state_dict(state["network"])
        history = json.loads(state["history"])
        if kept := state.get("hard_tiles"):
            hard = HardTiles(list(kept["rgb"].numpy()), list(kept["labels"].numpy()), kept["odds"].tolist())
        for optimiser, saved in zip(optimisers, state["optimisers"], strict=True):
            optimiser.load_state_dict(saved)
    rate_share = 1 if settings.start_from is None else _FINE_TUNING_RATE
    in_bf16 = settings.precision == "bf16" or (settings.precision == "auto" and has_fast_bf16(where))
    remaining = range(history[-1]["step"] + 1 if history else 1, steps + 1)
    replayed = int(recipe.replayed_share * recipe.batch)
    fresh = replace(recipe, batch=recipe.batch - replayed)
    for step, batch in _batches(remaining, fresh, examples, settings.seed, 1 if where.type == "cpu" else 6):
        rgb, labels = hard.added_to(np.random.default_rng([settings.seed, step, 1]), *batch, replayed)
        net.train()
        with torch.autocast(where.type, torch.bfloat16, enabled=in_bf16):
            logits = net(as_input(rgb, where))
        loss = recipe.loss(logits.float()[:, 0], torch.from_numpy(labels).to(where).float())
        descend(loss, net, optimisers, rate_share * recipe.learning_rate(step, steps))
        if replayed:
            hard.remember(*batch, logits[: fresh.batch, 0].detach().float().sigmoid().cpu().numpy())
        losses.append(loss.item())
        if not np.isfinite(losses[-1]):
            raise InputError(f"Training diverged at step {step}. Try --precision fp32, or another --seed.")
        on_step(step, steps)
        if step % interval and step < steps:
            continue

        measure, scores, worst = _validate(Segmenter(TorchRuntime(net, where), name, recipe.target), examples)
        history.append({"step": step, "loss": round(float(np.mean(losses)), 4), "val": scores})
        losses.clear()
        waited = _validations_since_best(history) if recipe.patience and scores else 0
        if not waited:
            model = replace(to_model(net, name, recipe.target, record | {"history": history}), limits=limits)
            if name == "default":  # the others pool over the tile, so their ranges change with its size
                tiles = draw_batch(replace(recipe, batch=CALIBRATION_TILES), examples, settings.seed, 0)[0]
                model = calibrated(model, tiles)
            save_model(model, output)
            if worst.cases:
                worst.save(output.with_suffix(".worst.jpg"))
        save_curves(history, measure, output.with_suffix(".curves.png"))
        on_entry(measure, history[-1])
        if step == steps or waited == recipe.patience:
            break
        _save_checkpoint(checkpoint, identity, history, net, optimisers, hard)
    checkpoint.unlink(missing_ok=True)
    return history


def as_input(rgb: Array, where: torch.device) -> Tensor:
    """Returns (N, H, W, 3) uint8 tiles as a network takes them."""
    return torch.from_numpy(rgb).to(where).float().permute(0, 3, 1, 2)


def descend(loss: Tensor, net: nn.Module, optimisers: Optimisers, learning_rate: float) -> None:
    """Takes one step down the loss's gradient."""
    loss.backward()
    for optimiser in optimisers:
        optimiser.param_groups[0]["lr"] = learning_rate
        optimiser.step()
    net.zero_grad()


def _record(settings: Settings, recipe: Recipe, steps: int) -> dict[str, Any]:
    """Returns how the model was made. Folders go by name alone, since a model gets handed on."""
    return {
        "data": [folder.resolve().name for folder in settings.data],
        "backgrounds": [folder.resolve().name for folder in settings.backgrounds],
        "start_from": None if settings.start_from is None else load_model(settings.start_from).version,
        "recipe": settings.recipe,
        "steps": steps,
        "batch": recipe.batch,
        "tile_px": recipe.tile_px,
        "seed": settings.seed,
    }


def draw_batch(recipe: Recipe, examples: Examples, seed: int, step: int) -> tuple[Array, Array]:
    """Draws a batch from the seed and the step alone, so that a resumed run sees what an unbroken one would."""
    rng = np.random.default_rng([seed, step])
    pairs = [recipe.tile(rng, examples.sets, examples.backgrounds, recipe.tile_px) for _ in range(recipe.batch)]
    return np.stack([rgb for rgb, _ in pairs]), np.stack([label for _, label in pairs])


def _batches(
    steps: range, recipe: Recipe, examples: Examples, seed: int, threads: int
) -> Iterator[tuple[int, tuple[Array, Array]]]:
    """Yields each step's batch. They are drawn ahead, while the network works."""
    with ThreadPoolExecutor(threads) as pool:
        ahead = deque(pool.submit(draw_batch, recipe, examples, seed, step) for step in steps[:threads])
        for step in steps:
            if step + threads in steps:
                ahead.append(pool.submit(draw_batch, recipe, examples, seed, step + threads))
            yield step, ahead.popleft().result()


def _validate(segmenter: Segmenter, examples: Examples) -> tuple[str, dict[str, float], WorstCases]:
    """Returns the measure's name, each held-out set's score, and the worst cases."""
    measure, worst = "centreline_f1" if segmenter.target == "centreline" else "pixel_f1", WorstCases()
    held_out = {} if segmenter.target == "structure" else examples.held_out
    segment = partial(confirmed_probability, segmenter)
    scores = {name: round(count(segment, each, worst).scores()[measure], 4) for name, each in held_out.items()}
    return measure.replace("_f1", " F1"), scores, worst


def _validations_since_best(history: list[Entry]) -> int:
    """Counts the validations since the best. A score of nothing is no best, so a slow start does not stop the run."""
    totals = [sum(entry["val"].values()) for entry in history]
    return len(totals) - 1 - int(np.argmax(totals)) if max(totals) else 0


def _save_checkpoint(
    path: Path, identity: str, history: list[Entry], net: nn.Module, optimisers: Optimisers, hard: HardTiles
) -> None:
    state = {"settings": identity, "history": json.dumps(history), "network": net.state_dict()}
    if hard.odds:
        state["hard_tiles"] = {name: torch.from_numpy(np.array(kept)) for name, kept in vars(hard).items()}
    with publishing(path) as draft:
        torch.save(state | {"optimisers": [optimiser.state_dict() for optimiser in optimisers]}, draft)


def fastest_precision(where: torch.device) -> torch.autocast:
    """Returns the context in which a network runs in bf16, if the device is quick at that."""
    return torch.autocast(where.type, torch.bfloat16, enabled=has_fast_bf16(where))


def has_fast_bf16(where: torch.device) -> bool:
    """Says whether the device runs bf16 itself. Where it is only emulated it is many times slower than fp32."""
    if where.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return where.type == "cpu" and bool(features.get("avx512_bf16") or features.get("amx_bf16"))
