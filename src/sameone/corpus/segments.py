"""A segment points at one recording, or at part of it, and says what is known about it."""

import hashlib
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sameone.arrays import Floats
from sameone.errors import InputError
from sameone.media.contents import Modality
from sameone.media.recording import Command, resolved
from sameone.media.sound import Sound

Spans = tuple[tuple[float, float], ...]


Box = tuple[float, float, float, float, float]  # a time, and a face's left, top, right and bottom


@dataclass(frozen=True, slots=True)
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
    boxes: tuple[Box, ...] = ()  # where its person is seen; if given, no other frame or face is used

    def identity(self) -> tuple[object, ...]:
        """Equal for segments that give the same signal."""
        content = self.sound.content if isinstance(self.sound.content, str | Command) else id(self.sound.content)
        narrowing = self.sound.window, self.channel, self.spans, self.boxes
        return content, *narrowing, self.labels.get("source_type"), self.effect, self.degrade

    def stamp(self, labels: Collection[str] | None = None) -> str:
        """Changes if its file is changed or replaced, or if it is narrowed otherwise, or labelled otherwise."""
        known = sorted(self.labels.items()) if labels is None else [self.labels.get(name, "") for name in labels]
        facts = self.sound.stamp(), self.channel, self.spans, self.boxes, self.several_people, known
        return hashlib.blake2b(repr(facts).encode(), digest_size=12).hexdigest()


def stamps_digest(segments: Sequence[Segment]) -> str:
    return hashlib.sha256(repr([(each.id, each.stamp()) for each in segments]).encode()).hexdigest()


def path_digest(path: str) -> str:
    return hashlib.blake2b(os.fsencode(resolved(path)), digest_size=8).hexdigest()


def parse_channel(text: str | int) -> int:
    """A channel's number from 1, given as a number, as NIST's A or B, or as left or right."""
    name = re.sub(r"[.,]0+$", "", str(text).strip().lower())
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


def spans_text(spans: Sequence[tuple[float, float]]) -> str:
    return ",".join(f"{start:.2f}-{end:.2f}" for start, end in spans)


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
