"""The extractor of Baum-Welch statistics, with the universal background model (UBM) that it trains."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from sameone.arrays import Floats
from sameone.backend.base import Count
from sameone.corpus.appearances import Appearances
from sameone.corpus.data import with_labels
from sameone.corpus.listing import walk
from sameone.corpus.segments import Segment, stamps_digest
from sameone.errors import InputError
from sameone.features.cepstra import Cepstra
from sameone.gmm.frames import FrameStore
from sameone.gmm.ubm import Mixture, train_mixture
from sameone.media.sound import Sound
from sameone.models.store import find_model
from sameone.parts import learned
from sameone.runtime.work import Work
from sameone.voice.base import Extractor
from sameone.voice.listening import Vad

_FRAMES_A_GAUSSIAN = 100  # the fewest to train on
_OVERLAP = 0.2
_STORED = ("place", "frames", "width")


def part_starts(frames: int, most: int, shortest: int) -> tuple[list[int], int]:
    """As many overlapping parts as are each long enough, and their length."""
    count = int(np.clip((frames / shortest - 1) / (1 - _OVERLAP) + 1 + 1e-9, 1, most))
    length = round(frames / (1 + (count - 1) * (1 - _OVERLAP)))
    return np.linspace(0, frames - length, count).round().astype(int).tolist(), length


class GmmExtractor(Extractor):
    """One row for each channel with speech. A long one is followed by rows for its `parts`, which enroll it."""

    features: Cepstra = dataclasses.field(default_factory=Cepstra)
    vad: Vad = "energy"
    transcripts: str = ""  # a folder of CTM files, named as the recordings are
    gaussians: Count = 1024
    iterations: Count = 10
    ubm_band: Literal["all", "narrow", "wide"] = "all"  # of the recordings that train the UBM
    only: dict[str, str] = dataclasses.field(default_factory=dict)  # the conditions of all that trains its system
    parts: Count = 1
    part_frames: Count = 1000
    weights_: Floats = learned()
    means_: Floats = learned()
    variances_: Floats = learned()

    def _store(self, work: Work) -> FrameStore:
        return FrameStore.shared(self.features, self.vad, self.transcripts, work)

    def _listed(self, segments: Sequence[Segment], store: FrameStore, work: Work) -> Appearances:
        """Rows with conditions and labels, and no vectors yet."""
        heard = dict(zip((each.id for each in segments), store.heard(segments, work), strict=True))
        rows = [row | {"id": name, "vector": ()} for name, each in heard.items() for row in each.channels]
        empty, unreadable = (
            {k: v.cause for k, v in heard.items() if v.cause and v.unreadable == bad} for bad in (False, True)
        )
        found = Appearances.of_rows(rows, "", empty, unreadable, ())
        found = replace(found, partial={name: fault for name, each in heard.items() for fault in each.faults})
        return with_labels(found, {each.id: each.labels for each in segments})

    def _training(self, found: Appearances) -> Appearances:
        if not len(found):
            raise InputError("no training segment holds speech")
        return found.main().of_group(self.only)

    def basis(self, work: Work) -> object:
        transcripts = [Sound.of(path).stamp() for path in walk(Path(self.transcripts))] if self.transcripts else []
        return transcripts, find_model("silero", "activity").id if self.vad == "silero" else ""

    def _heard(self, segments: Sequence[Segment], work: Work) -> Appearances:
        """As `_listed`, without the cepstra if the cache has the list."""

        def inputs() -> object:
            return self.features, self.vad, self.basis(work), stamps_digest(segments)

        def listed() -> dict[str, Any]:
            return vars(self._listed(segments, self._store(work), work))

        return Appearances(**work.staged("Surveying the speech", inputs, listed, lambda x: not x["unreadable"], True))

    def survey(self, segments: Sequence[Segment], work: Work) -> Appearances:
        return self._training(self._heard(segments, work))

    def training_segments(self, segments: Sequence[Segment], work: Work) -> Sequence[Segment]:
        if not self.only:
            return segments
        heard = self._heard(segments, work)
        others = set(heard.ids.tolist()).difference(self._training(heard).ids.tolist())
        return [each for each in segments if each.id not in others]

    def _for_ubm(self, training: Appearances) -> Appearances:
        return training if self.ubm_band == "all" else training.of_group({"band": self.ubm_band})

    def limits(self, survey: Appearances) -> dict[str, int]:
        return {"gaussians": int(self._for_ubm(survey).columns["frames"].sum()) // _FRAMES_A_GAUSSIAN}

    def fit(self, segments: Sequence[Segment], work: Work) -> Self:
        store = self._store(work)
        rows = self._for_ubm(self._training(self._listed(segments, store, work))).columns
        places = np.random.default_rng(0).permutation(np.column_stack([rows[name] for name in _STORED]))

        def blocks(frames: float) -> Iterator[Floats]:
            return (store.read(*each) for each in places[: np.searchsorted(places[:, 1].cumsum(), frames) + 1].tolist())

        def report(done: int) -> None:
            (work.progress or (lambda *_: None))(f"Training a UBM of {self.gaussians} Gaussians", done, self.iterations)

        mixture = train_mixture(blocks, places[0, 2], self.gaussians, self.iterations, report)
        self.weights_, self.means_, self.variances_ = mixture.weights, mixture.means, mixture.variances
        return self

    def adopt(self, found: Appearances) -> None:
        raise InputError("a system with a UBM is fitted on recordings, not on embeddings")

    def extract(self, segments: Sequence[Segment], work: Work) -> Appearances:
        store = self._store(work)
        return self._with_statistics(self._listed(segments, store, work), store)

    def _with_statistics(self, listed: Appearances, store: FrameStore) -> Appearances:
        mixture, model = Mixture(self.weights_, self.means_, self.variances_), f"gmm@{self.fingerprint()[:12]}"
        places = np.column_stack([listed.columns.get(name, ()) for name in _STORED]).tolist()
        pieces = []  # the listed row, the part's number, its first frame, its length, and its share of the seconds
        for row, (_, frames, _) in enumerate(places):
            starts, length = part_starts(frames, self.parts, self.part_frames)
            pieces.append((row, 0, 0, frames, 1))
            pieces += [(row, n, start, length, len(starts)) for n, start in enumerate(starts, 1) if len(starts) > 1]
        vectors = np.empty((len(pieces), self.weights_.size + self.means_.size), np.float32)
        for vector, (row, _, start, length, _) in zip(vectors, pieces, strict=True):
            vector[:] = mixture.statistics(store.read(*places[row])[start : start + length])
        rows, parts, _, _, shares = np.array(pieces, int).reshape(-1, 5).T
        columns = {name: values for name, values in listed[rows].columns.items() if name not in _STORED}
        columns |= {"gaussians": np.full(len(rows), len(self.weights_)), "part": parts}
        columns |= {"seconds": columns["seconds"] / shares} if len(rows) else {}
        return replace(listed[rows], vectors=vectors, columns=columns, model=model)
