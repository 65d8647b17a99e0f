"""The voices, or the faces, in a few recordings, and the LLRs between them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, islice
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from sameone.arrays import Array, Floats
from sameone.corpus.appearances import Appearances
from sameone.corpus.evaluation import Trials
from sameone.corpus.segments import Segment
from sameone.errors import InputError, MediaError
from sameone.media.contents import Modality, modalities
from sameone.runtime.work import Work
from sameone.system.base import Evidence, Outcome, System
from sameone.system.fitting import gather
from sameone.workflows.answer import DECISIVE, FaceEvidence, Sighting, Speech, VoiceEvidence
from sameone.workflows.inputs import Input

_TWO_VOICES = -1.0  # the LLR between two voices of one channel, below which they are not taken for one person
_DISAGREE = -DECISIVE / 2  # the LLR below which two samples are plainly of two people
_DOMINANT = 2.0  # how many times more of the picture a face must cover than any other person's
_MOST_LISTED = 12
HELD = {"voice": "sound", "face": "pictures"}
TEST = "test"

Place = TypeVar("Place", Speech, Sighting)


def appearance_ids(found: Appearances) -> list[str]:
    """Each voice and face gets an id of its own, so that any two can be compared."""
    return [f"{name} {place}" for name, place in zip(found.ids, found.text("channel", "speaker", "face"), strict=True)]


def _renamed(evidence: Evidence, tests: Sequence[str] = ()) -> Evidence:
    """With `tests`, those appearances are gathered as one test segment."""
    renamed = {}
    for key, found in evidence.items():
        ids = np.array([TEST if name in tests else name for name in appearance_ids(found)], str)
        renamed[key] = replace(found, ids=ids).with_columns(mixed=np.zeros(len(ids)))[np.argsort(ids, kind="stable")]
    return renamed


def trial(system: System, evidence: Evidence, enrolled: Sequence[str], tests: Sequence[str]) -> Outcome:
    first = np.zeros(1, int)
    return system.score(_renamed(evidence, tests), Trials([enrolled], np.array([TEST]), first, first))


class Comparison(ABC, Generic[Place]):
    modality: ClassVar[Modality]
    choice: ClassVar[str]  # the option that picks one person, and the column that numbers them
    missed: ClassVar[str]  # the column that counts those who could not be used
    evidence_type: ClassVar[type[VoiceEvidence] | type[FaceEvidence]]

    def __init__(
        self,
        system: System,
        inputs: Mapping[str, Input],
        segments: Sequence[Segment],
        work: Work,
        stored: Appearances | None = None,
    ) -> None:
        """`stored` are a gallery's samples of the person, which count as enrolled."""
        self.system, self.inputs = system, inputs
        self.names = {segment.id: segment.sound.name for segment in segments}
        self.evidence = gather(system, [replace(segment, modality=self.modality) for segment in segments], work)
        extractor = next(each for each in system.extractors() if each.modality == self.modality)
        self.found = self.evidence[extractor.fingerprint()]
        self.notes: list[str] = []
        self.enrolled: dict[str, str] = {}  # the appearance that stands for each enrollment recording
        self.tests: dict[str, Place] = {}
        self.stored = appearance_ids(stored) if stored else []
        if stored:  # without the pictures and the spans, which a gallery does not keep
            own = replace(
                self.found, columns={name: each for name, each in self.found.columns.items() if name in stored.columns}
            )
            self.evidence = {extractor.fingerprint(): Appearances.join([own, stored])}

    @property
    def model(self) -> list[str]:
        """The appearances that stand for the person."""
        return [*self.stored, *self.enrolled.values()]

    @abstractmethod
    def place(self, columns: Mapping[str, Array], row: int) -> Place: ...

    @abstractmethod
    def listed(self, people: Mapping[str, Place]) -> list[str]:
        """How to choose each."""

    @abstractmethod
    def the_person(self, name: str, people: Mapping[str, Place]) -> str:
        """The one appearance that an enrollment recording stands for."""

    def settle(self, force: bool = False) -> None:
        """Decides who is enrolled, and who is tested. Samples that plainly disagree are refused, unless by `force`."""
        for name in self.names:
            if name != TEST and (people := self.people(name)):
                chosen = getattr(self.inputs[name], self.choice) is not None
                self.enrolled[name] = (
                    next(iter(people)) if chosen and len(people) == 1 else self.the_person(name, people)
                )
        owners = {appearance: self.names[name] for name, appearance in self.enrolled.items()}
        for (one, other), agreement in self.between(list(owners)).items() if not force else ():
            if agreement <= _DISAGREE:
                raise InputError(f"the enrollment samples {owners[one]} and {owners[other]} are of different people")
        for appearance, name in owners.items() if self.stored and not force else ():
            if trial(self.system, self.evidence, self.stored, [appearance]).values[0] <= _DISAGREE:
                raise InputError(
                    f"the {self.modality} in {name} is plainly not the person enrolled; --force takes it anyway"
                )
        self.tests = self.people(TEST) if TEST in self.names else {}

    def lacking(self) -> list[str]:
        return [f"{self.names[name]}: {why}" for name, why in {**self.found.empty, **self.found.unreadable}.items()]

    @abstractmethod
    def are_one(self, people: Mapping[str, Place]) -> bool:
        """Whether several appearances in one recording are all of one person."""

    def check_alone(self) -> None:
        if len(self.tests) > 1 and not self.are_one(self.tests):
            raise InputError(
                f"{self.names[TEST]}: holds several people, any of whom could pass for the name claimed; choose "
                f"{self._choices(self.tests)}, or use --allow-several"
            )

    def rows(self, name: str) -> Appearances:
        return self.found[self.found.ids == name]

    def people(self, name: str) -> dict[str, Place]:
        """Those in one recording, or the one chosen."""
        rows, wanted = self.rows(name).searched(), getattr(self.inputs[name], self.choice)
        people = {each: self.place(rows.columns, row) for row, each in enumerate(appearance_ids(rows))}
        if wanted is None or not people:
            return people
        if chosen := {key: each for key, each in people.items() if str(getattr(each, self.choice) or 1) == str(wanted)}:
            return chosen
        raise InputError(f"{self.names[name]}: has no {self.choice} {wanted}; it has {self._choices(people)}")

    def _choices(self, people: Mapping[str, Place]) -> str:
        return f"{' or '.join(self.listed(people)[:_MOST_LISTED])}; put your choice after the file's name"

    def ambiguous(self, name: str, people: Mapping[str, Place]) -> InputError:
        choices = self._choices(people)
        return InputError(f"{self.names[name]}: holds more than one {self.modality}; which is the person? {choices}")

    def between(self, people: Sequence[str], first_only: bool = False) -> dict[tuple[str, str], float]:
        """The LLR of each pair, or of those with the first. An uncalibrated system has none."""
        pairs = list(islice(combinations(range(len(people)), 2), len(people) - 1 if first_only else None))
        values: Floats = np.full(len(pairs), np.nan)
        if pairs and self.system.calibrated:
            trials = Trials([[each] for each in people], np.array(people), *np.array(pairs).T)
            values = self.system.score(_renamed(self.evidence), trials).values
        return {(people[one], people[other]): value for (one, other), value in zip(pairs, values, strict=True)}

    @property
    def everyone_usable(self) -> bool:
        chosen = getattr(self.inputs[TEST], self.choice) is not None
        return chosen or not np.any(self.rows(TEST).columns.get(self.missed, 0))

    def weigh(self) -> VoiceEvidence | FaceEvidence:
        outcome, calibrated = (
            trial(self.system, self.evidence, self.model, list(self.tests)),
            self.system.calibrated,
        )
        sides: list[Any] = [self.place(side.columns, int(side.index[0])) for side in (outcome.enroll, outcome.test)]
        llr, reference = (float(outcome.values[0]), self.system.reference_) if calibrated else (None, None)
        model = self.found.model.partition("@")[0]
        return self.evidence_type(float(outcome.raw[0]), llr, model, reference, sides[0], sides[1], len(self.tests))


def _number(columns: Mapping[str, Array], row: int, name: str) -> float:
    return round(float(columns[name][row]), 2) if name in columns else 0.0


class Voices(Comparison[Speech]):
    modality, choice, missed, evidence_type = "voice", "speaker", "unheard", VoiceEvidence

    def place(self, columns: Mapping[str, Array], row: int) -> Speech:
        names = "seconds", "bandwidth", "channel", "speaker", "start", "end"
        seconds, bandwidth, channel, speaker, start, end = (_number(columns, row, name) for name in names)
        band = str(columns["band"][row]) if "band" in columns else ""
        return Speech(seconds, bandwidth, band, int(channel), int(speaker) or None, start, end)

    def listed(self, people: Mapping[str, Speech]) -> list[str]:
        def described(speech: Speech) -> str:
            choice = f"::channel={speech.channel}" if len({each.channel for each in people.values()}) > 1 else ""
            choice += f"::speaker={speech.speaker}" if speech.speaker else ""
            return f"{choice or '::speaker=1'} ({speech.seconds:.1f} s of speech, from {speech.start:.1f} s)"

        return list(map(described, people.values()))

    def are_one(self, people: Mapping[str, Speech]) -> bool:
        """Two channels are two people unless proved otherwise; one channel is one person until doubted."""
        pairs = self.between(list(people)).items()
        return all(
            llr >= (_TWO_VOICES if people[a].channel == people[b].channel else DECISIVE) for (a, b), llr in pairs
        )

    def the_person(self, name: str, people: Mapping[str, Speech]) -> str:
        if not self.are_one(people):
            raise self.ambiguous(name, people)
        return appearance_ids(self.rows(name))[0] if len(people) > 1 else next(iter(people))


class Faces(Comparison[Sighting]):
    modality, choice, missed, evidence_type = "face", "face", "unseen", FaceEvidence

    def place(self, columns: Mapping[str, Array], row: int) -> Sighting:
        number, views, *box = (
            int(_number(columns, row, name)) for name in ("face", "views", "left", "top", "right", "bottom")
        )
        measures = (_number(columns, row, name) for name in ("size", "quality", "yaw", "pitch", "time", "start", "end"))
        return Sighting(number, tuple(box), views, *measures)

    def listed(self, people: Mapping[str, Sighting]) -> list[str]:
        return [f"::face={each.face} ({each.where()})" for each in people.values()]

    def _others(self, people: Mapping[str, Sighting]) -> list[str]:
        """Those who are not the first. A video can show one person in ways too unlike to have been joined, but a photo
        shows nobody twice."""
        main, *rest = people
        alike = self.between(list(people), first_only=True) if people[main].end > 0 else {}
        return [each for each in rest if not alike.get((main, each), 0) >= DECISIVE]

    def are_one(self, people: Mapping[str, Sighting]) -> bool:
        return not self._others(people)

    def the_person(self, name: str, people: Mapping[str, Sighting]) -> str:
        rows, main = self.rows(name), next(iter(people))
        prominence = dict(zip(people, rows.columns.get("prominence", np.ones(len(rows))), strict=True))
        rivals = [prominence[each] for each in self._others(people)]
        rivals += [each for each in rows.columns.get("unseen_prominence", [])[:1] if each]
        if prominence[main] < _DOMINANT * max(rivals, default=0):
            raise self.ambiguous(name, people)
        if rivals:
            self.notes.append(f"{self.names[name]} shows other faces too; the largest was used: {people[main].where()}")
        return main


def held_by(segment: Segment) -> set[Modality]:
    found = modalities(segment.sound)
    if segment.modality and segment.modality not in found:
        raise MediaError(segment.sound.name, f"it has no {HELD[segment.modality]}")
    return {segment.modality} if segment.modality else found


def _check_read(comparisons: Sequence[Comparison[Any]]) -> None:
    """A file is refused if nothing that is wanted from it can be read."""
    for comparison in comparisons:
        for name, cause in comparison.found.unreadable.items():
            if all(name in each.found.unreadable or name not in each.names for each in comparisons):
                raise MediaError(comparison.names[name], cause)


def compared(
    systems: Mapping[Modality, System],
    inputs: Mapping[str, Input],
    segments: Sequence[Segment],
    held: Mapping[str, set[Modality]],
    work: Work,
    stored: Mapping[Modality, Appearances] | None = None,
    force: bool = False,
) -> list[Comparison[Any]]:
    """One for each system, settled. `held` says what each segment holds."""
    every: list[Comparison[Any]] = [
        (Voices if modality == "voice" else Faces)(
            system, inputs, [each for each in segments if modality in held[each.id]], work, (stored or {}).get(modality)
        )
        for modality, system in systems.items()
    ]
    _check_read(every)
    for comparison in every:
        comparison.settle(force)
    return every
