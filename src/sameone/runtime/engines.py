"""Imports the inference engines with their usage reporting off, and only when first needed."""

import importlib
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any

_CONVERTER = "openvino.tools.ovc"


@cache
def openvino() -> Any:
    """The `openvino` module, less its model converter, whose import sends a usage event."""
    if "openvino" in sys.modules:
        return sys.modules["openvino"]
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]  # makes that import fail, which OpenVINO allows
    try:
        module = importlib.import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]

    def converter_on_demand(name: str) -> Any:
        if name != "convert_model":
            raise AttributeError(f"module 'openvino' has no attribute '{name}'")
        return importlib.import_module(_CONVERTER).convert_model

    # The program that imports Sameone may want the converter for itself.
    vars(module)["__getattr__"] = converter_on_demand
    return module


@cache
def openvino_core() -> Any:
    return openvino().Core()


def onnx_session(path: Path, threads: int = 1) -> Any:
    """An onnxruntime session on the CPU."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read as the library loads
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # failures reach us as exceptions
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
