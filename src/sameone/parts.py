"""What every part of a system shares: checked settings, learned state, and saving.

Settings are annotated class attributes, given to the constructor. What `fit` learns goes into attributes whose
names end in an underscore: arrays, numbers, text, other parts, and lists and dictionaries of those.
"""

import copy
import dataclasses
import hashlib
import importlib
import io
import json
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self, dataclass_transform, get_type_hints

import numpy as np
from pydantic import TypeAdapter, ValidationError
from pydantic_core import core_schema

from sameone.arrays import Array
from sameone.errors import InputError, unknown_name
from sameone.storage.archives import dump_archive, read_archive, write_archive

# Saved systems hold these names, so a class can move but its name here must stay.
BUILT_IN = {
    "voice": "voice.extractor:VoiceExtractor",
    "face": "face.extractor:FaceExtractor",
    "trained-voice": "workflows.trainees:TrainedVoice",
    "trained-face": "workflows.trainees:TrainedFace",
    "tracks": "face.watching:Tracks",
    "single-face": "face.watching:SingleFace",
    "running-identities": "face.watching:RunningIdentities",
    "gmm": "gmm.extractor:GmmExtractor",
    "cepstra": "features.cepstra:Cepstra",
    "ivector": "gmm.vectors:IVector",
    "supervector": "gmm.vectors:Supervector",
    "factor-analysis": "gmm.jfa:FactorAnalysis",
    "svm": "gmm.svm:Svm",
    "centre": "backend.transforms:Centre",
    "whiten": "backend.transforms:Whiten",
    "length-norm": "backend.transforms:LengthNorm",
    "lda": "backend.transforms:Lda",
    "wccn": "backend.transforms:Wccn",
    "nap": "backend.transforms:Nap",
    "coral": "backend.transforms:Coral",
    "estimate": "backend.describers:Estimate",
    "novelty": "backend.describers:Novelty",
    "cosine": "backend.scorers:Cosine",
    "euclidean": "backend.scorers:Euclidean",
    "plda": "backend.plda:Plda",
    "flow": "backend.flow:Flow",
    "normaliser": "backend.normalisation:Normaliser",
    "logistic": "calibration.logistic:Logistic",
    "isotonic": "calibration.calibrators:Isotonic",
    "by-condition": "calibration.calibrators:ByCondition",
    "stages": "calibration.calibrators:Stages",
    "caution": "calibration.caution:Caution",
    "weights": "calibration.calibrators:Weights",
    "least-eer": "calibration.calibrators:LeastEer",
    "sum": "calibration.calibrators:Sum",
    "concatenation": "calibration.calibrators:Concatenation",
    "resnet": "nets.resnet:ResNet",
    "simam-resnet": "nets.resnet:SimAmResNet",
    "campplus": "nets.campplus:CamPlusPlus",
    "campplus-wespeaker": "nets.campplus:WeSpeakerCamPlusPlus",
    "tdnn": "nets.tdnn:Tdnn",
    "ftdnn": "nets.tdnn:FactorisedTdnn",
    "ecapa": "nets.tdnn:Ecapa",
    "redimnet2": "nets.redimnet:ReDimNet2",
    "compact": "nets.compact:Compact",
    "pipeline": "system.pipeline:Pipeline",
    "fusion": "system.fusion:Fusion",
    "selection": "system.selection:Selection",
    "by-track": "system.tracks:ByTrack",
}
_ADAPTERS: dict[type, dict[str, TypeAdapter[Any]]] = {}  # for each kind of part, the check of each setting
_NAMES = {f"sameone.{place}": name for name, place in BUILT_IN.items()}


def learned(*, init: Literal[False] = False) -> Any:
    """Declares an attribute that `fit` sets."""
    return dataclasses.field(init=init, repr=False)


@dataclass_transform(kw_only_default=True, field_specifiers=(dataclasses.field, learned))
@dataclasses.dataclass(kw_only=True, eq=False)
class Part:
    def __init_subclass__(cls) -> None:
        dataclasses.dataclass(kw_only=True, eq=False)(cls)

    def __post_init__(self) -> None:
        for name, adapter in _adapters(type(self)).items():
            try:
                setattr(self, name, adapter.validate_python(getattr(self, name)))
            except ValidationError as error:
                fault = error.errors()[0]
                where = name + "".join(f"[{step}]" for step in fault["loc"] if isinstance(step, int))
                cause = fault.get("ctx", {}).get("error") or f"{fault['msg'].lower()}, not {fault['input']!r}"
                raise InputError(f"{where}: {cause}") from None

    def __getattr__(self, name: str) -> Any:
        if name.endswith("_") and not name.startswith("_"):
            raise NotFitted(f"the part '{part_name(type(self))}' must be fitted before it is used")
        raise AttributeError(f"{type(self).__name__} has no attribute '{name}'")

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(cls.build)

    @classmethod
    def build(cls, description: "str | Mapping[str, Any] | Part") -> Self:
        """A part from its name, or from a table of `part = name` and settings, as in a recipe."""
        if isinstance(description, str):
            description = {"part": description}
        if isinstance(description, Mapping) and "part" in description:
            kind, settings = _find(str(description["part"])), dict(description)
            del settings["part"]
            for key in settings.keys() - _adapters(kind).keys():
                raise unknown_name(f"'{description['part']}' setting", key, _adapters(kind))
            try:
                description = kind(**settings)
            except TypeError as error:
                raise InputError(f"'{part_name(kind)}' cannot be built: {error}") from error
        if not isinstance(description, cls):
            found = f"'{part_name(type(description))}'" if isinstance(description, Part) else "a table without `part`"
            raise InputError(f"{found} is not a {cls.__name__.lower()}")
        return description

    def settings(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _adapters(type(self))}

    def state(self) -> dict[str, Any]:
        """All that it has learned."""
        return {name: item for name, item in sorted(vars(self).items()) if name.endswith("_")}

    def copy(self) -> Self:
        return copy.deepcopy(self)

    def fingerprint(self) -> str:
        """A digest of the settings and of everything learned."""
        arrays: dict[str, Array] = {}
        return _digest(encode(self, arrays), arrays)

    def _stored(self) -> tuple[dict[str, Any], dict[str, Array]]:
        arrays: dict[str, Array] = {}
        tree = encode(self, arrays)
        return {"tree": tree, "seal": _seal(tree, arrays)}, arrays

    def save(self, path: str | os.PathLike[str]) -> None:
        write_archive(Path(path), "part", *self._stored())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls._read(Path(path))

    def to_bytes(self) -> bytes:
        dump_archive(file := io.BytesIO(), "part", *self._stored())
        return file.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> Self:
        return cls._read(Path(name), content)

    @classmethod
    def _read(cls, path: Path, content: bytes | None = None) -> Self:
        header, arrays = read_archive(path, "part", content=content)
        try:
            if "seal" in header and header["seal"] != _seal(header["tree"], arrays):
                raise InputError("it was altered after it was saved")
            return cls.build(decode(header["tree"], arrays))
        except (KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
            raise InputError(f"{path}: cannot be loaded: {error}") from error


class NotFitted(InputError, AttributeError):
    """Also an `AttributeError`, so that `hasattr` can ask whether a part is fitted."""


def _digest(tree: Any, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(tree, sort_keys=True).encode())
    for array in arrays.values():
        digest.update(array.tobytes())
    return digest.hexdigest()[:16]


def _seal(tree: Any, arrays: dict[str, Array]) -> str:
    """Altered numbers would give wrong LLRs with no error."""
    return _digest([tree, {name: (each.dtype.str, each.shape) for name, each in arrays.items()}], arrays)


def part_name(kind: type) -> str:
    place = f"{kind.__module__}:{kind.__qualname__}"
    return _NAMES.get(place, place)


def _find(name: str) -> type[Part]:
    if name not in BUILT_IN and ":" not in name:
        raise unknown_name("part", name, BUILT_IN)
    module, _, attribute = (f"sameone.{BUILT_IN[name]}" if name in BUILT_IN else name).partition(":")
    try:
        kind = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError) as error:
        raise InputError(f"the part '{name}' cannot be imported: {error}") from error
    if not (isinstance(kind, type) and issubclass(kind, Part)):
        raise InputError(f"'{name}' is not a subclass of one of Sameone's kinds of part")
    return kind


def _adapters(kind: Any) -> dict[str, TypeAdapter[Any]]:
    if kind not in _ADAPTERS:
        hints = get_type_hints(kind, include_extras=True)
        _ADAPTERS[kind] = {field.name: _adapter(hints[field.name]) for field in dataclasses.fields(kind) if field.init}
    return _ADAPTERS[kind]


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint)


def encode(value: Any, arrays: dict[str, Array]) -> Any:
    """As JSON, with its arrays set aside."""
    if isinstance(value, Part):
        return {"part": part_name(type(value)), "with": encode(value.settings() | value.state(), arrays)}
    if isinstance(value, np.ndarray):
        arrays[key := f"a{len(arrays)}"] = value
        return {"array": key}
    if isinstance(value, dict):
        return {"table": {name: encode(item, arrays) for name, item in value.items()}}
    if isinstance(value, list | tuple):
        return [encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def decode(tree: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(tree, list):
        return [decode(item, arrays) for item in tree]
    if not isinstance(tree, dict):
        return tree
    if "array" in tree:
        return arrays[tree["array"]]
    if "table" in tree:
        return {name: decode(item, arrays) for name, item in tree["table"].items()}
    content = decode(tree["with"], arrays)
    state = {name: content.pop(name) for name in list(content) if name.endswith("_")}
    part = Part.build({"part": tree["part"], **content})
    vars(part).update(state)
    return part
