"""A mixture of diagonal Gaussians: its statistics, and its training by EM with splitting."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sameone.arrays import Floats

Blocks = Callable[[float], Iterable[Floats]]  # about this many frames, a recording at a time

_VALUES_AT_ONCE = 1 << 18  # frames by Gaussians: what the CPU's cache holds
_NEGLIGIBLE = -50.0  # below this an exponential, times a feature, could be denormal, which is very slow
_VARIANCE_FLOOR = 0.01  # of the data's own
_FEWEST_FRAMES = 2.0  # a Gaussian with fewer keeps its place
_GROWING_FRAMES, _GROWING_PASSES = 200, 3  # for each Gaussian, and at each size


@dataclass(frozen=True)
class Mixture:
    weights: Floats
    means: Floats  # [Gaussians, features]
    variances: Floats

    @cached_property
    def _coefficients(self) -> Floats:
        """A log density is linear in [1, x, x^2]."""
        constant = (
            np.log(self.weights) - np.sum(np.log(2 * np.pi * self.variances) + self.means**2 / self.variances, 1) / 2
        )
        return np.vstack([constant, (self.means / self.variances).T, -0.5 / self.variances.T]).astype(np.float32)

    def moments(self, frames: Floats, order: int = 2) -> tuple[Floats, float]:
        """Each Gaussian's count, sums and, at order 2, sums of squares, as columns; and the log likelihood."""
        terms = np.hstack([np.ones((len(frames), 1), np.float32), frames, frames**2], dtype=np.float32)
        step, ones = max(64, _VALUES_AT_ONCE // len(self.weights)), np.ones(len(self.weights), np.float32)
        room = np.empty((min(step, len(frames)), len(ones)), np.float32)
        width = 1 + order * frames.shape[1]
        moments, likelihood = np.zeros((len(self.weights), width), np.float32), 0.0
        for block in (terms[start : start + step] for start in range(0, len(frames), step)):
            odds = np.matmul(block, self._coefficients, out=room[: len(block)])
            odds -= (best := odds.max(axis=1, keepdims=True))
            sums = np.exp(np.maximum(odds, _NEGLIGIBLE, out=odds), out=odds) @ ones
            moments += odds.T @ (block[:, :width] / sums[:, None])  # the posteriors are odds / sums
            likelihood += float(best.sum(dtype=np.float64) + np.log(sums).sum(dtype=np.float64))
        return moments, likelihood

    def statistics(self, frames: Floats) -> Floats:
        """Baum-Welch statistics as one row: the counts N, and then (F - N mean) / deviation for each Gaussian."""
        moments = self.moments(frames, order=1)[0]
        counts = np.where(moments[:, :1] > 1e-10, moments[:, :1], 0)
        firsts = np.where(counts > 0, moments[:, 1:] - counts * self.means, 0) / np.sqrt(self.variances)
        return np.concatenate([counts.ravel(), firsts.ravel()], dtype=np.float32)

    def improved(self, blocks: Iterable[Floats], floor: Floats | float) -> tuple["Mixture", float]:
        """After one pass of EM, and the log likelihood of a frame before it."""
        total, likelihood = np.zeros((len(self.weights), 1 + 2 * self.means.shape[1])), 0.0
        for moments, part in map(self.moments, _regrouped(blocks)):
            total, likelihood = total + moments, likelihood + part
        counts, enough = total[:, :1], total[:, :1] >= _FEWEST_FRAMES
        means, squares = np.split(total[:, 1:] / np.maximum(counts, _FEWEST_FRAMES), 2, axis=1)
        variances = np.where(enough, np.maximum(squares - means**2, floor), self.variances)
        weights = np.maximum(counts.ravel() / counts.sum(), 1e-12)
        return Mixture(weights, np.where(enough, means, self.means), variances), likelihood / counts.sum()

    def split(self, size: int, rng: np.random.Generator) -> "Mixture":
        """The heaviest are each made two, up to `size` in all."""
        heaviest = np.argsort(-self.weights)[: size - len(self.weights)]
        weights, means = self.weights.copy(), self.means.copy()
        step = 0.2 * np.sqrt(self.variances[heaviest]) * rng.choice([-1, 1], means[heaviest].shape)
        weights[heaviest], means[heaviest] = weights[heaviest] / 2, means[heaviest] + step
        twins = weights[heaviest], self.means[heaviest] - step, self.variances[heaviest]
        return Mixture(*map(np.concatenate, zip((weights, means, self.variances), twins, strict=True)))


def _regrouped(blocks: Iterable[Floats], size: int = 8192) -> Iterator[Floats]:
    """Long enough to be efficient, and short enough to be summed in float32."""
    held, count = [], 0
    for piece in (block[start : start + size] for block in blocks for start in range(0, len(block), size)):
        held.append(piece)
        if (count := count + len(piece)) >= size:
            yield np.concatenate(held)
            held, count = [], 0
    yield from [np.concatenate(held)] if held else []


def train_mixture(blocks: Blocks, width: int, size: int, iterations: int, report: Callable[[int], None]) -> Mixture:
    """Grows on a sample of the frames, and then makes `iterations` passes over them all."""
    mixture = Mixture(np.ones(1), np.zeros((1, width)), np.ones((1, width))).improved(blocks(100_000), 1e-6)[0]
    floor, rng = _VARIANCE_FLOOR * mixture.variances[0], np.random.default_rng(0)
    while len(mixture.weights) < size:
        mixture = mixture.split(size, rng)
        for _ in range(_GROWING_PASSES):
            mixture = mixture.improved(blocks(max(50_000, _GROWING_FRAMES * len(mixture.weights))), floor)[0]
    for done in range(iterations):
        report(done)
        mixture = mixture.improved(blocks(np.inf), floor)[0]
    return mixture
