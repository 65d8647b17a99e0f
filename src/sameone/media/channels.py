"""Tells the sides of a call from several microphones on one scene."""

from collections.abc import Iterable

import numpy as np

from sameone.arrays import Flags, Floats

_FRAME_SECONDS = 0.05  # longer than the delay between microphones, shorter than a syllable
_SAME_SCENE = 0.7
_ECHO_FRAMES = 15
_ECHO_SHARE = 0.02  # of the energy of the loudest channel, and of this one at its own loudest


def distinct_channels(pieces: Iterable[Floats], rate: int) -> list[int]:
    """One channel, the loudest, for each scene in the sound.

    Microphones on one scene grow loud and quiet together, whatever their phase or delay. The sides of a call take
    turns. Loudness is compared on a linear scale, where the echo of one side in the other counts for little.
    Choosing a channel, rather than mixing them, cannot cancel anything.
    """
    frame = round(_FRAME_SECONDS * rate)
    framed = (piece[:, : piece.shape[1] // frame * frame].reshape(len(piece), -1, frame) for piece in pieces)
    envelopes = np.concatenate([frames.std(axis=2) for frames in framed], axis=1).astype(np.float64)
    if envelopes.shape[1] < 2:
        return [0]
    swings = envelopes - envelopes.mean(axis=1, keepdims=True)
    strength = np.linalg.norm(swings, axis=1)
    chosen: list[int] = []
    for channel in np.argsort(-strength, kind="stable").tolist():
        if all(swings[channel] @ swings[other] < _SAME_SCENE * strength[channel] * strength[other] for other in chosen):
            chosen.append(channel)
    return sorted(chosen)


def overheard(piece: Floats, channel: int, hop: int) -> Flags:
    """For each `hop` samples, whether the channel holds only the faint echo of another."""
    frames = piece[:, : piece.shape[1] // hop * hop].reshape(len(piece), -1, hop)
    energies = np.pad(frames.var(axis=2), ((0, 0), (_ECHO_FRAMES, _ECHO_FRAMES)))
    around = np.lib.stride_tricks.sliding_window_view(energies, 2 * _ECHO_FRAMES + 1, axis=1).mean(axis=2)
    return around[channel] < _ECHO_SHARE * np.minimum(around.max(axis=0), around[channel].max())
