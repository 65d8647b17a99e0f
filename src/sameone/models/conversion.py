"""Reads a published network's weights as a plain list of layers, in the order in which they run."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sameone.arrays import Array
from sameone.errors import InputError, examples
from sameone.models.architectures import CAMPPLUS_BLOCKS
from sameone.runtime.graph import Layer
from sameone.storage.checkpoint import read_checkpoint


def _convolution(weight: Array, bias: Array | None = None) -> Layer:
    """Any linear layer, with its weights as [out, in, frequency, time]."""
    shape = (*weight.shape[:2], *(1,) * (4 - weight.ndim), *weight.shape[2:])
    bias = np.zeros(len(weight)) if bias is None else bias
    return Layer(weight.reshape(shape).astype(np.float32), bias.astype(np.float32))


def _batch_norm(weight: Array | float, bias: Array | float, mean: Array, variance: Array, epsilon: float) -> Layer:
    scale = weight / np.sqrt(variance + epsilon)
    return Layer(scale.astype(np.float32), (bias - mean * scale).astype(np.float32))


def _campplus_names() -> Iterator[tuple[str | None, str | None]]:
    """Each layer's convolution and batch norm, by their published names."""
    yield "head.conv1", "head.bn1"
    for block in ("head.layer1.0", "head.layer1.1", "head.layer2.0", "head.layer2.1"):
        yield f"{block}.conv1", f"{block}.bn1"
        yield f"{block}.conv2", f"{block}.bn2"
        if block.endswith("0"):
            yield f"{block}.shortcut.0", f"{block}.shortcut.1"
    yield "head.conv2", "head.bn2"
    yield "xvector.tdnn.linear", "xvector.tdnn.nonlinear.batchnorm"
    for number, (depth, _) in enumerate(CAMPPLUS_BLOCKS, 1):
        for layer in (f"xvector.block{number}.tdnnd{index + 1}" for index in range(depth)):
            yield None, f"{layer}.nonlinear1.batchnorm"
            yield f"{layer}.linear1", f"{layer}.nonlinear2.batchnorm"
            yield from ((f"{layer}.cam_layer.{name}", None) for name in ("linear_local", "linear1", "linear2"))
        yield None, f"xvector.transit{number}.nonlinear.batchnorm"
        last = number == len(CAMPPLUS_BLOCKS)
        yield f"xvector.transit{number}.linear", "xvector.out_nonlinear.batchnorm" if last else None
    yield "xvector.dense.linear", "xvector.dense.nonlinear.batchnorm"


def layers_from_checkpoint(path: Path) -> list[Layer]:
    """CAM++ from its state dict, which must have no missing or surplus tensor."""
    tensors = read_checkpoint(path)

    def read(conv: str | None, norm: str | None) -> Iterator[Layer]:
        if conv:
            yield _convolution(tensors.pop(f"{conv}.weight"), tensors.pop(f"{conv}.bias", None))
        if norm:
            affine = tensors.pop(f"{norm}.weight", 1.0), tensors.pop(f"{norm}.bias", 0.0)
            yield _batch_norm(*affine, tensors.pop(f"{norm}.running_mean"), tensors.pop(f"{norm}.running_var"), 1e-5)

    try:
        layers = [first.then(*rest) if rest else first for first, *rest in (read(*n) for n in _campplus_names())]
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: not a CAM++ checkpoint (tensor {error}); add other networks as ONNX") from error
    surplus = [name for name in tensors if not name.startswith("projection.") and "num_batches_tracked" not in name]
    if surplus:
        raise InputError(f"{path}: has tensors that CAM++ does not use: {examples(surplus)}")
    return layers


def layers_from_onnx(path: Path) -> tuple[str, list[Layer]]:
    """The architecture that an ONNX file seems to have, and its layers. The caller must check the guess."""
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
            layers.append(_convolution(*constants[1:]))
            unchanged = {name for name in node.output if readers[name] == 1}
        elif node.op_type in ("Squeeze", "Unsqueeze") and node.input[0] in unchanged:
            unchanged.update(node.output)
        elif node.op_type == "BatchNormalization":
            weight, bias, mean, variance = constants[1:]
            norm = _batch_norm(weight, bias, mean, variance, settings.get("epsilon", 1e-5))
            layers.append(layers.pop().then(norm) if node.input[0] in unchanged else norm)
        elif node.op_type == "Sub" and node.input[0] in unchanged and constants[1] is not None:
            last = layers.pop()  # WeSpeaker's exporter can subtract a mean embedding
            layers.append(Layer(last.weight, last.bias - constants[1].ravel()))
    return "campplus" if any(layer.weight.ndim == 1 for layer in layers) else "resnet", layers
