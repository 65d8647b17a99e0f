"""Reads and checks all that a run needs, before any work."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sameone.arrays import Floats
from sameone.calibration.calibrators import ByCondition
from sameone.calibration.logistic import Logistic
from sameone.corpus.appearances import CONDITIONS, Appearances
from sameone.corpus.data import Data, subjects_of
from sameone.corpus.evaluation import Track
from sameone.corpus.nist import Package
from sameone.corpus.segments import Segment
from sameone.errors import InputError, unknown_name
from sameone.metrics.protocols import find_protocol
from sameone.metrics.scoring import check_key
from sameone.parts import Part, part_name
from sameone.system.base import System
from sameone.workflows.casting import check_training
from sameone.workflows.evaluating import trial_people
from sameone.workflows.outputs import ScoredList


def _parts_of(value: Any) -> Iterator[Part]:
    if isinstance(value, Part):
        yield value
        value = value.settings()
    for item in value.values() if isinstance(value, Mapping) else value if isinstance(value, Sequence) else ():
        yield from () if isinstance(item, str) else _parts_of(item)


def _check_conditions(system: System) -> None:
    parts = list(_parts_of(system))
    if any(":" in part_name(type(part)) for part in parts):
        return  # a user's part may add any
    known = {*CONDITIONS, *(part.settings().get("label", "band") for part in parts)}
    for part in parts:
        for key in ("shifts", "scales") if isinstance(part, Logistic) else ("by",):
            for name in part.settings().get(key, ()):
                if name.removesuffix("_match" * (not isinstance(part, ByCondition))) not in known:
                    raise InputError(f"{part_name(type(part))}.{key}: {unknown_name('condition', name, known)}")


@dataclass(frozen=True)
class Plan:
    """One submission."""

    track: Track
    alternate: bool
    system: System
    fitted: bool  # or else the installed models' own system is used as it is
    package: Package
    development: Package | None
    protocol: str

    def check(self, training: Data | None) -> None:
        for each in (self.package, self.development):
            if each and each.table.has_key:
                check_key(each.table, find_protocol(self.protocol))
        if self.development and not self.development.table.has_key:
            raise InputError(f"{self.development.table.path}: has no trial key beside it, and calibration needs one")
        if not self.system.calibrated:
            raise InputError(
                "a submission holds LLRs: it needs a recipe with a calibrator, and --dev or --train to fit it"
            )
        for extractor in self.system.extractors():
            extractor.check_installed()
        if not isinstance(training, Appearances):
            _check_conditions(self.system)
        check_training(self.system, training)

    @property
    def title(self) -> str:
        return "alternate " * self.alternate + self.track

    def blind(self) -> list[Segment]:
        """Of the segment key, only the subjects are kept, to flag any that were fitted on."""
        return [replace(each, labels={"subject": each.labels.get("subject", "")}) for each in self.package.segments]

    def listed(self, package: Package, llrs: Floats, warning: str | None = None) -> ScoredList:
        keyed = package.table.has_key
        people = (
            trial_people(package.table, package.enrollment, subjects_of(package.segments), package.trials)
            if keyed
            else None
        )
        return ScoredList(package.table, llrs, self.protocol, people, warning)
