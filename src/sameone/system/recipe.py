"""Recipes: TOML files that arrange parts into a system for each track."""

import os
from pathlib import Path
from typing import Any

from sameone.corpus.evaluation import TRACKS, Track
from sameone.errors import InputError, unknown_name
from sameone.storage.settings import own_or_shipped, read_toml
from sameone.system.base import System

_FOLDER = Path(__file__).with_name("recipes")


def _described(table: Any, track: Track, tracks: dict[str, Any]) -> Any:
    """A system's table, with its defaults. In an audio-visual fusion, a track's name stands for its table."""
    if track == "audio-visual" and table in ("audio", "visual") and table in tracks:
        return _described(tracks[table], table, tracks)
    if not isinstance(table, dict):
        return table
    if isinstance(table.get("systems"), list):
        return {"part": "fusion", **table, "systems": [_described(each, track, tracks) for each in table["systems"]]}
    usual = {"extractor": "face"} if track == "visual" and table.get("part", "pipeline") == "pipeline" else {}
    return {"part": "fusion" if "systems" in table else "pipeline", **usual, **table}


def read_tracks(recipe: str | os.PathLike[str]) -> dict[Track, System]:
    """Unfitted systems, from a recipe's file or from the name of one that ships with Sameone."""
    with read_toml(own_or_shipped(recipe, _FOLDER, "recipe")) as tables:
        for key in tables.keys() - set(TRACKS):
            raise unknown_name("track", key, TRACKS)
        if not tables or not all(isinstance(table, dict) for table in tables.values()):
            raise InputError("it needs an [audio], [visual] or [audio-visual] table")
        return {track: System.build(_described(tables[track], track, tables)) for track in TRACKS if track in tables}


def read_recipe(recipe: str | os.PathLike[str], track: Track | None = None) -> System:
    """One track's system; by default the first's."""
    tracks = read_tracks(recipe)
    if track and track not in tracks:
        raise InputError(f"{recipe}: has no [{track}] table")
    return tracks[track or next(iter(tracks))]
