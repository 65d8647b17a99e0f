"""Reads tables as people save them, with every cell kept as text."""

import csv
import gzip
import json
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import polars as pl

from sameone.errors import InputError

_SEPARATORS = ("\t", ";", ",", "|", " ")
_LINES_SEARCHED = 40
_LARGEST_BYTES = 16 << 30


def read_bytes(path: Path) -> bytes:
    """A file's content, unzipped if it is gzipped."""
    try:
        with path.open("rb") as file:
            if file.peek(2)[:2] != b"\x1f\x8b":
                return file.read()
            pieces, unzipped = [], gzip.GzipFile(fileobj=file)
            while piece := unzipped.read(1 << 26):
                pieces.append(piece)
                if len(pieces) << 26 > _LARGEST_BYTES:
                    raise InputError(f"{path}: unzips to more than the limit of {_LARGEST_BYTES >> 30} GB")
            return b"".join(pieces)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path}: the gzip file is cut off or damaged") from error
    except OSError as error:
        raise InputError(f"{path}: {str(error.strerror).lower()}") from error


def read_text(path: Path) -> str:
    return _decoded(path, read_bytes(path))


def _decoded(path: Path, content: bytes) -> str:
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}: line {line} is not Unicode text; save the table as text, in UTF-8") from error


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([" ".join(line.split()) if separator == " " else line], delimiter=separator), [])
    return [cell.strip() for cell in cells]


def _name(cell: str) -> str:
    """A column's name with case and spacing set aside: `Segment ID` is `segmentid`."""
    return re.sub(r"[\W_]+", "_", cell.lower()).strip("_").replace("_id", "id").replace("target_type", "targettype")


def _find_header(lines: list[str], known: Collection[str], required: bool) -> tuple[int, str] | None:
    """The line that names the most known columns, and its separator. A line with a number in it is data or a title."""
    best, most = None, 0.0
    for index, line in enumerate(lines):
        for separator in _SEPARATORS:
            names = [_name(cell) for cell in _cells(line, separator) if cell]
            hits = sum(name in known for name in names)
            # A title or a row of data can hold a known word too, so one hit alone is weak, and spaces weaken it more.
            merit = hits - (0.4 if separator == " " else 0.01) * (len(names) - hits)
            plausible = hits > 1 or (
                hits == 1 and separator != " " and (required or len(names) > 1) and "target" not in names
            )
            if plausible and merit > most and not any(name.replace("_", "").isdecimal() for name in names):
                best, most = (index, separator), merit
    return best


def _find_first_row(lines: list[str], is_row: Callable[[list[str]], bool]) -> tuple[int, str] | None:
    """For a table without a header: the separator that makes the most rows, and the first of them."""
    rows = [
        (index, separator)
        for separator in _SEPARATORS
        for index, line in enumerate(lines)
        if is_row([cell for cell in _cells(line, separator) if cell])
    ]
    if not rows:
        return None
    separator = Counter(separator for _, separator in rows).most_common(1)[0][0]
    first = min(index for index, each in rows if each == separator)
    # A faulty row at the top must be reported, not taken for a title.
    while (
        first
        and all(cells := _cells(lines[first - 1], separator))
        and len(cells) == len(_cells(lines[first], separator))
    ):
        first -= 1
    return first, separator


def read_table(
    path: Path, known: Collection[str], is_row: Callable[[list[str]], bool] | None = None, compact: bool = False
) -> pl.DataFrame:
    """A table whose header holds some of the `known` names, which come back in lower case.

    With `is_row`, which says whether some cells look like data, the header may be absent; the columns are then
    named "0", "1" and so on. Titles above the table and blank rows are passed over. An empty cell is null.
    `compact` holds all but columns of decimals as categories, for long tables whose cells repeat.
    """
    content = read_bytes(path)
    if not content.isascii() or b"\0" in content[:4]:
        content = unicodedata.normalize("NFC", _decoded(path, content)).encode()  # macOS spells accents apart
    if b"\n" not in content[:65_536]:
        content = content.replace(b"\r", b"\n")
    head = content[:65_536].split(b"\n")[:_LINES_SEARCHED]
    lines = [re.sub("[\r\0]", "", line.decode(errors="ignore")) for line in head]
    header = _find_header(lines, known, required=is_row is None)
    start = header or (_find_first_row(lines, is_row) if is_row else None)
    if start is None:
        wanted = f"no header naming columns such as {', '.join(list(known)[:3])}"
        raise InputError(f"{path}: {wanted if any(map(str.strip, lines)) else 'the file is empty'}")
    first, separator = start
    cells = _cells(lines[first], separator)
    names = [(_name(cell) if header else "") or str(index) for index, cell in enumerate(cells)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{path}: has two columns named {repeated[0]}")
    skipped = first + bool(header)
    offset = sum(len(line) + 1 for line in head[:skipped])
    sample = _cells(next(filter(str.strip, lines[skipped:]), ""), separator)
    decimals = {name for name, cell in zip(names, sample, strict=False) if re.fullmatch(r"-?\d*[.,]\d\S*", cell)}
    schema = pl.Schema({name: pl.Categorical() if compact and name not in decimals else pl.String for name in names})
    if (tidy := _parse_tidy(content, offset, separator, schema, skipped)) is not None:
        return tidy
    table = _parse(path, content[offset:], separator, names, skipped).cast(schema)
    blank = [name for name in names if name.isdecimal() and table[name].null_count() == len(table) > 0]
    table = table.drop(blank)
    return table if header else table.rename({name: str(index) for index, name in enumerate(table.columns)})


def _parse_tidy(content: bytes, offset: int, separator: str, schema: pl.Schema, skipped: int) -> pl.DataFrame | None:
    """A table with no padding and no empty cell, as programs write them, is read without a copy."""
    if any(content.find(mark, offset) >= 0 for mark in (b"\t" if separator == " " else b" ", b'"', b"\xc2")):
        return None
    with suppress(pl.exceptions.PolarsError):
        table = pl.read_csv(content, has_header=False, separator=separator, schema=schema, skip_lines=skipped)
        return None if any(column.has_nulls() for column in table) else table
    return None


def _parse(path: Path, content: bytes, separator: str, names: list[str], skipped: int) -> pl.DataFrame:
    padded = b" " in content or b"\xc2" in content
    if separator == " ":
        padded = b"\xc2" in content
        if content.startswith(b" ") or any(uneven in content for uneven in (b"\t", b"\n ", b"  ")):
            content = re.sub(rb"(?m)^ | (?=\r?$)", b"", re.sub(rb"[ \t]+", b" ", content))
    schema = dict.fromkeys([*names, " surplus"], pl.String)
    try:
        table = pl.read_csv(
            separator.encode() * len(names) + b"\n" + content,  # an empty row that sets the width
            has_header=False,
            separator=separator,
            schema=schema,
            truncate_ragged_lines=True,
        ).slice(1)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path}: cannot be read as a table: {str(error).splitlines()[0]}") from error
    if padded or b'"' in content:
        table = table.select(pl.all().str.strip_chars().replace("", None))
    if table[" surplus"].null_count() < len(table):
        line = skipped + 1 + table[" surplus"].is_not_null().arg_true()[0]
        raise InputError(f"{path}: line {line} has more than {len(names)} cells")
    table = table.drop(" surplus")
    if all(column.has_nulls() for column in table):
        table = table.filter(pl.any_horizontal(pl.all().is_not_null()))
    return table


def require(path: Path, table: pl.DataFrame, *names: str) -> None:
    """Checks that the columns exist, and have a value in every row."""
    for name in names:
        if name not in table.columns:
            raise InputError(f"{path}: has no column named {name}; it has {', '.join(table.columns)}")
        if table[name].has_nulls():
            row = table.filter(pl.col(name).is_null()).row(0)
            shown = " ".join(cell for cell in row if cell)
            raise InputError(f"{path}: {table[name].null_count():,} rows have no {name}, such as: {shown}")


def numbers(column: pl.Series) -> pl.Series:
    """The column as numbers, with null for anything else. A comma is the decimal mark if no cell has a point."""
    column = column.cast(pl.String)
    values = column.cast(pl.Float64, strict=False)
    if values.null_count() > column.null_count():
        column = column.str.replace("\N{MINUS SIGN}", "-")
        if not column.str.contains(".", literal=True).any():
            column = column.str.replace(",", ".", literal=True)
        values = column.cast(pl.Float64, strict=False)
    return values
