"""The usual glue for an SRE24 run: `glue.py CAMPPLUS.onnx DETECTOR RECOGNISER PACKAGE PROCESSES`.

onnxruntime embeds every sound file and sound track once, and OpenCV every photo and two frames a second. Then come
centring on the training sets, cosine scores, and a logistic calibration on dev for each track.
"""

import sys
from functools import cache
from multiprocessing import Pool
from pathlib import Path

import av
import kaldi_native_fbank as knf
import numpy as np
import onnxruntime
import pandas as pd
import soundfile
import soxr
from opencv import embed as embed_faces
from opencv import start as start_opencv
from sklearn.linear_model import LogisticRegression

VOICE, DETECTOR, RECOGNISER, ROOT, PROCESSES = *sys.argv[1:4], Path(sys.argv[4]), int(sys.argv[5])


@cache
def session():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(VOICE, options)


def sound_of(path):
    if path.suffix != ".mp4":
        return soundfile.read(path, dtype="float32")
    with av.open(str(path)) as container:
        frames = list(container.decode(audio=0))
    return np.concatenate([frame.to_ndarray()[0] for frame in frames]), frames[0].sample_rate


def embed(path):
    voice = None
    if path.suffix != ".jpg":
        samples, rate = sound_of(path)
        options = knf.FbankOptions()
        options.frame_opts.dither, options.mel_opts.num_bins = 0, 80
        bank = knf.OnlineFbank(options)
        bank.accept_waveform(16_000, samples if rate == 16_000 else soxr.resample(samples, rate, 16_000))
        features = np.stack([bank.get_frame(index) for index in range(bank.num_frames_ready)])
        voice = session().run(None, {session().get_inputs()[0].name: (features - features.mean(axis=0))[None]})[0][0]
    return voice, embed_faces(str(path), 2) if path.suffix in (".jpg", ".mp4") else []


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def scores(split, track):
    docs = ROOT / split / "docs"
    key, columns = pd.read_csv(docs / f"sre24_{track}_{split}_trial_key.tsv", sep="\t"), []
    if track != "visual":
        members = pd.read_csv(docs / f"sre24_enrollment_{split}_model_key.tsv", sep="\t").groupby("modelid").segmentid
        models = {model: unit(np.mean([voices[name] for name in names], axis=0)) for model, names in members}
        columns.append([models[model] @ voices[test] for model, test in zip(key.modelid, key.segmentid, strict=True)])
    if track != "audio":
        pairs = zip(key.imageid, key.segmentid, strict=True)
        columns.append(
            [(faces[test] @ faces[one][0]).max() if {one, test} <= faces.keys() else 0 for one, test in pairs]
        )
    return np.transpose(columns), key


if __name__ == "__main__":
    paths = [path for path in sorted(ROOT.rglob("*")) if path.suffix in (".sph", ".flac", ".mp4", ".jpg")]
    with Pool(PROCESSES, start_opencv, (DETECTOR, RECOGNISER, 1)) as pool:
        found = dict(zip(paths, pool.map(embed, paths, 8), strict=True))
    mean = np.mean(
        [voice for path, (voice, _) in found.items() if path.relative_to(ROOT).parts[0][:5] == "train"], axis=0
    )
    voices = {path.name: unit(voice - mean) for path, (voice, _) in found.items() if voice is not None}
    faces = {path.name: unit(np.array(each)) for path, (_, each) in found.items() if each}
    for track in ("audio", "visual", "audio-visual"):
        (dev, dev_key), (test, key) = scores("dev", track), scores("eval", track)
        model = LogisticRegression(C=1e4, class_weight="balanced").fit(dev, dev_key.targettype == "target")
        key.assign(LLR=model.decision_function(test)).to_csv(f"glue-{track}.tsv", sep="\t", index=False)
