"""Who, if anyone in the gallery, is this?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from sameone.arrays import Floats
from sameone.corpus.appearances import Appearances
from sameone.corpus.data import Place
from sameone.corpus.evaluation import Trials
from sameone.gallery import database, people
from sameone.media.contents import Modality
from sameone.media.recording import Source
from sameone.runtime.work import Precision, Work
from sameone.system.base import System
from sameone.system.tracks import for_track
from sameone.workflows.answer import DECISIVE, Decision, times
from sameone.workflows.comparison import TEST, Comparison, appearance_ids, compared, held_by
from sameone.workflows.deciding import OPPOSED, chance_rate, check_thresholds
from sameone.workflows.galleries import Gallery, open_gallery
from sameone.workflows.inputs import Input

_MOST_CHANCE_HITS = 0.01  # for `same`


@dataclass(frozen=True)
class Match:
    name: str
    llr: float  # as `verify --name` gives it
    decision: Decision  # which allows for the gallery's size
    score: float  # raw; of the face, if there is one
    chance_hits: float  # how many strangers in a gallery of this size would reach this LLR
    voice_llr: float | None
    face_llr: float | None


@dataclass(frozen=True)
class Identification:
    decision: Decision  # `different` means nobody here
    name: str | None
    reason: str | None
    matches: list[Match]  # the best first
    people: int  # how many could be compared
    system: str
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class _Everyone:
    names: list[str]
    models: list[list[str]]
    samples: dict[Modality, Appearances]

    @classmethod
    def of(cls, gallery: Gallery) -> "_Everyone":
        names = dict(gallery.database.execute("SELECT id, name FROM people ORDER BY folded"))
        models, samples = {person: list[str]() for person in names}, dict[Modality, Appearances]()
        for modality, system in gallery.systems.items():
            found, owners = people.samples(gallery.database, modality, system.model_)
            samples |= {modality: found} if owners else {}
            for sample, person in zip(found.ids.tolist(), owners, strict=True):
                models[person].append(sample)
        return cls(list(names.values()), list(models.values()), samples)


def _evidence(comparison: Comparison[Any], enrolled: Appearances) -> dict[str, Appearances]:
    found = comparison.found
    tests = found[np.isin(appearance_ids(found), list(comparison.tests))]
    joined = Appearances.join([enrolled, tests])
    return {next(iter(comparison.evidence)): joined.with_columns(mixed=np.zeros(len(joined)))}


def _ranked(
    gallery: Gallery, everyone: _Everyone, usable: Sequence[Comparison[Any]], thresholds: tuple[float, float], top: int
) -> tuple[list[Match], Floats, bool, System]:
    """The best matches, everyone's LLRs, and whether the best two are of one voice or face."""
    count = len(everyone.names)
    trials = Trials(everyone.models, np.array([TEST]), np.arange(count), np.zeros(count, int))
    evidence = {
        key: found for each in usable for key, found in _evidence(each, everyone.samples[each.modality]).items()
    }
    outcomes = {each.modality: each.system.score(evidence, trials) for each in usable}
    system, parts = usable[0].system, np.array([each.values for each in outcomes.values()])
    llrs = parts[0]
    if len(usable) == 2:
        system = for_track(gallery.whole, "audio-visual")
        llrs = np.where(np.isnan(parts).any(axis=0), np.fmax(*parts), system.score(evidence, trials).values)
    first, last = outcomes[usable[0].modality], outcomes[usable[-1].modality]
    raw, known = np.where(np.isnan(last.raw), first.raw, last.raw), np.flatnonzero(~np.isnan(llrs))
    order = known[np.lexsort((-raw[known], -llrs[known]))][: max(2, top)]
    complete = np.array([each.everyone_usable for each in usable])
    matches = []
    for row in order.tolist():
        chance, own = len(known) * float(chance_rate(system, llrs[row])), parts[:, row]
        decision: Decision = "inconclusive"
        if not (np.nanmax(own) >= OPPOSED and np.nanmin(own) <= -OPPOSED):
            if llrs[row] >= thresholds[0] and chance <= _MOST_CHANCE_HITS * math.exp(min(DECISIVE - thresholds[0], 50)):
                decision = "same"
            elif llrs[row] <= thresholds[1] and (complete.all() or (own[complete] <= thresholds[1]).any()):
                decision = "different"
        each = {name: float(found.values[row]) for name, found in outcomes.items() if not np.isnan(found.values[row])}
        matches.append(
            Match(
                everyone.names[row],
                float(llrs[row]),
                decision,
                float(raw[row]),
                chance,
                each.get("voice"),
                each.get("face"),
            )
        )
    rivals = len(order) > 1 and all(len(set(each.test.index[order[:2]])) == 1 for each in outcomes.values())
    return matches, llrs[known], rivals, system


def _decided(
    matches: Sequence[Match],
    llrs: Floats,
    rivals: bool,
    system: System,
    complete: bool,
    thresholds: tuple[float, float],
) -> tuple[Decision, str | None]:
    best = matches[0]
    if best.decision == "same":
        if rivals and matches[1].decision == "same" and best.llr - matches[1].llr < OPPOSED:
            return (
                "inconclusive",
                f"it matches both {best.name} and {matches[1].name}, who may be one person enrolled twice",
            )
        return "same", None
    # If the person is any one of the gallery with equal chance, the ratio against "nobody" is the mean of theirs.
    if complete and best.llr < 0 and np.logaddexp.reduce(llrs) - np.log(len(llrs)) <= thresholds[1]:
        return "different", None
    if best.llr < thresholds[0]:
        return "inconclusive", "nobody matches well, but the evidence is too weak to rule everyone out"
    if min(best.voice_llr or 0, best.face_llr or 0) <= -OPPOSED:
        return "inconclusive", f"of voice and face, one points to {best.name} and the other away"
    reason = f"{best.name} matches best, but among {len(llrs):,} people a stranger would match as well too often"
    if len(llrs) * chance_rate(system, system.bounds[1]) > _MOST_CHANCE_HITS:
        limit = f"the reference supports no ratio above {times(system.bounds[1])}, which puts `same` out of reach"
        return "inconclusive", f"{reason}; {limit} in a gallery of this size. Calibrate on more people"
    return "inconclusive", f"{reason}; more speech or a clearer face would help"


def identify(
    test: Source | Input,
    *,
    gallery: Place | None = None,
    top: int = 10,
    same_above: float = DECISIVE,
    different_below: float = -DECISIVE,
    precision: Precision = "auto",
    device: str = "cpu",
    jobs: int | None = None,
) -> Identification:
    """Compares the recording with everyone in the gallery. The answer can be that it is none of them."""
    thresholds, notes = check_thresholds(same_above, different_below, top), list[str]()
    inputs: Mapping[str, Input] = {TEST: Input.of(test)}
    segment = inputs[TEST].segment(TEST)
    held = held_by(segment)
    with open_gallery(gallery) as opened:
        with database.reading(opened.database):
            everyone = opened.remembered("people", "everyone", lambda: _Everyone.of(opened))
        if not everyone.names:
            return Identification("different", None, None, [], 0, "", ("the gallery holds nobody",))
        blank = Identification("inconclusive", None, None, [], 0, opened.fingerprint)
        if not (shared := held & everyone.samples.keys()):
            return replace(blank, reason=f"there is nothing in common to compare: nobody is enrolled by {min(held)}")
        work = Work(jobs, precision, device=device, memo={})
        every = compared(opened.usable(shared, notes), inputs, [segment], {TEST: held}, work)
        notes += [f"left out {cause}" for each in every for cause in each.lacking()]
        if not (usable := [each for each in every if each.tests]):
            return replace(blank, reason="; ".join(cause for each in every for cause in each.lacking()))
        matches, llrs, rivals, system = _ranked(opened, everyone, usable, thresholds, top)
    if len(llrs) < len(everyone.names):
        notes.append(
            f"{len(everyone.names) - len(llrs):,} people have no {usable[0].modality} enrolled, and were not compared"
        )
    complete = all(each.everyone_usable for each in usable) and len(llrs) == len(everyone.names)
    decision, reason = _decided(matches, llrs, rivals, system, complete, thresholds)
    name = matches[0].name if decision == "same" else None
    return Identification(decision, name, reason, matches[:top], len(llrs), blank.system, tuple(notes))
