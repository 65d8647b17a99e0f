"""What `verify` returns."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

DECISIVE = math.log(100)
Decision = Literal["same", "different", "inconclusive"]


@dataclass(frozen=True)
class Speech:
    """The speech that was used on one side."""

    seconds: float
    bandwidth: float  # Hz
    band: str  # narrow or wide
    channel: int
    speaker: int | None  # its number, if the channel holds several voices
    start: float
    end: float

    def where(self) -> str:
        place = f"channel {self.channel}" + (f", speaker {self.speaker}" if self.speaker else "")
        heard = f"{self.seconds:.1f} s of speech between {self.start:.1f} and {self.end:.1f} s"
        return f"{heard}, up to {self.bandwidth / 1000:.1f} kHz, {place}"


@dataclass(frozen=True)
class Sighting:
    """The face that was used on one side. All but `views`, `start` and `end` are of its best view."""

    face: int  # its number, from the most salient
    box: tuple[int, ...]  # left, top, right and bottom, in the picture as a viewer shows it
    views: int
    size: float  # pixels between the eyes
    quality: float
    yaw: float
    pitch: float
    time: float
    start: float
    end: float

    def where(self) -> str:
        when = f" at {self.time:.1f} s, seen from {self.start:.1f} to {self.end:.1f} s" if self.end else ""
        place = f"{self.box[0]} pixels from the left and {self.box[1]} from the top"
        return f"face {self.face}, {place}{when}, {self.size:.0f} between the eyes"


@dataclass(frozen=True)
class VoiceEvidence:
    score: float  # raw
    llr: float | None
    model: str
    reference: str | None  # the population behind the calibration
    enroll: Speech
    test: Speech
    voices_in_test: int


@dataclass(frozen=True)
class FaceEvidence:
    score: float
    llr: float | None
    model: str
    reference: str | None
    enroll: Sighting
    test: Sighting
    faces_in_test: int


@dataclass(frozen=True)
class Answer:
    decision: Decision
    llr: float | None  # natural log
    reason: str | None  # why it is inconclusive
    system: str  # a fingerprint of the weights, settings and calibration
    voice: VoiceEvidence | None = None
    face: FaceEvidence | None = None
    notes: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        raise TypeError(
            "an answer has three outcomes; compare its `decision` with 'same', 'different' or 'inconclusive'"
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def strength(self) -> str | None:
        """The likelihood ratio in words."""
        if self.llr is None:
            return None
        if abs(self.llr) < math.log(1.5):
            return "The evidence is about as likely if this is one person as if it is two."
        sides = ("one person", "two") if self.llr > 0 else ("two people", "one")
        return (
            f"The evidence is about {times(self.llr)} times more likely if this is {sides[0]} than if it is {sides[1]}."
        )


def times(llr: float) -> str:
    """A ratio to no more figures than it deserves."""
    ratio = math.exp(min(abs(llr), 40))
    return f"{float(f'{ratio:.1g}' if ratio < 10 or ratio > 200 else f'{ratio:.2g}'):,.0f}"
