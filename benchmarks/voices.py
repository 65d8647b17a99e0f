"""Speed and memory from media to vectors, beside sherpa-onnx with the same weights."""

from functools import cache

import numpy as np
import resources
import soundfile
from common import CORES, SAMEONE, WORK, fastest, install, peak_gigabytes, peer, timed
from helpers import cosines, load

import sameone
from sameone.backend.transforms import unit_rows
from sameone.metrics.detection import Ranking
from sameone.storage.checkpoint import read_checkpoint


@cache
def onnx_file():
    import torch_nets

    network = torch_nets.CamPlusPlus(read_checkpoint(resources.weights("campplus_cn_en_common.pt"))[0])
    facts = {"output_dim": "192", "sample_rate": "16000", "normalize_samples": "1", "language": "Chinese-English"}
    return network.export(WORK / "campplus.onnx", framework="3d-speaker", feature_normalize_type="global-mean", **facts)


def embed():
    install()
    rows = resources.speech()
    long = [{"path": WORK / f"long-{number}.flac"} for number in range(120)]
    for number, row in enumerate(long):
        joined = np.concatenate([load(each["path"]) for each in rows[number * 12 :][: 2 + number % 11]])
        soundfile.write(row["path"], joined, 16_000)
    for name, chosen in {"1,000 Opus clips": rows[-1000:], "120 FLAC files of 10 to 60 s": long}.items():
        table = resources.write_table(WORK / "embed.tsv", chosen)
        ours = [*SAMEONE, "embed", table, "-o", "embedded.npz"]
        splits = sorted({(CORES, 1), (1, CORES)})
        times = fastest(
            [ours, [*ours, "--vad", "none"], *([*peer("sherpa.py"), "embed", onnx_file(), table, *s] for s in splits)]
        )
        theirs = min(times[2:])
        print(f"{name}: {times[0]:.2f} s; sherpa-onnx {theirs:.2f} s; ratio {theirs / times[0]:.2f}")
        print(f"  with pauses kept, as sherpa-onnx keeps them: {times[1]:.2f} s; ratio {theirs / times[1]:.2f}")


def precision():
    install()
    rows = {row["segmentid"]: row for row in resources.speech() if row["split"] != "train"}
    table = resources.write_table(WORK / "precision.tsv", list(rows.values()))
    found = {each: sameone.embed(table, precision=each) for each in ("float32", "bf16", "int8")}
    labels = {
        name: np.array([rows[each][name] for each in found["float32"].ids])
        for name in ("corpus", "gender", "subjectid")
    }
    same = {name: values[:, None] == values for name, values in labels.items()}
    pairs = np.triu(same["corpus"] & same["gender"], 1)
    for name, each in found.items():
        alike, unit = cosines(each.vectors, found["float32"].vectors), unit_rows(each.vectors)
        eer = Ranking((unit @ unit.T)[pairs], same["subjectid"][pairs]).curve().eer()
        print(
            f"{name}, {len(each):,} clips: least cos {alike.min():.4f}, mean {alike.mean():.4f}; EER {100 * eer:.3f} %"
        )


def verify():
    install()
    files = [row["path"] for row in resources.speech()[100:102]]
    theirs = [[*peer("sherpa.py"), "verify", onnx_file(), *files, threads] for threads in (1, CORES)]
    ours, helping, *theirs = fastest([[*SAMEONE, "verify", *files], [*SAMEONE, "--help"], *theirs], rounds=7)
    print(f"verify: {ours:.2f} s; sherpa-onnx {min(theirs):.2f} s; {ours / min(theirs):.2f} times as long")
    print(f"--help: {helping:.2f} s")


def long_recording():
    install()
    people = sorted({row["subjectid"] for row in resources.speech() if row["split"] == "eval"})[:2]
    turns = [[load(row["path"]) for row in resources.speech() if row["subjectid"] == person] for person in people]
    for hours in (0.4, 4):
        with soundfile.SoundFile(WORK / "call.wav", "w", 16_000, 2) as file:
            for turn in range(10**6):
                clip = turns[turn % 2][turn // 2 % len(turns[turn % 2])]
                file.write(clip[:, None] * np.eye(2)[turn % 2])
                if file.frames > hours * 3600 * 16_000:
                    break
        seconds, gigabytes = peak_gigabytes(*SAMEONE, "verify", resources.speech()[0]["path"], "call.wav")
        print(f"verify against a two-channel call of {hours} hours: {seconds:.1f} s, {gigabytes:.2f} GB")
    (WORK / "call.wav").unlink()


def older_cpu():
    """With OpenVINO kept to AVX2. onnxruntime has no such switch, so it keeps every instruction of this CPU."""
    install()
    rows = [row for row in resources.speech() if row["split"] == "eval"][:500]
    table, older = resources.write_table(WORK / "embed.tsv", rows), ["env", "ONEDNN_MAX_CPU_ISA=AVX2", *SAMEONE]
    ours, theirs = fastest(
        [
            [*older, "embed", table, "-o", "embedded.npz"],
            [*peer("plain_onnxruntime.py"), onnx_file(), table, 80, CORES, 1],
        ]
    )
    print(f"AVX2: {ours:.1f} s; onnxruntime {theirs:.1f} s; ratio {theirs / ours:.2f}")
    (WORK / "pairs.tsv").write_text(
        "".join(f"{a['segmentid']} {b['segmentid']}\n" for a in rows[:100] for b in rows[100:])
    )
    llrs = []
    for command, precision in ((SAMEONE, "float32"), (SAMEONE, "auto"), (older, "auto"), (older, "float32")):
        timed(
            *command,
            "score",
            WORK / "models/campplus/system",
            "pairs.tsv",
            table,
            "-o",
            "older.txt",
            "--precision",
            precision,
        )
        llrs.append(np.loadtxt(WORK / "older.txt", usecols=2))
    exact, *others = (np.sign(each) * (np.abs(each) >= np.log(100)) for each in llrs)
    for title, decisions, values in zip(("auto", "AVX2, auto", "AVX2, float32"), others, llrs[1:], strict=True):
        changed = f"{np.sum(decisions != exact)} of {len(exact):,} decisions differ from float32's"
        print(
            f"{title}: {changed}, {np.sum(decisions * exact < 0)} reversed;",
            f"LLRs by {np.abs(values - llrs[0]).mean():.3f}",
        )
