"""The operations that networks are written in.

A network is written once, as a function of these. PyTorch runs it for training and on a GPU, OpenVINO runs it on a
CPU, and a blueprint lists its tensors. Values are [batch, channels, frequency, time], and support arithmetic. A mean
over time is a row, which the layers take too.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Value = Any  # whatever the engine computes with
Activation = Literal["relu", "sigmoid", "tanh", "softplus", "sqrt", "gelu", "tanh-gelu"]


@dataclass(frozen=True)
class Norm:
    """A batch norm, by its name in the checkpoint."""

    name: str
    epsilon: float = 1e-5
    affine: bool = True
    start: float = 1.0  # its scale before training


@dataclass(frozen=True)
class Conv:
    """A linear layer. One with fewer than two kernel sizes takes all frequencies as further channels."""

    name: str
    outputs: int
    kernel: tuple[int, ...] = ()  # as published: (frequency, time), (time,), or none for a dense layer
    stride: tuple[int, int] = (1, 1)
    dilation: int = 1  # in time
    groups: int = 1
    bias: bool = False
    norm: Norm | None = None  # follows at once, so that it can be folded in
    padding: tuple[int, int, int] | None = None  # frequencies, earlier frames, later frames; None keeps the size
    int8: bool = True  # whether it can bear rounding
    semi_orthogonal: bool = False
    context: bool = False  # whether its clip's mean and deviation follow each frame, as further channels

    @property
    def size(self) -> tuple[int, int]:
        height, width = (1, 1, *self.kernel)[-2:]
        return height, width

    @property
    def pads(self) -> tuple[int, int, int]:
        reach = self.size[1] // 2 * self.dilation
        return self.padding or (self.size[0] // 2, reach, reach)


class Operations(ABC):
    @abstractmethod
    def conv(self, x: Value, layer: Conv) -> Value: ...

    @abstractmethod
    def norm(self, x: Value, layer: Norm) -> Value: ...

    @abstractmethod
    def scaled(self, x: Value, name: str) -> Value:
        """A learned scale and shift for each channel."""

    @abstractmethod
    def layer_norm(self, x: Value, name: str, epsilon: float) -> Value:
        """Over the channels."""

    @abstractmethod
    def mixed(self, values: Sequence[Value], name: str) -> Value:
        """Their mean, with learned softmax weights for each channel."""

    @abstractmethod
    def prior(self, name: str, channels: int) -> tuple[Any, Any]:
        """The xi-vector's learned mean and log precision, as arrays."""

    @abstractmethod
    def activate(self, x: Value, kind: Activation) -> Value: ...

    @abstractmethod
    def masked(self, x: Value) -> Value:
        """Zero outside the clips. `conv` sees to this; ask for it only where several layers can share it."""

    @abstractmethod
    def joined(self, values: Sequence[Value]) -> Value:
        """Along the channels."""

    @abstractmethod
    def split(self, x: Value, parts: int) -> Sequence[Value]: ...

    @abstractmethod
    def reshaped(self, x: Value, channels: int) -> Value:
        """The same channels-by-frequencies, cut into another number of channels."""

    @abstractmethod
    def as_sequence(self, picture: Value) -> Value:
        """One frequency's channels after another's."""

    @abstractmethod
    def as_picture(self, sequence: Value, bands: int) -> Value:
        """The reverse. Only the layers may ask for its height and length, since an engine may hold it turned."""

    @abstractmethod
    def repeated(self, x: Value, times: int) -> Value:
        """Each frame, so many times."""

    @abstractmethod
    def across_frequency(self, x: Value) -> Value:
        """The mean."""

    @abstractmethod
    def means(self, x: Value, segment: int = 0) -> Value:
        """A row for each clip or, with `segment` frames, for each segment: its own mean plus its clip's."""

    @abstractmethod
    def spread(self, rows: Value, like: Value, segment: int = 0) -> Value:
        """Each row at the frames that it came from."""

    @abstractmethod
    def lengths(self, like: Value) -> Value:
        """At each frame, the number of frames in its clip."""

    @abstractmethod
    def attended(self, queries: Value, keys: Value, values: Value, heads: int) -> Value:
        """Scaled dot-product attention within each clip."""

    def deviations(self, x: Value) -> Value:
        """Each clip's row of means, followed by its deviations."""
        mean, count = self.means(x), self.means(self.lengths(x))
        variance = self.relu(self.means(x * x) - mean * mean) * (count / (count - self.number(1)))
        return self.joined([mean, self.activate(variance + self.number(1e-7), "sqrt")])

    def height(self, x: Value) -> int:
        return x.shape[2]

    def number(self, value: float) -> Value:
        """A constant for arithmetic with values."""
        return value

    def unbiased(self, variance: Value, like: Value, height: int = 1) -> Value:
        """Bessel's correction, for a variance over a clip's frames and so many frequencies."""
        count = self.lengths(like) * self.number(height)
        return variance * (count / (count - self.number(1)))

    def relu(self, x: Value) -> Value:
        return self.activate(x, "relu")

    def plane_mean(self, x: Value) -> Value:
        """Each channel's mean over frequency and time."""
        return self.spread(self.means(self.across_frequency(x)), x)
