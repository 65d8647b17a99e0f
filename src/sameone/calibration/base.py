"""What every calibrator does: turn scores into LLRs, no stronger than its data can support."""

from typing import Self

import numpy as np

from sameone.arrays import Flags, Floats
from sameone.calibration.scores import Scores
from sameone.errors import InputError
from sameone.parts import Part, learned

_TRIALS_AT_ONCE = 1 << 18
_BEND = 0.5  # how far inside its bound an LLR begins to bend


class Calibrator(Part):
    """With scores from several systems, a calibrator is a fusion."""

    bounded: bool = True
    bounds_: list[float] = learned()

    def fit(self, scores: Scores, targets: Flags) -> Self:
        known = np.flatnonzero(~np.isnan(scores.values).all(axis=1))
        scores, targets = scores[known], targets[known]
        if targets.all() or not targets.any():
            raise InputError("calibration needs both target and non-target trials")
        self.learn(scores, targets)
        self.bounds_ = _supported(scores, targets)
        return self

    def apply(self, scores: Scores) -> Floats:
        """An LLR for each trial, or NaN if no system had evidence."""
        return self.bound(self.unbounded(scores))

    def unbounded(self, scores: Scores) -> Floats:
        chunks = (scores[start : start + _TRIALS_AT_ONCE] for start in range(0, len(scores), _TRIALS_AT_ONCE))
        return np.concatenate([np.zeros(0), *map(self.map, chunks)])

    def bound(self, llrs: Floats) -> Floats:
        """Approaches the bounds without reaching them, so that trials keep their order."""
        if not self.bounded:
            return llrs
        straight = np.clip(llrs, self.bounds_[0] + _BEND, self.bounds_[1] - _BEND)
        return straight + (llrs - straight) / (1 + np.abs(llrs - straight) / _BEND)

    def conditions(self) -> set[str] | None:
        """Those that it reads, if the LLR rises with the score and is greatest at an end of each one's range."""
        return None

    def learn(self, scores: Scores, targets: Flags) -> None:
        raise NotImplementedError

    def map(self, scores: Scores) -> Floats:
        """The LLRs before they are bounded."""
        raise NotImplementedError


def _supported(scores: Scores, targets: Flags) -> list[float]:
    """The least and greatest LLR that the trials can vouch for.

    Among n independent stranger trials, an event rarer than 1 in n + 1 cannot be told from one that never happens,
    so no likelihood ratio above n + 1 is supported; likewise below, with true trials. Stranger trials count as
    independent for each enrolled and tested person, and true trials for each test recording.
    """
    if not scores.people:
        return [-np.log1p(targets.sum()), np.log1p((~targets).sum())]
    one, other = (scores.people[side][~targets].astype(np.int64) for side in ("enroll", "test"))
    recordings = scores.test["recording"] if "recording" in scores.test.columns else scores.test.index
    return [-np.log1p(len(np.unique(recordings[targets]))), np.log1p(len(np.unique(one << 32 | other)))]
