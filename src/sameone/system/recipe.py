"""Recipes: TOML files that arrange parts into a system for each track."""

import os
from pathlib import Path

from sameone.errors import InputError, unknown_name
from sameone.storage.settings import own_or_shipped, read_toml
from sameone.system.base import System

_FOLDER = Path(__file__).with_name("recipes")


def read_recipe(recipe: str | os.PathLike[str]) -> System:
    """An unfitted system, from a recipe's file or from the name of one that ships with Sameone."""
    with read_toml(own_or_shipped(recipe, _FOLDER, "recipe")) as tracks:
        for key in tracks.keys() - {"audio"}:
            raise unknown_name("track", key, ["audio"])
        if not isinstance(tracks.get("audio"), dict):
            raise InputError("it needs an [audio] table")
        return System.build({"part": "fusion" if "systems" in tracks["audio"] else "pipeline", **tracks["audio"]})
