"""Opens everyday audio and video files through FFmpeg's libraries, and notices those that are cut off."""

import io
import os
import re
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import av
import numpy as np

from sameone.media.stream import Unreadable

# Formats that hold their own data. Playlists and scripts, which name other files and hosts, are left out.
_OPTIONS = {
    "format_whitelist": "wav,w64,aiff,au,caf,flac,mp3,ogg,mov,matroska,avi,asf,aac,loas,ac3,eac3,dts,amr,wv,ape,tta,"
    "flv,mpeg,mpegts,mxf,dv,h264,hevc,dhav",
    "protocol_whitelist": "none",
}
_NOT_MEDIA = "not a sound, picture or video file in a known format, or one that is cut off or damaged"
# Telephone exchanges write these without a header, so only the name can say what they are: a format and a rate.
_HEADERLESS = {
    **dict.fromkeys((".ul", ".ulaw", ".mulaw", ".pcmu"), ("mulaw", 8000)),
    **dict.fromkeys((".al", ".alaw", ".pcma"), ("alaw", 8000)),
    ".sln": ("s16le", 8000),
    ".sln16": ("s16le", 16_000),
    ".gsm": ("gsm", 8000),
    ".g722": ("g722", 0),
    ".g729": ("g729", 0),
}
_UNSTATED = dict.fromkeys((".raw", ".pcm", ".vox"), "it has no header to give its rate and coding; convert it to WAV")
_OWN_HEADERS = (b"RIFF", b"RIFX", b"RF64", b"OggS", b"fLaC", b".snd", b"FORM")
_UNKNOWN_SIZE = 0x7FFF0000  # a recorder that writes to a pipe puts a size above this in the header


@dataclass(frozen=True)
class Container:
    file: Any
    faults: set[str]
    big_endian: bool = False  # a RIFX file, whose samples FFmpeg can take the wrong way round

    @property
    def sound(self) -> Any:
        return self.file.streams.best("audio")

    @property
    def video(self) -> Any:
        """Cover art is no video."""
        moving = [
            each for each in self.file.streams.video if av.stream.Disposition.attached_pic not in each.disposition
        ]
        return best if moving and (best := self.file.streams.best("video")) in moving else next(iter(moving), None)

    def broken(self, cause: str) -> None:
        """A video gives what it has, since a recording that a phone lost or a download cut short is all there is."""
        if self.video is None:
            raise Unreadable(cause)
        if not self.faults:
            self.faults.add(cause)

    def packets(self, track: Any) -> Iterator[Any]:
        name, wanted = self.file.format.name, track.index
        # An MP3's length is only a guess, unless it has the header that also gives it a start time.
        states_length = name.startswith(("flac", "mov", "matroska", "wv")) or (name == "mp3" and track.start_time)
        latest: dict[int, Any] = {}
        try:
            for packet in self.file.demux():
                index = packet.stream.index
                if packet.pts is not None and (index not in latest or packet.pts > latest[index].pts):
                    latest[index] = packet
                if index == wanted and packet.size:
                    yield packet
        except av.FFmpegError as error:
            self.broken(f"it is cut off or damaged ({error.strerror})")
        if states_length and self.file.duration:
            ends = (float((last.pts + (last.duration or 0)) * last.time_base) for last in latest.values())
            found, declared = max(ends, default=0), self.file.duration / av.time_base
            if found < 0.99 * declared - 0.25:
                self.broken(f"it is cut off: {found:.1f} of {declared:.1f} seconds")

    def _decoder(self, usual: Any) -> Callable[[Any], list[Any]]:
        if usual.name.startswith("amr"):
            return partial(_amr, usual)
        if not (self.big_endian and re.fullmatch(r"pcm_[sf]\d+le", usual.name)):
            return usual.decode
        decoder: Any = av.CodecContext.create(f"{usual.name[:-2]}be", "r")
        decoder.sample_rate, decoder.layout = usual.sample_rate, usual.layout
        return decoder.decode

    def decoded(self, track: Any, packets: Iterator[Any]) -> Iterator[Any]:
        if track.codec_context is None:
            raise Unreadable(
                f"its {'sound' if track.type == 'audio' else 'video'} is in a coding that cannot be decoded"
            )
        count, damaged, decode = 0, 0, self._decoder(track.codec_context)
        try:
            for count, packet in enumerate(packets, 1):  # noqa: B007
                try:
                    yield from decode(packet)
                except av.InvalidDataError:
                    damaged += 1  # players skip a bad packet too, such as a tag between MP3 frames
            yield from decode(None)
        except av.FFmpegError as error:
            self.broken(f"it is cut off or damaged ({error.strerror})")
        if damaged > 2 + count // 100:
            self.broken(f"it is damaged: {damaged:,} of {count:,} packets cannot be decoded")


def _amr(decoder: Any, packet: Any) -> list[Any]:
    """Phones write a pause as comfort-noise frames or none, which FFmpeg refuses. They become silence."""
    if packet is None or bytes(packet)[0] >> 3 & 15 < (8 if decoder.name == "amrnb" else 9):  # a mode of speech
        return decoder.decode(packet)
    count = round((packet.duration * packet.time_base if packet.duration else 0.02) * decoder.sample_rate)
    frame = av.AudioFrame.from_ndarray(np.zeros((1, min(count, decoder.sample_rate)), np.float32), "fltp", "mono")
    frame.sample_rate = decoder.sample_rate
    return [frame]


@contextmanager
def opened(file: BinaryIO, name: str, faults: set[str]) -> Iterator[Container]:
    cut = _cut(file)
    file.seek(0)
    head, suffix, kind, options = file.read(4), os.path.splitext(name)[1].lower(), None, _OPTIONS
    if suffix in _HEADERLESS and head not in _OWN_HEADERS:
        kind, rate = _HEADERLESS[suffix]
        options = _OPTIONS | {"format_whitelist": kind} | ({"sample_rate": str(rate)} if rate else {})
    file.seek(0)
    try:
        source = av.open(file, "r", kind, container_options=options, metadata_errors="replace")
    except (av.FFmpegError, OSError) as error:
        raise Unreadable(cut or _UNSTATED.get(suffix, _NOT_MEDIA)) from error
    with source:
        container = Container(source, faults, head == b"RIFX")
        if container.sound is None and container.video is None:
            raise Unreadable(cut or _NOT_MEDIA)
        if cut:
            container.broken(cut)
        yield container


def _cut(file: BinaryIO) -> str | None:
    """FFmpeg takes the length of a WAV, AVI, AIFF or Ogg file from what is there, so a cut must be found here."""
    head = file.read(8)
    size = file.seek(0, io.SEEK_END)
    if head[:4] in (b"RIFF", b"FORM") and len(head) == 8:
        declared = struct.unpack("<I" if head[:4] == b"RIFF" else ">I", head[4:])[0]
        if size + 64 < declared < _UNKNOWN_SIZE:  # some writers miscount their own header
            return f"it is cut off: {size:,} of {declared + 8:,} bytes"
    if head[:4] == b"OggS":
        file.seek(max(0, size - 65_307))  # the largest page
        page = file.read().rpartition(b"OggS\0")[2]
        if len(page) < 22 or len(page) < 22 + page[21] + sum(page[22 : 22 + page[21]]):
            return "it is cut off in its last page"
    return None
