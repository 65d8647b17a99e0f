"""The networks by name, at their published sizes."""

from collections.abc import Mapping
from typing import Any

from sameone.errors import unknown_name
from sameone.nets.base import Design

_B6 = ((1, 1, 3, 3, 64), (2, 1, 4, 2, 64), (1, 2, 5, 2, 48), (2, 1, 5, 1, 48), (1, 2, 4, 0.75, 32), (2, 1, 3, 0.5, 24))
_B2 = ((1, 1, 2, 2, 40), (2, 1, 3, 1, 30), (1, 2, 4, 1, 30), (3, 1, 5, 1, 20), (1, 2, 4, 1, 20), (2, 1, 3, 1, 10))

PRESETS: dict[str, dict[str, Any]] = {
    "resnet18": {"part": "resnet", "depths": (2, 2, 2, 2)},
    "resnet34": {"part": "resnet"},
    "resnet152": {"part": "resnet", "depths": (3, 8, 36, 3), "bottleneck": True},
    "resnet221": {"part": "resnet", "depths": (6, 16, 48, 3), "bottleneck": True},
    "resnet293": {"part": "resnet", "depths": (10, 20, 64, 3), "bottleneck": True},
    "simam-resnet34": {"part": "simam-resnet"},
    "simam-resnet100": {"part": "simam-resnet", "depths": (6, 16, 24, 3)},
    "simam-resnet293": {"part": "simam-resnet", "depths": (10, 20, 64, 3)},
    "tdnn": {"part": "tdnn"},
    "ftdnn": {"part": "ftdnn"},
    "ecapa512": {"part": "ecapa"},
    "ecapa1024": {"part": "ecapa", "width": 1024},
    "compact": {"part": "compact"},
    "campplus": {"part": "campplus"},
    "redimnet2-b0": {"part": "redimnet2", "channels": 12},
    "redimnet2-b2": {"part": "redimnet2", "channels": 20, "stages": _B2},
    "redimnet2-b3": {"part": "redimnet2"},
    "redimnet2-b6": {"part": "redimnet2", "channels": 64, "stages": _B6, "outputs": 224, "pool_picture": True},
}


def preset(name: str, changes: Mapping[str, Any] | None = None) -> Design:
    if name.lower() not in PRESETS:
        raise unknown_name("network", name, PRESETS)
    return Design.build(PRESETS[name.lower()] | dict(changes or {}))
