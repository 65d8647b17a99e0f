"""Sounds made from nothing but a random generator: noises, rooms, call tones, music and a crude voice."""

import numpy as np
from numpy.random import Generator

from sameone.arrays import Floats

RATE = 16_000


def rms(samples: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(samples)))) + 1e-12


def _unit(samples: Floats) -> Floats:
    return (samples / rms(samples)).astype(np.float32)


def _wander(rng: Generator, count: int, per_second: float) -> Floats:
    """A random curve of unit scale that takes a new value `per_second` times a second."""
    knots = rng.standard_normal(int(count / RATE * per_second) + 2)
    return np.interp(np.arange(count) * (per_second / RATE), np.arange(len(knots)), knots)


def filtered(samples: Floats, hertz: Floats, gains_db: Floats) -> Floats:
    """The sound with a gain that runs through the given points."""
    size = -(-len(samples) // 4096) * 4096  # a length with small factors keeps the FFT fast
    decibels = np.interp(np.fft.rfftfreq(size, 1 / RATE), hertz, gains_db).astype(np.float32)
    spectrum = np.fft.rfft(samples.astype(np.float32), size, norm="ortho")  # with a norm, NumPy stays in float32
    return np.fft.irfft(spectrum * np.exp(decibels * np.float32(np.log(10) / 20)), size, norm="ortho")[: len(samples)]


def coloured(samples: Floats, rng: Generator, spread_db: float, tilt_db: float = 0.0) -> Floats:
    """The sound through a random smooth filter, as of a microphone, with a tilt for each octave."""
    octaves = np.arange(0, 8.1, 0.5)
    return filtered(samples, 31.25 * 2**octaves, rng.normal(0, spread_db, len(octaves)) + tilt_db * octaves)


def hiss(rng: Generator, count: int) -> Floats:
    """Steady noise of any colour from white to brown."""
    return _unit(coloured(rng.standard_normal(count), rng, rng.uniform(0, 5), rng.uniform(-6, 1)))


def surf(rng: Generator, count: int) -> Floats:
    """Noise that swells and fades, like wind or traffic."""
    return _unit(hiss(rng, count) * np.exp(rng.uniform(0.3, 1) * _wander(rng, count, rng.uniform(0.5, 8))))


def clatter(rng: Generator, count: int) -> Floats:
    """Knocks and clicks over faint noise."""
    since = np.arange(count)
    onsets = np.sort(np.append(0, rng.integers(0, count, 1 + int(count / RATE * rng.uniform(1, 12)))))
    latest = np.searchsorted(onsets, since, "right") - 1
    envelope = rng.lognormal(0, 1, len(onsets))[latest] * np.exp((onsets[latest] - since) / rng.uniform(30, 1500))
    return _unit(hiss(rng, count) * (envelope + 0.02))


def _harmonics(phase: Floats, weights: Floats) -> Floats:
    """A periodic wave at the given phase, in cycles."""
    table = np.fft.irfft(np.append(0, weights), 4096)
    return table[(phase * 4096).astype(np.int64) % 4096]


def hum(rng: Generator, count: int) -> Floats:
    """The mains or a motor: a steady pitch with harmonics."""
    pitch = rng.choice([50, 60, 100, 120, rng.uniform(70, 300)])
    orders = np.arange(1, rng.integers(2, int(7000 / pitch)))
    weights = rng.random(len(orders)) / orders ** rng.uniform(0.3, 2)
    return _unit(_harmonics(pitch * np.arange(count) / RATE, weights))


def ringing(rng: Generator, count: int) -> Floats:
    """Ring, busy and dial tones, key presses and warblers."""
    time = np.arange(count) / RATE
    period = rng.choice([0.2, 0.5, 1.0, 3.0, 6.0]) * rng.uniform(0.8, 1.2)
    beat = (time // period).astype(int) * rng.integers(2)
    tones = rng.uniform(300, rng.choice([700, 1700, 3200]), (rng.integers(1, 4), beat[-1] + 1))
    warble = 1 + rng.choice([0, 0, 0.12]) * np.sign(np.sin(2 * np.pi * rng.uniform(5, 25) * time))
    sound = np.sin(2 * np.pi * np.cumsum(tones[:, beat] * warble, axis=1) / RATE).sum(axis=0)
    return _unit(sound * (time % period < period * rng.uniform(0.3, 1.1)))


def music(rng: Generator, count: int) -> Floats:
    """A few instruments playing notes of a scale, plucked or bowed, at times with drums."""
    time = np.arange(count) / RATE
    beat = rng.uniform(0.25, 0.8)
    scale = rng.uniform(55, 110) * 2 ** (np.add.outer(12 * np.arange(4), [0, 2, 4, 5, 7, 9, 11]).ravel() / 12)
    sound = np.zeros(count)
    for _ in range(rng.integers(1, 6)):
        length = beat * rng.choice([0.25, 0.5, 1, 1, 2, 4])
        note, since = (time // length).astype(int), time % length
        pitches = scale[(rng.integers(len(scale)) + np.cumsum(rng.integers(-3, 4, note[-1] + 1))) % len(scale)]
        vibrato = 1 + rng.choice([0, 0, 0.01]) * np.sin(2 * np.pi * rng.uniform(4, 7) * time)
        orders = np.arange(1, max(2, min(int(rng.integers(2, 40)), int(7800 / pitches.max()))))
        weights = rng.random(len(orders)) / orders ** rng.uniform(0.3, 2)
        attack = np.minimum(1, since / rng.choice([0.003, 0.02, 0.08]))
        envelope = attack * np.exp(-since * rng.choice([0, 2, 5, 12])) * (rng.random(note[-1] + 1) < 0.85)[note]
        sound += rng.uniform(0.3, 1) * _unit(_harmonics(np.cumsum(pitches[note] * vibrato) / RATE, weights) * envelope)
    drums = _unit(hiss(rng, count) * np.exp(-(time % (beat / rng.integers(1, 3))) * rng.uniform(15, 60)))
    return _unit(sound + rng.choice([0.003, 0.2, 0.6]) * drums)


def room_response(rng: Generator) -> Floats:
    """A direct path, and a tail that dies away sooner at high frequencies."""
    decay = rng.uniform(0.15, 1.2)  # seconds to fall by 60 dB
    time = np.arange(int(decay * RATE)) / RATE
    noise = rng.standard_normal(len(time))
    low = filtered(noise, np.array([500.0, 4000.0]), np.array([0.0, -20.0]))
    tail = (low * 10 ** (-3 * time / decay) + (noise - low) * 10 ** (-5 * time / decay)) * (time > 0.002)
    response = tail / np.linalg.norm(tail) * 10 ** (rng.uniform(-10, 15) / 20)
    response[0] = 1
    return response.astype(np.float32)


def voice(rng: Generator, count: int) -> Floats:
    """Wordless babble from one made-up vocal tract. It drives a network over the ranges that speech does."""
    pitch = rng.uniform(85, 260) * np.exp(0.12 * _wander(rng, count, 4))
    pulses = np.diff(np.floor(np.cumsum(pitch) / RATE), prepend=0) * np.sqrt(RATE / pitch)
    voiced = _wander(rng, count, 7) > -0.7
    source = np.where(voiced, pulses + 0.1 * rng.standard_normal(count), rng.standard_normal(count))
    hop = 160
    frames = np.lib.stride_tricks.sliding_window_view(np.pad(source, (0, 4 * hop)), 2 * hop)[:count:hop]
    spectra = np.fft.rfft(frames * np.hanning(2 * hop), 4 * hop)
    hertz = np.fft.rfftfreq(4 * hop, 1 / RATE)
    at = np.minimum(np.arange(len(frames)) * hop, count - 1)
    tract, gain = rng.uniform(0.9, 1.25), np.zeros(spectra.shape, complex)
    for number, (centre, swing) in enumerate([(480, 0.3), (1450, 0.25), (2500, 0.1), (3500, 0.05), (4500, 0.05)]):
        formant = tract * centre * np.exp(swing * _wander(rng, count, 8)[at, None])
        strength = 0.45**number * np.exp(0.5 * _wander(rng, count, 10)[at, None])
        gain += strength / (1 + 1j * (hertz - formant) / (50 + 30 * number))
    gain = np.where(voiced[at, None], gain, 0.1 * (hertz / 5000) ** 2 / (1 + (hertz / 5000) ** 4) + 0.03 * gain)
    pieces = np.fft.irfft(spectra * gain).reshape(len(frames), 4, hop)
    sound = sum(np.pad(pieces[:, lag].ravel(), (lag * hop, 0))[:count] for lag in range(4))
    return _unit(sound * np.clip(0.7 + 0.7 * _wander(rng, count, 8), 0, 2) ** 1.5)
