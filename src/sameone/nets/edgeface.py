"""EdgeFace (George et al., 2024): an EdgeNeXt whose linear layers may be of low rank."""

import math
from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_EPSILON = 1e-6


def _named(**modules: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(modules))


def _linear(inputs: int, outputs: int, rank: float) -> nn.Module:
    inner = max(2, int(rank * min(inputs, outputs)))
    if rank == 1:
        return nn.Linear(inputs, outputs)
    return _named(linear1=nn.Linear(inputs, inner, bias=False), linear2=nn.Linear(inner, outputs))


def _depthwise(width: int, size: int) -> nn.Conv2d:
    return nn.Conv2d(width, width, size, padding=size // 2, groups=width)


class _ChannelNorm(nn.LayerNorm):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class _Block(nn.Module):
    """Mixes over space, and then over channels."""

    def __init__(self, width: int, rank: float) -> None:
        super().__init__()
        self.norm, self.gamma = nn.LayerNorm(width, _EPSILON), nn.Parameter(torch.full((width,), 1e-6))
        self.mlp = _named(fc1=_linear(width, 4 * width, rank), act=nn.GELU(), fc2=_linear(4 * width, width, rank))

    def spread(self, x: Tensor) -> Tensor:
        """With channels last."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        return x + (self.gamma * self.mlp(self.norm(self.spread(x)))).permute(0, 3, 1, 2)


class _ConvolutionBlock(_Block):
    def __init__(self, width: int, rank: float, size: int) -> None:
        super().__init__(width, rank)
        self.conv_dw = _depthwise(width, size)

    def spread(self, x: Tensor) -> Tensor:
        return self.conv_dw(x).permute(0, 2, 3, 1)


class _ChannelAttention(nn.Module):
    def __init__(self, width: int, rank: float, heads: int) -> None:
        super().__init__()
        self.temperature = nn.Parameter(torch.ones(heads, 1, 1))
        self.qkv, self.proj = _linear(width, 3 * width, rank), _linear(width, width, rank)

    def forward(self, x: Tensor) -> Tensor:
        side, width, heads = int(x.shape[1]), int(x.shape[3]), self.temperature.shape[0]
        query, key, value = self.qkv(x).reshape(-1, side * side, 3, heads, width // heads).permute(2, 0, 3, 4, 1)
        weights = (F.normalize(query, dim=-1) @ F.normalize(key, dim=-1).transpose(2, 3) * self.temperature).softmax(-1)
        return self.proj((weights @ value).permute(0, 3, 1, 2).reshape(-1, side, side, width))


def _waves(side: int) -> Tensor:
    """[1, 64, side, side]: alternate sines and cosines of the row, and then of the column."""
    angles = torch.arange(1, side + 1) / (side + 1e-6) * 2 * math.pi / 10_000 ** (torch.arange(16)[:, None] / 16)
    waves = torch.stack([angles.sin(), angles.cos()], 1).reshape(32, side)
    return torch.cat([waves[:, :, None].expand(-1, -1, side), waves[:, None].expand(-1, side, -1)])[None]


class _AttentionBlock(_Block):
    def __init__(self, width: int, rank: float, heads: int, splits: int, side: int | None) -> None:
        super().__init__(width, rank)
        self.part = math.ceil(width / splits)
        self.convs = nn.ModuleList(_depthwise(self.part, 3) for _ in range(splits - 1))
        self.pos_embd = _named(token_projection=nn.Conv2d(64, width, 1)) if side else None
        self.register_buffer("waves", _waves(side or 1), persistent=False)
        self.norm_xca, self.gamma_xca = nn.LayerNorm(width, _EPSILON), nn.Parameter(torch.full((width,), 1e-6))
        self.xca = _ChannelAttention(width, rank, heads)

    def spread(self, x: Tensor) -> Tensor:
        parts: list[Tensor] = []
        for index, convolution in enumerate(self.convs):
            part = x[:, index * self.part : (index + 1) * self.part]
            parts.append(convolution(part + parts[-1] if parts else part))
        x = torch.cat([*parts, x[:, len(parts) * self.part :]], 1)
        x = (x + self.pos_embd(self.waves) if self.pos_embd else x).permute(0, 2, 3, 1)
        return x + self.gamma_xca * self.xca(self.norm_xca(x))


def edgeface(
    widths: Sequence[int], depths: Sequence[int] = (3, 3, 9, 3), heads: int = 8, rank: float = 1, dimensions: int = 512
) -> nn.Module:
    stages = []
    for stage, (width, depth) in enumerate(zip(widths, depths, strict=True)):
        blocks: list[nn.Module] = [_ConvolutionBlock(width, rank, 3 + 2 * stage) for _ in range(depth - bool(stage))]
        halving: list[nn.Module] = []
        if stage:
            blocks.append(_AttentionBlock(width, rank, heads, stage + 1, 14 if stage == 1 else None))
            halving = [_ChannelNorm(widths[stage - 1], _EPSILON), nn.Conv2d(widths[stage - 1], width, 2, 2)]
        stages.append(_named(downsample=nn.Sequential(*halving), blocks=nn.Sequential(*blocks)))
    stem = nn.Sequential(nn.Conv2d(3, widths[0], 4, 4), _ChannelNorm(widths[0], _EPSILON))
    norm, last = nn.LayerNorm(widths[-1], _EPSILON), _linear(widths[-1], dimensions, rank)
    head = _named(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), norm=norm, fc=last)
    return _named(model=_named(stem=stem, stages=nn.Sequential(*stages), head=head))
