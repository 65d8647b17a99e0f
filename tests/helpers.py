"""Small tools that several test files use."""

import subprocess
import sys
import time

import av
import numpy as np

from sameone.corpus.appearances import Appearances
from sameone.media.sound import Sound


def load(path, rate=16_000):
    return Sound.of(path).read(rate)[0]


def cosines(one, other):
    return np.sum(one * other, axis=-1) / np.linalg.norm(one, axis=-1) / np.linalg.norm(other, axis=-1)


def command(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "sameone", *map(str, arguments)], capture_output=True, text=True, **options
    )


def encode(path, samples, rate, codec, video=False, **container_options):
    """Writes [channels, samples] or [samples] through FFmpeg."""
    samples = np.atleast_2d(samples).astype(np.float32)
    layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(samples)]
    with av.open(str(path), "w", options=container_options) as container:
        sound = container.add_stream(codec, rate=rate, layout=layout)
        if video:
            pictures = container.add_stream("mpeg4", rate=5)
            pictures.width = pictures.height = 64
            for _ in range(5 * samples.shape[1] // rate):
                container.mux(pictures.encode(av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))))
            container.mux(pictures.encode(None))
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), format="fltp", layout=layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux(sound.encode(frame) + sound.encode(None))
    return path


def film(path, images, rate=10, codec="libx264", speech=None, ticks=None, rotation=0, aspect=None, **options):
    """Writes a video. `ticks` are the frames' times in steps of the rate, and `speech` is at 16 kHz."""
    with av.open(str(path), "w") as container:
        quick = {"preset": "veryfast", "x265-params": "log-level=none"} if "x26" in codec else {}
        track = container.add_stream(codec, rate=rate, options=quick | options)
        track.width, track.height, track.pix_fmt = *images[0].size, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if rotation:
            track.set_display_rotation(rotation)
        if aspect:
            track.codec_context.sample_aspect_ratio = aspect
        sound = None if speech is None else container.add_stream("aac", rate=16_000, layout="mono")
        for tick, image in zip(ticks or range(len(images)), images, strict=True):
            frame = av.VideoFrame.from_image(image)
            frame.pts = tick
            container.mux(track.encode(frame))
        container.mux(track.encode(None))
        if sound:
            frame = av.AudioFrame.from_ndarray(speech[None].astype(np.float32), format="fltp", layout="mono")
            frame.sample_rate, frame.pts = 16_000, 0
            container.mux(sound.encode(frame) + sound.encode(None))
    return path


def sphere(path, data, size=1024, **fields):
    lines = [f"{name} -{'i' if isinstance(value, int) else f's{len(value)}'} {value}" for name, value in fields.items()]
    path.write_bytes("\n".join(["NIST_1A", f"{size:7}", *lines, "end_head\n"]).encode().ljust(size) + data)
    return path


def population(speakers=60, each=8, size=12, seed=0, prefix="p", between=None, within=None):
    """Vectors from a two-covariance model. The model itself does not change with the seed."""
    shape = np.random.default_rng(size)
    between = shape.normal(size=(size, size)) * 1.5 if between is None else np.linalg.cholesky(between)
    within = shape.normal(size=(size, size)) + np.eye(size) if within is None else np.linalg.cholesky(within)
    rng = np.random.default_rng(seed)
    owners = np.repeat(np.arange(speakers), each)
    vectors = (
        3 + (rng.normal(size=(speakers, size)) @ between.T)[owners] + rng.normal(size=(len(owners), size)) @ within.T
    )
    columns = {
        "subject": np.array([f"{prefix}{owner:04}" for owner in owners]),
        "gender": np.array(["female", "male"])[owners % 2],
        "band": rng.choice(["narrow", "wide"], len(owners)),
        "seconds": rng.uniform(2, 20, len(owners)),
    }
    ids = np.array([f"{subject}-{row:06}" for row, subject in enumerate(columns["subject"])])
    return Appearances(ids, vectors.astype(np.float32), columns)


def all_scores(scorer, enrolled, tests=None):
    models = scorer.enroll(enrolled, np.arange(len(enrolled)))
    return scorer.score(models, scorer.prepare(enrolled if tests is None else tests))


def write_trials(path, enrolled, tests, style="kaldi"):
    """Every pair, as a key."""
    rows = [
        (one, other, mine == theirs)
        for one, mine in zip(enrolled.ids, enrolled.text("subject"), strict=True)
        for other, theirs in zip(tests.ids, tests.text("subject"), strict=True)
    ]
    line = {"kaldi": "{0} {1} {3}", "voxceleb": "{2:d} {0} {1}", "nist": "{0}\t{1}\t{3}", "bare": "{0} {1}"}[style]
    lines = [line.format(one, other, int(same), "target" if same else "nontarget") for one, other, same in rows]
    path.write_text("modelid\tsegmentid\ttargettype\n" * (style == "nist") + "\n".join(lines) + "\n")
    return path


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
