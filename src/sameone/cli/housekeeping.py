"""`sameone recipes` and `sameone cache`."""

from typing import Annotated, Any

from typer import Argument, Context, Typer

import sameone
from sameone.cli import options
from sameone.cli.output import show, table
from sameone.errors import unknown_name

app = Typer(rich_markup_mode=None)


def recipes(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="Print this one, to copy.")] = None,
    as_json: options.Json = False,
) -> None:
    """List the recipes, or print one."""
    listed = {each["name"]: each for each in sameone.recipes()}
    if name is None:
        rows = [[each["name"], each["summary"]] for each in listed.values()]
        show(as_json, {"recipes": list(listed.values())}, *table(rows, numeric=False))
    elif name.lower() in listed:
        show(as_json, listed[name.lower()], *listed[name.lower()]["text"].splitlines())
    else:
        raise unknown_name("recipe", name, listed)


def _show(heading: str, result: dict[str, Any], as_json: bool) -> None:
    rows = [
        [kind, f"{each['bytes'] / 1e6:,.1f} MB", f"{each['files']:,} files", each["holds"]]
        for kind, each in result["kinds"].items()
    ]
    show(as_json, result, f"{heading} {result['folder']}", *table(rows, numeric=False))


@app.callback(invoke_without_command=True)
def cache(context: Context, as_json: options.Json = False) -> None:
    """Show or clear the cache."""
    if context.invoked_subcommand is None:
        _show("In", sameone.cache(), as_json)


@app.command()
def clear(
    kinds: Annotated[list[str] | None, Argument(metavar="[KIND]...", help="All of them by default.")] = None,
    as_json: options.Json = False,
) -> None:
    """Delete cached files. Finished runs keep their own copy of all that they need."""
    _show("Deleted from", sameone.cache(clear=True, kinds=kinds or ()), as_json)
