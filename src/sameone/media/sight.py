"""The one gate for pictures: a photo or a video comes out as upright RGB frames with square pixels."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps

from sameone.media import demuxing, video
from sameone.media.contents import NO_PICTURES, kind_of
from sameone.media.recording import Recording
from sameone.media.stream import MOST_PIXELS, Unreadable, check_pixels

_QUIET = Lock()  # the warning filters belong to every thread
_FORMATS = ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF"]
_ENOUGH_SIDE = 1400  # pixels; a larger JPEG is decoded at a fraction of its size, which is many times quicker


@dataclass(frozen=True)
class Frame:
    image: Image.Image
    time: float | None = None  # None for a photo
    scale: float = 1.0  # the file's pixels for each of the image's


class Sight(Recording):
    def frames(self, every: float = 0, spans: Sequence[tuple[float, float]] = (), threads: int = 1) -> Iterator[Frame]:
        """Of a video, frames at most `every` seconds apart, if it has them."""
        with self.reading() as file:
            if isinstance(self.content, np.ndarray):
                check_pixels(*self.content.shape[1::-1])
                yield Frame(Image.fromarray(self.content))
            elif file is None or (kind := kind_of(file)) == "sphere":
                raise Unreadable(NO_PICTURES)
            elif kind == "photo":
                yield _photo(file)
            else:
                with demuxing.opened(file, self.name, self.faults) as container:
                    if container.video is None:
                        raise Unreadable(NO_PICTURES)
                    yield from (
                        Frame(image, time)
                        for time, image in video.sampled(container, every, spans, threads, self.longest)
                    )


def _photo(file: BinaryIO) -> Frame:
    formats = _FORMATS
    if file.read(8).endswith(b"ftyp"):
        import pillow_heif

        pillow_heif.register_heif_opener()
        formats = ["AVIF", "HEIF"]
    try:
        with _QUIET, warnings.catch_warnings(action="ignore"):  # about odd EXIF, and sizes that our own limit allows
            image: Image.Image = Image.open(file, formats=formats)
            check_pixels(*image.size)
            image.getexif()
        width = image.width
        image.draft(None, (_ENOUGH_SIDE, _ENOUGH_SIDE))
        scale = width / image.width
        ImageOps.exif_transpose(image, in_place=True)
        return Frame(_as_rgb(image), scale=scale)
    except Image.DecompressionBombError as error:
        raise Unreadable(f"it has more than the limit of {MOST_PIXELS // 10**6} megapixels") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise Unreadable("it is a picture that is cut off or damaged") from error


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255; a 16-bit file often uses only 10 or 12
        values = np.nan_to_num(np.asarray(image, np.float32)).clip(0)
        image = Image.fromarray((values * (255 / 2 ** np.ceil(np.log2(max(values.max(), 1))))).round().astype(np.uint8))
    if image.has_transparency_data:  # as a viewer shows it
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")
