"""Stores each voice and each face in a folder of media."""

import errno
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from sameone.corpus.data import Place
from sameone.corpus.evaluation import TRACK_OF
from sameone.corpus.segments import Segment
from sameone.errors import InputError, MediaError
from sameone.gallery import archive, database, files, ranking
from sameone.media.contents import Modality, modalities
from sameone.media.sound import Sound
from sameone.runtime.cluster import Scheduler
from sameone.runtime.jobs import job
from sameone.runtime.work import Precision, Progress, Work
from sameone.workflows.choosing import SystemChoice
from sameone.workflows.galleries import Gallery, open_gallery

Waiting = Mapping[int, tuple[str, str]]  # each content's path and stamp
_DISK_FAULTS = {os.strerror(number).lower() for number in errno.errorcode}
_BYTES_A_CORE = 64 << 20  # of files in hand, which is the most work that a kill can lose


def _is_settled(content: int, fault: object, waiting: Waiting) -> bool:
    """A file that changed or went away meanwhile, or that the disk failed to give, is left for the next time."""
    path, stamp = waiting[content]
    return str(fault) not in _DISK_FAULTS and files.stamp(path) == stamp


def _held(items: Sequence[tuple[int, str]], _: int) -> list[tuple[int, set[Modality] | str]]:
    results: list[tuple[int, set[Modality] | str]] = []
    for content, path in items:
        try:
            results.append((content, modalities(Sound.of(path))))
        except MediaError as error:
            results.append((content, error.cause))
    return results


def _sort_out(gallery: Gallery, waiting: Waiting, work: Work) -> None:
    """Marks what each file lacks, from its header, so that no network is loaded in vain."""
    items = [(content, path) for content, (path, _) in waiting.items()]
    shares = list(Work(work.jobs).spread_in_threads("", _held, items))
    with database.writing(gallery.database, "archive"):
        for content, held in (each for share in shares for each in share):
            if _is_settled(content, held, waiting):
                archive.mark(gallery.database, content, "header")
                for modality in TRACK_OF.keys() - (() if isinstance(held, str) else held):
                    archive.mark(gallery.database, content, modality, *((held, True) if isinstance(held, str) else ()))


def _batches(waiting: Waiting, cores: int) -> Iterator[list[Segment]]:
    batch, size = list[Segment](), 0
    for content, (path, _) in waiting.items():
        batch.append(Segment(str(content), Sound.of(path), several_people=True))
        if (size := size + batch[-1].sound.size()) > _BYTES_A_CORE * cores and len(batch) >= 4 * cores:
            yield batch
            batch, size = [], 0
    yield from [batch] if batch else ()


def _examine(gallery: Gallery, modality: Modality, waiting: Waiting, work: Work) -> int:
    """Commits a share of the files at a time, and returns the number of appearances."""
    extractor, count, done = gallery.systems[modality].extractor, 0, 0
    for batch in _batches(waiting, work.cluster.cores if work.cluster else work.cores):
        for found in extractor.in_shares(batch, replace(work, progress=None, exhibits=True, only_searched=True)):
            contents = [int(name) for name in {*found.ids.tolist(), *found.empty, *found.unreadable}]
            settled = [each for each in contents if _is_settled(each, found.unreadable.get(str(each)), waiting)]
            with database.writing(gallery.database, "archive"):
                gallery.pin([modality])
                count += archive.add(gallery.database, found, modality, settled)
            if work.progress:
                work.progress(f"Indexing {modality}s", done := done + len(contents), len(waiting))
    return count


def examine_files(gallery: Gallery, bounds: tuple[bytes, ...], work: Work) -> dict[str, Any]:
    """Those with paths in this range that have not been examined."""
    if unsorted := archive.waiting(gallery.database, "header", bounds):
        _sort_out(gallery, unsorted, work)
    facts: dict[str, Any] = {"voices": 0, "faces": 0, "notes": []}
    decoded: set[int] = set()
    for modality in TRACK_OF:
        waiting = archive.waiting(gallery.database, modality, bounds)
        if modality in gallery.systems:
            facts[f"{modality}s"] = _examine(gallery, modality, waiting, work)
            ranking.pack(gallery.database, gallery.systems[modality], modality)
            decoded |= waiting.keys()
        elif waiting:
            facts["notes"].append(
                f"{len(waiting):,} files were not searched for {modality}s: {gallery.refusals[modality]}"
            )
    return facts | {"decoded": len(decoded)}


def index(
    folder: Place,
    *,
    gallery: Place | None = None,
    prune: bool = False,
    system: SystemChoice | None = None,
    voice_model: str | None = None,
    face_model: str | None = None,
    precision: Precision = "auto",
    device: str = "cpu",
    jobs: int | None = None,
    scheduler: Scheduler | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Brings the index up to date with the folder. It goes on from where it was stopped, and decodes nothing twice.

    Returns the counts of files, and of new voices and faces. `prune` drops files whose disk seems to be unplugged.
    """
    root = Path(os.path.abspath(folder))
    bounds = (*files.below(root), os.fsencode(root))
    if not root.exists() and not database.gallery_path(gallery).exists():
        raise InputError(f"{folder}: no such folder")
    with (
        open_gallery(gallery, system, voice_model, face_model, growing=True) as opened,
        job(jobs, precision, progress, device, scheduler) as work,
    ):
        changes = files.synchronise(opened.database, root, work, prune)
        facts = examine_files(opened, bounds, work)
        unreadable, partial = archive.faults(opened.database, bounds)
        for modality in opened.systems:
            left = archive.waiting(opened.database, modality, bounds).values()
            unreadable |= {path: "it changed, or its disk failed, as it was read; index again" for path, _ in left}
    return asdict(changes) | facts | {"unreadable": unreadable | changes.unreadable, "partial": partial}
