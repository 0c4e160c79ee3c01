"""Runs a model on the CPU through OpenVINO."""

import os
import platform
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property, partial
from math import isqrt
from typing import Any

import cv2
import numpy as np

from crackgis.geometry.arrays import Array
from crackgis.geometry.grids import planes
from crackgis.networks.model_file import Model
from crackgis.segmentation.tiling import BLOCK_PX, HALO_PX, TILE_BLOCKS

# OpenVINO's converter reports usage to Intel as soon as it is imported. We do not need it, and `import openvino`
# goes on without it when its import fails, which None in `sys.modules` makes it do.
_CONVERTER = "openvino.tools.ovc"
sys.modules.setdefault(_CONVERTER, None)  # type: ignore[arg-type]
try:
    import openvino as ov
    from openvino import opset13 as ops
finally:
    if sys.modules[_CONVERTER] is None:
        del sys.modules[_CONVERTER]

# OpenVINO's bindings release the GIL while they fill static tables on first use. Two threads that get there
# together deadlock, so each runtime is built, and run once, alone.
_FIRST_USE = threading.Lock()
_MOST_CORES = 16  # each holds its own network
_WHOLE_TILE = (*[TILE_BLOCKS * BLOCK_PX + 2 * HALO_PX] * 2, 3)
_WORTH_COMPILING = 20  # whole tiles, after which many more are likely
_CALIBRATION_QUANTILE = 0.9  # of the tiles' greatest responses


class OpenVinoRuntime:
    """Runs a model on one tile at a time, for one thread's use.

    `precision` is `int8`, `bf16` or `f32`, and by default the fastest that the CPU runs.
    """

    def __init__(self, model: Model, threads: int, precision: str | None = None) -> None:
        self.compile, self.whole_tiles_run = partial(_compiled, model, threads, precision), 0
        with _FIRST_USE:
            self.any_shape = self.compile(None).create_infer_request()
            self(np.zeros((16, 16, 3), np.uint8))

    @cached_property
    def whole_tile(self) -> Any:
        """Returns the network compiled for the shape that most tiles have, which gives the same a tenth faster."""
        with _FIRST_USE:
            return self.compile(_WHOLE_TILE).create_infer_request()

    def __call__(self, rgb: Array) -> Array:
        self.whole_tiles_run += rgb.shape == _WHOLE_TILE
        if rgb.shape == _WHOLE_TILE and self.whole_tiles_run > _WORTH_COMPILING:
            request, pixels = self.whole_tile, np.ascontiguousarray(rgb)
        else:  # OpenCV parts and joins channels faster than OpenVINO does for shapes that vary
            request, pixels = self.any_shape, planes(rgb)
        parts = request.infer([pixels[None]], share_inputs=True, share_outputs=True)[0][0]
        side = isqrt(len(parts))
        rows = [cv2.merge(list(parts[start : start + side])) for start in range(0, len(parts), side)]
        return np.stack(rows, axis=1).reshape(side * parts.shape[1], -1)


class OnEveryCore(OpenVinoRuntime):
    """Gives each core a tile of its own, which gets through more of them than sharing every tile does."""

    def __init__(self, model: Model) -> None:
        super().__init__(model, 0)
        self.model, self.idle = model, list[OpenVinoRuntime]()

    def each(self, tiles: Iterable[Array]) -> Iterator[Array]:
        """Yields the tiles' probabilities in order."""
        with ThreadPoolExecutor(min(cv2.getNumberOfCPUs(), _MOST_CORES), "crackgis") as pool:
            yield from pool.map(self._on_one_core, tiles)

    def _on_one_core(self, rgb: Array) -> Array:
        try:
            runtime = self.idle.pop()
        except IndexError:
            runtime = OpenVinoRuntime(self.model, 1)
        probability = runtime(rgb)
        self.idle.append(runtime)
        return probability


def _compiled(model: Model, threads: int, precision: str | None, shape: tuple[int, ...] | None) -> Any:
    core = ov.Core()
    # OpenVINO still lists bf16 when its kernels are limited to older instructions, and then crashes on it.
    limited = any(os.environ.get(name) for name in ("ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"))
    has_bf16 = not limited and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    if precision is None:
        x86 = platform.machine().lower() in ("x86_64", "amd64")
        precision = "int8" if x86 and model.activation_ranges else "bf16" if has_bf16 else "f32"
    graph = core.read_model(model.onnx_graph)
    if precision == "int8":
        _quantise(graph, model.activation_ranges)
    probability = _as_probability_u8(graph.get_results()[0].input_value(0).get_node())
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
        "ENABLE_CPU_PINNING": False,  # or every worker would be pinned to the first core
    }
    return core.compile_model(_taking_pixels(ov.Model([probability], graph.get_parameters()), shape), "CPU", settings)


def _as_probability_u8(logit: Any) -> Any:
    """Appends the nodes that give the probability times 255. A last shuffle of channels is left to the caller."""
    if logit.get_type_name() == "DepthToSpace":
        logit = logit.input_value(0).get_node()
    return ops.convert(ops.fake_quantize(ops.sigmoid(logit), *np.array([0, 1, 0, 255], np.float32), 256), "u8")


def exact_logits(model: Model, rgb: Array) -> Array:
    """Returns the network's own output for one tile, in full precision, with any NaN that the runtimes would hide."""
    with _FIRST_USE:
        core, settings = ov.Core(), {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        return core.compile_model(core.read_model(model.onnx_graph), "CPU", settings)(planes(rgb)[None])[0][0, 0]


def calibrated(model: Model, tiles: Iterable[Array]) -> Model:
    """Returns the model with the range of each convolution's input over typical tiles."""
    core = ov.Core()
    graph = core.read_model(model.onnx_graph)
    probe = ov.Model([node.input_value(0) for node in _convolutions(graph)], graph.get_parameters())
    compiled = core.compile_model(_taking_pixels(probe), "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    extremes = np.array([[(a.min(), a.max()) for a in compiled([planes(tile)[None]]).to_tuple()] for tile in tiles])
    # Clipping the few strongest responses leaves finer steps for the faint ones, which are the hairlines.
    low, high = extremes[..., 0].min(axis=0), np.quantile(extremes[..., 1], _CALIBRATION_QUANTILE, axis=0)
    return replace(model, activation_ranges=np.column_stack([low, high]).tolist())


def _convolutions(graph: Any) -> list[Any]:
    """Returns the convolutions in the order of their ONNX names, which does not depend on OpenVINO's version."""
    found = (node for node in graph.get_ordered_ops() if node.get_type_name() == "Convolution")
    return sorted(found, key=lambda node: node.get_friendly_name())


def _quantise(graph: Any, ranges: list[list[float]]) -> None:
    """Makes every convolution run in int8, in place.

    Weights get 7 bits on every CPU. Without VNNI, sums of full 8-bit products overflow 16 bits, and OpenVINO does not
    say whether it will use VNNI.
    """
    for node, (low, high) in zip(_convolutions(graph), ranges, strict=True):
        if low < 0:
            high = max(high, -low * 127 / 128)
        bounds = np.float32(-high * 128 / 127 if low < 0 else 0), np.float32(max(high, 1e-6))
        node.input(0).replace_source_output(ops.fake_quantize(node.input_value(0), *bounds, *bounds, 256).output(0))
        kernels = node.input_value(1).get_node().data
        peak = np.maximum(np.abs(kernels).max(axis=(1, 2, 3), keepdims=True), 1e-12) * 2
        quantised = ops.fake_quantize(node.input_value(1), -peak, peak, -peak, peak, 255)
        node.input(1).replace_source_output(quantised.output(0))
    for node in _convolutions(graph):
        _quantise_addends(node.input_value(0).get_node())


def _quantise_addends(quantiser: Any) -> None:
    """Keeps a skip connection in bytes, where the sum of two ReLUs is quantised. Floats cost an eighth of the time.

    Neither can exceed their sum, so its range serves one that has none of its own.
    """
    if (total := quantiser.input_value(0).get_node()).get_type_name() != "Add":
        return
    addends = [each.get_node() for each in total.input_values()]
    addends = [each.input_value(0).get_node() if each.get_type_name() == "Interpolate" else each for each in addends]
    if any(each.get_type_name() != "Relu" for each in addends):
        return
    for relu in addends:
        readers = relu.output(0).get_target_inputs()
        quantised = [each for each in readers if each.get_node().get_type_name() == "FakeQuantize"]
        bounds = (each.get_node().data for each in quantiser.input_values()[1:])
        in_bytes = quantised[0].get_node() if quantised else ops.fake_quantize(relu, *bounds, 256)
        for reader in readers.difference(quantised):
            reader.replace_source_output(in_bytes.output(0))


def _taking_pixels(graph: Any, shape: tuple[int, ...] | None = None) -> Any:
    """Returns the graph with uint8 input: planes of any size, or a picture of that (H, W, 3) shape."""
    if shape:
        graph.reshape([1, 3, *shape[:2]])
    steps = ov.preprocess.PrePostProcessor(graph)
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC" if shape else "NCHW"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    return steps.build()
