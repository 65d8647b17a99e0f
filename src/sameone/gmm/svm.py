"""A linear support vector machine for each model, against a fixed background of other speakers."""

import zlib
from typing import Any

import numpy as np
from numba import njit
from pydantic import PositiveFloat

from sameone.arrays import Floats, Indices
from sameone.backend.base import Count, Scorer
from sameone.backend.statistics import group_rows
from sameone.corpus.appearances import Appearances
from sameone.parts import learned

_TOLERANCE, _MOST_STEPS = 1e-4, 200_000


@njit(cache=True)
def _solve(gram: Any, lowest: Any, highest: Any, signs: Any) -> tuple[Any, float]:
    """Signed dual weights and the bias, by sequential minimal optimisation on the pair that violates most."""
    weights, slack, top, bottom = np.zeros(len(signs)), signs.copy(), 0.0, 0.0
    for _ in range(_MOST_STEPS):
        up, down, top, bottom = 0, 0, -np.inf, np.inf
        for row in range(len(signs)):
            if weights[row] < highest[row] and slack[row] > top:
                up, top = row, slack[row]
            if weights[row] > lowest[row] and slack[row] < bottom:
                down, bottom = row, slack[row]
        if top - bottom < _TOLERANCE:
            break
        curvature = max(gram[up, up] + gram[down, down] - 2 * gram[up, down], 1e-12)
        step = min((top - bottom) / curvature, highest[up] - weights[up], weights[down] - lowest[down])
        weights[up] += step
        weights[down] -= step
        for row in range(len(signs)):
            slack[row] -= step * (gram[up, row] - gram[down, row])
    return weights, (top + bottom) / 2 if np.isfinite(top + bottom) else 0.0


def _people(data: Appearances) -> Indices:
    """A number for each row's speaker, and 0 where there is no label. A system keeps no names."""
    return np.array([zlib.crc32(name.encode()) for name in data.text("subject").tolist()], np.int64)


class Svm(Scorer):
    background: Count = 400  # recordings, spread over the speakers
    cost: PositiveFloat = 100
    negatives_: Floats = learned()
    people_: Indices = learned()

    def learn(self, data: Appearances, dev: Appearances) -> None:
        rng, turns = np.random.default_rng(0), np.empty(len(data))
        for rows in group_rows(np.unique(_people(data), return_inverse=True)[1]):
            turns[rows] = rng.permutation(len(rows)) + rng.random()
        chosen = data[np.sort(np.argsort(turns)[: self.background])]
        self.negatives_, self.people_ = chosen.vectors, _people(chosen)

    def enroll(self, samples: Appearances, owners: Indices) -> Floats:
        """A model is w and b. A cohort's model may be of someone in the background, who then takes no part."""
        count, people = len(self.negatives_), _people(samples)
        among, crossed = (self.negatives_ @ each.T for each in (self.negatives_, samples.vectors))
        models = np.empty((owners.max() + 1, samples.vectors.shape[1] + 1), np.float32)
        background = np.empty((len(models), count), np.float32)
        for model, rows in enumerate(group_rows(owners)):
            own = samples.vectors[rows]
            gram = np.block([[among, crossed[:, rows]], [crossed[:, rows].T, own @ own.T]]).astype(np.float64)
            signs = np.repeat([-1.0, 1.0], [count, len(rows)])
            bounds = (
                self.cost * signs * np.append((self.people_ != people[rows[0]]) | (self.people_ == 0), signs[count:])
            )
            weights, bias = _solve(gram, np.minimum(bounds, 0), np.maximum(bounds, 0), signs)
            background[model], models[model, :-1], models[model, -1] = weights[:count], weights[count:] @ own, bias
        models[:, :-1] += background @ self.negatives_
        return models

    def score(self, models: Floats, tests: Floats) -> Floats:
        return models[:, :-1] @ tests.T + models[:, -1:]
