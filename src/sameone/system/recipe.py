"""Recipes: TOML files that arrange parts into a system for each track."""

import copy
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from sameone.corpus.evaluation import TRACKS, Track
from sameone.errors import InputError, unknown_name
from sameone.storage.settings import Table, assign, dotted, own_or_shipped, parsed, read_toml
from sameone.system.base import System

FOLDER = Path(__file__).with_name("recipes")
_HOLD_PARTS = ("extractor", "transforms", "scorer", "calibrator", "stages", "video")
_SECTIONS = (*TRACKS, "about", "alternate", "small")


class About(Table):
    summary: str = ""
    paper: str = ""
    condition: Literal["fixed", "open", ""] = ""
    data: tuple[str, ...] = ()  # the corpora that the fixed condition allows


@dataclass(frozen=True)
class Recipe:
    """Its systems are not yet fitted."""

    about: About
    tracks: dict[Track, System]
    alternates: dict[Track, System]  # for a second submission
    small: dict[str, Any]  # the settings that `small` changed
    settings: dict[str, Any]  # and those that the user did


def shipped() -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDER.glob("*.toml"))}


def _tables_in(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _tables_in(item)


def _change(tree: Any, changes: Any) -> None:
    """A key's first step is a setting, wherever that is stated, or the name of a part."""
    if not isinstance(changes, dict):
        raise InputError("`small`, and each of the `variants`, must be a table")
    for key, value in dotted(changes).items():
        tables, (first, *rest) = list(_tables_in(tree)), key.split(".")
        stating = [(table, [first, *rest]) for table in tables if first in table]
        named = [(table, rest) for table in tables if rest and table.get("part") == first]
        if not stating + named:
            known = {name for table in tables for name in (*table, str(table.get("part", "part")))}
            raise InputError(f"{key}: {unknown_name('setting or part', first, known)}")
        for table, steps in stating or named:
            assign(table, steps, _spelled_out(copy.deepcopy(value), steps[-1]), key)


def _spelled_out(value: Any, key: str = "") -> Any:
    """With a table in place of each part's bare name, so that its settings can be set."""
    if isinstance(value, dict):
        return {name: _spelled_out(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_spelled_out(item, key) for item in value]
    return {"part": value} if isinstance(value, str) and key in _HOLD_PARTS else value


class _Reader:
    """Puts in the tables that names stand for."""

    def __init__(self, small: bool) -> None:
        self._small = small
        self.sizes: dict[str, Any] = {}

    def tracks(self, tables: dict[str, Any], folder: Path, outer: Mapping[str, Any]) -> dict[str, Any]:
        """A track that another names is one object in both, so a change to it reaches both."""
        done: dict[str, Any] = {}
        for track in (track for track in TRACKS if track in tables):
            done[track] = self._system(_spelled_out(tables[track]), track, {**outer, **done})
        for table in _tables_in(done):
            if isinstance(config := table.get("config"), str) and (folder / config).is_file():
                table["config"] = str(folder / config)
        return done

    def _system(self, table: Any, track: Track, earlier: Mapping[str, Any]) -> Any:
        if isinstance(table, str):
            return earlier[table] if track == "audio-visual" and table in earlier else self._borrowed(table, track)
        if not isinstance(table, dict):
            return table
        if isinstance(table.get("systems"), list):
            return table | {"systems": [self._system(each, track, earlier) for each in table["systems"]]}
        if "system" in table:
            return table | {"system": self._system(table["system"], track, earlier)}
        if table.get("part", "pipeline") != "pipeline" or "systems" in table:
            return table
        return {"extractor": {"part": "face" if track == "visual" else "voice"}} | table

    def _borrowed(self, name: str, track: Track) -> Any:
        if name not in shipped():
            if name == "pipeline" or ":" in name:
                return name
            raise unknown_name("recipe or track", name, [*shipped(), "audio", "visual"])
        with read_toml(shipped()[name]) as tables:
            if track not in tables:
                raise InputError(f"has no [{track}] table")
            tree = self.tracks({key: tables[key] for key in TRACKS if key in tables}, FOLDER, {})
            if self._small:
                _change(tree, tables.get("small", {}))
                self.sizes |= dotted(tables.get("small", {}))
            return tree[track]


def _described(table: Any) -> Any:
    """As `System.build` takes it."""
    if not isinstance(table, dict):
        return table
    table = dict(table)
    if isinstance(table.get("variants"), list) and "system" in table:
        one, variants = table.pop("system"), table.pop("variants")
        table["systems"] = [copy.deepcopy(one) for _ in variants]
        for system, variant in zip(table["systems"], variants, strict=True):
            _change(system, variant)
    if isinstance(table.get("systems"), list):
        dropped = {"calibrator": None} if table.pop("raw", False) else {}
        systems = [_described(each | dropped if isinstance(each, dict) else each) for each in table["systems"]]
        return {"part": "fusion", **table, "systems": systems}
    if "system" in table:
        return {"part": "selection", **table, "system": _described(table["system"])}
    return {"part": "fusion" if "systems" in table else "pipeline", **table}


def _built(tree: Mapping[str, Any], prefix: str = "") -> dict[Track, System]:
    systems = {}
    for track in (track for track in TRACKS if track in tree):
        try:
            systems[track] = System.build(_described(tree[track]))
        except InputError as error:
            raise InputError(f"{prefix}{track}: {error}") from error
    return systems


def _check_keys(tables: Any, known: Sequence[str]) -> None:
    for key in tables.keys() - set(known) if isinstance(tables, dict) else ["alternate"]:
        raise unknown_name("track", key, known)


def load_recipe(recipe: str | os.PathLike[str], small: bool = False, settings: Sequence[str] = ()) -> Recipe:
    """From a file, or by the name of one that ships with Sameone. `settings` are `key=value`."""
    path, reader, changes = own_or_shipped(recipe, FOLDER, "recipe"), _Reader(small), parsed(settings)
    with read_toml(path) as tables:
        _check_keys(tables, _SECTIONS)
        _check_keys(tables.get("alternate", {}), TRACKS)
        if not (tree := reader.tracks(tables, path.parent, {})):
            raise InputError("it needs an [audio], [visual] or [audio-visual] table")
        tree |= {"alternate": reader.tracks(tables.get("alternate", {}), path.parent, tree)}
        sizes = tables.get("small", {}) if small else {}
        _change(tree, sizes)
        _change(tree, changes)
        _check_keys(tree["alternate"], TRACKS)
        systems = _built(tree), _built(tree["alternate"], "alternate.")
        return Recipe(About.checked(tables.get("about", {})), *systems, reader.sizes | dotted(sizes), changes)


def read_recipe(
    recipe: str | os.PathLike[str], track: Track | None = None, small: bool = False, settings: Sequence[str] = ()
) -> System:
    """One track's system; by default the first's."""
    tracks = load_recipe(recipe, small, settings).tracks
    if track and track not in tracks:
        raise InputError(f"{recipe}: has no [{track}] table")
    return tracks[track or next(iter(tracks))]
