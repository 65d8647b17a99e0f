"""The EER on recordings that training never sees."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from sameone.arrays import Floats
from sameone.backend.transforms import unit_rows
from sameone.corpus.segments import Segment
from sameone.errors import InputError, MediaError
from sameone.metrics.detection import Ranking
from sameone.voice.listening import Listener

_MOST_SPEAKERS, _MOST_EACH = 100, 10
_ENOUGH_SPEAKERS = 40  # to spare some
_MOST_FRAMES = 800
_VALUES_AT_ONCE = 512_000


def _by_speaker(segments: Sequence[Segment]) -> list[list[Segment]]:
    """Those with two recordings or more, in a fixed, random order."""
    people, rng = defaultdict(list), np.random.default_rng(0)
    for index in rng.permutation(len(segments)).tolist():
        people[segments[index].labels["subject"]].append(segments[index])
    groups = [group for _, group in sorted(people.items()) if len(group) > 1]
    return [groups[index] for index in rng.permutation(len(groups))]


def hold_out(segments: Sequence[Segment], share: float) -> list[Segment]:
    """Whole speakers where there are enough. Otherwise two recordings of each speaker who has six."""
    people = _by_speaker(segments) if share else []
    if len(people) >= _ENOUGH_SPEAKERS:
        return [each for group in people[: min(_MOST_SPEAKERS, max(4, round(share * len(people))))] for each in group]
    spared = [group[:2] for group in people if len(group) >= 6]
    return [each for group in spared for each in group] if len(spared) > 1 else []


def speech_example(listener: Listener, segment: Segment) -> Floats:
    if not (stretch := next(listener.stretches(segment), None)):
        raise MediaError(segment.sound.name, "no speech was found")
    clip = stretch.clip()[:_MOST_FRAMES]
    return clip[: len(clip) // 50 * 50 or None]  # few lengths, so that they batch


class Validation:
    """Every pair of one gender. True pairs are across sessions for the speakers who have several."""

    def __init__(self, segments: Sequence[Segment], example: Callable[[Segment], Floats]) -> None:
        self.skipped: dict[str, str] = {}
        self._clips, labels = [], []
        for segment in (each for group in _by_speaker(segments)[:_MOST_SPEAKERS] for each in group[:_MOST_EACH]):
            try:
                self._clips.append(example(segment))
            except MediaError as error:
                self.skipped[segment.id] = error.cause
                continue
            labels.append([segment.labels.get(name, "") for name in ("subject", "session", "gender")])
        subject, session, gender = (column[:, None] == column for column in np.array(labels, str).reshape(-1, 3).T)
        several_sessions = (subject & ~session).any(axis=1, keepdims=True)
        strangers = ~subject & gender if (~subject & gender).any() else ~subject
        self._trials = np.triu(strangers | (subject & ~(session & several_sessions)), 1)
        self._targets = subject[self._trials]
        if self._targets.all() or not self._targets.any():
            raise InputError("validation needs two people with two usable recordings each")

    def eer(self, embed: Callable[[Floats], Floats]) -> float:
        lengths = np.array([len(clip) for clip in self._clips])
        vectors: dict[int, Floats] = {}
        for length in np.unique(lengths):
            alike = np.flatnonzero(lengths == length)
            for rows in np.array_split(
                alike, min(len(alike), -(-len(alike) * self._clips[alike[0]].size // _VALUES_AT_ONCE))
            ):
                vectors.update(zip(rows.tolist(), embed(np.stack([self._clips[row] for row in rows])), strict=True))
        stacked = np.stack([vectors[row] for row in range(len(lengths))])
        unit = unit_rows(stacked - stacked.mean(axis=0))
        return Ranking((unit @ unit.T)[self._trials], self._targets).curve().eer()
