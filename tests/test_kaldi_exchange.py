import contextlib

import kaldiio
import numpy as np
import pytest
from helpers import population, write_trials
from hypothesis import given
from hypothesis import strategies as st
from resources import kaldi

import sameone
from sameone import InputError
from sameone.backend.plda import Plda
from sameone.corpus.embeddings import read_embeddings
from sameone.corpus.kaldi import read_object, read_plda, write_ark, write_plda


def saved(folder, name, data):
    """As Kaldi holds vectors and their speakers."""
    (folder / name).mkdir()
    kaldiio.save_ark(
        f"{folder}/{name}/x.ark", dict(zip(data.ids, data.vectors, strict=True)), f"{folder}/{name}/xvector.scp"
    )
    subjects = data.text("subject")
    (folder / name / "utt2spk").write_text(
        "".join(f"{utt} {who}\n" for utt, who in zip(data.ids, subjects, strict=True))
    )
    lines = (f"{who} {' '.join(data.ids[subjects == who])}\n" for who in np.unique(subjects))
    (folder / name / "spk2utt").write_text("".join(lines))
    return data


@pytest.fixture
def sets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    saved(tmp_path, "train", population(120, 6)[rng.random(720) < 0.8])
    enrolled = saved(tmp_path, "enroll", population(10, 4, seed=1, prefix="e")[rng.random(40) < 0.6])
    tests = saved(tmp_path, "test", population(30, 1, seed=2, prefix="t"))
    (tmp_path / "trials").write_text(
        "".join(f"{m} {t}\n" for m in np.unique(enrolled.text("subject")) for t in tests.ids)
    )
    return tmp_path


def through_kaldis_transforms(source, target, folder):
    kaldi("ivector-subtract-global-mean", f"{folder}/mean.vec", source, "ark:centred.ark")
    kaldi("transform-vec", f"{folder}/transform.mat", "ark:centred.ark", "ark:projected.ark")
    kaldi("ivector-normalize-length", "ark:projected.ark", target)


def kaldis_scores(folder):
    kaldi("ivector-mean", "ark:enroll/spk2utt", "ark:enroll/x.ark", "ark:means.ark", "ark,t:num_utts.ark")
    through_kaldis_transforms("ark:means.ark", "ark:models.ark", folder)
    through_kaldis_transforms("ark:test/x.ark", "ark:tests.ark", folder)
    printed = kaldi(
        "ivector-plda-scoring",
        "--num-utts=ark:num_utts.ark",
        f"{folder}/plda",
        "ark:models.ark",
        "ark:tests.ark",
        "trials",
        "-",
    )
    return [float(line.split()[2]) for line in printed.splitlines()]


@pytest.mark.parametrize("binary", ["true", "false"])
def test_kaldis_own_back_end_gives_kaldis_scores(sets, binary):
    (sets / "k").mkdir()
    kaldi("ivector-mean", "ark:train/x.ark", "k/mean.vec")
    kaldi("ivector-subtract-global-mean", "ark:train/x.ark", "ark:c.ark")
    kaldi("ivector-compute-lda", f"--binary={binary}", "--dim=8", "ark:c.ark", "ark:train/utt2spk", "k/transform.mat")
    through_kaldis_transforms("ark:train/x.ark", "ark:t.ark", "k")
    kaldi("ivector-compute-plda", f"--binary={binary}", "ark:train/spk2utt", "ark:t.ark", "k/plda")
    expected = kaldis_scores("k")
    ours = sameone.score("k", "trials", ["enroll", "test/x.ark"], enrollment="enroll/spk2utt")
    np.testing.assert_allclose(ours.scores, expected, atol=1e-3)
    ours = sameone.score("k/plda", "trials", ["models.ark", "tests.ark"], num_utts="num_utts.ark")
    np.testing.assert_allclose(ours.scores, expected, atol=1e-3)


def test_kaldi_gives_our_scores_from_our_exported_back_end(sets):
    sameone.export(sameone.fit("plda", "train", output="system"), "k")
    ours = sameone.score("system", "trials", ["enroll", "test"], enrollment="enroll/spk2utt")
    np.testing.assert_allclose(ours.scores, kaldis_scores("k"), atol=1e-3)


def test_training_and_adaptation_match_kaldis(sets):
    def covariances(path):
        plda = Plda()
        plda.mean_, plda.transform_, plda.psi_ = read_plda(sets / path)
        return np.vstack([plda.mean_, *plda.covariances()])

    train = population(120, 6)[np.random.default_rng(0).random(720) < 0.8]
    ours = Plda(shrinkage=0, iterations=300).fit(train)
    write_plda(sets / "ours", ours.mean_, ours.transform_, ours.psi_)
    kaldi("ivector-compute-plda", "--num-em-iters=300", "ark:train/spk2utt", "ark:train/x.ark", "theirs")
    np.testing.assert_allclose(covariances("ours"), covariances("theirs"), atol=0.02)
    dev = population(80, 2, seed=3)
    dev = saved(sets, "dev", dev.with_vectors(dev.vectors * np.linspace(0.5, 2, 12, dtype=np.float32)))
    kaldi(
        "ivector-adapt-plda",
        "--within-covar-scale=0.75",
        "--between-covar-scale=0.25",
        "ours",
        "ark:dev/x.ark",
        "adapted",
    )
    ours.adapt(dev)
    np.testing.assert_allclose(np.vstack([ours.mean_, *ours.covariances()]), covariances("adapted"), atol=1e-3)


@pytest.mark.parametrize(
    "options", [{}, {"text": True}, *({"compression_method": method} for method in (2, 3, 5))], ids=str
)
def test_matrices_and_arks_match_kaldiio(tmp_path, options):
    matrix = np.random.default_rng(0).normal(size=(30, 7)).astype(np.float32)
    if "text" not in options:
        kaldiio.save_mat(f"{tmp_path}/m", matrix, **options)
        np.testing.assert_allclose(read_object(tmp_path / "m"), kaldiio.load_mat(f"{tmp_path}/m"), atol=1e-5)
    rows = {
        key: row[None] if "compression_method" in options else row
        for key, row in zip(("007", "NA"), matrix, strict=False)
    }
    kaldiio.save_ark(f"{tmp_path}/x.ark", rows, f"{tmp_path}/x.scp", **options)
    for name in ("x.ark", "x.scp"):
        found = read_embeddings(tmp_path / name)
        assert found.ids.tolist() == ["007", "NA"]
        np.testing.assert_allclose(
            found.vectors, [v.ravel() for _, v in kaldiio.load_ark(f"{tmp_path}/x.ark")], atol=1e-5
        )


def test_our_ark_and_scp_open_in_kaldiio_and_after_a_move(tmp_path):
    write_ark(tmp_path / "a" / "x.ark", ["é", "b"], np.eye(2))
    assert {key: row.tolist() for key, row in kaldiio.load_scp(f"{tmp_path}/a/x.scp").items()} == {
        "é": [1, 0],
        "b": [0, 1],
    }
    assert read_embeddings((tmp_path / "a").rename(tmp_path / "b") / "x.scp").vectors.tolist() == [[1, 0], [0, 1]]
    with pytest.raises(InputError, match="cannot hold spaces"):
        write_ark(tmp_path / "y.ark", ["a b"], np.eye(1))


def test_a_command_in_an_scp_is_not_run(tmp_path):
    (tmp_path / "x.scp").write_text(f"a touch {tmp_path}/ran |\n")
    with pytest.raises(InputError, match="commands are not run"):
        read_embeddings(tmp_path / "x.scp")
    assert not (tmp_path / "ran").exists()


@given(st.integers(0, 75), st.integers(0, 255), st.integers(1, 76))
def test_a_damaged_ark_gives_vectors_or_a_message(tmp_path_factory, place, byte, length):
    path = tmp_path_factory.mktemp("ark") / "x.ark"
    write_ark(path, ["one", "two"], np.ones((2, 6)))
    content = bytearray(path.read_bytes())
    content[place] = byte
    path.write_bytes(content[:length])
    with contextlib.suppress(InputError):
        assert np.isfinite(read_embeddings(path).vectors).all()


@pytest.mark.parametrize("style", ["kaldi", "voxceleb", "nist", "bare"])
def test_scores_come_out_in_the_layout_of_their_trial_list(tmp_path, style):
    data = population(2, 2).with_vectors(np.array([[1, 0], [3, 4], [0, 1], [-1, 0]], np.float32))
    np.savez(tmp_path / "e.npz", ids=data.ids, embeddings=data.vectors)
    sameone.score("cosine", write_trials(tmp_path / "t", data[:1], data[1:], style), tmp_path / "e.npz", tmp_path / "s")
    one, other = data.ids[:2]
    first = {"voxceleb": f"0.600000 {one} {other}", "nist": f"modelid\tsegmentid\tscore\n{one}\t{other}\t0.600000"}
    assert (tmp_path / "s").read_text().startswith(first.get(style, f"{one} {other} 0.600000") + "\n")


def test_voxceleb_paths_find_kaldis_ids(tmp_path):
    write_ark(tmp_path / "x.ark", ["id1-a_b-c-00001", "id2-x-00002"], np.array([[1.0, 0], [1, 1]]))
    (tmp_path / "t").write_text("0 id1/a_b-c/00001.wav id2/x/00002.wav\n")
    assert sameone.score("cosine", tmp_path / "t", tmp_path / "x.scp").scores == pytest.approx([0.5**0.5])
