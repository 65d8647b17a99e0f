"""The batches of a stage, in an order that depends only on the seed and the step."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from sameone.arrays import Indices
from sameone.corpus.data import open_to
from sameone.corpus.listing import read_folder
from sameone.corpus.segments import Segment
from sameone.errors import InputError, examples
from sameone.media.sound import Sound
from sameone.runtime.pools import ONE_THREAD, end_with
from sameone.training.config import Stage
from sameone.training.crops import Batch, Order

_SPARES = 24
_FEWEST_STEPS = 10  # in an epoch
_LENGTHS_A_SECOND = 2  # each length costs the engine a set of kernels
_KINDS = ("noise", "music", "babble", "room")


class Stream:
    def __init__(self, stage: Stage, segments: Sequence[Segment], seed: tuple[int, ...]) -> None:
        self.stage, self._segments, self._seed = stage, segments, seed
        self.subjects, self._speakers = np.unique([each.labels["subject"] for each in segments], return_inverse=True)
        if len(self.subjects) < 2:
            raise InputError(f"{stage.name}: training needs two or more speakers, and there are {len(self.subjects)}")
        self.epoch_steps = stage.epoch_steps or max(_FEWEST_STEPS, -(-len(segments) // stage.batch))
        self.steps = stage.epochs * self.epoch_steps
        folders = {kind: getattr(stage.augment, f"{kind}_files") for kind in _KINDS}
        self._sounds = {kind: _sounds_in(folder) for kind, folder in folders.items() if folder}
        self._shuffled = lru_cache(maxsize=2)(self._shuffle)

    @property
    def classes(self) -> list[tuple[str, float]]:
        return [(subject, speed) for subject in self.subjects.tolist() for speed in self.stage.augment.speeds]

    def _shuffle(self, turn: int) -> Indices:
        rng, count = np.random.default_rng([*self._seed, 0, turn]), len(self._segments)
        if not self.stage.balance:
            return rng.permutation(count)
        weights = np.bincount(self._speakers)[self._speakers] ** -self.stage.balance
        # Evenly spaced draws, so that each recording comes up as near to its due as can be.
        return rng.permutation(
            np.searchsorted(np.cumsum(weights), (np.arange(count) + rng.random()) * weights.mean()) % count
        )

    def order(self, step: int, rank: int = 0, processes: int = 1) -> Order:
        """One process's part of a step."""
        batch, count = self.stage.batch, len(self._segments)
        places = [divmod(place, count) for place in range(step * batch, (step + 1) * batch)[rank::processes]]
        rng = np.random.default_rng([*self._seed, 1, step])
        shortest, longest = self.stage.seconds
        seconds = np.clip(
            round(rng.uniform(shortest, longest) * _LENGTHS_A_SECOND) / _LENGTHS_A_SECOND, shortest, longest
        )
        speeds = rng.integers(len(self.stage.augment.speeds), size=batch)[rank::processes]
        rows = [*(self._shuffled(turn)[at] for turn, at in places), *rng.integers(count, size=_SPARES)]
        sounds = {
            kind: [every[at] for at in rng.integers(len(every), size=batch)] for kind, every in self._sounds.items()
        }
        return self._order((2, step, rank), round(100 * seconds), rows, speeds, sounds)

    def _order(self, seed: tuple[int, ...], frames: int, rows: Any, speeds: Indices, sounds: dict[str, Any]) -> Order:
        segments = [self._segments[row] for row in rows]
        return Order((*self._seed, *seed), len(speeds), frames, segments, self._speakers[rows], speeds, sounds)

    def examples_of(self, classes: Indices, each: int) -> Iterator[Order]:
        """Orders for a few crops of these classes."""
        rng, by_speaker = np.random.default_rng([*self._seed, 3]), np.argsort(self._speakers, kind="stable")
        counts, (speakers, speeds) = (
            np.bincount(self._speakers),
            np.divmod(np.repeat(classes, each), len(self.stage.augment.speeds)),
        )
        rows = by_speaker[(np.cumsum(counts) - counts)[speakers] + rng.integers(counts[speakers])]
        for start in range(0, len(rows), self.stage.batch):
            part = slice(start, start + self.stage.batch)
            yield self._order((3, start), round(100 * self.stage.seconds[0]), rows[part], speeds[part], {})


def _sounds_in(folder: str) -> list[Sound]:
    sounds = [
        segment.sound for segment in open_to(read_folder(Path(folder)), "voice") if "." in segment.id.rpartition("/")[2]
    ]
    for sound in sounds:
        with sound.opened():  # a bad one is named now, not hours into the run
            pass
    return sounds


def _start_worker(parent: int) -> None:
    from joblib.externals.loky import process_executor

    end_with(parent)
    # loky restarts a worker that has grown by 300 MB, which would empty its cache of speech.
    process_executor._MAX_MEMORY_LEAK_SIZE = float("inf")


def filled(make: Callable[[Order], Batch], orders: Iterable[Order], workers: int) -> Iterator[Batch]:
    """The batches in order. Workers stay a few ahead, and no further."""
    if not workers:
        yield from map(make, orders)
        return
    from joblib.externals.loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(os.getpid(),), env=ONE_THREAD)
    pending: deque[Any] = deque()
    try:
        for order in orders:
            pending.append(pool.submit(make, order))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
    finally:
        pool.shutdown(kill_workers=True)


def check_usable(batch: Batch) -> Batch:
    if not len(batch.labels):
        causes = examples(f"{name}: {why}" for name, why in batch.skipped.items())
        raise InputError(f"none of {len(batch.skipped)} training recordings in a row can be used: {causes}")
    return batch
