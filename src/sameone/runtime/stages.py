"""Keeps the result of each stage of a recipe under a digest of its inputs, and notes what each cost.

Files are written whole and never changed, so runs can share a cache, on a network disk too, without locks.
"""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, TypeVar

from sameone.arrays import Array
from sameone.errors import InputError, SameoneError
from sameone.parts import decode, encode
from sameone.storage.archives import read_archive, write_archive
from sameone.storage.files import cache_folder

if TYPE_CHECKING:
    from sameone.runtime.cluster import Cluster

Result = TypeVar("Result")
STAGES, EMBEDDINGS, NETWORKS = "stages", "embeddings", "networks"


class NotYetDone(Exception):
    """A dry run has reached work that is not in the cache."""


@dataclass
class Stages:
    folder: Path
    dry: bool = False
    cluster: "Cluster | None" = None
    log: list[dict[str, Any]] = field(default_factory=list)
    track: str = ""  # the one that is being worked on, for the log

    def note(self, stage: str, state: str, **facts: Any) -> None:
        self.log.append({"track": self.track, "stage": stage, "state": state, **facts})

    def private(self, *names: str) -> Path:
        """A folder of the cache that only its owner can list."""
        for count in range(1, 0 if self.dry else len(names) + 1):
            self.folder.joinpath(*names[:count]).mkdir(0o700, parents=True, exist_ok=True)
        return self.folder.joinpath(*names)

    def keep(self, path: Path, header: dict[str, Any], arrays: dict[str, Array]) -> None:
        try:
            write_archive(path, "cache", header, arrays)
        except FileNotFoundError:
            pass  # the cache is being cleared
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            remedy = "make room, and the same command goes on from here"
            raise SameoneError(f"{self.folder}: {str(error.strerror).lower()}; {remedy}") from error

    def run(self, stage: str, key: str, compute: Callable[[], Result], sound: Callable[[Result], bool]) -> Result:
        """The result from the cache, or else computed. One that is not `sound` is neither kept nor taken."""
        path = self.private(STAGES) / f"{key}.npz"
        with suppress(InputError, OSError):  # a damaged file only costs time
            header, arrays = read_archive(path, "cache")
            if sound(kept := decode(header["tree"], arrays)):
                self.log += [entry | {"track": self.track, "state": "cached"} for entry in header["log"]]
                return kept
        if self.dry:
            self.note(stage, "to do")
            raise NotYetDone
        from sameone.runtime.metering import Meter

        first = len(self.log)
        with Meter(self.cluster) as meter:
            result, cost = compute(), meter.lap()
        for inner in (entry for entry in self.log[first:] if entry["state"] == "computed"):
            cost |= {name: max(0, cost[name] - inner[name]) for name in ("wall_seconds", "core_seconds")}
        self.note(stage, "computed", **cost)
        if sound(result):
            arrays = {}
            self.keep(path, {"tree": encode(result, arrays), "log": self.log[first:]}, arrays)
        return result


@contextmanager
def opened_stages(cached: bool, dry: bool = False, cluster: "Cluster | None" = None) -> Iterator[Stages]:
    """In the user's cache or, if that is not wanted or cannot be written, in a folder that ends with the job."""
    with suppress(OSError):
        cache_folder().mkdir(parents=True, exist_ok=True)
    writable = os.access(cache_folder(), os.W_OK)
    if cached and writable:
        yield Stages(cache_folder(), dry, cluster)
        return
    # If it can be, that folder is in the cache, where a cluster's workers can read it.
    with TemporaryDirectory(prefix=".sameone-", dir=cache_folder() if writable else None) as folder:
        yield Stages(Path(folder), dry, cluster)
