"""The extractor of speaker embeddings."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from sameone.corpus.appearances import Appearances
from sameone.corpus.segments import Segment, spans_text
from sameone.errors import MediaError
from sameone.features.spectral import FrontEnd
from sameone.media.contents import NO_SOUND
from sameone.models.networks import Network
from sameone.models.store import ONNX, Model, find_model
from sameone.parts import learned
from sameone.runtime.work import Precision, Work
from sameone.voice import clustering
from sameone.voice.base import NetworkExtractor, settled
from sameone.voice.embedding import Heard, hear, joined_voices, window_vectors
from sameone.voice.listening import Listener, Stretch, Vad

LEAST_SECONDS = 0.5
_FRAMES_AT_ONCE = 90_000  # 15 minutes of speech: enough to fill the packs, and little to hold
_USUAL_THRESHOLD = 0.6
_LARGE_FILE = 2 << 20
_CONDITIONS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("seconds", "start", "end", "bandwidth", "snr"), float),
    **dict.fromkeys(("channel", "speaker", "unheard"), int),
    "band": str,
    "mixed": bool,
}


def listener_for(front_end: FrontEnd, vad: Vad) -> Listener:
    return Listener(front_end, vad, find_model("silero", "activity").folder / ONNX if vad == "silero" else None)


class VoiceExtractor(NetworkExtractor):
    """One row for each channel with speech and, where a channel holds several voices, one more for each of them.

    `speaker` numbers those voices from 1, and `mixed` marks the channel's own row. `unheard` counts the voices in the
    segment that were too brief to use.
    """

    labels_read = ("source_type",)

    vad: Vad = "builtin"
    split_voices: bool = True
    threshold: Annotated[float, Field(gt=0, le=2)] | None = None  # the cosine distance between two voices' windows
    threshold_: float = learned()

    def _listener(self, model: Model) -> Listener:
        return listener_for(model.front_end, self.vad)

    def basis(self, work: Work) -> object:
        model, detector = self.installed_model(), find_model("silero", "activity").id if self.vad == "silero" else ""
        return model.fingerprint, _precision(model, work), work.device.partition(":")[0], detector

    def fit(self, segments: Sequence[Segment], work: Work) -> Self:
        """Sets the threshold so that one in ten recordings of one person is split: that costs far less than a blend."""
        model = self.installed_model()
        self.model, self.threshold_ = model.id, _USUAL_THRESHOLD
        if self.split_voices and self.threshold is None:
            single = [segment for segment in segments if not segment.several_people]
            sample = [single[index] for index in np.random.default_rng(0).permutation(len(single))[:400]]
            measure = partial(_widest_merges, self._listener(model), _settled(model, work))
            widest = [each for share in work.spread("Learning how voices vary", measure, sample) for each in share]
            if len(widest) >= 100:
                self.threshold_ = round(float(np.percentile(widest, 90)), 2)
        return self

    def _spread(self, segments: Sequence[Segment], work: Work) -> Iterator[Appearances]:
        model = self.installed_model()
        threshold = self.threshold or getattr(self, "threshold_", _USUAL_THRESHOLD)
        if not self.split_voices:
            segments = [replace(segment, several_people=False) for segment in segments]
        job = partial(
            _extract,
            model.id,
            self._listener(model),
            _settled(model, work),
            threshold,
            work.exhibits,
            work.only_searched,
        )
        heavy = len(segments) > 2 and np.median([segment.sound.size() for segment in segments[:99]]) > _LARGE_FILE
        return work.spread("Embedding voices", job, segments, bool(heavy)) if segments else iter([job([], 1)])


def _precision(model: Model, work: Work) -> Precision:
    return settled(partial(model.resolve, work.precision, work.device), work)


def _settled(model: Model, work: Work) -> Callable[[int], Network]:
    """The network for a number of threads."""
    return partial(model.network, _precision(model, work), device=work.device)


def _widest_merges(
    listener: Listener, network: Callable[[int], Network], segments: Sequence[Segment], threads: int
) -> list[float]:
    stretches = []
    for segment in segments:
        with suppress(MediaError, StopIteration):  # extraction lists these
            stretches.append(next(listener.stretches(segment)))
    merges = (
        clustering.merges(vectors, np.ones(len(vectors))) for vectors in window_vectors(network(threads), stretches)
    )
    return [steps[-1][0] for steps in merges if len(steps) >= 2]


def _extract(
    model: str,
    listener: Listener,
    network: Callable[[int], Network],
    threshold: float,
    exhibits: bool,
    only_voices: bool,
    segments: Sequence[Segment],
    threads: int,
) -> Appearances:
    unreadable: dict[str, str] = {}
    heard: list[dict[int, list[tuple[Heard, list[Heard]]]]] = [defaultdict(list) for _ in segments]
    for batch in _batches(listener, segments, unreadable):
        split = [segments[index].several_people for index, _ in batch]
        results = hear(network(threads), [stretch for _, stretch in batch], split, threshold, only_voices)
        for (index, stretch), result in zip(batch, results, strict=True):
            heard[index][stretch.channel].append(result)
    rows: list[dict[str, Any]] = []
    empty = {name: unreadable.pop(name) for name, why in list(unreadable.items()) if why == NO_SOUND}
    for segment, channels in zip(segments, heard, strict=True):
        if segment.id not in unreadable and segment.id not in empty:
            found = _rows(channels, threshold)
            kinds = _CONDITIONS | ({"spans": spans_text} if exhibits else {})
            for row in found:
                rows.append(
                    {"id": segment.id, "vector": row["vector"]} | {k: kind(row[k]) for k, kind in kinds.items()}
                )
            if not found:
                seconds = max((sum(whole.seconds for whole, _ in parts) for parts in channels.values()), default=0)
                empty[segment.id] = f"only {seconds:.2f} s of speech was found" if seconds else "no speech was found"
    return Appearances.of_rows(rows, model, empty, unreadable, segments)


def _batches(
    listener: Listener, segments: Sequence[Segment], unreadable: dict[str, str]
) -> Iterator[list[tuple[int, Stretch]]]:
    batch, frames = [], 0
    for index, segment in enumerate(segments):
        try:
            for stretch in listener.stretches(segment):
                batch.append((index, stretch))
                if (frames := frames + len(stretch.frames)) >= _FRAMES_AT_ONCE:
                    yield batch
                    batch, frames = [], 0
        except MediaError as error:
            unreadable[segment.id] = error.cause
    if batch:
        yield batch


def _rows(channels: dict[int, list[tuple[Heard, list[Heard]]]], threshold: float) -> list[dict[str, Any]]:
    wholes = {channel: Heard.total([whole for whole, _ in parts]) for channel, parts in channels.items()}
    found: list[tuple[int, int, Heard, bool]] = []
    unheard = 0
    for channel in sorted(wholes, key=lambda channel: -wholes[channel].seconds):
        voices = joined_voices([voice for _, voices in channels[channel] for voice in voices], threshold)
        usable = [voice for voice in voices if voice.seconds >= LEAST_SECONDS] if len(voices) > 1 else []
        if wholes[channel].seconds < LEAST_SECONDS:
            unheard += 1
            continue
        unheard += len(voices) - len(usable) if usable else 0
        found.append((channel, 0, wholes[channel], bool(usable)))
        found += [(channel, number, voice, False) for number, voice in enumerate(usable, 1)]
    return [
        vars(voice)
        | {"channel": channel, "speaker": speaker, "mixed": mixed, "unheard": unheard}
        | {"band": "narrow" if voice.narrow > 0.5 else "wide", "bandwidth": round(voice.bandwidth, -2)}
        for channel, speaker, voice, mixed in found
    ]
