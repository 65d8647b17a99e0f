"""ReDimNet2: stages that each see the same values as a picture, and then as a sequence."""

import math
from collections.abc import Mapping
from itertools import count
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from sameone.errors import InputError
from sameone.nets.base import Design
from sameone.runtime.operations import Conv, Norm, Operations, Value

# The strides in frequency and time, the blocks, their widening, and how many times narrower the sequence blocks are.
Stage = tuple[PositiveInt, Literal[1, 2], PositiveInt, PositiveFloat, PositiveInt]

_EPSILON = 1e-6
_HEADS = 4
# Settings of the publisher's that we build one way only, and which their class takes by default.
_FIXED = {
    "block_1d_type": "conv+att",
    "block_2d_type": "basic_resnet",
    "compress_tconvs": True,
    "dual_agg": False,
    "fm_weigthing_type": "NC",
    "global_context_att": True,
    "group_divisor": 1,
    "hop_length": 160,
    "pooling_func": "ASTP",
    "use_freq_pos_enc": False,
    "pad_right_samples": None,
    "before_pool_offset": None,
}


def _picture_block(net: Operations, x: Value, name: str) -> Value:
    width = x.shape[1]
    y = net.conv(x := net.masked(x), Conv(f"{name}.conv1", width, (3, 3), groups=width))
    y = net.norm(net.relu(net.conv(y, Conv(f"{name}.conv1pw", width, (1, 1), bias=True))), Norm(f"{name}.bn1"))
    y = net.conv(y, Conv(f"{name}.conv2", width, (3, 3), groups=width))
    return net.relu(net.conv(y, Conv(f"{name}.conv2pw", width, (1, 1), bias=True, norm=Norm(f"{name}.bn2"))) + x)


def _transformer(net: Operations, x: Value, name: str) -> Value:
    def dense(y: Value, layer: str) -> Value:
        return net.conv(y, Conv(f"{name}.{layer}", x.shape[1], bias=True, int8=False))

    queries, keys, values = (dense(x, f"attention.{role}_proj") for role in "qkv")
    y = x + dense(net.attended(queries, keys, values, _HEADS), "attention.out_proj")
    y = net.layer_norm(y, f"{name}.layer_norm", _EPSILON)
    hidden = net.activate(dense(y, "feed_forward.intermediate_dense"), "tanh-gelu")
    return net.layer_norm(y + dense(hidden, "feed_forward.output_dense"), f"{name}.final_layer_norm", _EPSILON)


def _sequence_block(net: Operations, x: Value, name: str, width: int) -> Value:
    y = net.conv(x, Conv(f"{name}.red_dim_conv.0", width, (1,), bias=True, int8=False))
    y = net.layer_norm(y, f"{name}.red_dim_conv.1", _EPSILON)
    for index, taps in enumerate((7, 19, 31, 59)):
        block = f"{name}.tcm.{index}"
        wide = Conv(f"{block}.dwconvs.0", width, (taps,), groups=width, bias=True, norm=Norm(f"{block}.norm"))
        hidden = net.activate(net.conv(y, wide), "gelu")
        y = y + net.conv(hidden, Conv(f"{block}.pwconv1", width, (1,), bias=True, int8=False))
    y = _transformer(net, y, f"{name}.tcm.4")
    return x + net.conv(y, Conv(f"{name}.exp_dim_conv", x.shape[1], (1,), bias=True, int8=False))


class ReDimNet2(Design):
    pooling: Literal["statistics", "attention", "xi-vector"] = "attention"
    dimensions: PositiveInt = 192
    channels: PositiveInt = 24
    stages: Annotated[tuple[Stage, ...], Field(min_length=1)] = (
        (1, 1, 2, 2, 36),
        (2, 1, 3, 1, 36),
        (1, 2, 4, 1, 36),
        (2, 1, 5, 1, 36),
        (1, 2, 4, 1, 18),
        (2, 1, 3, 1, 18),
    )
    outputs: PositiveInt | None = 64  # the channels that are pooled, if not those of the stages
    pool_picture: bool = False
    group_norm: bool = False
    embedding_norm: bool = False

    whole_strides: ClassVar[bool] = True

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "ReDimNet2":
        """From the `model_config` in a published file."""
        for key, value in (_FIXED | {"causal": "none", "feat_type": "tf"}).items():
            if config.get(key, value) not in (value, f"{value}_mel"):
                raise InputError(f"its ReDimNet2 has {key} = {config[key]!r}, and only {value!r} is supported")
        return cls(
            dimensions=config.get("embed_dim", 192),
            channels=config["C"],
            stages=tuple((*strides, *sizes, narrowing) for strides, *sizes, _, narrowing in config["stages_setup"]),
            outputs=config.get("out_channels"),
            pool_picture=config.get("return_2d_output", False),
            group_norm=config.get("agg_gnorm", False),
            embedding_norm=config.get("emb_bn", False),
        )

    def _normalised(self, net: Operations, x: Value, name: str) -> Value:
        if not self.group_norm:
            return x
        groups = net.reshaped(x, self.channels)
        centred = groups - net.plane_mean(groups)
        scale = net.number(1) / net.activate(net.plane_mean(centred * centred) + net.number(1e-5), "sqrt")
        return net.scaled(net.reshaped(centred * scale, x.shape[1]), name)

    def trunk(self, net: Operations, x: Value) -> Value:
        bands, channels, pace = x.shape[2], self.channels, 1
        if bands % (fold := math.prod(stage[0] for stage in self.stages)):
            raise InputError(f"this ReDimNet2 needs a multiple of {fold} bands, not {bands}")
        x = net.conv(
            net.as_picture(net.as_sequence(x), bands), Conv("backbone.stem.0", channels, (3, 3), bias=True, int8=False)
        )
        x = net.as_sequence(net.layer_norm(x, "backbone.stem.1", _EPSILON))
        outputs = [self._normalised(net, x, "backbone.stem_gnorm")]
        for number, (fold, stride, blocks, widening, narrowing) in enumerate(self.stages):
            # The publisher numbers every step of a stage, with weights or without.
            steps = (f"backbone.stage{number}.{step}" for step in count(2))
            x = net.as_picture(net.mixed(outputs, f"backbone.stage{number}.0"), bands)
            width, step = int(fold * channels * widening), (fold, pace := pace * stride)
            groups = math.gcd(channels, width)
            x = net.conv(x, Conv(next(steps), width, step, step, groups=groups, bias=True, padding=(0, 0, 0)))
            bands, channels = bands // fold, channels * fold
            for _ in range(blocks):
                x = _picture_block(net, x, f"{next(steps)}.conv_block")
            if widening != 1:
                name = next(steps)
                x = net.conv(x, Conv(f"{name}.0", channels, (1, 1), bias=True, norm=Norm(f"{name}.1", _EPSILON)))
            _, sequence_name, _, norm_name = (next(steps) for _ in range(4))
            x = _sequence_block(net, net.as_sequence(x), sequence_name, bands * channels // narrowing)
            outputs.append(self._normalised(net, net.repeated(x, pace) if pace > 1 else x, norm_name))
        x = net.mixed(outputs, "backbone.fin_wght1d")
        x, kernel = (net.as_picture(x, bands), (1, 1)) if self.pool_picture else (x, (1,))
        return net.conv(x, Conv("backbone.head", self.outputs, kernel, bias=True, int8=False)) if self.outputs else x

    def head(self, net: Operations, pooled: Value) -> Value:
        last = Conv("linear", self.dimensions, bias=True, norm=Norm("bn2") if self.embedding_norm else None)
        return net.conv(net.norm(pooled, Norm("bn")), last)
