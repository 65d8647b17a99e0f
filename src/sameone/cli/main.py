"""The `sameone` command. Nothing heavy is imported until a command needs it."""

import atexit
import errno
import gc
import os
import sys
from typing import Annotated

import typer

import sameone
from sameone.cli import archives, demo, evaluation, galleries, housekeeping, models, recordings, serving, training
from sameone.cli.output import remark
from sameone.errors import InputError, SameoneError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    demo.demo,
    *recordings.COMMANDS,
    *galleries.COMMANDS,
    *archives.COMMANDS,
    serving.serve,
    *evaluation.COMMANDS,
    training.train,
    housekeeping.recipes,
):
    app.command()(command)
app.add_typer(models.app, name="models")
app.add_typer(housekeeping.app, name="cache")

_BAD_PATHS = (errno.ENOENT, errno.EACCES, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.ENAMETOOLONG, errno.EROFS)


@app.callback(invoke_without_command=True)
def about(version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False) -> None:
    """Is this the same person? Answers with a calibrated likelihood ratio."""
    if version:
        print(sameone.__version__)
        raise typer.Exit


def _path(argument: str) -> str:
    """A file whose name begins with a dash is a file, not an option."""
    name = argument.partition("::")[0]
    return (
        os.path.join(os.curdir, argument) if name.startswith("-") and "." in name and os.path.exists(name) else argument
    )


def main() -> None:
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # or Python would spend a tenth of a second sifting them on its way out
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # a name that the terminal cannot show
    try:
        app([_path(argument) for argument in sys.argv[1:]], prog_name="sameone")
    except SameoneError as error:
        remark(f"sameone: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        remark(f"sameone: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}")
        sys.exit(2 if error.errno in _BAD_PATHS else 1)
    except MemoryError:
        remark("sameone: out of memory")
        sys.exit(1)
