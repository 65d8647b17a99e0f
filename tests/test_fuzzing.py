"""Our own parsers give a result or a message, in bounded time and memory."""

import io
import re
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import resources

from sameone import InputError
from sameone.corpus.embeddings import read_embeddings


def test_damaged_files_give_no_hang_no_traceback_and_no_great_allocation(tmp_path):
    resources.shared()
    done = subprocess.run(
        [sys.executable, resources.ROOT / "tests/fuzzing.py", tmp_path, "150"], capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    refused = [int(count) for count in re.findall(r"(\d+) of 150 refused", done.stderr)]
    assert (len(refused), min(refused) > 20, max(refused) < 150) == (9, True, True)


def test_an_archive_cannot_claim_more_than_it_holds(tmp_path):
    np.lib.format.write_array_header_1_0(
        header := io.BytesIO(), {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6)}
    )
    with zipfile.ZipFile(tmp_path / "claim.npz", "w") as archive:
        archive.writestr("embeddings.npy", header.getvalue())
    with pytest.raises(InputError, match="shorter than its header says"):
        read_embeddings(tmp_path / "claim.npz")
    np.savez_compressed(tmp_path / "bomb.npz", embeddings=np.zeros(400_000_000, np.uint8))
    with pytest.raises(InputError, match="unzips to over 100 times"):
        read_embeddings(tmp_path / "bomb.npz")
