"""CAM++ (Wang et al., 2023), as 3D-Speaker and WeSpeaker publish it."""

from typing import ClassVar

from pydantic import PositiveInt

from sameone.nets.base import Design
from sameone.nets.resnet import residual_block
from sameone.runtime.operations import Conv, Norm, Operations, Value

_SEGMENT = 100  # frames, after the stride


class CamPlusPlus(Design):
    dimensions: PositiveInt = 192
    depths: tuple[PositiveInt, PositiveInt, PositiveInt] = (12, 24, 16)
    growth: PositiveInt = 32

    variance_floor: ClassVar[float] = 1e-12  # 3D-Speaker has none, but the root of zero has no gradient

    def _dense_layer(self, net: Operations, x: Value, name: str, dilation: int) -> Value:
        """A local convolution, gated once for each segment by the segment's and the clip's mean."""
        x = net.relu(net.norm(x, Norm(f"{name}.nonlinear1.batchnorm")))
        narrowed = Conv(f"{name}.linear1", 4 * self.growth, (1,), norm=Norm(f"{name}.nonlinear2.batchnorm"))
        x = net.masked(net.relu(net.conv(x, narrowed)))
        local = net.conv(x, Conv(f"{name}.cam_layer.linear_local", self.growth, (3,), dilation=dilation, int8=False))
        gates = net.conv(net.means(x, _SEGMENT), Conv(f"{name}.cam_layer.linear1", 2 * self.growth, (1,), bias=True))
        gates = net.conv(net.relu(gates), Conv(f"{name}.cam_layer.linear2", self.growth, (1,), bias=True))
        return local * net.spread(net.activate(gates, "sigmoid"), local, _SEGMENT)

    def trunk(self, net: Operations, x: Value) -> Value:
        x = net.relu(net.conv(x, Conv("head.conv1", 32, (3, 3), norm=Norm("head.bn1"), int8=False)))
        for level in (1, 2):
            x = residual_block(net, x, f"head.layer{level}.0", 32, (2, 1))
            x = residual_block(net, x, f"head.layer{level}.1", 32, (1, 1))
        x = net.relu(net.conv(x, Conv("head.conv2", 32, (3, 3), (2, 1), norm=Norm("head.bn2"))))
        norm = Norm("xvector.tdnn.nonlinear.batchnorm")
        x = net.relu(net.conv(x, Conv("xvector.tdnn.linear", 128, (5,), (1, 2), norm=norm)))
        for block, (depth, dilation) in enumerate(zip(self.depths, (1, 2, 2), strict=True), 1):
            for layer in range(1, depth + 1):
                x = net.joined([x, self._dense_layer(net, x, f"xvector.block{block}.tdnnd{layer}", dilation)])
            x = net.relu(net.norm(x, Norm(f"xvector.transit{block}.nonlinear.batchnorm")))
            last = Norm("xvector.out_nonlinear.batchnorm") if block == len(self.depths) else None
            x = net.conv(x, Conv(f"xvector.transit{block}.linear", x.shape[1] // 2, (1,), norm=last))
        return net.relu(x)

    def head(self, net: Operations, pooled: Value) -> Value:
        norm = Norm("xvector.dense.nonlinear.batchnorm", affine=False)
        return net.conv(pooled, Conv("xvector.dense.linear", self.dimensions, (1,), norm=norm))


class WeSpeakerCamPlusPlus(CamPlusPlus):
    dimensions: PositiveInt = 512

    variance_floor: ClassVar[float] = 1e-7
