"""sherpa-onnx as its examples use it: `embed MODEL TABLE PROCESSES THREADS`, or `verify MODEL ONE OTHER THREADS`."""

import csv
import sys
from functools import cache

import numpy as np
import sherpa_onnx
import soundfile

job, model, first, second, threads = sys.argv[1:]


@cache
def extractor():
    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=model, num_threads=int(threads))
    return sherpa_onnx.SpeakerEmbeddingExtractor(config)


def embed(path):
    samples, rate = soundfile.read(path, dtype="float32")
    stream = extractor().create_stream()
    stream.accept_waveform(rate, samples)
    stream.input_finished()
    return np.array(extractor().compute(stream))


if job == "verify":
    one, other = embed(first), embed(second)
    print(one @ other / np.linalg.norm(one) / np.linalg.norm(other))
else:
    from multiprocessing import Pool

    with open(first) as table, Pool(int(second)) as pool:
        np.save("sherpa.npy", pool.map(embed, [row["path"] for row in csv.DictReader(table, delimiter="\t")], 8))
