"""The 2010 systems: speed beside Kaldi on one core, scale, and error rates on the SRE package."""

import resource
import subprocess
import sys
import time
from functools import cache

import kaldiio
import numpy as np
import resources
from accuracy import package
from back_ends import program
from common import WORK, timed
from kaldi_models import write_mixture
from threadpoolctl import threadpool_limits

import sameone
from sameone.corpus.appearances import Appearances
from sameone.corpus.data import read_data
from sameone.corpus.nist import Package
from sameone.gmm.frames import FrameStore
from sameone.gmm.subspace import Statistics, Subspace, batches
from sameone.gmm.ubm import train_mixture
from sameone.gmm.vectors import IVector
from sameone.metrics.detection import Ranking
from sameone.report.wording import figure_text
from sameone.runtime.work import Work
from sameone.system.fitting import fit_system, gather
from sameone.system.recipe import read_recipe
from sameone.workflows.systems import read_training

RECIPES = ("tul-jfa", "tul-gmm-ubm", "tul-ivector", "ccnt-lfa", "ccnt-svm", "ccnt-primary", "ivector-plda")
SHARED = Work(memo={})


def kaldi(line):
    name, *arguments = line.split()
    return timed("env", "OPENBLAS_NUM_THREADS=1", "OMP_NUM_THREADS=1", program(name), *arguments)


def seconds(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def features_of(extractor, segments):
    store = FrameStore.shared(extractor.features, extractor.vad, "", SHARED)
    heard = zip(segments, store.heard(segments, SHARED), strict=True)
    return {
        each.id: store.read(*(found.channels[0][key] for key in ("place", "frames", "width")))
        for each, found in heard
        if found.channels
    }


def passes():
    """Kaldi's training pass is given pruned posteriors, and ours its statistics. Extraction starts from features."""
    extractor = read_recipe("tul-ivector").extractors()[0]
    spoken = np.concatenate(
        list(features_of(extractor, read_data(resources.shared("data/speech/segments.tsv"))[:1500]).values())
    )
    files = np.split(spoken[:564_000], 1000)
    kaldiio.save_ark(str(WORK / "feats"), {f"{number:04}": each for number, each in enumerate(files)})
    mixture = train_mixture(lambda most: files[: int(min(most, 1e6)) // 564], 40, 1024, 1, lambda _: None)
    write_mixture(WORK / "ubm", mixture)
    kaldi("gmm-global-to-fgmm ubm full")
    kaldi("ivector-extractor-init --use-weights=false --ivector-dim=300 full ie0")

    def statistics():
        return Statistics(*np.split(np.stack([mixture.statistics(each) for each in files]), [1024], axis=1))

    def report(title, ours, theirs):
        print(f"{title}: {ours:.2f} s; Kaldi {theirs:.1f} s; ratio {theirs / ours:.1f}")

    with threadpool_limits(1):
        report(
            "UBM pass",
            seconds(lambda: mixture.improved(files, 0.01))[1],
            kaldi("gmm-global-acc-stats ubm ark:feats acc"),
        )
        posteriors = kaldi("gmm-global-get-post --n=20 --min-post=0.025 ubm ark:feats ark:post")
        known, counting = seconds(statistics)
        subspace = Subspace.trained(lambda: [known], 300, ())
        (subspace, _), ours = seconds(lambda: subspace.improved(map(known.__getitem__, batches(1000)), True, True))
        theirs = kaldi("ivector-extractor-acc-stats --update-variances=false ie0 ark:feats ark:post acc")
        report("i-vector pass", ours, theirs + kaldi("ivector-extractor-est ie0 acc ie1"))
        ours, theirs = (
            seconds(lambda: subspace.factors(known))[1],
            kaldi("ivector-extract ie1 ark:feats ark:post ark:ivectors"),
        )
        report("Extraction", counting + ours, posteriors + theirs)
        report("  without either's posteriors", ours, theirs)
    for name in ("acc", "ie0", "ie1"):
        (WORK / name).unlink()


def synthetic(count, seed=0):
    """Statistics at TUL's size, ten sessions to a speaker."""
    rng, vectors = np.random.default_rng(seed), np.empty((count, 1024 * 41), np.float32)
    for rows in vectors.reshape(-1, 10, vectors.shape[1]):
        rows[:, :1024] = rng.gamma(1, 15, (10, 1024))
        counts = np.repeat(rows[:, :1024], 40, axis=1)
        rows[:, 1024:] = np.sqrt(counts) * rng.standard_normal(
            counts.shape, np.float32
        ) + counts * 0.1 * rng.standard_normal(counts.shape[1], np.float32)
    numbers = np.arange(count)
    columns = {
        "subject": (numbers // 10).astype(str),
        "band": np.array(["narrow", "wide"])[numbers % 2],
        "gaussians": np.full(count, 1024),
    }
    return Appearances(numbers.astype(str), vectors, columns)


def at_scale(kind, count):
    """One pass of each kind: memory does not grow with the passes."""
    data, scorer = synthetic(count), read_recipe("tul-jfa").children()[0].scorer
    scorer.scorer.iterations, scorer.scorer.divergence_iterations = 1, 0
    part = IVector(iterations=1) if kind == "ivector" else scorer
    taken = seconds(lambda: part.fit(data))[1]
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{kind}, one pass on {count:,} sessions: {taken:.0f} s, {gigabytes:.1f} GB")
    if (kind, count) == ("jfa", 2000):
        (models, tests), preparing = seconds(
            lambda: (part.enroll(data, np.arange(count)), part.prepare(synthetic(3000, 1)))
        )
        scoring = seconds(lambda: part.score(models, tests))[1]
        print(f"2,000 models by 3,000 tests with ZT-norm: {preparing:.0f} s to prepare, {scoring:.1f} s to score")


def scale():
    for kind in ("ivector", "jfa"):
        for count in (2000, 20_000):
            subprocess.run([sys.executable, __file__, kind, str(count)], check=True)


@cache
def training():
    return read_training([package() / "train", package() / "train-wideband"])


def on_package(system):
    """As `run` does, but with one set of cepstra for every recipe."""
    dev, test = (Package.read(package() / name) for name in ("dev", "eval"))
    fit_system(system, training(), dev.segments, dev.trials, SHARED, "dev")
    blind = [type(each)(**vars(each) | {"labels": {}}) for each in test.segments]
    test.table.write_scores(
        np.nan_to_num(system.score(gather(system, blind, SHARED), test.trials).values), WORK / "classical.tsv"
    )
    found = sameone.evaluate(
        WORK / "classical.tsv", package() / "eval/docs/sre24_audio_eval_trial_key.tsv", protocol="sre24-audio"
    )
    return ", ".join(f"{name} {figure_text(name, found[name])}" for name in ("eer", "min_c", "act_c", "cllr"))


def recipes(names=RECIPES, small=True):
    for name in names:
        print(
            "{}: {}; {:.0f} s".format(name, *seconds(lambda name=name: on_package(read_recipe(name, small=small)))),
            flush=True,
        )


def gains():
    for name in ("tul-jfa", "tul-gmm-ubm", "tul-ivector"):
        for without in ("channel compensation", "score normalisation"):
            system = read_recipe(name, small=True)
            for each in system.children():
                if without == "score normalisation":
                    each.scorer = each.scorer.scorer
                elif name == "tul-ivector":
                    each.transforms = each.transforms[:1]
                else:
                    each.scorer.scorer.eigenchannels = 0
            print(f"{name} without {without}: {on_package(system)}", flush=True)


def beside_kaldi():
    """Raw PLDA scores of `ivector-plda --small`, and of Kaldi's programs on the same features and sizes."""
    system, test = read_recipe("ivector-plda", small=True), Package.read(package() / "eval")
    system.calibrator, extractor = None, system.extractors()[0]
    fit_system(system, training(), None, None, SHARED, "")
    ours = system.score(gather(system, test.segments, SHARED), test.trials).values
    train, heard = features_of(extractor, training()), features_of(extractor, test.segments)
    people = {}
    for each in (each for each in training() if each.id in train):
        people.setdefault(each.labels["subject"], []).append(each.id)
    models = {number: [name for name in model if name in heard] for number, model in enumerate(test.trials.models)}
    for name, lists in {"spk2utt": people, "enrollment": models}.items():
        (WORK / name).write_text("".join(f"{key} {' '.join(ids)}\n" for key, ids in lists.items() if ids))
    trials = test.trials[~np.isnan(ours)]
    (WORK / "trials").write_text(
        "".join(f"{m} {t}\n" for m, t in zip(trials.model_index, trials.tests[trials.test_index], strict=True))
    )
    kaldiio.save_ark(str(WORK / "train-feats"), train)
    kaldiio.save_ark(str(WORK / "test-feats"), heard)
    steps = [f"gmm-global-init-from-feats --num-gauss={extractor.gaussians} --num-iters=20 ark:train-feats ubm"]
    steps += ["gmm-global-acc-stats ubm ark:train-feats acc", "gmm-global-est ubm acc ubm"] * 4
    steps += [
        "gmm-global-to-fgmm ubm full",
        f"ivector-extractor-init --use-weights=false --ivector-dim={system.transforms[0].factors} full ie",
    ]
    steps += [
        f"gmm-global-get-post --n=20 --min-post=0.025 ubm ark:{each}-feats ark:{each}-post"
        for each in ("train", "test")
    ]
    steps += [
        "ivector-extractor-acc-stats ie ark:train-feats ark:train-post acc",
        "ivector-extractor-est ie acc ie",
    ] * 5
    steps += [f"ivector-extract ie ark:{each}-feats ark:{each}-post ark:{each}-raw" for each in ("train", "test")]
    steps += ["ivector-mean ark:train-raw mean"]
    for each in ("train", "test"):
        steps += [
            f"ivector-subtract-global-mean mean ark:{each}-raw ark:centred",
            f"ivector-normalize-length ark:centred ark:{each}-unit",
        ]
    steps += [
        "ivector-compute-plda ark:spk2utt ark:train-unit plda-of-ivectors",
        "ivector-mean ark:enrollment ark:test-unit ark:enrolled ark,t:counts",
    ]
    steps += ["ivector-plda-scoring --num-utts=ark:counts plda-of-ivectors ark:enrolled ark:test-unit trials theirs"]
    taken = sum(map(kaldi, steps))
    eers = (
        100 * Ranking(each, trials.targets).curve().eer()
        for each in (ours[~np.isnan(ours)], np.loadtxt(WORK / "theirs", usecols=2))
    )
    print("EER {:.2f} %; Kaldi {:.2f} %, in {:.0f} s".format(*eers, taken))


if __name__ == "__main__":
    at_scale(sys.argv[1], int(sys.argv[2]))
