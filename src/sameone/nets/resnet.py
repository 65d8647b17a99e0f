"""WeSpeaker's ResNets, and the SimAM ResNets of WeSpeaker and VoxBlink2."""

from collections.abc import Callable, Sequence
from typing import ClassVar, Literal

from pydantic import PositiveInt

from sameone.nets.base import Design
from sameone.runtime.layers import Layer
from sameone.runtime.operations import Conv, Norm, Operations, Value

_EXPANSION = 4


def residual_block(
    net: Operations,
    x: Value,
    name: str,
    width: int,
    stride: tuple[int, int],
    bottleneck: bool = False,
    shortcut: str = "shortcut",
    gate: Callable[[Operations, Value], Value] | None = None,
) -> Value:
    basic = [(width, 3, stride), (width, 3, (1, 1))]
    steps = [(width, 1, (1, 1)), (width, 3, stride), (width * _EXPANSION, 1, (1, 1))] if bottleneck else basic
    if not bottleneck:  # a wide convolution masks its input anyway, so the shortcut takes that copy too
        x = net.masked(x)
    y = x
    for number, (outputs, size, step) in enumerate(steps, 1):
        last = number == len(steps)
        # A block that starts close to the identity lets deep networks train.
        norm = Norm(f"{name}.bn{number}", start=0.3 if last else 1.0)
        y = net.conv(y, Conv(f"{name}.conv{number}", outputs, (size, size), step, norm=norm))
        y = y if last else net.relu(y)
    if gate:
        y = gate(net, y)
    if stride != (1, 1) or x.shape[1] != y.shape[1]:
        x = net.conv(x, Conv(f"{name}.{shortcut}.0", y.shape[1], (1, 1), stride, norm=Norm(f"{name}.{shortcut}.1")))
    return net.relu(y + x)


class ResNet(Design):
    depths: tuple[PositiveInt, ...] = (3, 4, 6, 3)
    width: PositiveInt = 32
    bottleneck: bool = False

    prefix: ClassVar[str] = ""

    @classmethod
    def fitting(cls, layers: Sequence[Layer]) -> "ResNet":
        """The sizes that these layers have, if they are a ResNet's."""
        bottleneck, width = layers[1].weight.shape[-1] == 1, len(layers[0].weight)
        widths = [len(layer.weight) for layer in layers[1:] if layer.weight.shape[-1] == 3]
        depths = tuple(widths.count(each) // (1 if bottleneck else 2) for each in sorted(set(widths)))
        return cls(depths=depths, width=width, bottleneck=bottleneck, dimensions=len(layers[-1].weight))

    def block(self, net: Operations, x: Value, name: str, width: int, stride: tuple[int, int]) -> Value:
        return residual_block(net, x, name, width, stride, self.bottleneck)

    def trunk(self, net: Operations, x: Value) -> Value:
        stem = Conv(f"{self.prefix}conv1", self.width, (3, 3), norm=Norm(f"{self.prefix}bn1"), int8=False)
        x = net.relu(net.conv(x, stem))
        for level, depth in enumerate(self.depths):
            for index in range(depth):
                stride = (2, 2) if level and not index else (1, 1)
                x = self.block(net, x, f"{self.prefix}layer{level + 1}.{index}", self.width << level, stride)
        return x

    def head(self, net: Operations, pooled: Value) -> Value:
        return net.conv(pooled, Conv("seg_1", self.dimensions, bias=True))


def _simam(net: Operations, x: Value) -> Value:
    """Each value is gated by how far it stands out in its channel (Yang et al., 2021)."""
    centred = x - net.plane_mean(x)
    squares = centred * centred
    variance = net.unbiased(net.plane_mean(squares), x, x.shape[2])
    scale = net.number(0.25) / (variance + net.number(1e-4))
    return x * net.activate(squares * scale + net.number(0.5), "sigmoid")


class SimAmResNet(ResNet):
    pooling: Literal["statistics", "attention", "xi-vector"] = "attention"
    width: PositiveInt = 64

    prefix: ClassVar[str] = "front."
    variance_floor: ClassVar[float] = 1e-5

    def block(self, net: Operations, x: Value, name: str, width: int, stride: tuple[int, int]) -> Value:
        return residual_block(net, x, name, width, stride, self.bottleneck, "downsample", _simam)

    def attention(self, net: Operations, x: Value, channels: int) -> Value:
        hidden = net.relu(net.conv(x, Conv("pooling.attention.0", 128, (1,), bias=True, int8=False)))
        hidden = net.norm(hidden, Norm("pooling.attention.2"))
        return net.conv(hidden, Conv("pooling.attention.3", channels, (1,), bias=True, int8=False))

    def head(self, net: Operations, pooled: Value) -> Value:
        return net.conv(pooled, Conv("bottleneck", self.dimensions, bias=True))
