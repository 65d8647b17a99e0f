"""Sameone's own small network, which learns as much as it can from little speech and little time."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from sameone.nets.base import Design
from sameone.nets.resnet import residual_block
from sameone.runtime.operations import Conv, Norm, Operations, Value


def _unit(net: Operations, x: Value, name: str, width: int, taps: int = 1, dilation: int = 1) -> Value:
    return net.relu(net.conv(x, Conv(f"{name}.conv", width, (taps,), dilation=dilation, norm=Norm(f"{name}.bn"))))


class Compact(Design):
    """A few residual blocks over the spectrogram, at half the frame rate, and then dilated layers over time."""

    pooling: Literal["statistics", "attention", "xi-vector"] = "attention"
    dimensions: PositiveInt = 192
    channels: Annotated[tuple[PositiveInt, ...], Field(min_length=1)] = (
        24,
        24,
        48,
        48,
        96,
    )  # widening halves the bands
    width: Annotated[int, Field(ge=2)] = 192
    dilations: tuple[PositiveInt, ...] = (1, 2, 3)

    def trunk(self, net: Operations, x: Value) -> Value:
        x = net.relu(net.conv(x, Conv("stem.conv", self.channels[0], (5, 5), (2, 2), norm=Norm("stem.bn"), int8=False)))
        for index, channels in enumerate(self.channels):
            x = residual_block(net, x, f"picture.{index}", channels, (1 if channels == x.shape[1] else 2, 1))
        outputs = [net.masked(_unit(net, x, "merge", self.width, 3))]
        for index, dilation in enumerate(self.dilations):
            narrow = _unit(net, outputs[-1], f"time.{index}.narrow", self.width // 2, 3, dilation)
            outputs.append(net.masked(outputs[-1] + _unit(net, narrow, f"time.{index}.widen", self.width)))
        return _unit(net, net.joined(outputs), "gather", 2 * self.width)

    def attention(self, net: Operations, x: Value, channels: int) -> Value:
        hidden = net.activate(net.conv(x, Conv("pool.linear1", 96, (1,), bias=True, int8=False)), "tanh")
        return net.conv(hidden, Conv("pool.linear2", channels, (1,), int8=False))

    def head(self, net: Operations, pooled: Value) -> Value:
        return net.conv(net.norm(pooled, Norm("bn")), Conv("linear", self.dimensions, norm=Norm("bn2")))
