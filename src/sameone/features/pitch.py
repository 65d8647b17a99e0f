"""A voice's usual pitch, as a guide to its gender where there is no label."""

import numpy as np

from sameone.arrays import Floats

_RATE, _FRAME, _MOST_FRAMES = 8000, 400, 200
_LAGS = slice(_RATE // 400, _RATE // 65)
_HIGHEST_MALE = 160  # Hz


def pitches(samples: Floats) -> Floats:
    """Of some of the voiced frames of sound at 8 kHz, by autocorrelation."""
    frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
    frames, window = frames[:: len(frames) // _MOST_FRAMES + 1], np.hanning(_FRAME)
    # A low power flattens the formants, which would rival the pitch. Above 1.5 kHz there is mostly noise.
    spectrum = np.abs(np.fft.rfft(frames * window, 1024))[:, :192]
    likeness = np.fft.irfft(spectrum, 1024)
    likeness = likeness[:, _LAGS] / (likeness[:, :1] + 1e-20)
    return _RATE / (_LAGS.start + likeness.argmax(axis=1))[likeness.max(axis=1) > 0.3]


def gender_by(found: Floats) -> str:
    return "female" if len(found) and np.median(found) > _HIGHEST_MALE else "male"
