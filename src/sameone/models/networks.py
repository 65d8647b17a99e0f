"""Speaker networks: features in, one embedding for each clip out."""

import hashlib
import os
import platform
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sameone.arrays import Floats
from sameone.errors import SameoneError
from sameone.models import architectures
from sameone.models.architectures import ARCHITECTURES
from sameone.runtime import graph as graph_module
from sameone.runtime import packing
from sameone.runtime.engines import onnx_session, openvino, openvino_core
from sameone.runtime.graph import Graph, Layer
from sameone.runtime.work import Precision
from sameone.storage.files import cache_folder, new_file

LONGEST_CLIP = packing.Layout.frames
# An int8 input's ceiling is headroom x (its channel's peak)^share x (the highest peak)^(1 - share). One range for all
# channels wastes steps, but real speech passes the peaks that the probes reach, above all in layers over time alone.
_SHARE_AND_HEADROOM = {"picture": (0.5, 1.25), "time": (0.15, 1.7)}


class Network(ABC):
    def embed(self, clips: Sequence[Floats]) -> Floats:
        """[clips, dimensions], for clips of [frames, bands] that hold at most `LONGEST_CLIP` frames."""
        # The engines would turn a NaN into a finite, wrong vector.
        if not all(np.isfinite(clip).all() for clip in clips):
            raise SameoneError("the features given to a network are not finite")
        return self._embed(clips)

    @abstractmethod
    def _embed(self, clips: Sequence[Floats]) -> Floats: ...


class OnnxNetwork(Network):
    """Any ONNX file from [1, frames, bands] to [1, dimensions], one clip at a time in float32."""

    def __init__(self, path: Path, threads: int = 1) -> None:
        self._session = onnx_session(path, threads)
        self._input = self._session.get_inputs()[0].name

    def _embed(self, clips: Sequence[Floats]) -> Floats:
        return np.stack([self._session.run(None, {self._input: clip[None]})[-1].ravel() for clip in clips])


class PackedNetwork(Network):
    """A known architecture, compiled by OpenVINO for one static shape."""

    def __init__(self, architecture: str, compiled: Any, last: Layer) -> None:
        self._architecture = ARCHITECTURES[architecture]
        self._compiled = compiled
        self._last = last

    def _embed(self, clips: Sequence[Floats]) -> Floats:
        layout = self._architecture.layout
        request = self._compiled.create_infer_request()  # its own, so that threads can share a network
        pooled = np.empty((len(clips), self._last.weight.shape[1]), np.float32)
        for slots in layout.pack([len(clip) for clip in clips]):
            outputs = _infer(request, layout.inputs(slots, clips))[0].reshape(layout.frames // layout.stride, -1)
            for slot in slots:
                frames = outputs[slot.at(layout.stride)]
                mean = frames.mean(axis=0)
                centred = frames - mean
                variance = np.einsum("ij,ij->j", centred, centred) / max(1, len(frames) - 1)
                pooled[slot.clip] = np.concatenate([mean, np.sqrt(variance + self._architecture.variance_floor)])
        return pooled @ self._last.weight[:, :, 0, 0].T + self._last.bias


def _infer(request: Any, feeds: dict[str, Floats]) -> Any:
    used = {port.any_name: feeds[port.any_name] for port in request.model_inputs}
    return request.infer(used, share_inputs=True, share_outputs=True)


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


def machine_cache(fingerprint: str) -> Path:
    """A folder for what depends on a model, this CPU, the engine and the code that builds the graph."""
    facts = [fingerprint, openvino().__version__, platform.machine(), os.environ.get("ONEDNN_MAX_CPU_ISA", "")]
    facts += [openvino_core().get_property("CPU", name) for name in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    facts += [Path(str(module.__file__)).read_bytes() for module in (architectures, graph_module, packing)]
    return cache_folder() / "compiled" / hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


def compile_trunk(architecture: str, layers: Sequence[Layer], bands: int, precision: Precision, threads: int) -> Any:
    design = ARCHITECTURES[architecture]
    graph = Graph(layers, design.layout, int8=precision == "int8")
    model = graph.model([graph.by_time(design.trunk(graph, bands))])
    return openvino_core().compile_model(model, "CPU", _settings(precision, threads))


def cached_trunk(fingerprint: str, precision: Precision, threads: int, compile_anew: Callable[[], Any]) -> Any:
    """The compiled graph from the cache. A cache that is damaged or cannot be written only costs time."""
    blob = machine_cache(fingerprint) / f"{precision}.blob"
    with suppress(OSError, RuntimeError):
        stored = openvino().Tensor(np.fromfile(blob, np.uint8))
        return openvino_core().import_model(stored, "CPU", _settings(precision, threads))
    compiled = compile_anew()
    with suppress(OSError), new_file(blob) as draft:
        draft.write_bytes(compiled.export_model().getbuffer())
    return compiled


def observe(architecture: str, layers: Sequence[Layer], clips: Sequence[Floats]) -> list[Layer]:
    """The layers, with the range and the mean that their inputs take on these clips."""
    design = ARCHITECTURES[architecture]
    graph = Graph(layers, design.layout)
    design.trunk(graph, clips[0].shape[1])
    reducers = (graph.op.reduce_max, graph.op.reduce_mean)
    model = graph.model([reduce(x, [0, 2, 3]) for x in graph.quantisable.values() for reduce in reducers])
    request = openvino_core().compile_model(model, "CPU", _settings("float32", 0)).create_infer_request()
    packs = design.layout.pack([len(clip) for clip in clips])
    seen = [[row.copy() for row in _infer(request, design.layout.inputs(slots, clips)).to_tuple()] for slots in packs]
    observed = list(layers)
    for index, position in enumerate(graph.quantisable):
        peaks = np.max([rows[2 * index] for rows in seen], axis=0) + 1e-6
        share, headroom = _SHARE_AND_HEADROOM["picture" if graph.quantisable[position].shape[2] > 1 else "time"]
        ceiling = headroom * peaks.max() * np.maximum(peaks / peaks.max(), 0.02) ** share
        mean = np.mean([rows[2 * index + 1] for rows in seen], axis=0)
        observed[position] = replace(layers[position], ceiling=ceiling, input_mean=mean)
    return observed
