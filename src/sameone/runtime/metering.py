"""What a stage of work costs in time and memory, over this process, its children and any cluster."""

import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Self

import psutil

if TYPE_CHECKING:
    from sameone.runtime.cluster import Cluster

_SAMPLE_SECONDS = 0.25


class Meter:
    def __init__(self, cluster: "Cluster | None" = None) -> None:
        self._cluster, self._process, self._stopped = cluster, psutil.Process(), threading.Event()
        self._children: dict[psutil.Process, float] = {}  # their CPU seconds; one that has ended keeps its last
        self._peak, self._last = 0, (0.0, 0.0)

    def __enter__(self) -> Self:
        self.lap()
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()

    def _watch(self) -> None:
        while not self._stopped.wait(_SAMPLE_SECONDS):
            self._sample()

    def _sample(self) -> None:
        memory = self._process.memory_info().rss
        for child in self._process.children(recursive=True):
            with suppress(psutil.Error):
                memory, self._children[child] = memory + child.memory_info().rss, sum(child.cpu_times()[:2])
        self._peak = max(self._peak, memory)

    def lap(self) -> dict[str, float]:
        """The cost since the last lap. The memory is this machine's or the largest remote worker's."""
        self._sample()
        remote = (self._cluster.core_seconds, self._cluster.peak_bytes) if self._cluster else (0.0, 0)
        now = time.perf_counter(), time.process_time() + sum(list(self._children.values())) + remote[0]
        cost = {"wall_seconds": now[0] - self._last[0], "core_seconds": now[1] - self._last[1]}
        cost["peak_gigabytes"], self._peak, self._last = max(self._peak, remote[1]) / 1e9, 0, now
        return cost
