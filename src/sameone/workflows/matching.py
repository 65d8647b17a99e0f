"""Finds the segments that a trial list means, however it spells their names."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sameone.corpus import sre10
from sameone.corpus.appearances import Appearances
from sameone.corpus.data import (
    Data,
    Place,
    ids_of,
)
from sameone.corpus.editions import editions_in
from sameone.corpus.evaluation import Trials
from sameone.corpus.listing import folded, walk
from sameone.corpus.nist import read_enrollment
from sameone.corpus.segments import Segment, parse_channel
from sameone.corpus.trials import TrialTable, numbered, read_trials
from sameone.errors import InputError, examples


def matched(trials: Trials, data: Data, where: Path) -> tuple[Trials, Data]:
    """The trials under the data's own ids, and only the media that they need.

    Lists name a file with or without its extension, and Kaldi writes VoxCeleb's slashes as dashes.
    """
    data = data if isinstance(data, Appearances) else [*data, *_sides(trials, data)]
    ids = ids_of(data) + ([*data.empty, *data.unreadable] if isinstance(data, Appearances) else [])
    tests = trials.tests.tolist()
    if unknown := {*trials.enrollment_ids(), *tests}.difference(ids):
        plain: dict[str, list[str]] = {}
        for name in set(ids):
            for form in {_plain("/".join(name.split("/")[-depth:])) for depth in (0, 1, 3)}:  # 3 is VoxCeleb's
                plain.setdefault(form, []).append(name)
        found = {name: plain[_plain(name)][0] for name in unknown if len(plain.get(_plain(name), ())) == 1}
        if lacking := sorted(unknown - found.keys()):
            hint = "if a model has several segments, give --enrollment"
            raise InputError(f"{where}: {len(lacking):,} ids are not in the data: {examples(lacking)}; {hint}")
        tests = [found.get(name, name) for name in tests]
        models = [[found.get(name, name) for name in model] for model in trials.models]
        trials = replace(trials, models=models, tests=np.array(tests))
    if isinstance(data, Appearances):
        return trials, data
    tested = set(tests)
    needed = tested.union(trials.enrollment_ids())
    return trials, [replace(segment, several_people=segment.id in tested) for segment in data if segment.id in needed]


def _sides(trials: Trials, segments: Sequence[Segment]) -> Iterator[Segment]:
    """A segment for each `file:a` and `file:b` that the trials name."""
    named = {name for name in (*trials.enrollment_ids(), *trials.tests.tolist()) if name[-2:] in (":a", ":b")}
    files: dict[str, list[Segment]] = {}
    for segment in segments if named else ():
        files.setdefault(_plain(segment.id.rpartition("/")[2]), []).append(segment)
    for name in sorted(named.difference(segment.id for segment in segments)):
        if len(found := files.get(_plain(name[:-2]), [])) == 1:
            yield replace(found[0], id=name, channel=parse_channel(name[-1]))


def _plain(name: str) -> str:
    stem, dot, suffix = (name := folded(name)).rpartition(".")
    return (stem if dot and suffix.isalnum() and not suffix.isdecimal() else name).replace("\\", "/").replace("/", "-")


def read_listed(path: Place, enrollment: Place | None, places: Sequence[Place]) -> tuple[TrialTable, Trials]:
    """A package's own model key is used unless another is given."""
    table = read_trials(Path(path))
    packages = (each for place in places for each in editions_in(place) if table.track != "visual")
    keys = [Path(enrollment)] if enrollment else [each.model_key for each in packages]
    if enrollment and Path(enrollment).is_dir():  # SRE08 has a list for each gender
        keys = [
            each for each in walk(Path(enrollment)) if each.name.lower() == f"{sre10.conditions(table.path)[0]}.trn"
        ]
    members = {model: segments for key in keys for model, segments in read_enrollment(key).items()}
    sided = "side" in table.id_columns and (
        table.rows["side"].n_unique() > 1 or any(key.suffix.lower() == ".trn" for key in keys)
    )
    return table, numbered(table, members, sided or table.style == "index")
