"""Turns a published file into an installed model, and checks that it computes what the file does."""

import hashlib
import re
import shutil
import tomllib
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter, ValidationError

from sameone.errors import InputError, unknown_name
from sameone.features.spectral import FrontEnd
from sameone.models import networks, probes, store
from sameone.models.catalogue import CATALOGUE, FRONT_ENDS, Entry, recognise
from sameone.models.conversion import layers_from_checkpoint, layers_from_onnx
from sameone.models.store import Model
from sameone.runtime.graph import Layer
from sameone.storage.archives import write_archive
from sameone.storage.files import models_folder, new_folder, sha256


def _read_front_end(name: str) -> FrontEnd:
    """A known front end, or a TOML file of `FrontEnd`'s settings."""
    if name.lower() in FRONT_ENDS:
        return FRONT_ENDS[name.lower()]
    if not Path(name).is_file():
        raise unknown_name("front end", name, FRONT_ENDS)
    try:
        settings = tomllib.loads(Path(name).read_text("utf-8-sig"))
        for key in settings.keys() - (known := {field.name for field in fields(FrontEnd)}):
            raise unknown_name("setting", key, known)
        front_end = TypeAdapter(FrontEnd).validate_python(settings)
    except ValidationError as error:
        raise InputError(f"{name}: {error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}") from error
    except ValueError as error:
        raise InputError(f"{name}: {error}") from error
    if front_end.shift_ms != 10 or not 4_000 <= front_end.rate <= 48_000 or not 0 < front_end.bands <= 512:
        raise InputError(f"{name}: needs a shift of 10 ms, a rate of 4 to 48 kHz, and 1 to 512 bands")
    return front_end


def install(path: Path, name: str | None = None, front_end: str | None = None) -> Model:
    """Installing the same file again changes nothing, and keeps its calibration."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    digest = sha256(path)
    entry = recognise(digest)
    if not entry and not front_end:
        known = " or ".join(FRONT_ENDS)
        raise InputError(f"{path}: not a published file that Sameone knows; give its --front-end ({known}, or a file)")
    features = _read_front_end(front_end or (entry and entry.front_end) or "wespeaker")
    name = re.sub(r"[^\w.+-]", "-", (name or (entry.name if entry else path.stem)).lower()).lstrip(".") or "model"
    if name in CATALOGUE and CATALOGUE[name] is not entry:
        raise InputError(f"{path}: is not the published {name}; install it under another --name")
    fingerprint = hashlib.sha256(f"{digest}{asdict(features)}".encode()).hexdigest()[:12]
    if present := store.installed().get(name):
        if present.fingerprint != fingerprint:
            raise InputError(f"another file is installed as {name}; give a new --name, or delete {present.folder}")
        return present
    kind = entry.kind if entry else "voice"
    architecture, layers = _convert(path, features, entry) if kind == "voice" else ("", [])
    with new_folder(models_folder() / name, ()) as folder:
        if layers:
            store.write_layers(folder / store.LAYERS, layers)
        else:
            shutil.copyfile(path, folder / store.ONNX)
        card = {"role": kind, "fingerprint": fingerprint, "architecture": architecture, "sha256": digest}
        last = {"weight": layers[-1].weight, "bias": layers[-1].bias} if layers else {}
        write_archive(folder / store.CARD, "model", card | {"front_end": asdict(features)}, last)
    return Model.open(models_folder() / name)


def _packed(architecture: str, layers: list[Layer], bands: int) -> networks.Network:
    return networks.PackedNetwork(
        architecture, networks.compile_trunk(architecture, layers, bands, "float32", 0), layers[-1]
    )


def _convert(path: Path, front_end: FrontEnd, entry: Entry | None) -> tuple[str, list[Layer]]:
    """The architecture and its layers, or neither for a network that must run as the ONNX file that it is."""
    with path.open("rb") as file:
        is_checkpoint = file.read(2) in (b"PK", b"\x80\x02")
    architecture, layers = ("campplus", layers_from_checkpoint(path)) if is_checkpoint else _from_onnx(path, front_end)
    if architecture == "campplus" and front_end == FRONT_ENDS["wespeaker"]:
        architecture = "campplus-wespeaker"
    try:
        network = _packed(architecture, layers, front_end.width) if layers else networks.OnnxNetwork(path)
    except RuntimeError as error:
        raise InputError(f"{path}: its tensors do not fit {front_end.width} bands of features") from error
    embedding = network.embed([probes.pattern(front_end.width)])[0]
    expected = entry.signature if entry and front_end == FRONT_ENDS[entry.front_end] else ()
    if not np.isfinite(embedding).all() or not np.allclose(embedding[: len(expected)], expected, atol=0.02):
        raise InputError(f"{path}: does not compute the embedding that it should")
    return architecture, networks.observe(architecture, layers, probes.voices(front_end, 60, seed=0)) if layers else []


def _from_onnx(path: Path, front_end: FrontEnd) -> tuple[str, list[Layer]]:
    # Whole context segments only: engines disagree about how CAM++'s ONNX graph averages a partial one.
    clips = [np.resize(clip, (200 * n, front_end.width)) for n, clip in enumerate(probes.voices(front_end, 3, 2), 1)]
    try:
        expected = np.stack([networks.OnnxNetwork(path).embed([clip])[0] for clip in clips])
    except Exception as error:  # onnxruntime's errors share no narrower base
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            f"{path}: not an ONNX network from [1, frames, {front_end.width}] to a vector: {cause}"
        ) from error
    with suppress(RuntimeError, ValueError, TypeError, IndexError, AttributeError):  # any other architecture
        architecture, layers = layers_from_onnx(path)
        ours = _packed(architecture, layers, front_end.width).embed(clips)
        if np.linalg.norm(ours - expected) < 2e-3 * np.linalg.norm(expected):
            return architecture, layers
    return "", []
