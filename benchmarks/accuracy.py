"""Error rates of `run` on the SRE package, and of `verify` outside the population that calibrated it."""

import sys
import time
from functools import cache

import numpy as np
import resources
import soundfile
from common import WORK, install, install_faces, timed
from helpers import load

import sameone
from sameone.corpus.nist import Package
from sameone.corpus.trials import read_trials
from sameone.metrics.detection import cllr, log_losses
from sameone.report.wording import figure_text
from sameone.runtime.work import Work
from sameone.workflows.scoring import score_data

CL_UZH = """
[audio]
extractor = { part = "voice", vad = "none", split_voices = false }
calibrator = { part = "by-condition", by = ["band"] }
"""


@cache
def package():
    if not (WORK / "package/eval").is_dir():
        timed(sys.executable, resources.shared("tools/make_sre_package.py"), WORK / "package")
    return WORK / "package"


def with_errors(title, scores, track):
    key = package() / f"eval/docs/sre24_{track}_eval_trial_key.tsv"
    summary = sameone.evaluate(scores, key, protocol=f"sre24-{track}", with_intervals=True)
    llrs, targets = read_trials(scores, "scores").scores(), read_trials(key, "key").targets()
    figures = (f"{name} {figure_text(name, summary[name])}" for name in ("eer", "min_c", "act_c", "cllr"))
    print(f"{title}: {', '.join(figures)}", "({:.3f} to {:.3f})".format(*summary["intervals"]["cllr"]))
    for name, side, sign in (("true trials", targets, -1), ("strangers", ~targets, 1)):
        wrong = [int(np.sum(sign * llrs[side] > limit)) for limit in (0, np.log(100))]
        print(f"  of {side.sum():,} {name}, {wrong[0]} are on the wrong side of 0, and {wrong[1]} decided wrongly")


def alone(track):
    """One modality's system on the audio-visual trials."""
    root, system = package() / "eval", sameone.System.load(WORK / "default").tracks()[track]
    both = Package.read(root, "audio-visual")
    both.table.write_scores(score_data(system, both.trials, both.segments, Work()).scores, WORK / "alone.tsv")
    with_errors(f"the {track} system on the audio-visual trials", WORK / "alone.tsv", "audio-visual")


def sre():
    install()
    install_faces()
    (WORK / "cl-uzh.toml").write_text(CL_UZH)
    root, start = package(), time.perf_counter()
    training = [root / "train", root / "train-wideband"]
    result = sameone.run("default", root / "eval", WORK / "default", dev=root / "dev", train=training)
    print(f"run default, three tracks: {time.perf_counter() - start:.0f} s")
    for track in ("visual", "audio-visual"):
        print(f"{track}: Cllr on dev, cross-validated: {result['dev_metrics'][track]['cllr']:.3f}")
        with_errors(track, WORK / f"default/{track}.tsv", track)
    for track in ("audio", "visual"):
        alone(track)
    sameone.run(WORK / "cl-uzh.toml", root / "eval", WORK / "cl-uzh", dev=root / "dev", precision="float32")
    baseline = sameone.evaluate(
        WORK / "cl-uzh/audio.tsv",
        root / "eval/docs/sre24_audio_eval_trial_key.tsv",
        protocol="sre24-audio",
        compare=WORK / "default/audio.tsv",
        enrollment=root / "eval/docs/sre24_enrollment_eval_model_key.tsv",
        labels=root / "eval/docs/sre24_audio_eval_segment_key.tsv",
        report=WORK / "report.html",
    )
    (ours,) = baseline["compared"].values()
    for name, gap in ours["difference"].items():
        values = baseline[name], ours[name], *ours["intervals"][name], gap["value"], *gap["interval"]
        line = "{}: CL-UZH's method {}; default {} ({} to {}); difference {} ({} to {})"
        print(line.format(name, *(figure_text(name, value) for value in values)))


def channels(rows, model="campplus", only=None):
    """Embeddings of the clips through the SRE package's channels, whose noises and rooms the product never met."""
    tool = resources.shared_module("tools/make_sre_package.py")
    effects = {
        "clean": None,
        "phone": lambda clip, number: (tool.through_telephone(clip, np.random.default_rng(number)), 8000),
        "one phone": lambda clip, _: (tool.through_telephone(clip, np.random.default_rng(11)), 8000),
        "one room": lambda clip, _: (tool.through_room(clip, np.random.default_rng(11)), 16_000),
    }
    for name, effect in ((name, effects[name]) for name in only or effects):
        (WORK / name).mkdir(exist_ok=True)
        paths = [WORK / name / f"{row['segmentid']}.wav" if effect else row["path"] for row in rows]
        for number, (row, path) in enumerate(zip(rows, paths, strict=True)):
            if effect and not path.exists():
                soundfile.write(path, *effect(load(row["path"]), number))
        listed = [{"segmentid": f"{name}:{row['segmentid']}", "path": p} for row, p in zip(rows, paths, strict=True)]
        sameone.embed(
            resources.write_table(WORK / "channel.tsv", listed),
            WORK / f"{name}.npz",
            appearances=True,
            voice_model=model,
        )


def populations():
    install()
    rows = [row for row in resources.speech() if row["corpus"] != "librispeech" or row["split"] == "eval"]
    channels(rows)
    conditions = [("clean", "clean"), ("phone", "phone"), ("clean", "phone"), ("one phone",) * 2, ("one room",) * 2]
    print("corpus, enrollment, test: % of strangers `same` / `different`; % of true pairs `same` / `different`; Cllr")
    for corpus in ("librispeech", "speechocean762", "an4", "emodb"):
        clips = [row for row in rows if row["corpus"] == corpus]
        pairs = [
            (one["segmentid"], other["segmentid"], int(one["subjectid"] == other["subjectid"]))
            for index, one in enumerate(clips)
            for other in clips[:index]
            if one["gender"] == other["gender"] and (corpus != "librispeech" or one["session"] != other["session"])
        ]
        for left, right in conditions:
            lines = (f"{left}:{one}\t{right}:{other}\t{target}\n" for one, other, target in pairs)
            (WORK / "pairs.tsv").write_text("modelid\tsegmentid\ttargettype\n" + "".join(lines))
            data = [WORK / f"{name}.npz" for name in {left, right}]
            llrs = sameone.score(WORK / "models/campplus/system", WORK / "pairs.tsv", data).scores
            targets = read_trials(WORK / "pairs.tsv", "key").targets()
            shares = [
                100 * np.mean(sign * llrs[side] >= np.log(100)) for side in (~targets, targets) for sign in (1, -1)
            ]
            line = "{}, {}, {}: {:.2f} / {:.0f}; {:.2f} / {:.2f}; {:.2f}"
            print(line.format(corpus, left, right, *shares, cllr(log_losses(llrs, targets), targets)))


def enrollments():
    """`populations` scores embeddings. This adds the one step of `verify` that it skips."""
    install()
    rows, asked = [row for row in resources.speech() if row["split"] == "eval"][::2], []
    for row in rows:
        try:
            sameone.verify(row["path"], (np.zeros(800), 16_000))
        except sameone.InputError:
            asked.append(row["corpus"])
    print(f"of {len(rows)} clean one-speaker enrollments, {len(asked)} were taken for two voices: {sorted(asked)}")
