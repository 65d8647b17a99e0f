"""Scores a trial list with a system."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sameone.arrays import Floats
from sameone.corpus import sre10
from sameone.corpus.appearances import Appearances
from sameone.corpus.data import (
    Data,
    Place,
    as_list,
    joined,
    read_data,
    subjects_of,
)
from sameone.corpus.evaluation import Trials
from sameone.corpus.tables import numbers, read_table
from sameone.errors import InputError, examples
from sameone.metrics.protocols import find_protocol
from sameone.runtime.cluster import Scheduler
from sameone.runtime.jobs import job
from sameone.runtime.work import Precision, Progress, Work
from sameone.storage.files import check_new_file
from sameone.system.base import System
from sameone.system.fitting import check_readable, gather, without_evidence
from sameone.workflows.choosing import SystemChoice, choose_system, system_for
from sameone.workflows.matching import matched, read_listed


@dataclass(frozen=True)
class Scored:
    scores: Floats  # in the order of the trial list; 0 where there is no evidence
    calibrated: bool  # whether they are LLRs
    no_evidence: dict[str, str]  # segments, and why
    partial: dict[str, str]  # segments that gave only a part of what they might, and why
    warning: str | None  # about speakers that the system was fitted on


def overlap_warning(system: System, names: Sequence[str]) -> str | None:
    seen = system.has_seen(sorted(set(names)))
    message = f"{len(seen):,} speakers or segments were also used in fitting or calibration ({examples(seen)})"
    return f"{message}, so figures from these scores are too good" if seen else None


def score_data(system: System, trials: Trials, data: Data, work: Work, what: str = "the data") -> Scored:
    evidence = gather(system, data, work, what)
    used = {*trials.enrollment_ids(), *trials.tests.tolist()}
    check_readable(evidence, "files to score")
    values = work.staged(
        "Scoring", lambda: (system, evidence, trials), lambda: system.score(evidence, trials, work).values
    )
    values = np.nan_to_num(values, copy=False, nan=0.0)
    subjects = [subject for name, subject in subjects_of(data).items() if name in used]
    lacking = {name: why for name, why in without_evidence(evidence).items() if name in used}
    present = {name for found in evidence.values() for name in found.ids.tolist()} if lacking else set()
    no_evidence = {name: why for name, why in lacking.items() if name not in present}
    partial = {name: why for found in evidence.values() for name, why in found.partial.items() if name in used}
    partial |= {name: why for name, why in lacking.items() if name in present}
    return Scored(values, system.calibrated, no_evidence, partial, overlap_warning(system, [*subjects, *used]))


def score(
    system: SystemChoice,
    trials: Place,
    data: Place | Sequence[Place],
    output: Place | None = None,
    *,
    enrollment: Place | None = None,
    num_utts: Place | None = None,
    protocol: str | None = None,
    voice_model: str | None = None,
    face_model: str | None = None,
    precision: Precision = "auto",
    device: str = "cpu",
    jobs: int | None = None,
    scheduler: Scheduler | None = None,
    progress: Progress | None = None,
) -> Scored:
    """Scores a trial list on media or embeddings.

    `enrollment` lists the segments of each model. `num_utts` is Kaldi's count for models that are averages already.
    An `.ndx` list gets a submission for the `protocol` sre10 if its files are in folders, and otherwise for sre08.
    """
    places = as_list(data)
    if output is not None:
        check_new_file(Path(output), *map(Path, (trials, *places, enrollment or trials)))
    chosen = choose_system(system, voice_model, face_model)
    table, listed = read_listed(trials, enrollment, places)
    listed, material = matched(listed, joined(read_data(place, table.track or "audio") for place in places), table.path)
    if table.style == "index":
        sre10.conditions(table.path)
        protocol = find_protocol(protocol or ("sre10" if table.rows["in_folder"].any() else "sre08")).name
    track = table.track
    if track and isinstance(material, Appearances) and track not in chosen.tracks() and len(chosen.tracks()) == 1:
        track = None  # another program's vectors can be of anything
    chosen = system_for(material, chosen, None, face_model if not voice_model else None, track)
    if num_utts:
        material = _with_counts(material, Path(num_utts))
    with job(jobs, precision, progress, device, scheduler) as work:
        scored = score_data(chosen, listed, material, work)
    if output is not None and protocol and table.style == "index" and scored.calibrated:
        table.write_records(scored.scores, Path(output), protocol, find_protocol(protocol).points[0].threshold)
    elif output is not None:
        table.write_scores(scored.scores, Path(output), "LLR" if scored.calibrated else "score")
    return scored


def _with_counts(data: Data, path: Path) -> Appearances:
    table = read_table(path, (), lambda cells: len(cells) == 2 and cells[1].isdecimal())
    if not isinstance(data, Appearances) or not (numbers(table["1"]).fill_null(0) >= 1).all():
        raise InputError(f"{path}: needs a model and a count of 1 or more in each row, and goes with embeddings")
    counts = dict(zip(table["0"], numbers(table["1"]), strict=True))
    return data.with_columns(count=np.array([counts.get(name, 1.0) for name in data.ids.tolist()]))
