"""`sameone train`."""

from typing import Annotated

from typer import Argument, Option

import sameone
from sameone.cli import options
from sameone.cli.output import list_files, progress_bar, remark, show


def train(
    config: Annotated[str, Argument(metavar="CONFIG", help="A TOML file, or a name such as resnet34 or finetune.")],
    data: Annotated[list[str], Argument(metavar="DATA...", help="Recordings or photos, labelled by person.")],
    output: options.Output,
    dev: Annotated[list[str] | None, Option(metavar="DATA", help="Other people's recordings, for the EER.")] = None,
    start: Annotated[str | None, Option(metavar="MODEL", help="A model or a checkpoint to fine-tune.")] = None,
    settings: options.Settings = None,
    reference: options.Reference = None,
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Train or fine-tune a network. The same command goes on with a run that was stopped."""
    with progress_bar() as progress:
        trained = sameone.train(
            config,
            data,
            output,
            dev=dev or (),
            start=start,
            settings=settings or (),
            reference=reference or (),
            device=device,
            jobs=jobs,
            progress=progress,
        )
    if trained:
        eer = trained.history[-1].get("eer")
        result = {"output": str(output), "model": trained.model, "eer": eer}
        lines = [f"Wrote the model to {output}" + ("" if eer is None else f"; its validation EER is {100 * eer:.2f} %")]
        lines.append(
            f"Curves are in {output / 'training.html'}; name the folder as a model, or `sameone models add` it"
        )
        show(as_json, result | {"history": trained.history, "skipped": trained.skipped}, *lines)
        if eer is not None and trained.history[0]["epoch"] == 0 and eer > (before := trained.history[0]["eer"]):
            remark(f"The model that it started from did better, at {100 * before:.2f} %; try a lower stage.rate")
        list_files("Recordings skipped", trained.skipped)
