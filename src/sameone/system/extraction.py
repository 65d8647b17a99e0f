"""Runs an extractor over only those segments that it has not met: in this job, or in the cache."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sameone.corpus.appearances import Appearances
from sameone.corpus.segments import Segment, path_digest
from sameone.errors import InputError
from sameone.runtime.keys import digest
from sameone.runtime.stages import EMBEDDINGS, NotYetDone, Stages
from sameone.runtime.work import Work
from sameone.storage.archives import read_archive
from sameone.voice.base import Extractor

_SECONDS_A_SHARD = 2  # the most work that a kill can lose, beyond the shares in hand
_BYTES_A_SHARD = 64 << 20
_COLUMN = "column_"


def extracted(extractor: Extractor, segments: Sequence[Segment], work: Work, what: str, only_main: bool) -> Appearances:
    if work.stages:
        return _Shelf(extractor, work, work.stages, only_main).found_in(segments, what)
    found = (
        extractor.extract(segments, work) if work.memo is None else _remembered(extractor, segments, work, work.memo)
    )
    return found.main() if only_main else found


def _remembered(extractor: Extractor, segments: Sequence[Segment], work: Work, memo: dict[str, Any]) -> Appearances:
    waiting, parts = {(each.id, each.several_people, each.identity()): each for each in segments}, []
    for identities, found in (earlier := memo.setdefault(extractor.fingerprint(), [])):
        if known := [waiting.pop(each).id for each in identities & waiting.keys()]:
            parts.append(found.only(known))
    if waiting or not parts:
        parts.append(extractor.extract(list(waiting.values()), work))
        earlier.append((set(waiting), parts[-1]))
    return parts[0] if len(parts) == 1 else Appearances.join(parts)


class _Shelf:
    """One extractor's rows in the cache. In a shard, a segment's id is its stamp, so another list can find it."""

    def __init__(self, extractor: Extractor, work: Work, stages: Stages, only_main: bool) -> None:
        self._extractor, self._work, self._stages, self._only_main = extractor, work, stages, only_main
        self._folder = stages.private(EMBEDDINGS, digest(extractor, extractor.basis(work), extraction=True))
        self._cost: Counter[str] = Counter()
        self._peak = 0.0

    def found_in(self, segments: Sequence[Segment], what: str) -> Appearances:
        waiting = {each.id: each.stamp(self._extractor.labels_read) for each in segments}
        parts = list(self._cached(waiting))
        stage, counts = f"Extracting {what} with {self._extractor.title()}", {"files": len(segments)}
        counts["cached_files"] = len(segments) - len(waiting)
        if waiting and self._stages.dry:
            self._stages.note(stage, "to do", **counts)
            raise NotYetDone
        if waiting:
            parts += self._computed([each for each in segments if each.id in waiting], waiting)
        found = Appearances.in_order(parts, [each.id for each in segments])
        if len(found):
            cost = {**self._cost, "peak_gigabytes": self._peak, "media_seconds": _media_seconds(found)}
            self._stages.note(stage, "computed" if waiting else "cached", **counts, **cost)
        return found

    def _count(self, cost: dict[str, float], share: float = 1) -> None:
        self._cost.update({name: share * cost[name] for name in ("wall_seconds", "core_seconds")})
        self._peak = max(self._peak, cost["peak_gigabytes"])

    def _cached(self, waiting: dict[str, str]) -> Iterator[Appearances]:
        """Takes what it finds out of `waiting`."""
        names: dict[str, list[str]] = {}  # a list can name one file twice
        for name, stamp in waiting.items():
            names.setdefault(stamp, []).append(name)
        for path in sorted(self._folder.glob("*.npz")) if waiting else ():
            with suppress(InputError, OSError):  # a damaged shard only costs time
                stamps = read_archive(path, "cache", only=["stamps"])[1]["stamps"].astype(str).tolist()
                while wanted := {stamp: names[stamp][-1] for stamp in stamps if stamp in names}:
                    header, arrays = read_archive(path, "cache")
                    self._count(header["cost"], len(wanted) / len(stamps))
                    for stamp in wanted:
                        del waiting[names[stamp].pop()]
                        if not names[stamp]:
                            del names[stamp]
                    yield self._trimmed(_renamed(_unpacked(header, arrays), wanted))
            if not names:
                break

    def _trimmed(self, found: Appearances) -> Appearances:
        return found.main() if self._only_main else found

    def _computed(self, segments: Sequence[Segment], stamps: dict[str, str]) -> Iterator[Appearances]:
        from sameone.runtime.metering import Meter

        by_id, held, kept_at = {each.id: each for each in segments}, [], time.monotonic()
        with Meter(self._work.cluster) as meter:
            for share in self._extractor.in_shares(segments, self._work):
                held.append(share)
                yield self._trimmed(share)
                large = sum(each.vectors.nbytes for each in held) > _BYTES_A_SHARD
                if large or time.monotonic() - kept_at > _SECONDS_A_SHARD:
                    self._keep(Appearances.join(held), by_id, stamps, meter.lap())
                    held, kept_at = [], time.monotonic()
            if held:
                self._keep(Appearances.join(held), by_id, stamps, meter.lap())

    def _keep(self, found: Appearances, by_id: dict[str, Segment], stamps: dict[str, str], cost: Any) -> None:
        """A file that could not be read, or not all of it, is left out, to be tried again."""
        self._count(cost)
        failed = found.unreadable.keys() | found.partial.keys()
        owners = {stamps[name]: name for name in (*found.ids.tolist(), *found.empty) if name not in failed}
        found = _renamed(found, {name: stamp for stamp, name in owners.items()})
        arrays = {"stamps": np.array(list(owners), "S"), "ids": found.ids.astype("S"), "vectors": found.vectors}
        arrays["paths"] = np.array([path_digest(by_id[name].sound.name) for name in owners.values()], "S")
        arrays |= {_COLUMN + name: values for name, values in found.columns.items()}
        if owners:
            header = {"model": found.model, "empty": found.empty, "cost": cost}
            self._stages.keep(self._folder / f"{os.urandom(12).hex()}.npz", header, arrays)


def _unpacked(header: dict[str, Any], arrays: dict[str, Any]) -> Appearances:
    columns = {name.removeprefix(_COLUMN): values for name, values in arrays.items() if name.startswith(_COLUMN)}
    return Appearances(arrays["ids"].astype(str), arrays["vectors"], columns, header["model"], header["empty"])


def _renamed(found: Appearances, names: dict[str, str]) -> Appearances:
    """Only the segments that have a new name."""
    kept = found[np.array([name in names for name in found.ids.tolist()], bool)]
    empty = {names[name]: why for name, why in found.empty.items() if name in names}
    ids = np.array([names[name] for name in kept.ids.tolist()], str)
    return replace(kept, ids=ids, empty=empty, unreadable={}, partial={})


def _media_seconds(found: Appearances) -> float:
    """From each segment's first speech or face to its last."""
    if not {"start", "end"} <= found.columns.keys():
        return 0.0
    first, last = (
        join.reduceat(found.columns[name], found.starts()) for join, name in ((np.fmin, "start"), (np.fmax, "end"))
    )
    return float(np.nansum(last - first))


def forget_files(folder: Path, paths: Sequence[str]) -> None:
    """Deletes every shard in a cache that holds vectors from one of these files."""
    wanted = np.array([path_digest(path) for path in paths], "S")
    for shard in folder.glob(f"{EMBEDDINGS}/*/*.npz") if paths else ():
        with suppress(InputError):
            if np.isin(read_archive(shard, "cache", only=["paths"])[1]["paths"], wanted).any():
                shard.unlink(missing_ok=True)
