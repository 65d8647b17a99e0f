"""Weakens LLRs for use outside the population that calibrated them."""

from typing import Annotated

import numpy as np
from pydantic import Field

from sameone.arrays import Flags, Floats
from sameone.calibration.base import Calibrator
from sameone.calibration.scores import Scores
from sameone.parts import learned

Trust = Annotated[float, Field(gt=0, le=1)]
_HALVED_AT = 6  # deviations of novelty beyond the usual


class Caution(Calibrator):
    """A last stage, which only ever moves an LLR towards 0.

    Strangers who share an accent, a microphone or a room score higher than those of any reference population, and
    nothing in one trial gives that away. So evidence for `same` is multiplied by `trust`, or by `wideband_trust` when
    a side is wideband, and so carries the most of its surroundings. Where the vectors have a `novelty`, evidence
    either way fades as a side passes what nine in ten of the reference reached.
    """

    trust: Trust = 0.8
    wideband_trust: Trust = 0.66
    usual_: float = learned()
    deviation_: float = learned()

    def conditions(self) -> set[str] | None:
        return {"band", "novelty"}

    def learn(self, scores: Scores, targets: Flags) -> None:
        novelty = scores.test["novelty"] if "novelty" in scores.test.columns else np.zeros(1)
        self.usual_, self.deviation_ = float(np.percentile(novelty, 90)), float(novelty.std())

    def map(self, scores: Scores) -> Floats:
        llrs, wide = scores.values[:, 0], np.zeros(len(scores), bool)
        for side in (scores.enroll, scores.test):
            codes, bands = side.labels(("band",))
            wide |= (np.array(bands) != "narrow")[codes]
        llrs = llrs * np.where(llrs > 0, np.where(wide, self.wideband_trust, self.trust), 1)
        if not self.deviation_:
            return llrs
        excess = np.maximum(scores.enroll["novelty"], scores.test["novelty"]) - self.usual_
        return llrs / (1 + (np.maximum(excess, 0) / self.deviation_ / _HALVED_AT) ** 2)
