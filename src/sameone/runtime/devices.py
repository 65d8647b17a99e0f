"""PyTorch is optional, so whatever needs it asks here first."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from sameone.errors import InputError

if TYPE_CHECKING:
    import torch


def require_torch(purpose: str) -> None:
    if not all(map(find_spec, ("torch", "cachetools"))):
        raise InputError(f"{purpose} needs PyTorch; install it with `pip install 'sameone[train]'`")


def torch_device(name: str) -> "torch.device":
    require_torch(f"the device {name}")
    import torch

    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"there is no device {name}: PyTorch {torch.__version__} sees {torch.cuda.device_count()} GPUs"
        )
    return device
