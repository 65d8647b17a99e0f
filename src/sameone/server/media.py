"""The sound and pictures of an indexed appearance, in forms that any browser plays."""

import io
import wave
from dataclasses import replace

import numpy as np
from starlette.exceptions import HTTPException

from sameone.gallery import archive, database, files
from sameone.media.contents import kind_of
from sameone.media.sight import Sight
from sameone.media.sound import Sound
from sameone.server.settings import Settings

_RATE, _LONGEST_EXCERPT, _LARGEST_SIDE = 16_000, 300, 1280


def place_of(settings: Settings, appearance: int) -> archive.Place:
    """Only a file that is as it was indexed, so that nothing put in its place is served."""
    with database.opened(database.gallery_path(settings.gallery)) as connection:
        places = archive.places(connection, [appearance])
    if not places:
        raise HTTPException(404, "the index has no such appearance")
    for place in places:
        if files.stamp(place.path) == place.stamp:
            return place
    raise HTTPException(410, "its file has changed or gone since it was indexed")


def sound(place: archive.Place, start: float) -> bytes:
    """As WAV: five minutes at most, and only its own side of a call."""
    samples = replace(Sound.of(place.path), window=(start, start + _LONGEST_EXCERPT)).read(_RATE)
    with wave.open(file := io.BytesIO(), "wb") as out:
        out.setparams((1, 2, _RATE, 0, "NONE", ""))
        out.writeframes((np.clip(samples[(place.channel or 1) - 1], -1, 1) * 32767).astype("<i2").tobytes())
    return file.getvalue()


def picture(place: archive.Place) -> bytes:
    """The photo, or the frame with the best view of the face."""
    time = place.time or place.start
    if not (frame := next(Sight.of(place.path).frames(0, [(max(0, time - 0.01), time + 5)]), None)):
        raise HTTPException(404, "it has no picture there")
    frame.image.thumbnail((_LARGEST_SIDE,) * 2)
    frame.image.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def check_video(place: archive.Place) -> None:
    with Sound.of(place.path).reading() as file:
        if not file or kind_of(file) != "container":
            raise HTTPException(404, "it is not a video")
