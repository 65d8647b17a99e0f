"""From Baum-Welch statistics to i-vectors, or to supervectors."""

import numpy as np
from pydantic import PositiveFloat

from sameone.arrays import Floats
from sameone.backend.base import Count, Transform
from sameone.corpus.appearances import Appearances
from sameone.gmm.subspace import Statistics, Subspace, batches
from sameone.parts import learned


class IVector(Transform):
    factors: Count = 300
    iterations: Count = 7  # each of maximum likelihood and minimum divergence
    basis_: Floats = learned()

    def limits(self, survey: Appearances) -> dict[str, int]:
        return {"factors": len(survey)}

    def learn(self, data: Appearances, dev: Appearances) -> None:
        statistics, passes = Statistics.of(data), [(True, True)] * self.iterations
        self.basis_ = Subspace.trained(
            lambda: map(statistics.__getitem__, batches(len(data))), self.factors, passes
        ).basis

    def apply(self, data: Appearances) -> Appearances:
        statistics = Statistics.of(data)
        return data.with_vectors(Subspace(self.basis_, statistics.counts.shape[1]).factors(statistics))


class Supervector(Transform):
    """MAP means, scaled so that a squared distance bounds the KL divergence (Campbell et al., 2006)."""

    relevance: PositiveFloat = 16
    scales_: Floats = learned()  # the root of each Gaussian's share of the frames

    def learn(self, data: Appearances, dev: Appearances) -> None:
        counts = Statistics.of(data).counts.sum(axis=0, dtype=np.float64)
        self.scales_ = np.sqrt(counts / counts.sum()).astype(np.float32)

    def apply(self, data: Appearances) -> Appearances:
        statistics = Statistics.of(data)
        vectors = statistics.adapted(self.relevance)
        return data.with_vectors(np.multiply(vectors, statistics.each_feature(self.scales_[None]), out=vectors))
