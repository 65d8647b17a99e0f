"""Scorers that learn nothing."""

import numpy as np

from sameone.arrays import Floats, Indices
from sameone.backend.base import Scorer
from sameone.backend.statistics import group_means
from sameone.backend.transforms import unit_rows
from sameone.corpus.appearances import Appearances


class Cosine(Scorer):
    """A model is the mean direction of its samples."""

    def enroll(self, samples: Appearances, owners: Indices) -> Floats:
        return unit_rows(group_means(unit_rows(samples.vectors), owners)).astype(np.float32)

    def prepare(self, tests: Appearances) -> Floats:
        return unit_rows(tests.vectors)

    def score(self, models: Floats, tests: Floats) -> Floats:
        return models @ tests.T


class Euclidean(Cosine):
    """Minus the distance on the unit sphere, so that higher still means more alike."""

    def score(self, models: Floats, tests: Floats) -> Floats:
        return -np.sqrt(np.maximum(2 - 2 * super().score(models, tests), 0))
