"""Builds a convolutional network as an OpenVINO graph over a pack of clips, in floating point or int8."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sameone.arrays import Array, Floats
from sameone.runtime.engines import openvino
from sameone.runtime.packing import Layout

Node = Any  # an OpenVINO operation; activations are [1, channels, frequency, time]


@dataclass(frozen=True)
class Layer:
    """A convolution with its batch norm folded in or, with 1-D weights, a batch norm that stands alone."""

    weight: Floats
    bias: Floats
    # For int8, what each channel of its input looks like: the value that becomes 255, and the mean.
    ceiling: Floats | None = None
    input_mean: Floats | None = None

    def then(self, norm: "Layer") -> "Layer":
        """This layer followed by a batch norm, as one layer."""
        return Layer((self.weight.T * norm.weight).T, self.bias * norm.weight + norm.bias)


class Graph:
    """Hands out a network's layers in order, and wires each to its input."""

    def __init__(self, layers: Sequence[Layer], layout: Layout, int8: bool = False) -> None:
        self.op = openvino().opset13
        self.layers = layers
        self.layout = layout
        self.position = 0
        self.quantisable: dict[int, Node] = {}  # the input of each layer that int8 would cover
        self._int8 = int8
        self._as_bytes: dict[Node, Node] = {}
        self._inputs: dict[str, Node] = {}

    def take(self) -> Layer:
        self.position += 1
        return self.layers[self.position - 1]

    def input(self, name: str, shape: Sequence[int]) -> Node:
        if name not in self._inputs:
            self._inputs[name] = self.op.parameter(list(shape), np.float32, name=name)
        return self._inputs[name]

    def constant(self, values: Array | float) -> Node:
        return self.op.constant(np.array(values, np.float32, order="C"))

    def by_channel(self, values: Array) -> Node:
        return self.constant(values.reshape(1, -1, 1, 1))

    def picture(self, bands: int) -> Node:
        """The features as a one-channel image."""
        return self.input("features", (1, 1, bands, self.layout.frames))

    def by_time(self, x: Node) -> Node:
        """Time first, then channels, then frequency. With one frequency this is how the engine holds it already."""
        return self.op.transpose(x, [0, 3, 1, 2] if x.shape[2] > 1 else [0, 2, 3, 1])

    def masked_relu(self, x: Node) -> Node:
        """Zeroes the gaps, so that the next convolution sees the padding it would see for a lone clip."""
        frames = x.shape[3]
        return self.op.multiply(self.op.relu(x), self.input(f"mask{self.layout.frames // frames}", (1, 1, 1, frames)))

    def norm_relu(self, x: Node) -> Node:
        layer = self.take()
        scaled = self.op.multiply(x, self.by_channel(layer.weight))
        return self.op.relu(self.op.add(scaled, self.by_channel(layer.bias)))

    def dense(self, rows: Node) -> Node:
        layer = self.take()
        weight = self.constant(layer.weight.reshape(len(layer.weight), -1))
        return self.op.add(self.op.matmul(rows, weight, False, True), self.constant(layer.bias[None]))

    def _bytes(self, x: Node, ceiling: Floats) -> Node:
        """Each channel scaled to 0..255, once for all the layers that read it."""
        if x not in self._as_bytes:
            zero = self.constant(0.0)
            self._as_bytes[x] = self.op.fake_quantize(
                x, zero, self.by_channel(ceiling), zero, self.constant(255.0), 256
            )
        return self._as_bytes[x]

    def conv(self, x: Node, stride: tuple[int, int] = (1, 1), dilation: int = 1, int8: bool = True) -> Node:
        """The next layer, as a convolution. Unless `int8` is off, `x` must not be negative."""
        if int8:
            self.quantisable[self.position] = x
        layer = self.take()
        # A layer over channels x frequencies is one as tall as its input, which spares a transposition.
        kernel = layer.weight.reshape(len(layer.weight), x.shape[1], -1, layer.weight.shape[3])
        weight, bias = self.constant(kernel), layer.bias
        if self._int8 and layer.ceiling is not None and layer.input_mean is not None:
            x, unit = self._bytes(x, layer.ceiling), layer.ceiling / 255
            exact = kernel * unit[:, None, None]
            step = np.abs(exact).max(axis=(1, 2, 3), keepdims=True) / 127 + 1e-20
            whole = np.round(exact / step).astype(np.int8)
            weight = self.op.multiply(self.op.convert(self.op.constant(whole), np.float32), self.constant(step))
            # Rounding shifts each output's mean by (rounding error) . (mean input); the bias takes that back.
            bias = bias + (exact - whole * step).sum(axis=(2, 3)) @ (layer.input_mean / unit)
        padding = [layer.weight.shape[2] // 2, layer.weight.shape[3] // 2 * dilation]
        convolved = self.op.convolution(x, weight, list(stride), padding, padding, [1, dilation])
        return self.op.add(convolved, self.by_channel(bias))

    def model(self, outputs: Sequence[Node]) -> Any:
        return openvino().Model(list(outputs), list(self._inputs.values()))
