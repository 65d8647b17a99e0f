"""Scores one system against a key, under a protocol."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from sameone.arrays import Flags, Floats, Indices
from sameone.corpus.trials import TrialTable
from sameone.errors import InputError
from sameone.metrics.detection import Curve, OperatingPoint, Ranking, cllr, log_losses
from sameone.metrics.partitions import Partition, coded, flag_columns
from sameone.metrics.protocols import Protocol

FIGURES = ("eer", "min_c", "act_c", "cllr", "min_cllr")
RESAMPLINGS = 300


def check_key(key: TrialTable, protocol: Protocol, targets: Flags | None = None) -> list[tuple[Protocol, Partition]]:
    """The sets of trials that the protocol scores apart. A key that cannot be scored is an error."""
    targets, subsets = key.targets() if targets is None else targets, list(protocol.subsets or (protocol,))
    if column := protocol.average_over:
        values = coded(key, column)[1]
        subsets = [replace(protocol, name=value, select={**protocol.select, column: value}) for value in values]
    found = [(subset, Partition.of(key, targets, subset)) for subset in subsets]
    found = [(subset, cells) for subset, cells in found if cells.chosen.any()] or found
    for subset, cells in found:
        if not cells.counts().sum(axis=0).all():
            raise InputError(f"{key.path}: the trials that {subset.name} scores need both targets and non-targets")
    return found


class Scoring:
    """`decisions`, if given, are the accepts that a system submitted; they replace the threshold in act_C."""

    def __init__(self, scores: Floats, key: TrialTable, protocol: Protocol, decisions: Flags | None = None) -> None:
        self.scores, self.key, self.protocol, self.targets = scores, key, protocol, key.targets()
        self._decisions = decisions
        self.subsets = check_key(key, protocol, self.targets)
        thresholds = {point.threshold for subset, _ in self.subsets for point in subset.points + subset.also}
        self.ranking = Ranking(scores, self.targets, tuple(thresholds))
        self._losses = log_losses(scores, self.targets)

    def curve(self, cells: Partition, copies: Floats | None = None) -> Curve:
        return self.ranking.curve(cells.weights(None if copies is None else copies[cells.chosen]), cells.chosen)

    def _actual_cost(self, point: OperatingPoint, curve: Curve, cells: Partition, copies: Floats | None) -> float:
        if self._decisions is None:
            return curve.actual_cost(point)
        weights = cells.weights(None if copies is None else copies[cells.chosen])
        targets, accepted = self.targets[cells.chosen], self._decisions[cells.chosen]
        p_fa, p_miss = np.bincount(targets, weights * (accepted != targets)) / np.bincount(targets, weights)
        return float(point.cost(p_miss, p_fa))

    def _costs(self, protocol: Protocol, cells: Partition, copies: Floats | None = None) -> dict[str, Any]:
        curve = self.curve(cells, copies)
        points = [
            {"min_c": curve.min_cost(point), "act_c": self._actual_cost(point, curve, cells, copies)} | asdict(point)
            for point in protocol.points + protocol.also
        ]
        points, also = points[: len(protocol.points)], points[len(protocol.points) :]
        return {"eer": curve.eer(), **_means(points, "min_c", "act_c"), "points": points, "also": also}

    def _figures(self, costs: list[dict[str, Any]], copies: Floats | None = None) -> dict[str, float]:
        hull = self.ranking.curve(copies).hull()
        return _means(costs, "eer", "min_c", "act_c") | {
            "cllr": cllr(self._losses, self.targets, copies),
            "min_cllr": hull.bin_cllr(),
            "rocch_eer": hull.eer(),
        }

    def summary(self) -> dict[str, Any]:
        """Every figure, with the settings behind it, ready for JSON."""
        subsets = [self._describe(subset, cells) for subset, cells in self.subsets]
        summary: dict[str, Any] = self._figures(subsets) | {"protocol": self.protocol.name}
        if len(subsets) == 1:
            summary = summary | subsets[0] | {"protocol": self.protocol.name}
        else:
            summary |= {name: sum(subset[name] for subset in subsets) for name in ("n_target", "n_nontarget")}
            summary["subsets"] = subsets
        if self.protocol.common_conditions:
            marked = (replace(self.protocol, name=name, select={name: "Y"}) for name in flag_columns(self.key))
            found = ((subset, Partition.of(self.key, self.targets, subset)) for subset in marked)
            summary["conditions"] = [self._describe(*each) for each in found if each[1].counts().sum(axis=0).all()]
        return summary

    def _describe(self, protocol: Protocol, cells: Partition) -> dict[str, Any]:
        nontargets, targets = cells.counts().sum(axis=0)
        return self._costs(protocol, cells) | {
            "protocol": protocol.name,
            "n_target": int(targets),
            "n_nontarget": int(nontargets),
            "select": dict(protocol.select),
            "partition_by": list(protocol.partition_by),
            "partitions": list(self._cells(protocol, cells)) if protocol.partition_by else [],
        }

    def _cells(self, protocol: Protocol, cells: Partition) -> Iterator[dict[str, Any]]:
        for number, (nontargets, targets) in enumerate(cells.counts()):
            if nontargets + targets:
                row = {"values": cells.names[number], "n_target": int(targets), "n_nontarget": int(nontargets)}
                figures = dict.fromkeys(("eer", "min_c", "act_c"))
                if nontargets and targets:
                    inside, chosen = cells.groups >> 1 == number, cells.chosen.copy()
                    chosen[cells.chosen] = inside
                    costs = self._costs(protocol, Partition(chosen, cells.groups[inside] & 1, [""]))
                    figures = {name: costs[name] for name in figures}
                yield row | figures

    def resampled(self, enrolled: Indices, tested: Indices) -> dict[str, Floats]:
        """Each figure over resamplings of the people, given as a number for each side of each trial.

        A stranger trial counts once for each pair of copies of its two people. The draws depend only on the key,
        so two systems' results are paired.
        """
        people, rng = int(max(enrolled.max(), tested.max())) + 1, np.random.default_rng(0)
        # Someone seen on the test side only cannot be recognised from one segment to the next, so is not redrawn.
        drawn = np.unique(enrolled)
        results = []
        for _ in range(RESAMPLINGS):
            counts = np.ones(people)
            counts[drawn] = rng.multinomial(len(drawn), np.full(len(drawn), 1 / len(drawn)))
            copies = counts[enrolled] * np.where(enrolled == tested, 1, counts[tested])
            if all(cells.counts(copies[cells.chosen]).sum(axis=0).all() for _, cells in self.subsets):
                results.append(self._figures([self._costs(*subset, copies) for subset in self.subsets], copies))
        return {name: np.array([result[name] for result in results]) for name in FIGURES}


def _means(rows: list[dict[str, Any]], *names: str) -> dict[str, float]:
    return {name: float(np.mean([row[name] for row in rows])) for name in names}


def intervals(resampled: dict[str, Floats]) -> dict[str, list[float]]:
    """The central 95 % of each figure."""
    return {name: np.percentile(values, [2.5, 97.5]).tolist() for name, values in resampled.items() if len(values)}
