"""Compiles graphs for this CPU, and keeps them in the cache."""

import hashlib
import os
import platform
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

import numpy as np

from sameone.runtime.engines import openvino, openvino_core
from sameone.runtime.work import Precision
from sameone.storage.files import cache_folder, new_file

_PACKAGE = Path(__file__).parent.parent
_GRAPH_CODE = ("nets/*.py", "runtime/*.py", "models/networks.py", "models/vision.py")


def supported(precision: Precision) -> bool:
    """Whether this CPU has instructions for it."""
    # OpenVINO reports what the CPU has, even where the user has kept its kernels to an older instruction set.
    ceiling = os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper()
    if precision == "bf16" and ceiling.startswith(("SSE", "AVX")) and not re.search("BF16|FP16|AMX|AVX10", ceiling):
        return False
    wanted = {"float32": "FP32", "bf16": "BF16", "int8": "INT8"}[precision]
    return wanted in openvino_core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


def _settings(precision: Precision, threads: int) -> dict[str, Any]:
    between_layers = "bf16" if precision != "float32" and supported("bf16") else "f32"
    return {
        "INFERENCE_PRECISION_HINT": between_layers,
        "INFERENCE_NUM_THREADS": threads,
        "NUM_STREAMS": 1,
        "ENABLE_CPU_PINNING": False,  # or every worker process would pin itself to the first core
    }


def compiled(graph: Any, precision: Precision, threads: int) -> Any:
    return openvino_core().compile_model(graph, "CPU", _settings(precision, threads))


def machine_cache(fingerprint: str) -> Path:
    """A folder for what depends on a model, this CPU, the engine and the code that builds the graph."""
    facts = [fingerprint, openvino().__version__, platform.machine(), os.environ.get("ONEDNN_MAX_CPU_ISA", "")]
    facts += [openvino_core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    facts += [path.read_bytes() for pattern in _GRAPH_CODE for path in sorted(_PACKAGE.glob(pattern))]
    return cache_folder() / "compiled" / hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def remembered(fingerprint: str, device: str, choose: Callable[[], Precision]) -> Precision:
    """What the precision `auto` means for a model on this machine, which is worked out once."""
    folder = machine_cache(fingerprint)
    marks = {precision: folder / f"auto-on-{device}-is-{precision}" for precision in get_args(Precision)}
    if chosen := [precision for precision, mark in marks.items() if mark.exists()]:
        return chosen[0]
    precision = choose()
    with suppress(OSError), new_file(marks[precision]) as draft:
        draft.touch()
    return precision


def cached(fingerprint: str, precision: Precision, threads: int, compile_anew: Callable[[], Any]) -> Any:
    """The compiled graph from the cache. A cache that is damaged or cannot be written only costs time."""
    blob = machine_cache(fingerprint) / f"{precision}.blob"
    with suppress(OSError, RuntimeError):
        stored = openvino().Tensor(np.fromfile(blob, np.uint8))
        return openvino_core().import_model(stored, "CPU", _settings(precision, threads))
    graph = compile_anew()
    with suppress(OSError), new_file(blob) as draft:
        draft.write_bytes(graph.export_model().getbuffer())
    return graph
