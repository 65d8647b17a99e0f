"""The kind of part that finds appearances in segments."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Self

from sameone.corpus.appearances import Appearances, check_same_model
from sameone.corpus.segments import Segment
from sameone.errors import InputError
from sameone.media.contents import Modality
from sameone.parts import Part
from sameone.runtime.work import Work

if TYPE_CHECKING:
    from sameone.models.store import Model

_FOREIGN = "(embeddings)"


class Extractor(Part):
    modality: ClassVar[Modality] = "voice"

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

    def extract_training(self, segments: Sequence[Segment], work: Work) -> Appearances | None:
        """For an extractor whose training rows are not those of `extract`."""
        return None


class NetworkExtractor(Extractor):
    model: str = ""  # empty means the default; fitting pins it to the installed weights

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
