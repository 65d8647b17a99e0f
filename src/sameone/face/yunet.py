"""Finds faces with YuNet, at as few scales as will do, and then looks at each more closely."""

import numpy as np
from PIL import Image

from sameone.arrays import Array
from sameone.face.geometry import TEMPLATE_SIDE, Faces, suppressed, warped
from sameone.models.vision import PictureNetwork

_STRIDES = (8, 16, 32)
_CANDIDATE, _FACE = 0.5, 0.75  # the least score at first sight, and on a closer look
_SURE = 0.9  # a score that needs no second look
_MOST_FACES = 200  # in one picture
_MOST_PIXELS = {"photo": 1600 * 1200, "frame": 960 * 544}
_CLOSE_UP = 256  # the shorter side at which a face that fills a picture is not too large
_LOOK, _LOOK_ZOOM = 96, 0.56  # the square of a closer look, and its scale against the template's
_LOOK_MARGIN = (_LOOK / _LOOK_ZOOM - TEMPLATE_SIDE) / 2 * (1 + 1j)


class YuNet:
    def __init__(self, network: PictureNetwork, rough: PictureNetwork | None = None) -> None:
        """First sight only says where to look, so it can take a `rough` copy of the network, in bf16."""
        self._network, self._rough = network, rough or network

    def __call__(self, image: Image.Image, photo: bool) -> Faces:
        scale = min(1, (_MOST_PIXELS["photo" if photo else "frame"] / image.width / image.height) ** 0.5)
        scales = [scale, *([_CLOSE_UP / min(image.size)] if scale * min(image.size) > 1.5 * _CLOSE_UP else [])]
        seen = Faces.join([self._at_scale(image, each) for each in scales])
        faces = self._confirmed(image, seen, photo)
        if not len(faces) and photo and max(image.size) < 3 * min(image.size):  # a tight crop needs a border
            faces = self._confirmed(image, self._at_scale(image, 96 / min(image.size), border=48), photo)
        return faces

    def _at_scale(self, image: Image.Image, scale: float, border: int = 0) -> Faces:
        if (whole := int(1.01 / scale)) > 1:
            image = image.reduce(whole)
        if abs(scale * (whole := max(whole, 1)) - 1) > 0.02:
            image = image.resize(
                [max(1, round(side * scale * whole)) for side in image.size], Image.Resampling.BILINEAR
            )
        else:
            scale = 1 / whole
        canvas = np.zeros((*(-(-(side + 2 * border) // 32) * 32 for side in image.size[::-1]), 3), np.uint8)
        canvas[border : border + image.height, border : border + image.width] = np.asarray(image)
        return self._decoded(self._rough, canvas, _CANDIDATE).moved(1 / scale, -border * (1 + 1j) / scale)

    def _decoded(self, network: PictureNetwork, pixels: Array, least: float) -> Faces:
        """Before overlaps are removed. The sides of the picture must be multiples of 32."""
        outputs = {name: value[0] for port, value in network(pixels[None]).items() for name in port.names}
        found = []
        for stride in _STRIDES:
            scores = np.sqrt(outputs[f"cls_{stride}"][:, 0] * outputs[f"obj_{stride}"][:, 0])
            if len(cells := np.flatnonzero(scores >= least)):
                row, column = np.divmod(cells, pixels.shape[1] // stride)
                box, marks = outputs[f"bbox_{stride}"][cells], outputs[f"kps_{stride}"][cells]
                centre, half = box[:, 0] + 1j * box[:, 1], (np.exp(box[:, 2]) + 1j * np.exp(box[:, 3])) / 2
                points = np.column_stack([marks[:, ::2] + 1j * marks[:, 1::2], centre - half, centre + half])
                found.append(Faces((points + (column + 1j * row)[:, None]) * stride, scores[cells]))
        return Faces.join(found)

    def _confirmed(self, image: Image.Image, seen: Faces, photo: bool) -> Faces:
        """In a video a badly placed view passes for one more person, so a doubtful face must bear a second look.

        A photo has no view to spare.
        """
        kept = []
        for row in suppressed(seen.boxes, seen.scores, 0.3)[:_MOST_FACES]:
            face = self._closer(image, seen[[row]])
            if not photo and len(face) and face.scores[0] < _SURE:
                again = self._closer(image, face)
                face = (
                    Faces((face.points + again.points) / 2, (face.scores + again.scores) / 2) if len(again) else again
                )
            kept.append(face)
        faces = Faces.join(kept)
        return faces[suppressed(faces.boxes, faces.scores, 0.6, of_smaller=True)] if len(faces) > 1 else faces

    def _closer(self, image: Image.Image, face: Faces) -> Faces:
        """Upright and at a set size, a small or tilted face gets better landmarks, and a false one is not found."""
        (factor,), (shift,) = face.alignment()
        origin, step = shift - factor * _LOOK_MARGIN, factor / _LOOK_ZOOM
        cells = self._decoded(self._network, warped(image, _LOOK, origin, step), _FACE)
        cells = cells[np.abs(cells.points[:, 5:].mean(axis=1) - _LOOK / 2 * (1 + 1j)) < _LOOK / 6]
        if not len(cells):
            return cells
        marks = cells.points[:, :5].mean(axis=0) * step + origin  # the cells that see a face err apart
        return Faces(np.append(marks, face.points[0, 5:])[None], cells.scores.max(keepdims=True))
