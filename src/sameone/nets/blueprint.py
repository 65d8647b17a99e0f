"""A network's tensors and geometry, found by running it on nothing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from sameone.arrays import Array
from sameone.errors import InputError, examples
from sameone.nets.base import Design
from sameone.runtime.layers import Layer
from sameone.runtime.operations import Activation, Conv, Norm, Operations
from sameone.runtime.packing import Layout

_FRAMES = 1024
Shapes = dict[str, tuple[int, ...]]


@dataclass(frozen=True)
class Step:
    """The tensors behind one `Layer`. Without a convolution or a norm, they are taken as they are."""

    shapes: Shapes = field(default_factory=dict)  # its weight, then its bias if it has one
    conv: Conv | None = None
    norm: Norm | None = None
    channels: int = 0

    @property
    def norm_shapes(self) -> Shapes:
        if not self.norm:
            return {}
        leaves = ("weight", "bias", "running_mean", "running_var")[0 if self.norm.affine else 2 :]
        return {f"{self.norm.name}.{leaf}": (self.channels,) for leaf in leaves}

    def folded(self, tensors: Mapping[str, Array]) -> Layer:
        own = [np.asarray(tensors[name], np.float32) for name in self.shapes]
        layers = [Layer.linear(*own)] if self.conv else []
        if self.norm:
            *affine, mean, variance = (tensors[name] for name in self.norm_shapes)
            weight, bias = affine or (1.0, 0.0)
            layers.append(Layer.batch_norm(weight, bias, mean, variance, self.norm.epsilon))
        return reduce(Layer.then, layers) if layers else Layer(own[0].ravel(), own[-1].ravel()[: self.channels])

    def unfolded(self, layer: Layer) -> dict[str, Array]:
        """Tensors that fold into this layer."""
        values = [layer.weight, 0 * layer.bias if self.norm else layer.bias]
        tensors = {name: value.reshape(shape) for (name, shape), value in zip(self.shapes.items(), values)}  # noqa: B905
        if self.norm:
            one = np.ones(self.channels, np.float32)
            scale = one if self.conv else layer.weight
            state = [scale, layer.bias, 0 * one] if self.norm.affine else [-layer.bias]
            tensors |= dict(zip(self.norm_shapes, [*state, one - self.norm.epsilon], strict=True))
        return tensors


def _empty(channels: int, height: int, frames: int) -> Array:
    return np.empty((0, channels, height, frames), np.float32)


class Blueprint(Operations):
    """Its values are empty batches, which have shapes and cost nothing."""

    def __init__(self, design: Design, bands: int) -> None:
        self.design, self.bands = design, bands
        self.steps: list[Step] = []
        self._stride, self._gap, self._segment = 1, 0, 0
        frames = design.frames(self, _empty(1, bands, _FRAMES)).values
        self.output_stride = _FRAMES // frames.shape[3]
        self.layout = Layout(self._stride, -(-self._gap // self._stride) * self._stride, self._segment)
        self.trunk_steps = len(self.steps)
        self.pooled = frames.shape[1] * frames.shape[2] * (1 if design.pooling == "xi-vector" else 2)
        design.head(self, _empty(self.pooled, 1, 1))

    @property
    def shapes(self) -> Shapes:
        return {name: shape for step in self.steps for name, shape in (step.shapes | step.norm_shapes).items()}

    @staticmethod
    def differences(shapes: Shapes, tensors: Mapping[str, Any]) -> list[str]:
        """Why a checkpoint is not of a network."""
        faults = {
            "lacks": [name for name in shapes if name not in tensors],
            "has tensors that the network does not use:": [name for name in tensors if name not in shapes],
            "has other sizes:": [
                f"{name} is {list(tensors[name].shape)} where {list(shape)} is needed"
                for name, shape in shapes.items()
                if name in tensors and tuple(tensors[name].shape) != shape
            ],
        }
        return [f"it {kind} {examples(names)}" for kind, names in faults.items() if names]

    def folded(self, tensors: Mapping[str, Array]) -> list[Layer]:
        if faults := self.differences(self.shapes, tensors):
            raise InputError("; ".join(faults))
        return [step.folded(tensors) for step in self.steps]

    def unfolded(self, layers: Sequence[Layer]) -> dict[str, Array]:
        pairs = zip(self.steps, layers, strict=True)
        return {name: value for step, layer in pairs for name, value in step.unfolded(layer).items()}

    def fits(self, layers: Sequence[Layer]) -> bool:
        sizes = [int(np.prod(next(iter(step.shapes.values()), step.channels))) for step in self.steps]
        return sizes == [layer.weight.size for layer in layers]

    def conv(self, x: Array, layer: Conv) -> Array:
        _, channels, height, frames = x.shape
        if len(layer.kernel) < 2:
            channels, height = channels * height * (3 if layer.context else 1), 1
        shapes = {f"{layer.name}.weight": (layer.outputs, channels // layer.groups, *layer.kernel)}
        shapes |= {f"{layer.name}.bias": (layer.outputs,)} if layer.bias else {}
        self.steps.append(Step(shapes, layer, layer.norm, layer.outputs))
        if frames > 1:
            self._gap = max(self._gap, max(layer.pads[1:]) * _FRAMES // frames)
            self._stride = max(self._stride, layer.stride[1] * _FRAMES // frames)
        height = (height + 2 * layer.pads[0] - layer.size[0]) // layer.stride[0] + 1
        return _empty(layer.outputs, height, frames // layer.stride[1])

    def norm(self, x: Array, layer: Norm) -> Array:
        self.steps.append(Step(norm=layer, channels=x.shape[1]))
        return x

    def scaled(self, x: Array, name: str) -> Array:
        self.steps.append(Step(dict.fromkeys((f"{name}.weight", f"{name}.bias"), (x.shape[1],)), channels=x.shape[1]))
        return x

    def layer_norm(self, x: Array, name: str, epsilon: float) -> Array:
        return self.scaled(x, name)

    def mixed(self, values: Sequence[Array], name: str) -> Array:
        self.steps.append(Step({f"{name}.w": (1, len(values), values[0].shape[1], 1)}))
        return values[0]

    def prior(self, name: str, channels: int) -> tuple[None, None]:
        names = f"{name}.prior_mean", f"{name}.prior_logprec"
        self.steps.append(Step(dict.fromkeys(names, (1, channels)), channels=channels))
        return None, None

    def activate(self, x: Array, kind: Activation) -> Array:
        return x

    def masked(self, x: Array) -> Array:
        return x

    def joined(self, values: Sequence[Array]) -> Array:
        return np.concatenate(values, 1)

    def split(self, x: Array, parts: int) -> Sequence[Array]:
        return np.split(x, parts, 1)

    def reshaped(self, x: Array, channels: int) -> Array:
        return _empty(channels, x.shape[1] * x.shape[2] // channels, x.shape[3])

    def as_sequence(self, picture: Array) -> Array:
        return self.reshaped(picture, picture.shape[1] * picture.shape[2])

    def as_picture(self, sequence: Array, bands: int) -> Array:
        return self.reshaped(sequence, sequence.shape[1] // bands)

    def repeated(self, x: Array, times: int) -> Array:
        return x.repeat(times, 3)

    def across_frequency(self, x: Array) -> Array:
        return x[:, :, :1]

    def means(self, x: Array, segment: int = 0) -> Array:
        self._segment = max(self._segment, segment)
        return _empty(x.shape[1] * x.shape[2], 1, 1)

    def spread(self, rows: Array, like: Array, segment: int = 0) -> Array:
        return _empty(rows.shape[1], 1, like.shape[3])

    def lengths(self, like: Array) -> Array:
        return _empty(1, 1, like.shape[3])

    def attended(self, queries: Array, keys: Array, values: Array, heads: int) -> Array:
        if queries.shape[1] % heads:
            raise InputError(f"attention needs a width that is a multiple of {heads}, not {queries.shape[1]}")
        return queries
