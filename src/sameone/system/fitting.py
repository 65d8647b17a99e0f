"""Runs a system's extractors over data, and fits the system on what they find."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from sameone.arrays import Flags, Floats
from sameone.calibration.scores import Side
from sameone.corpus.appearances import Appearances
from sameone.corpus.data import Data, ids_of, open_to, subjects_of, with_labels
from sameone.corpus.evaluation import Trials
from sameone.corpus.segments import Segment, stamps_digest
from sameone.errors import InputError, examples
from sameone.media.contents import NO_PICTURES
from sameone.runtime.stages import NotYetDone
from sameone.runtime.work import Work
from sameone.system.base import Development, Evidence, Outcome, System, digests
from sameone.system.extraction import extracted
from sameone.system.pairing import pair_up
from sameone.voice.base import Extractor

Result = TypeVar("Result")


def each_foreseen(steps: Iterable[Callable[[], Result]]) -> list[Result]:
    """Takes every step, so that a dry run lists them all before it stops."""
    results, undone = [], None
    for step in steps:
        try:
            results.append(step())
        except NotYetDone as error:
            undone = error
    if undone:
        raise undone
    return results


def gather(system: System, data: Data, work: Work, what: str = "the data", training: bool = False) -> Evidence:
    """Extractors that are alike run once. Embeddings stand in for the output of every extractor."""
    extractors = {extractor.fingerprint(): extractor for extractor in system.extractors()}
    if isinstance(data, Appearances):
        return dict.fromkeys(extractors, data)
    labels = {segment.id: segment.labels for segment in data}

    def found_by(extractor: Extractor) -> Appearances:
        segments: Sequence[Segment] = open_to(data, extractor.modality)
        segments = extractor.training_segments(segments, work) if training else segments
        return with_labels(extracted(extractor, segments, work, what, only_main=training), labels)

    return dict(zip(extractors, each_foreseen(partial(found_by, each) for each in extractors.values()), strict=True))


def without_evidence(*gathered: Evidence) -> dict[str, str]:
    """The segments that some extractor could make nothing of, and why."""
    found = [each for evidence in gathered for each in evidence.values()]
    return {name: why for each in found for name, why in {**each.empty, **each.unreadable}.items()}


def _tippett(llrs: Floats, targets: Flags) -> Floats:
    known = ~np.isnan(llrs)
    steps = np.linspace(np.floor(llrs[known].min()) - 1, np.ceil(llrs[known].max()) + 1, 400)
    sides = (np.sort(llrs[known & side]) for side in (targets, ~targets))
    return np.stack([steps, *(len(side) - np.searchsorted(side, steps) for side in sides)])


def check_readable(evidence: Evidence, what: str) -> None:
    """A few bad files are listed and passed over. More than 1 % means that something is wrong with the set."""
    for found in evidence.values():
        total = len(found.starts()) + len(found.empty) + len(found.unreadable)
        if len(found.unreadable) > total / 100:
            causes = examples(f"{name} ({why})" for name, why in found.unreadable.items())
            raise InputError(f"{len(found.unreadable):,} of the {total:,} {what} cannot be read: {causes}")


def _check_sizes(system: System, train: Sequence[Segment], work: Work) -> None:
    if shortfalls := sorted(system.shortfalls(train, work), reverse=True):
        sizes = ", ".join(
            f"{name} = {most} (not {asked})"
            for name, (most, asked) in {name: rest for name, *rest in shortfalls}.items()
        )
        raise InputError(
            f"there is too little training data for this recipe; these sizes would fit: {sizes}. Try --small"
        )


def _fitted(extractor: Extractor, train: Sequence[Segment], work: Work) -> Extractor:
    segments = open_to(train, extractor.modality)

    def still_installed(fitted: Extractor) -> bool:
        with suppress(InputError):
            fitted.check_installed()
            return True
        return False

    if type(extractor).fit is Extractor.fit:
        return extractor
    return work.staged(
        f"Fitting the extractor {extractor.title()}",
        lambda: (extractor, extractor.basis(work), stamps_digest(segments)),
        lambda: extractor.fit(segments, work),
        still_installed,
        extraction=True,
    )


def fit_extractors(system: System, train: Data, work: Work) -> None:
    if isinstance(train, Appearances):
        for extractor in system.extractors():
            extractor.adopt(train)
        return
    _check_sizes(system, train, work)
    keys = [extractor.fingerprint() for extractor in system.extractors()]
    alike = dict(zip(keys, system.extractors(), strict=True))
    fitted = dict(
        zip(alike, each_foreseen(partial(_fitted, each, train, work) for each in alike.values()), strict=True)
    )
    for key, extractor in zip(keys, system.extractors(), strict=True):
        vars(extractor).update(vars(fitted[key]))


def development(evidence: Evidence, trials: Trials, subjects: dict[str, str]) -> Development:
    """People without a label are told apart by the key, and given one."""
    if trials.targets is None:
        raise InputError("the dev trials have no key, and fitting needs one")
    of_models, of_tests = trials.people(subjects)
    person = dict(zip(trials.tests.tolist(), of_tests.tolist(), strict=True))
    person |= {name: number for model, number in zip(trials.models, of_models.tolist(), strict=True) for name in model}
    names = [f"dev person {number}" for number in range(max(person.values()) + 1)]
    for name in sorted(person.keys() & subjects.keys()):
        names[person[name]] = subjects[name]
    labels = {name: {"subject": names[number]} for name, number in person.items()}
    people = {"enroll": of_models[trials.model_index], "test": of_tests[trials.test_index]}
    labelled = {key: with_labels(found, labels) for key, found in evidence.items()}
    return Development(labelled, trials, trials.targets, people, np.array(names))


def fit_system(
    system: System, train: Data | None, dev: Data | None, trials: Trials | None, work: Work, name: str
) -> Outcome | None:
    """Returns the cross-validated outcome on the dev trials.

    Without `train`, the back end learns from dev. Without `trials`, they are made from the labels of dev, or of
    train. Either way, the scores that calibrate come from fits that left their speakers out.
    """
    given = [data for data in (train, dev) if data is not None]
    if not given:
        raise InputError("fitting needs training or dev data")
    work = work if work.memo is not None else replace(work, memo={})
    fit_extractors(system, given[0], work)
    return fit_after_extractors(system, train, dev, trials, work, name)


def fit_after_extractors(
    system: System, train: Data | None, dev: Data | None, trials: Trials | None, work: Work, name: str
) -> Outcome | None:
    given = {what: data for what, data in {"train": train, "dev": dev}.items() if data is not None}
    last, paired = list(given)[-1], bool(trials or system.calibrated)
    gathered = each_foreseen(
        partial(gather, system, data, work, what, training=what != last or not paired) for what, data in given.items()
    )
    for evidence in gathered:
        check_readable(evidence, "files to fit on")
    subjects = subjects_of(given[last])

    def fitted() -> dict[str, Any]:
        names = [name for data in given.values() for name in (*ids_of(data), *subjects_of(data).values())]
        system.seen_ = np.unique(digests(names))
        outcome = _fit_on_evidence(system, gathered, trials, subjects, work, name)
        return {"system": system, "outcome": outcome and asdict(outcome)}

    result = work.staged("Calibrating", lambda: (system, gathered, trials, subjects, name), fitted)
    vars(system).update(vars(result["system"]))
    system.left_out = {name: why for name, why in without_evidence(*gathered).items() if why != NO_PICTURES}
    kept = result["outcome"]
    return kept and Outcome(kept["values"], kept["raw"], Side(**kept["enroll"]), Side(**kept["test"]))


def _fit_on_evidence(
    system: System, gathered: list[Evidence], trials: Trials | None, subjects: dict[str, str], work: Work, name: str
) -> Outcome | None:
    if trials is None and system.calibrator is None:
        system.reference_ = ""
        return system.fit(gathered[0], gathered[-1], None, work)
    caveat = ""
    if trials is None:
        trials, across_sessions = pair_up(next(iter(gathered[-1].values())))
        caveat = "" if across_sessions else "; true pairs may share a session"
    dev_set, noun = development(gathered[-1], trials, subjects), "people" if "face" in system.modalities else "speakers"
    system.reference_ = f"{name} ({len(np.unique(dev_set.people['enroll'])):,} {noun}{caveat})"
    outcome = system.fit(gathered[0] if len(gathered) == 2 else dev_set.evidence, dev_set.evidence, dev_set, work)
    if outcome and system.calibrated:
        system.tippett_ = _tippett(outcome.values, dev_set.targets)
    return outcome
