"""Lays clips of any length side by side in one static shape, which engines run much faster than changing ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sameone.arrays import Floats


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

    stride: int  # input frames for each output frame; clips start at multiples of it
    gap: int  # zero frames between clips: the reach of the widest convolution
    segment: int = 0  # output frames in a context segment, if the network has them
    frames: int = 2048
    segments: int = 24

    def _cost(self, length: int) -> tuple[int, int]:
        steps = -(-length // self.stride)
        return steps * self.stride + self.gap, -(-steps // self.segment) if self.segment else 0

    def pack(self, lengths: Sequence[int]) -> list[list[Slot]]:
        """Fills one pack after another: the longest clip left, then the subset that comes closest to full."""
        costs = [self._cost(length) for length in lengths]
        waiting = sorted(range(len(lengths)), key=lambda clip: -lengths[clip])
        packs = []
        while waiting:
            first, *others = waiting
            room = self.frames + self.gap - costs[first][0]
            chosen = _closest_subset([costs[clip][0] for clip in others], room)
            slots, start, segments = [], 0, 0
            for clip in [first, *(others[index] for index in chosen)]:
                if segments + costs[clip][1] <= self.segments:
                    slots.append(Slot(clip, start, lengths[clip]))
                    start, segments = start + costs[clip][0], segments + costs[clip][1]
            placed = {slot.clip for slot in slots}
            waiting = [clip for clip in waiting if clip not in placed]
            packs.append(slots)
        return packs

    def inputs(self, slots: Sequence[Slot], clips: Sequence[Floats]) -> dict[str, Floats]:
        """The features of one pack, a 0/1 mask for each stride, and the matrices that form each segment's context."""
        features = np.zeros((1, 1, clips[slots[0].clip].shape[1], self.frames), np.float32)
        for slot in slots:
            features[0, 0, :, slot.at(1)] = clips[slot.clip].T
        feeds: dict[str, Floats] = {"features": features}
        for stride in (1 << level for level in range(self.stride.bit_length())):
            mask = feeds[f"mask{stride}"] = np.zeros((1, 1, 1, self.frames // stride), np.float32)
            for slot in slots:
                mask[..., slot.at(stride)] = 1
        if self.segment:
            feeds["gather"], feeds["spread"] = self._context(slots)
        return feeds

    def _context(self, slots: Sequence[Slot]) -> tuple[Floats, Floats]:
        """Row s of the first gives segment s's mean plus its clip's mean; the second copies it to its frames."""
        gather = np.zeros((self.segments, self.frames // self.stride), np.float32)
        spread = np.zeros(gather.shape[::-1], np.float32)
        row = 0
        for slot in slots:
            span = slot.at(self.stride)
            for start in range(span.start, span.stop, self.segment):
                stop = min(start + self.segment, span.stop)
                gather[row, span] = 1 / (span.stop - span.start)
                gather[row, start:stop] += 1 / (stop - start)
                spread[start:stop, row] = 1
                row += 1
        return gather, spread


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
