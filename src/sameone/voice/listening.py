"""From a segment to the features of its speech, a minute at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Literal

import numpy as np
import soxr

from sameone.arrays import Flags, Floats, Indices
from sameone.corpus.segments import Segment
from sameone.errors import MediaError
from sameone.features import activity
from sameone.features.activity import FRAMES_A_SECOND, RATE
from sameone.features.bandwidth import NARROW_BELOW_HZ, bandwidth_hz
from sameone.features.spectral import FrontEnd
from sameone.features.synthesis import filtered
from sameone.media.channels import distinct_channels, overheard

Vad = Literal["builtin", "energy", "webrtc", "silero", "none"]

_PIECE_SECONDS = 60
LEVEL = 0.05  # the RMS that speech is brought to, since the floor under the logarithm makes level matter
_FEWEST_FRAMES = 20  # a network's deviation over time needs a few outputs
_MARGIN = 5  # frames kept on each side of speech
_SILENT = 1e-9  # a frame's energy, well under one step of 24-bit sound
_STANDARD = FrontEnd()
_NARROW_SOURCES = dict.fromkeys(("cts", "telephone", "pstn", "narrow"), True)
_NARROW_SOURCES |= dict.fromkeys(("afv", "microphone", "interview", "wide"), False)


@dataclass(frozen=True)
class Stretch:
    """The speech of one channel in one piece of a recording."""

    channel: int  # from 1
    features: Floats
    frames: Indices  # each row's place in the recording
    spoken: Flags  # false for the margins around speech
    bandwidth: float
    narrow: bool
    snr: float  # dB from the quiet frames to the loud ones
    front_end: FrontEnd
    samples: Floats | None = None  # the speech itself, in place of its features

    def clip(self, rows: Indices | slice = slice(None)) -> Floats:
        """Some of the speech, as the network takes it."""
        features = self.front_end.centred(self.features[rows])
        return features if len(features) >= _FEWEST_FRAMES else np.resize(features, (_FEWEST_FRAMES, features.shape[1]))


@dataclass(frozen=True)
class Listener:
    front_end: FrontEnd
    vad: Vad
    silero: Path | None = None
    as_samples: bool = False

    def stretches(self, segment: Segment) -> Iterator[Stretch]:
        pieces, channels = _pieces_and_channels(segment)
        last_wanted = max((end for _, end in segment.spans), default=np.inf)
        for index, piece in enumerate(pieces):
            start = index * _PIECE_SECONDS
            frames = len(_STANDARD.frames(piece[0]))
            marked = activity.within(segment.spans, start, frames) if segment.spans else np.ones(frames, bool)
            for channel in channels if marked.any() else ():
                wanted = marked & ~overheard(piece, channel, _STANDARD.shift)[:frames] if len(piece) > 1 else marked
                samples = np.ascontiguousarray(piece[channel])
                if segment.effect:
                    samples = segment.effect(_only(samples, wanted)).astype(np.float32)
                    wanted = np.ones(len(_STANDARD.frames(samples)), bool)
                if stretch := self._speech(samples, wanted, _NARROW_SOURCES.get(segment.labels.get("source_type", ""))):
                    yield replace(stretch, channel=channel + 1, frames=stretch.frames + start * FRAMES_A_SECOND)
            if start + piece.shape[1] / RATE >= last_wanted or (segment.effect and marked.any()):
                return

    def _speech(self, samples: Floats, wanted: Flags, narrow: bool | None) -> Stretch | None:
        power, energy = _STANDARD.analyse(samples)
        if not (energy[wanted] > _SILENT).any():
            return None
        spoken = self._activity(samples, power, energy) & wanted
        if np.count_nonzero(spoken) < 2 or energy[spoken].max() <= _SILENT:
            return None
        kept = activity.widened(spoken, _MARGIN) & wanted
        bandwidth = bandwidth_hz(power[activity.widened(spoken, 6 * _MARGIN) & wanted])
        narrow = bandwidth < NARROW_BELOW_HZ if narrow is None else narrow
        quiet, loud = np.sort(energy[wanted])[[wanted.sum() // 20, wanted.sum() * 19 // 20]] + _SILENT
        gain = _gain(energy[kept])
        facts = bandwidth, narrow, min(60, 10 * np.log10(loud / quiet)), self.front_end
        samples = telephone_band(samples) if narrow else samples
        if self.as_samples:
            return Stretch(0, power[:0], np.flatnonzero(kept), spoken[kept], *facts, _only(samples, kept) * gain)
        if narrow or replace(self.front_end, scale=_STANDARD.scale, mean=_STANDARD.mean) != _STANDARD:
            power, energy = self.front_end.analyse(soxr.resample(samples, RATE, self.front_end.rate))
        frames = np.flatnonzero(kept[: len(power)])
        features = self.front_end.slid(self.front_end.finish(power, energy, gain))
        return Stretch(0, features[frames], frames, spoken[frames], *facts)

    def _activity(self, samples: Floats, power: Floats, energy: Floats) -> Flags:
        if self.vad == "builtin":
            return activity.by_detector(power)
        if self.vad == "energy":
            return activity.by_energy(np.log(np.maximum(energy * np.float32(32768**2), np.finfo(np.float32).eps)))
        if self.vad == "webrtc":
            return activity.by_webrtc(samples * _gain(energy), len(power))
        if self.silero:
            return activity.by_silero(samples * _gain(energy), len(power), self.silero)
        return np.ones(len(power), bool)


def telephone_band(samples: Floats) -> Floats:
    """What lies above it depends on the resamplers and formats that a call has been through."""
    return filtered(samples, np.array([3650.0, 3800.0]), np.array([0.0, -140.0]))


def _only(samples: Floats, wanted: Flags) -> Floats:
    return samples[: len(wanted) * _STANDARD.shift][np.repeat(wanted, _STANDARD.shift)] if wanted.any() else samples


def _gain(energy: Floats) -> float:
    return float(LEVEL / np.sqrt(energy.mean(dtype=np.float64) / _STANDARD.frame))


def _pieces_and_channels(segment: Segment) -> tuple[Iterable[Floats], list[int]]:
    rest = segment.sound.pieces(RATE, _PIECE_SECONDS)
    first = next(rest)
    pieces = chain([first], rest)
    if segment.channel and segment.channel > len(first):
        raise MediaError(segment.sound.name, f"it has no channel {segment.channel}, only {len(first)}")
    if segment.channel or len(first) == 1:
        return pieces, [(segment.channel or 1) - 1]
    channels = distinct_channels(pieces, RATE)
    whole = first.shape[1] != _PIECE_SECONDS * RATE
    return [first] if whole else segment.sound.pieces(RATE, _PIECE_SECONDS), channels
