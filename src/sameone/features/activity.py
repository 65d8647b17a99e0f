"""Voice activity: which 10 ms frames hold speech."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from sameone.arrays import Flags, Floats, Indices
from sameone.features.detector import speech_logits
from sameone.runtime.engines import onnx_session

RATE = 16_000
FRAMES_A_SECOND = 100
_HOP = RATE // FRAMES_A_SECOND
_SHORT = 3 * FRAMES_A_SECOND


def runs(flags: Flags) -> Indices:
    """The start and the end of each stretch of true values, as [stretches, 2]."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _count_around(flags: Flags, reach: int) -> Indices:
    totals, at = np.append(0, np.cumsum(flags)), np.arange(len(flags))
    return totals[np.minimum(at + reach + 1, len(flags))] - totals[np.maximum(at - reach, 0)]


def widened(flags: Flags, frames: int) -> Flags:
    return _count_around(flags, frames) > 0


def by_energy(
    log_energy: Floats, threshold: float = 5.5, mean_scale: float = 0.5, context: int = 2, proportion: float = 0.12
) -> Flags:
    """Kaldi's `compute-vad`, with its SRE recipes' settings. The energy is of samples on the 16-bit scale."""
    loud = log_energy > threshold + mean_scale * log_energy.mean()
    return _count_around(loud, context) >= proportion * _count_around(np.ones_like(loud), context)


def _sure_stretches(logits: Floats, sure: float, sure_frames: int) -> Flags:
    """Frames more likely speech than not, kept only near enough frames that leave no doubt.

    Music fools a detector briefly and weakly. Without this, such slips would add up to a voice in a long file.
    """
    likely = logits > 0
    for start, stop in runs(widened(likely, 20)):
        if np.count_nonzero(logits[start:stop] > sure) < sure_frames:
            likely[start:stop] = False
    return likely


def by_detector(power: Floats) -> Flags:
    """Sameone's own detector, on the power of the default filter bank.

    A short, lone stretch that hardly rises above the seconds around it is an instrument that sounded like a voice,
    or a voice too drowned to use. If it is all the speech in a long recording, it must rise much further.
    """
    spoken, level = _sure_stretches(speech_logits(power), sure=5.5, sure_frames=15), power[:, :60].sum(axis=1)
    rise = 100 if spoken.sum() < min(_SHORT, len(spoken) / 5) else 3
    for start, stop in runs(widened(spoken, 20)):
        near = slice(max(0, start - _SHORT), stop + _SHORT)
        around, inside = level[near][~spoken[near]], level[start:stop][spoken[start:stop]]
        lone = len(inside) < _SHORT and len(around) > 2 * spoken[near].sum()
        if lone and np.median(inside) < rise * np.median(around):
            spoken[start:stop] = False
    return spoken


def by_webrtc(samples: Floats, frames: int, aggressiveness: int = 2) -> Flags:
    import webrtcvad

    detector, size = webrtcvad.Vad(aggressiveness), 3 * _HOP
    whole = np.round(np.clip(np.pad(samples, (0, -len(samples) % size)), -1, 1) * 32767).astype("<i2")
    spoken = np.array([detector.is_speech(block.tobytes(), RATE) for block in whole.reshape(-1, size)], bool)
    return spoken[_centres(frames) // size]


def _centres(frames: int) -> Indices:
    return np.arange(frames) * _HOP + 200


@cache
def _silero(path: Path) -> Any:
    return onnx_session(path)


def silero_probabilities(samples: Floats, path: Path) -> Floats:
    """For each 512 samples. Reads both of the makers' files: one step at a time, or a whole sequence."""
    session = _silero(path)
    padded = np.pad(samples.astype(np.float32), (64, -len(samples) % 512))
    steps = np.lib.stride_tricks.sliding_window_view(padded, 576)[::512].copy()
    state = np.zeros((2, 1, 128), np.float32)
    if any(port.name == "h" for port in session.get_inputs()):
        return session.run(None, {"input": steps, "h": state[:1], "c": state[1:]})[0].ravel()
    probabilities = np.empty(len(steps), np.float32)
    for index, step in enumerate(steps):
        output, state = session.run(None, {"input": step[None], "state": state, "sr": np.array(RATE)})
        probabilities[index] = output.item()
    return probabilities


def by_silero(samples: Floats, frames: int, path: Path) -> Flags:
    # Its makers start speech at a probability of 0.5 and end it at 0.35.
    return _sure_stretches(silero_probabilities(samples, path)[_centres(frames) // 512] - 0.35, 0.15, 20)


def within(spans: tuple[tuple[float, float], ...], start: float, frames: int) -> Flags:
    """The frames, from `start` seconds on, whose centre lies in one of the time ranges."""
    times, flags = start + _centres(frames) / RATE, np.zeros(frames, bool)
    for first, last in np.searchsorted(times, spans):
        flags[first:last] = True
    return flags
