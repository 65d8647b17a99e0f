"""Who speaks when."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from sameone.corpus.data import Place
from sameone.corpus.segments import parse_spans
from sameone.errors import InputError, MediaError
from sameone.media.contents import NO_SOUND
from sameone.media.recording import Source
from sameone.runtime.work import Precision, Work
from sameone.storage.files import check_new_file, new_file
from sameone.voice.clustering import bridged
from sameone.workflows.choosing import SystemChoice, choose_system
from sameone.workflows.inputs import Input


@dataclass(frozen=True)
class Turn:
    start: float
    end: float
    channel: int
    speaker: int  # as `::channel=` and `::speaker=` count them


@dataclass(frozen=True)
class Diarization:
    file: str
    turns: list[Turn]
    notes: tuple[str, ...] = ()

    @property
    def speakers(self) -> list[dict[str, Any]]:
        seconds: dict[tuple[int, int], float] = {}
        for turn in self.turns:
            seconds[turn.channel, turn.speaker] = seconds.get((turn.channel, turn.speaker), 0) + turn.end - turn.start
        sided = len({channel for channel, _ in seconds}) > 1
        return [
            {
                "label": f"channel{channel}_" * sided + f"speaker{speaker}",
                "channel": channel,
                "speaker": speaker,
                "seconds": round(total, 2),
            }
            for (channel, speaker), total in sorted(seconds.items())
        ]

    def rttm(self) -> str:
        name = re.sub(r"[\s\x00-\x1f]", "_", Path(self.file).stem)
        labels = {(each["channel"], each["speaker"]): each["label"] for each in self.speakers}
        return "".join(
            f"SPEAKER {name} {turn.channel} {turn.start:.3f} {turn.end - turn.start:.3f} <NA> <NA> "
            f"{labels[turn.channel, turn.speaker]} <NA> <NA>\n"
            for turn in self.turns
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"speakers": self.speakers}


def diarize(
    recording: Source | Input,
    output: Place | None = None,
    *,
    system: SystemChoice | None = None,
    voice_model: str | None = None,
    precision: Precision = "auto",
    device: str = "cpu",
    jobs: int | None = None,
) -> Diarization:
    """Sorts the speech into the voices that `verify` and `enroll` find there, and writes RTTM to `output`."""
    segment = Input.of(recording).segment("recording")
    if output is not None:
        check_new_file(Path(output), Path(segment.sound.name))
    extractor = choose_system(system, voice_model, None, "audio").extractors()[0]
    if not extractor.settings().get("split_voices"):
        raise InputError("this system does not tell the voices in a recording apart")
    found = extractor.extract([segment], Work(jobs, precision, device=device, exhibits=True, only_searched=True))
    if cause := found.unreadable.get(segment.id) or (NO_SOUND in found.empty.values() and NO_SOUND):
        raise MediaError(segment.sound.name, cause)
    voices = found.searched()
    turns = [
        Turn(start, end, int(voices.columns["channel"][row]), int(voices.columns["speaker"][row]) or 1)
        for row in range(len(voices))
        for start, end in bridged(parse_spans(voices.columns["spans"][row]))
    ]
    result = Diarization(
        segment.sound.name, sorted(turns, key=lambda turn: turn.start), (*found.empty.values(), *found.partial.values())
    )
    if output is not None:
        with new_file(Path(output)) as draft:
            draft.write_text(result.rttm(), "utf-8", "backslashreplace")
    return result
