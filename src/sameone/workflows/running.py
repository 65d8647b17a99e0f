"""A whole evaluation, from NIST's packages to a submission."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from sameone.corpus.data import Data, Place, as_list, described, joined, read_labelled
from sameone.corpus.editions import find_edition
from sameone.corpus.evaluation import Track, checked_track
from sameone.corpus.nist import Package
from sameone.errors import InputError
from sameone.metrics.protocols import find_protocol
from sameone.runtime.cluster import Scheduler
from sameone.runtime.jobs import job
from sameone.runtime.stages import NotYetDone, Stages
from sameone.runtime.work import Precision, Progress, Work
from sameone.system.fitting import each_foreseen, fit_after_extractors, fit_extractors, gather
from sameone.system.recipe import load_recipe
from sameone.system.tracks import ByTrack
from sameone.workflows.casting import cast
from sameone.workflows.choosing import choose_system
from sameone.workflows.describing import data_facts, description, fixed_condition
from sameone.workflows.outputs import ScoredList, Submission, check_output, write_output
from sameone.workflows.planning import Plan
from sameone.workflows.scoring import Scored, score_data


def _carried_out(plan: Plan, training: Data | None, reference: str, work: Work) -> tuple[ScoredList | None, Scored]:
    """Dev's cross-validated scores, and the evaluation's."""
    system, known, outcome, blind = plan.system, plan.development, None, plan.blind()
    segments, trials = (known.segments, known.trials) if known else (None, None)
    if plan.fitted:
        fit_extractors(system, training if training is not None else segments or [], work)
        try:
            outcome = fit_after_extractors(system, training, segments, trials, work, reference)
        except NotYetDone:
            each_foreseen([partial(gather, system, blind, work, "eval")])
            raise
    scored = score_data(system, plan.package.trials, blind, work, "eval")
    return plan.listed(known, outcome.values) if known and outcome else None, scored


def _foreseen(plans: Sequence[Plan], training: Data | None, reference: str, work: Work, stages: Stages) -> None:
    for plan in plans:
        stages.track = plan.title
        with suppress(NotYetDone):
            _carried_out(plan, training, reference, work)
            continue
        if not stages.log[-1]["stage"].startswith("Scoring"):
            stages.note("All that follows from those", "to do")


def _submission(results: Sequence[tuple[Plan, ScoredList | None, Scored]]) -> Submission:
    system = ByTrack.of({plan.track: plan.system for plan, _, _ in results})
    tests = {plan.track: plan.listed(plan.package, scored.scores, scored.warning) for plan, _, scored in results}
    every = [scored for _, _, scored in results]
    facts = {
        "system": system.fingerprint(),
        "reference": system.reference_,
        "no_evidence": {name: why for each in every for name, why in each.no_evidence.items()},
        "partial": {name: why for each in every for name, why in each.partial.items()},
        "left_out_of_fitting": system.left_out if any(plan.fitted for plan, _, _ in results) else {},
        "warning": next((each.warning for each in every if each.warning), None),
    }
    return Submission(tests, {plan.track: dev for plan, dev, _ in results if dev}, system, facts)


def run(
    recipe: Place,
    evaluation: Place,
    output: Place,
    *,
    dev: Place | None = None,
    train: Place | Sequence[Place] = (),
    tracks: str | Sequence[str] = (),
    small: bool = False,
    settings: Sequence[str] = (),
    protocol: str | None = None,
    voice_model: str | None = None,
    face_model: str | None = None,
    cache: bool = True,
    dry_run: bool = False,
    precision: Precision = "auto",
    device: str = "cpu",
    jobs: int | None = None,
    scheduler: Scheduler | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Fits the recipe, scores the `evaluation` package, and writes the submissions, the system and any metrics.

    Unless `tracks` are named, those after the first are left out, and listed, if a model or a file for them is missing.
    Without `dev`, the recipe `default` uses the installed models' own calibration wherever `train` cannot fit a track.
    `settings` are `key=value`. A `dry_run` only says which stages are cached and which are still to do.
    """
    chosen, places, by_default = load_recipe(recipe, small, settings), as_list(train), str(recipe) == "default"
    check_output(Path(output))
    edition, dev_edition = find_edition(evaluation), find_edition(dev, "dev") if dev else None
    named = list(dict.fromkeys(checked_track(str(name)) for name in as_list(tracks)))
    wanted = named or [track for track in chosen.tracks if track in edition.tracks] or list(chosen.tracks)
    if not (dev or places or (by_default and not settings)):
        raise InputError("this recipe has to be fitted; give --dev, --train or both")
    sets = [read_labelled(place) for place in places]
    training = joined(sets, keep_apart=True) if sets else None
    changes = cast([*chosen.tracks.values(), *chosen.alternates.values()], voice_model, face_model, training)

    def planned(track: Track, alternate: bool, protocol: str | None) -> Plan:
        if not (system := (chosen.alternates if alternate else chosen.tracks).get(track)):
            raise InputError(f"{recipe}: has no [{track}] table")
        fitted = bool(dev or (places and (track == wanted[0] or not by_default)))
        system = system if fitted else choose_system(None, voice_model, face_model, track)
        package, development = Package.read(edition, track), Package.read(dev_edition, track) if dev_edition else None
        plan = Plan(
            track, alternate, system, fitted, package, development, find_protocol(protocol or package.protocol).name
        )
        plan.check(training)
        return plan

    plans, skipped = list[Plan](), {}
    for track, alternate in [
        *((each, False) for each in wanted),
        *((t, True) for t in chosen.alternates if t in wanted),
    ]:
        try:
            plans.append(planned(track, alternate, protocol if track == wanted[0] else None))
        except InputError as error:
            if named or not plans:
                raise
            skipped["alternate " * alternate + track] = str(error)
    data = [data_facts("train", place, each) for place, each in zip(places, sets, strict=True)]
    if dev:
        data.append(data_facts("dev", dev, [each for p in plans if p.development for each in p.development.segments]))
    data.append(data_facts("eval", evaluation, [each for plan in plans for each in plan.package.segments]))
    systems, reference = [plan.system for plan in plans], described([dev] if dev else places)
    facts = {
        "recipe": Path(recipe).name,
        "small": chosen.small,
        "settings": chosen.settings,
        "stand_ins": changes,
        "fixed_condition": fixed_condition(chosen.about, systems, data),
        "skipped_tracks": skipped,
    }
    with job(jobs, precision, progress, device, scheduler, cache, dry_run) as work:
        assert work.stages
        if dry_run:
            _foreseen(plans, training, reference, work, work.stages)
            return facts | {"stages": work.stages.log}
        results = []
        for plan in plans:
            work.stages.track = plan.title
            results.append((plan, *_carried_out(plan, training, reference, work)))
        primary, alternates = ([each for each in results if each[0].alternate == side] for side in (False, True))
        return write_output(
            Path(output),
            _submission(primary),
            facts,
            work,
            _submission(alternates) if alternates else None,
            {"paper": chosen.about.paper, **facts, **description(systems, data, work)},
        )
