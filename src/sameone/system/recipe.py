"""Recipes: TOML files that arrange parts into a system for each track."""

import json
import os
import tomllib
from pathlib import Path

from sameone.errors import InputError, unknown_name
from sameone.system.base import System

_FOLDER = Path(__file__).with_name("recipes")


def read_recipe(recipe: str | os.PathLike[str]) -> System:
    """An unfitted system, from a recipe's file or from the name of one that ships with Sameone."""
    shipped = {path.stem: path for path in _FOLDER.glob("*.toml")}
    path = Path(recipe) if Path(recipe).is_file() else shipped.get(str(recipe).lower())
    if path is None:
        raise unknown_name("recipe", recipe, shipped)
    try:
        content = path.read_bytes()
        tracks = tomllib.loads(content.decode(json.detect_encoding(content)))
        for key in tracks.keys() - {"audio"}:
            raise unknown_name("track", key, ["audio"])
        if not isinstance(tracks.get("audio"), dict):
            raise InputError("it needs an [audio] table")
        return System.build({"part": "fusion" if "systems" in tracks["audio"] else "pipeline", **tracks["audio"]})
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
