"""How a job is run: on how many cores, at what precision, and who hears of its progress."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, TypeVar, get_args

from threadpoolctl import threadpool_limits

from sameone.errors import InputError, unknown_name
from sameone.runtime.devices import torch_device

Precision = Literal["auto", "float32", "bf16", "int8"]
Progress = Callable[[str, int, int], None]  # the stage, the items done, and the items in all

Item = TypeVar("Item")
Result = TypeVar("Result")

_LARGEST_SHARE = 150  # items that a worker takes at once: enough to fill its packs
_SMALLEST_SHARE = 20
_PROCESSES_ON_A_GPU = 4  # each decodes for itself, and holds its own copy of the network
_MOST_THREADS = 4
_WORTH_A_PROCESS = 48  # items; fewer are done before a process could start


@dataclass(frozen=True)
class Work:
    jobs: int | None = None  # None uses every core that the process may run on
    precision: Precision = "auto"
    progress: Progress | None = None
    device: str = "cpu"
    exhibits: bool = False  # whether extractors also return what a report shows: each face, and the times of speech
    memo: dict[str, list[Any]] | None = (
        None  # if given, it keeps what each extractor found, so that none repeats itself
    )

    def __post_init__(self) -> None:
        if self.precision not in get_args(Precision):
            raise unknown_name("precision", self.precision, get_args(Precision))
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"jobs must be 1 or more, not {self.jobs}")
        if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", self.device):
            raise unknown_name("device", self.device, ("cpu", "cuda", "cuda:1"))
        if self.device != "cpu":
            torch_device(self.device)

    @property
    def cores(self) -> int:
        available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min(self.jobs or available, available)

    def spread(
        self, stage: str, function: Callable[[Sequence[Item], int], Result], items: Sequence[Item], heavy: bool = False
    ) -> list[Result]:
        """`function(share, threads)` for consecutive shares of the items, in order.

        A large job runs in one-thread processes. A small one runs here, with a thread for each core. `heavy` says
        that even a few items are a large job.
        """
        workers = max(1, min(self.cores, len(items) if heavy else len(items) // _WORTH_A_PROCESS))
        workers = workers if self.device == "cpu" else min(workers, _PROCESSES_ON_A_GPU)
        shares = list(_shares(items, workers, 1 if heavy else _SMALLEST_SHARE))
        if workers > 1:
            from joblib import Parallel, delayed, parallel_config

            with parallel_config("loky", inner_max_num_threads=1):
                pool = Parallel(workers, return_as="generator", batch_size=1, max_nbytes=None)
                return self._collect(stage, shares, pool(delayed(function)(share, 1) for share in shares))
        with threadpool_limits(1, "blas"):  # idle BLAS threads spin, and would take the engine's cores
            return self._collect(stage, shares, (function(share, self.cores) for share in shares))

    def spread_in_threads(
        self, stage: str, function: Callable[[Sequence[Item], int], Result], items: Sequence[Item]
    ) -> list[Result]:
        """For work that is mostly outside Python. Threads start at once, but only a few can be kept busy."""
        if not (workers := min(self.cores, len(items), _MOST_THREADS)) > 1 or (
            self.cores > workers and len(items) >= _WORTH_A_PROCESS
        ):
            return replace(self, device="cpu").spread(stage, function, items, heavy=True)
        shares = list(_shares(items, workers, 1))
        with threadpool_limits(1, "blas"):
            return self._collect(
                stage, shares, _threads(workers).map(lambda share: function(share, self.cores // workers), shares)
            )

    def _collect(self, stage: str, shares: Sequence[Sequence[Item]], results: Iterator[Result]) -> list[Result]:
        report = self.progress or (lambda *_: None)
        collected, done, total = [], 0, sum(map(len, shares))
        report(stage, 0, total)
        for result, share in zip(results, shares, strict=True):
            collected.append(result)
            report(stage, done := done + len(share), total)
        return collected


@cache
def _threads(count: int) -> ThreadPoolExecutor:
    """Kept, since each thread holds compiled networks of its own."""
    return ThreadPoolExecutor(count)


def _shares(items: Sequence[Item], workers: int, smallest: int) -> Iterator[Sequence[Item]]:
    """Shares shrink towards the end, so that the workers finish together."""
    start = 0
    while start < len(items):
        fair = (len(items) - start) // (2 * workers) if workers > 1 else _LARGEST_SHARE
        size = min(_LARGEST_SHARE, max(smallest, fair))
        yield items[start : start + size]
        start += size
