"""Recipes, fitting, scoring and fusing, on embeddings from a known model."""

import json
from dataclasses import replace

import numpy as np
import pytest
import resources
from helpers import command, population, write_trials

import sameone
from sameone import InputError
from sameone.backend.base import Scorer, Transform
from sameone.corpus.embeddings import write_embeddings
from sameone.corpus.trials import numbered, read_trials
from sameone.runtime.work import Work
from sameone.system.fitting import development, fit_system
from sameone.system.pairing import pair_up
from sameone.system.recipe import read_recipe

FUSED = """
[audio]
systems = [
    { part = "pipeline", transforms = ["centre"], calibrator = "logistic" },
    { part = "pipeline", scorer = { part = "normaliser", scorer = "plda", method = "s" }, calibrator = "logistic" },
]
"""


class Dot(Scorer):
    """A user's own part."""

    factor: float = 1.0

    def score(self, models, tests):
        return self.factor * models @ tests.T


class Memoriser(Transform):
    """Knows the answer for everyone it was fitted on, and nothing about anyone else."""

    def learn(self, data, dev):
        self.known_ = dict(zip(data.ids.tolist(), data.speakers().tolist(), strict=True))

    def apply(self, data):
        return data.with_vectors(np.eye(99, dtype=np.float32)[[self.known_.get(name, 98) for name in data.ids]])


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(("train", "dev", "eval")):
        data = replace(population(200 if name == "train" else 50, 5, seed=seed, prefix=name), model="net@1")
        write_embeddings(data, tmp_path / f"{name}.npz")
        if name != "train":
            write_trials(tmp_path / f"{name}.key", data[::5], data[np.arange(250) % 5 > 0], "nist")
    return tmp_path


def recipe(folder, text):
    (folder / "recipe.toml").write_text(text)
    return folder / "recipe.toml"


def figures(system, name="eval"):
    sameone.score(system, f"{name}.key", f"{name}.npz", f"{name}.scores")
    return sameone.evaluate(f"{name}.scores", f"{name}.key")


@pytest.mark.parametrize(
    "data",
    [{"train": "train.npz"}, {"dev": "dev.npz"}, {"train": "train.npz", "dev": "dev.npz", "dev_trials": "dev.key"}],
)
def test_a_fitted_system_is_calibrated_on_unseen_speakers(files, data):
    sameone.fit(recipe(files, FUSED), output="system", **data)
    fused, plain = figures("system"), figures("cosine")
    assert fused["eer"] < plain["eer"] / 2
    assert fused["cllr"] < fused["min_cllr"] + 0.05
    assert (files / "system").stat().st_mode & 0o077 == 0


def test_the_default_recipe_fits_embeddings_that_have_no_conditions(files):
    for name in ("train", "eval"):
        stored = dict(np.load(f"{name}.npz"))
        np.savez(f"{name}.npz", ids=stored["ids"], embeddings=stored["embeddings"], labels=stored["subject"])
    system = sameone.fit("default", "train.npz")
    assert figures(system)["cllr"] < 0.75 * figures("cosine")["min_cllr"]
    with pytest.raises(InputError, match="another program's embeddings"):
        sameone.verify((np.zeros(9000), 16_000), (np.zeros(9000), 16_000), system=system)


def test_dev_scores_come_from_fits_that_never_saw_their_speakers(files):
    system = read_recipe(
        recipe(
            files, '[audio]\ntransforms = [{part = "test_systems:Memoriser", fit_on = "all"}]\ncalibrator = "logistic"'
        )
    )
    dev, trials = population(50, 5, seed=1, prefix="dev"), numbered(read_trials(files / "dev.key", "key"))
    outcome = fit_system(system, population(20, 3), dev, trials, Work(), "")
    assert np.ptp(outcome.raw) == 0
    assert np.ptp(system.score({system.extractor.fingerprint(): dev}, trials).raw) == 1
    folded = development({}, trials, {})
    folds = list(folded.folds(5))
    assert (sum(scored.astype(int) for _, scored, _ in folds) == 1).all()
    for fitted_on, scored, _ in folds:
        people = [np.union1d(*(side[rows] for side in folded.people.values())) for rows in (fitted_on, scored)]
        assert not np.intersect1d(*people).size


def test_speakers_used_in_fitting_are_flagged(files):
    system = sameone.fit("default", "train.npz", "dev.npz", "system")
    assert sameone.score(system, "eval.key", "eval.npz").warning is None
    assert "also used in fitting" in sameone.score(system, "dev.key", "dev.npz", "s").warning
    assert "also used in fitting" in command("evaluate", "s", "dev.key", "--system", "system").stdout


def test_vectors_of_another_model_or_size_are_refused(files):
    system = sameone.fit("plda", "train.npz")
    write_embeddings(replace(population(50, 5, prefix="eval"), model="other@2"), files / "other.npz")
    write_embeddings(population(50, 5, 7, prefix="eval"), files / "small.npz")
    for name, message in [
        ("other.npz", "net@1 and other@2 cannot be mixed"),
        ("small.npz", "12 dimensions"),
        ("dev.npz", "250 ids are not in the data"),
    ]:
        with pytest.raises(InputError, match=message):
            sameone.score(system, "eval.key", name, "s")
    assert not (files / "s").exists()


def test_a_users_own_part_is_named_in_a_recipe_and_saved(files):
    sameone.fit(
        recipe(files, '[audio]\nscorer = {part = "test_systems:Dot", factor = 2}'), "train.npz", output="system"
    )
    vectors = np.load("eval.npz")["embeddings"]
    assert sameone.score("system", "eval.key", "eval.npz").scores[0] == pytest.approx(
        2 * vectors[0] @ vectors[1], rel=1e-5
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[audio]\nscorer = "pdla"', "scorer: unknown part 'pdla'; did you mean 'plda'"),
        (
            '[audio]\ntransforms = ["centre", {part = "lda", dimension = 3}]',
            r"transforms\[1\]: .* did you mean 'dimensions'",
        ),
        (
            '[audio]\ntransforms = [{part = "wccn", shrinkage = 2}]',
            "shrinkage: input should be less than or equal to 1",
        ),
        ('[audio]\nscorer = "lda"', "'lda' is not a scorer"),
        ('[audio]\nscorer = "os:system"', "not a subclass"),
        ("[audio]\ncalibrator = 'stages'", "stages"),
        ("[audoi]", "did you mean 'audio'"),
        ("[audio", "recipe.toml"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_recipe(recipe(tmp_path, text))


def test_true_pairs_cross_sessions_and_strangers_share_a_gender():
    data = population(12, 6).with_columns(session=np.tile(["a", "a", "a", "b", "b", "b"], 12))
    trials, across_sessions = pair_up(data)
    one, other = data[trials.model_index], data[trials.test_index]
    assert across_sessions
    assert (one.text("session") != other.text("session"))[trials.targets].all()
    assert (one.text("gender") == other.text("gender")).all()
    with pytest.raises(InputError, match=r"at least 10 people .* found 9"):
        pair_up(data[:54])


def test_an_output_folder_with_other_work_is_left_alone(files):
    with pytest.raises(InputError, match="holds other work"):
        sameone.fit("plda", "train.npz", output=files)
    assert (files / "train.npz").exists()


def test_others_score_files_fuse_and_the_result_fuses_again(files):
    rng = np.random.default_rng(0)
    for name in ("dev", "eval"):
        key = read_trials(files / f"{name}.key", "key")
        for system, scale in (("a", 1), ("b", 30), ("c", 0.1)):
            key.write_scores(scale * (rng.normal(size=len(key.rows)) + 1.5 * key.targets()), files / f"{system}.{name}")
    header, *lines = (files / "b.eval").read_text().splitlines()
    (files / "b.eval").write_text("\n".join([header, *lines[:4:-1]]))
    arguments = ["--dev", "a.dev", "--dev", "b.dev", "--dev-key", "dev.key", "--key", "eval.key"]
    two = json.loads(command("fuse", "a.eval", "b.eval", *arguments, "-o", "ab", "--json").stdout)
    three = sameone.fuse(["ab", "c.eval"], "abc", dev=["c.dev"])
    assert two["missing_scores"] == {"a.eval": 0, "b.eval": 5}
    # The EERs of one, two and three independent systems with a d' of 1.5 each.
    assert [each["metrics"]["audio"]["eer"] for each in (two, three)] == pytest.approx([0.144, 0.097], abs=0.03)
    assert sameone.validate("abc/audio.tsv", "eval.key") == []
    sameone.fuse(["a.eval", "c.eval"], "fixed", weights=[0.5, 2])
    a, c, fixed = (read_trials(files / name, "scores").scores() for name in ("a.eval", "c.eval", "fixed/audio.tsv"))
    np.testing.assert_allclose(fixed, 0.5 * a + 2 * c, atol=1e-5)
    with pytest.raises(InputError, match="needs dev scores"):
        sameone.fuse(["a.eval", "c.eval"], "none")


def test_a_condition_that_the_system_relies_on_cannot_go_missing(files):
    system, stored = sameone.fit("default", "train.npz"), np.load("eval.npz")
    np.savez("bare.npz", ids=stored["ids"], embeddings=stored["embeddings"])
    with pytest.raises(InputError, match="needs the condition 'band'"):
        sameone.score(system, "eval.key", "bare.npz")
    with pytest.raises(InputError, match="needs the condition 'gendre'"):
        sameone.fit(recipe(files, '[audio]\ncalibrator = { part = "by-condition", by = ["gendre"] }'), "train.npz")


def test_the_recipe_in_the_docs_fits(files):
    text = (resources.ROOT / "docs/recipes.md").read_text().split("```toml")[1].split("```")[0]
    assert figures(sameone.fit(recipe(files, text), "train.npz", "dev.npz"))["cllr"] < 0.3
