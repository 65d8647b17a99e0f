"""Turns a reference population's recordings into the many conditions that `verify` will meet."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import numpy as np

from sameone.arrays import Floats
from sameone.corpus.segments import Segment
from sameone.features import degrade, synthesis
from sameone.features.augment import Augmenter, mixed
from sameone.media.contents import Modality
from sameone.system.pairing import check_enough_people

_MOST_RECORDINGS = 1200
_MOST_EACH = {"voice": 16, "face": 6}
_CHANNELS = 40  # of each kind: few enough that strangers often share one
_KINDS = ("clean", "clean", "room", "telephone", "telephone")


@lru_cache(maxsize=2 * _CHANNELS)
def _noise(seed: int) -> Floats:
    return Augmenter().noise(np.random.default_rng([seed, 1]), 6 * synthesis.RATE)


@dataclass(frozen=True)
class Simulation:
    """One made-up channel, and how much of a recording is heard through it."""

    kind: str
    seed: int
    seconds: float

    def __call__(self, samples: Floats) -> Floats:
        rng, augmenter = np.random.default_rng(self.seed), Augmenter()
        level = np.cumsum(samples**2, dtype=np.float64)
        start = max(0, int(np.searchsorted(level, level[-1] / 50)) - synthesis.RATE // 10)  # where the sound begins
        samples = samples[start : start + int(self.seconds * synthesis.RATE)]
        if self.kind == "clean":
            return samples
        if rng.random() < (0.7 if self.kind == "room" else 0.15):
            samples = augmenter.in_room(samples, rng)
        samples = mixed(synthesis.coloured(samples, rng, 3), _noise(self.seed), rng.uniform(5, 30))
        return augmenter.by_telephone(samples, rng) if self.kind == "telephone" else samples


@dataclass(frozen=True)
class Degradation:
    kind: str
    seed: int

    def __call__(self, image: Any, eyes: float) -> Any:
        return degrade.degraded(image, self.kind, eyes, np.random.default_rng(self.seed))


def _copies_of_voice(segment: Segment, rng: np.random.Generator) -> Iterator[tuple[str, Segment]]:
    """As it is, cut short, in a room, and by telephone."""
    for number, kind in enumerate(_KINDS):
        seed = 0 if kind == "clean" else int(rng.integers(_CHANNELS)) + _CHANNELS * (kind == "room")
        seconds = 30 if number in (0, 3) else float(np.exp(rng.uniform(np.log(0.8), np.log(12))))
        yield f"{kind} {seed}", replace(segment, effect=Simulation(kind, seed, seconds))


def _copies_of_face(segment: Segment, rng: np.random.Generator) -> Iterator[tuple[str, Segment]]:
    """As it is, and in two of the ways that a picture can be poor."""
    yield "clean", segment
    for kind in rng.choice(degrade.KINDS, 2, replace=False).tolist():
        yield kind, replace(segment, degrade=Degradation(kind, int(rng.integers(1 << 30))))


def _in_turns(groups: Sequence[Sequence[Segment]]) -> list[Segment]:
    return [segment for turn in zip_longest(*groups) for segment in turn if segment]


def originals(left_out: dict[str, str]) -> dict[str, str]:
    """Of the copies that could not be used, those that are a recording as it is."""
    return {name.removesuffix(" (0)"): why for name, why in left_out.items() if name.endswith(" (0)")}


def simulated(segments: Sequence[Segment], modality: Modality) -> list[Segment]:
    """Copies of an even sample of the recordings, in many conditions."""
    people: dict[str, dict[str, list[Segment]]] = defaultdict(lambda: defaultdict(list))
    for segment in segments:
        if subject := segment.labels.get("subject"):
            people[subject][segment.labels.get("session", "")].append(segment)
    recordings = [_in_turns(list(sessions.values()))[: _MOST_EACH[modality]] for sessions in people.values()]
    check_enough_people(sum(len(each) > 1 for each in recordings))
    recordings = sorted(recordings, key=len, reverse=True)[: _MOST_RECORDINGS // 4]
    rng, copies = np.random.default_rng(0), []
    for segment in _in_turns(recordings)[:_MOST_RECORDINGS]:
        made = (_copies_of_voice if modality == "voice" else _copies_of_face)(segment, rng)
        for number, (condition, copy) in enumerate(made):
            labels = {**segment.labels, "recording": segment.id, "simulated": condition, "source_type": ""}
            copies.append(replace(copy, id=f"{segment.id} ({number})", labels=labels))
    return copies
