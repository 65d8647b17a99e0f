"""Is this the same person? A calibrated likelihood ratio, for one pair of files or millions of trials."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sameone.errors import InputError, MediaError, SameoneError

if TYPE_CHECKING:
    from sameone.corpus.appearances import Appearances as Appearances
    from sameone.system.base import System as System
    from sameone.workflows.answer import Answer as Answer
    from sameone.workflows.calibrating import calibrate as calibrate
    from sameone.workflows.demo import demo as demo
    from sameone.workflows.diarizing import diarize as diarize
    from sameone.workflows.embedding import embed as embed
    from sameone.workflows.enrolling import enroll as enroll
    from sameone.workflows.enrolling import people as people
    from sameone.workflows.evaluating import evaluate as evaluate
    from sameone.workflows.evaluating import validate as validate
    from sameone.workflows.forgetting import forget as forget
    from sameone.workflows.forgetting import purge as purge
    from sameone.workflows.fusing import fuse as fuse
    from sameone.workflows.housekeeping import cache as cache
    from sameone.workflows.housekeeping import recipes as recipes
    from sameone.workflows.identifying import identify as identify
    from sameone.workflows.indexing import index as index
    from sameone.workflows.inputs import Input as Input
    from sameone.workflows.installing import add_models as add_models
    from sameone.workflows.installing import get_models as get_models
    from sameone.workflows.installing import list_models as list_models
    from sameone.workflows.rebuilding import rebuild as rebuild
    from sameone.workflows.running import run as run
    from sameone.workflows.scoring import score as score
    from sameone.workflows.searching import search as search
    from sameone.workflows.systems import export as export
    from sameone.workflows.systems import fit as fit
    from sameone.workflows.training import train as train
    from sameone.workflows.verifying import verify as verify

__version__ = "0.1.0"

# Imported on first use, so that a command loads only the libraries that it needs.
_PUBLIC = {
    "corpus.appearances": ("Appearances",),
    "system.base": ("System",),
    "workflows.answer": ("Answer",),
    "workflows.calibrating": ("calibrate",),
    "workflows.demo": ("demo",),
    "workflows.diarizing": ("diarize",),
    "workflows.enrolling": ("enroll", "people"),
    "workflows.forgetting": ("forget", "purge"),
    "workflows.identifying": ("identify",),
    "workflows.indexing": ("index",),
    "workflows.rebuilding": ("rebuild",),
    "workflows.searching": ("search",),
    "workflows.embedding": ("embed",),
    "workflows.evaluating": ("evaluate", "validate"),
    "workflows.fusing": ("fuse",),
    "workflows.housekeeping": ("cache", "recipes"),
    "workflows.installing": ("add_models", "get_models", "list_models"),
    "workflows.running": ("run",),
    "workflows.scoring": ("score",),
    "workflows.systems": ("export", "fit"),
    "workflows.inputs": ("Input",),
    "workflows.training": ("train",),
    "workflows.verifying": ("verify",),
}
__all__ = ["InputError", "MediaError", "SameoneError"]
__all__ += [name for names in _PUBLIC.values() for name in names]


def __getattr__(name: str) -> Any:
    for module, names in _PUBLIC.items():
        if name in names:
            return getattr(import_module(f"sameone.{module}"), name)
    raise AttributeError(f"module 'sameone' has no attribute '{name}'")
