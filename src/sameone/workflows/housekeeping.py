"""Lists the recipes, and shows and clears the cache."""

import shutil
from collections.abc import Sequence
from typing import Any

from sameone.errors import unknown_name
from sameone.storage.files import cache_folder

_KINDS = {
    "embeddings": "what extractors found in each file",
    "stages": "fitted parts, scores and reports",
    "networks": "networks that recipes trained, with their checkpoints",
    "compiled": "networks compiled for this machine",
    "downloads": "models and reference data as they were fetched",
    "slurm": "the logs of Slurm jobs",
}


def cache(clear: bool = False, kinds: Sequence[str] = ()) -> dict[str, Any]:
    """What the cache holds or, with `clear`, what was deleted: of these kinds, or of all."""
    for kind in set(kinds) - _KINDS.keys():
        raise unknown_name("kind of cached file", kind, _KINDS)
    listed = {}
    for kind in kinds or _KINDS:
        sizes = [path.stat().st_size for path in (cache_folder() / kind).rglob("*") if path.is_file()]
        listed[kind] = {"holds": _KINDS[kind], "files": len(sizes), "bytes": sum(sizes)}
        if clear and (cache_folder() / kind).is_dir():
            shutil.rmtree(cache_folder() / kind)
    for leftover in cache_folder().glob(".sameone-*") if clear and not kinds else ():  # of jobs that were killed
        shutil.rmtree(leftover)
    return {"folder": str(cache_folder()), "kinds": listed}


def recipes() -> list[dict[str, Any]]:
    """Those that ship with Sameone, each with its text."""
    from sameone.corpus.evaluation import TRACKS
    from sameone.storage.settings import read_toml
    from sameone.system.recipe import About, shipped

    listed = []
    for name, path in shipped().items():
        with read_toml(path) as tables:
            about, tracks = About.checked(tables.get("about", {})), [track for track in TRACKS if track in tables]
            listed.append({"name": name, **about.model_dump(), "tracks": tracks, "text": path.read_text()})
    return listed
