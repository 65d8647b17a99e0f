"""One recording as a user gives it, narrowed to the part that they mean."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sameone.corpus.segments import Segment, checked_spans, parse_channel, parse_spans, split_options
from sameone.errors import unknown_name
from sameone.media.contents import checked_modality
from sameone.media.recording import LONGEST_SECONDS, Source
from sameone.media.sound import Sound

_OPTIONS = "channel", "times", "speaker", "face", "modality"


@dataclass(frozen=True)
class Input:
    """A recording, narrowed to a channel (from 1), time ranges, a speaker or a face (from 1), or one modality."""

    source: Source
    channel: int | str | None = None
    times: str | Sequence[tuple[float, float]] | None = None
    speaker: int | str | None = None
    face: int | str | None = None
    modality: str | None = None  # voice or face
    longest: float = LONGEST_SECONDS  # a longer recording is refused

    @classmethod
    def of(cls, given: "Source | Input") -> "Input":
        """A path may carry the same, as in `call.wav::channel=2::times=5-20`."""
        given = given if isinstance(given, Input) else cls(given)
        if not isinstance(given.source, str | os.PathLike):
            return given
        path, options = split_options(os.fspath(given.source))
        for key in options.keys() - set(_OPTIONS):
            raise unknown_name("option", key, _OPTIONS)
        narrowing: dict[str, Any] = options
        return replace(given, source=path, **narrowing)

    def segment(self, name: str) -> Segment:
        channel = None if self.channel is None else parse_channel(self.channel)
        spans = parse_spans(self.times) if isinstance(self.times, str) else checked_spans(list(self.times or ()))
        modality = None if self.modality is None else checked_modality(self.modality)
        return Segment(
            name,
            replace(Sound.of(self.source), longest=self.longest),
            channel,
            spans,
            several_people=True,
            modality=modality,
        )
