"""Finds faces with MTCNN's cascade of three networks (Zhang et al., 2016)."""

import numpy as np
from PIL import Image

from sameone.arrays import Floats
from sameone.face.geometry import Faces, suppressed, warped
from sameone.models.vision import PictureNetwork

_SMALLEST_FACE, _CELL, _PYRAMID = 20, 12, 0.709
_LONGEST_SIDE = 1920  # of the picture that the smallest face is measured in
_MOST_PROPOSALS = 3000


def _corrected(boxes: Floats, corrections: Floats) -> Floats:
    return boxes + corrections * np.tile(boxes[:, 2:] - boxes[:, :2], 2)


def _squared(boxes: Floats) -> Floats:
    centres, half = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True) / 2
    return np.hstack([centres - half, centres + half])


class Mtcnn:
    def __init__(self, proposing: PictureNetwork, refining: PictureNetwork, marking: PictureNetwork) -> None:
        self._proposing, self._refining, self._marking = proposing, refining, marking

    def __call__(self, image: Image.Image, photo: bool) -> Faces:
        boxes, scores, corrections = np.split(self._proposals(image), [4, 5], axis=1)
        kept = suppressed(boxes, scores[:, 0], 0.7)[:_MOST_PROPOSALS]
        boxes, scores, corrections = self._judged(self._refining, image, _corrected(boxes, corrections)[kept], 24, 2)
        kept = suppressed(boxes, scores, 0.7)
        boxes, scores, corrections, marks = self._judged(
            self._marking, image, _corrected(boxes, corrections)[kept], 48, 3
        )
        marks = (boxes[:, :1] + 1j * boxes[:, 1:2]) + (marks[:, :5] + 1j * marks[:, 5:]) * (
            boxes[:, 2:3] - boxes[:, :1]
        )
        boxes = _corrected(boxes, corrections)
        faces = Faces(np.hstack([marks, boxes[:, ::2] + 1j * boxes[:, 1::2]]), scores)
        return faces[suppressed(boxes, scores, 0.7, of_smaller=True)]

    def _proposals(self, image: Image.Image) -> Floats:
        """Rows of a box, its score and its correction."""
        scale, found = _CELL / _SMALLEST_FACE * min(1, _LONGEST_SIDE / max(image.size)), [np.zeros((0, 9))]
        while min(image.size) * scale >= _CELL:
            level = image.resize([int(side * scale + 1) for side in image.size], Image.Resampling.BOX)
            chances, corrections = (each[0] for each in self._proposing(np.asarray(level)[None]).to_tuple())
            rows, columns = np.nonzero(chances[1] >= 0.6)
            corners = 2 * np.column_stack([columns, rows])
            boxes, scores = np.floor(np.hstack([corners + 1, corners + _CELL]) / scale), chances[1, rows, columns]
            found.append(
                np.column_stack([boxes, scores, corrections[:, rows, columns].T])[suppressed(boxes, scores, 0.5)]
            )
            scale *= _PYRAMID
        return np.concatenate(found)

    @staticmethod
    def _judged(network: PictureNetwork, image: Image.Image, boxes: Floats, side: int, outputs: int) -> list[Floats]:
        """The square boxes that the network takes for faces, their scores, and its other outputs for them."""
        if not len(boxes := _squared(boxes)):
            return [boxes, np.zeros(0), np.zeros((0, 4)), np.zeros((0, 10))][: outputs + 1]
        cuts = [
            warped(image, side, complex(left - 1, top - 1), (right - left + 1) / side) for left, top, right, _ in boxes
        ]
        chances, *others = network(np.stack(cuts)).to_tuple()
        return [each[chances[:, 1] > 0.7] for each in (boxes, chances[:, 1], *others)]
