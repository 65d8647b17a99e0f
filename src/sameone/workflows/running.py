"""A whole evaluation, from NIST's packages to a submission."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sameone.arrays import Floats
from sameone.corpus.data import Place, as_list, described, subjects_of
from sameone.corpus.evaluation import Track, checked_track
from sameone.corpus.nist import Package, tracks_of
from sameone.errors import InputError
from sameone.metrics.protocols import find_protocol
from sameone.metrics.scoring import check_key
from sameone.runtime.work import Precision, Progress, Work
from sameone.system.base import System
from sameone.system.fitting import fit_system
from sameone.system.recipe import read_recipe, read_tracks, small_sizes
from sameone.system.tracks import ByTrack
from sameone.workflows.choosing import choose_system, configured
from sameone.workflows.evaluating import trial_people
from sameone.workflows.outputs import ScoredList, check_output, write_output
from sameone.workflows.systems import Scored, read_training, score_data


@dataclass(frozen=True)
class _Plan:
    """One track, checked before any work."""

    system: System
    package: Package
    development: Package | None
    protocol: str

    def __post_init__(self) -> None:
        for each in (self.package, self.development):
            if each and each.table.has_key:
                check_key(each.table, find_protocol(self.protocol))
        if self.development and not self.development.table.has_key:
            raise InputError(f"{self.development.table.path}: has no trial key beside it, and calibration needs one")
        if not self.system.calibrated:
            raise InputError(
                "a submission holds LLRs: it needs a recipe with a calibrator, and --dev or --train to fit it"
            )
        for extractor in self.system.extractors():
            extractor.check_installed()

    def listed(self, package: Package, llrs: Floats, warning: str | None = None) -> ScoredList:
        keyed = package.table.has_key
        people = trial_people(package.table, package.enrollment, subjects_of(package.segments)) if keyed else None
        return ScoredList(package.table, llrs, self.protocol, people, warning)


def run(
    recipe: Place,
    evaluation: Place,
    output: Place,
    *,
    dev: Place | None = None,
    train: Place | Sequence[Place] = (),
    tracks: str | Sequence[str] = (),
    small: bool = False,
    protocol: str | None = None,
    voice_model: str | None = None,
    face_model: str | None = None,
    precision: Precision = "auto",
    device: str = "cpu",
    jobs: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Fits the recipe, scores the `evaluation` package, and writes the submissions, the system and any metrics.

    Unless `tracks` are named, those after the first are left out, and listed, if a model or a file for them is missing.
    Without `dev`, the recipe `default` uses the installed models' own calibration wherever `train` cannot fit a track.
    """
    recipes, work = read_tracks(recipe, small), Work(jobs, precision, progress, device, memo={})
    configured(ByTrack.of(recipes), voice_model, face_model=face_model)
    check_output(Path(output))
    named, offered = [checked_track(str(name)) for name in as_list(tracks)], tracks_of(Path(evaluation))
    wanted = list(dict.fromkeys(named)) or [track for track in recipes if track in offered] or list(recipes)
    if not (dev or as_list(train) or str(recipe) == "default"):
        raise InputError("this recipe has to be fitted; give --dev, --train or both")
    fitted = [track for track in wanted if dev or (as_list(train) and (track == wanted[0] or str(recipe) != "default"))]
    plans: dict[Track, _Plan] = {}
    skipped = {}
    for track in wanted:
        try:
            system = recipes.get(track) or read_recipe(recipe, track)
            system = system if track in fitted else choose_system(None, voice_model, face_model, track)
            package, development = (
                Package.read(Path(evaluation), track),
                Package.read(Path(dev), track) if dev else None,
            )
            settings = find_protocol(protocol if protocol and not plans else package.protocol)
            plans[track] = _Plan(system, package, development, settings.name)
        except InputError as error:
            if named or not plans:
                raise
            skipped[track] = str(error)
    training = read_training(as_list(train))
    tests, dev_lists, results = {}, dict[Track, ScoredList](), list[Scored]()
    for track, plan in plans.items():
        if known := plan.development:
            outcome = fit_system(plan.system, training, known.segments, known.trials, work, described([str(dev)]))
            dev_lists |= {track: plan.listed(known, outcome.values)} if outcome else {}
        elif track in fitted:
            fit_system(plan.system, training, None, None, work, described(as_list(train)))
        # Scored as if blind: of the segment key, only the subjects are kept, to flag any that were fitted on.
        blind = [replace(each, labels={"subject": each.labels.get("subject", "")}) for each in plan.package.segments]
        results.append(scored := score_data(plan.system, plan.package.trials, blind, work))
        tests[track] = plan.listed(plan.package, scored.scores, scored.warning)
    system = ByTrack.of({track: plan.system for track, plan in plans.items()})
    facts = {
        "system": system.fingerprint(),
        "reference": system.reference_,
        "small": small_sizes(recipe) if small else {},
        "skipped_tracks": skipped,
        "no_evidence": {name: why for each in results for name, why in each.no_evidence.items()},
        "partial": {name: why for each in results for name, why in each.partial.items()},
        "left_out_of_fitting": system.left_out if fitted else {},
        "warning": next((each.warning for each in results if each.warning), None),
    }
    return write_output(Path(output), tests, dev_lists, system, facts)
