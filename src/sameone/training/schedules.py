"""The learning rate and the margin, by how much of a stage is done."""

import math

from sameone.training.config import Stage


def rate_at(stage: Stage, done: float) -> float:
    final = stage.rate / 1000 if stage.final_rate is None else stage.final_rate
    if stage.schedule == "cyclic":  # triangles that halve in height (Smith, 2017)
        cycle, within = divmod(done * stage.cycles, 1)
        return final + (stage.rate - final) * (1 - abs(2 * within - 1)) / 2**cycle
    rate = {
        "constant": stage.rate,
        "exponential": stage.rate * (max(final, 1e-12) / stage.rate) ** done,
        "cosine": final + (stage.rate - final) * (1 + math.cos(math.pi * done)) / 2,
    }[stage.schedule]
    return rate * done / stage.warmup if done < stage.warmup else rate


def margin_at(stage: Stage, done: float) -> float:
    start, end = stage.margin_ramp
    return stage.margin if done >= end else stage.margin * max(0, done - start) / (end - start or 1)


def held(stage: Stage, before: Stage) -> Stage:
    """The stage, with the rate and the margin at which the one before it ended."""
    rate = {"rate": rate_at(before, 1), "schedule": "constant", "warmup": 0}
    return stage.model_copy(update=rate | {"margin": margin_at(before, 1), "margin_ramp": (0, 0)})
