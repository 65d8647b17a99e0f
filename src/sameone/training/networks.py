"""Builds the network that a config names, and writes it out as a model."""

import hashlib
import importlib
import importlib.util
import inspect
import io
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from sameone.arrays import Array
from sameone.errors import InputError
from sameone.features.framing import Framing
from sameone.features.front_ends import changed, read_front_end
from sameone.features.spectral import FrontEnd
from sameone.models import conversion, installing, store, vision_files
from sameone.models.catalogue import recognise
from sameone.nets.blueprint import Blueprint
from sameone.nets.presets import preset
from sameone.nets.pytorch import SpeakerNet
from sameone.storage.checkpoint import read_checkpoint
from sameone.storage.files import new_file, sha256
from sameone.training.config import Config

WEIGHTS = "weights.pt"


@dataclass(frozen=True)
class Start:
    network: nn.Module
    front_end: FrontEnd | Framing
    dimensions: int
    pretrained: bool = False
    folded: bool = False  # whether its batch norms are stand-ins, which have yet to meet data


def starting_point(config: Config) -> Start:
    """Whatever is wrong with the network, its checkpoint or its export is found here."""
    settings, features = dict(config.network), dict(config.features)
    name, file = str(settings.pop("name", "")), Path(config.start)
    model = store.find_model(config.start) if config.start and not file.is_file() else None
    entry = recognise(sha256(file)) if file.is_file() else None
    usual = (entry and entry.front_end) or ("redimnet2" if name.startswith("redimnet2") else "wespeaker")
    stated = features.pop("name", None)
    front_end = changed(model.front_end if model and not stated else read_front_end(str(stated or usual)), features)
    if not name and (settings or not config.start):
        raise InputError("the config needs a `name` under [network], or only a model to `start` from")
    torch.manual_seed(config.seed)
    network = None
    if name:
        network = (
            own_network(name, settings, (2, 200, front_end.width))
            if ":" in name
            else SpeakerNet(preset(name, settings), front_end.width)
        )
    folded = False
    if config.start:
        blueprint, tensors, folded = _pretrained(model, file, front_end, network is not None)
        network = network or SpeakerNet(blueprint.design, front_end.width)
        _load(network, tensors, config.start)
    assert network
    if not isinstance(network, SpeakerNet):
        with tempfile.TemporaryDirectory() as folder:
            installing.convert(_as_onnx(network, front_end.width, Path(folder)), front_end)
    with torch.no_grad():
        dimensions = network.eval()(torch.zeros(2, 50, front_end.width)).shape[1]
    return Start(network, front_end, dimensions, bool(config.start), folded)


def _pretrained(
    model: store.Model | None, file: Path, front_end: FrontEnd, named: bool
) -> tuple[Any, dict[str, Array], bool]:
    """The blueprint, unless the config has `named` its own, the tensors, and whether those came from folded layers."""
    checkpoint = model.folder / WEIGHTS if model else file
    if checkpoint.is_file() and installing.is_checkpoint(checkpoint):
        tensors = conversion.network_tensors(read_checkpoint(checkpoint)[0])
        if named:
            return None, tensors, False
        if not model:
            return conversion.from_checkpoint(checkpoint, front_end.width)[0], tensors, False
        if model.architecture:
            return model.blueprint(), tensors, False
    converted = (
        installing.convert(file, front_end)
        if not model
        else (model.blueprint(), model.layers())
        if model.architecture
        else None
    )
    if not converted:
        raise InputError(
            f"{model.name if model else file} is of no design that Sameone knows; name its class under [network]"
        )
    return converted[0], converted[0].unfolded(converted[1]), True


def _load(network: nn.Module, tensors: dict[str, Array], source: str) -> None:
    own = network.state_dict()
    if faults := Blueprint.differences(
        {name: tuple(each.shape) for name, each in conversion.network_tensors(own).items()}, tensors
    ):
        raise InputError(f"{source} does not fit the network: {'; '.join(faults)}")
    network.load_state_dict(own | {name: torch.tensor(value) for name, value in tensors.items()})


def own_network(name: str, settings: dict[str, Any], shape: tuple[int, ...]) -> nn.Module:
    """`module:Class` or `file.py:Class`, from features or pictures of this shape to [batch, dimensions]."""
    place, _, attribute = name.rpartition(":")
    try:
        if (
            place.endswith(".py")
            and (spec := importlib.util.spec_from_file_location(Path(place).stem, place))
            and spec.loader
        ):
            module = sys.modules[f"sameone_own_{spec.name}"] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            module = importlib.import_module(place)
        kind = getattr(module, attribute)
        network = kind(**({"bands": shape[-1]} if "bands" in inspect.signature(kind).parameters else {}) | settings)
        with torch.no_grad():
            found = list(network.eval()(torch.zeros(shape)).shape)
    except Exception as error:  # the user's code can raise anything
        raise InputError(f"the network '{name}' cannot be built and run: {type(error).__name__}: {error}") from error
    if len(found) != 2 or found[0] != 2:
        raise InputError(f"the network '{name}' must turn {list(shape)} into [2, dimensions], not {found}")
    return network


def _as_onnx(network: nn.Module, bands: int, folder: Path) -> Path:
    vision_files.export_onnx(network, (1, 345, bands), "features", {1: "frames"}, folder / store.ONNX)
    return folder / store.ONNX


def export(network: nn.Module, front_end: FrontEnd | Framing, folder: Path) -> None:
    tensors = {name: value.detach().contiguous() for name, value in network.cpu().state_dict().items()}
    saved, digest = io.BytesIO(), hashlib.sha256()
    torch.save(tensors, saved)
    with new_file(folder / WEIGHTS, private=True) as draft:
        draft.write_bytes(saved.getbuffer())
    for value in tensors.values():
        digest.update(value.numpy().tobytes())
    with tempfile.TemporaryDirectory(dir=folder, prefix=".sameone-") as scratch:
        if isinstance(front_end, Framing):
            vision_files.write_onnx(network, front_end, folder / store.ONNX)
            installing.write_picture_card(
                folder, "face", front_end, installing.fingerprint_of(digest.hexdigest(), front_end)
            )
        elif isinstance(network, SpeakerNet):
            layers = network.blueprint.folded({name: value.numpy() for name, value in tensors.items()})
            installing.write_model(folder, (network.blueprint, layers), front_end, digest.hexdigest())
        else:
            graph = _as_onnx(network, front_end.width, Path(scratch))
            installing.write_model(folder, installing.convert(graph, front_end) or graph, front_end, digest.hexdigest())
