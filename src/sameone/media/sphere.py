"""NIST SPHERE files: PCM, A-law and mu-law, plain or compressed with shorten."""

import io
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from sameone.arrays import Array, Floats
from sameone.media.stream import BLOCK, Stream, Unreadable, to_float

MAGIC = b"NIST_1A"
_LARGEST_HEADER = 1 << 20


def _g711_tables() -> dict[str, Floats]:
    inverted, toggled = np.arange(256) ^ 0xFF, np.arange(256) ^ 0x55
    mu = ((inverted & 15) * 8 + 132 << (inverted >> 4 & 7)) - 132
    exponent = toggled >> 4 & 7
    a = (toggled & 15) * 16 + np.where(exponent, 264, 8) << np.maximum(exponent - 1, 0)
    signs = np.where(np.arange(256) & 128, 1, -1) / 32768
    return {"ulaw": (signs * mu).astype(np.float32), "alaw": (signs * a).astype(np.float32)}


_G711 = _g711_tables()


def _read_header(file: BinaryIO) -> dict[str, str]:
    file.readline(16)
    size = int(file.readline(16))
    if not file.tell() < size <= _LARGEST_HEADER:
        raise ValueError(f"a header of {size} bytes")
    text, ended, _ = file.read(size - file.tell()).decode("latin-1").partition("end_head")
    if not ended or file.tell() < size:
        raise Unreadable("it is cut off in its SPHERE header")
    fields = (line.split(maxsplit=2) for line in text.lower().splitlines())
    return {field[0]: field[2].strip() for field in fields if len(field) == 3}


def decode_sphere(file: BinaryIO) -> Stream:
    try:
        header = _read_header(file)
        coding, _, compression = header.get("sample_coding", "pcm").partition(",")
        coding = coding.replace("mu-law", "ulaw").replace("a-law", "alaw")
        rate, channels = round(float(header["sample_rate"])), int(header.get("channel_count", 1))
        width = 1 if coding in _G711 else int(header.get("sample_n_bytes", 2))
        declared = int(header.get("sample_count", 0))
    except (KeyError, ValueError, OverflowError) as error:
        raise Unreadable(f"its SPHERE header lacks a field or has a bad one: {error}") from error
    if coding not in ("pcm", *_G711) or not 1 <= width <= 4:
        raise Unreadable(f"its SPHERE coding, {coding!r} in {width} bytes, is not supported")
    if compression.startswith("embedded-shorten"):
        from sameone.media.shorten import decode_shorten  # Numba is slow to import

        codes = decode_shorten(file.read(), channels, declared, mu_law=coding == "ulaw")
        scaled = (_G711["ulaw"][block] if coding == "ulaw" else block / np.float32(32768) for block in codes)
        return Stream(rate, channels, (block.astype(np.float32) for block in scaled))
    if compression:
        raise Unreadable(f"its SPHERE compression, {compression!r}, is not supported")
    start = file.tell()
    stored = (file.seek(0, io.SEEK_END) - start) // max(1, width * channels)
    if stored < declared:
        raise Unreadable(f"it is cut off: {stored:,} of {declared:,} samples")
    file.seek(start)
    big_endian = header.get("sample_byte_format", "01") in ("10", "210", "3210")
    return Stream(rate, channels, _plain_blocks(file, coding, channels, width, big_endian))


def _plain_blocks(file: BinaryIO, coding: str, channels: int, width: int, big_endian: bool) -> Iterator[Floats]:
    step = channels * width
    while data := file.read(BLOCK * step):
        raw = np.frombuffer(data, np.uint8, len(data) // step * step).reshape(-1, width)
        samples = _G711[coding][raw[:, 0]] if coding in _G711 else _pcm(raw[:, ::-1] if big_endian else raw)
        yield samples.reshape(-1, channels).T


def _pcm(little_endian: Array) -> Floats:
    """Signed samples of any width, placed in the top bytes of 32."""
    padded = np.zeros((len(little_endian), 4), np.uint8)
    padded[:, 4 - little_endian.shape[1] :] = little_endian
    return to_float(padded.view("<i4")[:, 0])
