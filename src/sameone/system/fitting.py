"""Runs a system's extractors over data, and fits the system on what they find."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from sameone.arrays import Flags, Floats
from sameone.corpus.appearances import Appearances
from sameone.corpus.data import Data, ids_of, open_to, subjects_of, with_labels
from sameone.corpus.evaluation import Trials
from sameone.corpus.segments import Segment
from sameone.errors import InputError, examples
from sameone.media.contents import NO_PICTURES
from sameone.runtime.work import Work
from sameone.system.base import Development, Evidence, Outcome, System, digests
from sameone.system.pairing import pair_up
from sameone.voice.base import Extractor


def gather(system: System, data: Data, work: Work, training: bool = False) -> Evidence:
    """Extractors that are alike run once. Embeddings stand in for the output of every extractor."""
    extractors = {extractor.fingerprint(): extractor for extractor in system.extractors()}
    if isinstance(data, Appearances):
        return dict.fromkeys(extractors, data)
    labels = {segment.id: segment.labels for segment in data}
    return {
        key: with_labels(_extracted(key, each, open_to(data, each.modality), work, training), labels)
        for key, each in extractors.items()
    }


def _extracted(key: str, extractor: Extractor, segments: list[Segment], work: Work, training: bool) -> Appearances:
    if training and (rows := extractor.extract_training(segments, work)) is not None:
        return rows
    if work.memo is None:
        return extractor.extract(segments, work)
    waiting, parts = {(each.id, each.several_people, each.identity()): each for each in segments}, []
    for identities, found in work.memo.setdefault(key, []):
        if known := [waiting.pop(each).id for each in identities & waiting.keys()]:
            parts.append(found.only(known))
    if waiting or not parts:
        parts.append(extractor.extract(list(waiting.values()), work))
        work.memo[key].append((set(waiting), parts[-1]))
    return parts[0] if len(parts) == 1 else Appearances.join(parts)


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


def _check_sizes(system: System, train: Data, work: Work) -> None:
    if not isinstance(train, Appearances) and (shortfalls := sorted(system.shortfalls(train, work), reverse=True)):
        sizes = ", ".join(
            f"{name} = {most} (not {asked})"
            for name, (most, asked) in {name: rest for name, *rest in shortfalls}.items()
        )
        raise InputError(
            f"there is too little training data for this recipe; these sizes would fit: {sizes}. Try --small"
        )


def _fit_extractors(extractors: Iterable[Extractor], train: Data, work: Work) -> None:
    fitted: dict[str, Extractor] = {}
    for extractor in extractors:
        if isinstance(train, Appearances):
            extractor.adopt(train)
        elif (key := extractor.fingerprint()) in fitted:
            vars(extractor).update(vars(fitted[key]))
        else:
            fitted[key] = extractor.fit(open_to(train, extractor.modality), work)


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
    _check_sizes(system, given[0], work)
    _fit_extractors(system.extractors(), given[0], work)
    gathered = [
        gather(system, data, work, training=data is not given[-1] or not (trials or system.calibrated))
        for data in given
    ]
    for evidence in gathered:
        check_readable(evidence, "files to fit on")
    lacking, subjects = without_evidence(*gathered), subjects_of(given[-1])
    system.left_out = {name: why for name, why in lacking.items() if why != NO_PICTURES}
    system.seen_ = np.unique(digests([name for data in given for name in (*ids_of(data), *subjects_of(data).values())]))
    if trials is None and system.calibrator is None:
        system.reference_ = ""
        return system.fit(gathered[0], gathered[-1], None)
    caveat = ""
    if trials is None:
        trials, across_sessions = pair_up(next(iter(gathered[-1].values())))
        caveat = "" if across_sessions else "; true pairs may share a session"
    dev_set, noun = development(gathered[-1], trials, subjects), "people" if "face" in system.modalities else "speakers"
    system.reference_ = f"{name} ({len(np.unique(dev_set.people['enroll'])):,} {noun}{caveat})"
    outcome = system.fit(gathered[0] if len(given) == 2 else dev_set.evidence, dev_set.evidence, dev_set)
    if outcome and system.calibrated:
        system.tippett_ = _tippett(outcome.values, dev_set.targets)
    return outcome
