"""Runs the benchmarks named on the command line, or all of them. See docs/benchmarks.md."""

import sys

import accuracy
import archives
import back_ends
import builtin
import classical
import faces
import interfaces
import networks
import runs
import voices

BENCHMARKS = (
    *(voices.embed, voices.precision, voices.verify, voices.long_recording, voices.older_cpu),
    *(accuracy.sre, accuracy.populations, accuracy.enrollments),
    *(builtin.error_rates, builtin.left_out, builtin.speed),
    *(faces.photos, faces.videos, faces.long_video, faces.lfw, faces.real_clips, faces.degraded),
    *(networks.extraction, networks.training, networks.fine_tuning, networks.trained_int8, networks.streaming),
    *(classical.passes, classical.scale, classical.recipes, classical.gains, classical.beside_kaldi),
    *(runs.whole_run, runs.dask_workers, runs.sre_scale, runs.papers),
    *(archives.diarization, archives.indexing, archives.finding, archives.million, archives.server),
    interfaces.interfaces,
    *(back_ends.plda, back_ends.evaluate, back_ends.normalisation, back_ends.flow),
)

if __name__ == "__main__":
    by_name = {benchmark.__name__: benchmark for benchmark in BENCHMARKS}
    for name in sys.argv[1:] or by_name:
        print(f"== {name}", flush=True)
        by_name[name]()
