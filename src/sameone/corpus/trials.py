"""Trial lists, keys and score files, as NIST, Kaldi and VoxCeleb write them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl

from sameone.arrays import Array, Flags, Floats, Indices
from sameone.corpus import sre10
from sameone.corpus.evaluation import Track, Trials
from sameone.corpus.tables import numbers, read_table, require
from sameone.errors import InputError
from sameone.storage.files import new_file

ID_COLUMNS = ("modelid", "imageid", "segmentid", "side")
_ALIASES = {
    **dict.fromkeys(("model", "enroll", "enrol", "enrollment", "enrollid", "enrolid"), "modelid"),
    **dict.fromkeys(("segment", "test", "testid"), "segmentid"),
    **dict.fromkeys(("score", "scores"), "llr"),
    **dict.fromkeys(("label", "target", "trial_type"), "targettype"),
    "channel": "side",
}
_KNOWN = ("modelid", "segmentid", "llr", "targettype", "imageid", "side", *_ALIASES)
_TARGET = ("target", "tgt", "1", "true")
_NONTARGET = ("nontarget", "non-target", "non_target", "imp", "impostor", "0", "false")
_SUBMITTED = ["test_condition", "gender", "modelid", "segmentid", "side", "decision", "llr"]
_KEYED = ["modelid", "segmentid", "side", "targettype"]
# The submissions and keys of SRE10 and SRE08, by their number of fields.
_RECORDS = {
    8: ["train_condition", *_SUBMITTED],
    9: ["train_condition", "adaptation", *_SUBMITTED],
    12: [*_KEYED, *(f"condition_{number}" for number in range(1, 9))],
    14: [*_KEYED, "scored", *(f"condition_{number}" for number in range(1, 10))],
}

Style = Literal["nist", "kaldi", "voxceleb", "index"]


@dataclass(frozen=True)
class TrialTable:
    """Rows in the file's order, under NIST's column names in lower case."""

    path: Path
    rows: pl.DataFrame
    style: Style = "nist"

    @property
    def id_columns(self) -> list[str]:
        return [name for name in self.rows.columns if name in ID_COLUMNS]

    @property
    def track(self) -> Track | None:
        """Only NIST's lists for the tracks with pictures show theirs."""
        return (
            None if "imageid" not in self.id_columns else "audio-visual" if "modelid" in self.id_columns else "visual"
        )

    @property
    def has_key(self) -> bool:
        return "targettype" in self.rows.columns

    def targets(self) -> Flags:
        require(self.path, self.rows, "targettype")
        labels = self.rows["targettype"]
        spellings, codes = numbered_column(labels)
        unknown = [label for label in spellings if label.lower() not in _TARGET + _NONTARGET]
        self.refuse(
            self.rows.filter(labels.is_in(unknown)) if unknown else self.rows.clear(),
            "labels that are neither target nor nontarget",
            "targettype",
        )
        return np.array([label.lower() in _TARGET for label in spellings], bool)[codes]

    def scores(self) -> Floats:
        if "llr" not in self.rows.columns:
            raise InputError(f"{self.path}: has no column named LLR or score")
        values = numbers(self.rows["llr"])
        self.refuse(self.rows.filter(~values.is_finite().fill_null(False)), "scores that are not finite numbers", "llr")
        return values.to_numpy()

    def decisions(self) -> Flags | None:
        """The accepts and rejects that SRE08 and SRE10 submissions hold beside their scores."""
        if "decision" not in self.rows.columns:
            return None
        decisions = self.rows["decision"].cast(pl.String).str.to_lowercase().fill_null("")
        unknown = ~decisions.is_in(["t", "f", "true", "false"])
        self.refuse(self.rows.filter(unknown), "decisions that are neither t nor f", "decision")
        return decisions.str.starts_with("t").to_numpy()

    def refuse(self, faulty: pl.DataFrame, fault: str, *shown: str) -> None:
        if len(faulty):
            raise InputError(f"{self.path}: {counted(faulty, fault, *shown)}")

    def write_scores(self, scores: Floats, path: Path, heading: str = "LLR") -> None:
        """The trials with their scores, laid out as the list was."""
        column = pl.Series(heading, scores)
        table = self.rows.select(self.id_columns)
        table = table.insert_column(0 if self.style == "voxceleb" else table.width, column)
        self._write(table, path, nist=self.style in ("nist", "index"))

    def write_records(self, llrs: Floats, path: Path, protocol: str, threshold: float) -> None:
        """An SRE08 or SRE10 submission, for an `.ndx` list."""
        self._write(sre10.records(self.path, self.rows, pl.Series("llr", llrs), protocol, threshold), path, nist=False)

    @staticmethod
    def _write(table: pl.DataFrame, path: Path, nist: bool) -> None:
        with new_file(path) as draft:
            table.write_csv(
                draft,
                separator="\t" if nist else " ",
                include_header=nist,
                float_precision=6,
                compression="gzip" if path.suffix == ".gz" else "uncompressed",
                check_extension=False,
            )


def counted(rows: pl.DataFrame, fault: str, *shown: str) -> str:
    """How many rows have a fault, with the first few by their ids."""
    columns = [name for name in rows.columns if name in ID_COLUMNS or name in shown]
    first = [" ".join(cell or "(empty)" for cell in row) for row in rows.head(3).select(columns).rows()]
    return f"{fault}: {len(rows):,}, such as {'; '.join(first)}"


def _is_value(cell: str) -> bool:
    try:
        float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return cell.lower() in _TARGET + _NONTARGET
    return True


def read_trials(path: Path, holding: Literal["trials", "key", "scores"] = "trials") -> TrialTable:
    """A table with a header, or Kaldi's `model test [value]`, or VoxCeleb's `value model test`."""

    def is_row(cells: list[str]) -> bool:
        valued = len(cells) == 3 and (_is_value(cells[0]) or _is_value(cells[2]))
        record = len(cells) in _RECORDS and _is_value(cells[-1 if len(cells) < 10 else 3])
        return valued or record or sre10.is_index_row(cells) or (len(cells) == 2 and holding == "trials")

    rows = read_table(path, _KNOWN, is_row, compact=True)
    if rows.is_empty():
        raise InputError(f"{path}: holds no trials")
    style: Style = "nist"
    if rows.columns == ["0", "1", "2"] and sre10.is_index_row([cell or "" for cell in rows.row(0)]):
        rows, style = sre10.index_rows(rows), "index"
    elif rows.columns == ["0", "1", "2"][: rows.width]:
        style = "voxceleb" if rows.width == 3 and _value_comes_first(rows, holding) else "kaldi"
        value = "llr" if holding == "scores" else "targettype"
        names = [value, "modelid", "segmentid"] if style == "voxceleb" else ["modelid", "segmentid", value]
        rows.columns = names[: rows.width]
    elif rows.columns[0] == "0" and rows.width in _RECORDS:
        rows.columns = _RECORDS[rows.width]
    for alias, name in _ALIASES.items():
        if alias in rows.columns and name not in rows.columns:
            rows = rows.rename({alias: name})
    require(path, rows, "segmentid", "imageid" if "imageid" in rows.columns else "modelid")
    if "side" in rows.columns:
        rows = rows.with_columns(pl.col("side").cast(pl.String).str.to_lowercase())
    table = TrialTable(path, rows.cast({name: pl.Categorical for name in ID_COLUMNS if name in rows.columns}), style)
    require(path, rows, *table.id_columns)
    return table


def _value_comes_first(rows: pl.DataFrame, holding: str) -> bool:
    """Ids can be numbers too, so each end is judged by how many of its cells look like a score, or a label."""

    def share(column: pl.Series) -> tuple[float, float]:
        cells = (
            column.gather_every(max(1, len(column) // 200)).drop_nulls().cast(pl.String).str.to_lowercase().to_list()
        )
        if holding != "scores":
            return sum(cell in _TARGET + _NONTARGET for cell in cells), 0
        return sum(map(_is_value, cells)) > len(cells) / 2, sum(not cell.isdecimal() for cell in cells)

    return share(rows["0"]) > share(rows["2"])


def align(table: TrialTable, reference: TrialTable, item: str = "score") -> Indices:
    """The row of `table` for each trial of the `reference`. The two must hold the same trials, once each."""
    if table.style != "nist" and "modelid" not in reference.id_columns:
        table = replace(table, rows=table.rows.rename({"modelid": "imageid"}))
    ids = [name for name in reference.id_columns if name in table.id_columns]
    ours, theirs = table.rows.select(ids), reference.rows.select(ids)
    # Sorting hashes of the ids' codes is several times faster than a join. The comparison at the end makes it exact.
    our_codes, their_codes = (rows.select(pl.all().to_physical()) for rows in (ours, theirs))
    hashes = their_codes.hash_rows().to_numpy()
    if _has_repeats(hashes):
        reference.refuse(theirs.filter(theirs.is_duplicated()).unique(maintain_order=True), "repeated trials")
    if our_codes.equals(their_codes):
        return np.arange(len(ours))
    if len(ours) == len(theirs):
        rows = np.empty(len(ours), np.int64)
        rows[hashes.argsort()] = our_codes.hash_rows().to_numpy().argsort()
        if our_codes.rechunk()[rows].equals(their_codes):
            return rows
    faults = {
        f"trials of {reference.path.name} with no {item}": theirs.join(ours, on=ids, how="anti", maintain_order="left"),
        f"trials that are not in {reference.path.name}": ours.join(theirs, on=ids, how="anti", maintain_order="left"),
        "repeated trials": ours.filter(ours.is_duplicated()).unique(maintain_order=True),
    }
    raise InputError(f"{table.path}: {'. '.join(counted(rows, fault) for fault, rows in faults.items() if len(rows))}")


def _has_repeats(hashes: Array) -> bool:
    ordered = np.sort(hashes)
    return bool((ordered[1:] == ordered[:-1]).any())


def numbered_column(column: pl.Series) -> tuple[list[str], Indices]:
    """The distinct cells in order, and each row's place among them."""
    column = column.cast(pl.Categorical).fill_null("")
    names = column.unique().sort()
    codes = names.to_physical().to_numpy()
    place = np.zeros(codes.max(initial=0) + 1, np.int32)
    place[codes] = np.arange(len(codes))
    return names.to_list(), place[column.to_physical().to_numpy()]


def numbered(table: TrialTable, enrollment: Mapping[str, Sequence[str]] | None = None, sided: bool = False) -> Trials:
    """The trials for a system. A model that `enrollment` does not name is one segment, whose id it bears.

    If `sided`, a test's id ends in its side, as in `abcde:b`.
    """
    models, model_index = numbered_column(table.rows["modelid" if "modelid" in table.id_columns else "imageid"])
    tests, test_index = numbered_column(
        table.rows.select(pl.concat_str("segmentid", "side", separator=":")).to_series()
        if sided
        else table.rows["segmentid"]
    )
    members = [(enrollment or {}).get(model, [model]) for model in models]
    if table.track == "audio-visual":
        images, image_index = numbered_column(table.rows["imageid"])
        pairs, model_index = np.unique(model_index.astype(np.int64) * len(images) + image_index, return_inverse=True)
        members = [[*members[pair // len(images)], images[pair % len(images)]] for pair in pairs.tolist()]
    return Trials(members, np.array(tests), model_index, test_index, table.targets() if table.has_key else None)
