"""Conversations assembled from real clips, with who speaks when."""

from collections import defaultdict

import numpy as np
import resources
from helpers import load

RATE = 16_000


def clips_by_person(split, corpus=None):
    people = defaultdict(list)
    for row in resources.speech():
        if row["split"] == split and corpus in (None, row["corpus"]):
            people[row["subjectid"]].append(row)
    return {name: rows for name, rows in sorted(people.items()) if len(rows) >= 6}


def trimmed(samples):
    """From the first sound to the last, at one level, so that loudness tells nobody apart."""
    energy = np.mean(samples[: len(samples) // 160 * 160].reshape(-1, 160) ** 2, axis=1)
    floor = max(np.percentile(energy, 95) / 300, 4 * np.percentile(energy, 5))
    loud = np.flatnonzero(np.convolve(energy > floor, np.ones(9), "same") > 4)
    speech = samples[loud[0] * 160 : (loud[-1] + 1) * 160] if len(loud) else samples
    return speech * 0.05 / speech.std()


def conversation(clips, rng):
    """The sound, and each turn's start, end and person. `clips` holds each person's rows."""
    turns = [(name, row) for name, rows in clips.items() for row in rows]
    pieces, truth, at = [], [], 0
    for index in rng.permutation(len(turns)):
        name, row = turns[index]
        speech, pause = trimmed(load(row["path"])), int(rng.uniform(0.05, 0.9) * RATE)
        pieces += [speech, np.zeros(pause, np.float32)]
        truth.append((at / RATE, (at + len(speech)) / RATE, name))
        at += len(speech) + pause
    samples = np.concatenate(pieces)
    return (samples + rng.normal(0, 3e-4, len(samples))).astype(np.float32), truth


def conversations(split, count, seed=0, corpus=None, most_turns=8):
    """Of 2 to 5 people from one corpus, each from one session. The first clip of each is kept back, to enroll."""
    rng, people = np.random.default_rng(seed), clips_by_person(split, corpus)
    for number in range(count):
        chosen = rng.choice([rows[0]["corpus"] for rows in people.values()])
        names = rng.permutation([name for name, rows in people.items() if rows[0]["corpus"] == chosen])[
            : 2 + number % 4
        ]
        clips = {}
        for name in names.tolist():
            spare = people[name][1:]
            session = spare[rng.integers(len(spare))]["session"]
            rows = [row for row in spare if row["session"] == session]
            clips[name] = [rows[at] for at in rng.permutation(len(rows))[: rng.integers(2, most_turns + 1)]]
        yield conversation(clips, rng)


def error_rate(pairs):
    """Over (truth, turns) pairs, by pyannote.metrics with a collar of 0.25 s. Also its three parts."""
    from pyannote.core import Annotation, Segment, Timeline
    from pyannote.metrics.diarization import DiarizationErrorRate

    metric = DiarizationErrorRate(collar=0.25)
    for pair in pairs:
        annotations = Annotation(), Annotation()
        for annotation, turns in zip(annotations, pair, strict=True):
            for start, end, name in turns:
                annotation[Segment(start, end)] = name
        metric(*annotations, uem=Timeline([Segment(0, pair[0][-1][1] + 2)]))
    return abs(metric), {
        name: metric[name] / metric["total"] for name in ("confusion", "missed detection", "false alarm")
    }
