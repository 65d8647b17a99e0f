import numpy as np
import pytest

from sameone import InputError
from sameone.corpus.data import read_data, read_labelled
from sameone.corpus.embeddings import read_embeddings
from sameone.corpus.nist import Package
from sameone.corpus.segments import parse_spans


def make(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


BLIND = {
    "docs/sre24_audio_eval_trials.tsv": "modelid\tsegmentid\nm1\tt.flac\nm3\tt.flac\nm3\tu.sph\n",
    "docs/sre24_enrollment_eval_model_key.tsv": "modelid\tsegmentid\nm1\ta.flac\nm3\tb.sph\nm3\tc.sph\nm3\td.sph\n",
    "docs/diarization/a.tsv": "start\tend\n0.0\t1.5\n4\t6\n",
    **{f"data/enrollment/{name}": "" for name in ("a.flac", "b.sph", "c.sph", "d.sph")},
    **{f"data/test/{name}": "" for name in ("t.flac", "u.sph")},
}
KEY = "segmentid\ttargettype\tmodelid\nu.sph\ttarget\tm3\nt.flac\tnontarget\tm3\nt.flac\ttarget\tm1\n"


def test_a_blind_package_with_marks_and_three_segment_models(tmp_path):
    package = Package.read(make(tmp_path, BLIND))
    segments = {segment.id: segment for segment in package.segments}
    assert package.trials.targets is None
    assert package.trials.models == [["a.flac"], ["b.sph", "c.sph", "d.sph"]]
    assert segments["a.flac"].spans == ((0, 1.5), (4, 6))
    assert [name for name, segment in segments.items() if segment.several_people] == ["t.flac", "u.sph"]


def test_a_key_is_joined_to_the_trial_list_by_id(tmp_path):
    package = Package.read(make(tmp_path, BLIND | {"docs/SRE24_audio_eval_trial_key.tsv": KEY}))
    assert package.trials.targets.tolist() == [True, False, True]
    assert package.table.id_columns == ["modelid", "segmentid"]


@pytest.mark.parametrize(
    ("removed", "message"),
    [
        ("data/test/u.sph", r"1 of the 6 files .* u\.sph"),
        ("docs/sre24_enrollment_eval_model_key.tsv", "has no docs/sre24_enrollment_eval_model_key.tsv"),
        ("docs/sre24_audio_eval_trials.tsv", "not a NIST package"),
    ],
)
def test_lists_are_checked_against_the_files(tmp_path, removed, message):
    (make(tmp_path, BLIND) / removed).unlink()
    with pytest.raises(InputError, match=message):
        Package.read(tmp_path)


def test_the_superset_is_labelled_by_subject_not_by_speaker(tmp_path):
    table = "speakerid\tfilename\tsegmentid\tsubjectid\tsessionid\tgender\n9\t007/x.sph\tx\t007\t1\tFemale\n"
    (segment,) = read_data(make(tmp_path, {"docs/cts_superset_segment_key.tsv": table, "data/007/x.sph": ""}))
    assert (segment.id, dict(segment.labels)) == ("x", {"subject": "007", "session": "1", "gender": "female"})
    assert segment.sound.name.endswith("data/007/x.sph")


def test_a_folder_names_people_then_sessions(tmp_path):
    make(tmp_path, dict.fromkeys(["ann/may/1.WAV", "ann/2.xyz", "ann/notes.txt", "ann/._1.wav", "loose.wav"], ""))
    (tmp_path / "ann/may/back").symlink_to(tmp_path)
    assert {segment.id: segment.labels for segment in read_data(tmp_path)} == {
        "loose.wav": {},
        "ann/2.xyz": {"subject": "ann"},
        "ann/may/1.WAV": {"subject": "ann", "session": "may"},
    }


def test_a_segment_table_narrows_and_filters(tmp_path):
    table = "My calls\nID;File;Speaker;Channel;Start;End;Split\n"
    table += "01;Calls\\A.wav;ann;B;1,5;3;dev\n02;calls/a.wav;bea;;;;eval\n"
    make(tmp_path, {"t.csv": table, "calls/a.wav": ""})
    first, second = read_data(tmp_path / "t.csv")
    assert (first.id, first.channel, first.spans, second.channel, second.spans) == ("01", 2, ((1.5, 3),), None, ())
    assert first.sound.content == second.sound.content
    assert [segment.id for segment in read_data(f"{tmp_path}/t.csv::split=eval")] == ["02"]


def test_a_table_of_paths_alone_finds_names_whose_accents_are_spelled_apart(tmp_path):
    (segment,) = read_data(make(tmp_path, {"t.txt": "Path\nzoé.wav\n", "zoe\u0301.wav": ""}) / "t.txt")
    assert (segment.id, segment.sound.content) == ("zoé.wav", str(tmp_path / "zoe\u0301.wav"))


def test_time_ranges():
    assert parse_spans("5-20, 1:30-1:45.5,1:00:00-") == ((5, 20), (90, 105.5), (3600, np.inf))
    for text in ("5", "9-3", "a-b", "nan-4"):
        with pytest.raises(InputError, match="time ranges"):
            parse_spans(text)


def test_another_programs_embeddings_take_their_speakers_from_utt2spk_or_their_ids(tmp_path):
    np.savez(tmp_path / "e.npz", ids=["id1/v1/1.wav", "id2/v9/1.wav"], embeddings=np.eye(2))
    assert read_labelled(tmp_path / "e.npz").text("subject", "session").tolist() == ["id1/v1", "id2/v9"]
    (tmp_path / "utt2spk").write_text("id2/v9/1.wav bea\nid1/v1/1.wav ann\n")
    assert read_labelled(tmp_path / "e.npz").text("subject").tolist() == ["ann", "bea"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"ids": ["a", "b"], "embeddings": [[1, np.nan], [1, 1]]}, "not finite: a"),
        ({"ids": ["a", "a"], "embeddings": np.eye(2)}, "more than once: a"),
        ({"ids": ["a"], "embeddings": np.eye(2)}, "one row of numbers for each id"),
        ({"vectors": np.eye(2)}, "needs arrays named"),
        ({"ids": np.array(["a"], object), "embeddings": np.eye(1)}, "not a readable"),
        ({"sameone": '{"kind": "embeddings", "version": 99}'}, "newer Sameone"),
    ],
)
def test_faulty_embeddings_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "e.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_embeddings(tmp_path / "e.npz")
