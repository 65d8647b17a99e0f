"""Works out which network a published file holds, and reads its weights."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from sameone.arrays import Array
from sameone.errors import InputError
from sameone.nets.base import Design
from sameone.nets.blueprint import Blueprint
from sameone.nets.campplus import WeSpeakerCamPlusPlus
from sameone.nets.presets import PRESETS, preset
from sameone.nets.redimnet import ReDimNet2
from sameone.nets.resnet import ResNet
from sameone.runtime.layers import Layer
from sameone.storage.checkpoint import read_checkpoint

# The training head, the front end's tables, and counters.
_UNUSED = re.compile(r"^(projection|featCal|(frontend\.)?spec)\.|num_batches_tracked$")
_HEADS = ("seg_1", "bottleneck", "linear", "embedding", "xvector.dense.linear")


def network_tensors(tensors: Mapping[str, Array]) -> dict[str, Array]:
    named = {name.removeprefix("module."): value for name, value in tensors.items()}
    return {name: value for name, value in named.items() if not _UNUSED.search(name)}


def _candidates(bands: int, changes: Mapping[str, Any]) -> Iterator[Blueprint]:
    for name in PRESETS:
        with suppress(InputError):  # it cannot take so many bands
            yield Blueprint(preset(name, changes), bands)


def from_checkpoint(path: Path, bands: int) -> tuple[Blueprint, list[Layer]]:
    """Strictly: against the nearest known network, no tensor may be missing, surplus or of another size."""
    stored, config = read_checkpoint(path)
    tensors = network_tensors(stored)
    attentive = any(name.startswith(("pool.", "pooling.")) for name in tensors)
    heads = [tensors[f"{name}.weight"] for name in _HEADS if f"{name}.weight" in tensors]
    changes: dict[str, Any] = {"dimensions": len(heads[0])} if heads else {}
    changes["pooling"] = "xi-vector" if "pool.prior_mean" in tensors else "attention" if attentive else "statistics"
    found = {(name, value.shape) for name, value in tensors.items()}
    try:
        if "stages_setup" in config:
            nearest = Blueprint(ReDimNet2.from_config(config), bands)
        else:
            changes |= {"group_norm": True} if "backbone.stem_gnorm.weight" in tensors else {}
            nearest = max(_candidates(bands, changes), key=lambda each: _likeness(set(each.shapes.items()), found))
        return nearest, nearest.folded(tensors)
    except (ValueError, KeyError) as error:
        raise InputError(f"{path}: fits no network that Sameone knows, at {bands} bands: {error}") from error


def _likeness(one: set[Any], other: set[Any]) -> float:
    return len(one & other) / len(one | other)


def from_onnx(path: Path, bands: int) -> tuple[Blueprint, list[Layer]]:
    """The network that an ONNX file seems to hold. The caller must check the guess."""
    layers = _onnx_layers(path)
    for blueprint in _candidates(bands, {"dimensions": len(layers[-1].weight)}):
        if blueprint.fits(layers):
            return blueprint, layers
    return Blueprint(ResNet.fitting(layers), bands), layers


def as_wespeakers(design: Design) -> Design:
    """Their CAM++ has 3D-Speaker's tensors, and a floor under the variance."""
    return WeSpeakerCamPlusPlus(**design.settings()) if type(design) is WeSpeakerCamPlusPlus.__base__ else design


def _onnx_layers(path: Path) -> list[Layer]:
    import onnx

    graph = onnx.load(path, load_external_data=False).graph
    values = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    readers = Counter(name for node in graph.node if node.op_type != "Shape" for name in node.input)
    layers: list[Layer] = []
    unchanged: set[str] = set()  # the names of the latest layer's output, if only one node reads it
    for node in graph.node:
        constants: list[Any] = [values.get(name) for name in node.input]
        settings = {item.name: onnx.helper.get_attribute_value(item) for item in node.attribute}
        if node.op_type == "Constant" and "value" in settings:
            values[node.output[0]] = onnx.numpy_helper.to_array(settings["value"])
        elif node.op_type == "Identity" and constants[0] is not None:
            values[node.output[0]] = constants[0]
        elif node.op_type in ("Conv", "Gemm"):
            layers.append(Layer.linear(*constants[1:]))
            unchanged = {name for name in node.output if readers[name] == 1}
        elif node.op_type in ("Squeeze", "Unsqueeze") and node.input[0] in unchanged:
            unchanged.update(node.output)
        elif node.op_type == "BatchNormalization":
            weight, bias, mean, variance = constants[1:]
            norm = Layer.batch_norm(weight, bias, mean, variance, settings.get("epsilon", 1e-5))
            layers.append(layers.pop().then(norm) if node.input[0] in unchanged else norm)
        elif node.op_type == "Sub" and node.input[0] in unchanged and constants[1] is not None:
            last = layers.pop()  # WeSpeaker's exporter can subtract a mean embedding
            layers.append(Layer(last.weight, last.bias - np.ravel(constants[1])))
    return layers
