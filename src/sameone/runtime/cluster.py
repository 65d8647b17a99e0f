"""Runs shares of a job on Dask's workers. They need this same Sameone, and the same paths to media and models."""

import os
import pickle
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

from sameone.errors import InputError, SameoneError
from sameone.runtime.keys import source_digest

Share = TypeVar("Share")
Result = TypeVar("Result")
Scheduler = str | os.PathLike[str]

_AHEAD = 8  # shares in hand for each core, so that one slow share idles nobody
_DASK = {"distributed.admin.large-graph-warning-threshold": "100 GB", "distributed.comm.timeouts.connect": "10 s"}


def _run_share(code: str, function: bytes, share: bytes) -> tuple[bytes, float, int]:
    """The result, its CPU seconds, and this worker's peak memory."""
    if code != source_digest():
        raise InputError("a Dask worker has another version of Sameone; install the same one on every machine")
    import resource

    start = time.thread_time()
    try:
        job = pickle.loads(function)
    except ImportError as error:
        raise InputError(f"a Dask worker cannot import a part of the recipe: {error}") from error
    result = pickle.dumps(job(pickle.loads(share)))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return result, time.thread_time() - start, peak


class Cluster:
    def __init__(self, client: Any, planned_cores: int, waiting: Callable[[str], None]) -> None:
        self._client, self._planned_cores, self._waiting = client, planned_cores, waiting
        self.core_seconds, self.peak_bytes = 0.0, 0

    @property
    def cores(self) -> int:
        return max(1, self._planned_cores or sum(self._client.nthreads().values()))

    def map(self, function: Callable[[Share], Result], shares: Iterable[Share]) -> Iterator[Result]:
        """The results in order. Dask gives a lost worker's shares to the others."""
        import cloudpickle
        from distributed import KilledWorker

        pending: deque[Any] = deque()
        try:
            if not self._client.nthreads():
                self._waiting("Waiting for a Dask worker")
            # As a task, unlike scattered data, it outlives the worker that holds it. As bytes, Dask does not search it.
            job, ahead = self._client.submit(bytes, cloudpickle.dumps(function), pure=False), _AHEAD * self.cores
            for share in shares:
                pending.append(self._client.submit(_run_share, source_digest(), job, pickle.dumps(share), pure=False))
                if len(pending) > ahead:
                    yield self._result(pending.popleft())
            while pending:
                yield self._result(pending.popleft())
        except KilledWorker as error:
            raise SameoneError("one share of the work killed several Dask workers; give each more memory") from error
        except (CancelledError, OSError, RuntimeError) as error:
            if self._client.status == "running":
                raise
            raise SameoneError("the Dask scheduler was lost; the same command goes on from here") from error

    def _result(self, future: Any) -> Any:
        result, seconds, peak = future.result()
        self.core_seconds, self.peak_bytes = self.core_seconds + seconds, max(self.peak_bytes, peak)
        return pickle.loads(result)


@contextmanager
def connected(scheduler: Scheduler, waiting: Callable[[str], None]) -> Iterator[Cluster]:
    """To a scheduler's address, or to one that is started for a Slurm profile."""
    if not find_spec("distributed"):
        raise InputError("--scheduler needs Dask; install Sameone with its `cluster` extra")
    import dask
    from distributed import Client

    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_DASK))
        target: Any = os.fspath(scheduler)
        cores = 0
        if target.lower().endswith(".toml") or os.path.isfile(target):
            from sameone.runtime.slurm import Profile

            profile = Profile.read(Path(target))
            target, cores = stack.enter_context(profile.started()), profile.jobs * profile.cores
        try:
            client = stack.enter_context(Client(target, set_as_default=False))
        except (OSError, ValueError, TypeError) as error:
            forms = "give a running scheduler, such as tcp://node:8786, or a Slurm profile's .toml file"
            raise InputError(f"{scheduler}: no Dask scheduler answers there ({error}); {forms}") from error
        yield Cluster(client, cores, waiting)
