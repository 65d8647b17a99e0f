"""Binds the socket and serves."""

import socket
from collections.abc import Callable
from urllib.parse import quote

import uvicorn
from threadpoolctl import threadpool_limits

from sameone.errors import InputError
from sameone.server.app import create_app
from sameone.server.settings import Settings


def run_server(settings: Settings, host: str, port: int, announce: Callable[[str], None]) -> None:
    """The link holds the token only if the server made it, and then after a `#`, which browsers never send."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    with listener, threadpool_limits(1, "blas"):
        app = create_app(settings)
        name = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        secret = f"#token={quote(settings.token)}" if settings.made_token else ""
        announce(f"http://{name}:{listener.getsockname()[1]}/{secret}")
        # No access log: a ticket is part of its address.
        config = uvicorn.Config(
            app, log_level="warning", access_log=False, server_header=False, timeout_graceful_shutdown=10
        )
        uvicorn.Server(config).run([listener])
