"""Kaldi's vectors, matrices and PLDA models, alone or in ark and scp tables."""

import mmap
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from sameone.arrays import Array, Floats
from sameone.errors import InputError
from sameone.storage.files import new_file

_BINARY = b"\0B"
_TOKEN = re.compile(rb"\s*(\S{1,4096})[ \t]")
_TEXT_OBJECT = re.compile(rb"\s*\[([^\]]*)\]")
_KEYED_VECTOR = re.compile(rb"(\S{1,4096}) \0BFV \x04(....)", re.DOTALL)
_BLANK = re.compile(rb"\s*\Z")
_PLAIN = {b"FV": ("<f4", 1), b"DV": ("<f8", 1), b"FM": ("<f4", 2), b"DM": ("<f8", 2)}


class Cursor:
    """A cursor over a file's bytes. NumPy checks each size against what is left, before anything is allocated."""

    def __init__(self, data: bytes | mmap.mmap) -> None:
        self.data = data
        self.at = 0

    def _match(self, pattern: re.Pattern[bytes]) -> bytes:
        found = pattern.match(self.data, self.at)
        if not found:
            raise ValueError(f"unexpected content at byte {self.at}")
        self.at = found.end()
        return found[1]

    def token(self) -> bytes:
        return self._match(_TOKEN)

    def skip_past(self, text: str) -> None:
        if (found := self.data.find(text.encode(), self.at)) < 0:
            raise ValueError(f"it lacks {text.strip()}")
        self.at = found + len(text.encode())

    def number(self, binary: bool) -> float:
        if not binary:
            return float(self.token())
        return self._unpack("<d" if self._unpack("b")[0] == 8 else "<f")[0]

    def is_binary(self) -> bool:
        binary = self.data[self.at : self.at + 2] == _BINARY
        self.at += 2 * binary
        return binary

    def _unpack(self, layout: str) -> tuple[int, ...]:
        values = struct.unpack_from(layout, self.data, self.at)
        self.at += struct.calcsize(layout)
        return values

    def _array(self, dtype: str, *shape: int) -> Array:
        if min(shape) < 0:
            raise ValueError("a negative size")
        values = np.ndarray(shape, dtype, self.data, self.at)
        self.at += values.nbytes
        return values.copy()

    def value(self, binary: bool) -> Floats:
        """One vector or matrix."""
        if not binary:
            text = self._match(_TEXT_OBJECT)
            lines = np.array([line.split() for line in text.splitlines() if line.strip()], np.float64)
            return lines if b"\n" in text else lines.ravel()
        kind = self.token()
        if kind in _PLAIN:
            dtype, dimensions = _PLAIN[kind]
            return self._array(dtype, *self._unpack("<" + "xi" * dimensions))
        if kind not in (b"CM", b"CM2", b"CM3"):
            raise ValueError(f"an object of type {kind[:20]!r}")
        least, span, rows, columns = self._unpack("<ffii")
        if kind != b"CM":
            dtype, top = ("<u2", 65535) if kind == b"CM2" else ("u1", 255)
            return least + span / top * self._array(dtype, rows, columns)
        quartiles = least + span / 65535 * self._array("<u2", columns, 4)
        codes = self._array("u1", columns, rows)
        knots = np.array([0, 64, 192, 255])
        piece = np.searchsorted(knots[1:3], codes)
        low, high = np.take_along_axis(quartiles, piece, 1), np.take_along_axis(quartiles, piece + 1, 1)
        return (low + (high - low) * (codes - knots[piece]) / np.diff(knots)[piece]).T


@contextmanager
def reading(path: Path) -> Iterator[Cursor]:
    try:
        with path.open("rb") as file:
            yield Cursor(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {str(error.strerror).lower()}") from error
    except (ValueError, TypeError, OverflowError, struct.error) as error:
        raise InputError(f"{path}: not a Kaldi file, or one that is cut off or damaged ({error})") from error


def read_object(path: Path) -> Floats:
    """A file with one vector or matrix, such as `mean.vec` or `transform.mat`."""
    with reading(path) as reader:
        return reader.value(reader.is_binary())


def read_plda(path: Path) -> tuple[Floats, Floats, Floats]:
    """The mean, the transform and psi."""
    with reading(path) as reader:
        binary = reader.is_binary()
        if reader.token() != b"<Plda>":
            raise ValueError("it does not begin with <Plda>")
        mean, transform, psi = (reader.value(binary) for _ in range(3))
        if transform.shape != (psi.size, mean.size):
            raise ValueError("its sizes disagree")
        return mean, transform, psi


def read_ark(path: Path) -> Iterator[tuple[str, Floats]]:
    with reading(path) as reader:
        data = reader.data
        while not _BLANK.match(data, reader.at):
            # Nearly every ark is of plain vectors, and one match for each saves several calls of the general way.
            while found := _KEYED_VECTOR.match(data, reader.at):
                vector = np.frombuffer(data, "<f4", int.from_bytes(found[2], "little"), found.end())
                reader.at = found.end() + vector.nbytes
                yield found[1].decode(), vector
            if not _BLANK.match(data, reader.at):
                yield reader.token().decode(), reader.value(reader.is_binary())


def read_scp(path: Path, text: str) -> Iterator[tuple[str, Floats]]:
    """The objects that the lines of an scp file point at. A command in place of a file is never run."""
    places: dict[str, list[tuple[str, int]]] = {}
    for line in filter(str.strip, text.splitlines()):
        found = re.fullmatch(r"\s*(\S+)\s+(.*[^|\s]):(\d+)\s*", line)
        if not found:
            raise InputError(f"{path}: '{line[:80]}' is not of the form 'key file.ark:offset'; commands are not run")
        places.setdefault(found[2], []).append((found[1], int(found[3])))
    for name, entries in places.items():
        # Kaldi's paths are relative to where it was run; a folder that has been moved holds its arks beside the scp.
        candidates = (Path(name), path.parent / name, path.parent / Path(name).name)
        with reading(next((ark for ark in candidates if ark.exists()), Path(name))) as reader:
            for key, reader.at in entries:
                yield key, reader.value(reader.is_binary())


def _binary(values: Floats, double: bool) -> bytes:
    kind = ("D" if double else "F") + ("V" if values.ndim == 1 else "M")
    sizes = b"".join(struct.pack("<bi", 4, size) for size in values.shape)
    return f"{kind} ".encode() + sizes + values.astype("<f8" if double else "<f4").tobytes()


def write_object(path: Path, values: Floats) -> None:
    path.write_bytes(_BINARY + _binary(values, double=values.ndim == 1))


def write_plda(path: Path, mean: Floats, transform: Floats, psi: Floats) -> None:
    content = b"".join(_binary(values, double=True) for values in (mean, transform, psi))
    path.write_bytes(_BINARY + b"<Plda> " + content + b"</Plda> ")


def write_ark(path: Path, keys: Sequence[str], vectors: Floats) -> None:
    """An ark file, and beside it the scp file that indexes it."""
    if spaced := [key for key in keys if len(key.split()) != 1]:
        raise InputError(f"Kaldi's keys cannot hold spaces, as '{spaced[0]}' does; write an .npz file instead")
    with (
        new_file(path.with_suffix(".scp")) as index_draft,
        new_file(path, private=True) as draft,
        draft.open("wb") as ark,
        index_draft.open("w", encoding="utf-8") as index,
    ):
        for key, vector in zip(keys, vectors, strict=True):
            ark.write(f"{key} ".encode())
            index.write(f"{key} {path.absolute()}:{ark.tell()}\n")
            ark.write(_BINARY + _binary(vector, double=False))
