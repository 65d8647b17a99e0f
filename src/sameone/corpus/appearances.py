"""What an extractor found: one row for each voice or face in each segment."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sameone.arrays import Array, Floats, Indices
from sameone.errors import InputError, examples

if TYPE_CHECKING:
    from sameone.corpus.segments import Segment

MEASURED = ("seconds", "bandwidth", "band", "snr", "size", "quality", "norm")
LABELLED = ("gender", "language", "source_type", "split", "session", "phone")
_OTHERS = "count looks novelty channel yaw pitch views prominence start end time speaker face unheard unseen"
CONDITIONS = (*MEASURED, *LABELLED, *_OTHERS.split())


@dataclass(frozen=True)
class Appearances:
    """The rows of a segment lie together, and the first is the busiest channel, or the most salient face."""

    ids: Array  # the segment that each row was found in
    vectors: Floats
    columns: Mapping[str, Array] = field(default_factory=dict)  # conditions and labels; "" or NaN where unknown
    model: str = ""  # what made the vectors; empty for another program's
    empty: Mapping[str, str] = field(default_factory=dict)  # segments that gave no row, and why
    unreadable: Mapping[str, str] = field(default_factory=dict)
    partial: Mapping[str, str] = field(default_factory=dict)  # videos that could be read only in part

    @classmethod
    def of_rows(
        cls,
        rows: Sequence[Mapping[str, Any]],
        model: str,
        empty: Mapping[str, str],
        unreadable: Mapping[str, str],
        segments: Iterable["Segment"],
    ) -> "Appearances":
        """Each row has an `id`, a `vector`, and the same conditions."""
        columns = {name: np.array([row[name] for row in rows]) for name in (rows[0] if rows else ())}
        ids, vectors = columns.pop("id", np.zeros(0, str)), columns.pop("vector", np.zeros((0, 0)))
        partial = {each.id: fault for each in segments for fault in each.sound.faults if each.id not in unreadable}
        return cls(ids, vectors.astype(np.float32), columns, model, empty, unreadable, partial)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Any) -> "Appearances":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, ids=self.ids[rows], vectors=self.vectors[rows], columns=columns)

    def only(self, ids: Sequence[str]) -> "Appearances":
        """All that is known of these segments."""
        wanted = set(ids)
        empty, unreadable, partial = (
            {name: why for name, why in causes.items() if name in wanted}
            for causes in (self.empty, self.unreadable, self.partial)
        )
        return replace(self[np.isin(self.ids, ids)], empty=empty, unreadable=unreadable, partial=partial)

    def with_vectors(self, vectors: Floats) -> "Appearances":
        return replace(self, vectors=vectors)

    def with_columns(self, **columns: Array) -> "Appearances":
        return replace(self, columns={**self.columns, **columns})

    def text(self, *names: str) -> Array:
        """The named columns joined into one label for each row. A column that is absent counts as empty."""
        return joined_labels([self.columns.get(name, np.full(len(self), "")) for name in names], len(self))

    def speakers(self) -> Indices:
        """A number from 0 for each row's speaker."""
        subjects = self.text("subject")
        if (subjects == "").any():
            unlabelled = examples(self.ids[subjects == ""])
            raise InputError(
                f"fitting needs to know who speaks in each segment, and there is no label for {unlabelled}"
            )
        return np.unique(subjects, return_inverse=True)[1]

    def starts(self) -> Indices:
        """The first row of each segment."""
        return np.flatnonzero(np.append(True, self.ids[1:] != self.ids[:-1])[: len(self)])

    def main(self) -> "Appearances":
        """Only the first row of each segment."""
        starts = self.starts()
        return self if len(starts) == len(self) else self[starts]

    def searched(self) -> "Appearances":
        """The rows to look for a person in: where a channel was split into voices, those stand in for it."""
        passed = (self.columns.get("mixed", np.zeros(len(self))) == 1) | (self.columns.get("part", 0) > 0)
        return self[~passed] if passed.any() else self

    def enrolling(self, rows: Indices) -> tuple[Indices, Indices]:
        """In place of each of these rows, the parts that follow it, if it has any; and how many rows each became."""
        wholes = np.flatnonzero(np.append(self.columns.get("part", np.zeros(len(self))) <= 0, True))
        parts = wholes[np.searchsorted(wholes, rows, "right")] - rows - 1
        counts = np.maximum(parts, 1)
        return np.repeat(rows + (parts > 0) - np.cumsum(counts) + counts, counts) + np.arange(counts.sum()), counts

    def of_group(self, conditions: Mapping[str, str]) -> "Appearances":
        """The rows that meet the conditions, less any that would leave under a tenth of the people, or only one."""
        found = self
        for name, value in conditions.items():
            people, wanted = (
                np.where(found.text("subject") == "", found.ids, found.text("subject")),
                found.text(name) == value,
            )
            if not wanted.all() and len(np.unique(people[wanted])) >= max(2, len(np.unique(people)) / 10):
                found = found[wanted]
        return found

    def rows_of(self, ids: Sequence[str] | Array) -> tuple[Indices, Indices]:
        """The first row and the number of rows for each id. An id that is absent has none."""
        starts = self.starts()
        place = {name: index for index, name in enumerate(self.ids[starts].tolist())}
        found = np.array([place.get(name, -1) for name in np.asarray(ids).tolist()], np.int64)
        return np.append(starts, 0)[found], np.append(np.diff(starts, append=len(self)), 0)[found]

    @staticmethod
    def join(groups: Sequence["Appearances"]) -> "Appearances":
        filled = [group for group in groups if len(group)] or groups[:1]
        for group in filled:
            check_same_model(filled[0].model, group.model)
            if group.vectors.shape[1] != filled[0].vectors.shape[1]:
                sizes = f"{filled[0].vectors.shape[1]} and {group.vectors.shape[1]}"
                raise InputError(f"embeddings of {sizes} dimensions cannot be mixed")
        blanks: dict[str, Any] = {
            name: "" if values.dtype.kind == "U" else np.nan
            for group in filled
            for name, values in group.columns.items()
        }
        return Appearances(
            np.concatenate([group.ids for group in filled]),
            np.concatenate([group.vectors for group in filled]),
            {
                name: np.concatenate([group.columns.get(name, np.full(len(group), blank)) for group in filled])
                for name, blank in blanks.items()
            },
            max(group.model for group in filled),
            {name: why for group in groups for name, why in group.empty.items()},
            {name: why for group in groups for name, why in group.unreadable.items()},
            {name: why for group in groups for name, why in group.partial.items()},
        )

    @staticmethod
    def in_order(groups: list["Appearances"], ids: Sequence[str]) -> "Appearances":
        """As `join`, in the order of these segments. It empties the list as it goes, to hold each vector once."""
        if not any(map(len, groups)):
            return Appearances.join(groups or [Appearances(np.zeros(0, str), np.zeros((0, 0), np.float32))])
        every = Appearances.join([group.with_vectors(np.empty((len(group), 0))) for group in groups])
        place = {name: index for index, name in enumerate(ids)}
        order = np.argsort([place[name] for name in every.ids.tolist()], kind="stable")
        rows, vectors = (
            np.argsort(order),
            np.empty((len(order), max(each.vectors.shape[1] for each in groups)), np.float32),
        )
        while groups:
            if len(group := groups.pop()):
                vectors[rows[-len(group) :]] = group.vectors
                rows = rows[: -len(group)]
        empty = dict(sorted(every.empty.items(), key=lambda item: place[item[0]]))
        return replace(every[order], vectors=vectors, empty=empty)


def joined_labels(columns: Sequence[Array], count: int) -> Array:
    """The columns as text, joined row by row with a slash."""
    joined = columns[0].astype(str, copy=False) if columns else np.full(count, "")
    for column in columns[1:]:
        joined = np.char.add(np.char.add(joined, "/"), column.astype(str))
    return joined


def check_conditions(names: Iterable[str], columns: Mapping[str, Array], relied_on: bool = True) -> None:
    """Another program's embeddings lack what our extractors measure. A part does without, unless it relied on it."""
    for name in names:
        if name not in columns and (relied_on or name not in MEASURED):
            remedy = (
                "use media, or an .npz from `sameone embed`" if name in MEASURED else "label the data, or `estimate` it"
            )
            raise InputError(f"the system needs the condition '{name}', which the data lacks; {remedy}")


def check_same_model(one: str, other: str) -> None:
    """Models are written as `name@fingerprint`. The name is only what the user installed it as."""
    if one and other and one.rpartition("@")[2] != other.rpartition("@")[2]:
        raise InputError(f"vectors from the models {one} and {other} cannot be mixed; use one model for both")
