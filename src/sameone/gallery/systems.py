"""A gallery keeps its own copy of the system that made it, so that no later change of defaults alters it."""

import sqlite3
from collections.abc import Mapping
from functools import lru_cache

from sameone.corpus.evaluation import TRACKS, Track
from sameone.errors import InputError
from sameone.parts import Part
from sameone.system.base import System


@lru_cache(maxsize=12)
def _loaded(content: bytes) -> System:
    return System.build(Part.from_bytes(content, "the gallery's system"))


def pinned(database: sqlite3.Connection) -> dict[Track, System]:
    stored = dict(database.execute("SELECT track, archive FROM systems"))
    return {track: _loaded(stored[track]) for track in TRACKS if track in stored}


def pin(database: sqlite3.Connection, systems: Mapping[Track, System]) -> None:
    """Within a transaction. A track that has its system keeps it."""
    known = pinned(database)
    for track, system in systems.items():
        if track not in known:
            database.execute("INSERT INTO systems VALUES (?, ?)", (track, system.to_bytes()))
        elif known[track] is not system and known[track].fingerprint() != system.fingerprint():
            raise InputError(f"the gallery has just been given another {track} system; run the command again")
