"""What every system does, whether it is one pipeline or a fusion of many."""

import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from sameone.arrays import Array, Flags, Floats, Indices
from sameone.calibration.base import Calibrator
from sameone.calibration.scores import Scores, Side
from sameone.corpus.appearances import Appearances
from sameone.corpus.evaluation import MODALITIES, TRACKS, Track, Trials
from sameone.corpus.segments import Segment
from sameone.errors import InputError
from sameone.media.contents import Modality
from sameone.parts import Part, learned
from sameone.runtime.work import HERE, Work
from sameone.storage.files import check_new_folder, new_folder
from sameone.voice.base import Extractor, NetworkExtractor

Evidence = Mapping[str, Appearances]  # by the fingerprint of the extractor that found it
_MODELS = "models"
SYSTEM_FILES = (*(f"{track}.npz" for track in TRACKS), _MODELS)


@dataclass(frozen=True)
class Outcome:
    """For each trial. The values are NaN where a side gave no evidence."""

    values: Floats  # LLRs, or the raw scores of a system that is not calibrated
    raw: Floats
    enroll: Side
    test: Side  # the appearance that matched best

    @classmethod
    def blank(cls, count: int, *columns: Mapping[str, Array]) -> "Outcome":
        sides = (Side(each, np.zeros(count, np.int32)) for each in columns)
        return cls(np.full(count, np.nan), np.full(count, np.nan, np.float32), *sides)


@dataclass(frozen=True)
class Development:
    """Trials with a key, and a number for the person on each side of each."""

    evidence: Evidence  # with a subject for every segment in a trial
    trials: Trials
    targets: Flags
    people: Mapping[str, Indices]
    subjects: Array  # each person's label

    def __getitem__(self, rows: Flags) -> "Development":
        people = {side: numbers[rows] for side, numbers in self.people.items()}
        return replace(self, trials=self.trials[rows].compacted(), targets=self.targets[rows], people=people)

    def folds(self, count: int) -> Iterator[tuple[Flags, Flags, Array]]:
        """The trials to fit on, the trials to score, and the subjects left out.

        People are dealt into groups. A trial has a person on each side, so it is scored by a fit without both groups.
        """
        enrolled = np.isin(np.arange(len(self.subjects)), self.people["enroll"])
        group = np.empty(len(enrolled), np.int8)
        group[np.lexsort((np.random.default_rng(0).random(len(group)), enrolled))] = np.arange(len(group)) % count
        one, other = np.sort([group[self.people["enroll"]], group[self.people["test"]]], axis=0)
        for first in range(count):
            for second in range(first, count):
                if (scored := (one == first) & (other == second)).any():
                    untouched = (one != first) & (one != second) & (other != first) & (other != second)
                    yield untouched, scored, self.subjects[(group == first) | (group == second)]


def cross_validated(
    calibrator: Calibrator, scores: Scores, dev: Development, folds: int
) -> Iterator[tuple[Flags, Calibrator]]:
    """Fits the calibrator on all of dev, and yields for each fold's trials a copy that never saw their people."""
    scores = replace(scores, people=dev.people)
    calibrator.fit(scores, dev.targets)
    for untouched, scored, _ in dev.folds(folds):
        try:
            fold = calibrator.copy().fit(scores[untouched], dev.targets[untouched])
        except InputError as error:
            raise InputError(f"there are too few people to cross-validate in {folds} groups: {error}") from error
        fold.bounds_ = calibrator.bounds_
        yield scored, fold


def held_out_llrs(calibrator: Calibrator, scores: Scores, dev: Development, folds: int) -> Floats:
    llrs = np.full(len(scores), np.nan)
    for scored, fold in cross_validated(calibrator, scores, dev, folds):
        llrs[scored] = fold.apply(scores[scored])
    return llrs


class System(Part):
    calibrator: Calibrator | None = None
    folds: Annotated[int, Field(ge=3, le=20)] = 5
    reference_: str = learned()  # the population behind the calibration, in words
    seen_: Array = learned()  # digests of the subjects and segments used in fitting
    tippett_: Floats = learned()  # LLRs, and how many of the reference's true and stranger pairs reach each

    def __post_init__(self) -> None:
        super().__post_init__()
        self.left_out: dict[str, str] = {}  # the files that fitting could not use, and why; not saved
        self.stand_ins: list[str] = []  # where fitting departed from the recipe; likewise

    @property
    def calibrated(self) -> bool:
        return self.calibrator is not None

    @property
    def bounds(self) -> tuple[float, float]:
        """The LLRs that the system can approach."""
        lowest, highest = self.calibrator.bounds_ if self.calibrator and self.calibrator.bounded else (-np.inf, np.inf)
        return lowest, highest

    @property
    def modalities(self) -> set[Modality]:
        return {extractor.modality for extractor in self.extractors()}

    def tracks(self) -> "dict[Track, System]":
        return {track: self for track, needed in MODALITIES.items() if self.modalities == set(needed)}

    def children(self) -> "Sequence[System]":
        """The systems that it is made of."""
        return ()

    def extractors(self) -> list[Extractor]:
        return [extractor for system in self.children() for extractor in system.extractors()]

    def shortfalls(self, train: Sequence[Segment], work: Work) -> Iterator[tuple[str, int, int]]:
        """The sizes that the training data cannot support: the setting, the most that it can be, and what it is."""
        for system in self.children():
            yield from system.shortfalls(train, work)

    def cross_validate(self, scores: Scores, dev: Development) -> Floats:
        """Fits the calibrator, and gives each dev trial's LLR from a fit without its people."""
        assert self.calibrator
        return held_out_llrs(self.calibrator, scores, dev, self.folds)

    def fit(self, train: Evidence, in_domain: Evidence, dev: Development | None, work: Work = HERE) -> Outcome | None:
        """Fits everything after the extractors. Returns the outcome on the dev trials, cross-validated by speaker.

        `in_domain` holds dev's segments, for parts that adapt. It is `train` itself if there are none.
        """
        raise NotImplementedError

    def score(self, evidence: Evidence, trials: Trials, work: Work = HERE) -> Outcome:
        raise NotImplementedError

    def has_seen(self, names: Sequence[str]) -> list[str]:
        """The subjects or segment ids, among these, that were used in fitting or calibration."""
        seen = np.isin(digests(names), getattr(self, "seen_", []))
        return [name for name, flag in zip(names, seen, strict=True) if flag]

    def save(self, path: str | os.PathLike[str]) -> None:
        """As a folder, which replaces only an earlier system."""
        check_new_system(Path(path))
        with new_folder(Path(path), SYSTEM_FILES) as folder:
            for extractor in self.extractors():
                if isinstance(extractor, NetworkExtractor) and extractor.trains:
                    model, scratch = extractor.installed_model(), shutil.ignore_patterns("checkpoint.pt", ".*")
                    shutil.copytree(
                        model.folder,
                        folder / _MODELS / model.fingerprint / model.name,
                        False,
                        scratch,
                        dirs_exist_ok=True,
                    )
            for track, system in self.tracks().items():
                Part.save(system, folder / f"{track}.npz")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "System":
        """From a system's folder, or from the output folder of a run."""
        from sameone.system.tracks import ByTrack

        if not (files := system_files(Path(path)) or system_files(Path(path, "system"))):
            raise InputError(f"{path}: not a system; `sameone run`, `fit` and `calibrate` make them")
        for folder in next(iter(files.values())).parent.glob(f"{_MODELS}/*/*"):
            from sameone.models.store import from_folder

            from_folder(folder)
        return ByTrack.of({track: System.build(Part.load(file)) for track, file in files.items()})


def system_files(folder: Path) -> dict[Track, Path]:
    return {track: path for track in TRACKS if (path := folder / f"{track}.npz").is_file()}


def check_new_system(folder: Path) -> None:
    """Only an earlier system is ever replaced."""
    check_new_folder(folder, SYSTEM_FILES if system_files(folder) else ())


def digests(names: Sequence[str]) -> Array:
    """A system may be passed on, so it keeps no names."""
    return np.frombuffer(b"".join(hashlib.blake2b(name.encode(), digest_size=8).digest() for name in names), "<u8")
