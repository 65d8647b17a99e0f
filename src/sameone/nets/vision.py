"""The networks for pictures by name, at their published sizes. PyTorch is imported only to build one."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from sameone.errors import InputError

if TYPE_CHECKING:
    from torch import nn

_EDGEFACE, _IRESNET, _MTCNN = "edgeface:edgeface", "iresnet:IResNet", "facenet:MtcnnStage"
_Preset = tuple[str, dict[str, Any]]

FACE_NETWORKS: dict[str, _Preset] = {
    "iresnet18": (_IRESNET, {"depths": (2, 2, 2, 2)}),
    "iresnet50": (_IRESNET, {"depths": (3, 4, 14, 3)}),
    "iresnet100": (_IRESNET, {"depths": (3, 13, 30, 3)}),
    "edgeface-base": (_EDGEFACE, {"widths": (80, 160, 288, 584)}),
    "edgeface-s": (_EDGEFACE, {"widths": (48, 96, 160, 304), "rank": 0.5}),
    "edgeface-xs": (_EDGEFACE, {"widths": (32, 64, 100, 192), "heads": 4, "rank": 0.6}),
    "edgeface-xxs": (_EDGEFACE, {"widths": (24, 48, 88, 168), "heads": 4, "depths": (2, 2, 6, 2)}),
    "facenet": ("facenet:FaceNet", {}),
}
_OTHERS: dict[str, _Preset] = {
    "hopenet": ("iresnet:Hopenet", {}),
    "pnet": (_MTCNN, {"convolutions": ((10, 3, 2), (16, 3, 0), (32, 3, 0)), "heads": (2, 4)}),
    "rnet": (_MTCNN, {"convolutions": ((28, 3, 3), (48, 3, 3), (64, 2, 0)), "heads": (2, 4), "dense": (576, 128)}),
    "onet": (
        _MTCNN,
        {"convolutions": ((32, 3, 3), (64, 3, 3), (64, 3, 2), (128, 2, 0)), "heads": (2, 4, 10), "dense": (1152, 256)},
    ),
}


def vision_network(name: str, changes: Mapping[str, Any] | None = None) -> "nn.Module":
    place, sizes = (FACE_NETWORKS | _OTHERS)[name.lower()]
    module, _, kind = place.partition(":")
    try:
        return getattr(import_module(f"sameone.nets.{module}"), kind)(**sizes | dict(changes or {}))
    except (TypeError, ValueError, RuntimeError, IndexError) as error:
        raise InputError(f"the network '{name}' cannot be built with {dict(changes or {})}: {error}") from error
