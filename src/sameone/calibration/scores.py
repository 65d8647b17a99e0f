"""Scores with what is known about each side of their trials: a calibrator's input."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sameone.arrays import Array, Floats, Indices
from sameone.corpus.appearances import joined_labels


@dataclass(frozen=True)
class Side:
    """Conditions are held once for each model or test, and looked up by trial only when needed."""

    columns: Mapping[str, Array]
    index: Indices  # each trial's row in the columns

    def __getitem__(self, name: str) -> Array:
        return self.columns[name][self.index]

    def labels(self, names: tuple[str, ...]) -> tuple[Indices, list[str]]:
        """A number for each trial's combination of the named columns, and the combinations."""
        if not names or any(name not in self.columns for name in names):
            return np.zeros(len(self.index), np.int64), [""]
        values, codes = np.unique(joined_labels([self.columns[name] for name in names], 0), return_inverse=True)
        return codes[self.index], values.tolist()

    def take(self, trials: Array | slice) -> "Side":
        return replace(self, index=self.index[trials])

    @staticmethod
    def join(sides: Sequence["Side"]) -> "Side":
        columns = {name: np.concatenate([side.columns[name] for side in sides]) for name in sides[0].columns}
        offsets = np.cumsum([0, *(len(next(iter(side.columns.values()), ())) for side in sides)])
        return Side(columns, np.concatenate([side.index + at for side, at in zip(sides, offsets, strict=False)]))


@dataclass(frozen=True)
class Scores:
    values: Floats  # [trials, systems], with NaN where a system had no evidence
    enroll: Side
    test: Side
    people: Mapping[str, Indices] = field(default_factory=dict)  # for fitting: who is on the "enroll" and "test" side

    @classmethod
    def of(cls, values: Floats) -> "Scores":
        """Scores of one system or of several, with no conditions."""
        nothing = Side({}, np.arange(len(values)))
        return cls(np.asarray(values, float).reshape(len(values), -1), nothing, nothing)

    @staticmethod
    def join(parts: Sequence["Scores"]) -> "Scores":
        sides = Side.join([part.enroll for part in parts]), Side.join([part.test for part in parts])
        return Scores(np.concatenate([part.values for part in parts]), *sides)

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, trials: Array | slice) -> "Scores":
        people = {side: numbers[trials] for side, numbers in self.people.items()}
        return Scores(self.values[trials], self.enroll.take(trials), self.test.take(trials), people)

    def with_values(self, values: Floats) -> "Scores":
        return replace(self, values=values[:, None] if values.ndim == 1 else values)
