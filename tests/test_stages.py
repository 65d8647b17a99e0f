"""The cache, resuming, and Dask, with an extractor that notes every file it reads."""

import json
import os
import resource
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import cheap
import numpy as np
import pytest
from helpers import command, population, wait_until

import sameone
from sameone import InputError, SameoneError
from sameone.corpus.trials import TrialTable, read_trials
from sameone.runtime.slurm import Profile

ARGUMENTS = ["run", "recipe.toml", "--train", "train", "--dev", "dev", "--eval", "eval"]
FILES = 300 + 120 + 120


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("CHEAP_LOG", str(tmp_path / "log"))
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}{os.pathsep}{Path(__file__).parent}")
    cheap.write_superset(tmp_path / "train", population(50, 6))
    cheap.write_package(tmp_path / "dev", "dev", population(30, 4, seed=1, prefix="d"))
    cheap.write_package(tmp_path / "eval", "eval", population(30, 4, seed=2, prefix="e"))
    (tmp_path / "eval/docs/sre24_audio_eval_trial_key.tsv").unlink()
    (tmp_path / "recipe.toml").write_text(cheap.RECIPE)
    (tmp_path / "log").touch()
    return tmp_path


def run(output="out", **options):
    """The result, the stages that were not cached, and the files that were read."""
    Path("log").write_text("")
    result = sameone.run("recipe.toml", "eval", output, dev="dev", train="train", **options)
    return result, [each["stage"].split()[0] for each in result["stages"] if each["state"] != "cached"], read()


def read():
    return [line.split()[1] for line in Path("log").read_text().splitlines()]


def submitted(folder="out"):
    return Path(folder, "audio.tsv").read_bytes()


def test_a_change_redoes_only_what_depends_on_it(lab):
    result, redone, files = run()
    assert (redone, len(files)) == (["Extracting"] * 2 + ["Fitting", "Calibrating", "Extracting", "Scoring"], FILES)
    assert result["fixed_condition"]["breaches"] == ["nothing is known of how cheap:Written was trained"]
    first = submitted()
    assert (run()[1:], submitted()) == (([], []), first)
    assert run(settings=["logistic.prior=0.01"])[1:] == (["Calibrating", "Scoring"], [])
    assert submitted() != first
    assert run(settings=["dimensions=4"])[1:] == (["Fitting", "Calibrating", "Scoring"], [])
    assert (len(run(precision="float32")[2]), len(run(cache=False)[2]), submitted()) == (FILES, FILES, first)
    assert not [path for path in (lab / "cache/sameone").glob("*/**/*") if path.stat().st_mode & 0o077]


def test_a_file_that_is_replaced_under_its_old_size_and_date_is_noticed(lab):
    run()
    first, path = submitted(), min((lab / "eval/data").iterdir())
    before = path.stat()
    path.write_text(" ".join(reversed(path.read_text().split())))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    foreseen = json.loads(command(*ARGUMENTS, "-o", "other", "--dry-run", "--json").stdout)["stages"]
    assert [
        (each["files"], each["cached_files"]) for each in foreseen if each["state"] == "to do" and "files" in each
    ] == [(120, 119)]
    assert not Path("other").exists()
    assert run()[1:] == (["Extracting", "Scoring"], [path.name])
    assert submitted() != first


def test_a_change_in_a_users_part_or_in_its_helper_is_noticed(lab):
    Path("mine.py").write_text(
        "import helper\nfrom sameone.backend.base import Transform\nclass Bend(Transform):\n"
        "    def apply(self, data):\n        return data.with_vectors(helper.bent(data.vectors))\n"
    )
    scores = []
    for body in ("x", "abs(x)"):
        Path("helper.py").write_text(f"def bent(x):\n    return {body}\n")
        assert command(*ARGUMENTS, "-o", "out", "--set", 'transforms=["mine:Bend"]').returncode == 0
        scores.append(submitted())
    assert (scores[0] != scores[1], len(read())) == (True, FILES)


def test_a_failure_to_read_is_not_cached_and_a_damaged_cache_only_costs_time(lab, monkeypatch):
    name = max(path.name for path in (lab / "eval/data").iterdir())
    monkeypatch.setenv("CHEAP_FAILS", name)
    assert run()[0]["no_evidence"] == {name: "input/output error"}
    monkeypatch.delenv("CHEAP_FAILS")
    result, _, files = run()
    assert (result["no_evidence"], files) == ({}, [name])
    first = submitted()
    for path in (lab / "cache").rglob("*.npz"):
        path.write_bytes(path.read_bytes()[:300])
    assert (len(run()[2]), submitted()) == (FILES, first)
    assert sameone.cache()["kinds"]["embeddings"]["bytes"] > 0
    assert command("cache", "clear").returncode == 0
    assert not any(each["files"] for each in sameone.cache()["kinds"].values())


def started(*options, **more):
    return subprocess.Popen(
        [sys.executable, "-m", "sameone", *ARGUMENTS, *options], stderr=subprocess.PIPE, text=True, **more
    )


def test_after_a_kill_or_a_full_disk_two_runs_at_once_go_on_to_the_same_scores(lab):
    run("clean", cache=False)

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, 12_000))

    Path("log").write_text("")
    full = started("-o", "out", preexec_fn=small_disk, env=os.environ | {"CHEAP_LOG": ""})
    assert ("the same command goes on" in full.communicate()[1], full.returncode) == (True, 1)
    slow = ["--set", "audio.extractor.pause=0.006", "--jobs", "1"]
    victim = started("-o", "out", *slow)
    wait_until(lambda: any((lab / "cache").glob("sameone/embeddings/*/*.npz")))
    victim.kill()
    victim.communicate()
    Path("log").write_text("")
    both = [started("-o", name, *slow) for name in ("out", "second")]
    assert [(each.communicate()[1].count("Traceback"), each.returncode) for each in both] == [(0, 0)] * 2
    assert submitted() == submitted("second") == submitted("clean")
    assert 0 < len(set(read())) <= FILES - 300


def test_a_trials_score_does_not_depend_on_the_other_trials(package, tmp_path):
    """With real speech, clustering of voices, adaptation and adaptive S-norm; and extracted anew, in other packs."""
    settings = ['audio.scorer={ part = "normaliser", scorer = "plda", top = 20 }']
    options = {
        "dev": package / "dev",
        "train": package / "train.tsv",
        "tracks": "audio",
        "settings": settings,
        "precision": "float32",
    }
    sameone.run("default", package / "eval", tmp_path / "all", **options)
    few = shutil.copytree(package / "eval", tmp_path / "few", ignore=shutil.ignore_patterns("*trial_key*", "*.mp4"))
    header, *lines = (few / "docs/sre24_audio_eval_trials.tsv").read_text().splitlines()
    chosen = np.random.default_rng(0).permutation(len(lines))[:12]
    (few / "docs/sre24_audio_eval_trials.tsv").write_text("\n".join([header, *(lines[at] for at in chosen)]))
    sameone.run("default", few, tmp_path / "some", **options)
    every, some = (read_trials(tmp_path / name / "audio.tsv", "scores").scores() for name in ("all", "some"))
    np.testing.assert_allclose(some, every[chosen], atol=1e-4)


def test_a_submission_that_is_not_valid_is_not_written(lab, monkeypatch):
    monkeypatch.setattr(TrialTable, "write_scores", lambda self, scores, path: path.write_text("modelid\n"))
    with pytest.raises(SameoneError, match="would not be a valid submission"):
        run()
    assert not Path("out").exists()


def test_dask_gives_the_local_scores_though_a_worker_is_killed(lab):
    run("local", cache=False)
    Path("log").write_text("")
    with ExitStack() as stack:

        def launch(*words):
            process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "dask",
                    *words,
                    "--host",
                    "127.0.0.1",
                    "--no-dashboard",
                    "--dashboard-address",
                    "127.0.0.1:0",
                ],
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        launch("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        wait_until(lambda: Path("scheduler.json").exists() and Path("scheduler.json").stat().st_size)
        address = json.loads(Path("scheduler.json").read_text())["address"]
        workers = {
            str((each := launch("worker", address, "--nthreads", "1", "--no-nanny")).pid): each for _ in range(2)
        }
        job = started("-o", "out", "--scheduler", address, "--set", "audio.extractor.pause=0.01")
        wait_until(read)
        time.sleep(0.2)  # into its next share
        workers[Path("log").read_text().split()[0]].kill()
        assert job.wait(90) == 0, job.communicate()[1]
    assert {line.split()[0] for line in Path("log").read_text().splitlines()} == workers.keys()
    assert submitted() == submitted("local")
    stages = json.loads(Path("out/description.json").read_text())["stages"]
    assert all(each["real_time_factor"] > 0 and each["peak_gigabytes"] > 0 for each in stages)


def test_a_slurm_profile_becomes_a_job_script_with_tls(lab, monkeypatch):
    Path("slurm.toml").write_text('queue = "gpu"\naccount = "lab"\nwalltime = "2:00:00"\ngpus = 1\nhost = "127.0.0.1"')
    Path("sbatch").write_text("#!/bin/sh\ncat > script\necho 'invalid partition specified: gpu' >&2\nexit 1\n")
    Path("sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", f"{lab}{os.pathsep}{os.environ['PATH']}")
    with pytest.raises(InputError, match=r"Slurm refuses .* invalid partition"):
        run(scheduler="slurm.toml")
    for wanted in (
        "#SBATCH -p gpu",
        "#SBATCH -A lab",
        "#SBATCH -t 2:00:00",
        "#SBATCH --gres=gpu:1",
        "tls://",
        "--tls-key",
    ):
        assert wanted in Path("script").read_text()
    for text, message in (('walltim = "1"', "did you mean 'walltime'"), ('queue = "a; rm x"', "queue: string should")):
        Path("slurm.toml").write_text(text)
        with pytest.raises(InputError, match=message):
            Profile.read(Path("slurm.toml"))
