"""Sorts short windows of speech into voices."""

import numpy as np

from sameone.arrays import Floats, Indices

WINDOW = 150  # frames
_LONG = 3000  # frames; beyond this a missed change of speaker costs little, so windows need not overlap


def window_starts(frames: int) -> Indices:
    hop = WINDOW if frames > _LONG else WINDOW / 2
    return np.linspace(0, max(0, frames - WINDOW), max(1, round((frames - WINDOW) / hop) + 1)).astype(int)


def merges(means: Floats, sizes: Floats) -> list[tuple[float, int, int]]:
    """Average linkage, as (distance, kept, absorbed), over groups given by the means of their unit vectors.

    The mean cosine between two groups is the product of their means, so groups can be merged again later.
    """
    distances, sizes = 1 - means.astype(np.float64) @ means.T, sizes.astype(np.float64)
    np.fill_diagonal(distances, np.inf)
    steps = []
    for _ in range(len(means) - 1):
        kept, absorbed = sorted(divmod(int(distances.argmin()), len(means)))
        steps.append((float(distances[kept, absorbed]), kept, absorbed))
        merged = np.average(distances[[kept, absorbed]], axis=0, weights=sizes[[kept, absorbed]])
        distances[kept], distances[:, kept], sizes[kept] = merged, merged, sizes[kept] + sizes[absorbed]
        distances[absorbed] = distances[:, absorbed] = np.inf
    return steps


def cluster(means: Floats, sizes: Floats, threshold: float) -> Indices:
    """A voice's number for each group of windows.

    Laughs and coughs make small, outlying groups, more of them the longer the recording. So a voice with under four
    windows and under a tenth of them all must be further from the others to stand alone.
    """
    labels = np.arange(len(means))
    for distance, kept, absorbed in merges(means, sizes):
        smaller = min(sizes[labels == kept].sum(), sizes[labels == absorbed].sum())
        if distance < (threshold + (1 - threshold) / 2 if smaller < min(4, sizes.sum() / 10) else threshold):
            labels[labels == absorbed] = kept
    return np.unique(labels, return_inverse=True)[1]


def frame_voices(starts: Indices, labels: Indices, frames: int) -> Indices:
    """Gives each frame to the voice whose windows cover it most centrally."""
    votes = np.zeros((frames, labels.max() + 1))
    taper = np.hanning(WINDOW + 2)[1:-1]
    for start, label in zip(starts, labels, strict=True):
        votes[start : start + WINDOW, label] += taper[: frames - start]
    return votes.argmax(axis=1)
