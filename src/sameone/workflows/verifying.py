"""One trial, from any recordings."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import cast

import numpy as np

from sameone.arrays import Floats
from sameone.calibration.scores import Side
from sameone.corpus.appearances import Appearances
from sameone.corpus.evaluation import Trials
from sameone.corpus.segments import Segment, checked_spans, parse_channel, parse_spans, split_options
from sameone.errors import InputError, MediaError, unknown_name
from sameone.media.sound import Sound, Source
from sameone.runtime.work import Precision, Work
from sameone.system.base import Evidence, Outcome, System
from sameone.system.fitting import gather
from sameone.workflows.answer import Answer, Speech, VoiceEvidence, times
from sameone.workflows.choosing import SystemChoice, choose_system

DECISIVE = math.log(100)
_TWO_VOICES = -1.0  # the LLR between two voices of one channel, below which they are not taken for one person
_TEST = "test"


@dataclass(frozen=True)
class Input:
    """A recording, narrowed to a channel (from 1), to time ranges, or to one of the speakers in it (from 1)."""

    source: Source
    channel: int | str | None = None
    times: str | Sequence[tuple[float, float]] | None = None
    speaker: int | str | None = None

    @classmethod
    def of(cls, given: "Source | Input") -> "Input":
        """A path may carry the same, as in `call.wav::channel=2::times=5-20`."""
        given = given if isinstance(given, Input) else cls(given)
        if not isinstance(given.source, str | os.PathLike):
            return given
        path, options = split_options(os.fspath(given.source))
        for key in options.keys() - {"channel", "times", "speaker"}:
            raise unknown_name("option", key, ("channel", "times", "speaker"))
        return replace(given, source=path, **options)

    def segment(self, name: str) -> Segment:
        channel = None if self.channel is None else parse_channel(self.channel)
        spans = parse_spans(self.times) if isinstance(self.times, str) else checked_spans(list(self.times or ()))
        return Segment(name, Sound.of(self.source), channel, spans, several_voices=True)


class _Comparison:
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
        voices = {voice: _speech(rows.columns, row) for row, voice in enumerate(self.voice_ids(rows))}
        if speaker is None or not voices:
            return voices
        if chosen := {voice: speech for voice, speech in voices.items() if str(speech.speaker or 1) == str(speaker)}:
            return chosen
        raise InputError(f"{self.names[name]}: has no speaker {speaker}; it has {_choices(voices)}")

    def _renamed(self, tests: Sequence[str] = ()) -> Evidence:
        """With `tests`, those voices are gathered as one test segment."""
        renamed = {}
        for key, found in self.evidence.items():
            ids = np.array([_TEST if voice in tests else voice for voice in self.voice_ids(found)], str)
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
        return self.system.score(self._renamed(tests), Trials([enrolled], np.array([_TEST]), first, first))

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


def _speech(columns: Mapping[str, np.ndarray], row: int) -> Speech:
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


def verify(
    enroll: Source | Input | list[Source | Input],
    test: Source | Input,
    *,
    system: SystemChoice | None = None,
    voice_model: str | None = None,
    same_above: float = DECISIVE,
    different_below: float = -DECISIVE,
    precision: Precision = "auto",
    jobs: int | None = None,
) -> Answer:
    """Is the person in `enroll` (a recording, or a list of them) to be heard in `test`?

    A recording is a path, an open file, `(samples, rate)`, or an `Input` that narrows one of those.
    """
    if not different_below < same_above:
        raise InputError("the LLR for `different` must be below the LLR for `same`")
    inputs = {f"enroll{n}": Input.of(each) for n, each in enumerate(enroll if isinstance(enroll, list) else [enroll])}
    if not inputs:
        raise InputError("there is no recording to enroll")
    tested = Input.of(test)
    segments = [each.segment(name) for name, each in (inputs | {_TEST: tested}).items()]
    for segment in segments:
        with segment.sound.opened():  # a bad file is named before any model is loaded
            pass
    chosen = choose_system(system, voice_model)
    comparison = _Comparison(chosen, segments, Work(jobs, precision))
    people = {name: comparison.the_person(name, each.speaker) for name, each in inputs.items()}
    enrolled = {voice: comparison.names[name] for name, voice in people.items() if voice}
    for (one, other), agreement in comparison.between(list(enrolled)).items():
        if agreement <= -DECISIVE / 2:
            raise InputError(f"the enrollment samples {enrolled[one]} and {enrolled[other]} are of different people")
    tests = comparison.voices(_TEST, tested.speaker)
    lacking = tuple(f"{comparison.names[name]}: {why}" for name, why in comparison.found.empty.items())
    if not enrolled or not tests:
        reason = f"{'; '.join(lacking)}. Each side needs half a second of speech, and ten seconds is much better"
        return Answer("inconclusive", None, reason, chosen.fingerprint())
    outcome = comparison.trial(list(enrolled), list(tests))
    llr = float(outcome.values[0]) if chosen.calibrated else None
    voice = VoiceEvidence(
        float(outcome.raw[0]),
        llr,
        comparison.found.model.partition("@")[0],
        chosen.reference_ if chosen.calibrated else None,
        _best(outcome.enroll),
        _best(outcome.test),
        len(tests),
    )
    unheard = tested.speaker is None and np.any(
        comparison.found[comparison.found.ids == _TEST].columns.get("unheard", 0)
    )
    answer = Answer(
        "inconclusive", llr, None, chosen.fingerprint(), voice, notes=tuple(f"left out {x}" for x in lacking)
    )
    return _decided(answer, chosen, bool(unheard), same_above, different_below)


def _best(side: Side) -> Speech:
    return _speech(side.columns, int(side.index[0]))


def _decided(answer: Answer, system: System, unheard: bool, same_above: float, different_below: float) -> Answer:
    llr, voice = answer.llr, cast(VoiceEvidence, answer.voice)
    if llr is None:
        remedy = "`sameone models get`, or `sameone models add FILE --reference DATA`"
        return replace(
            answer, reason=f"{voice.model} has no calibration here, so its score is not an LLR; run {remedy}"
        )
    if llr >= same_above:
        return replace(answer, decision="same")
    if llr <= different_below:
        if unheard:
            reason = "someone in the test recording speaks too briefly to be ruled out; narrow it to a channel or times"
            return replace(answer, reason=reason)
        return replace(answer, decision="different")
    lowest, highest = system.bounds
    limits = [(highest, "same", highest < same_above + 0.25), (lowest, "different", lowest > different_below - 0.25)]
    notes = tuple(
        f"the reference is too small to support a ratio above {times(bound)}, which puts `{outcome}` out of reach; "
        "calibrate on more people"
        for bound, outcome, out_of_reach in limits
        if out_of_reach
    )
    helps = [f"more speech in the {name}" for name, side in _sides(voice) if side.seconds < 10]
    helps += [f"a wideband {name}" for name, side in _sides(voice) if side.band == "narrow"]
    reason = f"the evidence is too weak either way; {' or '.join(helps) or 'other recordings'} would help"
    return replace(answer, reason="; ".join((reason, *notes)))


def _sides(voice: VoiceEvidence) -> tuple[tuple[str, Speech], ...]:
    return ("enrollment", voice.enroll), ("test", voice.test)
