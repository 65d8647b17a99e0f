"""A whole evaluation, from NIST's packages to a submission."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sameone.arrays import Floats
from sameone.corpus.data import Place, as_list, described, subjects_of
from sameone.corpus.nist import Package
from sameone.errors import InputError
from sameone.metrics.protocols import find_protocol
from sameone.metrics.scoring import check_key
from sameone.runtime.work import Precision, Progress, Work
from sameone.system.fitting import fit_system
from sameone.system.recipe import read_recipe
from sameone.workflows.choosing import configured, default_system
from sameone.workflows.evaluating import trial_people
from sameone.workflows.outputs import ScoredList, check_output, write_output
from sameone.workflows.systems import read_training, score_data


def _listed(package: Package, llrs: Floats, warning: str | None = None) -> ScoredList:
    keyed = package.table.has_key
    people = trial_people(package.table, package.enrollment, subjects_of(package.segments)) if keyed else None
    return ScoredList(package.table, llrs, people, warning)


def run(
    recipe: Place,
    evaluation: Place,
    output: Place,
    *,
    dev: Place | None = None,
    train: Place | Sequence[Place] = (),
    protocol: str | None = None,
    voice_model: str | None = None,
    precision: Precision = "auto",
    device: str = "cpu",
    jobs: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Fits the recipe, scores the `evaluation` package, and writes the submission, the system and any metrics.

    With neither `train` nor `dev`, the recipe `default` uses the installed model's own calibration.
    """
    system, work = configured(read_recipe(recipe), voice_model), Work(jobs, precision, progress, device)
    check_output(Path(output))
    package, development = Package.read(Path(evaluation)), Package.read(Path(dev)) if dev else None
    protocol = find_protocol(protocol or package.protocol).name
    for each in (package, development):
        if each and each.table.has_key:
            check_key(each.table, find_protocol(protocol))
    if development and not development.table.has_key:
        raise InputError(f"{dev}: has no trial key, and calibration needs one")
    training = read_training(as_list(train))
    unfitted = training is None and development is None
    if unfitted and str(recipe) == "default":
        system = default_system(voice_model)
    elif unfitted:
        raise InputError("this recipe has to be fitted; give --dev, --train or both")
    if not system.calibrated:
        raise InputError("a submission holds LLRs: it needs a recipe with a calibrator, and --dev or --train to fit it")
    dev_list = None
    if development:
        outcome = fit_system(system, training, development.segments, development.trials, work, described([str(dev)]))
        dev_list = _listed(development, outcome.values) if outcome else None
    elif training is not None:
        fit_system(system, training, None, None, work, described(as_list(train)))
    # Scored as if blind: of the segment key, only the subjects are kept, to flag any that were fitted on.
    blind = [replace(each, labels={"subject": each.labels.get("subject", "")}) for each in package.segments]
    scored = score_data(system, package.trials, blind, work)
    facts = {
        "system": system.fingerprint(),
        "reference": system.reference_,
        "no_evidence": scored.no_evidence,
        "left_out_of_fitting": {} if unfitted else system.left_out,
        "warning": scored.warning,
    }
    return write_output(
        Path(output), protocol, _listed(package, scored.scores, scored.warning), dev_list, system, facts
    )
