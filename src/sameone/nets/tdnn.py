"""Networks over time alone: the x-vector, its factorised form, and ECAPA."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field, PositiveInt

from sameone.nets.base import Design
from sameone.runtime.operations import Conv, Norm, Operations, Value


def _unit(net: Operations, x: Value, layer: Conv, norm: str) -> Value:
    return net.norm(net.relu(net.conv(x, layer)), Norm(norm))


class Tdnn(Design):
    """Kaldi's x-vector (Snyder et al., 2018). Each layer is (width, taps, the step between taps)."""

    dimensions: PositiveInt = 512
    layers: Annotated[tuple[tuple[PositiveInt, PositiveInt, PositiveInt], ...], Field(min_length=1)] = (
        (512, 5, 1),
        (512, 3, 2),
        (512, 3, 3),
        (512, 1, 1),
        (1500, 1, 1),
    )

    variance_floor: ClassVar[float] = 1e-10
    unbiased: ClassVar[bool] = False

    @property
    def margin(self) -> int:
        """Kaldi pads nothing, so it pools only the frames that have all their context."""
        return sum(taps // 2 * step for _, taps, step in self.layers)

    def trunk(self, net: Operations, x: Value) -> Value:
        for number, (width, taps, step) in enumerate(self.layers, 1):
            unpadded = Conv(f"tdnn{number}.affine", width, (taps,), dilation=step, bias=True, int8=number > 1)
            x = _unit(net, x, unpadded, f"tdnn{number}.batchnorm")
        return x

    def head(self, net: Operations, pooled: Value) -> Value:
        return net.conv(pooled, Conv("embedding", self.dimensions, bias=True))


# For layers 2 to 9: the frames that each factor reaches, and the earlier layers that join the input.
_FACTORISED = ((2, ()), (0, ()), (3, ()), (0, (3,)), (3, ()), (3, (2, 4)), (3, ()), (0, (4, 6, 8)))


class FactorisedTdnn(Design):
    """The F-TDNN x-vector of Villalba et al. (2020), from their systems for SRE18.

    Each layer is two factors. The first, which is kept semi-orthogonal, looks back, and the second looks ahead.
    Skip connections join the narrow outputs of first factors.
    """

    dimensions: PositiveInt = 512
    width: Annotated[int, Field(ge=2)] = 1024
    inner: PositiveInt = 256

    variance_floor: ClassVar[float] = 1e-10
    unbiased: ClassVar[bool] = False

    def trunk(self, net: Operations, x: Value) -> Value:
        x = _unit(net, x, Conv("tdnn1.affine", self.width // 2, (5,), bias=True, int8=False), "tdnn1.batchnorm")
        narrow: dict[int, Value] = {}
        for number, (reach, skips) in enumerate(_FACTORISED, 2):
            name, taps, step = f"tdnn{number}", (2 if reach else 1,), max(1, reach)
            back = Conv(f"{name}.linear", self.inner, taps, dilation=step, padding=(0, reach, 0), semi_orthogonal=True)
            x = narrow[number] = net.masked(net.conv(x, back))
            x = net.joined([x, *(narrow[skip] for skip in skips)]) if skips else x
            ahead = Conv(f"{name}.affine", self.width, taps, dilation=step, padding=(0, 0, reach), bias=True)
            x = _unit(net, x, ahead, f"{name}.batchnorm")
        return _unit(net, x, Conv("tdnn10.affine", 2 * self.width, (1,), bias=True), "tdnn10.batchnorm")

    def head(self, net: Operations, pooled: Value) -> Value:
        return net.conv(pooled, Conv("embedding", self.dimensions, bias=True))


_SCALE = 8


class Ecapa(Design):
    """ECAPA-TDNN (Desplanques et al., 2020), as WeSpeaker publishes it."""

    pooling: Literal["statistics", "attention", "xi-vector"] = "attention"
    dimensions: PositiveInt = 192
    width: Annotated[int, Field(gt=0, multiple_of=_SCALE)] = 512
    pooled_width: PositiveInt = 1536

    def _block(self, net: Operations, x: Value, name: str, dilation: int) -> Value:
        y = net.masked(_unit(net, x, Conv(f"{name}.0.conv", self.width, (1,), bias=True), f"{name}.0.bn"))
        *parts, untouched = net.split(y, _SCALE)
        done: list[Value] = []
        for index, part in enumerate(parts):
            layer = Conv(f"{name}.1.convs.{index}", part.shape[1], (3,), dilation=dilation, bias=True, int8=False)
            done.append(_unit(net, part + done[-1] if done else part, layer, f"{name}.1.bns.{index}"))
        y = net.joined([*done, untouched])
        y = _unit(net, y, Conv(f"{name}.2.conv", self.width, (1,), bias=True), f"{name}.2.bn")
        gates = net.relu(net.conv(net.means(y), Conv(f"{name}.3.linear1", 128, bias=True)))
        gates = net.activate(net.conv(gates, Conv(f"{name}.3.linear2", self.width, bias=True)), "sigmoid")
        return x + y * net.spread(gates, y)

    def trunk(self, net: Operations, x: Value) -> Value:
        outputs = [_unit(net, x, Conv("layer1.conv", self.width, (5,), bias=True, int8=False), "layer1.bn")]
        for dilation in (2, 3, 4):
            outputs.append(self._block(net, outputs[-1], f"layer{dilation}.se_res2block", dilation))
        return net.relu(net.conv(net.joined(outputs[1:]), Conv("conv", self.pooled_width, (1,), bias=True)))

    def head(self, net: Operations, pooled: Value) -> Value:
        return net.conv(net.norm(pooled, Norm("bn")), Conv("linear", self.dimensions, bias=True))
