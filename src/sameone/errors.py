"""The errors that users see. Each message is one line that names the cause."""

from collections.abc import Iterable
from difflib import get_close_matches


class SameoneError(Exception):
    """Something outside the user's input went wrong. The command exits with 1."""


class InputError(SameoneError, ValueError):
    """The user can fix this by changing a file or an argument. The command exits with 2."""


class MediaError(InputError):
    """One media file cannot be read. A batch lists it and goes on."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)
        self.name = name
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.name}: {self.cause}"


def examples(items: Iterable[object], most: int = 3) -> str:
    """The first few items, and a count of the rest."""
    listed = [str(item) for item in items]
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def unknown_name(kind: str, name: object, known: Iterable[str]) -> InputError:
    """An error for a name that is not among `known`, with the nearest one that is."""
    choices = sorted(known)
    nearest = get_close_matches(str(name), choices, n=1)
    hint = f"did you mean '{nearest[0]}'?" if nearest else f"choose from: {', '.join(choices)}"
    return InputError(f"unknown {kind} '{name}'; {hint}")
