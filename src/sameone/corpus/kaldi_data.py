"""A Kaldi data directory: `wav.scp`, and `segments`, `utt2spk`, `spk2gender` and `utt2lang` if they are there."""

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path

from sameone.corpus.editions import child
from sameone.corpus.listing import check_present
from sameone.corpus.segments import Segment, checked_spans
from sameone.corpus.tables import read_text
from sameone.errors import InputError, examples
from sameone.media.recording import Command
from sameone.media.sound import Sound

_SPH2PIPE = re.compile(
    r"(?:\S*/)?sph2pipe(?:\s+(?:-[pua]|-f\s*\w+|-c\s*(?P<channel>[12])))*\s+(?P<file>'[^']+'|\"[^\"$`]+\"|[^\s|;&<>$`'\"-][^\s|;&<>$`]*)\s*\|"
)
_GENDERS = {"m": "male", "f": "female"}


def _keyed(folder: Path, name: str) -> dict[str, str]:
    path, values = child(folder, name), dict[str, str]()
    for number, line in enumerate(read_text(path).splitlines() if path else (), 1):
        if cells := line.split(maxsplit=1):
            if len(cells) < 2 or cells[0] in values:
                raise InputError(f"{path}: line {number} {'has only a key' if len(cells) < 2 else 'repeats its key'}")
            values[cells[0]] = cells[1].strip()
    if path and not values:
        raise InputError(f"{path}: the file is empty")
    return values


def _source(name: str, text: str, bases: list[Path], commands: bool) -> Segment:
    """Kaldi's paths count from where it was run, which is usually two folders up."""
    channel = None
    if piped := _SPH2PIPE.fullmatch(text):
        text, channel = shlex.split(piped["file"])[0], int(piped["channel"] or 0) or None
    elif text.endswith("|"):
        if not commands:
            remedy = "if you trust it, add ::commands=yes to the folder's name"
            raise InputError(f"{bases[1] / 'wav.scp'}: {name} is a command ({text[:60]}), which was not run; {remedy}")
        return Segment(name, Sound(name, Command(text[:-1], os.getcwd())), modality="voice")
    path = next((path for base in bases if os.path.isfile(path := os.path.join(base, text))), text)
    return Segment(name, Sound.of(path), channel, modality="voice")


def _excerpt(name: str, text: str, recordings: dict[str, Segment]) -> Segment:
    """`recording start end`, and perhaps a channel from 0. An end of -1 is the recording's."""
    recording, start, end, *channel = text.split()
    whole, times = recordings[recording], [float(each.replace(",", ".")) for each in (start, end)]
    (window,) = checked_spans([(times[0], float("inf") if times[1] == -1 else times[1])])
    sound = replace(whole.sound, window=window, faults=set())
    return replace(whole, id=name, sound=sound, channel=int(channel[0]) + 1 if channel else whole.channel)


def read_directory(folder: Path, commands: bool = False) -> list[Segment]:
    bases = [Path.cwd(), folder, *folder.absolute().parents[:2]]
    recordings = {name: _source(name, text, bases, commands) for name, text in _keyed(folder, "wav.scp").items()}
    files = [content for each in recordings.values() if isinstance(content := each.sound.content, str)]
    check_present([path for path in files if not os.path.isfile(path)], len(recordings), folder / "wav.scp", "missing")
    segments = []
    for name, text in _keyed(folder, "segments").items():
        try:
            segments.append(_excerpt(name, text, recordings))
        except (KeyError, ValueError):
            raise InputError(
                f"{folder / 'segments'}: {name} needs a recording of wav.scp, a start and a later end"
            ) from None
    # In this order, each recording is decoded once.
    segments.sort(key=lambda each: (each.sound.name, each.sound.window))
    speakers, genders, languages = (_keyed(folder, name) for name in ("utt2spk", "spk2gender", "utt2lang"))
    segments = segments or list(recordings.values())
    if unknown := sorted(speakers.keys() - {each.id for each in segments}):
        raise InputError(f"{folder / 'utt2spk'}: {len(unknown):,} utterances have no audio: {examples(unknown)}")

    def labels(segment: Segment) -> dict[str, str]:
        speaker, session = speakers.get(segment.id, ""), Path(segment.sound.name).stem
        known = {"subject": speaker, "session": session, "language": languages.get(segment.id, "").lower()}
        known["gender"] = _GENDERS.get(genders.get(speaker, "")[:1].lower(), "")
        return {name: value for name, value in known.items() if value}

    return [replace(each, labels=labels(each)) for each in segments]
