"""Scores every appearance on the test side of each trial, and makes one value of them."""

from dataclasses import dataclass

import numpy as np

from sameone.arrays import Flags, Floats, Indices
from sameone.backend.base import Scorer
from sameone.calibration.base import Calibrator
from sameone.calibration.scores import Scores

_MODELS_AT_ONCE = 128
_PAIRS_AT_ONCE = 1 << 17


def score_pairs(scorer: Scorer, models: Floats, tests: Floats, model_rows: Indices, test_rows: Indices) -> Floats:
    """Scores a few models at a time against the tests that they meet, which suits dense and sparse lists alike."""
    if not len(model_rows):
        return np.zeros(0)
    tiles = model_rows // _MODELS_AT_ONCE
    order = np.argsort(tiles.astype(np.min_scalar_type(len(models) // _MODELS_AT_ONCE)), kind="stable")
    scores, column = np.empty(len(order)), np.empty(len(tests), np.int32)
    for tile, members in enumerate(np.split(order, np.cumsum(np.bincount(tiles))[:-1])):
        first = tile * _MODELS_AT_ONCE
        if len(members) >= 2 * len(tests):  # they meet most of the tests, so picking those out would gain nothing
            block = scorer.score(models[first : first + _MODELS_AT_ONCE], tests)
            scores[members] = block[model_rows[members] - first, test_rows[members]]
            continue
        for start in range(0, len(members), _PAIRS_AT_ONCE):
            pairs = members[start : start + _PAIRS_AT_ONCE]
            wanted, numbers = test_rows[pairs], np.arange(len(pairs))
            column[wanted] = numbers  # of a test's repeats, one is left standing: distinct tests without a sort
            met = wanted[column[wanted] == numbers]
            column[met] = np.arange(len(met))
            block = scorer.score(models[first : first + _MODELS_AT_ONCE], tests[met])
            scores[pairs] = block[model_rows[pairs] - first, column[wanted]]
    return scores


@dataclass(frozen=True)
class Looks:
    scores: Scores  # consecutive rows for each trial
    counts: Indices  # of each trial's rows: at least 1

    @property
    def starts(self) -> Indices:
        return np.cumsum(self.counts) - self.counts

    def of(self, trials: Flags) -> "Looks":
        return Looks(self.scores[np.repeat(trials, self.counts)], self.counts[trials])

    def best(self, values: Floats) -> Indices:
        """The row of each trial's highest value."""
        if len(self.counts) == len(values):
            return np.arange(len(values))
        highest = np.flatnonzero(values == np.repeat(np.maximum.reduceat(values, self.starts), self.counts))
        return highest[np.searchsorted(highest, self.starts)]

    def combined(self, calibrator: Calibrator | None) -> tuple[Floats, Scores]:
        """Each trial's value, and its best look.

        If the person is any one of n voices or faces with equal chance, the trial's likelihood ratio is the mean of
        theirs. That is the price of having looked n times.
        """
        each = calibrator.unbounded(self.scores) if calibrator else self.scores.values[:, 0]
        if len(each) == len(self.counts):
            return calibrator.bound(each) if calibrator else each, self.scores
        best = self.best(each)
        if not calibrator:
            return each[best], self.scores[best]
        relative = np.exp(each - np.repeat(each[best], self.counts))
        mean = each[best] + np.log(np.add.reduceat(relative, self.starts) / self.counts)
        return calibrator.bound(mean), self.scores[best]
