"""Training, scoring and evaluation at scale, file to file, beside Kaldi and pandas with llreval."""

import os
import shutil

import numpy as np
import polars as pl
from common import SAMEONE, WORK, fastest, peak_gigabytes, peer, timed
from helpers import population
from resources import kaldi

import sameone
from sameone.corpus.kaldi import write_ark
from sameone.corpus.trials import read_trials


def program(name):
    kaldi(name, "--help")
    return shutil.which(name, path=os.environ.get("KALDI_BIN")) or name


def vectors(name, speakers, each, size=200, kept=slice(None)):
    data = population(speakers, each, size, seed=len(name), prefix=name, between=np.eye(size) / 2, within=np.eye(size))
    data = data[kept]
    write_ark(WORK / name / "x.ark", data.ids.tolist(), data.vectors)
    table = pl.DataFrame({"id": data.ids, "subject": data.text("subject")})
    table.write_csv(WORK / name / "utt2spk", separator=" ", include_header=False)
    lists = table.group_by("subject", maintain_order=True).agg(pl.col("id").str.join(" "))
    lists.write_csv(WORK / name / "spk2utt", separator=" ", include_header=False, quote_style="never")
    return pl.Series(data.ids)


def trial_list(models, tests, count):
    """A random part of all pairs, in the order of the models."""
    chosen = np.sort(np.random.default_rng(0).choice(len(models) * len(tests), count, replace=False))
    return pl.DataFrame({"modelid": models[chosen // len(tests)], "segmentid": tests[chosen % len(tests)]})


def plda():
    rng = np.random.default_rng(0)
    shares = np.repeat(rng.lognormal(0, 0.8, 2500), 200)  # as in real corpora, some speakers have far more segments
    vectors("train", 2500, 200, kept=np.sort(rng.choice(len(shares), 100_000, False, shares / shares.sum())))
    (WORK / "plda.toml").write_text('[audio]\nscorer = { part = "plda", normalise_length = true }')
    theirs = timed(program("ivector-compute-plda"), "ark:train/spk2utt", "ark:train/x.ark", "kaldi-plda")
    (ours,) = fastest([[*SAMEONE, "fit", "plda.toml", "--train", "train/x.ark", "-o", "plda-system"]])
    print(f"PLDA training, 100,000 x 200: {ours:.2f} s; Kaldi {theirs:.1f} s; ratio {theirs / ours:.1f}")
    trials = trial_list(vectors("enroll", 1000, 1), vectors("test", 1000, 10), 2_000_000)
    trials.write_csv(WORK / "trials", separator=" ", include_header=False)
    arks = ["enroll/x.ark", "test/x.ark"]
    theirs = [program("ivector-plda-scoring"), "kaldi-plda", *(f"ark:{ark}" for ark in arks), "trials", "theirs"]
    ours, theirs = fastest([[*SAMEONE, "score", "kaldi-plda", "trials", *arks, "-o", "ours"], theirs])
    gap = np.abs(np.subtract(*(read_trials(WORK / name, "scores").scores() for name in ("ours", "theirs")))).max()
    print(
        f"PLDA scoring, 2 million trials: {ours:.2f} s; Kaldi {theirs:.1f} s; ratio {theirs / ours:.1f}; gap {gap:.1e}"
    )


def evaluate():
    rng = np.random.default_rng(0)

    def names(count, suffix):
        return pl.Series([f"{number:07x}_sre24{suffix}" for number in rng.choice(1 << 28, count, replace=False)])

    trials = trial_list(names(1000, ""), names(10_000, ".sph"), 2_000_000)
    targets = rng.random(len(trials)) < 0.03
    columns = {name: rng.choice(["Y", "N"], len(trials)) for name in ("source_type_match", "language_match")}
    columns |= {"gender": rng.choice(["male", "female"], len(trials)), "phone_num_match": np.full(len(trials), "N")}
    trials.with_columns(targettype=np.where(targets, "target", "nontarget"), **columns).write_csv(
        WORK / "key.tsv", separator="\t"
    )
    scores = trials.with_columns(LLR=rng.normal(np.where(targets, 5, -5), 10**0.5))
    for order, table in {
        "in the key's order": scores,
        "shuffled": scores.sample(fraction=1, shuffle=True, seed=0),
    }.items():
        table.write_csv(WORK / "scores.tsv", separator="\t", float_precision=5)
        pooled = [*SAMEONE, "evaluate", "scores.tsv", "key.tsv"]
        partitioned = [*pooled, "--protocol", "sre24-audio"]
        ours, cells, theirs = fastest([pooled, partitioned, [*peer("pandas_llreval.py"), "scores.tsv", "key.tsv"]])
        print(f"evaluate, 2 million trials {order}: {ours:.2f} s; peer {theirs:.2f} s; ratio {theirs / ours:.1f}")
        print(f"  with SRE24's partitions: {cells:.2f} s, {peak_gigabytes(*partitioned)[1]:.2f} GB")


def normalisation():
    vectors("cohort", 6000, 2, 192)
    (WORK / "as-norm.toml").write_text('[audio]\ntransforms = ["centre"]\nscorer = { part = "normaliser", top = 250 }')
    sameone.fit(WORK / "as-norm.toml", WORK / "cohort/x.ark", output=WORK / "as-norm")
    models, tests = vectors("enroll", 2000, 1, 192), vectors("test", 2000, 10, 192)
    for count in (2_000_000, 20_000_000):
        trial_list(models, tests, count).write_csv(WORK / "trials", separator=" ", include_header=False)
        seconds, gigabytes = peak_gigabytes(
            *SAMEONE, "score", "as-norm", "trials", "enroll/x.ark", "test/x.ark", "-o", "ours"
        )
        print(f"adaptive S-norm, cohort of 6,000, {count:,} trials: {seconds:.1f} s, {gigabytes:.2f} GB")


def flow():
    from test_backend import eer, warped

    from sameone.backend.flow import Flow
    from sameone.backend.plda import Plda

    model = {"size": 32, "between": np.eye(32), "within": np.eye(32)}
    for name, shape in {"warped": warped, "Gaussian": lambda data: data}.items():
        train, dev, test = (shape(population(n, 8, seed=10 + i, **model)) for i, n in enumerate((2000, 100, 300)))
        ours, plain = eer(Flow().fit(train, dev), test), eer(Plda().fit(train), test)
        print(f"flow on {name} data: EER {100 * ours:.2f} %; PLDA {100 * plain:.2f} %")
