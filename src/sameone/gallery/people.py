"""Enrolled people, the recordings that they were enrolled from, and the vectors found in those."""

import json
import os
import sqlite3
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from sameone.corpus.appearances import Appearances
from sameone.errors import InputError
from sameone.gallery.rows import restored
from sameone.media.contents import Modality

_LONGEST_NAME = 200


@dataclass(frozen=True)
class Source:
    """One enrollment recording."""

    path: str | None  # None for an upload or an array
    digest: str
    narrowing: Mapping[str, Any]  # the fields of an `Input`
    content: bytes | None  # the file itself, if the user asked for it to be kept
    samples: Mapping[Modality, tuple[str, bytes]]


def checked_name(name: str) -> str:
    tidy = " ".join(unicodedata.normalize("NFC", name).split())
    if not 0 < len(tidy) <= _LONGEST_NAME or any(unicodedata.category(each) in ("Cc", "Cs") for each in tidy):
        raise InputError(f"a name needs 1 to {_LONGEST_NAME} characters, and no control characters")
    return tidy


def find(database: sqlite3.Connection, name: str) -> tuple[int, str] | None:
    """The person's id, and their name as it was enrolled. Letter case does not tell two people apart."""
    return database.execute("SELECT id, name FROM people WHERE folded = ?", (checked_name(name).casefold(),)).fetchone()


class UnknownPerson(InputError):
    pass


def require(database: sqlite3.Connection, name: str) -> tuple[int, str]:
    if found := find(database, name):
        return found
    nearest = get_close_matches(name, [each for (each,) in database.execute("SELECT name FROM people")], 1)
    raise UnknownPerson(f"nobody is enrolled as '{name}'" + "".join(f"; did you mean '{each}'?" for each in nearest))


def add(database: sqlite3.Connection, name: str, sources: list[Source]) -> None:
    """Within a transaction. A recording that the person has already, narrowed alike, is not counted twice."""
    database.execute("INSERT OR IGNORE INTO people (name, folded) VALUES (?, ?)", (name, name.casefold()))
    person, _ = require(database, name)
    for source in sources:
        same = person, source.digest, json.dumps(source.narrowing)
        database.execute("DELETE FROM sources WHERE person = ? AND digest = ? AND narrowing = ?", same)
        row = database.execute(
            "INSERT INTO sources (person, digest, narrowing, path, content) VALUES (?, ?, ?, ?, ?)",
            (*same, source.path and os.fsencode(source.path), source.content),
        ).lastrowid
        database.executemany(
            "INSERT INTO samples (source, modality, conditions, vector) VALUES (?, ?, ?, ?)",
            [(row, modality, *sample) for modality, sample in source.samples.items()],
        )


def sources_of(database: sqlite3.Connection, person: int) -> list[Source]:
    sources = []
    for row, path, digest, narrowing, content in database.execute(
        "SELECT id, path, digest, narrowing, content FROM sources WHERE person = ? ORDER BY id", (person,)
    ).fetchall():
        found = database.execute("SELECT modality, conditions, vector FROM samples WHERE source = ?", (row,))
        samples = {modality: (conditions, vector) for modality, conditions, vector in found}
        sources.append(Source(path and os.fsdecode(path), digest, json.loads(narrowing), content, samples))
    return sources


def samples(
    database: sqlite3.Connection, modality: Modality, model: str, person: int | None = None
) -> tuple[Appearances, list[int]]:
    """Of one person or of everyone, and whose each is."""
    rows = database.execute(
        "SELECT 'sample' || samples.id, conditions, vector, person FROM samples JOIN sources ON source = sources.id "
        f"WHERE modality = ? {'' if person is None else 'AND person = ?'} ORDER BY samples.id",
        (modality,) if person is None else (modality, person),
    ).fetchall()
    return restored(rows, model), [row[3] for row in rows]


def listed(database: sqlite3.Connection, person: int | None = None) -> list[dict[str, Any]]:
    people: dict[int, dict[str, Any]] = {}
    for number, name, modality, seconds in database.execute(
        "SELECT person, name, modality, json_extract(conditions, '$.seconds') FROM people "
        "JOIN sources ON person = people.id "
        f"JOIN samples ON source = sources.id {'' if person is None else 'WHERE person = ?'} ORDER BY folded",
        () if person is None else (person,),
    ):
        facts = people.setdefault(number, {"name": name, "voice_samples": 0, "face_samples": 0, "seconds": 0.0})
        facts[f"{modality}_samples"] += 1
        facts["seconds"] = round(facts["seconds"] + (seconds or 0), 2)
    return list(people.values())
