"""Sound from everyday audio and video files."""

from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from sameone.arrays import Floats
from sameone.media.contents import NO_SOUND
from sameone.media.demuxing import Container
from sameone.media.stream import BLOCK, Stream, Unreadable, to_float

_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


def decode_container(container: Container) -> Stream:
    if (track := container.sound) is None:
        raise Unreadable(NO_SOUND)
    frames = container.decoded(track, container.packets(track))
    if (first := next(frames, None)) is None:
        raise Unreadable("it holds no samples" if container.video is None else NO_SOUND)
    return Stream(first.sample_rate, first.layout.nb_channels, _blocks(first, frames))


def _blocks(first: Any, frames: Iterator[Any]) -> Iterator[Floats]:
    """Gathers frames inside FFmpeg, since touching each from Python would cost more than decoding it."""
    queue, frame = av.AudioFifo(), first
    while frame is not None:
        frame.pts = None
        try:
            queue.write(frame)
        except ValueError:  # the format changed midway, as in files that were joined
            yield from _drain(queue, first)
            queue = av.AudioFifo()
            queue.write(frame)
        if queue.samples >= BLOCK:
            yield from _drain(queue, first)
        frame = next(frames, None)
    yield from _drain(queue, first)


def _drain(queue: Any, like: Any) -> Iterator[Floats]:
    if not queue.samples:
        return
    frames, channels = [queue.read()], like.layout.nb_channels
    if (queue.layout.nb_channels, queue.sample_rate) != (channels, like.sample_rate):
        converter = av.AudioResampler("flt", like.layout, like.sample_rate)
        frames = converter.resample(frames[0]) + converter.resample(None)
    for frame in frames:
        kind = _SAMPLE_TYPES[frame.format.packed.name]
        if frame.format.is_planar:
            yield to_float(np.stack([np.frombuffer(plane, kind, frame.samples) for plane in frame.planes[:channels]]))
        else:
            yield to_float(np.frombuffer(frame.planes[0], kind, frame.samples * channels).reshape(-1, channels).T)
