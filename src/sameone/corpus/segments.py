"""A segment points at one recording, or at part of it, and says what is known about it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from sameone.arrays import Floats
from sameone.errors import InputError
from sameone.media.contents import Modality
from sameone.media.sound import Sound

Spans = tuple[tuple[float, float], ...]


@dataclass(frozen=True)
class Segment:
    id: str
    sound: Sound
    channel: int | None = None  # counted from 1; None searches every channel
    spans: Spans = ()  # seconds; empty means the whole recording
    labels: Mapping[str, str] = field(default_factory=dict)  # subject, session, gender, language, source_type
    several_people: bool = False  # whether it is searched for everyone in it, or stands for one person
    effect: Callable[[Floats], Floats] | None = None  # simulates a channel, on the first minute at 16 kHz
    degrade: Callable[[Any, float], Any] | None = None  # likewise on a picture, given the pixels between the eyes
    modality: Modality | None = None  # if only the one is to be looked for

    def identity(self) -> tuple[object, ...]:
        """Equal for segments that give the same signal."""
        content = self.sound.content if isinstance(self.sound.content, str) else id(self.sound.content)
        return content, self.channel, self.spans, self.labels.get("source_type"), self.effect, self.degrade


def parse_channel(text: str | int) -> int:
    """A channel's number from 1, given as a number, as NIST's A or B, or as left or right."""
    name = str(text).strip().lower()
    number = {"a": 1, "b": 2, "left": 1, "right": 2}.get(name) or (int(name) if name.isdecimal() else 0)
    if number < 1:
        raise InputError(f"'{text}' is not a channel; give 1, 2, ..., A or B, or left or right")
    return number


def parse_spans(text: str) -> Spans:
    """Time ranges such as `5-20,1:30-1:45.5`. A range with no end runs to the end of the recording."""

    def seconds(clock: str) -> float:
        return sum(float(part) * 60.0**power for power, part in enumerate(reversed(clock.split(":"))))

    try:
        pairs = [part.split("-") for part in text.replace("\N{EN DASH}", "-").replace(";", ",").split(",")]
        return checked_spans([(seconds(start), seconds(end.strip() or "inf")) for start, end in pairs])
    except ValueError:
        raise InputError(f"'{text}' is not a list of time ranges, such as 5-20,1:30-1:45.5") from None


def checked_spans(spans: "list[tuple[float, float]] | Spans") -> Spans:
    for start, end in spans:
        if not 0 <= start < end:
            raise InputError(f"the time range {start} to {end} must start at 0 or later, and before it ends")
    return tuple((float(start), float(end)) for start, end in spans)


def split_options(text: str) -> tuple[str, dict[str, str]]:
    """`call.wav::channel=2::times=5-20` as its path and its options. A file that has such a name is just a file."""
    path, *options = text.split("::")
    if os.path.exists(text) or not all("=" in option for option in options):
        return text, {}
    return path, {key.strip().lower(): value for key, _, value in (option.partition("=") for option in options)}
