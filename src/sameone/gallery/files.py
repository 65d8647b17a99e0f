"""Keeps the archive's list of files in step with the disk.

Appearances belong to a file's content, not its path, so a file that is moved or copied is not decoded again.
"""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path

from sameone.corpus.listing import is_media_name, walk
from sameone.errors import InputError, MediaError
from sameone.gallery.database import writing
from sameone.media.sound import Sound
from sameone.runtime.work import Work

_FILES_AT_ONCE = 500


@dataclass
class Changes:
    added: int = 0
    changed: int = 0
    moved: int = 0
    deleted: int = 0
    unchanged: int = 0
    unreadable: dict[str, str] = field(default_factory=dict)
    offline: list[str] = field(default_factory=list)  # kept, since their disk may only be unplugged


def stamp(path: str) -> str:
    return str(Sound.of(path).stamp()[-1])


def below(root: Path) -> tuple[bytes, bytes]:
    """The range of the paths under a folder."""
    prefix = os.fsencode(os.path.join(root, ""))
    return prefix, prefix[:-1] + bytes([prefix[-1] + 1])


def _disks() -> Callable[[Path], Path]:
    @cache
    def disk_of(folder: Path) -> Path:
        """The nearest mount point or link above, which is what goes when a disk is unplugged."""
        return folder if os.path.ismount(folder) or folder.is_symlink() else disk_of(folder.parent)

    return disk_of


def _is_plugged(disk: Path) -> bool:
    if disk.is_symlink():
        return disk.exists() and (not disk.is_dir() or any(disk.iterdir()))
    return os.path.ismount(disk)


def _digests(paths: Sequence[str], _: int) -> list[tuple[str, str, str | MediaError]]:
    results: list[tuple[str, str, str | MediaError]] = []
    for path in paths:
        before = stamp(path)
        try:
            results.append((path, before, Sound.of(path).digest()))
        except MediaError as error:
            results.append((path, before, error))
    return results


def _batches(items: Iterator[tuple[str, str, str | MediaError]]) -> Iterator[list[tuple[str, str, str | MediaError]]]:
    while batch := list(islice(items, _FILES_AT_ONCE)):
        yield batch


def _note(database: sqlite3.Connection, path: str, stamped: str, digest: str, disk: Path, changes: Changes) -> None:
    name = os.fsencode(path)
    database.execute("INSERT OR IGNORE INTO contents (digest) VALUES (?)", (digest,))
    (content,) = database.execute("SELECT id FROM contents WHERE digest = ?", (digest,)).fetchone()
    if before := database.execute("SELECT content FROM files WHERE path = ?", (name,)).fetchone():
        kind = "unchanged" if before[0] == content else "changed"
    else:
        twins = database.execute("SELECT path FROM files WHERE content = ? LIMIT 100", (content,)).fetchall()
        former = next((each for each in twins if not os.path.lexists(each[0])), None)
        database.executemany("DELETE FROM files WHERE path = ?", [former] if former else [])
        kind = "moved" if former else "added"
    database.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", (name, content, stamped, os.fsencode(disk)))
    setattr(changes, kind, getattr(changes, kind) + 1)


def synchronise(database: sqlite3.Connection, root: Path, work: Work, prune: bool) -> Changes:
    """With `prune`, files that are missing count as deleted even where their disk seems to be unplugged."""
    changes, disk_of = Changes(), _disks()
    own = database.execute("PRAGMA database_list").fetchone()[2]
    found = walk(root, changes.unreadable) if root.is_dir() else [root] * root.is_file()
    paths = [str(path) for path in found if is_media_name(path) and not _is_gallery(path, own)]
    query, bounds = "FROM files WHERE path > ? AND path < ? OR path = ?", (*below(root), os.fsencode(root))
    known = {os.fsdecode(path): stamped for path, stamped in database.execute(f"SELECT path, stamp {query}", bounds)}
    if not paths and not (prune and known):
        cause = "holds no sound, picture or video files" if root.exists() else "no such folder"
        kept = f"; its {len(known):,} files stay in the index, in case its disk is unplugged. --prune drops them"
        raise InputError(f"{root}: {cause}{kept * bool(known)}")
    fresh = [path for path in paths if known.get(path) != stamp(path)]
    changes.unchanged = len(paths) - len(fresh)
    here = Work(work.jobs, progress=work.progress)
    for batch in _batches(each for share in here.spread_in_threads("Reading files", _digests, fresh) for each in share):
        with writing(database, "archive"):
            for path, stamped, digest in batch:
                if isinstance(digest, MediaError):
                    changes.unreadable[path] = digest.cause
                    if Path(path).is_file() and not Path(path).stat().st_size:  # emptied, so what it held is gone
                        database.execute("DELETE FROM files WHERE path = ?", (os.fsencode(path),))
                else:
                    disk = Path(path) if os.path.islink(path) else disk_of(Path(path).parent)
                    _note(database, path, stamped, digest, disk, changes)
    present, plugged, gone = set(paths), cache(_is_plugged), []
    for name, disk in database.execute(f"SELECT path, disk {query}", bounds).fetchall():
        if (path := os.fsdecode(name)) not in present:
            holder = Path(os.fsdecode(disk))
            unlinked = holder == Path(path) and not os.path.lexists(holder)  # a link to a file, itself deleted
            unlisted = any(str(folder) in changes.unreadable for folder in Path(path).parents)
            if prune or (not unlisted and (plugged(holder) or unlinked)):
                gone.append((name,))
            else:
                changes.offline.append(path)
    orphans = "FROM contents WHERE id NOT IN (SELECT content FROM files)"
    if gone or database.execute(f"SELECT 1 {orphans} LIMIT 1").fetchone():
        with writing(database, "archive"):
            database.executemany("DELETE FROM files WHERE path = ?", gone)
            database.execute(f"DELETE {orphans}")
    changes.deleted = len(gone)
    return changes


def _is_gallery(path: Path, gallery: str) -> bool:
    """A gallery may lie in the folder that it indexes. Opening it here would drop SQLite's locks."""
    return path.name.removesuffix("-journal") == Path(gallery).name and os.path.realpath(path).startswith(gallery)
