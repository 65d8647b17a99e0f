"""Classifies embeddings by person, with or without a margin."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sameone.training.config import Stage


class Classifier(nn.Module):
    def __init__(self, stage: Stage, classes: int, dimensions: int) -> None:
        super().__init__()
        self.loss, self.scale = stage.loss, stage.scale
        self.weight = nn.Parameter(torch.randn(classes, dimensions) / math.sqrt(dimensions))

    def forward(self, embeddings: Tensor, labels: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        """The loss, and the share that were classified rightly before any margin."""
        if self.loss == "softmax":
            scores = logits = embeddings @ self.weight.T
        else:
            scores = F.normalize(embeddings) @ F.normalize(self.weight).T
            own = scores.gather(1, labels[:, None])
            logits = self.scale * scores.scatter(
                1, labels[:, None], own - margin if self.loss == "cosface" else _turned(own, margin)
            )
        return F.cross_entropy(logits, labels), (scores.argmax(1) == labels).float().mean()


def _turned(cosine: Tensor, angle: float) -> Tensor:
    """cos(theta + angle). Beyond pi that would rise again, so from there it goes on as a shifted cosine."""
    sine = (1 - cosine * cosine).clamp(min=1e-7).sqrt()
    turned = cosine * math.cos(angle) - sine * math.sin(angle)
    return torch.where(cosine > -math.cos(angle), turned, cosine - 1 + math.cos(angle))
