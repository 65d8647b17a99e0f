"""Where this process stands among those that `torchrun` started."""

import gc
import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import distributed, nn

from sameone.runtime.devices import torch_device


@dataclass(frozen=True)
class Team:
    rank: int
    size: int
    device: torch.device
    cores: int  # this process's share

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def synchronised(self, module: nn.Module) -> nn.Module:
        """Its gradients are averaged over the processes, and its weights start as the leader's."""
        return nn.parallel.DistributedDataParallel(module) if self.size > 1 else module

    def gathered(self, value: Any) -> list[Any]:
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values


@contextmanager
def team(device: str, cores: int) -> Iterator[Team]:
    rank, size = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    place = torch_device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if device == "cuda" else device)
    if place.type == "cuda":
        torch.cuda.set_device(place)
    if joins := size > 1 and not distributed.is_initialized():
        # Imported later, its default arguments would keep the group's threads alive, and they can abort Python's exit.
        importlib.import_module("torch.distributed.nn")
        distributed.init_process_group("nccl" if place.type == "cuda" else "gloo", timeout=timedelta(hours=1))
    threads, share = torch.get_num_threads(), max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    torch.set_num_threads(share)
    try:
        yield Team(rank, size, place, share)
    finally:
        torch.set_num_threads(threads)
        if joins:
            gc.collect()  # a synchronised module holds the group too
            distributed.destroy_process_group()
