"""Reads the tensors of a PyTorch checkpoint without PyTorch, and without running its code."""

import pickle
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sameone.errors import InputError

_STORAGES = {"FloatStorage": "<f4", "DoubleStorage": "<f8", "HalfStorage": "<f2", "LongStorage": "<i8"}


def _tensor(storage: NDArray[Any], offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any) -> Any:
    size = storage.itemsize
    # Unlike as_strided, this constructor refuses a view that leaves its buffer.
    return np.ndarray(shape, storage.dtype, storage, offset * size, tuple(step * size for step in strides))


class _TensorsOnly(pickle.Unpickler):
    """The equivalent of `weights_only`: no name resolves but those of dictionaries and tensors."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._folder = archive.namelist()[0].partition("/")[0]
        super().__init__(archive.open(f"{self._folder}/data.pkl"))

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return lambda *arguments: _tensor(*arguments)
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        if module == "torch" and name in _STORAGES:
            return _STORAGES[name]
        raise pickle.UnpicklingError(f"it holds code or objects ({module}.{name}), not only tensors")

    def persistent_load(self, pid: Any) -> NDArray[Any]:
        _, dtype, key, *_ = pid
        return np.frombuffer(self._archive.read(f"{self._folder}/data/{key}"), dtype)


def read_checkpoint(path: Path) -> tuple[dict[str, NDArray[Any]], dict[str, Any]]:
    """The state dict in a file written by `torch.save`, flat or under `state_dict`, and any `model_config`."""
    try:
        with zipfile.ZipFile(path) as archive:
            content = _TensorsOnly(archive).load()
        tensors = content.get("state_dict", content)
        arrays = {str(name): value for name, value in tensors.items() if isinstance(value, np.ndarray)}
        return arrays, dict(content.get("model_config", {}))
    except (pickle.UnpicklingError, zipfile.BadZipFile, LookupError, AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a PyTorch checkpoint that can be read safely: {error}") from error
