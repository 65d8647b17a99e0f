"""Made-up voices, spread as real ones are, to fill a gallery."""

import json
from functools import cache

import numpy as np
import resources

from sameone.corpus.segments import Segment
from sameone.gallery import database, ranking
from sameone.media.sound import Sound
from sameone.runtime.work import Work


@cache
def _real(extractor):
    rows = [row for row in resources.speech() if row["split"] == "train"][::8]
    return extractor.extract([Segment(row["segmentid"], Sound.of(row["path"])) for row in rows], Work(1))


def strangers(gallery, count, seed=0):
    """Conditions and vectors as the gallery stores them, from a Gaussian with real embeddings' mean and covariance."""
    real, rng = _real(gallery.systems["voice"].extractor), np.random.default_rng(seed)
    mean, usual = real.vectors.mean(axis=0), {name: values[0].item() for name, values in real.columns.items()}
    root = np.linalg.cholesky(np.cov(real.vectors.T) + 1e-6 * np.eye(len(mean)))
    for start in range(0, count, 10_000):
        vectors = (mean + rng.standard_normal((min(10_000, count - start), len(mean))) @ root.T).astype("<f4")
        for vector, seconds, snr, narrow in zip(vectors, *rng.random((3, len(vectors))), strict=True):
            own = {"seconds": 0.6 * 500**seconds, "snr": 5 + 50 * snr, "band": "narrow" if narrow < 0.4 else "wide"}
            yield json.dumps(usual | own), vector.tobytes()


def fill_archive(gallery, count):
    """Ten voices to a file."""
    connection = gallery.database
    with database.writing(connection, "archive"):
        gallery.pin(["voice"])
        files = range(10**6, 10**6 + count // 10)
        connection.executemany("INSERT INTO contents VALUES (?, ?)", ((each, str(each)) for each in files))
        connection.executemany("INSERT INTO files VALUES (?, ?, '', x'2f')", ((b"/calls/%d.wav" % n, n) for n in files))
        rows = ((files[number // 10], *each) for number, each in enumerate(strangers(gallery, count)))
        connection.executemany("INSERT INTO appearances VALUES (NULL, ?, 'voice', ?, ?, '[]', NULL)", rows)
    ranking.pack(connection, gallery.systems["voice"], "voice")


def every_llr(gallery, samples):
    """By the system itself, one appearance after another: what search must agree with."""
    from sameone.corpus.appearances import Appearances
    from sameone.corpus.evaluation import Trials
    from sameone.gallery.rows import restored

    system, llrs = gallery.systems["voice"], {}
    cursor = gallery.database.execute("SELECT id, conditions, vector FROM appearances WHERE modality = 'voice'")
    while rows := cursor.fetchmany(50_000):
        found = restored(rows, system.model_)
        trials = Trials([samples.ids.tolist()], found.ids, np.zeros(len(found), int), np.arange(len(found)))
        outcome = system.score({system.extractor.fingerprint(): Appearances.join([samples, found])}, trials)
        llrs |= dict(zip((row[0] for row in rows), outcome.values.tolist(), strict=True))
    return llrs
