"""Settings files."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from sameone.errors import InputError, unknown_name


class Table(BaseModel):
    """Settings whose mistakes are reported by key."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        for key in table.keys() - cls.model_fields.keys() if isinstance(table, dict) else ():
            raise unknown_name("key", key, cls.model_fields)
        return table

    @classmethod
    def checked(cls, tables: Any) -> Self:
        try:
            return cls.model_validate(tables)
        except ValidationError as error:
            fault = error.errors()[0]
            where = ".".join(str(step + 1 if isinstance(step, int) else step) for step in fault["loc"])
            cause = (
                fault.get("ctx", {}).get("error")
                or f"{fault['msg'][0].lower()}{fault['msg'][1:]}, not {fault['input']!r}"
            )
            raise InputError(f"{where}: {cause}" if where else str(cause)) from None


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


def parsed(changes: Sequence[str]) -> dict[str, Any]:
    """Each `a.b=value`. A value is TOML, or else a bare word or path."""
    values = {}
    for change in changes:
        key, equals, text = (part.strip() for part in change.partition("="))
        if not equals or not key:
            raise InputError(f"'{change}' is not of the form key=value")
        try:
            values[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[key] = text
    return values


def dotted(table: Mapping[str, Any]) -> dict[str, Any]:
    """Nested tables as keys such as `a.b`. A table that describes a part stays whole."""
    values: dict[str, Any] = {}
    for key, value in table.items():
        nested = isinstance(value, dict) and value and "part" not in value
        values |= {f"{key}.{rest}": item for rest, item in dotted(value).items()} if nested else {key: value}
    return values


def overridden(tables: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in changes.items():
        assign(tables, key.split("."), value, key)
    return tables


def assign(table: Any, steps: list[str], value: Any, key: str) -> None:
    """In a list, a number from 1 picks one table, and any other step goes to all."""
    step, *rest = steps
    if isinstance(table, list) and not step.isdecimal():
        for each in table:
            assign(each, steps, value, key)
        return
    if not isinstance(table, dict) and not (isinstance(table, list) and 0 < int(step) <= len(table)):
        raise InputError(f"{key}: there is no such place to set")
    place: Any = step if isinstance(table, dict) else int(step) - 1
    if rest:
        assign(table.setdefault(place, {}) if isinstance(table, dict) else table[place], rest, value, key)
    else:
        table[place] = value
