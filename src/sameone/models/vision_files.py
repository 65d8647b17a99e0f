"""Turns a published file for pictures into an ONNX graph that the engines run."""

import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from sameone.errors import InputError
from sameone.features.framing import FRAMINGS, Framing
from sameone.models import probes, vision
from sameone.nets.blueprint import Blueprint
from sameone.nets.vision import FACE_NETWORKS, vision_network
from sameone.runtime.devices import require_torch
from sameone.runtime.engines import onnx_session

if TYPE_CHECKING:
    from torch import nn

_UNUSED = re.compile(r"^(logits|fc_finetune)\.|num_batches_tracked$")  # training heads, and counters


def read_tensors(path: Path) -> dict[str, Any]:
    require_torch("reading a face network's checkpoint")
    import torch

    try:
        stored = torch.load(path, "cpu", weights_only=True)
        named = {name.removeprefix("module."): each for name, each in stored.get("state_dict", stored).items()}
        return {name: each.float() for name, each in named.items() if not _UNUSED.search(name)}
    except Exception as error:  # unpickling can raise anything
        raise InputError(f"{path}: not a PyTorch checkpoint of tensors that can be read safely") from error


def _shapes(tensors: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    return {name: tuple(each.shape) for name, each in tensors.items() if not _UNUSED.search(name)}


def loaded(path: Path, network: "nn.Module | None" = None) -> "nn.Module":
    """Strictly: into the network given, or else the nearest face network that Sameone knows."""
    tensors = read_tensors(path)
    import torch

    def unlikeness(name: str) -> int:
        with torch.device("meta"):
            return len(_shapes(vision_network(name).state_dict()).items() ^ _shapes(tensors).items())

    network = network or vision_network(min(FACE_NETWORKS, key=unlikeness))
    if faults := Blueprint.differences(_shapes(network.state_dict()), tensors):
        raise InputError(f"{path}: does not fit the network: {'; '.join(faults)}")
    network.load_state_dict(tensors, strict=False)
    return network.eval()


def write_onnx(network: "nn.Module", framing: Framing, target: Path) -> None:
    side, axes = framing.size or 32, {0: "pictures"} | ({} if framing.size else {2: "height", 3: "width"})
    export_onnx(network, (2, 3, side, side), "pixels", axes, target)


def export_onnx(network: "nn.Module", shape: tuple[int, ...], name: str, axes: dict[int, str], target: Path) -> None:
    """`axes` are those of the input that may vary."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            example = (torch.zeros(shape),)
            torch.onnx.export(
                network.eval(), example, target, input_names=[name], dynamic_axes={name: axes}, dynamo=False
            )
    except RuntimeError as error:
        raise InputError(f"the network cannot be written as ONNX: {str(error).splitlines()[0]}") from error


def repair(path: Path, target: Path) -> bool:
    """Expands block-quantised weights, which no engine takes as the OpenCV zoo stores them, and frees the shapes.

    Returns whether the graph scales its own input.
    """
    import onnx
    from onnx.numpy_helper import from_array, to_array

    model = onnx.load(path, load_external_data=False)
    graph, nodes = model.graph, []
    values = {tensor.name: to_array(tensor) for tensor in graph.initializer if not tensor.external_data}
    for node in graph.node:
        settings, constant = {item.name: item.i for item in node.attribute}, all(name in values for name in node.input)
        if constant and node.op_type == "DequantizeLinear" and settings.get("block_size"):
            steps, *tables = (values[name].astype(np.float32) for name in node.input)
            axis = settings.get("axis", 1)
            blocks = np.arange(steps.shape[axis]) // settings["block_size"]
            scale, *zero = (each.take(blocks, axis) if each.size > 1 else each for each in tables)
            values[node.output[0]] = (steps - sum(zero)) * scale
        elif constant and node.op_type == "Reshape":
            values[node.output[0]] = values[node.input[0]].reshape(values[node.input[1]])
        else:
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    ports = [port for port in graph.input if port.name in used - values.keys()], list(graph.output)
    for port in (*ports[0], *ports[1]):
        for number, dimension in enumerate(port.type.tensor_type.shape.dim):
            dimension.dim_param = f"{port.name}_{number}"
    weights = [from_array(value, name) for name, value in values.items() if name in used]
    graph = onnx.helper.make_graph(nodes, graph.name, *ports, weights)
    onnx.save(onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version), target)
    return [node.op_type for node in nodes if node.op_type != "Constant"][:2] == ["Sub", "Mul"]


def convert(path: Path, front_end: str, checkpoint: bool, target: Path) -> Framing:
    framing = FRAMINGS[front_end]
    if checkpoint:
        named = front_end in ("pnet", "rnet", "onet", "hopenet")
        write_onnx(loaded(path, vision_network(front_end) if named else None), framing, target)
    try:
        if not checkpoint and repair(path, target) and front_end == "arcface":
            framing = FRAMINGS["sface"]
        agree = _engines_agree(target, framing)
    except Exception as error:  # neither protobuf's nor onnxruntime's errors share a narrower base
        side, cause = framing.size or "any", " ".join(str(error).split())[:200]
        raise InputError(f"{path}: not an ONNX network that takes [pictures, 3, {side}, {side}]: {cause}") from error
    if not agree:
        raise InputError(f"{path}: OpenVINO and onnxruntime disagree about what it computes")
    return framing


def _engines_agree(path: Path, framing: Framing) -> bool:
    pixels = probes.faces(framing.size or 96)[: 2 if framing.size else 1]
    session = onnx_session(path)
    expected = session.run(None, {session.get_inputs()[0].name: framing.scaled(pixels)})
    found = vision.runner(vision.compile_graph(path, framing, "float32", 0))(pixels).to_tuple()
    return all(
        len(ours) == len(pixels) and np.linalg.norm(ours - theirs) <= 0.05 * np.linalg.norm(theirs) + 1e-4
        for ours, theirs in zip(found, expected, strict=True)
    )
