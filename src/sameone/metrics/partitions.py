"""Selects a protocol's trials from a key, and splits them into the cells that NIST weighs equally."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sameone.arrays import Flags, Floats, Indices
from sameone.corpus.trials import TrialTable, numbered_column
from sameone.errors import InputError, examples
from sameone.metrics.protocols import Protocol

_YES_NO = {"y": "Y", "yes": "Y", "true": "Y", "n": "N", "no": "N", "false": "N"}
_GENDERS = {"m": "male", "male": "male", "f": "female", "female": "female"}


def _vocabulary(column: str) -> dict[str, str] | None:
    return _GENDERS if column == "gender" else _YES_NO if column.endswith("_match") else None


def _spelling(column: str, value: str) -> str:
    return (_vocabulary(column) or _YES_NO).get(value.lower(), value.lower())


def coded(key: TrialTable, column: str) -> tuple[Indices, list[str]]:
    """A number for each trial's value, and the values in one spelling each."""
    if column not in key.rows.columns:
        hint = "give the model key with --enrollment" if column == "num_enroll_segs" else "choose another --protocol"
        raise InputError(f"{key.path}: has no column named {column}; add it, or {hint}")
    written, codes = numbered_column(key.rows[column])
    values, merged = np.unique([_spelling(column, value) for value in written], return_inverse=True)
    return merged.astype(np.int32)[codes], values.tolist()


def selected(key: TrialTable, select: Mapping[str, str]) -> Flags:
    chosen = np.ones(len(key.rows), bool)
    for column, wanted in select.items():
        codes, values = coded(key, column)
        _check_values(key, column, codes, values, chosen)
        chosen &= np.array([value == _spelling(column, wanted) for value in values])[codes]
    return chosen


def _check_values(key: TrialTable, column: str, codes: Indices, values: list[str], chosen: Flags) -> None:
    known = _vocabulary(column)
    unknown = [index for index, value in enumerate(values) if not value or (known and value not in known.values())]
    if unknown:
        key.refuse(key.rows.filter(chosen & np.isin(codes, unknown)), f"unknown values of {column}", column)


def flag_columns(key: TrialTable) -> list[str]:
    """The columns of Y and N that mark the common conditions of SRE08 and SRE10."""
    others = [name for name in key.rows.columns if name not in (*key.id_columns, "targettype", "scored")]
    return [name for name in others if set(coded(key, name)[1]) <= {"Y", "N"}]


@dataclass(frozen=True)
class Partition:
    chosen: Flags  # over the whole key
    groups: Indices  # for each chosen trial: twice its cell's number, plus 1 for a target
    names: list[str]  # of the cells

    @classmethod
    def of(cls, key: TrialTable, targets: Flags, protocol: Protocol) -> "Partition":
        chosen = selected(key, protocol.select)
        if "scored" in key.rows.columns:
            chosen &= selected(key, {"scored": "Y"})
        cells, names = np.zeros(len(targets), np.int64), [""]
        for column in protocol.partition_by:
            codes, values = coded(key, column)
            _check_values(key, column, codes, values, chosen)
            if column == "phone_num_match" and "Y" in values:
                chosen &= targets | (codes != values.index("Y"))
            if len(names) * len(values) > 100_000:
                raise InputError(f"partitioning by {examples(protocol.partition_by, 9)} makes too many cells")
            cells = cells * len(values) + codes
            names = [f"{name}/{value}".removeprefix("/") for name in names for value in values]
        return cls(chosen, (2 * cells + targets)[chosen], names)

    def counts(self, copies: Floats | None = None) -> Floats:
        """The non-targets and targets in each cell, as [cells, 2]."""
        return np.bincount(self.groups, copies, 2 * len(self.names)).reshape(-1, 2).astype(float)

    def weights(self, copies: Floats | None = None) -> Floats:
        """Makes every cell count alike within each class. `copies` repeats trials, for resampling."""
        weights = (1 / np.maximum(self.counts(copies), 1)).ravel()[self.groups]
        return weights if copies is None else weights * copies
