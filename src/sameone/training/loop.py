"""Trains a network, stage by stage."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sameone.arrays import Floats
from sameone.errors import SameoneError
from sameone.nets.pytorch import SpeakerNet
from sameone.runtime.work import Progress
from sameone.training.checkpoints import CHECKPOINT, State
from sameone.training.config import Config, Stage
from sameone.training.crops import Batch, Order
from sameone.training.losses import Classifier
from sameone.training.networks import Start
from sameone.training.optimisers import Optimiser
from sameone.training.processes import Team
from sameone.training.schedules import margin_at, rate_at
from sameone.training.stream import Stream, check_usable, filled
from sameone.training.validation import Validation

_LARGEST_GRADIENT = 20.0
_CORES_A_WORKER = 8  # on a CPU, where a network costs far more than its data
_EXAMPLES = 3  # of each new speaker, to place their vector


class _Learner(nn.Module):
    def __init__(self, network: nn.Module, classifier: Classifier, bf16: bool) -> None:
        super().__init__()
        self.network, self.classifier, self.bf16 = network, classifier, bf16

    def embed(self, inputs: Tensor) -> Tensor:
        with torch.autocast(inputs.device.type, torch.bfloat16, self.bf16):
            return self.network(inputs).float()

    def forward(self, inputs: Tensor, labels: Tensor, margin: float) -> tuple[Tensor, Tensor]:
        return self.classifier(self.embed(inputs), labels, margin)

    def learn(self, freeze_norms: bool) -> None:
        self.train()
        for module in self.network.modules() if freeze_norms else ():
            if isinstance(module, SpeakerNet | nn.modules.batchnorm._BatchNorm):
                module.eval()


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    from sameone.models.compiling import supported

    return supported("bf16")


@dataclass
class Run:
    config: Config
    start: Start
    streams: Sequence[Stream]
    maker: Callable[[Stage], Callable[[Order], Batch]]
    validation: Validation | None
    team: Team
    folder: Path
    state: State
    progress: Progress
    report: Callable[[State], None]  # after each epoch

    def __post_init__(self) -> None:
        self._bf16 = _has_bf16(self.team.device) if self.config.precision == "auto" else self.config.precision == "bf16"
        cores = self.team.cores
        on_cpu = min(cores - 1, max(1, cores // _CORES_A_WORKER))
        self._workers = on_cpu if self.team.device.type == "cpu" else max(1, cores - 1)

    def train(self) -> nn.Module:
        network = self.start.network.to(self.team.device)
        while self.state.stage < len(self.streams):
            self._stage(network, self.streams[self.state.stage])
        network.load_state_dict(_part(self.state.weights, "network."))
        return network

    def _tensor(self, values: Any) -> Tensor:
        return torch.from_numpy(values).to(self.team.device)

    @torch.no_grad()
    def _embed(self, learner: _Learner, inputs: Floats) -> Floats:
        return learner.eval().embed(self._tensor(inputs)).cpu().numpy()

    def _stage(self, network: nn.Module, stream: Stream) -> None:
        stage, state, team = stream.stage, self.state, self.team
        torch.manual_seed(self.config.seed)
        classifier = Classifier(stage, len(stream.classes), self.start.dimensions)
        learner = _Learner(network, classifier, self._bf16).to(team.device)
        optimiser = Optimiser(stage, network, classifier, self._bf16)
        if state.step:
            learner.load_state_dict(state.weights)
            optimiser.restore(state.optimiser)
        elif state.stage or self.start.pretrained:
            self._take_over(learner, stream)
        together, saved = team.synchronised(learner), time.monotonic()
        orders = (stream.order(step, team.rank, team.size) for step in range(state.step, stream.steps))
        asked = time.perf_counter()
        for batch in map(check_usable, filled(self.maker(stage), orders, self._workers)):
            got = time.perf_counter()
            state.skipped |= batch.skipped
            figures = self._step(learner, together, optimiser, stream, batch)
            state.epoch.append([*figures, time.perf_counter() - asked, got - asked])
            state.step += 1
            if ended := state.step % stream.epoch_steps == 0:
                self._end_epoch(learner, stream)
            if state.step < stream.steps and (ended or time.monotonic() - saved >= 60 * self.config.checkpoint_minutes):
                state.optimiser = optimiser.state()
                self._save(learner)
                saved = time.monotonic()
            self.progress(self._caption(stage), state.step, stream.steps)
            asked = time.perf_counter()
        state.stage, state.step, state.optimiser, state.summed = state.stage + 1, 0, [], {}
        self._save(learner)

    def _step(
        self, learner: _Learner, together: nn.Module, optimiser: Optimiser, stream: Stream, batch: Batch
    ) -> list[float]:
        stage, state = stream.stage, self.state
        done = (state.step + 0.5) / stream.steps
        # Dropout, too, must repeat itself when a run resumes.
        torch.manual_seed(hash((self.config.seed, state.stage, state.step, self.team.rank)))
        learner.learn(stage.freeze_norms)
        loss, accuracy = together(self._tensor(batch.inputs), self._tensor(batch.labels), margin_at(stage, done))
        loss.backward()
        # The gradients are shared, so every process stops at the same step.
        if not nn.utils.clip_grad_norm_(learner.parameters(), _LARGEST_GRADIENT, foreach=True).isfinite():
            raise self._diverged(stage)
        optimiser.step(rate_at(stage, done))
        if isinstance(learner.network, SpeakerNet):
            learner.network.constrain()
        return [loss.item(), accuracy.item()]

    def _diverged(self, stage: Stage) -> SameoneError:
        path = self.folder / CHECKPOINT
        kept = f"the last good checkpoint is {path}" if path.is_file() else "no checkpoint had been written"
        return SameoneError(
            f"the loss became NaN at step {self.state.step + 1:,} of {stage.name}; {kept}. Try a lower rate"
        )

    def _take_over(self, learner: _Learner, stream: Stream) -> None:
        """A trained network keeps the vectors of the speakers it knows. New ones start at their mean embedding."""
        state, weight, make = self.state, learner.classifier.weight.data, self.maker(stream.stage)
        known = {}
        if state.stage:
            learner.network.load_state_dict(_part(state.weights, "network."))
            known = dict(zip(self.streams[state.stage - 1].classes, state.weights["classifier.weight"], strict=True))
        elif self.start.folded:
            with torch.no_grad():
                learner.network.eval()(self._tensor(check_usable(make(stream.order(0))).inputs), rebalance=True)
        new = np.flatnonzero([name not in known for name in stream.classes])
        sums = torch.zeros_like(weight)
        for batch in filled(make, stream.examples_of(new, _EXAMPLES), self._workers):
            if len(batch.labels):
                sums.index_add_(
                    0, self._tensor(batch.labels), F.normalize(self._tensor(self._embed(learner, batch.inputs)))
                )
        weight.copy_(torch.where(sums.any(1, keepdim=True), F.normalize(sums), weight))
        for row, name in enumerate(stream.classes):
            weight[row] = known.get(name, weight[row])
        if not state.stage:
            self._record(learner, stream, validate=True)

    def _end_epoch(self, learner: _Learner, stream: Stream) -> None:
        stage, state = stream.stage, self.state
        left = stage.epochs - state.step // stream.epoch_steps
        if stage.average > 1 and left < stage.average:
            weights = {name: each.cpu() for name, each in learner.state_dict().items() if each.is_floating_point()}
            state.summed = {name: state.summed.get(name, 0) + each for name, each in weights.items()}
            if not left:
                learner.load_state_dict(
                    {name: each / stage.average for name, each in state.summed.items()}, strict=False
                )
        self._record(learner, stream, validate=left % stage.validate_every == 0)

    def _record(self, learner: _Learner, stream: Stream, validate: bool) -> None:
        stage, state, done = stream.stage, self.state, self.state.step / stream.steps
        if not all(each.isfinite().all() for each in learner.state_dict().values()):
            raise self._diverged(stage)
        for skipped in self.team.gathered(state.skipped):
            state.skipped |= skipped
        row: dict[str, Any] = {"stage": stage.name, "epoch": state.step // stream.epoch_steps}
        if state.epoch:
            loss, accuracy, seconds, waiting = np.mean(state.epoch, axis=0).tolist()
            row |= {"loss": loss, "accuracy": accuracy, "rate": rate_at(stage, done), "margin": margin_at(stage, done)}
            row |= {"crops_a_second": stage.batch / seconds, "waiting": waiting / seconds}
        if validate and self.validation and self.team.leads:
            row["eer"] = float(self.validation.eer(lambda inputs: self._embed(learner, inputs)))
        state.history.append(row)
        state.epoch = []
        if self.team.leads:
            self.report(state)

    def _caption(self, stage: Stage) -> str:
        last = next((row for row in reversed(self.state.history) if "eer" in row), None)
        return f"Training, {stage.name}" + (
            f" (EER {100 * last['eer']:.1f} % at epoch {last['epoch']})" if last else ""
        )

    def _save(self, learner: _Learner) -> None:
        self.state.weights = learner.state_dict()
        if self.team.leads and all(each.isfinite().all() for each in self.state.weights.values()):
            self.state.write(self.folder)


def _part(weights: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): value for name, value in weights.items() if name.startswith(prefix)}
