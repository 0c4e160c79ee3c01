"""Between a model file and a torch network."""

import copy
import io
import warnings
from typing import Any

import torch
from torch import nn

from crackgis.errors import InputError
from crackgis.networks.default import DefaultNet
from crackgis.networks.model_file import Model

NETWORKS = {"default": DefaultNet}


def new_network(name: str, **settings: Any) -> nn.Module:
    if name not in NETWORKS:
        raise InputError(f"There is no network called '{name}'. Choose from: {', '.join(NETWORKS)}.")
    return NETWORKS[name](**settings)


def to_network(model: Model) -> nn.Module:
    network = new_network(model.network, **model.settings)
    network.load_state_dict({name: torch.tensor(value) for name, value in model.weights.items()})
    return network.eval()


def to_model(network: nn.Module, name: str, training: dict[str, Any]) -> Model:
    network = copy.deepcopy(network).cpu().eval()
    graph = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but needs no further package and takes a fraction of a second.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, 64, 64),),
            graph,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=17,
            input_names=["rgb"],
            output_names=["logit"],
            dynamic_axes={"rgb": {2: "height", 3: "width"}},
        )
    weights = {key: value.contiguous().numpy() for key, value in network.state_dict().items()}
    return Model(name, vars(network)["settings"], weights, graph.getvalue(), training)


def torch_device(name: str) -> torch.device:
    """The device called `name`; `auto` is the best one present."""
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, found in present.items() if found)
    if not present.get(name):
        raise InputError(f"Device '{name}' is not available here. Use --device cpu, or leave the option out.")
    return torch.device(name)
