"""Lays clips of any length side by side in one static shape, which engines run much faster than changing ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sameone.arrays import Floats

_NEVER = -1e4  # added to an attention logit


@dataclass(frozen=True)
class Slot:
    """Where one clip lies in a pack, in input frames."""

    clip: int
    start: int
    length: int

    def at(self, stride: int) -> slice:
        """The clip's frames after the network has thinned them by `stride`."""
        return slice(self.start // stride, -(-(self.start + self.length) // stride))


@dataclass(frozen=True)
class Layout:
    """The static shape of a network's input, and the rules that keep its clips from meeting."""

    stride: int  # input frames for each of the network's coarsest; clips start at multiples of it
    gap: int  # zero frames between clips: the reach of the widest convolution
    segment: int = 0  # output frames in a context segment, if the network has them
    frames: int = 2048
    rows: int = 24  # the most clips, or segments, in a pack

    def _cost(self, length: int) -> tuple[int, int]:
        # bf16 products are summed in pairs, so a clip at an odd step would round differently from one at an even step.
        steps, pair = -(-length // self.stride), 2 * self.stride
        return -(-(steps * self.stride + self.gap) // pair) * pair, -(-steps // self.segment) if self.segment else 1

    def pack(self, lengths: Sequence[int]) -> list[list[Slot]]:
        """Fills one pack after another: the longest clip left, then the subset that comes closest to full."""
        costs = [self._cost(length) for length in lengths]
        waiting = sorted(range(len(lengths)), key=lambda clip: -lengths[clip])
        packs = []
        while waiting:
            first, *others = waiting
            room = max(0, self.frames + self.gap - costs[first][0])
            chosen = _closest_subset([costs[clip][0] for clip in others], room)
            slots, start, segments = [], 0, 0
            for clip in [first, *(others[index] for index in chosen)]:
                if segments + costs[clip][1] <= self.rows:
                    slots.append(Slot(clip, start, lengths[clip]))
                    start, segments = start + costs[clip][0], segments + costs[clip][1]
            placed = {slot.clip for slot in slots}
            waiting = [clip for clip in waiting if clip not in placed]
            packs.append(slots)
        return packs

    def shape(self, kind: str, frames: int) -> tuple[int, ...]:
        """Of the input that tells a graph where the clips lie, among so many frames."""
        if kind in ("mask", "length", "apart"):
            return 1, 1, frames if kind == "apart" else 1, frames
        return (self.rows, frames) if kind in ("mean", "context") else (frames, self.rows)

    def feed(self, name: str, slots: Sequence[Slot], clips: Sequence[Floats]) -> Floats:
        """One input of a pack's graph: the features, or a kind of `_marks` and its stride."""
        if name != "features":
            kind, stride = name.split()
            return self._marks(kind, [slot.at(int(stride)) for slot in slots], self.frames // int(stride))
        features = np.zeros((1, 1, clips[slots[0].clip].shape[1], self.frames), np.float32)
        for slot in slots:
            features[0, 0, :, slot.at(1)] = clips[slot.clip].T
        return features

    def _marks(self, kind: str, spans: Sequence[slice], frames: int) -> Floats:
        """`mean` and `context` average frames into rows, and `clip` and `segment` copy those rows back."""
        marks = np.full(self.shape(kind, frames), {"length": 2, "apart": _NEVER}.get(kind, 0), np.float32)
        size = self.segment if kind in ("context", "segment") else frames
        pieces = [(clip, slice(at, min(at + size, clip.stop))) for clip in spans for at in range(frames)[clip][::size]]
        for row, (clip, piece) in enumerate(pieces):
            if kind in ("mask", "length"):
                marks[..., clip] = 1 if kind == "mask" else clip.stop - clip.start
            elif kind == "apart":
                marks[..., clip, clip] = 0
            elif kind in ("clip", "segment"):
                marks[piece, row] = 1
            else:
                marks[row, clip] = 1 / (clip.stop - clip.start)
                marks[row, piece] += (kind == "context") / (piece.stop - piece.start)
        return marks


def _closest_subset(sizes: Sequence[int], room: int) -> list[int]:
    """The positions of the sizes whose sum is largest within `room`, favouring early ones."""
    reachable = [1]  # bit n of element i: some subset of the first i sizes sums to n
    for size in sizes:
        reachable.append((reachable[-1] | reachable[-1] << size) & ((2 << room) - 1))
        if reachable[-1] >> room:
            break
    total, chosen = reachable[-1].bit_length() - 1, []
    for index in reversed(range(len(reachable) - 1)):
        if not reachable[index] >> total & 1:
            chosen.append(index)
            total -= sizes[index]
    return chosen[::-1]
