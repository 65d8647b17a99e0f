"""A copy of a system for each gender, or each pair of channel types, of which each trial takes one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from sameone.arrays import Array, Flags
from sameone.calibration.scores import Scores, Side
from sameone.corpus.appearances import Appearances, check_conditions
from sameone.corpus.evaluation import Trials
from sameone.parts import learned
from sameone.runtime.work import HERE, Work
from sameone.system.base import Development, Evidence, Outcome, System

_VALUES = {"gender": ("female", "male"), "band": ("narrow", "wide", "both")}


class Selection(System):
    """A trial's gender is its enrollment's. Its band is `both` if its sides differ, and that copy trains on both."""

    by: Annotated[tuple[Literal["gender", "band"], ...], Field(min_length=1, max_length=2)] = ("gender",)
    system: System
    systems_: list[System] = learned()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.systems_ = [self.system.copy() for _ in self._groups()]
        for system, group in zip(self.systems_, self._groups(), strict=True):
            for extractor in (each for each in system.extractors() if "only" in each.settings()):
                vars(extractor)["only"] = extractor.settings()["only"] | group

    def _groups(self) -> list[dict[str, str]]:
        every = (zip(self.by, values, strict=True) for values in product(*(_VALUES[name] for name in self.by)))
        return [{name: value for name, value in pairs if value != "both"} for pairs in every]

    @property
    def calibrated(self) -> bool:
        return self.calibrator is not None or self.system.calibrated

    def children(self) -> Sequence[System]:
        return self.systems_

    def _chosen(self, evidence: Evidence, trials: Trials) -> Iterator[Flags]:
        """For each copy, its trials."""
        found = evidence[self.extractors()[0].fingerprint()]
        check_conditions(self.by if len(found) else (), found.columns)
        present = set(found.ids.tolist())
        models = [next((name for name in model if name in present), "") for model in trials.models]
        number = np.zeros(len(trials), np.int8)
        for name in self.by:
            enrolled, tested = (_second_value(found, name, ids) for ids in (models, trials.tests))
            enrolled, tested = enrolled[trials.model_index], tested[trials.test_index]
            number = number * len(_VALUES[name]) + (
                np.where(enrolled == tested, enrolled, 2) if name == "band" else enrolled
            )
        return (number == each for each in range(len(self.systems_)))

    def fit(self, train: Evidence, in_domain: Evidence, dev: Development | None, work: Work = HERE) -> Outcome | None:
        chosen = list(self._chosen(dev.evidence, dev.trials)) if dev else [np.zeros(0, bool)] * len(self.systems_)
        outcomes = []
        for system, group, rows in zip(self.systems_, self._groups(), chosen, strict=True):
            keys = [extractor.fingerprint() for extractor in system.extractors()]
            own = {key: train[key].of_group(group) for key in keys}
            outcomes.append(
                system.fit(
                    own, own if in_domain is train else in_domain, dev[rows] if dev and rows.any() else None, work
                )
            )
        if dev is None:
            return None
        merged = _merged(outcomes, chosen)
        return replace(merged, values=self.cross_validate(_scores(merged), dev)) if self.calibrator else merged

    def score(self, evidence: Evidence, trials: Trials, work: Work = HERE) -> Outcome:
        chosen = list(self._chosen(evidence, trials))
        pairs = zip(self.systems_, chosen, strict=True)
        merged = _merged(
            [each.score(evidence, trials[rows].compacted(), work) if rows.any() else None for each, rows in pairs],
            chosen,
        )
        if self.calibrator is None or np.isnan(merged.values).all():
            return merged
        return replace(merged, values=self.calibrator.apply(_scores(merged)))


def _second_value(found: Appearances, name: str, ids: Sequence[str] | Array) -> Flags:
    """Whether each segment is male, or wide."""
    return np.append(found.text(name) == _VALUES[name][1], False)[found.rows_of(ids)[0]]


def _scores(outcome: Outcome) -> Scores:
    return Scores(outcome.values[:, None], outcome.enroll, outcome.test)


def _merged(outcomes: Sequence[Outcome | None], chosen: Sequence[Flags]) -> Outcome:
    parts = [
        (each, np.flatnonzero(rows))
        for each, rows in zip(outcomes, chosen, strict=True)
        if each and each.enroll.columns
    ]
    count = len(chosen[0])
    if not parts:
        return Outcome.blank(count, {}, {})
    enroll, test = Side.join([each.enroll for each, _ in parts]), Side.join([each.test for each, _ in parts])
    merged, places = Outcome.blank(count, enroll.columns, test.columns), np.concatenate([rows for _, rows in parts])
    merged.values[places], merged.raw[places] = (
        np.concatenate([getattr(each, name) for each, _ in parts]) for name in ("values", "raw")
    )
    merged.enroll.index[places], merged.test.index[places] = enroll.index, test.index
    return merged
