"""Passes sound through a real telephone codec and back."""

import io
from typing import Any

import av
import numpy as np

from sameone.arrays import Floats
from sameone.media.sound import Sound

RATE = 8_000
# The encoder, its container, and the bit rates to draw from.
TELEPHONE_CODECS = {
    "g711-alaw": ("pcm_alaw", "wav", (64_000,)),
    "g711-ulaw": ("pcm_mulaw", "wav", (64_000,)),
    "g726": ("g726", "wav", (16_000, 24_000, 32_000)),
    "g723.1": ("g723_1", "wav", (6_300,)),
    "opus": ("libopus", "ogg", (7_000, 9_000, 12_000, 16_000)),
}


def through_codec(samples: Floats, codec: str, bit_rate: int) -> Floats:
    """Mono sound at 8 kHz, encoded and decoded."""
    encoder, file_format, _ = TELEPHONE_CODECS[codec]
    whole = np.round(np.clip(samples, -1, 1) * 32767).astype(np.int16)
    frame = av.AudioFrame.from_ndarray(whole[None], format="s16", layout="mono")
    frame.sample_rate, frame.pts = RATE, 0
    encoded = io.BytesIO()
    with av.open(encoded, "w", format=file_format) as container:
        options = {"compression_level": "2"} if codec == "opus" else {}
        stream: Any = container.add_stream(encoder, rate=RATE, layout="mono", options=options)
        stream.bit_rate = bit_rate
        container.mux(stream.encode(frame) + stream.encode(None))
    heard = Sound(codec, encoded.getvalue()).read(RATE)[0, : len(samples)]
    return np.pad(heard, (0, len(samples) - len(heard)))
