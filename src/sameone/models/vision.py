"""Networks for pictures: ONNX graphs, compiled by OpenVINO to take RGB pixels as they are."""

from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from sameone.arrays import Array, Floats
from sameone.features.framing import Framing
from sameone.models import compiling, probes
from sameone.models.store import LEAST_COSINE, ONNX, Model, least_cosine
from sameone.runtime.engines import openvino, openvino_core
from sameone.runtime.work import Precision

# From uint8 [pictures, height, width, 3] to each output. Outputs are by name, and by place.
PictureNetwork = Callable[[Array], Any]


def compile_graph(path: Path, framing: Framing, precision: Precision, threads: int) -> Any:
    graph, engine, side = openvino_core().read_model(path), openvino(), framing.size or -1
    graph.reshape([-1, 3, side, side])
    steps = import_module("openvino.preprocess").PrePostProcessor(graph)
    steps.input().tensor().set_element_type(engine.Type.u8).set_layout(engine.Layout("NHWC"))
    steps.input().model().set_layout(engine.Layout("NCHW"))
    scaling = steps.input().preprocess().convert_element_type(engine.Type.f32)
    if framing.bgr:
        scaling.reverse_channels()
    if any(framing.mean):
        scaling.mean(list(framing.mean)).scale(list(framing.deviation))
    return compiling.compiled(steps.build(), precision, threads)


def runner(compiled: Any) -> PictureNetwork:
    """For one thread at a time."""
    request = compiled.create_infer_request()
    return lambda pixels: request.infer([np.require(pixels, requirements="CW")], share_inputs=True)


@lru_cache(maxsize=8)
def _compiled(model: Model, precision: Precision, threads: int) -> Any:
    def compile_anew() -> Any:
        return compile_graph(model.folder / ONNX, model.framing, precision, threads)

    return compiling.cached(model.fingerprint, precision, threads, compile_anew)


def picture_network(model: Model, precision: Precision = "float32", threads: int = 1) -> PictureNetwork:
    return runner(_compiled(model, precision, threads))


def resolve(model: Model, precision: Precision) -> Precision:
    """Faces have no int8, so anything but float32 means bf16 where the CPU has it; `auto` only if it is faithful."""
    if precision == "float32" or not compiling.supported("bf16"):
        return "float32"

    def embeddings(arithmetic: Precision) -> Floats:
        return picture_network(model, arithmetic, 0)(probes.faces(model.framing.size))[0]

    def faithful() -> Precision:
        return "bf16" if least_cosine(embeddings("bf16"), embeddings("float32")) >= LEAST_COSINE else "float32"

    return compiling.remembered(model.fingerprint, "cpu", faithful) if precision == "auto" else "bf16"
