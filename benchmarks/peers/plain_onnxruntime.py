"""WeSpeaker's ONNX inference, file by file in float32: `MODEL TABLE BANDS PROCESSES THREADS`."""

import csv
import sys
from functools import cache
from multiprocessing import Pool

import kaldi_native_fbank as knf
import numpy as np
import onnxruntime
import soundfile

model, table, bands, processes, threads = sys.argv[1:]


@cache
def session():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(threads)
    return onnxruntime.InferenceSession(model, options)


def embed(path):
    samples, rate = soundfile.read(path, dtype="float32")
    options = knf.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type, options.mel_opts.num_bins = 0, "hamming", int(bands)
    bank = knf.OnlineFbank(options)
    bank.accept_waveform(rate, samples * 32768)
    features = np.stack([bank.get_frame(index) for index in range(bank.num_frames_ready)])
    return session().run(None, {"feats": (features - features.mean(axis=0))[None]})[0][0]


with open(table) as rows, Pool(int(processes)) as pool:
    np.save("onnxruntime.npy", pool.map(embed, [row["path"] for row in csv.DictReader(rows, delimiter="\t")], 2))
