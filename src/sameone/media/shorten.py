"""The shorten compression (version 2) inside LDC's SPHERE files."""

from collections.abc import Iterator

import numpy as np
from numba import njit

from sameone.arrays import Array
from sameone.media.stream import BLOCK, Unreadable

_END, _BLOCK_SIZE, _BIT_SHIFT, _LPC, _ZEROS = 4, 5, 6, 7, 8
_LARGEST_BLOCK = 65_535
_MOST_PACKED = 4096  # samples a byte: ten times what pure silence gives in the usual blocks
_HISTORY = 64  # also the limit on the LPC order and on the memory of means
_CURSOR, _SIZE, _SHIFT = range(3)  # the decoder's state between calls


@njit(cache=True, nogil=True)
def _unsigned(data: Array, state: Array, width: int) -> int:
    """A Rice code: a unary quotient, then `width` bits."""
    at, end = state[_CURSOR], 8 * len(data)
    while at < end and not data[at >> 3] >> (7 - (at & 7)) & 1:
        at += 1
    if at + width >= end:
        raise EOFError
    if width > 32:
        raise ValueError
    value = at - state[_CURSOR]
    for bit in range(at + 1, at + 1 + width):
        value = value << 1 | data[bit >> 3] >> (7 - (bit & 7)) & 1
    state[_CURSOR] = at + 1 + width
    return int(value)


@njit(cache=True, nogil=True)
def _signed(data: Array, state: Array, width: int) -> int:
    folded = _unsigned(data, state, width + 1)
    return ~(folded >> 1) if folded & 1 else folded >> 1


@njit(cache=True, nogil=True)
def _long(data: Array, state: Array) -> int:
    return _unsigned(data, state, _unsigned(data, state, 2))


@njit(cache=True, nogil=True)
def _rounded_mean(values: Array) -> int:
    """As C computes it: half the count is added, and the quotient is cut towards zero."""
    return int((values.sum() + len(values) // 2) / len(values)) if len(values) else 0


@njit(cache=True, nogil=True)
def _predict(data: Array, state: Array, command: int, x: Array, offset: int) -> None:
    """Fills x after its history, by adding each residual to the command's prediction."""
    width = _unsigned(data, state, 3)
    if command == _LPC:
        order = _unsigned(data, state, 2)
        if order > _HISTORY:
            raise ValueError
        taps = np.array([_signed(data, state, 5) for _ in range(order)], np.int64)
        x[_HISTORY - order : _HISTORY] -= offset
        for at in range(_HISTORY, len(x)):
            total = 32
            for lag in range(order):
                total += taps[lag] * x[at - 1 - lag]
            x[at] = _signed(data, state, width) + (total >> 5)
        x[_HISTORY:] += offset
        return
    a, b, c = ((0, 0, 0), (1, 0, 0), (2, -1, 0), (3, -3, 1))[command]
    base = offset if command == 0 else 0
    for at in range(_HISTORY, len(x)):
        x[at] = _signed(data, state, width) + base + a * x[at - 1] + b * x[at - 2] + c * x[at - 3]


@njit(cache=True, nogil=True)
def _decode(data: Array, state: Array, history: Array, means: Array, out: Array, shifts: Array) -> int:
    """Decodes blocks of every channel until `out` holds `BLOCK` samples or the data ends, and returns their count."""
    filled = channel = 0
    while filled < BLOCK:
        command = _unsigned(data, state, 2)
        if command == _END:
            break
        if command == _BLOCK_SIZE:
            state[_SIZE] = _long(data, state)
        elif command == _BIT_SHIFT:
            state[_SHIFT] = _unsigned(data, state, 2)
        size, shift = state[_SIZE], state[_SHIFT]
        if command > _ZEROS or not 0 < size <= _LARGEST_BLOCK or shift > 16:
            raise ValueError
        if command in (_BLOCK_SIZE, _BIT_SHIFT):
            continue
        x = np.zeros(_HISTORY + size, np.int64)
        x[:_HISTORY] = history[channel]
        if command != _ZEROS:
            _predict(data, state, command, x, _rounded_mean(means[channel]) >> shift)
        history[channel] = x[size:]
        if means.shape[1]:
            means[channel, :-1] = means[channel, 1:].copy()
            means[channel, -1] = _rounded_mean(x[_HISTORY:]) << shift
        out[channel, filled : filled + size] = x[_HISTORY:]
        shifts[channel, filled : filled + size] = shift
        channel = (channel + 1) % len(history)
        if channel == 0:
            filled += size
    return filled


def _mu_law_codes(values: Array, shifts: Array) -> Array:
    codes = np.where(values >= 0, 255 - values, 128 + values)
    if shifts.max() > 4:
        raise Unreadable("its shorten data is mu-law with a bit shift above 4, which is not supported")
    levels = np.arange(128)
    for shift in range(1, shifts.max() + 1):
        kept = levels[((16 + levels % 16 << levels // 16) - 16) % (1 << shift) == 0]
        shifted = values[shifts == shift]
        codes[shifts == shift] = np.where(shifted >= 0, 255, 127) - kept[np.where(shifted >= 0, shifted, ~shifted)]
    if codes.min() < 0 or codes.max() > 255:
        raise ValueError
    return codes


def decode_shorten(content: bytes, channels: int, declared: int, mu_law: bool) -> Iterator[Array]:
    """Blocks of [channels, samples]: 16-bit values, or mu-law codes. `declared` is the count to expect, if not 0."""
    if content[:5] != b"ajkg\x02":
        raise Unreadable("its shorten data is missing, or is not version 2")
    data, state = np.frombuffer(content, np.uint8), np.array([40, 0, 0], np.int64)
    total, count = 0, BLOCK
    try:
        kind, stored_channels, state[_SIZE], _, memory, skipped = (_long(data, state) for _ in range(6))
        if kind not in ((8,) if mu_law else (3, 5)):
            raise Unreadable(f"its shorten sample type, {kind}, is not supported")
        if stored_channels != channels or memory > _HISTORY or skipped > 1024:
            raise ValueError
        for _ in range(skipped):
            _unsigned(data, state, 7)
        history, means = np.zeros((channels, _HISTORY), np.int64), np.zeros((channels, memory), np.int64)
        out = np.zeros((channels, BLOCK + _LARGEST_BLOCK), np.int32)
        shifts = np.zeros(out.shape, np.int8)
        while count >= BLOCK and (count := _decode(data, state, history, means, out, shifts)):
            if (total := total + count) * channels > _MOST_PACKED * len(content) + BLOCK:
                raise ValueError
            values, shifted_by = out[:, :count], shifts[:, :count]
            yield _mu_law_codes(values, shifted_by) if mu_law else values << shifted_by
    except EOFError:
        raise Unreadable("it is cut off in its shorten data") from None
    except (ValueError, IndexError):
        raise Unreadable("its shorten data is damaged") from None
    if total < declared:
        raise Unreadable(f"it is cut off or damaged: {total:,} of {declared:,} samples")
