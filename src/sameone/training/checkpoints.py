"""All that a run needs to go on from where it was stopped."""

import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sameone.errors import InputError
from sameone.storage.files import new_file

CHECKPOINT = "checkpoint.pt"


@dataclass
class State:
    run: str  # a digest of the config and the data
    stage: int = 0
    step: int = 0  # of that stage, done
    weights: dict[str, Tensor] = field(default_factory=dict)  # the network's and the classifier's
    optimiser: list[dict[str, Any]] = field(default_factory=list)
    summed: dict[str, Tensor] = field(default_factory=dict)  # over the epochs to be averaged
    epoch: list[list[float]] = field(default_factory=list)  # for each step so far: loss, accuracy, seconds, waiting
    history: list[dict[str, Any]] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Path, run: str) -> "State":
        path = folder / CHECKPOINT
        if not path.is_file():
            return cls(run)
        try:
            state = cls(**torch.load(path, "cpu", weights_only=True))
        except (pickle.UnpicklingError, RuntimeError, EOFError, TypeError, OSError) as error:
            raise InputError(f"{path}: not a checkpoint that can be read safely; delete it to start again") from error
        if state.run != run:
            raise InputError(f"{folder}: holds a run with another config or other data; name a new folder")
        return state

    def write(self, folder: Path) -> None:
        with new_file(folder / CHECKPOINT, private=True) as draft, draft.open("wb") as file:
            torch.save(vars(self), file)
