"""Log mel filter banks and MFCCs: equal to Kaldi's without dither, or to a publisher's own."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sameone.arrays import Floats

FLOOR = np.finfo(np.float32).eps  # Kaldi's floor under every logarithm
_ADDED = {"voxblink2": 1e-6, "redimnet2": 1e-8}  # under theirs
_SLIDING = 300  # frames
_BLOCK = 256  # frames at a time, so that the work stays in the CPU's cache


@dataclass(frozen=True)
class FrontEnd:
    """Every setting between samples in [-1, 1] and a network's input. A model stores its own."""

    rate: int = 16_000
    scale: float = 32_768.0
    frame_ms: float = 25.0
    shift_ms: float = 10.0
    window: Literal["povey", "hamming", "hanning"] = "povey"
    preemphasis: float = 0.97
    snip_edges: bool = True
    bands: int = 80
    low_hz: float = 20.0
    high_hz: float = 0.0  # zero or less counts down from the Nyquist frequency
    cepstra: int = 0  # MFCCs to keep; 0 gives the filter bank
    lifter: float = 22.0
    use_energy: bool = True  # log energy in place of the first MFCC
    style: Literal["kaldi", "voxblink2", "redimnet2"] = "kaldi"  # the others scale, frame and floor in their own way
    mean: Literal["speech", "sliding", "level"] = "speech"  # what is subtracted; see `centred` and `slid`

    @property
    def frame(self) -> int:
        return int(self.rate * self.frame_ms / 1000)

    @property
    def shift(self) -> int:
        return int(self.rate * self.shift_ms / 1000)

    @property
    def fft_size(self) -> int:
        return 1 << (self.frame - 1).bit_length()

    @property
    def width(self) -> int:
        return self.cepstra or self.bands

    @property
    def edges_hz(self) -> Floats:
        """The corners of the mel triangles: band b peaks at element b + 1."""
        high = self.high_hz if self.high_hz > 0 else self.rate / 2 + self.high_hz
        return 700 * np.expm1(np.linspace(np.log1p(self.low_hz / 700), np.log1p(high / 700), self.bands + 2))

    def frames(self, samples: Floats) -> Floats:
        """A view of the samples as [frames, frame length]."""
        if self.snip_edges:
            count = max(0, 1 + (len(samples) - self.frame) // self.shift)
        else:
            count = (len(samples) + self.shift // 2) // self.shift
        if count == 0:
            return np.empty((0, self.frame), np.float32)
        if not self.snip_edges:
            samples = np.pad(samples, (self.frame // 2 - self.shift // 2, self.frame), mode="symmetric")
        return sliding_window_view(samples, self.frame)[:: self.shift][:count]

    def _conditioned(self, samples: Floats) -> Floats:
        """The other styles scale, pre-emphasise and pad the whole signal, where Kaldi works frame by frame."""
        if self.style == "kaldi" or len(samples) < 2:
            return samples
        by_peak = self.style == "voxblink2"
        samples = (
            samples / (np.abs(samples).max() + 1e-4) if by_peak else (samples - samples.mean()) / (samples.std() + 1e-8)
        )
        samples = samples - self.preemphasis * np.append(samples[1], samples[:-1])
        return np.pad(samples, self.frame // 2, "reflect") if by_peak else np.pad(samples, self.shift // 2)

    def analyse(self, samples: Floats) -> tuple[Floats, Floats]:
        """The power in each mel band, [frames, bands], and each frame's raw energy, for samples as they are."""
        frames = self.frames(self._conditioned(np.asarray(samples, np.float32)))
        window, filters = _tables(self)
        power = np.empty((len(frames), self.bands), np.float32)
        energy = np.empty(len(frames), np.float32)
        padded = np.zeros((min(_BLOCK, len(frames)), self.fft_size), np.float32)
        for start in range(0, len(frames), _BLOCK):
            rows = slice(start, start + _BLOCK)
            block = frames[rows] - frames[rows].mean(axis=1, keepdims=True) if self.style == "kaldi" else frames[rows]
            energy[rows] = np.einsum("ij,ij->i", block, block)
            if self.style == "kaldi":
                flat = block.reshape(-1)
                first = block[:, 0] * (1 - self.preemphasis)
                flat[1:] -= self.preemphasis * flat[:-1]
                block[:, 0] = first
            np.multiply(block, window, out=padded[: len(block), : self.frame])
            # With norm="forward" NumPy stays in float32, which is twice as fast; the filters undo its scale.
            spectrum = np.fft.rfft(padded[: len(block)], norm="forward").view(np.float32)
            np.square(spectrum, out=spectrum)
            bins = spectrum[:, 0::2] + spectrum[:, 1::2]
            if self.style == "redimnet2":
                np.maximum(bins, _ADDED[self.style] / self.fft_size**2, out=bins)
            np.matmul(bins, filters, out=power[rows])
        return power, energy

    def finish(self, power: Floats, energy: Floats, gain: float = 1.0) -> Floats:
        """Features from the output of `analyse`, as if the samples had been multiplied by `gain`."""
        factor = np.float32((gain * self.scale) ** 2)
        features = np.log(np.maximum(power * factor, FLOOR) if self.style == "kaldi" else power + _ADDED[self.style])
        if not self.cepstra:
            return features
        order = np.arange(self.cepstra)
        basis = np.sqrt(2 / self.bands) * np.cos(np.pi / self.bands * np.outer(np.arange(self.bands) + 0.5, order))
        basis[:, 0] /= np.sqrt(2)
        if self.lifter:
            basis *= 1 + self.lifter / 2 * np.sin(np.pi * order / self.lifter)
        cepstra = features @ basis.astype(np.float32)
        if self.use_energy:
            cepstra[:, 0] = np.log(np.maximum(energy * factor, FLOOR))
        return cepstra

    def __call__(self, samples: Floats) -> Floats:
        """Features, [frames, width], before any mean is removed."""
        return self.finish(*self.analyse(samples))

    def slid(self, features: Floats) -> Floats:
        """Less a `sliding` mean, as Kaldi's `apply-cmvn-sliding --center`. It is taken before pauses are dropped."""
        if self.mean != "sliding":
            return features
        size = min(_SLIDING, len(features))
        totals = np.cumsum(np.pad(features, ((1, 0), (0, 0))), axis=0, dtype=np.float64)
        starts = np.clip(np.arange(len(features)) - _SLIDING // 2, 0, len(features) - size)
        return features - ((totals[starts + size] - totals[starts]) / size).astype(np.float32)

    def centred(self, features: Floats) -> Floats:
        """One person's speech as a network takes it: less each band's mean, or less only the overall `level`.

        The level is that of the lower half of the bands, which every channel passes.
        """
        if self.mean == "sliding":
            return features
        return features - (features.mean(axis=0) if self.mean == "speech" else features[:, : self.width // 2].mean())


@cache
def _tables(settings: FrontEnd) -> tuple[Floats, Floats]:
    hann = np.hanning(settings.frame)
    window = {"povey": hann**0.85, "hanning": hann, "hamming": np.hamming(settings.frame)}[settings.window]
    hertz, edges = np.fft.rfftfreq(settings.fft_size, 1 / settings.rate), settings.edges_hz
    if settings.style == "redimnet2":  # its filters take the last bin but one for the Nyquist frequency
        hertz = hertz * hertz[-1] / hertz[-2]
    if settings.style == "voxblink2":  # torchaudio's window is periodic, and its triangles are straight in Hz
        window = np.hanning(settings.frame + 1)[:-1]
    else:
        hertz, edges = np.log1p(hertz / 700), np.log1p(edges / 700)
    rising, falling = (
        (hertz[:, None] - edges[:-2]) / np.diff(edges)[:-1],
        (edges[2:] - hertz[:, None]) / np.diff(edges)[1:],
    )
    triangles = np.maximum(0, np.minimum(rising, falling))
    return window.astype(np.float32), (triangles * settings.fft_size**2).astype(np.float32)
