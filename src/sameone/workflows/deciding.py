"""From the evidence to one of three outcomes, with the reason for `inconclusive`."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sameone.arrays import Floats
from sameone.errors import InputError
from sameone.system.base import System
from sameone.workflows.answer import Answer, times

OPPOSED = math.log(10)  # how far each of voice and face must point its own way for them to disagree
# At most 1 / LR of strangers can reach a calibrated ratio. Outside the reference, about this share of that do.
_CHANCE_SHARE = 0.1
_GOOD_SIZE, _GOOD_QUALITY = 30, -0.7
_MISSED = {
    "voice": "someone in the test recording speaks too briefly to be ruled out; narrow it to a channel or times",
    "face": "someone in the test is too small or too turned away to be ruled out; narrow it to a face or times",
}


def check_thresholds(same: float, different: float, top: int = 1) -> tuple[float, float]:
    if not different < same:
        raise InputError("the LLR for `different` must be below the LLR for `same`")
    if top < 1:
        raise InputError(f"top must be 1 or more, not {top}")
    return same, different


def chance_rate(system: System, llr: float | Floats) -> Any:
    """The share of strangers who reach an LLR: as in the reference, or as in other populations if that is more."""
    steps, _, strangers = getattr(system, "tippett_", ([0], [0], [0]))
    measured = np.interp(llr, steps, strangers) / max(1, strangers[0])
    return np.maximum(measured, _CHANCE_SHARE * np.exp(-np.maximum(llr, math.log(_CHANCE_SHARE))))


def decided(
    answer: Answer, incomplete: list[str], bounds: tuple[float, float], same: float, different: float
) -> Answer:
    """`incomplete` names the modalities in which someone in the test could not be used."""
    compared = {name: each for name, each in {"voice": answer.voice, "face": answer.face}.items() if each}
    llrs = {name: each.llr for name, each in compared.items() if each.llr is not None}
    if answer.llr is None:
        models = " and ".join(each.model for each in compared.values())
        remedy = "`sameone models get`, or `sameone models add FILE --reference DATA`"
        return replace(answer, reason=f"{models} has no calibration here, so its score is not an LLR; run {remedy}")
    if max(llrs.values()) >= OPPOSED and min(llrs.values()) <= -OPPOSED:
        against, towards = sorted(llrs, key=lambda name: llrs[name])
        return replace(
            answer,
            reason=f"the {towards} points to one person and the {against} to two, as in a dubbed video or with "
            "a speaker out of shot; put ::modality=voice or ::modality=face after a file's name to ask about one alone",
        )
    if answer.llr >= same:
        return replace(answer, decision="same")
    if answer.llr <= different:
        doubted = [name for name in incomplete if name in llrs]
        if doubted and not any(llr <= different for name, llr in llrs.items() if name not in doubted):
            return replace(answer, reason=_MISSED[doubted[0]])
        return replace(answer, decision="different")
    lowest, highest = bounds
    limits = [(highest, "same", highest < same + 0.25), (lowest, "different", lowest > different - 0.25)]
    notes = (
        f"the reference is too small to support a ratio above {times(bound)}, which puts `{outcome}` out of reach; "
        "calibrate on more people"
        for bound, outcome, out_of_reach in limits
        if out_of_reach
    )
    reason = f"the evidence is too weak either way; {' or '.join(_helps(answer)) or 'other recordings'} would help"
    return replace(answer, reason="; ".join((reason, *notes)))


def _helps(answer: Answer) -> Iterator[str]:
    if voice := answer.voice:
        speech = {"enrollment": voice.enroll, "test": voice.test}
        yield from (f"more speech in the {name}" for name, side in speech.items() if side.seconds < 10)
        yield from (f"a wideband {name}" for name, side in speech.items() if side.band == "narrow")
    for name, side in {"enrollment": answer.face.enroll, "test": answer.face.test}.items() if answer.face else ():
        if side.size < _GOOD_SIZE or side.quality < _GOOD_QUALITY:
            yield f"a {'larger' if side.size < _GOOD_SIZE else 'clearer'} face in the {name}"
