"""From labelled recordings or photos to a model folder."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from sameone.corpus.appearances import Appearances
from sameone.corpus.data import Place, as_list, joined, open_to, read_data
from sameone.corpus.segments import Segment
from sameone.errors import InputError, examples
from sameone.features.framing import Framing
from sameone.media.contents import Modality
from sameone.models import store
from sameone.runtime.devices import require_torch
from sameone.runtime.work import Progress, Work
from sameone.storage.files import check_new_folder
from sameone.training.config import Config, read_config
from sameone.training.schedules import held
from sameone.voice.extractor import listener_for
from sameone.workflows.calibrating import calibrated, read_references

_CURVES, _HISTORY, _SKIPPED = "training.html", "history.tsv", "skipped.tsv"


@dataclass(frozen=True)
class Trained:
    folder: Path
    model: str  # name@fingerprint
    history: list[dict[str, Any]]  # a row for each epoch
    skipped: dict[str, str]  # the recordings that could not be used, and why


def _labelled(places: Sequence[Place], modality: Modality) -> list[Segment]:
    data = joined((read_data(place) for place in places), keep_apart=True)
    if isinstance(data, Appearances):
        raise InputError("a network is trained on recordings; `sameone fit` takes embeddings")
    data = open_to(data, modality)
    if unlabelled := [segment.id for segment in data if not segment.labels.get("subject")]:
        remedy = "give a folder with a subfolder for each person, or a table with a subjectid column"
        raise InputError(f"training needs to know who is in {examples(unlabelled)}; {remedy}")
    return data


def _divided(
    config: Config, data: Sequence[Place], dev: Sequence[Place], modality: Modality
) -> tuple[list[list[Segment]], list[Segment]]:
    """Each stage's recordings, and those for validation, which are like the last stage's."""
    from sameone.training.validation import hold_out

    read, stages = cache(_labelled), []
    for stage in config.stage:
        every, wanted = (
            read(stage.data or tuple(map(str, data)), modality),
            {key: value.lower() for key, value in stage.only.items()},
        )
        stages.append([each for each in every if all(each.labels.get(k, "").lower() == v for k, v in wanted.items())])
    if dev:
        validating = _labelled(dev, modality)
        heard = {segment.labels["subject"] for segments in stages for segment in segments}
        if shared := sorted(heard.intersection(segment.labels["subject"] for segment in validating)):
            raise InputError(f"these speakers are in both the training and the dev data: {examples(shared)}")
        return stages, validating
    validating = hold_out(stages[-1], config.held_out)
    spared = {(each.sound, each.channel, each.spans) for each in validating}
    remaining = [each for each in stages[-1] if (each.sound, each.channel, each.spans) not in spared]
    gone = {each.labels["subject"] for each in validating} - {each.labels["subject"] for each in remaining}
    return [
        [
            each
            for each in segments
            if each.labels["subject"] not in gone and (each.sound, each.channel, each.spans) not in spared
        ]
        for segments in stages
    ], validating


def _identity(config: Config, stages: list[list[Segment]]) -> str:
    """What must not change while a run is stopped. Paths may: a run can go on from another folder or machine."""
    moved: Any = {"data": True, "augment": {f"{kind}_files" for kind in ("noise", "music", "babble", "room")}}
    settings = config.model_dump(exclude={"checkpoint_minutes": True, "start": True, "stage": {"__all__": moved}})
    settings["network"]["name"] = Path(settings["network"].get("name", "")).name
    digest = hashlib.sha256(f"{settings}{Path(config.start).name}".encode())
    for segment in (each for segments in stages for each in segments):
        digest.update(f"{segment.id}\t{segment.labels['subject']}\n".encode(errors="surrogateescape"))
    return digest.hexdigest()


def train(
    config: Place,
    data: Place | Sequence[Place],
    output: Place,
    *,
    dev: Place | Sequence[Place] = (),
    start: Place | None = None,
    settings: Sequence[str] = (),
    reference: Place | Sequence[Place] = (),
    device: str = "cpu",
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Trained | None:
    """Trains or fine-tunes a network, or goes on with the run in `output`. `settings` are `key=value`.

    Under `torchrun`, only the first process returns the result.
    """
    require_torch("training")
    plan, folder, work = read_config(config, settings), Path(output), Work(jobs, progress=progress, device=device)
    plan = plan.model_copy(update={"start": str(start)}) if start else plan
    from sameone.report.training import write_curves
    from sameone.training import checkpoints, crops, faces, loop, networks, processes, stream, validation

    ours = (checkpoints.CHECKPOINT, _CURVES, _HISTORY, _SKIPPED)
    finished = (networks.WEIGHTS, store.CARD, store.LAYERS, store.ONNX, store.SYSTEM)
    check_new_folder(folder, ours + finished if (folder / checkpoints.CHECKPOINT).exists() else ours)
    modality: Modality = "face" if faces.is_for_faces(plan) else "voice"
    origin = (faces if modality == "face" else networks).starting_point(plan)
    references, _ = read_references(as_list(reference), [modality])
    by_stage, validating = _divided(plan, as_list(data), as_list(dev), modality)
    streams: list[stream.Stream] = []
    for number, (stage, segments) in enumerate(zip(plan.stage, by_stage, strict=True)):
        if modality == "face":
            stage = stage.model_copy(update={"augment": stage.augment.model_copy(update={"speeds": (1.0,)})})
        streams.append(
            stream.Stream(held(stage, streams[-1].stage) if stage.hold else stage, segments, (plan.seed, number))
        )
    state = checkpoints.State.read(folder, _identity(plan, by_stage))
    cropper: Any
    if isinstance(origin.front_end, Framing):
        cropper, example = partial(faces.FaceCropper, origin.front_end), partial(faces.example, origin.front_end)
    else:
        listener = listener_for(origin.front_end, plan.vad)
        cropper = partial(crops.Cropper, replace(listener, as_samples=True))
        example = partial(validation.speech_example, listener)

    def report(state: checkpoints.State) -> None:
        write_curves(folder / _CURVES, folder / _HISTORY, folder / _SKIPPED, state.history, state.skipped)

    with processes.team(device, work.cores) as team:
        if small := [stage.name for stage in plan.stage if stage.batch < 2 * team.size]:
            raise InputError(f"{small[0]}: the batch must hold two crops for each of the {team.size} processes")
        unfinished = team.leads and state.stage < len(streams)
        checks = validation.Validation(validating, example) if validating and unfinished else None
        state.skipped |= checks.skipped if checks else {}
        folder.mkdir(0o700, parents=True, exist_ok=True)
        shown = (team.leads and progress) or (lambda *_: None)
        run = loop.Run(
            plan, origin, streams, lambda stage: cropper(stage.augment), checks, team, folder, state, shown, report
        )
        network = run.train()
    if not team.leads:
        return None
    networks.export(network, origin.front_end, folder)
    model = store.find_model(str(folder.resolve()), modality)
    if references:
        calibrated(references[modality], modality, work, model.id).save(folder / store.SYSTEM)
    return Trained(folder, model.id, state.history, state.skipped)
