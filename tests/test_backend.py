import sys

import numpy as np
import pytest
from helpers import all_scores, population
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from sameone import InputError
from sameone.backend.flow import Flow
from sameone.backend.normalisation import Normaliser
from sameone.backend.plda import Plda
from sameone.backend.scorers import Cosine, Euclidean
from sameone.backend.statistics import SpeakerStatistics
from sameone.backend.transforms import Centre, Coral, Lda, Nap, Wccn, Whiten
from sameone.metrics.detection import Ranking
from sameone.system.looks import score_pairs

BETWEEN = np.array([[4, 1, 0], [1, 2, 0], [0, 0, 0.5]])
WITHIN = np.array([[1, 0, 0.3], [0, 2, 0], [0.3, 0, 1]])


def known(speakers, each, **options):
    return population(speakers, each, 3, **({"between": BETWEEN, "within": WITHIN} | options))


def test_whitening_and_wccn_reach_the_identity():
    data = population()
    whitened = Whiten(shrinkage=0).fit(data).apply(data).vectors
    np.testing.assert_allclose(whitened.T @ whitened / len(data), np.eye(12), atol=1e-4)
    normalised = Wccn(shrinkage=0).fit(data).apply(data)
    np.testing.assert_allclose(SpeakerStatistics.of(normalised).within(0), np.eye(12), atol=1e-4)


def test_centring_by_group_falls_back_for_a_rare_one():
    data = population().with_columns(band=np.array(["narrow"] * 200 + ["wide"] * 275 + ["odd"] * 5))
    centred = Centre(by=["band"]).fit(data).apply(data).vectors
    np.testing.assert_allclose(centred[:200].mean(axis=0), 0, atol=1e-4)
    np.testing.assert_allclose(centred[-5:], data.vectors[-5:] - data.vectors.mean(axis=0), atol=1e-4)


def test_lda_finds_scikit_learns_directions():
    data = population()
    theirs = LinearDiscriminantAnalysis(solver="eigen", n_components=4).fit_transform(data.vectors, data.speakers())
    ours = Lda(dimensions=4, shrinkage=0).fit(data).apply(data).vectors
    assert np.abs(np.diag(np.corrcoef(ours.T, theirs.T)[:4, 4:])).min() > 0.9999


def test_nap_removes_the_nuisance_direction_and_no_other():
    data = known(200, 5, within=np.diag([0.1, 9, 0.1]))
    np.testing.assert_allclose(
        Nap(rank=1).fit(data).apply(data[:3].with_vectors(np.eye(3))).vectors, np.diag([1, 0, 1]), atol=0.02
    )


def test_coral_moves_training_data_into_devs_domain():
    train, dev = known(300, 4), population(300, 4, 3, seed=1)
    coral = Coral(shrinkage=0).fit(train, dev.with_vectors(dev.vectors + 5))
    moved = coral.apply_to_training(train).vectors
    np.testing.assert_allclose(np.cov(moved.T), np.cov(dev.vectors.T), atol=1e-3)
    np.testing.assert_allclose(moved.mean(axis=0), dev.vectors.mean(axis=0) + 5, atol=1e-3)
    np.testing.assert_array_equal(coral.apply(dev).vectors, dev.vectors)


def test_euclidean_is_minus_the_distance_on_the_sphere():
    data = population(2, 1, 2).with_vectors(np.array([[3.0, 0], [0, 0.5]]))
    np.testing.assert_allclose(all_scores(Euclidean(), data), [[0, -(2**0.5)], [-(2**0.5), 0]], atol=1e-6)


def log_likelihood(vectors, mean, within, between):
    """Of one speaker's vectors, from the dense joint Gaussian."""
    count = len(vectors)
    covariance = np.kron(np.eye(count), within) + np.kron(np.ones((count, count)), between)
    return multivariate_normal(np.tile(mean, count), covariance).logpdf(vectors.ravel())


def test_plda_recovers_a_known_model_and_em_never_loses_likelihood():
    within, between = Plda(iterations=30).fit(known(6000, 3)).covariances()
    np.testing.assert_allclose(within, WITHIN, atol=0.07)
    np.testing.assert_allclose(between, BETWEEN, atol=0.2)
    data = known(60, 4)[np.random.default_rng(0).random(240) < 0.7]
    speakers = [data.vectors[data.speakers() == speaker] for speaker in np.unique(data.speakers())]
    models = [Plda(iterations=count, shrinkage=0).fit(data) for count in (1, 2, 3, 5, 9)]
    totals = [sum(log_likelihood(rows, model.mean_, *model.covariances()) for rows in speakers) for model in models]
    assert (np.diff(totals) > 0).all()


@pytest.mark.parametrize("enrollment", ["by-the-book", "average"])
def test_plda_scores_are_ratios_of_joint_likelihoods(enrollment):
    plda, data = Plda(enrollment=enrollment).fit(known(100, 4)), known(2, 2, seed=1)
    ours = plda.score(plda.enroll(data[:3], np.zeros(3, int)), plda.prepare(data[3:]))
    enrolled = data.vectors[:3] if enrollment == "by-the-book" else data.vectors[:3].mean(axis=0, keepdims=True)
    parts = np.vstack([enrolled, data.vectors[3:]]), enrolled, data.vectors[3:]
    both, one, other = (log_likelihood(rows, plda.mean_, *plda.covariances()) for rows in parts)
    assert ours.item() == pytest.approx(both - one - other, abs=1e-5)


def test_supervised_adaptation_mixes_the_two_domains():
    dev = known(3000, 4, within=3 * WITHIN, seed=1)
    within, _ = Plda(adaptation="supervised", dev_weight=0.25).fit(known(3000, 4), dev).covariances()
    np.testing.assert_allclose(within, 1.5 * WITHIN, atol=0.1)


@pytest.mark.parametrize("method", ["z", "t", "zt", "s", "adaptive-s"])
@pytest.mark.parametrize("by", [(), ("gender",)])
def test_normalisation_matches_a_loop_over_trials(method, by):
    cohort, data = population(50, 2), population(4, 1, seed=1)
    ours = all_scores(Normaliser(method=method, top=7, by=by, cohort="segments").fit(cohort), data)

    def raw(one, other):
        return all_scores(Cosine(), one, other).ravel()

    def like(row):
        return cohort[cohort.text(*by) == row.text(*by)]

    def standard(score, others):
        others = np.sort(others)[-7:] if method == "adaptive-s" else np.array(others)
        return (score - others.mean()) / others.std()

    def z_norm(model, test):
        strangers = (
            like(test)[like(test).text("subject") != model.text("subject")]
            if model.ids[0] in cohort.ids
            else like(test)
        )
        return standard(raw(model, test)[0], raw(model, strangers))

    data = type(data)(np.char.add("t", data.ids), data.vectors, data.columns)
    for (i, j), score in np.ndenumerate(ours):
        model, test = data[[i]], data[[j]]
        z, t = z_norm(model, test), standard(raw(model, test)[0], raw(like(model), test))
        zt = method == "zt" and standard(z, [z_norm(like(model)[[k]], test) for k in range(len(like(model)))])
        assert score == pytest.approx({"z": z, "t": t, "zt": zt}.get(method, (z + t) / 2), abs=1e-3)


@given(st.integers(1, 400), st.integers(1, 50), st.integers(0, 3000))
def test_any_trial_list_gets_its_entries_of_the_full_matrix(models, tests, trials):
    rng = np.random.default_rng(trials)
    left, right = rng.normal(size=(models, 4)), rng.normal(size=(tests, 4))
    rows, columns = rng.integers(models, size=trials), rng.integers(tests, size=trials)
    np.testing.assert_allclose(score_pairs(Cosine(), left, right, rows, columns), (left @ right.T)[rows, columns])


def warped(data):
    """Half of the dimensions bend with, and are stretched by, the other half."""
    x = (data.vectors - 3) / 2
    x[:, 1::2] = x[:, 1::2] * np.exp(0.5 * np.tanh(x[:, 0::2])) + x[:, 0::2] ** 2
    return data.with_vectors(x)


def eer(scorer, data):
    speakers, pairs = data.speakers(), np.triu_indices(len(data), 1)
    return Ranking(all_scores(scorer, data)[pairs], speakers[pairs[0]] == speakers[pairs[1]]).curve().eer()


@pytest.mark.parametrize(("shape", "most"), [(warped, 0.8), (lambda data: data, 1.03)], ids=["warped", "gaussian"])
def test_the_flow_beats_plda_on_warped_data_and_is_level_on_gaussian(shape, most):
    model = {"size": 8, "between": 4 * np.eye(8), "within": np.eye(8)}
    train, dev, test = (shape(population(count, 6, seed=seed, **model)) for seed, count in enumerate((800, 80, 200)))
    flow = Flow(blocks=[2, 3], hidden=32, rates=[0.003], epochs=60).fit(train, dev)
    assert eer(flow, test) < most * eer(Plda().fit(train), test)


def test_a_flow_scores_without_pytorch(tmp_path, monkeypatch):
    data = warped(population(300, 6, 4, between=4 * np.eye(4), within=np.eye(4)))
    flow = Flow(blocks=[2], hidden=16, rates=[0.003], epochs=40).fit(data)
    flow.save(tmp_path / "flow.npz")
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "sameone.backend.flow_training")
    assert len(flow.couplings_) == 4
    np.testing.assert_array_equal(all_scores(Flow.load(tmp_path / "flow.npz"), data[:9]), all_scores(flow, data[:9]))
    with pytest.raises(InputError, match="`train` extra"):
        Flow().fit(data)
