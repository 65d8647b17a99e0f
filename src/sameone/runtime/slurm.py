"""A Slurm profile: the jobs that hold Dask's workers."""

import shlex
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

from pydantic import Field, NonNegativeInt, PositiveInt

from sameone.errors import InputError
from sameone.storage.files import cache_folder, models_folder
from sameone.storage.settings import Table, read_toml

_Word = Annotated[str, Field(pattern=r"^[\w.,:@+-]*$")]  # it goes into a shell script
_IDLE_SECONDS = 120  # after which a job is given back, as while a network trains
_NO_PAGES = "127.0.0.1:0"  # Dask's status pages have no password, so only their own machine gets them


class Profile(Table):
    queue: _Word = ""
    account: _Word = ""
    walltime: Annotated[str, Field(pattern=r"^(\d+-)?\d+(:\d\d){0,2}$")] = "4:00:00"
    jobs: PositiveInt = 4
    cores: PositiveInt = 4  # of each job, with a worker on each
    memory: Annotated[str, Field(pattern=r"^\d+(\.\d+)? ?[MGT]i?B?$")] = "8 GB"  # of each job
    gpus: NonNegativeInt = 0  # of each job
    tls: bool = True
    interface: _Word = ""  # the network between the nodes, such as ib0
    host: _Word = ""  # this machine's name on it
    directives: tuple[str, ...] = ()  # more options for sbatch
    setup: tuple[str, ...] = ()  # shell lines before a worker starts

    @classmethod
    def read(cls, path: Path) -> "Profile":
        if not path.is_file():
            raise InputError(f"{path}: no such Slurm profile")
        with read_toml(path) as tables:
            return cls.checked(tables.get("slurm", tables))

    def job_settings(self) -> dict[str, Any]:
        folders = {"SAMEONE_MODELS": models_folder(), "XDG_CACHE_HOME": cache_folder().parent}
        exports = [f"export {name}={shlex.quote(str(path.absolute()))}" for name, path in folders.items()]
        return {
            "job_name": "sameone",
            **{name: getattr(self, name) or None for name in ("queue", "account", "walltime", "memory", "interface")},
            "cores": self.cores,
            "processes": self.cores,
            "job_extra_directives": [*([f"--gres=gpu:{self.gpus}"] if self.gpus else []), *self.directives],
            "job_script_prologue": [*exports, *self.setup],
            "worker_extra_args": ["--no-dashboard", "--dashboard-address", _NO_PAGES],
            "log_directory": str(cache_folder() / "slurm"),
        }

    @contextmanager
    def started(self) -> Iterator[Any]:
        """Jobs are submitted as work appears, and again when their wall time ends."""
        if not shutil.which("sbatch"):
            raise InputError("a Slurm profile needs `sbatch`, which is not on the PATH; run this on a login node")
        from dask_jobqueue.slurm import SLURMCluster

        options = {"dashboard": False, "dashboard_address": _NO_PAGES} | ({"host": self.host} if self.host else {})
        cache_folder().mkdir(parents=True, exist_ok=True)
        with (
            TemporaryDirectory(prefix=".sameone-", dir=cache_folder()) as keys,
            SLURMCluster(
                security=_security(Path(keys)) if self.tls else None, scheduler_options=options, **self.job_settings()
            ) as cluster,
        ):
            # Dask would only log a refusal, and wait for ever.
            trial = subprocess.run(
                ["sbatch", "--test-only"], input=cluster.job_script(), capture_output=True, text=True
            )
            if trial.returncode:
                raise InputError(f"Slurm refuses the profile's jobs: {' '.join(trial.stderr.split())}")
            cluster.adapt(minimum_jobs=0, maximum_jobs=self.jobs, wait_count=_IDLE_SECONDS, target_duration="1s")
            yield cluster


def _security(folder: Path) -> Any:
    """New keys, in files that the jobs can read and that end with the run."""
    from distributed import Security

    made, files = Security.temporary().get_tls_config_for_role("worker"), dict[str, str]()
    for kind in ("ca_file", "cert", "key"):
        (folder / kind).write_text(made[kind])
        roles = [""] if kind == "ca_file" else ["client_", "scheduler_", "worker_"]
        files |= {f"tls_{role}{kind}": str(folder / kind) for role in roles}
    return Security(require_encryption=True, **files)
