"""The lists of SRE08 and SRE10, in which a segment is a file and one of its channels."""

import re
from pathlib import Path

import polars as pl

from sameone.corpus.tables import read_text
from sameone.errors import InputError

_SIDED_FILE = re.compile(r"(?:.*[/\\])?([^/\\:]+?)(?:\.\w+)?:([AaBb])")  # the file's stem, and its side


def is_index_row(cells: list[str]) -> bool:
    return len(cells) == 3 and cells[1].lower() in ("m", "f") and bool(_SIDED_FILE.fullmatch(cells[2]))


def index_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """From an `.ndx` list's three columns, under the names that keys and submissions use."""
    file = pl.col("2").cast(pl.String)
    stem, side = (file.str.extract(f"^{_SIDED_FILE.pattern}$", group) for group in (1, 2))
    gender = pl.col("1").cast(pl.String).str.to_lowercase()
    return rows.select(modelid="0", gender=gender, segmentid=stem, side=side, in_folder=file.str.contains(r"[/\\]"))


def read_training_list(path: Path) -> dict[str, list[str]]:
    """The segments of each model, as `stem:side`, from a `.trn` list."""
    models = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if cells := re.split(r"[\s,;]+", line.strip(" \t,;")) if line.strip(" \t,;") else []:
            files = [_SIDED_FILE.fullmatch(cell) for cell in cells[1:] if cell.lower() not in ("m", "f")]
            if not files or not all(files):
                raise InputError(f"{path}: line {number} is not a model and its files, such as `41234 f abcde.sph:A`")
            models[cells[0]] = [f"{file[1]}:{file[2].lower()}" for file in files if file]
    if not models:
        raise InputError(f"{path}: lists no models")
    return models


def conditions(index: Path) -> tuple[str, str]:
    """The training and the test condition, which only the list's name gives."""
    if not (found := re.match(r"([a-z0-9]+)-([a-z0-9]+)", index.name.lower())):
        raise InputError(f"{index}: its name must give the two conditions, as in core-core.ndx")
    return found[1], found[2]


def records(index: Path, rows: pl.DataFrame, scores: pl.Series, protocol: str, threshold: float) -> pl.DataFrame:
    """A submission. SRE08's also says that no model was adapted."""
    train, test = conditions(index)
    leading = [train, "n", test] if protocol == "sre08" else [train, test]
    fixed = (pl.lit(cell).alias(str(number)) for number, cell in enumerate(leading))
    decision = pl.when(scores >= threshold).then(pl.lit("t")).otherwise(pl.lit("f")).alias("decision")
    return rows.select(*fixed, "gender", "modelid", "segmentid", "side", decision, scores)
