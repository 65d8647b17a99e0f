"""Trials as a system takes them: numbered models and tests, and the segments that enrol each model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np

from sameone.arrays import Array, Flags, Indices
from sameone.errors import unknown_name

if TYPE_CHECKING:
    from sameone.media.contents import Modality

Track = Literal["audio", "visual", "audio-visual"]
MODALITIES: dict[Track, tuple["Modality", ...]] = {
    "audio": ("voice",),
    "visual": ("face",),
    "audio-visual": ("voice", "face"),
}
TRACKS = tuple(MODALITIES)
TRACK_OF: dict["Modality", Track] = {"voice": "audio", "face": "visual"}


def checked_track(name: str) -> Track:
    for track in TRACKS:
        if track == name.lower():
            return track
    raise unknown_name("track", name, TRACKS)


@dataclass(frozen=True)
class Trials:
    models: Sequence[Sequence[str]]  # for each model, the ids of its enrollment segments
    tests: Array  # segment ids
    model_index: Indices  # one for each trial
    test_index: Indices
    targets: Flags | None = None

    def __len__(self) -> int:
        return len(self.model_index)

    def __getitem__(self, chosen: Array | slice) -> "Trials":
        targets = None if self.targets is None else self.targets[chosen]
        return replace(self, model_index=self.model_index[chosen], test_index=self.test_index[chosen], targets=targets)

    def compacted(self) -> "Trials":
        """Without the models and tests that are in no trial."""
        (models, model_index), (tests, test_index) = (
            np.unique(each, return_inverse=True) for each in (self.model_index, self.test_index)
        )
        return Trials([self.models[each] for each in models], self.tests[tests], model_index, test_index, self.targets)

    def enrollment_ids(self) -> list[str]:
        return list(dict.fromkeys(name for model in self.models for name in model))

    def people(self, subjects: Mapping[str, str] | None = None) -> tuple[Indices, Indices]:
        """A number for the person behind each model, and behind each test.

        Segments are one person's if they have one subject, enrol one model, or are joined by a target trial.
        """
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        nodes: dict[tuple[bool, str], int] = {}

        def node(segment: str) -> int:
            subject = (subjects or {}).get(segment)
            return nodes.setdefault((bool(subject), subject or segment), len(nodes))

        models = np.array([node(model[0]) for model in self.models], np.int64)
        tests = np.array([node(name) for name in self.tests.tolist()], np.int64)
        links = np.array([(node(model[0]), node(name)) for model in self.models for name in model]).T
        if self.targets is not None:
            matched = [models[self.model_index[self.targets]], tests[self.test_index[self.targets]]]
            links = np.concatenate([links, matched], axis=1)
        graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), shape=(len(nodes), len(nodes)))
        person = connected_components(graph, directed=False)[1]
        return person[models], person[tests]
