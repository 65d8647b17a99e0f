"""A speaker network on a GPU, in batches of clips that are alike in length."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from sameone.arrays import Floats
from sameone.models.networks import Network
from sameone.nets.blueprint import Blueprint
from sameone.nets.pytorch import SpeakerNet
from sameone.runtime.layers import Layer

_FRAMES_AT_ONCE = 32_768
_STEP = 64  # batches are padded to a multiple of this, so that cuDNN meets few shapes


class BatchedNetwork(Network):
    def __init__(self, blueprint: Blueprint, layers: Sequence[Layer], device: torch.device, bf16: bool) -> None:
        self._net = SpeakerNet(blueprint.design, blueprint.bands)
        self._net.load_state_dict({name: torch.tensor(value) for name, value in blueprint.unfolded(layers).items()})
        self._net.eval().to(device)
        self._device, self._bf16 = device, bf16

    def _embed(self, clips: Sequence[Floats]) -> Floats:
        results: dict[int, torch.Tensor] = {}
        with (
            torch.inference_mode(),
            torch.autocast(self._device.type, torch.bfloat16, self._bf16),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            for members, frames in _batches([len(clip) for clip in clips]):
                padded = np.stack([np.pad(clips[each], ((0, frames - len(clips[each])), (0, 0))) for each in members])
                embedded = self._net(torch.from_numpy(padded).to(self._device), [len(clips[each]) for each in members])
                results.update(zip(members, embedded, strict=True))
            return torch.stack([results[index] for index in range(len(clips))]).cpu().numpy()


def _batches(lengths: Sequence[int]) -> Iterator[tuple[list[int], int]]:
    """Longest first. A batch ends where padding would take over a quarter of a clip's place."""
    waiting = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    while waiting:
        frames = -(-lengths[waiting[0]] // _STEP) * _STEP
        alike = [index for index in waiting[: _FRAMES_AT_ONCE // frames] if lengths[index] > 0.75 * frames - _STEP]
        yield alike, frames
        waiting = waiting[len(alike) :]
