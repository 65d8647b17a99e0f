"""Means and covariances of speakers, kept invertible however little data there is."""

from dataclasses import dataclass

import numpy as np

from sameone.arrays import Flags, Floats, Indices
from sameone.corpus.appearances import Appearances
from sameone.errors import InputError

_CHUNK = 8192


def group_rows(groups: Indices) -> list[Indices]:
    """The rows of each group, in order."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])


def group_means(vectors: Floats, groups: Indices) -> Floats:
    """The mean of each group. Groups are numbered from 0, and none is empty."""
    counts = np.bincount(groups)
    if len(counts) == len(groups):
        return vectors[np.argsort(groups)].astype(np.float64)
    sums = [vectors[rows].sum(axis=0, dtype=np.float64) for rows in group_rows(groups)]
    return np.stack(sums) / counts[:, None]


def well_recorded(speakers: Indices, least: int) -> Flags:
    """The rows of those who have at least this many."""
    return np.bincount(speakers)[speakers] >= least


def scatter(vectors: Floats, means: Floats, groups: Indices | None = None) -> Floats:
    """The sum of outer products about a mean, or about each row's group's mean."""
    total = np.zeros((vectors.shape[1],) * 2)
    for start in range(0, len(vectors), _CHUNK):
        rows = slice(start, start + _CHUNK)
        centred = np.subtract(vectors[rows], means if groups is None else means[groups[rows]], dtype=np.float64)
        total += centred.T @ centred
    return total


def covariance(vectors: Floats) -> Floats:
    return scatter(vectors, vectors.mean(axis=0, dtype=np.float64)) / len(vectors)


def shrunk(matrix: Floats, shrinkage: float | None, samples: int) -> Floats:
    """A covariance moved towards a sphere of the same size. With no `shrinkage`, the fewer samples the further."""
    size = len(matrix)
    share = size / (size + samples) if shrinkage is None else max(shrinkage, 1e-8)
    return (1 - share) * matrix + share * (np.trace(matrix) / size or 1.0) * np.eye(size)


def matrix_power(matrix: Floats, power: float) -> Floats:
    """Of a symmetric, positive definite matrix."""
    values, axes = np.linalg.eigh(matrix)
    return axes * np.maximum(values, values[-1] * 1e-12) ** power @ axes.T


def diagonalise(within: Floats, between: Floats) -> tuple[Floats, Floats]:
    """Rows T and falling values psi, such that T within T' = I and T between T' = diag(psi)."""
    whitener = matrix_power(within, -0.5)
    values, axes = np.linalg.eigh(whitener @ between @ whitener)
    return axes[:, ::-1].T @ whitener, np.maximum(values[::-1], 0)


@dataclass(frozen=True)
class SpeakerStatistics:
    counts: Indices
    means: Floats
    within_scatter: Floats

    @classmethod
    def of(cls, data: Appearances) -> "SpeakerStatistics":
        speakers = data.speakers()
        if len(speakers) == 0 or speakers.max() == 0:
            raise InputError("fitting needs at least two speakers")
        means = group_means(data.vectors, speakers)
        return cls(np.bincount(speakers), means, scatter(data.vectors, means, speakers))

    @property
    def repeats(self) -> int:
        """The degrees of freedom within speakers: a speaker's first segment says nothing about them."""
        return int(self.counts.sum()) - len(self.counts)

    def within(self, shrinkage: float | None) -> Floats:
        return shrunk(self.within_scatter / max(1, self.repeats), shrinkage, self.repeats)
