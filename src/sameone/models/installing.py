"""Turns a published file into an installed model, and checks that it computes what the file does."""

import hashlib
import re
import shutil
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from sameone.errors import InputError
from sameone.features.framing import FACE_FRAMINGS, FRAMINGS, Framing
from sameone.features.front_ends import FRONT_ENDS, read_front_end
from sameone.features.spectral import FrontEnd
from sameone.models import conversion, networks, nnet3, probes, store, vision_files
from sameone.models.catalogue import CATALOGUE, Entry, recognise
from sameone.models.store import Model
from sameone.nets.blueprint import Blueprint
from sameone.parts import part_name
from sameone.runtime.layers import Layer, write_layers
from sameone.storage.archives import write_archive
from sameone.storage.files import models_folder, new_folder, sha256

Converted = tuple[Blueprint, list[Layer]]


def fingerprint_of(digest: str, front_end: FrontEnd | Framing) -> str:
    """Settings that format 1 lacked count only where they are used, so that a file keeps its fingerprint."""
    usual = {"style": "kaldi", "mean": "speech"}
    settings = {name: value for name, value in asdict(front_end).items() if usual.get(name) != value}
    return hashlib.sha256(f"{digest}{settings}".encode()).hexdigest()[:12]


def install(path: Path, name: str | None = None, front_end: str | None = None) -> Model:
    """Installing the same file again changes nothing, and keeps its calibration."""
    trained = Model.open(path) if (path / store.CARD).is_file() else None
    if not trained and not path.is_file():
        raise InputError(f"{path}: {'holds no model' if path.is_dir() else 'no such file'}")
    digest = "" if trained else sha256(path)
    unpinned = [each for each in CATALOGUE.values() if each.name == (name or "").lower() and not each.download.sha256]
    entry = None if trained else recognise(digest) or next(iter(unpinned), None)
    if not trained and not entry and not front_end:
        known = ", ".join([*FRONT_ENDS, *FACE_FRAMINGS])
        raise InputError(f"{path}: not a published file that Sameone knows; give its --front-end ({known}, or a file)")
    front_end = front_end or (entry and entry.front_end) or "wespeaker"
    features = FRAMINGS.get(front_end.lower()) or read_front_end(front_end)
    kind = entry.kind if entry else "face" if isinstance(features, Framing) else "voice"
    if isinstance(features, Framing) == (kind in ("voice", "activity")):
        raise InputError(f"{path}: is a {kind} model, which cannot take the front end {front_end}")
    name = name or (entry.name if entry else path.resolve().name if trained else path.stem)
    name = re.sub(r"[^\w.+-]", "-", name.lower()).lstrip(".") or "model"
    if name == store.BUILTIN.name or CATALOGUE.get(name, entry) is not entry:
        raise InputError(f"{path}: is not the published {name}; install it under another --name")
    if present := store.installed().get(name):
        if present.fingerprint != (trained.fingerprint if trained else fingerprint_of(digest, features)):
            raise InputError(f"another file is installed as {name}; give a new --name, or delete {present.folder}")
        return present
    with new_folder(models_folder() / name, ()) as folder:
        if trained:
            wanted = (store.CARD, store.LAYERS, store.ONNX, store.SYSTEM)
            for part in (part for part in path.iterdir() if part.name in wanted):
                (shutil.copytree if part.is_dir() else shutil.copy)(part, folder / part.name)
        elif isinstance(features, Framing):
            framing = vision_files.convert(path, front_end.lower(), is_checkpoint(path), folder / store.ONNX)
            write_picture_card(folder, kind, framing, fingerprint_of(digest, features))
        else:
            converted = convert(path, features, entry) if kind == "voice" else None
            write_model(folder, converted or path, features, digest, kind)
    return Model.open(models_folder() / name)


def write_model(folder: Path, network: Converted | Path, front_end: FrontEnd, digest: str, kind: str = "voice") -> None:
    """From layers, or from an ONNX file that runs as it is. The card comes last, since it marks a folder as a model."""
    card: dict[str, Any] = {"role": kind, "fingerprint": fingerprint_of(digest, front_end), "sha256": digest}
    card |= {"front_end": asdict(front_end), "architecture": ""}
    arrays = {}
    if isinstance(network, Path):
        shutil.copyfile(network, folder / store.ONNX)
    else:
        blueprint, layers = network
        write_layers(folder / store.LAYERS, networks.observe(blueprint, layers, probes.voices(front_end, 60, seed=0)))
        card |= {"architecture": part_name(type(blueprint.design)), "sizes": blueprint.design.settings()}
        tail = networks.Tail.of(blueprint, layers)
        arrays = {"weight": tail.head.weight, "bias": tail.head.bias}
        arrays |= dict(zip(("prior_mean", "prior_log_precision"), tail.prior or (), strict=False))
    write_archive(folder / store.CARD, "model", card, arrays)


def write_picture_card(folder: Path, kind: str, framing: Framing, fingerprint: str) -> None:
    card = {"role": kind, "fingerprint": fingerprint, "framing": asdict(framing), "architecture": ""}
    write_archive(folder / store.CARD, "model", card, {})


def convert(path: Path, front_end: FrontEnd, entry: Entry | None = None) -> Converted | None:
    """None for a network that must run as the ONNX file that it is."""
    converted = _read(path, front_end)
    if converted and front_end == FRONT_ENDS["wespeaker"]:
        converted = Blueprint(conversion.as_wespeakers(converted[0].design), front_end.width), converted[1]
    network = networks.packed(*converted) if converted else networks.OnnxNetwork(path)
    embedding = network.embed([probes.pattern(front_end.width)])[0]
    expected = entry.signature if entry and front_end == FRONT_ENDS[entry.front_end] else ()
    if not np.isfinite(embedding).all() or not np.allclose(embedding[: len(expected)], expected, atol=0.02):
        raise InputError(f"{path}: does not compute the embedding that it should")
    return converted


def _starts_with(path: Path, starts: tuple[bytes, ...]) -> bool:
    with path.open("rb") as file:
        return file.read(16).startswith(starts)


def is_checkpoint(path: Path) -> bool:
    return _starts_with(path, (b"PK", b"\x80\x02"))


def _read(path: Path, front_end: FrontEnd) -> Converted | None:
    if is_checkpoint(path):
        return conversion.from_checkpoint(path, front_end.width)
    if _starts_with(path, nnet3.STARTS):
        return nnet3.read_nnet3(path, front_end.width)
    return _from_onnx(path, front_end)


def _from_onnx(path: Path, front_end: FrontEnd) -> Converted | None:
    # Whole context segments only: engines disagree about how CAM++'s ONNX graph averages a partial one.
    clips = [np.resize(clip, (200 * n, front_end.width)) for n, clip in enumerate(probes.voices(front_end, 3, 2), 1)]
    try:
        expected = networks.OnnxNetwork(path).embed(clips)
    except Exception as error:  # onnxruntime's errors share no narrower base
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path}: not an ONNX network from [1, frames, {front_end.width}] to a vector: {cause}"
        ) from error
    with suppress(RuntimeError, ValueError, TypeError, IndexError, AttributeError):  # any other architecture
        converted = conversion.from_onnx(path, front_end.width)
        if np.linalg.norm(networks.packed(*converted).embed(clips) - expected) < 2e-3 * np.linalg.norm(expected):
            return converted
    return None
