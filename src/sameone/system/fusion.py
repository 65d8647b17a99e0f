"""A system that combines whole systems."""

import dataclasses
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from sameone.calibration.base import Calibrator
from sameone.calibration.calibrators import Sum, Weights
from sameone.calibration.logistic import Logistic
from sameone.calibration.scores import Scores
from sameone.corpus.evaluation import Trials
from sameone.errors import InputError
from sameone.system.base import Development, Evidence, Outcome, System, cross_validated
from sameone.voice.base import Extractor


class Fusion(System):
    """Its calibrator sees one column for each system, and the conditions that the first system found."""

    systems: Annotated[tuple[System, ...], Field(min_length=1)]
    calibrator: Calibrator = dataclasses.field(default_factory=Logistic)

    @property
    def calibrated(self) -> bool:
        return not isinstance(self.calibrator, Sum | Weights) or all(system.calibrated for system in self.systems)

    def extractors(self) -> list[Extractor]:
        return [extractor for system in self.systems for extractor in system.extractors()]

    def fit(self, train: Evidence, in_domain: Evidence, dev: Development | None) -> Outcome | None:
        outcomes = [outcome for system in self.systems if (outcome := system.fit(train, in_domain, dev))]
        if dev is None:
            raise InputError("a fusion needs trials with a key to be fitted on")
        scores, values = _stacked(outcomes), np.full(len(dev.trials), np.nan)
        for scored, calibrator in cross_validated(self.calibrator, scores, dev, self.folds):
            values[scored] = calibrator.apply(scores[scored])
        return replace(outcomes[0], values=values)

    def score(self, evidence: Evidence, trials: Trials) -> Outcome:
        outcomes = [system.score(evidence, trials) for system in self.systems]
        scores = _stacked(outcomes)
        first = next((outcome for outcome in outcomes if not np.isnan(outcome.values).all()), None)
        return replace(first, values=self.calibrator.apply(scores)) if first else outcomes[0]


def _stacked(outcomes: list[Outcome]) -> Scores:
    return Scores(np.column_stack([outcome.values for outcome in outcomes]), outcomes[0].enroll, outcomes[0].test)
