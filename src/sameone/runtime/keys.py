"""Digests of all that a result depends on: values, parts, and the code and libraries behind them."""

import dataclasses
import hashlib
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from sameone.parts import Part, part_name

_PACKAGE = Path(__file__).parent.parent
_INTERFACES = ("cli", "server", "gallery")
_AFTER_EXTRACTION = ("system", "calibration", "report")
_LIBRARIES = ("av", "numpy", "onnxruntime", "openvino", "pillow", "polars", "scipy", "soxr", "torch")


@cache
def versions() -> dict[str, str]:
    from importlib import metadata  # slow to import

    return {name: each.version for name in _LIBRARIES for each in [*metadata.distributions(name=name)][:1]}


@cache
def source_digest(extraction: bool = False) -> str:
    """Of Sameone's own code or, for `extraction`, of the part that can change what an extractor finds."""
    skipped, content = _INTERFACES + _AFTER_EXTRACTION * extraction, hashlib.sha256()
    for path in sorted(
        each for pattern in ("**/*.py", "report/*.html", "features/*.npz") for each in _PACKAGE.glob(pattern)
    ):
        if path.relative_to(_PACKAGE).parts[0] not in skipped:
            content.update(path.read_bytes())
    return content.hexdigest()


def _own_files(kind: type) -> list[Path]:
    """The modules that define a user's part, and the user's other modules that those draw on."""
    installed = [_PACKAGE, *(Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib"))]
    waiting, files = [sys.modules.get(each.__module__) for each in kind.__mro__], dict[Path, None]()
    family = kind.__module__.partition(".")[0]
    while waiting:
        module = waiting.pop()
        if not (module and getattr(module, "__file__", None)) or (path := Path(str(module.__file__))) in files:
            continue
        if module.__name__.partition(".")[0] == family or not any(map(path.is_relative_to, installed)):
            files[path] = None
            for value in vars(module).values():
                source = getattr(value, "__module__", "")
                waiting.append(value if isinstance(value, ModuleType) else sys.modules.get(str(source)))
    return sorted(path for path in files if path.is_file())


def _pieces(value: Any) -> Iterator[Any]:
    if isinstance(value, Part):
        yield (name := part_name(type(value))).encode()
        yield from (path.read_bytes() for path in (_own_files(type(value)) if ":" in name else ()))
        yield from _pieces(value.settings() | value.state())
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype}{value.shape}".encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    elif dataclasses.is_dataclass(value):
        yield from _pieces(vars(value))
    elif isinstance(value, Mapping | list | tuple):
        yield f"[{len(value)}".encode()
        for item in sorted(value.items()) if isinstance(value, Mapping) else value:
            yield from _pieces(item)
    else:
        yield f"{value.item() if isinstance(value, np.generic) else value!r},".encode()


def digest(*values: Any, extraction: bool = False) -> str:
    content = hashlib.sha256()
    for piece in _pieces((source_digest(extraction), versions(), *values)):
        content.update(piece)
    return content.hexdigest()[:32]
