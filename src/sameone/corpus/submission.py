"""Checks a system output as strictly as NIST does, and refuses `nan` and `inf` too."""

import codecs
from pathlib import Path

import polars as pl

from sameone.corpus.tables import read_bytes
from sameone.corpus.trials import TrialTable

_MOST_FAULTS = 20


def submission_faults(path: Path, trials: TrialTable) -> list[str]:
    """It must be the trial list, row for row, with tabs between fields and a last column `LLR`."""
    content, faults = read_bytes(path), []
    if content.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return ["the file begins with a byte-order mark; save it as plain UTF-8"]
    lines = pl.Series(content.decode(errors="replace").removesuffix("\n").split("\n")).str.strip_chars()
    header = "\t".join([*trials.id_columns, "LLR"])
    if lines[0] != header:
        faults.append(f"line 1: the header must be {header!r}, not {lines[0][:80]!r}")
    if len(lines) - 1 != len(trials.rows):
        faults.append(f"there are {len(lines) - 1:,} lines after the header, for {len(trials.rows):,} trials")
    count = min(len(lines) - 1, len(trials.rows))
    expected = trials.rows.head(count).select(pl.concat_str(trials.id_columns, separator="\t") + "\t").to_series()
    rows = pl.DataFrame({"line": lines.slice(1, count), "ids": expected}).with_row_index("number", 2)
    score = pl.col("line").str.strip_prefix(pl.col("ids")).cast(pl.Float64, strict=False)
    wrong = rows.filter(~(pl.col("line").str.starts_with(pl.col("ids")) & score.is_finite().fill_null(False)))
    for number, line, ids in wrong.head(_MOST_FAULTS).rows():
        if (fields := line.count("\t") + 1) != len(trials.id_columns) + 1:
            fault = f"needs {len(trials.id_columns) + 1} fields with tabs between them, and has {fields}"
        elif line.startswith(ids):
            fault = f"the score {line.removeprefix(ids)[:40]!r} is not a finite number"
        else:
            fault = f"must be the trial {ids.strip()!r}, in the list's order, not {line[:120]!r}"
        faults.append(f"line {number}: {fault}")
    return faults + ([f"and {len(wrong) - _MOST_FAULTS:,} more lines"] if len(wrong) > _MOST_FAULTS else [])
