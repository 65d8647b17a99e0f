"""The gallery's SQLite file: its format, and transactions that leave it whole."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import platformdirs

from sameone.errors import InputError, SameoneError

FORMAT_VERSION = 1
_APPLICATION = int.from_bytes(b"Same")
_PATIENCE_SECONDS = 120  # for another writer
BLOCK = 8192  # consecutive ids of appearances, which search reads as one matrix
_SCHEMA = f"""
CREATE TABLE state (people_revision BLOB, archive_revision BLOB, scrub INTEGER NOT NULL);
INSERT INTO state VALUES (randomblob(8), randomblob(8), 0);
CREATE TABLE systems (track TEXT PRIMARY KEY, archive BLOB NOT NULL);
CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT NOT NULL, folded TEXT NOT NULL UNIQUE);
CREATE TABLE sources (
    id INTEGER PRIMARY KEY, person INTEGER NOT NULL REFERENCES people ON DELETE CASCADE,
    path BLOB, digest TEXT NOT NULL, narrowing TEXT NOT NULL, content BLOB);
CREATE INDEX sources_by_person ON sources (person);
CREATE TABLE samples (
    id INTEGER PRIMARY KEY, source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    modality TEXT NOT NULL, conditions TEXT NOT NULL, vector BLOB NOT NULL);
CREATE INDEX samples_by_source ON samples (source);
CREATE TABLE contents (id INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE);
CREATE TABLE files (
    path BLOB PRIMARY KEY, content INTEGER NOT NULL REFERENCES contents, stamp TEXT NOT NULL, disk BLOB NOT NULL);
CREATE INDEX files_by_content ON files (content);
CREATE TABLE examined (
    content INTEGER REFERENCES contents ON DELETE CASCADE, modality TEXT, fault TEXT, whole_fault INTEGER NOT NULL,
    PRIMARY KEY (content, modality));
CREATE TABLE appearances (
    id INTEGER PRIMARY KEY AUTOINCREMENT, content INTEGER NOT NULL REFERENCES contents ON DELETE CASCADE,
    modality TEXT NOT NULL, conditions TEXT NOT NULL, vector BLOB NOT NULL, spans TEXT NOT NULL, thumbnail BLOB);
CREATE INDEX appearances_by_content ON appearances (content);
CREATE TABLE blocks (number INTEGER, modality TEXT, layout TEXT NOT NULL, data BLOB NOT NULL);
CREATE UNIQUE INDEX blocks_by_number ON blocks (number, modality);
CREATE TRIGGER added AFTER INSERT ON appearances BEGIN DELETE FROM blocks WHERE number = new.id / {BLOCK}; END;
CREATE TRIGGER removed AFTER DELETE ON appearances BEGIN DELETE FROM blocks WHERE number = old.id / {BLOCK}; END;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT_VERSION};
"""


def gallery_path(given: str | os.PathLike[str] | None) -> Path:
    usual = os.environ.get("SAMEONE_GALLERY") or platformdirs.user_data_path("sameone") / "gallery.sqlite"
    return Path(given or usual).absolute()


def _check_header(database: sqlite3.Connection, path: Path) -> None:
    application, version = (
        database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("application_id", "user_version")
    )
    if application != _APPLICATION:
        raise InputError(f"{path}: is not a Sameone gallery")
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: written by a newer Sameone (format {version}); upgrade to open it")


def _create(path: Path) -> None:
    """It appears whole, and of two processes that both make it, one wins."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".sameone-", dir=path.parent) as folder:
        (draft := Path(folder, "gallery")).touch(0o600)
        with closing(sqlite3.connect(draft)) as database:
            database.executescript(f"PRAGMA page_size = 16384; BEGIN; {_SCHEMA} COMMIT;")
        try:
            os.link(draft, path)
        except OSError:  # it is there already, or the disk has no links
            if not path.exists() or not path.stat().st_size:
                draft.replace(path)


@contextmanager
def opened(path: Path, create: bool = False) -> Iterator[sqlite3.Connection]:
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a gallery file")
    try:
        if not (path.exists() and path.stat().st_size):
            if not create:
                raise InputError(f"{path}: there is no gallery yet; `sameone enroll` or `sameone index` makes one")
            _create(path.resolve())
        with closing(
            sqlite3.connect(f"{path.as_uri()}?mode=rw", _PATIENCE_SECONDS, isolation_level=None, uri=True)
        ) as database:
            _check_header(database, path)
            # The journal is deleted at each commit, where a write-ahead log would keep what was forgotten.
            database.executescript("PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON; PRAGMA synchronous = EXTRA;")
            yield database
    except sqlite3.DatabaseError as error:
        kind = getattr(error, "sqlite_errorname", "").split("_")[1:2]
        if kind in (["NOTADB"], ["CORRUPT"], ["CANTOPEN"], ["READONLY"]):
            raise InputError(f"{path}: cannot be used as a gallery: {error}") from error
        if kind in (["FULL"], ["IOERR"], ["BUSY"]):
            raise SameoneError(f"{path}: {error}; it holds all that was acknowledged") from error
        raise


@contextmanager
def reading(database: sqlite3.Connection) -> Iterator[None]:
    """Several reads of one state."""
    database.execute("BEGIN")
    with database:
        yield


@contextmanager
def writing(database: sqlite3.Connection, changed: Literal["people", "archive"]) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield
        database.execute(f"UPDATE state SET {changed}_revision = randomblob(8)")


def revision(database: sqlite3.Connection, of: Literal["people", "archive"]) -> bytes:
    """Equal only for equal content, so that what was read can be kept."""
    return database.execute(f"SELECT {of}_revision FROM state").fetchone()[0]


def scrub(database: sqlite3.Connection) -> None:
    """After a deletion that asked for it. Moving rows between pages leaves copies that `secure_delete` misses."""
    if database.execute("SELECT scrub FROM state").fetchone()[0]:
        database.execute("VACUUM")
        database.execute("UPDATE state SET scrub = 0")
