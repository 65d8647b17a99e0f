"""Networks for pictures: ONNX graphs, compiled by OpenVINO to take RGB pixels as they are."""

from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from threading import get_ident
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

_LARGEST_COMPILED = 960 * 576 * 3  # values; each graph keeps its own working memory
_WORTH_COMPILING = 12  # pictures of one size; a graph for that size alone runs up to three times as fast


def compile_graph(path: Path, framing: Framing, precision: Precision, threads: int, size: tuple[int, ...] = ()) -> Any:
    """For any number of pictures, or for one of this height and width."""
    graph, engine, side = openvino_core().read_model(path), openvino(), framing.size or -1
    graph.reshape([1, 3, *size] if size else [-1, 3, side, side])
    readers = [each.get_node() for each in graph.input().get_target_inputs()]
    folded = framing.bgr and not any(framing.mean) and all(each.get_type_name() == "Convolution" for each in readers)
    for convolution in readers if folded else ():  # turning its weights round costs nothing for each picture
        turned = import_module("openvino.opset13").gather(convolution.input_value(1), [2, 1, 0], 1)
        convolution.input(1).replace_source_output(turned.output(0))
    steps = import_module("openvino.preprocess").PrePostProcessor(graph)
    steps.input().tensor().set_element_type(engine.Type.u8).set_layout(engine.Layout("NHWC"))
    steps.input().model().set_layout(engine.Layout("NCHW"))
    scaling = steps.input().preprocess().convert_element_type(engine.Type.f32)
    if framing.bgr and not folded:
        scaling.reverse_channels()
    if any(framing.mean):
        scaling.mean(list(framing.mean)).scale(list(framing.deviation))
    return compiling.compiled(steps.build(), precision, threads)


def runner(compiled: Any) -> PictureNetwork:
    """For one thread at a time."""
    request = compiled.create_infer_request()
    return lambda pixels: request.infer([np.require(pixels, requirements=["C", "W"])], share_inputs=True)


@lru_cache(maxsize=32)
def _compiled(model: Model, precision: Precision, threads: int, size: tuple[int, ...], owner: int) -> Any:
    """Each thread has its own, since a compiled graph runs one request at a time."""

    def compile_anew() -> Any:
        return compile_graph(model.folder / ONNX, model.framing, precision, threads, size)

    return compiling.cached(f"{model.fingerprint}{size}", precision, threads, compile_anew)


def picture_network(model: Model, precision: Precision = "float32", threads: int = 1) -> PictureNetwork:
    met = Counter[tuple[int, ...]]()

    @lru_cache(maxsize=16)
    def for_size(size: tuple[int, ...]) -> PictureNetwork:
        return runner(_compiled(model, precision, threads, size, get_ident()))

    def run(pixels: Array) -> Any:
        met[size := pixels.shape[1:3]] += 1
        usual = not model.framing.size and met[size] >= _WORTH_COMPILING and pixels.size <= _LARGEST_COMPILED
        return for_size(size if usual else ())(pixels)

    for_size(())
    return run


def resolve(model: Model, precision: Precision) -> Precision:
    """Faces have no int8, so anything but float32 means bf16 where the CPU has it; `auto` only if it is faithful."""
    if precision == "float32" or not compiling.supported("bf16"):
        return "float32"

    def embeddings(arithmetic: Precision) -> Floats:
        return picture_network(model, arithmetic, 0)(probes.faces(model.framing.size))[0]

    def faithful() -> Precision:
        return "bf16" if least_cosine(embeddings("bf16"), embeddings("float32")) >= LEAST_COSINE else "float32"

    return compiling.remembered(model.fingerprint, "cpu", faithful) if precision == "auto" else "bf16"
