"""From stretches of speech to embeddings: of each as a whole, and of each voice in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from sameone.arrays import Floats, Indices
from sameone.backend.transforms import unit_rows
from sameone.corpus.segments import Spans
from sameone.features.activity import FRAMES_A_SECOND
from sameone.models.networks import LONGEST_CLIP, Network
from sameone.voice import clustering
from sameone.voice.listening import Stretch


@dataclass(frozen=True)
class Heard:
    """Some speech, reduced to what can be added up over a recording of any length."""

    vector: Floats
    seconds: float
    start: float
    end: float
    bandwidth: float
    narrow: float  # the share of it
    snr: float
    spans: Spans
    windows: Floats = field(default_factory=lambda: np.zeros(0))  # the mean of its windows' unit vectors
    window_count: int = 0

    @classmethod
    def total(cls, parts: Sequence["Heard"]) -> "Heard":
        seconds = [part.seconds + 1e-9 for part in parts]
        means: dict[str, Any] = {
            name: np.average([getattr(part, name) for part in parts], axis=0, weights=seconds)
            for name in ("vector", "bandwidth", "narrow", "snr")
        }
        means["spans"] = tuple(span for part in parts for span in part.spans)
        return cls(seconds=sum(part.seconds for part in parts), start=parts[0].start, end=parts[-1].end, **means)


def _in_clips(features: Floats) -> list[Floats]:
    """Equal clips that fit the network. Their mean embedding stands for the whole."""
    return np.array_split(features, -(-len(features) // LONGEST_CLIP))


def _embed_groups(network: Network, groups: Sequence[Sequence[Floats]]) -> list[Floats]:
    clips = [clip for group in groups for clip in group]
    return np.split(network.embed(clips), np.cumsum([len(group) for group in groups])[:-1]) if clips else []


def _windows(stretch: Stretch) -> list[Floats]:
    rows = stretch.clip()
    return [rows[at : at + clustering.WINDOW] for at in clustering.window_starts(len(rows))]


def window_vectors(network: Network, stretches: Sequence[Stretch]) -> list[Floats]:
    return [unit_rows(vectors) for vectors in _embed_groups(network, [*map(_windows, stretches)])]


def _heard(stretch: Stretch, rows: Indices | slice, clips: Floats) -> Heard:
    frames = stretch.frames[rows]
    seconds, start, end = np.array([stretch.spoken[rows].sum(), frames[0], frames[-1] + 2]) / FRAMES_A_SECOND
    breaks = np.flatnonzero(np.diff(frames) > 1)
    edges = np.column_stack([frames[np.append(0, breaks + 1)], frames[np.append(breaks, -1)] + 2]) / FRAMES_A_SECOND
    spans = tuple((first, last) for first, last in edges.tolist())
    return Heard(clips.mean(axis=0), seconds, start, end, stretch.bandwidth, stretch.narrow, stretch.snr, spans)


def hear(
    network: Network, stretches: Sequence[Stretch], split: Sequence[bool], threshold: float, only_voices: bool = False
) -> list[tuple[Heard, list[Heard]]]:
    """Each stretch as a whole and, if it is to be `split`, its voices.

    With `only_voices`, the whole of a stretch that has several is their mean, and is not embedded itself.
    """
    split_up = [index for index, wanted in enumerate(split) if wanted]
    early = [index for index, wanted in enumerate(split) if not (wanted and only_voices)]
    # In one call, so that a pair of short files fills one pack.
    first = _embed_groups(
        network,
        [_windows(stretches[index]) for index in split_up] + [_in_clips(stretches[index].clip()) for index in early],
    )
    wholes = dict(zip(early, first[len(split_up) :], strict=True))
    voices: list[tuple[int, Indices, Floats]] = []  # the stretch, the voice's rows in it, and its windows
    for index, vectors in zip(split_up, map(unit_rows, first), strict=False):
        labels = clustering.cluster(vectors, np.ones(len(vectors)), threshold, stretches[index].narrow)
        owners = clustering.frame_voices(vectors, labels, stretches[index].frames)
        voices += [(index, np.flatnonzero(owners == label), vectors[labels == label]) for label in np.unique(owners)]
    needed = [index not in wholes or len(rows) < len(stretches[index].frames) for index, rows, _ in voices]
    clips = [_in_clips(stretches[index].clip(rows)) for index, rows, _ in compress(voices, needed)]
    embedded, found = iter(_embed_groups(network, clips)), [list[Heard]() for _ in stretches]
    for (index, rows, vectors), own in zip(voices, needed, strict=True):
        voice = _heard(stretches[index], rows, next(embedded) if own else wholes[index])
        found[index].append(replace(voice, windows=vectors.mean(axis=0), window_count=len(vectors)))
    for index in set(split_up) - wholes.keys():
        wholes[index] = Heard.total(found[index]).vector[None].astype(np.float32)
    return [(_heard(stretch, slice(None), wholes[index]), found[index]) for index, stretch in enumerate(stretches)]


def joined_voices(parts: Sequence[Heard], threshold: float) -> list[Heard]:
    """The voices of a whole channel from those of its pieces, in the order in which they first speak."""
    if not parts:
        return []
    parts = sorted(parts, key=lambda part: part.start)
    means, counts = np.stack([part.windows for part in parts]), np.array([part.window_count for part in parts])
    labels = clustering.cluster(means, counts, threshold, any(part.narrow for part in parts))
    return [Heard.total([parts[i] for i in np.flatnonzero(labels == label)]) for label in range(labels.max() + 1)]
