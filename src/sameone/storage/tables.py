"""Small tables for people to open."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from sameone.storage.files import new_file


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.7g}"
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value  # not a formula


def write_rows(
    path: Path,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    dialect: str = "excel-tab",
    private: bool = False,
) -> None:
    with (
        new_file(path, private) as draft,
        draft.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file,
    ):
        csv.writer(file, dialect, lineterminator="\n").writerows([header, *(map(_cell, row) for row in rows)])
