"""Two-covariance PLDA (Ioffe, 2006), trained, adapted and scored as in Kaldi.

A speaker's mean is drawn from N(mean, between), and each segment from N(speaker's mean, within). In the space
u = transform (x - mean), within is the identity and between is diag(psi).
"""

from typing import Literal

import numpy as np

from sameone.arrays import Floats, Indices
from sameone.backend.base import Count, Scorer, Share
from sameone.backend.statistics import SpeakerStatistics, diagonalise, group_means, scatter, shrunk
from sameone.corpus.appearances import Appearances
from sameone.parts import learned


def estimate(speakers: SpeakerStatistics, iterations: int, shrinkage: float | None) -> tuple[Floats, Floats, Floats]:
    """The mean, within and between, by EM. Each step is diagonal in u, so no speaker needs a matrix inverse."""
    mean, counts = speakers.means.mean(axis=0), speakers.counts[:, None]
    centred = speakers.means - mean
    within = speakers.within(shrinkage)
    between = shrunk(centred.T @ centred / len(counts), 0, len(counts))
    for _ in range(iterations):
        transform, psi = diagonalise(within, between)
        observed = centred @ transform.T
        variance = psi / (1 + counts * psi)  # of the speaker's true mean, given its n segments
        expected = counts * variance * observed
        residual = (observed - expected) * np.sqrt(counts)
        back = np.linalg.inv(transform)
        between = back @ (expected.T @ expected + np.diag(variance.sum(axis=0))) @ back.T / len(counts)
        spread = back @ (residual.T @ residual + np.diag((counts * variance).sum(axis=0))) @ back.T
        within = shrunk((speakers.within_scatter + spread) / counts.sum(), 0, speakers.repeats)
    return mean, shrunk(within, shrinkage, speakers.repeats), shrunk(between, shrinkage, len(counts) - 1)


class Plda(Scorer):
    iterations: Count = 10
    shrinkage: Share | None = None
    enrollment: Literal["by-the-book", "average"] = "by-the-book"  # whether n segments count as n, or as one
    normalise_length: bool = False  # Kaldi's second length normalisation, in the model's own space
    adaptation: Literal["none", "supervised", "unsupervised"] = "none"
    dev_weight: Share = 0.5  # supervised: the share of a model fitted on dev
    within_share: Share = 0.75  # unsupervised: where dev's excess variance goes
    between_share: Share = 0.25
    mean_: Floats = learned()
    transform_: Floats = learned()
    psi_: Floats = learned()

    @property
    def reads_dev(self) -> bool:
        return super().reads_dev or self.adaptation != "none"

    def learn(self, data: Appearances, dev: Appearances) -> None:
        self.mean_, within, between = estimate(SpeakerStatistics.of(data), self.iterations, self.shrinkage)
        self.transform_, self.psi_ = diagonalise(within, between)
        if self.adaptation != "none":
            self.adapt(dev)

    def covariances(self) -> tuple[Floats, Floats]:
        """Within and between."""
        back = np.linalg.inv(self.transform_)
        return back @ back.T, back * self.psi_ @ back.T

    def adapt(self, dev: Appearances) -> None:
        within, between = self.covariances()
        if self.adaptation == "supervised":
            mean, *theirs = estimate(SpeakerStatistics.of(dev), self.iterations, self.shrinkage)
            within, between = (
                ours + self.dev_weight * (new - ours) for ours, new in zip((within, between), theirs, strict=True)
            )
        else:
            mean = dev.vectors.mean(axis=0, dtype=np.float64)
            # Taken about the old mean, the scatter includes the move to the new one.
            directions, ratios = diagonalise(within + between, scatter(dev.vectors, self.mean_) / len(dev))
            back = np.linalg.inv(directions)
            excess = back * np.maximum(ratios - 1, 0) @ back.T
            within, between = within + self.within_share * excess, between + self.between_share * excess
        self.mean_ = mean
        self.transform_, self.psi_ = diagonalise(within, between)

    def project(self, vectors: Floats, counts: Floats | float = 1.0) -> Floats:
        u = (vectors - self.mean_) @ self.transform_.T
        if self.normalise_length:
            u /= np.sqrt(np.mean(u**2 / (self.psi_ + 1 / counts), axis=1, keepdims=True)) + 1e-30
        return u

    def enroll(self, samples: Appearances, owners: Indices) -> Floats:
        """The LLR is ln N(t; m, v) - ln N(t; 0, 1 + psi), with m = n psi e / (n psi + 1) and v = 1 + psi / (n psi + 1).

        That is a quadratic in t. A model holds its coefficients, so that scoring is a product with [t, t^2].
        """
        counts = np.bincount(owners, samples.columns.get("count"))[:, None].astype(float)
        if self.enrollment == "average":
            counts = np.ones_like(counts)
        psi = self.psi_
        mean = counts * psi / (counts * psi + 1) * self.project(group_means(samples.vectors, owners), counts)
        variance = 1 + psi / (counts * psi + 1)
        constant = np.sum(np.log((1 + psi) / variance) - mean**2 / variance, axis=1, keepdims=True) / 2
        return np.hstack([mean / variance, (1 / (1 + psi) - 1 / variance) / 2, constant])

    def prepare(self, tests: Appearances) -> Floats:
        u = self.project(tests.vectors)
        return np.hstack([u, u**2])

    def score(self, models: Floats, tests: Floats) -> Floats:
        size = len(self.psi_)
        # The terms in t^2 depend on the model only through n, so most models share them.
        _, first, kind = np.unique(models[:, size:-1].sum(axis=1), return_index=True, return_inverse=True)
        scores = models[:, :size] @ tests[:, :size].T
        squares = models[first, size:-1] @ tests[:, size:].T
        scores += squares if len(first) == 1 else squares[kind]
        scores += models[:, -1:]
        return scores

    def searchable(self, tests: Appearances) -> Floats:
        """If every model counts as one segment, all share their terms in t^2, which then add up to one number."""
        if self.enrollment != "average":
            return self.prepare(tests)
        u, psi = self.project(tests.vectors), self.psi_
        return np.column_stack([u, u**2 @ ((1 / (1 + psi) - (1 + psi) / (1 + 2 * psi)) / 2)]).astype(np.float32)

    def search(self, model: Floats, searchable: Floats) -> Floats:
        if self.enrollment != "average":
            return super().search(model, searchable)
        return searchable @ np.append(model[0, : len(self.psi_)], 1).astype(np.float32) + np.float32(model[0, -1])
