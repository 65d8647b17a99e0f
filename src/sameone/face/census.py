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
        self._missed: list[_Trail] = []

    def usable(self, frames: Iterable[list[View]]) -> Iterator[list[View]]:
        trails: list[_Trail] = []
        for views in frames:
            continued = []
            for view in views:
                reach = 1.5 * (view.box[2] - view.box[0])
                near = [trail for trail in trails if np.abs(trail.latest.box - view.box).max() < reach]
                trail = min(near, key=lambda each: np.abs(each.latest.box - view.box).sum(), default=_Trail(view))
                trails = [each for each in trails if each is not trail]
                trail.latest, trail.usable = view, trail.usable or not view.fault
                trail.prominence, trail.salience = trail.prominence + view.prominence, trail.salience + view.salience
                continued.append(trail)
            self._missed += [trail for trail in trails if not trail.usable]
            trails = continued
            yield [view for view in views if not view.fault]
        self._missed += [trail for trail in trails if not trail.usable]

    def __len__(self) -> int:
        return len(self._missed)

    @property
    def prominence(self) -> float:
        return max((trail.prominence for trail in self._missed), default=0)

    def objection(self, salience: float) -> str | None:
        """Why the main face cannot be used, if it is one of the missed and not the usable face of this salience."""
        main = max(self._missed, key=lambda trail: trail.salience, default=None)
        return f"the main face is {main.latest.fault}" if main and main.salience >= salience else None
