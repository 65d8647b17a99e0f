"""Which of sound and pictures a recording holds, by its content and not its name."""

import re
from typing import BinaryIO, Literal, cast, get_args

from sameone.errors import unknown_name
from sameone.media import demuxing, sphere
from sameone.media.recording import Recording, too_long
from sameone.media.stream import Unreadable

Modality = Literal["voice", "face"]

NO_SOUND, NO_PICTURES = "it has no sound", "it has no pictures"
_PHOTO = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|....ftyp(hei[cxms]|hev[cx]|m[is]f1|avif)",
    re.DOTALL,
)


def checked_modality(name: str) -> Modality:
    if (modality := name.strip().lower()) not in get_args(Modality):
        raise unknown_name("modality", name, get_args(Modality))
    return cast(Modality, modality)


def kind_of(file: BinaryIO) -> Literal["photo", "sphere", "container"]:
    head = file.read(16)
    file.seek(0)
    return "photo" if _PHOTO.match(head) else "sphere" if head.startswith(sphere.MAGIC) else "container"


def modalities(recording: Recording) -> set[Modality]:
    """What could be looked for in it."""
    with recording.reading() as file:
        if file is None:
            return {"voice" if isinstance(recording.content, tuple) else "face"}
        if (kind := kind_of(file)) != "container":
            return {"face" if kind == "photo" else "voice"}
        with demuxing.opened(file, recording.name, recording.faults) as container:
            if (container.file.duration or 0) > 1.2e6 * recording.longest:  # microseconds, with room for a guess
                raise Unreadable(too_long(recording.longest))
            tracks: dict[Modality, object] = {"voice": container.sound, "face": container.video}
            return {modality for modality, track in tracks.items() if track is not None}
