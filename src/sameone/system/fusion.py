"""A system that combines whole systems."""

import dataclasses
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from sameone.calibration.base import Calibrator
from sameone.calibration.calibrators import LeastEer, Stages, Sum, Weights
from sameone.calibration.logistic import Logistic
from sameone.calibration.scores import Scores
from sameone.corpus.evaluation import Trials
from sameone.errors import InputError
from sameone.runtime.work import HERE, Work
from sameone.system.base import Development, Evidence, Outcome, System


class Fusion(System):
    """Its calibrator sees one column for each system, and the conditions that the first system found."""

    systems: Annotated[tuple[System, ...], Field(min_length=1)]
    calibrator: Calibrator = dataclasses.field(default_factory=Logistic)

    def __post_init__(self) -> None:
        super().__post_init__()
        for stage in self.calibrator.stages[:1] if isinstance(self.calibrator, Stages) else [self.calibrator]:
            if isinstance(stage, Weights):
                stage.map(Scores.of(np.zeros((1, len(self.systems)))))  # refuses a wrong count before any work

    @property
    def calibrated(self) -> bool:
        return not isinstance(self.calibrator, LeastEer | Sum | Weights) or all(
            system.calibrated for system in self.systems
        )

    def children(self) -> Sequence[System]:
        return self.systems

    def fit(self, train: Evidence, in_domain: Evidence, dev: Development | None, work: Work = HERE) -> Outcome | None:
        outcomes = [outcome for system in self.systems if (outcome := system.fit(train, in_domain, dev, work))]
        if dev is None:
            raise InputError("a fusion needs trials with a key to be fitted on")
        return replace(outcomes[0], values=self.cross_validate(_stacked(outcomes), dev))

    def score(self, evidence: Evidence, trials: Trials, work: Work = HERE) -> Outcome:
        outcomes = [system.score(evidence, trials, work) for system in self.systems]
        scores = _stacked(outcomes)
        first = next((outcome for outcome in outcomes if not np.isnan(outcome.values).all()), None)
        return replace(first, values=self.calibrator.apply(scores)) if first else outcomes[0]


def _stacked(outcomes: list[Outcome]) -> Scores:
    return Scores(np.column_stack([outcome.values for outcome in outcomes]), outcomes[0].enroll, outcomes[0].test)
