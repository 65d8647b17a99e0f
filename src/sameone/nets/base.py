"""What every speaker network is: layers over frames, a pooling over time, and a linear head."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any, ClassVar, Literal

from pydantic import PositiveInt

from sameone.parts import Part
from sameone.runtime.operations import Conv, Norm, Operations, Value

_MOST_PRECISE = 3_269_017.4  # e^15


@dataclass(frozen=True)
class Frames:
    """All that pooling needs."""

    values: Value
    weights: Value | None = None  # attention's logits, or the root of the xi-vector's precisions
    prior: tuple[Any, Any] | None = None


class Design(Part):
    """An architecture and its sizes. The tensors keep the names that their publisher gave them."""

    pooling: Literal["statistics", "attention", "xi-vector"] = "statistics"
    dimensions: PositiveInt = 256

    variance_floor: ClassVar[float] = 1e-7
    unbiased: ClassVar[bool] = True
    whole_strides: ClassVar[bool] = False  # whether it drops the frames beyond a multiple of its stride

    @property
    def margin(self) -> int:
        """Output frames at each end that pooling leaves out."""
        return 0

    def trunk(self, net: Operations, x: Value) -> Value:
        """From features as a one-channel image."""
        raise NotImplementedError

    def head(self, net: Operations, pooled: Value) -> Value:
        """One dense layer, with a batch norm before or after it if need be."""
        raise NotImplementedError

    def attention(self, net: Operations, x: Value, channels: int) -> Value:
        """ECAPA's: each frame is weighed against the mean and the deviation of its clip."""
        hidden = net.activate(net.conv(x, Conv("pool.linear1", 128, (1,), bias=True, int8=False, context=True)), "tanh")
        return net.conv(hidden, Conv("pool.linear2", channels, (1,), bias=True, int8=False))

    def frames(self, net: Operations, features: Value) -> Frames:
        x = self.trunk(net, features)
        channels = x.shape[1] * net.height(x)
        if self.pooling == "statistics":
            return Frames(x)
        if self.pooling == "attention":
            return Frames(x, self.attention(net, x, channels))
        hidden = net.relu(net.conv(x, Conv("pool.lin1_relu_bn.0", 256, (1,), bias=True, int8=False)))
        hidden = net.norm(hidden, Norm("pool.lin1_relu_bn.2"))
        roots = net.activate(net.conv(hidden, Conv("pool.lin2", channels, (1,), bias=True, int8=False)), "softplus")
        return Frames(x, roots, net.prior("pool", channels))

    def pool(self, xp: ModuleType, frames: Frames) -> Any:
        """From [..., time, channels], in NumPy or PyTorch, whichever `xp` is."""
        kept = slice(self.margin, -self.margin or None)
        x = frames.values[..., kept, :]
        if frames.weights is None:
            mean = x.mean(-2)
            centred = x - mean[..., None, :]
            variance = _summed(xp, centred, centred) / max(1, x.shape[-2] - int(self.unbiased))
            return xp.concatenate([mean, xp.sqrt(variance + self.variance_floor)], -1)
        weights = frames.weights[..., kept, :]
        if frames.prior is not None:  # the posterior mean of a Gaussian (Lee, Wang and Koshinaka, 2021)
            weights, precision = xp.clip(weights * weights, 1 / _MOST_PRECISE, _MOST_PRECISE), xp.exp(frames.prior[1])
            return (_summed(xp, weights, x) + precision * frames.prior[0]) / (weights.sum(-2) + precision)
        weights = xp.exp(weights - xp.amax(weights, -2)[..., None, :])
        total = weights.sum(-2)
        mean = _summed(xp, weights, x) / total
        centred = x - mean[..., None, :]
        variance = _summed(xp, weights * centred, centred) / total
        return xp.concatenate([mean, xp.sqrt(xp.clip(variance, self.variance_floor, None))], -1)


def _summed(xp: ModuleType, one: Any, other: Any) -> Any:
    """The sum of products over time. NumPy's einsum needs no temporary array, and PyTorch's is slow."""
    return xp.einsum("...tc,...tc->...c", one, other) if xp.__name__ == "numpy" else (one * other).sum(-2)
