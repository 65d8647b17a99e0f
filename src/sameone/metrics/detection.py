"""Error rates, detection costs and calibration measures of weighted trials."""

from dataclasses import dataclass

import numpy as np

from sameone.arrays import Flags, Floats, Indices


@dataclass(frozen=True)
class OperatingPoint:
    p_target: float
    c_miss: float = 1.0
    c_fa: float = 1.0

    @property
    def threshold(self) -> float:
        """The LLR at which accepting and rejecting cost the same."""
        return float(np.log(self.c_fa * (1 - self.p_target) / (self.c_miss * self.p_target)))

    def cost(self, p_miss: Floats, p_fa: Floats) -> Floats:
        """Normalised so that the better of accepting all and rejecting all costs 1."""
        miss, false_alarm = self.c_miss * self.p_target, self.c_fa * (1 - self.p_target)
        return (miss * p_miss + false_alarm * p_fa) / min(miss, false_alarm)


class Ranking:
    """Trials sorted once, so that curves under many weightings are cheap.

    Every measure here depends on a non-target only through the two target scores that it lies between. So the
    trials fall into bins: each distinct target score, and the gaps around them. No threshold splits equal scores.
    """

    def __init__(self, scores: Floats, targets: Flags, thresholds: tuple[float, ...] = ()) -> None:
        self.edges = np.unique(np.append(scores[targets], thresholds))
        below = np.searchsorted(self.edges, scores)
        on_edge = self.edges[np.minimum(below, len(self.edges) - 1)] == scores
        self._size = 2 * len(self.edges) + 1
        self.bins = (2 * below + on_edge + self._size * targets).astype(np.int32)

    def curve(self, weights: Floats | None = None, chosen: Flags | None = None) -> "Curve":
        bins = self.bins if chosen is None else self.bins[chosen]
        nontargets, targets = np.bincount(bins, weights, 2 * self._size).reshape(2, -1)
        return Curve(self.edges, targets / targets.sum(), nontargets / nontargets.sum())


@dataclass(frozen=True)
class Curve:
    """The share of each class in each bin of a `Ranking`."""

    edges: Floats
    targets: Floats
    nontargets: Floats

    def rates(self) -> tuple[Floats, Floats]:
        """P_miss and P_fa, from accepting all to rejecting all."""
        return np.append(0, np.cumsum(self.targets)), np.append(np.cumsum(self.nontargets[::-1])[::-1], 0)

    def at(self, threshold: float) -> tuple[Floats, Floats]:
        """The rates when scores of `threshold` or more are accepted. It must be one of the ranking's thresholds."""
        first_accepted = 2 * np.searchsorted(self.edges, threshold) + 1
        return self.targets[:first_accepted].sum(), self.nontargets[first_accepted:].sum()

    def eer(self) -> float:
        return _crossing(*self.rates())

    def min_cost(self, point: OperatingPoint) -> float:
        return float(point.cost(*self.rates()).min())

    def actual_cost(self, point: OperatingPoint) -> float:
        return float(point.cost(*self.at(point.threshold)))

    def hull(self) -> "Curve":
        """The bins, pooled until the share of targets never falls: the convex hull of the ROC."""
        filled = self.targets + self.nontargets > 0
        targets, nontargets = self.targets[filled], self.nontargets[filled]
        starts = pool_adjacent_violators(targets, nontargets)
        return Curve(self.edges[:0], np.add.reduceat(targets, starts), np.add.reduceat(nontargets, starts))

    def bin_cllr(self) -> float:
        """The Cllr if each bin had its own ideal LLR. On the hull, this is minCllr."""
        mixed = (self.targets > 0) & (self.nontargets > 0)
        targets, nontargets = self.targets[mixed], self.nontargets[mixed]
        return float(targets @ np.log2(1 + nontargets / targets) + nontargets @ np.log2(1 + targets / nontargets)) / 2


def _crossing(p_miss: Floats, p_fa: Floats) -> float:
    """Where the line from the last point with P_miss < P_fa to the next one meets P_miss = P_fa."""
    gap = p_miss - p_fa
    after = int(np.argmax(gap >= 0))
    share = -gap[after - 1] / (gap[after] - gap[after - 1])
    return float(p_miss[after - 1] + share * (p_miss[after] - p_miss[after - 1]))


def pool_adjacent_violators(targets: Floats, nontargets: Floats) -> Indices:
    """The first bin of each block. Each pass merges every falling run at once, so few passes are needed."""
    starts = np.arange(len(targets))
    while True:
        rises = np.flatnonzero(np.append(True, targets[1:] * nontargets[:-1] > targets[:-1] * nontargets[1:]))
        if len(rises) == len(starts):
            return starts
        starts, targets, nontargets = starts[rises], np.add.reduceat(targets, rises), np.add.reduceat(nontargets, rises)


def log_losses(llrs: Floats, targets: Flags) -> Floats:
    """Each trial's cost in bits. Cllr is the mean of the two classes' means."""
    wrong = np.where(targets, -llrs, llrs)
    return (np.maximum(wrong, 0) + np.log1p(np.exp(-np.abs(wrong)))) / np.log(2)


def cllr(losses: Floats, targets: Flags, weights: Floats | None = None) -> float:
    totals = np.bincount(targets, losses if weights is None else losses * weights)
    return float(np.mean(totals / np.bincount(targets, weights)))
