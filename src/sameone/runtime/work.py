"""How a job is run: on how many cores, at what precision, and who hears of its progress."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

from threadpoolctl import threadpool_limits

from sameone.errors import InputError, unknown_name
from sameone.runtime import pools
from sameone.runtime.devices import torch_device

if TYPE_CHECKING:
    from sameone.runtime.cluster import Cluster
    from sameone.runtime.stages import Stages

Precision = Literal["auto", "float32", "bf16", "int8"]
Progress = Callable[[str, int, int], None]  # the stage, the items done, and the items in all

Item = TypeVar("Item")
Result = TypeVar("Result")

_LARGEST_SHARE = 150  # items that a worker takes at once: enough to fill its packs
_SMALLEST_SHARE = 25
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
    only_searched: bool = False  # whether a row that its voices stand in for may be their mean, which saves a pass
    memo: dict[str, list[Any]] | None = None  # keeps what each extractor found, so that none repeats itself
    stages: "Stages | None" = None  # keeps results from one run to the next
    cluster: "Cluster | None" = None  # takes the shares, in place of this machine's cores

    def __post_init__(self) -> None:
        if self.precision not in get_args(Precision):
            raise unknown_name("precision", self.precision, get_args(Precision))
        if self.jobs is not None and self.jobs < 1:
            raise InputError(f"jobs must be 1 or more, not {self.jobs}")
        if not re.fullmatch(r"cpu|cuda(:(0|[1-9]\d?))?", self.device):
            raise unknown_name("device", self.device, ("cpu", "cuda", "cuda:1"))
        if self.device != "cpu" and not self.cluster:
            torch_device(self.device)

    @property
    def cores(self) -> int:
        available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return min(self.jobs or available, available)

    def staged(
        self,
        stage: str,
        inputs: Callable[[], Any],
        compute: Callable[[], Result],
        sound: Callable[[Result], bool] = lambda _: True,
        extraction: bool = False,
    ) -> Result:
        """`compute()`, unless the cache has its result for these inputs. A result holds what a part can learn."""
        if not self.stages:
            return compute()
        from sameone.runtime.keys import digest

        return self.stages.run(stage, digest(stage, inputs(), extraction=extraction), compute, sound)

    def each(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """One after another here, or side by side on the cluster."""
        return self.cluster.map(function, items) if self.cluster else map(function, items)

    def for_a_share(self) -> "Work":
        """What a function given to `each` may use."""
        quiet = replace(self, progress=None, stages=None)
        return replace(quiet, jobs=1, memo=None, cluster=None) if self.cluster else quiet

    def spread(
        self, stage: str, function: Callable[[Sequence[Item], int], Result], items: Sequence[Item], heavy: bool = False
    ) -> Iterator[Result]:
        """`function(share, threads)` for consecutive shares of the items, in order.

        A large job runs in one-thread processes. A small one runs here, with a thread for each core. `heavy` says
        that even a few items are a large job.
        """
        shares = _shares(items, 1 if heavy else _SMALLEST_SHARE)
        if self.cluster:
            yield from self.reported(stage, shares, self.cluster.map(partial(_on_one_thread, function), shares))
            return
        workers = max(1, min(self.cores, len(items) if heavy else len(items) // _WORTH_A_PROCESS))
        workers = workers if self.device == "cpu" else min(workers, _PROCESSES_ON_A_GPU)
        with threadpool_limits(1, "blas"):  # idle BLAS threads spin, and would take the engine's cores
            results = (
                pools.in_processes(function, shares, workers)
                if workers > 1
                else (function(share, self.cores) for share in shares)
            )
            yield from self.reported(stage, shares, results)

    def spread_in_threads(
        self, stage: str, function: Callable[[Sequence[Item], int], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """For work that is mostly outside Python. Threads start at once, but only a few can be kept busy."""
        workers = min(self.cores, len(items), _MOST_THREADS)
        if self.cluster or workers < 2 or (self.cores > workers and len(items) >= _WORTH_A_PROCESS):
            yield from replace(self, device="cpu").spread(stage, function, items, heavy=True)
            return
        shares = _shares(items, 1)
        with threadpool_limits(1, "blas"):
            yield from self.reported(
                stage, shares, pools.threads(workers).map(lambda share: function(share, self.cores // workers), shares)
            )

    def reported(self, stage: str, shares: Sequence[Sequence[Item]], results: Iterator[Result]) -> Iterator[Result]:
        report = self.progress or (lambda *_: None)
        done, total = 0, sum(map(len, shares))
        if total:
            report(stage, 0, total)
        for result, share in zip(results, shares, strict=True):
            yield result
            report(stage, done := done + len(share), total)


HERE = Work()  # on this machine, and with no cache


def _on_one_thread(function: Callable[[Sequence[Item], int], Result], share: Sequence[Item]) -> Result:
    return function(share, 1)


def _shares(items: Sequence[Item], smallest: int) -> list[Sequence[Item]]:
    """Shares shrink towards the end, so that the workers finish together.

    A vector's last bits can depend on its place in a pack. So shares are counted from the end, whatever the number of
    workers: every way of running a job, and what is left of one that was stopped, then packs alike.
    """
    shares, end = [], len(items)
    while end:
        start = max(0, end - min(_LARGEST_SHARE, max(smallest, (len(items) - end) // 5)))
        shares.append(items[start:end])
        end = start
    return shares[::-1]
