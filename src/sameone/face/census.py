"""Keeps count of the people who are in view, but never well enough to be used."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from sameone.face.views import View


@dataclass(eq=False)
class _Trail:
    latest: View
    usable: bool = False
    prominence: float = 0
    salience: float = 0


class Census:
    """A face that turns away where a usable one just was, or will be, is taken for that person."""

    def __init__(self) -> None:
        self.missed, self.prominence = 0, 0.0  # how many, and the greatest prominence among them
        self._main: _Trail | None = None

    def usable(self, frames: Iterable[list[View]]) -> Iterator[list[View]]:
        trails: list[_Trail] = []
        for views in frames:
            continued = []
            for view in views:
                moves = np.abs(np.reshape([trail.latest.box for trail in trails], (-1, 4)) - view.box).max(axis=1)
                near = moves.min(initial=np.inf) < 1.5 * (view.box[2] - view.box[0])
                trail = trails.pop(int(moves.argmin())) if near else _Trail(view)
                trail.latest, trail.usable = view, trail.usable or not view.fault
                trail.prominence, trail.salience = trail.prominence + view.prominence, trail.salience + view.salience
                continued.append(trail)
            self._close(trails)
            trails = continued
            yield [view for view in views if not view.fault]
        self._close(trails)

    def _close(self, trails: list[_Trail]) -> None:
        for trail in (trail for trail in trails if not trail.usable):
            self.missed, self.prominence = self.missed + 1, max(self.prominence, trail.prominence)
            self._main = trail if not self._main or trail.salience > self._main.salience else self._main

    def objection(self, salience: float) -> str | None:
        """Why the main face cannot be used, if it is one of the missed and not the usable face of this salience."""
        return f"the main face is {self._main.latest.fault}" if self._main and self._main.salience >= salience else None
