"""Three ways of making people out of the faces in a video."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Annotated

import numpy as np
from PIL import Image
from pydantic import Field, PositiveInt

from sameone.arrays import Floats
from sameone.backend.transforms import unit_rows
from sameone.face.views import View
from sameone.parts import Part

Embed = Callable[[Sequence[View]], None]  # sets their vectors
Cosine = Annotated[float, Field(ge=-1, le=1)]
Spacing = Annotated[float, Field(ge=0, le=60)]

_OUT_OF_VIEW = 2.5  # seconds unseen that end a span
_REMEMBERED = 500  # people
_UNCHANGED = 0.93  # a correlation between two cuts of a face that those of two people do not reach
_WORTH_ANOTHER = 0.15  # the gain in quality for which a face that has not changed is embedded again


@dataclass(eq=False)
class Person:
    vector: Floats
    views: list[View]  # those behind the vector, the best first
    start: float
    end: float
    prominence: float = 0  # summed over the frames, as is the salience
    salience: float = 0
    spans: list[tuple[float, float]] = field(default_factory=list)  # when they are in view

    @classmethod
    def of(cls, view: View) -> "Person":
        assert view.vector is not None
        return cls(view.vector, [view], view.time, view.time).seen(view)

    def seen(self, view: View) -> "Person":
        self.end = view.time
        recent = self.spans and view.time - self.spans[-1][1] <= _OUT_OF_VIEW
        self.spans.append((self.spans.pop()[0] if recent else view.time, view.time))
        self.prominence, self.salience = self.prominence + view.prominence, self.salience + view.salience
        return self


class Watcher(Part):
    every: Spacing = 0  # seconds between the frames looked at; 0 for all

    def watch(self, frames: Iterable[list[View]], embed: Embed) -> list[Person]:
        """From the usable faces of each frame."""
        raise NotImplementedError


class _Cast:
    """Everyone so far. Only those seen lately are searched, or an hour of a crowd would take quadratic time."""

    def __init__(self, threshold: float) -> None:
        self._threshold, self._by_recency = threshold, dict[Person, None]()

    def join(self, view: View, taken: Container[Person] = ()) -> tuple[Person, bool]:
        """Whose face it is, and whether they were known already. Those who are `taken` cannot be."""
        free = [person for person in islice(reversed(self._by_recency), _REMEMBERED) if person not in taken]
        vectors = unit_rows(np.array([view.vector, *(person.vector for person in free)]))
        cosines = vectors[1:] @ vectors[0]
        known = bool(cosines.max(initial=-2) > self._threshold)
        person = free[int(cosines.argmax())].seen(view) if known else Person.of(view)
        self._by_recency.pop(person, None)
        self._by_recency[person] = None
        return person, known

    def people(self) -> list[Person]:
        return sorted(self._by_recency, key=lambda person: (person.start, -person.salience))


class SingleFace(Watcher):
    """CL-UZH's: the main face of the first frame that has one."""

    def watch(self, frames: Iterable[list[View]], embed: Embed) -> list[Person]:
        first = next(filter(None, frames), [])[:1]
        embed(first)
        return [Person.of(view) for view in first]


class RunningIdentities(Watcher):
    """Team Switzerland's: each face that looks ahead joins the identity that it is like, and moves it a little."""

    threshold: Cosine = 0.5
    most_turned: Annotated[float, Field(gt=0)] = 45
    update: Annotated[float, Field(gt=0, le=1)] = 0.1

    def watch(self, frames: Iterable[list[View]], embed: Embed) -> list[Person]:
        cast = _Cast(self.threshold)
        for views in frames:
            embed(ahead := [view for view in views if max(abs(view.yaw), abs(view.pitch)) < self.most_turned])
            for view in ahead:
                person, known = cast.join(view)
                if known:
                    person.vector = (1 - self.update) * person.vector + self.update * np.array(view.vector)
                    person.views = [max(person.views[0], view, key=lambda each: each.quality)]
        return cast.people()


def _pattern(view: View) -> Floats:
    """The face's own light and shade, less the smooth part that all faces share."""
    fine = Image.fromarray(view.chip).convert("L").resize((28, 28), Image.Resampling.BOX)
    smooth = fine.reduce(4).resize(fine.size, Image.Resampling.BILINEAR)
    values = (np.asarray(fine, np.float32) - np.asarray(smooth))[6:, 5:-5]
    return unit_rows((values - values.mean()).reshape(1, -1))[0]


class Tracks(Watcher):
    """Looks at about a frame a second, and keeps each person's best views.

    Place says nothing across a cut, so a face is followed by its looks: by its pixels while they hardly change, which
    costs no embedding, and otherwise by its embedding.
    """

    every: Spacing = 1
    views: PositiveInt = 8
    threshold: Cosine = 0.5

    def watch(self, frames: Iterable[list[View]], embed: Embed) -> list[Person]:
        cast = _Cast(self.threshold)
        before: dict[Person, Floats] = {}  # those in the last frame, as they looked when last embedded
        for number, views in enumerate(frames):
            now: dict[Person, Floats] = {}
            changed = []
            for view in views:
                pattern = _pattern(view)
                known = next((each for each in before if before[each] @ pattern > _UNCHANGED and each not in now), None)
                if known and view.quality < known.views[-1].quality + _WORTH_ANOTHER:
                    now[known.seen(view)] = before[known]
                else:
                    view.mirrored = bool(number % 2)  # a network errs differently on a mirror image, at no cost
                    changed.append((view, pattern))
            embed([view for view, _ in changed])
            for view, pattern in changed:
                person, met = cast.join(view, taken=now)  # two faces in one frame are two people
                if met:
                    self._pool(person, view)
                now[person] = pattern
            before = now
        return cast.people()

    def _pool(self, person: Person, view: View) -> None:
        person.views = sorted([*person.views, view], key=lambda each: -each.quality)[: self.views]
        weights = np.exp([each.quality for each in person.views])
        person.vector = np.average(np.array([each.vector for each in person.views]), axis=0, weights=weights)
