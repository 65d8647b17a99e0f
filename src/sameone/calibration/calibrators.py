"""Isotonic calibration, fixed weights, and calibrators made of other calibrators."""

import dataclasses
from collections.abc import Iterator
from itertools import product
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from sameone.arrays import Flags, Floats
from sameone.calibration.base import Calibrator
from sameone.calibration.logistic import Logistic
from sameone.calibration.scores import Scores
from sameone.corpus.appearances import check_conditions
from sameone.errors import InputError
from sameone.metrics.detection import Ranking, pool_adjacent_violators
from sameone.parts import learned


class Isotonic(Calibrator):
    """The best rising map, drawn as straight lines between the middles of its steps."""

    scores_: Floats = learned()
    llrs_: Floats = learned()

    def conditions(self) -> set[str] | None:
        return set()

    def learn(self, scores: Scores, targets: Flags) -> None:
        if scores.values.shape[1] != 1:
            raise InputError("isotonic calibration takes one system; fuse them first, in `stages`")
        distinct, bins = np.unique(scores.values[:, 0], return_inverse=True)
        counts = np.stack([np.bincount(bins, targets), np.bincount(bins, ~targets)])
        counts[:, [0, -1]] += 1  # Laplace's rule: one more of each class at both ends keeps every step finite
        starts = pool_adjacent_violators(*counts)
        pooled = np.add.reduceat(counts, starts, axis=1)
        self.scores_ = np.add.reduceat(distinct * counts.sum(axis=0), starts) / pooled.sum(axis=0)
        self.llrs_ = np.log(pooled[0] / pooled[1] * counts[1].sum() / counts[0].sum())

    def map(self, scores: Scores) -> Floats:
        return np.where(np.isnan(scores.values[:, 0]), np.nan, np.interp(scores.values[:, 0], self.scores_, self.llrs_))


class Weights(Calibrator):
    """A fixed weighted sum, equal by default. A missing system's weight is shared among the others."""

    weights: tuple[Annotated[float, Field(gt=0, allow_inf_nan=False)], ...] = ()
    bounded: bool = False

    def learn(self, scores: Scores, targets: Flags) -> None:
        self.map(scores[:1])

    def map(self, scores: Scores) -> Floats:
        systems = scores.values.shape[1]
        weights = np.array(self.weights or [1 / systems] * systems)
        if len(weights) != systems:
            raise InputError(f"{len(weights)} weights were given for {systems} systems")
        present = ~np.isnan(scores.values) @ weights
        return np.nan_to_num(scores.values) @ weights * weights.sum() / np.where(present > 0, present, np.nan)


class LeastEer(Calibrator):
    """A weighted mean whose weights, in steps of 0.05, give the least EER. It is not an LLR until a next stage."""

    bounded: bool = False
    weights_: Weights = learned()

    def learn(self, scores: Scores, targets: Flags) -> None:
        systems = scores.values.shape[1]
        if systems > 3:
            raise InputError("`least-eer` searches the weights of three systems at most; use `logistic`")
        steps = (each for each in product(range(21), repeat=systems) if sum(each) == 20)
        # Of equals, the most even comes first. A weight must be positive, for the trials that lack the other systems.
        tried = [Weights(weights=tuple(max(step / 20, 1e-6) for step in each)) for each in sorted(steps, key=max)]
        self.weights_ = min(tried, key=lambda each: Ranking(each.map(scores), targets).curve().eer())

    def map(self, scores: Scores) -> Floats:
        return self.weights_.map(scores)


class Sum(Calibrator):
    """For LLRs of independent evidence."""

    bounded: bool = False

    def learn(self, scores: Scores, targets: Flags) -> None:
        pass

    def map(self, scores: Scores) -> Floats:
        return np.where(np.isnan(scores.values).all(axis=1), np.nan, np.nansum(scores.values, axis=1))


class Concatenation(Calibrator):
    """For raw cosines. The cosine of two concatenations of unit vectors is the mean of the cosines of their parts.

    That mean is calibrated. So is each system's own score, for the trials that lack the others.
    """

    calibrator: Calibrator = dataclasses.field(default_factory=Logistic)
    fits_: list[Calibrator] = learned()  # of the whole, and then of each system

    def _scores(self, scores: Scores) -> list[Scores]:
        return [scores.with_values(values) for values in (scores.values.mean(axis=1), *scores.values.T)]

    def learn(self, scores: Scores, targets: Flags) -> None:
        self.fits_ = [self.calibrator.copy().fit(each, targets) for each in self._scores(scores)]

    def map(self, scores: Scores) -> Floats:
        whole, *alone = (fit.map(each) for fit, each in zip(self.fits_, self._scores(scores), strict=True))
        return np.where(np.isnan(whole), Weights().map(scores.with_values(np.column_stack(alone))), whole)


class ByCondition(Calibrator):
    """One fit for each condition. One with under `least` trials of either class uses the pooled fit."""

    by: Annotated[tuple[str, ...], Field(min_length=1)] = ("band",)
    sides: Literal["both", "enroll", "test"] = "both"
    calibrator: Calibrator = dataclasses.field(default_factory=Logistic)
    least: Annotated[int, Field(ge=1)] = 30
    fits_: dict[str, Calibrator] = learned()  # "" is the pooled fit

    def conditions(self) -> set[str] | None:
        inner = self.calibrator.conditions()
        return None if inner is None or set(self.by) - {"band", "gender", "language"} else inner | set(self.by)

    def _conditions(self, scores: Scores) -> Iterator[tuple[str, Flags]]:
        enrolled, enrolled_names = scores.enroll.labels(self.by if self.sides != "test" else ())
        tested, tested_names = scores.test.labels(self.by if self.sides != "enroll" else ())
        codes = enrolled * len(tested_names) + tested
        for code in np.flatnonzero(np.bincount(codes)):
            yield f"{enrolled_names[code // len(tested_names)]}|{tested_names[code % len(tested_names)]}", codes == code

    def learn(self, scores: Scores, targets: Flags) -> None:
        self.fits_ = {"": self.calibrator.copy().fit(scores, targets)}
        for name, rows in self._conditions(scores):
            if np.bincount(targets[rows], minlength=2).min() >= self.least:
                self.fits_[name] = self.calibrator.copy().fit(scores[rows], targets[rows])

    def map(self, scores: Scores) -> Floats:
        for name, side in {"enroll": scores.enroll, "test": scores.test}.items():
            if self.sides in ("both", name):
                check_conditions(self.by, side.columns, relied_on=bool(self.fits_.keys() - {"", "|"}))
        llrs = np.empty(len(scores))
        for name, rows in self._conditions(scores):
            llrs[rows] = self.fits_.get(name, self.fits_[""]).map(scores[rows])
        return llrs


class Stages(Calibrator):
    """Calibrators in a row, each fitted on the output of the one before."""

    stages: Annotated[tuple[Calibrator, ...], Field(min_length=1)]

    def conditions(self) -> set[str] | None:
        read: set[str] = set()
        for stage in self.stages:
            if (own := stage.conditions()) is None or (own & read) - {"band"}:  # twice over, it could peak midway
                return None
            read |= own
        return read

    def learn(self, scores: Scores, targets: Flags) -> None:
        for stage in self.stages:
            scores = scores.with_values(stage.fit(scores, targets).map(scores))

    def map(self, scores: Scores) -> Floats:
        for stage in self.stages:
            scores = scores.with_values(stage.map(scores))
        return scores.values[:, 0]
