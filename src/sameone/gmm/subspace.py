"""A subspace of supervectors, which is what eigenvoices, eigenchannels and total variability each are.

Statistics are centred and scaled by the UBM. A recording's offset is T w, with w standard normal, so w's posterior has
the precision L = I + sum over Gaussians of N T'T, and the mean L^-1 T'F. Symmetric matrices are kept as one triangle.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack
from threadpoolctl import ThreadpoolController

from sameone.arrays import Floats, Indices
from sameone.corpus.appearances import Appearances
from sameone.errors import InputError

_ROWS_AT_ONCE = 512
_POOLS = ThreadpoolController()


@dataclass(frozen=True)
class Statistics:
    counts: Floats  # [rows, Gaussians]
    firsts: Floats  # [rows, Gaussians x features]

    @classmethod
    def of(cls, data: Appearances) -> "Statistics":
        if "gaussians" not in data.columns or data.vectors.shape[1] <= data.columns["gaussians"][0]:
            raise InputError("this part needs Baum-Welch statistics, straight from the extractor `gmm`")
        return cls(*np.split(data.vectors, [int(data.columns["gaussians"][0])], axis=1))

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, rows: Indices | slice) -> "Statistics":
        return Statistics(self.counts[rows], self.firsts[rows])

    def each_feature(self, values: Floats) -> Floats:
        """Values for each Gaussian, spread over a supervector."""
        return np.repeat(values, self.firsts.shape[1] // self.counts.shape[1], axis=1)

    def less(self, offsets: Floats) -> "Statistics":
        """Centred on the UBM moved by these supervectors."""
        return Statistics(self.counts, self.firsts - self.each_feature(self.counts) * offsets)

    def adapted(self, relevance: float) -> Floats:
        """The offsets of the means, by MAP."""
        return self.firsts / self.each_feature(self.counts + np.float32(relevance))

    def add(self, rows: Indices, other: "Statistics") -> None:
        for row, counts, firsts in zip(rows, other.counts, other.firsts, strict=True):
            self.counts[row] += counts
            self.firsts[row] += firsts

    def zeros(self, rows: int) -> "Statistics":
        return Statistics(*(np.zeros((rows, each.shape[1]), np.float32) for each in (self.counts, self.firsts)))


def batches(count: int) -> Iterator[slice]:
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, count, _ROWS_AT_ONCE))


class Subspace:
    def __init__(self, basis: Floats, gaussians: int) -> None:
        self.basis, self.rank, self._gaussians = np.ascontiguousarray(basis, np.float32), basis.shape[1], gaussians
        self._diagonal = np.cumsum(np.arange(1, self.rank + 1)) - 1

    @cached_property
    def _products(self) -> Floats:
        """T'T of each Gaussian."""
        products = np.empty((self._gaussians, self.rank * (self.rank + 1) // 2), np.float32)
        with _POOLS.limit(limits=1):  # threads slow small matrices down
            for row, part in zip(products, self.basis.reshape(self._gaussians, -1, self.rank), strict=True):
                row[:] = lapack.strttp(blas.ssyrk(1.0, part.T))[0]
        return products

    def _solved(self, statistics: Statistics, moments: bool) -> tuple[Floats, Floats, float]:
        """The posterior means; with `moments`, E[w w'] and the gain in log likelihood over the UBM."""
        triangles, linear = statistics.counts @ self._products, statistics.firsts @ self.basis
        triangles[:, self._diagonal] += 1
        means, gain = np.empty_like(linear), 0.0
        with _POOLS.limit(limits=1):
            for triangle, projected, mean in zip(triangles, linear, means, strict=True):
                root = lapack.spotrf(lapack.stpttr(self.rank, triangle)[0], clean=False, overwrite_a=True)[0]
                mean[:] = lapack.spotrs(root, projected)[0]
                if moments:
                    gain += float(mean @ projected) / 2 - float(np.log(root.diagonal()).sum())
                    covariance = lapack.spotri(root, overwrite_c=True)[0]
                    triangle[:] = lapack.strttp(blas.ssyr(1.0, mean, a=covariance, overwrite_a=True))[0]
        return means, triangles, gain

    def factors(self, statistics: Statistics) -> Floats:
        if not self.rank:
            return np.zeros((len(statistics), 0), np.float32)
        return np.concatenate([self._solved(statistics[rows], False)[0] for rows in batches(len(statistics))])

    def offsets(self, statistics: Statistics) -> Floats:
        return self.factors(statistics) @ self.basis.T

    def improved(
        self, data: Iterable[Statistics], likelihood: bool = True, divergence: bool = False
    ) -> tuple["Subspace", float]:
        """After a pass of maximum likelihood, minimum divergence or both; and the log likelihood's gain before it."""
        weighted, crossed = np.zeros_like(self._products), np.zeros_like(self.basis)
        second, count, total = np.zeros(weighted.shape[1]), 0, 0.0
        for statistics in data:
            means, moments, gain = self._solved(statistics, True)
            second, count, total = second + moments.sum(axis=0), count + len(means), total + gain
            if likelihood:  # in place, since a temporary as large would cost as much as the product
                blas.sgemm(1.0, moments.T, np.asfortranarray(statistics.counts), 1.0, weighted.T, overwrite_c=True)
                crossed += statistics.firsts.T @ means
        basis = self._maximised(weighted, crossed) if likelihood else self.basis
        if divergence:  # the factors' own spread moves into the basis, so that they are standard again
            basis = basis @ lapack.dpotrf(lapack.dtpttr(self.rank, second / count)[0])[0].T.astype(np.float32)
        return Subspace(basis, self._gaussians), total

    def _maximised(self, weighted: Floats, crossed: Floats) -> Floats:
        weighted[:, self._diagonal] += 1e-6  # a Gaussian that nothing reached gets no offset
        with _POOLS.limit(limits=1):
            for triangle, part in zip(weighted, crossed.reshape(self._gaussians, -1, self.rank), strict=True):
                part[:] = lapack.sposv(lapack.stpttr(self.rank, triangle)[0], part.T, overwrite_a=True)[1].T
        return crossed

    @classmethod
    def trained(
        cls, data: Callable[[], Iterable[Statistics]], rank: int, passes: Iterable[tuple[bool, bool]]
    ) -> "Subspace":
        """Each of the `passes` says whether it is of maximum likelihood, and whether of minimum divergence."""
        first, rng = next(iter(data())), np.random.default_rng(rank)
        # Random blends of the first recordings' own offsets start far nearer than noise does.
        blends = rng.standard_normal((len(first), rank), np.float32) / np.float32(np.sqrt(len(first) * max(rank, 1)))
        noise = (
            0.01 * rng.standard_normal((first.firsts.shape[1], rank), np.float32) / np.float32(np.sqrt(max(rank, 1)))
        )
        subspace = cls(first.adapted(4).T @ blends + noise, first.counts.shape[1])
        for likelihood, divergence in passes if rank else ():
            subspace = subspace.improved(data(), likelihood, divergence)[0]
        return subspace
