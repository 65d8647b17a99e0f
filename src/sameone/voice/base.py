"""The kind of part that finds appearances in segments."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import call
from typing import TYPE_CHECKING, ClassVar, Self

from sameone.corpus.appearances import Appearances, check_same_model
from sameone.corpus.segments import Segment
from sameone.errors import InputError
from sameone.media.contents import Modality
from sameone.parts import Part, part_name
from sameone.runtime.work import Precision, Work

if TYPE_CHECKING:
    from sameone.models.store import Model

_SHARE = 100  # segments for each core
_FOREIGN = "(embeddings)"


class Extractor(Part):
    modality: ClassVar[Modality] = "voice"
    labels_read: ClassVar[tuple[str, ...] | None] = None  # the labels that `extract` depends on; None for any

    def title(self) -> str:
        return part_name(type(self))

    def basis(self, work: Work) -> object:
        """What its rows depend on beside its settings and the segments, such as weights and arithmetic."""
        return work.precision, work.device.partition(":")[0]

    def fit(self, segments: Sequence[Segment], work: Work) -> Self:
        """Learns from segments that each hold one person. Most extractors need not."""
        return self

    def survey(self, segments: Sequence[Segment], work: Work) -> Appearances | None:
        """For an extractor that is trained: its training rows, without vectors, so that sizes can be checked first."""
        return None

    def limits(self, survey: Appearances) -> dict[str, int]:
        """The most that each of its sizes can be."""
        return {}

    def adopt(self, found: Appearances) -> None:
        """Takes the place of `fit` when the system is fitted on embeddings."""

    def check_installed(self) -> None:
        """Raises an `InputError` if a model that it needs is missing."""

    def extract(self, segments: Sequence[Segment], work: Work) -> Appearances:
        """Rows in the order of the segments. A segment with no row is listed under `empty` or `unreadable`."""
        raise NotImplementedError

    def in_shares(self, segments: Sequence[Segment], work: Work) -> Iterator[Appearances]:
        """The same, a few segments at a time, so that they can be cached as they come and spread over a cluster."""
        size = _SHARE if work.cluster else _SHARE * work.cores
        shares = [segments[start : start + size] for start in range(0, len(segments), size)]
        job = partial(self.extract, work=work.for_a_share())
        return work.reported(f"Extracting with {self.title()}", shares, work.each(job, shares))

    def training_segments(self, segments: Sequence[Segment], work: Work) -> Sequence[Segment]:
        """Those that the later parts are to learn from."""
        return segments


class NetworkExtractor(Extractor):
    model: str = ""  # empty means the default; fitting pins it to the installed weights

    @property
    def trains(self) -> bool:
        """Whether fitting makes its network, in which case the system's folder carries that."""
        return False

    def title(self) -> str:
        return self.model.partition("@")[0] or super().title()

    def extract(self, segments: Sequence[Segment], work: Work) -> Appearances:
        return Appearances.join(list(self._spread(segments, work)))

    def in_shares(self, segments: Sequence[Segment], work: Work) -> Iterator[Appearances]:
        overridden = type(self).extract is not NetworkExtractor.extract  # by a user's subclass
        return super().in_shares(segments, work) if overridden else self._spread(segments, work)

    def _spread(self, segments: Sequence[Segment], work: Work) -> Iterator[Appearances]:
        raise NotImplementedError

    def check_training(self, segments: Sequence[Segment]) -> None:
        """Raises an `InputError` if it `trains`, and cannot on these."""

    def installed_model(self) -> "Model":
        from sameone.models.store import find_model

        if self.model == _FOREIGN:
            raise InputError("this system was fitted on another program's embeddings, so it can only score such files")
        return find_model(self.model, self.modality)

    def check_installed(self) -> None:
        self.installed_model()

    def adopt(self, found: Appearances) -> None:
        check_same_model(self.installed_model().id if self.model else "", found.model)
        self.model = found.model or self.model or _FOREIGN


def settled(resolve: Callable[[], Precision], work: Work) -> Precision:
    """The arithmetic is chosen once, on a machine that will do the work, or every worker would try them all."""
    return next(work.each(call, [resolve])) if work.precision != "float32" else "float32"
