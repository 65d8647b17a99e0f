"""Sameone's own speech detector: a small network over the filter bank that the speaker model needs anyway.

It reads only the telephone band, and only levels relative to their surroundings, so that it treats every
bandwidth and every gain alike. `tools/train_speech_detector.py` trains it.
"""

from functools import cache
from pathlib import Path

import numpy as np

from sameone.arrays import Floats

WEIGHTS = Path(__file__).with_name("detector.npz")
DILATIONS = (1, 2, 4, 8, 16, 1)
_BANDS = 60  # of the default 80: up to 3.9 kHz
_REACH = 100  # steps of 20 ms on each side that a level is compared with


def detector_inputs(power: Floats) -> Floats:
    """For each pair of frames: their levels against the seconds around them, and the shape of their spectrum."""
    steps = len(power) // 2
    pairs = power[: 2 * steps, :_BANDS].reshape(steps, 2, _BANDS)
    levels = np.log(pairs + np.float32(1e-7 * pairs.mean() + 1e-20))
    merged = (levels[:, 0] + levels[:, 1]) / 2
    totals = np.zeros((steps + 1, _BANDS))
    np.cumsum(merged, axis=0, dtype=np.float64, out=totals[1:])
    starts, stops = np.maximum(np.arange(steps) - _REACH, 0), np.minimum(np.arange(steps) + _REACH + 1, steps)
    around = ((totals[stops] - totals[starts]) / (stops - starts)[:, None]).astype(np.float32)
    relative = (levels - around[:, None]).reshape(steps, -1)
    return np.concatenate([relative, merged - merged.mean(axis=1, keepdims=True)], axis=1) / np.float32(3)


@cache
def _layers() -> list[tuple[Floats, Floats]]:
    """Each layer's weights as [taps, in, out], and its bias."""
    names = ["first", *(f"middle.{index}" for index in range(len(DILATIONS))), "last"]
    with np.load(WEIGHTS) as stored:
        return [(np.ascontiguousarray(stored[f"{name}.weight"].T), stored[f"{name}.bias"]) for name in names]


def speech_logits(power: Floats) -> Floats:
    """The log odds of speech in each frame of a default filter bank, given as power."""
    if len(power) < 2:
        return np.full(len(power), -np.inf, np.float32)
    first, *middle, last = _layers()
    x = np.maximum(detector_inputs(power) @ first[0][0] + first[1], 0)
    for (weight, bias), dilation in zip(middle, DILATIONS, strict=True):
        y = x @ weight[1] + bias
        y[dilation:] += x[:-dilation] @ weight[0]
        y[:-dilation] += x[dilation:] @ weight[2]
        x += np.maximum(y, 0)
    logits = (x @ last[0][0] + last[1])[:, 0]
    return logits[np.minimum(np.arange(len(power)) // 2, len(logits) - 1)]
