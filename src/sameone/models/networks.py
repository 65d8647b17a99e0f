"""Speaker networks: features in, one embedding for each clip out."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sameone.arrays import Floats
from sameone.errors import SameoneError
from sameone.models.compiling import compiled
from sameone.nets.base import Frames
from sameone.nets.blueprint import Blueprint
from sameone.runtime.engines import onnx_session, openvino_core
from sameone.runtime.graph import Graph
from sameone.runtime.layers import Layer
from sameone.runtime.packing import Layout, Slot
from sameone.runtime.work import Precision

LONGEST_CLIP = Layout.frames
# An int8 input's ceiling is headroom x (its channel's peak)^share x (the highest peak)^(1 - share). One range for all
# channels wastes steps, but real speech passes the peaks that the probes reach, above all in layers over time alone.
_SHARE_AND_HEADROOM = {"picture": (0.5, 1.25), "time": (0.15, 1.7)}


class Network(ABC):
    def embed(self, clips: Sequence[Floats]) -> Floats:
        """[clips, dimensions], for clips of [frames, bands] that hold at most `LONGEST_CLIP` frames."""
        # The engines would turn a NaN into a finite, wrong vector.
        if not all(np.isfinite(clip).all() for clip in clips):
            raise SameoneError("the features given to a network are not finite")
        return self._embed(clips)

    @abstractmethod
    def _embed(self, clips: Sequence[Floats]) -> Floats: ...


class OnnxNetwork(Network):
    """Any ONNX file from [1, frames, bands] to [1, dimensions], one clip at a time in float32."""

    def __init__(self, path: Path, threads: int = 1) -> None:
        self._session = onnx_session(path, threads)
        self._input = self._session.get_inputs()[0].name

    def _embed(self, clips: Sequence[Floats]) -> Floats:
        return np.stack([self._session.run(None, {self._input: clip[None]})[-1].ravel() for clip in clips])


class ReducedOnnxNetwork(Network):
    """The same in bf16, through OpenVINO."""

    def __init__(self, path: Path, threads: int = 1) -> None:
        self._compiled = compiled(openvino_core().read_model(path), "bf16", threads)

    def _embed(self, clips: Sequence[Floats]) -> Floats:
        request = self._compiled.create_infer_request()
        return np.stack([request.infer([clip[None]]).to_tuple()[-1].ravel() for clip in clips])


@dataclass(frozen=True)
class Tail:
    """The weights that are applied clip by clip, outside the graph."""

    head: Layer
    prior: tuple[Floats, Floats] | None = None

    @classmethod
    def of(cls, blueprint: Blueprint, layers: Sequence[Layer]) -> "Tail":
        prior, first, *others = layers[blueprint.trunk_steps - 1 :]
        head = first.then(others[0]) if others else first
        return cls(head, (prior.weight, prior.bias) if blueprint.design.pooling == "xi-vector" else None)


class PackedNetwork(Network):
    """A known design, compiled by OpenVINO for one static shape."""

    def __init__(self, blueprint: Blueprint, trunk: Any, tail: Tail) -> None:
        self._blueprint, self._trunk, self._tail = blueprint, trunk, tail

    def _embed(self, clips: Sequence[Floats]) -> Floats:
        blueprint, head = self._blueprint, self._tail.head
        request = self._trunk.create_infer_request()  # its own, so that threads can share a network
        pooled = np.empty((len(clips), blueprint.pooled), np.float32)
        for slots, outputs in _run_packs(request, blueprint, clips):
            for slot in slots:
                values, *weights = (output[slot.at(blueprint.output_stride)] for output in outputs)
                frames = Frames(values, weights[0] if weights else None, self._tail.prior)
                pooled[slot.clip] = blueprint.design.pool(np, frames)
        # Row by row, since a matrix product rounds differently with the number of clips.
        return (pooled[:, None] @ head.weight[:, :, 0, 0].T)[:, 0] + head.bias


def _run_packs(
    request: Any, blueprint: Blueprint, clips: Sequence[Floats]
) -> Iterator[tuple[list[Slot], Sequence[Floats]]]:
    """Each pack's outputs, which the next pack overwrites."""
    layout = blueprint.layout
    if blueprint.design.whole_strides:
        clips = [clip[: len(clip) // layout.stride * layout.stride] for clip in clips]
    for slots in layout.pack([len(clip) for clip in clips]):
        feeds = {port.any_name: layout.feed(port.any_name, slots, clips) for port in request.model_inputs}
        yield slots, request.infer(feeds, share_inputs=True, share_outputs=True).to_tuple()


def compile_trunk(blueprint: Blueprint, layers: Sequence[Layer], precision: Precision, threads: int) -> Any:
    graph = Graph(layers, blueprint.layout, int8=precision == "int8")
    frames = blueprint.design.frames(graph, graph.features(blueprint.bands))
    outputs = [graph.by_time(x) for x in (frames.values, frames.weights) if x is not None]
    return compiled(graph.model(outputs), precision, threads)


def packed(blueprint: Blueprint, layers: Sequence[Layer]) -> PackedNetwork:
    """In float32, without the cache."""
    return PackedNetwork(blueprint, compile_trunk(blueprint, layers, "float32", 0), Tail.of(blueprint, layers))


def observe(blueprint: Blueprint, layers: Sequence[Layer], clips: Sequence[Floats]) -> list[Layer]:
    """The layers, with the range and the mean that their inputs take on these clips."""
    graph = Graph(layers, blueprint.layout)
    blueprint.design.trunk(graph, graph.features(blueprint.bands))
    if not graph.quantisable:
        return list(layers)
    reducers = (graph.op.reduce_min, graph.op.reduce_max, graph.op.reduce_mean)
    outputs = [graph.joined([reduce(x, [0, 2, 3], True) for reduce in reducers]) for x in graph.quantisable.values()]
    request = compiled(graph.model(outputs), "float32", 0).create_infer_request()
    seen = [[rows.reshape(3, -1).copy() for rows in pack] for _, pack in _run_packs(request, blueprint, clips)]
    observed = list(layers)
    for index, position in enumerate(graph.quantisable):
        lowest, highest, means = np.stack([pack[index] for pack in seen], axis=1)
        peaks = np.maximum(highest, -lowest).max(axis=0) + 1e-6
        share, headroom = _SHARE_AND_HEADROOM["picture" if graph.quantisable[position].shape[2] > 1 else "time"]
        ceiling = headroom * peaks.max() * np.maximum(peaks / peaks.max(), 0.02) ** share
        signed = bool(lowest.min() < 0)
        observed[position] = replace(layers[position], ceiling=ceiling, input_mean=means.mean(axis=0), signed=signed)
    return observed
