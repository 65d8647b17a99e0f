"""A system for each of several tracks, kept as one."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field

from sameone.calibration.calibrators import Sum
from sameone.corpus.evaluation import Track, Trials
from sameone.errors import InputError
from sameone.runtime.work import HERE, Work
from sameone.system.base import Evidence, Outcome, System
from sameone.system.fusion import Fusion


class ByTrack(System):
    """Where one system is wanted and no track is named, it acts as its first."""

    systems: Annotated[dict[Track, System], Field(min_length=1)]

    @classmethod
    def of(cls, systems: dict[Track, System]) -> "Self | System":
        first = next(iter(systems.values()))
        if systems.keys() == first.tracks().keys():
            return first
        whole = cls(systems=systems, calibrator=first.calibrator)
        whole.reference_, whole.seen_ = getattr(first, "reference_", ""), _seen(*systems.values())
        whole.left_out = {name: why for system in systems.values() for name, why in system.left_out.items()}
        return whole

    def tracks(self) -> dict[Track, System]:
        return self.systems

    def children(self) -> list[System]:
        return list(self.systems.values())

    def score(self, evidence: Evidence, trials: Trials, work: Work = HERE) -> Outcome:
        return next(iter(self.systems.values())).score(evidence, trials, work)


def _seen(*systems: System) -> np.ndarray:
    return np.unique(np.concatenate([getattr(system, "seen_", np.zeros(0, "<u8")) for system in systems]))


def for_track(system: System, track: Track) -> System:
    """With no fusion of its own, voice and face count as independent evidence. A fusion can stand in for either."""
    tracks = system.tracks()
    if track in tracks:
        return tracks[track]
    if track == "audio-visual" and len(tracks) == 2:
        both = Fusion(systems=tuple(tracks.values()), calibrator=Sum())
        both.reference_ = "; ".join(getattr(each, "reference_", "") for each in tracks.values())
        both.seen_ = _seen(*tracks.values())
        return both
    fusion = tracks.get("audio-visual")
    if fusion and ("voice" if track == "audio" else "face") in fusion.modalities:
        return fusion
    raise InputError(f"this system has no {track} track, only {' and '.join(tracks)}")
