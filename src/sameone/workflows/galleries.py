"""Opens a gallery with the systems that it uses, and hears or sees who is in a few recordings."""

import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, TypeVar

from sameone.corpus.appearances import Appearances, check_same_model
from sameone.corpus.data import Place
from sameone.corpus.evaluation import MODALITIES, TRACK_OF, Track
from sameone.errors import InputError
from sameone.gallery import database, people, systems
from sameone.media.contents import Modality
from sameone.system.base import System
from sameone.system.pipeline import Pipeline
from sameone.system.tracks import ByTrack
from sameone.voice.base import NetworkExtractor
from sameone.workflows.choosing import SystemChoice, choose_system, default_system

Kept = TypeVar("Kept")
_REBUILD = "a gallery keeps the system that made it; `sameone rebuild` makes a new one with another"
_memory: dict[tuple[str, ...], tuple[bytes, Any]] = {}  # what was read from the gallery that was used last
_memory_lock = threading.Lock()


def _searchable(system: System, modality: Modality) -> Pipeline:
    if not isinstance(system, Pipeline) or not isinstance(system.extractor, NetworkExtractor):
        raise InputError(
            f"a gallery needs a system with one {modality} network, such as `calibrate` or `run default` makes"
        )
    if not system.calibrated:
        raise InputError(
            f"{system.extractor.title()} has no calibration, which a gallery needs; `sameone models` says how"
        )
    return system


@lru_cache(maxsize=4)
def _fingerprint(tracks: tuple[tuple[Track, System], ...]) -> str:
    return ByTrack.of(dict(tracks)).fingerprint()


@dataclass
class Gallery:
    path: Path
    database: sqlite3.Connection
    tracks: dict[Track, System]
    refusals: dict[Modality, InputError] = field(default_factory=dict)  # why a modality has no system

    @property
    def systems(self) -> dict[Modality, Pipeline]:
        found = {modality: self.tracks.get(track) for modality, track in TRACK_OF.items()}
        return {modality: system for modality, system in found.items() if isinstance(system, Pipeline)}

    @property
    def whole(self) -> System:
        return ByTrack.of(self.tracks)

    @property
    def fingerprint(self) -> str:
        return _fingerprint(tuple(self.tracks.items()))

    def usable(self, wanted: Collection[Modality], notes: list[str]) -> dict[Modality, Pipeline]:
        """The systems for these modalities. One that has none is left out with a note, unless it is the only one."""
        found = {modality: system for modality, system in self.systems.items() if modality in wanted}
        for modality in sorted(set(wanted) - found.keys()):
            refusal = self.refusals.get(modality) or InputError(f"the gallery holds no {modality}s")
            if not found:
                raise refusal
            notes.append(f"{modality}s were left out: {refusal}")
        return found

    def pin(self, used: Collection[Modality]) -> None:
        """Within a transaction."""
        tracks = [track for track in self.tracks if set(MODALITIES[track]) & set(used)]
        own = "audio-visual" in self.tracks  # a trained fusion goes with both of its systems
        systems.pin(self.database, {track: each for track, each in self.tracks.items() if own or track in tracks})

    def samples(self, person: int) -> dict[Modality, Appearances]:
        every = {
            name: people.samples(self.database, name, each.model_, person)[0] for name, each in self.systems.items()
        }
        return {modality: found for modality, found in every.items() if len(found)}

    def remembered(self, part: Literal["people", "archive"], what: str, read: Callable[[], Kept]) -> Kept:
        """Read again only when that part of the gallery has changed."""
        key, revision = (str(self.path), part, what), database.revision(self.database, part)
        with _memory_lock:
            if _memory.get(key, [None])[0] != revision:
                for stale in [each for each in _memory if each == key or each[0] != key[0]]:
                    del _memory[stale]
                _memory[key] = revision, read()
            return _memory[key][1]


def drop_memory() -> None:
    with _memory_lock:
        _memory.clear()


def _tracks(
    pinned: Mapping[Track, System], system: SystemChoice | None, models: Mapping[Modality, str | None], growing: bool
) -> tuple[dict[Track, System], dict[Modality, InputError]]:
    """Those that the gallery has and, if it is `growing`, those that it would take on."""
    given = {} if system is None else choose_system(system, models["voice"], models["face"]).tracks()
    if any(track in pinned and pinned[track].fingerprint() != each.fingerprint() for track, each in given.items()):
        raise InputError(f"this is not the gallery's system: {_REBUILD}")
    tracks, refusals = dict(pinned), {}
    for modality, track in TRACK_OF.items():
        if track in pinned and (name := models[modality]):
            from sameone.models.store import find_model

            try:
                check_same_model(_searchable(pinned[track], modality).model_, find_model(name, modality).id)
            except InputError as error:
                raise InputError(f"{error}: {_REBUILD}") from None
        elif track not in pinned and growing:
            try:
                tracks[track] = _searchable(given.get(track) or default_system(models[modality], modality), modality)
            except InputError as error:
                if models[modality] or track in given:
                    raise
                refusals[modality] = error
    if growing and (fusion := given.get("audio-visual")):
        own = {
            each.fingerprint() for track in TRACK_OF.values() if track in tracks for each in tracks[track].extractors()
        }
        if not {each.fingerprint() for each in fusion.extractors()} <= own:
            raise InputError("a gallery needs a system whose audio-visual track has the extractors of its other two")
        tracks.setdefault("audio-visual", fusion)
    return tracks, refusals


@contextmanager
def open_gallery(
    place: Place | None,
    system: SystemChoice | None = None,
    voice_model: str | None = None,
    face_model: str | None = None,
    growing: bool = False,
) -> Iterator[Gallery]:
    path = database.gallery_path(place)
    with database.opened(path, create=growing) as connection:
        models: dict[Modality, str | None] = {"voice": voice_model, "face": face_model}
        yield Gallery(path, connection, *_tracks(systems.pinned(connection), system, models, growing))
