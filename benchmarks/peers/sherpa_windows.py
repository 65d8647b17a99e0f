"""sherpa-onnx's Silero VAD, then an embedding of each window of speech: `MODEL SILERO FOLDER PROCESSES THREADS`.

The windows are Sameone's: 1.5 s, overlapping by half only where a minute holds under 30 s of speech.
"""

import sys
from functools import cache
from multiprocessing import Pool
from pathlib import Path

import numpy as np
import sherpa_onnx
import soundfile

model, silero, folder, processes, threads = sys.argv[1:]
RATE, WINDOW = 16_000, 24_000


@cache
def tools():
    config = sherpa_onnx.VadModelConfig(sample_rate=RATE)
    config.silero_vad.model = silero
    embedding = sherpa_onnx.SpeakerEmbeddingExtractorConfig(model=model, num_threads=int(threads))
    return sherpa_onnx.VoiceActivityDetector(config, 120), sherpa_onnx.SpeakerEmbeddingExtractor(embedding)


def embed(path):
    (detector, extractor), vectors = tools(), []
    for minute in soundfile.blocks(path, 60 * RATE, dtype="float32"):
        detector.reset()
        for start in range(0, len(minute), 5120):
            detector.accept_waveform(minute[start : start + 5120])
        detector.flush()
        speech = [np.zeros(0, np.float32)]
        while not detector.empty():
            speech.append(np.array(detector.front.samples, np.float32))
            detector.pop()
        speech = np.concatenate(speech)
        for start in range(0, len(speech) - WINDOW + 1, WINDOW if len(speech) > 30 * RATE else WINDOW // 2):
            stream = extractor.create_stream()
            stream.accept_waveform(RATE, speech[start : start + WINDOW])
            stream.input_finished()
            vectors.append(extractor.compute(stream))
    return vectors


with Pool(int(processes)) as pool:
    np.save("sherpa.npy", [each for found in pool.map(embed, sorted(Path(folder).iterdir()), 1) for each in found])
