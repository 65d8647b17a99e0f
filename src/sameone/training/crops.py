"""Makes a batch of augmented crops from recordings, which are decoded as they are needed."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import soxr
from cachetools import LRUCache, cached
from numpy.random import Generator

from sameone.arrays import Array, Floats, Indices
from sameone.corpus.segments import Segment
from sameone.errors import MediaError
from sameone.features import synthesis
from sameone.features.augment import Augmenter, at_speed, excerpt, mixed, reverberated
from sameone.features.synthesis import RATE, rms
from sameone.media.sound import Sound
from sameone.training.config import Augment
from sameone.voice.listening import LEVEL, Listener, telephone_band

Read = TypeVar("Read")

_CACHE_BYTES = 1 << 30  # in each process: nine hours of speech
_MOST_SAMPLES = 600 * RATE  # of speech from one recording
_LEAST_SAMPLES = RATE // 2
_SYNTHETIC = 256  # noises, and as many tunes and rooms, made once and then cut at random


@dataclass(frozen=True)
class Speech:
    samples: Array  # float16, at a set level
    narrow: bool = False
    fault: str = ""


def _size(value: Speech | Array) -> int:
    return 500 + (value.samples if isinstance(value, Speech) else value).nbytes


_cache: LRUCache[Any, Any] = LRUCache(_CACHE_BYTES, _size)


@cached(
    _cache,
    key=lambda listener, each: (listener.vad, each.labels.get("source_type"), each.sound, each.channel, each.spans),
)
def speech_of(listener: Listener, segment: Segment) -> Speech:
    """Of the channel that has the most."""
    channels, narrow = defaultdict[int, list[Any]](list), False
    try:
        for stretch in listener.stretches(segment):
            channels[stretch.channel].append(stretch.samples)
            narrow = stretch.narrow
            if sum(map(len, channels[stretch.channel])) > _MOST_SAMPLES:
                break
    except MediaError as error:
        return Speech(np.zeros(0), fault=error.cause)
    samples = max(map(np.concatenate, channels.values()), key=len, default=np.zeros(0))
    if len(samples) < _LEAST_SAMPLES:
        return Speech(
            np.zeros(0), fault="under half a second of speech was found" if channels else "no speech was found"
        )
    return Speech(samples.astype(np.float16), narrow)


@cached(_cache, key=lambda sound: sound)
def _recorded(sound: Sound) -> Floats:
    return next(sound.pieces(RATE, 30))[0]


@cached(_cache)
def _synthetic(kind: str, number: int) -> Floats:
    rng = np.random.default_rng([number, len(kind)])
    if kind == "room":
        return synthesis.room_response(rng)
    return synthesis.music(rng, 4 * RATE) if kind == "music" else Augmenter().noise(rng, 4 * RATE)


@dataclass(frozen=True)
class Order:
    """What one batch is made from. Whoever fills it gets the same batch."""

    seed: tuple[int, ...]
    size: int
    frames: int
    segments: Sequence[Segment]  # beyond `size`, spares for those that cannot be used
    speakers: Indices
    speeds: Indices  # for each crop, which of the speeds
    sounds: dict[str, Sequence[Sound]] = field(default_factory=dict)  # recorded noise, music, babble and rooms

    def usable(self, read: Callable[[Segment], Read]) -> tuple[list[tuple[Read, int]], dict[str, str]]:
        """The first `size` that can be read, each with its speaker; and why others could not be."""
        usable, skipped = list[tuple[Read, int]](), {}
        for segment, speaker in zip(self.segments, self.speakers.tolist(), strict=True):
            try:
                usable += [(read(segment), speaker)] if len(usable) < self.size else []
            except MediaError as error:
                skipped[segment.id] = error.cause
        return usable, skipped


@dataclass(frozen=True)
class Batch:
    inputs: Floats
    labels: Indices
    skipped: dict[str, str]


@dataclass(frozen=True)
class Cropper:
    listener: Listener
    augment: Augment

    def __call__(self, order: Order) -> Batch:
        usable, skipped = order.usable(self._speech)
        rng, crops, labels = np.random.default_rng(order.seed), [], []
        for (speech, speaker), speed in zip(usable * order.size, order.speeds.tolist(), strict=False):
            others = [each.samples for each, other in usable if other != speaker]
            samples = self._sound(
                speech, self.augment.speeds[speed], (order.frames + 3) * RATE // 100, order, others, rng
            )
            crops.append(self._features(samples, order.frames, rng))
            labels.append(speaker * len(self.augment.speeds) + speed)  # another speed is another voice
        return Batch(np.array(crops, np.float32), np.array(labels, np.int64), skipped)

    def _speech(self, segment: Segment) -> Speech:
        if (speech := speech_of(self.listener, segment)).fault:
            raise MediaError(segment.sound.name, speech.fault)
        return speech

    def _sound(
        self, speech: Speech, speed: float, count: int, order: Order, others: Sequence[Array], rng: Generator
    ) -> Floats:
        augment = self.augment

        def drawn(kind: str) -> Floats:
            recorded = order.sounds.get(kind)
            if recorded and (
                kind == "babble" or rng.random() < 0.6
            ):  # a few recordings alone would be learned by heart
                return _recorded(recorded[int(rng.integers(len(recorded)))])
            return (
                others[int(rng.integers(len(others)))]
                if kind == "babble"
                else _synthetic(kind, int(rng.integers(_SYNTHETIC)))
            )

        samples = at_speed(excerpt(speech.samples, int(count * speed) + 2, rng), speed)[:count]
        if rng.random() < augment.room:
            samples = reverberated(samples, drawn("room"))
        chances = np.cumsum([augment.noise, augment.music, augment.babble if others or "babble" in order.sounds else 0])
        if (choice := int(np.searchsorted(chances, rng.random(), "right"))) < len(chances):
            kind, layers, quieter = (("noise", 1, 0), ("music", 1, 3), ("babble", int(rng.integers(3, 8)), 10))[choice]
            background = np.sum([excerpt(drawn(kind), count, rng) for _ in range(layers)], axis=0)
            samples = mixed(samples, background, rng.uniform(*augment.snr) + quieter)
        if rng.random() < augment.microphone:
            samples = synthesis.coloured(samples, rng, rng.uniform(1, 4))
        if telephoned := rng.random() < augment.telephone:
            samples = Augmenter().by_telephone(samples, rng)
        return telephone_band(samples) if telephoned or speech.narrow else samples

    def _features(self, samples: Floats, frames: int, rng: Generator) -> Floats:
        front_end = self.listener.front_end
        samples = samples * np.float32(LEVEL / rms(samples))
        features = front_end(samples if front_end.rate == RATE else soxr.resample(samples, RATE, front_end.rate))
        features = front_end.centred(front_end.slid(np.resize(features, (frames, front_end.width))))
        if rng.random() < self.augment.masks:
            means, (length, width) = features.mean(axis=0), rng.integers(np.array(features.shape) // 8 + 1)
            time, band = rng.integers(features.shape)
            features[time : time + length], features[:, band : band + width] = means, means[band : band + width]
        return features
