"""Trains a flow's couplings by maximum likelihood, in PyTorch."""

import numpy as np
import torch

from sameone.arrays import Floats, Indices
from sameone.backend.flow import Coupling, through_couplings
from sameone.backend.statistics import group_rows

_HELD_OUT = 0.15
_PATIENCE = 8  # checks without a gain
_STEPS_BETWEEN_CHECKS = 10  # at least, for a small set has only a step or two in an epoch


def _new_coupling(fixed: int, moved: int, hidden: int, generator: torch.Generator) -> Coupling:
    """Output layers start at zero, so that the flow starts as PLDA."""
    parameters = []
    for _ in ("scale", "shift"):
        first = torch.randn(fixed, hidden, generator=generator) / (2 * max(1, fixed) ** 0.5)
        bias = torch.randn(hidden, generator=generator) / 2
        parameters += [first, bias, torch.zeros(hidden, moved), torch.zeros(moved)]
    return [parameter.requires_grad_() for parameter in parameters]


def train_couplings(
    vectors: Floats, speakers: Indices, psi: Floats, blocks: int, hidden: int, rate: float, batch: int, epochs: int
) -> list[Coupling]:
    """The couplings that held-out speakers found most likely, or none if nothing beat the start."""
    rng, generator = np.random.default_rng(0), torch.Generator().manual_seed(0)
    x = torch.tensor(vectors, dtype=torch.float32)
    rows = group_rows(speakers)
    held_out, used = np.split(rng.permutation(len(rows)), [max(1, round(_HELD_OUT * len(rows)))])
    halves = (len(psi) + 1) // 2, len(psi) // 2
    couplings = [_new_coupling(halves[i % 2], halves[1 - i % 2], hidden, generator) for i in range(2 * blocks)]
    log_psi = torch.tensor(np.log(through_couplings(psi[None], [])[0] + 1e-4), dtype=torch.float32, requires_grad=True)
    parameters = [log_psi, *(parameter for coupling in couplings for parameter in coupling)]
    optimiser = torch.optim.Adam(parameters, rate)

    def loss(chosen: Indices) -> torch.Tensor:
        """For each vector: -L - ln |det|, with 2L = -ln(1 + n psi) - sum (z - m)^2 - n m^2 / (1 + n psi) a speaker."""
        counts = torch.tensor([len(rows[speaker]) for speaker in chosen])
        owners, n = torch.repeat_interleave(counts), counts[:, None]
        z, log_determinant = through_couplings(x[np.concatenate([rows[s] for s in chosen])], couplings, torch)
        means = torch.zeros(len(chosen), z.shape[1]).index_add(0, owners, z) / n
        spread = 1 + n * log_psi.exp()
        twice = (spread.log() + n * means**2 / spread).sum() + ((z - means[owners]) ** 2).sum()
        return (twice / 2 - log_determinant.sum()) / len(z)

    best: list[Coupling] = []
    # The start was fitted on the held-out speakers too, so a flow that beats it there has truly gained.
    least, stale, steps = loss(held_out).item(), 0, 0
    for _ in range(epochs):
        for chosen in np.array_split(rng.permutation(used), -(-len(used) // batch)):
            optimiser.zero_grad()
            torch.autograd.backward(loss(chosen))
            torch.nn.utils.clip_grad_norm_(parameters, 5.0)
            optimiser.step()
            steps += 1
        if steps >= _STEPS_BETWEEN_CHECKS:
            with torch.no_grad():
                latest, steps, stale = loss(held_out).item(), 0, stale + 1
            if latest < least:
                least, stale = latest, 0
                best = [[parameter.detach().numpy().copy() for parameter in coupling] for coupling in couplings]
            if stale >= _PATIENCE:
                break
    return best
