"""The one gate for sound: a path, an open file or an array comes out as a stream of blocks."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import soxr

from sameone.arrays import Array, Floats
from sameone.errors import InputError, MediaError
from sameone.media.containers import decode_container
from sameone.media.sphere import MAGIC, decode_sphere
from sameone.media.stream import BLOCK, Stream, Unreadable, to_float

Source = str | os.PathLike[str] | BinaryIO | tuple[Array, int]

LONGEST_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Sound:
    """A source that can be read more than once, and sent to another process."""

    name: str
    content: str | bytes | tuple[Array, int]  # a path, a file's bytes, or samples with their rate

    @classmethod
    def of(cls, source: Source) -> "Sound":
        if isinstance(source, str | os.PathLike):
            return cls(os.fspath(source), os.path.abspath(source))
        if isinstance(source, tuple) and len(source) == 2 and np.ndim(source[1]) == 0:
            return cls("the array", (np.asarray(source[0]), int(source[1])))
        if hasattr(source, "read") and not isinstance(source, io.TextIOBase | tuple):
            start = source.tell() if source.seekable() else None
            content = source.read()
            if start is not None:
                source.seek(start)  # so that the caller can pass the same file again
            return cls(str(getattr(source, "name", "the open file")), content)
        forms = "a path, a file opened in binary mode, or (samples, rate)"
        raise InputError(f"cannot read sound from {type(source).__name__}; give {forms}")

    def size(self) -> int:
        """In bytes, as a rough measure of the work that it is."""
        if isinstance(self.content, str):
            return os.path.getsize(self.content) if os.path.isfile(self.content) else 0
        return len(self.content) if isinstance(self.content, bytes) else self.content[0].nbytes

    def pieces(self, rate: int, seconds: float) -> Iterator[Floats]:
        """The sound as [channels, samples] at `rate`, in pieces of `seconds`; the last has up to twice that."""
        size = round(seconds * rate)
        held: list[Floats] = []
        total = count = 0
        with self.opened() as stream:
            for block in _resampled(stream, rate):
                held.append(block)
                total, count = total + block.shape[1], count + block.shape[1]
                if total > LONGEST_SECONDS * rate:
                    raise Unreadable(f"it is longer than the limit of {LONGEST_SECONDS // 3600} hours")
                while count >= 2 * size:
                    joined = np.concatenate(held, axis=1)
                    yield joined[:, :size]
                    held, count = [joined[:, size:]], count - size
            if not total:
                raise Unreadable("it holds no samples")
        yield np.concatenate(held, axis=1)

    def read(self, rate: int) -> Floats:
        """The whole sound as [channels, samples]."""
        return np.concatenate(list(self.pieces(rate, 60)), axis=1)

    @contextmanager
    def opened(self) -> Iterator[Stream]:
        """The stream at its own rate. Any failure to read it becomes a `MediaError` with this sound's name."""
        try:
            with ExitStack() as stack:
                if isinstance(self.content, tuple):
                    yield _from_array(*self.content)
                    return
                file = io.BytesIO(self.content) if isinstance(self.content, bytes) else _open(self.content)
                head = stack.enter_context(file).read(len(MAGIC))
                if not head:
                    raise Unreadable("the file is empty")
                file.seek(0)
                yield decode_sphere(file) if head == MAGIC else stack.enter_context(decode_container(file))
        except Unreadable as error:
            raise MediaError(self.name, str(error)) from error
        except OSError as error:
            raise MediaError(self.name, (error.strerror or str(error)).lower()) from error


def _open(path: str) -> BinaryIO:
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode):
        raise Unreadable(f"it is {'a folder' if stat.S_ISDIR(mode) else 'a pipe or a device'}, not a file")
    return open(path, "rb")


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
