"""From media to embeddings."""

from dataclasses import replace
from pathlib import Path

from sameone.corpus.appearances import Appearances
from sameone.corpus.data import Place, read_data
from sameone.corpus.embeddings import write_embeddings
from sameone.corpus.evaluation import TRACK_OF
from sameone.errors import InputError, examples
from sameone.media.contents import checked_modality
from sameone.runtime.cluster import Scheduler
from sameone.runtime.jobs import job
from sameone.runtime.work import Precision, Progress
from sameone.storage.files import check_new_file
from sameone.system.fitting import gather
from sameone.workflows.choosing import SystemChoice, configured, system_for


def embed(
    data: Place,
    output: Place | None = None,
    *,
    appearances: bool = False,
    modality: str | None = None,
    system: SystemChoice | None = None,
    voice_model: str | None = None,
    face_model: str | None = None,
    vad: str | None = None,
    precision: Precision = "auto",
    device: str = "cpu",
    jobs: int | None = None,
    scheduler: Scheduler | None = None,
    progress: Progress | None = None,
) -> Appearances:
    """One row for each segment or, with `appearances`, for each channel, and each voice or face in it.

    The `modality` is `face` if only a face model is named or the data holds no sound, and otherwise `voice`.
    Segments that give no row are in the result's `empty` and `unreadable`. Embeddings as `data` are only converted.
    """
    if output is not None:
        check_new_file(output := Path(output))
        if output.suffix.lower() not in ((".npz",) if appearances else (".npz", ".ark")):
            raise InputError(f"{output}: the output must end in .npz{'' if appearances else ' or .ark'}")
    wanted = checked_modality(modality) if modality else "face" if face_model and not voice_model else None
    found = read_data(data, TRACK_OF[wanted or "voice"])
    if not isinstance(found, Appearances):
        segments = [replace(segment, several_people=appearances) for segment in found]
        chosen = configured(
            system_for(found, system, voice_model, face_model, wanted and TRACK_OF[wanted]).copy(), vad=vad
        )
        with job(jobs, precision, progress, device, scheduler) as work:
            found, *others = gather(chosen, segments, work).values()
        if others:
            raise InputError("this system has several extractors; name a model with --voice-model instead")
    if not len(found):
        causes = examples(f"{name}: {why}" for name, why in {**found.unreadable, **found.empty}.items())
        raise InputError(f"nothing could be embedded: {causes or 'it holds only photos'}")
    if output:
        write_embeddings(found, output, appearances)
    return found if appearances else found.main()
