"""The short-time features of the classical systems: MFCCs or LPCCs, warped, with deltas, and normalised."""

from typing import Annotated, Any, Literal

import numpy as np
from numba import njit
from pydantic import Field, PositiveInt
from scipy.special import ndtri

from sameone.arrays import Floats
from sameone.features.spectral import FrontEnd
from sameone.parts import Part

RATE = 8000
_DELTA = np.arange(-2, 3) / 10


def linear_prediction(autocorrelation: Floats) -> Floats:
    """For each row, the a of x[t] = sum a[k] x[t - k - 1], by Levinson and Durbin's recursion."""
    lags = np.array(autocorrelation.T, np.float64)
    weights, error = np.zeros_like(lags[1:]), lags[0] * (1 + 1e-9) + 1e-30  # silence and pure tones stay finite
    for order in range(len(weights)):
        reflection = (lags[order + 1] - np.sum(weights[:order] * lags[order:0:-1], axis=0)) / error
        weights[:order] -= reflection * weights[:order][::-1]
        weights[order], error = reflection, error * np.maximum(1 - reflection**2, 1e-12)
    return weights.T


def lpc_cepstra(weights: Floats) -> Floats:
    """c[n] = a[n] + sum over k < n of (k / n) c[k] a[n - k]."""
    cepstra = weights.T.copy()
    for n in range(2, len(cepstra) + 1):
        cepstra[n - 1] += np.arange(1, n) / n @ (cepstra[: n - 1] * weights.T[n - 2 :: -1])
    return cepstra.T


def with_deltas(features: Floats, order: int) -> Floats:
    """As Kaldi's `add-deltas`."""
    kernel, columns = np.ones(1), [features]
    for _ in range(order):
        kernel = np.convolve(kernel, _DELTA)
        padded = np.pad(features, ((len(kernel) // 2,) * 2, (0, 0)), "edge")
        columns.append(np.lib.stride_tricks.sliding_window_view(padded, len(kernel), 0) @ kernel.astype(np.float32))
    return np.hstack(columns)


@njit(cache=True)
def _doubled_ranks(rows: Any, window: int) -> Any:
    """Within a window that slides along each row. Ties share their rank."""
    ranks = np.empty(rows.shape, np.int32)
    for row in range(rows.shape[0]):
        for time in range(rows.shape[1]):
            start, value, rank = min(max(0, time - window // 2), rows.shape[1] - window), rows[row, time], 0
            for other in rows[row, start : start + window]:
                rank += (other < value) + (other <= value)
            ranks[row, time] = rank
    return ranks


def warped(features: Floats, window: int) -> Floats:
    """Feature warping (Pelecanos and Sridharan, 2001): each value becomes the normal quantile of its rank."""
    window = min(window, len(features))
    quantiles = ndtri(np.arange(2 * window) / (2 * window)).astype(np.float32)
    return quantiles[_doubled_ranks(np.ascontiguousarray(features.T), window).T]


class Cepstra(Part):
    kind: Literal["mfcc", "lpcc"] = "mfcc"
    count: Annotated[int, Field(ge=1, le=40)] = 19  # without c0
    c0: bool = False  # for MFCCs
    bands: PositiveInt = 24
    deltas: Annotated[int, Field(ge=0, le=3)] = 1
    warp: Annotated[float, Field(ge=0, le=60)] = 0  # seconds
    variance: bool = True  # whether it is normalised, as the mean always is

    def statics(self, samples: Floats) -> Floats:
        """From samples at 8 kHz."""
        bands = max(self.bands, self.count + 1)
        front_end = FrontEnd(RATE, bands=bands, high_hz=3700.0, cepstra=self.count + 1, use_energy=False)
        if self.kind == "mfcc":
            return front_end(samples)[:, 0 if self.c0 else 1 :]
        frames = front_end.frames(np.append(samples[:1], samples[1:] - front_end.preemphasis * samples[:-1]))
        spectrum = np.fft.rfft(frames * np.hamming(front_end.frame), front_end.fft_size)
        autocorrelation = np.fft.irfft(spectrum.real**2 + spectrum.imag**2)[:, : self.count + 1]
        return lpc_cepstra(linear_prediction(autocorrelation)).astype(np.float32)

    def finished(self, statics: Floats) -> Floats:
        """Of all of one channel's speech."""
        features = with_deltas(warped(statics, round(100 * self.warp) + 1) if self.warp else statics, self.deltas)
        features = features - features.mean(axis=0)
        return features / np.maximum(features.std(axis=0), 1e-6) if self.variance else features
