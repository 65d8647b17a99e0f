"""Whole runs: cold, cached, on Dask, at SRE scale, and each paper's recipe."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import polars as pl
import resources
from accuracy import package
from common import CORES, SAMEONE, WORK, install, install_faces, peak_gigabytes, peer, timed
from faces import opencv_files
from helpers import wait_until
from voices import onnx_file

import sameone
from sameone.corpus.appearances import Appearances
from sameone.report.wording import figure_text
from sameone.voice.base import Extractor


def arguments(recipe="default", output="run"):
    root = package()
    data = [
        "--train",
        root / "train",
        "--train",
        root / "train-wideband",
        "--dev",
        root / "dev",
        "--eval",
        root / "eval",
    ]
    return [*SAMEONE, "run", recipe, *data, "-o", output]


def cold():
    sameone.cache(clear=True, kinds=["embeddings", "stages", "networks"])


def whole_run():
    install()
    install_faces()
    weights = onnx_file(), *opencv_files()
    cold()
    ours, glue = timed(*arguments()), timed(*peer("glue.py"), *weights, package(), CORES)
    print(f"cold: {ours:.0f} s, the glue {glue:.0f} s: {glue / ours:.2f}x")
    for title, options in (("again", ()), ("another calibration", ("--set", "logistic.prior=0.02"))):
        seconds, stages = (
            timed(*arguments(), *options),
            json.loads((WORK / "run/description.json").read_text())["stages"],
        )
        redone = sum(each["files"] - each["cached_files"] for each in stages if "files" in each)
        print(f"{title}: {seconds:.1f} s, {100 * seconds / ours:.1f} % of cold; {redone} files extracted")


def dask_workers():
    install()
    install_faces()
    seconds, quiet = {}, ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    for count in (1, 2):
        with ExitStack() as stack:

            def launch(*words, stack=stack):
                process = subprocess.Popen(
                    [*map(str, words), *quiet], stderr=subprocess.DEVNULL, env=os.environ | {"OMP_NUM_THREADS": "1"}
                )
                stack.callback(process.kill)

            (file := WORK / "scheduler.json").unlink(missing_ok=True)
            launch(sys.executable, "-m", "dask", "scheduler", "--port", "0", "--scheduler-file", file)
            wait_until(lambda file=file: file.exists() and file.stat().st_size)
            address = json.loads(file.read_text())["address"]
            for core in sorted(os.sched_getaffinity(0))[:count]:
                launch(
                    "taskset",
                    "-c",
                    core,
                    sys.executable,
                    "-m",
                    "dask",
                    "worker",
                    address,
                    "--nthreads",
                    "1",
                    "--no-nanny",
                )
            time.sleep(3)
            cold()
            seconds[count] = timed(*arguments(output=f"dask-{count}"), "--scheduler", address)
    same = all(
        each.read_bytes() == (WORK / "dask-2" / each.name).read_bytes() for each in (WORK / "dask-1").glob("*.tsv")
    )
    print(
        f"one worker {seconds[1]:.0f} s, two {seconds[2]:.0f} s:",
        f"{seconds[1] / seconds[2]:.2f}x; the same scores: {same}",
    )


class Cheap(Extractor):
    """A vector of 256 from the segment's name, which is `person-number`."""

    def extract(self, segments, work):
        people = np.array([int(each.id.partition("-")[0]) for each in segments])
        noise = np.random.default_rng(int(segments[0].id.partition("-")[2].split(".")[0])).standard_normal(
            (len(people), 256), np.float32
        )
        vectors = np.sin(np.outer(people + 1, np.sqrt(np.arange(2, 258)) * 1000)).astype(np.float32) + 2 * noise
        columns = {"seconds": 20 + noise[:, 0].astype(float), "band": np.where(noise[:, 1] > 0, "narrow", "wide")}
        return Appearances(np.array([each.id for each in segments]), vectors, columns, "cheap")


def _files(folder, first, people, count):
    names = [f"{first + number % people}-{first * 1000 + number}.sph" for number in range(count)]
    (folder / "docs").mkdir(parents=True)
    (folder / "data").mkdir()
    for name in names:
        (folder / "data" / name).touch()
    return pl.DataFrame({"segmentid": names, "subjectid": [name.partition("-")[0] for name in names]})


def _evaluation(folder, split, first, files, trials):
    models, rng = files // 5, np.random.default_rng(0)
    segments = _files(folder, first, models // 4, files)
    pairs = np.sort(rng.choice(models * (files - models), trials, replace=False))
    model, test = segments[pairs // (files - models)], segments[models + pairs % (files - models)]
    key = pl.DataFrame(
        {
            "modelid": "m" + model["segmentid"],
            "segmentid": test["segmentid"],
            "same": model["subjectid"] == test["subjectid"],
        }
    )
    key = key.select(
        "modelid",
        "segmentid",
        targettype=pl.when("same").then(pl.lit("target")).otherwise(pl.lit("nontarget")),
        gender=pl.lit("male"),
        source_type_match=pl.lit("Y"),
        language_match=pl.lit("Y"),
    )
    members = segments[:models].select(modelid="m" + pl.col("segmentid"), segmentid="segmentid")
    for name, table in {
        f"audio_{split}_trial_key": key,
        f"audio_{split}_trials": key[:, :2],
        f"enrollment_{split}_model_key": members,
    }.items():
        table.write_csv(folder / f"docs/sre24_{name}.tsv", separator="\t")


def sre_scale():
    """The back end and calibration of `default`, with a key and so with the report."""
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    for share in (10, 1):
        shutil.rmtree(root := WORK / "scale", ignore_errors=True)
        train = _files(root / "train", 0, 6000 // share, 600_000 // share)
        train.with_columns(filename="segmentid").write_csv(
            root / "train/docs/cts_superset_segment_key.tsv", separator="\t"
        )
        _evaluation(root / "dev", "dev", 10_000, 2000, 200_000)
        _evaluation(root / "eval", "eval", 20_000, 20_000 // share, 5_000_000 // share)
        cold()
        options = (
            "--train",
            root / "train",
            "--dev",
            root / "dev",
            "--eval",
            root / "eval",
            "--set",
            "audio.extractor=runs:Cheap",
        )
        seconds, gigabytes = peak_gigabytes(*SAMEONE, "run", "default", *options, "-o", "scale/out")
        trials = json.loads((root / "out/run.json").read_text())["trials"]
        print(
            f"{len(train):,} segments, {20_000 // share:,} files, {trials:,} trials:",
            f"{seconds:.0f} s, {gigabytes:.2f} GB",
        )


def papers():
    """At the small sizes, with CAM++ and SFace standing in for pretrained weights."""
    install()
    install_faces()
    sameone.add_models([resources.weights(f"{stage}net.pt") for stage in "pro"])
    cold()
    for name in (each["name"] for each in sameone.recipes() if each["paper"]):
        words = arguments(name, name)
        if name == "uzh-fixed":  # the Superset alone, which keeps the fixed condition
            del words[5:7]
        if name == "veridas-sre21":
            words += ["--train", f"{resources.shared('data/faces/segments.tsv')}::split=train"]
        seconds = timed(*words, "--small", "--voice-model", "campplus", "--face-model", "sface")
        print(f"{name}: {seconds:.0f} s, after those above")
        for folder in (WORK / name, WORK / name / "alternate"):
            for track, summary in json.loads((folder / "metrics.json").read_text()).items() if folder.exists() else ():
                print(
                    f"  {folder.name} {track}:",
                    *(f"{key} {figure_text(key, summary[key])}" for key in ("eer", "act_c", "cllr")),
                )
