"""InsightFace's improved ResNet, and Hopenet's plain one for head pose."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F


def _conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)


def _skip(inputs: int, outputs: int, stride: int) -> nn.Module:
    same = (inputs, stride) == (outputs, 1)
    return nn.Identity() if same else nn.Sequential(_conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))


class _Block(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.bn1, self.conv1 = nn.BatchNorm2d(inputs), _conv(inputs, width, 3)
        self.bn2, self.prelu = nn.BatchNorm2d(width), nn.PReLU(width)
        self.conv2, self.bn3 = _conv(width, width, 3, stride), nn.BatchNorm2d(width)
        self.downsample = _skip(inputs, width, stride)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn3(self.conv2(self.prelu(self.bn2(self.conv1(self.bn1(x)))))) + self.downsample(x)


class IResNet(nn.Sequential):
    def __init__(self, depths: Sequence[int], width: int = 64, dimensions: int = 512) -> None:
        super().__init__()
        self.conv1, self.bn1, self.prelu = _conv(3, width, 3), nn.BatchNorm2d(width), nn.PReLU(width)
        inputs = width
        for stage, depth in enumerate(depths):
            blocks = [_Block(inputs, width << stage, 2)]
            inputs = width << stage
            blocks += [_Block(inputs, inputs, 1) for _ in range(depth - 1)]
            self.add_module(f"layer{stage + 1}", nn.Sequential(*blocks))
        self.bn2, self.flatten = nn.BatchNorm2d(inputs), nn.Flatten()
        self.fc = nn.Linear(inputs * (-(-112 >> len(depths))) ** 2, dimensions)
        self.features = nn.BatchNorm1d(dimensions)


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(inputs, width, 1), nn.BatchNorm2d(width)
        self.conv2, self.bn2 = _conv(width, width, 3, stride), nn.BatchNorm2d(width)
        self.conv3, self.bn3 = _conv(width, 4 * width, 1), nn.BatchNorm2d(4 * width)
        self.downsample = _skip(inputs, 4 * width, stride)

    def forward(self, x: Tensor) -> Tensor:
        inner = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu())).relu()
        return (self.bn3(self.conv3(inner)) + self.downsample(x)).relu()


class Hopenet(nn.Module):
    """The logits of yaw, pitch and roll, in 66 steps of 3 degrees."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1, inputs = _conv(3, 64, 7, 2), nn.BatchNorm2d(64), 64
        for stage, depth in enumerate((3, 4, 6, 3)):
            blocks = [_Bottleneck(inputs, 64 << stage, 2 if stage else 1)]
            inputs = 256 << stage
            blocks += [_Bottleneck(inputs, 64 << stage, 1) for _ in range(depth - 1)]
            self.add_module(f"layer{stage + 1}", nn.Sequential(*blocks))
        self.fc_yaw, self.fc_pitch, self.fc_roll = (nn.Linear(inputs, 66) for _ in range(3))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        x = F.max_pool2d(self.bn1(self.conv1(x)).relu(), 3, 2, 1)
        for stage in range(1, 5):
            x = self.get_submodule(f"layer{stage}")(x)
        return tuple(head(x.mean((2, 3))) for head in (self.fc_yaw, self.fc_pitch, self.fc_roll))
