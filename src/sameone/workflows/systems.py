"""Makes a system of a recipe, and hands one to Kaldi."""

from collections.abc import Sequence
from pathlib import Path

from sameone.corpus.appearances import Appearances
from sameone.corpus.data import (
    Data,
    Place,
    as_list,
    described,
    joined,
    modality_of,
    read_labelled,
)
from sameone.corpus.editions import editions_in, find_edition
from sameone.corpus.evaluation import TRACK_OF, Track, checked_track
from sameone.corpus.nist import Package
from sameone.errors import InputError
from sameone.metrics.partitions import selected
from sameone.runtime.cluster import Scheduler
from sameone.runtime.jobs import job
from sameone.runtime.work import Precision, Progress
from sameone.system.base import System, check_new_system
from sameone.system.fitting import fit_system
from sameone.system.kaldi import write_back_end
from sameone.system.recipe import load_recipe
from sameone.system.tracks import ByTrack
from sameone.workflows.casting import cast, check_training
from sameone.workflows.choosing import SystemChoice, choose_system
from sameone.workflows.matching import matched, read_listed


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
            key, trials = read_listed(dev_trials, enrollment, [dev])
            if "scored" in key.rows.columns:  # SRE10 withdrew some trials
                trials = trials[selected(key, {"scored": "Y"})].compacted()
            trials, development = matched(trials, development, key.path)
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
