"""Finds the appearances with the highest LLRs, exactly, for little more than one matrix product.

Appearances are kept in blocks, as the scorer wants them. A calibrator is too slow to run on them all, but none can pass
the LLR that its score would get under the most favourable conditions in the archive. So few need it.
"""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from sameone.arrays import Array, Floats, Indices
from sameone.calibration.base import Calibrator
from sameone.calibration.scores import Scores, Side
from sameone.corpus.appearances import Appearances
from sameone.gallery.database import BLOCK, writing
from sameone.gallery.rows import restored
from sameone.media.contents import Modality
from sameone.system.pipeline import Pipeline

_STEPS = 64  # of the scores at which the ceiling is worked out
_ROUNDING = 1e-3  # of an LLR, between the blocks' arithmetic and the system's own
_MOST_CORNERS = 256
_FIRST, _SAMPLED = 15, 64  # scores taken first for each hit, as judged from one in so many
_IDS, _MATRIX = " ids", " matrix"

Block = dict[str, Array]  # ids, the matrix, and each condition that the calibrator reads


def _prepared(database: sqlite3.Connection, system: Pipeline, modality: Modality, number: int) -> Block:
    rows = database.execute(
        "SELECT id, conditions, vector FROM appearances WHERE id >= ? AND id < ? AND modality = ?",
        (number * BLOCK, (number + 1) * BLOCK, modality),
    ).fetchall()
    if not rows:
        return {}
    ones = np.ones(len(rows))
    tests = system.transformed(restored(rows, "").with_columns(looks=ones, count=ones))
    read = system.calibrator.conditions() if system.calibrator else None
    columns = {name: values for name, values in tests.columns.items() if read is None or name in read}
    return {_IDS: tests.ids.astype(np.int64), _MATRIX: system.scorer.searchable(tests), **columns}


def _packed(block: Block) -> tuple[str, bytes]:
    """The matrix comes first, where it is aligned."""
    arrays = sorted(block.items(), key=lambda item: item[0] != _MATRIX)
    layout = [(name, values.dtype.str, values.shape) for name, values in arrays]
    return json.dumps(layout), b"".join(values.tobytes() for _, values in arrays)


def _unpacked(layout: str, data: bytes) -> Block:
    block, offset = {}, 0
    for name, kind, shape in json.loads(layout):
        block[name] = np.ndarray(shape, kind, data, offset)
        offset += block[name].nbytes
    return block


def _numbers(database: sqlite3.Connection) -> range:
    (last,) = database.execute("SELECT max(id) FROM appearances").fetchone()
    return range(0 if last is None else last // BLOCK + 1)


def pack(database: sqlite3.Connection, system: Pipeline, modality: Modality) -> None:
    """Stores the blocks that a change has made stale. Search works without them, but slowly."""
    present = {number for (number,) in database.execute("SELECT number FROM blocks WHERE modality = ?", (modality,))}
    for number in sorted(set(_numbers(database)) - present):
        with writing(database, "archive"):
            block = _packed(_prepared(database, system, modality, number))
            database.execute("INSERT OR REPLACE INTO blocks VALUES (?, ?, ?, ?)", (number, modality, *block))


def _blocks(database: sqlite3.Connection, system: Pipeline, modality: Modality) -> Iterator[Block]:
    stored = database.execute("SELECT number, rowid, layout FROM blocks WHERE modality = ?", (modality,))
    places = {number: rest for number, *rest in stored}
    for number in _numbers(database):
        if number in places:
            with database.blobopen("blocks", "data", places[number][0], readonly=True) as data:
                block = _unpacked(places[number][1], data.read())
        else:
            block = _prepared(database, system, modality, number)
        if block:
            yield block


def _corners(columns: Mapping[str, Array]) -> dict[str, Array] | None:
    """Every combination of each measure's least and greatest, and each label's values."""
    choices = {
        name: _distinct(values) if values.dtype.kind == "U" else np.unique([values.min(), values.max()])
        for name, values in columns.items()
    }
    unknown = any(each.dtype.kind == "f" and np.isnan(each).any() for each in choices.values())
    if unknown or np.prod([len(each) for each in choices.values()]) > _MOST_CORNERS:
        return None
    return dict(zip(choices, map(np.array, zip(*product(*choices.values()), strict=True)), strict=True))


def _distinct(labels: Array) -> Array:
    """Quicker than sorting, since there are only a few."""
    found, left = [], np.ones(len(labels), bool)
    while left.any():
        found.append(labels[left.argmax()])
        left &= labels != found[-1]
    return np.array(found)


@dataclass(frozen=True)
class Shelf:
    """One modality's appearances, in memory."""

    system: Pipeline
    matrix: Floats
    ids: Indices
    columns: dict[str, Array]
    corners: dict[str, Array] | None  # None if the calibrator gives no ceiling

    @classmethod
    def read(cls, database: sqlite3.Connection, system: Pipeline, modality: Modality) -> "Shelf":
        """Into one matrix, whose large pages cost far less to fill than each block's own small ones."""
        matrix, rest, count = np.zeros((0, 0), np.float32), list[Block](), 0
        for block in _blocks(database, system, modality):
            rows = block.pop(_MATRIX)
            if not rest:  # the rows that stay unused take no memory
                matrix = np.empty((BLOCK * len(_numbers(database)), rows.shape[1]), rows.dtype)
            matrix[count : (count := count + len(rows))] = rows
            rest.append({name: values.copy() for name, values in block.items()})
        if not rest:
            return cls(system, matrix, np.zeros(0, int), {}, None)
        columns = {name: np.concatenate([each[name] for each in rest]) for name in rest[0]}
        ids, bounded = columns.pop(_IDS), system.calibrator and system.calibrator.conditions() is not None
        return cls(system, matrix[:count], ids, columns, _corners(columns) if bounded else None)

    def __len__(self) -> int:
        return len(self.ids)

    def best(self, samples: Appearances, count: int, least: float) -> list[int]:
        """The ids among which are the `count` best appearances with an LLR of `least` or more."""
        calibrator, (model, enrolled) = self.system.calibrator, self.system.enrolled(samples)
        if not len(self) or not calibrator:
            return []
        scores = self.system.scorer.search(model, self.matrix)
        floors = _Floors(calibrator, enrolled, self.corners, scores)

        def llrs_of(rows: Indices) -> Floats:
            taken = {name: values[rows] for name, values in self.columns.items()}
            return _llrs(calibrator, enrolled, scores[rows], Side(taken, np.arange(len(rows))))

        def raised(llrs: Floats) -> float:
            return max(least, float(np.partition(llrs, -count)[-count])) if len(llrs) > count else least

        # The best scores go first, since their LLRs raise the floor for the rest.
        sample = scores[::_SAMPLED]
        cut = np.quantile(sample, max(0, 1 - _FIRST * count / len(scores)), method="lower")
        rows = np.flatnonzero(scores >= max(cut, floors.under(least)))
        llrs = llrs_of(rows)
        if (floor := floors.under(raised(llrs))) < cut:
            rest = np.flatnonzero(scores >= floor)
            rest = rest[scores[rest] < cut]
            rows, llrs = np.append(rows, rest), np.append(llrs, llrs_of(rest))
        return self.ids[rows[llrs >= raised(llrs) - _ROUNDING]].tolist()


def _llrs(calibrator: Calibrator, enrolled: Mapping[str, Array], scores: Floats, tests: Side) -> Floats:
    return calibrator.apply(Scores(scores[:, None].astype(float), Side(enrolled, np.zeros(len(scores), int)), tests))


class _Floors:
    def __init__(
        self, calibrator: Calibrator, enrolled: Mapping[str, Array], corners: Mapping[str, Array] | None, scores: Floats
    ) -> None:
        self._steps, self._ceilings = np.zeros(0), np.zeros(0)
        if corners is not None and len(scores) > BLOCK:
            count = len(next(iter(corners.values()), [0]))
            self._steps = np.linspace(scores[:: len(scores) // 1000].mean(), scores.max(), _STEPS)
            tests = Side(corners, np.tile(np.arange(count), _STEPS))
            ceilings = _llrs(calibrator, enrolled, np.repeat(self._steps, count), tests).reshape(_STEPS, count)
            self._ceilings = np.maximum.accumulate(ceilings.max(axis=1))

    def under(self, llr: float) -> np.float32:
        """A score below which no appearance reaches this LLR."""
        step = np.searchsorted(self._ceilings, llr - _ROUNDING) - 1
        return np.float32(self._steps[step] if step >= 0 else -np.inf)
