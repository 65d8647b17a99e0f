"""Transforms that leave the vectors alone, and add a condition for later parts to use."""

import numpy as np

from sameone.arrays import Array, Floats
from sameone.backend.base import Share, Transform
from sameone.backend.transforms import Whiten, unit_rows
from sameone.corpus.appearances import Appearances
from sameone.metrics.regression import fit_logistic
from sameone.parts import learned

_MOST_ROWS = 20_000


class Estimate(Transform):
    """Estimates a label, such as language or gender, by logistic regression on the vectors.

    It adds `LABEL`, the likeliest value, and `LABEL_posterior`. Where the data has under two values, all rows match.
    """

    label: str = "language"
    values_: Array = learned()
    mean_: Floats = learned()
    weights_: Floats = learned()

    def _features(self, data: Appearances) -> Floats:
        return np.column_stack([unit_rows(data.vectors - self.mean_) * len(self.mean_) ** 0.5, np.ones(len(data))])

    def learn(self, data: Appearances, dev: Appearances) -> None:
        self.mean_ = data.vectors.mean(axis=0, dtype=np.float64)
        data = data[np.random.default_rng(0).permutation(np.flatnonzero(data.text(self.label) != ""))[:_MOST_ROWS]]
        labels, features = data.text(self.label), self._features(data)
        self.values_ = np.unique(labels) if len(data) else np.array([""])
        self.weights_ = np.zeros((features.shape[1], len(self.values_)))
        ridge = np.append(np.full(len(self.mean_), 10.0), 0)
        for column, value in enumerate(self.values_ if len(self.values_) > 1 else ()):
            self.weights_[:, column] = fit_logistic(features, labels == value, np.ones(len(data)), ridge)

    def apply(self, data: Appearances) -> Appearances:
        each = np.exp(-np.logaddexp(0, -self._features(data) @ self.weights_)) + 1e-300
        posterior = each / each.sum(axis=1, keepdims=True)
        return data.with_columns(
            **{self.label: self.values_[each.argmax(axis=1)], f"{self.label}_posterior": posterior}
        )


class Novelty(Transform):
    """Adds `novelty`: the log of a vector's Mahalanobis distance from the data that it was fitted on."""

    shrinkage: Share | None = 0.1
    whitener_: Whiten = learned()

    def learn(self, data: Appearances, dev: Appearances) -> None:
        self.whitener_ = Whiten(shrinkage=self.shrinkage).fit(data)

    def apply(self, data: Appearances) -> Appearances:
        return data.with_columns(novelty=np.log(np.linalg.norm(self.whitener_.apply(data).vectors, axis=1) + 1e-9))
