"""Recipes: TOML files that arrange parts into a system for each track."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sameone.corpus.evaluation import TRACKS, Track
from sameone.errors import InputError, unknown_name
from sameone.storage.settings import own_or_shipped, read_toml
from sameone.system.base import System

_FOLDER = Path(__file__).with_name("recipes")


def _resized(value: Any, settings: Mapping[str, Any], found: set[str]) -> Any:
    """With these settings changed wherever they are stated."""
    if isinstance(value, list):
        return [_resized(item, settings, found) for item in value]
    if not isinstance(value, dict):
        return value
    found.update(value)
    return {key: settings[key] if key in settings else _resized(item, settings, found) for key, item in value.items()}


def _changed(table: Any, settings: Any) -> Any:
    if not isinstance(settings, dict):
        raise InputError("`small`, and each of the `variants`, must be a table")
    changed = _resized(table, settings, found := set[str]())
    for key in settings.keys() - found:
        raise unknown_name("setting to change", key, found)
    return changed


def _described(table: Any, track: Track, tracks: dict[str, Any]) -> Any:
    """A system's table, with its defaults. A name stands for another track's table, or for a shipped recipe's."""
    if track == "audio-visual" and table in ("audio", "visual") and table in tracks:
        return _described(tracks[table], table, tracks)
    if isinstance(table, str) and table in (shipped := {path.stem: path for path in _FOLDER.glob("*.toml")}):
        with read_toml(shipped[table]) as others:
            return _described(others[track], track, others) if track in others else table
    if not isinstance(table, dict):
        return table
    if isinstance(table.get("variants"), list) and "system" in table:
        rest = {key: value for key, value in table.items() if key not in ("variants", "system")}
        table = rest | {"systems": [_changed(table["system"], variant) for variant in table["variants"]]}
    if isinstance(table.get("systems"), list):
        return {"part": "fusion", **table, "systems": [_described(each, track, tracks) for each in table["systems"]]}
    if "system" in table:
        return {"part": "selection", **table, "system": _described(table["system"], track, tracks)}
    usual = {"extractor": "face"} if track == "visual" and table.get("part", "pipeline") == "pipeline" else {}
    return {"part": "fusion" if "systems" in table else "pipeline", **usual, **table}


def small_sizes(recipe: str | os.PathLike[str]) -> dict[str, Any]:
    with read_toml(own_or_shipped(recipe, _FOLDER, "recipe")) as tables:
        return tables.get("small", {})


def read_tracks(recipe: str | os.PathLike[str], small: bool = False) -> dict[Track, System]:
    """Unfitted systems, from a recipe's file or from the name of one that ships with Sameone."""
    with read_toml(own_or_shipped(recipe, _FOLDER, "recipe")) as tables:
        sizes = tables.pop("small", {})
        for key in tables.keys() - set(TRACKS):
            raise unknown_name("track", key, TRACKS)
        if not tables or not all(isinstance(table, dict) for table in tables.values()):
            raise InputError("it needs an [audio], [visual] or [audio-visual] table")
        full = [_described(tables[track], track, tables) for track in TRACKS if track in tables]
        described = _changed(full, sizes if small else {})
        return dict(zip((track for track in TRACKS if track in tables), map(System.build, described), strict=True))


def read_recipe(recipe: str | os.PathLike[str], track: Track | None = None, small: bool = False) -> System:
    """One track's system; by default the first's."""
    tracks = read_tracks(recipe, small)
    if track and track not in tracks:
        raise InputError(f"{recipe}: has no [{track}] table")
    return tracks[track or next(iter(tracks))]
