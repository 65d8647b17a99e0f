"""Installed models: one folder each, holding nothing that depends on the CPU."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from sameone.arrays import Floats
from sameone.errors import InputError, unknown_name
from sameone.features.spectral import FrontEnd
from sameone.models import networks, probes
from sameone.models.catalogue import CATALOGUE
from sameone.runtime.graph import Layer
from sameone.runtime.work import Precision
from sameone.storage.archives import read_archive, write_archive
from sameone.storage.files import models_folder, new_file

CARD, LAYERS, ONNX, SYSTEM = "model.npz", "layers.npz", "network.onnx", "system"
LEAST_COSINE = 0.99


@dataclass(frozen=True)
class Model:
    folder: Path
    kind: str
    fingerprint: str  # of the published file and the front end
    architecture: str  # empty if it runs as its ONNX file
    front_end: FrontEnd
    last_layer: Layer | None = field(compare=False)

    @classmethod
    def open(cls, folder: Path) -> "Model":
        card, arrays = read_archive(folder / CARD, "model")
        last = Layer(arrays["weight"], arrays["bias"]) if arrays else None
        return cls(folder, card["role"], card["fingerprint"], card["architecture"], FrontEnd(**card["front_end"]), last)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def id(self) -> str:
        return f"{self.name}@{self.fingerprint}"

    @property
    def calibrated(self) -> bool:
        return (self.folder / SYSTEM).is_dir()

    def network(self, precision: Precision = "auto", threads: int = 1) -> networks.Network:
        return _network(self, self.resolve(precision), threads)

    def resolve(self, precision: Precision) -> Precision:
        """`auto` is the fastest precision that keeps a cosine of 0.99 with float32 on this CPU, tried once."""
        if not self.architecture:
            if precision not in ("auto", "float32"):
                raise InputError(f"{self.name} is not a CAM++ or a ResNet, so it runs in float32 only")
            return "float32"
        if precision != "auto":
            if not networks.supported(precision):
                raise InputError(f"this CPU cannot run {precision}; use the precision `auto`")
            return precision
        return _fastest_faithful(self)


@lru_cache(maxsize=4)
def _network(model: Model, precision: Precision, threads: int) -> networks.Network:
    if model.last_layer is None:
        return networks.OnnxNetwork(model.folder / ONNX, threads)

    def compile_anew() -> object:
        layers = read_layers(model.folder / LAYERS)
        return networks.compile_trunk(model.architecture, layers, model.front_end.width, precision, threads)

    compiled = networks.cached_trunk(model.fingerprint, precision, threads, compile_anew)
    return networks.PackedNetwork(model.architecture, compiled, model.last_layer)


def least_cosine(one: Floats, other: Floats) -> float:
    return float(np.min(np.sum(one * other, axis=1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)))


@lru_cache
def _fastest_faithful(model: Model) -> Precision:
    fastest_first: tuple[Precision, ...] = ("int8", "bf16", "float32")
    folder = networks.machine_cache(model.fingerprint)
    if chosen := [precision for precision in fastest_first if (folder / f"auto-is-{precision}").exists()]:
        return chosen[0]
    clips = [clip for clip in probes.voices(model.front_end, 30, seed=1) if len(clip) > 200]  # of usual lengths
    exact = model.network("float32", 0).embed(clips)
    faithful = (
        precision
        for precision in fastest_first
        if networks.supported(precision)
        and least_cosine(model.network(precision, 0).embed(clips), exact) >= LEAST_COSINE
    )
    precision = next(faithful, fastest_first[-1])
    _network.cache_clear()
    with suppress(OSError), new_file(folder / f"auto-is-{precision}") as draft:
        draft.touch()
    return precision


def write_layers(path: Path, layers: list[Layer]) -> None:
    arrays = {
        f"{index}.{name}": np.asarray(value)
        for index, layer in enumerate(layers)
        for name, value in vars(layer).items()
        if value is not None
    }
    write_archive(path, "layers", {"count": len(layers)}, arrays)


def read_layers(path: Path) -> list[Layer]:
    header, arrays = read_archive(path, "layers")
    return [
        Layer(arrays[f"{i}.weight"], arrays[f"{i}.bias"], arrays.get(f"{i}.ceiling"), arrays.get(f"{i}.input_mean"))
        for i in range(header["count"])
    ]


def installed() -> dict[str, Model]:
    return {card.parent.name: Model.open(card.parent) for card in sorted(models_folder().glob(f"[!.]*/{CARD}"))}


def find_model(name: str, kind: str = "voice") -> Model:
    """An installed model by its name, or by the id that a system recorded. No name gives the default."""
    models = {key: model for key, model in installed().items() if model.kind == kind}
    name, _, fingerprint = name.partition("@")
    if fingerprint:
        for model in models.values():
            if model.fingerprint == fingerprint:
                return model
        raise InputError(f"this needs the model {name}@{fingerprint}, and no installed model has those weights")
    if name.lower() in models:
        return models[name.lower()]
    if models and not name:
        recommended = [key for key, entry in CATALOGUE.items() if entry.recommended]
        return max(models.values(), key=lambda model: (model.calibrated, model.name in recommended))
    if name and name.lower() not in CATALOGUE:
        raise unknown_name("model", name, {*models, *CATALOGUE})
    missing = f"the model {name} is not installed" if name else f"no {kind} model is installed"
    raise InputError(f"{missing}; run `{f'sameone models get {name}'.strip()}`, or `sameone models add FILE` offline")
