"""Versioned `.npz` files: arrays and a JSON header, with no pickles."""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from sameone.arrays import Array
from sameone.errors import InputError
from sameone.storage.files import new_file

FORMAT_VERSION = 1
_HEADER = "sameone"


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
        with path.open("rb") if content is None else io.BytesIO(content) as file, np.lib.npyio.NpzFile(file) as archive:
            arrays = {name: archive[name] for name in ((_HEADER, *only) if only else archive)}
        header = json.loads(str(arrays.pop(_HEADER))) if _HEADER in arrays or not foreign else {}
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
        raise InputError(f"{path}: not a readable {kind} file ({error})") from error
    if header.get("version", 0) > FORMAT_VERSION:
        raise InputError(f"{path}: written by a newer Sameone (format {header['version']}); upgrade to open it")
    if header.get("kind", kind) != kind:
        raise InputError(f"{path}: is a {header['kind']} file, where a {kind} file is needed")
    return header, arrays
