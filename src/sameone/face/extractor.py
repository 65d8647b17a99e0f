"""The extractor of face embeddings."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any, Literal, Self

import numpy as np

from sameone.corpus.appearances import Appearances
from sameone.corpus.segments import Segment, spans_text
from sameone.errors import MediaError
from sameone.face.census import Census
from sameone.face.mtcnn import Mtcnn
from sameone.face.views import View, Viewer
from sameone.face.watching import Person, Tracks, Watcher
from sameone.face.yunet import YuNet
from sameone.features.framing import Framing
from sameone.media.contents import NO_PICTURES
from sameone.media.sight import Frame, Sight
from sameone.models import store, vision
from sameone.models.store import Model, find_model
from sameone.parts import learned
from sameone.runtime.work import Precision, Work
from sameone.voice.base import NetworkExtractor, settled

_NO_CHIP = np.zeros(0)
_AT_ONCE = 16  # faces
_MOST_SEARCHED = 60  # frames of a reference video, for a face to degrade
_DETECTORS = {"yunet": ("yunet",), "mtcnn": ("mtcnn-pnet", "mtcnn-rnet", "mtcnn-onet")}


@dataclass(frozen=True)
class Finder:
    """The models that find faces. Unlike compiled networks, they can be sent to another process."""

    detectors: tuple[Model, ...]
    hopenet: Model | None = None

    @classmethod
    def named(cls, detector: str, pose: str = "landmarks") -> "Finder":
        by_network = pose == "hopenet" or (pose == "auto" and "hopenet" in store.installed())
        detectors = tuple(find_model(name, "detector") for name in _DETECTORS[detector])
        return cls(detectors, find_model("hopenet", "pose") if by_network else None)

    def viewer(self, framing: Framing, threads: int, precision: Precision = "float32") -> Viewer:
        networks = [vision.picture_network(model, threads=threads) for model in self.detectors]
        hopenet = vision.picture_network(self.hopenet, threads=threads) if self.hopenet else None
        if len(networks) > 1:
            return Viewer(Mtcnn(*networks), framing, hopenet)
        return Viewer(
            YuNet(networks[0], vision.picture_network(self.detectors[0], precision, threads)), framing, hopenet
        )


class FaceExtractor(NetworkExtractor):
    """One row for each person, numbered in `face` from the most salient. `unseen` counts those who cannot be used."""

    modality = "face"
    labels_read = ()

    detector: Literal["yunet", "mtcnn"] = "yunet"
    pose: Literal["landmarks", "hopenet", "auto"] = "landmarks"  # `auto` is Hopenet, if it is installed when fitting
    video: Watcher = dataclasses.field(default_factory=Tracks)
    finders_: list[str] = learned()

    def fit(self, segments: Sequence[Segment], work: Work) -> Self:
        finder = Finder.named(self.detector, self.pose)
        self.model, self.pose = self.installed_model().id, "hopenet" if finder.hopenet else "landmarks"
        self.finders_ = [model.id for model in (*finder.detectors, finder.hopenet) if model]
        return self

    def check_installed(self) -> None:
        super().check_installed()
        Finder.named(self.detector, self.pose)

    def _precision(self, work: Work) -> Precision:
        return settled(partial(vision.resolve, self.installed_model(), work.precision), work)

    def basis(self, work: Work) -> object:
        finder = Finder.named(self.detector, self.pose)
        models = self.installed_model(), *finder.detectors, finder.hopenet
        return [model.fingerprint for model in models if model], self._precision(work)

    def _spread(self, segments: Sequence[Segment], work: Work) -> Iterator[Appearances]:
        model, finder = self.installed_model(), Finder.named(self.detector, self.pose)
        job = partial(_extract, model, finder, self.video, self._precision(work), work.exhibits)
        return work.spread_in_threads("Embedding faces", job, segments) if segments else iter([job([], 1)])


def _boxed(segment: Segment, threads: int) -> Iterator[Frame]:
    """The frame at each box's time, cut down to the box with a margin."""
    boxes = sorted(segment.boxes, reverse=True)
    for frame in Sight.like(segment.sound).frames(0, [(time, time + 1) for time, *_ in boxes], threads):
        while boxes and (frame.time is None or frame.time >= boxes[-1][0]):
            corners = np.array(boxes.pop()[1:]) / frame.scale
            around = corners + np.tile(corners[2:] - corners[:2], 2) * [-0.4, -0.4, 0.4, 0.4]
            yield replace(frame, image=frame.image.crop(tuple(around.clip(-9999, 9999).round())))
        if not boxes:
            return


def _frames(segment: Segment, viewer: Viewer, every: float, threads: int) -> Iterator[Frame]:
    if segment.boxes:
        return _boxed(segment, threads)
    frames = Sight.like(segment.sound).frames(every, segment.spans, threads)
    if not segment.degrade:
        return frames
    for frame in islice(frames, _MOST_SEARCHED):
        if views := next(viewer.views([frame])):
            box, eyes = views[0].box / frame.scale, views[0].size / frame.scale
            centre = np.tile((box[:2] + box[2:]) / 2, 2)
            around = (centre + 3 * eyes * np.array([-1, -1, 1, 1])).clip(0, np.tile(frame.image.size, 2))
            return iter([Frame(segment.degrade(frame.image.crop(tuple(around.round())), eyes))])
    return iter([])


def _extract(
    model: Model,
    finder: Finder,
    watcher: Watcher,
    precision: Precision,
    exhibits: bool,
    segments: Sequence[Segment],
    threads: int,
) -> Appearances:
    viewer = finder.viewer(model.framing, threads, precision)
    network = vision.picture_network(model, precision, threads)

    def embed(views: Sequence[View]) -> None:
        for start in range(0, len(views), _AT_ONCE):
            batch = views[start : start + _AT_ONCE]
            pixels = np.stack([view.chip[:, ::-1] if view.mirrored else view.chip for view in batch])
            for view, vector in zip(batch, network(pixels)[0], strict=True):
                view.vector, view.chip = vector.ravel(), view.chip if exhibits else _NO_CHIP

    empty, unreadable = dict[str, str](), dict[str, str]()
    seen: list[tuple[Segment, list[View] | list[Person], Census]] = []
    for segment in segments:
        census = Census()
        try:
            frames = _frames(segment, viewer, watcher.every, threads)
            first = next(frames, None)
            usable = census.usable(viewer.views(chain([first] if first else [], frames)))
            if first and first.time is None:  # photos wait, to be embedded together
                seen.append(
                    (
                        segment,
                        [view for views in usable for view in views][: None if segment.several_people else 1],
                        census,
                    )
                )
            else:
                seen.append((segment, watcher.watch(usable, embed), census))
        except MediaError as error:
            (empty if error.cause == NO_PICTURES else unreadable)[segment.id] = error.cause
    embed([each for _, found, _ in seen for each in found if isinstance(each, View)])
    rows = []
    for segment, found, census in seen:
        people = [Person.of(each) if isinstance(each, View) else each for each in found]
        people.sort(key=lambda person: -person.salience)
        objection = census.objection(people[0].salience if people else 0)
        if not people or (objection and not segment.several_people):
            empty[segment.id] = objection or "no face was found"
            continue
        shared = {"id": segment.id, "unseen": census.missed, "unseen_prominence": float(census.prominence)}
        for number, person in enumerate(people[: None if segment.several_people else 1], 1):
            rows.append(_row(person, exhibits) | shared | {"face": number})
    return Appearances.of_rows(rows, model.id, empty, unreadable, segments)


def _row(person: Person, exhibits: bool) -> dict[str, Any]:
    best, spans = person.views[0], [(start, max(end, start + 0.01)) for start, end in person.spans if person.end]
    # A margin loss gives short vectors to faces that it cannot place, so the norm is a measure of quality too.
    norm = np.log(np.mean([np.linalg.norm(np.array(view.vector)) for view in person.views]) + 1e-9)
    measures = {"size": best.size, "quality": best.quality, "norm": norm, "yaw": best.yaw, "pitch": best.pitch}
    measures |= {"time": best.time, "start": person.start, "end": person.end, "prominence": person.prominence}
    row: dict[str, Any] = {name: float(value) for name, value in measures.items()}
    row |= dict(zip(("left", "top", "right", "bottom"), best.box.round().astype(int).tolist(), strict=True))
    return (
        row
        | {"vector": person.vector, "views": len(person.views)}
        | ({"chip": best.chip, "spans": spans_text(spans)} if exhibits else {})
    )
