"""Feeds damaged files to our own parsers, under a cap on memory and on time: `fuzzing.py FOLDER CASES [SEED]`.

Each case must give a result or an `InputError`. Anything else is printed, and its file is kept in the folder.
"""

import io
import json
import random
import re
import resource
import signal
import struct
import sys
import traceback
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import resources
from helpers import population, sphere, write_trials

import sameone
from sameone.corpus import kaldi
from sameone.corpus.embeddings import read_embeddings, write_embeddings
from sameone.corpus.trials import read_trials
from sameone.media.sound import Sound
from sameone.system.kaldi import read_back_end

SECONDS, MORE_MEMORY = 10, 1 << 30
NUMBERS = [0, 1, -1, 255, 65_535, 2**31 - 1, -(2**31), 10**9]
VALUES = [None, "", "x", -1, 0, 1e308, 10**30, True, [], {}, [[1]], {"array": "a0"}, {"table": {}}, {"part": "plda"}]


def damaged(content, rng):
    """Mostly near the start, where the sizes are."""
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at = rng.randrange(max(1, min(len(data), rng.choice([64, 400, 1100, len(data)]))))
        way, digits = rng.randrange(6), [*re.finditer(rb"\d+", bytes(data[:1100]))]
        if way == 0:
            del data[at:]
        elif way == 1:
            data[at : at + 4] = struct.pack("<i", rng.choice(NUMBERS))
        elif way == 2 and digits:
            found, number = rng.choice(digits), b"%d" % rng.choice([*NUMBERS, 10**12, 10**30])
            data[found.start() : max(found.end(), found.start() + len(number) * rng.randrange(2))] = number
        elif way == 3:
            data[at : at + 200] = bytes([rng.choice([0, 255, 0x24, 0x91])]) * 200
        else:
            data[at : at + 1] = rng.randbytes(1)
    return bytes(data)


def edited(tree, rng):
    """With one value replaced or dropped."""
    if not isinstance(tree, dict | list) or not tree or rng.random() < 0.08:
        return rng.choice(VALUES)
    key = rng.choice([*tree] if isinstance(tree, dict) else range(len(tree)))
    if rng.random() < 0.05:
        del tree[key]
    else:
        tree[key] = edited(tree[key], rng)
    return tree


def damaged_within(content, rng):
    """An archive whose checksums are right, and whose header or one of whose arrays is not."""
    source, way = zipfile.ZipFile(io.BytesIO(content)), rng.randrange(3)
    if way == 0:
        return damaged(content[::-1], rng)[::-1] if rng.random() < 0.5 else damaged(content, rng)
    victim = "sameone.npy" if way == 1 else rng.choice(source.namelist())
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name in source.namelist():
            data = source.read(name)
            if name == victim and way == 1:
                header = json.loads(str(np.load(io.BytesIO(data))))
                np.save(
                    text := io.BytesIO(),
                    json.dumps(
                        header | {"tree": edited(header["tree"], rng)} if "tree" in header else edited(header, rng)
                    ),
                )
                data = text.getvalue()
            archive.writestr(name, damaged(data, rng) if name == victim and way == 2 else data)
    return file.getvalue()


def targets(folder):
    """For each parser: a good file, how to damage it, and how to use it."""
    data = population(12, 4)
    sameone.fit("default", str(_embeddings(folder / "e.npz", data)), output=folder / "system")
    sameone.export(sameone.fit("plda", folder / "e.npz"), folder / "kaldi")
    key = write_trials(folder / "key", data[:3], data[:6], "nist")
    kaldi.write_ark(folder / "e.ark", data.ids[:5].tolist(), data.vectors[:5])
    plain = sphere(
        folder / "plain.sph",
        bytes(range(256)) * 8,
        sample_rate=8000,
        channel_count=2,
        sample_count=1024,
        sample_coding="alaw",
    )
    (matrix := folder / "compressed.mat").write_bytes(b"\0BCM " + struct.pack("<ffii", 0, 1, 4, 3) + bytes(range(36)))

    def heard(path):
        return sum(piece.shape[1] for piece in Sound.of(path).pieces(8000, 60))

    every = {
        "sphere": (plain, damaged, heard),
        "ark": (folder / "e.ark", damaged, read_embeddings),
        "matrix": (matrix, damaged, kaldi.read_object),
        "plda": (folder / "kaldi/plda", damaged, lambda path: read_back_end(path.parent)),
        "table": (key, damaged, lambda path: read_trials(path, "key").targets()),
        "embeddings": (_embeddings(folder / "f.npz", data), damaged_within, read_embeddings),
        "system": (
            folder / "system/audio.npz",
            damaged_within,
            lambda path: sameone.score(path.parent, key, folder / "e.npz"),
        ),
    }
    shortened = [
        path for path in sorted(resources.shared("data/sphere").glob("*.sph")) if b"shorten" in path.read_bytes()[:1024]
    ]
    for path in (shortened[0], shortened[-1]):
        (folder / path.name).write_bytes(path.read_bytes())
        every[path.stem] = folder / path.name, damaged, heard
    return every


def _embeddings(path, data):
    write_embeddings(data, path)
    return path


def fuzz(folder, cases, seed):
    every, rng, faults = targets(folder), random.Random(seed), Counter()
    for path, _, use in every.values():
        use(path)  # so that all is compiled and loaded before the cap
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + MORE_MEMORY, -1))
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("it hung"))
    for name, (path, damage, use) in every.items():
        good, refused = path.read_bytes(), 0
        for number in range(cases):
            path.write_bytes(damage(good, rng))
            signal.alarm(SECONDS)
            try:
                use(path)
            except sameone.InputError:
                refused += 1
            except (Exception, SystemExit) as error:
                place = traceback.extract_tb(error.__traceback__)[-1]
                faults[f"{name}: {type(error).__name__} in {Path(place.filename).name}, line {place.lineno}"] += 1
                (folder / f"{name}-{number}").write_bytes(path.read_bytes())
            signal.alarm(0)
        path.write_bytes(good)
        print(f"{name}: {refused} of {cases} refused", file=sys.stderr)
    print(*(f"{count} x {fault}" for fault, count in faults.items()), sep="\n", end="")


if __name__ == "__main__":
    fuzz(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 0)
