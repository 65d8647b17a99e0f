"""The kind of part that finds appearances in segments."""

from collections.abc import Sequence
from typing import Self

from sameone.corpus.appearances import Appearances
from sameone.corpus.segments import Segment
from sameone.parts import Part
from sameone.runtime.work import Work


class Extractor(Part):
    def fit(self, segments: Sequence[Segment], work: Work) -> Self:
        """Learns from segments that each hold one person. Most extractors need not."""
        return self

    def adopt(self, found: Appearances) -> None:
        """Takes the place of `fit` when the system is fitted on embeddings."""

    def extract(self, segments: Sequence[Segment], work: Work) -> Appearances:
        """Rows in the order of the segments. A segment with no row is listed under `empty` or `unreadable`."""
        raise NotImplementedError
