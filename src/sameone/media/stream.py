"""What every decoder returns, and the limits that it must keep."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sameone.arrays import Array, Floats

BLOCK = 1 << 18  # samples of one channel that a decoder gathers before it hands them on
MOST_CHANNELS = 32
MOST_PIXELS = 160_000_000
RATES = range(4_000, 768_001)


class Unreadable(Exception):
    """Why a file cannot be decoded. `Recording` adds its name."""


@dataclass(frozen=True)
class Stream:
    rate: int
    channels: int
    blocks: Iterator[Floats]  # [channels, samples], full scale at 1

    def __post_init__(self) -> None:
        if self.rate not in RATES:
            raise Unreadable(f"its rate of {self.rate} Hz is outside {RATES[0]} to {RATES[-1]} Hz")
        if not 1 <= self.channels <= MOST_CHANNELS:
            raise Unreadable(f"it has {self.channels} channels; the limit is 1 to {MOST_CHANNELS}")


def check_pixels(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise Unreadable(f"it has {width:,} x {height:,} pixels; the limit is {MOST_PIXELS // 10**6} megapixels")


def to_float(samples: Array) -> Floats:
    """Samples of any number type as float32, with full scale at 1."""
    converted = samples.astype(np.float32)
    if samples.dtype.kind != "f":
        converted /= 2.0 ** (8 * samples.itemsize - 1)
    return converted - 1 if samples.dtype.kind == "u" else converted
