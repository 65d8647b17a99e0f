"""`sameone models`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option, Typer

import sameone
from sameone.cli import options
from sameone.cli.output import list_files, progress_bar, remark, show, table

app = Typer(rich_markup_mode=None)


def _show(models: list[dict[str, Any]], as_json: bool) -> None:
    rows = [["Name", "State", "MB", "Licence", ""]]
    for model in models:
        state = model["state"] + (", default" if model["default"] else "")
        summary = model["summary"] + (" (recommended)" if model["recommended"] else "")
        rows.append([model["name"], state, str(model["megabytes"]), model["licence"], summary])
    show(as_json, {"models": models}, *table(rows, numeric=False))
    for model in models:
        list_files("Reference files left out", model.get("left_out", {}))
        if model["kind"] in ("voice", "face") and model["state"] == "installed":
            public = f", or run `sameone models get {model['name']} --research-data`" if model["kind"] == "face" else ""
            remark(
                f"{model['name']} gives raw scores only; to calibrate it, add it again with --reference DATA{public}"
            )


@app.callback(invoke_without_command=True)
def models(context: Context, as_json: options.Json = False) -> None:
    """List, download and install models."""
    if context.invoked_subcommand is None:
        _show(sameone.list_models(), as_json)


@app.command()
def get(
    names: Annotated[list[str] | None, Argument(metavar="[NAME]...", help="The recommended set by default.")] = None,
    reference: options.Reference = None,
    non_commercial: Annotated[bool, Option("--non-commercial", help="Agree to a non-commercial licence.")] = False,
    research_data: Annotated[
        bool, Option("--research-data", help="Agree to calibrate faces on LFW (170 MB), which is for research only.")
    ] = False,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Download models and calibrate them: voices on LibriSpeech (650 MB), unless given a --reference."""
    with progress_bar() as progress:
        installed = sameone.get_models(
            names or (),
            reference=reference or (),
            non_commercial=non_commercial,
            research_data=research_data,
            jobs=jobs,
            progress=progress,
        )
    _show(installed, as_json)


@app.command()
def add(
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="ONNX, checkpoint or nnet3 files; folders from `train`.")
    ],
    reference: options.Reference = None,
    name: Annotated[str | None, Option(help="What to call it.")] = None,
    front_end: Annotated[
        str | None, Option(help="For an unknown file: a name such as wespeaker or arcface, or a TOML file.")
    ] = None,
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Install models from disk, with no network."""
    with progress_bar() as progress:
        installed = sameone.add_models(
            files, reference=reference or (), name=name, front_end=front_end, jobs=jobs, progress=progress
        )
    _show(installed, as_json)
