"""Diarization, indexing, search and the server."""

import shutil
import time
import timeit
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import count
from pathlib import Path

import conversations
import numpy as np
import psutil
import resources
import soundfile
from common import CORES, SAMEONE, WORK, install, install_faces, peak_gigabytes, peer, timed
from helpers import film
from PIL import Image
from serving import served
from synthetic import every_llr, fill_archive
from threadpoolctl import threadpool_limits
from voices import onnx_file

import sameone
from sameone.gallery import database, people
from sameone.workflows.galleries import open_gallery


def fresh(name):
    (WORK / name).unlink(missing_ok=True)
    return WORK / name


@cache
def talks():
    """Forty conversations of the `eval` speakers, each with its truth."""
    shutil.rmtree(folder := WORK / "talks", ignore_errors=True)
    folder.mkdir()
    truths = {}
    for number, (samples, truth) in enumerate(conversations.conversations("eval", 40, seed=1)):
        soundfile.write(path := folder / f"{number}.flac", samples, 16_000)
        truths[path] = truth
    return truths


def diarization():
    install()
    for model in ("campplus", "builtin"):
        found = {path: sameone.diarize(path, voice_model=model) for path in talks()}
        rate, parts = conversations.error_rate(
            (talks()[path], [(t.start, t.end, t.speaker) for t in each.turns]) for path, each in found.items()
        )
        right = sum(len(each.speakers) == len({name for *_, name in talks()[path]}) for path, each in found.items())
        print(
            f"{model}: {100 * rate:.1f} %;",
            *(f"{name} {100 * part:.1f}" for name, part in parts.items()),
            f"; {right} of 40 counts right",
        )


def indexing():
    install()
    seconds = sum(soundfile.info(path).duration for path in talks())
    (WORK / "long").mkdir(exist_ok=True)
    every = np.concatenate([soundfile.read(path, dtype="int16")[0] for path in talks()])
    sherpa = *peer("sherpa_windows.py"), onnx_file(), resources.weights("silero_vad.onnx")
    ours = min(timed(*SAMEONE, "index", "talks", "--gallery", fresh("talks.db")) for _ in range(2))
    theirs = min(timed(*sherpa, "talks", *split) for split in ((CORES, 1), (1, CORES)))
    print(
        f"{seconds / 60:.0f} minutes: {ours:.1f} s, {seconds / ours:.0f}x real time;",
        f"sherpa-onnx {theirs:.1f} s: {theirs / ours:.2f}x",
    )
    print(
        f"again: {timed(*SAMEONE, 'index', 'talks', '--gallery', 'talks.db'):.2f} s, and",
        sameone.index(WORK / "talks", gallery=WORK / "talks.db")["decoded"],
        "files decoded",
    )
    for hours in (0.4, 4):
        soundfile.write(WORK / "long/talk.flac", np.resize(every, int(hours * 3600 * 16_000)), 16_000)
        taken, gigabytes = peak_gigabytes(*SAMEONE, "index", "long", "--gallery", fresh("long.db"))
        print(f"one file of {hours} hours: {taken:.0f} s, {hours * 3600 / taken:.0f}x real time, {gigabytes:.2f} GB")


def _videos(folder):
    """Each shows three people for two seconds. Returns each person's enrollment photo, and who is shown when."""
    photos, rng, truths = {}, np.random.default_rng(1), {}
    for row in (row for row in resources.table("faces") if row["split"] == "eval"):
        photos.setdefault(row["subjectid"], []).append(row["path"])
    photos = {name: paths for name, paths in photos.items() if len(paths) > 1}
    for number in range(60):
        names = rng.choice(list(photos), 3, replace=False).tolist()
        stills = [Image.open(rng.choice(photos[name][1:])) for name in names]
        frames = [still.crop((-190 - 3 * step, -50, 450 - 3 * step, 310)) for still in stills for step in range(20)]
        truths[film(folder / f"{number}.mp4", frames)] = [(2 * at, 2 * at + 1.9, name) for at, name in enumerate(names)]
    return {name: f"{paths[0]}::face=1" for name, paths in photos.items()}, truths


def _is_theirs(hit, turns):
    """Whether most of the hit's time is in the person's turns."""
    inside = sum(max(0, min(end, last) - max(start, first)) for start, end in hit.spans for first, last in turns)
    return inside > sum(end - start for start, end in hit.spans) / 2


def finding():
    """A voice is sought by one clip that is in no conversation, and a face by one photo that is in no video."""
    install()
    install_faces()
    (WORK / "videos").mkdir(exist_ok=True)
    faces, shown = _videos(WORK / "videos")
    clips = {name: rows[0]["path"] for name, rows in conversations.clips_by_person("eval").items()}
    gallery = fresh("finding.db")
    for folder in (next(iter(talks())).parent, WORK / "videos"):
        sameone.index(folder, gallery=gallery)
    for title, queries, truths in (("voices", clips, talks()), ("faces", faces, shown)):
        tally = Counter()
        for name, query in queries.items():
            turns = {str(path): [(a, b) for a, b, who in truth if who == name] for path, truth in truths.items()}
            try:
                found = sameone.search(query, gallery=gallery)
                hits, tally["expected"] = found.matches, tally["expected"] + found.chance_hits
            except sameone.InputError:
                hits, tally["refused"] = [], tally["refused"] + 1
            true = [hit for hit in hits if _is_theirs(hit, turns.get(hit.path, ()))]
            same = sum(hit.decision == "same" for hit in hits)
            tally.update(appearances=sum(map(bool, turns.values())), listed=len({hit.path for hit in true}), hits=same)
            tally.update(
                found=len({hit.path for hit in true if hit.decision == "same"}),
                false=same - sum(hit.decision == "same" for hit in true),
            )
        print(
            f"{title}: {dict(tally)};",
            f"{100 * tally['found'] / tally['appearances']:.1f} % found,",
            f"{100 * tally['false'] / tally['hits']:.1f} % of `same` false",
        )


def million():
    install()
    query, gallery = next(iter(conversations.clips_by_person("eval").values()))[0]["path"], fresh("million.db")
    sameone.enroll("Ann", query, gallery=gallery)
    with open_gallery(gallery) as opened:
        fill_archive(opened, 1_000_000)
        llrs = every_llr(opened, opened.samples(people.require(opened.database, "Ann")[0])["voice"])
    hits, best = sameone.search("Ann", gallery=gallery).matches, sorted(llrs, key=llrs.get, reverse=True)[:200]
    print("exact:", [hit.id for hit in hits] == [each for each in best if llrs[each] >= 0], f"({len(hits)} hits)")
    matrix = np.random.default_rng(0).standard_normal((1_000_000, 192), np.float32)
    np.save(WORK / "million.npy", matrix)

    def select():
        with database.opened(gallery) as connection:
            return b"".join(vector for (vector,) in connection.execute("SELECT vector FROM appearances"))

    jobs = {
        "a matrix product": lambda: matrix @ matrix[0],
        "by name": lambda: sameone.search("Ann", gallery=gallery),
        "by name, the best 20": lambda: sameone.search("Ann", gallery=gallery, top=20),
        "by a recording": lambda: sameone.search(query, gallery=gallery),
    }
    for title, job in jobs.items():
        print(f"warm, {title}: {1000 * np.median(timeit.repeat(job, number=1, repeat=21)):.0f} ms")
    print(f"reading the vectors from SQLite: {min(timeit.repeat(select, number=1, repeat=2)):.2f} s")
    commands = {
        "a process that loads them from an .npy": (
            Path(SAMEONE[0]).with_name("python"),
            "-c",
            "import numpy; numpy.load('million.npy')",
        ),
        "the command, by name": (*SAMEONE, "search", "Ann", "--gallery", gallery),
        "the command, by a recording": (*SAMEONE, "search", query, "--gallery", gallery),
    }
    for title, words in commands.items():
        print(f"{title}: {min(timed(*words) for _ in range(3)):.2f} s")
    gallery.unlink()
    fresh("million.npy")


def server(seconds=300):
    """The clients run on the server's own cores."""
    install()
    rows = [row for row in resources.speech() if row["split"] == "eval"][:400]
    pairs = [(one["path"], other["path"]) for one, other in zip(rows[::2], rows[1::2], strict=True)]

    def by_library(pair, jobs=1):
        try:
            return sameone.verify(*pair, jobs=jobs).llr
        except sameone.InputError:
            return None

    by_library(pairs[0])
    rates = []
    for threads, jobs in ((1, CORES), (CORES, 1)):
        with ThreadPoolExecutor(threads) as pool, threadpool_limits(1, "blas"):
            start = time.perf_counter()
            llrs = list(pool.map(by_library, pairs, [jobs] * len(pairs)))
            rates.append(len(pairs) / (time.perf_counter() - start))
    uploads = [{"enroll": Path(one).read_bytes(), "test": Path(other).read_bytes()} for one, other in pairs]
    statuses, gaps, numbers, memory = Counter(), [0], count(), []
    with served("--gallery", fresh("served.db")) as running:
        deadline = time.perf_counter() + seconds

        def client():
            while time.perf_counter() < deadline:
                response = running.client.post("/verify", files=uploads[number := next(numbers) % len(pairs)])
                statuses[response.status_code] += 1
                gaps.append(abs((response.json().get("llr") or 0) - (llrs[number] or 0)))

        with ThreadPoolExecutor(16) as pool:
            clients = [pool.submit(client) for _ in range(16)]
            for _ in range(5):
                time.sleep(seconds / 5)
                memory.append(round(psutil.Process(running.process.pid).memory_info().rss / 1e9, 2))
        [each.result() for each in clients]
    rate = statuses.total() / seconds
    print(
        f"library {rates[0]:.1f} a second in one thread, {rates[1]:.1f} in {CORES};",
        f"server {rate:.1f}: {100 * rate / max(rates):.0f} %",
    )
    print(f"statuses {dict(statuses)}; GB each fifth of the time {memory}; largest gap in LLR {max(gaps):.1g}")
