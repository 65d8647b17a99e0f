"""Where a speech recogniser heard words, from its CTM files."""

import re
from collections import defaultdict
from pathlib import Path

from sameone.corpus.segments import Spans, parse_channel
from sameone.corpus.tables import read_text
from sameone.errors import InputError

_NOT_A_WORD = re.compile(r"[\[<(].*[\]>)]|!?sil", re.IGNORECASE)  # [noise], <laugh> and the like


def read_ctm(path: Path) -> dict[int, Spans]:
    """For each channel. A line is `file channel start duration word`, and one that starts with `;;` is a comment."""
    spans = defaultdict(list)
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if (cells := line.split()) and not cells[0].startswith(";;"):
            try:
                channel, (start, duration) = (
                    parse_channel(cells[1]),
                    (float(cell.replace(",", ".")) for cell in cells[2:4]),
                )
                if not _NOT_A_WORD.fullmatch(cells[4]) and start >= 0 and duration > 0:
                    spans[channel].append((start, start + duration))
            except (IndexError, ValueError):
                raise InputError(f"{path}: line {number} is not `file channel start duration word`") from None
    return {channel: tuple(each) for channel, each in spans.items()}
