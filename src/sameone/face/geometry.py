"""Where faces lie in a picture, how they are turned, and how each is cut out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

from sameone.arrays import Array, Floats
from sameone.features.framing import Framing

# Points are complex, x + iy, so that a similarity transform is z -> a z + b.
# The eyes, the nose and the corners of the mouth, from the picture's left, in an aligned square of 112.
TEMPLATE = np.array(
    [38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j, 70.7299 + 92.2041j]
)
TEMPLATE_SIDE, TEMPLATE_EYES = 112, 35.24
_CENTRED = TEMPLATE - TEMPLATE.mean()
_DEPTHS = np.array([0, 0, 19, 5, 5.0])  # before the eyes, in the template's units: an adult's nose stands out 33 mm
_UNPROJECT = np.linalg.pinv(np.column_stack([_CENTRED.real, _CENTRED.imag, _DEPTHS - _DEPTHS.mean()]))


@dataclass(frozen=True)
class Faces:
    points: Array  # [faces, 7]: five landmarks, and two opposite corners of the box
    scores: Floats

    @classmethod
    def join(cls, groups: Sequence["Faces"]) -> "Faces":
        points = np.concatenate([np.zeros((0, 7), complex), *(group.points for group in groups)])
        return cls(points, np.concatenate([np.zeros(0), *(group.scores for group in groups)]))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Any) -> "Faces":
        return Faces(self.points[rows], self.scores[rows])

    def moved(self, factor: complex, shift: complex = 0) -> "Faces":
        return Faces(self.points * factor + shift, self.scores)

    @property
    def boxes(self) -> Floats:
        """Left, top, right and bottom."""
        corners = self.points[:, 5:]
        return np.column_stack([corners.real.min(1), corners.imag.min(1), corners.real.max(1), corners.imag.max(1)])

    def alignment(self) -> tuple[Array, Array]:
        """For each face, the a and b that best take the template to its landmarks."""
        factors = self.points[:, :5] @ _CENTRED.conj() / np.vdot(_CENTRED, _CENTRED)
        return factors, self.points[:, :5].mean(axis=1) - factors * TEMPLATE.mean()

    def sizes(self) -> Floats:
        """The pixels between the eyes, were the face seen from the front."""
        return np.abs(self.alignment()[0]) * TEMPLATE_EYES

    def poses(self) -> Floats:
        """Yaw and pitch in degrees, from the flat view of an average head that fits the landmarks best."""
        axes = self.points[:, :5] @ _UNPROJECT.T
        forward = np.cross(axes.real, axes.imag)
        yaw = np.arctan2(-forward[:, 0], forward[:, 2])
        return np.degrees(np.column_stack([yaw, np.arctan2(forward[:, 1], np.hypot(forward[:, 0], forward[:, 2]))]))


def suppressed(boxes: Floats, scores: Floats, overlap: float, of_smaller: bool = False) -> list[int]:
    """The rows that no better box overlaps by more than this share of their union, or of the smaller."""
    waiting, kept, areas = np.argsort(-scores, kind="stable"), [], np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
    while len(waiting):
        best, waiting = waiting[0], waiting[1:]
        kept.append(int(best))
        sides = np.minimum(boxes[best, 2:], boxes[waiting, 2:]) - np.maximum(boxes[best, :2], boxes[waiting, :2])
        shared = sides.clip(0).prod(axis=1)
        whole = np.minimum(areas[best], areas[waiting]) if of_smaller else areas[best] + areas[waiting] - shared
        waiting = waiting[shared <= overlap * whole]
    return kept


def warped(image: Image.Image, side: int, origin: complex, across: complex, down: complex | None = None) -> Array:
    """A square of pixels, whose corner lies at `origin` in the image, and whose steps are `across` and `down`."""
    down = across * 1j if down is None else down
    if (shrink := int(min(abs(across), abs(down)) / 1.25 + 0.4)) > 1:  # or fine detail would alias
        corners = origin + side * np.array([0, across, down, across + down])
        low = np.clip([corners.real.min() - shrink, corners.imag.min() - shrink], 0, np.subtract(image.size, 1))
        high = np.clip([corners.real.max() + shrink, corners.imag.max() + shrink], low + 1, image.size)
        image = image.reduce(shrink, (int(low[0]), int(low[1]), int(high[0]), int(high[1])))
        origin, across, down = (origin - complex(int(low[0]), int(low[1]))) / shrink, across / shrink, down / shrink
    steps = across.real, down.real, origin.real, across.imag, down.imag, origin.imag
    return np.asarray(image.transform((side, side), Image.Transform.AFFINE, steps, Image.Resampling.BILINEAR))


def box_cuts(image: Image.Image, faces: Faces, side: int, margin: float = 0) -> list[Array]:
    """Each box, stretched to a square, and upright to the nearest quarter turn."""
    cuts = []
    for (left, top, right, bottom), factor in zip(faces.boxes, faces.alignment()[0], strict=True):
        turn = 1j ** round(np.angle(factor) / np.pi * 2)
        extent = complex(right - left, bottom - top) * (1 + 2 * margin) / side
        across, down = (complex(axis.real * extent.real, axis.imag * extent.imag) for axis in (turn, turn * 1j))
        cuts.append(
            warped(image, side, complex(left + right, top + bottom) / 2 - (across + down) * side / 2, across, down)
        )
    return cuts


def chips(image: Image.Image, faces: Faces, framing: Framing) -> list[Array]:
    """Each face as an embedding network takes it."""
    if not framing.aligned:
        return box_cuts(image, faces, framing.size)
    pairs = zip(*faces.alignment(), strict=True)
    return [warped(image, framing.size, shift, factor * TEMPLATE_SIDE / framing.size) for factor, shift in pairs]
