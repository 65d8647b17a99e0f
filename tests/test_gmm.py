"""The classical estimators, against Kaldi, dense algebra, scikit-learn and known models."""

import kaldiio
import numpy as np
import pytest
import resources
from helpers import all_scores, load
from hypothesis import given
from hypothesis import strategies as st
from kaldi_models import write_extractor, write_mixture
from resources import kaldi
from scipy import linalg, signal, stats
from sklearn.svm import SVC

from sameone.backend.transforms import Nap
from sameone.corpus.appearances import Appearances
from sameone.features import cepstra, pitch
from sameone.features.cepstra import Cepstra
from sameone.gmm.extractor import part_starts
from sameone.gmm.jfa import FactorAnalysis, improved_diagonal
from sameone.gmm.subspace import Statistics, Subspace
from sameone.gmm.svm import Svm
from sameone.gmm.ubm import Mixture, train_mixture
from sameone.gmm.vectors import IVector, Supervector

GAUSSIANS, WIDTH = 8, 5
SIZE = GAUSSIANS * WIDTH


def test_mfccs_with_c0_and_deltas_match_kaldi(tmp_path):
    samples = np.round(load(resources.speech()[0]["path"], 8000) * 32767).astype(np.int16)
    kaldiio.save_ark(str(tmp_path / "wav.ark"), {"a": (8000, samples)})
    options = "sample-frequency=8000 dither=0 num-mel-bins=24 high-freq=3700 num-ceps=20 use-energy=false"
    kaldi(
        "compute-mfcc-feats",
        *(f"--{each}" for each in options.split()),
        f"ark:{tmp_path}/wav.ark",
        f"ark:{tmp_path}/mfcc",
    )
    kaldi("add-deltas", f"ark:{tmp_path}/mfcc", f"ark:{tmp_path}/deltas")
    theirs = dict(kaldiio.load_ark(str(tmp_path / "deltas")))["a"]
    np.testing.assert_allclose(cepstra.with_deltas(Cepstra(c0=True).statics(samples / 32768), 2), theirs, atol=5e-3)
    np.testing.assert_allclose(Cepstra().statics(samples / 32768), theirs[:, 1:20], atol=5e-3)


@given(st.integers(0, 999), st.integers(1, 18))
def test_lpccs_are_the_cepstrum_of_the_all_pole_model(seed, order):
    sound = signal.lfilter([1], [1, -0.9, 0.4], np.random.default_rng(seed).normal(size=200))
    lags = np.correlate(sound, sound, "full")[199 : 200 + order]
    weights = cepstra.linear_prediction(lags[None])
    np.testing.assert_allclose(weights[0], linalg.solve_toeplitz(lags[:-1], lags[1:]), atol=1e-6)
    expected = np.fft.irfft(-2 * np.log(np.abs(np.fft.rfft([1, *-weights[0]], 1 << 14))))[1 : order + 1]
    np.testing.assert_allclose(cepstra.lpc_cepstra(weights)[0], expected, atol=1e-6)


def test_warping_gives_the_normal_quantile_of_the_rank_in_three_seconds():
    features = np.random.default_rng(0).exponential(size=(700, 2)).round(1).astype(np.float32)
    warped = cepstra.warped(features, 301)
    for time, start in ((0, 0), (400, 250), (699, 399)):
        ranks = stats.rankdata(features[start : start + 301], axis=0)[time - start]
        np.testing.assert_allclose(warped[time], stats.norm.ppf((ranks - 0.5) / 301), atol=1e-5)


@pytest.mark.parametrize("settings", [{"kind": "lpcc"}, {"warp": 3, "c0": True}])
def test_digital_silence_and_a_pure_tone_give_finite_features(settings):
    for sound in (np.zeros(4000), np.sin(np.arange(4000.0))):
        features = Cepstra(**settings)
        assert np.isfinite(features.finished(features.statics(sound.astype(np.float32)))).all()


def test_pitch_tells_the_gender_of_most_adults():
    rows = [row for row in resources.speech() if row["corpus"] == "librispeech"][:120]
    told = [pitch.gender_by(pitch.pitches(load(row["path"], 8000)))[0] == row["gender"] for row in rows]
    assert np.mean(told) > 0.85


def known_mixture(rng):
    return Mixture(
        rng.dirichlet([9] * GAUSSIANS), 4 * rng.normal(size=(GAUSSIANS, WIDTH)), rng.uniform(0.3, 1, (GAUSSIANS, WIDTH))
    )


def drawn(mixture, count, rng):
    which = rng.choice(len(mixture.weights), count, p=mixture.weights)
    return rng.normal(mixture.means[which], np.sqrt(mixture.variances[which])).astype(np.float32)


def test_a_ubm_recovers_a_known_mixture_and_em_never_lowers_the_likelihood():
    rng = np.random.default_rng(1)
    frames = drawn(truth := known_mixture(rng), 30_000, rng)
    # Splitting goes by weight, so it needs Gaussians to spare before every light cluster has one.
    fitted = train_mixture(lambda _: np.split(frames, 30), WIDTH, 32, 25, lambda _: None)
    assert fitted.moments(frames)[1] / len(frames) > truth.moments(frames)[1] / len(frames) - 0.02
    mixture, likelihoods = known_mixture(rng), []
    for _ in range(8):
        mixture, likelihood = mixture.improved([frames], 0.01)
        likelihoods.append(likelihood)
    assert np.diff(likelihoods).min() > -1e-5 < likelihoods[-1] - likelihoods[0] - 1


def test_empty_gaussians_and_constant_frames_stay_finite():
    frames = np.repeat(np.eye(3, dtype=np.float32), 200, axis=0)
    mixture = train_mixture(lambda _: [frames], 3, 32, 3, lambda _: None)
    rows = np.stack([mixture.statistics(frames[start:][:250]) for start in (0, 100, 300)])
    data = Appearances(np.array(list("abc")), rows, {"gaussians": np.full(3, 32)})
    assert np.isfinite(IVector(factors=2).fit(data).apply(data).vectors).all()


def test_posteriors_and_ivectors_match_kaldi(tmp_path):
    rng = np.random.default_rng(0)
    mixture, basis = known_mixture(rng), 0.3 * rng.normal(size=(SIZE, 6))
    mixture = Mixture(mixture.weights, mixture.means / 4, mixture.variances)
    frames = drawn(mixture, 300, rng) + np.float32(0.3)
    kaldiio.save_ark(str(tmp_path / "feats"), {"a": frames})
    ubm, feats = write_mixture(tmp_path / "ubm", mixture), f"ark:{tmp_path}/feats"
    (tmp_path / "post").write_text(printed := kaldi("gmm-global-get-post", "--n=8", ubm, feats, "ark,t:-"))
    theirs = np.zeros((300, GAUSSIANS))
    for row, cells in zip(theirs, printed.split("[")[1:], strict=True):
        pairs = np.array(cells.split("]")[0].split(), float)
        row[pairs[::2].astype(int)] = pairs[1::2]
    posteriors = [mixture.moments(frame[None])[0][:, 0] for frame in frames]
    np.testing.assert_allclose(posteriors, theirs, atol=1e-4)
    kaldi(
        "ivector-extract",
        write_extractor(tmp_path / "ie", mixture, basis),
        feats,
        f"ark:{tmp_path}/post",
        f"ark:{tmp_path}/out",
    )
    with_means = np.column_stack([(mixture.means / np.sqrt(mixture.variances)).ravel() / 100, basis])
    ours = Subspace(with_means, GAUSSIANS).factors(
        Statistics(*np.split(mixture.statistics(frames)[None], [GAUSSIANS], 1))
    )
    np.testing.assert_allclose(ours[0], dict(kaldiio.load_ark(str(tmp_path / "out")))["a"], atol=1e-3)


_TRUTH = np.random.default_rng(7)
V, NARROW, WIDE = (0.4 * _TRUTH.normal(size=(SIZE, rank)) for rank in (3, 2, 2))


def sessions(speakers, each, seed=0, residual=0.0, channel=1.0):
    """Statistics drawn from a known factor analysis model."""
    rng, owners = np.random.default_rng(seed), np.repeat(np.arange(speakers), each)
    narrow = np.arange(len(owners)) % each < each / 2
    offsets = (rng.normal(size=(speakers, 3)) @ V.T + residual * rng.normal(size=(speakers, SIZE)))[owners]
    offsets += channel * np.where(
        narrow[:, None], *(rng.normal(size=(len(owners), 2)) @ each.T for each in (NARROW, WIDE))
    )
    counts = rng.uniform(5, 60, (len(owners), GAUSSIANS))
    spread = np.repeat(counts, WIDTH, axis=1)
    vectors = np.hstack([counts, rng.normal(spread * offsets, np.sqrt(spread))]).astype(np.float32)
    columns = {
        "subject": owners.astype(str),
        "band": np.where(narrow, "narrow", "wide"),
        "gaussians": np.full(len(owners), GAUSSIANS),
    }
    return Appearances(np.arange(len(owners)).astype(str), vectors, columns)


def degrees(one, other):
    return np.degrees(linalg.subspace_angles(one, other).max())


@pytest.mark.parametrize("kind", [(True, False), (False, True), (True, True)])
def test_no_pass_lowers_the_likelihood_of_a_subspace_or_of_the_diagonal(kind):
    statistics, gains = Statistics.of(sessions(150, 1, residual=0.2)), []
    subspace, diagonal = Subspace(np.random.default_rng(0).normal(size=(SIZE, 4)), GAUSSIANS), np.ones(SIZE)
    for _ in range(6):
        (subspace, gain), (diagonal, other) = (
            subspace.improved([statistics], *kind),
            improved_diagonal(diagonal, statistics, kind[0]),
        )
        gains.append((gain, other))
    assert np.diff(gains, axis=0).min() > -0.05
    assert np.all(np.array(gains[-1]) > np.array(gains[0]) + 1)


def test_total_variability_is_recovered_with_its_scale():
    basis = IVector(factors=3).fit(sessions(1500, 1, channel=0)).basis_
    assert np.linalg.norm(basis @ basis.T - V @ V.T) < 0.1 * np.linalg.norm(V @ V.T)


def test_jfa_recovers_each_of_its_three_parts():
    jfa = FactorAnalysis(eigenvoices=3, eigenchannels=2).fit(sessions(300, 24, residual=0.1, channel=0.7))
    assert degrees(jfa.voices_, V) < 5
    assert (
        max(
            degrees(np.hstack([jfa.channels_[band], V]), np.hstack([truth, V]))
            for band, truth in {"narrow": NARROW, "wide": WIDE}.items()
        )
        < 8
    )
    assert np.median(np.abs(jfa.residual_)) == pytest.approx(0.1, rel=0.25)


def dense(basis, counts, firsts):
    return np.linalg.solve(np.eye(basis.shape[1]) + basis.T * counts @ basis, basis.T @ firsts)


@pytest.mark.parametrize("relevance", [None, 16])
def test_enrollment_and_scoring_equal_a_dense_solution(relevance):
    scoring = "quadratic" if relevance else "linear"
    jfa = FactorAnalysis(eigenvoices=3, eigenchannels=2, relevance=relevance, scoring=scoring).fit(
        sessions(60, 6, residual=0.2)
    )
    pair, channels = sessions(1, 2, seed=1), np.hstack(list(jfa.channels_.values()))
    (counts, test_counts), (firsts, test_firsts) = (
        np.repeat(pair.vectors[:, :GAUSSIANS], WIDTH, 1),
        pair.vectors[:, GAUSSIANS:],
    )
    speaker = np.hstack([jfa.voices_, np.diag(jfa.residual_)])
    if relevance:  # x, y and z together
        offset = speaker @ dense(np.hstack([speaker, channels]), counts, firsts)[:-4]
    else:  # x and y together, and then z
        joint = np.hstack([jfa.voices_, channels])
        factors = dense(joint, counts, firsts)
        offset = jfa.voices_ @ factors[:3] + jfa.residual_ * dense(
            speaker[:, 3:], counts, firsts - counts * (joint @ factors)
        )
    clean = test_firsts - test_counts * (channels @ dense(channels, test_counts, test_firsts))
    expected = offset @ clean - (test_counts @ offset**2 / 2 if relevance else 0)
    assert all_scores(jfa, pair[:1], pair[1:])[0, 0] == pytest.approx(expected / test_counts.sum() * WIDTH, rel=1e-3)


@pytest.mark.parametrize("settings", [{}, {"channels": "own", "compensate_tests": False, "scoring": "quadratic"}])
def test_eigenchannels_separate_speakers_better_even_for_a_band_that_had_no_training(settings):
    train, test = sessions(80, 8, channel=2), sessions(40, 4, seed=3, channel=2)
    same = test.text("subject")[:, None] == test.text("subject")

    def separation(rank, data=train):
        scores = all_scores(FactorAnalysis(eigenvoices=0, eigenchannels=rank, relevance=14, **settings).fit(data), test)
        scores = stats.zscore(scores, axis=1)
        return scores[same & ~np.eye(len(test), dtype=bool)].mean() - scores[~same].mean()

    assert separation(2) > separation(2, train[train.text("band") == "wide"]) > separation(0)


@pytest.mark.parametrize("cost", [0.01, 100])
def test_the_svm_matches_scikit_learn(cost):
    train, test = sessions(50, 2, residual=0.3), sessions(2, 8, seed=2, residual=0.3)
    train, test = (Supervector().fit(train).apply(each) for each in (train, test.with_columns(subject=np.full(16, ""))))
    svm = Svm(background=60, cost=cost).fit(train)
    theirs = SVC(kernel="linear", C=cost, tol=1e-6).fit(
        np.vstack([svm.negatives_, test.vectors[:5]]), [0] * 60 + [1] * 5
    )
    ours = svm.score(svm.enroll(test[:5], np.zeros(5, int)), test.vectors)[0]
    np.testing.assert_allclose(ours, theirs.decision_function(test.vectors), atol=2e-3)
    assert len(np.unique(svm.people_)) == 50


def test_nap_finds_the_same_directions_with_fewer_rows_than_dimensions():
    data = Supervector().fit(data := sessions(5, 6)).apply(data)
    varying = data.vectors - data.vectors.reshape(5, 6, -1).mean(axis=1).repeat(6, axis=0)
    assert degrees(Nap(rank=4, least_recordings=6).fit(data).directions_, np.linalg.svd(varying)[2][:4].T) < 0.1
    assert Nap(least_recordings=7).fit(data).directions_.shape == (SIZE, 0)


@given(st.integers(50, 60_000))
def test_an_enrollment_is_cut_into_up_to_eight_parts_that_overlap_by_a_fifth(frames):
    starts, length = part_starts(frames, 8, 1000)
    assert (starts[0], starts[-1] + length) == (0, frames)
    assert len(starts) == max([1, *(count for count in range(1, 9) if frames >= 1000 + 800 * (count - 1))])
    assert np.diff(starts) == pytest.approx([0.8 * length] * (len(starts) - 1), abs=2)
