"""SGD, AdamW and Muon, behind one set of calls."""

from typing import Any

import torch
from torch import Tensor, nn

from sameone.training.config import Stage

_SMALLEST_MATRIX = 2000  # values; smaller ones, such as a first layer, are left to AdamW


class _Muon(torch.optim.Optimizer):
    """Momentum whose singular values are all brought close to 1 (Jordan et al., 2024). PyTorch's is for 2-D only."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in (each for each in group["params"] if each.grad is not None):
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight)).lerp_(weight.grad, 0.1)
                update = _orthogonalised(weight.grad.lerp(momentum, 0.9).flatten(1).to(group["dtype"]))
                # At this size its steps are as large as AdamW's, so the two share a rate.
                size = 0.2 * max(update.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(
                    update.reshape(weight.shape), alpha=group["lr"] * size
                )


def _orthogonalised(matrix: Tensor) -> Tensor:
    if len(matrix) > matrix.shape[1]:
        return _orthogonalised(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):  # Newton-Schulz
        square = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * square @ square - 4.775 * square) @ matrix
    return matrix


class Optimiser:
    def __init__(self, stage: Stage, network: nn.Module, classifier: nn.Module, bf16: bool) -> None:
        weights = [each for each in network.parameters() if each.requires_grad]
        muon = stage.optimiser == "muon"
        matrices = {id(each): each for each in weights if muon and each.ndim > 1 and each.numel() > _SMALLEST_MATRIX}
        groups: list[dict[str, Any]] = [
            {"params": [each for each in weights if id(each) not in matrices]},
            {"params": list(classifier.parameters()), "boost": stage.classifier_boost},
        ]
        self._parts: list[torch.optim.Optimizer] = [
            torch.optim.SGD(groups, momentum=0.9, nesterov=True, weight_decay=stage.weight_decay)
            if stage.optimiser == "sgd"
            else torch.optim.AdamW(groups, weight_decay=stage.weight_decay, foreach=True)
        ]
        if matrices:
            settings = {"weight_decay": stage.weight_decay, "dtype": torch.bfloat16 if bf16 else torch.float32}
            self._parts.append(_Muon(list(matrices.values()), settings))

    def step(self, rate: float) -> None:
        for part in self._parts:
            for group in part.param_groups:
                group["lr"] = rate * group.get("boost", 1)
            part.step()
            part.zero_grad()

    def state(self) -> list[dict[str, Any]]:
        return [part.state_dict() for part in self._parts]

    def restore(self, states: list[dict[str, Any]]) -> None:
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state | {"param_groups": part.state_dict()["param_groups"]})
