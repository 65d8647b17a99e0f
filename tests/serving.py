"""A real server process on loopback."""

import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import httpx


@contextmanager
def served(*options):
    process = subprocess.Popen(
        [sys.executable, "-m", "sameone", "serve", "--port", "0", *map(str, options)], stdout=subprocess.PIPE, text=True
    )
    try:
        link = process.stdout.readline().split()[-1]
        address, _, token = link.partition("#token=")
        with httpx.Client(
            base_url=address, headers={"authorization": f"Bearer {token}"}, timeout=60, trust_env=False
        ) as client:
            yield SimpleNamespace(client=client, link=link, address=address, token=token, process=process)
    finally:
        process.kill()
        process.wait()
        process.stdout.close()
