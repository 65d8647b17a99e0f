import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sameone
from sameone import InputError
from sameone.corpus.trials import align, read_trials

ROWS = [("007", "1e5", "1.5"), ("NA", "n/a", "-2.25"), ("é", "null", "1e-3")]
PLAIN = "modelid\tsegmentid\tLLR\n" + "".join("\t".join(row) + "\n" for row in ROWS)
BARE = PLAIN.partition("\n")[2].replace("\t", " ")
SAVED = {
    "plain": PLAIN.encode(),
    "commas": PLAIN.replace("\t", ",").encode(),
    "commas and spaces": PLAIN.replace("\t", ", ").encode(),
    "semicolons and decimal commas": PLAIN.replace("\t", ";").replace(".", ",").encode(),
    "aligned": ("  " + PLAIN.replace("\t", "   ").replace("\n", " \n  ")).encode(),
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "cr": PLAIN.replace("\n", "\r").encode(),
    "bom": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "blank rows": ("\n" + PLAIN.replace("\n", "\n\t\t\n\n")).encode(),
    "title": ("Score list for the test, model 2\n\n" + PLAIN).encode(),
    "one-word title": ("Scores\n" + PLAIN).encode(),
    "case": PLAIN.replace("modelid", "Model ID").replace("segmentid", "SEGMENTID").encode(),
    "quoted": "".join('"' + line.replace("\t", '","') + '"\n' for line in PLAIN.splitlines()).encode(),
    "trailing separators": PLAIN.replace("\n", "\t\n").encode(),
    "accents spelled apart": PLAIN.replace("é", "e\u0301").encode(),
    "gzip": gzip.compress(PLAIN.encode()),
    "kaldi": BARE.encode(),
    "kaldi with a title and crlf": ("My scores of today\n" + BARE).replace("\n", "\r\n").encode(),
    "kaldi with commas": BARE.replace(" ", ",").encode(),
    "kaldi with trailing spaces": BARE.replace("\n", " \n").encode(),
    "voxsrc": "".join(f"{score} {model} {test}\n" for model, test, score in ROWS).encode(),
}


def table(tmp_path, text, holding="scores", name="t.tsv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_trials(tmp_path / name, holding)


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    read = table(tmp_path, SAVED[form])
    assert read.rows.select("modelid", "segmentid").rows() == [row[:2] for row in ROWS]
    assert read.scores().tolist() == [1.5, -2.25, 0.001]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        (PLAIN.encode("cp1252"), "line 4 is not Unicode"),
        (gzip.compress(PLAIN.encode())[:-9], "cut off"),
        (PLAIN + "a\tb\t1\t2\n", "line 5 has more than 3 cells"),
        (PLAIN + "a\tb\tnan\nc\td\tinf\ne\tf\n", "not finite numbers: 3, such as a b nan; c d inf; e f"),
        (PLAIN + "a\tb\t1,5\n", "not finite numbers: 1"),
        (PLAIN + "\tb\t1\n", "1 rows have no modelid"),
        ("a b oops\n" + BARE, "not finite numbers: 1, such as a b oops"),
    ],
)
def test_faults_are_counted_and_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        table(tmp_path, text).scores()


def test_labels_in_any_spelling_and_unknown_ones(tmp_path):
    assert table(tmp_path, "1 2 Target\n0 1 imp\n1 3 NONTARGET\n", "key").targets().tolist() == [True, False, False]
    assert table(tmp_path, "1 10 11\n0 10 12\n", "key").targets().tolist() == [True, False]
    with pytest.raises(InputError, match="neither target nor nontarget: 1, such as a c maybe"):
        table(tmp_path, "a b target\na c maybe\n", "key").targets()


@given(st.permutations(range(12)))
def test_scores_join_their_key_in_any_order(tmp_path_factory, order):
    folder = tmp_path_factory.mktemp("join")
    key = table(folder, "".join(f"m{i % 3} t{i // 3} target\n" for i in range(12)), "key", "key")
    scores = table(folder, "".join(f"m{i % 3} t{i // 3} {i}.0\n" for i in order))
    np.testing.assert_array_equal(scores.scores()[align(scores, key)], np.arange(12))


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ("a x 1.0\n", "with no score: 1, such as a y"),
        ("a x 1.0\na y 1.0\nb x 1.0\n", "not in key: 1, such as b x"),
        ("a x 1.0\na x 2.0\na y 1.0\n", "repeated trials: 1, such as a x"),
        ("a x 1.0\na z 1.0\n", "no score: 1, such as a y. trials that are not in key: 1, such as a z"),
    ],
)
def test_no_trial_is_dropped(tmp_path, scores, message):
    with pytest.raises(InputError, match=message):
        align(table(tmp_path, scores), table(tmp_path, "a x target\na y nontarget\n", "key", "key"))


VALID = "modelid\tsegmentid\tLLR\nm\ta.sph\t1.5\nm\tb.sph\t-2e-1\n"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (VALID, None),
        (VALID.rstrip(), None),
        (VALID.replace("\n", " \r\n"), None),
        (VALID + "\n", "3 lines after the header, for 2 trials"),
        (VALID.replace("a.sph", "a"), "line 2: must be the trial"),
        (VALID.replace("m\ta.sph\t", "m a.sph "), "line 2: needs 3 fields"),
        (VALID.replace("LLR", "llr"), "line 1: the header"),
        ("\ufeff" + VALID, "byte-order mark"),
        (VALID.replace("1.5", "1,5"), "'1,5' is not a finite number"),
        (VALID.replace("1.5", "nan"), "'nan' is not a finite number"),
        ("", "line 1: the header"),
    ],
)
def test_validate_is_as_strict_as_nist(tmp_path, text, fault):
    (tmp_path / "trials.tsv").write_text("modelid\tsegmentid\nm\ta.sph\nm\tb.sph\n")
    (tmp_path / "scores.tsv").write_bytes(text.encode())
    faults = sameone.validate(tmp_path / "scores.tsv", tmp_path / "trials.tsv")
    assert fault in faults[0] if fault else faults == []
