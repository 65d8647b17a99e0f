"""Sorts short windows of speech into voices."""

from collections.abc import Sequence

import numpy as np

from sameone.arrays import Floats, Indices
from sameone.backend.statistics import group_means
from sameone.backend.transforms import unit_rows

WINDOW = 150  # frames
_LONG = 3000  # frames; beyond this a missed change of speaker costs little, so windows need not overlap
# The cosine between two groups' mean directions at which they are one voice. A telephone makes strangers alike.
_ONE_VOICE, _ONE_NARROW_VOICE = 0.7, 0.85
_STEP = 10  # frames between the places where the speaker may change
_CHANGE, _CHANGE_AT_PAUSE = 30, 5  # what that costs, in frames times cosine
_SHORT_PAUSE = 0.4  # seconds


def window_starts(frames: int) -> Indices:
    hop = WINDOW if frames > _LONG else WINDOW / 2
    return np.linspace(0, max(0, frames - WINDOW), max(1, round((frames - WINDOW) / hop) + 1)).astype(int)


def merges(means: Floats, sizes: Floats) -> list[tuple[float, int, int]]:
    """Average linkage, as (distance, kept, absorbed), over groups given by the means of their unit vectors.

    The mean cosine between two groups is the product of their means, so groups can be merged again later.
    """
    distances, sizes = 1 - means.astype(np.float64) @ means.T, sizes.astype(np.float64)
    np.fill_diagonal(distances, np.inf)
    steps, nearest, rows = [], distances.argmin(axis=1), np.arange(len(means))
    for _ in range(len(means) - 1):
        one = int(distances[rows, nearest].argmin())
        kept, absorbed = sorted((one, int(nearest[one])))
        steps.append((float(distances[kept, absorbed]), kept, absorbed))
        merged = np.average(distances[[kept, absorbed]], axis=0, weights=sizes[[kept, absorbed]])
        distances[kept], distances[:, kept], sizes[kept] = merged, merged, sizes[kept] + sizes[absorbed]
        distances[absorbed] = distances[:, absorbed] = np.inf
        # A merged group is never nearer than both its parts were, so only those nearest to one of them look again.
        stale = np.flatnonzero(((nearest == kept) | (nearest == absorbed)) & (sizes > 0) | (rows == kept))
        nearest[stale], sizes[absorbed] = distances[stale].argmin(axis=1), 0
    return steps


def cluster(means: Floats, sizes: Floats, threshold: float, narrow: bool) -> Indices:
    """A voice's number for each group of windows.

    Laughs and coughs make small, outlying groups, more of them the longer the recording. So a voice with under four
    windows and under a tenth of them all must be further from the others to stand alone.
    """
    labels = np.arange(len(means))
    for distance, kept, absorbed in merges(means, sizes):
        smaller = min(sizes[labels == kept].sum(), sizes[labels == absorbed].sum())
        if distance < (threshold + (1 - threshold) / 2 if smaller < min(4, sizes.sum() / 10) else threshold):
            labels[labels == absorbed] = kept
    while True:  # a person whose windows vary widely, as with emotion, still points one way on average
        labels = np.unique(labels, return_inverse=True)[1]
        directions = _directions(means, sizes, labels)
        cosines = np.triu(directions @ directions.T, 1)
        if cosines.max() < (_ONE_NARROW_VOICE if narrow else _ONE_VOICE):
            return labels
        kept, absorbed = divmod(int(cosines.argmax()), len(cosines))
        labels[labels == absorbed] = kept


def _directions(means: Floats, sizes: Floats, labels: Indices) -> Floats:
    return unit_rows(group_means(means * sizes[:, None], labels))


def frame_voices(windows: Floats, labels: Indices, frames: Indices) -> Indices:
    """By Viterbi: each frame goes to the voice that it is like, which seldom changes between pauses."""
    count, voices = len(frames), np.arange(labels.max() + 1)
    if len(voices) == 1:
        return np.zeros(count, int)
    likeness = windows @ _directions(windows, np.ones(len(windows)), labels).T
    sums, weights, taper = (
        np.zeros((count, len(voices))),
        np.zeros((count, 1)),
        np.hanning(WINDOW + 2)[1:-1, None] ** 0.5,
    )
    for start, row in zip(window_starts(count), likeness, strict=True):
        sums[start : start + WINDOW] += taper[: count - start] * row
        weights[start : start + WINDOW] += taper[: count - start]
    pauses = np.diff(frames, prepend=frames[0] - 1) - 1
    cuts = np.union1d(np.flatnonzero(pauses), np.arange(0, count, _STEP))
    gains = np.add.reduceat(sums / np.maximum(weights, 1e-9), cuts)
    costs = np.where(pauses[cuts], _CHANGE_AT_PAUSE / (1 + pauses[cuts] / 15), _CHANGE)
    best, came_from = np.zeros(len(voices)), []
    for gain, cost in zip(gains, costs, strict=True):
        changed = best.max() - cost
        came_from.append(np.where(best >= changed, voices, best.argmax()))
        best = np.maximum(best, changed) + gain
    path = [int(best.argmax())]
    for before in came_from[:0:-1]:
        path.append(before[path[-1]])
    return np.repeat(path[::-1], np.diff(cuts, append=count))


def bridged(spans: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """One voice's stretches of speech as turns, which run on through short pauses."""
    turns: list[tuple[float, float]] = []
    for start, end in sorted(spans):
        turns.append((turns.pop()[0] if turns and start - turns[-1][1] < _SHORT_PAUSE else start, end))
    return turns
