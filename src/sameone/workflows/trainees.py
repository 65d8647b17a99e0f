"""Extractors whose network the recipe trains."""

import dataclasses
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from sameone.corpus.segments import Segment, stamps_digest
from sameone.errors import InputError
from sameone.face.extractor import FaceExtractor, Finder
from sameone.models import store
from sameone.runtime.devices import require_torch
from sameone.runtime.keys import digest
from sameone.runtime.stages import NETWORKS
from sameone.runtime.work import Work
from sameone.storage.files import cache_folder
from sameone.storage.settings import dotted
from sameone.training.config import Config, read_config
from sameone.voice.base import NetworkExtractor
from sameone.voice.extractor import VoiceExtractor
from sameone.workflows.training import check_trainable, checked_labels, starting_point, train_network


class Trainee(NetworkExtractor):
    config: str  # as for `sameone train`; if empty, nothing is trained and `model` is used
    changes: dict[str, Any] = dataclasses.field(default_factory=dict)  # to that config

    @property
    def trains(self) -> bool:
        return bool(self.config)

    @property
    def _untrained(self) -> bool:
        return self.trains and "@" not in self.model

    def title(self) -> str:
        return Path(self.config).stem or super().title()

    def plan(self) -> Config:
        return read_config(self.config, dotted(self.changes))

    def check_installed(self) -> None:
        if not self._untrained:
            return super().check_installed()
        require_torch("this recipe trains a network, which")
        if starting_point(self.plan())[0] != self.modality:
            raise InputError(f"config: {self.config} does not train a {self.modality} network")
        return None

    def check_training(self, segments: Sequence[Segment]) -> None:
        if self._untrained:
            check_trainable(self.plan(), self._own(segments), self.modality)

    def _own(self, segments: Sequence[Segment]) -> list[Segment]:
        return checked_labels(segments, self.modality)

    def _network_basis(self, work: Work) -> object:
        plan = self.plan()
        folders = [name for stage in plan.stage for key, name in stage.augment if key.endswith("_files") and name]
        named = [*folders, plan.start, str(plan.network.get("name", "")).rpartition(":")[0]]
        named += [place for stage in plan.stage for place in stage.data]
        files = [file for name in named if name for file in (Path(name), *sorted(Path(name).rglob("*")))]
        stamps = [(str(file), file.stat().st_size, file.stat().st_ctime_ns) for file in files if file.is_file()]
        start = store.installed().get(plan.start.lower())
        return plan.model_dump(), stamps, start and start.fingerprint, work.device.partition(":")[0]

    def basis(self, work: Work) -> object:
        return (self._network_basis(work), work.precision) if self._untrained else super().basis(work)

    def fit(self, segments: Sequence[Segment], work: Work) -> Self:
        """The network has a folder of its own in the cache, where training goes on from its last checkpoint."""
        if self._untrained:
            from filelock import FileLock

            own = self._own(segments)
            key = digest(self._network_basis(work), stamps_digest(own), extraction=True)
            home = work.stages.private(NETWORKS, key) if work.stages else cache_folder() / NETWORKS / key
            home.mkdir(0o700, parents=True, exist_ok=True)
            with FileLock(home / "lock"):  # another run that needs this network waits for it
                if not (home / "finished").exists():
                    train_network(self.plan(), own, [], home / self.title(), replace(work, cluster=None))
                    (home / "finished").touch()
            self.model = store.from_folder(home / self.title()).id
        return super().fit(segments, work)


class TrainedVoice(Trainee, VoiceExtractor):
    pass


class TrainedFace(Trainee, FaceExtractor):
    def _own(self, segments: Sequence[Segment]) -> list[Segment]:
        return checked_labels([each for each in segments if each.modality == "face"], "face")

    def check_installed(self) -> None:
        super().check_installed()
        Finder.named(self.detector, self.pose)
