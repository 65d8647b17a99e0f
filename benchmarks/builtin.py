"""The model that ships in the package, beside CAM++ on the same trials."""

import itertools
import sys

import numpy as np
import resources
import soundfile
from accuracy import channels
from common import SAMEONE, WORK, fastest, install
from helpers import load

import sameone
from sameone.corpus.trials import read_trials
from sameone.metrics.detection import Ranking, cllr, log_losses
from sameone.workflows.choosing import default_system

sys.path.append(str(resources.ROOT / "tools"))
import package_builtin

CORPORA = ("librispeech", "speechocean762", "an4", "emodb")


def figures(system, rows, data, prefixes=("", "")):
    """Every pair of one gender; of LibriSpeech, only those across sessions."""
    lines = (
        f"{prefixes[0]}{one['segmentid']}\t{prefixes[1]}{other['segmentid']}\t"
        f"{int(one['subjectid'] == other['subjectid'])}\n"
        for one, other in itertools.combinations(rows, 2)
        if one["gender"] == other["gender"] and (one["corpus"] != "librispeech" or one["session"] != other["session"])
    )
    (WORK / "pairs.tsv").write_text("modelid\tsegmentid\ttargettype\n" + "".join(lines))
    llrs, targets = (
        sameone.score(system, WORK / "pairs.tsv", data).scores,
        read_trials(WORK / "pairs.tsv", "key").targets(),
    )
    shares = [100 * np.mean(sign * llrs[side] >= np.log(100)) for side in (targets, ~targets) for sign in (1, -1)]
    line = "EER {:.2f} %, Cllr {:.3f}; % same / different: true pairs {:.1f} / {:.2f}, strangers {:.2f} / {:.1f}"
    return line.format(100 * Ranking(llrs, targets).curve().eer(), cllr(log_losses(llrs, targets), targets), *shares)


def ten_seconds(rows):
    """Each session's clips, joined and cut into pieces of 10 s."""
    pieces = []
    for session, clips in itertools.groupby(sorted(rows, key=lambda row: row["session"]), lambda row: row["session"]):
        clips = list(clips)
        speech = np.concatenate([load(row["path"]) for row in clips])
        for start in range(0, len(speech) - 160_000 + 1, 160_000):
            pieces.append(
                clips[0] | {"segmentid": f"{session}-{start}", "path": WORK / "ten" / f"{session}-{start}.wav"}
            )
            pieces[-1]["path"].parent.mkdir(exist_ok=True)
            soundfile.write(pieces[-1]["path"], speech[start : start + 160_000], 16_000)
    return pieces


def error_rates(split="eval", models=("builtin", "campplus")):
    install()
    rows = {
        corpus: [row for row in resources.speech() if (row["corpus"], row["split"]) == (corpus, split)]
        for corpus in CORPORA
    }
    for name, chosen in ({"librispeech, 10 s": ten_seconds(rows["librispeech"])} | rows).items():
        for model in models:
            table = resources.write_table(WORK / "chosen.tsv", chosen)
            print(f"{name}, {model}: {figures(default_system(model), chosen, table)}")


def left_out():
    """Each corpus's dev and eval speakers, under a calibration fitted on the dev speakers of the other three."""
    rows = [row for row in resources.speech() if row["split"] != "train"]
    channels(rows, "builtin", ("clean", "phone"))
    for corpus in CORPORA:
        system = package_builtin.calibrated(resources.shared("data/speech"), without=corpus)
        for sides in (("clean", "clean"), ("phone", "phone"), ("clean", "phone")):
            chosen, data = (
                [row for row in rows if row["corpus"] == corpus],
                [WORK / f"{side}.npz" for side in set(sides)],
            )
            print(
                f"{corpus}, {' against '.join(sides)}: {figures(system, chosen, data, [f'{side}:' for side in sides])}"
            )


def speed():
    install()
    table = resources.write_table(WORK / "embed.tsv", resources.speech()[-1000:])
    commands = [
        [*SAMEONE, "embed", table, "-o", "embedded.npz", "--voice-model", name] for name in ("builtin", "campplus")
    ]
    ours, theirs = fastest(commands)
    print(f"1,000 clips: builtin {ours:.1f} s; CAM++ {theirs:.1f} s")
    bare = ["env", f"SAMEONE_MODELS={WORK / 'no-models'}"]
    first, later = fastest(
        [[*bare, f"XDG_CACHE_HOME={WORK / f'cache-{np.random.default_rng().integers(1 << 40)}'}", *SAMEONE, "demo"]]
        * 2,
        rounds=1,
    )
    print(f"demo: {first:.1f} s the first time, and then {later:.1f} s")
