"""The voices in a few recordings, and the LLRs between them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from sameone.arrays import Floats
from sameone.corpus.appearances import Appearances
from sameone.corpus.evaluation import Trials
from sameone.corpus.segments import Segment
from sameone.errors import InputError, MediaError
from sameone.runtime.work import Work
from sameone.system.base import Evidence, Outcome, System
from sameone.system.fitting import gather
from sameone.workflows.answer import DECISIVE, Speech

_TWO_VOICES = -1.0  # the LLR between two voices of one channel, below which they are not taken for one person
TEST = "test"


class Comparison:
    """The voices in some recordings. Each voice gets an id of its own, so that any two can be compared."""

    def __init__(self, system: System, segments: Sequence[Segment], work: Work) -> None:
        self.system, self.names = system, {segment.id: segment.sound.name for segment in segments}
        self.evidence = gather(system, list(segments), work)
        self.found = next(iter(self.evidence.values()))
        for name, cause in self.found.unreadable.items():
            raise MediaError(self.names[name], cause)

    @staticmethod
    def voice_ids(found: Appearances) -> list[str]:
        return [f"{name} {place}" for name, place in zip(found.ids, found.text("channel", "speaker"), strict=True)]

    def voices(self, name: str, speaker: int | str | None) -> dict[str, Speech]:
        """The voices of one recording, or the one chosen."""
        rows = self.found[self.found.ids == name].searched()
        voices = {voice: speech_at(rows.columns, row) for row, voice in enumerate(self.voice_ids(rows))}
        if speaker is None or not voices:
            return voices
        if chosen := {voice: speech for voice, speech in voices.items() if str(speech.speaker or 1) == str(speaker)}:
            return chosen
        raise InputError(f"{self.names[name]}: has no speaker {speaker}; it has {_choices(voices)}")

    def _renamed(self, tests: Sequence[str] = ()) -> Evidence:
        """With `tests`, those voices are gathered as one test segment."""
        renamed = {}
        for key, found in self.evidence.items():
            ids = np.array([TEST if voice in tests else voice for voice in self.voice_ids(found)], str)
            renamed[key] = replace(found, ids=ids).with_columns(mixed=np.zeros(len(ids)))[
                np.argsort(ids, kind="stable")
            ]
        return renamed

    def between(self, voices: Sequence[str]) -> dict[tuple[str, str], float]:
        """The LLR of each pair. An uncalibrated system has none."""
        pairs = list(combinations(range(len(voices)), 2))
        values: Floats = np.full(len(pairs), np.nan)
        if pairs and self.system.calibrated:
            trials = Trials([[voice] for voice in voices], np.array(voices), *np.array(pairs).T)
            values = self.system.score(self._renamed(), trials).values
        return {(voices[one], voices[other]): value for (one, other), value in zip(pairs, values, strict=True)}

    def trial(self, enrolled: Sequence[str], tests: Sequence[str]) -> Outcome:
        first = np.zeros(1, int)
        return self.system.score(self._renamed(tests), Trials([enrolled], np.array([TEST]), first, first))

    def the_person(self, name: str, speaker: int | str | None) -> str | None:
        """The one voice that an enrollment recording stands for."""
        voices = self.voices(name, speaker)
        if len(voices) < 2:
            return next(iter(voices), None)
        for (one, other), llr in self.between(list(voices)).items():
            # Two channels are two people unless proved otherwise; one channel is one person until doubted.
            if not llr >= (_TWO_VOICES if voices[one].channel == voices[other].channel else DECISIVE):
                raise InputError(
                    f"{self.names[name]}: holds more than one voice; which is the person? {_choices(voices)}"
                )
        return self.voice_ids(self.found[self.found.ids == name])[0]


def speech_at(columns: Mapping[str, np.ndarray], row: int) -> Speech:
    def number(name: str) -> float:
        return round(float(columns[name][row]), 2) if name in columns else 0.0

    band = str(columns["band"][row]) if "band" in columns else ""
    where = int(number("channel")), int(number("speaker")) or None, number("start"), number("end")
    return Speech(number("seconds"), number("bandwidth"), band, *where)


def _choices(voices: Mapping[str, Speech]) -> str:
    def described(speech: Speech) -> str:
        choice = f"::channel={speech.channel}" if len({each.channel for each in voices.values()}) > 1 else ""
        choice += f"::speaker={speech.speaker}" if speech.speaker else ""
        return f"{choice or '::speaker=1'} ({speech.seconds:.1f} s of speech, from {speech.start:.1f} s)"

    return f"{' or '.join(map(described, voices.values()))}; put your choice after the file's name"
