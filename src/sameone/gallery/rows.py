"""Appearances as the gallery stores them: a vector's bytes, and its conditions as JSON."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from sameone.corpus.appearances import Appearances

_SHOWN_ONLY = ("chip", "spans")


def stored(found: Appearances, row: int) -> tuple[str, bytes]:
    conditions = {name: values[row].item() for name, values in found.columns.items() if name not in _SHOWN_ONLY}
    return json.dumps(conditions), found.vectors[row].astype("<f4").tobytes()


def restored(rows: Sequence[Sequence[Any]], model: str) -> Appearances:
    """From rows that begin with an id, the conditions and the vector."""
    if not rows:
        return Appearances(np.zeros(0, str), np.zeros((0, 0), np.float32), model=model)
    conditions = json.loads(f"[{','.join(row[1] for row in rows)}]")
    columns = {name: np.array([each.get(name, np.nan) for each in conditions]) for name in conditions[0]}
    vectors = np.frombuffer(b"".join(row[2] for row in rows), "<f4").reshape(len(rows), -1)
    return Appearances(np.array([str(row[0]) for row in rows]), vectors, columns, model)
