"""Calibrates `verify` on a reference population."""

from collections.abc import Sequence
from pathlib import Path

from sameone.calibration.calibrators import Stages
from sameone.calibration.caution import Caution
from sameone.corpus.appearances import Appearances
from sameone.corpus.data import Place, as_list, described, joined, read_data
from sameone.corpus.segments import Segment
from sameone.errors import InputError
from sameone.runtime.work import Precision, Progress, Work
from sameone.storage.files import check_new_folder
from sameone.system.base import SYSTEM_FILE, System
from sameone.system.fitting import fit_system
from sameone.system.recipe import read_recipe
from sameone.workflows.choosing import configured
from sameone.workflows.reference import originals, simulated


def read_reference(places: Sequence[Place]) -> list[Segment]:
    """The simulated recordings to calibrate on. Too few people are refused here, before any costly work."""
    data = joined((read_data(place) for place in places), keep_apart=True)
    if isinstance(data, Appearances):
        raise InputError(
            "a reference must be recordings, to be passed through channels; `sameone fit` takes embeddings"
        )
    return simulated(data)


def calibrated(
    reference: list[Segment], name: str, work: Work, model: str | None, vad: str | None = None, matched: bool = False
) -> System:
    system = configured(read_recipe("reference"), model, vad)
    for stage in system.calibrator.stages if matched and isinstance(system.calibrator, Stages) else ():
        if isinstance(stage, Caution):
            stage.trust = stage.wideband_trust = 1.0
    fit_system(system, reference, None, None, work, name)
    system.left_out = originals(system.left_out)
    return system


def calibrate(
    data: Place | Sequence[Place],
    output: Place | None = None,
    *,
    matched: bool = False,
    voice_model: str | None = None,
    vad: str | None = None,
    precision: Precision = "auto",
    device: str = "cpu",
    jobs: int | None = None,
    progress: Progress | None = None,
) -> System:
    """A system for `verify`, from labelled recordings. It changes no default.

    `matched` says that the recordings to be verified come from this same population, so that evidence for `same`
    need not be weakened.
    """
    if output is not None:
        check_new_folder(Path(output), (SYSTEM_FILE,))
    work = Work(jobs, precision, progress, device)
    system = calibrated(read_reference(as_list(data)), described(as_list(data)), work, voice_model, vad, matched)
    if output is not None:
        system.save(output)
    return system
