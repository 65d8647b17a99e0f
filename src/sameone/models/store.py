"""Installed models: one folder each, holding nothing that depends on the CPU."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from sameone.arrays import Floats
from sameone.corpus.segments import path_digest
from sameone.errors import InputError, unknown_name
from sameone.features.framing import Framing
from sameone.features.spectral import FrontEnd
from sameone.media.recording import Recording
from sameone.models import compiling, networks, probes
from sameone.models.catalogue import CATALOGUE
from sameone.nets.base import Design
from sameone.nets.blueprint import Blueprint
from sameone.nets.resnet import ResNet
from sameone.runtime.devices import torch_device
from sameone.runtime.layers import Layer, read_layers
from sameone.runtime.work import Precision
from sameone.storage.archives import read_archive
from sameone.storage.files import cache_folder, models_folder, new_file

CARD, LAYERS, ONNX, SYSTEM = "model.npz", "layers.npz", "network.onnx", "system"
BUILTIN = Path(__file__).with_name("builtin")
LEAST_COSINE = 0.99
_SEEN: set[Path] = set()  # the folders named in this process, should the cache be read-only


@dataclass(frozen=True)
class Model:
    folder: Path
    kind: str
    fingerprint: str  # of the weights and the front end
    architecture: str  # a design's name; empty if it runs as its ONNX file
    front_end: FrontEnd
    sizes: dict[str, Any] | None = field(compare=False)  # the design's settings
    tail: networks.Tail | None = field(compare=False)
    framing: Framing  # in place of the front end, for pictures

    @classmethod
    def open(cls, folder: Path) -> "Model":
        """Each request looks its model up several times, so a card is read again only if it has changed."""
        return cls._read(folder, str(Recording.of(folder / CARD).stamp()))

    @classmethod
    @lru_cache(maxsize=64)
    def _read(cls, folder: Path, stamp: str) -> "Model":
        card, arrays = read_archive(folder / CARD, "model")
        prior = (arrays["prior_mean"], arrays["prior_log_precision"]) if "prior_mean" in arrays else None
        tail = networks.Tail(Layer(arrays["weight"].astype(np.float32), arrays["bias"]), prior) if arrays else None
        facts = card["role"], card["fingerprint"], card["architecture"], FrontEnd(**card.get("front_end", {}))
        framing = TypeAdapter(Framing).validate_python(card["framing"]) if "framing" in card else Framing()
        return cls(folder, *facts, card.get("sizes"), tail, framing)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def id(self) -> str:
        return f"{self.name}@{self.fingerprint}"

    @property
    def calibrated(self) -> bool:
        return (self.folder / SYSTEM).is_dir()

    def layers(self) -> list[Layer]:
        return read_layers(self.folder / LAYERS)

    def blueprint(self) -> Blueprint:
        # Format 1 gave no sizes: its CAM++ has the usual ones, and its ResNet's follow from the layers.
        sizes = self.sizes or {"dimensions": len(self.tail.head.bias) if self.tail else 0}
        unstated = self.sizes is None and self.architecture == "resnet"
        design = ResNet.fitting(self.layers()) if unstated else Design.build({"part": self.architecture, **sizes})
        return Blueprint(design, self.front_end.width)

    def network(self, precision: Precision = "auto", threads: int = 1, device: str = "cpu") -> networks.Network:
        return _network(self, self.resolve(precision, device), threads, device)

    def resolve(self, precision: Precision, device: str = "cpu") -> Precision:
        """`auto` is the fastest precision that keeps a cosine of 0.99 with float32 on this device, tried once."""
        if device != "cpu" and not self.architecture:
            raise InputError(f"{self.name} runs as an ONNX file, which Sameone does on the CPU only")
        if precision == "auto":
            return _fastest_faithful(self, device)
        if precision not in _possible(self, device):
            raise InputError(f"{self.name} cannot run in {precision} on this {device}; use the precision `auto`")
        return precision


def _possible(model: Model, device: str) -> list[Precision]:
    """Usually the fastest first."""
    if device != "cpu":
        return ["bf16", "float32"]
    reduced: tuple[Precision, ...] = ("int8", "bf16") if model.architecture else ("bf16",)
    return [*filter(compiling.supported, reduced), "float32"]


@lru_cache(maxsize=4)
def _network(model: Model, precision: Precision, threads: int, device: str) -> networks.Network:
    if model.tail is None:
        kind = networks.OnnxNetwork if precision == "float32" else networks.ReducedOnnxNetwork
        return kind(model.folder / ONNX, threads)
    blueprint = model.blueprint()
    if device != "cpu":
        place = torch_device(device)
        from sameone.models.accelerated import BatchedNetwork

        return BatchedNetwork(blueprint, model.layers(), place, bf16=precision == "bf16")

    def compile_anew() -> object:
        return networks.compile_trunk(blueprint, model.layers(), precision, threads)

    return networks.PackedNetwork(
        blueprint, compiling.cached(model.fingerprint, precision, threads, compile_anew), model.tail
    )


def least_cosine(one: Floats, other: Floats) -> float:
    return float(np.min(np.sum(one * other, axis=1) / np.linalg.norm(one, axis=1) / np.linalg.norm(other, axis=1)))


@lru_cache
def _fastest_faithful(model: Model, device: str) -> Precision:
    return compiling.remembered(model.fingerprint, device.partition(":")[0], lambda: _tried(model, device))


def _tried(model: Model, device: str) -> Precision:
    possible = _possible(model, device)
    clips = [clip for clip in probes.voices(model.front_end, 30, seed=1) if len(clip) > 200]  # of usual lengths
    if not model.architecture:  # engines can disagree about a stranger's graph at short and odd lengths
        clips += [clips[0][:length] for length in (21, 58, 131)]

    def timed(precision: Precision) -> tuple[Floats, float]:
        network, start = model.network(precision, 0, device), time.perf_counter()
        return network.embed(clips), time.perf_counter() - start

    def better(precision: Precision) -> bool:
        with suppress(RuntimeError):  # OpenVINO lacks one of the graph's operations
            embeddings, seconds = timed(precision)
            # Changing shapes can cost an ONNX file more than bf16 gains.
            return least_cosine(embeddings, exact) >= LEAST_COSINE and (bool(model.architecture) or seconds < usual)
        return False

    exact, usual = timed("float32")
    precision = next(filter(better, possible[:-1]), possible[-1])
    _network.cache_clear()
    return precision


def installed() -> dict[str, Model]:
    cards = [*BUILTIN.glob(CARD), *sorted(models_folder().glob(f"[!.]*/{CARD}"))]
    return {card.parent.name: Model.open(card.parent) for card in cards}


def _traces(fingerprint: str) -> list[Path]:
    return sorted(cache_folder().glob(f"folders/{fingerprint}*"))


def from_folder(folder: Path) -> Model:
    """Systems record only a model's fingerprint, so the cache notes where one that is not installed was seen."""
    model = Model.open(folder.resolve())
    _SEEN.add(model.folder)
    trace = cache_folder() / "folders" / f"{model.fingerprint}-{path_digest(str(model.folder))}"
    if not trace.exists():
        with suppress(OSError), new_file(trace) as draft:
            draft.write_bytes(os.fsencode(model.folder))
    return model


def _with_fingerprint(name: str, fingerprint: str) -> Model:
    models = list(installed().values())
    for folder in (*_SEEN, *(Path(os.fsdecode(trace.read_bytes())) for trace in _traces(fingerprint))):
        with suppress(OSError, InputError):
            models.append(Model.open(folder))
    for model in models:
        if model.fingerprint == fingerprint:
            return model
    raise InputError(f"this needs the model {name}@{fingerprint}, and no installed model has those weights")


def find_model(name: str, kind: str = "voice") -> Model:
    """A model by its name, by its folder, or by the id that a system recorded. No name gives the default."""
    every = installed()
    models = {key: model for key, model in every.items() if model.kind == kind}
    if name.lower() in models:
        return models[name.lower()]
    if name and (name.lower() in every or Path(name, CARD).is_file()):
        model = from_folder(Path(name)) if Path(name, CARD).is_file() else every[name.lower()]
        if model.kind != kind:
            raise InputError(f"{name} is a {model.kind} model, where a {kind} model is needed")
        return model
    if name and Path(name).is_dir():
        raise InputError(f"{name}: holds no model; if `sameone train` was stopped there, run it again to go on")
    if "@" in name:
        return _with_fingerprint(*name.rsplit("@", 1))
    if models and not name:
        recommended = [key for key, entry in CATALOGUE.items() if entry.recommended]
        return max(
            models.values(), key=lambda each: (each.calibrated, each.name in recommended, each.folder != BUILTIN)
        )
    if name and name.lower() not in CATALOGUE:
        raise unknown_name("model", name, {*models, *CATALOGUE})
    missing = f"the model {name} is not installed" if name else f"no {kind} model is installed"
    if name and not (entry := CATALOGUE[name.lower()]).download.sha256:
        raise InputError(f"{missing}; {entry.by_hand}")
    raise InputError(f"{missing}; run `{f'sameone models get {name}'.strip()}`, or `sameone models add FILE` offline")
