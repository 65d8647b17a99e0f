"""Telephones, rooms, noise and speed, laid over clean speech at 16 kHz."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.random import Generator

from sameone.arrays import Floats
from sameone.features import synthesis
from sameone.features.synthesis import RATE, rms
from sameone.media import codecs

_NOISES = (synthesis.hiss, synthesis.surf, synthesis.clatter, synthesis.hum, synthesis.music)
_NOISE_SHARES = (0.3, 0.3, 0.2, 0.1, 0.1)


def mixed(samples: Floats, noise: Floats, snr_db: float) -> Floats:
    noise = np.resize(noise, len(samples))
    return samples + noise * np.float32(rms(samples) / rms(noise) / 10 ** (snr_db / 20))


def excerpt(samples: Floats, count: int, rng: Generator) -> Floats:
    """From a random place. A sound that is too short goes round again."""
    if len(samples) < count:
        return np.resize(np.roll(samples, rng.integers(len(samples))), count).astype(np.float32)
    start = rng.integers(len(samples) - count + 1)
    return samples[start : start + count].astype(np.float32)


def at_speed(samples: Floats, speed: float) -> Floats:
    """Pitch and formants move with it, as with a tape."""
    return samples if speed == 1 else soxr.resample(samples, RATE * speed, RATE, "MQ")


def reverberated(samples: Floats, response: Floats) -> Floats:
    response = response[np.abs(response).argmax() :][: len(samples)]
    size = -(-(len(samples) + len(response)) // 4096) * 4096
    return np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size), size)[: len(samples)]


@dataclass(frozen=True)
class Augmenter:
    """Draws from recorded `noises` and room `responses` where it is given them, and synthesises its own."""

    noises: Sequence[Floats] = ()
    responses: Sequence[Floats] = ()

    def noise(self, rng: Generator, count: int) -> Floats:
        if self.noises and rng.random() < 0.7:
            recorded = self.noises[int(rng.integers(len(self.noises)))]
            return np.resize(np.roll(recorded, rng.integers(len(recorded))), count)
        return _NOISES[rng.choice(len(_NOISES), p=_NOISE_SHARES)](rng, count)

    def with_noise(self, samples: Floats, rng: Generator, snr_db: tuple[float, float]) -> Floats:
        return mixed(samples, self.noise(rng, len(samples)), rng.uniform(*snr_db))

    def in_room(self, samples: Floats, rng: Generator) -> Floats:
        recorded = self.responses and rng.random() < 0.5
        response = self.responses[int(rng.integers(len(self.responses)))] if recorded else synthesis.room_response(rng)
        return reverberated(samples, response)

    def by_telephone(self, samples: Floats, rng: Generator) -> Floats:
        """A handset's band and a real codec. The result is at 16 kHz again."""
        low, high = rng.uniform(120, 350), rng.uniform(3200, 3700)
        hertz = np.array([0, low / 2, low, 1.3 * low, 0.9 * high, high, 4000])
        banded = synthesis.filtered(samples, hertz, np.array([-60.0, -24, -3, 0, 0, -3, -15]))
        narrow = soxr.resample(banded, RATE, codecs.RATE)
        codec = str(rng.choice(list(codecs.TELEPHONE_CODECS), p=(0.2, 0.2, 0.15, 0.1, 0.35)))
        bit_rate = int(rng.choice(codecs.TELEPHONE_CODECS[codec][2]))
        level = rng.uniform(0.2, 0.9) / (np.abs(narrow).max() + 1e-9)
        return soxr.resample(codecs.through_codec(narrow * level, codec, bit_rate), codecs.RATE, RATE)
