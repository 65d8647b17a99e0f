"""Runs a system's extractors over data, and fits the system on what they find."""

from collections.abc import Iterable

import numpy as np

from sameone.corpus.appearances import Appearances
from sameone.corpus.data import Data, ids_of, subjects_of, with_labels
from sameone.corpus.evaluation import Trials
from sameone.errors import InputError, examples
from sameone.runtime.work import Work
from sameone.system.base import Development, Evidence, Outcome, System, digests
from sameone.system.pairing import pair_up
from sameone.voice.base import Extractor


def gather(system: System, data: Data, work: Work) -> Evidence:
    """Extractors that are alike run once. Embeddings stand in for the output of every extractor."""
    extractors = {extractor.fingerprint(): extractor for extractor in system.extractors()}
    if isinstance(data, Appearances):
        return dict.fromkeys(extractors, data)
    labels = {segment.id: segment.labels for segment in data}
    return {key: with_labels(extractor.extract(data, work), labels) for key, extractor in extractors.items()}


def without_evidence(*gathered: Evidence) -> dict[str, str]:
    """The segments that some extractor could make nothing of, and why."""
    found = [each for evidence in gathered for each in evidence.values()]
    return {name: why for each in found for name, why in {**each.empty, **each.unreadable}.items()}


def check_readable(evidence: Evidence, what: str) -> None:
    """A few bad files are listed and passed over. More than 1 % means that something is wrong with the set."""
    for found in evidence.values():
        total = len(found.starts()) + len(found.empty) + len(found.unreadable)
        if len(found.unreadable) > total / 100:
            causes = examples(f"{name} ({why})" for name, why in found.unreadable.items())
            raise InputError(f"{len(found.unreadable):,} of the {total:,} {what} cannot be read: {causes}")


def _fit_extractors(extractors: Iterable[Extractor], train: Data, work: Work) -> None:
    fitted: dict[str, Extractor] = {}
    for extractor in extractors:
        if isinstance(train, Appearances):
            extractor.adopt(train)
        elif (key := extractor.fingerprint()) in fitted:
            vars(extractor).update(vars(fitted[key]))
        else:
            fitted[key] = extractor.fit(train, work)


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
    _fit_extractors(system.extractors(), given[0], work)
    gathered = [gather(system, data, work) for data in given]
    for evidence in gathered:
        check_readable(evidence, "files to fit on")
    system.left_out, subjects = without_evidence(*gathered), subjects_of(given[-1])
    system.seen_ = np.unique(digests([name for data in given for name in (*ids_of(data), *subjects_of(data).values())]))
    if trials is None and system.calibrator is None:
        system.reference_ = ""
        return system.fit(gathered[0], gathered[-1], None)
    caveat = ""
    if trials is None:
        trials, across_sessions = pair_up(next(iter(gathered[-1].values())))
        caveat = "" if across_sessions else "; true pairs may share a session"
    dev_set = development(gathered[-1], trials, subjects)
    system.reference_ = f"{name} ({len(np.unique(dev_set.people['enroll'])):,} speakers{caveat})"
    return system.fit(gathered[0] if len(given) == 2 else dev_set.evidence, dev_set.evidence, dev_set)
