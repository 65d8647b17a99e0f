import numpy as np
import pytest
from helpers import cosines, population
from sklearn.isotonic import IsotonicRegression
from sklearn.linear_model import LogisticRegression

from sameone import InputError
from sameone.backend.transforms import unit_rows
from sameone.calibration.base import Calibrator
from sameone.calibration.calibrators import ByCondition, Isotonic, Stages, Weights
from sameone.calibration.caution import Caution
from sameone.calibration.logistic import Logistic
from sameone.calibration.scores import Scores, Side
from sameone.metrics.detection import cllr, log_losses
from sameone.runtime.work import Work
from sameone.system.base import System
from sameone.system.fitting import fit_system
from sameone.system.looks import Looks
from sameone.system.pairing import pair_up

COUNT = 60_000


def true_llrs(seed=0, separation=3.0, targets=None):
    """Scores from N(+-separation, 2 separation) are their own LLRs."""
    rng = np.random.default_rng(seed)
    targets = rng.random(COUNT) < 0.3 if targets is None else targets
    return rng.normal(np.where(targets, separation, -separation), np.sqrt(2 * separation)), targets


def with_sides(values, enroll, test):
    index = np.arange(len(values))
    return Scores(values.reshape(len(values), -1), Side(enroll, index), Side(test, index))


def error(calibrator, scores, targets, expected):
    middle = np.abs(expected) < 5
    return np.abs(calibrator.fit(scores, targets).apply(scores) - expected)[middle].mean()


@pytest.mark.parametrize("prior", [0.5, 0.01])
def test_logistic_regression_matches_scikit_learn_and_finds_the_true_llrs(prior):
    llrs, targets = true_llrs()
    scores = Scores.of(llrs / 7 + 2)
    weights = np.where(targets, prior / targets.sum(), (1 - prior) / (~targets).sum()) * COUNT
    theirs = LogisticRegression(C=1e9, tol=1e-10).fit(scores.values, targets, weights).decision_function(scores.values)
    assert error(Logistic(prior=prior), scores, targets, theirs - np.log(prior / (1 - prior))) < 1e-3
    assert error(Logistic(prior=prior), scores, targets, llrs) < 0.08


def test_isotonic_calibration_undoes_a_bend_as_scikit_learn_does():
    llrs, targets = true_llrs()
    scores = Scores.of(np.exp(llrs / 4))
    posterior = IsotonicRegression(y_min=1e-9, y_max=1 - 1e-9).fit_transform(scores.values[:, 0], targets)
    theirs = np.log(posterior / (1 - posterior) * (~targets).sum() / targets.sum())
    assert error(Isotonic(), scores, targets, theirs) < 0.1 < error(Logistic(), scores, targets, llrs)
    assert error(Isotonic(), scores, targets, llrs) < 0.12


@pytest.mark.parametrize("calibrator", [Logistic(), Isotonic(), ByCondition()])
def test_perfectly_separated_scores_give_bounded_llrs(calibrator):
    targets = np.arange(120) < 20
    llrs = calibrator.fit(Scores.of(targets + np.linspace(0, 0.1, 120)), targets).apply(
        Scores.of(np.array([-1e9, 0, 1, 1e9]))
    )
    assert -np.log(21) <= llrs[0] <= llrs[1] < 0 < llrs[2] <= llrs[3] <= np.log(101)


def test_each_pair_of_sources_gets_its_own_fit_and_a_rare_one_the_pooled_fit():
    llrs, targets = true_llrs()
    enroll, test = np.random.default_rng(1).choice(["narrow", "wide"], (2, COUNT))
    test[:20] = "odd"
    scores = with_sides(
        llrs * np.where(enroll == "wide", 1, 0.5) + 3 * (test == "narrow"), {"band": enroll}, {"band": test}
    )
    calibrator = ByCondition()
    assert error(calibrator, scores, targets, llrs) < 0.1 < 0.5 < error(Logistic(), scores, targets, llrs)
    np.testing.assert_allclose(calibrator.apply(scores)[:20], Logistic().fit(scores, targets).apply(scores)[:20])


def test_tuls_two_stages_remove_a_channel_shift_and_then_a_gender_shift():
    llrs, targets = true_llrs()
    rng = np.random.default_rng(1)
    sides = {"band": rng.choice(["narrow", "wide"], COUNT), "gender": rng.choice(["male", "female"], COUNT)}
    scores = with_sides(llrs + 3 * (sides["band"] == "wide") + 2 * (sides["gender"] == "male"), sides, sides)
    stages = Stages(stages=[ByCondition(by=["band"]), ByCondition(by=["gender"], sides="enroll")])
    assert error(stages, scores, targets, llrs) < 0.1 < 0.5 < error(ByCondition(), scores, targets, llrs)


def test_side_information_for_source_and_duration():
    rng = np.random.default_rng(1)
    seconds, bands = rng.uniform(1, 30, (2, COUNT)), rng.choice(["narrow", "wide"], (2, COUNT))
    llrs, targets = true_llrs()
    values = llrs / (1 + np.log(seconds[1])) + 0.3 * (bands[0] == bands[1]) / (1 + np.log(seconds[1]))
    scores = with_sides(values, *({"seconds": seconds[side], "band": bands[side]} for side in (0, 1)))
    informed = Logistic(scales=["seconds"], shifts=["band_match"])
    assert error(informed, scores, targets, llrs) < 0.08 < 0.3 < error(Logistic(), scores, targets, llrs)
    with pytest.raises(InputError, match="needs the condition 'secs'"):
        Logistic(shifts=["secs"]).fit(scores, targets)


def test_language_match_is_estimated_from_the_embeddings():
    def bilingual(seed, prefix):
        data = population(150, 6, 16, seed, prefix, between=np.eye(16), within=np.eye(16) / 2)
        language = np.random.default_rng(seed).integers(2, size=len(data))
        vectors = data.vectors + 5 * np.eye(16, dtype=np.float32)[language]
        return data.with_vectors(vectors).with_columns(language=np.array(["ara", "fra"])[language])

    test = bilingual(2, "t")
    trials, _ = pair_up(test)

    def cost(shifts):
        transforms = [{"part": "estimate", "label": "language"}, "centre"]
        system = System.build(
            {"part": "pipeline", "transforms": transforms, "calibrator": {"part": "logistic", "shifts": shifts}}
        )
        fit_system(system, bilingual(0, "a"), bilingual(1, "b"), None, Work(), "")
        wrongly_labelled = test.with_columns(language=np.full(len(test), "ara"))
        llrs = system.score({system.extractor.fingerprint(): wrongly_labelled}, trials).values
        return cllr(log_losses(llrs, trials.targets), trials.targets)

    assert cost(["language_match"]) < 0.7 * cost([])


def test_fusion_adds_independent_evidence_and_handles_a_missing_system():
    first, targets = true_llrs(0, 1.0)
    second, third = (true_llrs(seed, 2.0, targets)[0] for seed in (1, 2))
    values = np.column_stack([first * 3, second / 5 + 1, third])
    values[::7, 1] = np.nan
    fusion = Logistic()
    assert error(fusion, Scores.of(values), targets, first + np.where(np.isnan(values[:, 1]), 0, second) + third) < 0.08
    only_first, nothing, unseen = fusion.apply(
        Scores.of(np.array([[6, np.nan, np.nan], [np.nan] * 3, [6, 1.4, np.nan]]))
    )
    assert (only_first, unseen) == pytest.approx((2, 2), abs=0.15)
    assert np.isnan(nothing)


def test_fixed_weights_share_out_a_missing_systems_weight():
    llrs = Weights(weights=[0.4, 0.6]).apply(Scores.of(np.array([[1, 2], [np.nan, 2], [np.nan, np.nan]])))
    np.testing.assert_allclose(llrs, [1.6, 2, np.nan])


def test_looking_at_several_people_keeps_the_ratio_honest():
    llrs, targets = true_llrs(separation=1.0)
    calibrator = Logistic().fit(Scores.of(llrs), targets)
    strangers = llrs[~targets][:40_000]
    combined, _ = Looks(Scores.of(strangers), np.full(10_000, 4)).combined(calibrator)
    # A true likelihood ratio averages 1 over strangers. The best of four looks does not.
    assert np.exp(combined).mean() == pytest.approx(1, abs=0.08)
    assert np.exp(strangers.reshape(-1, 4).max(axis=1)).mean() > 2


def test_caution_only_weakens_and_more_so_for_novel_input():
    llrs, targets = true_llrs()
    sides = {"novelty": np.random.default_rng(1).normal(size=COUNT), "band": np.full(COUNT, "wide")}
    caution = Caution(bounded=False).fit(with_sides(llrs, sides, sides), targets)
    asked = {"novelty": np.array([0, 0, 0, 7.3, 7.3]), "band": np.array(["wide", "narrow", "wide", "wide", "wide"])}
    weakened = caution.apply(with_sides(np.array([10.0, 10, -10, 10, -10]), asked, asked))
    np.testing.assert_allclose(weakened, [6.6, 8, -10, 3.3, -5], atol=0.1)
    mixed = with_sides(np.full(5, 10.0), asked, asked | {"band": np.full(5, "narrow")})
    np.testing.assert_allclose(caution.apply(mixed)[:2], [6.6, 8])


def test_concatenation_is_the_cosine_of_joined_unit_vectors():
    rng, targets = np.random.default_rng(0), np.arange(600) % 2 == 0
    sides = []
    for size in (20, 8):
        one = rng.normal(size=(600, size))
        sides.append([unit_rows(each) for each in (one, one * targets[:, None] + rng.normal(size=one.shape))])
    apart = np.column_stack([cosines(*pair) for pair in sides])
    joined = Scores.of(cosines(*map(np.hstack, zip(*sides, strict=True))))
    fusion = Calibrator.build("concatenation").fit(Scores.of(apart), targets)
    np.testing.assert_allclose(fusion.apply(Scores.of(apart)), Logistic().fit(joined, targets).apply(joined), atol=1e-6)
    alone = Scores.of(apart[:, 1])
    expected = Logistic().fit(alone, targets).apply(alone)
    np.testing.assert_allclose(fusion.apply(Scores.of(apart * [np.nan, 1])), expected, atol=1e-6)
