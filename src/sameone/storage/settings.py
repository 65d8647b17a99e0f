"""Settings files."""

import json
import os
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sameone.errors import InputError, unknown_name


@contextmanager
def read_toml(path: Path) -> Iterator[dict[str, Any]]:
    """Its tables. A fault in it, or one found while it is open, is reported with the file's name."""
    try:
        content = path.read_bytes()
        yield tomllib.loads(content.decode(json.detect_encoding(content)))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def own_or_shipped(name: str | os.PathLike[str], folder: Path, kind: str) -> Path:
    """The user's file, or the one of that name among those that come with Sameone."""
    shipped = {path.stem: path for path in folder.glob("*.toml")}
    path = Path(name) if Path(name).is_file() else shipped.get(str(name).lower())
    if path is None:
        raise unknown_name(kind, name, shipped)
    return path


def overridden(tables: dict[str, Any], changes: Sequence[str]) -> dict[str, Any]:
    """Applies each `a.b=value`. In a list, a number from 1 picks one table, and any other key goes to all."""
    for change in changes:
        key, equals, text = (part.strip() for part in change.partition("="))
        if not equals or not key:
            raise InputError(f"'{change}' is not of the form key=value")
        try:
            value = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            value = text  # a bare word or path
        _assign(tables, key.split("."), value, key)
    return tables


def _assign(table: Any, steps: list[str], value: Any, key: str) -> None:
    step, *rest = steps
    if isinstance(table, list) and not step.isdecimal():
        for each in table:
            _assign(each, steps, value, key)
        return
    if not isinstance(table, dict) and not (isinstance(table, list) and 0 < int(step) <= len(table)):
        raise InputError(f"{key}: there is no such place to set")
    place: Any = step if isinstance(table, dict) else int(step) - 1
    if rest:
        _assign(table.setdefault(place, {}) if isinstance(table, dict) else table[place], rest, value, key)
    else:
        table[place] = value
