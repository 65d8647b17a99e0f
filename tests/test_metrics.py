import json

import numpy as np
import pytest
import resources
from hypothesis import given
from hypothesis import strategies as st
from llreval import quick_eval

import sameone
from sameone import InputError
from sameone.metrics.detection import OperatingPoint, Ranking, cllr, log_losses

YEARS = [f"sre{year}_{track}" for year in (21, 24) for track in ("audio", "visual", "audio-visual")]
CASES = [*YEARS, "sre24_audio_ties", "sre18", "voxsrc21_val"]


def golden(name):
    folder = resources.shared("golden/metrics")
    case = json.loads((folder / "expected.json").read_text())["cases"][name]

    def evaluate(**settings):
        enrollment = folder / case["enrollment"] if "enrollment" in case else None
        return sameone.evaluate(folder / case["scores"], folder / case["key"], enrollment=enrollment, **settings)

    return case, evaluate


def assert_matches(ours, expected):
    figures = (
        expected.get("nist_v4_3", {}) | expected.get("sklearn_roc_then_nist_v4_3", {}) | expected.get("llreval", {})
    )
    assert figures
    for name, value in figures.items():
        found = [point[name[:5]] for point in ours["points"]] if name.endswith("_by_prior") else ours[name]
        assert found == pytest.approx(value, abs=1e-6), name
    for name in {"n_target", "n_nontarget"} & expected.keys():
        assert ours[name] == expected[name]
    if "partitions" in expected:
        counts = [{name: row[name] for name in ("values", "n_target", "n_nontarget")} for row in ours["partitions"]]
        assert sorted(counts, key=str) == sorted(expected["partitions"], key=str)


@pytest.mark.parametrize("name", CASES)
def test_every_golden_figure(name):
    case, evaluate = golden(name)
    for run in case["runs"].values():
        assert_matches(evaluate(p_target=run["p_target"], select=run["select"], partition_by=run["partition_by"]), run)
    assert_matches(evaluate(), case["pooled"])
    for point in case["pooled"]["dcf"]:
        assert_matches(evaluate(p_target=[point["p_target"]], c_miss=point["c_miss"], c_fa=point["c_fa"]), point)


@pytest.mark.parametrize("name", [*YEARS, "voxsrc21_val"])
def test_each_protocol_name_has_its_evaluations_settings(name):
    case, evaluate = golden(name)
    assert_matches(evaluate(protocol="voxceleb" if name.startswith("vox") else name), case["runs"]["default"])


def test_sre18_is_the_mean_of_its_two_sources():
    case, evaluate = golden("sre18")
    ours, printed = evaluate(protocol="sre18"), case["nist_sre18_command_line"]
    assert ours["act_c"] == pytest.approx(case["c_primary_both"]["nist_v4_3"], abs=1e-6)
    assert f"{ours['act_c']:.3f}" == printed["both"]
    for subset, source in zip(ours["subsets"], ("cmn2", "vast"), strict=True):
        assert_matches(subset, case["runs"][source])
        rounded = f"{100 * subset['eer']:05.2f}", f"{subset['min_c']:.3f}", f"{subset['act_c']:.3f}"
        assert rounded == tuple(printed[source].values())


def scored(tmp_path, rows, columns="", **settings):
    """Each row is a score, 1 for a target, and values for the extra columns."""
    key = [f"m{index} t{index} {' '.join(map(str, rest))}" for index, (_, *rest) in enumerate(rows)]
    (tmp_path / "key").write_text("\n".join([f"modelid segmentid targettype {columns}", *key]))
    (tmp_path / "scores").write_text("".join(f"m{index} t{index} {row[0]:.6f}\n" for index, row in enumerate(rows)))
    return sameone.evaluate(tmp_path / "scores", tmp_path / "key", **settings)


WORKED = [
    (6, 1, "f"),
    (3, 1, "F"),
    *((s, 0, "female") for s in (5, -1, -2, -4)),
    (7, 1, "m"),
    (4, 0, "Male"),
    (-3, 0, "m"),
]


def test_a_worked_example(tmp_path):
    ours = scored(tmp_path, WORKED, "gender", protocol="sre24-visual")
    assert [ours[name] for name in ("act_c", "min_c", "eer")] == pytest.approx([6.4375, 0.25, 0.25])
    assert [(row["values"], row["eer"]) for row in ours["partitions"]] == [("female", 0.25), ("male", 0)]
    pooled = scored(tmp_path, WORKED, "gender")
    expected = {"act_c": 8.5833, "min_c": 1 / 3, "eer": 1 / 3, "rocch_eer": 1 / 6, "cllr": 1.1585, "min_cllr": 1 / 3}
    assert {name: pooled[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def test_unknown_values_absent_columns_and_one_class_are_errors(tmp_path):
    with pytest.raises(InputError, match="unknown values of gender: 1, such as m9 t9 x"):
        scored(tmp_path, [*WORKED, (0, 0, "x")], "gender", protocol="sre24-visual")
    with pytest.raises(InputError, match="no column named source_type_match"):
        scored(tmp_path, WORKED, "gender", protocol="sre24-audio")
    with pytest.raises(InputError, match="both targets and non-targets"):
        scored(tmp_path, WORKED[:2], "gender")
    with pytest.raises(InputError, match="did you mean 'sre24-audio'"):
        scored(tmp_path, WORKED, "gender", protocol="sre24audio")


def test_the_cts_challenge_averages_its_corpora(tmp_path):
    rows = [(9, 1, "m", 1, "a"), (-9, 0, "m", 1, "a"), *[(0, label, "m", 3, "b") for label in (1, 1, 0, 0)]]
    assert scored(tmp_path, rows, "gender num_enroll_segs data_source", protocol="cts-challenge")["act_c"] == 0.5


def test_sre10_uses_submitted_decisions_the_scored_flag_and_common_conditions(tmp_path):
    trials = [
        ("target", "Y", "Y", "t", 1),
        ("target", "Y", "N", "f", 9),
        ("nontarget", "Y", "Y", "f", 0),
        ("nontarget", "N", "Y", "t", 20),
    ]
    (tmp_path / "key.csv").write_text(
        "".join(f"7,s{i},a,{t[0]},{t[1]},N,N,N,N,{t[2]},N,N,N,N\n" for i, t in enumerate(trials))
    )
    (tmp_path / "out").write_text("".join(f"core core f 7 s{i} A {t[3]} {t[4]}\n" for i, t in enumerate(trials)))
    ours = sameone.evaluate(tmp_path / "out", tmp_path / "key.csv", protocol="sre10")
    assert (ours["n_nontarget"], ours["min_c"], ours["act_c"], ours["also"][0]["c_miss"]) == (1, 0, 0.5, 10)
    assert [(each["protocol"], each["act_c"]) for each in ours["conditions"]] == [("condition_5", 0)]


@given(st.integers(0, 10_000), st.sampled_from([0, 1, 8]), st.floats(-1, 5))
def test_measures_match_llreval_and_a_search_of_every_threshold(seed, decimals, separation):
    rng = np.random.default_rng(seed)
    targets = np.append(rng.random(200) < 0.3, [True, False])
    scores, point = (2 * rng.normal(size=202) + separation * targets).round(decimals), OperatingPoint(0.05)
    curve = Ranking(scores, targets).curve()
    ours = curve.hull().eer(), cllr(log_losses(scores, targets), targets), curve.hull().bin_cllr()
    assert ours == pytest.approx(quick_eval.tarnon_2_eer_cllr_mincllr(scores[targets], scores[~targets]), abs=1e-6)
    costs = [(scores[targets] < t).mean() + 19 * (scores[~targets] >= t).mean() for t in (*scores, np.inf)]
    assert curve.min_cost(point) == pytest.approx(min(costs))
    assert curve.hull().eer() <= curve.eer() + 1e-12


def test_intervals_resample_speakers_and_differences_are_paired(tmp_path):
    rng = np.random.default_rng(0)
    trials = [(model, person, take) for model in range(30) for person in range(30) for take in range(20)]
    models, people, _ = np.array(trials).T
    targets, noise, talent = models == people, rng.normal(size=len(trials)), rng.normal(size=30)
    (tmp_path / "key").write_text(
        "".join(f"m{m} p{p}-{k} {'target' if m == p else 'nontarget'}\n" for m, p, k in trials)
    )

    def write(name, scores):
        (tmp_path / name).write_text(
            "".join(f"m{m} p{p}-{k} {s}\n" for (m, p, k), s in zip(trials, scores, strict=True))
        )
        return tmp_path / name

    def width(summary):
        return np.ptp(summary["intervals"]["eer"])

    alike = sameone.evaluate(write("alike", noise + 2 * targets), tmp_path / "key", with_intervals=True)
    uneven = noise + (2 + 2 * talent[models]) * targets
    both = sameone.evaluate(write("a", uneven), tmp_path / "key", compare=write("b", uneven + 0.3 * targets))
    (gap,) = (summary["difference"]["eer"] for summary in both["compared"].values())
    assert alike["intervals"]["eer"][0] < 0.1587 < alike["intervals"]["eer"][1]
    assert width(both) > 2.5 * width(alike)
    assert gap["interval"][0] < gap["value"] < gap["interval"][1] < 0
    assert abs(gap["value"]) < width(both) / 2


def test_the_report_is_one_file_and_keeps_ids_as_text(tmp_path):
    (tmp_path / "key").write_text("<script>x</script> a target\nm b nontarget\nm c target\nn d nontarget\n")
    for name in ("<b>one", "two"):
        (tmp_path / name).write_text("<script>x</script> a -1.0\nm b 2.0\nm c 3.0\nn d -4.0\n")
    sameone.evaluate(tmp_path / "<b>one", tmp_path / "key", compare=tmp_path / "two", report=tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert page.count("<svg") == 3
    assert "&lt;script&gt;x" in page
    assert not any(text in page for text in ("<script", "<b>one", "src=", 'href="http'))
    with pytest.raises(InputError, match="is also an input"):
        sameone.evaluate(tmp_path / "two", tmp_path / "key", report=tmp_path / "key")
