"""The only code that reaches the network."""

import logging
from pathlib import Path

import pooch
import requests

from sameone.errors import SameoneError
from sameone.models.catalogue import Download
from sameone.runtime.work import Progress
from sameone.storage.files import cache_folder


class _Meter:
    """The progress bar that pooch expects, passing megabytes on."""

    def __init__(self, name: str, progress: Progress) -> None:
        self.total = self._done = 0
        self._name, self._progress = name, progress

    def update(self, size: int) -> None:
        self._done += size
        self._progress(f"Downloading {self._name} (MB)", self._done >> 20, self.total >> 20)

    def reset(self) -> None:
        self._done = 0

    def close(self) -> None:
        pass


def fetch(download: Download, progress: Progress | None = None) -> Path:
    """The file in the cache, downloaded if need be and checked against its pin. An archive comes back unpacked."""
    pooch.get_logger().setLevel(logging.ERROR)
    folder, archive = cache_folder() / "downloads", download.file.endswith((".tar.gz", ".tgz"))
    unpacked = f"{download.file}.unpacked"
    meter = _Meter(download.file, progress) if progress else False
    downloader = pooch.HTTPDownloader(progressbar=meter, chunk_size=1 << 20, timeout=300)
    unpack = pooch.Untar(extract_dir=unpacked) if archive else None
    try:
        pooch.retrieve(download.url, f"sha256:{download.sha256}", download.file, folder, unpack, downloader)
    except requests.RequestException as error:
        cause = f"status {error.response.status_code}" if error.response is not None else type(error).__name__
        remedy = "get it on another machine, and see `sameone models add --help`"
        raise SameoneError(f"cannot download {download.url} ({cause}); {remedy}") from error
    except ValueError as error:
        raise SameoneError(f"{download.url} is not the published file: its sha256 differs") from error
    return folder / (unpacked if archive else download.file)
