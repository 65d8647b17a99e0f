"""The threads and processes that share a job on this machine."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from sameone.errors import SameoneError

Item = TypeVar("Item")
Result = TypeVar("Result")

ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")}  # for a worker process


def end_with(parent: int) -> None:
    """For a worker process, which would otherwise keep its memory for ever once its parent is killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@cache
def threads(count: int) -> ThreadPoolExecutor:
    """Kept, since each thread holds compiled networks of its own."""
    return ThreadPoolExecutor(count)


def in_processes(
    function: Callable[[Sequence[Item], int], Result], shares: Sequence[Sequence[Item]], count: int
) -> Iterator[Result]:
    """This process is one of them, so work begins while the others start up."""
    from joblib.externals.loky import get_reusable_executor

    others = get_reusable_executor(
        count - 1, timeout=300, initializer=end_with, initargs=(os.getpid(),), env=ONE_THREAD
    )
    idle = threading.Lock()

    def run(share: Sequence[Item]) -> Result:
        if not idle.acquire(blocking=False):
            return others.submit(function, share, 1).result()
        try:
            return threads(1).submit(function, share, 1).result()
        finally:
            idle.release()

    with ThreadPoolExecutor(count) as dealers:
        try:
            yield from dealers.map(run, shares)
        except BrokenExecutor as error:
            raise SameoneError(
                "a worker process was killed, most likely for want of memory; try fewer --jobs"
            ) from error
