"""FaceNet's Inception-ResNet-v1, and the three networks of MTCNN, under facenet-pytorch's tensor names."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class _Unit(nn.Sequential):
    """With `stride`, it takes no padding."""

    def __init__(self, inputs: int, outputs: int, size: Any = 1, stride: int | None = None) -> None:
        super().__init__()
        height, width = (size, size) if isinstance(size, int) else size
        self.conv = nn.Conv2d(
            inputs, outputs, size, stride or 1, 0 if stride else (height // 2, width // 2), bias=False
        )
        self.bn, self.relu = nn.BatchNorm2d(outputs, 1e-3), nn.ReLU()


class _Branches(nn.Module):
    def __init__(self, inputs: int, *branches: Sequence[tuple[Any, ...]]) -> None:
        super().__init__()
        self.count = len(branches)
        for number, steps in enumerate(branches):
            units = [_Unit(steps[at - 1][0] if at else inputs, *step) for at, step in enumerate(steps)]
            self.add_module(f"branch{number}", nn.Sequential(*units) if len(units) > 1 else units[0])

    def each(self, x: Tensor) -> list[Tensor]:
        return [self.get_submodule(f"branch{number}")(x) for number in range(self.count)]

    def forward(self, x: Tensor) -> Tensor:
        """Halves the picture."""
        return torch.cat([*self.each(x), F.max_pool2d(x, 3, 2)], 1)


class _Residual(_Branches):
    def __init__(self, inputs: int, width: int, scale: float, *sizes: Sequence[Any]) -> None:
        super().__init__(inputs, *([(width, size) for size in (1, *later)] for later in ((), *sizes)))
        self.conv2d, self.scale = nn.Conv2d(width * self.count, inputs, 1), scale

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.scale * self.conv2d(torch.cat(self.each(x), 1))
        return x if self.scale == 1 else x.relu()


class FaceNet(nn.Sequential):
    def __init__(self, repeats: Sequence[int] = (5, 10, 5), dimensions: int = 512) -> None:
        super().__init__()
        self.conv2d_1a, self.conv2d_2a, self.conv2d_2b = _Unit(3, 32, 3, 2), _Unit(32, 32, 3, 1), _Unit(32, 64, 3)
        self.pool = nn.MaxPool2d(3, 2)
        self.conv2d_3b, self.conv2d_4a, self.conv2d_4b = _Unit(64, 80), _Unit(80, 192, 3, 1), _Unit(192, 256, 3, 2)
        self.repeat_1 = nn.Sequential(*(_Residual(256, 32, 0.17, [3], [3, 3]) for _ in range(repeats[0])))
        self.mixed_6a = _Branches(256, [(384, 3, 2)], [(192,), (192, 3), (256, 3, 2)])
        self.repeat_2 = nn.Sequential(*(_Residual(896, 128, 0.1, [(1, 7), (7, 1)]) for _ in range(repeats[1])))
        self.mixed_7a = _Branches(896, [(256,), (384, 3, 2)], [(256,), (256, 3, 2)], [(256,), (256, 3), (256, 3, 2)])
        self.repeat_3 = nn.Sequential(*(_Residual(1792, 192, 0.2, [(1, 3), (3, 1)]) for _ in range(repeats[2])))
        self.block8 = _Residual(1792, 192, 1, [(1, 3), (3, 1)])
        self.mean, self.flatten = nn.AdaptiveAvgPool2d(1), nn.Flatten()
        self.last_linear, self.last_bn = nn.Linear(1792, dimensions, bias=False), nn.BatchNorm1d(dimensions, 1e-3)

    def forward(self, x: Tensor) -> Tensor:
        return F.normalize(super().forward(x))  # type: ignore[no-untyped-call]


class MtcnnStage(nn.Module):
    """Gives the chance of a face, a correction of the box and, in the last stage, the landmarks.

    Each convolution is (width, kernel, the window that pools after it or 0). `dense` is (inputs, width).
    """

    def __init__(self, convolutions: Sequence[Sequence[int]], heads: Sequence[int], dense: Sequence[int] = ()) -> None:
        super().__init__()
        self.pools, inputs = [pool for *_, pool in convolutions], 3
        for number, (width, size, _) in enumerate(convolutions, 1):
            self.add_module(f"conv{number}", nn.Conv2d(inputs, width, size))
            self.add_module(f"prelu{number}", nn.PReLU(inputs := width))
        after = len(convolutions) + 1
        if dense:
            self.add_module(f"dense{after}", nn.Linear(dense[0], dense[1]))
            self.add_module(f"prelu{after}", nn.PReLU(dense[1]))
        self.heads = [f"dense{after + 1}_{n}" if dense else f"conv{after}_{n}" for n in range(1, len(heads) + 1)]
        for name, outputs in zip(self.heads, heads, strict=True):
            self.add_module(name, nn.Linear(dense[1], outputs) if dense else nn.Conv2d(inputs, outputs, 1))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        layer, after = self.get_submodule, len(self.pools) + 1
        for number, pool in enumerate(self.pools, 1):
            x = layer(f"prelu{number}")(layer(f"conv{number}")(x))
            x = F.max_pool2d(x, pool, 2, ceil_mode=True) if pool else x
        if hasattr(self, f"dense{after}"):
            x = layer(f"prelu{after}")(layer(f"dense{after}")(x.permute(0, 3, 2, 1).flatten(1)))
        logits, *others = (layer(name)(x) for name in self.heads)
        return logits.softmax(1), *others
