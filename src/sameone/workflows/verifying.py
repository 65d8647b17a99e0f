"""One trial, from any recordings."""

from dataclasses import replace
from typing import cast

import numpy as np

from sameone.calibration.scores import Side
from sameone.errors import InputError
from sameone.media.sound import Source
from sameone.runtime.work import Precision, Work
from sameone.system.base import System
from sameone.workflows.answer import DECISIVE, Answer, Speech, VoiceEvidence, times
from sameone.workflows.choosing import SystemChoice, choose_system
from sameone.workflows.comparison import TEST, Comparison, speech_at
from sameone.workflows.inputs import Input


def verify(
    enroll: Source | Input | list[Source | Input],
    test: Source | Input,
    *,
    system: SystemChoice | None = None,
    voice_model: str | None = None,
    same_above: float = DECISIVE,
    different_below: float = -DECISIVE,
    precision: Precision = "auto",
    device: str = "cpu",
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
    segments = [each.segment(name) for name, each in (inputs | {TEST: tested}).items()]
    for segment in segments:
        with segment.sound.opened():  # a bad file is named before any model is loaded
            pass
    chosen = choose_system(system, voice_model)
    comparison = Comparison(chosen, segments, Work(jobs, precision, device=device))
    people = {name: comparison.the_person(name, each.speaker) for name, each in inputs.items()}
    enrolled = {voice: comparison.names[name] for name, voice in people.items() if voice}
    for (one, other), agreement in comparison.between(list(enrolled)).items():
        if agreement <= -DECISIVE / 2:
            raise InputError(f"the enrollment samples {enrolled[one]} and {enrolled[other]} are of different people")
    tests = comparison.voices(TEST, tested.speaker)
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
        comparison.found[comparison.found.ids == TEST].columns.get("unheard", 0)
    )
    answer = Answer(
        "inconclusive", llr, None, chosen.fingerprint(), voice, notes=tuple(f"left out {x}" for x in lacking)
    )
    return decided(answer, chosen, bool(unheard), same_above, different_below)


def _best(side: Side) -> Speech:
    return speech_at(side.columns, int(side.index[0]))


def decided(answer: Answer, system: System, unheard: bool, same_above: float, different_below: float) -> Answer:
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
