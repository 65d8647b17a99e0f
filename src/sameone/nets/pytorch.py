"""Runs a network in PyTorch: to train it, or on a GPU."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sameone.nets.base import Design, Frames
from sameone.nets.blueprint import Blueprint, Step
from sameone.runtime.operations import Activation, Conv, Norm, Operations

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "softplus": F.softplus,
    "sqrt": torch.sqrt,
    "gelu": F.gelu,
    "tanh-gelu": partial(F.gelu, approximate="tanh"),
}


class SpeakerNet(nn.Module):
    """From features, [batch, frames, bands], to embeddings. Its state dict has the publisher's names and shapes."""

    def __init__(self, design: Design, bands: int = 80) -> None:
        super().__init__()
        self.design, self.blueprint = design, Blueprint(design, bands)
        for step in self.blueprint.steps:
            for name, shape in (step.shapes | step.norm_shapes).items():
                self._add(name, _initial(step, name, shape))

    def _add(self, name: str, tensor: Tensor) -> None:
        *path, leaf = name.split(".")
        module: nn.Module = self
        for part in path:
            if not hasattr(module, part):
                module.add_module(part, nn.Module())
            module = getattr(module, part)
        if leaf.startswith("running_"):
            module.register_buffer(leaf, tensor)
        else:
            module.register_parameter(leaf, nn.Parameter(tensor))

    def forward(self, features: Tensor, lengths: Sequence[int] | None = None, rebalance: bool = False) -> Tensor:
        """Clips shorter than the batch need their `lengths`, and a batch whose length is a multiple of the stride.

        `rebalance` moves each batch norm's running statistics to this batch's, and leaves its outputs as they were.
        """
        stride = self.blueprint.layout.stride
        if self.design.whole_strides:
            features = features[:, : features.shape[1] // stride * stride]
            lengths = lengths and [length // stride * stride for length in lengths]
        net = _Eager(self.state_dict(keep_vars=True), self.training, rebalance, features, lengths)
        frames = self.design.frames(net, features.transpose(1, 2)[:, None])
        with torch.autocast(features.device.type, enabled=False):
            pooled = self._pooled(frames, lengths)
            return self.design.head(net, pooled[:, :, None, None]).flatten(1)

    def _pooled(self, frames: Frames, lengths: Sequence[int] | None) -> Tensor:
        def rows(x: Tensor | None, *where: int | slice) -> Tensor | None:
            return None if x is None else x.flatten(1, 2).transpose(1, 2)[where].float()

        def pool(*where: int | slice) -> Tensor:
            return self.design.pool(
                torch, Frames(rows(frames.values, *where), rows(frames.weights, *where), frames.prior)
            )

        if lengths is None:
            return pool()
        stride = self.blueprint.output_stride
        return torch.stack([pool(clip, slice(-(-length // stride))) for clip, length in enumerate(lengths)])

    @torch.no_grad()
    def constrain(self) -> None:
        """One step towards semi-orthogonal factors, with a floating scale (Povey et al., 2018, equation 4)."""
        for step in self.blueprint.steps:
            if step.conv and step.conv.semi_orthogonal:
                weight = self.get_parameter(f"{step.conv.name}.weight")
                matrix = weight.flatten(1)
                product = matrix @ matrix.T
                scale = (product * product).sum() / product.trace()
                # Far from orthogonal, a whole step could diverge.
                speed = 0.5 if scale * len(product) < 1.02 * product.trace() else 0.25
                weight.sub_((speed / scale * (product @ matrix - scale * matrix)).reshape(weight.shape))


def _initial(step: Step, name: str, shape: tuple[int, ...]) -> Tensor:
    leaf = name.rpartition(".")[2]
    if leaf == "weight" and len(shape) > 1:
        # PyTorch's own scale. A batch norm undoes it, and small weights learn faster.
        bound = 1 / math.sqrt(math.prod(shape[1:]))
        weight = torch.empty(shape).uniform_(-bound, bound)
        return weight.contiguous(memory_format=torch.channels_last) if len(shape) == 4 else weight
    if leaf == "weight":
        return torch.full(shape, step.norm.start if step.norm else 1.0)
    return torch.full(shape, float(leaf == "running_var"))


class _Eager(Operations):
    def __init__(
        self, tensors: dict[str, Tensor], training: bool, rebalance: bool, x: Tensor, lengths: Sequence[int] | None
    ) -> None:
        self._tensors, self._training, self._rebalance = tensors, training, rebalance
        self._frames = x.shape[1]
        self._lengths = None if lengths is None else torch.tensor(lengths, device=x.device)[:, None, None, None]
        self._masks: dict[int, Tensor] = {}
        self._last_masked: Tensor | None = None

    def _mask(self, like: Tensor) -> Tensor | None:
        frames = like.shape[3]
        if self._lengths is not None and frames not in self._masks:
            self._masks[frames] = torch.arange(frames, device=like.device) * (self._frames // frames) < self._lengths
        return self._masks.get(frames)

    def _affine(self, name: str) -> tuple[Tensor, Tensor]:
        return self._tensors[f"{name}.weight"], self._tensors[f"{name}.bias"]

    def conv(self, x: Tensor, layer: Conv) -> Tensor:
        weight, bias = self._tensors[f"{layer.name}.weight"], self._tensors.get(f"{layer.name}.bias")
        height, earlier, later = layer.pads
        x = self.masked(x) if earlier or later else x
        x = x.flatten(1, 2)[:, :, None] if len(layer.kernel) < 2 else x
        if layer.context:  # the same for every frame, so it is worked out once
            weight, rest = torch.split(weight, [x.shape[1], 2 * x.shape[1]], 1)
            return F.conv2d(x, weight[..., None], bias) + F.conv2d(self.deviations(x.float()), rest[..., None])
        if earlier != later:
            x, earlier = F.pad(x, (earlier, later)), 0
        stride = layer.stride
        if layer.size == (1, 1) and stride != (1, 1):  # PyTorch 2.13 can crash in the backward pass of a narrow one
            x, stride = x[:, :, :: stride[0], :: stride[1]], (1, 1)
        x = x.contiguous(memory_format=torch.channels_last)
        weight = weight.reshape(*weight.shape[:2], *layer.size)
        x = F.conv2d(x, weight, bias, stride, (height, earlier), (1, layer.dilation), layer.groups)
        return self.norm(x, layer.norm) if layer.norm else x

    def norm(self, x: Tensor, layer: Norm) -> Tensor:
        mean, variance, weight, bias = (
            self._tensors.get(f"{layer.name}.{leaf}") for leaf in ("running_mean", "running_var", "weight", "bias")
        )
        if self._rebalance and mean is not None and variance is not None and weight is not None and bias is not None:
            seen_variance, seen_mean = torch.var_mean(x.float(), (0, 2, 3))
            bias += weight * (seen_mean - mean) / (variance + layer.epsilon).sqrt()
            weight *= ((seen_variance + layer.epsilon) / (variance + layer.epsilon)).sqrt()
            mean.copy_(seen_mean)
            variance.copy_(seen_variance)
        return F.batch_norm(x, mean, variance, weight, bias, self._training, 0.1, layer.epsilon)

    def scaled(self, x: Tensor, name: str) -> Tensor:
        weight, bias = self._affine(name)
        return x * weight[:, None, None] + bias[:, None, None]

    def layer_norm(self, x: Tensor, name: str, epsilon: float) -> Tensor:
        return F.layer_norm(x.movedim(1, 3), [int(x.shape[1])], *self._affine(name), epsilon).movedim(3, 1)

    def mixed(self, values: Sequence[Tensor], name: str) -> Tensor:
        weights = self._tensors[f"{name}.w"][0, :, :, :, None].softmax(0)
        terms = [x * weight.to(x.dtype) for x, weight in zip(values, weights, strict=True)]
        return sum(terms[1:], terms[0])

    def prior(self, name: str, channels: int) -> tuple[Tensor, Tensor]:
        return self._tensors[f"{name}.prior_mean"][0], self._tensors[f"{name}.prior_logprec"][0]

    def activate(self, x: Tensor, kind: Activation) -> Tensor:
        return _ACTIVATIONS[kind](x)

    def masked(self, x: Tensor) -> Tensor:
        if (mask := self._mask(x)) is None or x is self._last_masked:
            return x
        self._last_masked = x * mask
        return self._last_masked

    def joined(self, values: Sequence[Tensor]) -> Tensor:
        return torch.cat(list(values), 1)

    def split(self, x: Tensor, parts: int) -> Sequence[Tensor]:
        return x.chunk(parts, 1)

    def reshaped(self, x: Tensor, channels: int) -> Tensor:
        return x.reshape(len(x), channels, -1, x.shape[3])

    def as_sequence(self, picture: Tensor) -> Tensor:
        return picture.transpose(1, 2).flatten(1, 2)[:, :, None]

    def as_picture(self, sequence: Tensor, bands: int) -> Tensor:
        return self.reshaped(sequence, bands).transpose(1, 2)

    def repeated(self, x: Tensor, times: int) -> Tensor:
        return x.repeat_interleave(times, 3)

    def across_frequency(self, x: Tensor) -> Tensor:
        return x.mean(2, keepdim=True)

    def means(self, x: Tensor, segment: int = 0) -> Tensor:
        if x.shape[3] == 1:
            return x.flatten(1, 2)[:, :, None]
        mask = self._mask(x)
        x = self.masked(x).flatten(1, 2)[:, :, None]
        present = torch.ones_like(x[:1, :1]) if mask is None else mask.to(x.dtype)
        mean = x.mean(3, keepdim=True) / present.mean(3, keepdim=True)
        if not segment:
            return mean
        sums, counts = (
            torch.unflatten(F.pad(y, (0, -y.shape[3] % segment)), 3, (-1, segment)).sum(4) for y in (x, present)
        )
        return mean + sums / counts.clamp(min=1)

    def spread(self, rows: Tensor, like: Tensor, segment: int = 0) -> Tensor:
        return (
            rows.repeat_interleave(segment, 3)[..., : like.shape[3]]
            if segment
            else rows.expand(-1, -1, -1, like.shape[3])
        )

    def plane_mean(self, x: Tensor) -> Tensor:
        return self.means(self.across_frequency(x))  # left to broadcast, which spares a pass over the frames

    def lengths(self, like: Tensor) -> Tensor:
        mask = torch.ones_like(like[:1, :1, :1]) if (known := self._mask(like)) is None else known
        return mask.sum(3, keepdim=True, dtype=torch.float32).to(like.dtype)

    def attended(self, queries: Tensor, keys: Tensor, values: Tensor, heads: int) -> Tensor:
        query, key, value = (
            torch.unflatten(x[:, :, 0], 1, (heads, -1)).transpose(2, 3).contiguous() for x in (queries, keys, values)
        )
        return (
            F.scaled_dot_product_attention(query, key, value, self._mask(keys))
            .transpose(2, 3)
            .flatten(1, 2)[:, :, None]
        )
