"""Fits a recipe, scores trial lists with the result, and hands it to Kaldi."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sameone.arrays import Floats
from sameone.corpus import sre10
from sameone.corpus.appearances import Appearances
from sameone.corpus.data import (
    Data,
    Place,
    as_list,
    described,
    ids_of,
    joined,
    modality_of,
    read_data,
    read_labelled,
    subjects_of,
)
from sameone.corpus.editions import editions_in, find_edition
from sameone.corpus.evaluation import TRACK_OF, Track, Trials, checked_track
from sameone.corpus.listing import folded, walk
from sameone.corpus.nist import Package, read_enrollment
from sameone.corpus.segments import Segment, parse_channel
from sameone.corpus.tables import numbers, read_table
from sameone.corpus.trials import TrialTable, numbered, read_trials
from sameone.errors import InputError, examples
from sameone.metrics.partitions import selected
from sameone.metrics.protocols import find_protocol
from sameone.runtime.cluster import Scheduler
from sameone.runtime.jobs import job
from sameone.runtime.work import Precision, Progress, Work
from sameone.storage.files import check_new_file
from sameone.system.base import System, check_new_system
from sameone.system.fitting import check_readable, fit_system, gather, without_evidence
from sameone.system.kaldi import write_back_end
from sameone.system.recipe import load_recipe
from sameone.system.tracks import ByTrack
from sameone.workflows.casting import cast, check_training
from sameone.workflows.choosing import SystemChoice, choose_system, system_for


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


def _matched(trials: Trials, data: Data, where: Path) -> tuple[Trials, Data]:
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


def _read_trials(path: Place, enrollment: Place | None, places: Sequence[Place]) -> tuple[TrialTable, Trials]:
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
    table, listed = _read_trials(trials, enrollment, places)
    listed, material = _matched(
        listed, joined(read_data(place, table.track or "audio") for place in places), table.path
    )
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


def read_training(places: Sequence[Place], labels: Sequence[Place] = (), track: Track = "audio") -> Data | None:
    return joined((read_labelled(place, labels, track) for place in places), keep_apart=True) if places else None


def fit(
    recipe: Place,
    train: Place | Sequence[Place] = (),
    dev: Place | None = None,
    output: Place | None = None,
    *,
    dev_trials: Place | None = None,
    enrollment: Place | None = None,
    labels: Place | Sequence[Place] = (),
    track: str | None = None,
    small: bool = False,
    settings: Sequence[str] = (),
    cache: bool = True,
    voice_model: str | None = None,
    face_model: str | None = None,
    precision: Precision = "auto",
    device: str = "cpu",
    jobs: int | None = None,
    scheduler: Scheduler | None = None,
    progress: Progress | None = None,
) -> System:
    """Fits the back end on `train` and the calibration on `dev`, from media or from embeddings.

    The dev trials are `dev_trials`, or a NIST package's own, or else are made from the speaker labels.
    Of a recipe with several tracks, it fits the one named, or else the one that suits the data.
    """
    recipes = load_recipe(recipe, small, settings).tracks
    named = checked_track(track) if track else "visual" if face_model and not voice_model else None
    reading = named or next(iter(recipes))
    if output is not None:
        check_new_system(Path(output))
    if dev is None and dev_trials:
        raise InputError("--dev-trials needs the --dev data that it names")
    development: Data | None
    training, development, trials = read_training(as_list(train), as_list(labels), reading), None, None
    if dev is not None and editions_in(dev) and not dev_trials:
        package = Package.read(find_edition(dev, "dev"), reading)
        development, trials = package.segments, package.trials
    elif dev is not None:
        development = read_labelled(dev, as_list(labels), reading)
        if dev_trials:
            key, trials = _read_trials(dev_trials, enrollment, [dev])
            if "scored" in key.rows.columns:  # SRE10 withdrew some trials
                trials = trials[selected(key, {"scored": "Y"})].compacted()
            trials, development = _matched(trials, development, key.path)
    if not named and len(recipes) > 1 and (data := development or training):
        named = track_of if (track_of := TRACK_OF[modality_of(data)]) in recipes else None
    if (system := recipes.get(named or reading)) is None:
        raise InputError(f"{recipe}: has no [{named}] table")
    changes = cast([system], voice_model, face_model, training)
    check_training(system, training)
    from_media = not isinstance(training or development, Appearances)  # a fit on embeddings is quick
    with job(jobs, precision, progress, device, scheduler, cache if from_media else None) as work:
        fit_system(system, training, development, trials, work, described([dev] if dev else as_list(train)))
    system = ByTrack.of({named or reading: system})
    system.stand_ins = changes
    if output is not None:
        system.save(output)
    return system


def export(system: SystemChoice, output: Place) -> None:
    """Writes a PLDA system as Kaldi's `mean.vec`, `transform.mat` and `plda`."""
    write_back_end(next(iter(choose_system(system).tracks().values())), Path(output))
