"""From a frame to the faces in it: each cut out, with its size, pose and quality."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image

from sameone.arrays import Array, Floats
from sameone.face.geometry import Faces, box_cuts, chips
from sameone.features.framing import Framing
from sameone.media.sight import Frame
from sameone.models.vision import PictureNetwork

Detector = Callable[[Image.Image, bool], Faces]  # the flag says that it is a photo, and worth more time

LEAST_SIZE = 6  # pixels between the eyes
MOST_TURNED = 60  # degrees
_PLAINLY_UPRIGHT, _CLEARLY_BETTER = 0.9, 0.02  # scores: detectors also fire, more weakly, on a face on its side
_TURNS = {1j: Image.Transpose.ROTATE_90, -1j: Image.Transpose.ROTATE_270, -1: Image.Transpose.ROTATE_180}


@dataclass(eq=False)
class View:
    """One face in one frame. Lengths are in the file's pixels."""

    chip: Array
    time: float
    box: Floats  # left, top, right, bottom
    size: float  # between the eyes
    yaw: float
    pitch: float
    quality: float
    prominence: float  # the share of the frame that it covers
    off_centre: float  # 0 in the middle, and 1 at an edge
    mirrored: bool = False  # whether the network is to see it so
    vector: Floats | None = None

    @property
    def fault(self) -> str | None:
        if self.size < LEAST_SIZE:
            return f"too small ({self.size:.0f} pixels between the eyes, where {LEAST_SIZE} are needed)"
        if (turned := max(abs(self.yaw), abs(self.pitch))) > MOST_TURNED:
            return f"turned too far away ({turned:.0f} degrees, where {MOST_TURNED} is the most)"
        return None

    @property
    def salience(self) -> float:
        """A picture's subject is large, and near its middle."""
        return self.prominence * float(np.exp(-3 * self.off_centre**2))


def _quality(chip: Array, size: float, score: float) -> float:
    """About 0 for a good snapshot. The weights are those that best predicted a true pair's score on degraded photos."""
    side = len(chip)
    grey = np.asarray(
        Image.fromarray(chip)
        .convert("L")
        .resize((32, 36), Image.Resampling.BOX, (0.21 * side, 0.29 * side, 0.79 * side, 0.93 * side)),
        np.float32,
    )
    detail = np.abs(np.diff(grey, 2, axis=0)).mean() + np.abs(np.diff(grey, 2, axis=1)).mean()
    return float(
        np.log(min(size, 40) / 40) + 0.6 * np.log(detail / 24 + 1e-3) - 2 * np.log(max(1 - score, 0.05) / 0.07)
    )


@dataclass(frozen=True)
class Viewer:
    detect: Detector
    framing: Framing
    hopenet: PictureNetwork | None = None

    def views(self, frames: Iterable[Frame]) -> Iterator[list[View]]:
        """Of each frame, the most salient first. The first plain face settles which way up a video is."""
        turn: complex | None = None
        for frame in frames:
            photo = frame.time is None
            faces = self._turned(frame.image, turn or 1, photo)
            if turn is None:
                turn, faces = self._right_way_up(frame.image, faces, photo)
            yield sorted(self._described(frame, faces), key=lambda view: -view.salience)

    def _turned(self, image: Image.Image, turn: complex, photo: bool) -> Faces:
        if turn == 1:
            return self.detect(image, photo)
        turned = image.transpose(_TURNS[turn])
        return self.detect(turned, photo).moved(turn, (complex(*image.size) - turn * complex(*turned.size)) / 2)

    def _right_way_up(self, image: Image.Image, upright: Faces, photo: bool) -> tuple[complex | None, Faces]:
        if (score := upright.scores.max(initial=0)) >= _PLAINLY_UPRIGHT:
            return 1, upright
        glance = image.reduce(max(1, min(image.size) // (480 if photo else 240)))
        scores = {turn: self._turned(glance, turn, photo).scores.max(initial=0) for turn in _TURNS}
        best = max(scores, key=lambda turn: scores[turn])
        if scores[best] >= max(score + _CLEARLY_BETTER, _PLAINLY_UPRIGHT - _CLEARLY_BETTER):
            return best if scores[best] >= _PLAINLY_UPRIGHT else None, self._turned(image, best, photo)
        return None, upright

    def _poses(self, image: Image.Image, faces: Faces) -> Floats:
        if self.hopenet is None:
            return faces.poses()
        logits = np.stack(self.hopenet(np.stack(box_cuts(image, faces, 224, margin=0.25))).to_tuple()[:2], axis=1)
        odds = np.exp(logits - logits.max(axis=2, keepdims=True))
        return 3 * odds @ np.arange(66) / odds.sum(axis=2) - 99

    def _described(self, frame: Frame, faces: Faces) -> Iterator[View]:
        if not len(faces):
            return
        image, extent = frame.image, np.tile(frame.image.size, 2)
        facts = chips(image, faces, self.framing), faces.boxes.clip(0, extent), faces.sizes() * frame.scale
        for chip, box, size, (yaw, pitch), score in zip(*facts, self._poses(image, faces), faces.scores, strict=True):
            left, top, right, bottom = box / extent
            place = (right - left) * (bottom - top), float(np.hypot(left + right - 1, top + bottom - 1))
            measures = size, yaw, pitch, _quality(chip, size, score)
            yield View(chip, frame.time or 0.0, box * frame.scale, *measures, *place)
