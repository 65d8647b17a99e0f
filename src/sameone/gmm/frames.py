"""Each channel's cepstra: computed once, kept in a nameless file, and read as often as training needs."""

import tempfile
import weakref
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from sameone.arrays import Floats
from sameone.corpus.listing import Locator
from sameone.corpus.segments import Segment
from sameone.errors import InputError, MediaError
from sameone.features import activity, cepstra, pitch
from sameone.features.cepstra import Cepstra
from sameone.features.spectral import FrontEnd
from sameone.media.contents import NO_SOUND
from sameone.runtime.work import Work
from sameone.storage.files import cache_folder
from sameone.voice.extractor import LEAST_SECONDS, listener_for
from sameone.voice.listening import Listener, Stretch, Vad

_SEGMENTS_AT_ONCE = 2000
_BYTES_AT_ONCE = 1 << 30  # of files, whose features are about as large


@dataclass(frozen=True)
class Heard:
    """One segment's channels, the busiest first, or why it has none."""

    channels: list[dict[str, Any]]  # conditions, and `features` or their `place` in the store
    cause: str = ""
    unreadable: bool = False
    faults: frozenset[str] = frozenset()


def _transcribed(segment: Segment, transcript: Path | None) -> list[Segment]:
    """One for each channel in which words were heard, narrowed to those words."""
    if transcript is None:
        return [segment]
    from sameone.corpus.transcripts import read_ctm

    narrowed = []
    for channel, words in read_ctm(transcript).items():
        overlaps = ((max(a, c), min(b, d)) for a, b in words for c, d in segment.spans or ((0, np.inf),))
        if (spans := tuple(each for each in overlaps if each[0] < each[1])) and segment.channel in (None, channel):
            narrowed.append(replace(segment, channel=channel, spans=spans))
    return narrowed


def _channel(features: Cepstra, parts: Sequence[tuple[Stretch, Floats, Floats]]) -> dict[str, Any]:
    stretches, statics, pitches = zip(*parts, strict=True)
    seconds = [stretch.spoken.sum() / activity.FRAMES_A_SECOND for stretch in stretches]
    narrow, bandwidth, snr = np.average(
        [(each.narrow, each.bandwidth, each.snr) for each in stretches], 0, np.add(seconds, 1e-9)
    )
    start, end = np.array([stretches[0].frames[0], stretches[-1].frames[-1] + 2]) / activity.FRAMES_A_SECOND
    row = {"channel": stretches[0].channel, "seconds": sum(seconds), "start": start, "end": end, "snr": snr}
    row |= {"band": "narrow" if narrow > 0.5 else "wide", "bandwidth": round(bandwidth, -2)}
    usable = sum(seconds) >= LEAST_SECONDS
    return row | {
        "gender": pitch.gender_by(np.concatenate(pitches)),
        "features": features.finished(np.concatenate(statics)) if usable else None,
    }


def _hear(listener: Listener, features: Cepstra, items: Sequence[tuple[Segment, Path | None]], _: int) -> list[Heard]:
    results = []
    for segment, transcript in items:
        parts = defaultdict(list)
        try:
            for stretch in (each for part in _transcribed(segment, transcript) for each in listener.stretches(part)):
                samples = soxr.resample(stretch.samples, activity.RATE, cepstra.RATE)
                parts[stretch.channel].append(
                    (replace(stretch, samples=None), features.statics(samples), pitch.pitches(samples))
                )
        except MediaError as error:
            results.append(Heard([], error.cause, error.cause != NO_SOUND))
            continue
        rows = sorted((_channel(features, each) for each in parts.values()), key=lambda row: -row["seconds"])
        usable = [row for row in rows if row["features"] is not None]
        cause = (
            "" if usable else f"only {rows[0]['seconds']:.2f} s of speech was found" if rows else "no speech was found"
        )
        results.append(
            Heard(
                [row | {"unheard": len(rows) - len(usable)} for row in usable],
                cause,
                faults=frozenset(segment.sound.faults),
            )
        )
    return results


class FrameStore:
    def __init__(self, features: Cepstra, vad: Vad, transcripts: str) -> None:
        if transcripts and not Path(transcripts).is_dir():
            raise InputError(f"{transcripts}: is not a folder of CTM files")
        self._hear = partial(_hear, replace(listener_for(FrontEnd(), vad), as_samples=True), features)
        self._transcripts = Locator(Path(transcripts)) if transcripts else None
        self._known: dict[object, Heard] = {}
        cache_folder().mkdir(parents=True, exist_ok=True)  # the usual temporary folder may be held in memory
        self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @classmethod
    def shared(cls, features: Cepstra, vad: Vad, transcripts: str, work: Work) -> "FrameStore":
        """One for all of a job's extractors that have these settings."""
        stores = ({} if work.memo is None else work.memo).setdefault(
            f"{features.fingerprint()} {vad} {transcripts}", []
        )
        stores += [] if stores else [cls(features, vad, transcripts)]
        return stores[0]

    def heard(self, segments: Sequence[Segment], work: Work) -> list[Heard]:
        new = {each.identity(): each for each in segments if each.identity() not in self._known}
        for chunk in _chunks(list(new.values())):
            items = [
                (each, self._transcripts and self._transcripts.find(f"{Path(each.sound.name).stem}.ctm"))
                for each in chunk
            ]
            shares = replace(work, device="cpu").spread("Computing cepstra", self._hear, items)
            for segment, result in zip(chunk, (each for share in shares for each in share), strict=True):
                for row in result.channels:
                    features = row.pop("features")
                    row |= {"place": self._file.seek(0, 2), "frames": len(features), "width": features.shape[1]}
                    self._file.write(features.astype(np.float32).tobytes())
                self._known[segment.identity()] = result
        return [self._known[segment.identity()] for segment in segments]

    def read(self, place: int, frames: int, width: int) -> Floats:
        self._file.seek(place)
        return np.frombuffer(self._file.read(4 * frames * width), np.float32).reshape(frames, width)


def _chunks(segments: Sequence[Segment]) -> Iterator[Sequence[Segment]]:
    start, size = 0, 0
    for end, segment in enumerate(segments, 1):
        if (
            (size := size + segment.sound.size()) > _BYTES_AT_ONCE
            or end - start == _SEGMENTS_AT_ONCE
            or end == len(segments)
        ):
            yield segments[start:end]
            start, size = end, 0
