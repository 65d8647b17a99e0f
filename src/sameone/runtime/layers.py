"""A network's weights as the engines take them: a plain list of layers, in the order in which they run."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sameone.arrays import Array, Floats
from sameone.storage.archives import read_archive, write_archive


@dataclass(frozen=True)
class Layer:
    """A convolution with its batch norm folded in or, with 1-D weights, a scale and a shift for each channel."""

    weight: Floats
    bias: Floats
    # For int8, what each channel of its input looks like: the largest magnitude, and the mean.
    ceiling: Floats | None = None
    input_mean: Floats | None = None
    signed: bool = False

    @classmethod
    def linear(cls, weight: Array, bias: Array | None = None) -> "Layer":
        """Any linear layer, with its weights as [out, in, frequency, time]."""
        shape = (*weight.shape[:2], *(1,) * (4 - weight.ndim), *weight.shape[2:])
        bias = np.zeros(len(weight)) if bias is None else bias
        return cls(weight.reshape(shape).astype(np.float32), bias.astype(np.float32))

    @classmethod
    def batch_norm(
        cls, weight: Array | float, bias: Array | float, mean: Array, variance: Array, epsilon: float
    ) -> "Layer":
        scale = weight / np.sqrt(variance + epsilon)
        return cls(scale.astype(np.float32), (bias - mean * scale).astype(np.float32))

    def then(self, following: "Layer") -> "Layer":
        """This layer and the next as one. One of the two must be a batch norm."""
        if following.weight.ndim == 1:
            return Layer((self.weight.T * following.weight).T, self.bias * following.weight + following.bias)
        shift = following.weight[:, :, 0, 0] @ self.bias
        return Layer(following.weight * self.weight[:, None, None], following.bias + shift)


def write_layers(path: Path, layers: list[Layer]) -> None:
    arrays = {
        f"{index}.{name}": np.asarray(value)
        for index, layer in enumerate(layers)
        for name, value in vars(layer).items()
        if value is not None and value is not False
    }
    write_archive(path, "layers", {"count": len(layers)}, arrays)


def read_layers(path: Path) -> list[Layer]:
    header, arrays = read_archive(path, "layers")
    return [
        Layer(
            arrays[f"{index}.weight"].astype(np.float32, copy=False),
            arrays[f"{index}.bias"],
            arrays.get(f"{index}.ceiling"),
            arrays.get(f"{index}.input_mean"),
            f"{index}.signed" in arrays,
        )
        for index in range(header["count"])
    ]
