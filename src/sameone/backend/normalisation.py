"""Score normalisation against a cohort of other speakers."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np

from sameone.arrays import Floats, Indices
from sameone.backend.base import Count, Scorer
from sameone.backend.scorers import Cosine
from sameone.backend.statistics import group_means
from sameone.corpus.appearances import Appearances, check_conditions
from sameone.parts import learned

_ROWS_AT_ONCE = 1024


class Normaliser(Scorer):
    """Wraps another scorer.

    Z-norm standardises a score by the model's scores on cohort tests, and T-norm by cohort models' scores on the
    test. ZT does one after the other, S takes the mean of the two, and adaptive S uses only each side's `top`
    cohort scores. With `by`, the cohort that stands in for one side is drawn from that side's own group.

    A row of ours is the inner scorer's row, then a mean and a deviation for each group, then its own group's number.
    """

    scorer: Scorer = dataclasses.field(default_factory=Cosine)
    method: Literal["z", "t", "zt", "s", "adaptive-s"] = "adaptive-s"
    top: Count = 250
    by: tuple[str, ...] = ()
    cohort: Literal["speakers", "segments"] = "speakers"  # one mean vector for each speaker, or every segment
    size: Count = 10_000
    least: Count = 20  # a smaller group uses the whole cohort
    models_: Floats = learned()
    tests_: Floats = learned()
    z_moments_: Floats = learned()  # of the cohort's own models, for ZT-norm
    groups_: dict[str, Indices] = learned()  # the cohort's rows in each group; "" holds them all

    @property
    def reads_dev(self) -> bool:
        return super().reads_dev or self.scorer.reads_dev

    def limits(self, survey: Appearances) -> dict[str, int]:
        return self.scorer.limits(survey)

    def settings_in_force(self) -> dict[str, Any]:
        return self.scorer.settings_in_force()

    def fit(self, train: Appearances, dev: Appearances | None = None) -> Self:
        self.scorer.fit(train, dev)
        return super().fit(train, dev)

    def learn(self, data: Appearances, dev: Appearances) -> None:
        data = data.with_columns(subject=np.where(data.text("subject") == "", data.ids, data.text("subject")))
        if self.cohort == "speakers":
            _, first, owners = np.unique(data.text("subject", *self.by), return_index=True, return_inverse=True)
            data = data[first].with_vectors(group_means(data.vectors, owners).astype(np.float32))
        data = data[np.sort(np.random.default_rng(0).permutation(len(data))[: self.size])]
        self.models_, self.tests_ = self.scorer.enroll(data, np.arange(len(data))), self.scorer.prepare(data)
        labels, speakers = data.text(*self.by), data.speakers()
        groups = {name: np.flatnonzero(labels == name) for name in np.unique(labels).tolist() if name}
        self.groups_ = {"": np.arange(len(data))} | {k: rows for k, rows in groups.items() if len(rows) >= self.least}

        def on_strangers(rows: slice) -> Floats:
            return np.ma.array(
                self.scorer.score(self.models_[rows], self.tests_), mask=speakers[rows, None] == speakers
            )

        self.z_moments_ = self._moments(len(data) if self.method == "zt" else 0, on_strangers)

    def _moments(self, count: int, cohort_scores: Callable[[slice], Floats]) -> Floats:
        """[rows, groups, 2]: the mean and the deviation of each row's scores on each group."""
        moments = np.empty((count, len(self.groups_), 2), np.float32)
        for start in range(0, count, _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            block = cohort_scores(rows)
            for index, members in enumerate(self.groups_.values()):
                scores = block[:, members] if index else block
                if self.method == "adaptive-s" and self.top < len(members):
                    scores = np.partition(scores, -self.top, axis=1)[:, -self.top :]
                moments[rows, index, 0], moments[rows, index, 1] = scores.mean(axis=1), scores.std(axis=1)
        moments[..., 1][moments[..., 1] < 1e-6] = 1  # a cohort of equal scores gives no scale
        return moments

    def _group_numbers(self, data: Appearances) -> Indices:
        check_conditions(self.by, data.columns, relied_on=len(self.groups_) > 1)
        number = {name: index for index, name in enumerate(self.groups_)}
        return np.array([number.get(label, 0) for label in data.text(*self.by).tolist()], np.int16)

    def enroll(self, samples: Appearances, owners: Indices) -> Floats:
        models = self.scorer.enroll(samples, owners)
        moments = self._moments(len(models), lambda rows: self.scorer.score(models[rows], self.tests_))
        groups = self._group_numbers(samples)[np.unique(owners, return_index=True)[1]]
        return np.column_stack([models, moments.reshape(len(models), -1), groups])

    def prepare(self, tests: Appearances) -> Floats:
        prepared, groups = self.scorer.prepare(tests), self._group_numbers(tests)

        def by_cohort(rows: slice) -> Floats:
            scores = self.scorer.score(self.models_, prepared[rows])
            if self.method == "zt":
                scores = _standardised(scores, self.z_moments_, groups[rows])
            return np.ascontiguousarray(scores.T)

        return np.column_stack([prepared, self._moments(len(tests), by_cohort).reshape(len(tests), -1), groups])

    def _unpacked(self, rows: Floats) -> tuple[Floats, Floats, Indices]:
        inner = rows.shape[1] - 2 * len(self.groups_) - 1
        return rows[:, :inner], rows[:, inner:-1].reshape(len(rows), -1, 2), rows[:, -1].astype(int)

    def score(self, models: Floats, tests: Floats) -> Floats:
        (models, z_moments, model_groups), (tests, t_moments, test_groups) = map(self._unpacked, (models, tests))
        scores = self.scorer.score(models, tests)
        z = _standardised(scores, z_moments, test_groups)
        if self.method == "z":
            return z
        t = _standardised((z if self.method == "zt" else scores).T, t_moments, model_groups).T
        return t if self.method in ("t", "zt") else (z + t) / 2


def _standardised(scores: Floats, moments: Floats, column_groups: Indices) -> Floats:
    """Each row by its own moments, for the group of each column."""
    chosen = moments if moments.shape[1] == 1 else moments[:, column_groups]
    return (scores - chosen[..., 0]) / chosen[..., 1]
