"""A user's file or array, before it is read as sound or as pictures."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO, Self

import numpy as np

from sameone.arrays import Array
from sameone.errors import InputError, MediaError
from sameone.media.stream import Unreadable

Source = str | os.PathLike[str] | BinaryIO | tuple[Array, int] | Array

LONGEST_SECONDS = 24 * 3600
TOO_LONG = f"it is longer than the limit of {LONGEST_SECONDS // 3600} hours"


@dataclass(frozen=True)
class Recording:
    """A source that can be read more than once, and sent to another process."""

    name: str
    content: str | bytes | tuple[Array, int] | Array  # a path, a file's bytes, samples with their rate, or RGB pixels
    faults: set[str] = field(default_factory=set, compare=False)  # what reading a video met, and went on past

    @classmethod
    def of(cls, source: Source) -> Self:
        if isinstance(source, str | os.PathLike):
            return cls(os.fspath(source), os.path.abspath(source))
        if isinstance(source, tuple) and len(source) == 2 and np.ndim(source[1]) == 0:
            return cls("the array", (np.asarray(source[0]), int(source[1])))
        if isinstance(source, np.ndarray) and source.dtype == np.uint8 and source.shape[2:] == (3,) and source.size:
            return cls("the array", source)
        if hasattr(source, "read") and not isinstance(source, io.TextIOBase | tuple | np.ndarray):
            start = source.tell() if source.seekable() else None
            content = source.read()
            if start is not None:
                source.seek(start)  # so that the caller can pass the same file again
            return cls(str(getattr(source, "name", "the open file")), content)
        forms = "a path, a file opened in binary mode, (samples, rate), or RGB pixels as uint8 [height, width, 3]"
        raise InputError(f"cannot read a recording from {type(source).__name__}; give {forms}")

    @classmethod
    def like(cls, other: "Recording") -> Self:
        return cls(other.name, other.content, other.faults)

    def size(self) -> int:
        """In bytes, as a rough measure of the work that it is."""
        if isinstance(self.content, str):
            return os.path.getsize(self.content) if os.path.isfile(self.content) else 0
        if isinstance(self.content, bytes):
            return len(self.content)
        return (self.content[0] if isinstance(self.content, tuple) else self.content).nbytes

    @contextmanager
    def reading(self) -> Iterator[BinaryIO | None]:
        """The file, or None for an array. Any failure to read it becomes a `MediaError` with this recording's name."""
        try:
            if not isinstance(self.content, str | bytes):
                yield None
                return
            with io.BytesIO(self.content) if isinstance(self.content, bytes) else _open(self.content) as file:
                if not file.read(1):
                    raise Unreadable("the file is empty")
                file.seek(0)
                yield file
        except Unreadable as error:
            raise MediaError(self.name, str(error)) from error
        except OSError as error:
            raise MediaError(self.name, (error.strerror or str(error)).lower()) from error


def _open(path: str) -> BinaryIO:
    mode = os.stat(path).st_mode
    if not stat.S_ISREG(mode):
        raise Unreadable(f"it is {'a folder' if stat.S_ISDIR(mode) else 'a pipe or a device'}, not a file")
    return open(path, "rb")
