"""From labelled recordings or photos to a model folder."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sameone.corpus.appearances import Appearances
from sameone.corpus.data import Place, as_list, joined, open_to, read_data
from sameone.corpus.segments import Segment
from sameone.errors import InputError, MediaError, examples
from sameone.features.framing import Framing
from sameone.media.contents import Modality
from sameone.media.recording import Command
from sameone.media.sound import Sound
from sameone.models import store
from sameone.runtime.devices import require_torch
from sameone.runtime.work import Progress, Work
from sameone.storage.files import check_new_folder
from sameone.storage.settings import parsed
from sameone.training.config import Config, Stage, read_config
from sameone.training.schedules import held
from sameone.voice.extractor import listener_for
from sameone.workflows.calibrating import calibrated, read_references

if TYPE_CHECKING:
    from sameone.training.networks import Start

_TELEPHONE_RATE = 8000
_SOURCES = {
    "cts": "telephone speech (source_type cts, or 8 kHz)",
    "afv": "wideband speech (source_type afv, or over 8 kHz)",
}
_CURVES, _HISTORY, _SKIPPED = "training.html", "history.tsv", "skipped.tsv"


@dataclass(frozen=True)
class Trained:
    folder: Path
    model: str  # name@fingerprint
    history: list[dict[str, Any]]  # a row for each epoch
    skipped: dict[str, str]  # the recordings that could not be used, and why


def checked_labels(segments: Sequence[Segment], modality: Modality) -> list[Segment]:
    segments = open_to(segments, modality)
    if unlabelled := [segment.id for segment in segments if not segment.labels.get("subject")]:
        remedy = "give a folder with a subfolder for each person, or a table with a subjectid column"
        raise InputError(f"training needs to know who is in {examples(unlabelled)}; {remedy}")
    return segments


def _read(places: Sequence[Place], modality: Modality) -> list[Segment]:
    data = joined((read_data(place) for place in places), keep_apart=True) if places else []
    if isinstance(data, Appearances):
        raise InputError("a network is trained on recordings; `sameone fit` takes embeddings")
    return checked_labels(data, modality)


@lru_cache(maxsize=1 << 20)
def _source_type(path: str | Command, stamp: str) -> str:
    with suppress(MediaError), Sound("", path).opened() as stream:
        return "cts" if stream.rate <= _TELEPHONE_RATE else "afv"
    return ""


def _label(segment: Segment, name: str) -> str:
    """Where no label gives the source, the sample rate does."""
    if name == "source_type" and not segment.labels.get(name) and isinstance(segment.sound.content, str | Command):
        return _source_type(segment.sound.content, segment.stamp(()))
    return segment.labels.get(name, "").lower()


def _for_stage(stage: Stage, data: Sequence[Segment], modality: Modality) -> Iterator[Segment]:
    every = _read(stage.data, modality) if stage.data else data
    return (each for each in every if all(_label(each, name) == value.lower() for name, value in stage.only.items()))


def check_trainable(config: Config, data: Sequence[Segment], modality: Modality) -> None:
    for stage in config.stage:
        speakers = (each.labels["subject"] for each in _for_stage(stage, data, modality))
        first = next(speakers, None)
        if all(speaker == first for speaker in speakers):
            kinds = [_SOURCES.get(value.lower(), f"the {name} {value}") for name, value in stage.only.items()]
            wanted = f" with {' and '.join(kinds)}" if kinds else ""
            raise InputError(
                f"{stage.name}: training needs two or more speakers{wanted}, and there are {int(bool(first))}"
            )


def _divided(
    config: Config, data: Sequence[Segment], validating: list[Segment], modality: Modality
) -> tuple[list[list[Segment]], list[Segment]]:
    """Each stage's recordings, and those for validation, which are like the last stage's."""
    from sameone.training.validation import hold_out

    stages = [list(_for_stage(stage, data, modality)) for stage in config.stage]
    if validating:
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
    plan, folder, work = (
        read_config(config, parsed(settings)),
        Path(output),
        Work(jobs, progress=progress, device=device),
    )
    plan = plan.model_copy(update={"start": str(start)}) if start else plan
    from sameone.training import checkpoints, faces, networks

    ours = (checkpoints.CHECKPOINT, _CURVES, _HISTORY, _SKIPPED)
    finished = (networks.WEIGHTS, store.CARD, store.LAYERS, store.ONNX, store.SYSTEM)
    check_new_folder(folder, ours + finished if (folder / checkpoints.CHECKPOINT).exists() else ours)
    modality: Modality = "face" if faces.is_for_faces(plan) else "voice"
    references, _ = read_references(as_list(reference), [modality])
    segments = _read(as_list(data) if not all(stage.data for stage in plan.stage) else [], modality)
    trained = train_network(plan, segments, _read(as_list(dev), modality), folder, work)
    if trained and references:
        calibrated(references[modality], modality, work, trained.model).save(folder / store.SYSTEM)
    return trained


def starting_point(plan: Config) -> tuple[Modality, "Start"]:
    from sameone.training import faces, networks

    return (
        ("face", faces.starting_point(plan)) if faces.is_for_faces(plan) else ("voice", networks.starting_point(plan))
    )


def train_network(
    plan: Config, data: Sequence[Segment], dev: list[Segment], folder: Path, work: Work
) -> Trained | None:
    from sameone.report.training import write_curves
    from sameone.training import checkpoints, crops, faces, loop, networks, processes, stream, validation

    modality, origin = starting_point(plan)
    check_trainable(plan, data, modality)
    by_stage, validating = _divided(plan, data, dev, modality)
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

    with processes.team(work.device, work.cores) as team:
        if small := [stage.name for stage in plan.stage if stage.batch < 2 * team.size]:
            raise InputError(f"{small[0]}: the batch must hold two crops for each of the {team.size} processes")
        unfinished = team.leads and state.stage < len(streams)
        checks = validation.Validation(validating, example) if validating and unfinished else None
        state.skipped |= checks.skipped if checks else {}
        folder.mkdir(0o700, parents=True, exist_ok=True)
        shown = (team.leads and work.progress) or (lambda *_: None)
        run = loop.Run(
            plan, origin, streams, lambda stage: cropper(stage.augment), checks, team, folder, state, shown, report
        )
        network = run.train()
    if not team.leads:
        return None
    networks.export(network, origin.front_end, folder)
    model = store.find_model(str(folder.resolve()), modality)
    return Trained(folder, model.id, state.history, state.skipped)
