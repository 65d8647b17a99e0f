"""The one gate for sound: a path, an open file or an array comes out as a stream of blocks."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain

import numpy as np
import soxr

from sameone.arrays import Array, Floats
from sameone.errors import MediaError
from sameone.media import demuxing
from sameone.media.containers import decode_container
from sameone.media.contents import NO_SOUND, kind_of
from sameone.media.recording import LONGEST_SECONDS, Recording, too_long
from sameone.media.sphere import decode_sphere
from sameone.media.stream import BLOCK, Stream, Unreadable, to_float

_HELD_SECONDS = 120  # for segments that overlap


class Sound(Recording):
    def pieces(self, rate: int, seconds: float) -> Iterator[Floats]:
        """The sound as [channels, samples] at `rate`, in pieces of `seconds`; the last has up to twice that."""
        size = round(seconds * rate)
        held: list[Floats] = []
        total = count = 0
        for block in _excerpts.blocks(self, rate, *self.window) if self.window else self.blocks(rate):
            held.append(block)
            total, count = total + block.shape[1], count + block.shape[1]
            if total > self.longest * rate:
                raise MediaError(self.name, too_long(self.longest))
            while count >= 2 * size:
                joined = np.concatenate(held, axis=1)
                yield joined[:, :size]
                held, count = [joined[:, size:]], count - size
        if not total:
            raise MediaError(self.name, "it ends before this segment starts" if self.window else "it holds no samples")
        yield np.concatenate(held, axis=1)

    def blocks(self, rate: int) -> Iterator[Floats]:
        """Of the whole file, as they are decoded."""
        with self.opened() as stream:
            yield from _resampled(stream, rate)

    def read(self, rate: int) -> Floats:
        """The whole sound as [channels, samples]."""
        return np.concatenate(list(self.pieces(rate, 60)), axis=1)

    @contextmanager
    def opened(self) -> Iterator[Stream]:
        """The stream at its own rate."""
        with self.reading() as file:
            if isinstance(self.content, tuple):
                yield _from_array(*self.content)
            elif file is None or (kind := kind_of(file)) == "photo":
                raise Unreadable(NO_SOUND)
            elif kind == "sphere":
                yield decode_sphere(file)
            else:
                with demuxing.opened(file, self.name, self.faults) as container:
                    yield decode_container(container)


class _Excerpts(threading.local):
    """Keeps its place in the last file, so that the segments of a long recording are decoded in one pass."""

    def __init__(self) -> None:
        self._source: object = None
        self._rest: Iterator[Floats] = iter(())
        self._held: deque[Floats] = deque()
        self._at = 0  # the first sample held

    def blocks(self, sound: Sound, rate: int, start: float, end: float) -> Iterator[Floats]:
        first, last = round(start * rate), round(min(end, LONGEST_SECONDS) * rate)
        source = replace(sound, window=None).stamp(), rate
        if source != self._source or first < self._at:
            self._rest, self._held, self._at = sound.blocks(rate), deque(), 0
        self._source, at = None, self._at  # a file that fails is opened again, to give its own error
        for block in chain(list(self._held), self._read_on()):
            begin, at = at, at + block.shape[1]
            while self._held and self._at + self._held[0].shape[1] <= max(first, begin - _HELD_SECONDS * rate):
                self._at += self._held.popleft().shape[1]
            if at > first:
                yield block[:, max(0, first - begin) : last - begin]
            if at >= last:
                break
        self._source = source

    def _read_on(self) -> Iterator[Floats]:
        while (block := next(self._rest, None)) is not None:
            self._held.append(block)
            yield block


_excerpts = _Excerpts()


def _from_array(samples: Array, rate: int) -> Stream:
    if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2):
        raise Unreadable("samples must be numbers, as [samples], [samples, channels] or [channels, samples]")
    rows = np.atleast_2d(samples.T if samples.shape[0] > samples.shape[-1] else samples)
    return Stream(rate, len(rows), (to_float(rows[:, at : at + BLOCK]) for at in range(0, rows.shape[1], BLOCK)))


def _resampled(stream: Stream, rate: int) -> Iterator[Floats]:
    resampler = soxr.ResampleStream(stream.rate, rate, stream.channels) if stream.rate != rate else None
    for block in stream.blocks:
        if not np.abs(block).max(initial=0) < 1e10:
            raise Unreadable("it holds samples that are not finite numbers")
        yield resampler.resample_chunk(np.ascontiguousarray(block.T)).T if resampler else block
    if resampler:
        yield resampler.resample_chunk(np.empty((0, stream.channels), np.float32), last=True).T
