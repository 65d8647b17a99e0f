"""Versioned `.npz` files: arrays and a JSON header, with no pickles."""

import io
import json
import math
import sys
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from sameone.arrays import Array
from sameone.errors import InputError
from sameone.storage.files import new_file

FORMAT_VERSION = 1
_HEADER = "sameone"
_FREELY, _MOST_PACKED = 1 << 28, 100  # bytes, and the ratio beyond those; real vectors hardly compress
_DAMAGE: tuple[type[Exception], ...] = (
    zipfile.BadZipFile,
    zlib.error,
    TokenError,
    SyntaxError,
    ValueError,
    TypeError,
    KeyError,
    EOFError,
    OSError,
)
_DAMAGE += (RuntimeError, OverflowError)


def write_archive(path: Path, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    with new_file(path, private=True) as draft, draft.open("wb") as file:
        dump_archive(file, kind, header, arrays)


def dump_archive(file: BinaryIO, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    described = json.dumps({"kind": kind, "version": FORMAT_VERSION, **header})
    content: dict[str, Any] = {_HEADER: np.array(described), **arrays}
    np.savez(file, allow_pickle=False, **content)


def read_archive(
    path: Path, kind: str, foreign: bool = False, only: Sequence[str] = (), content: bytes | None = None
) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header, and all the arrays or `only` some. With `foreign`, another program's file has an empty header.

    Given its `content`, the path only names it in messages.
    """
    try:
        with path.open("rb") if content is None else io.BytesIO(content) as file, zipfile.ZipFile(file) as archive:
            members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
            if sum(each.file_size for each in members.values()) > _FREELY + _MOST_PACKED * file.seek(0, io.SEEK_END):
                raise ValueError(f"it unzips to over {_MOST_PACKED} times its size")
            arrays = {name: _array(archive, members[name]) for name in ((_HEADER, *only) if only else members)}
        header = dict(json.loads(str(arrays.pop(_HEADER)))) if _HEADER in arrays or not foreign else {}
        version = int(header.get("version", 0))
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except (PermissionError, IsADirectoryError):
        raise
    except _DAMAGE as error:
        raise InputError(f"{path}: not a readable {kind} file ({error})") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path}: written by a newer Sameone (format {header['version']}); upgrade to open it")
    if header.get("kind", kind) != kind:
        raise InputError(f"{path}: is a {header['kind']} file, where a {kind} file is needed")
    return header, arrays


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    """NumPy would allocate whatever size the array's header claims."""
    with archive.open(member) as file:
        first = npy.read_magic(file) == (1, 0)
        shape, _, kind = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
        if math.prod(shape) * max(1, kind.itemsize) > member.file_size:
            raise ValueError(f"{member.filename} is shorter than its header says")
        file.seek(0)
        values = npy.read_array(file)
    if kind.kind == "U" and np.frombuffer(values.tobytes(), f"{kind.str[0]}u4").max(initial=0) > sys.maxunicode:
        raise ValueError(f"{member.filename} is not Unicode text")
    return values
