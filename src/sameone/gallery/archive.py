"""The voices and faces that were found in the archive's files."""

import io
import json
import os
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from sameone.arrays import Array
from sameone.corpus.appearances import Appearances
from sameone.corpus.segments import parse_spans
from sameone.gallery.rows import restored, stored
from sameone.media.contents import Modality
from sameone.voice.clustering import bridged

_THUMBNAIL_SIDE = 96


def _thumbnail(pixels: Array) -> bytes:
    from PIL import Image

    Image.fromarray(pixels).resize((_THUMBNAIL_SIDE,) * 2).save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()


def mark(
    database: sqlite3.Connection, content: int, modality: str, fault: str | None = None, whole: bool = False
) -> bool:
    """Notes that a content was examined. False if another writer has done so, or has deleted it."""
    query = "INSERT OR IGNORE INTO examined SELECT id, ?, ?, ? FROM contents WHERE id = ?"
    return bool(database.execute(query, (modality, fault, whole, content)).rowcount)


def add(database: sqlite3.Connection, found: Appearances, modality: Modality, contents: Sequence[int]) -> int:
    """Within a transaction. The rows' ids are those of the contents. Returns how many were stored."""
    faults = {**found.partial, **found.unreadable}
    new = {
        str(each)
        for each in contents
        if mark(database, each, modality, faults.get(str(each)), str(each) in found.unreadable)
    }
    found = found.searched()
    times = found.text("spans").tolist()
    rows = [
        (
            int(name),
            modality,
            *stored(found, row),
            json.dumps(bridged(parse_spans(times[row])) if times[row] else []),
            _thumbnail(found.columns["chip"][row]) if "chip" in found.columns else None,
        )
        for row, name in enumerate(found.ids.tolist())
        if name in new
    ]
    database.executemany("INSERT INTO appearances VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)
    return len(rows)


def waiting(database: sqlite3.Connection, modality: str, bounds: tuple[bytes, ...]) -> dict[int, tuple[str, str]]:
    """The contents that have not been examined, each with a path and its stamp."""
    rows = database.execute(
        "SELECT content, path, stamp FROM files WHERE (path > ? AND path < ? OR path = ?) AND NOT EXISTS "
        "(SELECT 1 FROM examined WHERE examined.content = files.content AND modality = ?) ORDER BY path",
        (*bounds, modality),
    )
    return {content: (os.fsdecode(path), stamp) for content, path, stamp in rows if os.path.exists(path)}


def faults(database: sqlite3.Connection, bounds: tuple[bytes, ...]) -> tuple[dict[str, str], dict[str, str]]:
    """The files that could not be read, and those that could in part."""
    rows = database.execute(
        "SELECT path, fault, whole_fault AND NOT EXISTS (SELECT 1 FROM appearances WHERE appearances.content = "
        "files.content) FROM files JOIN examined USING (content) WHERE fault IS NOT NULL AND "
        "(path > ? AND path < ? OR path = ?)",
        bounds,
    ).fetchall()
    whole, partly = ({os.fsdecode(path): fault for path, fault, each in rows if each == kind} for kind in (1, 0))
    return whole, partly


def fetched(database: sqlite3.Connection, ids: Sequence[int], model: str) -> Appearances:
    query = "SELECT id, conditions, vector FROM appearances WHERE id IN (SELECT value FROM json_each(?))"
    return restored(database.execute(query, (json.dumps(list(ids)),)).fetchall(), model)


class Place(NamedTuple):
    """Where an appearance is."""

    id: int
    path: str
    stamp: str
    thumbnail: bytes | None
    spans: list[list[float]]
    start: float
    end: float
    time: float | None  # of a face's best view
    channel: int | None
    speaker: int | None
    face: int | None


def places(database: sqlite3.Connection, ids: Sequence[int]) -> list[Place]:
    """One for each copy of each appearance's file."""
    facts = ", ".join(f"'$.{name}'" for name in ("start", "end", "time", "channel", "speaker", "face"))
    rows = database.execute(
        f"SELECT id, path, stamp, thumbnail, '[' || spans || ',' || json_extract(conditions, {facts}) || ']' FROM "
        "appearances JOIN files USING (content) WHERE id IN (SELECT value FROM json_each(?)) ORDER BY path",
        (json.dumps(list(ids)),),
    ).fetchall()
    parsed = json.loads(f"[{','.join(row[4] for row in rows)}]")
    return [
        Place(number, os.fsdecode(path), stamp, thumbnail, spans, *measures)
        for (number, path, stamp, thumbnail, _), (spans, measures) in zip(rows, parsed, strict=True)
    ]
