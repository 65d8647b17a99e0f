"""Builds a network as an OpenVINO graph over a pack of clips, in floating point or int8."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sameone.arrays import Array, Floats
from sameone.runtime.engines import openvino
from sameone.runtime.layers import Layer
from sameone.runtime.operations import Activation, Conv, Norm, Operations
from sameone.runtime.packing import Layout

Node = Any  # an OpenVINO operation: frames are [1, channels, frequency, time], and rows are [rows, channels]


def _turned(x: Node) -> bool:
    """`as_picture` puts time before frequency. The engine keeps channels last, so the picture then needs no copy."""
    return x.shape[2] > x.shape[3]


def _frames(x: Node) -> int:
    return max(x.shape[2], x.shape[3])


class Graph(Operations):
    """Hands out a network's layers in order, and wires each to its input."""

    def __init__(self, layers: Sequence[Layer], layout: Layout, int8: bool = False) -> None:
        self.op = openvino().opset13
        self.layers = layers
        self.layout = layout
        self.position = 0
        self.quantisable: dict[int, Node] = {}  # the input of each layer that int8 would cover
        self._int8 = int8
        self._as_bytes: dict[Node, Node] = {}
        self._masked: dict[Node, Node] = {}
        self._inputs: dict[str, Node] = {}

    def _take(self) -> Layer:
        self.position += 1
        return self.layers[self.position - 1]

    def _input(self, kind: str, frames: int) -> Node:
        name = f"{kind} {self.layout.frames // frames}"
        if name not in self._inputs:
            self._inputs[name] = self.op.parameter(list(self.layout.shape(kind, frames)), np.float32, name=name)
        return self._inputs[name]

    def _constant(self, values: Array | float) -> Node:
        return self.op.constant(np.array(values, np.float32, order="C"))

    def number(self, value: float) -> Node:
        return self._constant(value)

    def _by_channel(self, values: Array) -> Node:
        return self._constant(values.reshape(1, -1, 1, 1))

    def features(self, bands: int) -> Node:
        """The input, as a one-channel image."""
        x = self._inputs["features"] = self.op.parameter([1, 1, bands, self.layout.frames], np.float32, name="features")
        self._masked[x] = x
        return x

    def by_time(self, x: Node) -> Node:
        """[frames, channels x frequencies]. With one frequency this is how the engine holds it already."""
        order = [0, 2, 1, 3] if _turned(x) else [0, 3, 1, 2] if x.shape[2] > 1 else [0, 2, 3, 1]
        return self.op.reshape(self.op.transpose(x, order), [_frames(x), -1], False)

    def _from_time(self, rows: Node) -> Node:
        return self.op.transpose(self.op.reshape(rows, [1, 1, rows.shape[0], -1], False), [0, 3, 1, 2])

    def model(self, outputs: Sequence[Node]) -> Any:
        return openvino().Model(list(outputs), list(self._inputs.values()))

    def conv(self, x: Node, layer: Conv) -> Node:
        if len(x.shape) == 2:
            taken = self._take()
            return self._dense(x, taken.weight) + self._constant(taken.bias[None])
        if _turned(x) and len(layer.kernel) < 2:
            x = self.op.transpose(x, [0, 1, 3, 2])
        if any(layer.pads[1:]):
            x = self.masked(x)
        if x.shape[1] == 1 and len(layer.kernel) < 2:
            x = self.as_sequence(x)
        if layer.int8 and layer.groups == 1:
            self.quantisable[self.position] = x
        taken = self._take()
        if layer.context:  # the same for every frame, so it is worked out once
            own, rest = np.split(taken.weight, [taken.weight.shape[1] // 3], axis=1)
            context = self.spread(self._dense(self.deviations(x), rest), x)
            return self._convolved(x, layer, Layer(own, taken.bias)) + context
        return self._convolved(x, layer, taken)

    def _dense(self, rows: Node, weight: Floats) -> Node:
        return self.op.matmul(rows, self._constant(weight.reshape(len(weight), -1)), False, True)

    def _convolved(self, x: Node, layer: Conv, taken: Layer) -> Node:
        height, earlier, later = layer.pads
        # A layer over channels x frequencies is one as tall as its input, which spares a transposition.
        kernel = taken.weight.reshape(len(taken.weight), x.shape[1] // layer.groups, -1, taken.weight.shape[3])
        geometry = [list(layer.stride), [height, earlier], [height, later], [1, layer.dilation]]
        if _turned(x):
            kernel, geometry = kernel.swapaxes(2, 3), [pair[::-1] for pair in geometry]
        if layer.groups > 1 and kernel.shape[:2] != (layer.groups, 1):  # the engine is slow at many small groups
            owners = np.arange(len(kernel)) // (len(kernel) // layer.groups)
            kernel = (np.eye(layer.groups)[owners, :, None, None, None] * kernel[:, None]).reshape(
                len(kernel), -1, *kernel.shape[2:]
            )
        elif layer.groups > 1:
            grouped = self._constant(kernel.reshape(layer.groups, -1, *kernel.shape[1:]))
            return self.op.group_convolution(x, grouped, *geometry) + self._by_channel(taken.bias)
        weight, bias = self._constant(kernel), taken.bias
        if self._int8 and taken.ceiling is not None and taken.input_mean is not None:
            x, unit = self._bytes(x, taken.ceiling, taken.signed), taken.ceiling / (127 if taken.signed else 255)
            exact = kernel * unit[:, None, None]
            step = np.abs(exact).max(axis=(1, 2, 3), keepdims=True) / 127 + 1e-20
            whole = np.round(exact / step).astype(np.int8)
            weight = self.op.convert(self.op.constant(whole), np.float32) * self._constant(step)
            # Rounding shifts each output's mean by (rounding error) . (mean input); the bias takes that back.
            bias = bias + (exact - whole * step).sum(axis=(2, 3)) @ (taken.input_mean / unit)
        return self.op.convolution(x, weight, *geometry) + self._by_channel(bias)

    def _bytes(self, x: Node, ceiling: Floats, signed: bool) -> Node:
        """Each channel scaled to whole numbers, once for all the layers that read it."""
        if x not in self._as_bytes:
            least, most = (-128.0, 127.0) if signed else (0.0, 255.0)
            floor = self._by_channel(ceiling * least / most) if signed else self._constant(0.0)
            limits = floor, self._by_channel(ceiling), self._constant(least), self._constant(most)
            self._as_bytes[x] = self.op.fake_quantize(x, *limits, 256)
        return self._as_bytes[x]

    def norm(self, x: Node, layer: Norm) -> Node:
        return self.scaled(x, layer.name)

    def scaled(self, x: Node, name: str) -> Node:
        taken = self._take()
        return x * self._by_channel(taken.weight) + self._by_channel(taken.bias)

    def layer_norm(self, x: Node, name: str, epsilon: float) -> Node:
        taken, last = self._take(), self.op.transpose(x, [0, 2, 3, 1])
        standard = self.op.mvn(last, [3], True, epsilon, "inside_sqrt")
        scale, shift = (self._constant(each[None, None, None]) for each in (taken.weight, taken.bias))
        return self.op.transpose(standard * scale + shift, [0, 3, 1, 2])

    def mixed(self, values: Sequence[Node], name: str) -> Node:
        logits = self._take().weight.reshape(len(values), -1)
        weights = np.exp(logits - logits.max(axis=0))
        pairs = zip(values, weights / weights.sum(axis=0), strict=True)
        terms = [self.op.transpose(x, [0, 2, 3, 1]) * self._constant(weight[None, None, None]) for x, weight in pairs]
        return self.op.transpose(sum(terms[1:], terms[0]), [0, 3, 1, 2])

    def prior(self, name: str, channels: int) -> tuple[Floats, Floats]:
        taken = self._take()
        return taken.weight, taken.bias

    def activate(self, x: Node, kind: Activation) -> Node:
        if kind.endswith("gelu"):
            return self.op.gelu(x, "erf" if kind == "gelu" else "tanh")
        return getattr(self.op, kind)(x)

    def masked(self, x: Node) -> Node:
        """The next convolution then sees the padding that it would see for a lone clip."""
        if x not in self._masked:
            mask = self._input("mask", _frames(x))
            masked = x * (self.op.reshape(mask, [1, 1, -1, 1], False) if _turned(x) else mask)
            self._masked[x] = self._masked[masked] = masked
        return self._masked[x]

    def joined(self, values: Sequence[Node]) -> Node:
        return self.op.concat(list(values), 1)

    def split(self, x: Node, parts: int) -> Sequence[Node]:
        # Slices, because the outputs of a split are not nodes and have no arithmetic.
        size = x.shape[1] // parts
        return [self.op.slice(x, [part * size], [(part + 1) * size], [1], [1]) for part in range(parts)]

    def reshaped(self, x: Node, channels: int) -> Node:
        return self.op.reshape(x, [1, channels, -1, x.shape[3]], False)

    def as_sequence(self, picture: Node) -> Node:
        last = self.op.transpose(picture, [0, 2, 3, 1] if _turned(picture) else [0, 3, 2, 1])
        return self.op.transpose(self.op.reshape(last, [1, 1, last.shape[1], -1], False), [0, 3, 1, 2])

    def as_picture(self, sequence: Node, bands: int) -> Node:
        last = self.op.reshape(self.op.transpose(sequence, [0, 2, 3, 1]), [1, sequence.shape[3], bands, -1], False)
        return self.op.transpose(last, [0, 3, 1, 2])

    def height(self, x: Node) -> int:
        return min(x.shape[2], x.shape[3])

    def repeated(self, x: Node, times: int) -> Node:
        settings = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return self.op.interpolate(x, [x.shape[2], x.shape[3] * times], "nearest", "sizes", axes=[2, 3], **settings)

    def across_frequency(self, x: Node) -> Node:
        return self.op.reduce_mean(x, [2], True)

    def means(self, x: Node, segment: int = 0) -> Node:
        return self.op.matmul(self._input("context" if segment else "mean", _frames(x)), self.by_time(x), False, False)

    def spread(self, rows: Node, like: Node, segment: int = 0) -> Node:
        owners = self._input("segment" if segment else "clip", _frames(like))
        return self._from_time(self.op.matmul(owners, rows, False, False))

    def lengths(self, like: Node) -> Node:
        return self._input("length", _frames(like))

    def attended(self, queries: Node, keys: Node, values: Node, heads: int) -> Node:
        frames = queries.shape[3]
        by_head = [
            self.op.transpose(self.op.reshape(self.by_time(x), [1, frames, heads, -1], False), [0, 2, 1, 3])
            for x in (queries, keys, values)
        ]
        result = self.op.scaled_dot_product_attention(*by_head, self._input("apart", frames))
        return self._from_time(self.op.reshape(self.op.transpose(result, [0, 2, 1, 3]), [frames, -1], False))
