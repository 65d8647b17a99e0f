"""A user's file or array, before it is read as sound or as pictures."""

import hashlib
import io
import os
import re
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import BinaryIO, Self

import numpy as np

from sameone.arrays import Array
from sameone.errors import InputError, MediaError
from sameone.media.stream import Unreadable

Source = str | os.PathLike[str] | BinaryIO | tuple[Array, int] | Array

_WORD = r"""'([^']*)'|"([^"]*)"|([^\s'"|<]+)"""
LONGEST_SECONDS = 24 * 3600
TOO_LONG_START = "it is longer than the limit of"


def too_long(limit: float) -> str:
    return f"{TOO_LONG_START} {f'{limit / 3600:g} hours' if limit > 3600 else f'{limit:g} seconds'}"


@dataclass(frozen=True)
class Command:
    """A shell line from a `wav.scp`, which the user has allowed. What it prints is the file."""

    line: str
    folder: str  # where it is run

    def paths(self) -> list[str]:
        return [os.path.join(self.folder, "".join(word)) for word in re.findall(_WORD, self.line)]

    def run(self) -> BinaryIO:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        done = subprocess.run(
            self.line, shell=True, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.PIPE
        )
        if done.returncode:
            file.close()
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise Unreadable(f"its command ended with status {done.returncode}: {said[:200]}")
        file.seek(0)
        return file


@dataclass(frozen=True)
class Recording:
    """A source that can be read more than once, and sent to another process."""

    name: str
    content: str | bytes | Command | tuple[Array, int] | Array  # also a path, samples with their rate, or RGB pixels
    faults: set[str] = field(default_factory=set, compare=False)  # what reading a video met, and went on past
    window: tuple[float, float] | None = None  # seconds; the sound is only this much, as in Kaldi's `segments`
    longest: float = LONGEST_SECONDS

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
        return cls(other.name, other.content, other.faults, other.window, other.longest)

    def size(self) -> int:
        """In bytes, as a rough measure of the work that it is."""
        if self.window or isinstance(self.content, Command):
            return 0
        if isinstance(self.content, str):
            return os.path.getsize(self.content) if os.path.isfile(self.content) else 0
        if isinstance(self.content, bytes):
            return len(self.content)
        return (self.content[0] if isinstance(self.content, tuple) else self.content).nbytes

    def digest(self) -> str:
        """The SHA-256 of the file, or of the array's values."""
        with self.reading() as file:
            if file:
                return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
        return hashlib.sha256(
            np.ascontiguousarray(self.content[0] if isinstance(self.content, tuple) else self.content).data
        ).hexdigest()

    def stamp(self) -> tuple[object, ...]:
        """For a file, or for the files that a command names. A copy that keeps the old dates still changes `ctime`."""
        content, facts = self.content, []
        assert isinstance(content, str | Command)
        for path in [content] if isinstance(content, str) else content.paths():
            with suppress(OSError, ValueError):
                if stat.S_ISREG((found := os.stat(path)).st_mode):
                    facts.append((found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino))
        return resolved(content) if isinstance(content, str) else content, self.window, facts

    @contextmanager
    def reading(self) -> Iterator[BinaryIO | None]:
        """The file, or None for an array. Any failure to read it becomes a `MediaError` with this recording's name."""
        try:
            if not isinstance(self.content, str | bytes | Command):
                yield None
                return
            with _open(self.content) as file:
                if not file.read(1):
                    raise Unreadable("the file is empty")
                file.seek(0)
                yield file
        except Unreadable as error:
            raise MediaError(self.name, str(error)) from error
        except OSError as error:
            raise MediaError(self.name, (error.strerror or str(error)).lower()) from error


@lru_cache(maxsize=1024)
def _resolved_folder(folder: str) -> str:
    return os.path.realpath(folder)


def resolved(path: str) -> str:
    """One name for a file, through whichever linked folder it is reached."""
    folder, name = os.path.split(os.path.abspath(path))
    return os.path.join(_resolved_folder(folder), name)


def _open(content: str | bytes | Command) -> BinaryIO:
    if not isinstance(content, str):
        return io.BytesIO(content) if isinstance(content, bytes) else content.run()
    mode = os.stat(content).st_mode
    if not stat.S_ISREG(mode):
        raise Unreadable(f"it is {'a folder' if stat.S_ISDIR(mode) else 'a pipe or a device'}, not a file")
    return open(content, "rb")
