"""The HTTP interface: each route parses, calls the library on a worker thread, and returns its result."""

import asyncio
import json
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

from fastapi import FastAPI, Form, Query, Request, Response, Security
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from fastapi.security import HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from starlette.exceptions import HTTPException

import sameone
from sameone.errors import InputError, SameoneError
from sameone.gallery.people import UnknownPerson
from sameone.media.recording import TOO_LONG_START
from sameone.server import forms, media
from sameone.server.guard import PAGE, Guard, failure
from sameone.server.service import Service
from sameone.server.settings import Settings

_UPLOAD = Form(media_type="multipart/form-data")
Appearance = Annotated[int, InPath(ge=1, le=2**62, description="A hit's `id`")]
_ERRORS = (
    'Every error is `{"error": {"status", "cause", "message"}}`. Replayed and cloned voices and faces are not detected.'
)


def _fault_text(fault: Mapping[str, Any]) -> str:
    cause = "it takes an uploaded file, not a path or text" if "UploadFile" in fault["msg"] else fault["msg"].lower()
    return f"{'.'.join(map(str, fault['loc'][1:])) or 'the form'}: {cause}"


def _handle_errors(app: FastAPI) -> None:
    @app.exception_handler(HTTPException)
    def refused(_: Request, error: HTTPException) -> Response:
        return failure(error.status_code, error.detail)

    @app.exception_handler(RequestValidationError)
    def malformed(request: Request, error: RequestValidationError) -> Response:
        if "json" in request.headers.get("content-type", ""):
            return failure(422, "a request is a form (multipart/form-data), not JSON")
        faults = map(_fault_text, error.errors()[:5])
        return failure(422, "; ".join(faults))

    @app.exception_handler(SameoneError)
    def failed(_: Request, error: SameoneError) -> Response:
        if not isinstance(error, InputError):
            return failure(500, str(error))
        too_long = getattr(error, "cause", "").startswith(TOO_LONG_START)
        return failure(404 if isinstance(error, UnknownPerson) else 413 if too_long else 400, str(error))

    @app.exception_handler(Exception)
    def broken(_: Request, error: Exception) -> Response:
        return failure(500, f"an internal error ({type(error).__name__}); the server's log has the rest")


def create_app(settings: Settings) -> FastAPI:
    """Loads the models, and makes the gallery if there is none."""
    service, workers, registry = Service(settings), ThreadPoolExecutor(settings.workers), CollectorRegistry()
    app = FastAPI(
        title="Sameone",
        version=sameone.__version__,
        description=_ERRORS,
        docs_url=None,  # FastAPI's own pages come from a CDN
        redoc_url=None,
        redirect_slashes=False,
        dependencies=[Security(HTTPBearer(auto_error=False))],  # for the schema; the guard does the checking
    )
    app.add_middleware(Guard, settings=settings, registry=registry)
    _handle_errors(app)

    async def worked(function: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.get_running_loop().run_in_executor(workers, function, *arguments)

    async def answered(function: Callable[[Any], Any], form: forms.Fields) -> Response:
        return Response(json.dumps(await worked(function, form)), media_type="application/json")

    @app.post("/verify")
    async def verify(form: Annotated[forms.Verify, _UPLOAD]) -> Response:
        """Is the person in `enroll`, or the one enrolled as `name`, in `test`?"""
        return await answered(service.verify, form)

    @app.post("/embed")
    async def embed(form: Annotated[forms.Embed, _UPLOAD]) -> Response:
        """The embedding of a recording or a photo, with its conditions."""
        return await answered(service.embed, form)

    @app.post("/enroll")
    async def enroll(form: Annotated[forms.Enroll, _UPLOAD]) -> Response:
        """Adds a person to the gallery."""
        return await answered(service.enroll, form)

    @app.post("/identify")
    async def identify(form: Annotated[forms.Identify, _UPLOAD]) -> Response:
        """Who in the gallery, if anyone, is this?"""
        return await answered(service.identify, form)

    @app.post("/search")
    async def search(form: Annotated[forms.Search, _UPLOAD]) -> Response:
        """Where in the archive does this person appear? Each hit's `ticket` opens its media for an hour."""
        return await answered(service.search, form)

    @app.post("/forget")
    async def forget(form: Annotated[forms.Forget, Form()]) -> Response:
        """Deletes a person, and leaves no trace of their name or vectors."""
        return await answered(service.forget, form)

    @app.get("/people")
    def people() -> dict[str, Any]:
        """Everyone who is enrolled."""
        return {"people": sameone.people(gallery=service.gallery)}

    @app.get("/media/{appearance}/sound")
    async def sound(appearance: Appearance, start: Annotated[float | None, Query(ge=0, le=86_400)] = None) -> Response:
        """Up to five minutes of WAV, from the hit's moment or from `start`."""
        place = await worked(media.place_of, settings, appearance)
        return Response(
            await worked(media.sound, place, place.start if start is None else start),
            media_type="audio/wav",
        )

    @app.get("/media/{appearance}/picture")
    async def picture(appearance: Appearance) -> Response:
        """The hit's photo or frame, as JPEG."""
        return Response(
            await worked(lambda: media.picture(media.place_of(settings, appearance))), media_type="image/jpeg"
        )

    @app.get("/media/{appearance}/video")
    def video(appearance: Appearance) -> Response:
        """The hit's file as it is, with ranges."""
        media.check_video(place := media.place_of(settings, appearance))
        return FileResponse(place.path, media_type="video/mp4")  # browsers go by the content

    @app.get("/health")
    async def health() -> dict[str, Any]:
        """The version, the models and the limits."""
        limits = {"max_megabytes": settings.max_megabytes, "max_seconds": settings.max_seconds}
        return {"status": "ok", "version": sameone.__version__, "models": service.models, **limits}

    @app.get("/metrics")
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    async def page(request: Request) -> Response:
        return FileResponse(Path(__file__).with_name("page") / PAGE[request.scope["path"]])

    for route in PAGE:
        app.add_api_route(route, page, include_in_schema=False)
    return app
