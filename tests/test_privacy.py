"""Nothing but `models get` touches the network, and the core needs no PyTorch."""

import os
import shutil
import subprocess
import sys

import resources

EVERYTHING = """
import sys
sys.modules["torch"] = None
import sameone
checkpoint, silero, sface, yunet, table, clip, video = sys.argv[1:]
sameone.add_models([sface, yunet])
assert sameone.verify(video, video, report="case.html").face.score > 0.99
sameone.add_models([checkpoint, silero], reference=table)
sameone.embed(table, "e.npz", vad="silero")
sameone.fit("default", "e.npz", output="system")
assert sameone.verify(clip, clip).llr > 0
try:
    sameone.verify(clip, "http://127.0.0.1:9/a.wav")
except sameone.MediaError:
    pass
open("key", "w").write("a b target\\na c nontarget\\n")
open("scores", "w").write("a b 1.0\\na c 0.0\\n")
sameone.evaluate("scores", "key", report="report.html")
assert not [name for name in sys.modules if "openvino_telemetry" in name]
import time; time.sleep(3)  # usage reports are sent from the background
"""


def internet_sockets(folder, *program):
    """The program's calls that open or use an internet socket, in any thread, child or native library."""
    if not shutil.which("strace"):
        raise resources.Unavailable("needs strace")
    # The engines stay quiet by themselves in CI, so that variable is taken away.
    environment = {name: value for name, value in os.environ.items() if name not in ("CI", "ORT_DISABLE_TELEMETRY")}
    environment |= {"HOME": str(folder), "SAMEONE_MODELS": str(folder / "models")}
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=socket,connect,sendto", "-o", folder / "calls"]
    done = subprocess.run([*trace, sys.executable, "-c", *program], cwd=folder, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return [line for line in (folder / "calls").read_text().splitlines() if "AF_INET" in line]


def test_the_watch_itself_sees_a_socket(tmp_path):
    assert internet_sockets(tmp_path, "import socket; socket.socket()")


def test_installing_calibrating_embedding_and_verifying_open_no_socket(tmp_path, reference_rows):
    files = [
        resources.weights(name)
        for name in ("campplus_cn_en_common.pt", "silero_vad_16k_sequence.onnx", resources.SFACE, resources.YUNET)
    ]
    table = resources.write_table(tmp_path / "t.tsv", reference_rows[:50])
    assert (
        internet_sockets(
            tmp_path, EVERYTHING, *files, table, reference_rows[0]["path"], resources.table("av")[0]["path"]
        )
        == []
    )
    assert not (tmp_path / "intel").exists()  # where OpenVINO would record a choice on the user's behalf
