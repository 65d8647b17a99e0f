"""How a network for pictures takes its input."""

from dataclasses import dataclass

import numpy as np

from sameone.arrays import Array, Floats


@dataclass(frozen=True)
class Framing:
    size: int = 112  # of the square; 0 for any picture
    mean: tuple[float, ...] = (127.5,) * 3
    deviation: tuple[float, ...] = (127.5,) * 3
    bgr: bool = False
    aligned: bool = True  # by five points, or else the detector's box as it is

    def scaled(self, pixels: Array) -> Floats:
        """RGB pixels as the network takes them, with the colours before the rows."""
        values = (pixels[..., :: -1 if self.bgr else 1] - np.array(self.mean)) / self.deviation
        return np.ascontiguousarray(np.moveaxis(values, -1, -3), np.float32)


_RAW = (0.0,) * 3, (1.0,) * 3
FACE_FRAMINGS = {
    "arcface": Framing(),
    "sface": Framing(112, *_RAW),
    "facenet": Framing(160, deviation=(128.0,) * 3, aligned=False),
}
FRAMINGS = FACE_FRAMINGS | {
    "yunet": Framing(0, *_RAW, bgr=True),
    **{name: Framing(size, deviation=(128.0,) * 3) for name, size in {"pnet": 0, "rnet": 24, "onet": 48}.items()},
    "hopenet": Framing(224, (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
}
