"""The voices, or the faces, in a few recordings, and the LLRs between them."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from sameone.arrays import Array, Floats
from sameone.corpus.appearances import Appearances
from sameone.corpus.evaluation import Trials
from sameone.corpus.segments import Segment
from sameone.errors import InputError
from sameone.media.contents import Modality
from sameone.runtime.work import Work
from sameone.system.base import Evidence, Outcome, System
from sameone.system.fitting import gather
from sameone.workflows.answer import DECISIVE, FaceEvidence, Sighting, Speech, VoiceEvidence
from sameone.workflows.inputs import Input

_TWO_VOICES = -1.0  # the LLR between two voices of one channel, below which they are not taken for one person
_DOMINANT = 2.0  # how many times more of the picture a face must cover than any other person's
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

    def __init__(self, system: System, inputs: Mapping[str, Input], segments: Sequence[Segment], work: Work) -> None:
        self.system, self.inputs = system, inputs
        self.names = {segment.id: segment.sound.name for segment in segments}
        self.evidence = gather(system, [replace(segment, modality=self.modality) for segment in segments], work)
        extractor = next(each for each in system.extractors() if each.modality == self.modality)
        self.found = self.evidence[extractor.fingerprint()]
        self.notes: list[str] = []
        self.enrolled: dict[str, str] = {}  # the appearance that stands for each enrollment recording
        self.tests: dict[str, Place] = {}

    @abstractmethod
    def place(self, columns: Mapping[str, Array], row: int) -> Place: ...

    @abstractmethod
    def listed(self, people: Mapping[str, Place]) -> list[str]:
        """How to choose each."""

    @abstractmethod
    def the_person(self, name: str, people: Mapping[str, Place]) -> str:
        """The one appearance that an enrollment recording stands for."""

    def settle(self) -> None:
        """Decides who is enrolled, and who is tested."""
        for name in self.names:
            if name != TEST and (people := self.people(name)):
                chosen = getattr(self.inputs[name], self.choice) is not None
                self.enrolled[name] = (
                    next(iter(people)) if chosen and len(people) == 1 else self.the_person(name, people)
                )
        owners = {appearance: self.names[name] for name, appearance in self.enrolled.items()}
        for (one, other), agreement in self.between(list(owners)).items():
            if agreement <= -DECISIVE / 2:
                raise InputError(f"the enrollment samples {owners[one]} and {owners[other]} are of different people")
        self.tests = self.people(TEST)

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
        return f"{' or '.join(self.listed(people))}; put your choice after the file's name"

    def ambiguous(self, name: str, people: Mapping[str, Place]) -> InputError:
        choices = self._choices(people)
        return InputError(f"{self.names[name]}: holds more than one {self.modality}; which is the person? {choices}")

    def between(self, people: Sequence[str]) -> dict[tuple[str, str], float]:
        """The LLR of each pair. An uncalibrated system has none."""
        pairs = list(combinations(range(len(people)), 2))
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
            trial(self.system, self.evidence, list(self.enrolled.values()), list(self.tests)),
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

    def the_person(self, name: str, people: Mapping[str, Speech]) -> str:
        for (one, other), llr in self.between(list(people)).items():
            # Two channels are two people unless proved otherwise; one channel is one person until doubted.
            if not llr >= (_TWO_VOICES if people[one].channel == people[other].channel else DECISIVE):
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

    def the_person(self, name: str, people: Mapping[str, Sighting]) -> str:
        rows, (main, *others) = self.rows(name), people
        prominence = dict(zip(people, rows.columns.get("prominence", np.ones(len(rows))), strict=True))
        # A video can show one person in ways too unlike to have been joined, but a photo shows nobody twice.
        alike = self.between(list(people)) if people[main].end > 0 else {}
        rivals = [prominence[each] for each in others if not alike.get((main, each), 0) >= DECISIVE]
        rivals += [each for each in rows.columns.get("unseen_prominence", [])[:1] if each]
        if prominence[main] < _DOMINANT * max(rivals, default=0):
            raise self.ambiguous(name, people)
        if rivals:
            self.notes.append(f"{self.names[name]} shows other faces too; the largest was used: {people[main].where()}")
        return main
