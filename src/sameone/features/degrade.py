"""Makes a good picture small, blurred, dark or compressed, for training and for calibration."""

import io

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageFilter

KINDS = ("small", "blurred", "dark", "compressed")


def degraded(image: Image.Image, kind: str, eyes: float, rng: Generator) -> Image.Image:
    """`eyes` is the distance between the face's eyes in pixels, so that a portrait suffers as a snapshot does."""
    wanted = np.exp(rng.uniform(*np.log((7, 28) if kind == "small" else (16, 60))))
    if wanted < eyes:
        image = image.resize([max(1, round(side * wanted / eyes)) for side in image.size], reducing_gap=2)
    if kind == "blurred":
        image = image.filter(ImageFilter.GaussianBlur(float(min(eyes, wanted) * rng.uniform(0.02, 0.1))))
    if kind == "dark":
        pixels = np.asarray(image, np.float32) * rng.uniform(0.08, 0.4)
        pixels += rng.uniform(0.5, 4) * rng.standard_normal(pixels.shape, np.float32)
        image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    stored = io.BytesIO()
    image.save(stored, "JPEG", quality=int(rng.integers(*((5, 25) if kind == "compressed" else (35, 90)))))
    return Image.open(stored).convert("RGB")
