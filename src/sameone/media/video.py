"""Takes frames from a video at a given spacing, decoding as few as it can."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import av
from PIL import Image

from sameone.media.demuxing import Container
from sameone.media.recording import too_long
from sameone.media.stream import Unreadable, check_pixels

_SLACK = 1.002  # 30 frames at 29.97 a second count as a second
_MOST_UNREFERENCED = 16  # frames in a row
_SMALL = 640 * 480
_MOST_HELD = 1000  # packets
_TURNS = {1: Image.Transpose.ROTATE_90, 2: Image.Transpose.ROTATE_180, 3: Image.Transpose.ROTATE_270}


def sampled(
    container: Container, every: float, spans: Sequence[tuple[float, float]], threads: int, longest: float
) -> Iterator[tuple[float, Image.Image]]:
    track = container.video
    packets, coder = container.packets(track), track.codec_context
    if coder is not None:
        check_pixels(coder.width, coder.height)
        coder.thread_type, coder.thread_count = "AUTO", threads
        every *= 0.6 if coder.width * coder.height <= _SMALL else 1  # its faces are poor, and its frames cheap
        if coder.name in ("h264", "hevc") and every * float(track.average_rate or 0) > _MOST_UNREFERENCED:
            coder.skip_frame = "NONREF"
    needed = _without_short_groups(packets, every * _SLACK) if every and not spans else packets
    frames, count = _timed(container, container.decoded(track, needed), spans, longest), 0
    for count, (time, frame) in enumerate(_spaced(frames, every * _SLACK), 1):  # noqa: B007
        yield time, _upright(frame, track.sample_aspect_ratio)
    if not count and not spans:
        raise Unreadable(next(iter(container.faults), "it holds no frames that can be decoded"))


def _without_short_groups(packets: Iterable[Any], every: float) -> Iterator[Any]:
    """Where key frames come often enough, as in a phone's video, nothing between them need be decoded."""
    held: list[Any] = []
    start = None  # the latest key frame's time, while its group may yet prove short
    for packet in packets:
        time = None if packet.pts is None else float(packet.pts * packet.time_base)
        soon = start is not None and time is not None and time - start <= every and len(held) < _MOST_HELD
        if packet.is_keyframe:
            yield from () if soon else held
            held, start = [], None if packet.is_discard else time
            yield packet
        elif soon and time >= start:  # type: ignore[operator]
            held.append(packet)
        elif not soon:  # else it is shown before the key frame, and may rest on what was dropped
            yield from held
            held, start = [], None
            yield packet
    yield from held


def _timed(
    container: Container, frames: Iterable[Any], spans: Sequence[tuple[float, float]], longest: float
) -> Iterator[tuple[float, Any]]:
    track = container.video
    origin, step = (container.file.start_time or 0) / av.time_base, 1 / float(track.average_rate or 25)
    time, last = -step, max((end for _, end in spans), default=float("inf"))
    for frame in frames:
        time = time + step if frame.pts is None else float(frame.pts * track.time_base) - origin
        if time > longest:
            raise Unreadable(too_long(longest))
        if time >= last:
            return
        if not spans or any(start <= time < end for start, end in spans):
            yield max(time, 0.0), frame


def _spaced(frames: Iterable[tuple[float, Any]], every: float) -> Iterator[tuple[float, Any]]:
    """The latest frame that keeps the spacing, which is known only once the next has come."""
    taken, held = None, None
    for time, frame in frames:
        if held and taken is not None and abs(time - taken) > every:
            yield held
            taken = held[0]
        if taken is None or abs(time - taken) >= every / _SLACK**2:
            yield time, frame
            taken, held = time, None
        else:
            held = time, frame
    if held and taken is not None and held[0] - taken > every / 2:
        yield held


def _upright(frame: Any, aspect: Any) -> Image.Image:
    check_pixels(frame.width, frame.height)
    stretch = float(aspect) if aspect and 0.25 <= aspect <= 4 else 1.0
    pixels = frame.reformat(round(frame.width * stretch), frame.height, "rgb24", threads=1).planes[0]
    image = Image.frombuffer("RGB", (pixels.width, pixels.height), pixels, "raw", "RGB", pixels.line_size, 1)
    return image.transpose(_TURNS[turns]) if (turns := round(frame.rotation / 90) % 4) else image
