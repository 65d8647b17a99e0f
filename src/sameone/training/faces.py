"""What the training loop needs for faces: the network to start from, and batches of aligned, augmented cuts."""

from dataclasses import dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from cachetools import LRUCache, cached
from numpy.random import Generator
from PIL import Image

from sameone.arrays import Array, Floats
from sameone.corpus.segments import Segment
from sameone.errors import InputError, MediaError, unknown_name
from sameone.face.extractor import Finder
from sameone.face.geometry import TEMPLATE_EYES, TEMPLATE_SIDE
from sameone.face.views import Viewer
from sameone.features import degrade
from sameone.features.framing import FACE_FRAMINGS, Framing
from sameone.media.sight import Sight
from sameone.models import store, vision_files
from sameone.models.catalogue import recognise
from sameone.nets.vision import FACE_NETWORKS, vision_network
from sameone.storage.files import sha256
from sameone.training.config import Augment, Config
from sameone.training.crops import Batch, Order
from sameone.training.networks import WEIGHTS, Start, own_network

_CACHE_BYTES = 1 << 30  # in each process: 28,000 faces
_MOST_FRAMES = 20  # of a video, a second apart


def _origin(start: str) -> tuple[store.Model | None, str]:
    """The face model to start from, or else the name of the framing that a published checkpoint has."""
    if Path(start).is_file():
        entry = recognise(sha256(Path(start)))
        return None, entry.front_end if entry and entry.kind == "face" else ""
    model = (
        store.Model.open(Path(start))
        if start and Path(start, store.CARD).is_file()
        else store.installed().get(start.lower())
    )
    return model if model and model.kind == "face" else None, ""


def is_for_faces(config: Config) -> bool:
    network, features = (str(table.get("name", "")).lower() for table in (config.network, config.features))
    return network in FACE_NETWORKS or features in FACE_FRAMINGS or any(_origin(config.start))


def starting_point(config: Config) -> Start:
    settings, (model, published) = dict(config.network), _origin(config.start)
    name = str(settings.pop("name", ""))
    for key in config.features.keys() - {"name"}:
        raise unknown_name("key for a face network's [features]", key, ["name"])
    style = str(
        config.features.get("name") or published or ("facenet" if name.lower() == "facenet" else "arcface")
    ).lower()
    if style not in FACE_FRAMINGS:
        raise unknown_name("face front end", style, FACE_FRAMINGS)
    framing = model.framing if model and not config.features else FACE_FRAMINGS[style]
    if name and ":" not in name and name.lower() not in FACE_NETWORKS:
        raise unknown_name("face network", name, FACE_NETWORKS)
    shape = (2, 3, framing.size, framing.size)
    torch.manual_seed(config.seed)
    network = own_network(name, settings, shape) if ":" in name else vision_network(name, settings) if name else None
    if config.start:
        checkpoint = model.folder / WEIGHTS if model else Path(config.start)
        if not checkpoint.is_file():
            raise InputError(
                f"{config.start}: a face network starts from its PyTorch checkpoint, or a folder from `train`"
            )
        network = vision_files.loaded(checkpoint, network)
    if network is None:
        raise InputError("the config needs a `name` under [network], or a model to `start` from")
    with torch.no_grad():
        return Start(network, framing, network.eval()(torch.zeros(shape)).shape[1], bool(config.start))


@cache
def _viewer(framing: Framing) -> Viewer:
    return Finder.named("yunet").viewer(framing, 1)


@cached(
    LRUCache(_CACHE_BYTES, lambda chips: 500 + chips.nbytes),
    key=lambda framing, each: (framing, each.sound, each.spans),
)
def _chips(framing: Framing, segment: Segment) -> Array:
    """The main face of each frame. A photo of the network's own size is taken as cut out already."""
    frames = list(islice(Sight.like(segment.sound).frames(1, segment.spans), _MOST_FRAMES))
    if frames and frames[0].time is None and frames[0].image.size == (framing.size,) * 2:
        return np.asarray(frames[0].image)[None]
    if not (found := [views[0].chip for views in _viewer(framing).views(frames) if views and not views[0].fault]):
        raise MediaError(segment.sound.name, "no usable face was found")
    return np.stack(found)


def example(framing: Framing, segment: Segment) -> Floats:
    return framing.scaled(_chips(framing, segment)[0])


@dataclass(frozen=True)
class FaceCropper:
    framing: Framing
    augment: Augment

    def __call__(self, order: Order) -> Batch:
        usable, skipped = order.usable(partial(_chips, self.framing))
        rng, chosen = np.random.default_rng(order.seed), (usable * order.size)[: order.size]
        inputs = [self.framing.scaled(self._augmented(chips[rng.integers(len(chips))], rng)) for chips, _ in chosen]
        return Batch(np.array(inputs, np.float32), np.array([person for _, person in chosen], np.int64), skipped)

    def _augmented(self, chip: Array, rng: Generator) -> Array:
        if rng.random() < self.augment.degrade:
            eyes, kind = TEMPLATE_EYES * len(chip) / TEMPLATE_SIDE, str(rng.choice(degrade.KINDS))
            poor = degrade.degraded(Image.fromarray(chip), kind, eyes, rng)
            chip = np.asarray(poor.resize(chip.shape[:2], Image.Resampling.BILINEAR))
        return chip[:, ::-1] if rng.random() < self.augment.mirror else chip
