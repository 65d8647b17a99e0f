"""Timing whole processes, and the data that several benchmarks share."""

import os
import subprocess
import sys
import time
from functools import cache
from pathlib import Path

import psutil
import resources

import sameone

HERE = Path(__file__).parent
WORK = Path(os.environ.get("SAMEONE_BENCH", resources.ROOT / "build" / "bench"))
SAMEONE = [Path(sys.executable).with_name("sameone")]
CORES = len(os.sched_getaffinity(0))

WORK.mkdir(parents=True, exist_ok=True)
os.environ |= {
    "SAMEONE_MODELS": str(WORK / "models"),
    "XDG_CACHE_HOME": str(WORK / "cache"),
    "ORT_DISABLE_TELEMETRY": "1",
}


def peer(script):
    return [sys.executable, HERE / "peers" / script]


def timed(*command):
    """Wall seconds of a whole process."""
    start = time.perf_counter()
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, cwd=WORK)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start


def fastest(commands, rounds=2):
    """The best time of each command, taken in turns so that all meet the same machine."""
    times = [[timed(*command) for command in commands] for _ in range(rounds)]
    return [min(column) for column in zip(*times, strict=True)]


def peak_gigabytes(*command):
    """Wall seconds, and the most memory that a process and its children held together."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=WORK)
    while process.poll() is None:
        try:
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 1e9


def calibrated(name):
    return any((model["name"], model["state"]) == (name, "calibrated") for model in sameone.list_models())


@cache
def install():
    """CAM++, calibrated on the LibriSpeech speakers of train and dev."""
    rows = [row for row in resources.speech() if row["corpus"] == "librispeech" and row["split"] != "eval"]
    if not calibrated("campplus"):
        reference = resources.write_table(WORK / "librispeech.tsv", rows)
        sameone.add_models(resources.weights("campplus_cn_en_common.pt"), reference=reference)


@cache
def install_faces():
    """YuNet, and SFace calibrated on the people of train."""
    if not calibrated("sface"):
        reference = f"{resources.shared('data/faces/segments.tsv')}::split=train"
        sameone.add_models(
            [resources.weights(resources.YUNET), resources.weights(resources.SFACE)], reference=reference
        )
