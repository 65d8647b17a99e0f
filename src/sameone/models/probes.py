"""Made-up inputs that set a network's int8 ranges and check its precisions.

They are synthetic so that a model's embeddings do not depend on whose recordings were at hand when it was installed.
"""

import numpy as np
import soxr

from sameone.arrays import Floats
from sameone.features import synthesis
from sameone.features.augment import Augmenter
from sameone.features.spectral import FrontEnd


def pattern(bands: int) -> Floats:
    """Features that are the same on every machine, with a last context segment that is not whole."""
    time, band = np.mgrid[:333, :bands]
    return (3 * np.sin(time / 9 + band**2 / 70) * np.cos(time / 31 - band / 5)).astype(np.float32)


def voices(front_end: FrontEnd, count: int, seed: int) -> list[Floats]:
    """Features of made-up voices of one to five seconds: dry, noisy, in rooms and by telephone."""
    rng, augmenter, clips = np.random.default_rng(seed), Augmenter(), []
    for index in range(count):
        sound = synthesis.coloured(synthesis.voice(rng, int(synthesis.RATE * 1.5 ** (index % 5))), rng, 4)
        if index % 4 == 1:
            sound = augmenter.in_room(sound, rng)
        sound = augmenter.with_noise(sound, rng, (5, 30) if index % 2 else (30, 70))
        if index % 3 == 2:
            sound = augmenter.by_telephone(sound, rng)
        features = front_end(soxr.resample(sound / synthesis.rms(sound) * 0.05, synthesis.RATE, front_end.rate))
        clips.append(front_end.centred(front_end.slid(features)))
    return clips
