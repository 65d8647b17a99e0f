"""Calibrates `verify` on a reference population."""

from collections.abc import Sequence
from pathlib import Path

from sameone.calibration.calibrators import Stages
from sameone.calibration.caution import Caution
from sameone.corpus.appearances import Appearances
from sameone.corpus.data import Place, as_list, described, holding, joined, read_data
from sameone.corpus.evaluation import TRACK_OF, Track
from sameone.corpus.segments import Segment
from sameone.errors import InputError
from sameone.media.contents import Modality, checked_modality
from sameone.runtime.work import Precision, Progress, Work
from sameone.system.base import System, check_new_system
from sameone.system.fitting import fit_system
from sameone.system.recipe import read_recipe
from sameone.system.tracks import ByTrack
from sameone.workflows.choosing import configured
from sameone.workflows.reference import originals, simulated


class Reference:
    """Labelled recordings and photos. Too few people are refused at once, before any costly work."""

    def __init__(self, segments: Sequence[Segment], name: str) -> None:
        self.segments, self.name = segments, name

    @classmethod
    def read(cls, places: Sequence[Place], modality: Modality) -> "Reference | None":
        """Of those places that hold the modality, if any do."""
        sets = {}
        for place in places:
            if isinstance(data := read_data(place, TRACK_OF[modality]), Appearances):
                raise InputError(
                    "a reference must be media, to be passed through channels; `sameone fit` takes embeddings"
                )
            if segments := list(holding(data, modality)):
                sets[place] = segments
        every = joined(sets.values(), keep_apart=True)
        assert not isinstance(every, Appearances)
        return cls(simulated(every, modality), described(list(sets))) if every else None


def read_references(
    places: Sequence[Place], wanted: Sequence[Modality]
) -> tuple[dict[Modality, Reference], dict[str, str]]:
    """For each modality that the places can calibrate, and why the others cannot be. It is an error if none can."""
    references, faults = {}, {}
    for modality in wanted if places else ():
        try:
            if reference := Reference.read(places, modality):
                references[modality] = reference
        except InputError as error:
            faults[f"every {modality}"] = str(error)
    if places and wanted and not references:
        raise InputError(next(iter(faults.values()), f"{described(places)}: holds no {wanted[0]}s to calibrate on"))
    return references, faults


def calibrated(
    reference: Reference,
    modality: Modality,
    work: Work,
    model: str | None,
    vad: str | None = None,
    matched: bool = False,
) -> System:
    system = configured(read_recipe("reference", TRACK_OF[modality]), model, vad, model, strict=False)
    for stage in system.calibrator.stages if matched and isinstance(system.calibrator, Stages) else ():
        if isinstance(stage, Caution):
            stage.trust = stage.wideband_trust = 1.0
    fit_system(system, list(reference.segments), None, None, work, reference.name)
    system.left_out = originals(system.left_out)
    return system


def calibrate(
    data: Place | Sequence[Place],
    output: Place | None = None,
    *,
    matched: bool = False,
    modality: str | None = None,
    voice_model: str | None = None,
    face_model: str | None = None,
    vad: str | None = None,
    precision: Precision = "auto",
    device: str = "cpu",
    jobs: int | None = None,
    progress: Progress | None = None,
) -> System:
    """A system for `verify`, from labelled recordings, photos or both. It changes no default.

    `matched` says that the recordings to be verified come from this same population, so that evidence for `same`
    need not be weakened.
    """
    if output is not None:
        check_new_system(Path(output))
    work, models = Work(jobs, precision, progress, device), {"voice": voice_model, "face": face_model}
    references, faults = read_references(as_list(data), [checked_modality(modality)] if modality else list(TRACK_OF))
    systems: dict[Track, System] = {}
    for each, reference in references.items():
        try:
            systems[TRACK_OF[each]] = calibrated(reference, each, work, models[each], vad, matched)
        except InputError as error:
            if models[each]:
                raise
            faults = {f"every {each}": str(error)} | faults
    if not systems:
        raise InputError(next(iter(faults.values()), "there is no data to calibrate on"))
    system = ByTrack.of(systems)
    system.left_out |= faults
    if output is not None:
        system.save(output)
    return system
