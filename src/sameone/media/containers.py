"""Sound from everyday audio and video files, through FFmpeg's libraries."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import av
import numpy as np

from sameone.arrays import Floats
from sameone.media.stream import BLOCK, Stream, Unreadable, to_float

# Formats that hold their own data. Playlists and scripts, which name other files and hosts, are left out.
_OPTIONS = {
    "format_whitelist": "wav,w64,aiff,au,caf,flac,mp3,ogg,mov,matroska,avi,asf,aac,ac3,eac3,amr,wv,ape,flv,mpeg,mpegts",
    "protocol_whitelist": "none",
}
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}
_PICTURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8")
_UNKNOWN_SIZE = 0x7FFF0000  # a recorder that writes to a pipe puts a size above this in the header


@contextmanager
def decode_container(file: BinaryIO) -> Iterator[Stream]:
    _check_ends(file)
    try:
        container = av.open(file, "r", container_options=_OPTIONS, metadata_errors="replace")
    except (av.FFmpegError, OSError) as error:
        raise Unreadable("not a sound or video file, or one that is cut off or damaged") from error
    with container:
        track: Any = container.streams.best("audio")
        if track is None:
            raise Unreadable("it has no sound track")
        if track.codec_context is None:
            raise Unreadable("its sound is in a coding that cannot be decoded")
        frames = _frames(container, track)
        first = next(frames, None)
        if first is None:
            raise Unreadable("it holds no samples")
        yield Stream(first.sample_rate, first.layout.nb_channels, _blocks(first, frames))


def _check_ends(file: BinaryIO) -> None:
    """FFmpeg takes the length of a WAV, AIFF or Ogg file from what is there, so a cut must be found here."""
    head = file.read(8)
    size = file.seek(0, io.SEEK_END)
    if head.startswith(_PICTURES):
        raise Unreadable("it is a picture, and has no sound")
    if head[:4] in (b"RIFF", b"FORM") and len(head) == 8:
        declared = struct.unpack("<I" if head[:4] == b"RIFF" else ">I", head[4:])[0]
        if size + 64 < declared < _UNKNOWN_SIZE:  # some writers miscount their own header
            raise Unreadable(f"it is cut off: {size:,} of {declared + 8:,} bytes")
    if head[:4] == b"OggS":
        file.seek(max(0, size - 65_307))  # the largest page
        page = file.read().rpartition(b"OggS\0")[2]
        if len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]]):
            raise Unreadable("it is cut off in its last page")
    file.seek(0)


def _frames(container: Any, track: Any) -> Iterator[Any]:
    name = container.format.name
    # An MP3's length is only a guess, unless it has the header that also gives it a start time.
    states_length = name.startswith(("flac", "mov", "matroska", "wv")) or (name == "mp3" and track.start_time)
    latest: dict[int, Any] = {}
    packets = damaged = 0
    decode, wanted = track.codec_context.decode, track.index
    try:
        for packet in container.demux():
            index = packet.stream.index
            if packet.pts is not None:
                latest[index] = packet
            if index == wanted:
                packets += 1
                try:
                    yield from decode(packet)
                except av.InvalidDataError:
                    damaged += 1  # players skip a bad packet too, such as a tag between MP3 frames
    except av.FFmpegError as error:
        raise Unreadable(f"it is cut off or damaged ({error.strerror})") from error
    if states_length and container.duration:
        found = max((float((last.pts + (last.duration or 0)) * last.time_base) for last in latest.values()), default=0)
        declared = container.duration / av.time_base
        if found < 0.99 * declared - 0.25:
            raise Unreadable(f"it is cut off: {found:.1f} of {declared:.1f} seconds")
    if damaged > 2 + packets // 100:
        raise Unreadable(f"it is damaged: {damaged:,} of {packets:,} packets cannot be decoded")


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
