"""Made-up inputs that set a network's int8 ranges and check its precisions.

They are synthetic so that a model's embeddings do not depend on whose recordings were at hand when it was installed.
"""

import numpy as np
import soxr

from sameone.arrays import Array, Floats
from sameone.features import synthesis
from sameone.features.augment import Augmenter
from sameone.features.spectral import FrontEnd


def pattern(bands: int) -> Floats:
    """Features that are the same on every machine, with a last context segment that is not whole."""
    time, band = np.mgrid[:333, :bands]
    return (3 * np.sin(time / 9 + band**2 / 70) * np.cos(time / 31 - band / 5)).astype(np.float32)


def faces(side: int) -> Array:
    """Eight drawn faces, as [8, side, side, 3]: an oval with eyes, nose and mouth, in uneven light."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:side, :side] / side
    drawn = np.empty((8, side, side, 3))
    for face in drawn:
        inside = ((x - 0.5) / 0.4) ** 2 + ((y - 0.55) / 0.5) ** 2 < 1
        face[:] = np.where(inside[..., None], np.array([1, 0.8, 0.7]) * rng.uniform(90, 240), rng.uniform(0, 255, 3))
        for across, down, width in ((0.34, 0.46, 0.06), (0.66, 0.46, 0.06), (0.5, 0.66, 0.05), (0.5, 0.82, 0.13)):
            mark = np.exp(-(((x - across) / width) ** 2) - ((y - down) / rng.uniform(0.02, 0.04)) ** 2)
            face *= (1 - 0.7 * mark + 0.05 * np.sin(rng.normal(0, 9) * x + rng.normal(0, 9) * y))[..., None]
    return (drawn + rng.normal(0, 3, drawn.shape)).clip(0, 255).astype(np.uint8)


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
