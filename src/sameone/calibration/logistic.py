"""Prior-weighted logistic regression, with side information and any number of systems, as in FoCal."""

from typing import Annotated

import numpy as np
from pydantic import Field

from sameone.arrays import Flags, Floats, Indices
from sameone.calibration.base import Calibrator
from sameone.calibration.scores import Scores
from sameone.corpus.appearances import MEASURED, check_conditions
from sameone.errors import InputError
from sameone.metrics.regression import fit_logistic
from sameone.parts import learned

_MOST_TRIALS = 300_000  # of each class; more would change nothing but the time
_LOGARITHMIC = ("seconds", "count", "looks", "size", "views")


def _side_information(scores: Scores, name: str) -> Floats:
    """[trials, terms] for one condition. `NAME_match` asks whether the two sides agree on a label."""
    label = name.removesuffix("_match")
    check_conditions([label], scores.test.columns)
    if label != name:
        if (odds := f"{label}_posterior") in scores.test.columns:
            return np.sum(scores.enroll[odds] * scores.test[odds], axis=1, keepdims=True)
        return (scores.enroll[label] == scores.test[label])[:, None].astype(float)
    if scores.test.columns[name].dtype.kind == "U":
        raise InputError(f"the condition '{name}' is a label: use '{name}_match', or a `by-condition` calibrator")
    both = np.column_stack([scores.enroll[name], scores.test[name]]).astype(float)
    return np.log(both) if name in _LOGARITHMIC else both


class Logistic(Calibrator):
    """LLR = sum over systems of (a + a' x scales) score, + b + b' x shifts.

    Side information is held within the range that it had in fitting. A trial that lacks some systems uses a fit
    made without them.
    """

    prior: Annotated[float, Field(gt=0, lt=1)] = 0.1
    shifts: tuple[str, ...] = ()  # conditions that move the LLR
    scales: tuple[str, ...] = ()  # conditions that also change the score's weight
    penalty: Annotated[float, Field(ge=0)] = 1.0  # on side information, in target trials
    ranges_: Floats = learned()  # least, mean, greatest and deviation of each score and each term
    lacking_: list[str] = learned()
    weights_: dict[str, Floats] = learned()  # by the systems present, such as "101"

    def conditions(self) -> set[str] | None:
        read = {*self.shifts, *self.scales}
        return None if any(name.endswith("_match") for name in read) else read

    def _terms(self, scores: Scores) -> tuple[Floats, int]:
        """The scores, the scales and the shifts, and where the scales end."""
        scales = [_side_information(scores, name) for name in self.scales if name not in self.lacking_]
        shifts = [_side_information(scores, name) for name in self.shifts if name not in (*self.scales, *self.lacking_)]
        leading = np.hstack([scores.values, *scales])
        return np.hstack([leading, *shifts]), leading.shape[1]

    def _standardised(self, scores: Scores) -> tuple[Floats, Floats, Floats]:
        """The scores, the terms of their weights, and the terms of the offset."""
        (terms, scales_end), systems = self._terms(scores), scores.values.shape[1]
        least, mean, greatest, deviation = self.ranges_
        side = np.nan_to_num((np.clip(terms, least, greatest) - mean) / deviation)[:, systems:]
        side = np.column_stack([np.ones(len(side)), side])
        return ((terms - mean) / deviation)[:, :systems], side[:, : 1 + scales_end - systems], side

    def learn(self, scores: Scores, targets: Flags) -> None:
        self.lacking_ = [name + end for name in MEASURED if name not in scores.test.columns for end in ("", "_match")]
        rng = np.random.default_rng(0)
        kept = np.concatenate([rng.permutation(np.flatnonzero(targets == side))[:_MOST_TRIALS] for side in (0, 1)])
        scores, targets = scores[kept], targets[kept]
        columns = (column[np.isfinite(column)] for column in self._terms(scores)[0].T)
        self.ranges_ = np.array([(c.min(), c.mean(), c.max(), c.std()) if len(c) else (0,) * 4 for c in columns]).T
        self.ranges_ = np.vstack([self.ranges_[:3], np.where(self.ranges_[3] < 1e-9, 1.0, self.ranges_[3])])
        values, scales, shifts = self._standardised(scores)
        present = ~np.isnan(values)
        self.weights_ = {}
        for pattern in _patterns(np.vstack([present, np.eye(present.shape[1], dtype=bool)]))[0]:
            rows = present[:, pattern].all(axis=1)
            if targets[rows].any() and not targets[rows].all():
                design = values[rows][:, pattern], scales[rows], shifts[rows]
                self.weights_[_key(pattern)] = self._solve(*design, targets[rows])

    def _solve(self, values: Floats, scales: Floats, shifts: Floats, targets: Flags) -> Floats:
        weighted = (values[:, :, None] * scales[:, None]).reshape(len(values), -1)
        weights = np.where(targets, self.prior / targets.sum(), (1 - self.prior) / (~targets).sum())
        # A slight penalty on the scores' own weights keeps the fit finite when the classes do not overlap.
        slope = np.tile([0.01, *[self.penalty] * (scales.shape[1] - 1)], values.shape[1])
        ridge = np.array([*slope, 0, *[self.penalty] * (shifts.shape[1] - 1)]) * weights[targets][0]
        return fit_logistic(
            np.hstack([weighted, shifts]), targets, weights, ridge, np.log(self.prior / (1 - self.prior))
        )

    def map(self, scores: Scores) -> Floats:
        values, scales, shifts = self._standardised(scores)

        def by_fit(pattern: Flags, rows: Flags) -> Floats:
            slopes, offsets = np.split(self.weights_[_key(pattern)], [-shifts.shape[1]])
            weights = scales[rows] @ slopes.reshape(-1, scales.shape[1]).T
            if (
                scales.shape[1] > 1 and pattern.sum() == 1
            ):  # at the edge of the conditions, more alike must still mean more
                weights = np.maximum(weights, 0.05 * slopes[0])
            return np.sum(weights * values[rows][:, pattern], axis=1) + shifts[rows] @ offsets

        llrs = np.full(len(values), np.nan)
        patterns, codes = _patterns(~np.isnan(values))
        for code, pattern in enumerate(patterns):
            alone = [each for each in np.diag(pattern) if _key(each) in self.weights_]
            fits = [pattern] if _key(pattern) in self.weights_ else alone
            if fits:
                llrs[codes == code] = np.mean([by_fit(fit, codes == code) for fit in fits], axis=0)
        return llrs


def _key(pattern: Flags) -> str:
    return "".join("01"[flag] for flag in pattern.tolist())


def _patterns(present: Flags) -> tuple[Flags, Indices]:
    """The distinct rows, and each row's number among them."""
    if present.all():
        return present[:1], np.zeros(len(present), int)
    _, first, codes = np.unique(present @ 2.0 ** np.arange(present.shape[1]), return_index=True, return_inverse=True)
    return present[first], codes
