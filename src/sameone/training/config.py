"""A training config: the network, its features, and the stages that train it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from sameone.errors import InputError
from sameone.storage.settings import Table, overridden, own_or_shipped, read_toml
from sameone.voice.listening import Vad

FOLDER = Path(__file__).with_name("configs")
_NOT_INHERITED = ("name", "hold", "average")

Share = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(ge=0.5, le=20)]
_AS_RANGE = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value, value))
_AS_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class Augment(Table):
    """The chance of each for a crop. A crop gets at most one of noise, music and babble."""

    noise: Share = 0.2
    music: Share = 0.1
    babble: Share = 0.1
    room: Share = 0.25
    microphone: Share = 0.0  # a random smooth filter
    telephone: Share = 0.0
    masks: Share = 0.0  # a stripe of bands and one of frames, blanked
    speeds: Annotated[tuple[Annotated[float, Field(ge=0.7, le=1.4)], ...], Field(min_length=1)] = (0.9, 1.0, 1.1)
    snr: Annotated[tuple[float, float], _AS_RANGE] = (3.0, 20.0)  # dB; music lies 3 dB lower, and babble 10
    # For faces, which take none of the others.
    mirror: Share = 0.5
    degrade: Share = 0.2  # small, blurred, dark or compressed
    # Recordings to draw from. Without them, noise, music and rooms are synthesised, and babble is training speech.
    noise_files: str = ""
    music_files: str = ""
    babble_files: str = ""
    room_files: str = ""

    @model_validator(mode="after")
    def _chances_fit(self) -> Self:
        if self.noise + self.music + self.babble > 1 + 1e-9:
            raise ValueError("the chances of noise, music and babble must add up to 1 or less")
        return self


class Stage(Table):
    name: str = ""
    data: Annotated[tuple[str, ...], _AS_LIST] = ()  # in place of the command's DATA
    only: dict[str, str] = Field(default_factory=dict)  # the labels that its recordings must have
    epochs: PositiveInt = 10
    epoch_steps: PositiveInt | None = None  # by default, one crop from each recording
    batch: Annotated[int, Field(ge=2)] = 128  # over all processes
    seconds: Annotated[tuple[Seconds, Seconds], _AS_RANGE] = (2.0, 2.0)
    balance: Share = 0.0  # 0 draws recordings evenly, and 1 speakers
    loss: Literal["softmax", "aam", "cosface"] = "aam"
    scale: PositiveFloat = 32.0
    margin: Share = 0.2
    margin_ramp: Annotated[tuple[Share, Share], _AS_RANGE] = (0.13, 0.27)  # of the stage: where it rises from 0
    optimiser: Literal["sgd", "adamw", "muon"] = "sgd"
    rate: PositiveFloat = 0.1
    final_rate: NonNegativeFloat | None = None  # also the floor of a cycle; a thousandth of the rate by default
    schedule: Literal["cosine", "exponential", "cyclic", "constant"] = "cosine"
    cycles: PositiveInt = 4
    warmup: Share = 0.04
    classifier_boost: PositiveFloat = 1.0  # on the rate of the speakers' vectors
    weight_decay: NonNegativeFloat = 1e-4
    hold: bool = False  # keeps the margin and the rate at which the stage before ended
    freeze_norms: bool = False
    average: PositiveInt = 1  # the last epochs whose weights are averaged
    validate_every: PositiveInt = 1  # epochs
    augment: Augment = Augment()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.average > self.epochs:
            raise ValueError(f"it cannot average {self.average} of {self.epochs} epochs")
        if self.seconds[0] > self.seconds[1] or self.margin_ramp[0] > self.margin_ramp[1]:
            raise ValueError("a range must give its lower end first")
        return self


class Config(Table):
    network: dict[str, Any] = Field(default_factory=dict)  # its `name`, and any sizes to change
    start: str = ""  # a model's name or folder, or a checkpoint, to fine-tune
    features: dict[str, Any] = Field(default_factory=dict)  # a front end's `name`, and any settings to change
    vad: Vad = "builtin"
    seed: NonNegativeInt = 0
    precision: Literal["auto", "float32", "bf16"] = "auto"
    held_out: Annotated[float, Field(ge=0, le=0.5)] = 0.05  # of the speakers, if no dev data is given
    checkpoint_minutes: NonNegativeFloat = 5.0
    stage: Annotated[tuple[Stage, ...], Field(min_length=1)] = (Stage(),)


def read_config(config: str | os.PathLike[str], changes: Mapping[str, Any] | None = None) -> Config:
    """From a file, or by the name of a config that ships with Sameone. `changes` have dotted keys."""
    path = own_or_shipped(config, FOLDER, "config")
    with read_toml(path) as tables:
        if not isinstance(stages := tables.setdefault("stage", [{}]), list):
            tables["stage"] = [stages]
        return Config.checked(_inherited(overridden(_anchored(tables, path.parent), changes or {})))


def _anchored(value: Any, folder: Path, key: str = "") -> Any:
    """Paths in a config count from its folder."""
    if isinstance(value, dict):
        return {name: _anchored(item, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, folder, key) for item in value]
    if not isinstance(value, str) or not value:
        return value
    is_path = key == "data" or key.endswith("_files") or (key == "name" and ".py:" in value)
    return str(folder / value) if is_path or (key == "start" and (folder / value).exists()) else value


def _inherited(tables: dict[str, Any]) -> dict[str, Any]:
    """A stage keeps what it does not state from the one before, and the first takes the config's `[augment]`."""
    stages, previous = [], {"augment": tables.pop("augment", {})}
    for number, stage in enumerate(tables["stage"], 1):
        if not all(isinstance(each, dict) for each in (stage, previous["augment"])) or not isinstance(
            stage.get("augment", {}), dict
        ):
            raise InputError("`stage` and `augment` must be tables")
        if number == 1 and stage.get("hold"):
            raise InputError("stage.1.hold: there is no earlier stage whose margin and rate it could hold")
        stages.append(
            {"name": f"stage {number}", **previous, **stage, "augment": previous["augment"] | stage.get("augment", {})}
        )
        previous = {key: value for key, value in stages[-1].items() if key not in _NOT_INHERITED}
    return tables | {"stage": stages}
