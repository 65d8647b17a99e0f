"""A normalizing flow in front of PLDA, after Neural Discriminant Analysis (Li, Wang and Zheng, 2020).

An invertible map z = f(x) is trained so that z follows the PLDA model. Its Jacobian is the same under both
hypotheses, so the LLR is PLDA's LLR on z. Training needs PyTorch; scoring does not.
"""

from itertools import product
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from sameone.arrays import Floats, Indices
from sameone.backend.base import Count, Scorer
from sameone.backend.plda import Plda
from sameone.corpus.appearances import Appearances
from sameone.errors import InputError
from sameone.metrics.detection import Ranking
from sameone.parts import learned

Coupling = list[Any]  # weights and biases: hidden and output layer of the scale network, then of the shift network
Choices = Annotated[tuple[Count, ...], Field(min_length=1)]
_DEV_ROWS = 2000


def through_couplings(x: Any, couplings: list[Coupling], library: Any = np) -> tuple[Any, Any]:
    """z and ln |det dz/dx|, in NumPy or PyTorch. Each coupling rescales and shifts one half of x by the other."""
    fixed, moved, log_determinant = x[:, 0::2], x[:, 1::2], 0
    for scale_in, scale_bias, scale_out, scale_offset, shift_in, shift_bias, shift_out, shift_offset in couplings:
        log_scale = library.tanh(library.tanh(fixed @ scale_in + scale_bias) @ scale_out + scale_offset)
        shift = (fixed @ shift_in + shift_bias).clip(min=0) @ shift_out + shift_offset
        fixed, moved = moved * library.exp(log_scale) + shift, fixed
        log_determinant = log_determinant + log_scale.sum(1)
    return library.hstack([fixed, moved]), log_determinant


class Flow(Scorer):
    """Every combination of `blocks`, `rates` and `batches` is trained; the least minCllr on dev wins."""

    blocks: Choices = (2, 3, 4)  # a block is two couplings, so that it moves both halves
    rates: Annotated[tuple[Annotated[float, Field(gt=0)], ...], Field(min_length=1)] = (5e-4,)
    batches: Choices = (200,)  # speakers in a batch
    hidden: Count = 512
    epochs: Count = 200  # at most: training stops when held-out speakers no longer gain
    start_: Plda = learned()
    couplings_: list[Coupling] = learned()
    plda_: Plda = learned()

    @property
    def reads_dev(self) -> bool:
        return super().reads_dev or len(self.blocks) * len(self.rates) * len(self.batches) > 1

    def learn(self, data: Appearances, dev: Appearances) -> None:
        try:
            from sameone.backend.flow_training import train_couplings
        except ImportError as error:
            raise InputError("training a flow needs PyTorch; install Sameone with its `train` extra") from error
        self.start_ = Plda().fit(data)
        projected = self.start_.project(data.vectors)
        candidates: list[tuple[float, int, list[Coupling], Plda]] = []
        for blocks, rate, batch in product(self.blocks, self.rates, self.batches):
            self.couplings_ = train_couplings(
                projected, data.speakers(), self.start_.psi_, blocks, self.hidden, rate, batch, self.epochs
            )
            # The start is regularised already, and shrinking twice would lose to plain PLDA.
            self.plda_ = Plda(shrinkage=0).fit(self._mapped(data)) if self.couplings_ else self._unmoved()
            candidates.append((self._min_cllr(dev), len(candidates), self.couplings_, self.plda_))
        _, _, self.couplings_, self.plda_ = min(candidates)

    def _unmoved(self) -> Plda:
        """The starting model, in the order in which `through_couplings` returns the dimensions."""
        plda, size = Plda(), len(self.start_.psi_)
        plda.mean_, plda.transform_ = np.zeros(size), np.eye(size)
        plda.psi_ = through_couplings(self.start_.psi_[None], [])[0][0]
        return plda

    def _min_cllr(self, dev: Appearances) -> float:
        dev = dev[np.argsort(dev.speakers(), kind="stable")[:_DEV_ROWS]]
        speakers, pairs = dev.speakers(), np.triu_indices(len(dev), 1)
        targets = speakers[pairs[0]] == speakers[pairs[1]]
        if targets.all() or not targets.any():
            return 1.0
        scores = self.score(self.enroll(dev, np.arange(len(dev))), self.prepare(dev))
        return Ranking(scores[pairs], targets).curve().hull().bin_cllr()

    def _mapped(self, data: Appearances) -> Appearances:
        return data.with_vectors(through_couplings(self.start_.project(data.vectors), self.couplings_)[0])

    def enroll(self, samples: Appearances, owners: Indices) -> Floats:
        return self.plda_.enroll(self._mapped(samples), owners)

    def prepare(self, tests: Appearances) -> Floats:
        return self.plda_.prepare(self._mapped(tests))

    def score(self, models: Floats, tests: Floats) -> Floats:
        return self.plda_.score(models, tests)
