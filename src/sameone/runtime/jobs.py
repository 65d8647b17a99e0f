"""Opens the cache and the cluster for the length of a job."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from sameone.runtime.cluster import Scheduler, connected
from sameone.runtime.stages import opened_stages
from sameone.runtime.work import Precision, Progress, Work


@contextmanager
def job(
    jobs: int | None,
    precision: Precision,
    progress: Progress | None,
    device: str,
    scheduler: Scheduler | None,
    cache: bool | None = None,
    dry: bool = False,
) -> Iterator[Work]:
    """With a `cache` of None, the job has no stages. A dry run starts nothing on the cluster."""

    def waiting(message: str) -> None:
        if progress:
            progress(message, 0, 0)

    with ExitStack() as stack:
        cluster = stack.enter_context(connected(scheduler, waiting)) if scheduler and not dry else None
        stages = None if cache is None else stack.enter_context(opened_stages(cache, dry, cluster))
        yield Work(
            jobs, precision, progress, device, memo=None if cache is None else {}, stages=stages, cluster=cluster
        )
