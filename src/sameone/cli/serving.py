"""The command that starts the server."""

from typing import Annotated

from typer import Option

import sameone
from sameone.cli import options


def serve(
    gallery: options.Gallery = None,
    host: Annotated[str, Option(help="The address to bind to.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    token: Annotated[str | None, Option(envvar="SAMEONE_TOKEN", help="One is made if none is given.")] = None,
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help="A name that clients use. Repeatable.")] = None,
    max_megabytes: Annotated[float, Option(min=0.001, help="The largest request.")] = 200,
    max_seconds: Annotated[float, Option(min=1, help="The longest upload.")] = 1800,
    queue: Annotated[int, Option(min=0, help="Requests that may wait; further ones get 503.")] = 32,
    system: options.System = None,
    voice_model: options.VoiceModel = None,
    face_model: options.FaceModel = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
) -> None:
    """Serve the same through HTTP, with a web page."""
    from importlib.util import find_spec

    if not all(map(find_spec, ("fastapi", "uvicorn", "python_multipart", "prometheus_client"))):
        raise sameone.InputError("`serve` needs FastAPI; install Sameone with its `server` extra")
    from sameone.server.running import run_server
    from sameone.server.settings import Settings

    settings = Settings(
        gallery,
        token or "",
        (host, *(allow_host or ())),
        max_megabytes,
        max_seconds,
        queue,
        system,
        voice_model,
        face_model,
        precision,
        device,
        jobs,
    )
    run_server(settings, host, port, lambda link: print(f"Sameone is at {link}", flush=True))
